"""Continuous collision detection (CCD). It ends every substep, so that no pair passes through.

Each candidate's straight paths are tested, and a pair that comes too near is pushed back. If any are left
after a few rounds of that, their vertices are merged into impact zones that move as one, which cannot change
a distance within a zone (after Provot 1997). Both steps conserve momentum, so a falling pile is not slowed.
"""

from typing import NamedTuple

import numpy as np
from numba import int64

from drapelab.solver.collision.broad_phase import BroadPhase, Candidate, apply_self_filter, least_distance
from drapelab.solver.collision.pairs import (
    NEVER,
    Weights,
    apply_impulse,
    closest,
    inverse_mass,
    quad,
    separation,
    time_of_impact,
)
from drapelab.solver.collision.surface_properties import SurfacePoint
from drapelab.solver.simd.algebra import Vec, combine, store, vec_at
from drapelab.solver.simd.calls import Call, call_kernel
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined, scalar

_IMPULSE_ROUNDS = 12  # After this many rounds of impulses, impact zones take over.
_EVERY_ROUND = 2**31 - 1  # As `ImpactZones.moved`, it marks a row of a zone, which moves in every round.
_NO_NEARER = 1e-3  # A pair within this share of its CCD distance may come no nearer at all.


class ImpactZones(NamedTuple):
    parents: np.ndarray  # (n,) int32 a union–find forest; −1 outside any zone
    sums: np.ndarray  # (n, 4) at each zone's root: mass times displacement, and mass
    moved: np.ndarray  # (n,) int32 the latest round that moved each row; only its pairs are tested again


@inlined
def find_root(parents: np.ndarray, row: int) -> int:
    row = int64(row)
    if parents[row] < 0:
        parents[row] = row
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = parents[row]
    return row


@scalar
def merge_zones(parents: np.ndarray, x: np.ndarray, rows: np.ndarray) -> bool:
    """Put four rows in one zone, with a kinematic row as its root if it has one.

    Returns whether that is new.
    """
    merged = False
    for corner in range(1, 4):
        a, b = find_root(parents, rows[0]), find_root(parents, rows[corner])
        if a != b:
            merged = True
            parents[b if x[a, 3] == 0 else a] = a if x[a, 3] == 0 else b
    return merged


@scalar
def move_zones(zones: ImpactZones, points: Records[SurfacePoint], x: np.ndarray, before: np.ndarray) -> None:
    """Give each zone's rows the mean displacement of the zone, or the motion of its kinematic root."""
    parents, sums, _ = zones
    for row in range(len(x)):
        sums[row, 0] = sums[row, 1] = sums[row, 2] = sums[row, 3] = 0.0
    for row in range(len(x)):
        if parents[row] >= 0 and x[row, 3] > 0:
            root = find_root(parents, row)
            sums[root, 3] += 1 / x[row, 3]
            for axis in range(3):
                sums[root, axis] += (x[row, axis] - before[row, axis]) / x[row, 3]
    for row in range(len(x)):
        if parents[row] < 0 or x[row, 3] == 0:
            continue
        root, start = find_root(parents, row), vec_at(before, row)
        frame = points[root].frame
        if x[root, 3] > 0:
            end = start + vec_at(sums, root) * (1 / sums[root, 3])
        elif frame < 0:
            end = start + (vec_at(x, root) - vec_at(before, root))
        else:  # The root moves with a collider, which may also rotate.
            end, arm = vec_at(x, frame), start - vec_at(before, frame)
            for tip in range(frame + 1, frame + 4):
                coordinate = arm @ (vec_at(before, tip) - vec_at(before, frame))
                end = end + (vec_at(x, tip) - vec_at(x, frame)) * coordinate
        store(x[row], end)


@scalar
def _comes_too_near(pair: Candidate, x: np.ndarray, before: np.ndarray) -> tuple[bool, float, Vec, Weights]:
    """Whether a pair's paths come within its CCD distance, with its first distance, normal and weights."""
    start = quad(before, pair.rows)
    distance, normal, weights = closest(pair.edges, start)
    later = separation(pair.edges, quad(x, pair.rows), normal)
    # A pair that is parting is left alone. When it is very close, rounding would make it seem to touch.
    if min(distance, later) > pair.ccd_distance or later >= separation(pair.edges, start, normal) > 0:
        return False, distance, normal, weights
    approach = 0.05 if distance > _NO_NEARER * pair.ccd_distance else 1e-6
    accept = min(pair.ccd_distance, (1 - approach) * distance)
    time, normal, weights = time_of_impact(
        pair.edges, start, quad(x, pair.rows), (1 - approach) * accept, accept
    )
    return time != NEVER and inverse_mass(x, pair.rows, (1.0, 1.0, 1.0, 1.0)) > 0, distance, normal, weights


@inlined
def _push_apart(pair: Candidate, x: np.ndarray, before: np.ndarray, extra: float) -> None:
    """Restore a pair's distance at the start of the substep, plus `extra`, up to its clearance."""
    too_near, distance, normal, weights = _comes_too_near(pair, x, before)
    lacking = min(pair.clearance, distance + extra) - combine(weights, quad(x, pair.rows)) @ normal
    w = inverse_mass(x, pair.rows, weights)
    if too_near and lacking > 0 and w > 0:
        apply_impulse(x, x, pair.rows, weights, normal * (lacking / w))


@scalar
def prevent_crossings(
    points: Records[SurfacePoint],
    broad: BroadPhase,
    zones: ImpactZones,
    x: np.ndarray,
    before: np.ndarray,
    extra: float,
    update_candidates: Call,
) -> None:
    status, moved, rounds = broad.status[0], zones.moved, 0
    while True:
        call_kernel(update_candidates[0], update_candidates[1])
        if status.fault:
            return
        # All pairs are tested before any is moved, or the result would depend on which ones are listed.
        pairs, violations = broad.lists[status.current, : status.candidates], 0
        for pair in pairs:
            a, b, c, d = pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3]
            if rounds and max(max(moved[a], moved[b]), max(moved[c], moved[d])) < rounds:
                continue
            if least_distance(pair, broad.deviation, status.age) <= pair.ccd_distance:
                apply_self_filter(pair, broad.filter_pose)
                if pair.ccd_distance > 0 and _comes_too_near(pair, x, before)[0]:
                    pair.is_violated, violations = True, violations + 1
        if not violations:
            break
        if rounds == 0:
            for row in range(len(x)):
                zones.parents[row], moved[row] = -1, 0
        changed = uses_impulses = rounds < _IMPULSE_ROUNDS
        rounds += 1
        for pair in pairs:
            if pair.is_violated:
                pair.is_violated = False
                for row in pair.rows:
                    moved[row] = rounds if uses_impulses else _EVERY_ROUND
                if uses_impulses:
                    _push_apart(pair, x, before, extra)
                else:
                    changed |= merge_zones(zones.parents, x, pair.rows)
        if not changed:
            break  # What is left is pinched between kinematic things, and cannot be helped.
        if not uses_impulses:
            move_zones(zones, points, x, before)
    status.age += 1
