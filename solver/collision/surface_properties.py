"""What contact needs to know about each row of the state."""

import numpy as np

from drapelab.solver.model.model import Model

TRAITS = np.dtype(
    [
        ("half", "f8"),  # m, of a body's thickness
        ("least", "f8"),  # m: the clearance that a body keeps however thin it is
        ("skin", "f8"),  # m: the radius of a collider's skeleton
        ("slack", "f8"),  # m that a row may stray from its expected path before a new search
        ("root_friction", "f8"),
        ("restitution", "f8"),
        ("part", "i4"),
        ("frame", "i4"),  # the first row of the collider that carries it, or −1
        ("has_faces", "?"),  # whether the part has triangles
        ("has_field", "?"),  # whether it is a collider that vertices already meet by its distance field
    ],
    align=True,
)
LEAST = 0.04  # of a body's spacing; with less, a mesh hooks on sharp corners
_SLACK = 0.08, 0.14  # of a body's spacing
HALO = 0.1  # of its clearance: a pair this much further apart already counts as a contact


def traits_of(model: Model) -> np.ndarray:
    traits = np.zeros(model.particle_count, TRAITS)
    for index, part in enumerate(model.parts):
        traits["part"][part.rows], traits["has_faces"][part.rows] = index, len(part.triangles) > 0
    traits["frame"] = np.array([*(prop.first for prop in model.collider_rows), -1])[model.carriers]
    for body in model.bodies:
        own, material, least = traits[body.rows], body.material, LEAST * body.spacing
        own["half"], own["least"] = material.thickness / 2, least
        own["root_friction"], own["restitution"] = material.friction**0.5, material.restitution
        # As much as leaves the neighbours in a flat sheet, 0.87 of the spacing away, off the list.
        room = 0.78 * body.spacing - (1 + HALO) * max(material.thickness, least)
        share = room / 2 / body.spacing if body.self_collision else 1.0
        own["slack"] = body.spacing * np.clip(share, *_SLACK)
    for prop, collider in zip(model.collider_rows, model.colliders, strict=True):
        own = traits[prop.rows]
        own["skin"][prop.FRAME :], own["has_field"] = collider.core_features().radii, collider.has_field
        own["root_friction"], own["restitution"] = collider.friction**0.5, collider.restitution
        own["slack"] = _SLACK[1] * min(body.spacing for body in model.bodies)
    return traits


def margins_of(traits: np.ndarray) -> np.ndarray:
    """(n,) m. Two rows further apart than their margins need not be listed."""
    return (1 + HALO) * np.maximum(traits["half"], traits["least"]) + traits["skin"] + traits["slack"]
