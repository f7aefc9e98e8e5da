"""The pairs that could touch soon, found in the trees and kept until a vertex leaves its expected path.

A search expects every vertex to keep its pace for a window of substeps, so falling or flying together costs
nothing. The list only ever saves work: no result depends on when it was made.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from drapelab.solver.contact.closest import (
    along,
    closest,
    dot,
    greater,
    length,
    lesser,
    minus,
    moved,
    point,
    quad,
    scaled,
    separation,
    store,
)
from drapelab.solver.contact.traits import HALO
from drapelab.solver.contact.trees import EDGES, LEAF, Trees, fit_boxes, near_lanes, overlap, take_leaf
from drapelab.solver.lanes.program import Call, call_kernel
from drapelab.solver.lanes.scalar import inlined, scalar

CANDIDATE = np.dtype(
    [
        ("rows", "u4", 4),
        ("first", "f8"),  # m of separation at the start of the window, if all keep their pace
        ("change", "f8"),  # m a substep
        ("reach", "f8"),  # m: the distance that contact keeps
        ("halo", "f8"),  # m: a pair this near is a contact
        ("floor", "f8"),  # m: the distance that the guard keeps
        ("edges", "?"),
        ("faulty", "?"),  # the guard's mark, within one of its rounds
    ],
    align=True,
)
TALLY = np.dtype(
    [(name, "i8") for name in ("candidates", "contacts", "age", "window", "fault", "searches", "unresolved")]
)
CANDIDATES_FULL, CONTACTS_FULL, NOT_FINITE = 1, 2, 3  # faults, after which a frame does no more contact work

_LONGEST_WINDOW = 2000  # substeps
_SINKING = 0.3  # share of half a surface's thickness that its edges and faces keep from a distance field
_AT_REST = 0.7  # share of their distance at rest that two pieces of one body keep, at most


class Surfaces(NamedTuple):
    trees: Trees
    searches: np.ndarray  # (s,) SEARCH
    traits: np.ndarray  # (n,) TRAITS
    margins: np.ndarray  # (n,) m
    slacks: np.ndarray  # (n,) m; infinite for a row that nothing can touch
    rest: np.ndarray  # (n, 3)


class Candidates(NamedTuple):
    pairs: np.ndarray  # (capacity,) CANDIDATE
    tally: np.ndarray  # (1,) TALLY
    origin: np.ndarray  # (n, 3) m
    pace: np.ndarray  # (n, 3) m a substep
    stray: np.ndarray  # (n,) m from the expected path, over the current substep


@inlined
def nearest_possible(pair: Any, stray: Any, age: int) -> float:
    """A lower bound on a candidate's distance throughout the current substep."""
    a, b, c, d = stray[pair.rows[0]], stray[pair.rows[1]], stray[pair.rows[2]], stray[pair.rows[3]]
    strayed = greater(a, b) + greater(c, d) if pair.edges else a + greater(b, greater(c, d))
    return pair.first + pair.change * age + lesser(pair.change, 0.0) - strayed


@inlined
def _clearance(a: Any, b: Any) -> float:
    """Between the surfaces. A collider has no `least` of its own."""
    least = min(a.least, b.least) if a.least > 0 and b.least > 0 else a.least + b.least
    sinks = (a.has_field and b.has_faces) or (b.has_field and a.has_faces)
    return max((a.half + b.half) * (_SINKING if sinks else 1.0), least)


@inlined
def _consider(surfaces: Surfaces, found: Candidates, edges: bool, rows: Any, pair: Any) -> bool:
    """Fill in `pair`, if it could come within its halo during the window."""
    traits, window = surfaces.traits, found.tally[0].window
    a, b = traits[rows[0]], traits[rows[3]]
    clearance, skin = _clearance(a, b), a.skin + b.skin
    start = quad(found.origin, rows)
    _, normal, _ = closest(edges, start)
    first = separation(edges, start, normal)
    last = separation(edges, moved(start, quad(found.pace, rows), window), normal)
    nearest = min(first, last) - a.slack - b.slack - skin
    if nearest > (1 + HALO) * clearance:
        return False
    if a.part == b.part:  # or cloth that is thick for its mesh would swell
        clearance = min(clearance, _AT_REST * closest(edges, quad(surfaces.rest, rows))[0])
        if nearest > (1 + HALO) * clearance or clearance == 0:
            return False
    pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3] = rows
    pair.edges, pair.first, pair.change = edges, first, (last - first) / window
    pair.reach, pair.halo = skin + clearance, skin + (1 + HALO) * clearance
    pair.floor = 0.5 * skin + 0.15 * clearance
    return True


@scalar
def search_pairs(surfaces: Surfaces, found: Candidates) -> None:
    """Pairs come in the order of the trees, whatever the boxes are."""
    trees, origin, pace, tally = surfaces.trees, found.origin, found.pace, found.tally[0]
    items, nodes, margins, window, count = trees.items, trees.nodes, surfaces.margins, tally.window, 0
    fit_boxes(trees, origin, pace, window, margins)
    for search in surfaces.searches:
        root, other, edges = search.root, search.other, search.kind == EDGES
        for leaf in range(other, nodes[other, 2] if overlap(trees.boxes, root, other) else other):
            if nodes[leaf, 1] > LEAF:
                continue
            first, margin = nodes[leaf, 0], 0.0
            for theirs in range(first, first + nodes[leaf, 1]):
                margin = greater(margin, margins[items[theirs, 0]])
            for index in range(take_leaf(trees, root, leaf, origin, pace, window)):
                if count + LEAF > len(found.pairs):
                    tally.fault = CANDIDATES_FULL
                    return
                item = trees.near[index]
                a, b = items[item, 0], items[item, 1]
                bits = near_lanes(trees, edges, item, leaf, origin, pace, window, margin + margins[a])
                while bits:
                    theirs, bits = first + trailing_zeros(bits), bits & bits - 1
                    c, d, e = items[theirs, 0], items[theirs, 1], items[theirs, 2]
                    rows = (a, b, c, d) if edges else (a, c, d, e)
                    count += _consider(surfaces, found, edges, rows, found.pairs[count])
    tally.candidates = count


@scalar
def refresh_pairs(
    found: Candidates, slacks: Any, x: Any, before: Any, v: Any, h: float, search: Call
) -> None:
    """Make the list hold for the straight paths from `before` to `x`."""
    _, tallies, origin, pace, stray = found
    tally = tallies[0]
    if tally.fault:
        return
    age, excess, total = float(tally.age), 0.0, 0.0
    for row in range(len(x)):
        expected = along(point(origin, row), point(pace, row), age)
        early, late = (
            minus(point(before, row), expected),
            minus(minus(point(x, row), expected), point(pace, row)),
        )
        stray[row] = np.sqrt(greater(dot(early, early), dot(late, late)))
        excess, total = greater(excess, stray[row] - slacks[row]), total + dot(late, late)
    if not total < np.inf:
        tally.fault = NOT_FINITE
    elif excess > 0 or tally.age >= tally.window:
        # Look about twice as far ahead as the last list lasted.
        tally.window, tally.age = min(2 * tally.age + 1, _LONGEST_WINDOW), 0
        tally.searches += 1
        for row in range(len(x)):
            # The last velocity foretells better than a half-solved step does, but this step must be covered.
            step, usual = minus(point(x, row), point(before, row)), scaled(point(v, row), h)
            stray[row] = length(minus(step, usual))
            if stray[row] > 0.5 * slacks[row]:
                stray[row], usual = 0.0, step
            store(origin[row], point(before, row))
            store(pace[row], usual)
        call_kernel(search[0], search[1])
