"""Ties under VBD: augmented Lagrangian forces, and a 6×6 block for each rigid body (Giles et al. 2025)."""

from typing import Any, NamedTuple

from drapelab.solver.collision.closest import along, dot, greater, lesser, minus, point, store, stored
from drapelab.solver.model.model import STANDARD_GRAVITY
from drapelab.solver.model.rigid import TURN
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.constraints import SLOTS, Ties, value, within_cone
from drapelab.solver.terms.rigid.dense import LARGEST, eliminate, substitute
from drapelab.solver.terms.rigid.joints import Joints, straighten
from drapelab.solver.terms.rigid.projection import press_blows

# The paper's β has units. Here a gain grows by a share of the error past a tolerance, both in units of g·h².
_RAMP, _TOLERANCE, _STEEPEST = 0.02, 0.5, 0.1
# A gain fades only well inside the tolerance. One that followed the load would lag it, and pump any sway.
_FADING, _CALM = 0.5, 0.1  # 1/s, and g·h²
_HIGHEST_AT_VERTICES = 10.0  # more locks a body to the cloth that it bounces on
_FULL_BURDEN = 2500.0  # times a tie's mass, for the highest gain; a chain of equals gains energy with it
_ALONE = 30.0  # the least gain of a tie that moves one body only, where stiffness cannot slow a neighbour
_HELD = 1  # a spare row of a body's velocities keeps the share of its weight that was last held up
_NEWTON_STEPS = 2  # of a block, whose contacts open, close and slip from one to the next


class Lists(NamedTuple):
    """The ties at each colour of vertices, and then at each rigid body. An entry is SLOTS·group + slot."""

    owners: Any  # (n,) int32 the list of each row, or −1
    heads: Any  # int32 an entry of each list, or −1
    following: Any  # (SLOTS·capacity,) int32


@scalar
def guess_rigids(ties: Ties, rigids: Any) -> None:
    for rigid in rigids:
        lift = -ties.v[rigid.row + _HELD, 0] * ties.law.h**2 * (ties.x[rigid.row, 3] > 0)
        store(ties.x[rigid.row], along(point(ties.x, rigid.row), stored(rigid.gravity), lift))


@scalar
def look_back_on_rigids(ties: Ties, rigids: Any) -> None:
    for rigid in rigids:
        gravity, lifted = stored(rigid.gravity), minus(point(rigid.target, 0), point(ties.x, rigid.row))
        share = dot(lifted, gravity) / (dot(gravity, gravity) * ties.law.h**2 + 1e-100)
        ties.v[rigid.row + _HELD, 0] = lesser(greater(share, 0.0), 1.0)


@scalar
def absorb_blows(ties: Ties, rigids: Any) -> None:
    """Project impacts out of the guess and the target alike. One sweep would lose momentum, and rebound."""
    contacts, x = ties.all[ties.tally[0].joints : ties.tally[0].ties], ties.x
    blows = 0
    for index, tie in enumerate(contacts):
        if contacts[index - index % 3].blow:
            tie.trial, tie.force, blows = tie.force, 0.0, blows + 1
    for sign in (-1.0, 1.0):
        for rigid in rigids[: len(rigids) * (blows > 0)]:
            for part in range(2):
                store(
                    rigid.target[part],
                    along(point(rigid.target, part), point(x, rigid.row + TURN * part), sign),
                )
        if sign < 0:
            press_blows(ties, x, ties.law.h**2)
    for index, tie in enumerate(contacts):
        if contacts[index - index % 3].blow:
            tie.absorbed, tie.force = tie.force, tie.trial


@scalar
def straighten_all(ties: Ties, solids: Any, joints: Joints) -> None:
    for joint in joints.all:
        straighten(ties, solids, joint, joints.measures)


@scalar
def list_ties(ties: Ties, lists: Lists) -> None:
    for owner in range(len(lists.heads)):
        lists.heads[owner] = -1
    first = 0
    while first < ties.tally[0].ties:
        tie, movers = ties.all[first], 0
        for slot in range(tie.count):
            owner, entry = lists.owners[tie.rows[slot]], SLOTS * first + slot
            if owner >= 0 and ties.x[tie.rows[slot], 3] > 0:
                lists.following[entry], lists.heads[owner], movers = lists.heads[owner], entry, movers + 1
        for member in ties.all[first : first + tie.size]:
            member.gain = greater(member.gain, _ALONE if movers == 1 else 1.0)
        first += tie.size


