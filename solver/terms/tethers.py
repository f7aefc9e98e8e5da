"""Long-range attachments (Kim, Chentanez and Müller 2012): no vertex gets further from a pin than at rest."""

from typing import Any

import numpy as np

from drapelab.solver.collision.closest import along, length, minus, point, store
from drapelab.solver.elements import Hinge, Spring
from drapelab.solver.model.model import DeformableBody, Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar
from drapelab.solver.terms.contact.fields import ESCAPE_SPEED

_MOST_TETHERS = 4  # at a vertex, each to another island of pins
_MOST_ISLANDS = 16  # more are merged, since each costs a search


def _shortcuts(points: np.ndarray, hinges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Links across unfolded hinges, and their lengths. Paths along edges alone are up to 15 % too long."""
    edge = points[hinges[:, 1]] - points[hinges[:, 0]]
    span = np.linalg.norm(edge, axis=1)
    wings = (points[hinges[:, 2:]] - points[hinges[:, :1]]).swapaxes(0, 1)
    forward, out = np.sum(wings * edge, axis=2) / span, np.linalg.norm(np.cross(wings, edge), axis=2) / span
    crossing = np.sum(forward * out[::-1], axis=0) / out.sum(axis=0)
    inside = (crossing > 0) & (crossing < span)
    return hinges[inside, 2:], np.hypot(forward[0] - forward[1], out.sum(axis=0))[inside]


def _plan(body: DeformableBody, pinned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(k, 2) vertices and their pins, and (k,) m."""
    from scipy.sparse import csgraph, csr_array  # slow to import, and few scenes need it

    straight = np.vstack([body.edges, *(b.corners - body.first for b in body.batches if b.kind is Spring)])
    found = [(straight, np.linalg.norm(np.subtract(*body.rest[straight.T]), axis=1))]
    found += [_shortcuts(body.rest, b.corners - body.first) for b in body.batches if b.kind is Hinge]
    links, lengths = (np.concatenate(part) for part in zip(*found, strict=True))
    links, first = np.unique(np.sort(links, axis=1), axis=0, return_index=True)
    graph = csr_array((lengths[first], tuple(links.T.astype(np.int32))), shape=(len(pinned),) * 2)

    pins = np.flatnonzero(pinned)
    islands = csgraph.connected_components(graph[pins][:, pins], directed=False)[1] % _MOST_ISLANDS
    searches = [
        csgraph.dijkstra(graph, False, pins[islands == island], return_predecessors=True, min_only=True)
        for island in np.unique(islands)
    ]
    distances, _, sources = (np.column_stack(part) for part in zip(*searches, strict=True))
    nearest = np.argsort(distances, axis=1)[:, :_MOST_TETHERS]
    distances, sources = (np.take_along_axis(table, nearest, axis=1) for table in (distances, sources))
    vertices, which = np.nonzero(np.isfinite(distances) & ~pinned[:, None])
    return np.column_stack([vertices, sources[vertices, which]]).astype(np.uint32), distances[vertices, which]


class Tethers:
    """It lasts as long as the model, and plans again when the pins change."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._plans: dict[DeformableBody, tuple[bytes, tuple[np.ndarray, np.ndarray]]] = {}

    def pull(self, program: Program, state: State, h: float) -> None:
        for body in self._model.bodies:
            if body.tethers and (pinned := state.pinned[body.rows]).any():
                if body not in self._plans or self._plans[body][0] != pinned.tobytes():
                    self._plans[body] = pinned.tobytes(), _plan(body, pinned)
                program.add(_pull, *self._plans[body][1], state.x[body.rows], state.before[body.rows], h)

    def remark(self, state: State) -> str:
        loose = [
            body.name for body in self._model.bodies if body.tethers and not state.pinned[body.rows].any()
        ]
        return f"Tethers do nothing for {loose[0]}, which has no pins." if loose else ""


@scalar
def _pull(ends: Any, lengths: Any, x: Any, before: Any, h: float) -> None:
    """What is already too far is wound in slowly, or switching tethers on would fling it."""
    for index in range(len(ends)):
        vertex, pin = ends[index, 0], ends[index, 1]
        reach = minus(point(x, vertex), point(x, pin))
        distance = length(reach)
        if distance > lengths[index]:
            earlier = length(minus(point(before, vertex), point(before, pin)))
            allowed = min(max(lengths[index], earlier - ESCAPE_SPEED * h), distance)
            store(x[vertex], along(point(x, pin), reach, allowed / distance))
