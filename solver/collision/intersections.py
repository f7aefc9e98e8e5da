"""Finds where parts already intersect or touch exactly. Contact cannot tell their sides apart there.

The rows around an intersection make a zone, within which the two parts have no contact. The zone follows the
intersection from frame to frame, so that one part can slide out of the other. It only takes in rows that lead
steeply away from the other surface, because a layer that lies on another would otherwise unzip through it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import uint64

from drapelab.solver.collision.bvh import (
    COUNT,
    EDGES,
    FIRST,
    SKIP,
    TRAVERSALS,
    TRIANGLES,
    Bvh,
    load_leaf,
    next_leaf,
    refit_part,
    traversal_roots,
)
from drapelab.solver.collision.distance_fields import BoundingBalls, DistanceField
from drapelab.solver.collision.pairs import closest, pierces, quad
from drapelab.solver.collision.parts import Part, PartTree, colliding_with, empty_box, find_partners, fit_tree
from drapelab.solver.collision.proximity import bounds
from drapelab.solver.collision.surface_properties import SurfacePoint
from drapelab.solver.collision.swept_boxes import SIDES, overlap
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import Crossings
from drapelab.solver.simd.algebra import Vec, store, vec, vec_at
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.records import Record, Records, Triple
from drapelab.solver.simd.scalar import inlined, scalar

_TOUCHING = 1e-9  # Primitives within this share of an edge's length touch exactly.
_NUDGE = 1e-6  # Bodies that start exactly in touch are parted by this share of the scene's size.
_ZONE_WIDTH = 2.0  # A zone reaches this many times the clearance and a frame's relative travel.
_WIDENINGS = 8  # The most passes over the edges that widen the zones.
_STEEP = 0.5  # A zone spreads along the edges whose angle to the other surface has at least this sine.
_LIFTED = 1.5  # A row that is within this many clearances of the other surface lies on it, and cannot join.
_NO_PAIR = 2**63 - 1


class Exemptions(NamedTuple):
    """The `Crossings`, in arrays that kernels read and that can be changed in place."""

    keys: np.ndarray  # int64, sorted: first·2³² + second for each pair of parts, and then at least one filler
    zones: np.ndarray  # (n,) uint64

    @staticmethod
    def of(crossings: Crossings, rows: int) -> "Exemptions":
        exemptions = Exemptions(np.zeros(len(crossings.parts) + 1, np.int64), np.zeros(rows, np.uint64))
        exemptions.assign(crossings)
        return exemptions

    def assign(self, crossings: Crossings) -> None:
        self.keys[:], self.zones[: len(crossings.zones)] = _NO_PAIR, crossings.zones
        self.keys[: len(crossings.parts)] = sorted(first << 32 | second for first, second in crossings.parts)


@inlined
def has_crossed(exemptions: Exemptions, first: int, second: int) -> bool:
    keys, key, low, high = exemptions.keys, first << 32 | second, 0, len(exemptions.keys) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return keys[low] == key


@inlined
def _bit(point: SurfacePoint) -> int:
    return uint64(1) << uint64(point.part & 63)


@inlined
def is_exempt(
    exemptions: Exemptions, points: Records[SurfacePoint], items: np.ndarray, item: int, other: int
) -> bool:
    """Whether two primitives of crossed parts are each in the zone that the other's part makes."""
    zones, a, b = exemptions.zones, items[item], items[other]
    ours, theirs = zones[a[0]] | zones[a[1]] | zones[a[2]], zones[b[0]] | zones[b[1]] | zones[b[2]]
    return (ours & _bit(points[b[0]]) != 0) & (theirs & _bit(points[a[0]]) != 0)


class _Spread(Record):
    """How a zone may spread from one of its rows."""

    width: float  # m that it reaches beyond the row
    normal: Triple  # of the other part's surface; it is zero if that part is a rope
    offset: float  # m from the origin to that surface, along the normal
    clearance: float  # m between the two parts


class _Search(NamedTuple):
    """What a search for intersections reads, and then what it fills in."""

    points: Records[SurfacePoint]
    x: np.ndarray  # (n, 3) m
    v: np.ndarray  # (n, 4) m/s
    frame_time: float  # s
    touching: float  # m within which primitives touch exactly
    margins: np.ndarray  # (n,) m; primitives within their two margins of each other stay in the zones
    every_row: np.ndarray  # (n,) bool, all true
    suspect: np.ndarray  # (n,) bool; only primitives that have such a row are tested
    earlier: np.ndarray  # (n,) uint64 the zones so far, which at a start have every row
    zones: np.ndarray  # (n,) uint64, as in `Crossings`
    spreads: Records[_Spread]  # (n,)


