"""Drag and lift from the wind, applied to the velocities before each substep."""

from typing import Any

import numpy as np

from drapelab.solver.collision.closest import Point, along, cross, dot, length, minus, point, scaled, store
from drapelab.solver.model.model import Air, DeformableBody, Model
from drapelab.solver.model.rigid import TURN
from drapelab.solver.model.rigid_shapes import RigidSphere
from drapelab.solver.model.state import State
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.scalar import inlined, scalar

PLATE_DRAG, PLATE_LIFT, SKIN_DRAG, ROPE_DRAG = 1.2, 0.9, 0.02, 1.2
MOST_MAGNUS_LIFT = 0.4
# A closed surface counts its lee as well, so its plates are weakened until a ball of them has a ball's drag.
_CLOSED = RigidSphere.drag_coefficient / (2 * PLATE_DRAG + 4 * SKIN_DRAG)

# Gusts are eddies that drift with the wind: a wave vector, a phase that creeps, and a swing across the wave.
_WAVELENGTHS = np.array([11.0, 5.3, 2.3, 1.2, 0.71, 0.43])  # m
_HEADINGS, _SWINGS = np.random.default_rng(4).normal(size=(2, len(_WAVELENGTHS), 3))
_WAVES = _HEADINGS * (2 * np.pi / _WAVELENGTHS / np.linalg.norm(_HEADINGS, axis=1))[:, None]
_SWINGS = np.cross(_WAVES, _SWINGS)
_SWINGS *= (_WAVELENGTHS ** (1 / 3) / np.linalg.norm(_SWINGS, axis=1))[:, None]  # Kolmogorov's scaling
_SWINGS /= np.sqrt(np.sum(_SWINGS**2) / 2)


