"""Many pairs at once, for scalar kernels: SIMD code traced from the formulas in closest.py."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from drapelab.solver.algebra import Vec
from drapelab.solver.contact.closest import closest_weights, dot, lesser, minus, separation, weighted
from drapelab.solver.lanes.memory import Integers, Rows, Table
from drapelab.solver.lanes.values import WORD, Lanes, Trace

LEAF = 8
LEAF_FIELDS = 21  # three corners at the start of the window, then at its end, and then their rows
APART_FIELDS = 3  # the separations at the start and at the end, each times a length; and its square


def _points(numbers: list[Lanes]) -> list[Any]:
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


def _direction(edges: bool, corners: Any, single: Trace) -> Any:
    """In single precision, which will do: the separation along any direction bounds the distance."""
    double, origin = corners[0][0].trace, corners[0]
    offsets: Any = [minus(corner, origin) for corner in corners[1:]]
    local: Any = [[single.converted(value) for value in offset] for offset in offsets]
    local.insert(0, [single.lanes(-0.0)] * 3)
    return [double.converted(value) for value in weighted(local, closest_weights(edges, local))]


def _test(edges: bool, item: list[Lanes], leaf: list[Lanes], single: Trace) -> tuple[Any, list[Any]]:
    (a, b, reach), (c, d, e) = item[12:], leaf[18:]
    ours, theirs = _points(item[:12]), _points(leaf[:18])
    first, last = (
        (*ours[2 * at : 2 * at + 1 + edges], *theirs[3 * at : 3 * at + 3 - edges]) for at in (0, 1)
    )
    gap = _direction(edges, first, single)
    now, later, squared = separation(edges, first, gap), separation(edges, last, gap), dot(gap, gap)
    least = lesser(now, later)
    near = least * abs(least) <= reach * reach * squared
    for row, other in [(a, c), (a, d), (b, c), (b, d)] if edges else [(a, c), (a, d), (a, e)]:
        near &= row.differs(other)
    return near, [now, later, squared]


@intrinsic(prefer_literal=True)
def try_two(typing_context: Any, edges: Any, lanes: Any, apart: Any, first: Any, second: Any) -> Any:
    """A bit for each lane that the first item may come near but shares no vertex with; then the second's.

    An item is its two ends at the start and at the end, their rows, and the reach. Fills `apart`.
    """

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
        half, both = Trace(builder, LEAF), Trace(builder, 2 * LEAF)

        def join(a: ir.Value, b: ir.Value) -> Lanes:
            return Lanes(both, both.shuffle(a, b, range(both.width)))

        def vectors(at: int, trace: Trace, count: int) -> list[ir.Value]:
            data = context.make_array(kinds.args[at])(context, builder, values[at]).data
            return [
                builder.gep(builder.bitcast(data, trace.vector.as_pointer()), [WORD(i)]) for i in range(count)
            ]

        items = zip(*(cgutils.unpack_tuple(builder, value) for value in values[3:]), strict=True)
        item = [join(half.splat(a).ir, half.splat(b).ir) for a, b in items]
        loaded = [builder.load(address, align=8) for address in vectors(1, half, LEAF_FIELDS)]
        single = Trace(builder, both.width, ir.FloatType())
        near, results = _test(edges.literal_value, item, [join(field, field) for field in loaded], single)
        for address, result in zip(vectors(2, both, APART_FIELDS), results, strict=True):
            builder.store(result.ir, address, align=8)
        return builder.zext(builder.bitcast(near.ir, ir.IntType(both.width)), WORD)

    return numba.int64(edges, lanes, apart, first, second), generate


@intrinsic(prefer_literal=True)
def measure_lanes(typing_context: Any, edges: Any, x: Any, rows: Any, measured: Any) -> Any:
    """`closest` for the pairs `rows` (LEAF, 4). Fills `measured` (8, LEAF): distance, normal and weights."""

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        trace = Trace(builder, LEAF)
        x, rows, measured = (
            builder.ptrtoint(context.make_array(kind)(context, builder, value).data, WORD)
            for kind, value in zip(kinds.args[1:], values[1:], strict=True)
        )
        first = trace.index(0)
        corners = Integers(rows, first, 4 * LEAF)[first]
        points: Any = [Rows(x, first, 4)[corners[corner::4]][:3] for corner in range(4)]
        weights = closest_weights(edges.literal_value, points)
        gap = Vec(*weighted(points, weights))
        Table(measured, first, 8)[first] = gap.length(), *gap.unit(), *weights

    return numba.void(edges, x, rows, measured), generate
