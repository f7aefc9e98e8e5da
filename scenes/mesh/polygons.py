"""Splits polygons into triangles: as a fan where that covers them, and else by clipping ears."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

_WARP = 0.01  # height out of its plane, over its size


def _fan(corners: int) -> np.ndarray:
    return np.column_stack([np.zeros(corners - 2, int), np.arange(1, corners - 1), np.arange(2, corners)])


def _ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    ring, triangles = list(range(len(points))), []
    while len(ring) > 3:
        for at in range(len(ring)):
            ear = [ring[at - 2], ring[at - 1], ring[at]]
            a, b, c = points[ear]
            others = points[[corner for corner in ring if corner not in ear]]
            sides = [
                np.cross(end - start, others - start) @ normal for start, end in ((a, b), (b, c), (c, a))
            ]
            if np.cross(b - a, c - a) @ normal > 0 and not (np.min(sides, axis=0) >= 0).any():
                break
        triangles.append(ear)  # if it crosses itself it has no ear, and any will do
        ring.remove(ear[1])
    return np.array([*triangles, ring])


def split(points: np.ndarray, polygons: Sequence[Sequence[int]]) -> list[np.ndarray]:
    """For each, (triangles, 3) of its own corners' numbers."""
    by_size, found = defaultdict(list), [np.zeros(0)] * len(polygons)
    for index, polygon in enumerate(polygons):
        by_size[len(polygon)].append(index)
    for size, indices in by_size.items():
        corners, fan = points[np.array([polygons[index] for index in indices])], _fan(size)
        spokes = corners[:, 1:] - corners[:, :1]
        areas = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = areas.sum(axis=1)
        folds = (
            np.einsum("ptx,px->pt", areas, normals) < -1e-6 * (normals**2).sum(axis=1, keepdims=True)
        ).any(axis=1)
        heights = np.abs(np.einsum("pcx,px->pc", spokes, normals)).max(axis=1)
        folds &= heights < _WARP * np.linalg.norm(normals, axis=1) ** 1.5  # a warped one has no right split
        for at, index in enumerate(indices):
            found[index] = _ears(corners[at], normals[at]) if folds[at] else fan
    return found
