"""The broad phase: a list of the candidate pairs that could touch soon, kept from substep to substep.

Every vertex is predicted to keep its velocity for a window of substeps, so that bodies that fall together
cost nothing. A vertex that deviates from its predicted path gets a new one, and only its own pairs are
searched for again. Parts that are far from all others are not tracked at all. The list only ever saves work:
no result depends on when it was made.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import float64, int64, uint32
from numba.cpython.unsafe.numbers import trailing_zeros

from drapelab.solver.collision.bvh import (
    BATCH,
    CONTACT_TRAVERSALS,
    COUNT,
    EDGES,
    FIRST,
    SKIP,
    TRAVERSALS,
    VERTICES,
    Bvh,
    hit_separations,
    load_leaf,
    next_leaf,
    query_batch,
    refit_part,
    traversal_roots,
)
from drapelab.solver.collision.intersections import Exemptions, has_crossed, is_exempt
from drapelab.solver.collision.pairs import closest, quad
from drapelab.solver.collision.parts import Part, PartTree, empty_box, find_partners, fit_tree
from drapelab.solver.collision.proximity import RENEWAL, Proximity, mark_near, predicted_step
from drapelab.solver.collision.simd_tests import LEAF
from drapelab.solver.collision.surface_properties import SPECULATIVE, SurfacePoint
from drapelab.solver.collision.swept_boxes import unite
from drapelab.solver.simd.algebra import maximum, minimum, store, vec_at
from drapelab.solver.simd.calls import Call, call_kernel
from drapelab.solver.simd.records import Float32, Record, Records
from drapelab.solver.simd.scalar import inlined, scalar

CANDIDATES_FULL, CONTACTS_FULL, NOT_FINITE = 1, 2, 3  # After any of these faults, a frame skips all contact.

_LONGEST_WINDOW = 2000  # substeps
_LAST_ORDER = 2**63 - 1
_SINKING = 0.3  # Edges and faces keep only this share of their half thickness from a collider with a field.
# Two primitives of one body keep at most this share of their distance in its filter pose.
_FILTER_SHARE = 0.7


class Candidate(Record):
    rows: Annotated[np.ndarray, "4u4"]
    order: int  # its place in the traversal, from its parts, its leaf, its item and its lane
    separation: Float32  # m at the start of the window, if all four rows keep to their predicted paths
    rate: Float32  # m by which that separation changes in each substep
    clearance: Float32  # m that contact keeps between the two
    contact_distance: Float32  # m within which the pair is a contact
    ccd_distance: Float32  # m that continuous collision detection keeps between the two
    edges: bool  # whether it is two edges, rather than a vertex and a triangle
    needs_filter: bool  # whether `apply_self_filter` may yet shorten the three distances
    is_violated: bool  # whether the current round of CCD found that it comes too near


class BroadPhaseStatus(Record):
    candidates: int
    current: int  # which of the two lists of candidates is the current one
    age: int  # substeps since the window began
    window_start: int  # substeps before the window began
    window: int  # its length, in substeps
    first_cost: int  # the tests in the search that began the window
    cost: int  # the tests in all searches since
    fault: int
    searches: int


class Surfaces(NamedTuple):
    """What the broad phase searches."""

    bvh: Bvh
    tree: PartTree
    part_boxes: np.ndarray  # (parts, SIDES) scratch for the boxes around the parts' predicted paths
    exemptions: Exemptions
    points: Records[SurfacePoint]
    margins: np.ndarray  # (n,) m


class BroadPhase(NamedTuple):
    """The candidates, and the predicted paths for which they hold."""

    lists: Records[Candidate]  # (2, capacity); a search reads one list and writes the other
    selection: np.ndarray  # (capacity + 1,) uint32 scratch for the narrow phase
    status: Records[BroadPhaseStatus]  # (1,)
    origin: np.ndarray  # (n, 3) m: each predicted path at the start of the window
    step: np.ndarray  # (n, 3) m along it in each substep
    present: np.ndarray  # (n, 3) m: the path at the latest search
    end: np.ndarray  # (n, 3) m: the path at the end of the window
    deviation: np.ndarray  # (n,) m: the furthest that the row is from its path in the current substep
    changed: np.ndarray  # (n,) bool: whether the path is new to the latest search
    filter_pose: np.ndarray  # (n, 3) m
    tracked: np.ndarray  # (parts,) bool: whether the part's rows have paths in this window


@inlined
def least_distance(pair: Candidate, deviation: np.ndarray, age: int) -> float:
    """A lower bound on a candidate's distance throughout the current substep."""
    rows = pair.rows
    a, b, c, d = deviation[rows[0]], deviation[rows[1]], deviation[rows[2]], deviation[rows[3]]
    deviated = maximum(a, b) + maximum(c, d) if pair.edges else a + maximum(b, maximum(c, d))
    rate = float64(pair.rate)
    return pair.separation + rate * age + minimum(rate, 0.0) - deviated


