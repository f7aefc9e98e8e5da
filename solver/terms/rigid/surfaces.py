"""The contacts of rigid bodies with deformable ones, and with the colliders that have no field.

Vertices and edges meet a rigid body's field, and triangles meet the points of its skeleton.
"""

from typing import Any, NamedTuple

import numpy as np

from drapelab.solver.collision.bvh import TRIANGLES, VERTICES, Trees, fit_boxes
from drapelab.solver.collision.closest import (
    Point,
    along,
    dot,
    greater,
    lesser,
    minus,
    point,
    scaled,
    store,
    stored,
    weighted,
)
from drapelab.solver.collision.narrow_phase import LEAF
from drapelab.solver.collision.surface_properties import LEAST
from drapelab.solver.collision.swept_boxes import SIDES, overlap
from drapelab.solver.model.model import DeformableBody, Model
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.boxes import clip_edge, most_along
from drapelab.solver.terms.rigid.constraints import Ties, add_row, close_contact, key_of, mixed, open_contact
from drapelab.solver.terms.rigid.probes import approach_edge, approach_triangle, field
from drapelab.solver.terms.rigid.solid_contacts import BOX, SLACK, attach, swing
from drapelab.solver.terms.rigid.solids import Solids, meets, placed

SURFACE = np.dtype(
    [
        ("key", "u8"),
        ("part", "i4"),
        ("index", "i4"),  # as `meets` takes it
        ("first", "i4"),
        ("layers", "u4"),
        ("mask", "u4"),
        ("half", "f8"),  # m that its vertices keep clear
        ("least", "f8"),  # m that its edges and faces keep from a sharp corner
        ("slack", "f8"),
        ("edge", "f8"),  # m, its longest
        ("root_friction", "f8"),
        ("restitution", "f8"),
    ],
    align=True,
)
_FLAT = 0.9995  # cosine of the steepest that an edge counts as lying on a face
_LEEWAY = 4.0  # times the slack
_SLACK = 0.1  # of a body's spacing
_SHELL = (
    0.01  # of the thinnest rigid body's depth: a mesh collider's clearance, so that boxes slide over seams
)


class SurfaceQuery(NamedTuple):
    """The trees' boxes are loose, and are fitted again only when a row leaves its own."""

    all: np.ndarray  # SURFACE
    trees: Trees
    rows: np.ndarray  # (n,) bool: those of the surfaces
    clearances: np.ndarray  # (n,) m
    leeways: np.ndarray  # (n,) m that a row's box has to spare
    centres: np.ndarray  # (n, 3) of the rows' boxes
    margins: np.ndarray  # (n,) their half widths
    box: np.ndarray  # (1, SIDES) of the rigid body in hand, over its whole path


def surface_list(model: Model) -> np.ndarray:
    """SURFACE for each part that has no field and that some rigid body's layers meet."""
    filters, found = {rigid.shape.bits for rigid in model.rigids}, []
    owners: list[Any] = [*model.bodies, *model.colliders]
    for at, (part, owner, name) in enumerate(zip(model.parts, owners, model.part_names, strict=True)):
        layers, mask = (owner.filter if isinstance(owner, DeformableBody) else owner).bits
        if not len(part.edges) or not any(layers & accepted and own & mask for own, accepted in filters):
            continue
        if isinstance(owner, DeformableBody):
            index, stuff = len(model.solid_names) + 1 + at, owner.material
            sizes = stuff.thickness / 2, LEAST * owner.spacing, _SLACK * owner.spacing, owner.longest_edge
        elif owner.has_field:
            continue
        else:
            index, stuff = len(model.rigids) + at - len(model.bodies), owner
            shell = owner.core_features().radii[0] or _SHELL * min(
                rigid.shape.depth for rigid in model.rigids
            )
            sizes = shell, shell, 0.0, np.inf
        contact = stuff.friction**0.5, stuff.restitution
        found.append((key_of(name), at, index, part.first, layers, mask, *sizes, *contact))
    return np.array(found, SURFACE)


def surfaces_of(model: Model, listed: np.ndarray, trees: Trees) -> SurfaceQuery:
    count = model.particle_count
    rows, (clearances, leeways, margins) = np.zeros(count, bool), np.zeros((3, count))
    for surface in listed:
        own = model.parts[surface["part"]].rows
        rows[own], clearances[own] = True, max(surface["half"], surface["least"]) + surface["slack"]
        leeways[own] = _LEEWAY * (surface["slack"] or surface["half"])
    return SurfaceQuery(
        listed, trees, rows, clearances, leeways, np.zeros((count, 3)), margins, np.zeros((1, SIDES))
    )


