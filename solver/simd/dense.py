"""Gaussian elimination in a small symmetric system, whose right-hand side is its last column."""

import numpy as np

from drapelab.solver.simd.scalar import inlined

RHS = 9  # The column of the right-hand side, and so the largest number of unknowns.


def dense_system() -> np.ndarray:
    return np.zeros((RHS, RHS + 1))


@inlined
def eliminate(system: np.ndarray, size: int, count: int) -> None:
    """Take the first `count` unknowns out of the later equations. Only the upper triangle is used."""
    for pivot in range(count):
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, size):
                system[row, column] -= factor * system[pivot, column]
            system[row, RHS] -= factor * system[pivot, RHS]


@inlined
def substitute(system: np.ndarray, size: int, count: int) -> None:
    """Back-substitute for the first `count` unknowns. The solution replaces the right-hand side."""
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, size):
            system[row, RHS] -= system[row, column] * system[column, RHS]
        system[row, RHS] /= system[row, row]
