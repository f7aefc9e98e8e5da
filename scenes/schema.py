"""What a scene file may contain. docs/scene-format.md describes it for users."""

import math
import operator
from collections.abc import Container
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from drapelab.scenes.errors import lacking, shown, unknown
from drapelab.scenes.presets import PRESETS
from drapelab.solver.colliders import SHAPES, Collider
from drapelab.solver.layers import Layered
from drapelab.solver.materials import Cord, Fabric, Material, Solid
from drapelab.solver.methods import METHODS
from drapelab.solver.model import World
from drapelab.solver.parameters import (
    MAX_VERTICES,
    Colour,
    Length,
    Name,
    Parameters,
    Triangles,
    Vector,
    VertexIndex,
    each_axis,
    quantity,
    switch,
)

FORMAT = 1
MAX_TETS = 3_000_000
SECTIONS = ("world", "solver", "camera")
TOP_KEYS = (*SECTIONS, "title", "description")  # a dotted key starts with one of these, or with a name
COLLIDERS = {shape.model_fields["shape"].default: shape for shape in SHAPES}

Count = Annotated[int, Field(ge=1, le=10**9, strict=True)]
SideCount = Annotated[int, Field(ge=2, le=10**9, strict=True)]
Share = Annotated[float, Field(ge=0, le=10, strict=True)]
Tetrahedron = tuple[VertexIndex, VertexIndex, VertexIndex, VertexIndex]


def _substeps(default: int | None) -> Any:
    text = "Steps in a frame. Time grows in proportion, and the error falls with its square."
    return quantity(default, "/frame", text, (1, 10_000), (1, 200), log=True)


def _iterations(default: int | None) -> Any:
    text = "Sweeps in a substep. Time grows in proportion."
    return quantity(default, "/substep", text, (1, 10_000), (1, 100), log=True)


def _known_method(name: object) -> object:
    if isinstance(name, str) and name.lower() == "reference":
        raise ValueError(lacking("reference method", f"the choices are {', '.join(METHODS)}"))
    if not isinstance(name, str) or name.lower() not in METHODS:
        raise ValueError(unknown("method", name, METHODS))
    return name.lower()


def _known_shape(collider: object) -> object:
    if not isinstance(collider, dict):
        raise ValueError(f"should be a table of keys, not {shown(collider)}")
    shape, choices = collider.get("shape"), f"the choices are {', '.join(COLLIDERS)}"
    if shape is None:
        raise ValueError(f"needs a `shape`; {choices}")
    if not isinstance(shape, str) or shape not in COLLIDERS:
        raise ValueError(unknown("shape", shape, COLLIDERS))
    return collider


class CommonSolver(Parameters):
    method: Annotated[str, BeforeValidator(_known_method)] = "xpbd"
    fps: float = quantity(60.0, "1/s", "Frames in a simulated second.", (0.01, 1e6))
    substeps: int = _substeps(30)
    iterations: int = _iterations(1)


def _method_table(options: type[Parameters]) -> tuple[type[Parameters], Any]:
    budget: dict[str, Any] = {
        "substeps": (int | None, _substeps(None)),
        "iterations": (int | None, _iterations(None)),
    }
    table = create_model(options.__name__, __base__=options, **budget)
    return table, Field(default_factory=table)


if TYPE_CHECKING:
    Solver = CommonSolver
    AnyCollider = Collider
else:
    Solver = create_model(
        "Solver",
        __base__=CommonSolver,
        **{name: _method_table(method.Options) for name, method in METHODS.items()},
    )
    AnyCollider = Annotated[
        reduce(operator.or_, SHAPES), Field(discriminator="shape"), BeforeValidator(_known_shape)
    ]


class Camera(Parameters):
    """Without `target` and `radius`, the view takes in the bodies and the colliders."""

    yaw: float = quantity(30.0, "°", "Round from the +z axis.", (-360, 360))
    pitch: float = quantity(20.0, "°", "Above the horizon.", (-89, 89))
    target: Vector | None = None
    radius: Length | None = None


class Selection(Parameters):
    vertices: tuple[VertexIndex, ...] | None = None
    box: tuple[Vector, Vector] | None = None

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if not self.vertices and self.box is None:
            raise ValueError("give `vertices` or `box`")
        return self


class Pin(Selection):
    follow: Name | None = None


class Weight(Selection):
    mass: Annotated[float, Field(ge=0, le=1e12, strict=True)]


