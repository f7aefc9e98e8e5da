"""The converged answer: Newton's method with a line search, on the energy that the other methods share."""

from collections.abc import Callable
from functools import partial

import numpy as np

from drapelab.solver.collision.parts import has_pairs
from drapelab.solver.methods.base import Method, Substep
from drapelab.solver.methods.newton.descent import NewtonSolver
from drapelab.solver.model.parameters import Parameters, quantity
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.base import Term


class ReferenceOptions(Parameters):
    tolerance: float = quantity(
        1e-5,
        "",
        "The largest unbalanced force left on any vertex, over its weight.",
        (1e-14, 1),
        (1e-9, 1e-2),
        log=True,
    )


class Reference(Method):
    name = "reference"
    colour = "#d9d4f0"
    summary = "Solves each substep to convergence. It is the answer, and far from real time."
    Options = ReferenceOptions
    converges = True

    def record(self, program: Program, step: Substep) -> None:
        """The solve runs in Python, between the prediction and a second program that finishes the substep."""
        self._solver, self._finish = NewtonSolver(step, step.h, program), program.part()
        self.predict(program, step)
        self.finish(self._finish, step)

    def run(self, program: Program, step: Substep, substeps: int, progress: Callable[[float], None]) -> float:
        """A substep that does not converge spoils the frame, which then counts as diverged."""

        def on_step(done: int, share: float) -> None:
            progress((done + share) / substeps)
            step.iterates.take()

        self._solver.forget()
        for done in range(substeps):
            program.run()
            if not self._solver.solve(
                step.plan.options_as(ReferenceOptions).tolerance, partial(on_step, done)
            ):
                step.state.x[:, :3] = np.nan
                break
            self._finish.run()
        return 0.0

    def remark(self, step: Substep) -> str:
        for kind in (type(term) for term in step.terms):
            if kind.project is not Term.project and kind.potentials is Term.potentials:
                return f"The reference leaves out the {kind.__name__} term, which has no energy."
        if has_pairs(step.model):
            return "The reference converges contact at vertices only. Edges and faces are just kept apart."
        return ""
