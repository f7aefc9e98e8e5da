"""The zone of rows around an intersection, within which two parts have no contact.

It only takes in rows that lead steeply away from the other surface, because a layer that lies on another
would otherwise unzip through it.
"""

import numpy as np

from drapelab.solver.collision.broad_phase import Surfaces
from drapelab.solver.collision.bvh import EDGES, TRIANGLES
from drapelab.solver.collision.overlaps import PIERCED, Overlap
from drapelab.solver.collision.surface_properties import SurfacePoint
from drapelab.solver.model.state import Crossings
from drapelab.solver.simd.algebra import Vec, vec, vec_at
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.records import Record, Records, Triple
from drapelab.solver.simd.scalar import inlined, scalar

_ZONE_WIDTH = 2.0  # A zone reaches this many times the clearance and a frame's relative travel.
_WIDENINGS = 8  # The most passes over the edges that widen the zones.
_STEEP = 0.5  # A zone spreads along the edges whose angle to the other surface has at least this sine.
_LIFTED = 1.5  # A row that is within this many clearances of the other surface lies on it, and cannot join.


class _Spread(Record):
    """How a zone may spread from one of its rows."""

    width: float  # m that it reaches beyond the row
    normal: Triple  # of the other part's surface; it is zero if that part is a rope
    offset: float  # m from the origin to that surface, along the normal
    clearance: float  # m between the two parts


def zones_around(
    overlaps: Records[Overlap],
    surfaces: Surfaces,
    motion: tuple[np.ndarray, np.ndarray],
    frame_time: float,
    earlier: np.ndarray,
    program: Program,
) -> np.ndarray:
    """(n,) uint64, as in `Crossings`, from the positions and velocities and the `earlier` zones.

    It may run an empty `program`.
    """
    rows, zones, bvh = overlaps["rows"], np.zeros_like(earlier), surfaces.bvh
    others = Crossings.bit(surfaces.points["part"][rows[:, ::-1, :1]])
    np.bitwise_or.at(zones, rows.ravel(), (earlier[rows] & others).ravel())
    if len(pierced := rows[overlaps["distance"] == PIERCED]):
        spreads = _first_spreads(pierced[:, 0, :2], pierced[:, 1], surfaces.points, *motion, frame_time)
        first, stop = (bvh.leaves["stop_corner"][bvh.first_leaves[kind] - 1] for kind in (EDGES, TRIANGLES))
        edges = bvh.rows[first:stop].reshape(-1, 2, bvh.rows.shape[1]).transpose(0, 2, 1).reshape(-1, 2)
        program.add(_widen, np.ascontiguousarray(edges), spreads, motion[0], earlier, zones)
        program.run()
    return zones


def _first_spreads(
    edges: np.ndarray,
    triangles: np.ndarray,
    points: Records[SurfacePoint],
    x: np.ndarray,
    v: np.ndarray,
    frame_time: float,
) -> Records[_Spread]:
    """Zones spread from an edge that pierces a triangle, and from a triangle that a rope pierces."""
    spreads, ours, theirs = _Spread.zeros(len(x)), edges[:, 0], triangles[:, 0]
    kept = np.maximum(points["half_thickness"], points["min_clearance"])
    clearances = kept[ours] + kept[theirs] + points["radius"][ours]
    widths = _ZONE_WIDTH * (clearances + np.asarray(Vec.of(v[ours] - v[theirs]).length()) * frame_time)
    a, b, c = (Vec.of(x[corner]) for corner in triangles.T)
    normal, is_rope = (b - a).cross(c - a).unit(), ~points["has_faces"][ours]
    for end in edges.T:
        np.maximum.at(spreads["width"], end, widths)
        spreads["normal"][end], spreads["offset"][end], spreads["clearance"][end] = (
            np.column_stack(normal),
            normal @ a,
            clearances,
        )
    for corner in triangles[is_rope].T:
        np.maximum.at(spreads["width"], corner, widths[is_rope])
    return spreads


@inlined
def _spread_along(
    row: int, other: int, spreads: Records[_Spread], x: np.ndarray, earlier: np.ndarray, zones: np.ndarray
) -> bool:
    """Spread a row's zones along an edge, if they may. Returns whether that changed anything."""
    spread, end = spreads[row], vec_at(x, other)
    normal, along, bits = vec(spread.normal), end - vec_at(x, row), zones[row]
    if normal @ normal > 0:
        if abs(normal @ along) < _STEEP * along.length():
            return False
        if abs(normal @ end - spread.offset) < _LIFTED * spread.clearance:
            bits &= earlier[other]
    is_new, left = bits & ~zones[other] != 0, spread.width - along.length()
    zones[other] |= bits
    if bits and left > spreads[other].width:
        spreads[other] = spread
        spreads[other].width, is_new = left, True
    return is_new


@scalar
def _widen(
    edges: np.ndarray, spreads: Records[_Spread], x: np.ndarray, earlier: np.ndarray, zones: np.ndarray
) -> None:
    """Spread the zones along the edges, as far as the first rows beyond their widths."""
    for _ in range(_WIDENINGS):
        has_spread = False
        for edge in range(len(edges)):
            for end in range(2):
                if spreads[edges[edge, end]].width > 0:
                    has_spread |= _spread_along(
                        edges[edge, end], edges[edge, 1 - end], spreads, x, earlier, zones
                    )
        if not has_spread:
            break