def eddies(air: Air, time: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their wave vectors, phases and swings. Their root mean square is `air.gusts` of the wind's speed."""
    speed = float(np.linalg.norm(air.wind))
    phases = (speed * time + 9) / _WAVELENGTHS - _WAVES @ np.multiply(air.wind, time)
    return _WAVES, phases, _SWINGS * (air.gusts * speed)


def wind_at(air: Air, points: np.ndarray, time: float) -> np.ndarray:
    """(k, 3) m/s"""
    if not (air.gusts and any(air.wind)):
        return np.broadcast_to(air.wind, points.shape)
    waves, phases, swings = eddies(air, time)
    return air.wind + np.sin(points @ waves.T + phases) @ swings


def density_on(body: DeformableBody, air: Air) -> float:
    """The air's, as a body's plates feel it; for a rope, times its width."""
    return air.density * (
        (_CLOSED if body.closed else 1.0) if len(body.triangles) else body.material.thickness
    )


class Breeze:
    """For one recording."""

    def __init__(self, model: Model, state: State, h: float) -> None:
        self._model, self._state, self._h = model, state, h
        self._winds = np.zeros((model.particle_count if model.world.air else 0, 3))
        self.kicks = allocate(
            (len(self._winds), 4)
        )  # m that the air adds to each vertex's travel in a substep

    def record(self, program: Program) -> None:
        model, state = self._model, self._state
        if (air := model.world.air) is None:
            return
        flow, loads = (state.x, state.v, self._winds), np.zeros((model.body_rows.stop, 4))
        for body in model.bodies:
            kernel, cells = (
                (_load_plates, body.triangles) if len(body.triangles) else (_load_links, body.edges)
            )
            program.add(kernel, (cells + body.first).astype(np.uint32), flow, loads, density_on(body, air))
        if model.bodies:
            program.add(_apply_loads, loads, self.kicks, state.x, state.v, self._h)
        if model.rigids:
            rows = np.array([rigid.first for rigid in model.rigids])
            numbers = [
                (air.density * shape.area / 8, shape.drag_coefficient, _surface_speed(shape))
                for shape in (rigid.shape for rigid in model.rigids)
            ]
            program.add(_blow_rigids, rows, np.array(numbers), flow, self._h)

    def plan_frame(self) -> None:
        if air := self._model.world.air:
            self._winds[:] = wind_at(air, self._state.x[:, :3], self._state.time)


def _surface_speed(shape: Any) -> float:
    """Of a sphere, for a unit of its turn row's velocity. Other shapes have no Magnus force."""
    return shape.radius / np.sqrt(shape.inertia[0]) if isinstance(shape, RigidSphere) else 0.0


@inlined
def _headwind(flow: Any, rows: Any) -> Point:
    _, v, winds = flow
    total = 0.0, 0.0, 0.0
    for row in rows:
        total = along(total, minus(point(winds, row), point(v, row)), 1.0)
    return scaled(total, 1 / len(rows))


@inlined
def _share(loads: Any, rows: Any, force: Point, resistance: float) -> None:
    """`resistance` is how the force grows with the headwind, kg/s."""
    for row in rows:
        store(loads[row], along(point(loads, row), force, 1 / len(rows)))
        loads[row, 3] += resistance / len(rows)


@scalar
def _load_plates(triangles: Any, flow: Any, loads: Any, density: float) -> None:
    """F = ½ρA|u|² (c [C_D û + C_L (n − c û)] + C_f û), with c = n·û."""
    x = flow[0]
    for index in range(len(triangles)):
        rows = triangles[index, 0], triangles[index, 1], triangles[index, 2]
        normal = cross(
            minus(point(x, rows[1]), point(x, rows[0])), minus(point(x, rows[2]), point(x, rows[0]))
        )
        wind, twice_area = _headwind(flow, rows), length(normal) + 1e-100
        speed, flux = length(wind), dot(normal, wind)
        facing = abs(flux) / (twice_area * speed + 1e-100)
        downwind = twice_area * (facing * (PLATE_DRAG - PLATE_LIFT * facing) + SKIN_DRAG)
        force = along(scaled(wind, downwind), normal, PLATE_LIFT * flux / twice_area)
        _share(loads, rows, scaled(force, density * speed / 4), density * speed * twice_area * PLATE_DRAG / 2)


@scalar
def _load_links(links: Any, flow: Any, loads: Any, density_by_width: float) -> None:
    """Only the wind across a rope drags it."""
    x = flow[0]
    for index in range(len(links)):
        rows = links[index, 0], links[index, 1]
        span, wind = minus(point(x, rows[1]), point(x, rows[0])), _headwind(flow, rows)
        across = along(wind, span, -dot(wind, span) / (dot(span, span) + 1e-100))
        resistance = density_by_width * ROPE_DRAG * length(span) * length(across)
        _share(loads, rows, scaled(across, resistance / 2), resistance)


@scalar
def _apply_loads(loads: Any, kicks: Any, x: Any, v: Any, h: float) -> None:
    """A gale would take light cloth past the wind's own speed in one substep, so its push is cut short."""
    for row in range(len(loads)):
        ease = h * x[row, 3]
        gain = scaled(point(loads, row), ease / max(1.0, ease * loads[row, 3]))
        store(v[row], along(point(v, row), gain, 1.0))
        store(kicks[row], scaled(gain, h))
        for column in range(4):
            loads[row, column] = 0.0


@scalar
def _blow_rigids(rows: Any, numbers: Any, flow: Any, h: float) -> None:
    """`numbers` has ½ρ times the mean shadow, C_D, and `_surface_speed`. C_L = R|ω×v|/v², up to a limit."""
    x, v, _ = flow
    for index, row in enumerate(rows):
        wind, spin = _headwind(flow, (row,)), (0.0, 0.0, 0.0)
        for axis in range(3):
            spin = along(spin, minus(point(x, row + 1 + axis), point(x, row)), v[row + TURN, axis])
        lift, speed = scaled(cross(wind, spin), numbers[index, 2]), length(wind)
        lift = scaled(lift, min(1.0, MOST_MAGNUS_LIFT * speed * speed / (length(lift) + 1e-100)))
        ease = h * x[row, 3] * numbers[index, 0]
        force = along(lift, wind, numbers[index, 1] * speed)
        store(v[row], along(point(v, row), force, ease / max(1.0, 2 * ease * speed)))
