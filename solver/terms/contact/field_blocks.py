"""Vertices against a collider's distance field, within their vertex blocks. A lane is a vertex.

There are three models. Hard contact solves each vertex with the collider as a constraint. Augmented contact
has multipliers (Giles, Diaz and Yuksel 2025). Penalty contact is the spring of the VBD paper (Section 3.5).
"""

from typing import NamedTuple

from drapelab.solver.collision.distance_fields import DistanceField
from drapelab.solver.simd.algebra import Sym, Vec, minimum, select
from drapelab.solver.simd.memory import Table
from drapelab.solver.simd.values import Index, Real, if_any
from drapelab.solver.terms.contact.fields import FieldCollider, field_contact
from drapelab.solver.terms.contact_law import (
    ContactPoint,
    Reaction,
    augmented_reaction,
    coulomb_cone,
    penalty_reaction,
    reaction_block,
)
from drapelab.solver.terms.tuning import BlockContact
from drapelab.solver.terms.vertex_blocks import TOUCHED, Vertices, split_block


class FieldBlocks(NamedTuple):
    """One collider against some vertices."""

    collider: FieldCollider
    vertices: Vertices
    multipliers: Table | None  # N: each vertex's normal and friction force, under augmented contact
    settings: BlockContact
    h: Real

    def contact(self, field: DistanceField, group: Index) -> tuple[ContactPoint, Real]:
        positions = self.vertices.position(group), self.vertices.position_before(group)
        surface = self.collider.surface[self.vertices.rows[group][0]]
        # Augmented contact overshoots, so it aims at half the depenetration speed.
        stabilisation = (self.h, 0.0) if self.multipliers is None else (self.h * 0.5, self.settings.alpha)
        return field_contact(field, self.collider.sqrt_friction, *positions, surface, *stabilisation)

    def stiffness(self, group: Index) -> Real:
        """The contact's spring, N/m, which is in proportion to the vertex's mass."""
        return self.settings.stiffness * self.vertices.inertia[group][3] * (self.h * self.h)

    def augmented(self, at: ContactPoint, group: Index) -> Reaction:
        assert self.multipliers is not None
        normal, *friction = self.multipliers[group]
        return augmented_reaction(
            at, normal, Vec(*friction).perpendicular_to(at.normal), self.stiffness(group)
        )


def _hard_normal_force(at: ContactPoint, force: Vec, hessian: Sym) -> Real:
    """The normal force that leaves a vertex on the surface after its step.

    It is negative if none is needed.
    """
    return -(force @ at.normal) - (at.normal @ (hessian @ at.normal)) * at.gap


def _hard_block(at: ContactPoint, pressing: Real, force: Vec, hessian: Sym) -> tuple[Vec, Sym]:
    """Make the block diagonal in the contact's axes, and add the reaction to its force.

    The Newton step that follows then closes the gap and, inside the friction cone, undoes the slip.
    """
    n = at.normal
    along, across = n @ (hessian @ n), hessian.largest_across(n)
    friction_force, _ = coulomb_cone(-force.perpendicular_to(n) - at.slip * across, at.friction, pressing)
    return force + n * pressing + friction_force, Sym.about(n, along, across)


def add_field_blocks(against: FieldBlocks, blocks: Table) -> None:
    field, vertices, model = against.collider.field(), against.vertices, against.settings.model
    for group in vertices.rows.groups():
        (at, bias), (force, hessian) = against.contact(field, group), split_block(blocks[group])
        pressing, stiffness = _hard_normal_force(at, force, hessian), against.stiffness(group)
        if model == "penalty":
            # In a deep overlap, the spring pushes no harder than lifts the vertex at the depenetration speed.
            spring = stiffness * (bias - at.gap)
            pressing = select(bias > 0, minimum(spring, pressing), spring)
            reaction = penalty_reaction(at, pressing, against.settings.creep)
        elif model == "augmented":
            reaction = against.augmented(at, group)
            pressing = reaction.normal_force
        with if_any(pressed := pressing > 0):
            if model == "hard":
                new_force, new_hessian = _hard_block(at, pressing, force, hessian)
            else:
                added_force, added_hessian = reaction_block(at.normal, reaction, stiffness)
                new_force, new_hessian = force + added_force, hessian + added_hessian
            blocks[group] = *new_force.where(pressed, force), *new_hessian.where(pressed, hessian)
            vertices.touched[group] = [select(pressed, TOUCHED, vertices.touched[group][0])]


def warm_start_fields(multipliers: Table, kept: Real) -> None:
    """Keep a share of each normal force from the substep before, and all of the friction force."""
    for group in multipliers.groups():
        normal, *friction = multipliers[group]
        multipliers[group] = kept * normal, *friction


def update_field_multipliers(against: FieldBlocks) -> None:
    assert against.multipliers is not None
    field = against.collider.field()
    for group in against.vertices.rows.groups():
        reaction = against.augmented(against.contact(field, group)[0], group)
        against.multipliers[group] = reaction.normal_force, *reaction.friction_force