@dataclass(frozen=True, eq=False)
class IntersectionTest:
    """Finds and follows the crossings of a model's parts. It overwrites the BVH's boxes."""

    model: Model
    bvh: Bvh
    tree: PartTree
    points: Records[SurfacePoint]
    frame_time: float  # s
    new_program: Callable[[], Program]

    def find(self, x: np.ndarray, v: np.ndarray) -> Crossings:
        """Search all the parts that collide."""
        boxes, pairs, count = np.zeros((len(self.tree.parts), SIDES)), np.zeros((0, 2), int), np.ones(1, int)
        while count[0] > len(pairs):
            pairs = np.zeros((count[0], 2), int)
            self._run(_list_overlapping, self.tree, boxes, x, self._touching, pairs, count)
        pairs, balls, parts = pairs[: count[0]], BoundingBalls.of(self.model, x), self.tree.parts
        in_fields = [
            (first, second)
            for second in np.flatnonzero(self._has_field & parts["has_edges"]).tolist()
            for first in self._inside(x, second, colliding_with(parts, second), balls)
        ]
        return self._crossings(pairs, in_fields, x, v, ~np.zeros(len(x), np.uint64), np.zeros(len(x)))

    def follow(self, earlier: Crossings, x: np.ndarray, v: np.ndarray, contacts: np.ndarray) -> Crossings:
        """Where the `earlier` crossings are now. `contacts` has the `rows` and `weights` of each contact."""
        pairs = np.array(sorted(earlier.parts))
        in_fields = [
            (first, second)
            for second in np.unique(pairs[self._has_field[pairs[:, 1]], 1]).tolist()
            for first in self._inside(x, second, pairs[pairs[:, 1] == second, 0])
        ]
        # Layers that are still within their clearance have not come apart, and may be on either side.
        margins = np.maximum(self.points["half_thickness"], self.points["min_clearance"])
        found = self._crossings(pairs, in_fields, x, v, earlier.zones, margins)
        if not found.parts:
            return found
        # Nor does a zone take in a row at which contact is holding the two parts apart.
        rows, weights, held = contacts["rows"], contacts["weights"], np.zeros(len(x), np.uint64)
        others = self.points["part"][np.where(weights > 0, rows[:, 3:], rows[:, :1])]
        np.bitwise_or.at(held, rows[weights != 0], Crossings.bit(others[weights != 0]))
        return found._replace(zones=found.zones & (earlier.zones | ~held))

    def involves_surfaces(self, crossings: Crossings) -> bool:
        """Whether any of the crossings is with a part that has no distance field."""
        return not all(self._has_field[second] for _, second in crossings.parts)

    @cached_property
    def _has_field(self) -> np.ndarray:
        return np.array([False] * len(self.model.bodies) + [each.has_field for each in self.model.colliders])

    @cached_property
    def _touching(self) -> float:
        return _TOUCHING * min(body.spacing for body in self.model.bodies)

    def _run(self, kernel: Callable[..., None], *arguments: object) -> None:
        program = self.new_program()
        program.add(kernel, *arguments)
        program.run()

    def _inside(
        self, x: np.ndarray, part: int, bodies: np.ndarray, balls: BoundingBalls | None = None
    ) -> list[int]:
        """Those of the bodies that have a free vertex inside a collider's distance field."""
        model, found = self.model, []
        field = DistanceField.of(model.colliders[part - len(model.bodies)], x[model.parts[part].rows])
        for index in (bodies[balls.meet(field)[bodies]] if balls else bodies).tolist():
            own = x[model.bodies[index].rows]
            gaps, _ = field.gap(Vec.of(own[own[:, 3] > 0]))
            found += [index] * bool(np.any(gaps < -_NUDGE * model.bodies[index].spacing))
        return found

    def _crossings(
        self,
        pairs: np.ndarray,
        in_fields: list[tuple[int, int]],
        x: np.ndarray,
        v: np.ndarray,
        earlier: np.ndarray,
        margins: np.ndarray,
    ) -> Crossings:
        """The crossings among `pairs` (m, 2), together with those of the bodies that are inside fields."""
        found, zones, rows = np.zeros(len(pairs), bool), np.zeros(len(x), np.uint64), len(x)
        if len(pairs):
            involved = np.unique(pairs)
            given = x[:, :3].copy(), v, self.frame_time, self._touching, margins + self._touching
            # Contact has kept all other primitives apart, so only those in the zones can intersect.
            search = _Search(
                self.points, *given, np.ones(rows, bool), earlier != 0, earlier, zones, _Spread.zeros(rows)
            )
            self._run(_search_intersections, self.bvh, self.tree.parts[involved], pairs, search, found)
        parts = frozenset([*map(tuple, pairs[found].tolist()), *in_fields])
        for first, second in parts:
            # A field pushes the whole body out, and its core's features would trap the body on the way.
            if self._has_field[second]:
                zones[self.model.parts[first].rows] |= Crossings.bit(second)
                zones[self.model.parts[second].rows] |= Crossings.bit(first)
        return Crossings(parts, zones) if parts else Crossings()


