"""The read-outs give back the stiffness of a converged specimen. The claims come out as the papers say."""

import numpy as np
import pytest

from drapelab import Simulation, load_scene
from drapelab.scenes.analysis import claims, fabric_tests
from drapelab.scenes.analysis.fabric_tests import readouts_of
from support import G


def settled(name, frames=60, **changes):
    sim = Simulation(load_scene(name))
    for key, value in changes.items():
        sim.set(f"{sim.bodies[0]}.material.{key}", value)
    sim.step(frames)
    sim.settle()
    return readouts_of(sim._run)[0]


def test_the_elastica_dips_as_the_textile_rule_says():
    dips, loads = fabric_tests._elastica()
    assert np.degrees(np.interp(np.log(8), np.log(loads), dips)) == pytest.approx(41.49, abs=0.01)


# A narrow strip curls across its width, so it reads between 8/9 and 1 of B. test_cloth.py explains why.
@pytest.mark.parametrize(("bend", "share"), [(5e-6, 0.977), (2e-5, 0.976), (3e-4, 0.935)])
def test_the_cantilever_reads_the_bending_stiffness(bend, share):
    assert settled("bending", 20, bend=bend).delivered / bend == pytest.approx(share, abs=0.005)


@pytest.mark.parametrize("stretch", [30, 3000])
def test_the_strip_reads_the_stretch_stiffness(stretch):
    assert settled("tensile", 20, stretch=stretch).delivered == pytest.approx(stretch, rel=0.008)


@pytest.mark.parametrize("length", [0.0225, 0.032])
def test_the_drape_curve_reads_stiffnesses_between_its_points(length):
    readout = settled("cusick", bend=0.324 * G * length**3)
    assert (readout.delivered / readout.asked) ** (1 / 3) == pytest.approx(1, abs=0.03)


def test_the_drape_coefficient_is_the_share_of_the_ring_that_casts_a_shadow():
    sim = Simulation(load_scene("cusick"))
    assert readouts_of(sim._run)[0].measured == pytest.approx(1, abs=0.002)
    disc = sim.body("swatch")
    radii = np.hypot(*disc.positions[:, ::2].T)[:, None]
    disc.positions = disc.positions * np.where([1, 0, 1], 0.12 / np.maximum(radii, 0.12), 1)
    assert readouts_of(sim._run)[0].measured == pytest.approx((12**2 - 9**2) / (15**2 - 9**2), abs=0.002)


@pytest.mark.parametrize(
    ("name", "key", "value", "words"),
    [
        ("bending", "world.gravity", [0, 0, 0], "needs gravity"),
        ("bending", "world.gravity", [9, -1, 0], "level strip"),
        ("bending", "strip.test", "tensile", "hanging strip"),
    ],
)
def test_a_test_that_does_not_apply_says_so(name, key, value, words):
    sim = Simulation(load_scene(name))
    sim.set(key, value)
    (readout,) = readouts_of(sim._run)
    assert (words in readout.summary, readout.delivered) == (True, None)


def test_pbds_stiffness_goes_with_the_square_of_the_substeps():
    (by_substeps, by_iterations), checks = claims.drift()
    assert by_substeps.curves["pbd"] == pytest.approx([1, 4, 16, 64], rel=0.04)
    assert by_iterations.curves["pbd"] == pytest.approx([1, 2, 4, 8], rel=0.04)
    assert [each.holds for each in checks] == [True, True]


def test_a_hundred_substeps_stretch_a_chain_a_hundredth_as_far_as_in_the_paper():
    stretch = claims.substeps().plots[0].curves["xpbd"]
    assert stretch[0] / stretch[-1] == pytest.approx(322.1 / 3.2, rel=0.07)


def test_chain_forces_converge_and_the_ratios_part_the_methods():
    errors = claims.forces().plots[0].curves["xpbd"]
    assert (sorted(errors, reverse=True), errors[-1] < 1) == (errors, True)
    assert [each.holds for each in claims.ratios().checks] == [True, True]
