"""Triangulates polygons: as a fan where that does not overlap itself, and otherwise by ear clipping."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from drapelab.scenes.errors import counted

_MAX_WARP = 0.01  # a polygon's height out of its plane over its size, under which it counts as planar


def split_note(count: int) -> tuple[str, ...]:
    """Returns the note for the user that so many polygons were triangulated, or none if none were."""
    return (f"split {counted(count, 'polygon')} into triangles",) if count else ()


def _fan(corners: int) -> np.ndarray:
    return np.column_stack([np.zeros(corners - 2, int), np.arange(1, corners - 1), np.arange(2, corners)])


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Triangulates a planar polygon of (n, 3) points by ear clipping, and returns (n − 2, 3) indices."""
    ring, triangles = list(range(len(points))), []
    while len(ring) > 3:
        for at in range(len(ring)):
            ear = [ring[at - 2], ring[at - 1], ring[at]]
            a, b, c = points[ear]
            others = points[[corner for corner in ring if corner not in ear]]
            sides = [np.cross(q - p, others - p) @ normal for p, q in ((a, b), (b, c), (c, a))]
            if np.cross(b - a, c - a) @ normal > 0 and not (np.min(sides, axis=0) >= 0).any():
                break
        triangles.append(ear)  # a self-intersecting polygon may have no ear, and then any corner will do
        ring.remove(ear[1])
    return np.array([*triangles, ring])


def triangulate(points: np.ndarray, polygons: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """Returns (n − 2, 3) triangles for each polygon of n corners, as indices into that polygon's corners."""
    by_size, found = defaultdict(list), [np.zeros(0)] * len(polygons)
    for index, polygon in enumerate(polygons):
        by_size[len(polygon)].append(index)
    for size, indices in by_size.items():
        corners, fan = points[np.array([polygons[index] for index in indices])], _fan(size)
        spokes = corners[:, 1:] - corners[:, :1]
        areas = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = areas.sum(axis=1)
        facing = np.einsum("ptx,px->pt", areas, normals)
        fan_overlaps = (facing < -1e-6 * (normals**2).sum(axis=1, keepdims=True)).any(axis=1)
        heights = np.abs(np.einsum("pcx,px->pc", spokes, normals)).max(axis=1)
        is_planar = heights < _MAX_WARP * np.linalg.norm(normals, axis=1) ** 1.5
        needs_clipping = fan_overlaps & is_planar  # a warped polygon has no one correct triangulation
        for at, index in enumerate(indices):
            found[index] = _clip_ears(corners[at], normals[at]) if needs_clipping[at] else fan
    return found
