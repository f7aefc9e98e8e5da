"""Sorts elements and vertices into groups of independent lanes, with their data interleaved."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drapelab.solver.methods.colouring import SEAM, colour_elements, colour_vertices, schedule
from drapelab.solver.model.bodies import Batch
from drapelab.solver.model.model import Model
from drapelab.solver.simd.memory import allocate, interleave, offsets

_ALIKE = 2.0**38  # Numbers that differ by under one part in this many of their scale count as equal.
_COHERENT = 0.05  # A mesh is well numbered if an element's vertex numbers span under this share of all.


def _fill_groups(members: np.ndarray, width: int, filler: int) -> np.ndarray:
    return np.append(members, np.full(-len(members) % width, filler)).reshape(-1, width)


def _split_by(order: np.ndarray, *keys: np.ndarray) -> list[np.ndarray]:
    return np.split(order, np.flatnonzero(np.any([np.diff(key[order]) for key in keys], axis=0)) + 1)


def _ranks(batch: Batch, start: np.ndarray) -> np.ndarray:
    """Each row's rank along the mesh: its own number in a well numbered mesh, and otherwise by position."""
    rows = np.arange(len(start))
    if np.ptp(batch.corners, axis=1).mean() < _COHERENT * np.ptp(batch.corners):
        return rows
    own = slice(batch.corners.min(), batch.corners.max() + 1)
    rows[own.start + start[own, np.ptp(start[own], axis=0).argmax()].argsort(kind="stable")] = rows[
        own
    ].copy()
    return rows


