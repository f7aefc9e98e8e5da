"""Keeps the positions after each iteration of a substep, for the microscope."""

from typing import Any

import numpy as np

from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar


class Iterates:
    """The first is the initial guess. With no room, as in an ordinary frame, nothing is kept or compiled."""

    def __init__(self, x: np.ndarray, room: int) -> None:
        self._x, self._room = x, room
        self.kept: list[np.ndarray] = []

    @property
    def has_room(self) -> bool:
        return len(self.kept) < self._room

    def record(self, program: Program) -> None:
        if self.has_room:
            self.kept.append(np.zeros((len(self._x), 3)))
            program.add(_copy_positions, self._x, self.kept[-1])

    def take(self, x: np.ndarray | None = None) -> None:
        """For a method that iterates in Python, or elsewhere than in the state."""
        if self.has_room:
            self.kept.append(self._x[:, :3].copy() if x is None else x)


@scalar
def _copy_positions(x: Any, copy: Any) -> None:
    for row in range(len(x)):
        for axis in range(3):
            copy[row, axis] = x[row, axis]
