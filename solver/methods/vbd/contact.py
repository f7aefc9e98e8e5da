"""VBD's three kinds of contact: hard, augmented (Giles, Diaz and Yuksel 2025) and the paper's penalty."""

from typing import Any

import numpy as np

from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.layout import VertexGroups
from drapelab.solver.methods.vbd.kernels import Vertices, ballast
from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import Real, Sym, Vec, select
from drapelab.solver.simd.memory import Table, allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.values import Index
from drapelab.solver.terms.contact import fields
from drapelab.solver.terms.contact.fields import Obstacle, Placed
from drapelab.solver.terms.contact.pair_blocks import (
    ContactLaw,
    add_pair_blocks,
    sort_corners,
    update_pair_forces,
)
from drapelab.solver.terms.contact.pairs import Softness
from drapelab.solver.terms.rigid.constraints import TieLaw

# Augmented contact, with the paper's α and γ. Its stiffness is fixed, where the paper's is ramped.
_GAIN = 1.2  # in m/h²; more makes a pile jitter
_ALPHA = 0.95  # share of an old overlap that is left for later; a multiplier that summed it all would ring
_HIGHEST_GAIN = 50.0  # of a tie at one iteration; a stiffer chain is too far from solved, and writhes
_MEMORY = _ALPHA * 0.99  # share of its push that a contact keeps from one substep to the next


def _stiffness_ratios(model: Model, h: float) -> np.ndarray:
    """(n,) tr K over m/h², at a body's typical vertex. Other rows have zero."""
    traces = []
    for body in model.bodies:
        trace = 0.0
        for batch in body.batches:
            terms = batch.kind.constraints(
                batch.points(model.rest), batch.rest(model.rest), batch.moduli(body.material)
            )
            trace += sum(
                np.sum(batch.size * term.modulus * (g @ g)) for term in terms for g in term.gradients
            )
        traces.append(np.array(trace * h**2 / body.mass.sum()))
    return model.spread(traces)


class VertexContact:
    """For one recording."""

    def __init__(self, model: Model, step: Substep, groups: VertexGroups, vertices: Vertices) -> None:
        options, self._h = step.options, step.budget.h
        self._contact, self._vertices, self._kind = step.contact, vertices, options.contact
        self._x = step.state.x
        augmented = self._kind != "penalty"
        stiffness = _GAIN / self._h**2 if augmented else options.contact_stiffness
        self._law = ContactLaw(augmented, stiffness, options.creep_speed * self._h)
        self._softness = Softness(parting=np.inf)
        if step.linkage.active or (augmented and step.contact.has_pairs):
            # A vertex seems heavier by its ballast, and to a rigid body by its elements too.
            ratios = _stiffness_ratios(model, self._h)
            heft = 1 + ballast(ratios, 1.0, step.budget.iterations)
            highest = _HIGHEST_GAIN * step.budget.iterations**2
            step.linkage.adopt(
                TieLaw(self._h, forgiving=_ALPHA, memory=_MEMORY, highest_gain=highest), heft + ratios / 3
            )
            heft[model.body_rows.stop :] = np.inf
            if augmented:
                self._softness = Softness(forgiving=_ALPHA, memory=_MEMORY, heft=heft)
        self._colours = [colour.start for colour in groups.ranges]
        if step.contact.has_pairs:
            self._places = groups.places_by_colour()
            self._starts = np.zeros(len(self._colours) + 3, np.uint32)
            self._corners = np.zeros(4 * len(step.contact.detector.contacts.now), np.uint32)
        shape = len(groups.vertices), 4, groups.width
        self._multipliers = {
            index: step.state.history.setdefault(
                f"vbd.contact {model.collider_names[index]}", allocate(shape)
            )
            for index in (step.contact.obstacles if self._kind == "augmented" else ())
        }

    def find(self, program: Program) -> None:
        self._contact.find(program, self._softness)
        if self._contact.has_pairs:
            into = self._places, self._starts, self._corners
            program.add(sort_corners, *self._contact.detector.listed, *into, metered=True)
        for multipliers in self._multipliers.values():
            program.add(fade_pushes, multipliers, metered=True)

    def add_blocks(self, program: Program, colour: slice, blocks: np.ndarray) -> None:
        """Pairs come first, so that hard contact sees the whole load on a vertex."""
        lanes, law = self._vertices.within(colour), self._law
        if self._contact.has_pairs:
            starts = self._starts[self._colours.index(colour.start) :]
            ours = self._contact.detector.contacts.now, starts, self._corners, self._x, law, self._places
            program.add(add_pair_blocks, *ours, blocks, lanes.touched, metered=True)
        for index, obstacle in self._contact.obstacles.items():
            multipliers = self._multipliers[index][colour] if self._multipliers else None
            given = self._kind, law.stiffness, law.creep, multipliers, lanes, blocks, self._h
            program.add(add_contact, obstacle, *given, metered=True)

    def end_sweep(self, program: Program) -> None:
        if self._contact.has_pairs:
            program.add(update_pair_forces, *self._contact.detector.listed, self._x, self._law, metered=True)
        for index, multipliers in self._multipliers.items():
            given = self._contact.obstacles[index], self._law.stiffness, multipliers, self._vertices, self._h
            program.add(update_multipliers, *given, metered=True)


