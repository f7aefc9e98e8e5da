"""Every bundled scene behaves under every method, and shows what its description says."""

from functools import cache

import numpy as np
import pytest

from drapelab import Simulation, load_scene
from drapelab.scenes.analysis.fabric_tests import readouts_of
from drapelab.scenes.schema.scene import bundled_names, with_keys
from drapelab.solver.gpu.coverage import beyond_gpu
from drapelab.solver.methods import METHODS
from support import every_method, long_unless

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
    "flag": (0.02, 2),
    "hammock": (0.05, 0.05),
    "basketball": (0.02, 3),
    "strips": (0.09, 0.05),
    "tear": (0.005, 5),
    "balloons": (0.5, 0.3),
    "crates": (1e-9, 0.005),
    "ratio": (1e-9, 2.2),
    "bridge": (0.03, 1),
    "cusick": (0.002, 0.001),
    "bending": (0.001, 0.001),
    "tensile": (0.02, 0.001),
}
FABRIC_TESTS = ("cusick", "bending", "tensile")  # heavily damped, so they are still within 1.5 s

COARSER = {
    "drapery": {"sheet.resolution": 32},
    "slab": {"slab.resolution": [20, 2, 17]},
}  # a second a frame as they are

# Eight seconds of these are run under XPBD, and under the other methods with --long.
COSTLY = (
    "tablecloth",
    "curtain",
    "sphere",
    "fabrics",
    "cantilever",
    "folding",
    "twist",
    "barrel",
    "pile",
    "balloons",
)


def runs_of(names):
    return [
        long_unless(name not in COSTLY or method == "xpbd", name, method)
        for name in names
        for method in METHODS
    ]


@cache
def after(scene, frames, method, **budget):
    sim = Simulation(load_scene(scene), method, **budget)
    sim.step(frames)
    return sim


@pytest.mark.parametrize(("name", "method"), runs_of(name for name in bundled_names() if name not in COARSER))
def test_it_settles_in_shape_and_above_the_floor(name, method):
    sim = after(name, 90 if name in FABRIC_TESTS else 480, method)
    engine, bodies = sim._engine, [sim.body(each) for each in sim.bodies]
    strain, speed = LIMITS[name]
    assert engine.strain.measure(engine.state.x).mean < strain
    assert max(np.linalg.norm(body.velocities, axis=1).mean() for body in bodies) < speed
    assert min(body.positions[:, 1].min() for body in bodies) > -1e-4
    assert engine.remarks() == []


@pytest.mark.parametrize("method", [name for name in METHODS if name != "xpbd"])
@pytest.mark.parametrize("name", COSTLY)
def test_it_keeps_its_shape_while_it_still_moves(name, method):
    sim = after(name, 90, method)
    assert sim._engine.edge_strain().mean < 2 * LIMITS[name][0]
    assert min(sim.body(each).positions[:, 1].min() for each in sim.bodies) > -1e-4
    assert sim._engine.remarks() == []


@every_method
@pytest.mark.parametrize("name", COARSER)
def test_a_large_scene_suits_the_gpu_and_a_coarser_one_stays_on_its_collider(name, method):
    sim = Simulation(with_keys(load_scene(name), COARSER[name]), method)
    sim.step(120)
    assert beyond_gpu(sim._engine.model, sim._engine.plan) == ""
    assert sim._engine.edge_strain().mean < 0.05
    assert sim.body(sim.bodies[0]).positions[:, 1].max() > {"drapery": 4, "slab": 1.1}[name]


@pytest.mark.parametrize(("name", "method"), runs_of(["tablecloth", "sphere"]))
def test_the_cloth_stays_on(name, method):
    top = {"tablecloth": 0.75, "sphere": 0.8}[name]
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


def centre(scene, body, frames, method):
    return after(scene, frames, method).body(body).positions.mean(axis=0)


@every_method
def test_the_flag_flies_and_bends_its_pole(method):
    assert 0.1 < centre("flag", "pole", 480, method)[0] < 0.4
    assert centre("flag", "flag", 480, method)[1] > 1.6


@every_method
def test_the_hammock_keeps_its_balls_and_the_bridge_its_own(method):
    assert min(centre("hammock", ball, 480, method)[1] for ball in ("heavy", "medium", "light")) > 0.5
    assert centre("bridge", "ball", 480, method)[1] > 0.9


@every_method
def test_the_basketball_goes_through_the_net(method):
    inside = centre("basketball", "ball", 62, method)
    assert np.hypot(inside[0], inside[2]) < 0.15
    assert 2.6 < inside[1] < 3.05
    assert centre("basketball", "ball", 480, method)[1] < 1


@every_method
def test_the_bias_gives_most_and_the_warp_least(method):
    bias, weft, warp = (centre("strips", f"{cut} weight", 480, method)[1] for cut in ("bias", "weft", "warp"))
    assert bias + 0.05 < weft < warp - 0.02


@every_method
def test_the_ball_tears_its_way_through(method):
    assert centre("tear", "ball", 480, method)[2] < -1
    assert len(after("tear", 480, method).body("sheet").positions) > 33 * 31 + 20


@every_method
def test_the_stacks_stand(method):
    assert centre("crates", "tower10", 480, method) == pytest.approx([-0.85, 1.9, 0], abs=0.002)
    assert centre("ratio", "heavy", 480, method) == pytest.approx([1, 0.41, 0], abs=0.003)
    reach = np.linalg.norm(centre("ratio", "ball", 480, method) - [-0.5, 1.8, 0])
    assert reach == pytest.approx(1.3, abs=0.001 if method == "vbd" else 0.01)


@every_method
@pytest.mark.parametrize("name", FABRIC_TESTS)
def test_a_fabric_test_delivers_about_what_is_asked(name, method):
    (readout,) = readouts_of(after(name, 90, method)._run)
    assert readout.delivered == pytest.approx(readout.asked, rel=0.2)
