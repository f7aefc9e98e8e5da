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
    assert drop == pytest.approx(0.15 * G / (2 * 260), rel=0.03)


# A light strip extends by F L/(Y w).
@compliant_methods
@pytest.mark.parametrize("model", ["membrane", "springs"])
def test_strip_extends_under_an_end_load(method, model):
    length, width, stretch, load = 2.0, 0.3, 5000.0, 0.3
    shares = {"membrane": (0.2, 0.4, 0.3, 0.1), "springs": (1 / 6, 1 / 3, 1 / 3, 1 / 6)}[
        model
    ]  # of the width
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
    assert drop - own_weight == pytest.approx(load * G * length / (stretch * width), rel=0.01)


@cache
def strip_slope(method, gamma):
    """Drop over reach at the tip of a clamped strip of 32 cells, with Γ = σ g L³/B and Y L²/B = 1e5."""
    cell, columns = 1 / 32, 8
    strip = cloth(
        (columns, 34),
        size=[(columns - 1.5) * cell * 2 / 3**0.5, 1 + cell],
        position=[0, 0, (1 - cell) / 2],
        pins=pins(*range(2 * columns)),
        material={"density": 1, "bend": 1, "stretch": 1e5, "poisson": 0},
    )
    simulation = simulate(method, strip, budget=(400, 2), gravity=(0, -gamma, 0), drag=6 + gamma / 5)
    _, y, z = after(110, simulation).positions[-columns:].mean(axis=0)
    return -y / z


# The elastica θ'' = −Γ(1 − s) cos θ, with θ(0) = 0 and θ'(1) = 0, gives the slope ∫sin θ / ∫cos θ.
@compliant_methods
@pytest.mark.parametrize(("gamma", "slope"), [(1, 0.1246), (8, 0.8843), (30, 2.5472)])
def test_cantilever_strip_follows_the_elastica(method, gamma, slope):
    assert strip_slope(method, gamma) == pytest.approx(slope, rel=0.10)


@pytest.mark.parametrize("gamma", [1, 8, 30])
def test_converged_methods_agree_on_the_strip(gamma):
    assert strip_slope("xpbd", gamma) == pytest.approx(strip_slope("vbd", gamma), rel=0.01)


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
    assert after(400, simulation).positions == pytest.approx(folded(degrees), abs=1e-3)
