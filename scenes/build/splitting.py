"""Derives a torn cloth from the whole one, whose elements keep their order, their sizes and their rest data.

The result depends only on the whole cloth and the torn mesh, and not on the tears that led to that mesh.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from drapelab.scenes.build.elements import hinge_sizes
from drapelab.scenes.mesh import topology
from drapelab.scenes.mesh.mesh import Mesh
from drapelab.solver.elements import Hinge, Membrane, Rubber, Weave
from drapelab.solver.model.bodies import Batch, DeformableBody, Lineage


class _Stencils(NamedTuple):
    """The whole cloth's edges and hinges as triangle corners, whose numbers no tear changes."""

    edges: np.ndarray  # (E, 2) each edge in its first triangle
    hinges: np.ndarray  # (H, 4)
    hinge_edges: np.ndarray  # (H,) each hinge's index in `edges`
    twins: np.ndarray  # (H, 2) that edge in the hinge's second triangle


def _stencils(triangles: np.ndarray) -> _Stencils | None:
    """Returns None for a mesh that a tear could give new hinges, such as one with a non-manifold edge."""
    corners, vertices = np.arange(triangles.size).reshape(-1, 3), triangles.ravel()
    sides, opposite = topology.half_edges(corners), corners[:, [2, 0, 1]].ravel()
    keys = topology.edge_keys(vertices[sides])
    order = np.argsort(keys, kind="stable")
    is_first = np.diff(keys[order], prepend=-1) != 0
    later = np.flatnonzero(~is_first)
    first, second = order[later - 1], order[later]
    if not is_first[later - 1].all() or (vertices[opposite[first]] == vertices[opposite[second]]).any():
        return None
    hinges = np.column_stack([sides[first], opposite[first], opposite[second]])
    return _Stencils(sides[order[is_first]], hinges, is_first.cumsum()[later] - 1, sides[second])


def _stencils_of(body: DeformableBody) -> _Stencils | None:
    whole = body.lineage.whole if body.lineage else body
    if not all(issubclass(batch.kind, (Membrane, Rubber, Weave, Hinge)) for batch in whole.batches):
        return None
    return body.memo.get("stencils", lambda: _stencils(whole.triangles))


def can_split(body: DeformableBody, mesh: Mesh) -> bool:
    """Whether the tears in its mesh leave a body's elements as they were, but for the hinges that break."""
    is_built_on_torn_mesh = not body.lineage and len(body.start) > mesh.original_count
    return not is_built_on_torn_mesh and _stencils_of(body) is not None


def _hinges(whole: Batch, hinges: np.ndarray, kept: np.ndarray, start: np.ndarray, first: int) -> Batch:
    return replace(
        whole,
        corners=hinges + first,
        shape=whole.shape._replace(corners=whole.shape.corners.take(kept, axis=0)),
        size=whole.size[kept],
        size_with_pins=partial(hinge_sizes, start, hinges),
        whole=whole,
        kept=kept,
    )


def split(body: DeformableBody, mesh: Mesh) -> DeformableBody:
    """A body that `can_split`, on a mesh that is torn further. The copies of a pin are pinned too."""
    whole, stencils = body.lineage.whole if body.lineage else body, _stencils_of(body)
    assert stencils is not None
    assert whole.clamps is not None
    origins, vertices = mesh.original_indices, mesh.cells.ravel()
    start, corners = whole.start.take(origins, axis=0), vertices.astype(np.int32)

    keys, twins = (topology.edge_keys(vertices.take(ends)) for ends in (stencils.edges, stencils.twins))
    is_broken = keys[stencils.hinge_edges] != twins
    edge_origins = np.concatenate([np.arange(len(keys)), stencils.hinge_edges[is_broken]])
    keys = np.concatenate([keys, twins[is_broken]])
    edges, order = np.column_stack([keys >> 32, keys & 0xFFFFFFFF]), np.argsort(keys, kind="stable")

    faces, *bending = whole.batches
    batches = [replace(faces, corners=corners.reshape(-1, 3) + body.first, whole=faces)]
    if len(kept := np.flatnonzero(~is_broken)):
        hinges = corners.take(stencils.hinges.take(kept, axis=0))
        batches.append(_hinges(bending[0], hinges, kept, start, body.first))

    def leading(pins: np.ndarray) -> np.ndarray:
        is_led = np.zeros(len(whole.start), bool)
        is_led[pins] = True
        return np.flatnonzero(is_led[origins])

    is_closed = whole.closed and not is_broken.any()
    return replace(
        body,
        batches=tuple(batches),
        edges=edges.take(order, axis=0),
        triangles=mesh.triangles,
        rest_lengths=whole.rest_lengths[edge_origins[order]],
        rest_volume=whole.rest_volume if is_closed else 0.0,
        start=start,
        filter_pose=start if whole.filter_pose is whole.start else whole.filter_pose[origins],
        share=np.bincount(vertices, np.repeat(faces.size / 3, 3)),
        added_mass=np.concatenate([whole.added_mass, np.zeros(len(mesh.parents))]),
        clamps=whole.clamps[origins],
        closed=is_closed,
        follows={name: leading(pins) for name, pins in whole.follows.items()},
        lineage=Lineage(whole, origins, edges, edge_origins),
    )
