"""The elements' energy, its gradient, and its Hessian by central differences of that gradient."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from drapelab.solver.elements.base import Constraint, Corners, Element, Reals, energy_of, gauss_newton
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Batch, Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Real, Vec
from drapelab.solver.simd.memory import IndexTable, Rows, Table, allocate, interleave
from drapelab.solver.simd.program import Program

_NUDGE = 1e-5  # of an element's first edge


@dataclass(frozen=True)
class _Elements:
    kind: type[Element]
    damped: bool
    corners: IndexTable
    data: Table  # size, nudge, and rest data
    moduli: Reals
    rate: Real  # τ/h


def elements_of(batch: Batch, material: Material, model: Model, h: float, width: int) -> Any:
    """In their own order, for kernels that write nothing back. Spare lanes have no size."""
    count, rate = len(batch.corners), material.damping / h
    picks = np.pad(np.arange(count), (0, -count % width)).reshape(-1, width)
    data = interleave(np.column_stack([batch.size, _steps(batch, model), *batch.rest(model.rest)]), picks)
    data[-1, 0, count % width or width :] = 0
    tables: Any = interleave(batch.corners, picks), data
    return _Elements(batch.kind, rate > 0, tables[0], tables[1], batch.moduli(material), rate)


def _steps(batch: Batch, model: Model) -> np.ndarray:
    return _NUDGE * np.maximum(np.linalg.norm(np.subtract(*model.rest[batch.corners[:, :2].T]), axis=1), 1e-6)


def _viscous(elements: _Elements, points: Corners, before: Rows, rows: Any, rest: Reals) -> list[Constraint]:
    earlier = [Vec.of(before[row]) for row in rows]
    return elements.kind.viscous_terms(points, earlier, rest, elements.moduli, elements.rate)


def add_energy(elements: _Elements, x: Rows, before: Rows, total: Table) -> None:
    """To one group's worth of lanes."""
    first = total.trace.index(0)
    for group in elements.data.groups():
        rows, (size, _, *rest) = elements.corners[group], elements.data[group]
        points = [Vec.of(x[row]) for row in rows]
        energy = elements.kind.energy(points, rest, elements.moduli)
        if elements.damped:
            energy = energy + energy_of(_viscous(elements, points, before, rows, rest))
        total[first] = [total[first][0] + energy * size]


def _evaluate(elements: _Elements, x: Rows, before: Rows, nudges: Rows, results: Table) -> None:
    """The energy, and the gradient at each corner, with each corner moved by its row of `nudges`."""
    kind = elements.kind
    for group in results.groups():
        rows, (size, nudge, *rest) = elements.corners[group], elements.data[group]
        points = [Vec.of(x[row]) + Vec.of(nudges.shared(corner)) * nudge for corner, row in enumerate(rows)]
        energy = kind.energy(points, rest, elements.moduli)
        gradients = [kind.block(points, rest, elements.moduli, corner)[0] for corner in range(len(rows))]
        if elements.damped:
            terms = _viscous(elements, points, before, rows, rest)
            energy = energy + energy_of(terms)
            gradients = [own + gauss_newton(terms, corner)[0] for corner, own in enumerate(gradients)]
        results[group] = energy * size, *(part for gradient in gradients for part in gradient * size)


class _Term:
    """One batch."""

    def __init__(
        self, batch: Batch, material: Material, model: Model, state: State, h: float, program: Program
    ):
        self.corners, self._steps, corners = batch.corners, _steps(batch, model), batch.corners.shape[1]
        elements = elements_of(batch, material, model, h, program.width)
        self._nudges = allocate((corners, 4))
        self._results = allocate((len(elements.data), 1 + 3 * corners, program.width))
        self._program = program.part()
        self._program.add(_evaluate, elements, state.x, state.before, self._nudges, self._results)
        self.scale = float(batch.size.sum() * max(elements.moduli) * (1 + elements.rate))

    def evaluate(self) -> np.ndarray:
        """(elements, 1 + 3·corners)"""
        self._program.run()
        return (
            self._results.transpose(0, 2, 1).reshape(-1, self._results.shape[1])[: len(self.corners)].copy()
        )

    def hessians(self) -> np.ndarray:
        """(elements, corners, corners, 3, 3)"""
        count, corners = self.corners.shape
        slopes = np.zeros((corners, 3, count, 3 * corners))
        for corner, axis in np.ndindex(corners, 3):
            for sign in (1, -1, 0):
                self._nudges[corner, axis] = sign
                if sign:
                    slopes[corner, axis] += self.evaluate()[:, 1:] * (sign / 2 / self._steps[:, None])
        blocks = slopes.reshape(corners, 3, count, corners, 3).transpose(2, 0, 3, 1, 4)
        return (blocks + blocks.transpose(0, 2, 1, 4, 3)) / 2


class Elasticity:
    """Over the `free` rows of a state, wherever they now are. With h infinite, nothing is damped."""

    def __init__(self, model: Model, state: State, free: np.ndarray, h: float, program: Program) -> None:
        self._terms = [
            _Term(batch, material, model, state, h, program) for batch, material in model.stiff_batches()
        ]
        self._free, self._rows = free, model.particle_count
        self.scale = sum(term.scale for term in self._terms)  # J, of which rounding spoils the last digits

    @cached_property
    def _pattern(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Codes of the pairs of free vertices that share an element, and last one for all other pairs.

        Then the slots, among those, of the diagonal and of each term's pairs.
        """
        numbers, count = np.full(self._rows, -1), len(self._free)
        numbers[self._free] = np.arange(count)
        codes = [np.array([count**2]), np.arange(count) * (count + 1)]
        for term in self._terms:
            a, b = numbers[term.corners][:, :, None], numbers[term.corners][:, None, :]
            codes.append(np.where((a < 0) | (b < 0), count**2, a * count + b).ravel())
        distinct, slots = np.unique(np.concatenate(codes), return_inverse=True)
        return distinct, np.split(slots, np.cumsum([len(part) for part in codes[:-1]]))[1:]

    @property
    def diagonal(self) -> np.ndarray:
        return self._pattern[1][0]

    def evaluate(self) -> tuple[float, np.ndarray]:
        energy, gradient = 0.0, np.zeros((self._rows, 3))
        for term in self._terms:
            results = term.evaluate()
            energy += results[:, 0].sum()
            for axis in range(3):
                gradient[:, axis] += np.bincount(
                    term.corners.ravel(), results[:, 1 + axis :: 3].ravel(), self._rows
                )
        return energy, gradient[self._free]

    def blocks(self) -> np.ndarray:
        """(pairs, 3, 3) of the Hessian. `diagonal` has the index of each vertex's own."""
        blocks = np.zeros((len(self._pattern[0]), 3, 3))
        for term, slots in zip(self._terms, self._pattern[1][1:], strict=True):
            hessians = term.hessians()
            for row, column in np.ndindex(3, 3):
                blocks[:, row, column] += np.bincount(slots, hessians[..., row, column].ravel(), len(blocks))
        return blocks[:-1]

    def matrix(self, blocks: np.ndarray) -> Any:
        from scipy.sparse import bsr_array  # slow to import, and only this method needs it

        count = len(self._free)
        rows, columns = np.divmod(self._pattern[0][:-1], count)
        starts = np.searchsorted(rows, np.arange(count + 1))
        return bsr_array(
            (blocks, columns.astype(np.int32), starts.astype(np.int32)), (3 * count,) * 2
        ).tocsc()
