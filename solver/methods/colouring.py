"""Greedy graph colouring. Items of one colour are independent, so they can be solved at once."""

import numpy as np

from drapelab.solver.simd.cache import compiled

SEAM = 1 << 20  # In place of a thread's number, it marks an element between two threads' patches.
_TILE = 4096  # The number of vertices in a tile of the mesh, which fits in the cache.


@compiled
def _first_fit(
    starts: np.ndarray, members: np.ndarray, colours: np.ndarray, waiting: np.ndarray, claimed: np.ndarray
) -> None:
    colour, left = 0, len(waiting)
    while left:
        kept = 0
        for position in range(left):
            item = waiting[position]
            free = True
            for slot in range(starts[item], starts[item + 1]):
                if claimed[members[slot]] == colour:
                    free = False
                    break
            if free:
                colours[item] = colour
                for slot in range(starts[item], starts[item + 1]):
                    claimed[members[slot]] = colour
            else:
                waiting[kept] = item
                kept += 1
        colour, left = colour + 1, kept


def _colour(starts: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Colour items so that no two of a colour share a member. `starts` indexes each item's first member."""
    colours, members = np.zeros(len(starts) - 1, np.int64), members.astype(np.int32, copy=False)
    _first_fit(starts, members, colours, np.arange(len(colours)), np.full(members.max(initial=0) + 1, -1))
    return colours


@compiled
def _spread_tiles(corners: np.ndarray, order: np.ndarray, at_vertices: np.ndarray, found: np.ndarray) -> None:
    for element in order:
        thread, tile = at_vertices[corners[element, 0], 0], 0
        for vertex in corners[element]:
            thread = thread if at_vertices[vertex, 0] == thread else SEAM
            tile = max(tile, at_vertices[vertex, 1])
        found[element, 0], found[element, 1] = thread, tile
        for vertex in corners[element]:
            at_vertices[vertex, 0], at_vertices[vertex, 1] = thread, tile


def schedule(corners: np.ndarray, colours: np.ndarray, ranks: np.ndarray, threads: int) -> np.ndarray:
    """(elements, 2) each element's thread, or SEAM, and its tile. `ranks` orders the vertices along the mesh.

    An element comes no earlier than any of an earlier colour that it shares a vertex with. So going by thread
    with the seam last, by tile, and then by colour gives exactly what going by colour does, while a tile's
    vertices stay in the cache.
    """
    first, count, found = corners.min(), np.ptp(corners) + 1, np.zeros((len(corners), 2), np.int32)
    along = np.clip(ranks - first, 0, count - 1)
    at_vertices = np.column_stack([along * threads // count, along // _TILE])
    _spread_tiles(corners, np.argsort(colours, kind="stable"), at_vertices, found)
    return found


def colour_elements(corners: np.ndarray) -> np.ndarray:
    """A colour for each row of `corners`; elements of one colour have no vertex in common."""
    count, size = corners.shape
    return _colour(np.arange(count + 1) * size, corners.ravel())


def colour_vertices(element_sets: list[np.ndarray], count: int) -> np.ndarray:
    """A colour for each vertex; vertices of one colour have no element in common."""
    sizes = np.concatenate([np.full(len(corners), corners.shape[1]) for corners in element_sets])
    vertices = np.concatenate([corners.ravel() for corners in element_sets])
    starts = np.append(0, np.cumsum(np.bincount(vertices, minlength=count)))
    return _colour(starts, np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)[vertices.argsort()])
