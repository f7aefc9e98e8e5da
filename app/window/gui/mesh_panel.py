"""The controls of an entry that comes from a mesh file: its scale, its up axis and what it is used as."""

import numpy as np
from imgui_bundle import imgui

from drapelab.app.render import theme
from drapelab.app.render.text import text
from drapelab.app.session import commands
from drapelab.app.view.numbers import plain, with_prefix
from drapelab.app.window.gui.fields import Fields
from drapelab.app.window.gui.scale import Scale
from drapelab.scenes.mesh.library import FromFile
from drapelab.scenes.schema.scene import data_of

_USES = {"cloth": "cloth", "soft": "a soft body", "collider": "a collider"}
_LEAST, _MOST = 0.05, 10  # m: the slider's ends


class MeshPanel:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._widgets, self._workspace = fields, fields.widgets, fields.workspace
        self._factor: float | None = None  # while its slider is held

    def draw(self, name: str) -> None:
        data = data_of(self._workspace.published.scene)
        if (entry := data.imported.get(name)) is None:
            return
        section, help = data.places[name][0], "A soft body needs tets, or a closed surface."
        chosen = self._widgets.menu(
            "use as", "Use as", help, _USES[section], list(_USES), lambda use: (_USES[use], "")
        )
        if chosen and chosen != section:
            self._workspace.worker.send(commands.ChangeSection(name, chosen))
        self._scale(name, entry)
        self._fields.edit(f"{name}.up", FromFile.model_fields["up"])
        if entry.file.notes:
            text(f"Repairs: {', '.join(entry.file.notes)}.", theme.FAINT, wrap=0)

    def _scale(self, name: str, entry: FromFile) -> None:
        """It starts the scene again, so it waits until the slider is let go."""
        scale, longest = (
            np.array(self._workspace.get(f"{name}.scale")) * np.ones(3),
            float(np.ptp(entry.file.points, axis=0).max()),
        )
        factor, travel = (
            self._factor or float(scale.max()),
            Scale(_LEAST / longest, _MOST / longest, log=True),
        )
        help = "Metres in one of the file's units, and so its longest side. It starts the scene again."
        shown = f"× {plain(factor)}", with_prefix(factor * longest, "m")
        moved = self._widgets.slider("mesh scale", "Scale", help, travel, factor, *shown)
        self._factor = moved if moved and 0 < moved < np.inf else self._factor
        if self._factor and not imgui.is_item_active():
            wanted, self._factor = (scale / scale.max() * self._factor).tolist(), None
            self._workspace.set({f"{name}.scale": wanted[0] if len(set(wanted)) == 1 else wanted})
