"""Lends the solver a context that shares the window's buffers, so that a frame need not leave the GPU."""

from contextlib import ExitStack, suppress
from typing import Any

import moderngl
import pyglet

from drapelab.solver.gpu.device import VERSION, lending


class SharedContext(ExitStack):
    """Without it the solver has a context of its own, and what is drawn passes through the host."""

    def __init__(self, window: Any, gl: moderngl.Context) -> None:
        super().__init__()
        self._window, self._gl, self._has_begun = window, gl, False

    def begin(self) -> None:
        """On the window's thread."""
        if self._has_begun:
            return
        self._has_begun, backend = True, {"backend": "egl"} if pyglet.options.headless else {}
        self.callback(self._window.switch_to)
        with suppress(Exception):  # glcontext raises nothing more specific
            try:
                # A context takes over the current surface, and two threads cannot have the same one.
                hidden = pyglet.window.Window(1, 1, visible=False, config=self._window.config)
                self.callback(hidden.close)
                shared = moderngl.create_context(VERSION, standalone=True, share=True, **backend)
            finally:
                self._window.switch_to()
            self._gl.extra = self.enter_context(lending(shared))