def separating_nudge(model: Model, x: np.ndarray) -> np.ndarray:
    """(n, 4) a tiny move of each body up and away from the others, to part those that touch exactly."""
    nudge, bodies = np.zeros_like(x), model.bodies
    centres = np.array([x[body.rows, :3].mean(axis=0) for body in bodies])
    size = np.ptp(np.concatenate([x[body.rows, :3] for body in bodies]), axis=0).max()
    for body, arm in zip(bodies, centres - centres.mean(axis=0), strict=True):
        nudge[body.rows, :3] = _NUDGE * (arm + np.array([0, 2 * size, 0])) * (x[body.rows, 3:] > 0)
    return nudge


def listed(phrases: list[str]) -> str:
    """Join the first few phrases, for a remark."""
    return ", ".join(phrases[:3]) + (", and more" if len(phrases) > 3 else "")


def part_label(model: Model, part: int) -> str:
    """What a remark calls a part."""
    if part < len(model.bodies):
        return model.bodies[part].name
    collider = model.colliders[part - len(model.bodies)]
    return collider.name or f"the {collider.shape} collider"


def describe_intersections(model: Model, crossings: Crossings) -> str:
    """Name the parts that intersect, except those that a distance field is already pushing apart."""
    count = len(model.bodies)
    phrases = [
        f"{part_label(model, first)} crosses {'itself' if first == second else part_label(model, second)}"
        for first, second in sorted(crossings.parts)
        if second < count or not model.colliders[second - count].has_field
    ]
    if not phrases:
        return ""
    return f"Contact is off where parts began crossed, until they are apart: {listed(phrases)}."


@inlined
def _edge_pierces(items: np.ndarray, x: np.ndarray, edge: int, triangle: int) -> bool:
    start, end = items[edge, 0], items[edge, 1]
    a, b, c = items[triangle, 0], items[triangle, 1], items[triangle, 2]
    apart = start != a and start != b and start != c and end != a and end != b and end != c
    return apart and pierces(vec_at(x, start), vec_at(x, end), vec_at(x, a), vec_at(x, b), vec_at(x, c))


@inlined
def _distance(items: np.ndarray, x: np.ndarray, edges: bool, item: int, other: int) -> float:
    """The distance between two primitives, m. It is infinite if they share a vertex."""
    a, b, c, d, e = items[item, 0], items[item, 1], items[other, 0], items[other, 1], items[other, 2]
    apart = a != c and a != d and a != e and b != c and b != d
    return closest(edges, quad(x, (a, b, c, d) if edges else (a, c, d, e)))[0] if apart else np.inf


@scalar
def _list_overlapping(
    tree: PartTree, boxes: np.ndarray, x: np.ndarray, margin: float, pairs: np.ndarray, count: np.ndarray
) -> None:
    """Count the pairs of parts that collide and whose boxes overlap, and list as many as fit."""
    for part in tree.parts:
        sides = bounds(x, part.first, part.stop)
        empty_box(boxes, part.number)
        for side in range(SIDES if part.has_edges else 0):
            boxes[part.number, side] = sides[side % 6] + margin
    fit_tree(tree, boxes)
    count[0] = 0
    for first in range(len(boxes)):
        for second in tree.partners[: find_partners(tree, boxes, first, first)]:
            if count[0] < len(pairs):
                pairs[count[0], 0], pairs[count[0], 1] = first, second
            count[0] += 1


@inlined
def _mark(search: _Search, ours: np.ndarray, theirs: np.ndarray) -> None:
    """Keep the rows of two primitives that intersect in each other's zones."""
    for corner in range(3):
        for row, other in ((ours[corner], theirs[0]), (theirs[corner], ours[0])):
            search.zones[row] |= search.earlier[row] & _bit(search.points[other])


