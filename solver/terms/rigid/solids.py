"""Rigid bodies, then colliders, then the world, as kernels see them: shapes with a pose."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from drapelab.solver.collision.closest import (
    Point,
    along,
    cross,
    dot,
    length,
    minus,
    point,
    scaled,
    store,
    stored,
)
from drapelab.solver.model.colliders import SHAPES, Collider
from drapelab.solver.model.model import Model
from drapelab.solver.model.rigid import TURN
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.constraints import add_row, key_of

FIELDS = tuple(shape for shape in SHAPES if shape.has_field)
NO_FIELD = -1
SOLID = np.dtype(
    [
        ("key", "u8"),
        ("row", "i4"),  # of its origin; −1 for the world
        ("shape", "i4"),  # in FIELDS
        ("features", "i4", 3),  # its first point, its first edge, and the end of those
        ("layers", "u4"),
        ("mask", "u4"),
        ("is_rigid", "?"),
        ("core", "f8", 3),
        ("skin", "f8"),
        ("depth", "f8"),
        ("arm", "f8"),  # m from its origin to the furthest point of its core
        ("root_friction", "f8"),
        ("restitution", "f8"),
        ("per_root_inertia", "f8", 3),
        ("gravity", "f8", 3),
        ("was", "f8", (4, 3)),  # its origin and axes at the start of the substep
        ("now", "f8", (4, 3)),
        ("travel", "f8", 3),  # m expected over the substep
        ("spin", "f8", 3),  # rad
        ("target", "f8", (2, 3)),  # where its centre and its turn would go unhindered
    ],
    align=True,
)


class Solids(NamedTuple):
    all: np.ndarray  # SOLID
    features: np.ndarray  # (f, 7) the two ends of a skeleton's edge, or a point twice; and the radius
    order: np.ndarray  # (rigid bodies,) int32, along the axis of the broad search
    spared: np.ndarray  # sorted int64 `pair_code`s of what a joint keeps from colliding
    polygons: np.ndarray  # (2, 8, 3) scratch


def _features(shape: Collider) -> tuple[np.ndarray, int]:
    """And how many are points."""
    points, radii, edges, _ = shape.core_features()
    ends = np.vstack([np.arange(len(points)).repeat(2).reshape(-1, 2), edges[edges[:, 0] != edges[:, 1]]])
    return np.column_stack([points[ends].reshape(-1, 6), radii[ends[:, 0]]]), len(points)


def solids_of(model: Model, spared: Sequence[int]) -> Solids:
    shapes = [*(rigid.shape for rigid in model.rigids), *model.colliders]
    solids, features, count = np.zeros(len(shapes) + 1, SOLID), [np.zeros((0, 7))], 0
    solids["shape"], solids["was"][:, 1:], solids["now"][:, 1:] = NO_FIELD, np.eye(3), np.eye(3)
    solids["row"] = [*model.solid_rows, -1]
    solids["key"][:-1] = [key_of(name) for name in model.solid_names]
    for solid, shape in zip(solids, shapes, strict=False):
        if shape.has_field:
            own, points = _features(shape)
            solid["shape"] = next(index for index, field in enumerate(FIELDS) if isinstance(shape, field))
            solid["features"] = count, count + points, count + len(own)
            solid["layers"], solid["mask"] = shape.bits
            solid["core"], solid["skin"], solid["depth"] = shape.core, shape.convex_radius, shape.depth
            solid["arm"] = np.linalg.norm(shape.core)
            solid["root_friction"], solid["restitution"] = shape.friction**0.5, shape.restitution
            features.append(own)
            count += len(own)
    for solid, rigid in zip(solids, model.rigids, strict=False):
        solid["is_rigid"], solid["per_root_inertia"] = True, rigid.shape.inertia**-0.5
        solid["gravity"] = model.gravity_of(rigid)
    order = np.arange(len(model.rigids), dtype=np.int32)
    return Solids(solids, np.vstack(features), order, np.array(sorted(spared), np.int64), np.zeros((2, 8, 3)))


def pair_code(rigid: int, other: int) -> int:
    """`other` is a later solid, or else a body, counted on from the last solid."""
    return rigid << 32 | other


@inlined
def meets(solids: Solids, index: int, other: Any, other_index: int) -> bool:
    rigid, code = solids.all[index], index << 32 | other_index
    at = np.searchsorted(solids.spared, code)
    spared = at < len(solids.spared) and solids.spared[at] == code
    return (rigid.layers & other.mask != 0) & (other.layers & rigid.mask != 0) & ~spared


@inlined
def times(a: Point, b: Point) -> Point:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def unit(a: Point) -> Point:
    return scaled(a, 1 / (length(a) + 1e-300))


@inlined
def outward(pose: Any, local: Point) -> Point:
    """A direction in the world's axes."""
    return along(along(scaled(point(pose, 1), local[0]), point(pose, 2), local[1]), point(pose, 3), local[2])


