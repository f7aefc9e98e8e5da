"""A vertex against a static collider, with Coulomb friction: as a projection, and in a vertex block."""

from dataclasses import dataclass
from typing import NamedTuple

from drapelab.solver.algebra import Real, Sym, Truth, Vec, combine, maximum, minimum, select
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
    allowed = minimum(gap - rise + ESCAPE_SPEED * h, 0.0)
    return Touch(gap - allowed, normal, moved - normal * rise, obstacle.root_friction * surface[1])


def project(contact: Touch, pushed: Real, held: Vec) -> tuple[Vec, Real, Vec]:
    """The correction, and the new totals of this substep's normal and tangential corrections."""
    push = maximum(pushed - contact.gap, 0.0)
    hold = (held - contact.slip).limited(contact.friction * push)
    return contact.normal * (push - pushed) + hold - held, push, hold


def hard_block(contact: Touch, force: Vec, hessian: Sym) -> tuple[Truth, Vec, Sym]:
    """Solve the vertex's own problem with the collider as a constraint: no overlap, and friction that sticks.

    The block becomes diagonal in the contact's axes, and the force gains the reaction. The step that
    follows closes the gap and, inside the friction cone, undoes the slip.
    """
    n = contact.normal
    along = n @ (hessian @ n)
    across = (hessian.trace() - along) * 0.75  # their mean and a half: at least ¾ of the stiffer direction
    support = -(force @ n) - along * contact.gap
    grip = (-contact.along_surface(force) - contact.slip * across).limited(contact.friction * support)
    return support > 0, force + n * support + grip, Sym.about(n, along, across)


def penalty_block(
    contact: Touch, force: Vec, hessian: Sym, stiffness: Real, creep: Real
) -> tuple[Truth, Vec, Sym]:
    """The VBD paper's spring and smoothed friction (Sections 3.5, 3.6). `creep` is ε_v·h, in m."""
    support, slid = -stiffness * contact.gap, contact.slip.length()
    drag = contact.friction * support * select(slid < creep, (2 - slid / creep) / creep, 1 / slid)
    reaction = contact.normal * support - contact.slip * drag
    return support > 0, force + reaction, hessian + Sym.about(contact.normal, stiffness, drag)
