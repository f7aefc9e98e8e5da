"""Bounding volume hierarchies (BVHs) over the vertices, the edges and the triangles of each part.

A tree's shape comes from the start pose and never changes; its boxes are refitted for each search. A leaf
holds several primitives, so that one primitive is tested against all of them in SIMD lanes. A node or a
primitive is dirty if the latest refit changed its box, and a search only reports pairs that have a dirty
side.
"""

from typing import NamedTuple

import numpy as np
from numba import float64, int64, uint32

from drapelab.solver.collision.simd_tests import (
    CORNER_ROWS,
    EXTENT,
    LATER_CORNERS,
    LEAF,
    LEAF_FIELDS,
    query_two,
)
from drapelab.solver.collision.swept_boxes import SIDES, overlap, unite
from drapelab.solver.model.bodies import DeformableBody
from drapelab.solver.model.model import ColliderRows, Model
from drapelab.solver.simd.algebra import maximum
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.scalar import inlined, scalar

BATCH = 32  # Items are tested against a leaf this many at a time.
VERTICES, EDGES, TRIANGLES = range(3)
# The traversals between two parts: the kinds of primitive, and whether the items are the first part's. The
# first three find contacts, and the last two find edges that pierce triangles.
TRAVERSALS = (
    (VERTICES, TRIANGLES, 0),
    (VERTICES, TRIANGLES, 1),
    (EDGES, EDGES, 0),
    (EDGES, TRIANGLES, 0),
    (EDGES, TRIANGLES, 1),
)
CONTACT_TRAVERSALS = 3
FIRST, COUNT, SKIP, DEPTH = range(4)  # A node's columns. SKIP is the first node after its subtree.


class Bvh(NamedTuple):
    """The trees of all parts in shared arrays, with the scratch space of a traversal."""

    items: np.ndarray  # (k, 3) uint32 the rows of each primitive; an edge or a vertex repeats its last
    nodes: np.ndarray  # (N, 4) uint32, in depth-first order
    roots: np.ndarray  # (parts, 3) int32 the root for each kind of primitive; −1 where a part has none
    first_items: np.ndarray  # (parts + 1,) int64 where each part's items begin
    boxes: np.ndarray  # (N, SIDES)
    item_boxes: np.ndarray  # (k, SIDES)
    row_boxes: np.ndarray  # (n, SIDES)
    dirty: np.ndarray  # (N,) bool
    dirty_items: np.ndarray  # (k,) bool
    packed_leaf: np.ndarray  # (LEAF_FIELDS·LEAF,) float32 the current leaf, as `query_two` takes it
    # (BATCH + 1,) int64 for each item of a batch, a bit for each lane; last, the dirty lanes.
    hits: np.ndarray
    separations: np.ndarray  # (BATCH/2, 2, 2·LEAF) float32 m between those items and lanes
    near: np.ndarray  # (k,) uint32 the items whose boxes overlap the current leaf's
    # (depths + 1, leaves + 3) uint32 for each depth, a count and then the overlapping nodes.
    fronts: np.ndarray


def _primitives(part: DeformableBody | ColliderRows) -> list[np.ndarray]:
    """The rows (k, 3) of a part's vertices, of its surface's edges, and of its triangles."""
    triangles, edges = part.triangles.astype(np.int64), part.edges
    if len(triangles):
        sides = np.sort(triangles[:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2))
        edges = np.column_stack(np.divmod(np.unique(sides[:, 0] << 32 | sides[:, 1]), 1 << 32))
    # A solid's inner vertices keep it from turning inside out.
    vertices = np.union1d(part.edges, edges)[:, None]
    return [rows + part.first for rows in (vertices[:, [0, 0, 0]], edges[:, [0, 1, 1]], triangles)]


