"""How far the edges are from their rest lengths."""

from typing import NamedTuple

import numpy as np

from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.memory import IndexTable, Rows, Table, allocate, in_groups, interleave
from drapelab.solver.simd.program import Program


class Strain(NamedTuple):
    """Statistics of |length / rest length − 1| over the edges. Both are NaN if any position is."""

    largest: float
    mean: float

    @staticmethod
    def of(strains: np.ndarray) -> "Strain":
        with np.errstate(over="ignore"):
            return Strain(float(strains.max()), float(strains.sum()) / len(strains))


class EdgeStrain:
    """Measures the strain of all the deformable bodies' edges, in the order of the bodies."""

    def __init__(self, model: Model, width: int) -> None:
        edges = [np.zeros((0, 2), int), *(body.edges + body.first for body in model.bodies)]
        self.edges = np.concatenate(edges).astype(np.int32)
        lengths = np.concatenate([[], *(body.rest_lengths for body in model.bodies)])
        picks = in_groups(len(lengths), width)
        self._ends, self._per_length = interleave(self.edges, picks), interleave(1 / lengths[:, None], picks)
        self._strains, self._width = allocate(self._per_length.shape), width
        self._recorded: tuple[np.ndarray, Program] | None = None

    def of_edges(self, x: np.ndarray) -> np.ndarray:
        """(edges,) each edge's strain, in a view that the next call overwrites."""
        if self._recorded is None or self._recorded[0] is not x:
            self._recorded = x, Program(self._width)
            self._recorded[1].add(_edge_strains, self._ends, self._per_length, x, self._strains)
        self._recorded[1].run()
        return self._strains.ravel()[: len(self.edges)]

    def measure(self, x: np.ndarray) -> Strain:
        return Strain.of(self.of_edges(x)) if len(self.edges) else Strain(0.0, 0.0)

    def measure_slowly(self, x: np.ndarray) -> Strain:
        """The same to rounding, with no kernel to wait for."""
        lengths = np.linalg.norm(x[self.edges[:, 1], :3] - x[self.edges[:, 0], :3], axis=1)
        strains = np.abs(lengths * self._per_length.ravel()[: len(lengths)] - 1)
        return Strain.of(strains) if len(strains) else Strain(0.0, 0.0)

    def at_particles(self, x: np.ndarray) -> np.ndarray:
        """(n,) the mean strain of the edges at each row."""
        ends = self.edges.ravel()
        sums = np.bincount(ends, np.repeat(self.of_edges(x), 2), len(x))
        return sums / np.maximum(np.bincount(ends, minlength=len(x)), 1)


def _edge_strains(ends: IndexTable, per_length: Table, x: Rows, strains: Table) -> None:
    for group in ends.groups():
        a, b = (Vec.of(x[rows]) for rows in ends[group])
        strains[group] = [abs((b - a).length() * per_length[group][0] - 1)]
