"""Lends the solver a context that shares the window's buffers, so that a frame need not leave the GPU."""

from contextlib import ExitStack, suppress

import moderngl
import pyglet

from drapelab.solver.gpu.device import VERSION, lending


class SharedContext(ExitStack):
    """Owns the shared context. Without one, the solver has its own and frames pass through the host."""

    def __init__(self, window: "pyglet.window.Window", gl: moderngl.Context) -> None:
        super().__init__()
        self._window, self._gl, self._has_begun = window, gl, False

    def begin(self) -> None:
        """Creates the context on the first call, if the driver can. It must run on the window's thread."""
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
