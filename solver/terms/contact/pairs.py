"""The contacts of a substep, taken from the candidates, and how PBD and XPBD resolve them."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32
from numba.cpython.unsafe.numbers import trailing_zeros

from drapelab.solver.collision.broad_phase import CONTACTS_FULL, Candidates, measure_at_rest, nearest_possible
from drapelab.solver.collision.closest import (
    NEVER,
    Point,
    Weights,
    along,
    cross,
    dot,
    first_touch,
    greater,
    length,
    lesser,
    minus,
    point,
    quad,
    scaled,
    store,
    stored,
    weighted,
)
from drapelab.solver.collision.narrow_phase import LEAF, measure_lanes
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact.fields import STUCK

CONTACT = np.dtype(
    [
        ("rows", "u4", 4),
        ("weights", "f8", 4),
        ("normal", "f8", 3),
        ("start", "f8", 3),  # m: the weighted sum at which nothing has slipped
        ("distance", "f8"),  # m to keep along the normal
        ("allowance", "f8"),  # m of the overlap that it began with, and has yet to undo
        ("mass", "f8"),  # kg: 1/Σ w β², or less in a crowd
        ("friction", "f8"),
        ("rebound", "f8"),  # m/s at which to part
        ("push", "f8"),  # N along the normal
        ("hold", "f8", 3),  # N of friction
        ("edges", "?"),
    ],
    align=True,
)
PARTING_SPEED = 0.2  # m/s: the fastest that surfaces that start too close are pushed apart


class Contacts(NamedTuple):
    now: np.ndarray  # (capacity,) CONTACT
    earlier: np.ndarray  # (capacity,) CONTACT, of the substep before
    first: np.ndarray  # (n,) int32 an earlier contact that starts at each row, or −1
    following: np.ndarray  # (capacity,) int32 another that starts at the same row, or −1
    crowd: np.ndarray  # (n,) Σ |β| over the contacts at each row
    measured_rows: np.ndarray  # (LEAF, 4) int32 the pairs in hand
    measured: np.ndarray  # (8, LEAF) their distances, normals and weights


class Softness(NamedTuple):
    """How a method keeps a pile calm at one sweep a substep. docs/contact.md has the reasons."""

    forgiving: float = 0.0  # share of an overlap that a substep leaves for later
    sharing: float = 1.0  # the contacts at a vertex may take on, together, this many times its mass
    memory: float = 0.0  # share of its push that a contact keeps, with its hold, for the next substep
    anchored: bool = False  # whether a contact that sticks makes up for its slip in the next substep
    parting: float = PARTING_SPEED
    heft: np.ndarray = np.zeros(0)  # (n,) if given, how many times heavier each row seems to the method


@inlined
def mobility(x: Any, rows: Any, weights: Any) -> float:
    """Σ w β². Beside a pin the free corners would have to move without bound, so it has a floor."""
    exact, most = 0.0, 0.0
    for corner in range(4):
        exact += x[rows[corner], 3] * weights[corner] * weights[corner]
        most = greater(most, x[rows[corner], 3] * abs(weights[corner]))
    return greater(exact, 0.1 * most)


@inlined
def apply_impulse(target: Any, x: Any, rows: Any, weights: Any, impulse: Point) -> None:
    for corner in range(4):
        share = x[rows[corner], 3] * weights[corner]
        for axis in range(3):
            target[rows[corner], axis] += impulse[axis] * share


@inlined
def _rolled(own: Any, x: Any, before: Any, normal: Point) -> Point:
    """How far a collider's surface has turned past its skeleton, on the side that `normal` points to."""
    turn, frame = (0.0, 0.0, 0.0), own.frame
    for axis in range(1, 4 if own.skin > 0 else 1):
        now = minus(point(x, frame + axis), point(x, frame))
        turn = along(turn, cross(minus(point(before, frame + axis), point(before, frame)), now), 0.5)
    return cross(turn, scaled(normal, own.skin))


@inlined
def _list_near(found: Candidates, near: Any) -> int:
    """The candidates that may touch in this substep: twice the index, plus 1 if it may pass through."""
    tally, count = found.tally[0], uint32(0)
    pairs = found.pairs[tally.side, : 0 if tally.fault else tally.candidates]
    for index in range(len(pairs)):
        nearest = nearest_possible(pairs[index], found.stray, tally.age)
        near[count] = 2 * index + (nearest <= pairs[index].floor)
        count = uint32(count + (nearest <= pairs[index].halo))
    return count


