"""A collider's signed distance field, posed in the world and moving over a substep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from drapelab.solver.model.colliders import Collider
from drapelab.solver.model.model import FRAME_ROWS, Model
from drapelab.solver.simd.algebra import Vec, combine
from drapelab.solver.simd.values import Real, Reals


def colliders_met(model: Model) -> list[int]:
    """The indices of the colliders whose distance field some deformable body collides with."""
    return [
        index
        for index, collider in enumerate(model.colliders)
        if collider.has_field and any(body.filter.meets(collider) for body in model.bodies)
    ]


class Pose(NamedTuple):
    origin: Vec
    axes: Sequence[Vec]

    @staticmethod
    def of(rows: Sequence[Reals] | np.ndarray) -> "Pose":
        """Read a pose from a collider's rows of the state."""
        origin, *tips = map(Vec.of, rows[:FRAME_ROWS])
        return Pose(origin, [tip - origin for tip in tips])

    def local(self, point: Vec) -> Vec:
        """A point of the world in this pose's own axes."""
        return Vec(*(axis @ (point - self.origin) for axis in self.axes))


class DistanceField(NamedTuple):
    shape: type[Collider]
    now: Pose
    before: Pose  # at the start of the substep
    core: Reals  # m: the half extents of the shape's core
    convex_radius: Real  # m

    @staticmethod
    def of(collider: Collider, rows: np.ndarray, earlier_rows: np.ndarray | None = None) -> "DistanceField":
        before = Pose.of(rows if earlier_rows is None else earlier_rows)
        return DistanceField(type(collider), Pose.of(rows), before, collider.core, collider.convex_radius)

    def gap(self, point: Vec, radius: Real = 0.0) -> tuple[Real, Vec]:
        """The signed distance, m, from the collider to a ball around a point, and the outward normal."""
        distance, normal = self.shape.distance(self.now.local(point), self.core)
        return distance - self.convex_radius - radius, combine(normal, self.now.axes)

    def _displacement(self, local: Vec) -> Vec:
        turns = (now - before for now, before in zip(self.now.axes, self.before.axes, strict=True))
        return self.now.origin - self.before.origin + combine(local, turns)

    def displacement_at(self, point: Vec) -> Vec:
        """How far the part of the collider that is now at a point has moved in this substep."""
        return self._displacement(self.now.local(point))

    def carried(self, earlier: Vec) -> Vec:
        """Where a point would be now if it had moved with the collider since the start of the substep."""
        return earlier + self._displacement(self.before.local(earlier))
