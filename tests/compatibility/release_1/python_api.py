"""A program that uses every public name of release 1. It writes files in the working folder."""

import inspect
import pickle
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import drapelab
from drapelab import DivergedError, Scene, SceneError, Simulation, load_scene, show

G = 9.81
CORD = {
    "name": "cord",
    "points": np.array([[0, 1, 0], [0, 0, 0]]),
    "segments": 4,
    "material": {"density": 0.01, "stretch": 1000},
    "pins": ({"vertices": [0]},),
    "weights": [{"vertices": [4], "mass": 2}],
}


def refusal(kind, action, *arguments, **keys):
    """The message of the error that the action must raise."""
    try:
        action(*arguments, **keys)
    except kind as error:
        return str(error)
    raise AssertionError(f"{action} raised no {kind.__name__}")


def hanging_cord():
    return Scene(title="Cord", description="It holds 2 kg.", world={"drag": 20}, rope=[CORD])


def names():
    assert {"DivergedError", "Scene", "SceneError", "Simulation", "load_scene", "show"} <= {*drapelab.__all__}
    assert issubclass(SceneError, ValueError)
    assert issubclass(DivergedError, ArithmeticError)
    sim = Simulation(hanging_cord())
    inspect.signature(show).bind(sim)
    inspect.signature(show).bind(simulation=sim)


