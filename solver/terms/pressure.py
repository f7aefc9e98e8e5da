"""A closed cloth's volume as a hard constraint (Müller et al. 2006, Section 4.4), with its missing ⅙."""

from typing import Any

import numpy as np

from drapelab.solver.collision.closest import along, cross, dot, minus, point, scaled, store
from drapelab.solver.model.model import DeformableBody, Model
from drapelab.solver.model.state import State
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import scalar

PUMP_RATE = 2.0  # volumes a second; reaching a new target in one substep would burst it
_LINEAR, _MOST_STEPS = 0.01, 4  # the share of the volume that one step corrects well
_PINNED = 1e9  # times its mass: a pin is then the pivot
_PRESSURE, _TARGET = range(2)


def volume_of(points: np.ndarray, triangles: np.ndarray) -> float:
    """m³; negative if the triangles face inwards."""
    return float(np.linalg.det((points - points[0])[triangles]).sum() / 6)


def gas_key(body: DeformableBody) -> str:
    return f"gas {body.name}"


def pressure_in(body: DeformableBody, state: State) -> float:
    """Pa above the outside, over the latest substep."""
    if not (body.is_balloon and gas_key(body) in state.history):
        return 0.0
    return float(state.history[gas_key(body)][_PRESSURE])


class Balloons:
    """For one recording."""

    def __init__(self, model: Model, state: State, h: float) -> None:
        self._state, self._h, self._skins = state, h, []
        for body in (body for body in model.bodies if body.is_balloon):
            volume = volume_of(body.rest, body.triangles)
            triangles = np.ascontiguousarray(body.triangles[:, :: 1 if volume > 0 else -1], np.uint32)
            gas = state.history.setdefault(gas_key(body), np.zeros(2))
            self._skins.append((body, abs(volume), (triangles, np.zeros((len(body.rest), 3)), gas)))
        self.loads = allocate(state.x.shape) if self._skins else None  # N on each row, for VBD
        self._noted = np.zeros((len(state.x) if self._skins else 0, 3))

    def aim(self, program: Program, warm: bool) -> None:
        """After the prediction. A `warm` pressure carries on from the substep before."""
        for body, volume, skin in self._skins:
            wanted, step = volume * (body.inflate or 1.0), PUMP_RATE * self._h
            program.add(_aim, skin, self._state.before[body.rows], wanted, volume, step, float(warm))

    def load(self, program: Program) -> None:
        for body, _, skin in self._skins:
            assert self.loads is not None
            program.add(_load, skin, self._state.x[body.rows], self.loads[body.rows])

    def note(self, program: Program) -> None:
        """Before a sweep of projections, for `untwist`."""
        for body, _, _ in self._skins:
            program.add(_copy, self._state.x[body.rows], self._noted[body.rows])

    def untwist(self, program: Program) -> None:
        """Take out the torque of a sweep. Its order has a handedness, which would spin a taut balloon up."""
        for body, _, _ in self._skins:
            program.add(_untwist, self._state.x[body.rows], self._noted[body.rows], body.mass)

    def project(self, program: Program) -> None:
        for body, _, skin in self._skins:
            program.add(_project, skin, self._state.x[body.rows], self._h)


@scalar
def _measure(skin: Any, x: Any) -> float:
    """The volume. Its gradients are left in the skin."""
    (triangles, gradients, _), volume = skin, 0.0
    for row in range(len(x)):
        store(gradients[row], (0.0, 0.0, 0.0))
    for index in range(len(triangles)):
        a, b, c = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        share = scaled(cross(minus(point(x, b), point(x, a)), minus(point(x, c), point(x, a))), 1 / 6)
        volume += dot(share, minus(point(x, a), point(x, 0)))
        for row in (a, b, c):
            store(gradients[row], along(point(gradients, row), share, 1.0))
    return volume


@scalar
def _aim(skin: Any, before: Any, wanted: float, at_rest: float, step: float, kept: float) -> None:
    gas, volume = skin[2], _measure(skin, before)
    most = step * max(volume, at_rest)
    gas[_TARGET], gas[_PRESSURE] = min(max(wanted, volume - most), volume + most), kept * gas[_PRESSURE]


@scalar
def _load(skin: Any, x: Any, loads: Any) -> None:
    _measure(skin, x)
    for row in range(len(x)):
        store(loads[row], scaled(point(skin[1], row), skin[2][_PRESSURE]))


@scalar
def _project(skin: Any, x: Any, h: float) -> None:
    """A large correction overshoots, since volume is cubic, so it is repeated."""
    _, gradients, gas = skin
    for _ in range(_MOST_STEPS):
        lacking, mobility = gas[_TARGET] - _measure(skin, x), 0.0
        for row in range(len(x)):
            mobility += x[row, 3] * dot(point(gradients, row), point(gradients, row))
        step = lacking / mobility if mobility > 0 else 0.0
        gas[_PRESSURE] += step / (h * h)
        for row in range(len(x)):
            store(x[row], along(point(x, row), point(gradients, row), step * x[row, 3]))
        if abs(lacking) < _LINEAR * gas[_TARGET]:
            return


@scalar
def _copy(x: Any, noted: Any) -> None:
    for row in range(len(x)):
        store(noted[row], point(x, row))


@scalar
def _untwist(x: Any, noted: Any, masses: Any) -> None:
    total, centre = 0.0, (0.0, 0.0, 0.0)
    for row in range(len(x)):
        mass = masses[row] * (1.0 if x[row, 3] > 0 else _PINNED)
        total, centre = total + mass, along(centre, point(noted, row), mass)
    centre = scaled(centre, 1 / total)
    torque = a = b = c = 0.0, 0.0, 0.0  # and the rows of the inertia
    for row in range(len(x)):
        mass, arm = masses[row] * (1.0 if x[row, 3] > 0 else _PINNED), minus(point(noted, row), centre)
        torque, spread = (
            along(torque, cross(arm, minus(point(x, row), point(noted, row))), mass),
            mass * dot(arm, arm),
        )
        a = along((a[0] + spread, a[1], a[2]), arm, -mass * arm[0])
        b = along((b[0], b[1] + spread, b[2]), arm, -mass * arm[1])
        c = along((c[0], c[1], c[2] + spread), arm, -mass * arm[2])
    turn = dot(cross(b, c), torque), dot(cross(c, a), torque), dot(cross(a, b), torque)
    per_determinant = 1 / (dot(a, cross(b, c)) + 1e-100)
    for row in range(len(x)):
        swing = cross(turn, minus(point(noted, row), centre))
        store(x[row], along(point(x, row), swing, -per_determinant * (x[row, 3] > 0)))
