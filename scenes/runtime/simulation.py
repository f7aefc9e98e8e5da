"""The public face of a running scene."""

import copy
import threading
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from drapelab.scenes.errors import SceneError
from drapelab.scenes.runtime.body import Body
from drapelab.scenes.runtime.run import Checkpoint, Run
from drapelab.scenes.schema.scene import Scene, raw_of, read_key, repairs_of
from drapelab.solver.collision.parts import has_pairs
from drapelab.solver.engine import Engine


@dataclass(frozen=True, repr=False, eq=False)
class Snapshot:
    """A simulation at one frame, for `Simulation.restore`."""

    _written: Scene
    _checkpoint: Checkpoint

    def __repr__(self) -> str:
        return f"<Snapshot of {self._written.title!r} at frame {self._checkpoint.state.frame}>"


class Simulation:
    """A scene in motion. `substeps` and `iterations` replace the scene's budget under every method.

    A large one steps on up to `threads`, or else on every core, with the same result. A `device` that
    cannot run the scene is refused.
    """

    __slots__ = ("__weakref__", "_lock", "_run")  # so that assigning to a misspelt name fails

    def __init__(
        self,
        scene: Scene,
        solver: str | None = None,
        substeps: int | None = None,
        iterations: int | None = None,
        threads: int | None = None,
        device: str | None = None,
    ) -> None:
        if not isinstance(scene, Scene):
            raise TypeError("Simulation takes a Scene; make one with drapelab.load_scene(name_or_path).")
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise ValueError(f"threads must be a whole number from 1 up, not {threads!r}")
        flags = {"solver.method": solver, "solver.substeps": substeps, "solver.iterations": iterations}
        flags["solver.device"] = device
        self._lock = threading.RLock()  # Kernels release the GIL, and two threads must not share their lists.
        self._run = Run(
            scene, {key: value for key, value in flags.items() if value is not None}, threads=threads
        )
        if device:
            self._run.demand_device()
        for repairs in repairs_of(scene):
            warnings.warn(repairs, stacklevel=2)

    def __getstate__(self) -> Run:
        return self._run

    def __setstate__(self, run: Run) -> None:
        self._run, self._lock = run, threading.RLock()

    def __copy__(self) -> "Simulation":
        """A shallow copy would step the original too."""
        return copy.deepcopy(self)

    @property
    def _engine(self) -> Engine:
        return self._run.engine

    def set(self, key: str, value: object) -> None:
        """Change a key such as "sheet.material.stretch". Only a change of geometry restarts the motion."""
        self._run.change({key: value})

    def get(self, key: str) -> Any:
        """The current value of a key such as "sheet.material.stretch"."""
        return read_key(self._run.scene, key)

    @property
    def solver(self) -> str:
        """The method. Setting it keeps positions and velocities."""
        return self._engine.plan.method

    @solver.setter
    def solver(self, method: str) -> None:
        self.set("solver.method", method)

    @property
    def device(self) -> str:
        """Where it runs, "cpu" or "gpu". Setting it keeps positions and velocities."""
        return self._engine.device

    @device.setter
    def device(self, device: str) -> None:
        asked = self.get("solver.device")
        self.set("solver.device", device)
        try:
            self._run.demand_device()
        except SceneError:
            self.set("solver.device", asked)
            raise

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
        return self._engine.host_state.frame

    @property
    def time(self) -> float:
        """Simulated seconds."""
        return self._engine.host_state.time

    def step(self, frames: int = 1) -> None:
        """Advance. Raises DivergedError, and stays at the last good frame, if one blows up."""
        if frames < 0:
            raise ValueError(f"frames must not be negative, but is {frames}")
        if not frames:
            return
        with self._lock:
            self._warn_of_start()
            known = self._run.attempt(Engine.term_remarks)
            for _ in range(frames):
                self._run.step()
            for remark in self._run.attempt(Engine.term_remarks):
                if remark not in known:
                    warnings.warn(remark, stacklevel=2)
        if self._run.off_gpu:
            warnings.warn(self._run.remarks()[0], stacklevel=2)

    def _warn_of_start(self) -> None:
        """Give a pane's remarks as warnings, at the start or after a jump."""
        if self._engine.host_state.intersecting is None:
            for remark in self._run.attempt(Engine.remarks):
                warnings.warn(remark, stacklevel=3)

    def snapshot(self) -> Snapshot:
        """The motion and the settings as they are now. It pickles, and later steps leave it alone."""
        with self._lock:
            return Snapshot(self._run.written, self._run.checkpoint())

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot of any simulation of this scene. Stepping on repeats that run bit for bit."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"restore takes what Simulation.snapshot returns, not {type(snapshot).__name__}")
        if raw_of(snapshot._written) != raw_of(self._run.written):
            raise SceneError(f"the snapshot is of another scene, {snapshot._written.title!r}")
        with self._lock:
            self._run.restore(snapshot._checkpoint)

    def settle(self) -> None:
        """Go straight to the equilibrium near the current shape, by the reference's static solve."""
        with self._lock:
            self._run.settle()
        if has_pairs(self._engine.model):
            warnings.warn("The static solve has contact only between vertices and colliders.", stacklevel=2)

    def reset(self) -> None:
        """Back to the first frame, with the current settings."""
        self._run.reset()

    @property
    def bodies(self) -> list[str]:
        """The bodies' names."""
        return list(self._engine.model.named)

    def body(self, name: str) -> Body:
        return Body(self._run, name)

    def add(self, section: str, /, **keys: object) -> str:
        """Add an entry, as `[[section]]` would in a file, while the rest goes on. Returns its name."""
        return self._run.add(section, keys)

    def remove(self, name: str) -> None:
        """Take out a body, with its joints; or a collider or a joint."""
        self._run.remove(name)

    def release(self) -> None:
        """Let go of whatever `Body.grab` holds."""
        self._engine.release()

    @property
    def contacts(self) -> np.ndarray:
        """(n, 3) the points where things touch."""
        with self._lock:
            self._warn_of_start()
            return self._engine.contact_points()

    @property
    def grab_force(self) -> np.ndarray:
        """(3,) newtons with which the hand pulls."""
        return self._engine.grab_force()


def run_of(simulation: Simulation) -> Run:
    """The run behind a simulation, for the app. It is not public."""
    return simulation._run
