"""Gaussian elimination in a small symmetric system, whose right-hand side is its last column."""

from typing import Any

from drapelab.solver.simd.scalar import inlined

LARGEST = 9


@inlined
def eliminate(system: Any, size: int, count: int) -> None:
    """Take the first `count` unknowns out of the later equations. Only the upper triangle is used."""
    for pivot in range(count):
        for row in range(pivot + 1, size):
            factor = system[pivot, row] / system[pivot, pivot]
            for column in range(row, size):
                system[row, column] -= factor * system[pivot, column]
            system[row, LARGEST] -= factor * system[pivot, LARGEST]


@inlined
def substitute(system: Any, size: int, count: int) -> None:
    """Solve for those, given the later ones. The unknowns take the place of the right-hand side."""
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, size):
            system[row, LARGEST] -= system[row, column] * system[column, LARGEST]
        system[row, LARGEST] /= system[row, row]
