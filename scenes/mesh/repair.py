"""Mends what real mesh files have, and says what it did. Vertices and cells keep their order."""

from typing import NamedTuple

import numpy as np

from drapelab.scenes.errors import MeshError
from drapelab.scenes.mesh import topology
from drapelab.scenes.mesh.mesh import Texture
from drapelab.scenes.mesh.reading import Raw
from drapelab.scenes.mesh.topology import components
from drapelab.solver.model.parameters import MAX_VERTICES

MAX_CELLS = 3_000_000
_WELD = 1e-6  # of the mesh's size: about what a text file's digits resolve
_SLIVER = {3: 1e-5, 4: 1e-6}  # measure over that of a cube on the longest edge
_FURTHEST = 1e12


class Repaired(NamedTuple):
    points: np.ndarray
    cells: np.ndarray
    finish: Texture | None
    open_edges: int  # before any face without area was dropped; none in a closed surface
    pieces: int
    notes: tuple[str, ...]


def _check(raw: Raw) -> None:
    if len(raw.cells) > MAX_CELLS:
        raise MeshError(
            f"has {len(raw.cells):,} elements, past the limit of {MAX_CELLS:,}; use a coarser mesh"
        )
    if not len(raw.cells):
        raise MeshError("has no elements")
    if raw.cells.min() < 0 or raw.cells.max() >= len(raw.points):
        raise MeshError(f"is damaged: an element uses a vertex that is not among its {len(raw.points):,}")
    if (bad := ~(np.abs(raw.points) < _FURTHEST).all(axis=1)).any():
        raise MeshError(
            f"has a coordinate that is NaN, infinite or enormous, at vertex {bad.argmax()} from 0"
        )


def welded(points: np.ndarray, tolerance: float) -> np.ndarray:
    """(V,) the first of the points that each is one with."""
    from scipy.spatial import KDTree  # slow to import, and few scenes need it

    order = np.lexsort(points.T)
    starts = np.concatenate([[True], np.diff(points[order], axis=0).any(axis=1)])
    distinct, labels = points[order[starts]], np.empty(len(points), int)
    _, near = KDTree(distinct).query(distinct, 4, distance_upper_bound=tolerance + 1e-300)
    found = np.nonzero(near < len(distinct))
    labels[order] = components(len(distinct), found[0], near[found])[starts.cumsum() - 1]
    return np.unique(labels, return_index=True)[1][labels]


def _first_of_each(cells: np.ndarray) -> np.ndarray:
    names = np.sort(cells, axis=1)
    order, first = np.lexsort(names.T), np.ones(len(cells), bool)
    first[order[1:]] = np.diff(names[order], axis=0).any(axis=1)
    return first


def _edge_uses(triangles: np.ndarray) -> np.ndarray:
    return np.unique(topology.edge_keys(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), return_counts=True)[
        1
    ]


def _misturned(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Those that face against most of their piece or, if it is closed, inwards."""
    sides, count = triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), len(triangles)
    keys = topology.edge_keys(sides)
    order = keys.argsort()
    _, starts, uses = np.unique(keys[order], return_index=True, return_counts=True)
    a, b = order[starts[uses == 2]], order[starts[uses == 2] + 1]
    # Each triangle has a node for each way round. Neighbours agree if they run along their edge oppositely.
    clash = count * (sides[a, 0] == sides[b, 0])
    ways = components(
        2 * count, np.append(a // 3, a // 3 + count), np.append(b // 3 + clash, b // 3 + count - clash)
    )
    piece, turned = np.minimum(ways[:count], ways[count:]), ways[:count] > ways[count:]
    signs = 1 - 2 * turned
    is_closed = np.bincount(piece, 3 - np.bincount(np.append(a, b) // 3, minlength=count)) == 0
    volumes = np.bincount(piece, signs * np.linalg.det(points[triangles] - points.mean(axis=0)))
    return turned ^ (np.where(is_closed, volumes, np.bincount(piece, signs)) < 0)[piece]


def _is_sliver(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    corners = cells.shape[1]
    longest = np.linalg.norm(points[cells] - points[np.roll(cells, 1, axis=1)], axis=2).max(axis=1)
    return np.abs(topology.measures(points, cells)) <= _SLIVER[corners] * longest ** (corners - 1)


def repair(raw: Raw) -> Repaired:
    _check(raw)
    points, is_surface = raw.points, raw.cells.shape[1] == 3
    kind, stated = "faces" if is_surface else "tets", raw.stated or len(raw.points)
    firsts = welded(points, _WELD * float(np.ptp(points[raw.cells.ravel()], axis=0).max()))
    cells = firsts[raw.cells]
    collapsed, repeated = ~np.diff(np.sort(cells, axis=1)).all(axis=1), ~_first_of_each(cells)
    flat = collapsed | _is_sliver(points, cells)
    open_edges = (
        int((_edge_uses(cells[~collapsed & ~repeated]) == 1).sum()) if is_surface and not flat.all() else 0
    )
    kept = ~flat & ~repeated
    if not kept.any():
        raise MeshError(f"has no {kind} with any {'area' if is_surface else 'volume'}")
    used, cells = np.unique(cells[kept], return_inverse=True)
    points, cells = points[used], cells.reshape(kept.sum(), -1)
    if len(points) > MAX_VERTICES:
        raise MeshError(
            f"has {len(points):,} vertices, past the limit of {MAX_VERTICES:,}; use a coarser mesh"
        )

    turned = _misturned(points, cells) if is_surface else topology.measures(points, cells) < 0
    cells[turned, :2] = cells[turned, 1::-1]
    finish = raw.finish and raw.finish._replace(uv=raw.finish.uv[kept])
    if finish:
        finish.uv[turned, :2] = finish.uv[turned, 1::-1]
    distinct = int((firsts[:stated] == np.arange(stated)).sum())
    pieces = components(len(points), np.repeat(cells[:, 0], cells.shape[1]), cells.ravel()).max() + 1
    counts = {
        "welded {:,} doubled vertices": stated - distinct,
        "dropped {:,} unused vertices": distinct - len(points),
        f"dropped {{:,}} {kind} without {'area' if is_surface else 'volume'}": flat.sum(),
        f"dropped {{:,}} repeated {kind}": (repeated & ~flat).sum(),
        f"turned {{:,}} {kind} over": turned.sum(),
        "kept {:,} edges with over two faces": (_edge_uses(cells) > 2).sum() if is_surface else 0,
        "kept {:,} separate pieces as one body": pieces * (pieces > 1),
    }
    notes = (*raw.notes, *(words.format(count) for words, count in counts.items() if count > 0))
    return Repaired(points, cells, finish, open_edges, int(pieces), notes)
