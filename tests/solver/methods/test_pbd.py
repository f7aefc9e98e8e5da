"""PBD's stiffness is a fraction k, so it depends on the budget."""

import numpy as np
import pytest

from support import (
    WEIGHTLESS,
    G,
    after,
    compliant_methods,
    curtain,
    displacement,
    engine_of,
    mass_on_spring,
    rope,
    simulate,
)

K = 1000 / (1000 + 600**2)  # W/(W + α/h²) for 1 kg on 1000 N/m, at the written 10 substeps


def extension(method, substeps, iterations, **options):
    simulation = simulate(method, mass_on_spring(), budget=(10, 1), options=options, drag=40)
    simulation.substeps, simulation.iterations = substeps, iterations
    return -displacement(600, simulation)[1, 1]


# extension = g h² (1 − k)/k
@pytest.mark.parametrize("substeps", [5, 10, 40])
def test_stiffness_drifts_with_the_substep(substeps):
    assert extension("pbd", substeps, 1) == pytest.approx(G / (60 * substeps) ** 2 * (1 - K) / K, rel=1e-6)


@compliant_methods
@pytest.mark.parametrize("budget", [(5, 1), (40, 1), (10, 8)], ids=str)
def test_the_other_methods_hold(method, budget):
    assert extension(method, *budget) == pytest.approx(G / 1000, rel=1e-6)


# n iterations leave (1 − k')ⁿ of the error. With k' = 1 − (1 − k)^(1/n) that is 1 − k again.
@pytest.mark.parametrize(("corrected", "left"), [(True, 1 - K), (False, (1 - K) ** 8)])
def test_iteration_correction(corrected, left):
    expected = G / 600**2 * left / (1 - left)
    assert extension("pbd", 10, 8, iteration_correction=corrected) == pytest.approx(expected, rel=1e-6)


def test_a_sheet_drifts_as_a_spring_does():
    def drop(substeps):
        simulation = simulate("pbd", curtain(8, stretch=100), budget=(40, 1), drag=60)
        simulation.substeps = substeps
        return -displacement(60, simulation)[-8:, 1].mean()

    assert drop(40) / drop(80) == pytest.approx(4, rel=0.02)


def test_it_says_when_it_has_drifted():
    simulation = simulate("pbd", mass_on_spring(), budget=(10, 1))
    engine = engine_of(simulation)
    assert engine.method.remark(engine.prepare()) == ""
    simulation.substeps = 20
    assert "10×1" in engine.method.remark(engine.prepare())


# Whatever is not rigid motion decays by exp(−τ (2πf)² t).
@pytest.mark.parametrize("frequency", [3.0, 6.0])
def test_damping_slows_deformation_and_spares_drift(frequency):
    link = rope([(0, 0, 0), (1, 0, 0)], material={"stretch": 1e-6, "density": 1e3, "damping": 0.002})
    simulation = simulate("pbd", link, options={"damping_frequency": frequency}, gravity=WEIGHTLESS)
    simulation.body("body").velocities = [(0, 3, 0), (2, 3, 0)]
    left = np.exp(-0.002 * (2 * np.pi * frequency) ** 2 * 0.5)
    assert after(30, simulation).velocities == pytest.approx(np.array([(1 - left, 3, 0), (1 + left, 3, 0)]))
