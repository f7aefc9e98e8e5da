"""A scene in motion: its keys, its model and its engine, kept in agreement."""

from typing import Any

from drapelab.scenes.build import build
from drapelab.scenes.errors import DivergedError
from drapelab.scenes.scene import Scene, data_of, source_of, with_keys
from drapelab.scenes.schema import CommonSolver, SceneData
from drapelab.solver.engine import Engine, Plan
from drapelab.solver.methods.base import Budget


def budget_of(solver: CommonSolver, method: str) -> Budget:
    own = getattr(solver, method)
    return Budget(solver.fps, own.substeps or solver.substeps, own.iterations or solver.iterations)


_LIVE = ("material", "colour", "self_collision", "layers", "mask")  # a body's keys
_FIXED = ("shape", "vertices", "triangles", "follow")  # a collider's


def _geometry(data: SceneData) -> list[object]:
    """What cannot change without building the model again."""
    bodies = {name: vars(body) | dict.fromkeys(_LIVE) for name, body in data.bodies.items()}
    return [bodies, *([getattr(collider, key, None) for key in _FIXED] for collider in data.collider)]


class Run:
    """`written` is the scene before any change. PBD takes its k at that scene's budget."""

    def __init__(self, written: Scene, changes: dict[str, Any]) -> None:
        self.written = written
        self._rebuild(with_keys(written, changes))

    def _rebuild(self, scene: Scene) -> None:
        self.built = build(data_of(scene), source_of(scene))
        self.scene = scene
        self.engine = Engine(self.built.model, self.built.start.copy(), self._plan())

    def _plan(self) -> Plan:
        solver, written = data_of(self.scene).solver, data_of(self.written).solver
        method = solver.method
        return Plan(method, getattr(solver, method), budget_of(solver, method), budget_of(written, method))

    def change(self, changes: dict[str, Any]) -> None:
        """Set dotted keys. The motion goes on, unless a body's geometry changes."""
        scene = with_keys(self.scene, changes)
        data = data_of(scene)
        if _geometry(data) != _geometry(data_of(self.scene)):
            self._rebuild(scene)
            return
        self.scene, model = scene, self.engine.model
        model.world, model.colliders = data.world, data.collider
        for body, entry in zip(model.bodies, data.bodies.values(), strict=True):
            if (body.self_collision, body.filter.layers, body.filter.mask) != (
                entry.self_collision,
                entry.layers,
                entry.mask,
            ):
                self.engine.state.tangled = None
            body.material, body.self_collision, body.filter = entry.material, entry.self_collision, entry
        self.engine.replan(self._plan())

    def fork(self, method: str) -> "Run":
        """An independent run that goes on from this state under another method."""
        twin = Run.__new__(Run)
        twin.written = self.written
        twin._rebuild(self.scene)
        twin.engine.restore(self.engine.state)
        twin.change({"solver.method": method})
        return twin

    def step(self) -> None:
        if self.engine.step():
            return
        plan = self.engine.plan
        advice = "Raise the substeps, or make the material softer."
        if getattr(plan.options, "chebyshev", False):
            advice = "Lower Chebyshev's spectral radius, or raise the substeps."
        raise DivergedError(
            f"{plan.method.upper()} at {plan.budget.substeps}×{plan.budget.iterations} diverged after "
            f"frame {self.engine.state.frame}. {advice}"
        )

    def reset(self) -> None:
        self.engine.restore(self.built.start)
