"""What is simulated: bodies made of elements, colliders, and the world around them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from drapelab.solver.algebra import Vec
from drapelab.solver.colliders import Collider
from drapelab.solver.elements import Element
from drapelab.solver.lanes.memory import allocate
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
    first: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + len(self.rest))

    @property
    def padded_rows(self) -> slice:
        return slice(self.first, self.first + -(-len(self.rest) // PADDING) * PADDING)

    @property
    def mass(self) -> np.ndarray:
        return self.material.density * self.share + self.added_mass


def _hand() -> Body:
    return Body("hand", Cord(), np.zeros((1, 3)), np.zeros(1), np.zeros(1), np.zeros((0, 2), int), [])


@dataclass(eq=False)
class Model:
    """The hand is one more body: a massless particle that a grab ties to a vertex."""

    bodies: list[Body]
    colliders: Sequence[Collider]
    world: World
    hand: Body = field(default_factory=_hand, init=False)

    def __post_init__(self) -> None:
        self.particle_count = 0
        for body in [*self.bodies, self.hand]:
            body.first = self.particle_count
            self.particle_count = body.padded_rows.stop
            for batch in body.batches:
                batch.corners = (batch.corners + body.first).astype(np.int32)
        self.rest = self.spread([body.rest for body in self.bodies])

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
