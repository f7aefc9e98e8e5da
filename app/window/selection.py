"""Turns clicks into handles, selections and pins."""

import numpy as np

from drapelab.app.session import commands
from drapelab.app.view.camera import Viewport
from drapelab.app.view.frame_view import FrameView
from drapelab.app.view.picking import pick
from drapelab.app.window.workspace import Workspace


def handle_at(frame_view: FrameView, row: int, point: np.ndarray) -> commands.Handle:
    """Returns the handle of a row of the state. On a rigid body, it is anchored at `point`."""
    for appearance in frame_view.appearances:
        if row in range(appearance.body.rows.start, appearance.body.rows.stop):
            vertex = row - appearance.body.first
            return commands.Handle(appearance.body.name, vertex, int(appearance.original_indices[vertex]))
    instance = next(instance for instance in frame_view.environment.instances if instance.part.first == row)
    anchor = instance.axes @ (point - instance.origin) if instance.is_rigid else np.zeros(3)
    return commands.Handle(instance.name, anchor=tuple(anchor.tolist()))


def clicked(
    frame_view: FrameView, viewport: Viewport, at: np.ndarray, slack: float
) -> tuple[int, commands.Handle] | None:
    """Returns the row and the handle of what is under a pixel, or None."""
    hit = pick(frame_view, viewport, at, slack)
    return hit and (hit[1], handle_at(frame_view, hit[1], frame_view.x[hit[1]]))


def pin_box(
    workspace: Workspace, frame_view: FrameView, viewport: Viewport, corners: np.ndarray, pinned: bool
) -> None:
    """Pins or unpins the vertices in a box of the screen, hidden ones too.

    If a deformable body is selected, only its vertices are affected.
    """
    pixels, depths = viewport.project(frame_view.x)
    inside = ((pixels >= corners.min(axis=0)) & (pixels <= corners.max(axis=0))).all(axis=1) & (depths > 0)
    bodies = {appearance.body.name: appearance.body.rows for appearance in frame_view.appearances}
    bodies = {workspace.selected: bodies[workspace.selected]} if workspace.selected in bodies else bodies
    found = {name: tuple(np.flatnonzero(inside[rows]).tolist()) for name, rows in bodies.items()}
    if any(found.values()):
        workspace.send(commands.PinVertices({name: rows for name, rows in found.items() if rows}, pinned))
