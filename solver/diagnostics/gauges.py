"""Readings of the latest frame: energy, momentum, volume, the load on the pins, and the residual."""

import numpy as np

from drapelab.solver.diagnostics.forces import forces_on
from drapelab.solver.engine import Engine
from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.newton.elastic import Elasticity
from drapelab.solver.model.model import STANDARD_GRAVITY
from drapelab.solver.model.rigid import TURN
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.pressure import volume_of


class Gauges:
    """A reading that the scene does not have is NaN."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._elasticities: dict[bool, tuple[Substep, Elasticity]] = {}

    def _elastic(self, h: float) -> tuple[float, np.ndarray]:
        engine, step = self.engine, self.engine.prepare()
        damped = h < np.inf
        engine.fetch()
        if damped not in self._elasticities or self._elasticities[damped][0] is not step:
            rows, program = np.arange(engine.model.particle_count), Program(engine.width, engine.on_kernel)
            self._elasticities[damped] = step, Elasticity(engine.model, engine.state, rows, h, program)
        return self._elasticities[damped][1].evaluate()

    def energy(self) -> float:
        """J: kinetic, gravitational from the origin, and elastic. Joints and gas are left out."""
        model, state, total = self.engine.model, self.engine.state, self._elastic(np.inf)[0]
        for body in model.all_bodies:
            x, v = state.x[body.rows, :3], state.v[body.rows, :3]
            total += body.mass @ (np.sum(v * v, axis=1) / 2 - x @ model.gravity_of(body))
        return float(total + sum(np.sum(state.v[rigid.first + TURN] ** 2) / 2 for rigid in model.rigids))

    def momentum(self) -> float:
        """kg·m/s"""
        v = self.engine.state.v
        return float(
            np.linalg.norm(np.sum([b.mass @ v[b.rows, :3] for b in self.engine.model.all_bodies], axis=0))
        )

    def volume(self) -> float:
        """Of the solids and the closed cloth, over that at rest."""
        x, closed = self.engine.state.x, [body for body in self.engine.model.bodies if body.closed]
        now = sum(abs(volume_of(x[body.rows, :3], body.triangles)) for body in closed)
        at_rest = sum(abs(volume_of(body.rest, body.triangles)) for body in closed)
        return now / at_rest if at_rest else np.nan

    def pin_force(self) -> float:
        """N: the size of the sum of what the deformable bodies put on their pins."""
        engine, pinned = self.engine, self.engine.state.pinned
        held = [body for body in engine.model.bodies if pinned[body.rows].any()]
        loads = [forces_on(engine, body)[pinned].sum(axis=0) for body in held]
        return float(np.linalg.norm(np.sum(loads, axis=0))) if loads else np.nan

    def residual(self) -> float:
        """The root mean square of the latest substep's unbalanced force, over each vertex's weight.

        It needs `Engine.keep_targets`. It leaves out the vertices whose other forces it does not know: those
        in contact or in a joint, and those of balloons and tethered bodies.
        """
        engine, step, h = self.engine, self.engine.prepare(), self.engine.plan.budget.h
        x, counted = engine.state.x, np.zeros(engine.model.particle_count, bool)
        for body in engine.model.bodies:
            counted[body.rows] = not (body.is_balloon or body.tethers)
        counted[engine.linkage.loaded_rows()] = False
        counted[step.contact.touching_rows(Program(engine.width))] = False
        rows = np.flatnonzero(counted & (x[:, 3] > 0))
        if step.targets is None or not step.targets[:, 3].any() or not len(rows):
            return np.nan
        unbalanced = (x[rows, :3] - step.targets[rows, :3]) / h**2 + self._elastic(h)[1][rows] * x[rows, 3:]
        return float(np.sqrt(np.mean(np.sum(unbalanced**2, axis=1)))) / STANDARD_GRAVITY
