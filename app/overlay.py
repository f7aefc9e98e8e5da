"""Several panes' pictures as one, with each pane's bodies in its colour."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from drapelab.app.colours import from_hex
from drapelab.app.picture import Picture
from drapelab.app.views import Drawing, Surface


def merged(pictures: Sequence[Picture]) -> Picture:
    """Colours that are data stay as they are."""
    first = pictures[0]
    drawing, stage = Drawing(legend=first.drawing.legend, textured=False), copy.copy(first.stage)
    stage.pieces = [piece for piece in stage.pieces if not piece.is_rigid]
    for picture in pictures:
        paint = None if drawing.legend else from_hex(picture.colour)
        for surface in picture.drawing.surfaces:
            skin, vertices = surface.skin, surface.array
            if skin.section != "collider" and paint is not None:
                vertices = vertices.copy()
                vertices[:, 6:9] = paint
            if skin.section != "collider" or picture is first:
                drawing.surfaces.append(Surface(skin, vertices))
        for mesh, parts in picture.drawing.capsules.items():
            for rows in parts:
                drawing.add_capsules(
                    mesh, rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7:] if paint is None else paint
                )
        stage.pieces += [
            piece._replace(collider=piece.collider.model_copy(update={"colour": picture.colour}))
            for piece in picture.stage.pieces
            if piece.is_rigid
        ]
    return replace(first, drawing=drawing, stage=stage, others=tuple(pictures[1:]))
