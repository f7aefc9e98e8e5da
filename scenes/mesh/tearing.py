"""Tears and cuts cloth and ropes by splitting vertices (Müller et al. 2006, Section 5)."""

from dataclasses import replace

import numpy as np

from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.mesh.topology import components, half_edges, matching_edges

# Vertex splits in a frame. The stress must move to the new crack tips between them, or the cloth shatters.
_MAX_SPLITS = 24
_MAX_EDGES_TRIED = 300  # in a frame


def _fan_labels(cells: np.ndarray) -> np.ndarray:
    """Labels each triangle corner. The corners of one edge-connected fan at a vertex share a label."""
    vertices, sides = cells.ravel(), half_edges(np.arange(cells.size).reshape(cells.shape))
    sides = np.take_along_axis(sides, vertices[sides].argsort(axis=1), axis=1)
    first, second = matching_edges(vertices[sides])
    return components(cells.size, sides[first].ravel(), sides[second].ravel())


def _split_vertices(mesh: Mesh, detach: np.ndarray) -> Mesh:
    """Moves the corners marked in `detach`, which has the shape of the cells, onto copies of their vertices.

    A fan that would be left attached by a single vertex gets a copy too, so no bow-tie vertex is made.
    """
    count, old = len(mesh.local), mesh.cells.ravel()
    near = np.isin(old, mesh.cells[detach.any(axis=1)])
    labels = detach.ravel()
    if len(mesh.triangles):
        labels = np.where(near, _fan_labels(mesh.cells + count * detach), 0)
    groups, which = np.unique(old.astype(np.int64) << 32 | labels, return_inverse=True)
    vertices = groups >> 32
    copies = np.concatenate([[False], vertices[1:] == vertices[:-1]])
    cells = np.where(copies, count - 1 + copies.cumsum(), vertices)[which].reshape(mesh.cells.shape)
    local = np.vstack([mesh.local, mesh.local[vertices[copies]]])
    parents = np.append(mesh.parents, vertices[copies])
    triangles = cells if len(mesh.triangles) else mesh.triangles
    return replace(mesh, local=local, cells=cells, triangles=triangles, parents=parents)


def tear(mesh: Mesh, edges: np.ndarray, x: np.ndarray, limit: float) -> Mesh | None:
    """Splits one end of each edge whose strain is over `limit`, by the plane normal to that edge.

    `edges` is (E, 2), and `x` the (V, 3) positions in metres. Returns None if no vertex could be split.
    """
    rest = mesh.local[edges[:, 1]] - mesh.local[edges[:, 0]]
    strains = np.linalg.norm(x[edges[:, 1]] - x[edges[:, 0]], axis=1) / np.linalg.norm(rest, axis=1) - 1
    over = np.flatnonzero(strains > limit)
    order = mesh.cells.ravel().argsort(kind="stable")
    starts = np.searchsorted(mesh.cells.ravel()[order], np.arange(len(x) + 1))
    # A vertex with more edges than triangles is on a border. It is tried first, so that cracks propagate.
    on_border = np.bincount(edges.ravel(), minlength=len(x)) > np.diff(starts)
    detach, touched, splits = np.zeros(mesh.cells.shape, bool), np.zeros(len(x), bool), 0
    for edge in over[np.argsort(-strains[over])][:_MAX_EDGES_TRIED]:
        if touched[edges[edge]].any():
            continue
        for vertex in sorted(edges[edge], key=lambda end: not on_border[end]):
            corners = order[starts[vertex] : starts[vertex + 1]]
            around = mesh.cells[corners // mesh.cells.shape[1]]
            ahead = (mesh.local[around].mean(axis=1) - mesh.local[vertex]) @ rest[edge]
            ahead = ahead > 0 if vertex == edges[edge, 0] else ahead < 0
            if mesh.section == "rope":  # only this segment detaches, however sharp the bend
                ahead = (np.sort(around) == edges[edge]).all(axis=1)
            if ahead.any() and not ahead.all():
                detach.ravel()[corners[ahead]], touched[around], splits = True, True, splits + 1
                break
        if splits == _MAX_SPLITS:
            break
    return _split_vertices(mesh, detach) if splits else None


def cut(mesh: Mesh, x: np.ndarray, point: np.ndarray, normal: np.ndarray, within: np.ndarray) -> Mesh | None:
    """Separates the cells on the two sides of a plane, along existing edges. Returns None if nothing is cut.

    `x` is the (V, 3) positions in metres, and `within` a (V,) mask of the vertices that the cut may reach.
    """
    heights = ((x - point) @ normal)[mesh.cells]
    if mesh.section == "rope":  # a segment that crosses the plane is detached at one end
        crossing = ((heights[:, 0] > 0) != (heights[:, 1] > 0)) & within[mesh.cells].any(axis=1)
        detach = crossing[:, None] & (np.bincount(mesh.cells.ravel())[mesh.cells] > 1)
        detach[:, 1] &= ~detach[:, 0]
    else:
        ahead = heights.mean(axis=1) > 0
        on_both = np.intersect1d(mesh.cells[ahead], mesh.cells[~ahead])
        detach = np.isin(mesh.cells, on_both[within[on_both]]) & ahead[:, None]
    changed = _split_vertices(mesh, detach) if detach.any() else mesh
    return changed if len(changed.local) > len(mesh.local) else None
