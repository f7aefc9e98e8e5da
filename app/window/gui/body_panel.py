"""The part of the panel that belongs to one body: which it is, its material and its resolution."""

import numpy as np
from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from drapelab.app.render.theme import px
from drapelab.app.session import commands
from drapelab.app.session.spawning import BODY_KINDS
from drapelab.app.view.numbers import plain
from drapelab.app.window.gui import widgets
from drapelab.app.window.gui.fields import Fields, is_stiffness
from drapelab.app.window.gui.mesh_panel import MeshPanel
from drapelab.app.window.gui.scale import Scale
from drapelab.scenes.schema.bodies import Cloth, Deformable, Rope, Slender, Soft
from drapelab.scenes.schema.presets import PRESETS
from drapelab.scenes.schema.scene import data_of
from drapelab.scenes.schema.sections import SceneData

_FIRST = ("poisson", "damping", "friction")  # after the compliances; the rest are folded away
_RESOLUTIONS = {"cloth": (4, 200), "soft": (2, 48), "rope": (2, 400)}  # along the longest side
_FIRST_TEAR = 0.3
_GRAVITY = Scale(-15, 15)


def _counts(body: Deformable) -> tuple[int, ...]:
    if isinstance(body, Cloth | Soft):
        return body.grid
    return (body.vertex_count - 1,)


def _why_fixed(name: str, data: SceneData) -> str:
    body = data.bodies[name]
    if body.count_key in ("mesh", "vertices") or getattr(body, "shape", None) in ("tet", "octahedron"):
        return "This body's mesh is not generated from a resolution."
    if any(selection.vertices for selection in (*body.pins, *body.weights)):
        return (
            "This body's pins or weights go by vertex number, which another resolution would move. Use boxes."
        )
    joined = any(each.to == name or (each.body == name and each.vertices) for each in data.joint)
    if joined or any(spot.body == name for each in data.collider for spot in getattr(each, "between", ())):
        return "A joint or a span holds this body by vertex number, which another resolution would move."
    return ""


