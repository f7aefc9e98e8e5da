"""Anderson acceleration of VBD's sweeps (Peng et al. 2018), kept only where it lowers the energy.

With g one sweep and r = g(x) − x, it takes θ = argmin |r − Δr θ| over the last few differences, and goes on
from g(x) − Δg θ. Vertices in contact keep their sweep, since the energy leaves contact out.
"""

from typing import Any, NamedTuple

import numpy as np

from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.layout import VertexGroups
from drapelab.solver.methods.newton.elastic import add_energy, elements_of
from drapelab.solver.methods.vbd.kernels import Vertices
from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.memory import Table, allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar
from drapelab.solver.terms.rigid.dense import LARGEST, eliminate, substitute

WINDOW = 5  # differences
_RIDGE = 1e-10  # keeps the least squares solvable when the differences are dependent


class _History(NamedTuple):
    latest: np.ndarray  # (3, 3n) where the sweep began, g, and r
    differences: np.ndarray  # (2, WINDOW, 3n) Δg and Δr, in a ring
    stored: np.ndarray  # (1,) int64 of differences since it was cleared
    system: np.ndarray


class Anderson:
    """For one recording."""

    def __init__(self, model: Model, step: Substep, groups: VertexGroups, lanes: Vertices, program: Program):
        state, size = step.state, 3 * model.body_rows.stop
        self._x, self._period = state.x[model.body_rows], step.options.anderson_period
        arrays = np.zeros((3, size)), np.zeros((2, WINDOW, size)), np.zeros(1, np.int64)
        self._history = _History(*arrays, np.zeros((LARGEST, LARGEST + 1)))
        energies = allocate((2, 1, program.width))
        batches = [elements_of(*each, model, step.budget.h, program.width) for each in model.stiff_batches()]
        self._trial = trial = program.part()
        for index, total in enumerate((energies[:1], energies[1:])):
            if index:
                trial.add(_mix, self._history, self._x, groups.place, lanes.touched)
            trial.add(_begin_energy, lanes, step.balloons.loads, total)
            for elements in batches:
                trial.add(add_energy, elements, state.x, state.before, total)
        trial.add(_judge, self._history, self._x, energies)

    def before_sweep(self, program: Program) -> None:
        program.add(_note, self._history.latest[0], self._x)

    def after_sweep(self, program: Program, iteration: int) -> None:
        """Not after the last, so that a substep ends with its contacts solved."""
        program.add(_remember, self._history, self._x, iteration)
        if iteration and iteration % self._period == 0:
            program.extend(self._trial)


def _begin_energy(vertices: Vertices, loads: Any, total: Table) -> None:
    """Inertia's, less the work of any pressure."""
    first = total.trace.index(0)
    total[first] = [0.0]
    for group in vertices.rows.groups():
        *target, weight = vertices.inertia[group]
        offset = vertices.position(group) - Vec(*target)
        energy = 0.5 * weight * (offset @ offset)
        if loads is not None:
            energy = energy - Vec.of(loads[vertices.rows[group][0]]) @ offset
        total[first] = [total[first][0] + energy]


@scalar
def _note(flat: Any, x: Any) -> None:
    for at in range(len(flat)):
        flat[at] = x[at // 3, at % 3]


@scalar
def _remember(history: _History, x: Any, iteration: int) -> None:
    latest, differences, slot = history.latest, history.differences, history.stored[0] % WINDOW
    for at in range(latest.shape[1]):
        swept = x[at // 3, at % 3]
        residual = swept - latest[0, at]
        differences[0, slot, at], differences[1, slot, at] = swept - latest[1, at], residual - latest[2, at]
        latest[1, at], latest[2, at] = swept, residual
    history.stored[0] = history.stored[0] + 1 if iteration else 0


@scalar
def _mix(history: _History, x: Any, places: Any, touched: Any) -> None:
    system, size, width = history.system, min(history.stored[0], WINDOW), touched.shape[2]
    for row in range(size):
        for column in range(row, size + 1):
            other, product = history.differences[1, column] if column < size else history.latest[2], 0.0
            for at in range(len(other)):
                product += history.differences[1, row, at] * other[at]
            system[row, column if column < size else LARGEST] = product
        system[row, row] = system[row, row] * (1 + _RIDGE) + 1e-300
    eliminate(system, size, size)
    substitute(system, size, size)
    for row in range(len(x)):
        if x[row, 3] > 0 and touched[places[row] // width, 0, places[row] % width] == 0:
            for slot in range(size):
                for axis in range(3):
                    x[row, axis] -= system[slot, LARGEST] * history.differences[0, slot, 3 * row + axis]


@scalar
def _judge(history: _History, x: Any, energies: Any) -> None:
    rise = 0.0
    for lane in range(energies.shape[2]):
        rise += energies[1, 0, lane] - energies[0, 0, lane]
    if not rise < 0:  # or NaN
        history.stored[0] = 0
        for at in range(history.latest.shape[1]):
            x[at // 3, at % 3] = history.latest[1, at]
