"""Draws the panes."""

from collections.abc import Sequence

import moderngl
import numpy as np

from drapelab.app.camera import Lens
from drapelab.app.pane import Picture
from drapelab.app.render.context import load_program, set_uniforms
from drapelab.app.render.geometry import VERTEX_SHADERS, Geometry
from drapelab.app.render.quality import Quality
from drapelab.app.render.shadows import Shadows
from drapelab.app.stage import Stage


def _rule_spacing(radius: float) -> float:
    """A round length, m, that rules the ground a few times across the scene."""
    decade = 10 ** np.floor(np.log10(radius / 3))
    return float(max(step * decade for step in (1, 2, 5) if step * decade <= radius / 2.99))


class Renderer:
    def __init__(self, gl: moderngl.Context, quality: Quality) -> None:
        self._gl, self.quality = gl, quality
        self._geometry, self._shadows = Geometry(gl), Shadows(gl, quality)
        self._programs = {
            name: load_program(gl, f"{name}.vert", "lit.frag", SHADOW_TAPS=quality.shadow_taps)
            for name in VERTEX_SHADERS
        }
        self._backdrop = gl.vertex_array(load_program(gl, "screen.vert", "backdrop.frag"), [])
        self._smooth_edges = gl.vertex_array(load_program(gl, "screen.vert", "smooth_edges.frag"), [])
        self._smooth_edges.program["strength"] = 0.0 if quality.samples else 0.4
        self._canvas: moderngl.Framebuffer | None = None

    def draw(
        self, target: moderngl.Framebuffer, stage: Stage, panes: Sequence[tuple[Picture, Lens]], height: int
    ) -> None:
        """`height` is the target's, in pixels."""
        for picture, lens in panes:
            x, y, width, depth = lens.rect
            if width > 0 and depth > 0:
                canvas = self._paint(stage, picture, lens)
                self._present(canvas, target, (x, height - y - depth, width, depth))
        self._geometry.forget_unused()

    def _canvas_for(self, size: tuple[int, int]) -> moderngl.Framebuffer:
        if self._canvas is None or self._canvas.size != size:
            gl, samples = self._gl, min(self.quality.samples, self._gl.max_samples)
            self._flat = gl.texture(size, 4)
            self._flat.repeat_x = self._flat.repeat_y = False
            colour = gl.renderbuffer(size, samples=samples) if samples else self._flat
            self._canvas = gl.framebuffer(colour, gl.depth_renderbuffer(size, samples=samples))
            self._resolved = gl.framebuffer(self._flat)
        return self._canvas

    def _paint(self, stage: Stage, picture: Picture, lens: Lens) -> moderngl.Framebuffer:
        gl, shapes = self._gl, list(self._geometry.load(picture.drawing, stage))
        gl.enable_only(moderngl.DEPTH_TEST)
        gl.depth_func = "<="
        uniforms = self._shadows.cast(shapes, stage, picture.body_points())
        uniforms |= {"view_projection": lens.view_projection, "eye": lens.eye, "pixel_size": lens.pixel_size}

        canvas = self._canvas_for(lens.rect[2:])
        canvas.use()
        canvas.clear()
        for shape in shapes:
            program = self._programs[shape.shader]
            plain = picture.drawing.legend is not None and shape.shader != "collider"
            set_uniforms(program, uniforms | shape.finish._asdict() | {"plain": plain})
            shape.draw(program, stage)
        set_uniforms(self._backdrop.program, uniforms | self._ground(stage, lens))
        self._backdrop.render(vertices=3)
        return canvas

    def _ground(self, stage: Stage, lens: Lens) -> dict[str, object]:
        x, y, width, height = lens.rect
        origin, across, up = (
            lens.ray(np.array(p)) for p in ((x, y + height), (x + width, y + height), (x, y))
        )
        visible = stage.ground is not None and lens.eye[1] > stage.ground
        return {
            "to_ray": np.column_stack([across - origin, up - origin, origin]),
            "ground_centre": np.array([stage.centre[0], stage.ground or 0.0, stage.centre[2]]),
            "ground_radius": 3.6 * stage.radius if visible else 0.0,
            "rule_spacing": _rule_spacing(stage.radius),
        }

    def _present(
        self, canvas: moderngl.Framebuffer, target: moderngl.Framebuffer, viewport: tuple[int, ...]
    ) -> None:
        gl = self._gl
        if self.quality.samples:
            gl.copy_framebuffer(self._resolved, canvas)
        gl.enable_only(moderngl.NOTHING)
        target.use()
        target.viewport = viewport
        self._flat.use(0)
        self._smooth_edges.render(vertices=3)
