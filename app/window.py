"""The app's window: it routes events to the panel or the scene, and draws the newest frame."""

import operator
import time
from pathlib import Path
from typing import Any

import moderngl
import numpy as np
from imgui_bundle import imgui
from pyglet.event import EVENT_HANDLED
from pyglet.window import mouse

from drapelab.app import commands
from drapelab.app.camera import Rect
from drapelab.app.comparison import Snapshot
from drapelab.app.controls import KEYS, REPEATING, Pointer, action_for
from drapelab.app.desk import Desk
from drapelab.app.document import stamps_of
from drapelab.app.errors import UsageError
from drapelab.app.files import replacing
from drapelab.app.gui import microscope, panel, plots, toolbar
from drapelab.app.gui.dialogs import Dialogs
from drapelab.app.gui.gizmo import Gizmo
from drapelab.app.gui.keyboard import forward_key
from drapelab.app.gui.overlays import draw_box, draw_overlays, draw_stroke
from drapelab.app.gui.theme import px
from drapelab.app.gui.widgets import Widgets
from drapelab.app.readings import QUANTITIES
from drapelab.app.render.quality import FAST, FINE
from drapelab.app.render.sharing import Sharing
from drapelab.app.screen import Screen, arrange
from drapelab.app.session import Session
from drapelab.app.settings import Settings
from drapelab.scenes.mesh.reading import is_mesh_file, parts_of
from drapelab.solver.gpu.device import is_software

_FRAME = 1 / 60  # s: the shortest time between two pictures, where vsync does not set it
_WAITING_FRAME = 0.3  # s between pictures while only the compiler is busy, so that it has the processor
_CONTROLS_FRAME = 0.125  # s between two drawings of the controls, while a scene runs untouched
_LINGER = 1.0  # s of drawing after the last event, for tooltips to appear
_SETTLING = 2  # ImGui sizes a window or a plot from the drawing before
_WATCH = 0.4  # s between two looks at the scene's files
_REPEAT_AFTER = 0.35  # s that a step key is held before it repeats
_BUTTONS = {mouse.LEFT: 0, mouse.RIGHT: 1, mouse.MIDDLE: 2}


