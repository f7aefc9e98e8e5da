"""Ropes and chains."""

import numpy as np
import pytest

from support import G, after, compliant_methods, displacement, every_method, pins, rope, simulate, strain

CATENARY_PARAMETER = 0.469542  # m; solves 2a sinh(0.5/a) = 1.2


def catenary(method, **material):
    """1.2 m of 0.1 kg/m between level pins 1 m apart."""
    points = [(-0.5, 0, 0), (0, -(0.11**0.5), 0), (0.5, 0, 0)]
    line = rope(points, segments=50, pins=pins(0, 50), material=material)
    return after(150, simulate(method, line, budget=(400, 2), drag=10))


def chain(direction, link, tip_mass=1.0):
    """Twenty particles of 1 kg, the first pinned, on springs of 1e8 N/m."""
    weights = [{"vertices": list(range(19)), "mass": 1.0}, {"vertices": [19], "mass": tip_mass}]
    material = {"density": 1e-9, "stretch": 1e8 * link}
    return rope(np.outer(np.arange(20) * link, direction), pins=pins(0), weights=weights, material=material)


# y = a cosh(x/a), with a horizontal tension of a times the weight of a metre
@every_method
def test_catenary(method):
    line, a = catenary(method, stretch=1e4), CATENARY_PARAMETER
    x, y, _ = line.positions.T
    assert -y.min() == pytest.approx(0.292344, rel=1e-3)
    assert y == pytest.approx(a * (np.cosh(x / a) - np.cosh(0.5 / a)), abs=1e-3 * 0.292344)
    assert line.forces[0, 0] == pytest.approx(a * 0.1 * G, rel=1e-3)


@every_method
def test_damping_leaves_the_sag(method):
    undamped, *damped = (catenary(method, stretch=50, damping=tau).positions for tau in (0, 1e-3, 1e-2))
    assert np.abs(np.array(damped) - undamped).max() == pytest.approx(0, abs=8e-4)


# Link i carries the 19 − i particles under it.
@every_method
@pytest.mark.parametrize("budget", [(1, 100), (20, 1), (100, 1)], ids=str)
def test_chain_tensions_are_the_weight_below(method, budget):
    tensions = after(600, simulate(method, chain((0, -1, 0), 0.1), budget=budget, drag=10)).tensions
    assert tensions[0] == pytest.approx(186.39, rel=1e-6)
    assert tensions == pytest.approx(np.arange(19, 0, -1) * G, rel=1e-6)


def heavy_tipped(method, budget, drag):
    links = chain((np.cos(np.pi / 6), np.sin(np.pi / 6), 0), 0.05, tip_mass=1000.0)
    return simulate(method, links, budget=budget, gravity=(0, -10, 0), drag=drag)


# At rest the top link extends by 1018 kg × 10 m/s² / 1e8 N/m.
@pytest.mark.parametrize(
    ("method", "budget"), [("vbd", (1, 100)), ("vbd", (1000, 2)), ("xpbd", (1000, 2))], ids=str
)
def test_heavy_tipped_chain_comes_to_rest_at_its_extension(method, budget):
    top, second = after(600, heavy_tipped(method, budget, drag=5)).positions[:2]
    assert np.linalg.norm(second - top) - 0.05 == pytest.approx(1.018e-4, rel=0.001)


def test_vbd_holds_a_swinging_heavy_tip_where_xpbd_stretches():
    def worst_strain(method):
        simulation, worst = heavy_tipped(method, (1, 100), drag=0), 0.0
        for _ in range(180):
            simulation.step()
            worst = max(worst, strain(simulation).mean)
        return worst

    assert worst_strain("vbd") == pytest.approx(0, abs=0.05)
    assert worst_strain("xpbd") > 0.8


# The tip of a clamped rod sags by q L⁴/(8 EI).
@compliant_methods
def test_stiff_rope_sags_as_a_beam(method):
    points = np.outer(np.arange(-1, 17) / 16, (1, 0, 0))
    rod = rope(points, pins=pins(0, 1), material={"density": 0.1, "stretch": 1e4, "bend": 5.0})
    sag = -displacement(40, simulate(method, rod, budget=(1000, 3), drag=45))[-1, 1]
    assert sag == pytest.approx(0.1 * G / (8 * 5.0), rel=0.005)
