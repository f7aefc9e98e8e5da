"""The part of the panel that belongs to no one body."""

import math

import numpy as np

from drapelab.app.render.text import text
from drapelab.app.view.numbers import plain
from drapelab.app.window.gui.fields import Fields
from drapelab.app.window.gui.scale import Scale
from drapelab.app.window.gui.widgets import heading
from drapelab.scenes.schema.scene import data_of
from drapelab.solver.model.joints import JointSettings
from drapelab.solver.model.world import Air, World

_GRAVITY, _WIND, _HEADING = Scale(0, 30), Scale(0, 30), Scale(-180, 180)


class WorldPanel:
    """Draws gravity, the air, the colliders and the joints."""

    def __init__(self, fields: Fields) -> None:
        self._fields, self._widgets, self._workspace = fields, fields.widgets, fields.workspace
        self._downwind = np.array([1.0, 0.0, 0.0])  # kept while the wind's speed is zero
        self._joint = ""

    def draw(self) -> None:
        heading("World")
        if self._widgets.fold("world", "Gravity, drag and wind"):
            self._gravity()
            self._fields.edit("world.drag", World.model_fields["drag"])
            self._air()
        colliders = data_of(self._workspace.published.scene).colliders
        if colliders and self._widgets.fold("colliders", "Colliders"):
            for name, collider in colliders.items():
                text(name)
                self._fields.edit_all(name, type(collider), "friction", "restitution")
        self._joints()

    def _gravity(self) -> None:
        workspace = self._workspace
        strength = float(np.linalg.norm(workspace.get("world.gravity")))
        help = "Acceleration of free fall. More of it stretches more, and so needs more substeps."
        shown = f"{plain(strength)} m/s²"
        wanted = self._widgets.slider("world.gravity", "Gravity", help, _GRAVITY, strength, shown)
        if wanted is not None:
            down = np.array(data_of(workspace.published.written).world.gravity)
            down = down / np.linalg.norm(down) if down.any() else np.array([0.0, -1.0, 0.0])
            workspace.set({"world.gravity": [wanted * part for part in down.tolist()]})

    def _air(self) -> None:
        workspace, slider = self._workspace, self._widgets.slider
        has_air = workspace.get("world.air") is not None
        if self._widgets.checkbox("world.air", "Air", "Drag, lift and wind. Without it, a vacuum.", has_air):
            written = data_of(workspace.published.written).world.air or Air(gusts=0.3)
            workspace.set({"world.air": None if has_air else written.model_dump()})
        if not has_air:
            return
        wind = np.array(workspace.get("world.air.wind"))
        if speed := float(np.linalg.norm(wind)):
            self._downwind = wind / speed
        x, y, z = self._downwind.tolist()
        wanted = slider("world.air.wind", "Wind", "Its mean speed.", _WIND, speed, f"{plain(speed)} m/s")
        heading, help = math.degrees(math.atan2(-z, x)), "Where it blows to, from +x."
        turned = slider("heading", "Heading", help, _HEADING, heading, f"{heading:z.0f}°")
        if turned is not None and math.isfinite(turned):
            level, angle = math.hypot(x, z), math.radians(turned)
            self._downwind = np.array([level * math.cos(angle), y, -level * math.sin(angle)])
        if wanted is not None or turned is not None:
            wind = (speed if wanted is None else wanted) * self._downwind
            workspace.set({"world.air.wind": wind.tolist()})
        self._fields.edit_all("world.air", Air, "gusts", "density")

    def _joints(self) -> None:
        joints = data_of(self._workspace.published.scene).joints
        if not (joints and self._widgets.fold("joints", "Joints")):
            return
        name = self._joint if self._joint in joints else next(iter(joints))
        self._joint = self._widgets.menu("joint", "Joint", "The joint to change.", name, joints) or name
        joint = joints[name]
        holds_vertices = joint.vertices or joint.box or joint.to_vertex is not None
        angular = [] if holds_vertices else {"angular_compliance"} & set(joint.own_keys)
        self._fields.edit_all(name, JointSettings, "compliance", *angular, "damping")
        for part in ("spring", "motor"):
            if table := getattr(joint, part):
                self._fields.edit_all(f"{name}.{part}", type(table))
