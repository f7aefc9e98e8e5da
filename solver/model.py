"""What is simulated: bodies made of elements, colliders, and the world around them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from drapelab.solver.algebra import Vec
from drapelab.solver.colliders import Collider
from drapelab.solver.elements import Element
from drapelab.solver.lanes.memory import allocate
from drapelab.solver.layers import Layered
from drapelab.solver.materials import Cord, Material
from drapelab.solver.parameters import Parameters, Vector, quantity

PADDING = 8  # each body's rows are padded to a multiple of the widest lane count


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


@dataclass(eq=False)
class Batch:
    """Elements of one kind and one material."""

    kind: type[Element]
    corners: np.ndarray  # (n, corners) rows of the state
    size: np.ndarray  # (n,) the part of each stiffness that comes from geometry
    moduli: Callable[[Any], tuple[float, ...]]  # the part that comes from the material

    def points(self, positions: np.ndarray, order: Sequence[int] | None = None) -> list[Vec]:
        corners = self.corners if order is None else self.corners[:, order]
        return [Vec.of(positions[rows]) for rows in corners.T]

    def rest(self, rest_positions: np.ndarray, order: Sequence[int] | None = None) -> list[np.ndarray]:
        return list(self.kind.rest(self.points(rest_positions, order)))


@dataclass(eq=False)
class Body:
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
    first: int = 0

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


class Prop:
    """A collider's rows of the state: its origin, the tips of its axes, and then its skeleton."""

    FRAME = 4

    def __init__(self, collider: Collider, first: int) -> None:
        skeleton = collider.skeleton()
        self.first, self.rows = first, slice(first, first + self.FRAME + len(skeleton.points))
        self.edges, self.triangles = skeleton.edges + self.FRAME, skeleton.triangles + self.FRAME

    @staticmethod
    def points(collider: Collider) -> np.ndarray:
        """The rows, for a collider where it is written."""
        return (
            np.vstack([np.zeros(3), np.eye(3), collider.skeleton().points]) @ collider.axes
            + collider.position
        )


def _hand() -> Body:
    return Body("hand", Cord(), np.zeros((1, 3)), np.zeros(1), np.zeros(1), np.zeros((0, 2), int), [])


@dataclass(eq=False)
class Model:
    """The state has rows for the bodies, then the colliders, then the hand, which a grab ties to a vertex."""

    bodies: list[Body]
    colliders: Sequence[Collider]
    world: World
    hand: Body = field(default_factory=_hand, init=False)

    def __post_init__(self) -> None:
        count = 0
        for body in self.bodies:
            body.first = count
            count = body.padded_rows.stop
            for batch in body.batches:
                batch.corners = (batch.corners + body.first).astype(np.int32)
        self.body_rows = slice(0, count)
        self.props: list[Prop] = []
        for collider in self.colliders:
            self.props.append(Prop(collider, count))
            count = self.props[-1].rows.stop
        self.parts: list[Body | Prop] = [*self.bodies, *self.props]
        self.hand.first = -(-count // PADDING) * PADDING
        self.particle_count = self.hand.padded_rows.stop

        self.rest = self.spread([body.rest for body in self.bodies])
        names = [collider.name for collider in self.colliders]
        # The collider whose motion each collider shares, and the collider that carries each row, or −1.
        self.leaders = [
            names.index(c.follow) if c.follow else index for index, c in enumerate(self.colliders)
        ]
        self.carriers = np.full(self.particle_count, -1)
        for index, (prop, collider) in enumerate(zip(self.props, self.colliders, strict=True)):
            self.rest[prop.rows], self.carriers[prop.rows] = prop.points(collider), index
        for body in self.bodies:
            for name, vertices in body.follows.items():
                self.carriers[body.first + vertices] = names.index(name)

    def is_collider(self, row: int) -> bool:
        return row >= self.body_rows.stop

    @property
    def spare(self) -> int:
        """A row of padding, for lanes that have no vertex."""
        return self.particle_count - 1

    def spread(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """One array for each body, laid out over the rows of the state."""
        rows = allocate((self.particle_count, *values[0].shape[1:]), values[0].dtype)
        for body, value in zip(self.bodies, values, strict=True):
            rows[body.rows] = value
        return rows

    def stiff_batches(self) -> Iterator[tuple[Batch, Material]]:
        """The batches that exert a force.

        The hand comes first, so that a sweep ends with the held vertex drawn back to its neighbours.
        """
        for body in [self.hand, *self.bodies]:
            yield from ((batch, body.material) for batch in body.batches if any(batch.moduli(body.material)))