def split_into_trees(
    centres: np.ndarray, sizes: np.ndarray, leaf: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Halve each consecutive set of points along its longest extent, in whole leaves, a level at a time.

    Returns the order of the points in the leaves, the nodes, and each set's root, which is −1 if it is empty.
    """
    node_counts = np.maximum(2 * -(-sizes // leaf) - 1, 0)
    roots = np.where(sizes > 0, np.cumsum(node_counts) - node_counts, -1)
    nodes, points = np.zeros((node_counts.sum(), 4), np.uint32), np.arange(len(centres))
    node, count = roots[sizes > 0], sizes[sizes > 0]
    depth = np.zeros_like(node)
    while True:
        first, leaves = np.cumsum(count) - count, -(-count // leaf)
        nodes[node] = np.column_stack([first, count, node + 2 * leaves - 1, depth])
        if leaves.max() == 1:
            return points, nodes, roots
        axis = (np.maximum.reduceat(centres, first) - np.minimum.reduceat(centres, first)).argmax(axis=1)
        group = np.repeat(np.arange(len(count)), count)
        order = np.lexsort((centres[np.arange(len(points)), axis[group]], group))
        points, centres, left = points[order], centres[order], leaves // 2
        # A leaf passes to the next level as its own right child.
        node = np.column_stack([node + 1, node + 2 * left]).ravel()
        count = np.column_stack([left * leaf, count - left * leaf]).ravel()
        depth = np.repeat(depth + (leaves > 1), 2)
        node, count, depth = node[count > 0], count[count > 0], depth[count > 0]


def build_bvh(model: Model) -> Bvh:
    sets = [rows for part in model.parts for rows in _primitives(part)]
    items, sizes = np.concatenate(sets), np.array([len(rows) for rows in sets])
    order, nodes, roots = split_into_trees(model.start[items].mean(axis=1), sizes, LEAF)
    return Bvh(
        items=items[order].astype(np.uint32),
        nodes=nodes,
        roots=roots.reshape(-1, 3).astype(np.int32),
        first_items=np.append(0, np.cumsum(sizes)[2::3]),
        boxes=allocate((len(nodes), SIDES)),
        item_boxes=allocate((len(items), SIDES)),
        row_boxes=allocate((model.particle_count, SIDES)),
        dirty=np.zeros(len(nodes), bool),
        dirty_items=np.zeros(len(items), bool),
        packed_leaf=allocate((LEAF_FIELDS * LEAF,), np.float32),
        hits=np.zeros(BATCH + 1, np.int64),
        separations=allocate((BATCH // 2, 2, 2 * LEAF), np.float32),
        near=np.zeros(sizes.max() + 1, np.uint32),
        fronts=np.zeros((int(nodes[:, DEPTH].max()) + 2, sizes.max() // LEAF + 4), np.uint32),
    )


@inlined
def traversal_roots(bvh: Bvh, first: int, second: int, traversal: int) -> tuple[int, int]:
    """The tree whose items one of the `TRAVERSALS` takes, and the tree whose leaves it tests them against.

    The second is −1 if there is nothing to do: a part lacks that kind, or the traversal would be a repeat.
    """
    kind, other_kind, is_swapped = TRAVERSALS[traversal]
    root = int64(bvh.roots[first if is_swapped else second, kind])
    other = int64(bvh.roots[second if is_swapped else first, other_kind])
    return root, -1 if root < 0 or (is_swapped and first == second) else other


@inlined
def refit(bvh: Bvh, start: np.ndarray, end: np.ndarray, margins: np.ndarray, changed: np.ndarray) -> None:
    """Refit every box that contains a `changed` row to the paths from `start` to `end`, and mark it dirty."""
    _refit_spans(bvh, start, end, margins, changed, (0, len(start), 0, len(bvh.items), 0, len(bvh.nodes)))


@inlined
def refit_part(
    bvh: Bvh,
    part: int,
    rows: tuple[int, int],
    paths: tuple[np.ndarray, np.ndarray],
    margins: np.ndarray,
    changed: np.ndarray,
) -> None:
    """Do as `refit` does for one part, which has primitives, given its first row and the row after it."""
    roots, first_items = bvh.roots, bvh.first_items
    nodes = (
        int64(roots[part, VERTICES]),
        int64(bvh.nodes[max(roots[part, EDGES], roots[part, TRIANGLES]), SKIP]),
    )
    spans = int64(rows[0]), int64(rows[1]), first_items[part], first_items[part + 1], nodes[0], nodes[1]
    _refit_spans(bvh, paths[0], paths[1], margins, changed, spans)


@scalar
def _refit_spans(
    bvh: Bvh, start: np.ndarray, end: np.ndarray, margins: np.ndarray, changed: np.ndarray, spans: tuple
) -> None:
    """`spans` has the start and the stop of the rows, then of the items, and then of the nodes."""
    items, nodes, dirty, dirty_items = bvh.items, bvh.nodes, bvh.dirty, bvh.dirty_items
    boxes, item_boxes, row_boxes = bvh.boxes, bvh.item_boxes, bvh.row_boxes
    for row in range(uint32(spans[0]), uint32(spans[1])):
        for axis in range(3 if changed[row] else 0):
            first, last, margin = start[row, axis], end[row, axis], margins[row]
            row_boxes[row, axis], row_boxes[row, axis + 3] = margin - first, margin + first
            row_boxes[row, axis + 6], row_boxes[row, axis + 9] = margin - last, margin + last
    for item in range(uint32(spans[2]), uint32(spans[3])):
        a, b, c = items[item, 0], items[item, 1], items[item, 2]
        dirty_items[item] = changed[a] | changed[b] | changed[c]
        if dirty_items[item]:
            unite(item_boxes, item, row_boxes, a, row_boxes, b)
            unite(item_boxes, item, item_boxes, item, row_boxes, c)
    for node in range(spans[5] - 1, spans[4] - 1, -1):
        first, count = nodes[node, FIRST], nodes[node, COUNT]
        if count > LEAF:
            right = nodes[node + 1, SKIP]
            dirty[node] = dirty[node + 1] | dirty[right]
            if dirty[node]:
                unite(boxes, node, boxes, node + 1, boxes, right)
            continue
        is_dirty = False
        for item in range(first, first + count):
            is_dirty |= dirty_items[item]
        dirty[node] = is_dirty
        if is_dirty:
            unite(boxes, node, item_boxes, first, item_boxes, first)
            for item in range(first + 1, first + count):
                unite(boxes, node, boxes, node, item_boxes, item)


@inlined
def _descend(bvh: Bvh, root: int, node: int) -> int:
    """Make a node's front from its parent's: keep the nodes that overlap it, split once. Returns how many.

    No branch waits on a test: every entry is written, and is kept by advancing the count.
    """
    nodes, boxes, dirty, depth = bvh.nodes, bvh.boxes, bvh.dirty, bvh.nodes[node, DEPTH]
    given, kept, count = bvh.fronts[depth], bvh.fronts[depth + 1], uint32(0)
    is_dirty, last = dirty[node], nodes[node, SKIP] if root <= node < nodes[root, SKIP] else nodes[root, SKIP]
    for index in range(1, given[0] + 1):
        other = given[uint32(index)]
        near = (is_dirty | dirty[other]) & (other < last) & overlap(boxes, other, boxes, node)
        splits = nodes[other, COUNT] > LEAF
        kept[uint32(count + 1)] = left = uint32(other + splits)
        kept[uint32(count + 2)] = nodes[left, SKIP]
        count = uint32(count + near + (near & splits))
    kept[0] = count
    return count


@scalar
def next_leaf(bvh: Bvh, root: int, top: int, node: int) -> int:
    """The first leaf of the tree `top`, from `node` on, that overlaps the tree `root`; or the node after
    `top`.

    When a tree is searched against itself, later leaves are left out, so that each pair is found once.
    """
    nodes = bvh.nodes
    bvh.fronts[0, 0], bvh.fronts[0, 1] = 1, root
    while node < nodes[top, SKIP]:
        if not _descend(bvh, root, node):
            node = nodes[node, SKIP]
        elif nodes[node, COUNT] > LEAF:
            node += 1
        else:
            break
    return node


@scalar
def load_leaf(bvh: Bvh, root: int, leaf: int, start: np.ndarray, end: np.ndarray) -> int:
    """Pack the leaf that `next_leaf` found, and list the items that overlap it in `near`.

    Returns how many.
    """
    items, nodes, boxes, packed, near = bvh.items, bvh.nodes, bvh.boxes, bvh.packed_leaf, bvh.near
    item_boxes, dirty_items, is_dirty = bvh.item_boxes, bvh.dirty_items, bvh.dirty[leaf]
    front, count = bvh.fronts[nodes[leaf, DEPTH] + 1], uint32(0)
    for index in range(1, front[0] + 1):
        node, stop = front[index], nodes[front[index], SKIP]
        stop = min(stop, uint32(leaf + 1)) if root <= leaf < nodes[root, SKIP] else stop
        while node < stop:  # The tree at `root` may be the deeper one, so its front may have inner nodes.
            if not ((is_dirty | bvh.dirty[node]) and overlap(boxes, node, boxes, leaf)):
                node = nodes[node, SKIP]
                continue
            if nodes[node, COUNT] <= LEAF:
                for item in range(nodes[node, FIRST], nodes[node, FIRST] + nodes[node, COUNT]):
                    near[count] = item
                    wanted = (is_dirty | dirty_items[item]) & overlap(item_boxes, item, boxes, leaf)
                    count = uint32(count + wanted)
            node = uint32(node + 1)
    bvh.hits[BATCH], origin = 0, items[nodes[leaf, FIRST], 0]
    for lane in range(LEAF if count else 0):
        item = uint32(nodes[leaf, FIRST] + min(lane, nodes[leaf, COUNT] - 1))
        bvh.hits[BATCH] |= dirty_items[item] << lane
        extent = 0.0
        for corner in range(3):
            row = items[item, corner]
            packed[(CORNER_ROWS + corner) * LEAF + lane] = row
            for axis in range(3):
                first, last = start[row, axis] - start[origin, axis], end[row, axis] - end[origin, axis]
                packed[(3 * corner + axis) * LEAF + lane] = first
                packed[(LATER_CORNERS + 3 * corner + axis) * LEAF + lane] = last
                extent = maximum(extent, maximum(abs(first), abs(last)))
        packed[EXTENT * LEAF + lane] = extent
    return count


@inlined
def _query_item(items: np.ndarray, item: int, margins: np.ndarray, margin: float) -> tuple[int, int, float]:
    return int64(items[item, 0]), int64(items[item, 1]), margin + margins[items[item, 0]]


@inlined
def query_batch(
    bvh: Bvh,
    edges: bool,
    leaf: int,
    batch: np.ndarray,
    paths: tuple[np.ndarray, np.ndarray],
    margins: np.ndarray,
    leaf_margin: float,
) -> None:
    """Test a batch of items against the loaded leaf, and fill in `hits` and `separations`.

    No branch waits on a result, so the processor overlaps the tests.
    """
    items, packed, hits = bvh.items, bvh.packed_leaf, bvh.hits
    first, count = int64(bvh.nodes[leaf, FIRST]), int64(bvh.nodes[leaf, COUNT])
    origin = int64(items[uint32(first), 0])
    for slot in range(0, len(batch), 2):
        two = batch[uint32(slot)], batch[uint32(min(slot + 1, len(batch) - 1))]
        separations = bvh.separations[slot >> 1]
        a = _query_item(items, two[0], margins, leaf_margin)
        b = _query_item(items, two[1], margins, leaf_margin)
        if edges:  # The kind of pair must be a literal, because it selects the code that is traced.
            near = query_two(True, packed, separations, paths, origin, a, b)
        else:
            near = query_two(False, packed, separations, paths, origin, a, b)
        for half in range(2):
            item = two[half]
            # An item of this same leaf pairs only with later lanes, and a clean item only with dirty lanes.
            skipped = item - first + 1 if first <= item < first + count else 0
            wanted = -1 if bvh.dirty_items[item] else hits[BATCH]
            hits[uint32(slot + half)] = near >> half * LEAF & wanted & (1 << count) - (1 << skipped)


@inlined
def hit_separations(bvh: Bvh, slot: int, lane: int) -> tuple[float, float]:
    """The separations of a hit of `query_batch` at the start and at the end of the window, m."""
    found, at = bvh.separations[uint32(slot >> 1)], uint32((slot & 1) * LEAF + lane)
    return float64(found[0, at]), float64(found[1, at])
