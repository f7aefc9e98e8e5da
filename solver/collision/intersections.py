"""Whether two parts already cross, or touch exactly, so that neither knows its side of the other."""

from typing import Any

from drapelab.solver.collision.bvh import EDGES, TRIANGLES, Trees, fit_boxes, next_leaf, take_leaf
from drapelab.solver.collision.closest import closest, pierces, point, quad
from drapelab.solver.simd.scalar import inlined, scalar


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


@inlined
def _touches(trees: Trees, edges: bool, x: Any, item: int, leaf: int, touching: float) -> bool:
    items, a, b = trees.items, trees.items[item, 0], trees.items[item, 1]
    for other in range(trees.nodes[leaf, 0], trees.nodes[leaf, 0] + trees.nodes[leaf, 1]):
        c, d, e = items[other, 0], items[other, 1], items[other, 2]
        apart = a != c and a != d and a != e and b != c and b != d
        if apart and closest(edges, quad(x, (a, b, c, d) if edges else (a, c, d, e)))[0] <= touching:
            return True
    return False


@scalar
def find_tangles(
    trees: Trees, searches: Any, x: Any, margins: Any, every: Any, touching: float, tangled: Any
) -> None:
    """`searches` has edges against triangles too. `every` is all true."""
    fit_boxes(trees, x, x, margins, every)
    nodes = trees.nodes
    for search in searches:
        root, other, edges = search.root, search.other, search.other_kind == EDGES
        leaf = next_leaf(trees, root, other, other)
        while leaf < nodes[other, 2] and not tangled[search.meeting]:
            for index in range(take_leaf(trees, root, leaf, x, x)):
                item = trees.near[index]
                if search.kind == EDGES and search.other_kind == TRIANGLES:
                    for triangle in range(nodes[leaf, 0], nodes[leaf, 0] + nodes[leaf, 1]):
                        tangled[search.meeting] |= _cuts(trees.items, x, item, triangle)
                else:
                    tangled[search.meeting] |= _touches(trees, edges, x, item, leaf, touching)
            leaf = next_leaf(trees, root, other, leaf + 1)
