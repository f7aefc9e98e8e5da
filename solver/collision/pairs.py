"""The geometry of a pair of primitives: a vertex and a triangle, or two edges.

Either kind of pair is four points, and `edges` says which kind it is. The closest points are given as four
signed barycentric weights β, so that Σ β p is the vector from the second primitive to the first.
"""

import numpy as np

from drapelab.solver.simd.algebra import Vec, clamp, combine, maximum, minimum, select, vec_at
from drapelab.solver.simd.scalar import inlined, scalar, traced
from drapelab.solver.simd.values import Real

Quad = tuple[Vec, Vec, Vec, Vec]
Weights = tuple[Real, Real, Real, Real]

NEVER = 2.0  # A time of impact that means no impact; paths run from time 0 to time 1.
_TINY = 1e-300


@inlined
def quad(x: np.ndarray, rows: np.ndarray | tuple[int, int, int, int]) -> Quad:
    return vec_at(x, rows[0]), vec_at(x, rows[1]), vec_at(x, rows[2]), vec_at(x, rows[3])


@traced
def advanced(p: Quad, step: Quad, time: Real) -> Quad:
    a, b, c, d = (point + travel * time for point, travel in zip(p, step, strict=True))
    return a, b, c, d


def _unit_ratio(numerator: Real, denominator: Real) -> Real:
    """The ratio, clamped to [0, 1]. It uses the reciprocal, which need not wait for the numerator."""
    return clamp(numerator * (1 / (denominator + _TINY)), 0.0, 1.0)


@traced
def edge_edge_weights(p: Quad) -> Weights:
    u, v, offset = p[1] - p[0], p[3] - p[2], p[0] - p[2]
    uu, uv, vv, uo, vo = u @ u, u @ v, v @ v, u @ offset, v @ offset
    # Clamp the nearest point of the two lines, and then take each parameter's best value for the other.
    normal = u.cross(v)
    s = _unit_ratio(v.cross(offset) @ normal, normal @ normal)
    t = _unit_ratio(uv * s + vo, vv)
    s = _unit_ratio(uv * t - uo, uu)
    return 1 - s, s, t - 1, -t


@traced
def vertex_triangle_weights(p: Quad) -> Weights:
    u, v, offset = p[2] - p[1], p[3] - p[1], p[0] - p[1]
    uu, uv, vv, uo, vo = u @ u, u @ v, v @ v, u @ offset, v @ offset
    s, t, area = vv * uo - uv * vo, uu * vo - uv * uo, uu * vv - uv * uv
    inside = (s > 0) & (t > 0) & (s + t < area) & (area > 1e-14 * uu * vv)
    # Outside the triangle, take the nearest of its three sides, by the squared distance less |offset|².
    ww, wo = uu - 2 * uv + vv, vo - uo - uv + uu
    a, b, c = _unit_ratio(uo, uu), _unit_ratio(vo, vv), _unit_ratio(wo, ww)
    first, second, third = a * (a * uu - 2 * uo), b * (b * vv - 2 * vo), uu - 2 * uo + c * (c * ww - 2 * wo)
    a, b = select(first < second, a, 0.0), select(first < second, 0.0, b)
    on_third = third < minimum(first, second)
    a, b = select(on_third, 1 - c, a), select(on_third, c, b)
    s, t = select(inside, s * (1 / area), a), select(inside, t * (1 / area), b)
    return 1.0, s + t - 1, -s, -t


@inlined
def closest(edges: bool, p: Quad) -> tuple[float, Vec, Weights]:
    """The distance between the two primitives, the unit normal towards the first, and the weights."""
    weights = edge_edge_weights(p) if edges else vertex_triangle_weights(p)
    gap = combine(weights, p)
    return gap.length(), gap.unit(), weights


@traced
def separation(edges: bool, p: Quad, normal: Vec) -> Real:
    """The gap between the two primitives' projections on a unit axis. It is a lower bound on the distance."""
    a, b, c, d = (point @ normal for point in p)
    return select(edges, minimum(a, b) - maximum(c, d), a - maximum(b, maximum(c, d)))


@scalar
def time_of_impact(
    edges: bool, start: Quad, end: Quad, aim: float, accept: float
) -> tuple[float, Vec, Weights]:
    """When straight paths bring the pair within the distance `accept`, with the normal and the weights then.

    This is conservative advancement. The separation along a fixed axis is concave in time, so the pair can
    safely advance until the chord of that curve falls to `aim`. NEVER proves that it stays beyond `aim`.
    """
    step, time = advanced(end, start, -1.0), 0.0
    for _ in range(200):
        now = advanced(start, step, time)
        distance, normal, weights = closest(edges, now)
        near, far = separation(edges, now, normal), separation(edges, end, normal)
        if distance <= accept or near <= aim:
            break
        if far > aim:
            return NEVER, normal, weights
        time += (1 - time) * (near - aim) / (near - far)
    return time, normal, weights


@scalar
def pierces(start: Vec, end: Vec, a: Vec, b: Vec, c: Vec) -> bool:
    """Whether a segment passes through a triangle, or through its border."""
    a, b, c, span = a - start, b - start, c - start, end - start
    normal = (b - a).cross(c - a)
    first, last = normal @ a, normal @ (a - span)
    if first * last >= 0 or abs(first - last) < 1e-9 * normal.length() * span.length():
        return False
    u, v, w = span @ a.cross(b), span @ b.cross(c), span @ c.cross(a)
    return minimum(u, minimum(v, w)) >= 0 or maximum(u, maximum(v, w)) <= 0


@inlined
def inverse_mass(x: np.ndarray, rows: np.ndarray, weights: Weights | np.ndarray) -> float:
    """The pair's Σ w β², 1/kg.

    It has a floor, because beside a pin the free corners would move without bound.
    """
    exact, largest = 0.0, 0.0
    for corner in range(4):
        exact += x[rows[corner], 3] * weights[corner] * weights[corner]
        largest = maximum(largest, x[rows[corner], 3] * abs(weights[corner]))
    return maximum(exact, 0.1 * largest)


@inlined
def apply_impulse(
    target: np.ndarray, x: np.ndarray, rows: np.ndarray, weights: Weights | np.ndarray, impulse: Vec
) -> None:
    """Add w β times the impulse to each corner's row of `target`: the positions or the velocities."""
    for corner in range(4):
        share = x[rows[corner], 3] * weights[corner]
        for axis in range(3):
            target[rows[corner], axis] += impulse[axis] * share