@inlined
def _begin_spread(search: _Search, edge: np.ndarray, triangle: np.ndarray) -> None:
    """Let the zones spread from an edge that pierces a triangle, and from a triangle that a rope pierces."""
    a, b, x = search.points[edge[0]], search.points[triangle[0]], search.x
    clearance = max(a.half_thickness, a.min_clearance) + max(b.half_thickness, b.min_clearance) + a.radius
    travel = (vec_at(search.v, edge[0]) - vec_at(search.v, triangle[0])).length() * search.frame_time
    width, corner = _ZONE_WIDTH * (clearance + travel), vec_at(x, triangle[0])
    normal = (vec_at(x, triangle[1]) - corner).cross(vec_at(x, triangle[2]) - corner).unit()
    for end in range(2):
        spread = search.spreads[edge[end]]
        spread.width, spread.offset, spread.clearance = max(spread.width, width), normal @ corner, clearance
        store(spread.normal, normal)
    for index in range(0 if a.has_faces else 3):
        search.spreads[triangle[index]].width = max(search.spreads[triangle[index]].width, width)


@inlined
def _spread_along(search: _Search, row: int, other: int) -> bool:
    """Spread a row's zones along an edge, if they may. Returns whether that changed anything."""
    zones, spread, end = search.zones, search.spreads[row], vec_at(search.x, other)
    normal, along, bits = vec(spread.normal), end - vec_at(search.x, row), zones[row]
    if normal @ normal > 0:
        if abs(normal @ along) < _STEEP * along.length():
            return False
        if abs(normal @ end - spread.offset) < _LIFTED * spread.clearance:
            bits &= search.earlier[other]
    is_new, left = bits & ~zones[other] != 0, spread.width - along.length()
    zones[other] |= bits
    if bits and left > search.spreads[other].width:
        search.spreads[other] = spread
        search.spreads[other].width, is_new = left, True
    return is_new


@inlined
def _widen(bvh: Bvh, part: int, search: _Search) -> None:
    """Spread a part's zones along its edges, as far as the first rows beyond their widths."""
    root = bvh.roots[part, EDGES]
    for _ in range(_WIDENINGS):
        has_spread = False
        for edge in range(bvh.nodes[root, FIRST], bvh.nodes[root, FIRST] + bvh.nodes[root, COUNT]):
            for end in range(2):
                if search.spreads[bvh.items[edge, end]].width > 0:
                    has_spread |= _spread_along(search, bvh.items[edge, end], bvh.items[edge, 1 - end])
        if not has_spread:
            break


@inlined
def _search_trees(bvh: Bvh, root: int, top: int, traversal: int, search: _Search) -> bool:
    """Mark the intersections that one traversal finds, and return whether there are any."""
    items, nodes, dirty, boxes, x, found = (
        bvh.items,
        bvh.nodes,
        bvh.dirty_items,
        bvh.item_boxes,
        search.x,
        False,
    )
    kind, other_kind, _ = TRAVERSALS[traversal]
    leaf = next_leaf(bvh, root, top, top)
    while leaf < nodes[top, SKIP]:
        for item in bvh.near[: load_leaf(bvh, root, leaf, x, x)]:
            for other in range(nodes[leaf, FIRST], nodes[leaf, FIRST] + nodes[leaf, COUNT]):
                if not (dirty[item] and dirty[other] and overlap(boxes, item, boxes, other)):
                    continue
                ours, theirs = items[item], items[other]
                if kind != EDGES or other_kind != TRIANGLES:
                    distance = _distance(items, x, kind == EDGES, item, other)
                    found |= distance <= search.touching
                    if distance <= search.margins[ours[0]] + search.margins[theirs[0]]:
                        _mark(search, ours, theirs)
                elif _edge_pierces(items, x, item, other):
                    found = True
                    _mark(search, ours, theirs)
                    _begin_spread(search, ours, theirs)
        leaf = next_leaf(bvh, root, top, leaf + 1)
    return found


@scalar
def _search_intersections(
    bvh: Bvh, involved: Records[Part], pairs: np.ndarray, search: _Search, found: np.ndarray
) -> None:
    for part in involved:
        # The first refit gets every box right, and the second leaves only the suspects' boxes dirty.
        for rows in (search.every_row, search.suspect):
            refit_part(bvh, part.number, (part.first, part.stop), (search.x, search.x), search.margins, rows)
    for index in range(len(pairs)):
        for traversal in range(len(TRAVERSALS)):
            root, top = traversal_roots(bvh, pairs[index, 0], pairs[index, 1], traversal)
            found[index] |= top >= 0 and _search_trees(bvh, root, top, traversal, search)
    for part in involved:
        _widen(bvh, part.number, search)
