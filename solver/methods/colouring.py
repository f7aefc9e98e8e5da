"""Greedy colourings: what shares a colour can be solved at once."""

import numpy as np

from drapelab.solver.simd.cache import compiled

SEAM = 1 << 20  # in place of a thread: between two threads' shares
_WAVE = 4096  # vertices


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
    """Colour items so that no two of a colour have a member in common. `starts` has each one's first."""
    colours, members = np.zeros(len(starts) - 1, np.int64), members.astype(np.int32, copy=False)
    _first_fit(starts, members, colours, np.arange(len(colours)), np.full(members.max(initial=0) + 1, -1))
    return colours


@compiled
def _spread_waves(corners: np.ndarray, order: np.ndarray, at_vertices: np.ndarray, found: np.ndarray) -> None:
    for element in order:
        thread, wave = at_vertices[corners[element, 0], 0], 0
        for vertex in corners[element]:
            thread = thread if at_vertices[vertex, 0] == thread else SEAM
            wave = max(wave, at_vertices[vertex, 1])
        found[element, 0], found[element, 1] = thread, wave
        for vertex in corners[element]:
            at_vertices[vertex, 0], at_vertices[vertex, 1] = thread, wave


def schedule(corners: np.ndarray, colours: np.ndarray, ranks: np.ndarray, threads: int) -> np.ndarray:
    """(elements, 2) a thread or else SEAM, and a wave. `ranks` numbers the vertices along the mesh.

    An element comes no earlier than any of an earlier colour that it shares a vertex with. So going by thread
    with the seam last, by wave, and then by colour gives exactly what going by colour does, while a wave's
    vertices stay in the cache.
    """
    first, count, found = corners.min(), np.ptp(corners) + 1, np.zeros((len(corners), 2), np.int32)
    along = np.clip(ranks - first, 0, count - 1)
    at_vertices = np.column_stack([along * threads // count, along // _WAVE])
    _spread_waves(corners, np.argsort(colours, kind="stable"), at_vertices, found)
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