class ElementGroups:
    """A batch laid out for Gauss–Seidel sweeps. A lane is an element, and a group has one colour.

    Spare lanes repeat an element of their group, and write the same result again.
    """

    def __init__(self, batch: Batch, model: Model, width: int, threads: int) -> None:
        self.colours = colour_elements(batch.corners)
        owners, tiles = schedule(batch.corners, self.colours, _ranks(batch, model.start), threads).T
        keys = self.colours, tiles * (owners != SEAM), owners
        classes = _split_by(np.lexsort(keys), *keys)
        self.elements = np.concatenate([_fill_groups(members, width, members[-1]) for members in classes])
        ends = np.searchsorted(owners[self.elements[:, 0]], np.arange(threads + 1)).tolist()
        # Threads take the patches in parallel, and then one of them takes the seam.
        self.patches = [slice(*span) for span in pairwise(ends) if span[0] < span[1]]
        self.seam = slice(ends[-1], len(self.elements))
        self.corners = offsets(interleave(batch.corners, self.elements))
        self.data = self.table([1 / batch.size, *batch.rest_columns()])

    def table(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """Interleave arrays that have a number for each element."""
        return interleave(np.column_stack(columns), self.elements)


class VertexGroups:
    """The vertices laid out in lanes.

    A group shares a colour and, as far as possible, a body and a valence.
    """

    def __init__(self, model: Model, width: int) -> None:
        element_sets = [batch.corners for body in model.bodies for batch in body.batches]
        element_sets = element_sets or [np.zeros((0, 2), np.int32)]
        self.colours = colour_vertices(element_sets, model.particle_count)
        all_corners = np.concatenate([corners.ravel() for corners in element_sets])
        valence = np.bincount(all_corners, minlength=model.particle_count)
        owner = model.spread([np.full(len(body.start), index) for index, body in enumerate(model.bodies)])
        order = np.lexsort((valence, owner, self.colours))
        order = order[valence[order] > 0]
        classes = [
            _fill_groups(members, width, model.spare_row) for members in _split_by(order, self.colours)
        ]
        ends = np.cumsum([len(groups) for groups in classes]).tolist()
        self.ranges = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        lanes = np.concatenate(classes)
        self.vertices = interleave(np.arange(model.particle_count, dtype=np.int32)[:, None], lanes)
        self.place = np.full(model.particle_count, -1)  # group · width + lane
        self.place[lanes.ravel()] = np.arange(lanes.size)
        self.width = width

    def places_by_colour(self) -> np.ndarray:
        """(n, 3) each row's group within its colour, its lane, and its colour or else one past the last."""
        group, lane = np.divmod(self.place, self.width)
        firsts = np.array([colour.start for colour in self.ranges])
        colour = np.searchsorted(firsts, group, "right") - 1
        return np.column_stack([group - firsts[colour], lane, colour % (len(firsts) + 1)]).astype(np.uint32)


class Adjacency(NamedTuple):
    """The elements of a batch around each group of vertices, for the vertices that are at one corner of them.

    A group has a run of slots, and a slot has one element for each lane.
    """

    spans: np.ndarray  # (groups with elements, 3) the group, its first slot, and the slot after its last
    others: np.ndarray  # (slots, corners − 1, width) the other corners
    entries: np.ndarray  # (slots, 1) each slot's index into `data`
    data: np.ndarray  # (distinct, 1 + rest, width) size, which is zero in spare lanes, and rest data

    def within(self, groups: slice) -> "Adjacency":
        """The part for a range of groups, which are then numbered from its start."""
        start, stop = np.searchsorted(self.spans[:, 0], [groups.start, groups.stop])
        spans = self.spans[start:stop] - np.array([groups.start, 0, 0], np.int32)
        return Adjacency(spans, self.others, self.entries, self.data)


def _distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove repeated slots from a table, so that a regular mesh's fits in the cache.

    Returns the indices too.

    Slots that differ only by rounding count as one.
    """
    digests, mixers = (
        np.zeros(len(table), np.int64),
        np.random.default_rng(0).integers(2**62, size=table.shape[1:]),
    )
    # Rest data may be zero but for rounding, so it is measured against the largest of it, or a small angle.
    scales = np.abs(table[:, 0]).max(), max(table[:, 1:].max(initial=0), -table[:, 1:].min(initial=0), 1e-3)
    for field, mixer in enumerate(mixers):
        digests += np.rint(table[:, field] * (_ALIKE / scales[field > 0])).astype(np.int64) @ mixer
    _, firsts, entries = np.unique(digests, return_index=True, return_inverse=True)
    order = firsts.argsort()  # In the order of first use, an irregular mesh still reads straight through.
    distinct = allocate((len(firsts), *table.shape[1:]))
    np.take(table, firsts[order], axis=0, out=distinct, mode="clip")
    return order.argsort()[entries].astype(np.int32).reshape(-1, 1), distinct


def _slots(place: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's span of slots, and (slots, width) the index into `place` that each lane has, or −1."""
    visits = np.argsort(place, kind="stable").astype(np.int32)
    visits = visits[place[visits] >= 0]
    place = place[visits]
    counts = np.bincount(place, minlength=-(-(place[-1] + 1) // width) * width)
    slots = counts.reshape(-1, width).max(axis=1)
    ends = np.cumsum(slots)
    # A vertex's first element is in its group's first slot, and each later one a slot further on.
    firsts = (np.repeat(ends - slots, width) - np.cumsum(counts) + counts) * width + np.arange(
        len(counts)
    ) % width
    picks = np.full(ends[-1] * width, -1, np.int32)
    picks[firsts[place] + np.arange(len(place)) * width] = visits
    spans = np.column_stack([np.arange(len(slots)), ends - slots, ends])[slots > 0]
    return np.ascontiguousarray(spans, np.int32), picks.reshape(-1, width)


def adjacency_of(batch: Batch, corner: int, groups: VertexGroups) -> Adjacency:
    orders = [order for target, order in batch.kind.symmetries if target == corner]
    place = np.concatenate(
        [groups.place[batch.corners[:, order[corner]]] for order in orders], dtype=np.int32
    )
    spans, picks = _slots(place, groups.width)
    spare = picks < 0
    picks = np.where(spare, picks.max(axis=1, keepdims=True), picks)
    others = np.concatenate([batch.corners[:, np.delete(order, corner)] for order in orders])
    others = offsets(interleave(others, picks))
    table = interleave(
        np.concatenate([np.column_stack([batch.size, *batch.rest_columns(order)]) for order in orders]),
        picks,
    )
    table[:, 0][spare] = 0
    return Adjacency(spans, others, *_distinct(table))
