"""The multipliers that a projection method found for the elements. They are the forces that really acted."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from drapelab.solver.elements.base import Constraint, Corners, Element
from drapelab.solver.model.state import History, Readable, RowMap
from drapelab.solver.simd.values import Real, Reals


class ConstraintSet(NamedTuple):
    """Which of an element's constraints one sweep over a batch projects."""

    kind: type[Element]
    part: Literal["elastic", "viscous", "both"]
    moduli: Reals
    rate: Real = 0.0  # the damping time over the substep, τ/h

    def evaluate(self, x: Corners, before: Corners, rest: Reals) -> list[Constraint]:
        if self.part == "elastic":
            return self.kind.constraints(x, rest, self.moduli)
        viscous = self.kind.viscous_terms(x, before, rest, self.moduli, self.rate)
        if self.part == "viscous":
            return viscous
        # Two squares with one gradient add up to one square: Eq. 26 of the XPBD paper, rearranged.
        share = 1 / (1 + self.rate)
        return [
            Constraint((e.value + self.rate * v.value) * share, e.gradients, e.modulus + v.modulus)
            for e, v in zip(self.kind.constraints(x, rest, self.moduli), viscous, strict=True)
        ]


@dataclass(frozen=True)
class ElementMultipliers(History):
    """For each batch by its key: each sweep's constraints, and their λ (elements, constraints)."""

    by_batch: dict[tuple[str, int], list[tuple[ConstraintSet, Readable]]]

    outdated_by = ("teleport",)

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for sweeps in self.by_batch.values() for _, values in sweeps)

    def transferred(self, rows: RowMap) -> "ElementMultipliers":
        return ElementMultipliers(
            {key: own for key, own in self.by_batch.items() if key[0] in rows.unchanged}
        )
