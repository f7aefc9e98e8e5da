"""Sorts elements and vertices into groups of independent lanes, with their data interleaved."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drapelab.solver.methods.colouring import SEAM, colour_elements, colour_vertices, schedule
from drapelab.solver.model.model import Batch, Model
from drapelab.solver.simd.memory import allocate, interleave, offsets

_ALIKE = 2.0**38  # numbers that are within one part in this many of their scale count as one
_COHERENT = 0.05  # the span of an element's vertex numbers, over the mesh's


def _fill_groups(members: np.ndarray, width: int, filler: int) -> np.ndarray:
    return np.append(members, np.full(-len(members) % width, filler)).reshape(-1, width)


def _split_by(order: np.ndarray, *keys: np.ndarray) -> list[np.ndarray]:
    return np.split(order, np.flatnonzero(np.any([np.diff(key[order]) for key in keys], axis=0)) + 1)


def _ranks(batch: Batch, rest: np.ndarray) -> np.ndarray:
    """Each row's place along the mesh: its own number if neighbours are numbered alike, else by position."""
    rows = np.arange(len(rest))
    if np.ptp(batch.corners, axis=1).mean() < _COHERENT * np.ptp(batch.corners):
        return rows
    own = slice(batch.corners.min(), batch.corners.max() + 1)
    rows[own.start + rest[own, np.ptp(rest[own], axis=0).argmax()].argsort(kind="stable")] = rows[own].copy()
    return rows


class ElementGroups:
    """A lane is an element. Spare lanes repeat an element of their group, and write the same result again."""

    def __init__(self, batch: Batch, model: Model, width: int, threads: int) -> None:
        self.colours = colour_elements(batch.corners)
        shares, waves = schedule(batch.corners, self.colours, _ranks(batch, model.rest), threads).T
        keys = self.colours, waves * (shares != SEAM), shares
        classes = _split_by(np.lexsort(keys), *keys)
        self.elements = np.concatenate([_fill_groups(members, width, members[-1]) for members in classes])
        ends = np.searchsorted(shares[self.elements[:, 0]], np.arange(threads + 1)).tolist()
        self.shares = [
            slice(*span) for span in pairwise(ends) if span[0] < span[1]
        ]  # which threads can take at once
        self.seam = slice(ends[-1], len(self.elements))
        self.corners = offsets(interleave(batch.corners, self.elements))
        self.data = self.table([1 / batch.size, *batch.rest(model.rest)])

    def table(self, columns: list[np.ndarray]) -> np.ndarray:
        return interleave(np.column_stack(columns), self.elements)

    def columns(self, table: np.ndarray) -> np.ndarray:
        """The inverse of `table`: (fields, elements)."""
        columns = np.empty((table.shape[1], len(self.colours)))
        columns[:, self.elements] = table.transpose(1, 0, 2)
        return columns


class VertexGroups:
    """A lane is a vertex. Those of a group share a colour and, as far as possible, a body and a valence."""

    def __init__(self, model: Model, width: int) -> None:
        element_sets = [batch.corners for body in model.bodies for batch in body.batches]
        element_sets = element_sets or [np.zeros((0, 2), np.int32)]
        self.colours = colour_vertices(element_sets, model.particle_count)
        all_corners = np.concatenate([corners.ravel() for corners in element_sets])
        valence = np.bincount(all_corners, minlength=model.particle_count)
        owner = model.spread([np.full(len(body.rest), index) for index, body in enumerate(model.bodies)])
        order = np.lexsort((valence, owner, self.colours))
        order = order[valence[order] > 0]
        classes = [_fill_groups(members, width, model.spare) for members in _split_by(order, self.colours)]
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


@dataclass(frozen=True)
class Visits:
    """The elements of a batch that have a vertex of a group at the given corner, one slot after another."""

    spans: np.ndarray  # (groups visited, 3) the group, its first slot, and the slot after its last
    others: np.ndarray  # (slots, corners − 1, width) the other corners
    entries: np.ndarray  # (slots, 1) of `data`
    data: np.ndarray  # (distinct, 1 + rest, width) size, which is zero in spare lanes, and rest data

    def within(self, groups: slice) -> "Visits":
        """Those of a range of groups, numbered from its start."""
        start, stop = np.searchsorted(self.spans[:, 0], [groups.start, groups.stop])
        spans = self.spans[start:stop] - np.array([groups.start, 0, 0], np.int32)
        return Visits(spans, self.others, self.entries, self.data)


def _distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's entry, in a table without repeats. A regular mesh's then stays in the cache.

    Groups that differ only by rounding count as one.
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
    order = firsts.argsort()  # of first use, so that an irregular mesh still reads straight through
    distinct = allocate((len(firsts), *table.shape[1:]))
    np.take(table, firsts[order], axis=0, out=distinct, mode="clip")
    return order.argsort()[entries].astype(np.int32).reshape(-1, 1), distinct


def _slots(place: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's span of slots, and (slots, width) the visit in each lane, or −1."""
    visits = np.argsort(place, kind="stable").astype(np.int32)
    visits = visits[place[visits] >= 0]
    place = place[visits]
    counts = np.bincount(place, minlength=-(-(place[-1] + 1) // width) * width)
    slots = counts.reshape(-1, width).max(axis=1)
    ends = np.cumsum(slots)
    # A vertex's first visit is in its group's first slot, and each later one a slot further on.
    firsts = (np.repeat(ends - slots, width) - np.cumsum(counts) + counts) * width + np.arange(
        len(counts)
    ) % width
    picks = np.full(ends[-1] * width, -1, np.int32)
    picks[firsts[place] + np.arange(len(place)) * width] = visits
    spans = np.column_stack([np.arange(len(slots)), ends - slots, ends])[slots > 0]
    return np.ascontiguousarray(spans, np.int32), picks.reshape(-1, width)


def plan_visits(batch: Batch, corner: int, model: Model, groups: VertexGroups) -> Visits:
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
        np.concatenate([np.column_stack([batch.size, *batch.rest(model.rest, order)]) for order in orders]),
        picks,
    )
    table[:, 0][spare] = 0
    return Visits(spans, others, *_distinct(table))
