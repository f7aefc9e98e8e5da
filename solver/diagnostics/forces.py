"""The forces that a method applied over an engine's latest substep."""

import numpy as np

from drapelab.solver.engine import Engine
from drapelab.solver.methods.base import ElementForce
from drapelab.solver.model.model import Batch, DeformableBody
from drapelab.solver.model.rigid import RigidBody


def loads_of(engine: Engine, body: DeformableBody, batch: Batch) -> list[ElementForce]:
    if not any(batch.moduli(body.material)):
        return []
    return engine.method.loads(batch, body.material, engine.prepare())


def forces_on(engine: Engine, body: DeformableBody | RigidBody) -> np.ndarray:
    """(particles, 3) newtons from a body's elements, or on a rigid one, over the latest substep."""
    forces = np.zeros((engine.model.particle_count, 3))
    engine.prepare()
    if body is not engine.model.hand:  # whose rows are always current
        engine.fetch()
    if isinstance(body, RigidBody):
        forces[body.first] = engine.linkage.force_on(body)
        return forces
    for batch in body.batches:
        for force, term in loads_of(engine, body, batch):
            for rows, gradient in zip(batch.corners.T, term.gradients, strict=True):
                np.subtract.at(forces, rows, np.column_stack(list(gradient * force)))
    return forces


def grab_force(engine: Engine) -> np.ndarray:
    """(3,) newtons with which the hand pulls a body."""
    if (grab := engine.host_state.grab) is None or engine.model.is_collider(grab.particle):
        return np.zeros(3)
    if engine.host_state.pinned[grab.particle]:
        body = engine.model.body_of(grab.particle)
        weight = body.mass[grab.particle - body.first] * np.array(engine.model.gravity_of(body))
        return -forces_on(engine, body)[grab.particle] - weight
    if engine.model.rigid_at(grab.particle):
        return engine.linkage.hand_force()
    return forces_on(engine, engine.model.hand)[grab.particle]
