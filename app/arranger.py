"""What the pointer does while the scene is being edited: it chooses entries, and pins by the boxful."""

import numpy as np

from drapelab.app import commands
from drapelab.app.camera import Lens
from drapelab.app.desk import Desk
from drapelab.app.picking import pick
from drapelab.app.picture import Picture


def _vertex_at(
    picture: Picture, lens: Lens, at: np.ndarray, slack: float
) -> tuple[int, commands.Handle] | None:
    hit = pick(picture.figures, picture.x, picture.stage, lens, at, slack)
    return hit and (hit[1], picture.handle(hit[1], picture.x[hit[1]]))


def choose(desk: Desk, picture: Picture, lens: Lens, at: np.ndarray, slack: float) -> None:
    found = _vertex_at(picture, lens, at, slack)
    desk.chosen = found[1].name if found else ""


def pin_one(
    desk: Desk, picture: Picture, lens: Lens, at: np.ndarray, slack: float, pinned: bool | None
) -> None:
    """None is the other way from how it is."""
    if found := _vertex_at(picture, lens, at, slack):
        row, handle = found
        desk.session.send(
            commands.PinVertices(
                {handle.name: (handle.root,)}, not picture.pinned[row] if pinned is None else pinned
            )
        )


def pin_box(desk: Desk, picture: Picture, lens: Lens, corners: np.ndarray, pinned: bool) -> None:
    """Hidden vertices too. If a deformable body is chosen, only its own."""
    pixels, depths = lens.project(picture.x)
    inside = ((pixels >= corners.min(axis=0)) & (pixels <= corners.max(axis=0))).all(axis=1) & (depths > 0)
    bodies = {figure.body.name: figure.body.rows for figure in picture.figures}
    bodies = {desk.chosen: bodies[desk.chosen]} if desk.chosen in bodies else bodies
    if found := {
        name: tuple(np.flatnonzero(inside[rows]).tolist())
        for name, rows in bodies.items()
        if inside[rows].any()
    }:
        desk.session.send(commands.PinVertices(found, pinned))
