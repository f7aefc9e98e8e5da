"""Nothing passes through anything. tests/scenes/test_bundled.py judges the bundled scenes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from drapelab import Simulation, load_scene
from drapelab.solver.collision import detector, surface_properties
from drapelab.solver.terms.contact.history import PairHistory
from support import (
    FLOOR,
    WEIGHTLESS,
    G,
    after,
    cloth,
    engine_of,
    every_contact_law,
    every_method,
    field_gaps,
    intersection_judge,
    pins,
    rope,
    simulate,
    soft,
    strain,
)

SQUARE = {"vertices": [[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]], "triangles": [[0, 2, 1], [0, 3, 2]]}
TARGETS = {
    "plane": FLOOR,
    "sphere": {"shape": "sphere", "radius": 0.1, "position": [0, -0.1, 0]},
    "box": {"shape": "box", "size": [1, 0.01, 1], "position": [0, -0.005, 0]},
    "cylinder": {"shape": "cylinder", "height": 0.01, "position": [0, -0.005, 0]},
    "capsule": {"shape": "capsule", "radius": 0.02, "position": [0, -0.02, 0], "rotation": [0, 0, 90]},
    "torus": {"shape": "torus", "radius": 1, "tube_radius": 0.02, "position": [0, -0.02, 1]},
    "mesh": {"shape": "mesh", **SQUARE},
}


def intersecting_frames(simulation, frames, each_frame):
    intersects, found = intersection_judge(simulation), []
    for frame in range(frames):
        each_frame(frame)
        simulation.step()
        found += [frame] * intersects()
    return found


def yanked(method, options=None, budget=(20, 1), self_collision=True):
    """A sheet on the floor, and a grab that jumps to a new point up to two widths away every six frames."""
    material = {"preset": "cotton", "thickness": 0.008}
    sheet = cloth((15, 17), size=0.6, position=[0, 0.05, 0], material=material, self_collision=self_collision)
    simulation = simulate(method, sheet, budget=budget, options=options, colliders=[FLOOR])
    random = np.random.default_rng(1)
    vertices, targets = random.integers(15 * 17, size=100), random.normal(scale=0.5, size=(100, 3))
    return simulation, lambda frame: simulation.body("body").grab(vertices[frame // 24], targets[frame // 6])


@every_contact_law
@pytest.mark.parametrize("budget", [(20, 1), (2, 4)], ids=str)
def test_no_frame_of_a_violent_drag_has_intersecting_triangles(method, options, budget):
    simulation, pull = yanked(method, options, budget)
    assert intersecting_frames(simulation, 120, pull) == []
    assert 0.001 < strain(simulation).mean < 0.12


def test_the_judge_sees_intersections_without_self_collision():
    simulation, pull = yanked("xpbd", self_collision=False)
    assert len(intersecting_frames(simulation, 120, pull)) > 80


@every_contact_law
@pytest.mark.parametrize("shape", TARGETS)
def test_a_particle_at_500_metres_a_second_is_stopped_in_one_substep(shape, method, options):
    shot = rope([(-0.002, 3, 0), (0.002, 3, 0)], velocity=[0, -500, 0], material={"thickness": 0.002})
    simulation = simulate(
        method, shot, budget=(1, 1), options=options, colliders=[TARGETS[shape]], gravity=WEIGHTLESS
    )
    assert after(1, simulation).positions[:, 1].min() == pytest.approx(0.001, abs=1e-4)  # its radius
    assert after(3, simulation).positions[:, 1].min() == pytest.approx(0.001, abs=6e-4)


@every_method
@pytest.mark.parametrize("shape", [shape for shape in TARGETS if shape != "plane"])
def test_a_particle_that_misses_flies_on(shape, method):
    shot = rope([(1.05, 3, 0), (1.054, 3, 0)], velocity=[0, -500, 0], material={"thickness": 0.002})
    simulation = simulate(method, shot, budget=(1, 1), colliders=[TARGETS[shape]], gravity=WEIGHTLESS)
    assert after(2, simulation).velocities[:, 1] == pytest.approx(-500)


@every_method
def test_a_fast_ball_does_not_pass_a_sheet_in_one_substep(method):
    ball = soft(
        shape="sphere",
        radius=0.05,
        resolution=2,
        position=[0.03, 1, 0.02],
        velocity=[0, -100, 0],
        material="foam",
    )
    sheet = cloth(6, name="sheet", pins=pins(*range(36)))
    simulation = simulate(method, ball, sheet, budget=(1, 4), gravity=WEIGHTLESS)
    assert 0 < after(1, simulation).positions[:, 1].min() < 0.003
    assert after(2, simulation).positions[:, 1].min() > 0


@every_method
def test_a_fast_collider_takes_a_sheet_along(method):
    paddle = {"shape": "box", "size": [2, 0.01, 2], "position": [0, -1, 0], "velocity": [0, 100, 0]}
    simulation = simulate(method, cloth(4), budget=(1, 1), colliders=[paddle], gravity=WEIGHTLESS)
    top = -1 + 200 / 60 + 0.005
    assert after(2, simulation).positions[:, 1].min() == pytest.approx(top + 0.001, abs=1e-4)


@every_method
@pytest.mark.parametrize(
    "spike",
    [
        {"shape": "box", "size": 0.3, "rotation": [45, 0, 35.26], "position": [0.02, -0.26, 0.03]},
        {"shape": "sphere", "radius": 0.01, "position": [0.02, -0.01, 0.03]},
        {
            "shape": "cylinder",
            "radius": 0.004,
            "height": 2,
            "rotation": [90, 0, 0],
            "position": [0.02, -0.004, 0],
        },
        {"shape": "torus", "radius": 0.06, "tube_radius": 0.003, "position": [0.02, -0.003, 0.03]},
    ],
    ids=lambda spike: spike["shape"],
)
def test_corners_and_thin_colliders_do_not_poke_between_the_vertices(spike, method):
    sheet = cloth(6, position=[0, 0.02, 0], pins=pins(0, 5, 30, 35), material={"stretch": 20})
    simulation = simulate(method, sheet, colliders=[spike], drag=5)
    body = after(90, simulation)
    weights = np.random.default_rng(0).dirichlet([1, 1, 1], 3000)
    gaps = field_gaps(simulation, weights @ body.positions[body.triangles])
    assert 0.007 < gaps.min() < 0.011
    assert body.positions[[14, 15, 20, 21], 1].min() > -0.1


@every_method
def test_contact_does_not_slow_a_free_fall(method):
    low, high = (
        cloth(8, name=name, position=[0, y, 0], self_collision=True)
        for name, y in (("body", 0), ("top", 0.0065))
    )
    simulation = simulate(method, low, high, budget=(10, 1))
    after(60, simulation)
    assert len(engine_of(simulation).state.recall(PairHistory).contacts) > 0
    for name in simulation.bodies:
        assert simulation.body(name).velocities[:, 1] == pytest.approx(-G, rel=1e-6)


@every_method
def test_results_do_not_depend_on_storage_or_on_when_the_broad_phase_runs(method, monkeypatch):
    def run():
        simulation, pull = yanked(method)
        for frame in range(30):
            pull(frame)
            simulation.step()
        return simulation.body("body").positions, engine_of(simulation)._term_cache[detector.Detector]

    monkeypatch.setattr(detector, "FIRST_CAPACITY", (0, 0))
    grown, storage = run()
    assert storage.contact_capacity > 16
    monkeypatch.setattr(detector, "FIRST_CAPACITY", (200, 20))
    monkeypatch.setattr(surface_properties, "_SLACK", (0.5, 0.5))
    assert_array_equal(run()[0], grown)


@every_method
def test_a_snapshot_in_the_midst_of_contact_goes_on_bit_for_bit(method):
    simulation = Simulation(load_scene("barrel"), method)
    simulation.step(40)
    engine = engine_of(simulation)
    snapshot = engine.state.copy()
    assert len(snapshot.recall(PairHistory).contacts) > 10
    simulation.step(15)
    straight = engine.state.x.copy()
    engine.restore(snapshot)
    simulation.step(15)
    assert_array_equal(engine.state.x, straight)
