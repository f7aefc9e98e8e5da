"""Bounding trees over the vertices, the edges and the triangles of each part: each body, then each collider.

A tree's shape comes from the rest positions and never changes; its boxes are fitted for each search. A leaf
holds several primitives, so that one primitive is tested against all of them in SIMD lanes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32

from drapelab.solver.contact.closest import (
    closest,
    greater,
    lesser,
    point,
    separation,
)
from drapelab.solver.lanes.scalar import inlined, scalar
from drapelab.solver.model import Model

LEAF, BATCH = 8, 16
VERTICES, EDGES, TRIANGLES = range(3)
PAIRS = (VERTICES, TRIANGLES), (EDGES, EDGES)
SEARCH = np.dtype([(name, "i4") for name in ("root", "other", "kind", "other_kind", "meeting")])


class Trees(NamedTuple):
    items: np.ndarray  # (k, 3) uint32 rows; an edge or a vertex repeats its last
    nodes: np.ndarray  # (N, 3) uint32 in depth-first order: first item, items, and the node after its subtree
    roots: np.ndarray  # (parts, 3) int32 for each kind of primitive; −1 where a part has none
    # Each box is −low and high at the start of a window of time, and then at its end.
    boxes: np.ndarray  # (N, 12)
    item_boxes: np.ndarray  # (k, 12)
    row_boxes: np.ndarray  # (n, 12)
    fresh: np.ndarray  # (N,) bool: whether the latest fit changed it
    fresh_items: np.ndarray  # (k,) bool
    lanes: np.ndarray  # (21·LEAF,) the leaf in hand: three corners at the start, at the end, and their rows
    bits: np.ndarray  # (BATCH,) int64 for each of some items, the lanes that it may come near
    apart: np.ndarray  # (BATCH, 2·LEAF) and their separations from it, at the start and at the end
    near: np.ndarray  # (k,) uint32 the items near it


def _primitives(part: Any) -> list[np.ndarray]:
    triangles = part.triangles.astype(np.int64)
    edges = part.edges
    if len(triangles):  # not a solid's inner edges
        sides = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
        edges = np.column_stack(np.divmod(np.unique(sides[:, 0] << 32 | sides[:, 1]), 1 << 32))
    vertices = np.union1d(part.edges, edges)[:, None]  # a solid's inner ones too, or it could turn inside out
    return [rows + part.first for rows in (vertices[:, [0, 0, 0]], edges[:, [0, 1, 1]], triangles)]


def grow_trees(model: Model) -> Trees:
    """Halve each set of primitives along its longest extent, in whole leaves, a level at a time."""
    sets = [rows for part in model.parts for rows in _primitives(part)]
    items, sizes = np.concatenate(sets), np.array([len(rows) for rows in sets])
    node_counts = np.maximum(2 * -(-sizes // LEAF) - 1, 0)
    roots = np.where(sizes > 0, np.cumsum(node_counts) - node_counts, -1)
    nodes = np.zeros((node_counts.sum(), 3), np.uint32)
    centres, node, count = model.rest[items].mean(axis=1), roots[sizes > 0], sizes[sizes > 0]
    while True:
        first, leaves = np.cumsum(count) - count, -(-count // LEAF)
        nodes[node] = np.column_stack([first, count, node + 2 * leaves - 1])
        if leaves.max() == 1:
            break
        axis = (np.maximum.reduceat(centres, first) - np.minimum.reduceat(centres, first)).argmax(axis=1)
        group = np.repeat(np.arange(len(count)), count)
        order = np.lexsort((centres[np.arange(len(items)), axis[group]], group))
        items, centres, left = items[order], centres[order], leaves // 2
        # A leaf passes to the next level as its own right child.
        node = np.column_stack([node + 1, node + 2 * left]).ravel()
        count = np.column_stack([left * LEAF, count - left * LEAF]).ravel()
        node, count = node[count > 0], count[count > 0]
    boxes = np.zeros((len(nodes), 12)), np.zeros((len(items), 12)), np.zeros((model.particle_count, 12))
    fresh = np.zeros(len(nodes), bool), np.zeros(len(items), bool)
    scratch = (
        np.zeros(21 * LEAF),
        np.zeros(BATCH, np.int64),
        np.zeros((BATCH, 2 * LEAF)),
        np.zeros(sizes.max(), np.uint32),
    )
    return Trees(
        items.astype(np.uint32), nodes, roots.reshape(-1, 3).astype(np.int32), *boxes, *fresh, *scratch
    )


def searches_for(trees: Trees, meetings: np.ndarray, kinds: Sequence[tuple[int, int]]) -> np.ndarray:
    """(s,) SEARCH: for parts (m, 2) that meet, one kind of primitive of each against a kind of the other."""
    searches = dict.fromkeys(
        (trees.roots[a, kind], trees.roots[b, other], kind, other, meeting)
        for meeting, (first, second) in enumerate(meetings.tolist())
        for kind, other in kinds
        for a, b in ((second, first), (first, second))[: 1 if kind == other else 2]
    )
    return np.array([search for search in searches if min(search[:2]) >= 0], SEARCH)


@scalar
def fit_boxes(trees: Trees, start: Any, end: Any, margins: Any, changed: Any) -> None:
    """Refit what contains a row whose path has changed, and mark it as fresh."""
    items, nodes, boxes, item_boxes, row_boxes = (
        trees.items,
        trees.nodes,
        trees.boxes,
        trees.item_boxes,
        trees.row_boxes,
    )
    fresh, fresh_items = trees.fresh, trees.fresh_items
    for row in range(len(start)):
        for axis in range(3 if changed[row] else 0):
            first, last, margin = start[row, axis], end[row, axis], margins[row]
            row_boxes[row, axis], row_boxes[row, axis + 3] = margin - first, margin + first
            row_boxes[row, axis + 6], row_boxes[row, axis + 9] = margin - last, margin + last
    for item in range(len(items)):
        a, b, c = items[item, 0], items[item, 1], items[item, 2]
        fresh_items[item] = changed[a] | changed[b] | changed[c]
        if fresh_items[item]:
            for side in range(12):
                item_boxes[item, side] = greater(
                    row_boxes[a, side], greater(row_boxes[b, side], row_boxes[c, side])
                )
    for node in range(len(nodes) - 1, -1, -1):
        first, count = nodes[node, 0], nodes[node, 1]
        if count > LEAF:
            right = nodes[node + 1, 2]
            fresh[node] = fresh[node + 1] | fresh[right]
            for side in range(12 if fresh[node] else 0):
                boxes[node, side] = greater(boxes[node + 1, side], boxes[right, side])
            continue
        fresh[node] = False
        for item in range(first, first + count):
            fresh[node] |= fresh_items[item]
        for side in range(12 if fresh[node] else 0):
            extent = -np.inf
            for item in range(first, first + count):
                extent = greater(extent, item_boxes[item, side])
            boxes[node, side] = extent


@inlined
def _turned(boxes: Any, node: int) -> tuple[float, ...]:
    """A box with each side negated and swapped with its opposite: what another must reach to meet it."""
    b = boxes[node]
    return -b[3], -b[4], -b[5], -b[0], -b[1], -b[2], -b[9], -b[10], -b[11], -b[6], -b[7], -b[8]


@inlined
def _meets(boxes: Any, index: int, turned: tuple[float, ...]) -> bool:
    """Boxes that are apart along one axis at both ends of the window are apart throughout."""
    b, t = boxes[index], turned
    low = (
        ((b[0] >= t[0]) | (b[6] >= t[6]))
        & ((b[1] >= t[1]) | (b[7] >= t[7]))
        & ((b[2] >= t[2]) | (b[8] >= t[8]))
    )
    high = (
        ((b[3] >= t[3]) | (b[9] >= t[9]))
        & ((b[4] >= t[4]) | (b[10] >= t[10]))
        & ((b[5] >= t[5]) | (b[11] >= t[11]))
    )
    return low & high


@inlined
def overlap(boxes: Any, a: int, b: int) -> bool:
    return _meets(boxes, a, _turned(boxes, b))


@scalar
def take_leaf(trees: Trees, root: int, leaf: int, start: Any, end: Any) -> int:
    """List the items under `root` that are near a leaf, in order, and load its lanes. Returns how many.

    Within one tree, the items of later leaves are left out, so that each pair comes once. Unless the leaf is
    fresh, only fresh items are listed.
    """
    items, nodes, boxes, lanes, near = trees.items, trees.nodes, trees.boxes, trees.lanes, trees.near
    item_boxes, fresh, fresh_items, everything = (
        trees.item_boxes,
        trees.fresh,
        trees.fresh_items,
        trees.fresh[leaf],
    )
    node, count, box = uint32(root), uint32(0), _turned(boxes, leaf)
    stop = uint32(leaf + 1) if root <= leaf < nodes[root, 2] else nodes[root, 2]
    while node < stop:
        if not ((everything | fresh[node]) and _meets(boxes, node, box)):
            node = nodes[node, 2]
            continue
        if nodes[node, 1] <= LEAF:
            for item in range(nodes[node, 0], nodes[node, 0] + nodes[node, 1]):
                near[count] = item
                count = uint32(count + ((everything | fresh_items[item]) & _meets(item_boxes, item, box)))
        node = uint32(node + 1)
    for lane in range(LEAF if count else 0):
        for corner in range(3):
            row = items[nodes[leaf, 0] + min(lane, nodes[leaf, 1] - 1), corner]
            lanes[(18 + corner) * LEAF + lane] = row
            for axis in range(3):
                lanes[(3 * corner + axis) * LEAF + lane] = start[row, axis]
                lanes[(9 + 3 * corner + axis) * LEAF + lane] = end[row, axis]
    return count


@inlined
def _corner(lanes: Any, field: int, lane: int) -> Any:
    return lanes[field * LEAF + lane], lanes[(field + 1) * LEAF + lane], lanes[(field + 2) * LEAF + lane]


@inlined
def _near_lanes(
    edges: bool, lanes: Any, apart: Any, a: int, b: int, start: Any, end: Any, reach: float
) -> int:
    """Branch-free, so that LLVM turns the loop into SIMD."""
    bits = 0
    for lane in range(len(lanes) // 21):
        c, d, e = _corner(lanes, 18, lane)
        p, q, r = _corner(lanes, 0, lane), _corner(lanes, 3, lane), _corner(lanes, 6, lane)
        first = (start[0], start[1], p, q) if edges else (start[0], p, q, r)
        p, q, r = _corner(lanes, 9, lane), _corner(lanes, 12, lane), _corner(lanes, 15, lane)
        last = (end[0], end[1], p, q) if edges else (end[0], p, q, r)
        normal = closest(edges, first)[1]
        now, later = separation(edges, first, normal), separation(edges, last, normal)
        apart[lane], apart[LEAF + lane], near = now, later, lesser(now, later) <= reach
        bits |= (near & (a != c) & (a != d) & (a != e) & (b != c) & (b != d)) << lane
    return bits


@inlined
def try_item(
    trees: Trees, edges: bool, slot: int, item: int, leaf: int, starts: Any, ends: Any, reach: float
) -> None:
    """Find what in the leaf in hand an item may come within `reach` of, but shares no vertex with.

    The answer goes to a slot of `bits` and `apart`. No branch waits on it, so tests overlap in time.
    """
    a, b, apart = trees.items[item, 0], trees.items[item, 1], trees.apart[slot]
    start, end = (point(starts, a), point(starts, b)), (point(ends, a), point(ends, b))
    if edges:
        bits = _near_lanes(True, trees.lanes, apart, a, b, start, end, reach)
    else:
        bits = _near_lanes(False, trees.lanes, apart, a, b, start, end, reach)
    first, count = int64(trees.nodes[leaf, 0]), int64(trees.nodes[leaf, 1])
    done = item - first + 1 if first <= item < first + count else 0
    trees.bits[slot] = bits & (1 << count) - (1 << done)
