"""What the keys, the pointer and the panel all act on: the session, the camera, and what is on show."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from drapelab.app.session import commands
from drapelab.app.session.comparison import PublishedFrame
from drapelab.app.view.camera import Camera, Viewport
from drapelab.app.view.frame_view import FrameView
from drapelab.app.view.mode import Mode
from drapelab.app.view.picking import pick
from drapelab.app.window.settings import Settings
from drapelab.app.window.worker import Worker
from drapelab.scenes.schema.scene import bundled_names, data_of, read_key
from drapelab.solver.methods import METHODS

_THROWN_FROM = 0.3  # of the way from the eye; any nearer, a ball would fill the view
TOOLS = {
    "move": "Drag the arrows.",
    "rotate": "Drag the rings.",
    "scale": "Drag an axis, or the middle for all three.",
    "pin": "Drag a box round vertices, or click one.",
    "unpin": "Drag a box round pins, or click one.",
}


class Workspace:
    def __init__(self, worker: Worker, published: PublishedFrame, settings: Settings, fine: bool) -> None:
        self.worker, self.published = worker, published
        self.camera = Camera(published.environment)
        self.panes: list[tuple[FrameView, Viewport]] = []  # as last drawn
        self.settings, self.show_panels, self.show_help, self.show_hint = (
            settings,
            settings.panels,
            False,
            True,
        )
        self.fine = fine if settings.fine is None else settings.fine
        self.editing, self.tool, self.selected = False, "move", ""  # an entry's name
        self.screenshot_path: Path | None = None  # where the next picture is to be saved
        self._is_changing = False  # whether a step of the undo history is open
        self._plotted: tuple[str, ...] = ("energy", "strain", "residual")
        self.cutting = False  # whether a drag cuts
        self.pointer = np.full(2, -1.0)  # pixels
        self.stroke: np.ndarray | None = None  # where the cut being drawn began
        self._focus, self.sought_frame = 0, -1  # a pane, and the frame last asked for
        self._compared = self.methods if len(self.methods) > 1 else tuple(METHODS)[: commands.MOST_PANES]
        self._opened, self._origin = [self.scene], ""
        self.ask: Callable[[str], None] = lambda _: None  # opens a dialog, by its name
        self.guard: Callable[[Callable[[], None]], None] = lambda action: action()  # asks about unsaved edits

    def update(self, published: PublishedFrame) -> None:
        places, earlier = data_of(published.scene).places, data_of(self.published.scene).places
        if published.opened != self.published.opened:
            self.camera, self.editing, self.selected = Camera(published.environment), False, ""
        elif self.editing and places is not earlier:
            self.selected = next((name for name in places if name not in earlier), self.selected)
        if (origin := self.worker.document.origin) != self._origin:
            self._origin = origin
            if Path(origin).is_absolute():
                self.settings.remember(origin)
                self._opened.append(origin)
        self.published = published

    def get(self, key: str) -> Any:
        """As the chosen pane has it."""
        frame_views = self.published.frame_views
        scene = frame_views[min(self.focus, len(frame_views) - 1)].scene
        return self.worker.expected(f"{self.focus}:{key}", read_key(scene, key))

    def set(self, changes: dict[str, Any]) -> None:
        """The device and a method's own settings go to the chosen pane, and the rest to all."""
        own = "solver.device", f"solver.{self.method}."
        is_own = all(key.startswith(own) for key in changes) and len(self.methods) > 1
        panes = [self.focus] if is_own else range(len(self.methods))
        expect = {f"{pane}:{key}": value for pane in panes for key, value in changes.items()}
        self.change(commands.Set(changes, self.focus if is_own else None), expect)

    def change(self, command: commands.Set | commands.Place, expect: dict[str, Any] | None = None) -> None:
        self._is_changing = True
        self.worker.send(command, expect)

    def end_undo_step(self) -> None:
        """Once a drag is over, the next change is undone on its own."""
        if self._is_changing:
            self._is_changing = False
            self.worker.send(commands.EndUndoStep())

    def undo(self, back: bool) -> None:
        self.worker.send(commands.Undo(back))

    def toggle_editing(self) -> None:
        if self.editing:
            self.toggle_pause()
            return
        self.editing, self.show_panels, self.cutting = True, True, False
        self.set_mode(iteration=None)
        self.worker.send(commands.BeginEditing(), expect={"paused": True})

    def duplicate(self) -> None:
        if self.editing and self.selected:
            self.worker.send(commands.Duplicate(self.selected))

    def delete(self) -> None:
        if self.editing and self.selected in data_of(self.published.scene).places:
            self.worker.send(commands.Delete(self.selected))

    def request_screenshot(self, path: Path) -> None:
        self.screenshot_path = path

    @property
    def scene(self) -> str:
        return self.worker.expected("scene", self.worker.document.origin)

    @property
    def scenes(self) -> list[str]:
        return list(dict.fromkeys([*bundled_names(), *self._opened, self.scene]))

    def load(self, scene: str) -> None:
        self.guard(lambda: self.worker.send(commands.Load(scene), expect={"scene": scene}))

    def cycle_scene(self, step: int) -> None:
        self.load(self.scenes[(self.scenes.index(self.scene) + step) % len(self.scenes)])

    @property
    def methods(self) -> tuple[str, ...]:
        return self.worker.expected(
            "methods", tuple(frame_view.method for frame_view in self.published.frame_views)
        )

    @property
    def focus(self) -> int:
        """The pane whose settings the panel shows."""
        return min(self._focus, len(self.methods) - 1)

    @focus.setter
    def focus(self, pane: int) -> None:
        self._focus = pane

    @property
    def method(self) -> str:
        return self.methods[self.focus]

    def _arrange(self, panes: Sequence[tuple[str, int]], focus: int) -> None:
        """Each has a method, and the pane that it goes on from."""
        methods, sources = (tuple(part) for part in zip(*panes, strict=True))
        self._focus = focus
        if len(methods) > 1:
            self._compared = methods
        elif self.mode.equal_ms:
            self.set_mode(equal_ms=None)
        self.worker.send(commands.UseMethods(methods, sources), expect={"methods": methods})

    def _others(self) -> list[tuple[str, int]]:
        return [(method, pane) for pane, method in enumerate(self.methods) if pane != self.focus]

    def use_only(self, method: str) -> None:
        has_own = method != self.method and method in self.methods
        self._arrange([(method, self.methods.index(method) if has_own else self.focus)], 0)

    def change_method(self, method: str) -> None:
        self._arrange(
            [*self._others()[: self.focus], (method, self.focus), *self._others()[self.focus :]], self.focus
        )

    def add_pane(self) -> None:
        """With a budget of its own, since a twin that shares everything shows nothing."""
        panes, key = (
            [(method, pane) for pane, method in enumerate(self.methods)],
            f"solver.{self.method}.substeps",
        )
        substeps = self.get(key) or self.get("solver.substeps")
        self._arrange([*panes, (self.method, self.focus)], len(panes))
        self.set({key: substeps})

    def close_pane(self) -> None:
        if others := self._others():
            self._arrange(others, self.focus)

    def toggle_comparison(self) -> None:
        if len(self.methods) > 1:
            self.use_only(self.method)
            return
        methods = (
            self._compared
            if self.method in self._compared
            else tuple(dict.fromkeys([*list(METHODS)[: commands.MOST_PANES - 1], self.method]))
        )
        self._arrange([(method, 0) for method in methods], methods.index(self.method))

    @property
    def paused(self) -> bool:
        return self.worker.expected("paused", self.published.paused)

    def toggle_pause(self) -> None:
        self.editing = False
        self.worker.send(commands.Pause(not self.paused), expect={"paused": not self.paused})

    def step(self, forward: bool) -> None:
        """A frame, or under the microscope an iteration."""
        if (iteration := self.mode.iteration) is not None:
            self.set_mode(iteration=min(max(iteration + (1 if forward else -1), 0), self.last_iteration))
        else:
            self.worker.send(
                commands.StepForward() if forward else commands.StepBack(), expect={"paused": True}
            )

    def seek(self, frame: int) -> None:
        self.sought_frame = frame
        self.worker.send(commands.Seek(frame), expect={"paused": True})

    def rewind(self) -> None:
        self.seek(self.published.extent.first)

    def reset(self) -> None:
        self.worker.send(commands.Reset())

    @property
    def mode(self) -> Mode:
        return Mode(*(self.worker.expected(*field) for field in self.published.mode._asdict().items()))

    def set_mode(self, **changes: Any) -> None:
        self.worker.send(commands.SetMode(changes), expect=changes)

    def toggle(self, name: str) -> None:
        self.set_mode(**{name: not getattr(self.mode, name)})

    def show_plots(self, names: tuple[str, ...]) -> None:
        self._plotted = names or self._plotted
        self.set_mode(plots=names)

    def toggle_plots(self) -> None:
        self.show_plots(() if self.mode.plots else self._plotted)

    def measure(self, against: str) -> None:
        self.worker.send(commands.Measure(None if against == self.published.against else against))

    def toggle_microscope(self) -> None:
        self.set_mode(
            **({"iteration": 1, "view": "surface"} if self.mode.iteration is None else {"iteration": None})
        )

    @property
    def last_iteration(self) -> int:
        return max(
            (len(p.analysis.curve[1]) - 1 for p in self.published.frame_views if p.analysis.curve), default=1
        )

    def throw(self) -> None:
        """A ball, at what the pointer is on, or else at the middle of the view."""
        target = self.camera.target
        for frame_view, viewport in (pane for pane in self.panes if pane[1].rect.holds(self.pointer)):
            hit = pick(
                frame_view.appearances, frame_view.x, frame_view.environment, viewport, self.pointer, 0.0
            )
            target = viewport.eye + viewport.ray(self.pointer) * (hit[0] if hit else viewport.distance)
        start = self.camera.eye + (target - self.camera.eye) * _THROWN_FROM
        self.worker.send(commands.Throw(tuple(start.tolist()), tuple(target.tolist())))

    def frame_scene(self) -> None:
        """Take in the bodies, wherever they now are, and the colliders."""
        bodies = [frame_view.body_points() for frame_view in self.published.frame_views]
        self.camera.frame(np.concatenate([*bodies, self.published.frame_views[0].environment.outline()]))