def _preset_values(section: str, preset: object) -> dict[str, float]:
    choices = PRESETS[section]
    if isinstance(preset, str):
        if preset in choices:
            return choices[preset]
        for other, presets in PRESETS.items():
            if preset in presets:
                raise ValueError(f"{preset!r} is a preset for [[{other}]]; choose from {', '.join(choices)}")
    raise ValueError(unknown("preset", preset, choices))


class Deformable(Layered):
    section: ClassVar[str]

    name: Name | None = None
    material: Material
    position: Vector = (0.0, 0.0, 0.0)
    rotation: Vector = (0.0, 0.0, 0.0)
    scale: Annotated[tuple[Length, Length, Length], each_axis(3)] = (1.0, 1.0, 1.0)
    squash: Annotated[tuple[Share, Share, Share], each_axis(3)] = (1.0, 1.0, 1.0)
    velocity: Vector = (0.0, 0.0, 0.0)
    angular_velocity: Vector = (0.0, 0.0, 0.0)
    pins: tuple[Pin, ...] = ()
    weights: tuple[Weight, ...] = ()
    colour: Colour | None = None
    self_collision: bool = switch(False, "Keep it from passing through itself. It costs time where it folds.")

    @field_validator("material", mode="before")
    @classmethod
    def _apply_preset(cls, value: Any) -> Any:
        value = {"preset": value} if isinstance(value, str) else value
        if not isinstance(value, dict):
            raise ValueError(f"should be a preset's name or a table of keys, not {shown(value)}")
        if (preset := value.get("preset")) is None:
            return value
        return _preset_values(cls.section, preset) | value

    @property
    def vertex_count(self) -> int:
        raise NotImplementedError

    @property
    def count_key(self) -> str:
        """The key that sets how many vertices there are."""
        raise NotImplementedError

    def _refuse(self, keys: set[str], reason: str) -> None:
        if given := sorted(key for key in keys if getattr(self, key) is not None):
            raise ValueError(f"`{given[0]}` does not apply to {reason}; remove it")


def _is_inline(vertices: object, cells: object, cells_key: str) -> bool:
    if (vertices is None) != (cells is None):
        raise ValueError(f"give `vertices` and `{cells_key}` together")
    return cells is not None


class Pleats(Parameters):
    count: Annotated[float, Field(gt=0, le=1e4, strict=True)]
    angle: float = quantity(60.0, "°", "The steepest that the sheet turns out of its plane.", (0, 90))


class Cloth(Deformable):
    section = "cloth"

    material: Fabric = Field(default_factory=Fabric)
    model: Literal["membrane", "springs"] = "membrane"
    size: Annotated[tuple[Length, Length], each_axis(2)] | None = None
    resolution: Annotated[tuple[SideCount, SideCount], each_axis(2)] | None = None
    pleats: Pleats | None = None
    vertices: tuple[Vector, ...] | None = None
    triangles: Triangles | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if _is_inline(self.vertices, self.triangles, "triangles"):
            self._refuse({"size", "resolution", "pleats"}, "inline vertices")
        return self

    @property
    def grid(self) -> tuple[int, int]:
        return self.resolution or (32, 32)

    @property
    def vertex_count(self) -> int:
        return math.prod(self.grid) if self.vertices is None else len(self.vertices)

    @property
    def count_key(self) -> str:
        return "resolution" if self.vertices is None else "vertices"


_SHAPE_KEYS = {
    "box": {"size", "resolution"},
    "sphere": {"radius", "resolution"},
    "torus": {"radius", "tube_radius", "resolution"},
    "tet": {"size"},
}


