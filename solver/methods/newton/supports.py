"""Vertices against a collider's field, as an augmented Lagrangian whose fixed point is Coulomb's law."""

import numpy as np

from drapelab.solver.simd.algebra import Vec
from drapelab.solver.terms.contact.fields import Obstacle, Placed, Pose, touch


def _columns(vector: Vec, count: int) -> np.ndarray:
    return np.column_stack([np.broadcast_to(part, count) for part in vector])


class Support:
    """Between calls of `straighten`, the surface is a plane at each vertex and friction's bound is fixed."""

    def __init__(self, obstacle: Obstacle, free: np.ndarray, forces: np.ndarray, h: float) -> None:
        """`forces` (free, 4) has each vertex's push and hold, N. They carry on to the next substep."""
        self._obstacle, self._forces, self._h = obstacle, forces, h
        self._surface = list(np.asarray(obstacle.surface)[free].T)

    def straighten(self, x: np.ndarray, before: np.ndarray, stiffness: np.ndarray) -> None:
        own = self._obstacle
        now, earlier = (Pose.of(list(np.asarray(rows)[:4])) for rows in (own.frame, own.frame_before))
        placed = Placed(own.shape, now, earlier, own.core, own.skin, own.root_friction)
        found = touch(placed, Vec.of(x), Vec.of(before), self._surface, self._h)
        self._origin, self._stiffness, self._gap = x.copy(), stiffness, found.gap
        self._normal, self._slip = _columns(found.normal, len(x)), _columns(found.slip, len(x))
        self._bound = found.friction * self._forces[:, 0]

    def _along_surface(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._normal * np.sum(vectors * self._normal, axis=1, keepdims=True)

    def _trial(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The push; the hold if it stuck, and its size; and the share of that which friction allows."""
        moved, k = x - self._origin, self._stiffness
        push = np.maximum(self._forces[:, 0] - k * (self._gap + np.sum(moved * self._normal, axis=1)), 0)
        hold = self._along_surface(self._forces[:, 1:] - k[:, None] * (self._slip + moved))
        size = np.linalg.norm(hold, axis=1) + 1e-100
        return push, hold, size, np.minimum(self._bound / size, 1)

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        push, hold, size, kept = self._trial(x)
        energy = np.sum((push**2 + kept * (2 - kept) * size**2) / (2 * self._stiffness))
        return float(energy), -self._normal * push[:, None] - hold * kept[:, None]

    def blocks(self, x: np.ndarray) -> np.ndarray:
        """(free, 3, 3). A sliding vertex has no stiffness along its way."""
        push, hold, size, kept = self._trial(x)
        along, way = (np.einsum("ni,nj->nij", a, a) for a in (self._normal, hold / size[:, None]))
        across = (np.eye(3) - along - way * (kept < 1)[:, None, None]) * kept[:, None, None]
        return (along * (push > 0)[:, None, None] + across) * self._stiffness[:, None, None]

    def update(self, x: np.ndarray) -> None:
        push, hold, _, kept = self._trial(x)
        self._forces[:, 0], self._forces[:, 1:] = push, hold * kept[:, None]
