"""The part of the panel that belongs to one body: its material and its resolution."""

import numpy as np
from imgui_bundle import imgui

from drapelab.app.gui import widgets
from drapelab.app.gui.fields import Fields, is_stiffness
from drapelab.app.gui.scale import Scale
from drapelab.scenes.presets import PRESETS
from drapelab.scenes.scene import data_of
from drapelab.scenes.schema import Cloth, Deformable, Rope, Soft

_FIRST = ("poisson", "damping", "friction")  # after the compliances; the rest are folded away
_RESOLUTIONS = {"cloth": (4, 200), "soft": (2, 48), "rope": (2, 400)}  # along the longest side


def _counts(body: Deformable) -> tuple[int, ...]:
    if isinstance(body, Cloth | Soft):
        return body.grid
    return (body.vertex_count - 1,)


def _why_fixed(body: Deformable) -> str:
    if getattr(body, "vertices", None) or getattr(body, "shape", None) == "tet":
        return "This body's mesh is not generated from a resolution."
    if any(selection.vertices for selection in (*body.pins, *body.weights)):
        return (
            "This body's pins or weights go by vertex number, which another resolution would move. Use boxes."
        )
    return ""


class BodyPanel:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._widgets, self._desk = fields, fields.widgets, fields.desk
        self._chosen = ""
        self._resolution: int | None = None  # while its slider is held

    def draw(self) -> None:
        bodies = data_of(self._desk.snapshot.scene).bodies
        name = self._chosen if self._chosen in bodies else next(iter(bodies))
        widgets.heading("Material")
        if len(bodies) > 1:
            help = "The body that the controls below belong to."
            self._chosen = self._widgets.menu("body", "Body", help, name, list(bodies)) or name
        self._preset(name, bodies[name])
        infos = type(bodies[name].material).model_fields
        first = [
            *(key for key in infos if is_stiffness(infos[key])),
            *(key for key in _FIRST if key in infos),
        ]
        widgets.caption("compliance", "stiffness")
        for key in first:
            self._fields.edit(f"{name}.material.{key}", infos[key])
        self._resolution_slider(name, bodies[name])
        self._fields.edit(f"{name}.self_collision", Deformable.model_fields["self_collision"])
        if self._widgets.fold("more material", "Density, thickness and restitution"):
            for key in infos:
                if key not in (*first, "preset"):
                    self._fields.edit(f"{name}.material.{key}", infos[key])

    def _preset(self, name: str, body: Deformable) -> None:
        presets, material = PRESETS[body.section], body.material
        shown = material.preset or "none"
        if any(getattr(material, key) != value for key, value in presets.get(shown, {}).items()):
            shown += ", changed"
        help = "A material's density and stiffnesses, in SI units."
        if chosen := self._widgets.menu("preset", "Preset", help, shown, list(presets)):
            self._desk.set({f"{name}.material.preset": chosen})

    def _resolution_slider(self, name: str, body: Deformable) -> None:
        """Building takes time and starts the scene again, so it waits until the slider is let go."""
        written = np.array(_counts(data_of(self._desk.snapshot.written).bodies[name]))

        def counts(longest: int) -> list[int]:
            least = np.minimum(written, 3 if getattr(body, "shape", None) == "torus" else 2)
            return np.maximum(np.rint(written * float(longest) / written.max()), least).astype(int).tolist()

        reason, held = _why_fixed(body), self._resolution
        shown = " × ".join(map(str, counts(held) if held else _counts(body)))
        help = (
            reason or "A finer mesh costs time, and needs more substeps. Changing it starts the scene again."
        )
        scale = Scale(*_RESOLUTIONS[body.section], log=True, whole=True)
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
            self._desk.set({f"{name}.{key}": value_})
