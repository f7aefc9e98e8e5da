"""A method written outside the package, in 35 lines, gets contact, joints and the grab from the terms."""

from dataclasses import replace

import numpy as np
import pytest

from drapelab.solver.elements.base import coupling
from drapelab.solver.methods import SOLVERS
from drapelab.solver.methods.base import Method
from drapelab.solver.methods.layout import ElementGroups
from drapelab.solver.simd.algebra import ZERO, Vec, combine
from drapelab.solver.simd.memory import allocate
from support import FLOOR, G, after, cloth, engine_of, joint, mass_on_spring, rigid, simulate


def add_corrections(kind, moduli, corners, data, x, corrections, per_h_squared):
    """Δλ = −C/(Σ w|∇C|² + α/h²) for every constraint, from the same positions."""
    for group in corners.groups():  # A group is as many elements as there are SIMD lanes.
        particles, (per_size, *rest) = [x[rows] for rows in corners[group]], data[group]
        w = [particle[3] for particle in particles]
        constraints = kind.constraints([Vec.of(particle) for particle in particles], rest, moduli)
        steps = [-c.value / (coupling(c, c, w) + per_size * per_h_squared / c.modulus) for c in constraints]
        for corner, rows in enumerate(corners[group]):
            change = combine(steps, (c.gradients[corner] for c in constraints)) * w[corner]
            corrections[rows] = *(Vec.of(corrections[rows]) + change), 0.0


def apply_corrections(x, corrections):
    for group in x.groups():
        *position, w = x[rows := x.consecutive(group)]
        x[rows] = *(Vec(*position) + Vec.of(corrections[rows])), w
        corrections[rows] = *ZERO, 0.0


class JacobiXPBD(Method):
    """One Jacobi iteration of XPBD in each substep."""

    name, colour, summary = "jacobi", "#ffffff", "All constraints move their vertices at once."

    def record(self, program, step):
        x, corrections = step.state.x[step.model.lane_rows], allocate(step.state.x.shape)
        self.predict(program, step)
        for batch, material in step.batches:
            groups = ElementGroups(batch, self.width, threads=1)
            tables = batch.kind, batch.moduli(material), groups.corners, groups.data
            program.add(add_corrections, *tables, x, corrections, 1 / step.h**2)
        program.add(apply_corrections, x, corrections)
        for term in step.terms:
            term.project(program, is_first=True)
        self.finish(program, step)


@pytest.fixture
def under_jacobi(monkeypatch):
    monkeypatch.setitem(SOLVERS, JacobiXPBD.name, JacobiXPBD)

    def start(*bodies, **keys):
        simulation = simulate("xpbd", *bodies, drag=8, **keys)
        engine = engine_of(simulation)
        engine.update(engine.model, replace(engine.plan, method=JacobiXPBD.name))
        assert isinstance(engine.method, JacobiXPBD)
        return simulation

    return start


def test_it_solves_the_elements(under_jacobi):
    assert after(120, under_jacobi(mass_on_spring())).positions[1, 1] == pytest.approx(
        -1 - G / 1000, abs=2e-4
    )


def test_it_gets_contact_with_colliders_and_between_bodies(under_jacobi):
    material = {"thickness": 0.02, "stretch": 10}
    upper = cloth(5, size=0.5, position=[0, 0.15, 0], material=material)
    lower = cloth(5, name="lower", position=[0, 0.05, 0], material=material)
    simulation = under_jacobi(upper, lower, colliders=[FLOOR])
    assert after(90, simulation).positions[:, 1] == pytest.approx(0.03, abs=2e-3)
    assert simulation.body("lower").positions[:, 1] == pytest.approx(0.01, abs=1e-4)


def test_it_gets_joints(under_jacobi):
    ball = rigid(radius=0.05, mass=2, position=[0.3, -0.4, 0])
    body = after(300, under_jacobi(ball, joint("distance", to_anchor=[0, 0, 0])))
    assert body.positions[0] == pytest.approx([0, -0.5, 0], abs=1e-3)
    assert body.forces[0, 1] == pytest.approx(2 * G, rel=1e-3)


def test_it_gets_the_grab(under_jacobi):
    simulation, target = under_jacobi(cloth(5, material={"stretch": 50})), np.array([0, 0.5, 0])
    simulation.body("body").grab(12, target)
    assert after(180, simulation).positions[12] == pytest.approx(target - [0, G / 40**2, 0], abs=2e-3)