@inlined
def _is_redundant(pair: Any, traits: Any, weights: Weights) -> bool:
    """The end of an edge is a vertex, which meets the triangles round the other edge anyway."""
    first_end, second_end = weights[0] * weights[1] == 0, weights[2] * weights[3] == 0
    return pair.edges & (
        (first_end & traits[pair.rows[3]].has_faces) | (second_end & traits[pair.rows[0]].has_faces)
    )


@inlined
def _measured(contacts: Contacts, lane: int) -> tuple[Point, Weights]:
    m = contacts.measured
    return (m[1, lane], m[2, lane], m[3, lane]), (m[4, lane], m[5, lane], m[6, lane], m[7, lane])


@inlined
def _measure(contacts: Contacts, pairs: Any, near: Any, traits: Any, rest: Any, x: Any) -> tuple[int, int]:
    """Take up to a lane's worth of pairs of one kind. Returns how many, and a bit for each that may touch."""
    edges, count, bits = pairs[near[0] >> 1].edges, 0, 0
    while count < min(LEAF, len(near)) and pairs[near[count] >> 1].edges == edges:
        measure_at_rest(pairs[near[count] >> 1], rest)
        for corner in range(4):
            contacts.measured_rows[count, corner] = pairs[near[count] >> 1].rows[corner]
        count += 1
    if edges:
        measure_lanes(True, x, contacts.measured_rows, contacts.measured)
    else:
        measure_lanes(False, x, contacts.measured_rows, contacts.measured)
    for lane in range(count):
        pair, weights = pairs[near[lane] >> 1], _measured(contacts, lane)[1]
        touches = (contacts.measured[0, lane] <= pair.halo) & ~_is_redundant(pair, traits, weights)
        bits |= ((touches | near[lane] & 1) & (pair.reach > 0)) << lane
    return count, bits


@inlined
def _touch(
    contacts: Contacts, lane: int, pair: Any, swept: bool, x: Any, before: Any
) -> tuple[float, Point, Weights]:
    """When a candidate begins to touch. Where it may have passed through, its first touch gives the side."""
    if swept:
        start, end = quad(before, pair.rows), quad(x, pair.rows)
        if first_touch(pair.edges, start, end, 0.9 * pair.floor, pair.floor)[0] != NEVER:
            return first_touch(pair.edges, start, end, pair.reach, pair.halo)
    normal, weights = _measured(contacts, lane)
    return 0.0 if contacts.measured[0, lane] <= pair.halo else NEVER, normal, weights


@inlined
def _remember(contacts: Contacts, count: int) -> None:
    for row in range(len(contacts.first)):
        contacts.first[row], contacts.crowd[row] = -1, 0.0
    for index in range(count):
        row = contacts.now[index].rows[0]
        contacts.earlier[index] = contacts.now[index]
        contacts.following[index], contacts.first[row] = contacts.first[row], index


@inlined
def _recall(
    contacts: Contacts, contact: Any, before: Any, soft: Softness, reach_per_h_squared: float
) -> None:
    """Take over from the same pair's contact in the substep before, if it had one."""
    index, rows, normal = contacts.first[contact.rows[0]], contact.rows, stored(contact.normal)
    while index >= 0:
        old, index = contacts.earlier[index], contacts.following[index]
        if (old.rows[1], old.rows[2], old.rows[3], old.edges) != (rows[1], rows[2], rows[3], contact.edges):
            continue
        hold = stored(old.hold)
        contact.allowance = lesser(contact.allowance, old.allowance)
        if soft.memory:
            # A blow is no guide to the next substep, so keep no more than would move it by its reach.
            contact.push = soft.memory * lesser(old.push, old.mass * reach_per_h_squared)
            store(contact.hold, along(hold, normal, -dot(hold, normal)))
        if soft.anchored and length(hold) < STUCK * old.friction * old.push:
            store(contact.start, minus(stored(contact.start), gap_and_slip(old, before)[1]))
        return


@inlined
def _share_masses(contacts: Contacts, count: int, x: Any, soft: Softness) -> None:
    """Mass splitting (Tonge, Benevolenski and Voroshilov 2012): a vertex is in a dozen contacts in a pile."""
    for contact in contacts.now[:count]:
        crowded = 0.0
        for corner in range(4):
            row = contact.rows[corner]
            crowded += x[row, 3] * abs(contact.weights[corner]) * contacts.crowd[row]
        contact.mass = lesser(contact.mass, soft.sharing / crowded)
        if len(soft.heft):
            contact.mass *= lesser(soft.heft[contact.rows[0]], soft.heft[contact.rows[3]])


