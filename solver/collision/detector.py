"""Storage for the pairs of a model, which grows as needed, and the check for parts that already cross."""

import numpy as np

from drapelab.solver.collision.broad_phase import (
    CANDIDATE,
    CANDIDATES_FULL,
    CONTACTS_FULL,
    TALLY,
    Candidates,
    Surfaces,
)
from drapelab.solver.collision.bvh import EDGES, PAIRS, TRIANGLES, Trees, grow_trees, searches_for
from drapelab.solver.collision.ccd import Zones
from drapelab.solver.collision.intersections import find_tangles
from drapelab.solver.collision.narrow_phase import LEAF
from drapelab.solver.collision.surface_properties import margins_of, traits_of
from drapelab.solver.model.colliders import Collider, Span
from drapelab.solver.model.model import DeformableBody, Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.contact.fields import Placed
from drapelab.solver.terms.contact.pairs import CONTACT, Contacts

FIRST_ROOM = 4.0, 0.4  # candidates and contacts for each primitive; running out costs a repeated frame
MOST_PAIRS = 500_000, 100  # and so many more for each primitive. Only a mesh that has blown up has more.
_TOUCHING = 1e-9  # share of the spacing at which a pair has no sides
_HAIR = 1e-6  # share of the scene's size by which bodies that start exactly in touch are parted


def _is_blunt(collider: Collider, body: DeformableBody) -> bool:
    """Whether a collider is too round to rise through the body's thickness between three vertices."""
    half, edge = body.material.thickness / 2, body.longest_edge
    return collider.convex_radius > 0.75 * edge and edge**2 / (6 * (collider.convex_radius + half)) < half


def _meets(body: DeformableBody, collider: Collider) -> bool:
    carries = isinstance(collider, Span) and any(spot.body == body.name for spot in collider.between)
    return body.filter.meets(collider) and not carries and not _is_blunt(collider, body)


def meetings_of(model: Model) -> np.ndarray:
    """(m, 2) the parts whose pairs are sought: a body, and itself, a later body or a collider's skeleton."""
    bodies, found = model.bodies, []
    for first, body in enumerate(bodies):
        wanted = [
            *(
                body.self_collision if other is body else body.filter.meets(other.filter)
                for other in bodies[first:]
            ),
            *(_meets(body, collider) for collider in model.colliders),
        ]
        found += [
            (first, at) for at, meets in enumerate(wanted, first) if meets and len(model.parts[at].edges)
        ]
    return np.array(found, np.int32).reshape(-1, 2)


