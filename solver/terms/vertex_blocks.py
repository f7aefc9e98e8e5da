"""How a block descent lays out its vertices, so that terms can add to their blocks.

A vertex's block is nine numbers: its force, and the lower triangle of its 3×3 Hessian.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import ZERO, Sym, Vec
from drapelab.solver.simd.kernel import with_arrays
from drapelab.solver.simd.memory import IndexTable, Rows, Table, allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import shared
from drapelab.solver.simd.values import Index, Reals

BLOCK_FIELDS = 9
TOUCHED, TOUCHED_BY_RIGID = 1.0, 2.0  # The values of `Vertices.touched` other than zero.


def split_block(block: Reals) -> tuple[Vec, Sym]:
    return Vec(*block[:3]), Sym(*block[3:])


@dataclass(frozen=True)
class Vertices:
    """Some groups of vertices, as a kernel sees them. A lane is a vertex."""

    rows: IndexTable
    inertia: Table  # the inertial target y, m, and m/h², N/m
    stiffness: Table  # tr K of the elements around the vertex, N/m
    touched: Table  # whether a contact or a joint has acted on the vertex in this substep
    x: Rows
    before: Rows

    def position(self, group: Index) -> Vec:
        return Vec.of(self.x[self.rows[group][0]])

    def position_before(self, group: Index) -> Vec:
        return Vec.of(self.before[self.rows[group][0]])

    def move(self, group: Index, step: Vec) -> None:
        """Add a step to the positions of a group. Pinned vertices stay where they are."""
        (rows,) = self.rows[group]
        *position, w = self.x[rows]
        self.x[rows] = *(Vec(*position) + step.where(w > 0, ZERO)), w


class ExternalBlocks(NamedTuple):
    """A block for each row of the state, of only those forces that come from outside the row's own mesh.

    The nine numbers are spread over three arrays (n, 4), so that both kinds of kernel can reach them by row.
    """

    force: Rows
    upper: Rows  # the Hessian's first three entries
    lower: Rows  # its last three

    def add(self, rows: list[Index], force: Vec, hessian: Sym) -> None:
        for array, values in zip(self, (force, hessian[:3], hessian[3:]), strict=True):
            array[rows] = *(Vec.of(array[rows]) + Vec(*values)), 0.0

    def take(self, rows: list[Index]) -> tuple[Vec, Sym]:
        """Read some blocks, and clear them."""
        block = [value for array in self for value in array[rows][:3]]
        for array in self:
            array[rows] = [0.0] * 4
        return split_block(block)


@shared
def add_external(blocks: tuple[np.ndarray, ...], row: int, force: Vec, hessian: Sym, scale: float) -> None:
    """`ExternalBlocks.add` for one row. `scale` multiplies the Hessian."""
    for column in range(3):
        blocks[0][row, column] += force[column]
        blocks[1][row, column] += scale * hessian[column]
        blocks[2][row, column] += scale * hessian[3 + column]


class BlockLayout:
    """The arrays behind `Vertices`. The groups are sorted by colour."""

    def __init__(self, rows: np.ndarray, colours: list[slice], places: np.ndarray, state: State) -> None:
        self.rows = rows  # (groups, 1, width) the row of the state in each lane
        self.colours = colours  # the groups of each colour
        self.places = places  # (n, 3) each row's group within its colour, its lane, and its colour
        self.inertia, self.stiffness, self.touched = self.table(4), self.table(1), self.table(1)
        self._state = state

    def table(self, fields: int) -> np.ndarray:
        """Make a table of zeros with a lane for each vertex."""
        return allocate((len(self.rows), fields, self.rows.shape[2]))

    def tasks(self, program: Program) -> Iterator[tuple[Program, slice]]:
        """Append a parallel loop over all groups. A thread gets the share of each colour that it sweeps."""
        if program.threads == 1:
            yield program, slice(0, len(self.rows))
            return
        tasks = [program.part() for _ in range(program.threads)]
        for groups in self.colours:
            yield from zip(tasks, program.split(groups), strict=False)
        program.in_parallel(tasks)

    def vertices(self, groups: slice = slice(None)) -> Vertices:
        tables = (table[groups] for table in (self.rows, self.inertia, self.stiffness, self.touched))
        return with_arrays(Vertices, *tables, self._state.x, self._state.before)