@inlined
def _surface_clearance(a: SurfacePoint, b: SurfacePoint) -> float:
    """The distance that two surfaces keep, m, not counting a collider's radius."""
    both_bodies = a.min_clearance > 0 and b.min_clearance > 0
    least = min(a.min_clearance, b.min_clearance) if both_bodies else a.min_clearance + b.min_clearance
    sinks = (a.has_field and b.has_faces) or (b.has_field and a.has_faces)
    return max((a.half_thickness + b.half_thickness) * (_SINKING if sinks else 1.0), least)


@inlined
def _set_distances(pair: Candidate, radius: float, clearance: float) -> None:
    pair.clearance, pair.contact_distance = radius + clearance, radius + (1 + SPECULATIVE) * clearance
    pair.ccd_distance = 0.5 * radius + 0.15 * clearance


@inlined
def apply_self_filter(pair: Candidate, filter_pose: np.ndarray) -> None:
    """Cap a pair's clearance by its distance in the filter pose, so that a thick sheet does not repel itself.

    It is done on demand, because few candidates come near enough to need it.
    """
    if pair.needs_filter:
        pair.needs_filter = False
        apart = _FILTER_SHARE * closest(pair.edges, quad(filter_pose, pair.rows))[0]
        # The two sides of a tear coincide in that pose, so neither is in front, and they get no contact.
        _set_distances(pair, 0.0, min(pair.clearance, apart) if apart > 1e-6 * pair.clearance else 0.0)


@inlined
def _describe(
    pair: Candidate, points: Records[SurfacePoint], status: BroadPhaseStatus, separations: tuple[float, float]
) -> bool:
    """Fill in a pair from its separations now and at the end of the window. Returns whether to list it."""
    a, b, (first, last) = points[pair.rows[0]], points[pair.rows[3]], separations
    _set_distances(pair, a.radius + b.radius, _surface_clearance(a, b))
    pair.needs_filter, rate = a.part == b.part, (last - first) / (status.window - status.age)
    rounding = 2e-7 * (abs(first) + abs(rate) * status.window)  # This allows for storing both as float32.
    pair.separation, pair.rate = first - rate * status.age - rounding, rate
    return minimum(first, last) - a.slack - b.slack <= pair.contact_distance


@inlined
def _merge_old(
    old: Records[Candidate], read: int, until: int, new: Records[Candidate], count: int, changed: np.ndarray
) -> tuple[int, int]:
    """Copy the old pairs that come before the order `until`, and whose paths still hold, to the new list."""
    while read < len(old) and old[read].order < until and count < len(new):
        rows = old[read].rows
        if not (changed[rows[0]] | changed[rows[1]] | changed[rows[2]] | changed[rows[3]]):
            new[count] = old[read]
            count += 1
        read += 1
    return read, count


@inlined
def _identify(pair: Candidate, edges: bool, ours: np.ndarray, theirs: np.ndarray, order: int) -> None:
    rows = (ours[0], ours[1], theirs[0], theirs[1]) if edges else (ours[0], theirs[0], theirs[1], theirs[2])
    pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3] = rows
    pair.edges, pair.order = edges, order