@inlined
def inward(pose: Any, direction: Point) -> Point:
    return dot(point(pose, 1), direction), dot(point(pose, 2), direction), dot(point(pose, 3), direction)


@inlined
def placed(pose: Any, local: Point) -> Point:
    return along(point(pose, 0), outward(pose, local), 1.0)


@inlined
def turned(a: Point, turn: Point) -> Point:
    """Rodrigues's formula."""
    angle = length(turn) + 1e-100
    sine, cosine, swept = np.sin(angle / 2) / angle, np.cos(angle / 2), cross(turn, a)
    return along(along(a, swept, 2 * sine * cosine), cross(turn, swept), 2 * sine * sine)


@inlined
def _read_pose(pose: Any, rows: Any, row: int) -> None:
    store(pose[0], point(rows, row))
    for axis in range(1, 4):
        store(pose[axis], minus(point(rows, row + axis), point(rows, row)))


@inlined
def _turn(solid: Any, x: Any) -> Point:
    """A rigid body's, in radians about the world's axes."""
    return outward(solid.was, times(point(x, solid.row + TURN), stored(solid.per_root_inertia)))


@scalar
def update_pose(solid: Any, x: Any) -> None:
    if solid.is_rigid:
        store(solid.now[0], point(x, solid.row))
        turn = _turn(solid, x)
        for axis in range(1, 4):
            store(solid.now[axis], turned(point(solid.was, axis), turn))


@inlined
def survey(solids: Any, x: Any, before: Any) -> None:
    """Note where each began the substep, and how it is moving."""
    for solid in solids[:-1]:
        _read_pose(solid.was, before, solid.row)
        store(solid.travel, minus(point(x, solid.row), point(before, solid.row)))
        if solid.is_rigid:
            store(solid.spin, _turn(solid, x))
            continue
        _read_pose(solid.now, x, solid.row)
        spin = 0.0, 0.0, 0.0
        for axis in range(1, 4):
            spin = along(spin, cross(point(solid.was, axis), point(solid.now, axis)), 0.5)
        store(solid.spin, spin)


@inlined
def add_solid(tie: Any, solid: Any, force: Point, torque: Point) -> None:
    """`force` and `torque` are what a unit of the tie's force puts on it."""
    if solid.is_rigid:
        add_row(tie, solid.row, force)
        add_row(tie, solid.row + TURN, times(inward(solid.was, torque), stored(solid.per_root_inertia)))
    else:
        tie.drift += dot(force, stored(solid.travel)) + dot(torque, stored(solid.spin))


@scalar
def predict_rigids(rigids: Any, x: Any, v: Any, before: Any, decay: float, h: float) -> None:
    for rigid in rigids:
        for row in range(rigid.row, rigid.row + TURN + 1):
            for column in range(4):
                before[row, column] = x[row, column]
        for index in range(2):
            row = rigid.row + TURN * index
            velocity = point(v, row)
            if x[row, 3] > 0:
                velocity = along(scaled(velocity, decay), stored(rigid.gravity), 0.0 if index else h)
            store(x[row], along(point(x, row), velocity, h))
            store(rigid.target[index], point(x, row))


@inlined
def take_turn(rigid: Any, x: Any, v: Any, h: float) -> None:
    """Move the axes by the turn row, and clear that."""
    update_pose(rigid, x)
    first = unit(point(rigid.now, 1))
    third = unit(cross(first, point(rigid.now, 2)))
    for index, axis in enumerate((first, cross(third, first), third)):
        store(x[rigid.row + 1 + index], along(point(x, rigid.row), axis, 1.0))
    # Euler's equations turn p = √I ω about I p/√det I, which keeps the energy. This is a midpoint step.
    row, per_root = rigid.row + TURN, stored(rigid.per_root_inertia)
    rate = h * per_root[0] * per_root[1] * per_root[2]
    rates = rate / per_root[0] ** 2, rate / per_root[1] ** 2, rate / per_root[2] ** 2
    halfway = turned(point(v, row), scaled(times(rates, point(v, row)), 0.5))
    store(v[row], turned(point(v, row), times(rates, halfway)))
    store(x[row], (0.0, 0.0, 0.0))
