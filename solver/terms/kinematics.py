"""Moves the colliders' rows of the state, and the pins that follow them or Python."""

from typing import Any

import numpy as np

from drapelab.solver.model.colliders import Span
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar

_MISPLACED = 1e-9  # m, and as much again for each metre from the origin


def _displacements(model: Model, leader: int, times: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    matrices = model.colliders[leader].displacements(times)
    matrices[:, :3, 3] += offsets
    return matrices


def place_colliders(model: Model, state: State) -> bool:
    """Put them where the settings and the clock say. Returns whether any was elsewhere."""
    misplaced = False
    for prop, collider, leader in zip(model.collider_rows, model.colliders, model.leaders, strict=True):
        if isinstance(collider, Span):
            continue
        (matrix,) = _displacements(model, leader, np.array([state.time]), state.offsets[leader])
        points = prop.points(collider) @ matrix[:3, :3].T + matrix[:3, 3]
        if not np.allclose(state.x[prop.rows, :3], points, rtol=_MISPLACED, atol=_MISPLACED):
            state.x[prop.rows, :3] = state.before[prop.rows, :3] = points
            misplaced = True
    if state.intersecting is None:
        ends, spots = model.span_ends().T
        state.x[ends, :3] = state.before[ends, :3] = state.x[spots, :3]
    return misplaced


class Rig:
    """For one recording. `rows` pairs each row that it drives with its mover, whose `steps` are (M − 1)."""

    def __init__(self, model: Model, state: State, substeps: int, h: float) -> None:
        self._model, self._state, self._h = model, state, h
        leaders = np.array([*model.leaders, -1])[model.carriers]
        leaders[state.x[:, 3] > 0] = -1  # a pin that has been undone
        leaders[state.steered] = leaders[model.span_ends()[:, 0]] = -1
        self._dragged = None
        if state.grab and model.is_collider(state.grab.particle):
            self._dragged = int(leaders[state.grab.particle])
        elif state.grab:
            leaders[state.grab.particle] = -1
        self.movers = [
            i for i, collider in enumerate(model.colliders) if collider.moves or i == self._dragged
        ]
        driven = np.isin(leaders, self.movers)
        state.v[((leaders >= 0) | state.pinned) & ~driven] = 0
        self.rows = np.column_stack([np.flatnonzero(driven), np.searchsorted(self.movers, leaders[driven])])
        self.steps, self._tick = np.zeros((substeps, len(self.movers), 3, 4)), np.zeros(1, np.int64)

    def record(self, program: Program) -> None:
        if self.movers:
            program.add(_drive, self.rows, self.steps, self._tick, self._state.x, self._state.v, 1 / self._h)
        if len(ends := self._model.span_ends()):
            program.add(_chase, ends, self._state.x, self._state.v, 1 / self._h)

    def plan_frame(self, drag: np.ndarray) -> None:
        """`drag` is how far the hand takes its collider in this frame, if it has one."""
        if not (self.movers or len(self._state.steered)):
            return
        state, shares = self._state, np.linspace(0, 1, len(self.steps) + 1)
        self._tick[0] = 0
        state.v[state.steered, :3] = (state.goals - state.x[state.steered, :3]) / (len(self.steps) * self._h)
        for slot, leader in enumerate(self.movers):
            offsets = state.offsets[leader] + np.outer(shares, drag * (leader == self._dragged))
            times = state.time + shares * len(self.steps) * self._h
            matrices = _displacements(self._model, leader, times, offsets)
            self.steps[:, slot] = (matrices[1:] @ np.linalg.inv(matrices[:-1]) - np.eye(4))[:, :3]
            state.offsets[leader] = offsets[-1]


@scalar
def _drive(rows: Any, steps: Any, tick: Any, x: Any, v: Any, per_h: float) -> None:
    """Give each row the velocity that takes it along its collider's next step."""
    for index in range(len(rows)):
        row, slot = rows[index, 0], rows[index, 1]
        for axis in range(3):
            travel = steps[tick[0], slot, axis, 3]
            for column in range(3):
                travel += steps[tick[0], slot, axis, column] * x[row, column]
            v[row, axis] = travel * per_h
    tick[0] += 1


@scalar
def _chase(ends: Any, x: Any, v: Any, per_h: float) -> None:
    """Send the ends of each span to where their vertices are heading."""
    for index in range(len(ends)):
        end, spot = ends[index, 0], ends[index, 1]
        for axis in range(3):
            v[end, axis] = v[spot, axis] + (x[spot, axis] - x[end, axis]) * per_h
