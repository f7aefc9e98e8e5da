"""Aerodynamics on the GPU: the wind is sampled once a frame, and its loads are applied in each substep."""

import numpy as np

from drapelab.solver.gpu.buffers import StateBuffers
from drapelab.solver.gpu.layout import fans
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.model.model import Model
from drapelab.solver.model.world import Air
from drapelab.solver.terms.air import density_on, eddies


def _eddy_table(air: Air, time: float) -> np.ndarray:
    waves, phases, amplitudes = eddies(air, time)
    return np.column_stack([waves, phases % (2 * np.pi), amplitudes, 0 * phases]).astype(np.float32)


class GpuAerodynamics:
    def __init__(self, state: StateBuffers) -> None:
        self._state = state
        self._fans: dict[str, list[dict]] = {}  # For each body, the cells around each of its vertices.

    def dispatch(self, model: Model, opening: Passes, substep: Passes) -> None:
        self._state.by_name["displacements"].clear()
        self._air, device = model.world.air, self._state.device
        if self._air is None:
            return
        winds, self._eddies = device.zeros(4 * self._state.count), device.buffer(_eddy_table(self._air, 0.0))
        opening.add("wind", winds=winds, eddies=self._eddies, mean=self._air.wind)
        for body in model.bodies:
            if body.name not in self._fans:
                cells = (body.triangles if len(body.triangles) else body.edges) + body.first
                pieces = fans(device, cells, np.arange(body.rows.start, body.rows.stop))
                self._fans[body.name] = [piece | {"first": piece["first"] + body.first} for piece in pieces]
            given: dict = {"has_plates": len(body.triangles) > 0, "density": density_on(body, self._air)}
            for piece in self._fans[body.name]:
                substep.add("air", winds=winds, **given | piece)

    def begin_frame(self, time: float) -> None:
        if self._air:
            self._eddies.write(_eddy_table(self._air, time))
