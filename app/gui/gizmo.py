"""The handles that move, turn and scale the chosen entry."""

from typing import Any

import numpy as np
from imgui_bundle import imguizmo

from drapelab.app import commands
from drapelab.app.camera import Lens, placement
from drapelab.app.desk import Desk
from drapelab.app.gui.theme import px
from drapelab.app.picture import Picture
from drapelab.scenes.runtime.arranging import keys_after
from drapelab.scenes.schema.scene import data_of
from drapelab.solver.model.parameters import rotation_matrix

_GUIZMO = imguizmo.im_guizmo
_OPERATIONS = {
    "move": _GUIZMO.OPERATION.translate,
    "rotate": _GUIZMO.OPERATION.rotate,
    "scale": _GUIZMO.OPERATION.scale,
}
_LENGTH = 95  # points


def _theirs(matrix: np.ndarray) -> Any:
    return _GUIZMO.Matrix16(matrix.T.ravel().tolist())


def _pivot(picture: Picture, name: str, entry: Any) -> np.ndarray:
    """The middle of a mesh, whose own origin may be anywhere, unless it is set to stand on its position."""
    rows = [figure.body.rows for figure in picture.figures if figure.body.name == name]
    points = [picture.x[each] for each in rows]
    points += [
        piece.outline()
        for piece in picture.stage.pieces
        if piece.name == name and not piece.collider.has_field
    ]
    if not points or getattr(entry, "recentre", False):
        return np.array(entry.position)
    return (points[0].min(axis=0) + points[0].max(axis=0)) / 2


class Gizmo:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._matrix = np.eye(4)
        self._began: tuple[Any, np.ndarray] | None = None  # the entry and its pivot, as a drag found them
        self._sent: dict[str, Any] = {}

    def draw(self, picture: Picture, lens: Lens) -> bool:
        """Returns whether a handle is being dragged."""
        desk, data = self._desk, data_of(picture.scene)
        entry = (data.bodies | data.rigids | data.colliders).get(desk.chosen)
        shape = getattr(entry, "shape", None)
        if (
            not (desk.editing and entry and desk.tool in _OPERATIONS)
            or shape == "span"
            or (shape, desk.tool) == ("plane", "scale")
        ):
            self._began = None
            return False
        if self._began is None and desk.session.settled:
            self._matrix[:3, :3], self._matrix[:3, 3] = (
                rotation_matrix(entry.rotation),
                _pivot(picture, desk.chosen, entry),
            )
        pivot = self._matrix[:3, 3].copy()
        self._manipulate(lens)
        if is_using := _GUIZMO.is_using():
            self._began = self._began or (entry, pivot)
        if self._began:
            keys = keys_after(*self._began, self._matrix, desk.tool)
            if keys != self._sent and (desk.session.settled or not is_using):  # each builds the scene again
                desk.change(commands.Place(desk.chosen, keys))
                self._sent = keys
        if not is_using:
            self._began, self._sent = None, {}
        return is_using

    def _manipulate(self, lens: Lens) -> None:
        view, matrix = placement(lens.axes, lens.eye), _theirs(self._matrix)
        mode = _GUIZMO.MODE.local if self._desk.tool == "scale" else _GUIZMO.MODE.world
        _GUIZMO.begin_frame()
        _GUIZMO.set_rect(*lens.rect)
        _GUIZMO.allow_axis_flip(False)
        _GUIZMO.set_gizmo_size_clip_space(2 * px(_LENGTH) / max(*lens.rect[2:], 1))
        projection = lens.view_projection @ np.linalg.inv(view)
        if _GUIZMO.manipulate(_theirs(view), _theirs(projection), _OPERATIONS[self._desk.tool], mode, matrix):
            moved = np.array(matrix.values, float).reshape(4, 4).T
            self._matrix = moved if np.isfinite(moved).all() else self._matrix
