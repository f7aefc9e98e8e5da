"""Vertices against a collider's distance field, as an augmented Lagrangian for a global solver."""

from typing import cast

import numpy as np

from drapelab.solver.collision.distance_fields import DistanceField
from drapelab.solver.model.colliders import Collider
from drapelab.solver.model.state import State
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.values import Reals
from drapelab.solver.terms.contact.fields import field_contact
from drapelab.solver.terms.contact_law import coulomb_cone, normal_force


def _columns(vector: Vec, count: int) -> np.ndarray:
    return np.column_stack([np.broadcast_to(part, count) for part in vector])


class FieldPotential:
    """A `Potential` whose fixed point is Coulomb's law.

    Between two calls of `linearise`, the surface is a plane at each vertex, and friction is bounded by the
    normal multiplier. So the energy is convex, with a continuous gradient.
    """

    def __init__(
        self, collider: Collider, rows: slice, surface: np.ndarray, state: State, free: np.ndarray, h: float
    ) -> None:
        self._collider, self._rows, self._state, self._free, self._h = collider, rows, state, free, h
        self._surface = list(surface[free].T)
        self.multipliers = np.zeros((len(free), 4))  # N: each vertex's normal force and friction force

    def linearise(self, x: np.ndarray, stiffness: np.ndarray) -> None:
        state, sqrt_friction = self._state, self._collider.friction**0.5
        field = DistanceField.of(self._collider, state.x[self._rows], state.before[self._rows])
        before = Vec.of(state.before[self._free])
        self._at, _ = field_contact(field, sqrt_friction, Vec.of(x), before, self._surface, self._h)
        self._origin, self._stiffness = x.copy(), stiffness

    def _forces(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The normal force, the friction force (free, 3) that would stick, and its share in the cone."""
        at, moved = self._at, Vec.of(x - self._origin)
        stiffness, normal, *friction = cast(Reals, [self._stiffness, *self.multipliers.T])
        sticking = (Vec(*friction) - (at.slip + moved) * stiffness).perpendicular_to(at.normal)
        pressing = normal_force(normal, at.gap + moved @ at.normal, stiffness)
        _, kept = coulomb_cone(sticking, at.friction, normal)
        return np.asarray(pressing), _columns(sticking, len(x)), np.asarray(kept)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        pressing, sticking, kept = self._forces(x)
        energies = (pressing**2 + kept * (2 - kept) * np.sum(sticking**2, axis=1)) / (2 * self._stiffness)
        normal = _columns(self._at.normal, len(x))
        return float(energies.sum()), -normal * pressing[:, None] - sticking * kept[:, None]

    def blocks(self, x: np.ndarray) -> np.ndarray:
        """A sliding vertex has no stiffness in the direction that it slides."""
        pressing, sticking, kept = self._forces(x)
        directions = (_columns(each, len(x)) for each in (self._at.normal, Vec.of(sticking).unit()))
        along, sliding = (np.einsum("ni,nj->nij", each, each) for each in directions)
        across = (np.eye(3) - along - sliding * (kept < 1)[:, None, None]) * kept[:, None, None]
        return (along * (pressing > 0)[:, None, None] + across) * self._stiffness[:, None, None]

    def update_multipliers(self, x: np.ndarray) -> None:
        pressing, sticking, kept = self._forces(x)
        self.multipliers[:, 0], self.multipliers[:, 1:] = pressing, sticking * kept[:, None]
