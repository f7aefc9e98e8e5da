"""Which vertex, rigid body or collider is under the pointer."""

import numpy as np

from drapelab.app.camera import Lens
from drapelab.app.figure import Figure
from drapelab.app.stage import PLANE_RADIUS, Piece, Stage
from drapelab.solver.model.colliders import Plane
from drapelab.solver.model.model import ColliderRows

Hit = tuple[float, int]  # depth in m, and the row of the state


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _on_triangles(triangles: np.ndarray, offsets: np.ndarray, depths: np.ndarray) -> list[Hit]:
    """`offsets` run from the pointer to each vertex on the screen."""
    corners = offsets[triangles]
    weights = _cross(corners[:, [1, 2, 0]], corners[:, [2, 0, 1]])
    inside = ((weights > 0).all(axis=1) | (weights < 0).all(axis=1)) & (depths[triangles] > 0).all(axis=1)
    triangles, weights = triangles[inside], weights[inside] / weights[inside].sum(axis=1, keepdims=True)
    nearest = triangles[np.arange(len(triangles)), weights.argmax(axis=1)]
    return list(zip((1 / (weights / depths[triangles]).sum(axis=1)).tolist(), nearest.tolist(), strict=True))


def _near_edges(edges: np.ndarray, offsets: np.ndarray, depths: np.ndarray, reach: np.ndarray) -> list[Hit]:
    """The nearer end of the edge that passes closest, if that is within its reach in pixels."""
    start, span = offsets[edges[:, 0]], offsets[edges[:, 1]] - offsets[edges[:, 0]]
    along = np.clip(-(start * span).sum(axis=1) / ((span * span).sum(axis=1) + 1e-12), 0, 1)
    ends = np.where(along < 0.5, *edges.T)
    misses = np.linalg.norm(start + along[:, None] * span, axis=1) - reach[ends]
    misses[(depths[edges] <= 0).any(axis=1)] = np.inf
    row = int(ends[misses.argmin()])
    return [(float(depths[row]), row)] if misses.min() <= 0 else []


def _depth_of(piece: Piece, stage: Stage, eye: np.ndarray, ray: np.ndarray, spread: float) -> float | None:
    """Where a ray meets a field, by sphere tracing. It may miss a rigid body by `spread` radians."""
    if isinstance(piece.collider, Plane):
        slope = float(ray @ piece.axes[1])
        depth = float((piece.origin - eye) @ piece.axes[1]) / slope if slope else -1.0
        on_disc = np.linalg.norm(eye + ray * depth - stage.disc_centre(piece)) < PLANE_RADIUS * stage.radius
        return depth if depth > 0 and on_disc else None
    depth, spread = 0.0, spread * piece.is_rigid
    nearest = max((piece.origin - eye) @ ray / (ray @ ray), 0)
    bound = np.linalg.norm(piece.collider.core) + piece.collider.convex_radius + spread * nearest
    if np.linalg.norm(eye + ray * nearest - piece.origin) > bound:
        return None
    for _ in range(60):
        distance = float(piece.distances((eye + ray * depth)[None])[0])
        if distance < 1e-3 * stage.radius + spread * depth:
            return depth or None  # not from inside
        if (depth := depth + distance / float(np.linalg.norm(ray))) > 1e3 * stage.radius:
            break
    return None


def pick(
    figures: list[Figure],
    x: np.ndarray,
    stage: Stage,
    lens: Lens,
    pointer: np.ndarray,
    slack: float,
    ground: bool = False,
) -> Hit | None:
    """The depth and the row of the vertex nearest to what the pointer is on, or within `slack` pixels of.

    For a collider or a rigid body, it is the row of its origin. The ground counts only if asked for.
    """
    pixels, depths = lens.project(x)
    offsets = pixels - pointer
    direct: list[Hit] = []
    near: list[Hit] = []
    for figure in figures:
        radii = np.full(len(x), 0.0 if figure.skin else figure.rope_radius)
        radii[figure.body.first + figure.weighted] = figure.weight_radii
        reach = slack + radii / (lens.pixel_size * np.maximum(depths, 1e-9))
        (near if figure.skin else direct).extend(_near_edges(figure.edges, offsets, depths, reach))
        if figure.skin:
            direct += _on_triangles(figure.body.triangles + figure.body.first, offsets, depths)
    hits, behind = direct or near, 0.01 * stage.radius  # a body that lies on a collider wins
    for piece in stage.pieces:
        if isinstance(piece.prop, ColliderRows) and not piece.collider.has_field:
            found = _on_triangles(piece.prop.triangles + piece.prop.first, offsets, depths)
            hits += [(depth + behind, piece.prop.first) for depth, _ in found]
        elif (ground or not piece.is_ground) and (
            depth := _depth_of(piece, stage, lens.eye, lens.ray(pointer), slack * lens.pixel_size / 2)
        ):
            hits.append((depth + behind * (not piece.is_rigid), piece.prop.first))
    return min(hits, default=None)
