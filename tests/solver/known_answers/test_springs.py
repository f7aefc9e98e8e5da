"""One mass on one spring."""

import numpy as np
import pytest

from support import (
    WEIGHTLESS,
    G,
    after,
    compliant_methods,
    displacement,
    every_method,
    mass_on_spring,
    simulate,
)

OMEGA = 1000**0.5  # rad/s


def released(method, substeps, damping=0.0):
    spring = mass_on_spring((1, 0, 0), damping=damping)
    simulation = simulate(method, spring, budget=(substeps, 1), gravity=WEIGHTLESS)
    simulation.body("body").positions = [(0, 0, 0), (1.5, 0, 0)]
    return simulation


def worst_departure_from_backward_euler(method, substeps, damping):
    simulation = released(method, substeps, damping)
    h, extension, speed, errors = 1 / (60 * substeps), 0.5, 0.0, []
    for _ in range(60):
        for _ in range(substeps):
            speed = (speed - h * OMEGA**2 * extension) / (1 + (OMEGA * h) ** 2 + h * damping * OMEGA**2)
            extension += h * speed
        errors.append(abs(after(1, simulation).positions[1, 0] - 1 - extension))
    return max(errors)


# v ← (v − h ω² s)/(1 + ω²h² + h τ ω²),  s ← s + h v
@every_method
@pytest.mark.parametrize("substeps", [1, 10, 100])
def test_oscillator_follows_backward_euler(method, substeps):
    assert worst_departure_from_backward_euler(method, substeps, 0.0) == pytest.approx(0, abs=1e-9)


@compliant_methods
@pytest.mark.parametrize("substeps", [1, 10, 100])
def test_damped_oscillator_follows_backward_euler(method, substeps):
    assert worst_departure_from_backward_euler(method, substeps, 0.01) == pytest.approx(0, abs=1e-9)


# Each step leaves (1 + ω²h²)^(−½) of the amplitude, and a period takes 2πh/atan(ωh).
@every_method
@pytest.mark.parametrize(
    ("substeps", "left", "period"), [(1, 0.00064, 0.215895), (10, 0.4351, 0.198876), (100, 0.9200, 0.198694)]
)
def test_oscillator_after_one_second(method, substeps, left, period):
    body = after(60, released(method, substeps))
    phasor = complex(body.positions[1, 0] - 1, -body.velocities[1, 0] / OMEGA) / 0.5
    turns = np.angle(phasor) / (2 * np.pi) % 1 + 1 // period
    assert abs(phasor) == pytest.approx(left, abs=5e-5)
    assert 1 / turns == pytest.approx(period, abs=1e-6)


# extension = m g α, so iterations do not harden the spring
@compliant_methods
@pytest.mark.parametrize("budget", [(1, 1), (1, 10), (1, 1000), (30, 1), (100, 3)], ids=str)
def test_hanging_mass_extends_its_spring_alike_at_any_budget(method, budget):
    drop = -displacement(90, simulate(method, mass_on_spring(), budget=budget, drag=40))[1, 1]
    assert drop == pytest.approx(G / 1000, rel=1e-6)


# v = v0 exp(−drag · t)
@every_method
def test_drag_slows_everything_exponentially(method):
    section, link = mass_on_spring()
    free = section, link | {"pins": [], "velocity": [1, 0, 0]}
    body = after(60, simulate(method, free, gravity=WEIGHTLESS, drag=2))
    assert body.velocities[:, 0] == pytest.approx(np.exp(-2), rel=1e-9)
