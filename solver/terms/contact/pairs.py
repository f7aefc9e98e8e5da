"""Contacts between surfaces, vertex–triangle and edge–edge: finding, projecting and bouncing them.

As everywhere in the solver, x[row, 3] is a row's inverse mass w.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from drapelab.solver.collision.broad_phase import CONTACTS_FULL, BroadPhase
from drapelab.solver.collision.narrow_phase import (
    PairLanes,
    first_contact,
    is_redundant,
    measure_next,
    pair_lanes,
    select_near,
)
from drapelab.solver.collision.pairs import NEVER, apply_impulse, inverse_mass, quad
from drapelab.solver.collision.surface_properties import SurfacePoint
from drapelab.solver.model.model import FRAME_ROWS
from drapelab.solver.simd.algebra import ZERO, Vec, combine, maximum, minimum, store, vec, vec_at
from drapelab.solver.simd.records import Record, Records, Triple
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact_law import (
    ContactPoint,
    augmented_reaction,
    is_sticking,
    rebound_speed,
    stabilise,
)
from drapelab.solver.terms.tuning import PairTuning


class PairContact(Record):
    rows: Annotated[np.ndarray, "4u4"]
    weights: Annotated[np.ndarray, "4f8"]  # β, so that Σ β x runs from the second primitive to the first
    normal: Triple
    anchor: Triple  # m: the value of Σ β x at which nothing has slipped
    distance: float  # m to keep along the normal, which is the clearance less the bias
    slop: float  # m of overlap that is tolerated for now, because the contact began with it
    mass: float  # kg: the effective mass 1/Σ w β², or less after mass splitting
    friction: float
    rebound_speed: float  # m/s
    normal_force: float  # N
    friction_force: Triple  # N
    edges: bool


class PairContacts(NamedTuple):
    """The contacts of this substep, and those of the substep before, which they are warm started from."""

    now: Records[PairContact]  # (capacity,)
    used: np.ndarray  # (1,) int64 how many of those are in use
    earlier: Records[PairContact]  # (capacity,)
    heads: np.ndarray  # (n,) int32 an earlier contact whose first row is this one, or −1
    following: np.ndarray  # (capacity,) int32 the next earlier contact with the same first row, or −1
    weight_sums: np.ndarray  # (n,) Σ |β| over the contacts at each row, while they are being found
    lanes: PairLanes

    @staticmethod
    def from_earlier(contacts: Records[PairContact], capacity: int, rows: int) -> "PairContacts":
        now, links = PairContact.zeros(capacity), (np.full(rows, -1, np.int32), np.zeros(capacity, np.int32))
        now[: len(contacts)], used = contacts, np.array([len(contacts)], np.int64)
        return PairContacts(now, used, PairContact.zeros(capacity), *links, np.zeros(rows), pair_lanes())


@inlined
def contact_point(contact: PairContact, x: np.ndarray) -> ContactPoint:
    w, normal = contact.weights, vec(contact.normal)
    apart = combine((w[0], w[1], w[2], w[3]), quad(x, contact.rows))
    slip = (apart - vec(contact.anchor)).perpendicular_to(normal)
    return ContactPoint(apart @ normal - contact.distance, normal, slip, contact.friction)


@inlined
def _surface_roll(point: SurfacePoint, x: np.ndarray, before: np.ndarray, normal: Vec) -> Vec:
    """The displacement Δθ × r n that a round collider's rotation gives its surface. Others have none."""
    rotation, origin = ZERO, point.frame
    if point.radius == 0:
        return ZERO
    for tip in range(origin + 1, origin + FRAME_ROWS):
        axis_before, axis_now = (
            vec_at(before, tip) - vec_at(before, origin),
            vec_at(x, tip) - vec_at(x, origin),
        )
        rotation = rotation + axis_before.cross(axis_now) * 0.5
    return rotation.cross(normal * point.radius)


@inlined
def _index_earlier(contacts: PairContacts) -> int:
    """Make the current contacts the earlier ones, chained by their first row. Returns how many there are."""
    for index in range(contacts.used[0]):
        row = contacts.now[index].rows[0]
        contacts.earlier[index] = contacts.now[index]
        contacts.following[index], contacts.heads[row] = contacts.heads[row], index
    count, contacts.used[0] = contacts.used[0], 0
    return count


@inlined
def _clear_rows(contacts: PairContacts, earlier_count: int) -> None:
    """Empty `heads` and `weight_sums` for the next substep, without a pass over the rows in no contact."""
    for old in contacts.earlier[:earlier_count]:
        contacts.heads[old.rows[0]] = -1
    for contact in contacts.now[: contacts.used[0]]:
        for corner in range(4):
            contacts.weight_sums[contact.rows[corner]] = 0.0


@inlined
def _warm_start(
    contacts: PairContacts,
    contact: PairContact,
    before: np.ndarray,
    tuning: PairTuning,
    max_acceleration: float,
) -> None:
    """Take over the slop, the forces and the anchor of the same pair's earlier contact, if it had one."""
    index, rows = contacts.heads[contact.rows[0]], contact.rows
    while index >= 0:
        old, index = contacts.earlier[index], contacts.following[index]
        if (old.rows[1], old.rows[2], old.rows[3], old.edges) != (rows[1], rows[2], rows[3], contact.edges):
            continue
        contact.slop = old.slop
        if tuning.warm_start:
            # The force of an impact is no guide to the next substep, so it is capped.
            contact.normal_force = tuning.warm_start * minimum(old.normal_force, old.mass * max_acceleration)
            store(contact.friction_force, vec(old.friction_force).perpendicular_to(vec(contact.normal)))
        if tuning.keeps_anchors and is_sticking(vec(old.friction_force), old.friction, old.normal_force):
            store(contact.anchor, vec(contact.anchor) - contact_point(old, before).slip)
        return