def scenes():
    scene = hanging_cord()
    assert (scene.title, scene.description) == ("Cord", "It holds 2 kg.")
    assert Simulation(pickle.loads(pickle.dumps(scene))).bodies == ["cord"]
    assert "curtain" in Simulation(load_scene("curtain")).bodies

    Path("napkin.toml").write_text("[[cloth]]\nresolution = 3\n")
    for napkin in load_scene("napkin.toml"), load_scene(scene=Path("napkin.toml")):
        assert (napkin.title, napkin.description) == ("napkin", "")
        assert Simulation(napkin).body("cloth").positions.shape == (9, 3)

    Path("scrap.obj").write_text("v 0 0 0\nv 0 0 1\nv 5 5 5\nv 1 0 0\nf 1 2 4\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(Simulation(load_scene("scrap.obj")).body("scrap").positions) == 3
    assert any(each.category is UserWarning and "scrap.obj" in str(each.message) for each in caught)


def settings():
    scene = hanging_cord()
    by_place = Simulation(scene, "vbd", 7, 3, 1, "cpu")
    by_name = Simulation(scene=scene, solver="vbd", substeps=7, iterations=3, threads=1, device="cpu")
    for sim in by_place, by_name:
        assert (sim.solver, sim.substeps, sim.iterations, sim.device) == ("vbd", 7, 3, "cpu")
    for sim in Simulation(scene), Simulation(scene, None, None, None, None, None):
        assert (sim.solver, sim.substeps, sim.iterations, sim.device) == ("xpbd", 30, 1, "cpu")

    sim.substeps, sim.iterations, sim.device = 20, 2, "cpu"
    for frame, method in enumerate(["pbd", "xpbd", "vbd", "reference"], 1):
        sim.solver = method
        sim.step()
        assert (sim.solver, sim.get("solver.method"), sim.frame) == (method, method, frame)
    assert "solver.device" in refusal(SceneError, setattr, sim, "device", "abacus")
    sim.solver = "xpbd"
    assert (sim.substeps, sim.iterations, sim.device) == (20, 2, "cpu")

    sim.set(key="world.gravity", value=np.array([0, -1.62, 0]))
    assert sim.get(key="world.gravity") == (0, -1.62, 0)
    sim.set("world.gravity", None)
    assert sim.get("world.gravity") == (0, -G, 0)
    sim.set("cord.material.preset", "elastic")
    assert sim.get("cord.material")["stretch"] == sim.get("cord.material.stretch") == 40
    assert sim.frame == 4
    sim.set("cord.segments", 6)
    assert (sim.frame, len(sim.body("cord").positions)) == (0, 7)
    assert Simulation(scene).get("cord.segments") == 4


def a_cord():
    sim = Simulation(hanging_cord(), substeps=100, iterations=10)
    cord = sim.body(name="cord")
    start = cord.positions
    assert cord.name == "cord"
    assert not start.flags.writeable
    assert_allclose(cord.mass.sum(), 2.01)
    assert_array_equal(cord.edges, [[0, 1], [1, 2], [2, 3], [3, 4]])
    assert (cord.triangles.shape, cord.tets.shape, cord.pressure) == ((0, 3), (0, 4), 0)
    assert_array_equal(cord.pinned, [True, False, False, False, False])

    sim.step(frames=50)
    sim.step(10)
    assert sim.frame == 60
    assert_allclose(sim.time, 1)
    assert_allclose(cord.tensions, np.full(4, 2 * G), rtol=0.02)
    assert cord.forces.shape == (5, 3)
    assert_allclose(cord.forces[0], [0, -2 * G, 0], atol=0.4)
    assert_allclose(cord.positions[4], [0, -2 * G / 1000, 0], atol=1e-3)

    sim.set("cord.material.stretch", 500)
    sim.settle()
    assert_allclose(cord.positions[4], [0, -2 * G / 500, 0], atol=1e-3)

    cord.cut(point=[0, 0.6, 0], normal=[0, 1, 0])
    assert cord.positions.shape == (6, 3)
    cord.cut([0, 0.1, 0], [0, 1, 0])
    assert cord.positions.shape == (7, 3)
    sim.reset()
    assert (sim.frame, sim.time, sim.get("cord.material.stretch")) == (0, 0, 500)
    assert_array_equal(cord.positions, start)


def hands():
    sim = Simulation(hanging_cord(), substeps=100, iterations=10)
    cord = sim.body("cord")
    cord.pin([1, 2])
    cord.pin(vertices=3, pinned=True)
    cord.pin(1, False)
    assert_array_equal(cord.pinned, [True, False, True, True, False])
    cord.pin([2, 3], pinned=False)

    cord.move(0, [0, 1.01, 0])
    cord.move(vertices=[1], positions=[[0, 0.76, 0]])
    sim.step()
    assert_allclose(cord.positions[:2], [[0, 1.01, 0], [0, 0.76, 0]], atol=1e-6)
    assert cord.pinned[1]

    cord.grab(4, [0, 0, 0])
    cord.grab(vertex=4, target=[0, -0.1, 0])
    sim.step(30)
    assert cord.positions[4, 1] < -0.02
    assert sim.grab_force.shape == (3,)
    assert_allclose(sim.grab_force, [0, 2 * G - cord.tensions[3], 0], rtol=0.1, atol=0.1)
    sim.release()
    sim.step()
    assert not sim.grab_force.any()


def other_bodies():
    sim = Simulation(Scene(world={"gravity": [0, 0, 0]}, soft=[{"shape": "octahedron"}]))
    soft = sim.body("soft")
    assert (soft.tets.shape, soft.triangles.shape, soft.edges.shape) == ((8, 4), (8, 3), (18, 2))
    start = soft.positions
    soft.positions = start + np.array([0, 1, 0])
    soft.velocities = np.tile([0.6, 0, 0], (7, 1))
    sim.step()
    assert_allclose(soft.positions - start, np.tile([0.01, 1, 0], (7, 1)), atol=1e-4)
    assert_allclose(soft.velocities, np.tile([0.6, 0, 0], (7, 1)), atol=1e-3)

    sim = Simulation(Scene(cloth=[{"shape": "sphere", "model": "rubber", "resolution": 2, "inflate": 1.2}]))
    sim.step(2)
    assert sim.body("cloth").triangles.shape == (80, 3)
    assert sim.body("cloth").pressure > 0


def rigid_bodies():
    sim = Simulation(Scene(rigid=[{"name": "top", "shape": "sphere", "mass": 3, "gravity": [0, 0, 0]}]))
    top = sim.body("top")
    assert_allclose(top.mass, [3])
    assert_allclose(top.orientation, [0, 0, 0, 1], atol=1e-9)
    top.positions = [[0, 5, 0]]
    top.orientation = [0, np.sin(0.25), 0, np.cos(0.25)]
    top.angular_velocity = [0, 1, 0]

    assert sim.add("collider", name="floor", shape="plane") == "floor"
    assert sim.add("rigid", shape="sphere", radius=0.1, position=[2, 0.1, 0]) == "rigid"
    assert sim.bodies == ["top", "rigid"]
    sim.step(30)
    assert_allclose(top.positions, [[0, 5, 0]], atol=1e-3)
    assert_allclose(top.orientation, [0, np.sin(0.5), 0, np.cos(0.5)], atol=1e-3)
    assert_allclose(top.angular_velocity, [0, 1, 0], atol=0.01)
    assert_allclose(sim.contacts, [[2, 0, 0]], atol=1e-3)
    assert_allclose(sim.body("rigid").forces, [[0, G, 0]], atol=0.2)

    assert sim.add("joint", body="top") == "joint"
    sim.remove("floor")
    sim.remove(name="top")
    sim.step()
    assert (sim.bodies, sim.frame, sim.contacts.shape) == (["rigid"], 31, (0, 3))
    assert "joint" in refusal(SceneError, sim.get, "joint.kind")


def errors():
    Path("slip.toml").write_text("[[cloth]]\nresolutoin = 3\n")
    message = refusal(SceneError, load_scene, "slip.toml")
    assert "slip.toml" in message and "resolutoin" in message
    assert "drag" in refusal(SceneError, Scene, world={"drag": -1}, rope=[CORD])

    sim = Simulation(hanging_cord())
    cord = sim.body("cord")
    refusal(SceneError, sim.set, "world.drag", -1)
    refusal(SceneError, sim.add, "rigid", shape="sphere", mass=-1)
    refusal(SceneError, sim.remove, "cord")
    refusal(SceneError, sim.body, "absent")
    refusal(SceneError, cord.pin, 99)
    refusal(SceneError, setattr, cord, "positions", np.zeros((2, 3)))
    assert (sim.get("world.drag"), sim.bodies) == (20, ["cord"])

    sim.step(2)
    good = cord.positions
    sim.set("world.gravity", [1e6, 0, 0])
    sim.set("cord.material.stretch", 1e-6)
    refusal(DivergedError, sim.step, 5)
    assert sim.frame == 2
    assert_array_equal(cord.positions, good)


def main():
    for part in names, scenes, settings, a_cord, hands, other_bodies, rigid_bodies, errors:
        part()


if __name__ == "__main__":
    main()
