"""Tears and cuts cloth and ropes by splitting vertices (Müller et al. 2006, Section 5)."""

from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np

from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.mesh.topology import half_edges, matching_edges

# Vertex splits in a frame. The stress must move to the new crack tips between them, or the cloth shatters.
_MAX_SPLITS = 24
_MAX_EDGES_TRIED = 300  # in a frame
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"


def _fan_labels(cells: np.ndarray) -> np.ndarray:
    """Labels each triangle corner with the first corner of its edge-connected fan about its vertex."""
    vertices, labels = cells.ravel(), np.arange(cells.size)
    sides = half_edges(labels.reshape(cells.shape))
    ends = vertices[sides]
    sides = np.where(ends[:, :1] < ends[:, 1:], sides, sides[:, ::-1])
    first, second = (sides[matched].ravel() for matched in matching_edges(ends))
    while ((ours := labels[first]) != (theirs := labels[second])).any():
        np.minimum.at(labels, np.maximum(ours, theirs), np.minimum(ours, theirs))
        labels = labels[labels]
        labels = labels[labels]
    return labels


def _corners_at(cells: np.ndarray, vertices: np.ndarray, count: int) -> np.ndarray:
    """Returns a mask, in the shape of the cells, of the corners that are at some of `count` vertices."""
    is_chosen = np.zeros(count, bool)
    is_chosen[vertices] = True
    return is_chosen.take(cells)


def _split_vertices(mesh: Mesh, detach: np.ndarray) -> Mesh:
    """Moves the corners marked in `detach`, which has the shape of the cells, onto copies of their vertices.

    A fan that would be left attached by a single vertex gets a copy too, so no bow-tie vertex is made.
    """
    count, size = len(mesh.local), mesh.cells.shape[1]
    is_near = _corners_at(mesh.cells, mesh.cells[np.flatnonzero(detach) // size], count)
    near = np.flatnonzero(is_near)
    labels = detach.ravel()[near]
    if len(mesh.triangles):
        around = np.flatnonzero(is_near[:, 0] | is_near[:, 1] | is_near[:, 2])
        labels = _fan_labels(mesh.cells[around] + count * detach[around])[is_near[around].ravel()]
    groups, which = np.unique(mesh.cells.take(near).astype(np.int64) << 32 | labels, return_inverse=True)
    vertices = groups >> 32
    copies = np.concatenate([[False], vertices[1:] == vertices[:-1]])
    cells = mesh.cells.astype(np.int64, order="C")
    cells.ravel()[near] = np.where(copies, count - 1 + copies.cumsum(), vertices)[which]
    local = np.concatenate([mesh.local, mesh.local[vertices[copies]]])
    parents = np.concatenate([mesh.parents, vertices[copies]])
    triangles = cells if len(mesh.triangles) else mesh.triangles
    return replace(mesh, local=local, cells=cells, triangles=triangles, parents=parents)


def tear(mesh: Mesh, edges: np.ndarray, x: np.ndarray, limit: float) -> Mesh | None:
    """Splits one end of each edge whose strain is over `limit`, by the plane normal to that edge.

    `edges` is (E, 2), and `x` the (V, 3) positions in metres. It may leave out edges that are under the
    limit. Returns None if no vertex could be split.
    """
    rest = mesh.local[edges[:, 1]] - mesh.local[edges[:, 0]]
    strains = np.linalg.norm(x[edges[:, 1]] - x[edges[:, 0]], axis=1) / np.linalg.norm(rest, axis=1) - 1
    over = np.flatnonzero(strains > limit)
    tried = over[np.argsort(-strains[over])][:_MAX_EDGES_TRIED]
    # These are the corners at the ends of the edges to try, vertex by vertex, and the cell of each.
    corners = np.flatnonzero(_corners_at(mesh.cells, edges[tried], len(x)))
    corners = corners[mesh.cells.take(corners).argsort(kind="stable")]
    vertices, cells = mesh.cells.take(corners), mesh.cells[corners // mesh.cells.shape[1]]
    arms = mesh.local[cells].mean(axis=1) - mesh.local[vertices]
    starts, stops = (np.searchsorted(vertices, edges[tried], side).tolist() for side in _SIDES)
    neighbours, size = cells.ravel().tolist(), cells.shape[1]
    detach, splits = np.zeros(mesh.cells.shape, bool), 0
    touched: set[int] = set()
    for edge, ends, *spans in zip(tried.tolist(), edges[tried].tolist(), starts, stops, strict=True):
        if not touched.isdisjoint(ends):
            continue
        fans = list(map(slice, *spans))
        rings = [set(neighbours[size * fan.start : size * fan.stop]) for fan in fans]
        # A vertex with more edges than triangles is on a border. It is tried first, so that cracks propagate.
        on_border = [len(ring) - 1 > fan.stop - fan.start for ring, fan in zip(rings, fans, strict=True)]
        for end in (1, 0) if on_border[1] > on_border[0] else (0, 1):
            if mesh.section == "rope":  # only this segment detaches, however sharp the bend
                ahead = [sorted(link) == ends for link in cells[fans[end]].tolist()]
            else:
                ahead = [along < 0 if end else along > 0 for along in (arms[fans[end]] @ rest[edge]).tolist()]
            if any(ahead) and not all(ahead):
                detach.put(list(compress(corners[fans[end]].tolist(), ahead)), True)
                touched, splits = touched | rings[end], splits + 1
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
        ahead = heights[:, 0] + heights[:, 1] + heights[:, 2] > 0
        behind = mesh.cells.compress(~ahead, axis=0).ravel()
        detach = _corners_at(mesh.cells, behind[within[behind]], len(x)) & ahead[:, None]
    changed = _split_vertices(mesh, detach) if detach.any() else mesh
    return changed if len(changed.local) > len(mesh.local) else None
