"""Where a point, an edge or a triangle comes nearest to a solid, posed as at the start of the substep."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from drapelab.solver.collision.closest import (
    Point,
    Quad,
    Weights,
    along,
    closest,
    dot,
    greater,
    length,
    minus,
    moved,
    point,
    scaled,
    stored,
    weighted,
)
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.scalar import scalar
from drapelab.solver.simd.values import WORD, Trace
from drapelab.solver.terms.rigid.solids import FIELDS, inward, outward

_ADVANCES = 5
_ARRIVED = 1e-3  # share of a substep's approach at which a feature counts as touching


@intrinsic
def _distance(typing_context: Any, shape: Any, local: Any, core: Any) -> Any:
    """The shapes' own formulas, traced one lane wide: the distance, and then the normal."""

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
        trace, kind = Trace(builder, 1), kinds.return_type
        local, core = ([trace.splat(v) for v in cgutils.unpack_tuple(builder, each)] for each in values[1:])
        result = cgutils.alloca_once(builder, context.get_value_type(kind))
        for index, field in enumerate(FIELDS):
            with builder.if_then(builder.icmp_signed("==", values[0], values[0].type(index))):
                distance, normal = field.distance(Vec(*local), core)
                numbers = [builder.extract_element(trace.lanes(n).ir, WORD(0)) for n in (distance, *normal)]
                builder.store(context.make_tuple(builder, kind, numbers), result)
        return builder.load(result)

    return numba.types.UniTuple(numba.float64, 4)(shape, local, core), generate


@scalar
def field(solid: Any, at: Point) -> tuple[float, Point]:
    """The signed distance to its core, and the normal."""
    found = _distance(solid.shape, inward(solid.was, minus(at, point(solid.was, 0))), stored(solid.core))
    return found[0], outward(solid.was, (found[1], found[2], found[3]))


@scalar
def _nearest_on_edge(solid: Any, a: Point, b: Point) -> tuple[float, Point, float]:
    """Also the share of the way from a to b, which is 0 or 1 if an end is as near as any other point."""
    span = minus(b, a)
    level = 1e-7 * length(span)
    near, first = field(solid, a)
    if dot(first, span) >= -level:
        return near, first, 0.0
    far, last = field(solid, b)
    if dot(last, span) <= level:
        return far, last, 1.0
    low, high, share, distance = 0.0, 1.0, 0.5, near
    for step in range(20):
        # Outside a round core, distance times slope is linear. At a crease the two tangents meet.
        falling, rising = -dot(first, span), dot(last, span)
        if step % 3 == 2:
            share = (low + high) / 2
        elif step % 3 == 0 and near > 0 and far > 0:
            share = low + (high - low) * falling * near / (falling * near + rising * far)
        else:
            share = (near - far + falling * low + rising * high) / (falling + rising)
        share = min(max(share, low + 0.001 * (high - low)), high - 0.001 * (high - low))
        distance, normal = field(solid, along(a, span, share))
        if abs(dot(normal, span)) <= level:
            return distance, normal, share
        if dot(normal, span) < 0:
            low, near, first = share, distance, normal
        else:
            high, far, last = share, distance, normal
        if high - low < 2e-3:
            break
    falling, rising = -dot(first, span), dot(last, span)
    normal = scaled(along(scaled(first, rising), last, falling), 1 / (falling + rising))  # across the edge
    size = length(normal) + 1e-100
    return distance / greater(size, 0.5), scaled(normal, 1 / size), share


@scalar
def approach_edge(
    solid: Any, a: Point, b: Point, a_travel: Point, b_travel: Point, radius: float
) -> tuple[float, float, Point, float, Point]:
    """An edge or a point travels towards a solid, and is measured where it first touches or else passes.

    Returns the gap to that tangent plane at the start and at the end, the normal, the share along the edge,
    and the arm from the solid's origin to the place of contact.
    """
    time, step = 0.0, 0
    while True:
        first, second, step = along(a, a_travel, time), along(b, b_travel, time), step + 1
        distance, normal, share = _nearest_on_edge(solid, first, second)
        gap = distance - solid.skin - radius
        closing = -dot(normal, along(scaled(a_travel, 1 - share), b_travel, share))
        if gap <= _ARRIVED * closing or gap >= closing * (1 - time) or step == _ADVANCES:
            nearest = minus(along(scaled(first, 1 - share), second, share), point(solid.was, 0))
            arm = along(nearest, normal, solid.skin - distance)
            return gap + closing * time, gap - closing * (1 - time), normal, share, arm
        time += gap / closing


@scalar
def approach_triangle(start: Quad, travel: Quad, radius: float) -> tuple[float, float, Point, Weights]:
    """The same for a point and a triangle, whose normal points to the point."""
    time, step = 0.0, 0
    while True:
        (distance, normal, weights), step = closest(False, moved(start, travel, time)), step + 1
        gap, closing = distance - radius, -dot(normal, weighted(travel, weights))
        if gap <= _ARRIVED * closing or gap >= closing * (1 - time) or step == _ADVANCES:
            return gap + closing * time, gap - closing * (1 - time), normal, weights
        time += gap / closing
