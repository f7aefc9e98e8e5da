"""Collision detection between deformable bodies and colliders: its storage, and the calls that run it."""

import numpy as np

from drapelab.solver.collision.broad_phase import (
    CANDIDATES_FULL,
    CONTACTS_FULL,
    BroadPhase,
    BroadPhaseStatus,
    Candidate,
    Surfaces,
    search_candidates,
    update_candidates,
)
from drapelab.solver.collision.bvh import PAIR_KINDS, build_bvh, searches_for
from drapelab.solver.collision.ccd import ImpactZones
from drapelab.solver.collision.intersections import PartPairs, find_intersections
from drapelab.solver.collision.surface_properties import margins_of, surface_points, vertices_suffice
from drapelab.solver.model.bodies import DeformableBody
from drapelab.solver.model.colliders import Collider, Span
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program

# The lists start with room for this many candidates and contacts for each primitive. A full list is enlarged,
# and its frame is run again.
FIRST_CAPACITY = 4.0, 0.4
# Only a mesh that has blown up has more candidates than the first number, plus the second for each primitive.
MAX_CANDIDATES = 500_000, 100


def _meets_features(body: DeformableBody, collider: Collider) -> bool:
    is_its_own_span = isinstance(collider, Span) and any(end.body == body.name for end in collider.between)
    half = body.material.thickness / 2
    only_vertices = collider.convex_radius > 0 and vertices_suffice(
        collider.convex_radius, body.longest_edge, half, half
    )
    return body.filter.meets(collider) and not is_its_own_span and not only_vertices


def colliding_parts(model: Model) -> np.ndarray:
    """(m, 2) the parts to search for pairs: a body, with itself, a later body or a collider's features."""
    bodies, found = model.bodies, []
    for first, body in enumerate(bodies):
        wanted = [
            body.self_collision,
            *(body.filter.meets(other.filter) for other in bodies[first + 1 :]),
            *(_meets_features(body, collider) for collider in model.colliders),
        ]
        found += [
            (first, at) for at, meets in enumerate(wanted, first) if meets and len(model.parts[at].edges)
        ]
    return np.array(found, np.int32).reshape(-1, 2)


class Detector:
    """The BVHs and the lists of candidates. It is only a cache: it lasts for as long as the meshes do."""

    def __init__(self, model: Model) -> None:
        rows, self.bvh = model.particle_count, build_bvh(model)
        primitives = min(len(self.bvh.items), 100_000)
        self.candidate_capacity, self.contact_capacity = (16 + int(n * primitives) for n in FIRST_CAPACITY)
        self.status = BroadPhaseStatus.zeros(1)
        self.zones = ImpactZones(np.zeros(rows, np.int32), np.zeros((rows, 4)), np.zeros(rows, np.int32))
        origin, step, present, end = np.zeros((4, rows, 3))
        filter_pose = model.spread([body.filter_pose for body in model.bodies], (3,))
        scratch = np.zeros(rows), np.zeros(rows, bool), filter_pose
        self.broad = BroadPhase(
            Candidate.zeros(2, 0), np.zeros(0), self.status, origin, step, present, end, *scratch
        )

    def start(self, model: Model, part_pairs: np.ndarray) -> None:
        """Empty the list of candidates, and take up the model's current thicknesses and friction."""
        self.status[:] = 0
        if (capacity := self.candidate_capacity) != self.broad.lists.shape[1]:
            selection = np.zeros(capacity + 1, np.uint32)
            self.broad = self.broad._replace(lists=Candidate.zeros(2, capacity), selection=selection)
        points, items = surface_points(model), self.bvh.items
        self.surfaces = Surfaces(
            self.bvh, searches_for(self.bvh, part_pairs, PAIR_KINDS), points, margins_of(points)
        )
        self._slacks = np.full(model.particle_count, np.inf)  # A row in no primitive may go anywhere.
        self._slacks[items] = points["slack"][items]

    def update_call(self, program: Program, state: State, h: float) -> tuple:
        """The kernel, and its arguments, that brings the candidates up to date with the positions."""
        search = program.bind(search_candidates, self.surfaces, self.broad)
        return update_candidates, self.broad, self._slacks, state.x, state.before, state.v, h, search

    def intersections(
        self, model: Model, part_pairs: np.ndarray, x: np.ndarray, program: Program
    ) -> PartPairs:
        """Those of `part_pairs` (m, 2) that intersect at `x`."""
        self.status["window"] = 0  # The search overwrites the boxes, so the broad phase must start again.
        return find_intersections(model, self.bvh, part_pairs, x, program)

    @property
    def fault(self) -> int:
        return int(self.status["fault"][0])

    def grow(self) -> bool:
        """Enlarge the list that was full, from the next `start` on. Returns False if that would not help."""
        if self.fault == CANDIDATES_FULL:
            can_grow = self.candidate_capacity < MAX_CANDIDATES[0] + MAX_CANDIDATES[1] * len(self.bvh.items)
            self.candidate_capacity *= 4 if can_grow else 1
            return can_grow
        self.contact_capacity *= 4 if self.fault == CONTACTS_FULL else 1
        return self.fault == CONTACTS_FULL
