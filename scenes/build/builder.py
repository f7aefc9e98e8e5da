"""Turns a scene into the solver's model and its first state. Nothing here depends on the method."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from drapelab.scenes.build import elements
from drapelab.scenes.build.joints import joint_of
from drapelab.scenes.build.meshing import mesh_of, select
from drapelab.scenes.errors import EntryError, naming
from drapelab.scenes.mesh import topology
from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.schema.bodies import Cloth, Deformable, Soft
from drapelab.scenes.schema.sections import SceneData
from drapelab.solver.model.colliders import Guide
from drapelab.solver.model.model import Batch, DeformableBody, Model
from drapelab.solver.model.parameters import rotation_matrix
from drapelab.solver.model.rigid import RigidBody
from drapelab.solver.model.state import State
from drapelab.solver.terms.pressure import volume_of

# What `apply_settings` can change in a built model. All of a joint's keys can change.
LIVE_BODY_KEYS = (
    "material",
    "colour",
    "look",
    "test",
    "self_collision",
    "layers",
    "mask",
    "gravity",
    "inflate",
    "tear",
    "tethers",
)
LIVE_RIGID_KEYS = ("mass", "friction", "restitution", "colour", "visible", "layers", "mask", "gravity")
FIXED_COLLIDER_KEYS = (
    "shape",
    "vertices",
    "triangles",
    "follow",
    "between",
    "mesh",
    "up",
    "recentre",
    "scale",
)
_AIRLESS = 1e-9  # volume over the cube of the size, under which a closed mesh has no inside


@dataclass(frozen=True)
class Built:
    model: Model
    start: State
    meshes: dict[str, Mesh]  # of the deformable bodies


def build(data: SceneData, source: str, given: Mapping[str, Mesh] | None = None) -> Built:
    """`given` has meshes to use as they are, torn or whole."""
    bodies, pins, shapes = [], [], {}
    guides: dict[str, Guide] = {}
    for name, entry in data.bodies.items():
        with naming(source, name):
            shapes[name] = (given or {}).get(name) or mesh_of(entry)
            body, pinned = _body(name, entry, shapes[name], guides)
        bodies.append(body)
        pins.append(pinned)
    colliders = data.colliders | guides
    rigids = [RigidBody(name, shape) for name, shape in data.rigids.items()]
    model = Model(bodies, list(colliders.values()), data.world, list(colliders), rigids)
    built = Built(model, _start(data, model, model.spread(pins, kind=bool)), shapes)
    apply_settings(built, data, source)
    return built


def apply_settings(built: Built, data: SceneData, source: str) -> None:
    """Take up the live keys. If any is refused, nothing changes."""
    model, joints, parts = built.model, [], data.bodies | data.rigids | data.colliders
    for body in model.bodies:
        with naming(source, body.name):
            _check_inflatable(data.bodies[body.name], body, built.meshes[body.name])
    for name, joint in data.joints.items():
        with naming(source, name):
            joints.append(joint_of(name, joint, model, built.meshes, parts.get(joint.to or "")))
    model.world, model.joints = data.world, joints
    model.colliders = [*data.collider, *model.colliders[len(data.collider) :]]
    for body, entry in zip(model.bodies, data.bodies.values(), strict=True):
        body.material, body.self_collision, body.filter = entry.material, entry.self_collision, entry
        body.gravity, body.inflate = entry.gravity, getattr(entry, "inflate", None)
        if body.inflate and not body.closed:
            body.gravity = None  # the gas that lifted it has gone
        body.tethers = getattr(entry, "tethers", False)
    for rigid, shape in zip(model.rigids, data.rigid, strict=True):
        rigid.shape = shape


def _check_inflatable(entry: Deformable, body: DeformableBody, mesh: Mesh) -> None:
    if not getattr(entry, "inflate", None):
        return
    if (
        not topology.is_closed(mesh.roots[mesh.triangles])
        or abs(volume_of(body.rest, body.triangles)) < _AIRLESS * body.size**3
    ):
        raise EntryError(
            "inflate: the mesh does not enclose a volume; close it, with all its triangles facing one way, "
            'or use shape = "sphere"'
        )


def _batches(entry: Deformable, points: np.ndarray, cells: np.ndarray, pinned: np.ndarray) -> list[Batch]:
    match entry:
        case Cloth(is_spring_grid=True):
            return elements.spring_grid(points, entry.grid)
        case Cloth(model="springs"):
            return elements.spring_mesh(points, cells)
        case Cloth() if entry.material.is_woven:
            axes = rotation_matrix(entry.rotation).T[[1, 2] if entry.shape in ("sphere", "tube") else [2, 1]]
            return [elements.weave(points, cells, axes, entry.grain), elements.bending(points, cells, pinned)]
        case Cloth():
            skin = elements.membrane(points, cells, entry.model == "rubber")
            return [skin, elements.bending(points, cells, pinned)]
        case Soft():
            return (elements.spring_solid if entry.model == "springs" else elements.solid)(points, cells)
    return elements.rope(points, cells, pinned)


def _body(
    name: str, entry: Deformable, mesh: Mesh, guides: dict[str, Guide]
) -> tuple[DeformableBody, np.ndarray]:
    """And its pins. Each with keyframes adds a guide to follow."""
    points, cells = mesh.local @ rotation_matrix(entry.rotation).T + entry.position, mesh.cells
    pinned, added, whole = np.zeros(len(points), bool), np.zeros(len(points)), slice(mesh.whole_count)
    follows: dict[str, np.ndarray] = {}
    for index, pin in enumerate(entry.pins):
        chosen, leader = select(pin, mesh, points, f"pins[{index}]."), pin.follow
        pinned |= chosen
        if pin.keyframes:
            leader, centre = (
                f"{name}.pins[{index}]",
                tuple(points[whole][chosen[whole]].mean(axis=0).tolist()),
            )
            motion = {"position": centre, "keyframes": pin.keyframes, "repeat": pin.repeat}
            guides[leader] = Guide(shape="guide", layers=(), visible=False, **motion)  # type: ignore[arg-type]
        if leader:
            follows[leader] = np.union1d(follows.get(leader, []), np.flatnonzero(chosen)).astype(int)
    for index, weight in enumerate(entry.weights):
        added[whole] += weight.mass * select(weight, mesh, points, f"weights[{index}].")[whole]
    corners = cells.shape[1]
    share = np.bincount(
        cells.ravel(), np.repeat(mesh.fill * topology.measures(points, cells) / corners, corners)
    )
    batches = [batch for batch in _batches(entry, points, cells, pinned) if len(batch.corners)]
    for batch in batches:
        batch.size = batch.size * mesh.fill
    body = DeformableBody(
        name, entry.material, points, share, added, topology.edges(cells), batches, mesh.triangles, follows
    )
    body.closed = topology.is_closed(mesh.triangles)
    return body, pinned


def _start(data: SceneData, model: Model, pinned: np.ndarray) -> State:
    x, v = (model.spread([0.0] * len(model.bodies), (4,)) for _ in range(2))
    x[:, :3] = model.rest
    for body, entry in zip(model.bodies, data.bodies.values(), strict=True):
        arms = body.rest - np.average(body.rest, axis=0, weights=body.mass)
        x[body.rows, :3] += arms * (np.array(entry.squash) - 1)
        v[body.rows, :3] = entry.velocity + np.cross(entry.angular_velocity, arms * entry.squash)
    for rigid in model.rigids:
        v[rigid.first, :3] = rigid.shape.velocity
        rigid.set_spin(x, v, np.array(rigid.shape.angular_velocity))
    v[pinned] = 0
    return State(x, v, x.copy(), pinned, np.zeros((len(model.colliders), 3)))