@inlined
def _stiffness(tie: Any, h: float) -> float:
    return tie.gain * tie.mass / (h * h)


@inlined
def _try_friction(ties: Any, first: int, x: Any, h: float, push: float) -> None:
    normal, a, b = ties[first], ties[first + 1], ties[first + 2]
    stiffness = normal.gain * lesser(a.mass, b.mass) / (h * h)
    along, across = a.force - stiffness * value(a, x), b.force - stiffness * value(b, x)
    kept = within_cone(along, across, normal.friction * push)
    a.trial, b.trial, a.stiffness, b.stiffness = (
        along * kept,
        across * kept,
        stiffness * kept,
        stiffness * kept,
    )


@scalar
def _try(ties: Any, first: int, is_contact: bool, x: Any, h: float, settled: bool) -> None:
    """A group's forces and stiffnesses now. Until its block has `settled`, friction goes by the last push."""
    leader = ties[first]
    for tie in ties[first : first + (1 if is_contact else leader.size)]:
        stiffness = lesser(_stiffness(tie, h), 1 / tie.compliance)
        wanted = (0.0 if tie.compliance > 0 else tie.force) - stiffness * value(tie, x)
        tie.trial = greater(wanted, 0.0) if is_contact else lesser(greater(wanted, tie.low), tie.high)
        tie.stiffness = stiffness if tie.trial == wanted else stiffness * tie.trial / wanted
    if is_contact:
        _try_friction(ties, first, x, h, leader.trial if settled else leader.force)


@inlined
def _foresee(normal: Any, gradient: Any, block: Any, x: Any, h: float) -> float:
    """The push that an open contact will have after its vertex's step, if that closes it."""
    squared, pull, firmness, field = 0.0, 0.0, 0.0, 3
    for row in range(3):
        squared, pull = squared + gradient[row] ** 2, pull + gradient[row] * block[row]
        for column in range(row + 1):
            firmness += gradient[row] * gradient[column] * block[field] * (1 if row == column else 2)
            field += 1
    normal.stiffness = stiffness = _stiffness(normal, h)
    normal.trial, give = normal.force - stiffness * value(normal, x), stiffness * squared / firmness
    return (normal.trial - give * pull) / (1 + give * squared)


@inlined
def _add_group(group: Any, slot: int, block: Any, caution: float) -> None:
    for tie in group:
        gradient, field = tie.gradients[slot], 3
        for row in range(3):
            block[row] += tie.trial * gradient[row]
            for column in range(row + 1):
                block[field] += caution * tie.stiffness * gradient[row] * gradient[column]
                field += 1


@scalar
def add_tie_blocks(ties: Ties, lists: Lists, colour: int, places: Any, blocks: Any, touched: Any) -> None:
    """First what acts now; then the contacts that the step would close, or the vertex would hop in and out.

    `places` starts with each row's group, counted within its colour, and its lane.
    """
    x, h = ties.x, ties.law.h
    for foreseeing in (False, True):
        entry = lists.heads[colour]
        while entry >= 0:
            (first, slot), entry = divmod(entry, SLOTS), lists.following[entry]
            leader, is_contact = ties.all[first], first >= ties.tally[0].joints
            group, lane = places[leader.rows[slot], 0], places[leader.rows[slot], 1]
            block = blocks[group, :, lane]
            if foreseeing != (is_contact and leader.force <= _stiffness(leader, h) * value(leader, x)):
                continue
            if foreseeing:
                push = _foresee(leader, leader.gradients[slot], block, x, h)
                if push <= 0:
                    continue
                _try_friction(ties.all, first, x, h, push)
            else:
                _try(ties.all, first, is_contact, x, h, True)
            touched[group, 0, lane] = greater(touched[group, 0, lane], 1.0 + is_contact)
            caution = 1.0 if is_contact or leader.solid else 2.0  # two joined vertices may move at once
            _add_group(ties.all[first : first + leader.size], slot, block, caution)


