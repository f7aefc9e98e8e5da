"""Kernels in which a lane is a vertex and the other side is a collider's distance field."""

from drapelab.solver.simd.algebra import ZERO, Real, Vec, maximum, minimum, select
from drapelab.solver.simd.memory import Rows, Table
from drapelab.solver.simd.values import Sums, loop
from drapelab.solver.terms.contact import fields
from drapelab.solver.terms.contact.fields import Obstacle

SWEEP_STRIDE = 0.5  # share of the way to a collider's middle that a vertex may go without being swept
SWEEP_MARCH = 64  # steps along a path
_TOUCHING = 1e-7  # m
GRAZING = 0.02  # share of its approach by which friction may lift a vertex off a curved surface
IN_CONTACT = 1e-5  # m within which a vertex is reported as a contact


def collide(obstacle: Obstacle, totals: Table, x: Rows, before: Rows, h: Real, iteration: Real) -> None:
    """PBD's and XPBD's projection."""
    placed = obstacle.placed()
    for group in x.groups():
        rows = x.consecutive(group)
        *position, w = x[rows]
        touch = fields.touch(placed, Vec(*position), Vec.of(before[rows]), obstacle.surface[rows], h)
        pushed, *held = totals[group]
        with ((touch.gap < 0) | (pushed > 0)).if_any():
            pushed, so_far = select(iteration > 0, pushed, 0.0), Vec(*held).where(iteration > 0, ZERO)
            correction, push, hold = fields.project(touch, pushed, so_far)
            totals[group] = push, *hold
            x[rows] = *(Vec(*position) + correction.where(w > 0, ZERO)), w


def sweep(obstacle: Obstacle, depth: Real, x: Rows, before: Rows) -> None:
    """Stop a fast vertex at the tangent plane where its path enters the collider.

    `depth` is how far inside it a vertex may get and still be pushed out on its own side.
    """
    placed = obstacle.placed()
    for group in x.groups():
        rows = x.consecutive(group)
        (*position, w), earlier, surface = x[rows], Vec.of(before[rows]), obstacle.surface[rows]
        end, stride = Vec(*position), SWEEP_STRIDE * (depth + maximum(surface[0], 0.0))
        start = placed.carried(earlier)
        path = end - start
        distance = path.length()
        with (fast := (distance > stride) & (w > 0)).if_any():
            gone = Sums(x.trace, [0.0])
            for _ in loop(x.trace.index(SWEEP_MARCH)):
                (so_far,) = gone.values
                gap, normal = placed.gap(start + path * (so_far / distance), surface)
                entering = (gap < _TOUCHING) & (normal @ path < 0)
                with (marching := fast & ~entering & (so_far < distance)).if_any():
                    gone.add([select(marching, minimum(maximum(gap, 0.5 * stride), distance - so_far), 0.0)])
            (so_far,) = gone.values
            entry = start + path * (so_far / distance)
            gap, normal = placed.gap(entry, surface)
            # An overlap that the vertex began with is left to ordinary contact, which undoes it gently.
            gap = gap + normal @ (end - entry) - minimum(placed.gap(start, surface)[0], 0.0)
            slip = end - entry - normal * (normal @ (end - entry))
            touch = fields.Touch(gap, 0.0, normal, slip, placed.root_friction * surface[1])
            caught = fast & (so_far < distance)
            x[rows] = *(end + fields.project(touch, 0.0, ZERO)[0].where(caught, ZERO)), w


def copy_rows(source: Rows, target: Rows) -> None:
    for group in source.groups():
        target[source.consecutive(group)] = source[source.consecutive(group)]


def bounce(obstacle: Obstacle, x: Rows, approach: Rows, v: Rows, slowest: Real, per_h: Real) -> None:
    """Newton's law of restitution, on the velocity from before the substep (Müller et al. 2020, Eq. 34)."""
    placed = obstacle.placed()
    for group in x.groups():
        rows = x.consecutive(group)
        (*position, w), surface = x[rows], obstacle.surface[rows]
        gap, normal = placed.gap(Vec(*position), surface)
        carried, velocity = placed.travel(Vec(*position)) * per_h, Vec.of(v[rows])
        speed = normal @ (carried - Vec.of(approach[rows]))
        with (hit := (gap < _TOUCHING + GRAZING * speed / per_h) & (speed > slowest) & (w > 0)).if_any():
            rebound = maximum(obstacle.restitution, surface[2]) * speed
            lacking = select(hit & (rebound > 0), rebound - normal @ (velocity - carried), 0.0)
            v[rows] = *(velocity + normal * lacking), 0.0


def find_touching(obstacle: Obstacle, x: Rows, touching: Table) -> None:
    placed = obstacle.placed()
    for group in x.groups():
        rows = x.consecutive(group)
        gap, _ = placed.gap(Vec.of(x[rows]), obstacle.surface[rows])
        touching[group] = [select(gap < IN_CONTACT, 1.0, touching[group][0])]
