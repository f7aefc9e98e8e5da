"""Many pairs at once, for scalar kernels: SIMD code traced from the formulas in closest.py."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from drapelab.solver.collision.closest import closest_weights, dot, greater, lesser, separation, weighted
from drapelab.solver.simd.algebra import Vec, select, sqrt
from drapelab.solver.simd.memory import Integers, Rows, Table
from drapelab.solver.simd.values import DOUBLE, WORD, Lanes, Trace

LEAF = 8
# Three corners at the start of the window and then at its end, each from the first lane's first; their rows;
# and how far any of them is from that corner along an axis.
LEAF_FIELDS = 22
_SINGLE = ir.FloatType()
_ROUNDING = 2e-6  # of the largest coordinate: more than single precision can add to a separation


def _points(numbers: list[Lanes]) -> list[Any]:
    return list(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True))


def _test(edges: bool, ends: list[Lanes], item: list[Any], leaf: list[Any]) -> tuple[Any, list[Any]]:
    """The separation along any direction bounds the distance, so only its own rounding needs allowing for."""
    (a, b, reach), (c, d, e, extent) = item, leaf[18:]
    ours, theirs = _points(ends), _points(leaf[:18])
    first, last = (
        (*ours[2 * at : 2 * at + 1 + edges], *theirs[3 * at : 3 * at + 3 - edges]) for at in (0, 1)
    )
    gap: Any = weighted(first, closest_weights(edges, first))
    per_length = 1 / sqrt(dot(gap, gap) + 1e-36)
    for coordinate in (number for at in (0, 2) for point in ours[at : at + 1 + edges] for number in point):
        extent = greater(extent, abs(coordinate))
    now, later = (
        separation(edges, corners, gap) * per_length - _ROUNDING * extent for corners in (first, last)
    )
    # Where the direction is lost, as between parallel pieces that touch, they count as touching.
    now, later = (select(value >= -1e30, value, 0.0) for value in (now, later))
    near = lesser(now, later) <= reach
    for row, other in [(a, c), (a, d), (b, c), (b, d)] if edges else [(a, c), (a, d), (a, e)]:
        near &= row.differs(other)
    return near, [now, later]


@intrinsic(prefer_literal=True)
def try_two(
    typing_context: Any, edges: Any, lanes: Any, apart: Any, paths: Any, anchor: Any, first: Any, second: Any
) -> Any:
    """A bit for each lane that the first item may come near but shares no vertex with; then the second's.

    An item is the rows of its two ends, and the reach. `paths` are the positions at the start and at the end,
    and `anchor` is the row that `lanes` are measured from. Fills `apart` with the separations, m.
    """

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
        trace, three = Trace(builder, 2 * LEAF, _SINGLE), ir.VectorType(DOUBLE, 3)

        def data(kind: Any, value: Any, element: ir.Type) -> ir.Value:
            return builder.bitcast(
                context.make_array(kind)(context, builder, value).data, element.as_pointer()
            )

        def position(path: ir.Value, row: ir.Value) -> ir.Value:
            place = builder.gep(path, [builder.mul(row, WORD(3))])
            return builder.load(builder.bitcast(place, three.as_pointer()), align=8)

        def halves(both: list[ir.Value]) -> list[Lanes]:
            """Each of three numbers of the first item in the first lanes, and of the second in the rest."""
            return [
                Lanes(trace, trace.shuffle(both[0], both[1], [at] * LEAF + [at + 3] * LEAF))
                for at in range(3)
            ]

        def single(numbers: list[ir.Value]) -> ir.Value:
            vector = ir.Constant(ir.VectorType(_SINGLE, 3), None)
            for at, number in enumerate(numbers):
                convert = builder.fptrunc if number.type == DOUBLE else builder.sitofp
                vector = builder.insert_element(vector, convert(number, _SINGLE), WORD(at))
            return vector

        items, ends = [cgutils.unpack_tuple(builder, value) for value in values[5:]], []
        for kind, value in zip(kinds.args[3], cgutils.unpack_tuple(builder, values[3]), strict=True):
            origin = position(path := data(kind, value, DOUBLE), values[4])
            for end in (0, 1):
                local = (builder.fsub(position(path, item[end]), origin) for item in items)
                ends += halves([builder.fptrunc(each, ir.VectorType(_SINGLE, 3)) for each in local])
        fields = data(kinds.args[1], values[1], ir.VectorType(_SINGLE, LEAF))
        loaded = (builder.load(builder.gep(fields, [WORD(at)]), align=4) for at in range(LEAF_FIELDS))
        leaf = [Lanes(trace, trace.shuffle(field, field, range(trace.width))) for field in loaded]
        near, results = _test(edges.literal_value, ends, halves([single(item) for item in items]), leaf)
        for at, result in enumerate(results):
            builder.store(
                result.ir, builder.gep(data(kinds.args[2], values[2], trace.vector), [WORD(at)]), align=4
            )
        return builder.zext(builder.bitcast(near.ir, ir.IntType(trace.width)), WORD)

    return numba.int64(edges, lanes, apart, paths, numba.int64, first, second), generate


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
