"""Pictures of a comparison, made without a display."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import moderngl
from PIL import Image

from drapelab.app.errors import UsageError
from drapelab.app.render.context import offscreen_context
from drapelab.app.render.overlays import draw_overlays
from drapelab.app.render.quality import FINE
from drapelab.app.render.screen import Screen, arrange
from drapelab.app.session.comparison import PublishedFrame
from drapelab.app.view.camera import Camera, Rect

_TEXT_SIZE_AT = 1280, 720  # the size of picture at which text is as large as in the window


class OffscreenRenderer:
    def __init__(self, gl: moderngl.Context, size: tuple[int, int]) -> None:
        if max(size) > (limit := gl.info["GL_MAX_RENDERBUFFER_SIZE"]):
            raise UsageError(f"--size: this graphics driver draws at most {limit} pixels a side")
        scale = max(min(side / usual for side, usual in zip(size, _TEXT_SIZE_AT, strict=True)), 1.0)
        self._screen, self._size = Screen(gl, gl.framebuffer(gl.renderbuffer(size)), scale), size

    @staticmethod
    @contextmanager
    def offscreen(size: tuple[int, int]) -> Iterator["OffscreenRenderer"]:
        gl = offscreen_context()
        try:
            with closing(OffscreenRenderer(gl, size)) as renderer:
                yield renderer
        finally:
            gl.release()

    def close(self) -> None:
        self._screen.close()

    def render(self, published: PublishedFrame, camera: Camera | None = None) -> Image.Image:
        screen, size = self._screen, self._size
        for last in (False, True):  # ImGui sizes its windows in one frame and shows them in the next
            screen.begin(size, 1.0)
            panes = arrange(
                published, camera or Camera(published.environment), Rect(0, 0, *size), toolbar_height=0.0
            )
            if last:
                screen.draw_panes(panes, FINE)
            if published.mode.labels:
                draw_overlays(panes)
            screen.finish()
        return screen.image()
