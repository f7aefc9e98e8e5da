"""Every bundled scene behaves under every method, and shows what its description says."""

from functools import cache

import numpy as np
import pytest

from drapelab import Simulation, load_scene
from drapelab.scenes.scene import bundled_names
from drapelab.solver.methods import METHODS
from support import every_method

# The most mean strain, and the most mean speed in m/s, after eight seconds.
LIMITS = {
    "tablecloth": (0.004, 0.01),
    "curtain": (0.015, 0.02),
    "sphere": (0.01, 0.01),
    "fabrics": (0.005, 0.005),
    "cantilever": (0.015, 0.01),
    "jelly": (0.03, 0.1),
    "squashed": (0.001, 0.001),
    "chain": (0.01, 5),
    "drift": (0.2, 0.001),
    "folding": (0.003, 0.005),
    "twist": (0.05, 0.4),
    "barrel": (0.015, 2),
    "rollers": (0.01, 0.05),
    "pile": (0.02, 0.005),
    "knot": (0.03, 0.01),
    "projectile": (0.015, 0.5),
}


@cache
def after(scene, frames, method, **budget):
    sim = Simulation(load_scene(scene), method, **budget)
    sim.step(frames)
    return sim


@every_method
@pytest.mark.parametrize("name", bundled_names())
def test_it_settles_in_shape_and_above_the_floor(name, method):
    sim = after(name, 480, method)
    engine, bodies = sim._engine, [sim.body(each) for each in sim.bodies]
    strain, speed = LIMITS[name]
    assert engine.strain.measure(engine.state.x).mean < strain
    assert max(np.linalg.norm(body.velocities, axis=1).mean() for body in bodies) < speed
    assert min(body.positions[:, 1].min() for body in bodies) > -1e-4
    assert engine.remarks() == []


@every_method
@pytest.mark.parametrize(("name", "top"), [("tablecloth", 0.75), ("sphere", 0.8)])
def test_the_cloth_stays_on(name, top, method):
    heights = after(name, 480, method).body("sheet").positions[:, 1]
    assert heights.max() == pytest.approx(top, abs=0.02)
    assert 0.05 < heights.min() < top - 0.4


@every_method
def test_the_stiff_fabrics_hang_highest(method):
    sim = after("fabrics", 180, method)
    heights = {name: sim.body(name).positions[:, 1].mean() for name in sim.bodies}
    assert max(heights["silk"], heights["polyester"]) < min(heights["leather"], heights["denim"])


@every_method
def test_the_block_gets_through_the_rollers_and_the_ball_does_not_get_through_the_sheet(method):
    assert after("rollers", 480, method).body("block").positions[:, 1].max() < 0.35
    assert after("projectile", 480, method).body("ball").positions[:, 2].mean() > -0.5


def test_only_pbd_drifts_with_the_budget():
    def extension(method, substeps):
        return 0.65 - after("drift", 240, method, substeps=substeps).body("band").positions[:, 1].min()

    written = extension("xpbd", 20)
    for method in METHODS:
        ratios = [extension(method, substeps) / written for substeps in (10, 20, 40)]
        if method == "pbd":
            assert (ratios[0] > 2, ratios[2] < 0.4) == (True, True)
            ratios = ratios[1:2]
        assert ratios == pytest.approx([1] * len(ratios), rel=0.05)