@scalar
def _add(
    ties: Ties,
    key: int,
    rigid: Any,
    arm: Point,
    surface: Any,
    rows: Any,
    weights: Any,
    normal: Point,
    gap: float,
) -> None:
    """The normal points from the rigid body to the surface."""
    for row in rows:
        key = mixed(key, row - surface.first)
    first = open_contact(ties, key, along(point(rigid.was, 0), arm, 1.0), normal, surface.edge == np.inf)
    for tie in ties.all[first : first + 3]:
        for corner in range(3):
            if weights[corner] > 0:
                add_row(tie, rows[corner], scaled(stored(tie.direction), weights[corner]))
    attach(ties, first, rigid, arm, -1.0)
    friction = rigid.root_friction * surface.root_friction
    close_contact(ties, first, gap, friction, max(rigid.restitution, surface.restitution))


@inlined
def _clearance(rigid: Any, surface: Any) -> float:
    return max(surface.half, min(surface.least, 0.1 * rigid.depth) - rigid.skin)


@inlined
def _travel(ties: Ties, row: int, rigid: Any) -> Point:
    return minus(minus(point(ties.x, row), point(ties.before, row)), stored(rigid.travel))


@scalar
def _lay_on_face(ties: Ties, box: Any, surface: Any, rows: Any, normal: Point, slack: float) -> bool:
    """A long edge that lies across a face touches at both of its rims; on one point, the box would rock."""
    axis, start, end = most_along(box, normal), point(ties.before, rows[0]), point(ties.before, rows[1])
    agreement = dot(point(box.was, axis + 1), normal)
    shares, out = clip_edge(box, axis, start, end), scaled(point(box.was, axis + 1), np.sign(agreement))
    if abs(agreement) < _FLAT or shares[0] >= shares[1]:
        return False
    for rim, share in enumerate(shares):
        arm = minus(along(start, minus(end, start), share), point(box.was, 0))
        height = dot(out, arm) - box.core[axis] - box.skin
        gap = height - _clearance(box, surface)
        if 0 < share < 1 and gap < slack:
            key, weights = mixed(mixed(box.key, surface.key), rim), (1 - share, share, 0.0)
            _add(ties, key, box, along(arm, out, -height), surface, rows, weights, out, gap)
    return True


@scalar
def _touch_edge(ties: Ties, rigid: Any, surface: Any, rows: Any, slack: float) -> None:
    """Or a vertex."""
    a, b, before = rows[0], rows[1], ties.before
    radius = surface.half if a == b else _clearance(rigid, surface)
    travels = _travel(ties, a, rigid), _travel(ties, b, rigid)
    gap, later, normal, share, arm = approach_edge(
        rigid, point(before, a), point(before, b), *travels, radius
    )
    is_long = a != b and rigid.shape == BOX and surface.edge > rigid.depth
    if is_long and gap < slack and _lay_on_face(ties, rigid, surface, rows, normal, slack):
        return
    if min(gap, later) < slack and (a == b or 0 < share < 1):
        _add(
            ties,
            mixed(rigid.key, surface.key),
            rigid,
            arm,
            surface,
            rows,
            (1 - share, share, 0.0),
            normal,
            gap,
        )


@scalar
def _touch_triangle(ties: Ties, features: Any, rigid: Any, surface: Any, rows: Any, slack: float) -> None:
    corners = point(ties.before, rows[0]), point(ties.before, rows[1]), point(ties.before, rows[2])
    travels = _travel(ties, rows[0], rigid), _travel(ties, rows[1], rigid), _travel(ties, rows[2], rigid)
    radius = rigid.skin + _clearance(rigid, surface)
    for index in range(rigid.features[0], rigid.features[1]):
        at = placed(rigid.was, stored(features[index]))
        start, arm = (at, *corners), minus(at, point(rigid.was, 0))
        gap, later, normal, weights = approach_triangle(start, ((0.0, 0.0, 0.0), *travels), radius)
        if min(gap, later) >= slack or max(weights[1], weights[2], weights[3]) > -1e-12:
            continue
        if rigid.skin == 0 and field(rigid, minus(at, weighted(start, weights)))[0] < 0 < dot(normal, arm):
            gap, normal = -gap - 2 * radius, scaled(normal, -1.0)  # the corner has come through
        key, shares = (
            mixed(mixed(rigid.key, surface.key), index - rigid.features[0]),
            scaled(weights[1:], -1.0),
        )
        _add(
            ties,
            key,
            rigid,
            along(arm, normal, -rigid.skin),
            surface,
            rows,
            shares,
            scaled(normal, -1.0),
            gap,
        )


