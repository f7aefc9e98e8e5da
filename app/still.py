"""A picture of a comparison, made without a display."""

from contextlib import closing

import moderngl
from PIL import Image

from drapelab.app.camera import Camera, Rect
from drapelab.app.comparison import Snapshot
from drapelab.app.gui.overlays import draw_overlays
from drapelab.app.render.quality import FINE
from drapelab.app.screen import Screen, arrange

_TEXT_SIZE_AT = 1280, 720  # the size of picture at which text is as large as in the window


def photograph(gl: moderngl.Context, snapshot: Snapshot, size: tuple[int, int]) -> Image.Image:
    scale = max(min(side / usual for side, usual in zip(size, _TEXT_SIZE_AT, strict=True)), 1.0)
    with closing(Screen(gl, gl.framebuffer(gl.renderbuffer(size)), scale)) as screen:
        panes = arrange(snapshot, Camera(snapshot.stage), Rect(0, 0, *size), lift=0.0)
        for last in (False, True):  # ImGui sizes its windows in one frame and shows them in the next
            screen.begin(size, 1.0)
            if last:
                screen.draw_panes(panes, FINE)
            draw_overlays(panes)
            screen.finish()
        return screen.image()
