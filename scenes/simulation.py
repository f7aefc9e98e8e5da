"""The public face of a running scene."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drapelab.scenes.build import Mesh
from drapelab.scenes.errors import SceneError, unknown
from drapelab.scenes.run import Run
from drapelab.scenes.scene import Scene, read_key, source_of
from drapelab.solver import model
from drapelab.solver.engine import Engine


class Simulation:
    """A scene in motion. `substeps` and `iterations` replace the scene's budget under every method."""

    __slots__ = ("__weakref__", "_run")  # so that assigning to a misspelt name fails

    def __init__(
        self,
        scene: Scene,
        solver: str | None = None,
        substeps: int | None = None,
        iterations: int | None = None,
    ) -> None:
        if not isinstance(scene, Scene):
            raise TypeError("Simulation takes a Scene; make one with drapelab.load_scene(name_or_path).")
        flags = {"solver.method": solver, "solver.substeps": substeps, "solver.iterations": iterations}
        self._run = Run(scene, {key: value for key, value in flags.items() if value is not None})

    @property
    def _engine(self) -> Engine:
        return self._run.engine

    def set(self, key: str, value: Any) -> None:
        """Change a key such as "sheet.material.stretch". Only a change of geometry restarts the motion."""
        self._run.change({key: value})

    def get(self, key: str) -> Any:
        return read_key(self._run.scene, key)

    @property
    def solver(self) -> str:
        """The method. Setting it keeps positions and velocities."""
        return self._engine.plan.method

    @solver.setter
    def solver(self, method: str) -> None:
        self.set("solver.method", method)

    @property
    def substeps(self) -> int:
        return self._engine.plan.budget.substeps

    @substeps.setter
    def substeps(self, count: int) -> None:
        self.set("solver.substeps", count)

    @property
    def iterations(self) -> int:
        return self._engine.plan.budget.iterations

    @iterations.setter
    def iterations(self, count: int) -> None:
        self.set("solver.iterations", count)

    @property
    def frame(self) -> int:
        return self._engine.state.frame

    @property
    def time(self) -> float:
        """Simulated seconds."""
        return self._engine.state.time

    def step(self, frames: int = 1) -> None:
        """Advance. Raises DivergedError, and stays at the last good frame, if one blows up."""
        if frames < 0:
            raise ValueError(f"frames must not be negative, but is {frames}")
        engine = self._engine
        if frames and engine.state.tangled is None:
            engine.prepare()
            if crossed := engine.detector.remark(engine.state):
                warnings.warn(crossed, stacklevel=2)
        for _ in range(frames):
            self._run.step()

    def reset(self) -> None:
        """Back to the first frame, with the current settings."""
        self._run.reset()

    @property
    def bodies(self) -> list[str]:
        """The bodies' names."""
        return list(self._run.built.meshes)

    def body(self, name: str) -> "Body":
        if name not in self.bodies:
            raise SceneError(f"{source_of(self._run.scene)}: {unknown('body', name, self.bodies)}")
        return Body(self, name)

    def release(self) -> None:
        """Let go of whatever `Body.grab` holds."""
        self._engine.release()

    @property
    def contacts(self) -> np.ndarray:
        """(n, 3) the points where things touch."""
        return self._engine.contact_points()

    @property
    def grab_force(self) -> np.ndarray:
        """(3,) newtons with which the hand pulls."""
        return self._engine.grab_force()


def run_of(simulation: Simulation) -> Run:
    return simulation._run


def _frozen(array: np.ndarray) -> np.ndarray:
    """A copy that refuses writes, which would otherwise be lost without a word."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy


class Body:
    """One body of a simulation. Its arrays are read-only copies; assign a whole array to change one."""

    __slots__ = ("_simulation", "name")

    def __init__(self, simulation: Simulation, name: str) -> None:
        self._simulation, self.name = simulation, name

    @property
    def _engine(self) -> Engine:
        return self._simulation._engine

    @property
    def _body(self) -> model.Body:
        self._simulation.body(self.name)  # refuses a body that has been renamed
        return self._engine.model.bodies[self._simulation.bodies.index(self.name)]

    @property
    def _mesh(self) -> Mesh:
        return self._simulation._run.built.meshes[self._body.name]

    def _finite(self, values: ArrayLike, shape: tuple[int, ...], what: str) -> np.ndarray:
        with suppress(TypeError, ValueError):
            array = np.asarray(values, float)
            if array.shape == shape and np.isfinite(array).all():
                return array
        raise SceneError(f"{self.name}: {what} must be finite and of shape {shape}")

    def _rows(self, vertices: int | Sequence[int]) -> np.ndarray:
        indices, count = np.asarray(vertices), len(self._body.rest)
        if indices.size and (indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= count):
            raise SceneError(f"{self.name}: vertices are whole numbers from 0 to {count - 1}")
        return indices.astype(int) + self._body.first

    @property
    def positions(self) -> np.ndarray:
        """(V, 3) m"""
        return _frozen(self._engine.state.x[self._body.rows, :3])

    @positions.setter
    def positions(self, values: ArrayLike) -> None:
        state, rows = self._engine.state, self._body.rows
        state.x[rows, :3] = state.before[rows, :3] = self._finite(values, self._body.rest.shape, "positions")
        state.tangled = None
        self._engine.invalidate()

    @property
    def velocities(self) -> np.ndarray:
        """(V, 3) m/s. Pinned vertices stay at rest."""
        return _frozen(self._engine.state.v[self._body.rows, :3])

    @velocities.setter
    def velocities(self, values: ArrayLike) -> None:
        velocities = self._finite(values, self._body.rest.shape, "velocities")
        self._engine.state.v[self._body.rows, :3] = velocities * ~self.pinned[:, None]

    @property
    def mass(self) -> np.ndarray:
        """(V,) kg, pinned vertices included."""
        return _frozen(self._body.mass)

    @property
    def pinned(self) -> np.ndarray:
        """(V,) bool"""
        return _frozen(self._engine.state.pinned[self._body.rows])

    @property
    def edges(self) -> np.ndarray:
        return _frozen(self._body.edges)

    @property
    def triangles(self) -> np.ndarray:
        """A cloth's triangles or a solid's surface; empty for a rope."""
        return _frozen(self._mesh.triangles)

    @property
    def tets(self) -> np.ndarray:
        """Empty unless the body is a solid."""
        return _frozen(self._mesh.cells if self._mesh.section == "soft" else np.zeros((0, 4), int))

    @property
    def forces(self) -> np.ndarray:
        """(V, 3) newtons from the body's own elements in the latest substep: at a pin, the load on it."""
        return _frozen(self._engine.forces(self._body)[self._body.rows])

    @property
    def tensions(self) -> np.ndarray:
        """(V − 1,) newtons in a rope's links in the latest substep."""
        links = self._body.batches[0]
        if self._mesh.section != "rope":
            raise SceneError(f"{self.name}: only a rope has tensions; use `forces`")
        return _frozen(np.sum([load.force for load in self._engine.loads(self._body, links)], axis=0))

    def pin(self, vertices: int | Sequence[int], pinned: bool = True) -> None:
        """Hold vertices where they are, or free them."""
        self._engine.set_pinned(self._rows(vertices), pinned)

    def grab(self, vertex: int, target: ArrayLike) -> None:
        """Pull a vertex towards a point until `Simulation.release`. Call it again to move the hand."""
        if np.ndim(vertex):
            raise SceneError(f"{self.name}: the hand holds one vertex, given by its number")
        self._engine.grab(int(self._rows(vertex)), self._finite(target, (3,), "the target"))
