"""A spring of zero length, which attaches a vertex to the hand. Moduli: one, N/m."""

from drapelab.solver.elements.base import Constraint, Corners, Element, balanced
from drapelab.solver.simd.algebra import Vec
from drapelab.solver.simd.values import Reals

_AXES = Vec(1.0, 0.0, 0.0), Vec(0.0, 1.0, 0.0), Vec(0.0, 0.0, 1.0)


class Attachment(Element):
    symmetries = ((0, (0, 1)), (0, (1, 0)))

    @staticmethod
    def rest(x: Corners) -> Reals:
        return []

    @staticmethod
    def constraints(x: Corners, rest: Reals, moduli: Reals) -> list[Constraint]:
        # One constraint an axis: the distance itself has no gradient at zero.
        gaps = x[1] - x[0]
        return [Constraint(gap, balanced(axis), moduli[0]) for gap, axis in zip(gaps, _AXES, strict=True)]
