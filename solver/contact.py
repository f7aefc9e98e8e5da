"""A vertex against a static collider, with Coulomb friction: as a projection, and in a vertex block."""

from dataclasses import dataclass
from typing import NamedTuple

from drapelab.solver.algebra import Real, Sym, Vec, combine, maximum, minimum, select
from drapelab.solver.colliders import Collider
from drapelab.solver.elements.base import Reals

ESCAPE_SPEED = 1.0  # m/s: the fastest that an overlap at the start is undone (Macklin et al. 2019, Eq. 10)


@dataclass(frozen=True)
class Obstacle:
    """A collider's numbers, as a kernel takes them."""

    shape: type[Collider]
    origin: Vec
    axes: tuple[Vec, ...]
    core: Reals
    skin: Real
    root_friction: Real

    @staticmethod
    def of(collider: Collider) -> "Obstacle":
        axes = tuple(Vec(*axis) for axis in collider.axes.tolist())
        origin = Vec(*collider.position)
        return Obstacle(type(collider), origin, axes, collider.core, collider.skin, collider.friction**0.5)


class Touch(NamedTuple):
    gap: Real  # m; negative when overlapping
    forgiven: Real  # m of a deep overlap that `gap` leaves for later substeps
    normal: Vec
    slip: Vec  # m, along the surface since the start of the substep
    friction: Real

    def along_surface(self, vector: Vec) -> Vec:
        return vector - self.normal * (self.normal @ vector)


def touch(obstacle: Obstacle, x: Vec, before: Vec, surface: Reals, h: Real) -> Touch:
    """`surface` is the vertex's half thickness and the square root of its friction."""
    point = Vec(*(axis @ (x - obstacle.origin) for axis in obstacle.axes))
    distance, local = obstacle.shape.distance(point, obstacle.core)
    normal, moved = combine(local, obstacle.axes), x - before
    gap, rise = distance - obstacle.skin - surface[0], normal @ moved
    forgiven = maximum(rise - gap - ESCAPE_SPEED * h, 0.0)
    return Touch(gap + forgiven, forgiven, normal, moved - normal * rise, obstacle.root_friction * surface[1])


def project(contact: Touch, pushed: Real, held: Vec) -> tuple[Vec, Real, Vec]:
    """The correction, and the new totals of this substep's normal and tangential corrections."""
    push = maximum(pushed - contact.gap, 0.0)
    hold = (held - contact.slip).limited(contact.friction * push)
    return contact.normal * (push - pushed) + hold - held, push, hold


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
