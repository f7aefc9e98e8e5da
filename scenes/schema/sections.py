"""What a scene file may contain. docs/scene-format.md describes it for users."""

import operator
from collections.abc import Callable, Container
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from drapelab.scenes.errors import no_such_vertex, shown, unknown
from drapelab.scenes.mesh.library import FromFile
from drapelab.scenes.schema.bodies import Cloth, Deformable, Rope, Soft
from drapelab.scenes.schema.joints import JointEntry, check_joint
from drapelab.scenes.schema.mesh_collider import MeshCollider
from drapelab.solver.methods import SOLVERS
from drapelab.solver.methods.base import Method
from drapelab.solver.model.colliders import SHAPES, Collider, Span, TriangleCollider
from drapelab.solver.model.parameters import MAX_VERTICES, Length, Parameters, Vector, quantity
from drapelab.solver.model.rigid_shapes import RIGID_SHAPES, RigidShape
from drapelab.solver.model.world import World

FORMAT = 1
MAX_TETS = 3_000_000
MAX_RIGIDS = 4000
MOST_SUBSTEPS = 10_000
SECTIONS = ("world", "solver", "camera")
TOP_KEYS = (*SECTIONS, "title", "description")  # a dotted key starts with one of these, or with a name
LISTS = ("cloth", "soft", "rope", "rigid", "collider", "joint")
SHAPED: dict[str, dict[str, Any]] = {
    section: {shape.model_fields["shape"].default: shape for shape in shapes}
    for section, shapes in (
        ("collider", [MeshCollider if shape is TriangleCollider else shape for shape in SHAPES]),
        ("rigid", RIGID_SHAPES),
    )
}


_Count = Annotated[int, Field(ge=1, le=MOST_SUBSTEPS, strict=True)]


def _substeps(default: int | None) -> Any:
    text = "Steps in a frame. Time grows in proportion. XPBD and VBD get nearer the answer; PBD gets stiffer."
    return quantity(default, "/frame", text, (1, MOST_SUBSTEPS), (1, 200), log=True)


def _iterations(default: int | None) -> Any:
    text = "Sweeps in a substep. Time grows in proportion."
    return quantity(default, "/substep", text, (1, 10_000), (1, 100), log=True)


def _known_method(name: object) -> object:
    if not isinstance(name, str) or name.lower() not in SOLVERS:
        raise ValueError(unknown("method", name, SOLVERS))
    return name.lower()


def _known_shape(section: str) -> Callable[[object], object]:
    def check(entry: object) -> object:
        if not isinstance(entry, dict):
            raise ValueError(f"should be a table of keys, not {shown(entry)}")
        if "mesh" in entry and section == "collider":
            entry = {"shape": "mesh"} | entry
        shape, shapes = entry.get("shape"), SHAPED[section]
        if shape is None:
            raise ValueError(f"needs a `shape`; the choices are {', '.join(shapes)}")
        if not isinstance(shape, str) or shape not in shapes:
            raise ValueError(unknown("shape", shape, shapes))
        return entry

    return check


class CommonSolver(Parameters):
    method: Annotated[str, BeforeValidator(_known_method)] = "xpbd"
    device: Literal["cpu", "gpu"] = "cpu"
    fps: float = quantity(60.0, "1/s", "Frames in a simulated second.", (0.01, 1e6))
    substeps: int = _substeps(30)
    iterations: int = _iterations(1)
    tuned_at: tuple[Annotated[float, Field(ge=0.01, le=1e6, strict=True)], _Count, _Count] | None = None


def _method_table(method: type[Method]) -> tuple[type[Parameters], Any]:
    budget: dict[str, Any] = {
        "substeps": (int | None, _substeps(None)),
        "iterations": (int | None, _iterations(None)),
    }
    if method.converges:
        del budget["iterations"]
    table = create_model(method.Options.__name__, __base__=method.Options, **budget)
    return table, Field(default_factory=table)


if TYPE_CHECKING:
    Solver = CommonSolver
    AnyCollider = Collider
    AnyRigid = RigidShape
else:
    Solver = create_model(
        "Solver",
        __base__=CommonSolver,
        **{name: _method_table(method) for name, method in SOLVERS.items()},
    )
    AnyCollider, AnyRigid = (
        Annotated[
            reduce(operator.or_, SHAPED[section].values()),
            Field(discriminator="shape"),
            BeforeValidator(_known_shape(section)),
        ]
        for section in ("collider", "rigid")
    )


class CameraSection(Parameters):
    """Without `target` and `radius`, the view takes in the bodies and the colliders."""

    yaw: float = quantity(30.0, "°", "Round from the +z axis.", (-360, 360))
    pitch: float = quantity(20.0, "°", "Above the horizon.", (-89, 89))
    target: Vector | None = None
    radius: Length | None = None


def entry_name(section: str, index: int, given: str | None) -> str:
    return given or section + (str(index + 1) if index else "")


def _name_problem(name: str, taken: Container[str]) -> str | None:
    """A name has to work in dotted keys, in `--set KEY=VALUE`, and in a result file's paths."""
    if name in taken:
        return "is used twice"
    if name in TOP_KEYS:
        return "is a key of the scene"
    if not name.isprintable() or set(name) & set("./\\=["):
        return "has an unprintable character or one of . / \\ = ["
    return None


