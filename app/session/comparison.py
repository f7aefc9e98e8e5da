"""Applies commands to the panes, and keeps their timeline. It has no window and no clock."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from drapelab.app.errors import AbandonedError, UsageError
from drapelab.app.session import commands, spawning
from drapelab.app.session.analyses import Analyses
from drapelab.app.session.equal_time import refit
from drapelab.app.session.panes import Panes, method_of
from drapelab.app.session.recording import Recording, is_recording, read_recording, write_recording
from drapelab.app.session.timeline import MOST_EDITS, Extent, Timeline
from drapelab.app.view.environment import Environment
from drapelab.app.view.frame_view import FrameView
from drapelab.app.view.mode import Mode
from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.scene import BUILT_IN_CODE, Scene, data_of, load_scene, repairs_of, source_of
from drapelab.solver.gpu.coverage import DeviceError
from drapelab.solver.methods import SOLVERS

# They leave a notice up.
_KEEPS_MESSAGES = (
    commands.ForBuild
    | commands.Grab
    | commands.Release
    | commands.SetMode
    | commands.EndUndoStep
    | commands.Reload
)


@dataclass(frozen=True, eq=False)
class PublishedFrame:
    """A finished frame. Nothing in it changes afterwards."""

    scene: Scene
    written: Scene
    opened: int  # a count of the scenes
    build: int  # and of their starts, each perhaps with other meshes
    environment: Environment
    frame_views: list[FrameView]
    mode: Mode
    against: str | None  # the answer on show
    extent: Extent
    paused: bool
    notice: str
    message: str


class Comparison:
    """Without `rewinds`, no frame is kept."""

    def __init__(
        self, run: Run, methods: Sequence[str] = (), threads: int | None = None, rewinds: bool = True
    ) -> None:
        self.mode, self.paused, self.opened, self.build = Mode(), False, 0, 0
        self.on_progress: Callable[[float], None] = lambda _: None  # it may raise AbandonedError
        self.on_kernel: Callable[[str, str], None] | None = None  # told the method, and each kernel's name
        self.notice = ""  # why the latest command failed, or the run stopped
        self.message = ""  # or what came of it
        self._pool = ThreadPoolExecutor(threads or commands.MOST_PANES, "drapelab-pane")
        self._first, self._rewinds = run.written, rewinds
        self._start(run, methods)

    def close(self) -> None:
        self._pool.shutdown()
        self.timeline.forget_frames()

    @property
    def run(self) -> Run:
        return self.panes.main.run

    @property
    def frame(self) -> int:
        return self.run.engine.host_state.frame

    def _start(self, run: Run, methods: Sequence[str]) -> None:
        panes, is_fresh = Panes(run), run.is_fresh
        if methods:
            panes.perform(commands.UseMethods(tuple(methods)))
        self.panes = panes
        self._rebuilt(is_fresh)

    def _rebuilt(self, is_fresh: bool = True) -> None:
        self.environment, self.build = self.panes.main.environment(), self.build + 1
        self._new_timeline(is_fresh)

    def _new_timeline(self, is_fresh: bool) -> None:
        """A recording can be made only of one that begins where its scenes do."""
        self.timeline, self.analyses = Timeline(self.frame, self._rewinds), Analyses(self.panes)
        self._starting_scenes = [pane.run.scene for pane in self.panes] if is_fresh else None

    def replay(self, recording: Recording) -> None:
        """From its start."""
        run = Run(recording.written, {}, recording.scenes[0], self.run.threads)
        self.panes = Panes(run)
        self.panes.restore([run.moment()._replace(scene=scene) for scene in recording.scenes])
        self.mode = self.mode._replace(equal_ms=None)
        self._rebuilt()
        self.timeline.load(recording.entries, recording.frames)
        self._replay_due()

    def recording(self) -> Recording:
        if self._starting_scenes is None:
            raise UsageError("This run does not begin where its scene does. Reset it (R) to record it.")
        return Recording(
            self.run.written, self._starting_scenes, list(self.timeline.entries), self.timeline.end
        )

    def _load(self, source: str) -> None:
        if is_recording(source):
            self.replay(read_recording(source))
        else:
            is_first = source == source_of(self._first) == BUILT_IN_CODE
            self._open(self._first if is_first else load_scene(source), [pane.method for pane in self.panes])
            self.message = " ".join(repairs_of(self.run.scene))
        self.opened += 1
        self._pause(False)

    def _open(self, scene: Scene, methods: list[str]) -> None:
        covered = not data_of(scene).beyond_reference
        was, now = (data_of(each).solver.device for each in (self.run.written, self.run.scene))
        self._start(
            Run(scene, {} if now == was else {"solver.device": now}, threads=self.run.threads),
            [method for method in methods if covered or not SOLVERS[method].converges],
        )

    def reopen(self, scene: Scene) -> None:
        """The same file, changed. If it now names another method, a single pane takes that."""
        takes_its_method = len(self.panes) == 1 and method_of(scene) != method_of(self.run.written)
        self._open(scene, [] if takes_its_method else [pane.method for pane in self.panes])

    def restart(self, scenes: Sequence[Scene]) -> None:
        """With one for each pane."""
        for pane, scene in zip(self.panes, scenes, strict=True):
            pane.run.restart(scene)
        self._rebuilt()

    @contextmanager
    def reporting_errors(self, command: object) -> Iterator[None]:
        """A command that is refused changes nothing, and leaves a notice."""
        if not isinstance(command, _KEEPS_MESSAGES):
            self.notice = self.message = ""
        try:
            yield
        except (SceneError, UsageError, DivergedError, DeviceError) as error:
            self.notice = str(error)
        except AbandonedError:
            self.message = "Stopped."

    def apply(self, command: commands.Command) -> None:
        with self.reporting_errors(command):
            self.execute(command)

    def execute(self, command: commands.Command) -> None:
        """As `apply`, but a refusal is raised."""
        match command:
            case commands.ForBuild(build, gesture):
                if build == self.build:
                    self._edit(gesture)
            case commands.Add(kind):
                self._edit(spawning.dropped(kind, self.run, self.environment))
            case commands.Throw(start, target):
                self._edit(spawning.thrown(self.run, self.environment, np.array(start), np.array(target)))
                for name in spawning.thrown_names(self.run.scene, self.run.written)[: -spawning.MOST_THROWN]:
                    self._edit(commands.Remove(name))
            case commands.Load(source):
                self._load(source)
            case commands.SaveRecording(path):
                write_recording(self.recording(), path)
                self.message = f"Saved {path}"
            case commands.Pause(paused):
                self._pause(paused)
            case commands.StepForward():
                self.paused = True
                self.step()
            case commands.StepBack() if not self.timeline.has(self.frame - 1):
                self.paused, self.notice = True, "No earlier frame is kept."
            case commands.StepBack():
                self._seek(self.frame - 1)
            case commands.Seek(frame):
                self._seek(frame)
            case commands.Reset():
                self._reset()
            case commands.SetMode(changes):
                self.mode = self.mode._replace(**changes)
                self.paused |= self.mode.iteration is not None
            case commands.Measure(against):
                self._measure(against)
            case commands.FindBudgets(error_mm):
                self.paused, self.mode = True, self.mode._replace(equal_ms=None)
                changes, self.message = self.analyses.cheapest(error_mm, self.on_progress)
                if changes:
                    self._edit(commands.Set(changes))
            case commands.ShowMessage(is_good, words):
                self.message, self.notice = (words, "") if is_good else ("", words)
            case _:
                self._edit(command)

    def _pause(self, paused: bool) -> None:
        self.paused, self.mode = paused, self.mode._replace(iteration=self.mode.iteration if paused else None)

    def _perform(self, edit: commands.Edit) -> bool:
        """Returns whether the motion goes on."""
        self._prepare_panes()  # which may touch the state, so a replay must do it at the same points
        starts = self.run.starts
        self.panes.perform(edit)
        self.analyses.note(edit)
        if self.run.starts != starts:
            self._rebuilt()
        return self.run.starts == starts

    def _edit(self, edit: commands.Edit) -> None:
        takes_over = isinstance(edit, commands.Gesture) and self.frame < self.timeline.end
        if not self._perform(edit):
            return
        self.timeline.record(self.frame, edit)
        if takes_over and self.run.engine.host_state.grab and not isinstance(edit, commands.Grab):
            self._edit(commands.Release())  # the one that was to come has gone
        if len(self.timeline.entries) >= MOST_EDITS:
            self._new_timeline(is_fresh=False)

    def _replay_due(self) -> None:
        for edit in self.timeline.due(self.frame):
            try:
                if not self._perform(edit):
                    return
            except SceneError as error:
                self.notice = f"An edit at frame {self.frame} was left out: {error}"

    def _seek(self, frame: int) -> None:
        self.paused = True
        self._prepare_panes()
        self.timeline.keep(self.frame, self.panes.moments())
        self.panes.restore(self.timeline.seek(frame))
        self.analyses.forget()

    def _reset(self) -> None:
        """With the latest settings and bodies, even after a rewind."""
        if self.timeline.final_scene(self.run.scene) is not self.run.scene:
            for pane in self.panes:
                pane.run.restart(self.timeline.final_scene(pane.run.scene))
        for name in spawning.thrown_to_clear(self.run.scene, self.run.written):
            self.panes.perform(commands.Remove(name))
        for pane in self.panes:
            pane.run.reset()
        self._new_timeline(is_fresh=True)

    def _measure(self, against: str | None) -> None:
        self.analyses.forget()
        if against is None:
            return
        self.paused, self.mode = True, self.mode._replace(view="surface", iteration=None)
        answers = self.analyses.solve(against, self.on_progress)
        if against == "rest" or self.step():
            self.analyses.show(answers)
            self.notice = "" if self.analyses.against else "The bodies changed in this frame. Measure again."

    def _prepare_panes(self) -> None:
        for pane in self.panes:
            pane.prepare(self.on_kernel)

    def prepare(self) -> None:
        """Compile what the settings need, and fill the microscope if it is open."""
        self._prepare_panes()
        if self.mode.iteration is not None:
            with suppress(AbandonedError):
                self.analyses.dissect(self.on_progress)

    def step(self) -> bool:
        """Advance every pane one frame. If one diverges, all stay where they were, paused."""
        self._prepare_panes()
        frame, moments = self.frame, self.panes.moments()
        try:
            self.panes.step(self._pool, self.on_progress, self.mode.plots, not self.paused)
        except (AbandonedError, DivergedError) as error:
            self.panes.restore(moments)
            if isinstance(error, DivergedError):
                self.paused, self.notice = True, str(error)
            return False
        self.timeline.keep(frame, moments)
        self.analyses.note(None)
        self._replay_due()
        if self.mode.equal_ms and not self.timeline.has(self.frame):  # a replay has its budgets already
            for index, pane in enumerate(self.panes):
                if changes := refit(pane, self.mode.equal_ms):
                    self._edit(commands.Set(changes, index))
        return True

    def publish(self, is_playing: bool = False) -> PublishedFrame:
        """While playing, some figures may be a few frames old."""
        run, methods = self.run, [method_of(pane.run.scene) for pane in self.panes]
        frame_views = [
            pane.frame_view(self.mode, self.environment, methods, index, analysis, is_playing)
            for index, (pane, analysis) in enumerate(
                zip(self.panes, self.analyses.results(self.mode), strict=True)
            )
        ]
        told = self.analyses.against, self.timeline.extent(self.frame), self.paused, self.notice, self.message
        return PublishedFrame(
            run.scene, run.written, self.opened, self.build, self.environment, frame_views, self.mode, *told
        )
