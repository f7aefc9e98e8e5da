"""Everything that a step changes. A snapshot is a copy of it."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drapelab.solver.simd.memory import allocate
from drapelab.solver.terms.contact.pairs import CONTACT

TIE_MEMORY = np.dtype([("key", "u8"), ("force", "f8"), ("gain", "f8"), ("allowance", "f8")])
_ROWS = ("x", "v", "before")


def _aligned(array: np.ndarray) -> np.ndarray:
    twin = allocate(array.shape, array.dtype, zeroed=False)
    twin[...] = array
    return twin


@dataclass
class GrabState:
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
    intersecting: set[tuple[int, int]] | None = None  # parts that cross; None until they have been examined
    frame: int = 0
    time: float = 0.0
    grab: GrabState | None = None
    history: dict[str, np.ndarray] = field(default_factory=dict)  # what a method carries between substeps
    origin: Any = None  # the frame on a GPU that the rows are from, if they are

    def forget_ties(self) -> None:
        """After a jump, so that any new overlap or joint error is undone gently."""
        self.ties = self.ties[:0]

    def stop_steering(self, rows: np.ndarray | int) -> None:
        kept = ~np.isin(self.steered, rows)
        self.steered, self.goals = self.steered[kept], self.goals[kept]

    def copy(self) -> "State":
        twin = copy.copy(self)
        vars(twin).update(
            {
                name: value.copy()
                for name, value in vars(self).items()
                if isinstance(value, np.ndarray) and name not in _ROWS
            }
        )
        vars(twin).update({name: _aligned(getattr(self, name)) for name in _ROWS})
        twin.history = {name: _aligned(array) for name, array in self.history.items()}
        twin.intersecting, twin.grab = copy.copy(self.intersecting), copy.deepcopy(self.grab)
        return twin

    @property
    def nbytes(self) -> int:
        arrays = self.x, self.v, self.before, self.pinned, self.pairs, self.ties, *self.history.values()
        return sum(array.nbytes for array in arrays) + (self.origin.nbytes if self.origin else 0)
