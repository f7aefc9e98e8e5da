"""What stands still in a scene: the ground, the colliders, and the space worth looking at."""

import itertools
from collections.abc import Sequence

import numpy as np

from drapelab.scenes.schema import SceneData
from drapelab.solver.algebra import Vec
from drapelab.solver.colliders import Collider, Plane

_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_TOWARDS_EYE = np.linspace(0, 1, 400)[:, None] ** 2  # shares of a line of sight, densest at its far end


def _is_level(collider: Collider) -> bool:
    return isinstance(collider, Plane) and collider.axes[1, 1] > 1 - 1e-9


def _outline(collider: Collider) -> np.ndarray:
    return (_CORNERS * np.add(collider.core, collider.skin)) @ collider.axes + collider.position


class Stage:
    """The highest level plane is the ground. Every other collider is a prop."""

    def __init__(self, data: SceneData, rest: np.ndarray) -> None:
        self.view = data.camera
        levels = [collider.position[1] for collider in data.collider if _is_level(collider)]
        self.ground = max(levels, default=None)
        self.props: Sequence[Collider] = [collider for collider in data.collider if not _is_level(collider)]

        low, high = rest.min(axis=0), rest.max(axis=0)
        centre, size = (low + high) / 2, np.linalg.norm(high - low)
        # A prop far larger than the bodies, or far from them, is scenery, and should not dwarf them.
        outlines = [_outline(prop) for prop in self.props if not isinstance(prop, Plane)]
        self.prop_points = np.clip(np.reshape(outlines, (-1, 3)), centre - 2 * size, centre + 2 * size)
        points = np.concatenate([rest, self.prop_points])
        if self.ground is not None:
            points[:, 1] = np.maximum(points[:, 1], self.ground)
            if centre[1] - self.ground < 8 * size:  # near enough that the bodies' fall belongs in the picture
                points = np.concatenate([points, points * [1, 0, 1] + [0, self.ground, 0]])
        self.landmarks = points
        if self.view.target is not None and self.view.radius is not None:
            reach = self.view.radius * np.concatenate([np.eye(3), -np.eye(3)])
            points = np.concatenate([points, self.view.target + reach])
        low, high = points.min(axis=0), points.max(axis=0)
        self.centre = (low + high) / 2
        self.radius = float(np.linalg.norm(points - self.centre, axis=1).max())

    def _clearance(self, points: np.ndarray) -> np.ndarray:
        """Metres to the nearest solid prop; negative inside one."""
        clearance = np.full(len(points), np.inf)
        for prop in self.props:
            if not isinstance(prop, Plane):
                distance, _ = prop.distance(Vec.of((points - prop.position) @ prop.axes.T), prop.core)
                clearance = np.minimum(clearance, distance - prop.skin)
        return clearance

    def hides(self, eye: np.ndarray, point: np.ndarray) -> bool:
        """Whether a solid prop stands between the two."""
        return bool((self._clearance(point + (eye - point) * _TOWARDS_EYE) < -0.005 * self.radius).any())

    def clear_of_solids(self, eye: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The point, brought towards the eye until it is outside the props and above the ground."""
        samples = point + (eye - point) * _TOWARDS_EYE
        free = self._clearance(samples) >= 0
        if self.ground is not None:
            free &= samples[:, 1] >= self.ground
        return samples[free.argmax()]
