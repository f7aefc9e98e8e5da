"""The air's push on the GPU: the wind once a frame, and the loads in each substep."""

from functools import cached_property

import numpy as np

from drapelab.solver.gpu.layout import fans
from drapelab.solver.gpu.passes import Passes
from drapelab.solver.gpu.rows import Workspace
from drapelab.solver.model.model import Model
from drapelab.solver.terms import air


class Draught:
    def __init__(self, model: Model, space: Workspace) -> None:
        self._model, self._space = model, space

    @cached_property
    def _fans(self) -> list[list[dict]]:
        """Of each body."""
        found = []
        for body in self._model.bodies:
            cells = (body.triangles if len(body.triangles) else body.edges) + body.first
            pieces = fans(self._space.device, cells, np.arange(body.rows.start, body.rows.stop))
            found.append([piece | {"first": piece["first"] + body.first} for piece in pieces])
        return found

    def dispatch(self, opening: Passes, substep: Passes) -> None:
        self._space.buffers["kicks"].clear()
        if (medium := self._model.world.air) is None:
            return
        device = self._space.device
        winds, self._eddies = device.zeros(4 * self._space.count), device.buffer(self._eddies_at(0.0))
        opening.add("wind", winds=winds, eddies=self._eddies, mean=medium.wind)
        for body, pieces in zip(self._model.bodies, self._fans, strict=True):
            given: dict = {"has_plates": len(body.triangles) > 0, "density": air.density_on(body, medium)}
            for piece in pieces:
                substep.add("air", winds=winds, **given, **piece)

    def _eddies_at(self, time: float) -> np.ndarray:
        assert self._model.world.air
        waves, phases, swings = air.eddies(self._model.world.air, time)
        return np.column_stack([waves, phases % (2 * np.pi), swings, 0 * phases]).astype(np.float32)

    def plan_frame(self, time: float) -> None:
        if self._model.world.air:
            self._eddies.write(self._eddies_at(time))