@inlined
def _first_order(bvh: Bvh, first: int, second: int, traversal: int) -> int:
    """Where a traversal's orders begin. It has room for a lane for every two items of the two parts."""
    starts = bvh.first_items
    ours, theirs = starts[first + 1] - starts[first], starts[second + 1] - starts[second]
    earlier_pairs = starts[first] * len(bvh.items) + ours * starts[second]
    return (CONTACT_TRAVERSALS * earlier_pairs + traversal * ours * theirs) * LEAF


@inlined
def _traverse(
    surfaces: Surfaces, broad: BroadPhase, parts: tuple[int, int], traversal: int, read: int, count: int
) -> tuple[int, int]:
    """Add one traversal's pairs to the new list. Returns how many old pairs are read and new ones listed."""
    bvh, status, changed, margins = surfaces.bvh, broad.status[0], broad.changed, surfaces.margins
    root, other = traversal_roots(bvh, parts[0], parts[1], traversal)
    if other < 0:
        return read, count
    old, new = broad.lists[status.current, : status.candidates], broad.lists[1 - status.current, :]
    items, nodes, edges = bvh.items, bvh.nodes, TRAVERSALS[traversal][0] == EDGES
    is_crossed = has_crossed(surfaces.exemptions, parts[0], parts[1])
    first_order = _first_order(bvh, parts[0], parts[1], traversal) - LEAF * int64(nodes[root, FIRST])
    leaf = next_leaf(bvh, root, other, other)
    while leaf < nodes[other, SKIP]:
        first, leaf_margin = nodes[leaf, FIRST], 0.0
        leaf_order = first_order + LEAF * int64(first - nodes[other, FIRST]) * int64(nodes[root, COUNT])
        near = load_leaf(bvh, root, leaf, broad.present, broad.end)
        for theirs in range(first, first + nodes[leaf, COUNT] if near else first):
            leaf_margin = maximum(leaf_margin, margins[items[theirs, 0]])
        for index in range(near):
            item, slot = bvh.near[index], index % BATCH
            if not slot:
                batch = bvh.near[index : min(index + BATCH, near)]
                query_batch(bvh, edges, leaf, batch, (broad.present, broad.end), margins, leaf_margin)
            hits = bvh.hits[slot]
            while hits:
                lane, hits = trailing_zeros(hits), hits & hits - 1
                if is_crossed and is_exempt(surfaces.exemptions, surfaces.points, items, item, first + lane):
                    continue
                order = leaf_order + int64(item) * LEAF + lane
                read, count = _merge_old(old, read, order, new, count, changed)
                if count == len(new):
                    status.fault = CANDIDATES_FULL
                    return read, count
                _identify(new[count], edges, items[item], items[first + lane], order)
                count += _describe(new[count], surfaces.points, status, hit_separations(bvh, slot, lane))
        status.cost += near
        leaf = next_leaf(bvh, root, other, leaf + 1)
    return read, count


@scalar
def search_candidates(surfaces: Surfaces, broad: BroadPhase) -> None:
    """Find the pairs of the rows whose paths have changed, and merge them with the rest of the old list.

    The list is always in the order of the parts and of their trees, so results do not depend on which paths
    have changed.
    """
    bvh, tree, part_boxes, status = surfaces.bvh, surfaces.tree, surfaces.part_boxes, broad.status[0]
    for part in tree.parts:
        index, paths = part.number, (broad.origin, broad.end)
        if broad.tracked[index]:
            refit_part(bvh, index, (part.first, part.stop), paths, surfaces.margins, broad.changed)
            unite(
                part_boxes, index, bvh.boxes, bvh.roots[index, VERTICES], bvh.boxes, bvh.roots[index, EDGES]
            )
        else:
            empty_box(part_boxes, index)
    fit_tree(tree, part_boxes)
    read = count = int64(0)
    for first in range(len(tree.parts)):
        partners = find_partners(tree, part_boxes, first, first) if broad.tracked[first] else 0
        for second in tree.partners[:partners]:
            for traversal in range(CONTACT_TRAVERSALS):
                read, count = _traverse(surfaces, broad, (first, second), traversal, read, count)
                if status.fault:
                    return
    old, new = broad.lists[status.current, : status.candidates], broad.lists[1 - status.current, :]
    read, count = _merge_old(old, read, _LAST_ORDER, new, count, broad.changed)
    status.fault = CANDIDATES_FULL if read < len(old) else 0
    status.candidates, status.current = count, 1 - status.current


