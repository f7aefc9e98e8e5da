"""The little that is read back from every frame: strain, bounding boxes, a count of contacts, a few rows."""

import numpy as np

from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.gpu.layout import even_pieces
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.rows import STATE_BUFFERS, Frame, Known, Workspace
from drapelab.solver.gpu.sources import THREADS
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State

_MOST_GROUPS = 256  # for one sum; the host adds up their shares


def _slots(counts: list[int]) -> list[dict[str, int]]:
    groups = [min(-(-count // THREADS), _MOST_GROUPS) for count in counts]
    firsts = np.cumsum([0, *groups]).tolist()
    return [{"count": c, "groups": g, "slot": at} for c, g, at in zip(counts, groups, firsts, strict=False)]


def _watched_rows(model: Model, state: State) -> np.ndarray:
    """Those that the hand needs, and those that are drawn as other than a surface."""
    watched = state.pinned | model.spread(
        [(body.added_mass > 0) | (not len(body.triangles)) for body in model.bodies], kind=bool
    )
    watched[[model.hand.first, *([state.grab.particle] if state.grab else [])]] = True
    return np.flatnonzero(watched)


class Summary:
    def __init__(self, model: Model, space: Workspace, edges: np.ndarray) -> None:
        self._model, self._space, self._edge_count, device = model, space, len(edges), space.device
        pieces = [edges[piece] for piece in even_pieces(slice(0, len(edges)), 2)]
        self._edges: list[dict] = _slots([len(piece) for piece in pieces])
        for inputs, piece in zip(self._edges, pieces, strict=True):
            lengths = np.linalg.norm(np.subtract(*model.rest[piece.T]), axis=1)
            inputs |= {"edges": device.buffer(piece, np.uint32), "per_length": device.buffer(1 / lengths)}
        self._bodies = _slots([len(body.rest) for body in model.bodies])
        self._strains = device.zeros(4 * sum(each["groups"] for each in self._edges))
        self._boxes = device.zeros(8 * sum(each["groups"] for each in self._bodies))

    def dispatch(self, passes: Passes, state: State) -> None:
        device, self._watched = self._space.device, _watched_rows(self._model, state)
        for inputs in self._edges:
            passes.add("measure_edges", found=self._strains, **inputs)
        for body, inputs in zip(self._model.bodies, self._bodies, strict=True):
            passes.add("measure_body", None, found=self._boxes, first=body.first, **inputs)
        rows, count = device.buffer(self._watched, np.uint32), len(self._watched)
        self._picked = {name: device.zeros(4 * count) for name in STATE_BUFFERS[:3]}
        for name, picked in self._picked.items():
            passes.add("gather", rows=rows, source=self._space.buffers[name], picked=picked, count=count)

    def frame(self, props: Known) -> Frame:
        """Once the passes have run."""
        held, read = self._space.hold(), self._space.device.read
        largest, sums = read(self._strains).reshape(-1, 4).T[:2].astype(float)
        found, firsts = read(self._boxes).reshape(-1, 2, 4), [each["slot"] for each in self._bodies]
        ends = np.minimum.reduceat(found[:, 0, :3], firsts), np.maximum.reduceat(found[:, 1, :3], firsts)
        with np.errstate(invalid="ignore"):  # of a frame that has diverged
            watched = Known.of(self._watched, *(read(each).reshape(-1, 4) for each in self._picked.values()))
        strain = Strain(float(largest.max()), float(sums.sum()) / self._edge_count)
        return Frame(held, props, watched, strain, np.stack(ends, axis=1), int(found[:, 0, 3].sum()))
