"""The pairs that could touch soon, found in the trees and kept until a vertex leaves its expected path.

Every vertex is expected to keep its pace for a window of substeps, so that falling together costs nothing.
A vertex that strays gets a new path, and only its pairs are sought again. The list only ever saves work: no
result depends on when it was made.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import float64
from numba.cpython.unsafe.numbers import trailing_zeros

from drapelab.solver.collision.bvh import (
    BATCH,
    EDGES,
    Trees,
    fit_boxes,
    next_leaf,
    separations,
    take_leaf,
    try_items,
)
from drapelab.solver.collision.closest import (
    along,
    closest,
    dot,
    greater,
    length,
    lesser,
    minus,
    point,
    quad,
    scaled,
    store,
)
from drapelab.solver.collision.narrow_phase import LEAF
from drapelab.solver.collision.surface_properties import HALO
from drapelab.solver.simd.calls import Call, call_kernel
from drapelab.solver.simd.scalar import inlined, scalar

CANDIDATE = np.dtype(
    [
        ("rows", "u4", 4),
        ("place", "i8"),  # in the order of the search: its leaf, its item, and its lane
        ("first", "f4"),  # m of separation at the start of the window, if all keep their pace
        ("change", "f4"),  # m a substep
        ("reach", "f4"),  # m: the distance that contact keeps
        ("halo", "f4"),  # m: a pair this near is a contact
        ("floor", "f4"),  # m: the distance that the guard keeps
        ("edges", "?"),
        ("unmeasured", "?"),  # whether its distance at rest may yet shorten those three
        ("faulty", "?"),  # the guard's mark, within one of its rounds
    ],
    align=True,
)
TALLY = np.dtype(
    [
        ("candidates", "i8"),
        ("contacts", "i8"),
        ("side", "i8"),  # which of the two lists of candidates is current
        ("age", "i8"),  # substeps since the window began
        ("window", "i8"),
        ("first_cost", "i8"),  # tests in the search that began the window
        ("cost", "i8"),  # and in those since
        ("fault", "i8"),
        ("searches", "i8"),
    ]
)
CANDIDATES_FULL, CONTACTS_FULL, NOT_FINITE = 1, 2, 3  # faults, after which a frame does no more contact work

_LONGEST_WINDOW = 2000  # substeps
_RENEWED = 0.8  # share of its slack past which a row gets a new path along with those that need one
_SINKING = 0.3  # share of half a surface's thickness that its edges and faces keep from a distance field
_AT_REST = 0.7  # share of their distance at rest that two pieces of one body keep, at most


class Surfaces(NamedTuple):
    trees: Trees
    searches: np.ndarray  # (s,) SEARCH
    traits: np.ndarray  # (n,) TRAITS
    margins: np.ndarray  # (n,) m
    slacks: np.ndarray  # (n,) m; infinite for a row that nothing can touch


class Candidates(NamedTuple):
    pairs: np.ndarray  # (2, capacity) CANDIDATE; a search reads one list and writes the other
    near: np.ndarray  # (capacity + 1,) uint32 room for a selection of them
    tally: np.ndarray  # (1,) TALLY
    origin: np.ndarray  # (n, 3) m: the expected path at the start of the window
    pace: np.ndarray  # (n, 3) m a substep
    present: np.ndarray  # (n, 3) m: the path at the latest search
    end: np.ndarray  # (n, 3) m: and at the end of the window
    stray: np.ndarray  # (n,) m from the path, over the current substep
    rest: np.ndarray  # (n, 3) m
    changed: np.ndarray  # (n,) bool: whether the path is new to the latest search


@inlined
def nearest_possible(pair: Any, stray: Any, age: int) -> float:
    """A lower bound on a candidate's distance throughout the current substep."""
    a, b, c, d = stray[pair.rows[0]], stray[pair.rows[1]], stray[pair.rows[2]], stray[pair.rows[3]]
    strayed = greater(a, b) + greater(c, d) if pair.edges else a + greater(b, greater(c, d))
    change = float64(pair.change)
    return pair.first + change * age + lesser(change, 0.0) - strayed


@inlined
def _clearance(a: Any, b: Any) -> float:
    """Between the surfaces. A collider has no `least` of its own."""
    least = min(a.least, b.least) if a.least > 0 and b.least > 0 else a.least + b.least
    sinks = (a.has_field and b.has_faces) or (b.has_field and a.has_faces)
    return max((a.half + b.half) * (_SINKING if sinks else 1.0), least)


@inlined
def _set_distances(pair: Any, skin: float, clearance: float) -> None:
    pair.reach, pair.halo = skin + clearance, skin + (1 + HALO) * clearance
    pair.floor = 0.5 * skin + 0.15 * clearance


@inlined
def measure_at_rest(pair: Any, rest: Any) -> None:
    """Or cloth that is thick for its mesh would swell. Few candidates come near enough to need this."""
    if pair.unmeasured:
        pair.unmeasured = False
        apart = _AT_REST * closest(pair.edges, quad(rest, pair.rows))[0]
        # The two lips of a tear coincide at rest, but for rounding. They have no sides to keep to.
        _set_distances(pair, 0.0, min(pair.reach, apart) if apart > 1e-6 * pair.reach else 0.0)


@inlined
def _describe(pair: Any, traits: Any, tally: Any, apart: tuple[float, float]) -> bool:
    """Fill in a pair from its separations now and at the window's end. Returns whether to list it."""
    a, b, (first, last) = traits[pair.rows[0]], traits[pair.rows[3]], apart
    _set_distances(pair, a.skin + b.skin, _clearance(a, b))
    pair.unmeasured, change = a.part == b.part, (last - first) / (tally.window - tally.age)
    rounding = 2e-7 * (abs(first) + abs(change) * tally.window)  # of the two as they are stored
    pair.first, pair.change = first - change * tally.age - rounding, change
    return lesser(first, last) - a.slack - b.slack <= pair.halo


