"""Position based dynamics (Müller, Heidelberger, Hennix and Ratcliff 2006), Section 3."""

import math
from collections.abc import Iterator

import numpy as np

from drapelab.solver.elements.base import coupling
from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.projection import Law, Pass, ProjectionMethod, Sweep
from drapelab.solver.model.materials import Material
from drapelab.solver.model.model import Batch, DeformableBody
from drapelab.solver.model.parameters import Parameters, quantity, switch
from drapelab.solver.simd.algebra import TINY, Real, Sym, Vec, select
from drapelab.solver.simd.memory import Rows, Table
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.values import Sums
from drapelab.solver.terms.rigid.constraints import TieLaw


class PBDOptions(Parameters):
    iteration_correction: bool = switch(
        True,
        "Use k' = 1 − (1 − k)^(1/n), so that more iterations stiffen less. "
        "It cannot undo a change of substeps.",
    )
    damping_frequency: float = quantity(
        6.0,
        "Hz",
        "PBD damps all deformation alike: as much as the material's damping time would damp this frequency.",
        (0, 1e4),
        (0.5, 100),
        log=True,
    )


class PBD(ProjectionMethod):
    name = "pbd"
    colour = "#f5a142"
    summary = "Position based dynamics corrects by a fraction k. Its stiffness drifts with the budget."
    Options = PBDOptions

    def record(self, program: Program, step: Substep) -> None:
        super().record(program, step)
        state = step.state
        projections = []
        for batch, material in self.model.stiff_batches():
            sweep = self.plan(batch, Law(batch.kind, "elastic", batch.moduli(material)))
            stiffness = self._stiffness(batch, material, step)
            projections.append(Sweep(batch, _project, sweep, stiffness))
        for body, fraction in self._dampings(step):
            program.add(_damp, state.x[body.padded_rows], state.v[body.padded_rows], fraction)
        self.predict(program, step)
        self.iterate(program, step, projections)
        self.finish(program, step)

    def _dampings(self, step: Substep) -> Iterator[tuple[DeformableBody, float]]:
        """Each damped body, and the share of its deformation's velocity that a substep takes."""
        for body in self.model.bodies:
            if rate := body.material.damping * (math.tau * step.options.damping_frequency) ** 2:
                yield body, -math.expm1(-rate * step.budget.h)

    def tie_law(self, step: Substep) -> TieLaw:
        """A compliant joint's k is held at the scene's own substep too. To first order, k' is k/n."""
        sweeps = step.budget.iterations if step.options.iteration_correction else 1
        softening = sweeps * (step.budget.h / step.written_budget.h) ** 2
        return TieLaw(step.budget.h, softening=softening, accumulates=False)

    def _stiffness(self, batch: Batch, material: Material, step: Substep) -> tuple[np.ndarray, np.ndarray]:
        """Tables of k' and of W = Σ w|∇C|² at rest.

        k = W/(W + α/h²) matches the material at the scene's own substep, and is held at any other.
        """
        root = 1 / step.budget.iterations if step.options.iteration_correction else 1.0

        def compute(part: Batch) -> list[np.ndarray]:
            x, rest, moduli = part.points(self.model.rest), part.rest(self.model.rest), part.moduli(material)
            mobilities = part.kind.mobilities(x, list(step.state.x[part.corners, 3].T), rest, moduli)
            fractions = []
            for mobility, term in zip(mobilities, part.kind.constraints(x, rest, moduli), strict=True):
                odds = mobility * part.size * term.modulus * step.written_budget.h**2  # k/(1 − k)
                fractions.append(-np.expm1(-root * np.log1p(odds)))
            return [*fractions, *mobilities]

        groups, columns = self.groups(batch), batch.by_parts(compute)
        return groups.table(columns[: len(columns) // 2]), groups.table(columns[len(columns) // 2 :])

    def remark(self, step: Substep) -> str:
        if step.budget == step.written_budget:
            return ""
        _, substeps, iterations = step.written_budget
        sweeps = 1 if step.options.iteration_correction else step.budget.iterations
        ratio = sweeps * (step.written_budget.h / step.budget.h) ** 2  # where k is small
        words = f"Each substep still corrects by the share k that was set at {substeps}×{iterations}"
        if math.isclose(ratio, 1):
            return f"{words}, so the material may drift."
        times, way = (ratio, "stiff") if ratio > 1 else (1 / ratio, "soft")
        return f"{words}, so it is about {float(f'{times:.2g}'):g}× too {way}."


def _project(
    sweep: Pass, fractions: Table, rest_mobilities: Table, x: Rows, before: Rows, iteration: Real
) -> None:
    """Δx = −k' w ∇C · C / W, with W = Σ w|∇C|² (Eq. 8, 9), for the constraints of one element in turn.

    The paper's W is the current one, which vanishes in a crushed triangle and flings its corners away. So
    a soft constraint leans on its W at rest. For a spring, or at k = 1, that changes nothing.
    """
    for index in sweep.corners.groups():
        group = sweep.gather(index, x, before)
        steps: list[Real] = []
        constraints = zip(group.terms, fractions[index], rest_mobilities[index], strict=True)
        for term, fraction, at_rest in constraints:
            value = term.value
            for earlier, change in zip(group.terms, steps, strict=False):
                value = value + coupling(term, earlier, group.w) * change
            mobility = at_rest + fraction * (coupling(term, term, group.w) - at_rest)
            steps.append(value * select(mobility > TINY**0.5, -fraction / mobility, 0.0))
        totals = sweep.totals(index, iteration)
        sweep.multipliers[index] = [total + change for total, change in zip(totals, steps, strict=True)]
        group.move(x, steps)


def _damp(x: Rows, v: Rows, fraction: Real) -> None:
    """Move each velocity towards the body's rigid motion (Section 3.5). Pinned vertices take no part."""
    moments = Sums(x.trace, [0.0] * 16)
    for group in x.groups():
        rows = x.consecutive(group)
        *position, w = x[rows]
        point, velocity, mass = Vec(*position), Vec.of(v[rows]), select(w > 0, 1 / w, 0.0)
        moment = point * mass
        moments.add([mass, *moment, *(velocity * mass), *moment.cross(velocity), *Sym.outer(point, mass)])
    mass, *sums = (value.total() for value in moments.values)
    centre, drift = Vec(*sums[0:3]) * (1 / (mass + TINY)), Vec(*sums[3:6]) * (1 / (mass + TINY))
    momentum = Vec(*sums[6:9]) - centre.cross(drift) * mass
    spread = Sym(*sums[9:]) + Sym.outer(centre, -mass)
    # The small excess keeps the inertia of a straight rope invertible.
    inertia = Sym(*(-entry for entry in spread)) + Sym.identity(spread.trace() * (1 + 1e-10))
    spin = inertia.solve(momentum, 0.0)

    for group in x.groups():
        rows = x.consecutive(group)
        *position, w = x[rows]
        velocity, rigid = Vec.of(v[rows]), drift + spin.cross(Vec(*position) - centre)
        v[rows] = *(velocity + (rigid - velocity) * select(w > 0, fraction, 0.0)), 0.0