class App:
    """The `on_` methods are pyglet's event handlers."""

    def __init__(
        self, window: Any, gl: moderngl.Context, session: Session, scale: float, settings: Settings
    ) -> None:
        self.window, self.session, self.scale, self._settings = window, session, scale, settings
        self.screen, self.widgets = Screen(gl, gl.screen, scale), Widgets(settings.folds)
        self._software = is_software(gl)
        self.desk: Desk | None = None  # from the first snapshot on
        self._pointer: Pointer | None = None
        self._drawn = self._touched = self._watched = time.monotonic()
        self._shown: Snapshot | None = None  # in the panes, which may be ahead of the desk
        self._held: tuple[int, float] | None = None  # a repeating key, and since when
        self._panels: list[Rect] = []  # as last drawn
        self._unsettled = 0  # drawings until the layout of a paused picture is final
        self._sharing = Sharing(window, gl)
        window.push_handlers(self)

    def run(self) -> None:
        while not self.window.has_exit:
            started = time.monotonic()
            self.window.dispatch_events()
            self.watch_files()
            if self.update(started):
                self.window.flip()
            time.sleep(max(started + _FRAME - time.monotonic(), 0))

    def update(self, now: float) -> bool:
        """Draw whatever is due. The controls cost more than the panes, so untouched they are drawn less."""
        desk, snapshot, waited = self.desk, self.session.snapshot, now - self._drawn
        is_behind = snapshot is not (desk and desk.snapshot)
        is_busy = self.session.work is not None or (desk is not None and self.dialogs.is_exporting)
        if (
            self._held
            or self._unsettled
            or now - self._touched < _LINGER
            or waited > (_CONTROLS_FRAME if is_behind else _WAITING_FRAME if is_busy else np.inf)
        ):
            self.draw()
            return True
        if not (desk and snapshot) or snapshot is self._shown or snapshot.build != desk.snapshot.build:
            return False
        self._shown = snapshot
        panes = [(picture, lens) for picture, (_, lens) in zip(snapshot.pictures, desk.panes, strict=False)]
        self.screen.refresh(panes, FINE if desk.fine else FAST)
        return True

    def watch_files(self) -> None:
        if time.monotonic() - self._watched > _WATCH:
            self._watched, known = time.monotonic(), self.session.document.stamps
            if stamps_of(known) != known:
                self.session.send(commands.Reload())

    def remember(self) -> None:
        self._settings.resize(self.window.get_size(), self.scale)
        if desk := self.desk:
            self._settings.panels, self._settings.plots = desk.show_panels, desk.mode.plots
            self._settings.folds = sorted(self.widgets.folds)

    def close(self) -> None:
        self.session.close()
        self._sharing.close()
        self.screen.close()
        self.window.close()

    def _seat(self, snapshot: Snapshot) -> Desk:
        desk = Desk(self.session, snapshot, self._settings, fine=not self._software)
        self._pointer, self._gizmo = Pointer(desk, self.scale), Gizmo(desk)
        self._panel, self.dialogs = panel.Panel(self.widgets, desk), Dialogs(self.widgets, desk)
        if plotted := tuple(name for name in self._settings.plots if name in QUANTITIES):
            desk.show_plots(plotted)
        return desk

    def draw(self) -> None:
        if self.session.failure:
            raise self.session.failure
        width, height = size = self.window.get_framebuffer_size()
        if min(size) < 1:
            return
        now, snapshot = time.monotonic(), self.session.snapshot
        self.screen.begin(size, now - self._drawn)
        is_new = self.desk is None or snapshot is not self.desk.snapshot
        self._unsettled = (
            _SETTLING if is_new and snapshot and snapshot.paused else max(self._unsettled - 1, 0)
        )
        self._drawn, self._shown = now, snapshot
        self.widgets.places.clear()
        self._panels = []
        if snapshot is None:
            toolbar.draw_message(Rect(0, 0, width, height * 3 // 5), self.session.work)
            self.screen.finish()
            return
        if any(picture.device == "gpu" for picture in snapshot.pictures):
            self._sharing.begin()
        self.desk = desk = self.desk or self._seat(snapshot)
        desk.update(snapshot)
        shot, desk.shot = desk.shot, None
        area = self._draw_panes(desk, width, height)
        if not shot:
            self._draw_controls(desk, area, height)
        self.screen.finish()
        if shot:
            self._save_picture(shot, (area.x, 0, width, height))

    def _save_picture(self, path: Path, box: tuple[int, int, int, int]) -> None:
        try:
            with replacing(path) as file:
                self.screen.image().crop(box if box[0] < box[2] else None).save(file, "PNG")
            self.session.send(commands.Tell(True, f"Saved {path}"))
        except UsageError as error:
            self.session.send(commands.Tell(False, str(error)))

    def _draw_panes(self, desk: Desk, width: int, height: int) -> Rect:
        """And the strip under them. Returns their area."""
        if self._held and self._drawn - self._held[1] > _REPEAT_AFTER and self.session.settled:
            KEYS[self._held[0]](desk)
        left, mode = min(int(px(panel.WIDTH)), width) if desk.show_panels else 0, desk.mode
        below = plots.height_for(mode.plots) if mode.iteration is None else int(px(microscope.HEIGHT))
        below = 0 if desk.editing else min(below, height // 2)
        area, lift = Rect(left, 0, width - left, height - below), px(toolbar.HEIGHT) * desk.show_panels
        desk.panes = arrange(desk.snapshot, desk.camera, area, lift)
        if self._pointer:
            self._pointer.pull()
        self.screen.draw_panes(desk.panes, FINE if desk.fine else FAST)
        draw_overlays(desk.panes, lift, desk.focus)
        self._panels = [strip := Rect(left, height - below, width - left, below)]
        if mode.iteration is not None:
            microscope.draw_microscope(self.widgets, desk, strip)
        elif below:
            plots.draw_plots(mode.plots, desk.snapshot.pictures, strip)
        return area

    def _draw_controls(self, desk: Desk, area: Rect, height: int) -> None:
        if desk.stroke is not None and (desk.cutting or desk.editing):
            (draw_box if desk.editing else draw_stroke)(desk.stroke, desk.pointer)
        if self._gizmo.draw(*desk.panes[min(desk.focus, len(desk.panes) - 1)]) and self._pointer:
            self._pointer.release()  # the press was on a handle
        if desk.show_panels:
            self._panel.draw(height)
            bar = toolbar.draw_play_button if desk.editing else toolbar.draw_toolbar
            self._panels += [Rect(0, 0, area.x, height), bar(self.widgets, desk, area)]
        told = desk.snapshot.notice, desk.snapshot.news, toolbar.hint_for(desk)
        toolbar.draw_message(area, self.session.work, *told)
        if desk.show_help:
            toolbar.draw_help(area)
        self._panels += self.dialogs.draw(area)
        if not imgui.is_any_mouse_down():
            desk.seal()

    def _point(self, x: float, y: float) -> np.ndarray:
        """Tell ImGui where the pointer is, and return that in pixels from the top left."""
        self._touched = time.monotonic()
        height = max(self.window.get_size()[1], 1)
        at = np.array([x, height - y]) * self.window.get_framebuffer_size()[1] / height
        imgui.get_io().add_mouse_pos_event(*at.tolist())
        return at

    def _on_panels(self, at: np.ndarray) -> bool:
        """By position, because ImGui's own answer is a frame old when a move and a click arrive together."""
        if imgui.is_popup_open("", imgui.PopupFlags_.any_popup):
            return True
        return any(rect.holds(at) for rect in self._panels)

    def on_mouse_motion(self, x: float, y: float, *_: object) -> None:
        at = self._point(x, y)
        if self._pointer:
            self._pointer.move(at)

    on_mouse_drag = on_mouse_motion

    def on_mouse_press(self, x: float, y: float, button: int, modifiers: int) -> None:
        at = self._point(x, y)
        if button in _BUTTONS:
            imgui.get_io().add_mouse_button_event(_BUTTONS[button], True)
            if self.desk and self._pointer and not self._on_panels(at):
                self.desk.show_help = False
                self._pointer.press(at, button, modifiers)

    def on_mouse_release(self, x: float, y: float, button: int, modifiers: int) -> None:
        self._point(x, y)
        if button in _BUTTONS:
            imgui.get_io().add_mouse_button_event(_BUTTONS[button], False)
            if self._pointer:
                self._pointer.release(button)

    def on_mouse_scroll(self, x: float, y: float, across: float, notches: float) -> None:
        at = self._point(x, y)
        if self._pointer and (self._pointer.dragging or not self._on_panels(at)):
            self._pointer.scroll(notches)
        else:
            imgui.get_io().add_mouse_wheel_event(across, notches)

    def on_key_press(self, symbol: int, modifiers: int) -> bool:
        self._touched = time.monotonic()
        forward_key(symbol, down=True)
        is_typing = imgui.get_io().want_text_input
        if (
            self.desk
            and not (is_typing or self.dialogs.is_open)
            and (action := action_for(self.desk, symbol, modifiers))
        ):
            action(self.desk)
            self._held = (symbol, self._touched) if symbol in REPEATING else None
        return EVENT_HANDLED  # or pyglet would close the window on Esc

    def on_key_release(self, symbol: int, modifiers: int) -> None:
        forward_key(symbol, down=False)
        self._held = None

    def on_text(self, characters: str) -> None:
        imgui.get_io().add_input_characters_utf8(characters)

    def on_file_drop(self, x: float, y: float, paths: list[str]) -> None:
        """While editing, meshes join the scene. Otherwise the first file is opened."""
        self._touched = time.monotonic()
        if self.desk and self.desk.editing and all(map(is_mesh_file, paths)):
            for path in dict.fromkeys(parts_of(Path(path))[0] for path in paths):
                self.session.send(commands.Import(path))
        elif self.desk and paths and not self.dialogs.is_open:
            self.desk.load(paths[0])

    def on_close(self) -> bool:
        self._touched = time.monotonic()
        (self.dialogs.before_quitting if self.desk else operator.call)(
            lambda: setattr(self.window, "has_exit", True)
        )
        return EVENT_HANDLED

    def on_activate(self) -> None:
        imgui.get_io().add_focus_event(True)

    def on_deactivate(self) -> None:
        """The releases will go to another window."""
        imgui.get_io().add_focus_event(False)
        self._held = None
        if self._pointer:
            self._pointer.release()

    def on_expose(self, *_: object) -> None:
        self._touched = time.monotonic()

    on_resize = on_expose
