"""The vertices and normals of render meshes, made on the GPU for the renderer to draw from there."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from drapelab.solver.gpu.buffers import StateBuffers
from drapelab.solver.gpu.device import DeviceArray
from drapelab.solver.gpu.layout import fans
from drapelab.solver.gpu.passes import Passes

_FIELDS = 9  # A vertex has a position, a normal and a colour.


class _GpuRenderMesh:
    """Its points are the state's `rows` (n,), or blends of `rows` (n, 4).

    The vertices drawn are `copies` of those.
    """

    def __init__(
        self,
        state: StateBuffers,
        rows: np.ndarray,
        weights: np.ndarray | None,
        triangles: np.ndarray,
        copies: np.ndarray | None,
    ) -> None:
        self._device = device = state.device
        if weights is None:
            rows, weights = np.repeat(rows, 4).reshape(-1, 4), np.tile(np.eye(4)[0], (len(rows), 1))
        copies = np.arange(len(rows)) if copies is None else copies
        self._common = {
            **state.by_name,
            "count": len(rows),
            "rows": device.buffer(rows, np.uint32),
            "weights": device.buffer(weights),
            "points": device.zeros(4 * len(rows)),
            "copies": device.buffer(copies, np.uint32),
        }
        self._pieces = list(fans(device, triangles, copies, _FIELDS))
        self._vertices = [device.zeros(_FIELDS * piece["count"]) for piece in self._pieces]

    def vertices(self, paint: np.ndarray) -> DeviceArray:
        passes = Passes(self._device, self._common)
        passes.add("render_points")
        for piece, vertices in zip(self._pieces, self._vertices, strict=True):
            passes.add("render_vertices", paint=tuple(paint), vertices=vertices, **piece)
        passes.run()
        joined = self._device.joined(self._vertices, (-1, _FIELDS))
        self._device.gl.finish()  # Otherwise the window's context might not see the result.
        return joined


class RenderMeshes:
    """Keeps each render mesh's buffers for as long as its key lives."""

    def __init__(self, state: StateBuffers) -> None:
        self._state = state
        self._meshes: WeakKeyDictionary[object, _GpuRenderMesh] = WeakKeyDictionary()

    def vertices(self, key: object, paint: np.ndarray, mesh: Sequence[np.ndarray | None]) -> DeviceArray:
        """(n, 9) at the buffers' current positions. `mesh` has the arguments of `_GpuRenderMesh`."""
        device = self._state.device
        if key not in self._meshes:
            self._meshes[key] = device.call(_GpuRenderMesh, self._state, *mesh)
        vertices = device.call(self._meshes[key].vertices, paint)
        if not device.is_lent:
            vertices.read()  # If it were read later, whoever draws it would wait for the next frame.
        return vertices