@inlined
def _keep(old: Any, read: int, until: int, new: Any, count: int, changed: Any) -> tuple[int, int]:
    """Copy the old pairs before a place whose paths still hold."""
    while read < len(old) and old[read].place < until and count < len(new):
        rows = old[read].rows
        if not (changed[rows[0]] | changed[rows[1]] | changed[rows[2]] | changed[rows[3]]):
            new[count] = old[read]
            count += 1
        read += 1
    return read, count


@inlined
def _name(pair: Any, edges: bool, ours: Any, theirs: Any, place: int) -> None:
    rows = (ours[0], ours[1], theirs[0], theirs[1]) if edges else (ours[0], theirs[0], theirs[1], theirs[2])
    pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3] = rows
    pair.edges, pair.place = edges, place


@scalar
def search_pairs(surfaces: Surfaces, found: Candidates) -> None:
    """Pairs come in the order of the trees, whatever the boxes are and whichever paths have changed."""
    trees, tally, changed, margins = surfaces.trees, found.tally[0], found.changed, surfaces.margins
    items, nodes, count, read = trees.items, trees.nodes, 0, 0
    old, new = found.pairs[tally.side, : tally.candidates], found.pairs[1 - tally.side]
    fit_boxes(trees, found.origin, found.end, margins, changed)
    passed = 0  # nodes of the searches so far
    for search in surfaces.searches:
        root, other, edges = search.root, search.other, search.kind == EDGES
        leaf = next_leaf(trees, root, other, other)
        while leaf < nodes[other, 2]:
            first, margin = nodes[leaf, 0], 0.0
            near = take_leaf(trees, root, leaf, found.present, found.end)
            for theirs in range(first, first + nodes[leaf, 1] if near else first):
                margin = greater(margin, margins[items[theirs, 0]])
            for index in range(near):
                item, slot = trees.near[index], index % BATCH
                if not slot:
                    tried = trees.near[index : min(index + BATCH, near)]
                    try_items(trees, edges, leaf, tried, found.present, found.end, margins, margin)
                bits = trees.bits[slot]
                while bits:
                    lane, bits = trailing_zeros(bits), bits & bits - 1
                    place = ((passed + leaf - other) * len(items) + item) * LEAF + lane
                    read, count = _keep(old, read, place, new, count, changed)
                    if count == len(new):
                        tally.fault = CANDIDATES_FULL
                        return
                    _name(new[count], edges, items[item], items[first + lane], place)
                    count += _describe(new[count], surfaces.traits, tally, separations(trees, slot, lane))
            tally.cost += near
            leaf = next_leaf(trees, root, other, leaf + 1)
        passed += nodes[other, 2] - other
    read, count = _keep(old, read, passed * len(items) * LEAF, new, count, changed)
    tally.fault = CANDIDATES_FULL if read < len(old) else 0
    tally.candidates, tally.side = count, 1 - tally.side


@inlined
def _renew_paths(found: Candidates, slacks: Any, x: Any, before: Any, v: Any, h: float, every: bool) -> None:
    age, window = found.tally[0].age, found.tally[0].window
    for row in range(len(x)):
        found.changed[row] = every or found.stray[row] > _RENEWED * slacks[row]
        if found.changed[row]:
            # The last velocity foretells better than a half-solved step does, but this step must be covered.
            step, pace = minus(point(x, row), point(before, row)), scaled(point(v, row), h)
            found.stray[row] = length(minus(step, pace))
            if found.stray[row] > _RENEWED * slacks[row]:
                found.stray[row], pace = 0.0, step
            store(found.pace[row], pace)
            store(found.origin[row], along(point(before, row), pace, -age))
            store(found.end[row], along(point(before, row), pace, window - age))
        store(found.present[row], along(point(found.origin, row), point(found.pace, row), age))


@scalar
def refresh_pairs(
    found: Candidates, slacks: Any, x: Any, before: Any, v: Any, h: float, search: Call
) -> None:
    """Make the list hold for the straight paths from `before` to `x`."""
    tally, origin, pace, stray = found.tally[0], found.origin, found.pace, found.stray
    if tally.fault:
        return
    age, lost, restless, total = float(tally.age), 0, 0, 0.0
    for row in range(len(x)):
        expected = along(point(origin, row), point(pace, row), age)
        early = minus(point(before, row), expected)
        late = minus(minus(point(x, row), expected), point(pace, row))
        stray[row] = distance = np.sqrt(greater(dot(early, early), dot(late, late)))
        lost, restless = lost + (distance > slacks[row]), restless + (distance > _RENEWED * slacks[row])
        total += dot(late, late)
    if not total < np.inf:
        tally.fault = NOT_FINITE
    elif lost or tally.age >= tally.window:
        # Begin a new window once mending this one no longer pays.
        anew = tally.age >= tally.window or tally.cost > tally.first_cost or restless > len(x) // 3
        if anew:
            calm = tally.age >= tally.window and tally.cost < 0.1 * tally.first_cost
            growth = 2.0 if calm else 0.8  # a long window lists many pairs that never meet
            tally.window, tally.age = min(int(growth * tally.age) + 2, _LONGEST_WINDOW), 0
            tally.candidates = tally.cost = 0
        _renew_paths(found, slacks, x, before, v, h, anew)
        call_kernel(search[0], search[1])
        tally.searches += 1
        if anew:
            tally.first_cost, tally.cost = tally.cost, 0
