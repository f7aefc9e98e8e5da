"""Extended position based dynamics (Macklin, Müller and Chentanez 2016), Algorithm 1."""

import numpy as np

from drapelab.solver.elements.base import Element, coupling
from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.projection import Law, Pass, ProjectionMethod, Sweep
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Batch
from drapelab.solver.simd.algebra import Real, solve_symmetric, total
from drapelab.solver.simd.memory import Rows
from drapelab.solver.simd.program import Program

_ROUNDING = 1 + 1e-12  # keeps a block of dependent, nearly rigid constraints positive definite
# Undoing a large change of strain in one linear step flings a tet's corners. For each such change in a
# substep, damping adds the block's trace to its diagonal: a shorter step to the same converged answer.
VIOLENT = 0.03


class XPBD(ProjectionMethod):
    name = "xpbd"
    colour = "#4cb8f5"
    summary = "Extended position based dynamics has real compliance. Short of substeps, it stretches."

    def record(self, program: Program, step: Substep) -> None:
        super().record(program, step)
        projections = [
            Sweep(batch, _project, self.plan(batch, law), numbers=(1 / step.budget.h**2,))
            for batch, material in self.model.stiff_batches()
            for law in self._laws(batch, material, step)
        ]
        self.predict(program, step)
        self.iterate(program, step, projections)
        self.finish(program, step)

    def _laws(self, batch: Batch, material: Material, step: Substep) -> list[Law]:
        form = self._form(batch, material, step)
        moduli, rate = batch.moduli(material), material.damping / step.budget.h
        if not rate:
            return [Law(form, "elastic", moduli)]
        if form.has_own_damping:
            return [Law(form, "elastic", moduli), Law(batch.kind, "viscous", moduli, rate)]
        return [Law(form, "both", moduli, rate)]

    def _step_ratio(self, batch: Batch, material: Material, step: Substep) -> float:
        """The largest h² k Σ w|∇C|² of the batch's first constraint."""
        x, rest, moduli = batch.points(self.model.rest), batch.rest(self.model.rest), batch.moduli(material)
        mobility = batch.kind.mobilities(x, list(step.state.x[batch.corners, 3].T), rest, moduli)[0]
        return float(np.max(batch.size * mobility)) * moduli[0] * step.budget.h**2

    def _form(self, batch: Batch, material: Material, step: Substep) -> type[Element]:
        small_step = batch.kind.small_step_form()
        if small_step is None or step.budget.iterations > 1:
            return batch.kind
        return small_step.kind if self._step_ratio(batch, material, step) <= small_step.limit else batch.kind

    def remark(self, step: Substep) -> str:
        excess = [
            self._step_ratio(batch, material, step) / small_step.limit
            for batch, material in self.model.stiff_batches()
            if (small_step := batch.kind.small_step_form())
        ]
        if max(excess, default=0) <= 1 or step.budget.iterations > 1:
            return ""
        needed = int(np.ceil(step.budget.substeps * max(excess) ** 0.5))
        return f"Under {needed} substeps, XPBD's tets are softer than asked. Accuracy takes twice that."


def _project(sweep: Pass, x: Rows, before: Rows, per_h_squared: Real, iteration: Real) -> None:
    """(∇C W ∇Cᵀ + α~) Δλ = −C − α~ λ (Eq. 16), over the constraints of one element together."""
    for index in sweep.corners.groups():
        group, totals = sweep.gather(index, x, before), sweep.totals(index, iteration)
        terms = group.terms
        compliances = [group.per_size * (per_h_squared / term.modulus) for term in terms]
        matrix = [[coupling(a, b, group.w) for b in terms[: row + 1]] for row, a in enumerate(terms)]
        ballast = -0.0
        if sweep.law.part == "viscous":
            violence = total(abs(term.value) for term in terms) * (1 / VIOLENT)
            ballast = violence * total(row[-1] for row in matrix)
        for row, compliance in zip(matrix, compliances, strict=True):
            row[-1] = row[-1] * _ROUNDING + compliance + ballast
        residuals = [-term.value - a * lam for term, a, lam in zip(terms, compliances, totals, strict=True)]
        steps, _ = solve_symmetric(matrix, residuals)
        sweep.multipliers[index] = [lam + change for lam, change in zip(totals, steps, strict=True)]
        group.move(x, steps)