@inlined
def _split_masses(contacts: PairContacts, x: np.ndarray, tuning: PairTuning) -> None:
    """Mass splitting (Tonge, Benevolenski and Voroshilov 2012). In a pile, a vertex has a dozen contacts."""
    for contact in contacts.now[: contacts.used[0]]:
        split_inverse_mass = 0.0
        for corner in range(4):
            row = contact.rows[corner]
            split_inverse_mass += x[row, 3] * abs(contact.weights[corner]) * contacts.weight_sums[row]
        contact.mass = minimum(contact.mass, tuning.mass_splitting / split_inverse_mass)
        if len(tuning.mass_scale):
            contact.mass *= minimum(tuning.mass_scale[contact.rows[0]], tuning.mass_scale[contact.rows[3]])


@scalar
def find_contacts(
    points: Records[SurfacePoint],
    broad: BroadPhase,
    contacts: PairContacts,
    x: np.ndarray,
    before: np.ndarray,
    v: np.ndarray,
    h: float,
    restitution_threshold: float,
    tuning: PairTuning,
) -> None:
    """Run the narrow phase on the candidates, and make a contact of each one that touches in this substep."""
    earlier_count = _index_earlier(contacts)
    pairs, near = broad.lists[broad.status[0].current, :], broad.selection[: select_near(broad)]
    # An entry of `near` is 2·candidate + may_cross. Entries are measured a batch at a time, from `first` on,
    # and `hits` has a bit for each one of the batch that is still to be made a contact.
    count, first, measured, hits = 0, 0, 0, 0
    while hits or first + measured < len(near):
        if not hits:
            first += measured
            measured, hits = measure_next(contacts.lanes, broad, near[first:], points, x)
            continue
        lane, hits = trailing_zeros(hits), hits & hits - 1
        pair = pairs[near[first + lane] >> 1]
        time, normal, weights = first_contact(contacts.lanes, lane, pair, near[first + lane] & 1, x, before)
        a, b, w = points[pair.rows[0]], points[pair.rows[3]], inverse_mass(x, pair.rows, weights)
        if time == NEVER or w == 0 or is_redundant(pair, points, weights):
            continue
        if count == len(contacts.now):
            broad.status[0].fault = CONTACTS_FULL
            return

        contact, count = contacts.now[count], count + 1
        for corner in range(4):
            contact.rows[corner], contact.weights[corner] = pair.rows[corner], weights[corner]
            contacts.weight_sums[pair.rows[corner]] += abs(weights[corner])
        contact.edges, contact.mass, contact.friction = pair.edges, 1 / w, a.sqrt_friction * b.sqrt_friction
        contact.normal_force, contact.slop = 0.0, np.inf
        store(contact.normal, normal)
        store(contact.friction_force, ZERO)

        at_impact = combine(weights, quad(before, pair.rows))
        at_impact = at_impact + (combine(weights, quad(x, pair.rows)) - at_impact) * time
        store(
            contact.anchor,
            at_impact + (_surface_roll(a, x, before, normal) + _surface_roll(b, x, before, normal)),
        )
        _warm_start(contacts, contact, before, tuning, pair.clearance / (h * h))
        overlap = maximum(pair.clearance - at_impact @ normal, 0.0)
        contact.slop, bias = stabilise(overlap, contact.slop, tuning.separation_speed * h, tuning.alpha)
        contact.distance, contact.rebound_speed = pair.clearance - bias, 0.0
        if a.restitution or b.restitution:
            approach = -(combine(weights, quad(v, pair.rows)) @ normal)
            contact.rebound_speed = rebound_speed(
                a.restitution, b.restitution, approach, restitution_threshold
            )
    contacts.used[0] = count
    _split_masses(contacts, x, tuning)
    _clear_rows(contacts, earlier_count)


@scalar
def project_contacts(contacts: Records[PairContact], used: np.ndarray, x: np.ndarray, h: float) -> None:
    """One Gauss–Seidel sweep over the contacts."""
    for index in range(used[0]):
        contact = contacts[index]
        at, normal, friction = contact_point(contact, x), contact.normal_force, vec(contact.friction_force)
        new_normal, new_friction, _ = augmented_reaction(at, normal, friction, contact.mass / (h * h))
        if new_normal > 0 or normal > 0:
            change = new_friction - friction + at.normal * (new_normal - normal)
            apply_impulse(x, x, contact.rows, contact.weights, change * (h * h))
            contact.normal_force = new_normal
            store(contact.friction_force, new_friction)


@scalar
def bounce_contacts(contacts: Records[PairContact], used: np.ndarray, x: np.ndarray, v: np.ndarray) -> None:
    """Apply restitution to the contacts that have a normal force."""
    for index in range(used[0]):
        contact = contacts[index]
        if contact.rebound_speed > 0 and contact.normal_force > 0:
            w, normal = contact.weights, vec(contact.normal)
            deficit = (
                contact.rebound_speed - combine((w[0], w[1], w[2], w[3]), quad(v, contact.rows)) @ normal
            )
            apply_impulse(
                v, x, contact.rows, w, normal * max(deficit / inverse_mass(x, contact.rows, w), 0.0)
            )