@inlined
def _sum_block(ties: Ties, lists: Lists, entry: int, system: Any, settled: bool) -> None:
    while entry >= 0:
        (first, slot), entry = divmod(entry, SLOTS), lists.following[entry]
        _try(ties.all, first, first >= ties.tally[0].joints, ties.x, ties.law.h, settled)
        for tie in ties.all[first : first + ties.all[first].size]:
            gradient = point(tie.gradients, slot) + point(tie.gradients, slot + 1)
            for row in range(6 if tie.stiffness else 0):
                system[row, LARGEST] += tie.trial * gradient[row]
                for column in range(6):
                    system[row, column] += tie.stiffness * gradient[row] * gradient[column]


@inlined
def _tension(ties: Ties, lists: Lists, entry: int) -> float:
    """The size of the forces in a body's joints, N."""
    total = 0.0
    while entry >= 0:
        first, entry = entry // SLOTS, lists.following[entry]
        for tie in ties.all[first : first + ties.all[first].size * (first < ties.tally[0].joints)]:
            total += abs(tie.force) / tie.lever
    return total


@inlined
def _solve_rigid(ties: Ties, lists: Lists, rigid: Any, entry: int, system: Any, settled: bool) -> None:
    """Ties are linear, so the block gains a geometric stiffness |f|·r, or a taut chain would zigzag."""
    x, turn = ties.x, point(ties.x, rigid.row + TURN)
    geometric = _tension(ties, lists, entry) * (rigid.arm + rigid.skin)
    for step in range(_NEWTON_STEPS if entry >= 0 else 1):
        for unknown in range(6):
            row, axis = rigid.row + TURN * (unknown // 3), unknown % 3
            inertia = 1 / (x[row, 3] * ties.law.h**2)
            extra = geometric * rigid.per_root_inertia[axis] ** 2 * (unknown > 2)
            for column in range(6):
                system[unknown, column] = (inertia + extra) * (column == unknown)
            system[unknown, LARGEST] = inertia * (rigid.target[unknown // 3, axis] - x[row, axis])
            system[unknown, LARGEST] += extra * (turn[axis] - x[row, axis])
        _sum_block(ties, lists, entry, system, settled or step > 0)
        eliminate(system, 6, 6)
        substitute(system, 6, 6)
        for unknown in range(6):
            x[rigid.row + TURN * (unknown // 3), unknown % 3] += system[unknown, LARGEST]


@scalar
def solve_rigids(ties: Ties, lists: Lists, rigids: Any, system: Any) -> None:
    """There and back. One way only, the sweep's error is not symmetric, and sets a tower swaying."""
    count = len(rigids)
    for visit in range(2 * count):
        index = min(visit, 2 * count - 1 - visit)
        if ties.x[rigids[index].row, 3] > 0:
            _solve_rigid(
                ties,
                lists,
                rigids[index],
                lists.heads[len(lists.heads) - count + index],
                system,
                visit >= count,
            )


@scalar
def update_ties(ties: Ties) -> None:
    """After a sweep, the multipliers take the forces."""
    first = 0
    while first < ties.tally[0].ties:
        size = ties.all[first].size
        _try(ties.all, first, first >= ties.tally[0].joints, ties.x, ties.law.h, True)
        for tie in ties.all[first : first + size]:
            tie.force = tie.trial
        first += size


@scalar
def stiffen_ties(ties: Ties) -> None:
    """What is left violated gets stiffer. A rise in every sweep would lock light bodies to heavy ones."""
    index, joints, h = 0, ties.tally[0].joints, ties.law.h
    while index < ties.tally[0].ties:
        tie = ties.all[index]
        holds = tie.low < tie.force < tie.high if index < joints else tie.force > 0
        error = holds * abs(value(tie, ties.x)) * tie.lever / (STANDARD_GRAVITY * h * h)
        growth = lesser(_RAMP * greater(error - _TOLERANCE, 0.0), _STEEPEST) - _FADING * h * (error < _CALM)
        highest = ties.law.highest_gain if index < joints or tie.solid else _HIGHEST_AT_VERTICES
        if index < joints and tie.compliance == 0:
            highest = greater(highest * lesser(tie.burden / (_FULL_BURDEN * tie.mass), 1.0), 1.0)
        tie.gain = lesser(tie.gain * (1 + growth), highest)
        index += 1 if index < joints else 3