@inlined
def _fit_box(box: Any, rigid: Any, slack: float) -> None:
    for axis in range(3):
        extent = rigid.skin + slack
        for own in range(3):
            extent += rigid.core[own] * abs(rigid.was[own + 1, axis])
        start, end = rigid.was[0, axis], rigid.was[0, axis] + rigid.travel[axis]
        box[0, axis] = box[0, axis + 6] = extent - min(start, end)
        box[0, axis + 3] = box[0, axis + 9] = extent + max(start, end)


@inlined
def _stray(ties: Ties, centres: Any, row: int) -> float:
    most = 0.0
    for axis in range(3):
        now, earlier = ties.x[row, axis] - centres[row, axis], ties.before[row, axis] - centres[row, axis]
        most = greater(most, greater(abs(now), abs(earlier)))
    return most


@inlined
def _refit(ties: Ties, surfaces: SurfaceQuery) -> None:
    rows, centres, margins, loose = surfaces.rows, surfaces.centres, surfaces.margins, True
    for row in range(len(rows)):
        loose &= ~rows[row] | (_stray(ties, centres, row) + surfaces.clearances[row] < margins[row])
    if not loose:
        for row in range(len(rows)):
            store(centres[row], point(ties.x, row))
            margins[row] = _stray(ties, centres, row) + surfaces.clearances[row] + surfaces.leeways[row]
        fit_boxes(surfaces.trees, centres, centres, margins, rows)


@inlined
def _reaches(ties: Ties, rows: Any, clearance: float, box: Any) -> bool:
    """Tight, so that the contacts do not depend on when the boxes were fitted."""
    near = True
    for axis in range(3):
        low, high = np.inf, -np.inf
        for corner in range(3):
            now, earlier = ties.x[rows[corner], axis], ties.before[rows[corner], axis]
            low, high = lesser(low, lesser(now, earlier)), greater(high, greater(now, earlier))
        near &= (low - clearance < box[0, axis + 3]) & (high + clearance > -box[0, axis])
    return near


@inlined
def _is_blunt(rigid: Any, surface: Any) -> bool:
    """Whether it is too round to rise through the surface's thickness between three vertices."""
    rise = surface.edge**2 / (6 * (rigid.skin + surface.half))
    return rigid.skin > 0.75 * surface.edge and rise < max(surface.half, surface.least)


@inlined
def _search(
    ties: Ties, features: Any, surfaces: SurfaceQuery, rigid: Any, surface: Any, kind: int, slack: float
) -> None:
    trees, box = surfaces.trees, surfaces.box
    nodes, node = trees.nodes, trees.roots[surface.part, kind]
    stop = nodes[node, 2] if node >= 0 else node
    while node < stop:
        if not overlap(trees.boxes, node, box, 0):
            node = nodes[node, 2]
            continue
        first, count, node = nodes[node, 0], nodes[node, 1], node + 1
        for item in range(first, first + count if count <= LEAF else first):
            rows = trees.items[item]
            if not (
                overlap(trees.item_boxes, item, box, 0)
                and _reaches(ties, rows, surfaces.clearances[rows[0]], box)
            ):
                continue
            if kind == TRIANGLES:
                _touch_triangle(ties, features, rigid, surface, rows, slack)
            else:
                _touch_edge(ties, rigid, surface, rows, slack)


@scalar
def touch_surfaces(ties: Ties, solids: Solids, surfaces: SurfaceQuery) -> None:
    _refit(ties, surfaces)
    for index in range(len(solids.order)):
        rigid = solids.all[index]
        own_slack = SLACK * rigid.depth + swing(rigid)
        _fit_box(surfaces.box, rigid, own_slack)
        for surface in surfaces.all:
            if meets(solids, index, surface, surface.index):
                slack = surface.slack + swing(rigid) if surface.slack else own_slack
                for kind in range(VERTICES, 1 + (VERTICES if _is_blunt(rigid, surface) else TRIANGLES)):
                    _search(ties, solids.features, surfaces, rigid, surface, kind, slack)
