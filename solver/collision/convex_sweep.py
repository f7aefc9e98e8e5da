"""Continuous collision detection between a triangle and the core of a rigid body.

Every rigid shape is a box grown by a radius: a capsule's box is a segment, and a sphere's is a point. The
corners of the box and of the triangle move in straight lines over a substep, so the gap along any fixed axis
is concave in time, which conservative advancement needs. An edge is a triangle that repeats its last corner.
"""

from typing import NamedTuple

import numpy as np

from drapelab.solver.collision.pairs import NEVER, vertex_triangle_weights
from drapelab.solver.collision.posed_shapes import PosedShape
from drapelab.solver.simd.algebra import ZERO, Vec, clamp, combine, maximum, minimum, select, vec, vec_at
from drapelab.solver.simd.scalar import inlined, scalar, traced
from drapelab.solver.simd.values import Real

Triad = tuple[Vec, Vec, Vec]

_GJK_STEPS = 16
_ADVANCES = 64
_CONVERGED = 1 - 1e-10  # GJK stops when its lower bound on the distance is this share of its upper bound.


class Placement(NamedTuple):
    """A triangle and a box at one instant."""

    corners: Triad  # m from the box's centre
    half_axes: Triad  # m from the box's centre to the middles of three faces


class Witness(NamedTuple):
    """A point of the triangle and a point of the box."""

    weights: Vec  # barycentric, in the triangle
    coordinates: Vec  # from −1 to 1 along each of the box's half axes


@inlined
def half_axes(pose: np.ndarray, core: Vec) -> Triad:
    return vec_at(pose, 1) * core.x, vec_at(pose, 2) * core.y, vec_at(pose, 3) * core.z


@inlined
def placement(pose: np.ndarray, core: Vec, x: np.ndarray, rows: np.ndarray) -> Placement:
    """The triangle that has these rows of `x`, and a box with the half extents `core` in a pose."""
    centre = vec_at(pose, 0)
    corners = vec_at(x, rows[0]) - centre, vec_at(x, rows[1]) - centre, vec_at(x, rows[2]) - centre
    return Placement(corners, half_axes(pose, core))


@traced
def offset(at: Placement, witness: Witness) -> Vec:
    """The vector from the box's point to the triangle's."""
    return combine(witness.weights, at.corners) - combine(witness.coordinates, at.half_axes)


@traced
def _lowest(corners: Triad, normal: Vec) -> Real:
    return minimum(corners[0] @ normal, minimum(corners[1] @ normal, corners[2] @ normal))


@traced
def separation(at: Placement, normal: Vec) -> Real:
    """The gap from the box to the triangle along a unit axis. It is a lower bound on their distance."""
    u, v, w = (abs(axis @ normal) for axis in at.half_axes)
    return _lowest(at.corners, normal) - (u + v + w)


@inlined
def rough_gap(rigid: PosedShape, before: np.ndarray, x: np.ndarray, rows: np.ndarray) -> tuple[float, Vec]:
    """A lower bound on the gap from a rigid body to a triangle, on their ways from `before` to `now` and `x`.

    It is the gap along the body's normal under the triangle's middle, which is also returned.
    """
    start, end = (
        placement(rigid.before, vec(rigid.core), before, rows),
        placement(rigid.now, vec(rigid.core), x, rows),
    )
    outward = (start.corners[0] + start.corners[1] + start.corners[2]) * (1 / 3)
    if rigid.core_radius == 0:  # A sphere has no axes to allow for.
        normal = outward.unit()
        return minimum(
            _lowest(start.corners, normal), _lowest(end.corners, normal)
        ) - rigid.convex_radius, normal
    for axis in range(3):
        along, half = vec_at(rigid.before, axis + 1), rigid.core[axis]
        outward = outward - along * clamp(outward @ along, -half, half)
    normal = outward.unit()
    return minimum(separation(start, normal), separation(end, normal)) - rigid.convex_radius, normal


@traced
def support(at: Placement, normal: Vec) -> Witness:
    """The two corners that give the `separation` along an axis."""
    a, b, c = (corner @ normal for corner in at.corners)
    later = Vec(0.0, 1.0, 0.0).where(b <= c, Vec(0.0, 0.0, 1.0))
    signs = Vec(*(select(axis @ normal < 0, -1.0, 1.0) for axis in at.half_axes))
    return Witness(Vec(1.0, 0.0, 0.0).where(a <= minimum(b, c), later), signs)


@traced
def _between(start: Placement, end: Placement, time: Real) -> Placement:
    a, b, c, u, v, w = (
        first + (last - first) * time
        for first, last in zip(
            (*start.corners, *start.half_axes), (*end.corners, *end.half_axes), strict=True
        )
    )
    return Placement((a, b, c), (u, v, w))


@traced
def _blend(shares: Vec, simplex: tuple[Witness, Witness, Witness]) -> Witness:
    return Witness(*(combine(shares, parts) for parts in zip(*simplex, strict=True)))


@scalar
def _nearest_in(at: Placement, simplex: tuple[Witness, Witness, Witness]) -> tuple[float, Witness]:
    """The shortest offset within a simplex of the Minkowski difference, as its length and its witness."""
    a, b, c = offset(at, simplex[0]), offset(at, simplex[1]), offset(at, simplex[2])
    weights = vertex_triangle_weights((ZERO, a, b, c))
    shares = -Vec(weights[1], weights[2], weights[3])
    return combine(shares, (a, b, c)).length(), _blend(shares, simplex)


@scalar
def nearest(at: Placement, guess: Vec) -> tuple[Vec, Witness]:
    """The closest points, and the normal towards the triangle, by GJK (Gilbert, Johnson and Keerthi 1988).

    `guess` is any first normal. If the two intersect, the `separation` along the result is not positive.
    """
    signs = support(at, guess).coordinates
    a, b = Witness(Vec(1.0, 0.0, 0.0), signs), Witness(Vec(0.0, 1.0, 0.0), signs)
    c = Witness(Vec(0.0, 0.0, 1.0), signs)
    distance, witness = _nearest_in(at, (a, b, c))
    for _ in range(_GJK_STEPS):
        normal = offset(at, witness).unit()
        if separation(at, normal) >= _CONVERGED * distance:
            break
        new, earlier = support(at, normal), distance
        for face in ((new, a, b), (new, b, c), (new, c, a)):
            length, candidate = _nearest_in(at, face)
            if length < distance:
                distance, witness, (a, b, c) = length, candidate, face
        if distance == earlier:
            break
    return offset(at, witness).unit(), witness


@inlined
def first_approach(
    start: Placement, end: Placement, normal: Vec, witness: Witness, aim: float, accept: float
) -> tuple[float, Vec, Witness]:
    """When the two first come within the distance `accept` while closing, with what is `nearest` then.

    `normal` and `witness` are those of the start. NEVER proves that the distance stays above `aim`.
    """
    time, now = 0.0, start
    for _ in range(_ADVANCES):
        near, far = separation(now, normal), separation(end, normal)
        if far > aim and near > aim:
            return NEVER, normal, witness
        if near <= aim or (near <= accept and offset(end, witness) @ normal < accept):
            break
        # Stop a little short of `aim`, so that rounding cannot carry the pair past it.
        time += (1 - time) * maximum(near - 0.9 * aim - 0.1 * accept, 0.5 * (near - aim)) / (near - far)
        now = _between(start, end, time)
        normal, witness = nearest(now, normal)
    return time, normal, witness
