"""The edges, hinges, surface and cell sizes of any mesh."""

import itertools

import numpy as np


def runs(count: int, length: int) -> np.ndarray:
    """Every `length` consecutive indices under `count`."""
    return np.arange(max(count - length + 1, 0))[:, None] + np.arange(length)


def measures(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Lengths, areas or signed volumes."""
    edges = points[cells[:, 1:]] - points[cells[:, :1]]
    if cells.shape[1] == 2:
        return np.linalg.norm(edges[:, 0], axis=1)
    normals = np.cross(edges[:, 0], edges[:, 1])
    if cells.shape[1] == 3:
        return np.linalg.norm(normals, axis=1) / 2
    return np.einsum("ij,ij->i", normals, edges[:, 2]) / 6


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(count,) a label for each node, shared by those that the links join."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and few scenes need it

    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def edge_keys(pairs: np.ndarray) -> np.ndarray:
    return pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)


def edges(cells: np.ndarray) -> np.ndarray:
    pairs = list(itertools.combinations(range(cells.shape[1]), 2))
    keys = np.unique(edge_keys(cells[:, pairs].reshape(-1, 2)))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def hinges(triangles: np.ndarray) -> np.ndarray:
    """An edge and its two wings. Where more than two triangles meet, each is hinged to the next."""
    sides = triangles[:, [[0, 1, 2], [1, 2, 0], [2, 0, 1]]].reshape(-1, 3)
    keys = edge_keys(sides[:, :2])
    order = np.argsort(keys, kind="stable")
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    found = np.column_stack([sides[order[shared]], sides[order[shared + 1], 2]])
    return found[found[:, 2] != found[:, 3]]


def is_closed(triangles: np.ndarray) -> bool:
    """Whether each edge runs once each way: the triangles enclose a volume, and agree on its outside."""
    start, end = triangles.ravel().astype(np.int64), triangles[:, [1, 2, 0]].ravel().astype(np.int64)
    return len(start) > 0 and np.array_equal(np.sort(start << 32 | end), np.sort(end << 32 | start))


def surface(tets: np.ndarray) -> np.ndarray:
    """The outward faces that belong to one positive tet only."""
    faces = tets[:, [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]].reshape(-1, 3)
    names = np.sort(faces, axis=1)
    order = np.lexsort(names.T)
    twin = np.concatenate([[False], (np.diff(names[order], axis=0) == 0).all(axis=1), [False]])
    return faces[np.sort(order[~(twin[:-1] | twin[1:])])]
