"""Connectivity and sizes of any mesh, as plain functions over arrays.

`points` are (V, 3) positions. `cells` are vertex indices: (C, 2) segments, (C, 3) triangles or (C, 4) tets.
"""

import itertools

import numpy as np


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


def remove_unreferenced(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drops the points that no cell uses, and renumbers the cells. Both keep their order."""
    used, renumbered = np.unique(cells, return_inverse=True)
    return points[used], renumbered.reshape(cells.shape)


def edge_keys(pairs: np.ndarray) -> np.ndarray:
    """Packs (E, 2) vertex pairs into (E,) integers that are the same for both directions of an edge."""
    return pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)


def edges(cells: np.ndarray) -> np.ndarray:
    """Returns the (E, 2) distinct edges of the cells, sorted, with the lower index first."""
    pairs = list(itertools.combinations(range(cells.shape[1]), 2))
    keys = np.unique(edge_keys(cells[:, pairs].reshape(-1, 2)))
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
