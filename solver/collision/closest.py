"""The geometry of a pair: a vertex and a triangle, or two edges.

Both are four points. `edges` says which. The closest points are given as four signed weights, so that
their weighted sum of the points runs from the second primitive to the first.
"""

import math
from typing import Any

from numba.extending import overload

from drapelab.solver.simd.algebra import select
from drapelab.solver.simd.scalar import inlined, scalar, traceable

Point = tuple[float, float, float]
Quad = tuple[Point, Point, Point, Point]
Weights = tuple[float, float, float, float]

NEVER = 2.0  # a time past the end of the paths, which run from 0 to 1
_TINY = 1e-300


@overload(select, jit_options={"forceinline": True, "_nrt": False})
def _scalar_select(condition, yes, no):  # type: ignore[no-untyped-def]  # numba compares annotations
    return lambda condition, yes, no: yes if condition else no


@traceable
def lesser(a: float, b: float) -> float:
    """One instruction, where min() also looks for NaN."""
    return select(a < b, a, b)


@traceable
def greater(a: float, b: float) -> float:
    return select(a > b, a, b)


@inlined
def point(rows: Any, row: int) -> Point:
    return rows[row, 0], rows[row, 1], rows[row, 2]


@inlined
def stored(values: Any) -> Point:
    return values[0], values[1], values[2]


@inlined
def store(values: Any, a: Point) -> None:
    values[0], values[1], values[2] = a


@inlined
def quad(x: Any, rows: Any) -> Quad:
    return point(x, rows[0]), point(x, rows[1]), point(x, rows[2]), point(x, rows[3])


@traceable
def minus(a: Point, b: Point) -> Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@traceable
def along(a: Point, b: Point, times: float) -> Point:
    """a + b·times"""
    return a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times


@traceable
def scaled(a: Point, times: float) -> Point:
    return a[0] * times, a[1] * times, a[2] * times


@traceable
def dot(a: Point, b: Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@traceable
def cross(a: Point, b: Point) -> Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def length(a: Point) -> float:
    return math.sqrt(dot(a, a))


@traceable
def weighted(p: Quad, w: Any) -> Point:
    return along(along(along(scaled(p[0], w[0]), p[1], w[1]), p[2], w[2]), p[3], w[3])


@inlined
def moved(p: Quad, step: Quad, times: float) -> Quad:
    a, b, c, d = p
    return (
        along(a, step[0], times),
        along(b, step[1], times),
        along(c, step[2], times),
        along(d, step[3], times),
    )


@traceable
def _share(numerator: float, denominator: float) -> float:
    """By the reciprocal, which need not wait for the numerator."""
    return lesser(greater(numerator * (1 / (denominator + _TINY)), 0.0), 1.0)


@traceable
def _between_edges(p: Quad) -> Weights:
    u, v, offset = minus(p[1], p[0]), minus(p[3], p[2]), minus(p[0], p[2])
    uu, uv, vv, uo, vo = dot(u, u), dot(u, v), dot(v, v), dot(u, offset), dot(v, offset)
    # The lines' nearest point, clamped; then each parameter's best for the other.
    normal = cross(u, v)
    s = _share(dot(cross(v, offset), normal), dot(normal, normal))
    t = _share(uv * s + vo, vv)
    s = _share(uv * t - uo, uu)
    return 1 - s, s, t - 1, -t


@traceable
def _to_triangle(p: Quad) -> Weights:
    u, v, offset = minus(p[2], p[1]), minus(p[3], p[1]), minus(p[0], p[1])
    uu, uv, vv, uo, vo = dot(u, u), dot(u, v), dot(v, v), dot(u, offset), dot(v, offset)
    s, t, area = vv * uo - uv * vo, uu * vo - uv * uo, uu * vv - uv * uv
    inside = (s > 0) & (t > 0) & (s + t < area) & (area > 1e-14 * uu * vv)
    # The best of the three sides, by the squared distance less |offset|².
    ww, wo = uu - 2 * uv + vv, vo - uo - uv + uu
    a, b, c = _share(uo, uu), _share(vo, vv), _share(wo, ww)
    first, second, third = a * (a * uu - 2 * uo), b * (b * vv - 2 * vo), uu - 2 * uo + c * (c * ww - 2 * wo)
    a, b = select(first < second, a, 0.0), select(first < second, 0.0, b)
    on_third = third < lesser(first, second)
    a, b = select(on_third, 1 - c, a), select(on_third, c, b)
    s, t = select(inside, s * (1 / area), a), select(inside, t * (1 / area), b)
    return 1.0, s + t - 1, -s, -t


@traceable
def closest_weights(edges: bool, p: Any) -> Weights:
    return _between_edges(p) if edges else _to_triangle(p)


@inlined
def closest(edges: bool, p: Quad) -> tuple[float, Point, Weights]:
    """The distance, the unit normal and the weights."""
    weights = closest_weights(edges, p)
    gap = weighted(p, weights)
    distance = length(gap)
    return distance, scaled(gap, 1 / (distance + _TINY)), weights


@traceable
def separation(edges: bool, p: Quad, normal: Point) -> float:
    """The width of the slab across `normal` between the two. The distance is at least that."""
    a, b, c, d = dot(p[0], normal), dot(p[1], normal), dot(p[2], normal), dot(p[3], normal)
    return lesser(a, b) - greater(c, d) if edges else a - greater(b, greater(c, d))


@scalar
def first_touch(
    edges: bool, start: Quad, end: Quad, aim: float, accept: float
) -> tuple[float, Point, Weights]:
    """When straight paths bring the two within `accept`, and how. NEVER proves that they stay over `aim`.

    A slab's width is concave in time, so the pair can safely advance until its chord falls to `aim`.
    """
    step, time = moved(end, start, -1.0), 0.0
    for _ in range(200):
        now = moved(start, step, time)
        distance, normal, weights = closest(edges, now)
        near, far = separation(edges, now, normal), separation(edges, end, normal)
        if distance <= accept or near <= aim:
            break
        if far > aim:
            return NEVER, normal, weights
        time += (1 - time) * (near - aim) / (near - far)
    return time, normal, weights


@scalar
def pierces(start: Point, end: Point, a: Point, b: Point, c: Point) -> bool:
    """Whether a segment passes through a triangle, or through its border."""
    a, b, c, span = minus(a, start), minus(b, start), minus(c, start), minus(end, start)
    normal = cross(minus(b, a), minus(c, a))
    first, last = dot(normal, a), dot(normal, minus(a, span))
    if first * last >= 0 or abs(first - last) < 1e-9 * length(normal) * length(span):
        return False
    u, v, w = dot(span, cross(a, b)), dot(span, cross(b, c)), dot(span, cross(c, a))
    return lesser(u, lesser(v, w)) >= 0 or greater(u, greater(v, w)) <= 0
