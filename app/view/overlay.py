"""Several panes' pictures as one, with each pane's bodies in its colour."""

import copy
from collections.abc import Sequence
from dataclasses import replace

from drapelab.app.view.colours import from_hex
from drapelab.app.view.drawing import Drawing, Surface
from drapelab.app.view.frame_view import FrameView


def merged(frame_views: Sequence[FrameView]) -> FrameView:
    """Colours that are data stay as they are."""
    first = frame_views[0]
    drawing, environment = Drawing(legend=first.drawing.legend, textured=False), copy.copy(first.environment)
    environment.instances = [instance for instance in environment.instances if not instance.is_rigid]
    for frame_view in frame_views:
        colour = None if drawing.legend else from_hex(frame_view.colour)
        for surface in frame_view.drawing.surfaces:
            render_mesh, vertices = surface.render_mesh, surface.array
            if render_mesh.section != "collider" and colour is not None:
                vertices = vertices.copy()
                vertices[:, 6:9] = colour
            if render_mesh.section != "collider" or frame_view is first:
                drawing.surfaces.append(Surface(render_mesh, vertices))
        for mesh, parts in frame_view.drawing.capsules.items():
            for rows in parts:
                drawing.add_capsules(
                    mesh, rows[:, :3], rows[:, 3:6], rows[:, 6], rows[:, 7:] if colour is None else colour
                )
        environment.instances += [
            instance._replace(collider=instance.collider.model_copy(update={"colour": frame_view.colour}))
            for instance in frame_view.environment.instances
            if instance.is_rigid
        ]
    return replace(first, drawing=drawing, environment=environment, others=tuple(frame_views[1:]))