def _lists(capacity: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((2, capacity), CANDIDATE), np.zeros(capacity + 1, np.uint32)


class Detector:
    def __init__(self, model: Model, seeks_pairs: bool = True) -> None:
        self._model, self._seeks_pairs = model, seeks_pairs
        self._trees: Trees | None = None
        self.tally = np.zeros(1, TALLY)

    def _allocate(self, primitives: int) -> None:
        rows = self._model.particle_count
        candidates, contacts = (16 + int(room * min(primitives, 100_000)) for room in FIRST_ROOM)
        paths = *np.zeros((4, rows, 3)), np.zeros(rows), self._model.rest, np.zeros(rows, bool)
        self.candidates = Candidates(*_lists(candidates), self.tally, *paths)
        self.zones = Zones(np.zeros(rows, np.int32), np.zeros((rows, 4)), np.zeros(rows, np.int32))
        self._make_room(contacts)

    def _make_room(self, contacts: int) -> None:
        rows = self._model.particle_count
        links = np.zeros(rows, np.int32), np.zeros(contacts, np.int32)
        lanes = np.zeros((LEAF, 4), np.int32), np.zeros((8, LEAF))
        self.contacts = Contacts(
            np.zeros(contacts, CONTACT), np.zeros(contacts, CONTACT), *links, np.zeros(rows), *lanes
        )

    @property
    def listed(self) -> tuple[np.ndarray, np.ndarray]:
        """The contacts and the tally, as kernels take them."""
        return self.contacts.now, self.tally

    def load(self, state: State) -> bool:
        """Take up the model's current settings and a state. Returns whether any parts can meet."""
        model, self.meetings = self._model, meetings_of(self._model)[: None if self._seeks_pairs else 0]
        self.tally[:] = 0
        if not len(self.meetings):
            return False
        if self._trees is None:
            self._trees = grow_trees(model)
            self._allocate(len(self._trees.items))
        apart = [tuple(meeting) not in (state.intersecting or ()) for meeting in self.meetings.tolist()]
        traits, slacks = traits_of(model), np.full(model.particle_count, np.inf)
        slacks[self._trees.items] = traits["slack"][self._trees.items]
        searches = searches_for(self._trees, self.meetings[apart], PAIRS)
        self.surfaces = Surfaces(self._trees, searches, traits, margins_of(traits), slacks)
        if len(state.pairs) > len(self.contacts.now):
            self._make_room(2 * len(state.pairs))
        self.contacts.now[: len(state.pairs)], self.tally["contacts"] = state.pairs, len(state.pairs)
        return True

    def save(self, state: State) -> None:
        """After a frame."""
        count = self.tally["contacts"][0]
        state.pairs = self.contacts.now[:count].copy() if count else np.zeros(0, CONTACT)

    @property
    def fault(self) -> int:
        return int(self.tally["fault"][0])

    def grow(self) -> bool:
        """After a fault: whether there is now more room, so that the frame can be tried again."""
        limit = MOST_PAIRS[0] + MOST_PAIRS[1] * len(self.surfaces.trees.items)
        capacity = self.candidates.pairs.shape[1]
        if self.fault == CANDIDATES_FULL and capacity < limit:
            self.candidates = Candidates(*_lists(4 * capacity), *self.candidates[2:])
        elif self.fault == CONTACTS_FULL:
            self._make_room(4 * len(self.contacts.now))
        else:
            return False
        return True

    def _crossing(self, program: Program, x: np.ndarray, meetings: np.ndarray) -> set[tuple[int, int]]:
        bodies, trees, crossed = self._model.bodies, self.surfaces.trees, np.zeros(len(meetings), bool)
        searches = searches_for(trees, meetings, (*PAIRS, (EDGES, TRIANGLES)))
        touching = _TOUCHING * min(body.spacing for body in bodies)
        search = program.part()
        rows = x[:, :3].copy(), np.full(len(x), touching), np.ones(len(x), bool)
        search.add(find_tangles, trees, searches, *rows, touching, crossed)
        search.run()
        self.tally["window"] = 0  # the boxes have been written over
        for index, (first, second) in enumerate(meetings.tolist()):
            # A skeleton would trap the vertices that a distance field is pushing out.
            if second >= len(bodies) and (collider := self._model.colliders[second - len(bodies)]).has_field:
                free = x[bodies[first].rows][x[bodies[first].rows, 3] > 0]
                placed = Placed.at(collider, x[self._model.parts[second].rows])
                crossed[index] |= np.any(placed.gap(Vec.of(free), (0.0,))[0] < -_HAIR * bodies[first].spacing)
        return {(first, second) for first, second in meetings[crossed].tolist()}

    def examine(self, program: Program, state: State) -> set[tuple[int, int]]:
        """The parts that cross. They have no contact with each other until they are found apart."""
        meetings = self.meetings
        if state.intersecting is not None:
            meetings = meetings[[tuple(meeting) in state.intersecting for meeting in meetings.tolist()]]
        if not len(meetings):
            return set()
        tangled = self._crossing(program, state.x, meetings)
        if tangled and state.intersecting is None:
            parted = self._parted(state.x)
            if (fewer := self._crossing(program, parted, meetings)) < tangled:
                state.x[:], tangled = parted, fewer
        return tangled

    def remark(self, state: State) -> str:
        """Names the parts that cross, except for those that a distance field is already parting."""
        bodies, colliders = self._model.bodies, self._model.colliders
        names = [
            *(body.name for body in bodies),
            *(collider.name or f"the {collider.shape} collider" for collider in colliders),
        ]
        crossings = [
            f"{names[first]} crosses {'itself' if first == second else names[second]}"
            for first, second in sorted(state.intersecting or ())
            if second < len(bodies) or not colliders[second - len(bodies)].has_field
        ]
        if not crossings:
            return ""
        listed = ", ".join(crossings[:3]) + (", and more" if len(crossings) > 3 else "")
        return f"Contact is off where parts began crossed, until they are apart: {listed}."

    def _parted(self, x: np.ndarray) -> np.ndarray:
        """With each body a hair higher and further from the rest, which gives a touching pair its sides."""
        parted, bodies = x.copy(), self._model.bodies
        centres = np.array([x[body.rows, :3].mean(axis=0) for body in bodies])
        size = np.ptp(np.concatenate([x[body.rows, :3] for body in bodies]), axis=0).max()
        for body, arm in zip(bodies, centres - centres.mean(axis=0), strict=True):
            parted[body.rows, :3] += _HAIR * (arm + np.array([0, 2 * size, 0])) * (x[body.rows, 3:] > 0)
        return parted
