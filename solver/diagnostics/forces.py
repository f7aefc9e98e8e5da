"""The forces that acted in the latest substep, read from a state."""

from typing import NamedTuple

import numpy as np

from drapelab.solver.elements.base import Corners
from drapelab.solver.methods.multipliers import ElementMultipliers
from drapelab.solver.model.bodies import Batch, Batches, DeformableBody
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Model
from drapelab.solver.model.rigid import RigidBody
from drapelab.solver.model.state import State
from drapelab.solver.terms.grab import grab_batches
from drapelab.solver.terms.rigid.term import Reactions


class ConstraintForce(NamedTuple):
    """One constraint of every element of a batch."""

    force: np.ndarray  # (elements,) the force that it carries, which is positive where C is
    gradients: Corners


def constraint_forces(batch: Batch, material: Material, state: State) -> list[ConstraintForce]:
    """They are −λ/h² where a projection method has left its multipliers, and otherwise the material's k·C."""
    x, before, rest = batch.points(state.x), batch.points(state.before), batch.rest()
    if (kept := state.recall(ElementMultipliers)) and (sweeps := kept.of(batch)):
        return [
            ConstraintForce(multipliers / -(state.h**2), constraint.gradients)
            for constraints, values in sweeps
            for multipliers, constraint in zip(values.T, constraints.evaluate(x, before, rest), strict=True)
        ]
    moduli = batch.moduli(material)
    constraints = batch.kind.constraints(x, rest, moduli)
    if material.damping:
        constraints += batch.kind.viscous_terms(x, before, rest, moduli, material.damping / state.h)
    return [ConstraintForce(batch.size * c.modulus * c.value, c.gradients) for c in constraints]


def _element_forces(batches: Batches, state: State) -> np.ndarray:
    forces = np.zeros((len(state.x), 3))
    for batch, material in batches:
        for force, gradients in constraint_forces(batch, material, state):
            for rows, gradient in zip(batch.corners.T, gradients, strict=True):
                np.subtract.at(forces, rows, np.column_stack([force * part for part in gradient]))
    return forces


def _reactions(state: State) -> np.ndarray:
    kept = state.recall(Reactions)
    return kept.forces if kept else np.zeros((len(state.x), 3))


def forces_on(body: DeformableBody | RigidBody, state: State) -> np.ndarray:
    """(V, 3) N: from a deformable body's own elements, or from a rigid body's contacts and joints."""
    forces = (
        _reactions(state) if isinstance(body, RigidBody) else _element_forces(body.stiff_batches(), state)
    )
    return forces[body.rows]


def hand_force(model: Model, state: State) -> np.ndarray:
    """(3,) N with which the hand pulls a body. For a pin, that is all that it takes to hold it."""
    if (grab := state.grab) is None or model.is_collider(grab.particle):
        return np.zeros(3)
    if state.pinned[grab.particle]:
        body = model.body_of(grab.particle)
        vertex = grab.particle - body.first
        return -forces_on(body, state)[vertex] - body.mass[vertex] * np.array(model.gravity_of(body))
    if model.rigid_at(grab.particle):
        return -_reactions(state)[model.hand_row]
    return _element_forces(grab_batches(model, state, state.h), state)[grab.particle]
