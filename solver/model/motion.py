"""How a collider moves by itself: keyframes, a steady velocity and a steady spin."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from drapelab.solver.model.parameters import Name, Parameters, Vector, rotation_matrix, switch

_STILL = (0.0, 0.0, 0.0)


class Keyframe(Parameters):
    """A pose at a time. A position or rotation that it leaves out stays as in the keyframe before."""

    time: Annotated[float, Field(gt=0, le=1e9, strict=True)]
    position: Vector | None = None
    rotation: Vector | None = None


def check_keyframes(keyframes: tuple[Keyframe, ...], repeat: bool) -> None:
    if any(a.time >= b.time for a, b in pairwise(keyframes)):
        raise ValueError("the `time` of each of the `keyframes` must be later than the one before")
    if repeat and not keyframes:
        raise ValueError("`repeat` needs `keyframes`")


def _rotations(vectors: np.ndarray) -> np.ndarray:
    """(k, 3, 3) rotations about each vector by its length, from Rodrigues's formula."""
    angle, skew = np.linalg.norm(vectors, axis=1)[:, None, None], np.cross(np.eye(3), vectors[:, None])
    return np.eye(3) + np.sinc(angle / np.pi) * skew + 0.5 * np.sinc(angle / (2 * np.pi)) ** 2 * skew @ skew


class Moving(Parameters):
    """A start pose, and a motion that is prescribed rather than simulated."""

    position: Vector = _STILL
    rotation: Vector = _STILL
    velocity: Vector = _STILL
    angular_velocity: Vector = _STILL
    keyframes: tuple[Keyframe, ...] = ()
    repeat: bool = switch(False, "Go back and forth through the keyframes.")
    follow: Name | None = None

    @model_validator(mode="after")
    def _one_motion(self) -> Self:
        check_keyframes(self.keyframes, self.repeat)
        if self.follow and self.moves:
            raise ValueError("a collider with `follow` cannot have a velocity or keyframes of its own")
        return self

    @property
    def moves(self) -> bool:
        return bool(self.keyframes) or any(self.velocity) or any(self.angular_velocity)

    def _interpolated(self, name: str, times: np.ndarray) -> np.ndarray:
        knots, values = [0.0], [getattr(self, name)]
        for keyframe in self.keyframes:
            knots.append(keyframe.time)
            values.append(getattr(keyframe, name) or values[-1])
        if self.repeat:
            times = knots[-1] - np.abs(times % (2 * knots[-1]) - knots[-1])
        return np.column_stack([np.interp(times, knots, axis) for axis in zip(*values, strict=True)])

    def spun(self, time: float) -> np.ndarray:
        """(3, 3) the rotation that its angular velocity has made by a time."""
        return _rotations(np.outer([time], self.angular_velocity))[0]

    def displacements(self, times: np.ndarray, extra_turn: np.ndarray | None = None) -> np.ndarray:
        """(k, 4, 4) the transforms from the start pose to the pose at each of the times.

        An `extra_turn` (3, 3) about its own position comes before the spin.
        """
        if not self.moves and extra_turn is None:
            return np.eye(4)[None].repeat(len(times), axis=0)
        turn = rotation_matrix(self._interpolated("rotation", times)) @ rotation_matrix(self.rotation).T
        turn = turn if extra_turn is None else extra_turn @ turn
        matrices = np.tile(np.eye(4), (len(times), 1, 1))
        matrices[:, :3, :3] = turn = _rotations(np.outer(times, self.angular_velocity)) @ turn
        matrices[:, :3, 3] = (
            self._interpolated("position", times) + np.outer(times, self.velocity) - turn @ self.position
        )
        return matrices
