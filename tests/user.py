"""Drives the real window through its events, as a person would. Positions are pixels from the top left."""

import time
from contextlib import ExitStack
from unittest import mock

import numpy as np

from drapelab.app.session.comparison import Comparison
from drapelab.app.window.launch import create_app
from drapelab.app.window.settings import Settings
from drapelab.scenes.runtime.run import Run

LEFT, MIDDLE, RIGHT = 1, 2, 4
PATIENCE = 180  # s; only a hang takes this long


class User:
    """Filling pixels is most of a software renderer's time. So, unless `always_paints`, a user paints each
    state of the simulation once, and whatever is read back as an image."""

    def __init__(self, scene, methods=(), size=(1100, 860), scale=1.0, settings=None, always_paints=False):
        self._always_paints, self._painted = always_paints, None
        self.comparison = Comparison(Run(scene, {}), methods)
        self.comparison.paused = True  # so that the test, not the clock, decides how many frames pass
        self.app = create_app(
            self.comparison, settings or Settings.model_construct(size=size, folds=["world"]), scale
        )
        self.settle()

    @property
    def workspace(self):
        return self.app.workspace

    @property
    def frame_views(self):
        return self.workspace.published.frame_views

    def look(self, paint=False):
        self.app.window.dispatch_events()
        self.app.watch_files()
        with ExitStack() as skipped:
            if not (paint or self._always_paints or (self.workspace and self.workspace.screenshot_path)):
                skipped.enter_context(mock.patch.object(self.app.screen, "draw_panes", lambda *_: None))
                skipped.enter_context(mock.patch.object(self.app.screen._imgui, "draw", lambda *_: None))
            self.app.draw()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        self.look()
        while not condition():
            assert time.monotonic() < deadline, "the window never got there"
            time.sleep(0.005)
            self.look()

    def settle(self, paint=False):
        """Until ImGui has taken its events, and the picture shows every command."""
        self.look()
        self.until(lambda: self.app.worker.settled)
        self.look(paint or self.app.worker.published is not self._painted)
        self._painted = self.app.worker.published

    def image(self):
        self.settle(paint=True)
        return np.asarray(self.app.screen.image()).astype(int)

    def send(self, event, *arguments):
        self.app.window.dispatch_event(event, *arguments)

    def mouse(self, event, at, *arguments):
        self.send(f"on_mouse_{event}", at[0], self.app.window.get_size()[1] - at[1], *arguments)
        self.settle()

    def tap(self, name, modifiers=0):
        from pyglet.window import key

        self.send("on_key_press", getattr(key, name), modifiers)
        self.send("on_key_release", getattr(key, name), 0)

    def press(self, *names, modifiers=0):
        for name in names:
            self.tap(name, modifiers)
            self.settle()

    def step(self, frames):
        for _ in range(frames):
            self.tap("PERIOD")
        self.settle()

    def hold(self, at, button=LEFT, modifiers=0):
        self.mouse("motion", at, 0, 0)
        self.mouse("press", at, button, modifiers)

    def move(self, to):
        self.mouse("drag", to, 0, 0, LEFT, 0)

    def let_go(self, at, button=LEFT):
        self.mouse("release", at, button, 0)

    def drag(self, start, end, button=LEFT, modifiers=0):
        self.hold(start, button, modifiers)
        self.move(end)
        self.let_go(end, button)

    def place(self, control, along=0.5):
        left, top, right, bottom = self.app.widgets.places[control]
        return left + along * (right - left), (top + bottom) / 2

    def click(self, control, button=LEFT):
        at = self.place(control)
        self.hold(at, button)
        self.let_go(at, button)

    def slide(self, control, to):
        self.drag(self.place(control), self.place(control, to))

    def type(self, control, words, finish="ENTER"):
        self.click(control, RIGHT)
        self.send("on_text", words)
        self.settle()
        self.press(finish)

    def write(self, words):
        """Into the text box that has the keyboard, and Enter."""
        self.settle()
        self.send("on_text", str(words))
        self.settle()
        self.press("ENTER")

    def pixel_of(self, row, pane=0):
        frame_view, viewport = self.workspace.panes[pane]
        return viewport.project(frame_view.x[row])[0]
