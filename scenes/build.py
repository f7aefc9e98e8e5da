"""Turns a scene into the solver's model and its first state. Nothing here depends on the method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from drapelab.scenes import elements, meshes
from drapelab.scenes.errors import SceneError
from drapelab.scenes.schema import Cloth, Deformable, Pleats, Rope, SceneData, Selection, Soft
from drapelab.solver.model import Batch, Body, Model
from drapelab.solver.parameters import rotation_matrix
from drapelab.solver.state import State

MAX_VALENCE = 500  # elements at one vertex: each needs a colour, and so a pass, of its own
_FLAT = 1e-10  # measure over that of a cube on the longest edge, under which an element has no shape
_SHORTEST = 1e-9  # m
_BOX_MARGIN = 1e-9  # m: a vertex on the face of a selecting box is inside, despite rounding


@dataclass(frozen=True)
class Mesh:
    """A body's topology, numbered within the body."""

    section: str
    local: np.ndarray  # (V, 3) before `rotation` and `position`
    cells: np.ndarray  # links, triangles or tets
    triangles: np.ndarray  # what is drawn; none for a rope


@dataclass(frozen=True)
class Built:
    model: Model
    start: State
    meshes: dict[str, Mesh]


class _BodyError(Exception):
    """Its message starts with the key."""


def build(data: SceneData, source: str) -> Built:
    bodies, pins, shapes = [], [], {}
    for name, entry in data.bodies.items():
        try:
            shapes[name] = _mesh(entry)
            body, pinned = _body(name, entry, shapes[name])
        except _BodyError as error:
            raise SceneError(f"{source}: {name}.{error}") from None
        bodies.append(body)
        pins.append(pinned)
    positions, velocities = zip(*map(_start, data.bodies.values(), bodies, pins), strict=True)
    model = Model(bodies, data.collider, data.world)
    x, v = _state_rows(model, positions), _state_rows(model, velocities)
    x[model.body_rows.stop :, :3] = model.rest[model.body_rows.stop :]
    return Built(model, State(x, v, x.copy(), model.spread(pins), np.zeros((len(data.collider), 3))), shapes)


def _state_rows(model: Model, vectors: Sequence[np.ndarray]) -> np.ndarray:
    """The state's rows have a fourth column."""
    return model.spread([np.pad(of_body, ((0, 0), (0, 1))) for of_body in vectors])


def _pleated(points: np.ndarray, pleats: Pleats) -> np.ndarray:
    """A flat sheet folded into waves along x, without stretching. A crest is at each end."""
    along, column = np.unique(points[:, 0], return_inverse=True)
    shares = ((along[1:] + along[:-1]) / 2 - along[0]) / np.ptp(along)
    slopes = -np.radians(pleats.angle) * np.sin(2 * np.pi * pleats.count * shares)
    profile = np.cumsum([0, *np.diff(along) * np.exp(1j * slopes)])[column]
    return np.column_stack([profile.real - profile.real.max() / 2, profile.imag, points[:, 2]])


def _generate(entry: Deformable) -> tuple[np.ndarray, np.ndarray, str]:
    """The points, the cells, and the key to blame for them."""
    match entry:
        case Cloth(vertices=None):
            sheet = meshes.square_sheet if entry.model == "springs" else meshes.staggered_sheet
            points, triangles = sheet(entry.size or (1.0, 1.0), entry.grid)
            return _pleated(points, entry.pleats) if entry.pleats else points, triangles, "size"
        case Cloth():
            return np.array(entry.vertices, float).reshape(-1, 3), np.array(entry.triangles), "triangles"
        case Soft(tets=None, shape="sphere"):
            return *meshes.sphere(entry.radii[0], entry.grid), "resolution"
        case Soft(tets=None, shape="torus"):
            return *meshes.torus(*entry.radii, entry.grid), "resolution"
        case Soft(tets=None, shape="tet"):
            points, tets = meshes.tetrahedron(1.0)
            return points * np.array(entry.size or 1.0), tets, "size"
        case Soft(tets=None):
            return *meshes.box(entry.size or (1.0, 1.0, 1.0), entry.grid), "size"
        case Soft():
            return np.array(entry.vertices, float).reshape(-1, 3), np.array(entry.tets), "tets"
    assert isinstance(entry, Rope)
    points = np.array(entry.points)
    if entry.segments:
        points = meshes.resample(points, entry.segments)
    return points, meshes.runs(len(points), 2), "points"


