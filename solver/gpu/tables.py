"""The bodies and the colliders, as the structs of bodies.glsl and colliders.glsl."""

from itertools import accumulate

import moderngl
import numpy as np

from drapelab.solver.gpu.coverage import SHAPE_NAMES
from drapelab.solver.gpu.device import Device
from drapelab.solver.gpu.frame import HostRows
from drapelab.solver.model.model import FRAME_ROWS, Model
from drapelab.solver.terms.kinematics import KinematicDriver

# std430 pads a vec3, and each column of a mat3, to 16 bytes.
BODY = np.dtype([("gravity", "3f4"), ("surface", "3f4"), ("bits", "2u4")])
COLLIDER = np.dtype(
    [
        *(("origin", "3f4"), ("convex_radius", "f4"), ("remainder", "3f4"), ("sqrt_friction", "f4")),
        *(("core", "3f4"), ("restitution", "f4"), ("shift", "3f4"), ("depth", "f4")),
        *(("axes", "(3,4)f4"), ("turns", "(3,4)f4"), ("shape", "u4"), ("bits", "2u4"), ("padding", "u4")),
    ]
)
_ALIGNED = 16  # This many colliders fill a multiple of 256 bytes, the coarsest offset that a driver demands.


def body_table(device: Device, model: Model) -> moderngl.Buffer:
    table = np.zeros(len(model.bodies), BODY)
    for index, body in enumerate(model.bodies):
        surface = body.material.thickness / 2, body.material.friction**0.5, body.material.restitution
        table[index] = model.gravity_of(body), surface, body.filter.bits
    return device.buffer(table, BODY)


class ColliderTable:
    """The colliders at each substep of a frame, moved by the host in float64. It binds one `substep`."""

    def __init__(self, device: Device, model: Model, driver: KinematicDriver, x: np.ndarray) -> None:
        self._model, self._driver, self.substep = model, driver, 0
        count = (len(model.colliders) // _ALIGNED + 1) * _ALIGNED
        self._table = np.zeros((len(driver.steps) if driver.movers else 1, count), COLLIDER)
        self._buffer, self.size = device.buffer(self._table, COLLIDER), self._table[0].nbytes
        spacing = min(body.spacing for body in model.bodies)
        for index, collider in enumerate(model.colliders):
            own, is_met = self._table[:, index], collider.shape in SHAPE_NAMES
            own["convex_radius"], own["core"], own["depth"] = (
                collider.convex_radius,
                collider.core,
                min(collider.depth, spacing),
            )
            own["sqrt_friction"], own["restitution"] = collider.friction**0.5, collider.restitution
            own["shape"], own["bits"] = (
                (SHAPE_NAMES.index(collider.shape), collider.bits) if is_met else (0, 0)
            )

        self._rows = np.arange(model.body_rows.stop, model.hand_row)
        self._frames = np.array([own.first for own in model.collider_rows], int)[:, None] + np.arange(
            FRAME_ROWS
        )
        self._slots = np.full(model.particle_count, -1)  # Each row's mover; the last one stands still.
        self._slots[driver.rows[:, 0]] = driver.rows[:, 1]
        self.carriers = np.where(self._slots >= 0, model.carriers, -1)
        self._place(x, self._paths(len(self._table)))

    def bind_to_storage_buffer(self, binding: int) -> None:
        offset = self.size * min(self.substep, len(self._table) - 1)
        self._buffer.bind_to_storage_buffer(binding, offset=offset, size=self.size)

    def _paths(self, substeps: int) -> np.ndarray:
        """(substeps + 1, movers + 1, 4, 4) each mover's transform since the start of the frame."""
        steps = np.pad(self._driver.steps[:substeps], ((1, 0), (0, 1), (0, 1), (0, 0))) + np.eye(4)
        return np.array(list(accumulate(steps, lambda so_far, step: step @ so_far)))

    def _carried(self, x: np.ndarray, rows: np.ndarray, paths: np.ndarray) -> np.ndarray:
        matrices = paths[:, self._slots[rows]]
        return np.einsum("t...ij,...j->t...i", matrices[..., :3, :3], x[rows, :3]) + matrices[..., :3, 3]

    def _place(self, x: np.ndarray, paths: np.ndarray) -> None:
        frames = self._carried(x, self._frames, paths)
        origins, axes = frames[:, :, 0], frames[:, :, 1:] - frames[:, :, :1]
        own = self._table[: len(paths) - 1, : len(self._frames)]
        own["origin"], own["axes"][..., :3] = origins[1:], axes[1:]
        own["remainder"], own["shift"] = origins[1:] - own["origin"], np.diff(origins, axis=0)
        own["turns"][..., :3] = np.diff(axes, axis=0)
        self._buffer.write(self._table.reshape(-1).view(np.uint8))

    def begin_frame(self, x: np.ndarray, substeps: int) -> HostRows:
        """Upload the poses that the driver has planned for this frame. Returns where the colliders end up."""
        if not self._driver.movers:
            return HostRows(self._rows, *[x[self._rows, :3]] * 2)
        self._place(x, paths := self._paths(substeps))
        return HostRows(self._rows, *self._carried(x, self._rows, paths[[-1, -2]]))
