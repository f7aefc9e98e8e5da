"""The free motion of rigid bodies: predicting it, and applying the rotation at the end of a substep.

A body's rows are its centre, the tips of its three axes, and its rotation vector, scaled by √I and about its
own axes. `RigidBody` explains why.
"""

import numpy as np

from drapelab.solver.collision.posed_shapes import PosedShape, rotated, update_pose
from drapelab.solver.model.rigid import ROTATION
from drapelab.solver.simd.algebra import ZERO, Vec, store, vec, vec_at
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined, scalar


@scalar
def predict_rigids(
    rigids: Records[PosedShape], x: np.ndarray, v: np.ndarray, before: np.ndarray, decay: float, h: float
) -> None:
    """Move each body's centre and rotation vector to its inertial target."""
    for rigid in rigids:
        for row in range(rigid.row, rigid.row + ROTATION + 1):
            for column in range(4):
                before[row, column] = x[row, column]
        for is_rotation in range(2):
            row = rigid.row + ROTATION * is_rotation
            velocity = vec_at(v, row)
            if x[row, 3] > 0:
                velocity = velocity * decay + vec(rigid.gravity) * (0.0 if is_rotation else h)
            store(x[row], vec_at(x, row) + velocity * h)
            store(rigid.target[is_rotation], vec_at(x, row))


@inlined
def apply_rotation(rigid: PosedShape, x: np.ndarray, v: np.ndarray, h: float) -> None:
    """Rotate a body's axes by its rotation vector, clear that vector, and apply the gyroscopic term."""
    update_pose(rigid, x)
    first = vec_at(rigid.now, 1).unit()
    third = first.cross(vec_at(rigid.now, 2)).unit()
    for index, axis in enumerate((first, third.cross(first), third)):
        store(x[rigid.row + 1 + index], vec_at(x, rigid.row) + axis)
    # Euler's equations rotate p = √I ω about I p/√det I, which keeps the energy. This is a midpoint step.
    row, (a, b, c) = rigid.row + ROTATION, vec(rigid.inv_sqrt_inertia)
    rate = h * a * b * c if x[row, 3] > 0 else 0.0  # A body that is held keeps the spin that it is given.
    rates, p = Vec(rate / a**2, rate / b**2, rate / c**2), vec_at(v, row)
    halfway = rotated(p, rates.times(p) * 0.5)
    store(v[row], rotated(p, rates.times(halfway)))
    store(x[row], ZERO)
