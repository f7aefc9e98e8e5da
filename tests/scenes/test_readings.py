"""Forces and contacts are right whenever they are read, and not only just after a step."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from drapelab.scenes.runtime.run import Run
from drapelab.solver.diagnostics.forces import tensions_in
from support import FLOOR, G, cloth, every_method, pins, rigid, rope, simulate

WEIGHT = [{"vertices": [4], "mass": 0.2}]


def at_rest(method):
    """A weighted cord, a ball on the floor, and a patch that lies on a sheet."""
    simulation = simulate(
        method,
        rope([(0, 1, 0), (0, 0.5, 0)], segments=4, pins=pins(0), weights=WEIGHT, material={"damping": 0.01}),
        rigid(name="ball", radius=0.1, mass=1, position=[-2, 0.1, 0]),
        cloth(4, name="sheet", position=[3, 0.002, 0]),
        cloth(4, name="patch", size=0.3, position=[3, 0.006, 0]),
        colliders=[FLOOR],
        drag=10,
    )
    simulation.step(10)
    return simulation


@every_method
def test_a_new_material_changes_no_force_until_the_next_step(method):
    simulation = at_rest(method)
    cord = simulation.body("body")
    tensions, forces = cord.tensions, cord.forces
    simulation.set("body.material.stretch", 100)
    assert_array_equal(cord.tensions, tensions)
    assert_array_equal(cord.forces, forces)
    cord.velocities = np.zeros((5, 3))
    cord.positions = np.outer(np.linspace(0, 0.55, 5), [0, -1, 0])
    simulation.set("body.material.stretch", 200)
    assert cord.tensions == pytest.approx([20] * 4)


@every_method
def test_a_body_that_is_put_elsewhere_takes_only_its_own_contacts_and_forces(method):
    simulation = at_rest(method)
    cord, ball, patch = map(simulation.body, ("body", "ball", "patch"))
    tensions, count = cord.tensions, len(simulation.contacts)
    patch.positions = patch.positions + np.array([0, 1, 0])
    assert_array_equal(cord.tensions, tensions)
    assert ball.forces[0, 1] == pytest.approx(G, rel=0.01)
    points = simulation.contacts
    assert len(points) < count
    assert points[:, 1].max() < 0.01
    assert points[:, 0].min() == pytest.approx(-2, abs=1e-3)
    ball.positions = [[-2, 1, 0]]
    assert not ball.forces.any()
    assert simulation.contacts[:, 0].min() > 0


@every_method
@pytest.mark.parametrize(("name", "vertex"), [("body", 4), ("ball", 0)])
def test_a_hand_that_has_just_taken_hold_does_not_pull_yet(method, name, vertex):
    simulation = at_rest(method)
    body = simulation.body(name)
    for _ in range(2):
        body.grab(vertex, body.positions[vertex] + [0.1, 0, 0])
        assert not simulation.grab_force.any()
        simulation.step()
        assert simulation.grab_force[0] > 0
        simulation.release()


@every_method
def test_the_hand_pulls_as_before_when_another_body_comes_goes_or_is_cut(method):
    simulation = at_rest(method)
    sheet = simulation.body("sheet")
    sheet.grab(5, sheet.positions[5] + [0, 0.2, 0])
    simulation.step(3)
    force = simulation.grab_force
    for edit in (
        lambda: simulation.add("cloth", resolution=3, position=[9, 1, 0]),
        lambda: simulation.body("patch").cut([3, 0, 0], [1, 0, 0]),
        lambda: simulation.remove("body"),
    ):
        edit()
        assert_array_equal(simulation.grab_force, force)


def test_a_run_without_a_simulation_keeps_the_materials_of_its_latest_step():
    run = Run(at_rest("vbd")._guard.run.scene, {"solver.method": "vbd"})
    run.step()
    tensions = tensions_in(run.engine.model.named["body"], run.engine.state)
    run.change({"body.material.stretch": 100})
    assert_array_equal(tensions_in(run.engine.model.named["body"], run.engine.state), tensions)


@every_method
def test_a_rigid_body_takes_its_contacts_with_it_and_leaves_the_others(method):
    balls = [rigid(name=name, radius=0.1, position=[x, 0.1, 0]) for x, name in enumerate("abc")]
    simulation = simulate(method, *balls, colliders=[FLOOR])
    simulation.step(5)
    simulation.remove("a")
    assert simulation.contacts[:, 0] == pytest.approx([1, 2], abs=1e-6)
    simulation.body("b").positions = [[1, 1, 0]]
    assert simulation.contacts[:, 0] == pytest.approx([2], abs=1e-6)


@every_method
def test_bodies_that_are_let_go_one_after_the_other_all_keep_their_speed(method):
    balls = [rigid(name=name, radius=0.1, position=[0, 0, z]) for z, name in enumerate("ab")]
    simulation = simulate(method, *balls, gravity=(0, 0, 0))
    bodies = [simulation.body(name) for name in "ab"]
    for body in bodies:
        body.move(0, body.positions[0] + [1 / 60, 0, 0])
    simulation.step()
    simulation.release()
    for body in bodies:
        body.pin(0, False)
    simulation.step()
    assert [body.velocities[0, 0] for body in bodies] == pytest.approx([1, 1])
