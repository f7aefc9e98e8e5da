"""Greedy colourings: what shares a colour can be solved at once."""

import numpy as np

from drapelab.solver.lanes.cache import compiled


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


def _colour(items: np.ndarray, shared: np.ndarray, count: int) -> np.ndarray:
    """Colour `count` items so that no two of a colour have a `shared` value in common."""
    starts = np.concatenate([[0], np.cumsum(np.bincount(items, minlength=count))])
    members = shared[np.argsort(items, kind="stable")].astype(np.int64)
    colours = np.zeros(count, np.int64)
    _first_fit(starts, members, colours, np.arange(count), np.full(members.max(initial=0) + 1, -1))
    return colours


def colour_elements(corners: np.ndarray) -> np.ndarray:
    """A colour for each row of `corners`; elements of one colour have no vertex in common."""
    count, size = corners.shape
    return _colour(np.repeat(np.arange(count), size), corners.ravel(), count)


def colour_vertices(element_sets: list[np.ndarray], count: int) -> np.ndarray:
    """A colour for each vertex; vertices of one colour have no element in common."""
    sizes = np.concatenate([np.full(len(corners), corners.shape[1]) for corners in element_sets])
    vertices = np.concatenate([corners.ravel() for corners in element_sets])
    return _colour(vertices, np.repeat(np.arange(len(sizes)), sizes), count)
