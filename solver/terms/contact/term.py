"""A model's contact: the storage, and the calls that every method makes."""

from dataclasses import dataclass

import numpy as np

from drapelab.solver.collision.broad_phase import refresh_pairs, search_pairs
from drapelab.solver.collision.ccd import guard_pairs
from drapelab.solver.collision.detector import Detector
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.contact import field_kernels
from drapelab.solver.terms.contact.fields import Obstacle
from drapelab.solver.terms.contact.pairs import (
    PARTING_SPEED,
    Softness,
    bounce_contacts,
    find_contacts,
    project_contacts,
)

_PROJECTED = Softness(forgiving=0.6, sharing=3.5, anchored=True)
_OUT_OF_REACH = -1e30  # m: the half thickness of a vertex that a collider does not meet


def _obstacles(model: Model, state: State) -> dict[int, Obstacle]:
    """By the index of their colliders."""
    shared = allocate(state.x.shape)
    shared[:, 0] = _OUT_OF_REACH
    for body in model.bodies:
        material = body.material
        shared[body.rows, :3] = material.thickness / 2, material.friction**0.5, material.restitution
    obstacles = {}
    for index, (prop, collider) in enumerate(zip(model.collider_rows, model.colliders, strict=True)):
        missed = [body for body in model.bodies if not body.filter.meets(collider)]
        surface = shared.copy() if missed else shared
        for body in missed:
            surface[body.rows, 0] = _OUT_OF_REACH
        if collider.has_field and len(missed) < len(model.bodies):
            obstacles[index] = Obstacle.of(collider, state.x[prop.rows], state.before[prop.rows], surface)
    return obstacles


@dataclass
class Contact:
    """For one recording. A method calls `find`, resolves the contacts in its own way, and calls the rest."""

    model: Model
    state: State
    h: float
    detector: Detector

    def __post_init__(self) -> None:
        self.obstacles = _obstacles(self.model, self.state)
        self.has_pairs = self.detector.load(self.state)
        rows = self.model.body_rows
        self._x, self._v, self._before = self.state.x[rows], self.state.v[rows], self.state.before[rows]
        self._slowest_bounce = self.model.slowest_bounce(self.h)
        self.bounces = any(body.material.restitution for body in self.model.bodies)
        self.bounces |= any(collider.restitution for collider in self.model.colliders)
        self._approach = allocate(self._v.shape) if self.bounces else self._v

    def _refreshing(self, program: Program) -> tuple[object, ...]:
        state, found = self.state, self.detector
        search = program.bind(search_pairs, found.surfaces, found.candidates)
        return found.candidates, found.surfaces.slacks, state.x, state.before, state.v, self.h, search

    def find(self, program: Program, softness: Softness) -> None:
        """List the pairs that touch on the way to the current positions."""
        if self.has_pairs:
            state, found = self.state, self.detector
            program.add(refresh_pairs, *self._refreshing(program), metered=True)
            given = found.surfaces.traits, found.candidates, found.contacts, state.x, state.before, state.v
            program.add(find_contacts, *given, self.h, self._slowest_bounce, softness, metered=True)

    def projections(self, program: Program) -> tuple[Program, Program]:
        """The contact pass of a substep's first sweep, and that of the later ones."""
        first, later = program.part(), program.part()
        totals = [allocate((len(self._x) // program.width, 4, program.width)) for _ in self.obstacles]

        def collide(part: Program, again: bool) -> None:
            for obstacle, total in zip(self.obstacles.values(), totals, strict=True):
                given = obstacle, total, self._x, self._before, self.h, float(again)
                part.add(field_kernels.collide, *given, metered=True)

        collide(first, again=False)  # first, so that pairs are sought where the vertices end up
        self.find(first, _PROJECTED)
        for part in (first, later):
            if self.has_pairs:
                part.add(project_contacts, *self.detector.listed, self.state.x, self.h, metered=True)
            if self.has_pairs or part is later:
                collide(part, again=True)
        return first, later

    def prevent_crossings(self, program: Program) -> None:
        """Just before the velocities are updated."""
        for index, obstacle in self.obstacles.items():
            depth = min(self.model.colliders[index].depth, *(body.spacing for body in self.model.bodies))
            program.add(field_kernels.sweep, obstacle, depth, self._x, self._before, metered=True)
        if self.has_pairs:
            state, found = self.state, self.detector
            given = found.surfaces.traits, found.candidates, found.zones, state.x, state.before
            refresh = program.bind(refresh_pairs, *self._refreshing(program))
            program.add(guard_pairs, *given, PARTING_SPEED * self.h, refresh, metered=True)
        if self.bounces:
            program.add(field_kernels.copy_rows, self._v, self._approach, metered=True)

    def bounce(self, program: Program) -> None:
        """Just after."""
        if self.bounces and self.has_pairs:
            program.add(bounce_contacts, *self.detector.listed, self.state.x, self.state.v, metered=True)
        for obstacle in self.obstacles.values() if self.bounces else ():
            given = obstacle, self._x, self._approach, self._v, self._slowest_bounce, 1 / self.h
            program.add(field_kernels.bounce, *given, metered=True)

    def _on_fields(self, program: Program) -> np.ndarray:
        touching = allocate((len(self._x) // program.width, 1, program.width))
        for obstacle in self.obstacles.values():
            program.add(field_kernels.find_touching, obstacle, self._x, touching)
        program.run()
        return np.flatnonzero(touching)

    def touching_rows(self, program: Program) -> np.ndarray:
        """`program` is an empty one to work with."""
        return np.append(self._on_fields(program), self.state.pairs["rows"].astype(int))

    def points(self, program: Program) -> np.ndarray:
        """(contacts, 3) where things touch now. `program` is an empty one to work with."""
        pairs = self.state.pairs[self.state.pairs["push"] > 0]
        # A collider's skeleton comes second or lies inside it, so take the point on whichever side is a body.
        sides = np.maximum(pairs["weights"] * np.where(pairs["rows"][:, :1] < len(self._x), 1, -1), 0)
        between = np.einsum("kc,kcx->kx", sides, self.state.x[pairs["rows"], :3])
        return np.concatenate([self._x[self._on_fields(program), :3], between])
