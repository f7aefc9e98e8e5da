"""A change to a running simulation gives what a scene that was written so would give."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.transform import Rotation

from support import after, cloth, engine_of, every_method, pins, rigid, rope, simulate, soft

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
