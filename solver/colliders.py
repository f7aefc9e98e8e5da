"""Static shapes. Each gives the signed distance to its surface, and the outward normal, in its own axes."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import field_validator, model_validator

from drapelab.solver.algebra import Real, Vec, maximum, minimum, select
from drapelab.solver.elements.base import Reals
from drapelab.solver.materials import friction_field
from drapelab.solver.parameters import Colour, Length, Name, Parameters, Vector, quantity, rotation_matrix

_UP = Vec(0.0, 1.0, 0.0)


class Collider(Parameters):
    """Every shape is a core, given by its half extents, grown by a radius."""

    has_edges: ClassVar[bool] = False

    shape: str
    name: Name | None = None
    position: Vector = (0.0, 0.0, 0.0)
    rotation: Vector = (0.0, 0.0, 0.0)
    friction: float = friction_field()
    colour: Colour | None = None

    @property
    def axes(self) -> np.ndarray:
        """The shape's x, y and z in the world, as rows."""
        return rotation_matrix(self.rotation).T

    @property
    def core(self) -> tuple[float, float, float]:
        return 0.0, 0.0, 0.0

    @property
    def skin(self) -> float:
        return 0.0

    @staticmethod
    def distance(point: Vec, core: Reals) -> tuple[Real, Vec]:
        """Signed distance to the core, and its gradient."""
        raise NotImplementedError


class Plane(Collider):
    shape: Literal["plane"] = "plane"
    normal: Vector = (0.0, 1.0, 0.0)

    @field_validator("normal")
    @classmethod
    def _has_direction(cls, normal: Vector) -> Vector:
        if np.linalg.norm(normal) < 1e-12:
            raise ValueError("must not be zero")
        return normal

    @property
    def axes(self) -> np.ndarray:
        up = np.array(self.normal) / np.linalg.norm(self.normal)
        side = np.cross(up, [0, 0, 1] if abs(up[2]) < 0.9 else [1, 0, 0])
        side /= np.linalg.norm(side)
        return np.array([side, up, np.cross(side, up)]) @ super().axes

    @staticmethod
    def distance(point: Vec, core: Reals) -> tuple[Real, Vec]:
        return point.y, _UP


class Sphere(Collider):
    shape: Literal["sphere"] = "sphere"
    radius: Length = 0.5

    @property
    def skin(self) -> float:
        return self.radius

    @staticmethod
    def distance(point: Vec, core: Reals) -> tuple[Real, Vec]:
        return point.length(), point.unit().where(point @ point > 0, _UP)


class _Rounded(Collider):
    has_edges = True

    rounding: float = quantity(0.0, "m", "Radius of the edges.", (0, 1e6))

    @property
    def skin(self) -> float:
        return self.rounding

    @model_validator(mode="after")
    def _rounding_fits(self) -> Self:
        if min(self.core) < 0:
            limit = min(self.core) + self.rounding
            raise ValueError(f"rounding must be at most {limit:g}, half the smallest side")
        return self


def _box_distance(point: Vec, half: Reals) -> tuple[Real, Vec]:
    past = Vec(*(abs(p) - h for p, h in zip(point, half, strict=True)))
    outside = Vec(*(maximum(p, 0.0) for p in past))
    nearest = maximum(past.x, maximum(past.y, past.z))
    face = _UP.where(past.y >= nearest, Vec(1.0, 0.0, 0.0).where(past.x >= nearest, Vec(0.0, 0.0, 1.0)))
    normal = outside.unit().where(nearest > 0, face)
    signed = Vec(*(select(p < 0, -n, n) for p, n in zip(point, normal, strict=True)))
    return outside.length() + minimum(nearest, 0.0), signed


class Box(_Rounded):
    shape: Literal["box"] = "box"
    size: tuple[Length, Length, Length] = (1.0, 1.0, 1.0)

    @property
    def core(self) -> tuple[float, float, float]:
        x, y, z = (side / 2 - self.rounding for side in self.size)
        return x, y, z

    @staticmethod
    def distance(point: Vec, core: Reals) -> tuple[Real, Vec]:
        return _box_distance(point, core)


class Cylinder(_Rounded):
    """About its y axis."""

    shape: Literal["cylinder"] = "cylinder"
    radius: Length = 0.5
    height: Length = 1.0

    @property
    def core(self) -> tuple[float, float, float]:
        return self.radius - self.rounding, self.height / 2 - self.rounding, self.radius - self.rounding

    @staticmethod
    def distance(point: Vec, core: Reals) -> tuple[Real, Vec]:
        radial = Vec(point.x, 0.0, point.z)
        outward = radial.unit().where(radial @ radial > 0, Vec(1.0, 0.0, 0.0))
        distance, normal = _box_distance(Vec(radial.length(), point.y, 0.0), (core[0], core[1], np.inf))
        return distance, outward * normal.x + _UP * normal.y


SHAPES = (Plane, Sphere, Box, Cylinder)
