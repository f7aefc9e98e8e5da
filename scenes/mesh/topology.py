"""Connectivity and sizes of any mesh, as plain functions over arrays.

`points` are (V, 3) positions. `cells` are vertex indices: (C, 2) segments, (C, 3) triangles or (C, 4) tets.
"""

import itertools

import numpy as np

_WELD_TOLERANCE = 1e-6  # times the mesh's size: about what a text file's digits resolve


def sliding_windows(count: int, length: int) -> np.ndarray:
    """Returns every window of `length` consecutive indices under `count`, such as a polyline's segments."""
    return np.arange(max(count - length + 1, 0))[:, None] + np.arange(length)


def measures(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Returns the (C,) lengths of segments, areas of triangles or signed volumes of tets."""
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    if cells.shape[1] == 2:
        return np.linalg.norm(edges[:, 0], axis=1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    if cells.shape[1] == 3:
        return np.linalg.norm(normals, axis=1) / 2
    return np.einsum("ij,ij->i", normals, edges[:, 2]) / 6


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns (count,) connected-component labels of the graph with edges from `first` to `second`."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and few scenes need it

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each distinct row first occurs, in sorted order, and each row's place in that list.

    These are the index and the inverse of `np.unique(rows, axis=0)`, which is slower on large meshes.
    """
    order, inverse = np.lexsort(rows.T[::-1]), np.empty(len(rows), int)
    is_first = np.append(True, np.diff(rows[order], axis=0).any(axis=1))
    inverse[order] = is_first.cumsum() - 1
    return order[is_first], inverse


def weld_tolerance(points: np.ndarray) -> float:
    """Returns the distance within which two of a file's points are taken to be one."""
    return _WELD_TOLERANCE * float(np.ptp(points, axis=0).max())


def weld(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Returns (V,) the lowest index in each point's cluster. Points within `tolerance` join one cluster."""
    from scipy.spatial import KDTree  # slow to import, and few scenes need it

    first, inverse = unique_rows(points[:, ::-1])
    distinct = points[first]
    _, near = KDTree(distinct).query(distinct, 4, distance_upper_bound=tolerance + 1e-300)
    found = np.nonzero(near < len(distinct))
    labels = components(len(distinct), found[0], near[found])[inverse]
    return np.unique(labels, return_index=True)[1][labels]


def remove_unreferenced(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drops the points that no cell uses, and renumbers the cells. Both keep their order."""
    used, renumbered = np.unique(cells, return_inverse=True)
    return points[used], renumbered.reshape(cells.shape)


def edge_keys(pairs: np.ndarray) -> np.ndarray:
    """Packs (E, 2) vertex pairs into (E,) integers that are the same for both directions of an edge."""
    return np.minimum(*pairs.T).astype(np.int64) << 32 | np.maximum(*pairs.T)


def edges(cells: np.ndarray) -> np.ndarray:
    """Returns the (E, 2) distinct edges of the cells, sorted, with the lower index first."""
    pairs = list(itertools.combinations(range(cells.shape[1]), 2))
    keys = np.sort(edge_keys(cells[:, pairs].reshape(-1, 2)))
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def half_edges(triangles: np.ndarray) -> np.ndarray:
    """Returns the (3T, 2) directed edges of the triangles. Row i belongs to triangle i // 3."""
    return triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def matching_edges(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matches the rows of (E, 2) `pairs` that are the same edge, and returns two arrays of row indices.

    Where an edge occurs more than twice, each occurrence is matched with the next.
    """
    keys = edge_keys(pairs)
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[shared], order[shared + 1]


def hinges(triangles: np.ndarray) -> np.ndarray:
    """Returns the (H, 4) bending stencils: the two ends of a shared edge, then the two opposite vertices.

    At a non-manifold edge, each triangle is hinged to the next.
    """
    sides, opposite = half_edges(triangles), triangles[:, [2, 0, 1]].ravel()
    first, second = matching_edges(sides)
    found = np.column_stack([sides[first], opposite[first], opposite[second]])
    return found[found[:, 2] != found[:, 3]]


def is_closed(triangles: np.ndarray) -> bool:
    """Returns whether the surface is watertight and consistently wound: each half-edge has an opposite."""
    start, end = half_edges(triangles).astype(np.int64).T
    return len(start) > 0 and np.array_equal(np.sort(start << 32 | end), np.sort(end << 32 | start))


def surface(tets: np.ndarray) -> np.ndarray:
    """Returns the (T, 3) boundary faces of positively oriented tets, wound to face outwards."""
    faces = tets[:, [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]].reshape(-1, 3)
    _, labels = unique_rows(np.sort(faces, axis=1))
    return faces[np.bincount(labels)[labels] == 1]


def cap_holes(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Closes each hole in a surface with a fan about its middle. The new points and triangles come last."""
    sides = half_edges(triangles)
    _, edge, uses = np.unique(edge_keys(sides), return_inverse=True, return_counts=True)
    start, end = sides[uses[edge] == 1].T
    hole = np.unique(components(len(points), start, end)[start], return_inverse=True)[1]
    sizes = np.bincount(hole)
    middles = np.zeros((len(sizes), 3))
    np.add.at(middles, hole, points[start] / sizes[hole, None])
    fans = np.column_stack([end, start, len(points) + hole])
    return np.vstack([points, middles]), np.vstack([triangles, fans])