def _mesh(entry: Deformable) -> Mesh:
    points, cells, key = _generate(entry)
    points = points * entry.scale
    _check_indices(cells, len(points), key)
    _check_shapes(points, cells, key)
    _check_valence(cells, len(points), key)
    if key in ("triangles", "tets"):
        _check_repeats(cells, key)
    if isinstance(entry, Soft):
        inside_out = meshes.measures(points, cells) < 0
        cells = np.where(inside_out[:, None], cells[:, [0, 1, 3, 2]], cells)
        return Mesh(entry.section, points, cells, meshes.surface(cells))
    triangles = cells if isinstance(entry, Cloth) else np.zeros((0, 3), int)
    return Mesh(entry.section, points, cells, triangles)


def _check_shapes(points: np.ndarray, cells: np.ndarray, key: str) -> None:
    dimension = cells.shape[1] - 1
    longest = np.linalg.norm(points[cells[:, 1:]] - points[cells[:, :1]], axis=2).max(axis=1)
    flat = (np.abs(meshes.measures(points, cells)) <= _FLAT * longest**dimension) | (longest < _SHORTEST)
    if flat.any():
        corners, measure = cells[flat.argmax()].tolist(), ("length", "area", "volume")[dimension - 1]
        raise _BodyError(f"{key}: the element on vertices {corners} has no {measure}; spread them apart")


def _check_valence(cells: np.ndarray, count: int, key: str) -> None:
    valence = np.bincount(cells.ravel(), minlength=count)
    if not valence.all():
        raise _BodyError(f"vertices[{valence.argmin()}]: no element uses this vertex; remove it")
    if (most := valence.max()) > MAX_VALENCE:
        raise _BodyError(f"{key}: {most} meet at vertex {valence.argmax()}, past the limit of {MAX_VALENCE}")


def _check_repeats(cells: np.ndarray, key: str) -> None:
    """A repeated element would double the mass and the stiffness there."""
    distinct, counts = np.unique(np.sort(cells, axis=1), axis=0, return_counts=True)
    if counts.max() > 1:
        corners = distinct[counts.argmax()].tolist()
        raise _BodyError(f"{key}: the element on vertices {corners} is listed more than once; keep one")


def _check_indices(indices: np.ndarray, count: int, key: str) -> None:
    if indices.max() >= count:
        raise _BodyError(f"{key}: there is no vertex {indices.max()}; the body has {count}, numbered from 0")


def _select(selection: Selection, points: np.ndarray, key: str) -> np.ndarray:
    chosen = np.zeros(len(points), bool)
    if selection.vertices:
        _check_indices(np.array(selection.vertices), len(points), f"{key}.vertices")
        chosen[list(selection.vertices)] = True
    if selection.box:
        low, high = np.sort(selection.box, axis=0)
        inside = ((points >= low - _BOX_MARGIN) & (points <= high + _BOX_MARGIN)).all(axis=1)
        if not inside.any():
            span = " to ".join(str(corner.round(4).tolist()) for corner in (points.min(0), points.max(0)))
            raise _BodyError(f"{key}.box: no vertex is inside; the body spans {span}")
        chosen |= inside
    return chosen


def _batches(entry: Deformable, points: np.ndarray, cells: np.ndarray, pinned: np.ndarray) -> list[Batch]:
    match entry:
        case Cloth(model="membrane"):
            return elements.membrane_cloth(points, cells, pinned)
        case Cloth(vertices=None):
            return elements.spring_grid(points, entry.grid)
        case Cloth():
            return elements.spring_mesh(points, cells)
        case Soft():
            return elements.solid(points, cells)
    return elements.rope(points, cells, pinned)


def _body(name: str, entry: Deformable, mesh: Mesh) -> tuple[Body, np.ndarray]:
    points, cells = mesh.local @ rotation_matrix(entry.rotation).T + entry.position, mesh.cells
    pinned, added = np.zeros(len(points), bool), np.zeros(len(points))
    follows: dict[str, np.ndarray] = {}
    for index, pin in enumerate(entry.pins):
        chosen = _select(pin, points, f"pins[{index}]")
        pinned |= chosen
        if pin.follow:
            follows[pin.follow] = np.union1d(follows.get(pin.follow, []), np.flatnonzero(chosen)).astype(int)
    for index, weight in enumerate(entry.weights):
        added += weight.mass * _select(weight, points, f"weights[{index}]")
    corners = cells.shape[1]
    share = np.bincount(cells.ravel(), np.repeat(meshes.measures(points, cells) / corners, corners))
    batches = [batch for batch in _batches(entry, points, cells, pinned) if len(batch.corners)]
    contact = mesh.triangles, follows, entry.self_collision, entry
    return Body(name, entry.material, points, share, added, meshes.edges(cells), batches, *contact), pinned


def _start(entry: Deformable, body: Body, pinned: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    arms = body.rest - np.average(body.rest, axis=0, weights=body.mass)
    positions = body.rest + arms * (np.array(entry.squash) - 1)
    velocities = entry.velocity + np.cross(entry.angular_velocity, arms * entry.squash)
    velocities[pinned] = 0
    return positions, velocities
