"""The last step of every substep: whatever the method has done, no pair passes through.

Each pair's straight paths are tested continuously. One that comes too near is pushed back. If a few rounds
of that leave any, their vertices join zones that move as one, which cannot change a distance within a zone
(after Provot 1997). Both keep momentum, so a body that falls as a whole is not slowed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from drapelab.solver.collision.broad_phase import Candidates, measure_at_rest, nearest_possible
from drapelab.solver.collision.closest import (
    NEVER,
    Point,
    Weights,
    along,
    closest,
    dot,
    first_touch,
    minus,
    point,
    quad,
    scaled,
    separation,
    weighted,
)
from drapelab.solver.simd.calls import Call, call_kernel
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.contact.pairs import apply_impulse, mobility

_PUSHING_ROUNDS = 12
_ALWAYS = 2**31 - 1  # a row in a zone moves in every round
_LAST_STAND = 1e-3  # share of its floor under which a pair may come no nearer at all


class Zones(NamedTuple):
    leaders: np.ndarray  # (n,) int32 a union–find forest; −1 outside any zone
    sums: np.ndarray  # (n, 4) mass times displacement, and mass
    moved: np.ndarray  # (n,) int32 the latest round that moved each row; only its pairs are judged again


@inlined
def _leader(leaders: Any, row: int) -> int:
    row = int64(row)
    if leaders[row] < 0:
        leaders[row] = row
    while leaders[row] != row:
        leaders[row] = leaders[leaders[row]]
        row = leaders[row]
    return row


@scalar
def _join(leaders: Any, x: Any, rows: Any) -> bool:
    """Whether the four were in different zones. A row that no force moves leads its zone."""
    joined = False
    for corner in range(1, 4):
        a, b = _leader(leaders, rows[0]), _leader(leaders, rows[corner])
        if a != b:
            joined = True
            leaders[b if x[a, 3] == 0 else a] = a if x[a, 3] == 0 else b
    return joined


@scalar
def _move_zones(zones: Zones, traits: Any, x: Any, before: Any) -> None:
    leaders, sums, _ = zones
    for row in range(len(x)):
        sums[row, 0] = sums[row, 1] = sums[row, 2] = sums[row, 3] = 0.0
    for row in range(len(x)):
        if leaders[row] >= 0 and x[row, 3] > 0:
            leader = _leader(leaders, row)
            sums[leader, 3] += 1 / x[row, 3]
            for axis in range(3):
                sums[leader, axis] += (x[row, axis] - before[row, axis]) / x[row, 3]
    for row in range(len(x)):
        if leaders[row] < 0 or x[row, 3] == 0:
            continue
        leader, start = _leader(leaders, row), point(before, row)
        frame = traits[leader].frame
        if x[leader, 3] > 0:
            end = along(start, point(sums, leader), 1 / sums[leader, 3])
        elif frame < 0:
            end = along(start, minus(point(x, leader), point(before, leader)), 1.0)
        else:  # carried by a collider, which may turn
            end = point(x, frame)
            for axis in range(frame + 1, frame + 4):
                old = minus(point(before, axis), point(before, frame))
                end = along(
                    end, minus(point(x, axis), point(x, frame)), dot(minus(start, point(before, frame)), old)
                )
        x[row, 0], x[row, 1], x[row, 2] = end


@scalar
def _too_near(pair: Any, x: Any, before: Any) -> tuple[bool, float, Point, Weights]:
    """Whether a pair's paths break its floor; and its distance at the start, and how it touches."""
    start = quad(before, pair.rows)
    distance, normal, weights = closest(pair.edges, start)
    later = separation(pair.edges, quad(x, pair.rows), normal)
    # Within a hair, rounding in the normal would make even a pair that is parting seem to touch.
    if min(distance, later) > pair.floor or later >= separation(pair.edges, start, normal) > 0:
        return False, distance, normal, weights
    give = 0.05 if distance > _LAST_STAND * pair.floor else 1e-6
    accept = min(pair.floor, (1 - give) * distance)
    time, normal, weights = first_touch(pair.edges, start, quad(x, pair.rows), (1 - give) * accept, accept)
    return time != NEVER and mobility(x, pair.rows, (1.0, 1.0, 1.0, 1.0)) > 0, distance, normal, weights


@inlined
def _push_apart(pair: Any, x: Any, before: Any, parting: float) -> None:
    still, distance, normal, weights = _too_near(pair, x, before)
    lacking = min(pair.reach, distance + parting) - dot(weighted(quad(x, pair.rows), weights), normal)
    movable = mobility(x, pair.rows, weights)
    if still and lacking > 0 and movable > 0:
        apply_impulse(x, x, pair.rows, weights, scaled(normal, lacking / movable))


@scalar
def guard_pairs(
    traits: Any, found: Candidates, zones: Zones, x: Any, before: Any, parting: float, refresh: Call
) -> None:
    tally, moved, rounds = found.tally[0], zones.moved, 0
    while True:
        call_kernel(refresh[0], refresh[1])
        if tally.fault:
            return
        # All are judged before any is moved, or the result would depend on which pairs happen to be listed.
        pairs, faults = found.pairs[tally.side, : tally.candidates], 0
        for pair in pairs:
            a, b, c, d = pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3]
            if rounds and max(max(moved[a], moved[b]), max(moved[c], moved[d])) < rounds:
                continue
            if nearest_possible(pair, found.stray, tally.age) <= pair.floor:
                measure_at_rest(pair, found.rest)
                if pair.floor > 0 and _too_near(pair, x, before)[0]:
                    pair.faulty, faults = True, faults + 1
        if not faults:
            break
        if rounds == 0:
            for row in range(len(x)):
                zones.leaders[row], moved[row] = -1, 0
        changed = pushing = rounds < _PUSHING_ROUNDS
        rounds += 1
        for pair in pairs:
            if pair.faulty:
                pair.faulty = False
                for row in pair.rows:
                    moved[row] = rounds if pushing else _ALWAYS
                if pushing:
                    _push_apart(pair, x, before, parting)
                else:
                    changed |= _join(zones.leaders, x, pair.rows)
        if not changed:
            break  # pinched between things that no force moves
        if not pushing:
            _move_zones(zones, traits, x, before)
    tally.age += 1
