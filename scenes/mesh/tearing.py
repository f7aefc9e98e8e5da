"""Tearing and cutting, by splitting vertices (Müller et al. 2006, Section 5)."""

from dataclasses import replace

import numpy as np

from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.mesh.topology import components, edge_keys

MOST_SPLITS = 24  # in a frame. The load has to find the new tips of the cracks, or the cloth would shatter.
_MOST_TRIED = 300  # edges in a frame


def _fans(cells: np.ndarray) -> np.ndarray:
    """A label for each corner, shared by the corners at a vertex whose triangles join edge to edge."""
    vertices, corners = cells.ravel(), np.arange(cells.size).reshape(cells.shape)
    sides = corners[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    sides = np.take_along_axis(sides, vertices[sides].argsort(axis=1), axis=1)
    keys = edge_keys(vertices[sides])
    order = keys.argsort()
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    return components(cells.size, sides[order[shared]].ravel(), sides[order[shared + 1]].ravel())


def _split(mesh: Mesh, parted: np.ndarray) -> Mesh:
    """Give the `parted` corners vertices of their own, and so any fan that is left hanging by a point."""
    count, old = len(mesh.local), mesh.cells.ravel()
    near = np.isin(old, mesh.cells[parted.any(axis=1)])
    labels = np.where(near, _fans(mesh.cells + count * parted), 0) if len(mesh.triangles) else parted.ravel()
    groups, which = np.unique(old.astype(np.int64) << 32 | labels, return_inverse=True)
    vertices = groups >> 32
    copies = np.concatenate([[False], vertices[1:] == vertices[:-1]])
    cells = np.where(copies, count - 1 + copies.cumsum(), vertices)[which].reshape(mesh.cells.shape)
    local, parents = (
        np.vstack([mesh.local, mesh.local[vertices[copies]]]),
        np.append(mesh.parents, vertices[copies]),
    )
    triangles = cells if len(mesh.triangles) else mesh.triangles
    return replace(mesh, local=local, cells=cells, triangles=triangles, parents=parents)


def torn(mesh: Mesh, edges: np.ndarray, x: np.ndarray, limit: float) -> Mesh | None:
    """Split an end of each edge that is stretched past the limit, across that edge. None if nothing gives."""
    rest = mesh.local[edges[:, 1]] - mesh.local[edges[:, 0]]
    strains = np.linalg.norm(x[edges[:, 1]] - x[edges[:, 0]], axis=1) / np.linalg.norm(rest, axis=1) - 1
    over = np.flatnonzero(strains > limit)
    order = mesh.cells.ravel().argsort(kind="stable")
    starts = np.searchsorted(mesh.cells.ravel()[order], np.arange(len(x) + 1))
    # A vertex with more edges than triangles is on a border. Cracks run on from there.
    on_border = np.bincount(edges.ravel(), minlength=len(x)) > np.diff(starts)
    parted, busy, splits = np.zeros(mesh.cells.shape, bool), np.zeros(len(x), bool), 0
    for edge in over[np.argsort(-strains[over])][:_MOST_TRIED]:
        for vertex in (
            () if busy[edges[edge]].any() else sorted(edges[edge], key=lambda end: not on_border[end])
        ):
            corners = order[starts[vertex] : starts[vertex + 1]]
            around = mesh.cells[corners // mesh.cells.shape[1]]
            ahead = (mesh.local[around].mean(axis=1) - mesh.local[vertex]) @ rest[edge]
            ahead = ahead > 0 if vertex == edges[edge, 0] else ahead < 0
            if mesh.section == "rope":  # its own link, however sharply the rope turns there
                ahead = (np.sort(around) == edges[edge]).all(axis=1)
            if ahead.any() and not ahead.all():
                parted.ravel()[corners[ahead]], busy[around], splits = True, True, splits + 1
                break
        if splits == MOST_SPLITS:
            break
    return _split(mesh, parted) if splits else None


def cut(mesh: Mesh, x: np.ndarray, point: np.ndarray, normal: np.ndarray, within: np.ndarray) -> Mesh | None:
    """Part the cells on the two sides of a plane, at the vertices `within` the blade. None if it misses."""
    heights = ((x - point) @ normal)[mesh.cells]
    if mesh.section == "rope":  # a link that crosses the plane comes loose at one end
        crossing = ((heights[:, 0] > 0) != (heights[:, 1] > 0)) & within[mesh.cells].any(axis=1)
        parted = crossing[:, None] & (np.bincount(mesh.cells.ravel())[mesh.cells] > 1)
        parted[:, 1] &= ~parted[:, 0]
    else:
        ahead = heights.mean(axis=1) > 0
        on_both = np.intersect1d(mesh.cells[ahead], mesh.cells[~ahead])
        parted = np.isin(mesh.cells, on_both[within[on_both]]) & ahead[:, None]
    changed = _split(mesh, parted) if parted.any() else mesh
    return changed if len(changed.local) > len(mesh.local) else None
