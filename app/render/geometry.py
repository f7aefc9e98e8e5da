"""A picture's shapes on the GPU: an indexed draw for each surface, and an instanced one for each template."""

from collections.abc import Iterator
from typing import NamedTuple

import moderngl
import numpy as np

from drapelab.app.figure import Skin, solid_paint
from drapelab.app.render import templates
from drapelab.app.stage import PLANE_RADIUS, Piece, Stage
from drapelab.app.views import Drawing
from drapelab.solver.gpu.device import DeviceArray
from drapelab.solver.model.colliders import Plane

VERTEX_SHADERS = ("surface", "capsule", "collider")
_TEMPLATE = "3f 3f", "in_corner", "in_normal"
_CAPSULE = "3f 3f 1f 3f/i", "in_start", "in_end", "in_radius", "in_paint"
_COLLIDER = "3f 9f 3f 1f 1f 3f/i", "in_origin", "in_axes", "in_core", "in_radius", "in_checks", "in_paint"
_CLIP_DISTANCE = 0x3000  # GL_CLIP_DISTANCE0


class Finish(NamedTuple):
    check: float = 0.0
    sheen: float = 0.0
    gloss: float = 0.0
    ghost: bool = False


COLLIDER_FINISH = Finish(check=0.25, gloss=0.12)
_FINISHES = {
    "cloth": Finish(check=0.9, sheen=0.5),
    "plain": Finish(sheen=0.5),
    "soft": Finish(check=0.16, sheen=0.3, gloss=0.8),
    "rubber": Finish(sheen=0.35, gloss=1.0),
    "ghost": Finish(ghost=True),
    "capsule": Finish(gloss=0.5),
    "collider": COLLIDER_FINISH,
}


class Shape:
    """Fixed vertices and triangles, and a buffer that is rewritten for each picture."""

    def __init__(
        self, gl: moderngl.Context, shader: str, finish: Finish, fixed: np.ndarray, triangles: np.ndarray
    ) -> None:
        self.shader, self.finish, self._gl = shader, finish, gl
        self._fixed, self._triangles = gl.buffer(fixed), gl.buffer(triangles)
        self._changing = gl.buffer(reserve=4, dynamic=True)
        self._arrays: dict[moderngl.Program, moderngl.VertexArray] = {}
        self._instances = 1
        self.texture: moderngl.Texture | None = None

    def write(self, rows: np.ndarray | DeviceArray) -> None:
        if rows.nbytes > self._changing.size:
            self._changing.orphan(rows.nbytes)
        if isinstance(rows, DeviceArray):
            if rows.device is self._gl.extra:  # the one that shares this context's buffers
                self._gl.copy_buffer(self._changing, self._gl.external_buffer(rows.buffer.glo, rows.nbytes))
                return
            rows = rows.read()
        self._changing.write(rows)
        self._instances = 1 if self.shader == "surface" else len(rows)

    def draw(self, program: moderngl.Program, stage: Stage) -> None:
        if program not in self._arrays:
            fixed, changing = {
                "surface": (("3f", "in_pattern"), ("3f 3f 3f", "in_position", "in_normal", "in_paint")),
                "capsule": (_TEMPLATE, _CAPSULE),
                "collider": (_TEMPLATE, _COLLIDER),
            }[self.shader]
            content = [(self._fixed, *fixed), (self._changing, *changing)]
            # Depth passes have no use for some attributes, so the driver drops them.
            self._arrays[program] = self._gl.vertex_array(program, content, self._triangles, skip_errors=True)
        if self.shader == "collider" and stage.ground is not None:  # the ground hides what is sunk into it
            program["ground_height"] = stage.ground
            self._gl.enable_direct(_CLIP_DISTANCE)
        self._arrays[program].render(instances=self._instances)
        self._gl.disable_direct(_CLIP_DISTANCE)


def _collider_row(piece: Piece, stage: Stage) -> np.ndarray:
    collider = piece.collider
    origin, core = piece.origin, collider.core
    if isinstance(collider, Plane):  # drawn as a disc, where it passes the scene
        depth, radius = 0.005 * stage.radius, PLANE_RADIUS * stage.radius
        origin, core = stage.disc_centre(piece) - piece.axes[1] * depth, (radius, depth, radius)
    paint = solid_paint(piece.name, collider, piece.is_rigid)
    spins = collider.shape in ("sphere", "capsule") if piece.is_rigid else any(collider.angular_velocity)
    checks = spins * 0.5 / (core[0] + collider.convex_radius)
    return np.concatenate(
        [origin, piece.axes.ravel(), core, [collider.convex_radius, checks], paint], dtype=np.float32
    )


class Geometry:
    def __init__(self, gl: moderngl.Context) -> None:
        self._gl = gl
        self._capsules, self._colliders = (
            {name: Shape(gl, shader, _FINISHES[shader], *template) for name, template in meshes.items()}
            for shader, meshes in (("capsule", templates.CAPSULES), ("collider", templates.COLLIDERS))
        )
        self.marks = self._capsules["mark"]  # contacts lie between surfaces, so they are drawn over them
        self._surfaces: dict[Skin, Shape] = {}
        self._used: set[Skin] = set()

    def _texture(self, image: np.ndarray) -> moderngl.Texture:
        texture = self._gl.texture(image.shape[1::-1], 3, image[::-1].tobytes())
        texture.build_mipmaps()
        return texture

    def load(self, drawing: Drawing, stage: Stage) -> Iterator[Shape]:
        for skin, vertices in drawing.surfaces:
            if skin not in self._surfaces:
                finish = _FINISHES[skin.section]
                self._surfaces[skin] = Shape(self._gl, "surface", finish, skin.pattern, skin.drawn)
                if skin.image is not None:
                    self._surfaces[skin].texture = self._texture(skin.image)
            self._used.add(skin)
            self._surfaces[skin].write(vertices)
            yield self._surfaces[skin]
        for name, parts in drawing.capsules.items():
            if len(rows := np.concatenate(parts)):
                self._capsules[name].write(rows)
                yield self._capsules[name]
        for name, shape in self._colliders.items():
            if pieces := [
                each for each in stage.pieces if each.collider.shape == name and not each.is_ground
            ]:
                shape.write(np.array([_collider_row(piece, stage) for piece in pieces]))
                yield shape

    def forget_unused(self) -> None:
        """Drop the surfaces that no picture has had since the last call."""
        self._surfaces = {skin: shape for skin, shape in self._surfaces.items() if skin in self._used}
        self._used.clear()
