"""A coarse cage of tets about a closed surface, which then rides on it."""

from typing import Any

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import generators, topology
from drapelab.scenes.mesh.mesh import Rider, Texture
from drapelab.scenes.mesh.repair import MAX_CELLS, welded

_WRAPS = 12
_LEAST_VOLUME = 0.2  # of its own at the start: a flatter tet would cost substeps
_CANDIDATES = 24
_CHUNK = 20_000


def _bisected(corners: np.ndarray, longest: float) -> np.ndarray:
    """(T, 3, fields), starting with xyz. Neighbours halve an edge alike, so no crack opens."""
    done = []
    while len(corners):
        lengths = np.linalg.norm(corners[..., :3] - np.roll(corners[..., :3], -1, axis=1), axis=2)
        long = lengths.max(axis=1) > longest
        done.append(corners[~long])
        if sum(map(len, done)) + 2 * long.sum() > 2 * MAX_CELLS:
            raise MeshError("has too many long, thin faces for that resolution; lower it")
        turns = (lengths[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[long], turns[..., None], axis=1).swapaxes(0, 1)
        middle = (a + b) / 2
        corners = np.concatenate([np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)])
    return np.concatenate(done)


def _shrink(points: np.ndarray, tets: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Draw the cage's outside onto the surface, as far as its tets keep their shape."""
    from scipy.spatial import KDTree

    outer, edges, tree = np.unique(topology.surface(tets)), topology.edges(tets), KDTree(samples)
    ends, others = edges.ravel(), edges[:, ::-1].ravel()
    least, start, valence = (
        _LEAST_VOLUME * topology.measures(points, tets),
        points,
        np.bincount(ends)[:, None],
    )
    for _ in range(_WRAPS):
        shifts = (points - start)[others].T
        step = start + np.column_stack([np.bincount(ends, axis) for axis in shifts]) / valence - points
        step[outer] = (samples[tree.query(points[outer])[1]] - points[outer]) / 3
        while (crushed := topology.measures(points + step, tets) < least).any():
            step[tets[crushed]] = 0
        points = points + step
    return points


def cage_for(points: np.ndarray, triangles: np.ndarray, resolution: int) -> tuple[np.ndarray, np.ndarray]:
    """`resolution` is the count of cells along the longest side."""
    from scipy.ndimage import binary_fill_holes

    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    counts = np.maximum(np.rint(extent / extent.max() * resolution), 1).astype(int)
    grid = (points - low) / extent * counts
    pieces = _bisected(grid[triangles], 0.5)
    centres = pieces.mean(axis=1, keepdims=True)
    samples = np.vstack([centres[:, 0], (pieces + 1e-6 * (centres - pieces)).reshape(-1, 3)])
    solid = np.zeros(counts, bool)
    solid[tuple(np.clip(samples.astype(int), 0, counts - 1).T)] = True
    lattice, tets = generators.box(tuple(extent), tuple(counts))
    used, tets = np.unique(tets[np.repeat(binary_fill_holes(solid).ravel(), 6)], return_inverse=True)
    cage, tets = lattice[used] + low + extent / 2, tets.reshape(-1, 4)
    tets = np.where(topology.measures(cage, tets)[:, None] < 0, tets[:, [1, 0, 2, 3]], tets)
    sparse = samples[np.unique(np.rint(samples * 8) @ [1, 1 << 16, 1 << 32], return_index=True)[1]]
    return _shrink(cage, tets, sparse / counts * extent + low), tets


def _weights(points: np.ndarray, cage: np.ndarray, tets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's tet, or the one that it is least outside, and its barycentric coordinates there."""
    from scipy.spatial import KDTree

    inverses, tree = np.linalg.inv(cage[tets[:, 1:]] - cage[tets[:, :1]]), KDTree(cage[tets].mean(axis=1))
    found: list[Any] = []
    for chunk in np.array_split(points, len(points) // _CHUNK + 1):
        near = tree.query(chunk, list(range(1, min(_CANDIDATES, len(tets)) + 1)))[1]
        shares = np.einsum("nkx,nkxc->nkc", chunk[:, None] - cage[tets[near, 0]], inverses[near])
        shares = np.concatenate([1 - shares.sum(axis=2, keepdims=True), shares], axis=2)
        best = np.arange(len(chunk)), shares.min(axis=2).argmax(axis=1)
        found.append((tets[near[best]], shares[best]))
    return np.vstack([corners for corners, _ in found]), np.vstack([shares for _, shares in found])


def ride(
    points: np.ndarray, triangles: np.ndarray, finish: Texture | None, cage: np.ndarray, tets: np.ndarray
) -> tuple[Rider, Texture | None]:
    """Faces longer than the tets are split, so that they can bend. The surface's own vertices come first."""
    longest = 1.5 * float(np.median(topology.measures(cage, topology.edges(tets))))
    corners = _bisected(np.dstack([points[triangles], *([finish.uv] if finish else [])]), longest)
    every = np.vstack([points, corners[..., :3].reshape(-1, 3)])
    used, numbers = np.unique(welded(every, 0.0), return_inverse=True)
    rider = Rider(*_weights(every[used], cage, tets), numbers[len(points) :].reshape(-1, 3))
    return rider, finish and finish._replace(uv=corners[..., 3:])
