"""Everything that a step changes. A snapshot is a copy of it."""

import copy
from dataclasses import dataclass, field

import numpy as np

from drapelab.solver.contact.pairs import CONTACT

TIE_MEMORY = np.dtype([("key", "u8"), ("force", "f8"), ("gain", "f8"), ("allowance", "f8")])


@dataclass
class Grab:
    particle: int
    target: np.ndarray  # (3,) m
    anchor: np.ndarray  # (3,) m from a rigid body's centre, in its own axes


@dataclass
class State:
    x: np.ndarray  # (n, 4) position, and inverse mass: zero where only the velocity moves a particle
    v: np.ndarray  # (n, 4) velocity, and an unused column
    before: np.ndarray  # (n, 4) x at the start of the latest substep
    pinned: np.ndarray  # (n,) bool
    offsets: np.ndarray  # (colliders, 3) m that each has been dragged
    pairs: np.ndarray = field(default_factory=lambda: np.zeros(0, CONTACT))  # the latest substep's contacts
    ties: np.ndarray = field(default_factory=lambda: np.zeros(0, TIE_MEMORY))  # and its ties
    steered: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # sorted pins that Python moves
    goals: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # where to
    tangled: set[tuple[int, int]] | None = None  # parts that cross; None until they have been examined
    frame: int = 0
    time: float = 0.0
    grab: Grab | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)  # what a method carries between substeps

    def forget_ties(self) -> None:
        """After a jump, so that any new overlap or joint error is undone gently."""
        self.ties = self.ties[:0]

    def stop_steering(self, rows: np.ndarray | int) -> None:
        kept = ~np.isin(self.steered, rows)
        self.steered, self.goals = self.steered[kept], self.goals[kept]

    def copy(self) -> "State":
        return copy.deepcopy(self)

    @property
    def nbytes(self) -> int:
        arrays = self.x, self.v, self.before, self.pinned, self.pairs, self.ties, *self.history.values()
        return sum(array.nbytes for array in arrays)
