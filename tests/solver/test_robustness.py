"""No slider position blows up or jitters. An exploded mesh is finite, so these check strain and speed."""

import numpy as np
import pytest

from drapelab.solver.model.materials import Cord, Fabric, Solid
from support import (
    FLOOR,
    after,
    banner,
    cantilever,
    cloth,
    curtain,
    every_method,
    pins,
    restlessness,
    rope,
    simulate,
    soft,
    strain,
    thrash,
)

STILL = 0.05  # m/s of mean speed
BODIES = {
    "cloth": (Fabric, lambda material: cloth(10, material=material)),
    "springs": (Fabric, lambda material: cloth(10, model="springs", material=material)),
    "soft": (Solid, lambda material: soft(size=0.4, resolution=3, material=material)),
    "rope": (Cord, lambda material: rope([(0, 0, 0), (1, 0, 0)], segments=20, material=material)),
}
REFUSED = {("springs", key) for key in ("warp", "weft", "shear")}


def slider_ends(material):
    for name, field in material.model_fields.items():
        for end in (field.json_schema_extra or {}).get("slider", ()):
            yield name, end


def assert_survives_a_thrashing(method, kind, material, budget=(30, 1), largest_mean_strain=0.1):
    floor = FLOOR | {"position": [0, -0.5, 0]}
    simulation = simulate(method, BODIES[kind][1](material), budget=budget, colliders=[floor], drag=4)
    thrash(simulation)
    simulation.step(480 if material.get("friction") == 0 else 240)  # a crumpled sheet keeps slipping open
    assert restlessness(simulation) < STILL
    assert strain(simulation).mean < largest_mean_strain


@every_method
@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        (kind, *end)
        for kind in BODIES
        for end in slider_ends(BODIES[kind][0])
        if (kind, end[0]) not in REFUSED
    ],
)
def test_each_end_of_each_material_slider(method, kind, key, value):
    # Friction holds these stretched, or their weight squashes them. Springs have no shear stiffness at ν = 0.
    limp = (key, value) in {("young", 2e3), ("density", 1e4), ("stretch", 1)}
    limp |= (kind, key, value) == ("springs", "poisson", 0)
    assert_survives_a_thrashing(method, kind, {key: value}, largest_mean_strain=0.6 if limp else 0.1)


@every_method
@pytest.mark.parametrize("kind", BODIES)
@pytest.mark.parametrize("budget", [(1, 1), (1, 100), (200, 1)], ids=str)
def test_each_end_of_the_budget(method, kind, budget):
    assert_survives_a_thrashing(method, kind, {}, budget, largest_mean_strain=0.3)


@every_method
@pytest.mark.parametrize(
    ("kind", "material"),
    [
        ("soft", {"young": 1e9, "poisson": 0.49}),
        ("soft", {"young": 1e9, "density": 10, "damping": 0.01}),
        ("cloth", {"stretch": 1e6, "density": 0.01, "damping": 0.05}),
        ("rope", {"stretch": 1, "bend": 10}),
    ],
    ids=str,
)
def test_sliders_at_their_ends_together(method, kind, material):
    assert_survives_a_thrashing(method, kind, material, largest_mean_strain=0.5)


@every_method
def test_limp_cloth_with_stiff_hinges_hangs_by_its_material(method):
    def mean_strain(name, budget):
        simulation = simulate(name, banner(16, stretch=1, bend=0.1), budget=budget, drag=4)
        simulation.step(300)
        return strain(simulation).mean

    assert mean_strain(method, (30, 1)) == pytest.approx(mean_strain("xpbd", (30, 4)), rel=0.05)


@every_method
@pytest.mark.parametrize("stretch", [1e4, 1e6])
@pytest.mark.parametrize("budget", [(30, 1), (10, 4)], ids=str)
def test_stiff_cloth_hangs_still_without_drag(method, stretch, budget):
    simulation = simulate(method, curtain(24, stretch=stretch), budget=budget)
    simulation.step(180)
    assert restlessness(simulation) == pytest.approx(0, abs=1e-3)
    assert strain(simulation).largest < 0.01


@every_method
@pytest.mark.parametrize("substeps", [1, 2, 3, 5, 10, 17, 30, 50, 100])
def test_rubber_cantilever_is_bounded_and_still_at_any_substep(method, substeps):
    simulation = simulate(method, cantilever(young=1e7, poisson=0.49), budget=(substeps, 1), drag=2)
    worst = 0.0
    for _ in range(90):
        simulation.step(10)
        worst = max(worst, strain(simulation).mean)
    assert worst == pytest.approx(0, abs=1)
    assert restlessness(simulation) == pytest.approx(0, abs=STILL)


@every_method
def test_a_sheet_hung_by_one_corner_comes_to_rest(method):
    simulation = simulate(method, cloth(16, pins=pins(0), material="cotton"), drag=1)
    simulation.step(900)
    assert restlessness(simulation) == pytest.approx(0, abs=2e-3)


@every_method
@pytest.mark.parametrize("side", [10, 50, 100])
def test_a_kilogram_of_cloth_comes_to_rest_however_fine_its_mesh(method, side):
    simulation = simulate(method, curtain(side, density=1), budget=(10, 1), drag=8)
    body = simulation.body("body")
    body.velocities = np.random.default_rng(0).normal(scale=0.3, size=body.velocities.shape)
    simulation.step(90)
    assert restlessness(simulation) == pytest.approx(0, abs=0.01)
    assert strain(simulation).mean < 0.1


@every_method
def test_stiffness_changed_a_hundredfold_in_mid_swing_leaves_no_jitter(method):
    simulation = simulate(method, banner(16, stretch=260), drag=2)
    for stretch in (26_000, 260, 2.6, 260):
        simulation.step(15)
        simulation.set("body.material.stretch", stretch)
        assert np.abs(after(1, simulation).velocities).max() < 30
        assert strain(simulation).mean < 0.3
    simulation.step(420)
    assert restlessness(simulation) == pytest.approx(0, abs=0.01)
    assert strain(simulation).mean < 0.01


@pytest.mark.parametrize("kind", BODIES)
def test_anderson_acceleration_survives_a_thrashing(kind):
    floor, options = FLOOR | {"position": [0, -0.5, 0]}, {"anderson": True}
    simulation = simulate(
        "vbd", BODIES[kind][1]({}), budget=(5, 8), colliders=[floor], drag=4, options=options
    )
    thrash(simulation)
    simulation.step(240)
    assert restlessness(simulation) < STILL
    assert strain(simulation).mean < 0.1
