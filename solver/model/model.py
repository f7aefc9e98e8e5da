"""What is simulated: bodies made of elements, colliders, and the world around them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from drapelab.solver.elements import Element
from drapelab.solver.model.colliders import Collider, Span
from drapelab.solver.model.layers import Layered
from drapelab.solver.model.materials import Cord, Material
from drapelab.solver.model.parameters import Parameters, Vector, quantity
from drapelab.solver.model.rigid import TURN, End, Joint, RigidBody
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.memory import allocate

STANDARD_GRAVITY = 9.81  # m/s²: the yardstick of residuals and errors, whatever the world's gravity
_PART = 1 << 14  # elements
PADDING = 8  # each body's rows are padded to a multiple of the widest lane count


class Air(Parameters):
    wind: Annotated[Vector, Field(description="The air's mean velocity, m/s.")] = (0.0, 0.0, 0.0)
    gusts: float = quantity(0.0, "", "The strength of the eddies, over the wind's speed.", (0, 10), (0, 1))
    density: float = quantity(1.225, "kg/m³", "Of the air; water has 1000.", (0, 1e5), (0.1, 1000), log=True)


class World(Parameters):
    gravity: Annotated[Vector, Field(description="Acceleration of free fall, m/s².")] = (0.0, -9.81, 0.0)
    drag: float = quantity(
        0.0,
        "1/s",
        "Every velocity decays by exp(−drag·t). It settles a scene without changing its resting shape.",
        (0, 1e6),
        (0, 20),
        log=True,
    )
    air: Air | None = None


@dataclass(eq=False)
class Batch:
    """Elements of one kind and one material."""

    kind: type[Element]
    corners: np.ndarray  # (n, corners) rows of the state
    size: np.ndarray  # (n,) the part of each stiffness that comes from geometry
    moduli: Callable[[Any], tuple[float, ...]]  # the part that comes from the material
    grain: np.ndarray | None = None  # (n, 3) along the warp of each woven triangle

    def points(self, positions: np.ndarray, order: Sequence[int] | None = None) -> list[Vec]:
        corners = self.corners if order is None else self.corners[:, order]
        return [Vec.of(positions[rows]) for rows in corners.T]

    def by_parts(self, compute: Callable[["Batch"], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Arrays with a number for each element. A formula's many temporaries then stay small."""
        found = []
        for part in (slice(start, start + _PART) for start in range(0, len(self.corners), _PART)):
            grain = None if self.grain is None else self.grain[part]
            found.append(
                compute(replace(self, corners=self.corners[part], size=self.size[part], grain=grain))
            )
        return [np.concatenate(arrays) for arrays in zip(*found, strict=True)]

    def rest(self, rest_positions: np.ndarray, order: Sequence[int] | None = None) -> list[np.ndarray]:
        if len(self.corners) > _PART:
            return self.by_parts(lambda part: part.rest(rest_positions, order))
        grain = [] if self.grain is None else [Vec.of(self.grain)]
        return list(self.kind.rest(self.points(rest_positions, order), *grain))


