"""One method's run of the scene, and the finished pictures of it that other threads may read."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from drapelab.app import views
from drapelab.app.figure import Figure, figures_of
from drapelab.app.stage import Stage
from drapelab.scenes.run import Run
from drapelab.scenes.scene import data_of
from drapelab.solver.methods.base import Budget
from drapelab.solver.model import Model
from drapelab.solver.strain import Strain

_SMOOTHING = 0.08  # share of the newest frame in the step time shown


@dataclass(frozen=True, eq=False)
class Picture:
    method: str
    budget: Budget
    frame: int
    time: float
    step_ms: float | None  # None until a frame has been stepped
    strain: Strain
    remark: str
    x: np.ndarray  # (n, 3) m
    pinned: np.ndarray  # (n,) bool
    grab: tuple[int, np.ndarray] | None  # the row held, and where it is pulled to
    grab_force: float  # N
    figures: list[Figure]
    drawing: views.Drawing

    def body_points(self) -> np.ndarray:
        """`x` without its rows of padding."""
        return np.concatenate([self.x[figure.body.rows] for figure in self.figures])


class Pane:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._step_ms: float | None = None
        self._remark, self._remarked = "", object()
        self._figures: WeakKeyDictionary[Model, list[Figure]] = WeakKeyDictionary()

    @property
    def method(self) -> str:
        return self.run.engine.plan.method

    def stage(self) -> Stage:
        rest = np.concatenate([body.rest for body in self.run.built.model.bodies])
        return Stage(data_of(self.run.scene), rest)

    def prepare(self, on_kernel: Callable[[str, str], None] | None) -> None:
        """Compile whatever the current settings need."""
        engine = self.run.engine
        engine.on_kernel = partial(on_kernel, self.method) if on_kernel else None
        try:
            step = engine.prepare()
        finally:
            engine.on_kernel = None
        if step is not self._remarked:
            self._remarked, self._remark = step, engine.method.remark(step)

    def step(self) -> None:
        started = time.thread_time()  # panes share cores, so wall time would blame each for the others
        self.run.step()
        spent = 1e3 * (time.thread_time() - started)
        self._step_ms = (
            spent if self._step_ms is None else self._step_ms + _SMOOTHING * (spent - self._step_ms)
        )

    def picture(self, view: str) -> Picture:
        engine = self.run.engine
        state, x = engine.state, engine.state.x[:, :3].copy()
        if engine.model not in self._figures:
            self._figures[engine.model] = figures_of(self.run)
        figures = self._figures[engine.model]
        return Picture(
            method=self.method,
            budget=engine.plan.budget,
            frame=state.frame,
            time=state.time,
            step_ms=self._step_ms,
            strain=engine.strain.measure(state.x),
            remark=self._remark,
            x=x,
            pinned=state.pinned.copy(),
            grab=(state.grab.particle, state.grab.target) if state.grab else None,
            grab_force=float(np.linalg.norm(engine.grab_force())),
            figures=figures,
            drawing=views.draw(view, engine, figures, x),
        )
