"""Sorts elements and vertices into groups of independent lanes, with their data interleaved."""

from dataclasses import dataclass

import numpy as np

from drapelab.solver.colouring import colour_elements, colour_vertices
from drapelab.solver.lanes.memory import interleave
from drapelab.solver.model import Batch, Model


def _fill_groups(members: np.ndarray, width: int, filler: int) -> np.ndarray:
    return np.pad(members, (0, -len(members) % width), constant_values=filler).reshape(-1, width)


def _split_by(order: np.ndarray, keys: np.ndarray) -> list[np.ndarray]:
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


class ElementGroups:
    """A lane is an element. Spare lanes repeat an element of their group, and write the same result again."""

    def __init__(self, batch: Batch, model: Model, width: int) -> None:
        self.colours = colour_elements(batch.corners)
        classes = _split_by(np.argsort(self.colours, kind="stable"), self.colours)
        self.elements = np.concatenate([_fill_groups(members, width, members[-1]) for members in classes])
        self.corners = interleave(batch.corners, self.elements)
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
    data: np.ndarray  # (slots, 1 + rest, width) size, which is zero in spare lanes, and rest data

    def within(self, groups: slice) -> "Visits":
        """Those of a range of groups, numbered from its start."""
        start, stop = np.searchsorted(self.spans[:, 0], [groups.start, groups.stop])
        spans = self.spans[start:stop] - np.array([groups.start, 0, 0], np.int32)
        return Visits(spans, self.others, self.data)


def plan_visits(batch: Batch, corner: int, model: Model, groups: VertexGroups) -> Visits:
    orders = [order for target, order in batch.kind.symmetries if target == corner]
    corners = np.concatenate([batch.corners[:, order] for order in orders])
    data = np.concatenate([np.column_stack([batch.size, *batch.rest(model.rest, order)]) for order in orders])

    place = groups.place[corners[:, corner]]
    visits = np.argsort(place, kind="stable")
    visits = visits[place[visits] >= 0]
    place = place[visits]
    rank = np.arange(len(place)) - np.searchsorted(place, place)  # among the visits of its vertex
    visited, group_starts, group = np.unique(place // groups.width, return_index=True, return_inverse=True)
    slots = np.maximum.reduceat(rank, group_starts) + 1
    ends = np.cumsum(slots)

    picks = np.full((ends[-1], groups.width), -1)
    picks[(ends - slots)[group] + rank, place % groups.width] = visits
    spare = picks < 0
    picks = np.where(spare, picks.max(axis=1, keepdims=True), picks)
    table = interleave(data, picks)
    table[:, 0][spare] = 0
    spans = np.ascontiguousarray(np.column_stack([visited, ends - slots, ends]), np.int32)
    return Visits(spans, interleave(np.delete(corners, corner, axis=1), picks), table)
