"""Collision detection between deformable bodies and colliders: its storage, and the calls that run it."""

from collections.abc import Callable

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
from drapelab.solver.collision.bvh import build_bvh
from drapelab.solver.collision.ccd import ImpactZones
from drapelab.solver.collision.intersections import Exemptions, IntersectionTest
from drapelab.solver.collision.parts import PartTree, parts_of
from drapelab.solver.collision.proximity import Proximity
from drapelab.solver.collision.surface_properties import margins_of, surface_points
from drapelab.solver.collision.swept_boxes import SIDES
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import Crossings, State
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.program import Program

# The lists start with room for this many candidates and contacts for each primitive. A full list is enlarged,
# and its frame is run again.
FIRST_CAPACITY = 4.0, 0.4
# Only a mesh that has blown up has more candidates than the first number, plus the second for each primitive.
MAX_CANDIDATES = 500_000, 100
# The first lists allow for at most this many primitives, and for fewer in parts without self-collision.
_FIRST_PRIMITIVES = 100_000, 10_000
_REGROUP_FRAMES = 30  # The tree over the parts is rebuilt every so many frames.
_FEW_PARTS = 32  # With no more parts than this, any tree over them is fast enough.


class Detector:
    """The BVHs and the lists of candidates. It is only a cache: it lasts for as long as the meshes do."""

    def __init__(self, model: Model) -> None:
        rows, self.bvh = model.particle_count, build_bvh(model)
        counts, (most, most_apart) = np.diff(self.bvh.first_items), _FIRST_PRIMITIVES
        folding = sum(counts[index] for index, body in enumerate(model.bodies) if body.self_collision)
        primitives = min(len(self.bvh.items), most, most_apart + folding)
        self.candidate_capacity, self.contact_capacity = (16 + int(n * primitives) for n in FIRST_CAPACITY)
        self.status = BroadPhaseStatus.zeros(1)
        self.zones = ImpactZones(np.zeros(rows, np.int32), np.zeros((rows, 4)), np.zeros(rows, np.int32))
        origin, step, present, end = np.zeros((4, rows, 3))
        filter_pose = model.spread([body.filter_pose for body in model.bodies], (3,))
        scratch = np.zeros(rows), np.zeros(rows, bool), filter_pose, np.zeros(len(counts), bool)
        self.broad = BroadPhase(
            Candidate.zeros(2, 0), np.zeros(0), self.status, origin, step, present, end, *scratch
        )

    def start(self, model: Model, x: np.ndarray) -> None:
        """Empty the list of candidates, and take up the model's current thicknesses, friction and filters."""
        self.status[:] = 0
        if (capacity := self.candidate_capacity) != self.broad.lists.shape[1]:
            selection = np.zeros(capacity + 1, np.uint32)
            self.broad = self.broad._replace(lists=Candidate.zeros(2, capacity), selection=selection)
        points, tree = surface_points(model), PartTree.of(parts_of(model), x)
        boxes, exemptions = allocate((len(model.parts), SIDES)), Exemptions.of(Crossings(), len(points))
        self.surfaces = Surfaces(self.bvh, tree, boxes, exemptions, points, margins_of(points))
        self._proximity, self.broad.tracked[:] = Proximity.of(model, tree, points), False
        # A row in no primitive may go anywhere.
        self._slacks = np.full(len(points), np.finfo(float).max)
        self._slacks[self.bvh.items] = points["slack"][self.bvh.items]

    def exempt(self, crossings: Crossings) -> None:
        """Turn off contact at these crossings. Call it after `start`, and before any call is recorded."""
        self.surfaces = self.surfaces._replace(exemptions=Exemptions.of(crossings, len(self.surfaces.points)))

    def move_exemptions(self, crossings: Crossings) -> None:
        """Follow the crossings that `exempt` was given, between two frames. They may only become fewer."""
        self.surfaces.exemptions.assign(crossings)
        self.status["window"] = 0  # The broad phase starts again, since the test also overwrote its boxes.

    def begin_frame(self, state: State) -> None:
        if state.frame % _REGROUP_FRAMES == 0 and len(self.surfaces.tree.parts) > _FEW_PARTS:
            self.surfaces.tree.rebuild(state.x)

    def update_call(self, program: Program, state: State, h: float) -> tuple:
        """The kernel, and its arguments, that brings the candidates up to date with the positions."""
        search = program.bind(search_candidates, self.surfaces, self.broad)
        paths = state.x, state.before, state.v
        return update_candidates, self.broad, self._proximity, self._slacks, *paths, h, search

    def intersection_test(
        self, model: Model, frame_time: float, new_program: Callable[[], Program]
    ) -> IntersectionTest:
        surfaces = self.surfaces
        return IntersectionTest(model, self.bvh, surfaces.tree, surfaces.points, frame_time, new_program)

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
