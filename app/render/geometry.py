"""A picture's shapes on the GPU: an indexed draw for each surface, and an instanced one for each template."""

from collections.abc import Iterator
from typing import NamedTuple

import moderngl
import numpy as np

from drapelab.app import colours
from drapelab.app.figure import Skin
from drapelab.app.render import templates
from drapelab.app.stage import Stage
from drapelab.app.views import Drawing
from drapelab.solver.colliders import Collider, Plane

VERTEX_SHADERS = ("surface", "capsule", "collider")
_TEMPLATE = "3f 3f", "in_corner", "in_normal"
_CAPSULE = "3f 3f 1f 3f/i", "in_start", "in_end", "in_radius", "in_paint"
_COLLIDER = "3f 9f 3f 1f 3f/i", "in_origin", "in_axes", "in_core", "in_radius", "in_paint"
_CLIP_DISTANCE = 0x3000  # GL_CLIP_DISTANCE0
_PROP_COLOUR = "#8d939e"


class Finish(NamedTuple):
    check: float = 0.0
    sheen: float = 0.0
    gloss: float = 0.0


_FINISHES = {
    "cloth": Finish(check=0.9, sheen=0.5),
    "soft": Finish(check=0.16, sheen=0.3, gloss=0.8),
    "capsule": Finish(gloss=0.5),
    "collider": Finish(gloss=0.12),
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

    def write(self, rows: np.ndarray) -> None:
        if rows.nbytes > self._changing.size:
            self._changing.orphan(rows.nbytes)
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


def _prop_row(prop: Collider, stage: Stage) -> np.ndarray:
    origin, core = np.array(prop.position), prop.core
    if isinstance(prop, Plane):  # drawn as a disc, where it passes the scene
        normal, depth = prop.axes[1], 0.005 * stage.radius
        origin = stage.centre - normal * ((stage.centre - origin) @ normal + depth)
        core = 2 * stage.radius, depth, 2 * stage.radius
    paint = colours.from_hex(prop.colour or _PROP_COLOUR)
    return np.concatenate([origin, prop.axes.ravel(), core, [prop.skin], paint], dtype=np.float32)


class Geometry:
    def __init__(self, gl: moderngl.Context) -> None:
        self._gl = gl
        self._capsules, self._colliders = (
            {name: Shape(gl, shader, _FINISHES[shader], *template) for name, template in meshes.items()}
            for shader, meshes in (("capsule", templates.CAPSULES), ("collider", templates.COLLIDERS))
        )
        self._surfaces: dict[Skin, Shape] = {}
        self._used: set[Skin] = set()

    def load(self, drawing: Drawing, stage: Stage) -> Iterator[Shape]:
        for skin, vertices in drawing.surfaces:
            if skin not in self._surfaces:
                finish = _FINISHES[skin.section]
                self._surfaces[skin] = Shape(self._gl, "surface", finish, skin.pattern, skin.triangles)
            self._used.add(skin)
            self._surfaces[skin].write(vertices)
            yield self._surfaces[skin]
        for name, parts in drawing.capsules.items():
            if len(rows := np.concatenate(parts)):
                self._capsules[name].write(rows)
                yield self._capsules[name]
        for name, shape in self._colliders.items():
            if props := [_prop_row(prop, stage) for prop in stage.props if prop.shape == name]:
                shape.write(np.array(props))
                yield shape

    def forget_unused(self) -> None:
        """Drop the surfaces that no picture has had since the last call."""
        self._surfaces = {skin: shape for skin, shape in self._surfaces.items() if skin in self._used}
        self._used.clear()