class Soft(Deformable):
    section = "soft"

    material: Solid = Field(default_factory=Solid)
    shape: Literal["box", "sphere", "torus", "tet"] | None = None
    size: Annotated[tuple[Length, Length, Length], each_axis(3)] | None = None
    radius: Length | None = None
    tube_radius: Length | None = None
    resolution: Annotated[tuple[Count, Count, Count], each_axis(3)] | None = None
    vertices: tuple[Vector, ...] | None = None
    tets: Annotated[tuple[Tetrahedron, ...], Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        generated = set().union(*_SHAPE_KEYS.values())
        if _is_inline(self.vertices, self.tets, "tets"):
            self._refuse(generated | {"shape"}, "inline vertices")
            return self
        self._refuse(generated - _SHAPE_KEYS[self.shape or "box"], f"a {self.shape or 'box'}")
        if self.shape == "sphere" and min(self.grid) < 2:
            raise ValueError("a sphere's `resolution` must be at least 2")
        if self.shape == "torus" and (self.grid[0] < 3 or min(self.grid) < 2):
            raise ValueError("a torus's `resolution` must be at least [3, 2, 2]")
        if self.shape == "torus" and self.radii[1] >= self.radii[0]:
            raise ValueError("`tube_radius` must be less than `radius`")
        return self

    @property
    def radii(self) -> tuple[float, float]:
        radius = self.radius or 0.5
        return radius, self.tube_radius or radius * 0.4

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.resolution or ((24, 4, 4) if self.shape == "torus" else (6, 6, 6))

    @property
    def vertex_count(self) -> int:
        if self.vertices is not None:
            return len(self.vertices)
        if self.shape == "tet":
            return 4
        along, up, across = self.grid
        layers = along if self.shape == "torus" else along + 1
        return layers * (up + 1) * (across + 1)

    @property
    def tet_count(self) -> int:
        if self.tets is not None:
            return len(self.tets)
        return 1 if self.shape == "tet" else 6 * math.prod(self.grid)

    @property
    def count_key(self) -> str:
        return "resolution" if self.vertices is None else "vertices"


class Rope(Deformable):
    section = "rope"

    material: Cord = Field(default_factory=Cord)
    points: Annotated[tuple[Vector, ...], Field(min_length=2)]
    segments: Count | None = None

    @property
    def vertex_count(self) -> int:
        return self.segments + 1 if self.segments else len(self.points)

    @property
    def count_key(self) -> str:
        return "segments" if self.segments else "points"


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
    camera: Camera = Field(default_factory=Camera)
    cloth: tuple[Cloth, ...] = ()
    soft: tuple[Soft, ...] = ()
    rope: tuple[Rope, ...] = ()
    collider: tuple[AnyCollider, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _readable(cls, data: Any) -> Any:
        if isinstance(version := data.get("format"), int) and version > FORMAT:
            raise ValueError(f"format: this version reads {FORMAT}, not {shown(version)}; upgrade Drapelab")
        return data

    @model_validator(mode="after")
    def _fits(self) -> Self:
        bodies = self.bodies
        if not bodies:
            raise ValueError("there is nothing to simulate; add a [[cloth]], [[soft]] or [[rope]]")
        vertices = {name: body.vertex_count for name, body in bodies.items()}
        tets = {name: body.tet_count for name, body in bodies.items() if isinstance(body, Soft)}
        for what, counts, limit in (("vertices", vertices, MAX_VERTICES), ("tets", tets, MAX_TETS)):
            if (total := sum(counts.values())) > limit:
                largest = max(counts, key=counts.__getitem__)
                key = f"{largest}.{bodies[largest].count_key}"
                raise ValueError(f"{key}: {total:,} {what} is past a scene's limit of {limit:,}; use fewer")
        self._check_followers()
        return self

    def _check_followers(self) -> None:
        leaders = {collider.name: collider for collider in self.collider if collider.name}
        followers = {
            f"{name}.pins[{index}]": pin.follow
            for name, body in self.bodies.items()
            for index, pin in enumerate(body.pins)
        }
        colliders = {
            name: self.collider[at] for name, (section, at) in self.places.items() if section == "collider"
        }
        for key, name in (followers | {name: each.follow for name, each in colliders.items()}).items():
            if name and name not in leaders:
                problem = unknown("collider", name, leaders) if leaders else "no collider has a `name`"
                raise ValueError(f"{key}.follow: {problem}")
            if name and key in colliders and leaders[name].follow:
                raise ValueError(f"{key}.follow: {name!r} itself follows a collider; name that one")

    @property
    def places(self) -> dict[str, tuple[str, int]]:
        """The section and index of each body and collider, by name. Unnamed ones are cloth, cloth2, ..."""
        places: dict[str, tuple[str, int]] = {}
        for section in ("cloth", "soft", "rope", "collider"):
            for index, entry in enumerate(getattr(self, section)):
                name = entry.name or section + (str(index + 1) if index else "")
                if problem := _name_problem(name, places):
                    raise ValueError(f"{section}[{index}].name: {name!r} {problem}; choose another name")
                places[name] = section, index
        return places

    @property
    def bodies(self) -> dict[str, Deformable]:
        entries = {name: getattr(self, section)[index] for name, (section, index) in self.places.items()}
        return {name: entry for name, entry in entries.items() if isinstance(entry, Deformable)}
