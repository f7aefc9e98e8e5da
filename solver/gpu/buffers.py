"""The state as the shaders hold it (buffers.glsl). A position is a float32 anchor plus a float32 offset."""

import numpy as np

from drapelab.solver.gpu.device import Device, DeviceArray
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State

STATE_BUFFERS = ("anchors", "offsets", "befores", "velocities", "guesses")
_SCRATCH = ("displacements", "targets")


def positions_of(anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return anchors[:, :3].astype(float) + offsets[:, :3]


class StateBuffers:
    """A model's buffers on a device. Each has four numbers for each row of the state."""

    def __init__(self, device: Device, model: Model) -> None:
        self.device, self.count = device, model.particle_count
        self.by_name = {name: device.zeros(4 * self.count) for name in (*STATE_BUFFERS, *_SCRATCH)}
        self._owners = model.spread(range(len(model.bodies)))

    def upload(
        self, state: State, carriers: np.ndarray, guesses: np.ndarray, earlier: np.ndarray | None
    ) -> None:
        """Rows that are as in `earlier` go back bit for bit, so that reading them changes nothing."""
        anchors, offsets, befores, velocities, _ = rows = np.zeros((5, self.count, 4), np.float32)
        anchors[:, :3], velocities[:], rows[4, :, :2] = state.x[:, :3], state.v, guesses
        offsets[:, :3], befores[:, :3] = (each[:, :3] - anchors[:, :3] for each in (state.x, state.before))
        if earlier is not None:
            x, before = positions_of(earlier[0], earlier[1]), positions_of(earlier[0], earlier[2])
            np.copyto(
                rows[:3, :, :3],
                earlier[:3, :, :3],
                where=(x == state.x[:, :3]) & (before == state.before[:, :3]),
            )
        anchors[:, 3], befores[:, 3], velocities[:, 3] = state.x[:, 3], self._owners, carriers
        for name, values in zip(STATE_BUFFERS, rows, strict=True):
            self.by_name[name].write(values)

    def set_velocity(self, row: int, velocity: np.ndarray) -> None:
        self.by_name["velocities"].write(velocity[:3].astype(np.float32), offset=16 * row)

    def positions(self) -> np.ndarray:
        return positions_of(
            *(self.device.read(self.by_name[name]).reshape(-1, 4) for name in STATE_BUFFERS[:2])
        )

    def copy(self) -> DeviceArray:
        """(buffers, n, 4) a copy that stays on the device."""
        return self.device.joined([self.by_name[name] for name in STATE_BUFFERS], (-1, self.count, 4))
