"""Each of VBD's switches measurably does its job."""

import numpy as np
import pytest

from support import (
    FLOOR,
    WEIGHTLESS,
    G,
    after,
    banner,
    cantilever,
    cloth,
    curtain,
    displacement,
    engine_of,
    residual_speed,
    simulate,
    soft,
    thrash,
)

CHEBYSHEV = {"chebyshev": True, "spectral_radius": 0.9}


# The sheet should extend by σ g L²/(2Y). From the inertial guess, what a sweep leaves acts as extra weight.
def test_adaptive_start_holds_a_resting_shape():
    def extension(adaptive):
        sheet = curtain(33, poisson=0)
        simulation = simulate("vbd", sheet, budget=(20, 1), options={"adaptive_start": adaptive}, drag=40)
        return -displacement(45, simulation)[-33:, 1].mean() / (0.15 * G / (2 * 260))

    assert extension(True) == pytest.approx(1, rel=0.01)
    assert extension(False) > 2


@pytest.mark.parametrize("adaptive", [True, False])
def test_stiff_cloth_falls_freely_from_the_start(adaptive):
    sheet = cloth(16, material={"stretch": 1e6})
    body = after(15, simulate("vbd", sheet, options={"adaptive_start": adaptive}))
    assert body.velocities[:, 1] == pytest.approx(-G / 4, rel=1e-8)


@pytest.mark.parametrize("adaptive", [True, False])
def test_stiff_cloth_swings_down_without_flutter(adaptive):
    simulation = simulate("vbd", banner(16, stretch=1e5), options={"adaptive_start": adaptive}, drag=3)
    assert after(480, simulation).positions[:, 1].min() < -0.95
    assert residual_speed(simulation) < (0.002 if adaptive else 0.1)  # the inertial guess leaves a tremor


def test_a_whirled_stiff_tet_does_not_spin_itself_up():
    tet = soft(shape="tet", size=0.4, material={"young": 1e9})
    simulation = simulate("vbd", tet, budget=(10, 1), gravity=WEIGHTLESS, drag=3)
    simulation.body("body").velocities = np.cross((20, 30, -40), simulation.body("body").positions)
    thrash(simulation)
    simulation.step(180)
    assert residual_speed(simulation) < 0.001


def test_chebyshev_converges_faster():
    def first_step(iterations, options=None):
        return displacement(
            1, simulate("vbd", cantilever(young=1e5), budget=(1, iterations), options=options)
        )

    exact = first_step(2000)
    plain, accelerated = (np.abs(first_step(20, options) - exact).max() for options in (None, CHEBYSHEV))
    assert accelerated < plain / 50


def test_chebyshev_leaves_colliding_vertices_out():
    def landed(options):
        block = soft(size=0.2, resolution=2, position=[0, 0.1, 0], velocity=[0.5, -1, 0])
        options = options | {"rigid_modes": False}  # They would move those vertices too.
        return after(1, simulate("vbd", block, budget=(1, 2), options=options, colliders=[FLOOR])).positions

    plain, accelerated = (landed(options).reshape(3, 3, 3, 3) for options in ({}, CHEBYSHEV))
    assert accelerated[:, 0, :, 1] == pytest.approx(0, abs=1e-12)  # extrapolated, they would leave the floor
    assert np.abs(accelerated[:, 1:] - plain[:, 1:]).max() > 1e-4


def test_it_says_that_chebyshev_needs_two_iterations():
    engines = (engine_of(simulate("vbd", banner(), budget=(1, n), options=CHEBYSHEV)) for n in (1, 2))
    assert [bool(engine.method.remark(engine.prepare())) for engine in engines] == [True, False]


def energy_gain(seed, line_search):
    """G after one sweep over a crumpled sheet, over G before it. G = Σ m|x − y|²/(2h²) + E(x)."""
    sheet = cloth(3, material={"density": 1, "stretch": 1e4})
    simulation = simulate(
        "vbd", sheet, budget=(1, 1), options={"line_search": line_search}, gravity=WEIGHTLESS
    )
    body, engine = simulation.body("body"), engine_of(simulation)
    body.positions = start = np.random.default_rng(seed).normal(scale=0.01, size=(9, 3))

    def energy():
        elastic = sum(
            batch.size @ batch.kind.energy(batch.points(engine.state.x), batch.rest(), batch.moduli(material))
            for batch, material in engine.prepare().batches
        )
        return elastic + body.mass @ ((body.positions - start) ** 2).sum(axis=1) * 60**2 / 2

    before = energy()
    simulation.step()
    return energy() / before


def test_line_search_stops_a_sweep_from_raising_the_energy():
    assert max(energy_gain(seed, line_search=False) for seed in range(20)) > 1
    assert max(energy_gain(seed, line_search=True) for seed in range(20)) < 1


# Penalty contact sinks in by g/k, where k is its stiffness per mass.
def test_penalty_contact_sinks_in_by_its_load():
    options = {"contact": "penalty", "contact_stiffness": 1e4}
    sheet = cloth(4, material={"thickness": 0})
    body = after(120, simulate("vbd", sheet, options=options, colliders=[FLOOR], drag=20))
    assert body.positions[:, 1] == pytest.approx(-G / 1e4, rel=1e-6)
