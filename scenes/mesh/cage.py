"""Builds a coarse tet cage round a closed surface, and embeds the surface in it.

The cage is simulated, and the surface is only drawn. The cage's vertex order is part of the scene format.
"""

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import generators, topology
from drapelab.scenes.mesh.mesh import EmbeddedSurface, Texture
from drapelab.scenes.mesh.repair import MAX_CELLS

_SHRINK_ITERATIONS = 12
_MIN_VOLUME_RATIO = 0.2  # of a tet's volume before shrinking; a flatter tet would need more substeps
_NEAREST_TETS = 24  # how many tets are tried for each embedded vertex
_CHUNK = 20_000  # vertices embedded at a time, which bounds the memory


def _subdivide(corners: np.ndarray, max_edge: float) -> np.ndarray:
    """Bisects the longest edge of each triangle until no edge is longer than `max_edge`.

    `corners` is a (T, 3, k) triangle soup: xyz, then any attributes to interpolate. Neighbours halve a shared
    edge alike, so no crack opens.
    """
    done = []
    while len(corners):
        lengths = np.linalg.norm(corners[..., :3] - np.roll(corners[..., :3], -1, axis=1), axis=2)
        long = lengths.max(axis=1) > max_edge
        done.append(corners[~long])
        if sum(map(len, done)) + 2 * long.sum() > 2 * MAX_CELLS:
            raise MeshError("has too many long, thin faces for that resolution; lower it")
        turns = (lengths[long].argmax(axis=1)[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[long], turns[..., None], axis=1).swapaxes(0, 1)
        middle = (a + b) / 2
        corners = np.concatenate([np.stack([a, middle, c], axis=1), np.stack([middle, b, c], axis=1)])
    return np.concatenate(done)


def _shrink_wrap(points: np.ndarray, tets: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Pulls the cage's boundary vertices towards the nearest surface `samples`, and returns the new points.

    Interior vertices follow by Laplacian smoothing. A step that would flatten a tet too far is cancelled.
    """
    from scipy.spatial import KDTree

    outer, edges, tree = np.unique(topology.surface(tets)), topology.edges(tets), KDTree(samples)
    ends, others = edges.ravel(), edges[:, ::-1].ravel()
    start, valence = points, np.bincount(ends)[:, None]
    min_volumes = _MIN_VOLUME_RATIO * topology.measures(points, tets)
    for _ in range(_SHRINK_ITERATIONS):
        shifts = (points - start)[others].T
        step = start + np.column_stack([np.bincount(ends, axis) for axis in shifts]) / valence - points
        step[outer] = (samples[tree.query(points[outer])[1]] - points[outer]) / 3
        while (crushed := topology.measures(points + step, tets) < min_volumes).any():
            step[tets[crushed]] = 0
        points = points + step
    return points


def voxel_cage(points: np.ndarray, triangles: np.ndarray, resolution: int) -> generators.PointsAndCells:
    """Voxelises a closed surface, splits each voxel into six tets, and shrink-wraps them onto the surface.

    `resolution` is the number of voxels along the longest side. Cavities are filled.
    """
    from scipy.ndimage import binary_fill_holes

    low, extent = points.min(axis=0), np.ptp(points, axis=0)
    counts = np.maximum(np.rint(extent / extent.max() * resolution), 1).astype(int)
    grid = (points - low) / extent * counts
    # Sample the surface densely enough to mark every voxel that it crosses.
    pieces = _subdivide(grid[triangles], 0.5)
    centres = pieces.mean(axis=1, keepdims=True)
    samples = np.vstack([centres[:, 0], (pieces + 1e-6 * (centres - pieces)).reshape(-1, 3)])
    solid = np.zeros(counts, bool)
    solid[tuple(np.clip(samples.astype(int), 0, counts - 1).T)] = True
    lattice, tets = generators.box(tuple(extent), tuple(counts))
    lattice, tets = topology.remove_unreferenced(lattice, tets[np.repeat(binary_fill_holes(solid), 6)])
    cage = lattice + low + extent / 2
    tets = np.where(topology.measures(cage, tets)[:, None] < 0, tets[:, [1, 0, 2, 3]], tets)
    # Thin the samples to a spacing of an eighth of a cell.
    sparse = samples[np.unique(np.rint(samples * 8) @ [1, 1 << 16, 1 << 32], return_index=True)[1]]
    return _shrink_wrap(cage, tets, sparse / counts * extent + low), tets


def _barycentric(points: np.ndarray, cage: np.ndarray, tets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (n, 4) vertices of the tet that holds each point, and its (n, 4) barycentric coordinates.

    A point outside the cage takes the nearby tet that it is least outside.
    """
    from scipy.spatial import KDTree

    inverses, tree = np.linalg.inv(cage[tets[:, 1:]] - cage[tets[:, :1]]), KDTree(cage[tets].mean(axis=1))
    corners, weights = [], []
    for chunk in np.array_split(points, len(points) // _CHUNK + 1):
        near = tree.query(chunk, list(range(1, min(_NEAREST_TETS, len(tets)) + 1)))[1]
        coords = np.einsum("nkx,nkxc->nkc", chunk[:, None] - cage[tets[near, 0]], inverses[near])
        coords = np.concatenate([1 - coords.sum(axis=2, keepdims=True), coords], axis=2)
        best = np.arange(len(chunk)), coords.min(axis=2).argmax(axis=1)
        corners.append(tets[near[best]])
        weights.append(coords[best])
    return np.vstack(corners), np.vstack(weights)


def embed(
    points: np.ndarray, triangles: np.ndarray, texture: Texture | None, cage: np.ndarray, tets: np.ndarray
) -> tuple[EmbeddedSurface, Texture | None]:
    """Embeds a surface in a cage, and returns it with its texture.

    Faces much longer than the tets are subdivided so that they can bend. The original vertices come first.
    """
    max_edge = 1.5 * float(np.median(topology.measures(cage, topology.edges(tets))))
    corners = _subdivide(np.dstack([points[triangles], *([texture.uv] if texture else [])]), max_edge)
    every = np.vstack([points, corners[..., :3].reshape(-1, 3)])
    used, numbers = np.unique(topology.weld(every, 0.0), return_inverse=True)
    embedded = EmbeddedSurface(*_barycentric(every[used], cage, tets), numbers[len(points) :].reshape(-1, 3))
    return embedded, texture and texture._replace(uv=corners[..., 3:])
