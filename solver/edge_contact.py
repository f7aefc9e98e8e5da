"""Keeps a mesh's edges from cutting through a collider's sharp edges.

With vertex contact alone, a vertex just under a sharp edge is pulled into the side and locks there by
friction. Every method runs this one projection after each of its sweeps.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from drapelab.solver import contact
from drapelab.solver.algebra import TINY, ZERO, Real, Truth, Vec, combine, maximum, minimum, select
from drapelab.solver.elements import Spring
from drapelab.solver.lanes.memory import IndexTable, Rows, Table, allocate
from drapelab.solver.lanes.program import Program
from drapelab.solver.lanes.values import Index
from drapelab.solver.layout import ElementGroups
from drapelab.solver.model import Batch, Body, Model
from drapelab.solver.state import State

_BLUNT = 0.75  # radius, over a mesh's longest edge, of an edge that vertices slide round unaided


class EdgeContact:
    def __init__(self, model: Model, width: int) -> None:
        self._model, self._width = model, width
        self._groups: dict[Body, np.ndarray] = {}

    @cached_property
    def _longest(self) -> dict[Body, float]:
        spans = {body: np.diff(body.rest[body.edges], axis=1) for body in self._model.bodies}
        return {body: float(np.linalg.norm(span, axis=2).max()) for body, span in spans.items()}

    def _edges_of(self, body: Body) -> np.ndarray:
        if body not in self._groups:
            batch = Batch(Spring, (body.edges + body.first).astype(np.int32), np.ones(len(body.edges)), tuple)
            self._groups[body] = ElementGroups(batch, self._model, self._width).corners
        return self._groups[body]

    def record(self, program: Program, state: State, surface: np.ndarray, h: float, fps: float) -> Program:
        """The calls that end a sweep. Each frame of `program` first finds the edges that need them."""
        survey, lift = program.part(), program.part()
        for collider in (collider for collider in self._model.colliders if collider.has_edges):
            obstacle = contact.Obstacle.of(collider)
            for body, longest in self._longest.items():
                if collider.skin + body.material.thickness / 2 < _BLUNT * longest:
                    edges = self._edges_of(body)
                    near = allocate((len(edges), 1, self._width))
                    survey.add(_find_near_edges, obstacle, edges, near, state.x, state.v, surface, 1 / fps)
                    lift.add(_lift_edges, obstacle, edges, near, state.x, state.before, surface, h)
        program.open_with(survey)
        return lift


def _find_near_edges(
    obstacle: contact.Obstacle, edges: IndexTable, near: Table, x: Rows, v: Rows, surface: Rows, frame: Real
) -> None:
    """An edge that outruns this margin has only vertex contact until the next frame."""
    for group in edges.groups():
        rows = edges[group]
        first, second = (Vec.of(x[row]) for row in rows)
        middle = (first + second) * 0.5
        margin = (second - first).length() + Vec.of(v[rows[0]]).length() * frame
        gap = contact.touch(obstacle, middle, middle, surface[rows[0]], np.inf).gap
        near[group] = [select(gap < margin, 1.0, 0.0)]


def _lift_edges(
    obstacle: contact.Obstacle, edges: IndexTable, near: Table, x: Rows, before: Rows, surface: Rows, h: Real
) -> None:
    for group in edges.groups():
        with (wanted := near[group][0] > 0).if_any():
            _lift(obstacle, edges[group], wanted, x, before, surface, h)


def _lift(
    obstacle: contact.Obstacle,
    rows: Sequence[Sequence[Index]],
    wanted: Truth,
    x: Rows,
    before: Rows,
    surface: Rows,
    h: Real,
) -> None:
    particles, skin = [x[row] for row in rows], surface[rows[0]]
    ends, w = [Vec.of(particle) for particle in particles], [particle[3] for particle in particles]
    first, second = (contact.touch(obstacle, end, end, skin, np.inf) for end in ends)
    span = ends[1] - ends[0]
    descent, ascent = -(first.normal @ span), second.normal @ span
    # The edge is deepest where it passes from the tangent plane at one end to that at the other.
    along = (first.gap - second.gap + ascent) / maximum(descent + ascent, TINY)
    cuts = wanted & (descent > 0) & (ascent > 0) & (first.gap < along * descent)
    with cuts.if_any():
        along = minimum(maximum(along, 0.0), 1.0)
        weights = 1 - along, along
        point, earlier = combine(weights, ends), combine(weights, (Vec.of(before[row]) for row in rows))
        touch = contact.touch(obstacle, point, earlier, skin, h)
        normal = (first.normal * ascent + second.normal * descent).unit()  # at right angles to both edges
        moved = point - earlier
        touch = touch._replace(normal=normal, slip=moved - normal * (normal @ moved))
        correction = contact.project(touch, 0.0, ZERO)[0]
        # Beside a pin the free end would have to move without bound, so mobility has a floor.
        mobility = maximum(w[0] * weights[0] * weights[0] + w[1] * along * along, (w[0] + w[1]) / 8)
        impulse = correction * select(cuts, 1 / (mobility + TINY), 0.0)
        for row, end, wi, weight in zip(rows, ends, w, weights, strict=True):
            x[row] = *(end + impulse * (wi * weight)), wi
