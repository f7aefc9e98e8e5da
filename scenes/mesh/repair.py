"""Repairs the defects that real mesh files have, and reports what it did.

Vertices and cells keep their order. Saved scenes pin vertices by index, so that is part of the scene format.
"""

from typing import NamedTuple

import numpy as np

from drapelab.scenes.errors import MeshError, counted
from drapelab.scenes.mesh import topology
from drapelab.scenes.mesh.mesh import RawMesh, Texture
from drapelab.scenes.mesh.topology import components
from drapelab.solver.model.parameters import MAX_VERTICES

MAX_CELLS = 3_000_000
# A cell is degenerate under this area / edge² (3 corners) or volume / edge³ (4 corners).
_SLIVER = {3: 1e-5, 4: 1e-6}
_MAX_COORDINATE = 1e12


class RepairedMesh(NamedTuple):
    """A mesh that is fit to simulate, with what the repairs found."""

    points: np.ndarray  # (V, 3) in the file's units
    cells: np.ndarray  # (C, 3) triangles or (C, 4) tets
    texture: Texture | None
    open_edges: int  # boundary edges, counted before slivers are dropped; 0 for a watertight surface
    component_count: int
    notes: tuple[str, ...]  # a phrase for each kind of repair, for the user


def _check_limit(count: int, what: str, limit: int) -> None:
    if count > limit:
        raise MeshError(f"has {count:,} {what}, past the limit of {limit:,}; use a coarser mesh")


def _check(raw: RawMesh) -> None:
    _check_limit(len(raw.cells), "elements", MAX_CELLS)
    if not len(raw.cells):
        raise MeshError("has no elements")
    if raw.cells.min() < 0 or raw.cells.max() >= len(raw.points):
        raise MeshError(f"is damaged: an element uses a vertex that is not among its {len(raw.points):,}")
    if len(bad := np.flatnonzero(~(np.abs(raw.points) < _MAX_COORDINATE).all(axis=1))):
        raise MeshError(f"has a coordinate that is NaN, infinite or enormous, at vertex {bad[0]} from 0")


def _is_duplicate(cells: np.ndarray) -> np.ndarray:
    """Marks the cells that have the same vertices as an earlier cell."""
    first, inverse = topology.unique_rows(np.sort(cells, axis=1))
    return first[inverse] != np.arange(len(cells))


def _faces_per_edge(triangles: np.ndarray) -> np.ndarray:
    return np.unique(topology.edge_keys(topology.half_edges(triangles)), return_counts=True)[1]


def _needs_flip(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Marks the triangles whose winding is wrong.

    A closed component must face outwards. An open one must face the way that most of its triangles do.
    """
    sides, count = topology.half_edges(triangles), len(triangles)
    keys = topology.edge_keys(sides)
    order = keys.argsort()
    _, starts, uses = np.unique(keys[order], return_index=True, return_counts=True)
    a, b = order[starts[uses == 2]], order[starts[uses == 2] + 1]
    # The graph has a node for each winding of each triangle, and links the windings that are consistent:
    # those in which two neighbours run along their shared edge in opposite directions.
    clash = count * (sides[a, 0] == sides[b, 0])
    first, second = np.append(a // 3, a // 3 + count), np.append(b // 3 + clash, b // 3 + count - clash)
    as_given, reverse = components(2 * count, first, second).reshape(2, count)
    component, flipped = np.minimum(as_given, reverse), as_given > reverse
    signs = 1 - 2 * flipped
    is_closed = np.bincount(component, 3 - np.bincount(np.append(a, b) // 3, minlength=count)) == 0
    volumes = np.bincount(component, signs * np.linalg.det(points[triangles] - points.mean(axis=0)))
    return flipped ^ (np.where(is_closed, volumes, np.bincount(component, signs)) < 0)[component]


def _is_sliver(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    corners = cells.shape[1]
    longest = np.linalg.norm(points[cells] - points[np.roll(cells, 1, axis=1)], axis=2).max(axis=1)
    return np.abs(topology.measures(points, cells)) <= _SLIVER[corners] * longest ** (corners - 1)


def repair(raw: RawMesh) -> RepairedMesh:
    """Welds vertices, drops degenerate and duplicate cells and unused vertices, and fixes the winding."""
    _check(raw)
    points, is_surface = raw.points, raw.cells.shape[1] == 3
    kind, measure = ("face", "area") if is_surface else ("tet", "volume")
    welded_to = topology.weld(points, topology.weld_tolerance(points[raw.cells.ravel()]))
    cells = welded_to[raw.cells]
    collapsed, repeated = ~np.diff(np.sort(cells, axis=1)).all(axis=1), _is_duplicate(cells)
    degenerate = collapsed | _is_sliver(points, cells)
    kept = ~degenerate & ~repeated
    if not kept.any():
        raise MeshError(f"has no {kind}s with any {measure}")
    open_edges = int((_faces_per_edge(cells[~collapsed & ~repeated]) == 1).sum()) if is_surface else 0
    points, cells = topology.remove_unreferenced(points, cells[kept])
    _check_limit(len(points), "vertices", MAX_VERTICES)

    flipped = _needs_flip(points, cells) if is_surface else topology.measures(points, cells) < 0
    cells[flipped, :2] = cells[flipped, 1::-1]
    texture = raw.texture and raw.texture._replace(uv=raw.texture.uv[kept])
    if texture:
        texture.uv[flipped, :2] = texture.uv[flipped, 1::-1]
    stated = raw.file_vertex_count or len(raw.points)
    distinct = int((welded_to[:stated] == np.arange(stated)).sum())
    pieces = components(len(points), np.repeat(cells[:, 0], cells.shape[1]), cells.ravel()).max() + 1
    repairs = [
        ("welded {}", "doubled vertex", stated - distinct),
        ("dropped {}", "unused vertex", distinct - len(points)),
        (f"dropped {{}} without {measure}", kind, degenerate.sum()),
        ("dropped {}", f"repeated {kind}", (repeated & ~degenerate).sum()),
        ("turned {} over", kind, flipped.sum()),
        ("kept {} with over two faces", "edge", (_faces_per_edge(cells) > 2).sum() if is_surface else 0),
        ("kept {} as one body", "separate piece", pieces * (pieces > 1)),
    ]
    notes = (*raw.notes, *(words.format(counted(count, noun)) for words, noun, count in repairs if count > 0))
    return RepairedMesh(points, cells, texture, open_edges, int(pieces), notes)
