"""Whether two parts already cross, or touch exactly, so that neither knows its side of the other."""

from typing import Any

from drapelab.solver.contact.closest import pierces, point
from drapelab.solver.contact.trees import (
    EDGES,
    LEAF,
    TRIANGLES,
    Trees,
    fit_boxes,
    overlap,
    take_leaf,
    try_item,
)
from drapelab.solver.lanes.scalar import inlined, scalar


@inlined
def _cuts(items: Any, x: Any, edge: int, triangle: int) -> bool:
    start, end, a, b, c = (
        items[edge, 0],
        items[edge, 1],
        items[triangle, 0],
        items[triangle, 1],
        items[triangle, 2],
    )
    apart = start != a and start != b and start != c and end != a and end != b and end != c
    return apart and pierces(point(x, start), point(x, end), point(x, a), point(x, b), point(x, c))


@scalar
def find_tangles(
    trees: Trees, searches: Any, x: Any, margins: Any, every: Any, touching: float, tangled: Any
) -> None:
    """`searches` has edges against triangles too. `every` is all true."""
    fit_boxes(trees, x, x, margins, every)
    nodes = trees.nodes
    for search in searches:
        root, other, edges = search.root, search.other, search.other_kind == EDGES
        for leaf in range(other, nodes[other, 2] if overlap(trees.boxes, root, other) else other):
            if nodes[leaf, 1] > LEAF or tangled[search.meeting]:
                continue
            for index in range(take_leaf(trees, root, leaf, x, x)):
                item = trees.near[index]
                if search.kind == EDGES and search.other_kind == TRIANGLES:
                    for triangle in range(nodes[leaf, 0], nodes[leaf, 0] + nodes[leaf, 1]):
                        tangled[search.meeting] |= _cuts(trees.items, x, item, triangle)
                else:
                    try_item(trees, edges, 0, item, leaf, x, x, touching)
                    tangled[search.meeting] |= trees.bits[0] != 0
