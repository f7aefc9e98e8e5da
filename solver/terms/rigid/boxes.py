"""Two boxes: the axis that separates them most, and the corners of the patch where two faces meet."""

from typing import Any

import numpy as np

from drapelab.solver.collision.closest import Point, along, cross, dot, length, minus, point, scaled, store
from drapelab.solver.simd.scalar import inlined, scalar

EDGES = 6  # in place of a face's number
_BIAS = 0.01  # of a box's depth: an earlier axis wins a near tie, so that contacts keep their identity
_DIAGONALS = (1.0, 0.9), (-0.9, 1.0), (-1.0, -0.9), (0.9, -1.0)  # askew, so that no edge lies across one


@inlined
def _extent(box: Any, direction: Point) -> float:
    total = box.skin
    for axis in range(3):
        total += box.core[axis] * abs(dot(point(box.was, axis + 1), direction))
    return total


@scalar
def separate(a: Any, b: Any) -> tuple[float, Point, int]:
    """The gap, the normal from b to a, and whose it is: 0 to 2 for b's faces, 3 to 5 for a's, or EDGES."""
    offset, bias = minus(point(a.was, 0), point(b.was, 0)), _BIAS * min(a.depth, b.depth)
    best, normal, source, lead = -np.inf, (0.0, 0.0, 0.0), 0, 0.0
    for index in range(15):
        axis = point(b.was if index < 3 else a.was, index % 3 + 1)
        if index >= EDGES:
            axis = cross(axis, point(b.was, index // 3 - 1))
            if length(axis) < 1e-3:
                continue
        axis = scaled(axis, np.copysign(1 / length(axis), dot(axis, offset)))
        gap, handicap = dot(axis, offset) - _extent(a, axis) - _extent(b, axis), min(index // 3, 2) * bias
        if gap - handicap > best - lead:
            best, normal, source, lead = gap, axis, min(index, EDGES), handicap
    return best, normal, source


@inlined
def most_along(box: Any, direction: Point) -> int:
    x, y, z = point(box.was, 1), point(box.was, 2), point(box.was, 3)
    first, second, third = abs(dot(x, direction)), abs(dot(y, direction)), abs(dot(z, direction))
    return 0 if first >= max(second, third) else 1 if second >= third else 2


@scalar
def clip_face(box: Any, axis: int, other: Any, normal: Point, polygons: Any) -> int:
    """The face of the other's core that looks against `normal`, cut to the box's outline about an axis.

    Sutherland and Hodgman's method. Returns how many corners are in `polygons[0]`.
    """
    face = most_along(other, normal)
    out, u, v = face + 1, (face + 1) % 3, (face + 2) % 3
    rise = -np.copysign(other.core[face], dot(point(other.was, out), normal))
    centre, count = along(point(other.was, 0), point(other.was, out), rise), 4
    for corner in range(4):
        at = along(centre, point(other.was, u + 1), other.core[u] * (1 if corner < 2 else -1))
        store(
            polygons[0, corner], along(at, point(other.was, v + 1), other.core[v] * (1 if corner % 3 else -1))
        )
    for side in range(4):
        across = (axis + 1 + side // 2) % 3
        direction = scaled(point(box.was, across + 1), 1.0 - 2 * (side % 2))
        limit = dot(direction, point(box.was, 0)) + box.core[across]
        given, kept, total = polygons[side % 2], polygons[1 - side % 2], 0
        for corner in range(count):
            start, end = point(given, corner), point(given, (corner + 1) % count)
            first, last = dot(direction, start) - limit, dot(direction, end) - limit
            if first <= 0 and total < len(kept):
                store(kept[total], start)
                total += 1
            if first * last < 0 and total < len(kept):
                store(kept[total], along(start, minus(end, start), first / (first - last)))
                total += 1
        count = total
    return count


@inlined
def clip_edge(box: Any, axis: int, start: Point, end: Point) -> tuple[float, float]:
    """The shares of the way along an edge between which it lies over the box's faces on an axis."""
    low, high = 0.0, 1.0
    for across in ((axis + 1) % 3, (axis + 2) % 3):
        direction = point(box.was, across + 1)
        at, span = dot(direction, minus(start, point(box.was, 0))), dot(direction, minus(end, start)) + 1e-100
        first, last = (-box.core[across] - at) / span, (box.core[across] - at) / span
        low, high = max(low, min(first, last)), min(high, max(first, last))
    return low, high


@inlined
def furthest(polygon: Any, count: int, direction: Point) -> int:
    best = 0
    for corner in range(1, count):
        if dot(point(polygon, corner), direction) > dot(point(polygon, best), direction):
            best = corner
    return best


@inlined
def diagonal(box: Any, normal: Point, quadrant: int) -> Point:
    """One of four directions across a normal, fixed in the box."""
    face, (u, v) = most_along(box, normal), _DIAGONALS[quadrant]
    return along(scaled(point(box.was, (face + 1) % 3 + 1), u), point(box.was, (face + 2) % 3 + 1), v)
