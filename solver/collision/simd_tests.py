"""Distance tests of many pairs at once, traced from pairs.py into SIMD code that scalar kernels can call."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from drapelab.solver.collision.pairs import (
    Quad,
    Weights,
    edge_edge_weights,
    separation,
    vertex_triangle_weights,
)
from drapelab.solver.simd.algebra import Vec, combine, maximum, minimum, select, sqrt
from drapelab.solver.simd.calls import Intrinsic, array_data
from drapelab.solver.simd.memory import Integers, Rows, Table
from drapelab.solver.simd.values import DOUBLE, WORD, Real, Reals, Trace, Truth, lane_bits

LEAF = 8  # The number of primitives in a leaf of a BVH, and so of lanes in a test.
# A packed leaf has these float32 fields, each with a lane for each primitive. Fields 0 to 8 are the three
# corners at the start of the window and 9 to 17 at its end, all relative to the leaf's first vertex. Then
# come the corners' rows, and the largest of the coordinates.
LATER_CORNERS, CORNER_ROWS, EXTENT, LEAF_FIELDS = 9, 18, 21, 22
_SINGLE = ir.FloatType()
_ROUNDING = 2e-6  # Single precision adds less than this share of the largest coordinate to a separation.


def _points(numbers: Reals) -> list[Vec]:
    return [Vec.of(numbers[at:]) for at in range(0, len(numbers), 3)]


def _quad(points: Sequence[Vec]) -> Quad:
    a, b, c, d = points
    return a, b, c, d


def _weights(edges: bool, points: Quad) -> Weights:
    return edge_edge_weights(points) if edges else vertex_triangle_weights(points)


def _may_meet(edges: bool, ends: Reals, item: Reals, leaf: Reals) -> tuple[Truth, Reals]:
    """Whether a vertex or an edge may come within reach of each primitive of a leaf, and the separations.

    `ends` has the item's two ends at the start of the window and then at its end. `item` has their rows and
    the reach. The separation along any axis bounds the distance, so only its own rounding is allowed for.
    """
    (a, b, reach), (c, d, e, extent) = item, leaf[CORNER_ROWS:]
    ours, theirs, own = _points(ends), _points(leaf[:CORNER_ROWS]), 2 if edges else 1
    first, last = (_quad([*ours[2 * at :][:own], *theirs[3 * at :][: 4 - own]]) for at in (0, 1))
    axis = combine(_weights(edges, first), first)
    per_length = 1 / sqrt(axis @ axis + 1e-36)
    for coordinate in (number for corners in (first, last) for point in corners[:own] for number in point):
        extent = maximum(extent, abs(coordinate))
    now, later = (
        separation(edges, corners, axis) * per_length - _ROUNDING * extent for corners in (first, last)
    )
    # Where the axis is NaN, as between parallel edges that touch, the two count as touching.
    now, later = (select(value >= -1e30, value, 0.0) for value in (now, later))
    near = minimum(now, later) <= reach
    for row, other in [(a, c), (a, d), (b, c), (b, d)] if edges else [(a, c), (a, d), (a, e)]:
        near &= row != other
    return near, [now, later]


@intrinsic(prefer_literal=True)
def query_two(
    _: object,
    edges: types.Literal,
    leaf: types.Type,
    separations: types.Type,
    paths: types.Type,
    origin: types.Type,
    first: types.Type,
    second: types.Type,
) -> Intrinsic:
    """Test two items against a packed leaf, in single precision, and fill in the `separations`, m.

    The result has a bit for each lane that the first item may come near but shares no vertex with, and then
    the same for the second. An item is the rows of its two ends, and its reach. `paths` are the positions at
    the start and at the end of the window, and `origin` is the row that the leaf's coordinates are relative
    to.
    """

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> ir.Value:
        trace, three = Trace(builder, 2 * LEAF, _SINGLE), ir.VectorType(DOUBLE, 3)

        def data(kind: types.Type, value: ir.Value, element: ir.Type) -> ir.Value:
            return builder.bitcast(array_data(context, builder, kind, value), element.as_pointer())

        def position(path: ir.Value, row: ir.Value) -> ir.Value:
            place = builder.gep(path, [builder.mul(row, WORD(3))])
            return builder.load(builder.bitcast(place, three.as_pointer()), align=8)

        def halves(both: list[ir.Value]) -> list[Real]:
            """Spread each of three numbers over the lanes: the first item's, and then the second's."""
            return [
                trace.real(trace.shuffle(both[0], both[1], [at] * LEAF + [at + 3] * LEAF)) for at in range(3)
            ]

        def single(numbers: list[ir.Value]) -> ir.Value:
            vector = ir.Constant(ir.VectorType(_SINGLE, 3), None)
            for at, number in enumerate(numbers):
                convert = builder.fptrunc if number.type == DOUBLE else builder.sitofp
                vector = builder.insert_element(vector, convert(number, _SINGLE), WORD(at))
            return vector

        items, ends = [cgutils.unpack_tuple(builder, value) for value in values[5:]], []
        for kind, value in zip(call.args[3], cgutils.unpack_tuple(builder, values[3]), strict=True):
            path = data(kind, value, DOUBLE)
            zero = position(path, values[4])
            for end in (0, 1):
                local = (builder.fsub(position(path, item[end]), zero) for item in items)
                ends += halves([builder.fptrunc(each, ir.VectorType(_SINGLE, 3)) for each in local])
        fields = data(call.args[1], values[1], ir.VectorType(_SINGLE, LEAF))
        loaded = (builder.load(builder.gep(fields, [WORD(at)]), align=4) for at in range(LEAF_FIELDS))
        twice = [trace.real(trace.shuffle(field, field, range(trace.width))) for field in loaded]
        near, results = _may_meet(edges.literal_value, ends, halves([single(item) for item in items]), twice)
        out = data(call.args[2], values[2], trace.vector)
        for at, result in enumerate(results):
            builder.store(trace.emit(result), builder.gep(out, [WORD(at)]), align=4)
        return builder.zext(lane_bits(near), WORD)

    return types.int64(edges, leaf, separations, paths, types.int64, first, second), generate


@intrinsic(prefer_literal=True)
def closest_in_lanes(
    _: object, edges: types.Literal, x: types.Type, rows: types.Type, results: types.Type
) -> Intrinsic:
    """Run `closest` on the pairs `rows` (LEAF, 4). `results` (8, LEAF) gets distance, normal and weights."""

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> None:
        x, rows, results = (
            builder.ptrtoint(array_data(context, builder, kind, value), WORD)
            for kind, value in zip(call.args[1:], values[1:], strict=True)
        )
        first = Trace(builder, LEAF).index(0)
        corners = Integers(rows, first, 4 * LEAF)[first]
        points = _quad([Vec.of(Rows(x, first, 4)[corners[corner::4]]) for corner in range(4)])
        weights = _weights(edges.literal_value, points)
        gap = combine(weights, points)
        Table(results, first, 8)[first] = gap.length(), *gap.unit(), *weights

    return types.void(edges, x, rows, results), generate
