"""A change to a running simulation gives what a scene that was written so would give."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from support import FLOOR, after, cloth, engine_of, every_method, pins, rigid, rope, simulate, soft

CLAMPED = {
    "cloth": (
        lambda **keys: cloth([4, 8], size=[0.03, 0.07], material={"preset": "denim"}, **keys),
        range(8),
    ),
    "rope": (
        lambda **keys: rope([(0, 0, 0), (0.2, 0, 0)], segments=8, material={"bend": 1e-3}, **keys),
        [0, 1],
    ),
}


@every_method
@pytest.mark.parametrize("kind", CLAMPED)
def test_a_clamp_bends_the_same_however_its_pins_came_to_be(method, kind):
    body, clamp = CLAMPED[kind]
    written, pinned_later = simulate(method, body(pins=pins(*clamp))), simulate(method, body())
    pinned_later.body("body").pin(clamp)
    assert_array_equal(after(10, pinned_later).positions, after(10, written).positions)
    assert written.body("body").positions[:, 1].min() < -1e-3

    free = simulate(method, body())
    written.body("body").pin(clamp, False)
    written.set("body.colour", "#ff0000")
    free.body("body").positions = written.body("body").positions = written.body("body").positions
    assert_array_equal(written.body("body").forces, free.body("body").forces)


def collider_pose(simulation):
    engine = engine_of(simulation)
    origin, *tips = engine.state.x[engine.model.collider_rows[0].rows][:4, :3]
    return origin, Rotation.from_matrix((tips - origin).T)


@every_method
def test_a_collider_goes_on_from_where_it_is_when_its_motion_changes(method):
    box = {
        "shape": "box",
        "name": "box",
        "position": [5, 0, 0],
        "velocity": [1, 0, 0],
        "rotation": [10, 0, 0],
    }
    simulation = simulate(method, cloth(2), colliders=[box | {"angular_velocity": [0, 0, 1]}])
    position, orientation = (
        np.array([5.5, 0, 0]),
        Rotation.from_rotvec([0, 0, 0.5]) * collider_pose(simulation)[1],
    )
    simulation.step(30)
    for velocity, spin in ([0, 2, 0], [1, 0, 0]), ([0, 0, 0], [0, 0, 0]), ([0, 0, -1], [0, 2, 1]):
        simulation.set("box.velocity", velocity)
        simulation.set("box.angular_velocity", spin)
        simulation.add(
            "rigid", shape="sphere", position=[-9, 9 * simulation.frame, 0]
        )  # This rebuilds the model.
        simulation.step(30)
        position, orientation = (
            position + np.divide(velocity, 2),
            Rotation.from_rotvec(np.divide(spin, 2)) * orientation,
        )
        assert collider_pose(simulation)[0] == pytest.approx(position, abs=1e-9)
        assert (collider_pose(simulation)[1] * orientation.inv()).magnitude() < 1e-9


@every_method
@pytest.mark.parametrize("section", ["rigid", "soft"])
def test_a_finger_that_is_moved_and_turned_turns_the_block_that_it_presses(method, section):
    finger = rigid("box", name="finger", size=[0.15, 0.02, 0.1], position=[0, -0.035, 0], friction=1)
    block = rigid("box", size=0.05, mass=0.1, friction=1)
    if section == "soft":
        block = soft(size=0.05, resolution=2, position=[0, 0.001, 0], material={"friction": 1})
    simulation = simulate(method, block, finger)
    body, finger = simulation.body("body"), simulation.body("finger")
    start = body.positions - body.positions.mean(axis=0)
    for frame in range(70):
        turn = Rotation.from_euler("y", np.clip(frame - 10, 0, 50) * 1.2, degrees=True).as_quat()
        finger.move(0, [0, -0.035, 0])
        finger.orientation = turn
        assert finger.orientation == pytest.approx(turn)
        simulation.step()
    if section == "rigid":
        turned = Rotation.from_quat(np.array(body.orientation))
    else:
        turned, _ = Rotation.align_vectors(body.positions - body.positions.mean(axis=0), start)
    assert turned.as_rotvec(degrees=True) == pytest.approx([0, 60, 0], abs=2)
    assert finger.angular_velocity == pytest.approx([0, 0, 0], abs=1e-6)


def pose_rows(simulation, name="box"):
    """(4, 3) a collider's origin and the tips of its axes."""
    model = engine_of(simulation).model
    return (
        engine_of(simulation)
        .state.x[model.collider_rows[model.collider_names.index(name)].rows][:4, :3]
        .copy()
    )


