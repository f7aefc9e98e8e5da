"""Sheets under their own weight."""

from functools import cache

import numpy as np
import pytest

from support import (
    WEIGHTLESS,
    G,
    after,
    cloth,
    compliant_methods,
    curtain,
    displacement,
    every_method,
    pins,
    simulate,
)


# A sheet hung by one edge extends by σ g L²/(2Y).
@every_method
def test_hanging_sheet_extends_under_its_weight(method):
    sheet = curtain(33, density=0.15, stretch=260, poisson=0)
    drop = -displacement(20, simulate(method, sheet, budget=(100, 1), drag=110))[-33:, 1].mean()
    assert drop == pytest.approx(0.15 * G / (2 * 260), rel=0.02)


# A light strip extends by F L/(Y w).
@compliant_methods
@pytest.mark.parametrize("model", ["membrane", "springs"])
def test_strip_extends_under_an_end_load(method, model):
    length, width, stretch, load = 2.0, 0.3, 5000.0, 0.3
    # Each vertex of the last row carries its share of the width.
    shares = {"membrane": (0.2, 0.4, 0.3, 0.1), "springs": (1 / 6, 1 / 3, 1 / 3, 1 / 6)}[model]
    strip = cloth(
        (4, 21),
        model=model,
        size=[width, length],
        rotation=[90, 0, 0],
        pins=pins(0, 1, 2, 3),
        weights=[{"vertices": [80 + index], "mass": load * share} for index, share in enumerate(shares)],
        material={"density": 0.01, "stretch": stretch, "poisson": 0},
    )
    drop = -displacement(20, simulate(method, strip, budget=(2000, 2), drag=90))[80:, 1].mean()
    own_weight = 0.01 * G * length**2 / (2 * stretch)
    assert drop - own_weight == pytest.approx(load * G * length / (stretch * width), rel=0.005)


# The elastica θ'' = −Γ(1 − s) cos θ, with θ(0) = 0 and θ'(1) = 0, gives the slope ∫sin θ / ∫cos θ.
ELASTICA = {1: 0.1246, 8: 0.8843, 30: 2.5472}


def clamped_strip(method, gamma, columns=5):
    """A strip 16 cells long, with Γ = σ g L³/B and Y L²/B = 1e5."""
    cell = 1 / 16
    strip = cloth(
        (columns, 18),
        size=[(columns - 1.5) * cell * 2 / 3**0.5, 1 + cell],
        position=[0, 0, (1 - cell) / 2],
        pins=pins(*range(2 * columns)),
        material={"density": 1, "bend": 1, "stretch": 1e5, "poisson": 0},
    )
    return simulate(method, strip, budget=(200, 2), gravity=(0, -gamma, 0), drag=6 + gamma / 5)


def tip_slope(body):
    """The drop of the last row of vertices over its reach."""
    _, y, z = body.positions.reshape(18, -1, 3)[-1].mean(axis=0)
    return -y / z


@cache
def static_slope(gamma, columns=5):
    simulation = clamped_strip("reference", gamma, columns)
    simulation.settle()
    return tip_slope(simulation.body("body"))


@compliant_methods
@pytest.mark.parametrize("gamma", ELASTICA)
def test_cantilever_strip_comes_to_its_static_equilibrium(method, gamma):
    assert tip_slope(after(130, clamped_strip(method, gamma))) == pytest.approx(
        static_slope(gamma), rel=0.003
    )


# A wide sheet bends into a cylinder, whose stiffness is B.
@pytest.mark.parametrize("gamma", ELASTICA)
def test_a_wide_cantilever_follows_the_elastica(gamma):
    assert static_slope(gamma, columns=40) == pytest.approx(ELASTICA[gamma], rel=0.012)


# Hinges on equilateral triangles bend with a Poisson's ratio of −1/3. A narrow strip is free to curl across
# its width, which lowers its stiffness towards (1 − ν²) B = 8/9 B. A finer mesh does not remove this bias.
@pytest.mark.parametrize(("gamma", "bias"), [(1, 0.066), (8, 0.0245), (30, 0.02)])
def test_a_narrow_cantilever_droops_further_by_a_known_bias(gamma, bias):
    assert static_slope(gamma) / ELASTICA[gamma] - 1 == pytest.approx(bias, abs=0.003)


def folded(degrees):
    angle = np.radians(degrees)
    return np.array([(0, 0, 0), (1, 0, 0), (0.5, 0, -1), (0.5, np.sin(angle), np.cos(angle))])


def hinge(method, degrees, **world):
    keys = {"vertices": folded(degrees).tolist(), "triangles": [[0, 1, 2], [1, 0, 3]]}
    return simulate(method, cloth(None, material={"bend": 0.1}, **keys), gravity=WEIGHTLESS, **world)


@every_method
@pytest.mark.parametrize("degrees", [30, -30, 120, -120, 179, -179])
def test_curved_rest_shape_stays(method, degrees):
    assert np.abs(displacement(60, hinge(method, degrees))).max() == pytest.approx(0, abs=1e-9)


@every_method
@pytest.mark.parametrize(("degrees", "start"), [(30, -30), (-120, 0), (170, -170)])
def test_fold_returns_to_its_own_side(method, degrees, start):
    simulation = hinge(method, degrees, drag=4)
    body = simulation.body("body")
    body.positions = folded(start)
    body.pin([0, 1, 2])
    assert after(400, simulation).positions == pytest.approx(folded(degrees), abs=1e-4)
