"""Binary bounding volume hierarchies (BVHs) over each part's primitives, which a rigid body's box queries.

A tree's shape comes from the start pose and never changes; only its boxes are refitted.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32

from drapelab.solver.collision.swept_boxes import SIDES, unite
from drapelab.solver.model.bodies import DeformableBody
from drapelab.solver.model.model import ColliderRows, Model
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.scalar import scalar

LEAF = 8  # The number of primitives in a leaf.
VERTICES, EDGES, TRIANGLES = range(3)
FIRST, COUNT, SKIP = range(3)  # A node's columns. SKIP is the first node after its subtree.


class Bvh(NamedTuple):
    """The trees of all parts in shared arrays."""

    items: np.ndarray  # (k, 3) uint32 the rows of each primitive; an edge or a vertex repeats its last
    nodes: np.ndarray  # (N, 3) uint32, in depth-first order
    roots: np.ndarray  # (parts, 3) int32 the root for each kind of primitive; −1 where a part has none
    boxes: np.ndarray  # (N, SIDES)
    item_boxes: np.ndarray  # (k, SIDES)
    row_boxes: np.ndarray  # (n, SIDES)
    dirty: np.ndarray  # (N,) bool: whether the latest refit changed the box
    dirty_items: np.ndarray  # (k,) bool


def primitives_of(part: DeformableBody | ColliderRows) -> list[np.ndarray]:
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
    """Split each consecutive set of points along its longest extent, a level at a time.

    A left child has a power of two of whole leaves, so that a wider tree can take the same order.
    Returns the order of the points in the leaves, the nodes, and each set's root, which is −1 if it is empty.
    """
    node_counts = np.maximum(2 * -(-sizes // leaf) - 1, 0)
    roots = np.where(sizes > 0, np.cumsum(node_counts) - node_counts, -1)
    nodes, points = np.zeros((node_counts.sum(), 3), np.uint32), np.arange(len(centres))
    node, count = roots[sizes > 0], sizes[sizes > 0]
    while True:
        first, leaves = np.cumsum(count) - count, -(-count // leaf)
        nodes[node] = np.column_stack([first, count, node + 2 * leaves - 1])
        if leaves.max() == 1:
            return points, nodes, roots
        axis = (np.maximum.reduceat(centres, first) - np.minimum.reduceat(centres, first)).argmax(axis=1)
        group = np.repeat(np.arange(len(count)), count)
        order = np.lexsort((centres[np.arange(len(points)), axis[group]], group))
        points, centres, left = points[order], centres[order], 2 ** np.frexp(leaves - 1)[1].astype(int) // 2
        # A leaf passes to the next level as its own right child.
        node = np.column_stack([node + 1, node + 2 * left]).ravel()
        count = np.column_stack([left * leaf, count - left * leaf]).ravel()
        node, count = node[count > 0], count[count > 0]


def build_bvh(model: Model) -> Bvh:
    sets = [rows for part in model.parts for rows in primitives_of(part)]
    items, sizes = np.concatenate(sets), np.array([len(rows) for rows in sets])
    order, nodes, roots = split_into_trees(model.start[items].mean(axis=1), sizes, LEAF)
    return Bvh(
        items=items[order].astype(np.uint32),
        nodes=nodes,
        roots=roots.reshape(-1, 3).astype(np.int32),
        boxes=allocate((len(nodes), SIDES)),
        item_boxes=allocate((len(items), SIDES)),
        row_boxes=allocate((model.particle_count, SIDES)),
        dirty=np.zeros(len(nodes), bool),
        dirty_items=np.zeros(len(items), bool),
    )


@scalar
def refit(bvh: Bvh, start: np.ndarray, end: np.ndarray, margins: np.ndarray, changed: np.ndarray) -> None:
    """Refit every box that contains a `changed` row to the paths from `start` to `end`."""
    items, nodes, dirty, dirty_items = bvh.items, bvh.nodes, bvh.dirty, bvh.dirty_items
    boxes, item_boxes, row_boxes = bvh.boxes, bvh.item_boxes, bvh.row_boxes
    for row in range(uint32(len(start))):
        for axis in range(3 if changed[row] else 0):
            first, last, margin = start[row, axis], end[row, axis], margins[row]
            row_boxes[row, axis], row_boxes[row, axis + 3] = margin - first, margin + first
            row_boxes[row, axis + 6], row_boxes[row, axis + 9] = margin - last, margin + last
    for item in range(uint32(len(items))):
        a, b, c = items[item, 0], items[item, 1], items[item, 2]
        dirty_items[item] = changed[a] | changed[b] | changed[c]
        if dirty_items[item]:
            unite(item_boxes, item, row_boxes, a, row_boxes, b)
            unite(item_boxes, item, item_boxes, item, row_boxes, c)
    for node in range(len(nodes) - 1, -1, -1):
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
