"""A tet that resists a change of volume alone: C = V/V0 − 1. Size: rest volume. Moduli: one, Pa."""

from drapelab.solver.elements.base import Constraint, Corners, Element, balanced
from drapelab.solver.elements.tet import Tet
from drapelab.solver.simd.values import Reals


class Bulk(Element):
    symmetries = Tet.symmetries

    @staticmethod
    def rest(x: Corners) -> Reals:
        """The reciprocal of six times the rest volume."""
        return [1 / ((x[1] - x[0]) @ (x[2] - x[0]).cross(x[3] - x[0]))]

    @staticmethod
    def constraints(x: Corners, rest: Reals, moduli: Reals) -> list[Constraint]:
        a, b, c = (corner - x[0] for corner in x[1:])
        gradients = balanced(*(face * rest[0] for face in (b.cross(c), c.cross(a), a.cross(b))))
        return [Constraint(a @ gradients[1] - 1, gradients, moduli[0])]
