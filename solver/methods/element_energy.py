"""The elements' energy, its gradient, and its Hessian by central differences of that gradient."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from drapelab.solver.elements.base import Constraint, Corners, Element, energy_of, gauss_newton
from drapelab.solver.methods.base import Substep
from drapelab.solver.model.bodies import Batch
from drapelab.solver.model.materials import Material
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.kernel import with_arrays
from drapelab.solver.simd.memory import IndexTable, Rows, Table, allocate, in_groups, interleave
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.values import Index, Real, Reals

if TYPE_CHECKING:
    from scipy.sparse import csc_array

_NUDGE = 1e-5  # The step of the central differences, as a share of an element's first edge.


@dataclass(frozen=True)
class ElementTables:
    kind: type[Element]
    damped: bool
    corners: IndexTable
    data: Table  # the size, the step of the differences, and then the rest data
    moduli: Reals
    rate: Real  # τ/h


def element_tables(batch: Batch, material: Material, h: float, width: int) -> ElementTables:
    """Lay out a batch without colours, for kernels that move no vertex. Spare lanes have no size."""
    count, rate = len(batch.corners), material.damping / h
    picks = in_groups(count, width)
    data = interleave(np.column_stack([batch.size, _steps(batch), *batch.rest_columns()]), picks)
    data[-1, 0, count % width or width :] = 0
    corners = interleave(batch.corners, picks)
    return with_arrays(ElementTables, batch.kind, rate > 0, corners, data, batch.moduli(material), rate)


def _steps(batch: Batch) -> np.ndarray:
    first, second, *_ = batch.material_points()
    return _NUDGE * np.maximum((second - first).length(), 1e-6)


def _viscous(
    elements: ElementTables, points: Corners, before: Rows, rows: list[list[Index]], rest: Reals
) -> list[Constraint]:
    earlier = [Vec.of(before[row]) for row in rows]
    return elements.kind.viscous_terms(points, earlier, rest, elements.moduli, elements.rate)


def add_energy(elements: ElementTables, x: Rows, before: Rows, total: Table) -> None:
    """Add a batch's energy to `total`, a table of one group."""
    first = total.trace.index(0)
    for group in elements.data.groups():
        rows, (size, _, *rest) = elements.corners[group], elements.data[group]
        points = [Vec.of(x[row]) for row in rows]
        energy = elements.kind.energy(points, rest, elements.moduli)
        if elements.damped:
            energy = energy + energy_of(_viscous(elements, points, before, rows, rest))
        total[first] = [total[first][0] + energy * size]


def _evaluate(elements: ElementTables, x: Rows, before: Rows, nudges: Rows, results: Table) -> None:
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


class _BatchEnergy:
    """Evaluates the elements of one batch at a state's positions."""

    def __init__(self, batch: Batch, material: Material, state: State, h: float, program: Program) -> None:
        self.corners, self._steps, corners = batch.corners, _steps(batch), batch.corners.shape[1]
        elements = element_tables(batch, material, h, program.width)
        self._nudges = allocate((corners, 4))
        self._results = allocate((-(-len(batch.corners) // program.width), 1 + 3 * corners, program.width))
        self._program = program.part()
        self._program.add(_evaluate, elements, state.x, state.before, self._nudges, self._results)
        self.scale = float(batch.size.sum() * max(elements.moduli) * (1 + elements.rate))

    def evaluate(self) -> np.ndarray:
        """(elements, 1 + 3·corners) each element's energy, and its gradient at each corner."""
        self._program.run()
        return (
            self._results.transpose(0, 2, 1).reshape(-1, self._results.shape[1])[: len(self.corners)].copy()
        )

    def hessians(self) -> np.ndarray:
        """(elements, corners, corners, 3, 3) each element's Hessian, in blocks."""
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
    """The energy of all elements as a function of the `free` rows. With h infinite, nothing is damped."""

    def __init__(self, step: Substep, free: np.ndarray, h: float, program: Program) -> None:
        self._batches = [
            _BatchEnergy(batch, material, step.state, h, program) for batch, material in step.batches
        ]
        self._free, self._rows = free, step.model.particle_count
        self.scale = sum(batch.scale for batch in self._batches)  # J. Rounding errors scale with it.

    @cached_property
    def _pattern(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The Hessian's sparsity: the sorted codes row·count + column of its blocks, and indices into those.

        The last code stands for every block that has a fixed vertex. The first array of indices is the
        diagonal's, and each batch has one more, for the blocks of its elements.
        """
        numbers, count = np.full(self._rows, -1), len(self._free)
        numbers[self._free] = np.arange(count)
        codes = [np.array([count**2]), np.arange(count) * (count + 1)]
        for batch in self._batches:
            a, b = numbers[batch.corners][:, :, None], numbers[batch.corners][:, None, :]
            codes.append(np.where((a < 0) | (b < 0), count**2, a * count + b).ravel())
        distinct, slots = np.unique(np.concatenate(codes), return_inverse=True)
        return distinct, np.split(slots, np.cumsum([len(part) for part in codes[:-1]]))[1:]

    @property
    def diagonal(self) -> np.ndarray:
        return self._pattern[1][0]

    def evaluate(self) -> tuple[float, np.ndarray]:
        """The energy, J, and its gradient (free, 3), at the state's positions."""
        energy, gradient = 0.0, np.zeros((self._rows, 3))
        for batch in self._batches:
            results = batch.evaluate()
            energy += results[:, 0].sum()
            for axis in range(3):
                gradient[:, axis] += np.bincount(
                    batch.corners.ravel(), results[:, 1 + axis :: 3].ravel(), self._rows
                )
        return energy, gradient[self._free]

    def blocks(self) -> np.ndarray:
        """(k, 3, 3) the blocks of the Hessian. `diagonal` has the index of each vertex's own block."""
        blocks = np.zeros((len(self._pattern[0]), 3, 3))
        for batch, slots in zip(self._batches, self._pattern[1][1:], strict=True):
            hessians = batch.hessians()
            for row, column in np.ndindex(3, 3):
                blocks[:, row, column] += np.bincount(slots, hessians[..., row, column].ravel(), len(blocks))
        return blocks[:-1]

    def matrix(self, blocks: np.ndarray) -> "csc_array":
        from scipy.sparse import bsr_array  # It is slow to import, and few runs need it.

        count = len(self._free)
        rows, columns = np.divmod(self._pattern[0][:-1], count)
        starts = np.searchsorted(rows, np.arange(count + 1))
        return bsr_array(
            (blocks, columns.astype(np.int32), starts.astype(np.int32)), (3 * count,) * 2
        ).tocsc()