@dataclass(eq=False)
class DeformableBody:
    name: str
    material: Material
    rest: np.ndarray  # (V, 3) m
    share: np.ndarray  # (V,) each vertex's length, area or volume
    added_mass: np.ndarray  # (V,) kg
    edges: np.ndarray  # (E, 2), numbered within the body
    batches: list[Batch]  # numbered within the body until a Model takes it
    triangles: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), int))  # its surface
    follows: dict[str, np.ndarray] = field(default_factory=dict)  # pinned vertices, by their collider's name
    self_collision: bool = False
    filter: Layered = field(default_factory=Layered)
    closed: bool = False  # whether its triangles enclose a volume
    gravity: Vector | None = None
    inflate: float | None = None
    tethers: bool = False
    first: int = 0

    @property
    def is_balloon(self) -> bool:
        return self.closed and self.inflate is not None

    @cached_property
    def size(self) -> float:
        """The diagonal of its bounding box at rest, m."""
        return float(np.linalg.norm(np.ptp(self.rest, axis=0)))

    def _edge_lengths(self) -> np.ndarray:
        return np.linalg.norm(np.subtract(*self.rest[self.edges.T]), axis=1)

    @cached_property
    def spacing(self) -> float:
        """The length of a typical edge at rest, m."""
        return float(np.median(self._edge_lengths()))

    @cached_property
    def longest_edge(self) -> float:
        return float(self._edge_lengths().max())

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + len(self.rest))

    @property
    def padded_rows(self) -> slice:
        return slice(self.first, self.first + -(-len(self.rest) // PADDING) * PADDING)

    @property
    def mass(self) -> np.ndarray:
        return self.material.density * self.share + self.added_mass


class ColliderRows:
    """A collider's rows of the state: its origin, the tips of its axes, and then its skeleton."""

    FRAME = 4

    def __init__(self, collider: Collider, first: int) -> None:
        skeleton = collider.core_features()
        self.first, self.rows = first, slice(first, first + self.FRAME + len(skeleton.points))
        self.edges, self.triangles = skeleton.edges + self.FRAME, skeleton.triangles + self.FRAME

    @staticmethod
    def points(collider: Collider) -> np.ndarray:
        """The rows, for a collider where it is written."""
        return (
            np.vstack([np.zeros(3), np.eye(3), collider.core_features().points]) @ collider.axes
            + collider.position
        )


def _hand() -> DeformableBody:
    return DeformableBody(
        "hand", Cord(), np.zeros((1, 3)), np.zeros(1), np.zeros(1), np.zeros((0, 2), int), []
    )


@dataclass(eq=False)
class Model:
    """The state has rows for the deformable bodies, the colliders, the hand, and the rigid bodies."""

    bodies: list[DeformableBody]
    colliders: Sequence[Collider]
    world: World
    collider_names: list[str]
    rigids: list[RigidBody]
    joints: list[Joint] = field(default_factory=list)
    hand: DeformableBody = field(default_factory=_hand, init=False)

    def __post_init__(self) -> None:
        self._lay_out_rows()
        self.parts: list[DeformableBody | ColliderRows] = [*self.bodies, *self.collider_rows]
        self.all_bodies: list[DeformableBody | RigidBody] = [*self.bodies, *self.rigids]
        self.named = {body.name: body for body in self.all_bodies}
        self.body_names = [body.name for body in self.bodies]
        self.part_names = [*self.body_names, *self.collider_names]
        self.solid_names = [*(rigid.name for rigid in self.rigids), *self.collider_names]
        self.solid_rows = [
            *(rigid.first for rigid in self.rigids),
            *(prop.first for prop in self.collider_rows),
        ]
        self._rigid_rows = {rigid.first: rigid for rigid in self.rigids}

        self.rest = self.spread([body.rest for body in self.bodies], (3,))
        for rigid in self.rigids:
            rigid.place(self.rest, rigid.rest, rigid.shape.axes)
        names = self.collider_names
        # The collider whose motion each collider shares, and the collider that carries each row, or −1.
        self.leaders = [
            names.index(c.follow) if c.follow else index for index, c in enumerate(self.colliders)
        ]
        self.carriers = np.full(self.particle_count, -1)
        for index, (prop, collider) in enumerate(zip(self.collider_rows, self.colliders, strict=True)):
            self.rest[prop.rows], self.carriers[prop.rows] = prop.points(collider), index
        for body in self.bodies:
            for name, vertices in body.follows.items():
                self.carriers[body.first + vertices] = names.index(name)
        ends, spots = self.span_ends().T
        self.rest[ends] = self.rest[spots]

    def _lay_out_rows(self) -> None:
        count = 0
        for body in self.bodies:
            body.first = count
            count = body.padded_rows.stop
            for batch in body.batches:
                batch.corners = (batch.corners + body.first).astype(np.int32)
        self.body_rows = slice(0, count)
        self.collider_rows: list[ColliderRows] = []
        for collider in self.colliders:
            self.collider_rows.append(ColliderRows(collider, count))
            count = self.collider_rows[-1].rows.stop
        self.hand.first = -(-count // PADDING) * PADDING
        self.lane_rows = slice(0, count := self.hand.padded_rows.stop)  # what lane kernels move
        for rigid in self.rigids:
            rigid.first = count
            count = rigid.padded_rows.stop
        self.particle_count = count

    def is_collider(self, row: int) -> bool:
        return self.body_rows.stop <= row < self.hand.first

    def rigid_at(self, row: int) -> RigidBody | None:
        return self._rigid_rows.get(row)

    def body_of(self, row: int) -> DeformableBody | RigidBody:
        return next(body for body in self.all_bodies if row < body.rows.stop)

    def solid_shape(self, index: int) -> Collider:
        return (
            self.rigids[index].shape if index < len(self.rigids) else self.colliders[index - len(self.rigids)]
        )

    def locate(self, end: End, x: np.ndarray) -> np.ndarray:
        """(k, 3) where an end of a joint is now."""
        if end.owner is None:
            return end.points
        if end.vertices is not None:
            return x[self.named[end.owner].first + end.vertices, :3]
        index = self.solid_names.index(end.owner)
        shape, first = self.solid_shape(index), self.solid_rows[index]
        return x[first, :3] + (end.points - shape.position) @ shape.axes.T @ (
            x[first + 1 : first + 4, :3] - x[first, :3]
        )

    def spans(self) -> dict[str, Span]:
        named = zip(self.collider_names, self.colliders, strict=True)
        return {name: collider for name, collider in named if isinstance(collider, Span)}

    def span_ends(self) -> np.ndarray:
        """(k, 2) the row of each end of a span, and of the vertex that it follows."""
        rows = [
            (prop.first + prop.FRAME + end, self.named[spot.body].first + spot.vertex)
            for prop, collider in zip(self.collider_rows, self.colliders, strict=True)
            for end, spot in enumerate(collider.between if isinstance(collider, Span) else ())
        ]
        return np.array(rows, int).reshape(-1, 2)

    def gravity_of(self, body: DeformableBody | RigidBody) -> Vector:
        return (body.shape.gravity if isinstance(body, RigidBody) else body.gravity) or self.world.gravity

    def slowest_bounce(self, h: float) -> float:
        """m/s. Slower than this, a resting body would hop on what gravity gives it in each substep."""
        return 2 * h * max(math.hypot(*self.gravity_of(body)) for body in self.all_bodies)

    @property
    def spare(self) -> int:
        """A row of padding, for lanes that have no vertex."""
        return self.lane_rows.stop - 1

    def spread(
        self, values: Sequence[ArrayLike], shape: tuple[int, ...] = (), kind: type = float
    ) -> np.ndarray:
        """One array for each deformable body, laid out over the rows of the state."""
        rows = allocate((self.particle_count, *shape), kind)
        for body, value in zip(self.bodies, values, strict=True):
            rows[body.rows] = value
        return rows

    def inverse_masses(self, pinned: np.ndarray) -> np.ndarray:
        mass = self.spread([body.mass for body in self.bodies])
        for rigid in self.rigids:
            mass[rigid.first], mass[rigid.first + TURN] = rigid.shape.mass, not pinned[rigid.first]
        return np.divide(1, mass, out=np.zeros_like(mass), where=(mass > 0) & ~pinned)

    def stiff_batches(self) -> Iterator[tuple[Batch, Material]]:
        """The batches that exert a force.

        The hand comes first, so that a sweep ends with the held vertex drawn back to its neighbours.
        """
        for body in [self.hand, *self.bodies]:
            yield from ((batch, body.material) for batch in body.batches if any(batch.moduli(body.material)))
