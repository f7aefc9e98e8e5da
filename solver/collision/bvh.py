"""Bounding trees over the vertices, the edges and the triangles of each part: each body, then each collider.

A tree's shape comes from the rest positions and never changes; its boxes are fitted for each search. A leaf
holds several primitives, so that one primitive is tested against all of them in SIMD lanes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, uint32

from drapelab.solver.collision.closest import greater
from drapelab.solver.collision.narrow_phase import LEAF, LEAF_FIELDS, try_two
from drapelab.solver.collision.swept_boxes import SIDES, overlap, unite
from drapelab.solver.model.model import Model
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.scalar import inlined, scalar

BATCH = 32
VERTICES, EDGES, TRIANGLES = range(3)
PAIRS = (VERTICES, TRIANGLES), (EDGES, EDGES)
SEARCH = np.dtype([(name, "i4") for name in ("root", "other", "kind", "other_kind", "meeting")])


class Trees(NamedTuple):
    items: np.ndarray  # (k, 3) uint32 rows; an edge or a vertex repeats its last
    nodes: np.ndarray  # (N, 4) uint32, depth first: first item, items, the node after its subtree, its depth
    roots: np.ndarray  # (parts, 3) int32 for each kind of primitive; −1 where a part has none
    boxes: np.ndarray  # (N, 12)
    item_boxes: np.ndarray  # (k, 12)
    row_boxes: np.ndarray  # (n, 12)
    fresh: np.ndarray  # (N,) bool: whether the latest fit changed it
    fresh_items: np.ndarray  # (k,) bool
    lanes: np.ndarray  # (LEAF_FIELDS·LEAF,) float32 the leaf in hand
    bits: np.ndarray  # (BATCH + 1,) int64 the lanes that each of some items may come near; the fresh ones
    apart: np.ndarray  # (BATCH/2, 2, 2·LEAF) float32 and how far those items are from it
    near: np.ndarray  # (k,) uint32 the items near it
    fronts: np.ndarray  # (depths + 1, leaves + 3) uint32 what is near the node at each depth, after a count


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
    nodes = np.zeros((node_counts.sum(), 4), np.uint32)
    centres, node, count = model.rest[items].mean(axis=1), roots[sizes > 0], sizes[sizes > 0]
    depth = np.zeros_like(node)
    while True:
        first, leaves = np.cumsum(count) - count, -(-count // LEAF)
        nodes[node] = np.column_stack([first, count, node + 2 * leaves - 1, depth])
        if leaves.max() == 1:
            break
        axis = (np.maximum.reduceat(centres, first) - np.minimum.reduceat(centres, first)).argmax(axis=1)
        group = np.repeat(np.arange(len(count)), count)
        order = np.lexsort((centres[np.arange(len(items)), axis[group]], group))
        items, centres, left = items[order], centres[order], leaves // 2
        # A leaf passes to the next level as its own right child.
        node = np.column_stack([node + 1, node + 2 * left]).ravel()
        count = np.column_stack([left * LEAF, count - left * LEAF]).ravel()
        depth = np.repeat(depth + (leaves > 1), 2)
        node, count, depth = node[count > 0], count[count > 0], depth[count > 0]
    boxes = (allocate((count, SIDES)) for count in (len(nodes), len(items), model.particle_count))
    fresh = np.zeros(len(nodes), bool), np.zeros(len(items), bool)
    scratch = (
        allocate((LEAF_FIELDS * LEAF,), np.float32),
        np.zeros(BATCH + 1, np.int64),
        allocate((BATCH // 2, 2, 2 * LEAF), np.float32),
        np.zeros(sizes.max() + 1, np.uint32),
        np.zeros((depth.max() + 2, sizes.max() // LEAF + 4), np.uint32),
    )
    shape = items.astype(np.uint32), nodes, roots.reshape(-1, 3).astype(np.int32)
    return Trees._make((*shape, *boxes, *fresh, *scratch))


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
    items, nodes, fresh, fresh_items = trees.items, trees.nodes, trees.fresh, trees.fresh_items
    boxes, item_boxes, row_boxes = trees.boxes, trees.item_boxes, trees.row_boxes
    for row in range(len(start)):
        for axis in range(3 if changed[row] else 0):
            first, last, margin = start[row, axis], end[row, axis], margins[row]
            row_boxes[row, axis], row_boxes[row, axis + 3] = margin - first, margin + first
            row_boxes[row, axis + 6], row_boxes[row, axis + 9] = margin - last, margin + last
    for item in range(len(items)):
        a, b, c = items[item, 0], items[item, 1], items[item, 2]
        fresh_items[item] = changed[a] | changed[b] | changed[c]
        if fresh_items[item]:
            unite(item_boxes, item, row_boxes, a, row_boxes, b)
            unite(item_boxes, item, item_boxes, item, row_boxes, c)
    for node in range(len(nodes) - 1, -1, -1):
        first, count = nodes[node, 0], nodes[node, 1]
        if count > LEAF:
            right = nodes[node + 1, 2]
            fresh[node] = fresh[node + 1] | fresh[right]
            if fresh[node]:
                unite(boxes, node, boxes, node + 1, boxes, right)
            continue
        stale = False
        for item in range(first, first + count):
            stale |= fresh_items[item]
        fresh[node] = stale
        if stale:
            unite(boxes, node, item_boxes, first, item_boxes, first)
            for item in range(first + 1, first + count):
                unite(boxes, node, boxes, node, item_boxes, item)


@inlined
def _narrow(trees: Trees, root: int, node: int) -> int:
    """List what is near a node, from what is near its parent, a level further down. Returns how many.

    No branch waits on a test: each entry is written, and kept by counting it.
    """
    nodes, boxes, fresh, depth = trees.nodes, trees.boxes, trees.fresh, trees.nodes[node, 3]
    given, kept, count = trees.fronts[depth], trees.fronts[depth + 1], uint32(0)
    everything, last = fresh[node], nodes[node, 2] if root <= node < nodes[root, 2] else nodes[root, 2]
    for index in range(1, given[0] + 1):
        other = given[uint32(index)]
        near = (everything | fresh[other]) & (other < last) & overlap(boxes, other, boxes, node)
        splits = nodes[other, 1] > LEAF
        kept[uint32(count + 1)] = left = uint32(other + splits)
        kept[uint32(count + 2)] = nodes[left, 2]
        count = uint32(count + near + (near & splits))
    kept[0] = count
    return count


@scalar
def next_leaf(trees: Trees, root: int, top: int, node: int) -> int:
    """The first leaf under `top`, from `node` on, with anything under `root` near it; or else the end.

    Within one tree, later leaves are left out, so that each pair comes once. One of the two must be fresh.
    """
    nodes = trees.nodes
    trees.fronts[0, 0], trees.fronts[0, 1] = 1, root
    while node < nodes[top, 2]:
        if not _narrow(trees, root, node):
            node = nodes[node, 2]
        elif nodes[node, 1] > LEAF:
            node += 1
        else:
            break
    return node


@scalar
def take_leaf(trees: Trees, root: int, leaf: int, start: Any, end: Any) -> int:
    """List the items near the leaf that `next_leaf` gave, in order, and load its lanes. Returns how many."""
    items, nodes, boxes, lanes, near = trees.items, trees.nodes, trees.boxes, trees.lanes, trees.near
    item_boxes, fresh_items, everything = trees.item_boxes, trees.fresh_items, trees.fresh[leaf]
    front, count = trees.fronts[nodes[leaf, 3] + 1], uint32(0)
    for index in range(1, front[0] + 1):
        node, stop = front[index], nodes[front[index], 2]
        stop = min(stop, uint32(leaf + 1)) if root <= leaf < nodes[root, 2] else stop
        while node < stop:  # the tree under `root` may be the deeper one
            if not ((everything | trees.fresh[node]) and overlap(boxes, node, boxes, leaf)):
                node = nodes[node, 2]
                continue
            if nodes[node, 1] <= LEAF:
                for item in range(nodes[node, 0], nodes[node, 0] + nodes[node, 1]):
                    near[count] = item
                    wanted = (everything | fresh_items[item]) & overlap(item_boxes, item, boxes, leaf)
                    count = uint32(count + wanted)
            node = uint32(node + 1)
    trees.bits[BATCH], anchor = 0, items[nodes[leaf, 0], 0]
    for lane in range(LEAF if count else 0):
        item = uint32(nodes[leaf, 0] + min(lane, nodes[leaf, 1] - 1))
        trees.bits[BATCH] |= fresh_items[item] << lane
        extent = 0.0
        for corner in range(3):
            row = items[item, corner]
            lanes[(18 + corner) * LEAF + lane] = row
            for axis in range(3):
                first, last = start[row, axis] - start[anchor, axis], end[row, axis] - end[anchor, axis]
                lanes[(3 * corner + axis) * LEAF + lane] = first
                lanes[(9 + 3 * corner + axis) * LEAF + lane] = last
                extent = greater(extent, greater(abs(first), abs(last)))
        lanes[21 * LEAF + lane] = extent
    return count


@inlined
def _item(items: Any, item: int, margins: Any, margin: float) -> tuple[int, int, float]:
    return int64(items[item, 0]), int64(items[item, 1]), margin + margins[items[item, 0]]


@inlined
def try_items(
    trees: Trees, edges: bool, leaf: int, tried: Any, start: Any, end: Any, margins: Any, margin: float
) -> None:
    """For up to a batch of items, find the lanes of the leaf in hand that each makes a fresh pair with.

    The answers go to `bits` and `apart`. No branch waits on them, so tests overlap in time.
    """
    items, lanes, bits = trees.items, trees.lanes, trees.bits
    first, count = int64(trees.nodes[leaf, 0]), int64(trees.nodes[leaf, 1])
    anchor = int64(items[uint32(first), 0])
    for slot in range(0, len(tried), 2):
        two = tried[uint32(slot)], tried[uint32(min(slot + 1, len(tried) - 1))]
        apart = trees.apart[slot >> 1]
        a = _item(items, two[0], margins, margin)
        b = _item(items, two[1], margins, margin)
        if edges:
            near = try_two(True, lanes, apart, (start, end), anchor, a, b)
        else:
            near = try_two(False, lanes, apart, (start, end), anchor, a, b)
        for half in range(2):
            item = two[half]
            done = item - first + 1 if first <= item < first + count else 0
            wanted = -1 if trees.fresh_items[item] else bits[BATCH]
            bits[uint32(slot + half)] = near >> half * LEAF & wanted & (1 << count) - (1 << done)


@inlined
def separations(trees: Trees, slot: int, lane: int) -> tuple[float, float]:
    """m at the start and at the end, for a bit that `try_items` has set."""
    apart, at = trees.apart[uint32(slot >> 1)], uint32((slot & 1) * LEAF + lane)
    return float64(apart[0, at]), float64(apart[1, at])
