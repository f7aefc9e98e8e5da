"""Removes the net torque of a Gauss–Seidel sweep.

Its order has a handedness, which spins a taut balloon up.
"""

import numpy as np

from drapelab.solver.model.bodies import DeformableBody
from drapelab.solver.simd.algebra import TINY, ZERO, Vec, store, vec_at
from drapelab.solver.simd.memory import allocate, copy_rows
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar

_PINNED = 1e9  # A pin counts as this many times its mass, which makes it the pivot.


def without_torque(sweeps: Program, bodies: list[DeformableBody], x: np.ndarray) -> Program:
    """Wrap the sweeps of internal constraints, so that they keep each body's angular momentum."""
    program = sweeps.part()
    earlier = [allocate(x[body.padded_rows].shape) for body in bodies]
    for body, copy in zip(bodies, earlier, strict=True):
        program.add(copy_rows, x[body.padded_rows], copy)
    program.extend(sweeps)
    for body, copy in zip(bodies, earlier, strict=True):
        program.add(_undo_rotation, x[body.rows], copy, body.mass)
    return program


@scalar
def _undo_rotation(x: np.ndarray, earlier: np.ndarray, masses: np.ndarray) -> None:
    """Subtract the rigid rotation that has the same angular momentum as the move from `earlier` to `x`."""
    total, centre = 0.0, ZERO
    for row in range(len(x)):
        mass = masses[row] * (1.0 if x[row, 3] > 0 else _PINNED)
        total, centre = total + mass, centre + vec_at(earlier, row) * mass
    centre = centre * (1 / total)
    momentum = a = b = c = ZERO  # The last three are the rows of the inertia tensor.
    for row in range(len(x)):
        mass, arm = masses[row] * (1.0 if x[row, 3] > 0 else _PINNED), vec_at(earlier, row) - centre
        momentum = momentum + arm.cross(vec_at(x, row) - vec_at(earlier, row)) * mass
        spread = mass * (arm @ arm)
        a = a + Vec(spread, 0.0, 0.0) - arm * (mass * arm.x)
        b = b + Vec(0.0, spread, 0.0) - arm * (mass * arm.y)
        c = c + Vec(0.0, 0.0, spread) - arm * (mass * arm.z)
    rotation = Vec(b.cross(c) @ momentum, c.cross(a) @ momentum, a.cross(b) @ momentum) * (
        1 / (a @ b.cross(c) + TINY)
    )
    for row in range(len(x)):
        if x[row, 3] > 0:
            store(x[row], vec_at(x, row) - rotation.cross(vec_at(earlier, row) - centre))
