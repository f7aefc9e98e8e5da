"""The state as the shaders hold it (buffers.glsl), and a finished frame of it that stays on the GPU."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.gpu.device import Device, DeviceArray
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.memory import allocate

GUESS = "gpu.guess"  # of VBD, in a state's history
STATE_BUFFERS = ("anchors", "offsets", "befores", "velocities", "guesses")
_SCRATCH = ("kicks", "targets")


def _sum(anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return anchors[:, :3].astype(float) + offsets[:, :3]


class Known(NamedTuple):
    """Some rows, in float64."""

    rows: np.ndarray
    x: np.ndarray
    before: np.ndarray

    @staticmethod
    def of(rows: np.ndarray, anchors: np.ndarray, offsets: np.ndarray, befores: np.ndarray) -> "Known":
        return Known(rows, _sum(anchors, offsets), _sum(anchors, befores))

    def fill(self, state: State) -> None:
        state.x[self.rows, :3], state.before[self.rows, :3] = self.x, self.before


@dataclass(frozen=True, eq=False)
class Frame:
    """All the rows, on the GPU, and the little that is read back from every frame."""

    rows: DeviceArray  # (buffers, n, 4)
    collider_rows: Known  # the colliders, which the host moves
    watched: Known  # the pins, the weights, the ropes and the hand
    strain: Strain
    boxes: np.ndarray  # (bodies, 2, 3) m
    contacts: int

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def positions(self) -> np.ndarray:
        x = _sum(*self.rows.read()[:2])
        x[self.collider_rows.rows] = self.collider_rows.x
        return x

    def known_positions(self, count: int) -> np.ndarray:
        """Zero in the rows that would have to be read back."""
        x = np.zeros((count, 3))
        x[self.watched.rows], x[self.collider_rows.rows] = self.watched.x, self.collider_rows.x
        return x

    def fill(self, state: State) -> None:
        anchors, offsets, befores, velocities, guesses = self.rows.read()
        state.x[:, :3], state.before[:, :3] = _sum(anchors, offsets), _sum(anchors, befores)
        state.v[:, :3] = velocities[:, :3]
        self.collider_rows.fill(state)
        if GUESS in state.history:
            state.history[GUESS] = guesses.astype(float)


class Parked(State):
    """A snapshot whose rows are only in its `origin`. A copy of it has them."""

    @staticmethod
    def of(state: State) -> "Parked":
        empty = np.zeros((0, 4))
        light: dict = {
            "x": empty,
            "v": empty,
            "before": empty,
            "history": dict.fromkeys(state.history, empty),
        }
        return Parked(**vars(State(**vars(state) | light).copy()))

    def copy(self) -> State:
        twin = State(**vars(self)).copy()
        twin.x, twin.v, twin.before = (allocate((len(self.pinned), 4)) for _ in range(3))
        self.origin.fill(twin)
        twin.x[:, 3] = twin.before[:, 3] = self.origin.rows.read()[0, :, 3]
        return twin


class Workspace:
    """A model's buffers on a device."""

    def __init__(self, device: Device, model: Model) -> None:
        self.device, self.count = device, model.particle_count
        self.buffers = {name: device.zeros(4 * self.count) for name in (*STATE_BUFFERS, *_SCRATCH)}
        self._owners = model.spread(range(len(model.bodies)))

    def upload(self, state: State, carriers: np.ndarray) -> None:
        """Rows that have only been looked at go back bit for bit, or a look would change the motion."""
        anchors, offsets, befores, velocities, guesses = rows = np.zeros((5, self.count, 4), np.float32)
        anchors[:, :3], velocities[:], guesses[:] = state.x[:, :3], state.v, state.history.get(GUESS, 0)
        offsets[:, :3], befores[:, :3] = (each[:, :3] - anchors[:, :3] for each in (state.x, state.before))
        if state.origin:
            old = state.origin.rows.read()[:3]
            same = (_sum(old[0], old[1]) == state.x[:, :3]) & (_sum(old[0], old[2]) == state.before[:, :3])
            np.copyto(rows[:3, :, :3], old[:, :, :3], where=same)
        anchors[:, 3], befores[:, 3], velocities[:, 3] = state.x[:, 3], self._owners, carriers
        for name, values in zip(STATE_BUFFERS, rows, strict=True):
            self.buffers[name].write(values)

    def set_velocity(self, row: int, velocity: np.ndarray) -> None:
        self.buffers["velocities"].write(velocity[:3].astype(np.float32), offset=16 * row)

    def positions(self) -> np.ndarray:
        return _sum(*(self.device.read(self.buffers[name]).reshape(-1, 4) for name in STATE_BUFFERS[:2]))

    def hold(self) -> DeviceArray:
        gl, size = self.device.gl, 16 * self.count
        copy = gl.buffer(reserve=len(STATE_BUFFERS) * size)
        for index, name in enumerate(STATE_BUFFERS):
            gl.copy_buffer(copy, self.buffers[name], write_offset=index * size)
        return DeviceArray(self.device, copy, (len(STATE_BUFFERS), self.count, 4))
