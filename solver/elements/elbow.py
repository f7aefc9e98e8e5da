"""Rope bending at corner 1. Size: 2/(l0 + l1). Moduli: EI, N·m².

C = |t1 − t0| − its rest value, for unit tangents t: 2 sin(θ/2) of the turning angle. A rope has no twist,
so a curved one remembers how far it turns but not in which plane.
"""

from collections.abc import Sequence

from drapelab.solver.algebra import Real, Sym, maximum, total
from drapelab.solver.elements.base import Constraint, Corners, Element, Reals


def _leverage(x: Corners) -> Reals:
    """How fast each corner turns the elbow when it moves sideways, 1/m."""
    first, second = 1 / (x[1] - x[0]).length(), 1 / (x[2] - x[1]).length()
    return [first, first + second, second]


def _turn(x: Corners) -> tuple[Real, Corners]:
    t0, t1 = (x[1] - x[0]).unit(), (x[2] - x[1]).unit()
    inward = (t1 - t0).unit()
    first, _, second = _leverage(x)
    g0, g2 = (inward - t0 * (t0 @ inward)) * first, (inward - t1 * (t1 @ inward)) * second
    return (t1 - t0).length(), [g0, -(g0 + g2), g2]


class Elbow(Element):
    symmetries = ((0, (0, 1, 2)), (1, (0, 1, 2)), (0, (2, 1, 0)))

    @staticmethod
    def rest(x: Corners) -> Reals:
        return [_turn(x)[0]]

    @staticmethod
    def constraints(x: Corners, rest: Reals, moduli: Reals) -> list[Constraint]:
        turn, gradients = _turn(x)
        return [Constraint(turn - rest[0], gradients, moduli[0])]

    @staticmethod
    def geometric_stiffness(x: Corners, rest: Reals, terms: Sequence[Constraint], corner: int) -> Sym:
        # A straight rope is as stiff across the plane of the bend as within it.
        (term,) = terms
        lever = _leverage(x)[corner]
        across = term.modulus * maximum(1 - rest[0] / _turn(x)[0], 0.0)
        return Sym.identity(across * lever * lever) + Sym.outer(term.gradients[corner], -across)

    @classmethod
    def mobilities(cls, x: Corners, w: Reals, rest: Reals, moduli: Reals) -> Reals:
        return [total(wi * lever * lever for wi, lever in zip(w, _leverage(x), strict=True))]
