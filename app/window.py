"""The app's window: it routes events to the panel or the scene, and draws the newest frame."""

import time
from typing import Any

import moderngl
import numpy as np
from imgui_bundle import imgui
from pyglet.event import EVENT_HANDLED
from pyglet.window import key, mouse

from drapelab.app.camera import Rect
from drapelab.app.controls import KEYS, REPEATING, Pointer
from drapelab.app.desk import Desk
from drapelab.app.gui import microscope, panel, plots, toolbar
from drapelab.app.gui.dialogs import Dialogs
from drapelab.app.gui.keyboard import forward_key
from drapelab.app.gui.overlays import draw_overlays, draw_stroke
from drapelab.app.gui.theme import px
from drapelab.app.gui.widgets import Widgets
from drapelab.app.render.context import is_software
from drapelab.app.render.quality import FAST, FINE
from drapelab.app.screen import Screen, arrange
from drapelab.app.session import Session

_FRAME = 1 / 60  # s: the shortest time between two pictures, where vsync does not set it
_WAITING_FRAME = 0.3  # s between pictures while only the compiler is busy, so that it has the processor
_LINGER = 1.0  # s of drawing after the last event, for tooltips to appear
_REPEAT_AFTER = 0.35  # s that a step key is held before it repeats
_BUTTONS = {mouse.LEFT: 0, mouse.RIGHT: 1, mouse.MIDDLE: 2}


class App:
    """The `on_` methods are pyglet's event handlers."""

    def __init__(self, window: Any, gl: moderngl.Context, session: Session, scale: float) -> None:
        self.window, self.session, self._scale = window, session, scale
        self.screen, self.widgets = Screen(gl, gl.screen, scale), Widgets()
        self._software = is_software(gl)
        self.desk: Desk | None = None  # from the first snapshot on
        self._pointer: Pointer | None = None
        self._drawn = self._touched = time.monotonic()
        self._held: tuple[int, float] | None = None  # a repeating key, and since when
        self._panels: list[Rect] = []  # as last drawn
        window.push_handlers(self)

    def run(self) -> None:
        while not self.window.has_exit:
            started = time.monotonic()
            self.window.dispatch_events()
            fresh = self.desk is None or self.session.snapshot is not self.desk.snapshot
            waiting = self.session.work is not None and started - self._drawn > _WAITING_FRAME
            if (
                (fresh and self.session.snapshot)
                or waiting
                or self._held
                or started - self._touched < _LINGER
            ):
                self.draw()
                self.window.flip()
            time.sleep(max(started + _FRAME - time.monotonic(), 0))

    def close(self) -> None:
        self.session.close()
        self.screen.close()
        self.window.close()

    def draw(self) -> None:
        if self.session.failure:
            raise self.session.failure
        width, height = size = self.window.get_framebuffer_size()
        if min(size) < 1:
            return
        now, snapshot = time.monotonic(), self.session.snapshot
        self.screen.begin(size, now - self._drawn)
        self._drawn = now
        self.widgets.places.clear()
        self._panels = []
        if snapshot is None:
            toolbar.draw_message(Rect(0, 0, width, height * 3 // 5), self.session.work)
        else:
            if self.desk is None:
                self.desk = Desk(self.session, snapshot, fine=not self._software)
                self._pointer = Pointer(self.desk, self._scale)
                self._panel = panel.Panel(self.widgets, self.desk)
                self.dialogs = Dialogs(self.widgets, self.desk)
            self.desk.update(snapshot)
            self._draw_desk(self.desk, width, height)
        self.screen.finish()

    def _draw_desk(self, desk: Desk, width: int, height: int) -> None:
        if self._held and self._drawn - self._held[1] > _REPEAT_AFTER and self.session.settled:
            KEYS[self._held[0]](desk)
        left = min(int(px(panel.WIDTH)), width) if desk.show_panels else 0
        mode = desk.mode
        below = plots.height_for(mode.plots) if mode.iteration is None else int(px(microscope.HEIGHT))
        below = min(below, height // 2)
        strip = Rect(left, height - below, width - left, below)
        area, lift = (
            Rect(left, 0, width - left, height - below),
            px(toolbar.HEIGHT) if desk.show_panels else 0.0,
        )
        desk.panes = arrange(desk.snapshot, desk.camera, area, lift)
        if self._pointer:
            self._pointer.pull()
        self.screen.draw_panes(desk.panes, FINE if desk.fine else FAST)
        draw_overlays(desk.panes, lift, desk.focus)
        if desk.stroke is not None and desk.cutting:
            draw_stroke(desk.stroke, desk.pointer)
        self._panels = [strip]
        if mode.iteration is not None:
            microscope.draw_microscope(self.widgets, desk, strip)
        elif below:
            plots.draw_plots(mode.plots, desk.snapshot.pictures, strip)
        if desk.show_panels:
            self._panel.draw(height)
            self._panels += [Rect(0, 0, left, height), toolbar.draw_toolbar(self.widgets, desk, area)]
        toolbar.draw_message(
            area, self.session.work, desk.snapshot.notice, desk.snapshot.news, toolbar.hint_for(desk)
        )
        if desk.show_help:
            toolbar.draw_help(area)
        self.dialogs.draw()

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
        shortcut = modifiers & (key.MOD_CTRL | key.MOD_ALT | key.MOD_COMMAND)
        if (
            self.desk
            and symbol in KEYS
            and not (shortcut or imgui.get_io().want_text_input or self.dialogs.is_open)
        ):
            KEYS[symbol](self.desk)
            self._held = (symbol, self._touched) if symbol in REPEATING else None
        return EVENT_HANDLED  # or pyglet would close the window on Esc

    def on_key_release(self, symbol: int, modifiers: int) -> None:
        forward_key(symbol, down=False)
        self._held = None

    def on_text(self, characters: str) -> None:
        imgui.get_io().add_input_characters_utf8(characters)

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
