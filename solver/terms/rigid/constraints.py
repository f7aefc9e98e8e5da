"""A tie is one constraint C = offset + Σ g·x over a few rows, with bounds on its force.

A contact is a group of three: its normal and two tangents. A joint is a group of up to nine. A tie's key
comes from names, so what it remembers outlives a change of the scene.
"""

import hashlib
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from drapelab.solver.collision.closest import Point, cross, dot, greater, length, lesser, point, scaled, store
from drapelab.solver.model.state import TIE_MEMORY
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact.fields import ESCAPE_SPEED, STUCK

SLOTS = 5  # a triangle and a rigid body
TIE = np.dtype(
    [
        ("key", "u8"),
        ("size", "i4"),  # of its group
        ("count", "i4"),  # of its rows, which the whole group shares
        ("rows", "u4", SLOTS),
        ("solid", "?"),  # whether a contact has no deformable side, or a joint has one that is not a vertex
        ("blow", "?"),  # whether it is a contact between solids that closes fast
        ("gradients", "f8", (SLOTS, 3)),
        ("offset", "f8"),
        ("drift", "f8"),  # what colliders add to C over the substep
        ("forgiven", "f8"),  # what has been taken off C: an error left for later, or damping's share
        ("allowance", "f8"),  # of the error that it was born with, what it has yet to undo
        ("lever", "f8"),  # m for a unit of C
        ("compliance", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("force", "f8"),  # along the gradients
        ("mass", "f8"),  # 1/Σ w|g|²
        ("gain", "f8"),  # VBD's stiffness, in mass/h²
        (
            "burden",
            "f8",
        ),  # kg: the heaviest body in a joint's chain of rigid bodies; infinite in other joints
        ("absorbed", "f8"),  # N of a blow that VBD has taken out beforehand
        ("trial", "f8"),  # VBD's force at the current positions
        ("stiffness", "f8"),  # and its slope
        ("friction", "f8"),
        ("rebound", "f8"),  # m/s at which to part
        ("direction", "f8", 3),  # of a contact's tie
        ("point", "f8", 3),  # of a contact
    ],
    align=True,
)
TALLY = np.dtype([(name, "i8") for name in ("joints", "ties", "remembered", "buckets", "full")])
_SKEW = 0.6, 0.48, 0.64  # tangents are taken across it, so that they change smoothly on any usual face
_BLOW = 0.2  # m/s


class TieLaw(NamedTuple):
    """How a method treats ties. docs/rigid.md has the reasons."""

    h: float
    slowest_bounce: float = 0.0
    forgiving: float = 0.0  # share of a hard tie's error that a substep leaves for later
    memory: float = 0.0  # share of its force that a hard tie keeps
    highest_gain: float = 1.0
    softening: float = 1.0  # of compliances
    accumulates: bool = True  # whether a compliant tie counts the force of earlier sweeps, as XPBD's does


class Ties(NamedTuple):
    all: np.ndarray  # (capacity,) TIE: the joints', then the contacts'. The last three take any overflow.
    tally: np.ndarray  # (1,) TALLY
    memory: np.ndarray  # (capacity,) TIE_MEMORY of the substep before
    buckets: np.ndarray  # (capacity,) int32 a memory with each hash, or −1
    following: np.ndarray  # (capacity,) int32 the next with that hash
    heft: np.ndarray  # (n,) how many times heavier each row seems to the method
    x: np.ndarray
    v: np.ndarray
    before: np.ndarray
    law: TieLaw


def storage(capacity: int) -> tuple[np.ndarray, ...]:
    """The first five of `Ties`."""
    links = np.zeros((2, capacity), np.int32)
    return np.zeros(capacity, TIE), np.zeros(1, TALLY), np.zeros(capacity, TIE_MEMORY), *links


def key_of(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())


@inlined
def mixed(key: int, other: int) -> int:
    product = (uint64(key) ^ uint64(key) >> uint64(29)) * uint64(0x2545F4914F6CDD1D)
    return product + uint64(other)


@inlined
def _bucket(key: int, tally: Any) -> int:
    return (mixed(key, 0) >> uint64(33)) * uint64(tally.buckets) >> uint64(31)


@inlined
def index_memory(ties: Ties) -> None:
    tally = ties.tally[0]
    tally.buckets = max(tally.remembered, 1)
    for bucket in range(tally.buckets):
        ties.buckets[bucket] = -1
    for index in range(tally.remembered):
        bucket = _bucket(ties.memory[index].key, tally)
        ties.following[index], ties.buckets[bucket] = ties.buckets[bucket], index


@inlined
def recall(ties: Ties, key: int) -> int:
    """The index of its memory, or −1."""
    index = ties.buckets[_bucket(key, ties.tally[0])]
    while index >= 0 and ties.memory[index].key != key:
        index = ties.following[index]
    return index


@inlined
def slope(tie: Any, rows: Any) -> float:
    """Σ g·rows"""
    total = 0.0
    for slot in range(tie.count):
        total += dot(point(tie.gradients, slot), point(rows, tie.rows[slot]))
    return total


@inlined
def value(tie: Any, x: Any) -> float:
    return tie.offset + slope(tie, x)


@inlined
def coupling(tie: Any, other: Any, x: Any) -> float:
    total = 0.0
    for slot in range(tie.count):
        total += x[tie.rows[slot], 3] * dot(point(tie.gradients, slot), point(other.gradients, slot))
    return total


@inlined
def push(tie: Any, target: Any, x: Any, impulse: float) -> None:
    for slot in range(tie.count):
        row = tie.rows[slot]
        for axis in range(3):
            target[row, axis] += tie.gradients[slot, axis] * (impulse * x[row, 3])


@inlined
def add_row(tie: Any, row: int, gradient: Point) -> None:
    tie.rows[tie.count] = row
    store(tie.gradients[tie.count], gradient)
    tie.count += 1


@inlined
def weigh(tie: Any, x: Any, heft: Any) -> None:
    """A tie that can move nothing has no mass."""
    mobility = 0.0
    for slot in range(tie.count):
        gradient = point(tie.gradients, slot)
        mobility += x[tie.rows[slot], 3] / heft[tie.rows[slot]] * dot(gradient, gradient)
    tie.mass = 1 / mobility if mobility > 0 else 0.0


@inlined
def inherit(ties: Ties, tie: Any, old: int, error: float) -> None:
    """Take over from a memory. `error` is C at the start, where that is a violation."""
    law, size = ties.law, abs(error)
    tie.force, tie.gain, tie.allowance = 0.0, 1.0, size
    if old >= 0:
        memory = ties.memory[old]
        tie.force, tie.gain = law.memory * memory.force, memory.gain
        tie.allowance = lesser(size, memory.allowance)
    tie.allowance = greater(tie.allowance - ESCAPE_SPEED * law.h / tie.lever, 0.0)
    tie.forgiven = np.copysign(greater(tie.allowance, law.forgiving * size), error)


@inlined
def open_contact(ties: Ties, key: int, at: Point, normal: Point, solid: bool) -> int:
    """Returns its first tie, to add both sides to and then to close."""
    tally = ties.tally[0]
    first = tally.ties
    if first + 6 > len(ties.all):
        tally.full = 1
    else:
        tally.ties += 3
    tangent = cross(normal, _SKEW)
    tangent = scaled(tangent, 1 / (length(tangent) + 1e-100))
    for index, direction in enumerate((normal, tangent, cross(normal, tangent))):
        tie = ties.all[first + index]
        tie.key, tie.size, tie.count, tie.solid = key, 3, 0, solid
        tie.drift, tie.lever, tie.compliance, tie.absorbed = 0.0, 1.0, 0.0, 0.0
        store(tie.direction, direction)
    store(ties.all[first].point, at)
    return first


@scalar
def close_contact(ties: Ties, first: int, gap: float, friction: float, restitution: float) -> None:
    """`gap` is at the start of the substep."""
    law, old, normal = ties.law, recall(ties, ties.all[first].key), ties.all[first]
    inherit(ties, normal, old, lesser(gap, 0.0))
    for index in range(3):
        tie, start = ties.all[first + index], gap
        if index:  # a contact that sticks makes up for its slip
            start = ties.memory[old + index].allowance if old >= 0 else 0.0
            tie.force = law.memory * ties.memory[old + index].force if old >= 0 else 0.0
            tie.forgiven = law.forgiving * start
        tie.offset = start - tie.forgiven + tie.drift - slope(tie, ties.before)
        weigh(tie, ties.x, ties.heft)
    approach = -slope(normal, ties.v) - normal.drift / law.h
    normal.friction, normal.blow = friction, normal.solid and approach > _BLOW
    normal.rebound = restitution * approach if approach > law.slowest_bounce else 0.0


@inlined
def within_cone(a: float, b: float, limit: float) -> float:
    """The share of a tangential force that Coulomb's law lets through."""
    return lesser(limit / (np.sqrt(a * a + b * b) + 1e-100), 1.0)


@inlined
def note_slips(ties: Ties) -> None:
    for first in range(ties.tally[0].joints, ties.tally[0].ties, 3):
        normal, a, b = ties.all[first], ties.all[first + 1], ties.all[first + 2]
        stuck = (
            normal.force > 0 and within_cone(a.force, b.force, STUCK * normal.friction * normal.force) == 1
        )
        a.allowance = (value(a, ties.x) + a.forgiven) * stuck
        b.allowance = (value(b, ties.x) + b.forgiven) * stuck


@inlined
def remember(ties: Ties) -> None:
    tally = ties.tally[0]
    tally.remembered = tally.ties
    for index in range(tally.ties):
        tie, memory = ties.all[index], ties.memory[index]
        memory.key, memory.force, memory.gain, memory.allowance = tie.key, tie.force, tie.gain, tie.allowance
        if index >= tally.joints and ties.all[index - (index - tally.joints) % 3].blow:
            memory.force = tie.trial  # a blow is no guide to the next substep
        if index >= tally.joints and (index - tally.joints) % 3:
            memory.key = mixed(tie.key, 0)  # a tangent is found by way of its normal
