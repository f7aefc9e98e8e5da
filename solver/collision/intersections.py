"""Finds the parts that already intersect or touch exactly. Contact cannot tell their sides apart."""

import numpy as np

from drapelab.solver.collision.bvh import (
    COUNT,
    EDGES,
    FIRST,
    PAIR_KINDS,
    SKIP,
    TRIANGLES,
    Bvh,
    Search,
    load_leaf,
    next_leaf,
    refit,
    searches_for,
)
from drapelab.solver.collision.distance_fields import DistanceField
from drapelab.solver.collision.pairs import closest, pierces, quad
from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import Vec, vec_at
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined, scalar

PartPairs = frozenset[tuple[int, int]]  # indices into `Model.parts`

_TOUCHING = 1e-9  # Primitives within this share of an edge's length touch exactly.
_NUDGE = 1e-6  # Bodies that start exactly in touch are parted by this share of the scene's size.


def find_intersections(
    model: Model, bvh: Bvh, part_pairs: np.ndarray, x: np.ndarray, program: Program
) -> PartPairs:
    """Those of `part_pairs` (m, 2) that intersect at `x`. It runs an empty `program`, and refits the BVH."""
    bodies, found = model.bodies, np.zeros(len(part_pairs), bool)
    searches = searches_for(bvh, part_pairs, (*PAIR_KINDS, (EDGES, TRIANGLES)))
    touching = _TOUCHING * min(body.spacing for body in bodies)
    margins, every_row = np.full(len(x), touching), np.ones(len(x), bool)
    program.add(_search_intersections, bvh, searches, x[:, :3].copy(), margins, every_row, touching, found)
    program.run()
    for index, (first, second) in enumerate(part_pairs.tolist()):
        # A body inside a distance field counts too: the core's features would trap it as it is pushed out.
        if second >= len(bodies) and (collider := model.colliders[second - len(bodies)]).has_field:
            own = x[bodies[first].rows]
            gaps, _ = DistanceField.of(collider, x[model.parts[second].rows]).gap(Vec.of(own[own[:, 3] > 0]))
            found[index] |= np.any(gaps < -_NUDGE * bodies[first].spacing)
    return frozenset(map(tuple, part_pairs[found].tolist()))


def separating_nudge(model: Model, x: np.ndarray) -> np.ndarray:
    """(n, 4) a tiny move of each body up and away from the others, to part those that touch exactly."""
    nudge, bodies = np.zeros_like(x), model.bodies
    centres = np.array([x[body.rows, :3].mean(axis=0) for body in bodies])
    size = np.ptp(np.concatenate([x[body.rows, :3] for body in bodies]), axis=0).max()
    for body, arm in zip(bodies, centres - centres.mean(axis=0), strict=True):
        nudge[body.rows, :3] = _NUDGE * (arm + np.array([0, 2 * size, 0])) * (x[body.rows, 3:] > 0)
    return nudge


def describe_intersections(model: Model, intersecting: PartPairs) -> str:
    """Name the parts that intersect, except those that a distance field is already pushing apart."""
    bodies, colliders = model.bodies, model.colliders
    names = [
        *(body.name for body in bodies),
        *(each.name or f"the {each.shape} collider" for each in colliders),
    ]
    crossings = [
        f"{names[first]} crosses {'itself' if first == second else names[second]}"
        for first, second in sorted(intersecting)
        if second < len(bodies) or not colliders[second - len(bodies)].has_field
    ]
    if not crossings:
        return ""
    listed = ", ".join(crossings[:3]) + (", and more" if len(crossings) > 3 else "")
    return f"Contact is off where parts began crossed, until they are apart: {listed}."


@inlined
def _edge_pierces(items: np.ndarray, x: np.ndarray, edge: int, triangle: int) -> bool:
    start, end = items[edge, 0], items[edge, 1]
    a, b, c = items[triangle, 0], items[triangle, 1], items[triangle, 2]
    apart = start != a and start != b and start != c and end != a and end != b and end != c
    return apart and pierces(vec_at(x, start), vec_at(x, end), vec_at(x, a), vec_at(x, b), vec_at(x, c))


@inlined
def _touches(items: np.ndarray, x: np.ndarray, edges: bool, item: int, other: int, touching: float) -> bool:
    a, b, c, d, e = items[item, 0], items[item, 1], items[other, 0], items[other, 1], items[other, 2]
    apart = a != c and a != d and a != e and b != c and b != d
    return apart and closest(edges, quad(x, (a, b, c, d) if edges else (a, c, d, e)))[0] <= touching


@scalar
def _search_intersections(
    bvh: Bvh,
    searches: Records[Search],
    x: np.ndarray,
    margins: np.ndarray,
    every_row: np.ndarray,
    touching: float,
    found: np.ndarray,
) -> None:
    refit(bvh, x, x, margins, every_row)
    items, nodes = bvh.items, bvh.nodes
    for search in searches:
        root, top, edges = search.root, search.other, search.other_kind == EDGES
        leaf = next_leaf(bvh, root, top, top)
        while leaf < nodes[top, SKIP] and not found[search.part_pair]:
            for item in bvh.near[: load_leaf(bvh, root, leaf, x, x)]:
                for other in range(nodes[leaf, FIRST], nodes[leaf, FIRST] + nodes[leaf, COUNT]):
                    if search.kind == EDGES and search.other_kind == TRIANGLES:
                        found[search.part_pair] |= _edge_pierces(items, x, item, other)
                    else:
                        found[search.part_pair] |= _touches(items, x, edges, item, other, touching)
            leaf = next_leaf(bvh, root, top, leaf + 1)
