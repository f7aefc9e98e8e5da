"""Moves what no force moves: the colliders, the pins that follow them, and the pins that Python steers."""

import numpy as np

from drapelab.solver.model.colliders import Span
from drapelab.solver.model.model import Model
from drapelab.solver.model.rigid import rotation_between
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar
from drapelab.solver.terms.base import Term, TermContext
from drapelab.solver.terms.grab import collider_drag

_MISPLACED = 1e-9  # The tolerance on a collider's pose, m, and as much again for each metre from the origin.


def _transforms(
    model: Model, state: State, leader: int, times: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """(k, 4, 4) from a collider's start pose to its pose at each time, with what the user has dragged it."""
    matrices = model.colliders[leader].displacements(times, state.turns.get(model.collider_names[leader]))
    matrices[:, :3, 3] += offsets
    return matrices


def keep_poses(old: Model, new: Model, state: State) -> None:
    """Let each collider whose velocity or spin has changed go on from where it is, rather than jump."""
    for index, (name, was, now) in enumerate(
        zip(new.collider_names, old.colliders, new.colliders, strict=True)
    ):
        state.offsets[index] += np.subtract(was.velocity, now.velocity) * state.time
        if was.angular_velocity != now.angular_velocity:
            turn = now.spun(state.time).T @ was.spun(state.time) @ state.turns.get(name, np.eye(3))
            state.turns = {**state.turns, name: turn}


def place_colliders(model: Model, state: State) -> None:
    """Put the colliders where their settings and the clock say.

    If one jumps, intersections are sought again.
    """
    if state.intersecting is None:
        ends, vertices = model.span_ends().T
        state.x[ends, :3] = state.before[ends, :3] = state.x[vertices, :3]
    for own, collider, leader in zip(model.collider_rows, model.colliders, model.leaders, strict=True):
        if isinstance(collider, Span):
            continue
        (matrix,) = _transforms(model, state, leader, np.array([state.time]), state.offsets[leader])
        points = own.start(collider) @ matrix[:3, :3].T + matrix[:3, 3]
        if not (np.abs(state.x[own.rows, :3] - points) <= _MISPLACED * (1 + np.abs(points))).all():
            state.x[own.rows, :3] = state.before[own.rows, :3] = points
            state.intersecting = None


class KinematicDriver(Term):
    """Sets the velocities of the kinematic rows, so that the prediction takes them along their paths."""

    def __init__(self, context: TermContext) -> None:
        super().__init__(context)
        model, state = self.model, self.state
        leaders = np.array([*model.leaders, -1])[model.carriers]
        leaders[state.x[:, 3] > 0] = -1  # A pin that has been freed no longer follows its collider.
        leaders[state.steered] = leaders[model.span_ends()[:, 0]] = -1
        is_still, self._dragged = (leaders >= 0) | state.pinned, None
        if state.grab and model.is_collider(state.grab.particle):
            self._dragged = int(leaders[state.grab.particle])
        elif state.grab:
            leaders[state.grab.particle], is_still[state.grab.particle] = -1, False
        # The colliders that move by themselves or are being dragged.
        self.movers = [
            index for index, each in enumerate(model.colliders) if each.moves or index == self._dragged
        ]
        is_driven = np.isin(leaders, self.movers)
        self._still = np.flatnonzero(is_still & ~is_driven)
        # (k, 2) each driven row, and the index of its mover in `movers`.
        self.rows = np.column_stack(
            [np.flatnonzero(is_driven), np.searchsorted(self.movers, leaders[is_driven])]
        )
        # For each substep of the frame and each mover, its affine transform less the identity.
        self.steps = np.zeros((context.budget.substeps, len(self.movers), 3, 4))
        self._substep = np.zeros(1, np.int64)

    def begin_frame(self) -> None:
        state, count = self.state, len(self.steps)
        state.v[self._still] = self._substep[0] = 0
        if len(state.steered):
            state.v[state.steered, :3] = (state.goals - state.x[state.steered, :3]) / (count * self.h)
        for row, axes in state.goal_axes.items():
            rigid = self.model.rigid_at(row)
            assert rigid
            rigid.set_spin(state.x, state.v, rotation_between(rigid.axes(state.x), axes) / (count * self.h))
        for slot, leader in enumerate(self.movers):
            shares = np.linspace(0, 1, count + 1)
            offsets = np.tile(state.offsets[leader], (count + 1, 1))
            if state.grab and leader == self._dragged:
                offsets += np.outer(shares, collider_drag(self.model, state.x, state.grab))
            matrices = _transforms(self.model, state, leader, state.time + shares * count * self.h, offsets)
            self.steps[:, slot] = (matrices[1:] @ np.linalg.inv(matrices[:-1]) - np.eye(4))[:, :3]
            state.offsets[leader] = offsets[-1]

    def begin(self, program: Program) -> None:
        x, v = self.state.x, self.state.v
        if self.movers:
            program.add(_drive, self.rows, self.steps, self._substep, x, v, 1 / self.h)
        if len(ends := self.model.span_ends()):
            program.add(_follow_vertices, ends, x, v, 1 / self.h)


@scalar
def _drive(
    rows: np.ndarray, steps: np.ndarray, substep: np.ndarray, x: np.ndarray, v: np.ndarray, per_h: float
) -> None:
    """Give each row the velocity that takes it through its collider's next step."""
    for index in range(len(rows)):
        row, slot = rows[index, 0], rows[index, 1]
        for axis in range(3):
            travel = steps[substep[0], slot, axis, 3]
            for column in range(3):
                travel += steps[substep[0], slot, axis, column] * x[row, column]
            v[row, axis] = travel * per_h
    substep[0] += 1


@scalar
def _follow_vertices(ends: np.ndarray, x: np.ndarray, v: np.ndarray, per_h: float) -> None:
    """Send each end of a span to where its vertex is heading."""
    for index in range(len(ends)):
        end, vertex = ends[index, 0], ends[index, 1]
        for axis in range(3):
            v[end, axis] = v[vertex, axis] + (x[vertex, axis] - x[end, axis]) * per_h
