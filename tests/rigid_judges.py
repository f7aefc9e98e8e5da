"""Judges of crossings between a rigid body and a mesh, which share no code with the solver."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

_TURNS = np.arange(150) * np.pi * (3 - 5**0.5)
_HEIGHTS = np.linspace(-1, 1, 150)
_BALL = np.column_stack(
    [np.sqrt(1 - _HEIGHTS**2) * np.cos(_TURNS), _HEIGHTS, np.sqrt(1 - _HEIGHTS**2) * np.sin(_TURNS)]
)


def outline(shape):
    """(k, 3) points on the surface of a rigid body with these keys, in its own axes."""
    if shape["shape"] == "box":
        return (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * shape["size"]
    half = shape.get("height", 2 * shape["radius"]) / 2 - shape["radius"]
    return _BALL * shape["radius"] + np.outer(np.sign(_HEIGHTS), [0, half, 0])


def placed(load, points):
    """Where points in a rigid body's own axes are now."""
    return Rotation.from_quat(load.orientation.copy()).apply(points) + load.positions


def overlap_judge(load, shape, mesh, scale=1.0):
    """A function that says by ipctk whether a mesh intersects a rigid body, scaled about its centre."""
    import ipctk

    ipctk.set_num_threads(1)  # Its idle threads spin.
    points, count = outline(shape) * scale, len(mesh.positions)
    faces = np.vstack([mesh.triangles, ConvexHull(points).simplices + count])
    edges = ipctk.edges(faces) if len(mesh.triangles) else np.vstack([mesh.edges, ipctk.edges(faces)])
    both = ipctk.CollisionMesh(np.vstack([mesh.positions, placed(load, points)]), edges, faces)
    both.can_collide = ipctk.make_vertex_patches_filter(
        (np.arange(count + len(points)) >= count).astype(np.int32)
    )
    return lambda: ipctk.has_intersections(both, np.vstack([mesh.positions, placed(load, points)]))


def solid_angle(point, vertices, triangles):
    """The signed solid angle of a surface, in whole spheres. It jumps by one as the point passes through."""
    a, b, c = (vertices[triangles] - point).transpose(1, 0, 2)
    a, b, c = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (a, b, c))
    rise, run = (a * np.cross(b, c)).sum(axis=1), 1 + (a * b + b * c + c * a).sum(axis=1)
    return np.arctan2(rise, run).sum() / (2 * np.pi)


def is_above(point, sheet, flat):
    """Whether a point is on the upper side of a sheet whose rim is pinned where it is in `flat`, at y = 0."""
    now, first = (solid_angle(point, each, sheet.triangles) for each in (sheet.positions, flat))
    return (abs(now - first) > 0.5) == (point[1] < 0)
