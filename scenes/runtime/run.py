"""A scene in motion: its keys, its model and its engine, kept in agreement."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from drapelab.scenes.build.builder import (
    FIXED_COLLIDER_KEYS,
    LIVE_BODY_KEYS,
    LIVE_RIGID_KEYS,
    apply_settings,
    build,
)
from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.mesh import tearing
from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.runtime.devices import Placement
from drapelab.scenes.schema.bodies import Rope
from drapelab.scenes.schema.editing import with_entry, without_entry
from drapelab.scenes.schema.scene import Scene, data_of, source_of, with_keys
from drapelab.scenes.schema.sections import CommonSolver, SceneData
from drapelab.solver.engine import Engine, Plan
from drapelab.solver.gpu.coverage import DeviceError
from drapelab.solver.methods.base import Budget
from drapelab.solver.model.rigid import TURN
from drapelab.solver.model.state import State
from drapelab.solver.transfer import carry

Result = TypeVar("Result")


def budget_of(solver: CommonSolver, method: str) -> Budget:
    own = getattr(solver, method)
    iterations = getattr(own, "iterations", None) or solver.iterations
    return Budget(solver.fps, own.substeps or solver.substeps, iterations)


def _geometry(data: SceneData) -> list[object]:
    """What cannot change without starting again."""
    return [
        list(data.places),
        *(vars(body) | dict.fromkeys(LIVE_BODY_KEYS) for body in data.bodies.values()),
        *(cloth.material.is_woven for cloth in data.cloth),
        *(vars(rigid) | dict.fromkeys(LIVE_RIGID_KEYS) for rigid in data.rigid),
        *([getattr(collider, key, None) for key in FIXED_COLLIDER_KEYS] for collider in data.collider),
    ]


def _filters(data: SceneData) -> list[object]:
    return [(body.self_collision, body.bits) for body in data.bodies.values()]


class Moment(NamedTuple):
    """Enough to go back to."""

    scene: Scene
    meshes: dict[str, Mesh]
    state: State

    @property
    def nbytes(self) -> int:
        """At most: moments share a mesh for as long as it tears no further."""
        torn = [mesh for mesh in self.meshes.values() if len(mesh.parents)]
        return self.state.nbytes + sum(mesh.local.nbytes + mesh.cells.nbytes for mesh in torn)


class Run:
    """`written` is the scene before any change. PBD takes its k at that scene's budget."""

    def __init__(
        self,
        written: Scene,
        changes: dict[str, Any],
        changed: Scene | None = None,
        threads: int | None = None,
    ) -> None:
        self.written, self.starts, self.threads = written, 0, threads
        self._placement = Placement(threads)
        self.restart(with_keys(changed or written, changes))

    def _rebuild(self, scene: Scene, meshes: Mapping[str, Mesh]) -> None:
        self.built = build(data_of(scene), source_of(scene), meshes)
        self.scene = scene
        self._placement.choose(data_of(scene).solver.device, self.built.model, self._plan())
        self.engine = self._placement.engine(self.built.model, self.built.start.copy(), self._plan())

    def _replan(self) -> None:
        self._placement.choose(data_of(self.scene).solver.device, self.built.model, plan := self._plan())
        if self._placement.device == self.engine.device:
            self.engine.replan(plan)
        else:
            self.engine = self._placement.move(self.engine, self.built.start, plan)

    @property
    def off_gpu(self) -> str:
        return self._placement.obstacle

    def demand_device(self) -> None:
        """For a device that was asked for in so many words, and not only by the scene."""
        if self.off_gpu:
            raise SceneError(f"{source_of(self.scene)}: solver.device: {self.off_gpu}; use the cpu")

    def remarks(self) -> list[str]:
        return [f"On the CPU, since {self.off_gpu}."] * bool(self.off_gpu) + self.engine.remarks()

    def attempt(self, action: Callable[[Engine], Result]) -> Result:
        """Again on the CPU, should a graphics driver fail."""
        try:
            return action(self.engine)
        except DeviceError as error:
            self._placement.failure = str(error)
            self._replan()
            return action(self.engine)

    def restart(self, scene: Scene) -> None:
        self._rebuild(scene, {})
        self.starts += 1

    def _carry_on(self, scene: Scene, changed: Mapping[str, Mesh]) -> None:
        """With other entries, or with some meshes torn further."""
        old, meshes = self.engine, self.built.meshes
        self._rebuild(scene, meshes | dict(changed))
        ancestors = {name: mesh.ancestors(len(meshes[name].local)) for name, mesh in changed.items()}
        carry(old, self.engine, ancestors)
        for name in (name for name, mesh in changed.items() if mesh.section == "rope"):
            rows = self.built.model.named[name].rows
            self.engine.set_pinned(np.arange(rows.start + len(meshes[name].local), rows.stop), False)

    def _plan(self) -> Plan:
        solver, written = data_of(self.scene).solver, data_of(self.written).solver
        method = solver.method
        tuned = Budget(*solver.tuned_at) if solver.tuned_at else budget_of(written, method)
        return Plan(method, getattr(solver, method), budget_of(solver, method), tuned)

    def change(self, changes: dict[str, Any]) -> None:
        """Set dotted keys. The motion goes on, unless a body's geometry changes."""
        scene = with_keys(self.scene, changes)
        (self._take_up if self._is_live(scene) else self.restart)(scene)

    def _is_live(self, scene: Scene) -> bool:
        return scene is self.scene or _geometry(data_of(scene)) == _geometry(data_of(self.scene))

    def _take_up(self, scene: Scene) -> None:
        data, earlier = data_of(scene), data_of(self.scene)
        apply_settings(self.built, data, source_of(scene))
        self.scene = scene
        if _filters(data) != _filters(earlier):
            self.engine.state.intersecting = None
        if (data.collider, data.joint) != (earlier.collider, earlier.joint):
            self.engine.state.forget_ties()
        for rigid, shape in zip(self.built.model.rigids, earlier.rigid, strict=True):
            self.engine.state.v[rigid.first + TURN] *= (
                rigid.shape.mass / shape.mass
            ) ** 0.5  # keeps its spin
        self._replan()

    def add(self, section: str, keys: dict[str, Any]) -> str:
        scene, name = with_entry(self.scene, section, keys)
        self._carry_on(scene, {})
        return name

    def remove(self, name: str) -> None:
        self._carry_on(without_entry(self.scene, name), {})

    def can_cut(self, name: str) -> bool:
        entry = data_of(self.scene).bodies.get(name)
        return isinstance(entry, Rope) or not getattr(entry, "is_spring_grid", True)

    def cut(
        self,
        names: list[str],
        point: np.ndarray,
        normal: np.ndarray,
        within: Callable[[np.ndarray], np.ndarray],
    ) -> bool:
        """Along a plane, at the positions that `within` picks. Returns whether anything was cut."""
        changed = {}
        for name in names:
            x = self.engine.state.x[self.built.model.named[name].rows, :3]
            if mesh := tearing.cut(self.built.meshes[name], x, point, normal, within(x)):
                changed[name] = mesh
        if changed:
            self._carry_on(self.scene, changed)
        return bool(changed)

    def _tear(self) -> None:
        changed, first, strains = {}, 0, None
        for body, entry in zip(self.built.model.bodies, data_of(self.scene).bodies.values(), strict=True):
            own, first = slice(first, first + len(body.edges)), first + len(body.edges)
            if limit := getattr(entry, "tear", None):
                x = self.engine.state.x
                strains = self.engine.strain.of_edges(x) if strains is None else strains
                mesh = self.built.meshes[body.name]
                if strains[own].max() > limit and (
                    torn := tearing.torn(mesh, body.edges, x[body.rows, :3], limit)
                ):
                    changed[body.name] = torn
        if changed:
            self._carry_on(self.scene, changed)

    def moment(self) -> Moment:
        return Moment(self.scene, self.built.meshes, self.engine.snapshot())

    def restore(self, moment: Moment) -> None:
        if moment.meshes != self.built.meshes or not self._is_live(moment.scene):
            self._rebuild(moment.scene, moment.meshes)
        elif moment.scene is not self.scene:
            self._take_up(moment.scene)
        self.engine.restore(moment.state)

    def twin(self, moment: Moment) -> "Run":
        """An independent run, at a moment of this one."""
        twin = Run.__new__(Run)
        twin.written, twin.starts, twin.threads = self.written, self.starts, self.threads
        twin._placement = copy.copy(self._placement)
        twin._rebuild(moment.scene, moment.meshes)
        twin.engine.restore(moment.state)
        return twin

    def fork(self, changes: dict[str, Any]) -> "Run":
        """A twin that goes on from here with other settings."""
        twin = self.twin(self.moment())
        twin.change(changes)
        return twin

    def step(self) -> None:
        if self.attempt(Engine.step):
            self._tear()
            return
        plan = self.engine.plan
        advice = "Raise the substeps, or make the material softer."
        if getattr(plan.options, "chebyshev", False):
            advice = "Lower Chebyshev's spectral radius, or raise the substeps."
        raise DivergedError(
            f"{plan.method.upper()} at {plan.budget.substeps}×{plan.budget.iterations} diverged after "
            f"frame {self.engine.state.frame}. {advice}"
        )

    def settle(self) -> None:
        data = data_of(self.scene)
        if beyond := data.beyond_reference or (data.world.air and any(data.world.air.wind) and "wind"):
            raise SceneError(f"{source_of(self.scene)}: the static solve does not cover {beyond}")
        if not self.engine.settle(data.solver.reference.tolerance):  # type: ignore[attr-defined]
            raise DivergedError(
                "No equilibrium was found. Pin or support each body, or step nearer to rest first."
            )

    def reset(self) -> None:
        """Built again, so that it is bit for bit a new run of the scene as it now is."""
        whole = {name: mesh for name, mesh in self.built.meshes.items() if not len(mesh.parents)}
        self._rebuild(self.scene, whole)

    @property
    def is_fresh(self) -> bool:
        """Whether nothing has been done to the state, or to the meshes, since the start."""
        state, start = self.engine.state, self.built.start
        return (
            state.intersecting is None
            and not (
                state.frame or state.grab or any(len(mesh.parents) for mesh in self.built.meshes.values())
            )
            and all(
                np.array_equal(getattr(state, name), getattr(start, name)) for name in ("x", "v", "pinned")
            )
        )
