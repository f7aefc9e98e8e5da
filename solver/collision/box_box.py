"""Two boxes: the separating axis test, and clipping for the contact manifold where two faces meet."""

import numpy as np

from drapelab.solver.collision.posed_shapes import PosedShape
from drapelab.solver.simd.algebra import TINY, ZERO, Vec, store, vec_at
from drapelab.solver.simd.scalar import inlined, scalar

EDGE_AXIS = 6  # In place of a face's number, it means the cross product of two edges.
# An earlier axis wins a tie within this share of a box's depth, so contacts keep their keys.
_FACE_BIAS = 0.01
_DIAGONALS = (1.0, 0.9), (-0.9, 1.0), (-1.0, -0.9), (0.9, -1.0)  # They are askew, so no edge lies across one.


@inlined
def box_axis(box: PosedShape, axis: int) -> Vec:
    return vec_at(box.before, axis + 1)


@inlined
def _half_extent(box: PosedShape, direction: Vec) -> float:
    total = box.convex_radius
    for axis in range(3):
        total += box.core[axis] * abs(box_axis(box, axis) @ direction)
    return total


@scalar
def separating_axis(a: PosedShape, b: PosedShape) -> tuple[float, Vec, int]:
    """The largest gap, its normal from b to a, and its source: b's faces 0 to 2, a's 3 to 5, or EDGE_AXIS."""
    offset, bias = vec_at(a.before, 0) - vec_at(b.before, 0), _FACE_BIAS * min(a.depth, b.depth)
    best, normal, source, best_handicap = -np.inf, ZERO, 0, 0.0
    for index in range(15):
        axis = box_axis(b if index < 3 else a, index % 3)
        if index >= EDGE_AXIS:
            axis = axis.cross(box_axis(b, index // 3 - 2))
            if axis.length() < 1e-3:
                continue
        axis = axis * np.copysign(1 / axis.length(), axis @ offset)
        gap, handicap = (
            axis @ offset - _half_extent(a, axis) - _half_extent(b, axis),
            min(index // 3, 2) * bias,
        )
        if gap - handicap > best - best_handicap:
            best, normal, source, best_handicap = gap, axis, min(index, EDGE_AXIS), handicap
    return best, normal, source


@inlined
def most_aligned_axis(box: PosedShape, direction: Vec) -> int:
    x, y, z = (
        abs(box_axis(box, 0) @ direction),
        abs(box_axis(box, 1) @ direction),
        abs(box_axis(box, 2) @ direction),
    )
    return 0 if x >= max(y, z) else 1 if y >= z else 2


@scalar
def clip_incident_face(
    box: PosedShape, axis: int, other: PosedShape, normal: Vec, polygons: np.ndarray
) -> int:
    """Clip the face of `other` that opposes `normal` to the sides of the reference face of `box` on `axis`.

    This is Sutherland and Hodgman's method. Returns how many corners it leaves in `polygons[0]`.
    """
    face = most_aligned_axis(other, normal)
    u, v = (face + 1) % 3, (face + 2) % 3
    rise = -np.copysign(other.core[face], box_axis(other, face) @ normal)
    centre, count = vec_at(other.before, 0) + box_axis(other, face) * rise, 4
    for corner in range(4):
        at = centre + box_axis(other, u) * (other.core[u] * (1 if corner < 2 else -1))
        store(polygons[0, corner], at + box_axis(other, v) * (other.core[v] * (1 if corner % 3 else -1)))
    for side in range(4):
        across = (axis + 1 + side // 2) % 3
        direction = box_axis(box, across) * (1.0 - 2 * (side % 2))
        limit = direction @ vec_at(box.before, 0) + box.core[across]
        given, kept, total = polygons[side % 2], polygons[1 - side % 2], 0
        for corner in range(count):
            start, end = vec_at(given, corner), vec_at(given, (corner + 1) % count)
            first, last = direction @ start - limit, direction @ end - limit
            if first <= 0 and total < len(kept):
                store(kept[total], start)
                total += 1
            if first * last < 0 and total < len(kept):
                store(kept[total], start + (end - start) * (first / (first - last)))
                total += 1
        count = total
    return count


@inlined
def clip_edge(box: PosedShape, axis: int, start: Vec, end: Vec) -> tuple[float, float]:
    """The shares of the way along an edge between which it lies over the box's faces on an axis."""
    low, high = 0.0, 1.0
    for across in ((axis + 1) % 3, (axis + 2) % 3):
        direction = box_axis(box, across)
        at, span = direction @ (start - vec_at(box.before, 0)), direction @ (end - start) + TINY
        first, last = (-box.core[across] - at) / span, (box.core[across] - at) / span
        low, high = max(low, min(first, last)), min(high, max(first, last))
    return low, high


@inlined
def support_corner(polygon: np.ndarray, count: int, direction: Vec) -> int:
    """The corner of a polygon that lies furthest in a direction."""
    best = 0
    for corner in range(1, count):
        if vec_at(polygon, corner) @ direction > vec_at(polygon, best) @ direction:
            best = corner
    return best


@inlined
def quadrant_direction(box: PosedShape, normal: Vec, quadrant: int) -> Vec:
    """One of four directions across a normal. They are fixed in the box, so each keeps finding one corner."""
    face, (u, v) = most_aligned_axis(box, normal), _DIAGONALS[quadrant]
    return box_axis(box, (face + 1) % 3) * u + box_axis(box, (face + 2) % 3) * v
