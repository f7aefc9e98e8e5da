"""The readings behind the plots."""

import numpy as np
import pytest

from support import (
    FLOOR,
    WEIGHTLESS,
    G,
    banner,
    cloth,
    engine_of,
    every_method,
    mass_on_spring,
    rigid,
    simulate,
    soft,
)


def gauges(sim, frames):
    engine_of(sim).keep_targets(True)
    sim.step(frames)
    return engine_of(sim).gauges()


@every_method
def test_a_hanging_mass_has_its_energy_and_its_weight_on_the_pin(method):
    read = gauges(simulate(method, mass_on_spring(), drag=30), 90)
    assert read.energy() == pytest.approx(-G - G**2 / 2000, abs=1e-6)
    assert read.pin_force() == pytest.approx(G, rel=1e-6)
    assert np.isnan(read.volume())


def test_a_rigid_body_has_its_momentum_and_the_energy_of_its_spin():
    ball = rigid(mass=2, radius=0.5, velocity=[3, 0, 4], angular_velocity=[0, 10, 0])
    read = gauges(simulate("xpbd", ball, gravity=WEIGHTLESS), 5)
    assert (read.momentum(), read.energy()) == pytest.approx((10, 25 + 10))
    assert np.isnan([read.residual(), read.pin_force()]).all()


def test_volume_is_over_that_at_rest():
    assert gauges(simulate("xpbd", soft(resolution=1, squash=[1, 0.5, 1])), 0).volume() == pytest.approx(0.5)


def test_the_residual_falls_with_vbds_iterations_to_the_references_tolerance():
    def residual(method, iterations):
        return gauges(simulate(method, banner(6, damping=0.001), budget=(4, iterations)), 15).residual()

    assert residual("vbd", 1) > 10 * residual("vbd", 10) > 1e-3
    assert max(residual("vbd", 300), residual("reference", 1)) < 2e-5


@every_method
def test_a_contact_force_is_no_residual(method):
    sim = simulate(
        method, cloth(4, position=[0, 0.001, 0]), cloth(4, name="high", position=[0, 9, 0]), colliders=[FLOOR]
    )
    assert gauges(sim, 10).residual() < 1e-9
