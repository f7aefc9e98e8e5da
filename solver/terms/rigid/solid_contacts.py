"""The contacts of rigid bodies with each other and with the colliders that have a field."""

from typing import Any

from drapelab.solver.collision.closest import Point, along, cross, dot, length, minus, point, scaled, stored
from drapelab.solver.model.colliders import Box, Plane, Sphere
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.boxes import EDGES, clip_face, diagonal, furthest, separate
from drapelab.solver.terms.rigid.constraints import Ties, close_contact, mixed, open_contact
from drapelab.solver.terms.rigid.probes import approach_edge, field
from drapelab.solver.terms.rigid.solids import FIELDS, NO_FIELD, Solids, add_solid, meets, placed

PLANE, SPHERE, BOX = (FIELDS.index(shape) for shape in (Plane, Sphere, Box))
SLACK = 0.03  # of a rigid body's depth: what passes this near is a contact, since the solve may move it
_SEARCH_AXIS = 0.72, 0.6, 0.348712  # askew, so that a stack or a row spreads along it and keeps its order


@inlined
def swing(solid: Any) -> float:
    """The most that turning can move its surface outwards in this substep, m."""
    return length(stored(solid.spin)) * solid.arm


@inlined
def _bound(solid: Any) -> float:
    """A radius about its origin that it stays within, slack and all."""
    return solid.arm + solid.skin * (1 + SLACK) + SLACK * solid.arm + length(stored(solid.travel))


@inlined
def attach(ties: Ties, first: int, solid: Any, arm: Point, sign: float) -> None:
    for tie in ties.all[first : first + 3]:
        force = scaled(stored(tie.direction), sign)
        add_solid(tie, solid, force, cross(arm, force))


@scalar
def _add(ties: Ties, key: int, a: Any, a_arm: Point, b: Any, b_arm: Point, normal: Point, gap: float) -> None:
    first = open_contact(ties, key, along(point(a.was, 0), a_arm, 1.0), normal, True)
    attach(ties, first, a, a_arm, 1.0)
    attach(ties, first, b, b_arm, -1.0)
    close_contact(ties, first, gap, a.root_friction * b.root_friction, max(a.restitution, b.restitution))


@scalar
def _skeleton_against_field(ties: Ties, features: Any, a: Any, b: Any, slack: float) -> None:
    travel = minus(stored(a.travel), stored(b.travel))
    first, edges, last = a.features[0], a.features[1], a.features[2]
    for index in range(first, edges if b.shape == PLANE else last):
        feature = features[index]
        start, end, radius = placed(a.was, stored(feature)), placed(a.was, stored(feature[3:])), feature[6]
        reach = radius + length(minus(end, start)) + length(travel) + slack
        if field(b, start)[0] - b.skin > reach:
            continue
        gap, later, normal, share, b_arm = approach_edge(b, start, end, travel, travel, radius)
        if min(gap, later) < slack and (index < edges or 0 < share < 1):
            a_arm = along(minus(along(start, minus(end, start), share), point(a.was, 0)), normal, -radius)
            _add(ties, mixed(mixed(a.key, b.key), index - first), a, a_arm, b, b_arm, normal, gap)


@scalar
def _faces(ties: Ties, polygons: Any, a: Any, b: Any, normal: Point, source: int, slack: float) -> None:
    """The corner of the patch that lies furthest into each quadrant, and a deeper one if there is one."""
    (box, other), axis = (b, a) if source < 3 else (a, b), source % 3
    out = normal if source < 3 else scaled(normal, -1.0)
    count, polygon = clip_face(box, axis, other, out, polygons), polygons[0]
    surface, taken, deepest = dot(out, point(box.was, 0)) + box.core[axis] + box.skin + other.skin, 0, slack
    for quadrant in range(5 if count else 0):
        corner = furthest(
            polygon, count, diagonal(a, normal, quadrant) if quadrant < 4 else scaled(out, -1.0)
        )
        at = point(polygon, corner)
        gap = dot(out, at) - surface
        if taken >> corner & 1 or gap >= (slack if quadrant < 4 else deepest - 0.1 * slack):
            continue
        taken, deepest, at = taken | 1 << corner, min(deepest, gap), along(at, out, -other.skin)
        key = mixed(mixed(mixed(a.key, b.key), 0), quadrant)
        _add(ties, key, a, minus(at, point(a.was, 0)), b, minus(at, point(b.was, 0)), normal, gap)


@scalar
def _touch(ties: Ties, solids: Solids, a: Any, b: Any) -> None:
    slack = SLACK * min(a.depth, b.depth) + swing(a) + swing(b)
    if a.shape == BOX and b.shape == BOX:
        gap, normal, source = separate(a, b)
        if gap + min(dot(normal, minus(stored(a.travel), stored(b.travel))), 0.0) > slack:
            return
        if source != EDGES and gap < slack:
            count = ties.tally[0].ties
            _faces(ties, solids.polygons, a, b, normal, source, slack)
            if ties.tally[0].ties > count:
                return
    if a.shape == SPHERE or b.shape != SPHERE:
        _skeleton_against_field(ties, solids.features, a, b, slack)
    if a.shape != SPHERE:
        _skeleton_against_field(ties, solids.features, b, a, slack)


@inlined
def _start(solid: Any) -> float:
    return dot(point(solid.was, 0), _SEARCH_AXIS) - _bound(solid)


@scalar
def touch_solids(ties: Ties, solids: Solids) -> None:
    """Sweep and prune among the rigid bodies. Their order changes little, so it is kept by insertion."""
    every, order = solids.all, solids.order
    for position in range(1, len(order)):
        index, at = order[position], position
        while at and (_start(every[order[at - 1]]), order[at - 1]) > (_start(every[index]), index):
            order[at], at = order[at - 1], at - 1
        order[at] = index
    for position in range(len(order)):
        index, rigid = order[position], every[order[position]]
        centre, bound = point(rigid.was, 0), _bound(rigid)
        for at in range(len(order), len(every)):
            collider = every[at]
            if collider.shape != NO_FIELD and meets(solids, index, collider, at):
                reach = bound + collider.skin + length(stored(collider.travel)) + swing(collider)
                if field(collider, centre)[0] < reach:
                    _touch(ties, solids, rigid, collider)
        for other in order[position + 1 :]:
            if _start(every[other]) > dot(centre, _SEARCH_AXIS) + bound:
                break
            a, b = min(index, other), max(index, other)
            near = length(minus(point(every[other].was, 0), centre)) < bound + _bound(every[other])
            if near and meets(solids, a, every[b], b):
                _touch(ties, solids, every[a], every[b])
