"""Which parts collide with which, and a BVH over the parts that finds those whose boxes overlap.

A part is a deformable body or a collider's core features. Nothing here lists all pairs of parts, so the cost
of a scene is in proportion to their number.
"""

from typing import NamedTuple, cast

import numpy as np
from numba import int64

from drapelab.solver.collision.bvh import COUNT, FIRST, SKIP, split_into_trees
from drapelab.solver.collision.surface_properties import vertices_suffice
from drapelab.solver.collision.swept_boxes import SIDES, overlap, unite
from drapelab.solver.model.colliders import Span
from drapelab.solver.model.model import FRAME_ROWS, Model
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.records import Bits, Int32, Record, Records
from drapelab.solver.simd.scalar import inlined, scalar


class Part(Record):
    number: Int32  # its index in `Model.parts`
    first: Int32  # its first row that can be in a primitive
    stop: Int32  # the row after its last
    layers: Bits
    mask: Bits
    start_body: Int32  # for a span, the part that its first end follows; otherwise −1
    end_body: Int32
    is_body: bool
    has_edges: bool  # whether it has any primitives
    self_collision: bool
    longest_edge: float  # m, for a body
    half_thickness: float  # m, for a body
    convex_radius: float  # m, for a collider


class PartTree(NamedTuple):
    """A BVH with one part in each leaf. Its shape only affects speed, so it may be rebuilt at any time."""

    parts: Records[Part]
    order: np.ndarray  # (parts,) int64 the part in each leaf
    nodes: np.ndarray  # (N, 4) uint32, as in a `Bvh`
    boxes: np.ndarray  # (N, SIDES)
    filters: np.ndarray  # (N, 2) uint32 the union of the layers, and of the masks, below each node
    partners: np.ndarray  # (parts,) int64 the result of the latest query

    @staticmethod
    def of(parts: Records[Part], x: np.ndarray) -> "PartTree":
        count = 2 * len(parts) - 1
        order, partners = np.zeros((2, len(parts)), np.int64)
        nodes, filters = np.zeros((count, 4), np.uint32), np.zeros((count, 2), np.uint32)
        tree = PartTree(parts, order, nodes, allocate((count, SIDES)), filters, partners)
        tree.rebuild(x)
        return tree

    def rebuild(self, x: np.ndarray) -> None:
        """Group the parts by where they are now, in place."""
        places = x[self.parts["stop"] - 1, :3]
        self.order[:], self.nodes[:], _ = split_into_trees(places, np.array([len(places)]), 1)


def parts_of(model: Model) -> Records[Part]:
    parts, bodies = Part.zeros(len(model.parts)), model.bodies
    own, colliders = parts[: len(bodies)], parts[len(bodies) :]
    filters = [*(body.filter for body in bodies), *model.colliders]
    parts["number"], parts["start_body"], parts["end_body"] = np.arange(len(parts)), -1, -1
    parts["layers"], parts["mask"] = np.array([each.bits for each in filters]).reshape(-1, 2).T
    parts["first"] = [part.first for part in model.parts]
    parts["stop"] = [part.rows.stop for part in model.parts]
    parts["has_edges"] = [len(part.edges) > 0 for part in model.parts]
    own["is_body"], own["self_collision"] = True, [body.self_collision for body in bodies]
    own["longest_edge"] = [body.longest_edge for body in bodies]
    own["half_thickness"] = [body.material.thickness / 2 for body in bodies]
    colliders["first"][:] += FRAME_ROWS
    colliders["convex_radius"] = [collider.convex_radius for collider in model.colliders]
    numbers = {body.name: index for index, body in enumerate(bodies)}
    for index, collider in enumerate(model.colliders):
        if isinstance(collider, Span):
            ends = (numbers.get(end.body, -1) for end in collider.between)
            colliders["start_body"][index], colliders["end_body"][index] = ends
    return parts


def _collide(first: Part, second: Part) -> bool:
    """Whether a part has pairs of primitives with a later one. It runs in kernels and on arrays of parts."""
    meets = (first.layers & second.mask != 0) & (second.layers & first.mask != 0)
    is_other_span = (second.start_body != first.number) & (second.end_body != first.number)
    half = first.half_thickness
    needs_features = np.logical_not(vertices_suffice(second.convex_radius, first.longest_edge, half, half))
    return meets & first.is_body & first.has_edges & second.has_edges & is_other_span & needs_features


collide = inlined(_collide)


def colliding_with(parts: Records[Part], second: int) -> np.ndarray:
    """The earlier parts that have pairs of primitives with this one."""
    records = parts.view(np.recarray)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.flatnonzero(_collide(cast(Part, records[:second]), cast(Part, records[second])))


def has_pairs(model: Model) -> bool:
    """Whether any primitives collide: those of a body with its own, another body's or a collider's."""
    parts, count = parts_of(model), len(model.bodies)
    # Bodies differ only by their filters here, so the last with each filter stands for all of them.
    filters = zip(parts["layers"][:count].tolist(), parts["mask"][:count].tolist(), strict=True)
    last_bodies = {each: index for index, each in enumerate(filters)}.values()
    seconds = [*last_bodies, *range(count, len(parts))]
    return bool(parts["self_collision"].any()) or any(len(colliding_with(parts, each)) for each in seconds)


@scalar
def fit_tree(tree: PartTree, part_boxes: np.ndarray) -> None:
    """Fit the tree's boxes to those of the parts (parts, SIDES)."""
    nodes, boxes, filters = tree.nodes, tree.boxes, tree.filters
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node, COUNT] > 1:
            left, right = node + 1, nodes[node + 1, SKIP]
            unite(boxes, node, boxes, left, boxes, right)
            filters[node, 0] = filters[left, 0] | filters[right, 0]
            filters[node, 1] = filters[left, 1] | filters[right, 1]
        else:
            part = tree.parts[tree.order[nodes[node, FIRST]]]
            unite(boxes, node, part_boxes, part.number, part_boxes, part.number)
            filters[node, 0], filters[node, 1] = part.layers, part.mask


@scalar
def find_partners(tree: PartTree, part_boxes: np.ndarray, index: int, least: int) -> int:
    """List the parts from `least` on that collide with this one and overlap its box, and return how many.

    They are put in `tree.partners` in ascending order, so that the tree's shape does not matter. A part with
    self-collision is its own partner.
    """
    nodes, parts, partners, part = tree.nodes, tree.parts, tree.partners, tree.parts[index]
    node, count = 0, 0
    if part.self_collision:
        partners[0], count = index, 1
    while node < len(nodes):
        may_meet = (tree.filters[node, 0] & part.mask != 0) & (tree.filters[node, 1] & part.layers != 0)
        if not (may_meet & overlap(tree.boxes, node, part_boxes, index)):
            node = int64(nodes[node, SKIP])
            continue
        other, is_leaf, node = tree.order[nodes[node, FIRST]], nodes[node, COUNT] == 1, node + 1
        if not is_leaf or other < least or other == index:
            continue
        if collide(parts[min(index, other)], parts[max(index, other)]):
            at, count = count, count + 1
            while at and partners[at - 1] > other:
                partners[at], at = partners[at - 1], at - 1
            partners[at] = other
    return count


@inlined
def empty_box(boxes: np.ndarray, index: int) -> None:
    """Make a box that overlaps nothing, and that adds nothing to a union."""
    for side in range(SIDES):
        boxes[index, side] = -np.inf
