"""One scene under one or more methods, with one clock and one hand. A single pane is the case n = 1."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np

from drapelab.app import commands, spawning
from drapelab.app.pane import Pane, Picture
from drapelab.app.stage import Stage
from drapelab.scenes.editing import free_name
from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.run import Moment, Run
from drapelab.scenes.scene import BUILT_IN_CODE, Scene, data_of, load_scene, source_of
from drapelab.solver.methods import SOLVERS

REWIND_FRAMES = 600
REWIND_BYTES = 256 << 20
LOG_LENGTH = 100_000  # commands; half an hour of unbroken dragging


class AbandonedError(Exception):
    """Gives up a slow frame. All panes stay where they were."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A finished frame. Nothing in it changes afterwards."""

    scene: Scene
    written: Scene
    build: int
    stage: Stage
    pictures: list[Picture]
    view: str
    shows_contacts: bool
    plots: tuple[str, ...]
    paused: bool
    notice: str


class Comparison:
    def __init__(self, run: Run, methods: Sequence[str] = (), threads: int | None = None) -> None:
        self.view, self.shows_contacts, self.paused = "surface", False, False
        self.plots: tuple[str, ...] = ()
        self.on_progress: Callable[[float], None] = lambda _: None  # it may raise AbandonedError
        self.notice = ""  # why the latest command failed, or the run stopped
        self.log: deque[tuple[int, commands.Command]] = deque(maxlen=LOG_LENGTH)  # with the frame before each
        self._pool = ThreadPoolExecutor(threads or len(SOLVERS), "drapelab-pane")
        self._past: deque[list[Moment]] = deque(maxlen=REWIND_FRAMES)
        self.build, self._first = 0, run.written
        self._start(run, methods)

    def close(self) -> None:
        self._pool.shutdown()

    @property
    def run(self) -> Run:
        """The run that the comparison was given. It always has one of the panes."""
        return self._main.run

    def _start(self, run: Run, methods: Sequence[str]) -> None:
        self._main = Pane(run)
        self._thrown: list[str] = []
        self.panes = [self._main]
        self._use_methods(methods or [self._main.method])
        self._rebuilt()

    def _read(self, source: str) -> Scene:
        return self._first if source == source_of(self._first) == BUILT_IN_CODE else load_scene(source)

    def _rebuilt(self) -> None:
        self.stage, self.build = self._main.stage(), self.build + 1
        self._past.clear()

    def _use_methods(self, methods: Sequence[str]) -> None:
        """A method that has a pane keeps its state. A new one goes on from the main run's."""
        panes = {pane.method: pane for pane in self.panes}
        if self._main.method not in methods:
            if heir := panes.get(methods[0]):
                self.run.restore(heir.run.moment())
            self.run.change({"solver.method": methods[0]})
            self._main = panes[methods[0]] = Pane(self.run)
        if len(methods) > 1 or len(self.panes) > 1:
            self._past.clear()
        self.panes = [panes.get(method) or Pane(self.run.fork(method)) for method in methods]

    def apply(self, command: commands.Command) -> None:
        """A command that is refused changes nothing, and leaves a notice."""
        self.log.append((self.run.engine.state.frame, command))
        if not isinstance(
            command, commands.Grab | commands.Release | commands.ShowView | commands.ShowContacts
        ):
            self.notice = ""
        try:
            self._apply(command)
        except SceneError as error:
            self.notice = str(error)

    def _apply(self, command: commands.Command) -> None:
        engines = [pane.run.engine for pane in self.panes]
        match command:
            case commands.Load(scene):
                run = Run(self._read(scene), {})
                left_out = "reference" if data_of(run.scene).beyond_reference else None
                self._start(run, [pane.method for pane in self.panes if pane.method != left_out])
                self.paused = False
            case commands.Set(changes):
                starts = self.run.starts
                for pane in self._choosiest_first():
                    pane.run.change(changes)
                if self.run.starts != starts:
                    self._rebuilt()
            case commands.UseMethods(methods):
                self._use_methods(methods)
            case commands.Grab(handle, target):
                for engine, row in zip(engines, self._rows(handle), strict=False):
                    engine.grab(row, np.array(target), handle.anchor)
            case commands.Release():
                for engine in engines:
                    engine.release()
            case commands.TogglePin(handle) if rows := self._rows(handle):
                pinned = not engines[0].state.pinned[rows[0]]
                for engine, row in zip(engines, rows, strict=True):
                    engine.set_pinned(row, pinned)
            case commands.Add(kind):
                self._add(
                    kind, *spawning.dropped(kind, self.run.built.model, self.stage, self.run.engine.state.x)
                )
            case commands.Remove(name):
                self._remove(name)
            case commands.Throw(start, target):
                ball = spawning.thrown(self.run.built.model, self.stage, np.array(start), np.array(target))
                self._thrown.append(self._add("thrown", *ball))
                if len(self._thrown) > spawning.MOST_THROWN:
                    self._remove(self._thrown[0])
            case commands.Cut(eye, first, last):
                self._cut(*map(np.array, (eye, first, last)))
            case commands.Pause(paused):
                self.paused = paused
            case commands.StepForward():
                self.paused = True
                self.step()
            case commands.StepBack():
                self.paused = True
                self._step_back()
            case commands.Reset():
                model = self.run.built.model
                for name in self._thrown[
                    len(self._thrown) == len(model.everything) :
                ]:  # a scene needs a body
                    self._remove(name)
                self._past.clear()
                for pane in self.panes:
                    pane.run.reset()
            case commands.ShowView(view):
                self.view = view
            case commands.ShowContacts(shown):
                self.shows_contacts = shown
            case commands.ShowPlots(names):
                self.plots = names

    def _choosiest_first(self) -> list[Pane]:
        """So that a change is refused before any pane has taken it."""
        return sorted(self.panes, key=lambda pane: pane.method != "reference")

    def _rows(self, handle: commands.Handle) -> list[int]:
        """In each pane; none if it is no longer there."""
        rows = [pane.row_of(handle) for pane in self.panes]
        return [row for row in rows if row is not None and handle.build == self.build]

    def _add(self, stem: str, section: str, keys: dict[str, Any]) -> str:
        name = free_name(self.run.scene, stem)
        for pane in self._choosiest_first():
            pane.run.add(section, keys | {"name": name})
        self._past.clear()
        return name

    def _remove(self, name: str) -> None:
        for pane in self.panes:
            pane.run.remove(name)
        self._thrown = [each for each in self._thrown if each != name]
        self._past.clear()

    def _cut(self, eye: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
        normal = np.cross(first, last)
        inward = np.array([np.cross(normal, first), np.cross(last, normal)]).T

        def within(x: np.ndarray) -> np.ndarray:
            return ((x - eye) @ inward > 0).all(axis=1)

        names = [name for name in data_of(self.run.scene).bodies if self.run.can_cut(name)]
        if not sum(pane.run.cut(names, eye, normal, within) for pane in self.panes):
            self.notice = "Nothing was cut. The blade parts ropes, and cloth that is not a grid of springs."

    def prepare(self, on_kernel: Callable[[str, str], None] | None = None) -> None:
        """`on_kernel` is told the method and the name of each kernel as it is readied."""
        for pane in self.panes:
            pane.prepare(on_kernel)

    def step(self) -> bool:
        """Advance every pane one frame. If one diverges, all stay where they were, paused."""
        moments = [pane.run.moment() for pane in self.panes]
        try:
            if len(self.panes) == 1:
                self._main.step(self.on_progress, self.plots)
            else:
                steps = [self._pool.submit(pane.step, self.on_progress, self.plots) for pane in self.panes]
                wait(steps)
                for step in steps:
                    step.result()
        except AbandonedError:
            self._restore(moments)
            return False
        except DivergedError as error:
            self._restore(moments)
            self.paused, self.notice = True, str(error)
            return False
        self._past.append(moments)
        size = sum(moment.nbytes for moment in moments)
        while len(self._past) * size > REWIND_BYTES and len(self._past) > 1:
            self._past.popleft()
        return True

    def _step_back(self) -> None:
        if not self._past:
            self.notice = "No earlier frame is kept."
            return
        self._restore(self._past.pop())
        for pane in self.panes:
            if pane.run.engine.state.grab:  # the hand of that moment is no longer there
                pane.run.engine.release()

    def _restore(self, moments: list[Moment]) -> None:
        for pane, moment in zip(self.panes, moments, strict=True):
            pane.run.restore(moment)

    def snapshot(self) -> Snapshot:
        pictures = [pane.picture(self.view, self.stage, self.shows_contacts) for pane in self.panes]
        run = self.run
        return Snapshot(
            run.scene,
            run.written,
            self.build,
            self.stage,
            pictures,
            self.view,
            self.shows_contacts,
            self.plots,
            self.paused,
            self.notice,
        )