def _touch(
    obstacle: Obstacle, placed: Placed, vertices: Vertices, group: Index, h: Real, kind: str
) -> fields.Touch:
    positions = vertices.position(group), vertices.position_before(group)
    surface = obstacle.surface[vertices.rows[group][0]]
    if kind == "augmented":  # it overshoots, so it aims at half the escape speed
        return fields.touch(placed, *positions, surface, h * 0.5, _ALPHA)
    return fields.touch(placed, *positions, surface, h)


def add_contact(
    obstacle: Obstacle,
    kind: str,
    stiffness_per_kg: Real,
    creep: Real,
    multipliers: Any,
    vertices: Vertices,
    blocks: Table,
    h: Real,
) -> None:
    placed = obstacle.placed()
    for group in vertices.rows.groups():
        touch, block = _touch(obstacle, placed, vertices, group, h, kind), blocks[group]
        force, hessian = Vec(*block[:3]), Sym(*block[3:])
        stiffness = stiffness_per_kg * vertices.inertia[group][3] * (h * h)
        if kind == "hard":
            support = fields.hard_support(touch, force, hessian)
        elif kind == "penalty":
            support = fields.penalty_support(touch, stiffness, force, hessian)
        else:
            pushed, *held = multipliers[group]
            support, hold, across = fields.reaction(touch, pushed, Vec(*held), stiffness)
        with (pressed := support > 0).if_any():
            if kind == "hard":
                reacted, stiffened = fields.hard_block(touch, support, force, hessian)
            elif kind == "penalty":
                reacted, stiffened = fields.penalty_block(touch, support, stiffness, creep, force, hessian)
            else:
                reacted = force + touch.normal * support + hold
                stiffened = hessian + Sym.about(touch.normal, stiffness, across)
            blocks[group] = *reacted.where(pressed, force), *stiffened.where(pressed, hessian)
            vertices.touched[group] = [select(pressed, 1.0, vertices.touched[group][0])]


def fade_pushes(multipliers: Table) -> None:
    for group in multipliers.groups():
        pushed, *held = multipliers[group]
        multipliers[group] = _MEMORY * pushed, *held


def update_multipliers(
    obstacle: Obstacle, stiffness_per_kg: Real, multipliers: Table, vertices: Vertices, h: Real
) -> None:
    placed = obstacle.placed()
    for group in vertices.rows.groups():
        touch, (pushed, *held) = _touch(obstacle, placed, vertices, group, h, "augmented"), multipliers[group]
        stiffness = stiffness_per_kg * vertices.inertia[group][3] * (h * h)
        push, hold, _ = fields.reaction(touch, pushed, Vec(*held), stiffness)
        multipliers[group] = push, *hold
