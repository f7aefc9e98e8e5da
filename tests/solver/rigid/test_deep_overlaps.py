"""A rigid body that starts deep in a shape comes out gently, and one that a mesh runs through is named."""

import numpy as np
import pytest

from drapelab.solver.methods import METHODS
from support import (
    WEIGHTLESS,
    after,
    cloth,
    engine_of,
    every_method,
    long_unless,
    pins,
    rigid,
    rope,
    simulate,
    soft,
)

SHAPES = {
    "box": {"shape": "box", "size": 0.2},
    "plank": {"shape": "box", "size": [0.6, 0.03, 0.2]},
    "capsule": {"shape": "capsule", "radius": 0.03, "height": 0.6},
}
OBSTACLES = SHAPES | {
    "cylinder": {"shape": "cylinder", "radius": 0.1, "height": 0.3},
    "torus": {"shape": "torus", "radius": 0.2, "tube_radius": 0.04, "position": [-0.2, 0, 0]},
}
MESHES = {
    "cloth": cloth(6, name="mesh"),
    "rope": rope([(-0.5, 0, 0), (0.5, 0, 0)], name="mesh", segments=5),
    "solid": soft(name="mesh", size=[1, 0.02, 0.02], resolution=[5, 1, 1]),
}
QUAD = {"vertices": [[-1, 0, -1], [1, 0, -1], [1, 0, 1], [-1, 0, 1]], "triangles": [[0, 2, 1], [0, 3, 2]]}


def remarks(simulation):
    return " ".join(engine_of(simulation).term_remarks())


@pytest.mark.parametrize(
    ("method", "shape", "obstacle", "seed"),
    [
        long_unless(seed == 0, method, shape, obstacle, seed)
        for method in METHODS
        for shape in SHAPES
        for obstacle in OBSTACLES
        for seed in range(10)
    ],
)
def test_a_deep_overlap_is_undone_at_walking_pace(method, shape, obstacle, seed):
    random = np.random.default_rng(seed)
    pose = {"position": random.normal(size=3) * 0.04, "rotation": random.uniform(0, 180, 3) * (seed != 1)}
    simulation = simulate(
        method, rigid(**SHAPES[shape], **pose), colliders=[OBSTACLES[obstacle]], gravity=WEIGHTLESS
    )
    assert max(np.linalg.norm(after(2, simulation).velocities) for _ in range(12)) < 1.5
    assert np.linalg.norm(simulation.body("body").forces) < 1


@every_method
@pytest.mark.parametrize("shape", [{"shape": "sphere", "radius": 0.1}, SHAPES["box"], SHAPES["capsule"]])
@pytest.mark.parametrize("mesh", [*MESHES, "collider"])
def test_a_mesh_that_starts_through_a_rigid_body_is_named(method, shape, mesh):
    colliders = [{"shape": "mesh", "name": "mesh", **QUAD}] * (mesh == "collider")
    simulation = simulate(method, rigid(**shape), *[MESHES.get(mesh)] * (mesh in MESHES), colliders=colliders)
    assert "mesh crosses body" in remarks(simulation)
    simulation.set("body.mask", [])
    assert remarks(simulation) == ""


@every_method
@pytest.mark.parametrize("how", ["added", "moved"])
def test_a_rigid_body_that_is_put_through_a_sheet_is_named_until_it_is_taken_out(method, how):
    sheet, pole = cloth(6, name="sheet", pins=pins(0, 5, 30, 35)), {"name": "pole", **SHAPES["capsule"]}
    simulation = simulate(
        method, sheet, *[rigid(**pole, position=[5, 0, 0])] * (how == "moved"), gravity=WEIGHTLESS
    )
    simulation.step()
    if how == "added":
        simulation.add("rigid", **pole)
    else:
        simulation.body("pole").positions = [[0, 0, 0]]
    with pytest.warns(UserWarning, match="sheet crosses pole"):
        simulation.step(11)
    simulation.body("pole").positions = [[5, 0, 0]]
    simulation.step()
    assert remarks(simulation) == ""


@every_method
@pytest.mark.filterwarnings("error")
def test_a_shallow_overlap_with_a_sheet_is_undone_in_silence(method):
    ball = rigid(radius=0.1, mass=0.1, position=[0, 0.05, 0])
    simulation = simulate(method, ball, cloth(6, name="sheet", pins=pins(0, 5, 30, 35)), gravity=WEIGHTLESS)
    simulation.step(20)