BOX = {"shape": "box", "name": "box", "position": [5, 0, 0], "rotation": [10, 0, 0]}
FOLLOWER = {"shape": "sphere", "name": "follower", "position": [9, 0, 0], "follow": "box"}
EARLY = [{"time": 0.1, "position": [6, 0, 0], "rotation": [0, 90, 0]}]
LATE = [{"time": 0.3, "position": [5, 2, 0], "rotation": [40, 0, 30]}]


@every_method
@pytest.mark.parametrize(
    ("keys", "key", "value"),
    [
        ({}, "keyframes", LATE),
        ({}, "keyframes", EARLY),
        ({"keyframes": EARLY}, "repeat", True),
        ({"keyframes": EARLY, "repeat": True, "angular_velocity": [1, 0, 2]}, "keyframes", LATE),
    ],
)
def test_a_collider_with_new_keyframes_goes_on_from_where_it_is_and_meets_the_next(method, keys, key, value):
    changed = simulate(method, cloth(2), colliders=[BOX | keys, FOLLOWER], budget=(2, 1))
    written = simulate(method, cloth(2), colliders=[BOX | keys | {key: value}, FOLLOWER], budget=(2, 1))
    changed.step(9)
    before = pose_rows(changed), pose_rows(changed, "follower")
    changed.set(f"box.{key}", value)
    assert np.allclose(before, (pose_rows(changed), pose_rows(changed, "follower")))
    changed.step()
    before = pose_rows(changed)
    changed.add("cloth", resolution=2, position=[-9, 0, 0], mask=[])  # This rebuilds the model.
    assert pose_rows(changed) == pytest.approx(before)
    changed.step(8)
    written.step(18)
    for name in ("box", "follower"):
        assert pose_rows(changed, name) == pytest.approx(pose_rows(written, name))


def test_a_collider_stays_where_it_is_when_it_loses_its_keyframes_or_its_leader():
    simulation = simulate("xpbd", cloth(2), colliders=[BOX | {"keyframes": LATE}, FOLLOWER])
    simulation.step(9)
    box, follower = pose_rows(simulation), pose_rows(simulation, "follower")
    simulation.set("box.keyframes", None)
    simulation.step(2)
    assert pose_rows(simulation) == pytest.approx(box)
    simulation.remove("box")
    simulation.step(2)
    assert pose_rows(simulation, "follower") == pytest.approx(follower)


@pytest.mark.parametrize("stops", [False, True])
def test_a_collider_that_has_moved_jumps_to_the_very_pose_that_it_is_given(stops):
    motion = {"velocity": [1, 0, 0], "angular_velocity": [0, 1, 1]}
    simulation = simulate("xpbd", cloth(2), colliders=[BOX | motion, FOLLOWER])
    simulation.step(20)
    follower = pose_rows(simulation, "follower")
    for key in motion if stops else ():
        simulation.set(f"box.{key}", [0, 0, 0])
    simulation.set("box.position", [7, 0, 0])
    simulation.set("box.rotation", [0, 0, 0])
    assert pose_rows(simulation) == pytest.approx(np.vstack([np.zeros(3), np.eye(3)]) + np.array([7, 0, 0]))
    assert pose_rows(simulation, "follower") == pytest.approx(follower)


@every_method
def test_a_box_that_is_made_lighter_does_not_hop(method):
    simulation = simulate(method, rigid("box", size=0.1, position=[0, 0.05, 0]), colliders=[FLOOR])
    simulation.step(10)
    simulation.set("body.mass", 0.01)
    assert np.abs(after(1, simulation).velocities).max() < 0.01
