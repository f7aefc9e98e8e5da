"""The summary that is read back from every frame: strain, bounding boxes, a count of contacts, a few rows."""

import numpy as np

from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.gpu.buffers import STATE_BUFFERS, StateBuffers, positions_of
from drapelab.solver.gpu.frame import GpuFrame, HostRows
from drapelab.solver.gpu.layout import even_pieces
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.render_meshes import RenderMeshes
from drapelab.solver.gpu.sources import THREADS
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State

_MAX_GROUPS = 256  # The most work groups for one reduction; the host adds up their results.


def _slots(counts: list[int]) -> list[dict[str, int]]:
    """For each reduction over `count` items: its work groups, and its first slot in the buffer of results."""
    groups = [min(-(-count // THREADS), _MAX_GROUPS) for count in counts]
    firsts = np.cumsum([0, *groups]).tolist()
    return [{"count": c, "groups": g, "slot": at} for c, g, at in zip(counts, groups, firsts, strict=False)]


def _watched_rows(model: Model, state: State) -> np.ndarray:
    """The rows that the hand needs, and those that are drawn as something other than a surface."""
    watched = state.pinned | model.spread(
        [(body.added_mass > 0) | (not len(body.triangles)) for body in model.bodies], kind=bool
    )
    watched[[model.hand_row, *([state.grab.particle] if state.grab else [])]] = True
    return np.flatnonzero(watched)


class FrameSummary:
    def __init__(self, model: Model, state: StateBuffers) -> None:
        self._model, self._state, self._render_meshes, device = (
            model,
            state,
            RenderMeshes(state),
            state.device,
        )
        edges = np.concatenate([body.edges + body.first for body in model.bodies])
        lengths, self._edge_count = np.concatenate([body.rest_lengths for body in model.bodies]), len(edges)
        pieces = even_pieces(slice(0, len(edges)), 2)
        self._edges: list[dict] = _slots([piece.stop - piece.start for piece in pieces])
        for inputs, piece in zip(self._edges, pieces, strict=True):
            inputs |= {
                "edges": device.buffer(edges[piece], np.uint32),
                "per_length": device.buffer(1 / lengths[piece]),
            }
        self._bodies = _slots([len(body.start) for body in model.bodies])
        self._strains = device.zeros(4 * sum(each["groups"] for each in self._edges))
        self._boxes = device.zeros(8 * sum(each["groups"] for each in self._bodies))

    def dispatch(self, passes: Passes, state: State) -> None:
        device, self._watched = self._state.device, _watched_rows(self._model, state)
        for inputs in self._edges:
            passes.add("measure_edges", found=self._strains, **inputs)
        for body, inputs in zip(self._model.bodies, self._bodies, strict=True):
            passes.add("measure_body", None, found=self._boxes, first=body.first, **inputs)
        rows, count = device.buffer(self._watched, np.uint32), len(self._watched)
        self._picked = {name: device.zeros(4 * count) for name in STATE_BUFFERS[:3]}
        for name, picked in self._picked.items():
            passes.add("gather", rows=rows, source=self._state.by_name[name], picked=picked, count=count)

    def frame(self, collider_rows: HostRows) -> GpuFrame:
        """Make the frame, once the passes have run."""
        rows, read = self._state.copy(), self._state.device.read
        largest, sums = read(self._strains).reshape(-1, 4).T[:2].astype(float)
        found, firsts = read(self._boxes).reshape(-1, 2, 4), [each["slot"] for each in self._bodies]
        ends = np.minimum.reduceat(found[:, 0, :3], firsts), np.maximum.reduceat(found[:, 1, :3], firsts)
        with np.errstate(invalid="ignore"):  # The frame may have diverged.
            anchors, offsets, befores = (read(each).reshape(-1, 4) for each in self._picked.values())
            watched = HostRows(self._watched, positions_of(anchors, offsets), positions_of(anchors, befores))
        strain = Strain(float(largest.max()), float(sums.sum()) / self._edge_count)
        boxes, contacts = np.stack(ends, axis=1), int(found[:, 0, 3].sum())
        return GpuFrame(rows, collider_rows, watched, strain, boxes, contacts, self._render_meshes)
