"""The narrow phase: which candidates touch in this substep, when, and along which normal."""

from typing import NamedTuple

import numpy as np
from numba import uint32

from drapelab.solver.collision.broad_phase import BroadPhase, Candidate, apply_self_filter, least_distance
from drapelab.solver.collision.pairs import NEVER, Weights, quad, time_of_impact
from drapelab.solver.collision.simd_tests import LEAF, closest_in_lanes
from drapelab.solver.collision.surface_properties import SurfacePoint
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined


class PairLanes(NamedTuple):
    """Scratch space in which up to LEAF pairs are measured at once."""

    rows: np.ndarray  # (LEAF, 4) int32
    results: np.ndarray  # (8, LEAF) the distance, the normal and the weights of each


def pair_lanes() -> PairLanes:
    return PairLanes(np.zeros((LEAF, 4), np.int32), np.zeros((8, LEAF)))


@inlined
def select_near(broad: BroadPhase) -> int:
    """List the candidates that may touch in this substep in `broad.selection`, and return how many there are.

    An entry is twice the candidate's index, plus 1 if its two sides may pass through each other.
    """
    status, near, count = broad.status[0], broad.selection, uint32(0)
    pairs = broad.lists[status.current, : 0 if status.fault else status.candidates]
    for index in range(len(pairs)):
        nearest = least_distance(pairs[index], broad.deviation, status.age)
        near[count] = 2 * index + (nearest <= pairs[index].ccd_distance)
        count = uint32(count + (nearest <= pairs[index].contact_distance))
    return count


@inlined
def is_redundant(pair: Candidate, points: Records[SurfacePoint], weights: Weights) -> bool:
    """Whether two edges are closest at an end of one. A vertex–triangle pair already covers that contact."""
    first_end, second_end = weights[0] * weights[1] == 0, weights[2] * weights[3] == 0
    return pair.edges & (
        (first_end & points[pair.rows[3]].has_faces) | (second_end & points[pair.rows[0]].has_faces)
    )


@inlined
def _normal_and_weights(lanes: PairLanes, lane: int) -> tuple[Vec, Weights]:
    r = lanes.results
    return Vec(r[1, lane], r[2, lane], r[3, lane]), (r[4, lane], r[5, lane], r[6, lane], r[7, lane])


@inlined
def measure_next(
    lanes: PairLanes, broad: BroadPhase, near: np.ndarray, points: Records[SurfacePoint], x: np.ndarray
) -> tuple[int, int]:
    """Measure the first pairs of `near`: up to LEAF, of one kind.

    Returns how many, and a bit for each hit.
    """
    pairs = broad.lists[broad.status[0].current, :]
    edges, count, hits = pairs[near[0] >> 1].edges, 0, 0
    while count < min(LEAF, len(near)) and pairs[near[count] >> 1].edges == edges:
        apply_self_filter(pairs[near[count] >> 1], broad.filter_pose)
        for corner in range(4):
            lanes.rows[count, corner] = pairs[near[count] >> 1].rows[corner]
        count += 1
    if edges:  # The kind of pair must be a literal, because it selects the code that is traced.
        closest_in_lanes(True, x, lanes.rows, lanes.results)
    else:
        closest_in_lanes(False, x, lanes.rows, lanes.results)
    for lane in range(count):
        pair, weights = pairs[near[lane] >> 1], _normal_and_weights(lanes, lane)[1]
        touches = (lanes.results[0, lane] <= pair.contact_distance) & ~is_redundant(pair, points, weights)
        hits |= ((touches | near[lane] & 1) & (pair.clearance > 0)) << lane
    return count, hits


@inlined
def first_contact(
    lanes: PairLanes, lane: int, pair: Candidate, may_pass_through: bool, x: np.ndarray, before: np.ndarray
) -> tuple[float, Vec, Weights]:
    """When a measured pair begins to touch, or NEVER, with its normal and its weights.

    If the two may have passed through each other, the normal at the time of impact tells which side is which.
    """
    if may_pass_through:
        start, end = quad(before, pair.rows), quad(x, pair.rows)
        if time_of_impact(pair.edges, start, end, 0.9 * pair.ccd_distance, pair.ccd_distance)[0] != NEVER:
            return time_of_impact(pair.edges, start, end, pair.clearance, pair.contact_distance)
    normal, weights = _normal_and_weights(lanes, lane)
    return 0.0 if lanes.results[0, lane] <= pair.contact_distance else NEVER, normal, weights
