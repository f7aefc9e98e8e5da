"""Everything that a step changes. A snapshot is a copy of it."""

import copy
from dataclasses import dataclass, field

import numpy as np

from drapelab.solver.contact.pairs import CONTACT


@dataclass
class Grab:
    particle: int
    target: np.ndarray  # (3,) m


@dataclass
class State:
    x: np.ndarray  # (n, 4) position, and inverse mass: zero where only the velocity moves a particle
    v: np.ndarray  # (n, 4) velocity, and an unused column
    before: np.ndarray  # (n, 4) x at the start of the latest substep
    pinned: np.ndarray  # (n,) bool
    offsets: np.ndarray  # (colliders, 3) m that each has been dragged
    pairs: np.ndarray = field(default_factory=lambda: np.zeros(0, CONTACT))  # the latest substep's contacts
    tangled: set[tuple[int, int]] | None = None  # parts that cross; None until they have been examined
    frame: int = 0
    time: float = 0.0
    grab: Grab | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)  # what a method carries between substeps

    def copy(self) -> "State":
        return copy.deepcopy(self)

    @property
    def nbytes(self) -> int:
        arrays = self.x, self.v, self.before, self.pinned, self.pairs, *self.history.values()
        return sum(array.nbytes for array in arrays)
