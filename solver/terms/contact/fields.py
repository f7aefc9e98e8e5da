"""A vertex against a collider's distance field, with Coulomb friction: projected, and in a vertex block."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from drapelab.solver.elements.base import Reals
from drapelab.solver.model.colliders import Collider
from drapelab.solver.simd.algebra import Real, Sym, Vec, combine, maximum, minimum, select
from drapelab.solver.simd.memory import Rows

ESCAPE_SPEED = 1.0  # m/s: the fastest that an overlap at the start is undone (Macklin et al. 2019, Eq. 10)
STUCK = 0.999  # of the friction cone: a hold within this has not slipped


class Pose(NamedTuple):
    origin: Vec
    axes: Sequence[Vec]

    @staticmethod
    def of(frame: Sequence[Any]) -> "Pose":
        """From a collider's first four rows: its origin, and the tips of its axes."""
        origin, *tips = map(Vec.of, frame)
        return Pose(origin, [tip - origin for tip in tips])

    def local(self, point: Vec) -> Vec:
        return Vec(*(axis @ (point - self.origin) for axis in self.axes))


@dataclass(frozen=True)
class Placed:
    """A collider over a substep."""

    shape: type[Collider]
    now: Pose
    before: Pose
    core: Reals
    skin: Real
    root_friction: Real

    @staticmethod
    def at(collider: Collider, rows: np.ndarray) -> "Placed":
        pose = Pose.of(list(rows[:4]))
        return Placed(
            type(collider), pose, pose, collider.core, collider.convex_radius, collider.friction**0.5
        )

    def gap(self, point: Vec, surface: Reals) -> tuple[Real, Vec]:
        """And the normal. `surface` starts with the vertex's half thickness."""
        distance, normal = self.shape.distance(self.now.local(point), self.core)
        return distance - self.skin - surface[0], combine(normal, self.now.axes)

    def _motion(self, local: Vec) -> Vec:
        turns = (now - before for now, before in zip(self.now.axes, self.before.axes, strict=True))
        return self.now.origin - self.before.origin + combine(local, turns)

    def travel(self, point: Vec) -> Vec:
        """How far the collider's material that is now at a point has come."""
        return self._motion(self.now.local(point))

    def carried(self, earlier: Vec) -> Vec:
        """Where a point would be now, had it moved with the collider."""
        return earlier + self._motion(self.before.local(earlier))


@dataclass(frozen=True)
class Obstacle:
    """A collider as a kernel takes it."""

    shape: type[Collider]
    frame: Rows
    frame_before: Rows
    surface: Rows  # each vertex's half thickness, square root of friction, and restitution
    core: Reals
    skin: Real
    root_friction: Real
    restitution: Real

    @staticmethod
    def of(collider: Collider, frame: Any, frame_before: Any, surface: Any) -> "Obstacle":
        numbers = collider.core, collider.convex_radius, collider.friction**0.5, collider.restitution
        return Obstacle(type(collider), frame, frame_before, surface, *numbers)

    def placed(self) -> Placed:
        now, before = (
            Pose.of([rows.shared(row) for row in range(4)]) for rows in (self.frame, self.frame_before)
        )
        return Placed(self.shape, now, before, self.core, self.skin, self.root_friction)


class Touch(NamedTuple):
    gap: Real  # m; negative when overlapping
    forgiven: Real  # m of a deep overlap that `gap` leaves for later substeps
    normal: Vec
    slip: Vec  # m, along the surface since the start of the substep
    friction: Real

    def along_surface(self, vector: Vec) -> Vec:
        return vector - self.normal * (self.normal @ vector)


def touch(placed: Placed, x: Vec, before: Vec, surface: Reals, h: Real, forgiving: Real = 0.0) -> Touch:
    """`forgiving` is the share of the overlap at the start that is left for later in any case."""
    (gap, normal), moved = placed.gap(x, surface), x - before - placed.travel(x)
    rise = normal @ moved
    overlap = maximum(rise - gap, 0.0)
    forgiven = maximum(overlap - ESCAPE_SPEED * h, overlap * forgiving)
    return Touch(gap + forgiven, forgiven, normal, moved - normal * rise, placed.root_friction * surface[1])


def project(contact: Touch, pushed: Real, held: Vec) -> tuple[Vec, Real, Vec]:
    """The correction, and the new totals of this substep's normal and tangential corrections."""
    push = maximum(pushed - contact.gap, 0.0)
    hold = (held - contact.slip).limited(contact.friction * push)
    return contact.normal * (push - pushed) + hold - held, push, hold


def reaction(contact: Touch, pushed: Real, held: Vec, stiffness: Real) -> tuple[Real, Vec, Real]:
    """Augmented contact's push and hold, N, from their multipliers, and the stiffness of the hold."""
    push = maximum(pushed - stiffness * contact.gap, 0.0)
    hold = contact.along_surface(held) - contact.slip * stiffness
    kept = minimum(contact.friction * push / hold.length(), 1.0)
    return push, hold * kept, stiffness * kept


def hard_support(contact: Touch, force: Vec, hessian: Sym) -> Real:
    """The normal force, N, that leaves a vertex on the surface after its step. Negative if it needs none."""
    n = contact.normal
    return -(force @ n) - (n @ (hessian @ n)) * contact.gap


def hard_block(contact: Touch, support: Real, force: Vec, hessian: Sym) -> tuple[Vec, Sym]:
    """Solve the vertex's own problem with the collider as a constraint: no overlap, and friction that sticks.

    The block becomes diagonal in the contact's axes, and the force gains the reaction. The step that
    follows closes the gap and, inside the friction cone, undoes the slip.
    """
    n = contact.normal
    along, across = n @ (hessian @ n), hessian.largest_across(n)
    grip = (-contact.along_surface(force) - contact.slip * across).limited(contact.friction * support)
    return force + n * support + grip, Sym.about(n, along, across)


def penalty_support(contact: Touch, stiffness: Real, force: Vec, hessian: Sym) -> Real:
    """The spring's force. In a deep overlap it is no more than lifts the vertex at the escape speed."""
    spring = stiffness * (contact.forgiven - contact.gap)
    return select(contact.forgiven > 0, minimum(spring, hard_support(contact, force, hessian)), spring)


def penalty_block(
    contact: Touch, support: Real, stiffness: Real, creep: Real, force: Vec, hessian: Sym
) -> tuple[Vec, Sym]:
    """The VBD paper's spring and smoothed friction (Sections 3.5, 3.6). `creep` is ε_v·h, in m."""
    slid = contact.slip.length()
    drag = contact.friction * support * select(slid < creep, (2 - slid / creep) / creep, 1 / slid)
    reaction = contact.normal * support - contact.slip * drag
    return force + reaction, hessian + Sym.about(contact.normal, stiffness, drag)
