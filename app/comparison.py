"""One scene under one or more methods, with one clock and one hand. A single pane is the case n = 1."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

import numpy as np

from drapelab.app import commands
from drapelab.app.pane import Pane, Picture
from drapelab.app.stage import Stage
from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.run import Run
from drapelab.scenes.scene import BUILT_IN_CODE, Scene, load_scene, source_of
from drapelab.solver.methods import METHODS
from drapelab.solver.state import State

REWIND_FRAMES = 600
REWIND_BYTES = 256 << 20
LOG_LENGTH = 100_000  # commands; half an hour of unbroken dragging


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
    paused: bool
    notice: str


class Comparison:
    def __init__(self, run: Run, methods: Sequence[str] = (), threads: int | None = None) -> None:
        self.view, self.shows_contacts, self.paused = "surface", False, False
        self.notice = ""  # why the latest command failed, or the run stopped
        self.log: deque[tuple[int, commands.Command]] = deque(maxlen=LOG_LENGTH)  # with the frame before each
        self._pool = ThreadPoolExecutor(threads or len(METHODS), "drapelab-pane")
        self._past: deque[list[State]] = deque(maxlen=REWIND_FRAMES)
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
                self.run.engine.restore(heir.run.engine.state)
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
                self._start(Run(self._read(scene), {}), [pane.method for pane in self.panes])
                self.paused = False
            case commands.Set(changes):
                model = self.run.built.model
                for pane in self.panes:
                    pane.run.change(changes)
                if self.run.built.model is not model:
                    self._rebuilt()
            case commands.UseMethods(methods):
                self._use_methods(methods)
            case commands.Grab(self.build, row, target):
                for engine in engines:
                    engine.grab(row, np.array(target))
            case commands.Release():
                for engine in engines:
                    engine.release()
            case commands.TogglePin(self.build, row):
                pinned = not engines[0].state.pinned[row]
                for engine in engines:
                    engine.set_pinned(row, pinned)
            case commands.Pause(paused):
                self.paused = paused
            case commands.StepForward():
                self.paused = True
                self.step()
            case commands.StepBack():
                self.paused = True
                self._step_back()
            case commands.Reset():
                self._past.clear()
                for pane in self.panes:
                    pane.run.reset()
            case commands.ShowView(view):
                self.view = view
            case commands.ShowContacts(shown):
                self.shows_contacts = shown

    def prepare(self, on_kernel: Callable[[str, str], None] | None = None) -> None:
        """`on_kernel` is told the method and the name of each kernel as it is readied."""
        for pane in self.panes:
            pane.prepare(on_kernel)

    def step(self) -> bool:
        """Advance every pane one frame. If one diverges, all stay where they were, paused."""
        states = [pane.run.engine.state.copy() for pane in self.panes]
        try:
            if len(self.panes) == 1:
                self._main.step()
            else:
                steps = [self._pool.submit(pane.step) for pane in self.panes]
                wait(steps)
                for step in steps:
                    step.result()
        except DivergedError as error:
            self._restore(states)
            self.paused, self.notice = True, str(error)
            return False
        self._past.append(states)
        while len(self._past) * sum(state.nbytes for state in states) > REWIND_BYTES and len(self._past) > 1:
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

    def _restore(self, states: list[State]) -> None:
        for pane, state in zip(self.panes, states, strict=True):
            pane.run.engine.restore(state)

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
            self.paused,
            self.notice,
        )
