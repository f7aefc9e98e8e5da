"""A surface's vertices and normals, made on the GPU for the renderer to draw from there."""

import numpy as np

from drapelab.solver.gpu.device import DeviceArray
from drapelab.solver.gpu.layout import fans
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.rows import Workspace

_FIELDS = 9  # position, normal and paint


class GpuSurface:
    """Its points are `rows` (n,), or a blend of (n, 4). The vertices drawn are `copies` of those."""

    def __init__(
        self,
        space: Workspace,
        rows: np.ndarray,
        weights: np.ndarray | None,
        triangles: np.ndarray,
        copies: np.ndarray | None,
    ) -> None:
        self._space, device = space, space.device
        if weights is None:
            rows, weights = np.repeat(rows, 4).reshape(-1, 4), np.tile(np.eye(4)[0], (len(rows), 1))
        copies = np.arange(len(rows)) if copies is None else copies
        self._count = len(copies)
        self._common = space.buffers | {
            "count": len(rows),
            "rows": device.buffer(rows, np.uint32),
            "weights": device.buffer(weights),
            "points": device.zeros(4 * len(rows)),
            "copies": device.buffer(copies, np.uint32),
        }
        self._pieces = [
            piece | {"vertices": device.zeros(_FIELDS * piece["count"])}
            for piece in fans(device, triangles, copies, _FIELDS)
        ]

    def vertices(self, paint: np.ndarray) -> DeviceArray:
        device = self._space.device
        passes, whole = Passes(device, self._common), device.gl.buffer(reserve=4 * _FIELDS * self._count)
        passes.add("skin_points")
        for piece in self._pieces:
            passes.add("skin_vertices", paint=tuple(paint), **piece)
        passes.run()
        for piece in self._pieces:
            device.gl.copy_buffer(whole, piece["vertices"], write_offset=4 * _FIELDS * piece["first"])
        device.gl.finish()  # or another context might not see it
        return DeviceArray(device, whole, (self._count, _FIELDS))