@inlined
def _tracked_rows(broad: BroadPhase, part: Part) -> range:
    return range(uint32(part.first), uint32(part.stop if broad.tracked[part.number] else part.first))


@inlined
def _predict_paths(
    broad: BroadPhase,
    rows: range,
    slacks: np.ndarray,
    x: np.ndarray,
    before: np.ndarray,
    v: np.ndarray,
    h: float,
    every: bool,
) -> None:
    """Give a new path to `every` one of the rows, or else to those that have used most of their slack."""
    age, window = broad.status[0].age, broad.status[0].window
    for row in rows:
        broad.changed[row] = every or broad.deviation[row] > RENEWAL * slacks[row]
        if broad.changed[row]:
            step, broad.deviation[row] = predicted_step(x, before, v, h, row, slacks[row])
            store(broad.step[row], step)
            store(broad.origin[row], vec_at(before, row) - step * age)
            store(broad.end[row], vec_at(before, row) + step * (window - age))
        store(broad.present[row], vec_at(broad.origin, row) + vec_at(broad.step, row) * age)


@scalar
def update_candidates(
    broad: BroadPhase,
    near: Proximity,
    slacks: np.ndarray,
    x: np.ndarray,
    before: np.ndarray,
    v: np.ndarray,
    h: float,
    search: Call,
) -> None:
    """Make the list hold for the straight paths from `before` to `x`, calling `search` if it does not."""
    status, origin, step, deviation = broad.status[0], broad.origin, broad.step, broad.deviation
    if status.fault:
        return
    mark_near(near, x, before, v, h, status.window_start + status.age)
    age, rows, escaped, nearly_escaped, total = float(status.age), 0, 0, 0, 0.0
    for part in near.tree.parts:
        for row in _tracked_rows(broad, part):
            expected = vec_at(origin, row) + vec_at(step, row) * age
            early, late = vec_at(before, row) - expected, vec_at(x, row) - expected - vec_at(step, row)
            deviation[row] = distance = np.sqrt(maximum(early @ early, late @ late))
            rows += 1
            escaped += distance > slacks[row]
            nearly_escaped += distance > RENEWAL * slacks[row]
            total += late @ late
        if near.is_near[part.number] and not broad.tracked[part.number]:
            broad.tracked[part.number], escaped = True, escaped + 1
            for row in _tracked_rows(broad, part):
                deviation[row] = np.inf  # It has no path yet.
                total += vec_at(x, row) @ vec_at(x, row)
    if not total < np.inf:
        status.fault = NOT_FINITE
    elif escaped or status.age >= status.window:
        # A new window begins once repairing this one has cost more than its first search did.
        has_ended = status.age >= status.window
        is_new = has_ended or status.cost > status.first_cost or nearly_escaped > rows // 3
        if is_new:
            # Only a calm window grows, because a long one lists many pairs that never meet.
            growth = 2.0 if has_ended and status.cost <= 0.1 * status.first_cost else 0.8
            status.window_start += status.age
            status.window, status.age = min(int(growth * status.age) + 2, _LONGEST_WINDOW), 0
            status.candidates = status.cost = 0
        for part in near.tree.parts:
            if is_new:
                broad.tracked[part.number] = near.is_near[part.number]
            _predict_paths(broad, _tracked_rows(broad, part), slacks, x, before, v, h, is_new)
        call_kernel(search[0], search[1])
        status.searches += 1
        if is_new:
            status.first_cost, status.cost = status.cost, 0