class BodyPanel:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._widgets, self._workspace = fields, fields.widgets, fields.workspace
        self._chosen, self._mesh = "", MeshPanel(fields)
        self._resolution: int | None = None  # while its slider is held

    def draw(self) -> None:
        data = data_of(self._workspace.published.scene)
        bodies = data.bodies | data.rigids
        name = self._chosen if self._chosen in bodies else next(iter(bodies))
        widgets.heading("Body")
        self._choice(name, list(bodies))
        self.settings(name)

    def settings(self, name: str) -> None:
        data = data_of(self._workspace.published.scene)
        self._mesh.draw(name)
        if isinstance(body := (data.bodies | data.rigids)[name], Deformable):
            self._material(name, body)
            return
        for key in ("mass", "friction", "restitution"):
            self._fields.edit(f"{name}.{key}", type(body).model_fields[key])
        self._own_gravity(name)

    def _choice(self, name: str, names: list[str]) -> None:
        send, side = self._workspace.worker.send, px(28)
        room = imgui.get_content_region_avail().x - 2 * (side + imgui.get_style().item_spacing.x)
        help = "The body that the controls below belong to."
        self._chosen = self._widgets.menu("body", "", help, name, names, width=room) or self._chosen
        imgui.same_line()
        if kind := self._widgets.popup(
            "add", icons.ICON_FA_PLUS, "Drop a new body into the scene.", side, list(BODY_KINDS)
        ):
            send(commands.Add(kind))
        imgui.same_line()
        with widgets.disabled(len(names) == 1):
            if self._widgets.button(
                "remove", icons.ICON_FA_TRASH_CAN, "Remove this body, and its joints.", side
            ):
                send(commands.Remove(name))

    def _material(self, name: str, body: Deformable) -> None:
        self._preset(name, body)
        material, own = body.material, type(body).model_fields
        infos = {
            key: info
            for key, info in type(material).model_fields.items()
            if getattr(material, key) is not None
        }
        if {"warp", "weft", "shear"} <= set(infos):
            del infos["stretch"]  # it stands in for whichever of them is missing
        first = [
            *(key for key in infos if is_stiffness(infos[key])),
            *(key for key in _FIRST if key in infos),
        ]
        widgets.caption("compliance", "stiffness")
        for key in first:
            self._fields.edit(f"{name}.material.{key}", infos[key])
        if getattr(body, "inflate", None):
            self._fields.edit(f"{name}.inflate", own["inflate"])
        self._resolution_slider(name, body)
        self._fields.edit(f"{name}.self_collision", own["self_collision"])
        if isinstance(body, Slender):
            imgui.same_line(0, px(14))
            self._fields.edit(f"{name}.tethers", own["tethers"])
            self._tearing(name, body)
        if self._widgets.fold("more material", "Density, thickness, restitution, gravity"):
            for key in infos:
                if key not in (*first, "preset"):
                    self._fields.edit(f"{name}.material.{key}", infos[key])
            self._own_gravity(name)

    def _tearing(self, name: str, body: Slender) -> None:
        key, limit = f"{name}.tear", self._workspace.get(f"{name}.tear")
        imgui.same_line(0, px(14))
        fixed = getattr(body, "is_spring_grid", False)
        help = "A grid of springs cannot tear." if fixed else "Let it tear past a strain."
        with widgets.disabled(fixed):
            if self._widgets.checkbox("tears", "Tears", help, limit is not None):
                self._workspace.set({key: None if limit else _FIRST_TEAR})
                return
        if limit:
            self._fields.edit(key, Slender.model_fields["tear"])

    def _own_gravity(self, name: str) -> None:
        key, own = f"{name}.gravity", self._workspace.get(f"{name}.gravity")
        if self._widgets.checkbox("own gravity", "Own gravity", "In place of the world's.", own is not None):
            self._workspace.set({key: None if own else self._workspace.get("world.gravity")})
        if own:
            help = "Its downward part. Under zero, the body rises."
            down = self._widgets.slider(
                key, "Gravity", help, _GRAVITY, -own[1], f"{plain(-own[1] + 0.0)} m/s²"
            )
            if down is not None:
                self._workspace.set({key: [own[0], -down, own[2]]})

    def _preset(self, name: str, body: Deformable) -> None:
        presets, material = PRESETS[body.section], body.material
        shown = material.preset or "none"
        if any(getattr(material, key) != value for key, value in presets.get(shown, {}).items()):
            shown += ", changed"
        help = "A material's density and stiffnesses, in SI units."
        if chosen := self._widgets.menu("preset", "Preset", help, shown, list(presets)):
            self._workspace.set({f"{name}.material.preset": chosen})

    def _resolution_slider(self, name: str, body: Deformable) -> None:
        """Building takes time and starts the scene again, so it waits until the slider is let go."""
        first = data_of(self._workspace.published.written).bodies.get(name, body)
        written = np.array(_counts(first if type(first) is type(body) else body))

        def counts(longest: int) -> list[int]:
            least = np.minimum(written, 3 if getattr(body, "shape", None) in ("torus", "tube") else 2)
            return np.maximum(np.rint(written * float(longest) / written.max()), least).astype(int).tolist()

        reason, held = _why_fixed(name, data_of(self._workspace.published.scene)), self._resolution
        shown = " × ".join(
            map(str, (counts(held) if held else _counts(body))[: 1 if getattr(body, "mesh", None) else 3])
        )
        help = (
            reason or "A finer mesh costs time, and needs more substeps. Changing it starts the scene again."
        )
        is_round = isinstance(body, Cloth) and body.shape in ("disc", "sphere")
        scale = Scale(*_RESOLUTIONS["soft" if is_round else body.section], log=True, whole=True)
        beside = "" if held else f"{body.vertex_count:,} vertices"
        with widgets.disabled(bool(reason)):
            value = held or max(_counts(body))
            moved = self._widgets.slider(
                "resolution", "Resolution", help, scale, value, "" if reason else shown, beside
            )
        if moved is not None:
            self._resolution = int(np.clip(moved, 1, 1e7))
        if self._resolution and not imgui.is_item_active():
            wanted, self._resolution = counts(self._resolution), None
            key, value_ = ("segments", wanted[0]) if isinstance(body, Rope) else ("resolution", wanted)
            self._workspace.set({f"{name}.{key}": value_})
