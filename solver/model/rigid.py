"""Rigid bodies and joints as a model holds them."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from drapelab.solver.model.parameters import Coordinate, Parameters, Vector, quantity, switch
from drapelab.solver.model.rigid_shapes import RigidShape

TURN = 4  # the row of a rigid body's rotation, counted from its centre's


def quaternions_of(axes: np.ndarray) -> np.ndarray:
    """(..., 4) x, y, z and w ≥ 0, for axes (..., 3, 3) given as rows."""
    from scipy.spatial.transform import Rotation  # slow to import, and few runs need it

    return Rotation.from_matrix(axes.swapaxes(-1, -2)).as_quat(canonical=True)


def axes_of(quaternion: np.ndarray) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    return Rotation.from_quat(quaternion).as_matrix().T


@dataclass(eq=False)
class RigidBody:
    """Its rows are its centre, the tips of its axes, and its turn since the start of the substep.

    The turn is √I times the angle, about the body's own axes, so that it moves as a particle of unit mass.
    """

    name: str
    shape: RigidShape
    first: int = 0

    @property
    def rows(self) -> slice:
        """Its one vertex."""
        return slice(self.first, self.first + 1)

    @property
    def padded_rows(self) -> slice:
        return slice(self.first, self.first + TURN + 1)

    @property
    def rest(self) -> np.ndarray:
        return np.array([self.shape.position])

    @property
    def mass(self) -> np.ndarray:
        return np.array([self.shape.mass])

    @property
    def size(self) -> float:
        return 2 * self.shape.reach

    def axes(self, x: np.ndarray) -> np.ndarray:
        """As rows."""
        return x[self.first + 1 : self.first + TURN, :3] - x[self.first, :3]

    def place(self, x: np.ndarray, centre: np.ndarray, axes: np.ndarray) -> None:
        x[self.first : self.first + TURN, :3] = centre + np.vstack([np.zeros(3), axes])

    def spin(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        """rad/s about the world's axes."""
        return v[self.first + TURN, :3] / np.sqrt(self.shape.inertia) @ self.axes(x)

    def set_spin(self, x: np.ndarray, v: np.ndarray, spin: np.ndarray) -> None:
        v[self.first + TURN, :3] = self.axes(x) @ spin * np.sqrt(self.shape.inertia)


class HingeSpring(Parameters):
    stiffness: float = quantity(
        1.0, "N·m/rad", "Of the hinge's spring.", (1e-12, 1e15), (0.01, 1e4), log=True
    )
    angle: float = quantity(0.0, "°", "Where the spring is slack.", (-180, 180))


class Motor(Parameters):
    speed: float = quantity(1.0, "rad/s", "What the motor aims at.", (-1e4, 1e4), (-10, 10))
    torque: float = quantity(1e9, "N·m", "The most that it gives.", (0, 1e15), (0.01, 1e4), log=True)


_KEYS_OF_KINDS = {
    "distance": {"length", "limits"},
    "ball": set(),
    "hinge": {"axis", "limits", "spring", "motor", "angular_compliance"},
    "weld": {"angular_compliance"},
}


class JointLaw(Parameters):
    """How a joint holds, whatever it joins."""

    kind: Literal["distance", "ball", "hinge", "weld"] = "ball"
    compliance: float = quantity(0.0, "m/N", "Give per force; zero is hard.", (0, 1e9), (1e-7, 1), log=True)
    angular_compliance: float = quantity(
        0.0, "rad/(N·m)", "Give per torque; zero is hard.", (0, 1e9), (1e-6, 10), log=True
    )
    damping: float = quantity(0.0, "s", "Time constant of whatever gives.", (0, 100), (1e-4, 1), log=True)
    length: Annotated[float, Field(ge=0, le=1e6, strict=True)] | None = None
    axis: Vector | None = None
    limits: tuple[Coordinate, Coordinate] | None = None
    spring: HingeSpring | None = None
    motor: Motor | None = None
    one_way: bool = switch(False, "Leave what it is joined to unmoved.")
    collide: bool = switch(False, "Let a rigid body collide with what it is joined to.")

    @property
    def own_keys(self) -> set[str]:
        """Those that some other kind lacks."""
        return _KEYS_OF_KINDS[self.kind]

    @model_validator(mode="after")
    def _suits_its_kind(self) -> Self:
        if idle := self.model_fields_set & set().union(*_KEYS_OF_KINDS.values()) - self.own_keys:
            raise ValueError(f"`{min(idle)}` does not apply to a {self.kind} joint; remove it")
        if self.kind == "hinge" and np.linalg.norm(self.axis or 0) < 1e-12:
            raise ValueError("a hinge needs an `axis` that is not zero")
        if self.limits:
            low, high = self.limits
            if low > high:
                raise ValueError("`limits` must have the lower one first")
            if self.kind == "hinge" and high - low >= 360:
                raise ValueError("`limits` must be under 360° apart; remove them to let it turn freely")
            if self.kind == "distance" and (low < 0 or self.length is not None):
                raise ValueError("a distance joint takes a `length` or `limits`, neither of them negative")
        return self


class End(NamedTuple):
    owner: str | None  # a body's or a collider's name; None is the world
    points: np.ndarray  # (k, 3) m, where the owner is written
    vertices: np.ndarray | None = None  # (k,) of a deformable owner; with no owner, rows of the state


class Joint(NamedTuple):
    """One joint for each pair of points."""

    name: str
    law: JointLaw
    body: End
    to: End
