"""Arrays as a kernel sees them, and how to allocate them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from drapelab.solver.lanes.values import DOUBLE, WORD, Index, Lanes, Trace, loop

CACHE_LINE = 64  # bytes
_PAIR = ir.VectorType(DOUBLE, 2)


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def interleave(columns: np.ndarray, picks: np.ndarray) -> np.ndarray:
    """The table (groups, fields, width) whose lanes hold the rows `picks` (groups, width) of `columns`."""
    groups, width = picks.shape
    table = allocate((groups, columns.shape[1], width), columns.dtype)
    for field in range(columns.shape[1]):
        table[:, field] = columns[picks, field]
    return table


@dataclass(frozen=True)
class _Array:
    address: ir.Value
    count: Index  # length of the first axis
    fields: int  # length of the second

    @property
    def trace(self) -> Trace:
        return self.count.trace

    def _pointer(self, kind: ir.Type, offset: Index) -> ir.Value:
        builder = self.trace.builder
        return builder.gep(builder.inttoptr(self.address, kind.as_pointer()), [offset.ir])

    def groups(self) -> Iterator[Index]:
        return loop(self.count)


class Table(_Array):
    """float64 (groups, fields, width): a few numbers for each lane of each group."""

    def __getitem__(self, group: Index) -> list[Lanes]:
        load = self.trace.builder.load
        return [
            Lanes(self.trace, load(self._pointer(self.trace.vector, group * self.fields + field), align=8))
            for field in range(self.fields)
        ]

    def __setitem__(self, group: Index, values: Sequence[Lanes | float]) -> None:
        for field, value in zip(range(self.fields), values, strict=True):
            pointer = self._pointer(self.trace.vector, group * self.fields + field)
            self.trace.builder.store(self.trace.lanes(value).ir, pointer, align=8)


class Integers(_Array):
    """int32 (groups, fields): a few indices for each group."""

    def _load(self, first: Index, count: int) -> list[Index]:
        builder = self.trace.builder
        loaded = (builder.load(self._pointer(ir.IntType(32), first + offset)) for offset in range(count))
        return [Index(self.trace, builder.zext(value, WORD)) for value in loaded]

    def __getitem__(self, group: Index) -> list[Index]:
        return self._load(group * self.fields, self.fields)


@dataclass(frozen=True)
class IndexTable:
    """int32 (groups, fields, width): a few particle indices for each lane of each group."""

    flat: Integers

    def __getitem__(self, group: Index) -> list[list[Index]]:
        indices, width = self.flat[group], self.flat.trace.width
        return [indices[first : first + width] for first in range(0, len(indices), width)]

    def groups(self) -> Iterator[Index]:
        return self.flat.groups()


class Rows(_Array):
    """float64 (particles, 4). Indexing with a particle for each lane gathers or scatters the four columns.

    Rows move as halves: pairing the halves of even and of odd lanes leaves one cheap shuffle a column.
    """

    def groups(self) -> Iterator[Index]:
        return loop(self.count // self.trace.width)

    def consecutive(self, group: Index) -> list[Index]:
        return [group * self.trace.width + lane for lane in range(self.trace.width)]

    def shared(self, row: int) -> list[Lanes]:
        """One row, in every lane."""
        return self[[self.trace.index(row)] * self.trace.width]

    def _join(self, parts: list[ir.Value]) -> ir.Value:
        while len(parts) > 1:
            order = range(2 * parts[0].type.count)
            parts = [self.trace.shuffle(a, b, order) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def __getitem__(self, particles: Sequence[Index]) -> list[Lanes]:
        trace, columns = self.trace, []
        for half in (0, 1):
            pairs = [trace.builder.load(self._pointer(_PAIR, p * 2 + half), align=8) for p in particles]
            even, odd = self._join(pairs[::2]), self._join(pairs[1::2] or pairs)
            for column in (0, 1):
                order = [lane // 2 * 2 + column + lane % 2 * trace.width for lane in range(trace.width)]
                columns.append(Lanes(trace, trace.shuffle(even, odd, order)))
        return columns

    def __setitem__(self, particles: Sequence[Index], columns: Sequence[Lanes | float]) -> None:
        trace = self.trace
        x, y, z, w = (trace.lanes(column).ir for column in columns)
        for lane, particle in enumerate(particles):
            for half, (a, b) in enumerate([(x, y), (z, w)]):
                pair = trace.shuffle(a, b, [lane, lane + trace.width])
                trace.builder.store(pair, self._pointer(_PAIR, particle * 2 + half), align=8)