@scalar
def find_contacts(
    traits: Any,
    found: Candidates,
    contacts: Contacts,
    x: Any,
    before: Any,
    v: Any,
    h: float,
    slowest_bounce: float,
    soft: Softness,
) -> None:
    tally, count = found.tally[0], 0
    _remember(contacts, tally.contacts)
    tally.contacts = 0
    pairs, near = found.pairs[tally.side], found.near[: _list_near(found, found.near)]
    first, taken, bits = 0, 0, 0
    while bits or first + taken < len(near):
        if not bits:
            first += taken
            taken, bits = _measure(contacts, pairs, near[first:], traits, found.rest, x)
            continue
        lane, bits = trailing_zeros(bits), bits & bits - 1
        pair = pairs[near[first + lane] >> 1]
        time, normal, weights = _touch(contacts, lane, pair, near[first + lane] & 1, x, before)
        a, b, movable = traits[pair.rows[0]], traits[pair.rows[3]], mobility(x, pair.rows, weights)
        if time == NEVER or movable == 0 or _is_redundant(pair, traits, weights):
            continue
        if count == len(contacts.now):
            tally.fault = CONTACTS_FULL
            return

        contact, count = contacts.now[count], count + 1
        for corner in range(4):
            contact.rows[corner], contact.weights[corner] = pair.rows[corner], weights[corner]
            contacts.crowd[pair.rows[corner]] += abs(weights[corner])
        contact.edges, contact.mass, contact.push = pair.edges, 1 / movable, 0.0
        contact.friction = a.root_friction * b.root_friction
        store(contact.normal, normal)
        store(contact.hold, (0.0, 0.0, 0.0))

        start = weighted(quad(before, pair.rows), weights)
        start = along(start, minus(weighted(quad(x, pair.rows), weights), start), time)
        rolled = along(_rolled(a, x, before, normal), _rolled(b, x, before, normal), 1.0)
        store(contact.start, along(start, rolled, 1.0))
        overlap = contact.allowance = greater(pair.reach - dot(start, normal), 0.0)
        _recall(contacts, contact, before, soft, pair.reach / (h * h))
        contact.allowance = greater(contact.allowance - soft.parting * h, 0.0)
        contact.distance = pair.reach - greater(contact.allowance, overlap * soft.forgiving)

        contact.rebound = greater(a.restitution, b.restitution)
        if contact.rebound:
            approach = -dot(weighted(quad(v, pair.rows), weights), normal)
            contact.rebound *= approach if approach > slowest_bounce else 0.0
    _share_masses(contacts, count, x, soft)
    tally.contacts = count


@inlined
def gap_and_slip(contact: Any, x: Any) -> tuple[float, Point]:
    normal, apart = stored(contact.normal), weighted(quad(x, contact.rows), contact.weights)
    moved = minus(apart, stored(contact.start))
    return dot(apart, normal) - contact.distance, along(moved, normal, -dot(moved, normal))


@inlined
def reaction(contact: Any, x: Any, stiffness: float) -> tuple[float, Point, float]:
    """The push and the hold, grown by a stiffness times the gap and the slip, and kept in Coulomb's cone.

    The last value is the share of the hold that the cone lets through.
    """
    gap, slip = gap_and_slip(contact, x)
    push = greater(contact.push - stiffness * gap, 0.0)
    hold = along(stored(contact.hold), slip, -stiffness)
    kept = lesser(contact.friction * push / (length(hold) + 1e-100), 1.0)
    return push, scaled(hold, kept), kept


@scalar
def project_contacts(contacts: Any, tally: Any, x: Any, h: float) -> None:
    """One Gauss–Seidel sweep. A stiffness of m/h² closes a gap, and undoes a slip, exactly."""
    for index in range(tally[0].contacts):
        contact = contacts[index]
        push, hold, _ = reaction(contact, x, contact.mass / (h * h))
        if push > 0 or contact.push > 0:
            change = along(minus(hold, stored(contact.hold)), stored(contact.normal), push - contact.push)
            apply_impulse(x, x, contact.rows, contact.weights, scaled(change, h * h))
            contact.push = push
            store(contact.hold, hold)


@scalar
def bounce_contacts(contacts: Any, tally: Any, x: Any, v: Any) -> None:
    for index in range(tally[0].contacts):
        contact = contacts[index]
        if contact.rebound > 0 and contact.push > 0:
            normal = stored(contact.normal)
            lacking = contact.rebound - dot(weighted(quad(v, contact.rows), contact.weights), normal)
            lacking /= mobility(x, contact.rows, contact.weights)
            apply_impulse(v, x, contact.rows, contact.weights, scaled(normal, max(lacking, 0.0)))