class SceneData(Parameters):
    format: Annotated[int, Field(ge=1, strict=True)] = FORMAT
    title: Annotated[str, Field(max_length=200)] = ""
    description: Annotated[str, Field(max_length=4000)] = ""
    world: World = Field(default_factory=World)
    solver: Solver = Field(default_factory=Solver)
    camera: CameraSection = Field(default_factory=CameraSection)
    cloth: tuple[Cloth, ...] = ()
    soft: tuple[Soft, ...] = ()
    rope: tuple[Rope, ...] = ()
    rigid: tuple[AnyRigid, ...] = ()
    collider: tuple[AnyCollider, ...] = ()
    joint: tuple[JointEntry, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _readable(cls, data: Any) -> Any:
        if isinstance(version := data.get("format"), int) and version > FORMAT:
            raise ValueError(f"format: this version reads {FORMAT}, not {shown(version)}; upgrade Drapelab")
        if isinstance(rigids := data.get("rigid"), list) and len(rigids) > MAX_RIGIDS:
            raise ValueError(
                f"rigid: {len(rigids):,} bodies is past a scene's limit of {MAX_RIGIDS:,}; use fewer"
            )
        return data

    @model_validator(mode="after")
    def _fits(self) -> Self:
        bodies = self.bodies
        if not (bodies or self.rigid):
            raise ValueError("there is nothing to simulate; add a [[cloth]], [[soft]], [[rope]] or [[rigid]]")
        vertices = {name: body.vertex_count for name, body in bodies.items()}
        tets = {name: body.tet_count for name, body in bodies.items() if isinstance(body, Soft)}
        for what, counts, limit in (("vertices", vertices, MAX_VERTICES), ("tets", tets, MAX_TETS)):
            if (total := sum(counts.values())) > limit:
                largest = max(counts, key=counts.__getitem__)
                key = f"{largest}.{bodies[largest].count_key}"
                raise ValueError(f"{key}: {total:,} {what} is past a scene's limit of {limit:,}; use fewer")
        self._check_followers()
        self._check_spans()
        if SOLVERS[self.solver.method].converges and (beyond := self.beyond_reference):
            raise ValueError(f"solver.method: the reference does not cover {beyond}; choose another method")
        parts = bodies | self.rigids | self.colliders
        for name, joint in self.joints.items():
            check_joint(name, joint, parts)
        return self

    @property
    def beyond_reference(self) -> str | None:
        """Something in the scene that Newton's method cannot solve."""
        found = [f"rigid bodies, such as {name!r}" for name in self.rigids]
        found += [f"joints, such as {name!r}" for name in self.joints]
        for key in ("inflate", "tethers"):
            found += [f"{name}.{key}" for name, body in self.bodies.items() if getattr(body, key, None)]
        return next(iter(found), None)

    def _check_followers(self) -> None:
        leaders = {collider.name: collider for collider in self.collider if collider.name}
        followers = {
            f"{name}.pins[{index}]": pin.follow
            for name, body in self.bodies.items()
            for index, pin in enumerate(body.pins)
        }
        colliders = self.colliders
        for key, name in (followers | {name: each.follow for name, each in colliders.items()}).items():
            if name in self.rigids or isinstance(colliders.get(name or ""), Span):
                raise ValueError(
                    f"{key}.follow: forces move {name!r}, so it cannot be followed; use a [[joint]]"
                )
            if name and name not in leaders:
                problem = unknown("collider", name, leaders) if leaders else "no collider has a `name`"
                raise ValueError(f"{key}.follow: {problem}")
            if name and key in colliders and leaders[name].follow:
                raise ValueError(f"{key}.follow: {name!r} itself follows a collider; name that one")

    def _check_spans(self) -> None:
        counts = {name: body.vertex_count for name, body in self.bodies.items()} | dict.fromkeys(
            self.rigids, 1
        )
        for name, span in self.colliders.items():
            for spot in span.between if isinstance(span, Span) else ():
                if spot.body not in counts:
                    raise ValueError(f"{name}.between: {unknown('body', spot.body, counts)}")
                if spot.vertex >= counts[spot.body]:
                    raise ValueError(f"{name}.between: {no_such_vertex(spot.vertex, counts[spot.body])}")

    @cached_property
    def places(self) -> dict[str, tuple[str, int]]:
        """The section and index of each entry, by name. Unnamed ones are cloth, cloth2, ..."""
        places: dict[str, tuple[str, int]] = {}
        for section in LISTS:
            for index, entry in enumerate(getattr(self, section)):
                name = entry_name(section, index, entry.name)
                if problem := _name_problem(name, places):
                    raise ValueError(f"{section}[{index}].name: {name!r} {problem}; choose another name")
                places[name] = section, index
        return places

    def _named(self, *sections: str) -> dict[str, Any]:
        return {name: getattr(self, own)[at] for name, (own, at) in self.places.items() if own in sections}

    @cached_property
    def bodies(self) -> dict[str, Deformable]:
        return self._named("cloth", "soft", "rope")

    @cached_property
    def rigids(self) -> dict[str, RigidShape]:
        return self._named("rigid")

    @cached_property
    def colliders(self) -> dict[str, Collider]:
        return self._named("collider")

    @cached_property
    def imported(self) -> dict[str, FromFile]:
        return {name: each for name, each in self._named(*LISTS).items() if getattr(each, "mesh", None)}

    @cached_property
    def joints(self) -> dict[str, JointEntry]:
        return self._named("joint")
