"""Copies and snapshots of a simulation are independent of it, and go on bit for bit."""

import copy
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from drapelab import SceneError, Simulation
from drapelab.solver.engine import Engine
from drapelab.solver.terms.contact.term import Contact
from support import FLOOR, banner, busy, cloth, engine_of, every_gpu_method, every_method, pins, simulate

COPIES = {
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda each: pickle.loads(pickle.dumps(each)),
}


def assert_same(one, other):
    assert (one.frame, one.solver, one.bodies) == (other.frame, other.solver, other.bodies)
    for name in one.bodies:
        for reading in "positions", "velocities", "forces":
            assert_array_equal(getattr(one.body(name), reading), getattr(other.body(name), reading))


def edited(method):
    """A running simulation that has been changed in every way that outlasts a frame."""
    simulation = busy(method)
    simulation.add("collider", shape="box", name="paddle", position=[5, 0, 0], angular_velocity=[0, 1, 0])
    simulation.step(3)
    simulation.set("body.material.bend", 1e-4)
    simulation.set("paddle.angular_velocity", [1, 0, 0])
    simulation.body("patch").cut([0.05, 0, 0], [1, 0, 0])
    simulation.body("body").pin(range(10))
    simulation.body("ball").move(0, [0.3, 0.1, 0.3])
    simulation.step(2)
    simulation.body("ball").orientation = [0, 0.1, 0, 1]
    return simulation


@every_method
@pytest.mark.parametrize("how", COPIES)
def test_a_copy_is_independent_and_goes_on_bit_for_bit(method, how):
    original, untouched = edited(method), edited(method)
    twin = COPIES[how](original)
    twin.step(4)
    assert_same(original, untouched)
    del original
    gc.collect()
    twin.step(2)
    untouched.step(6)
    assert_same(twin, untouched)


def test_a_copied_body_belongs_to_the_simulation_that_is_copied_with_it():
    simulation = simulate("xpbd", banner(4))
    twin, body = copy.deepcopy((simulation, simulation.body("body")))
    twin.step(3)
    assert_array_equal(body.positions, twin.body("body").positions)
    assert body.positions[:, 1].min() < -0.01 < simulation.body("body").positions[:, 1].min()


@every_method
@pytest.mark.parametrize("how", [lambda snapshot: snapshot, COPIES["pickle"]], ids=["itself", "pickled"])
def test_a_snapshot_undoes_steps_and_edits_as_often_as_it_is_restored(method, how):
    simulation, expected = edited(method), edited(method)
    expected.step(3)
    snapshot = how(simulation.snapshot())
    for key, value in ("paddle.velocity", [1, 0, 0]), ("body.resolution", 6):
        simulation.step(2)
        simulation.set(key, value)
        simulation.body("body").pin(range(10), False)
        simulation.restore(snapshot)
        simulation.step(3)
        assert_same(simulation, expected)
        simulation.remove("patch")


def test_a_snapshot_goes_into_a_new_simulation_in_another_process():
    simulation = simulate("xpbd", banner(4))
    simulation.step(3)
    program = """if True:
        import pickle, sys, drapelab
        scene, snapshot = pickle.load(sys.stdin.buffer)
        simulation = drapelab.Simulation(scene)
        simulation.restore(snapshot)
        simulation.step(3)
        pickle.dump(simulation, sys.stdout.buffer)"""
    given = pickle.dumps((simulation._run.written, simulation.snapshot()))
    done = subprocess.run([sys.executable, "-c", program], input=given, capture_output=True, check=True)
    simulation.step(3)
    assert_same(pickle.loads(done.stdout), simulation)


def test_what_is_no_snapshot_of_this_scene_is_refused():
    simulation = simulate("xpbd", banner(4))
    with pytest.raises(SceneError, match="snapshot is of another scene"):
        simulation.restore(simulate("xpbd", banner(5)).snapshot())
    with pytest.raises(TypeError, match="snapshot returns, not Simulation"):
        simulation.restore(simulation)


@every_gpu_method
def test_a_simulation_on_the_gpu_can_be_copied(gpu, method):
    simulation = simulate(method, banner(6), colliders=[FLOOR | {"position": [0, -0.01, 0]}])
    simulation.device = "gpu"
    simulation.step(3)
    twin, snapshot = COPIES["pickle"](simulation), COPIES["pickle"](simulation.snapshot())
    twin.step(3)
    simulation.step(1)
    simulation.restore(snapshot)
    simulation.step(3)
    straight = Simulation(simulation._run.written, device="gpu")
    straight.step(6)
    assert twin.device == "gpu"
    assert_same(twin, straight)
    assert_same(simulation, straight)


def test_threads_that_share_a_simulation_take_turns():
    shared, alone = busy("xpbd"), busy("xpbd")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (shared.step(3), shared.contacts), range(4)))
    alone.step(12)
    assert_same(shared, alone)


@every_method
def test_an_interrupt_while_a_frame_is_run_again_leaves_the_frame_before(method, monkeypatch):
    simulation, expected = busy(method), busy(method)
    simulation.step(2)
    expected.step(2)
    run_frame, runs = Engine._run_frame, []

    def interrupted_on_the_second_run(engine, substeps):
        run_frame(engine, substeps)
        runs.append(substeps)
        if len(runs) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Contact, "has_failed", True)
        patch.setattr(Contact, "grow", lambda _: True)
        patch.setattr(Engine, "_run_frame", interrupted_on_the_second_run)
        with pytest.raises(KeyboardInterrupt):
            simulation.step()
    assert_array_equal(engine_of(simulation).state.x, engine_of(expected).state.x)
    simulation.step(2)
    expected.step(2)
    assert_same(simulation, expected)


def test_reading_the_contacts_first_gives_the_warning_of_a_crossed_start():
    sheets = cloth(4, pins=pins(0)), cloth(4, name="other", rotation=[70, 10, 0], position=[0.03, 0, 0.02])
    simulation = simulate("xpbd", *sheets)
    with pytest.warns(UserWarning, match="cross"):
        _ = simulation.contacts
    with pytest.warns(UserWarning, match="cross"):
        simulation.step()
