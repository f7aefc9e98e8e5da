"""The converged answer: Newton's method with a line search, on the energy that the other methods share."""

from collections.abc import Callable
from functools import partial

import numpy as np

from drapelab.solver.methods.base import Method, Substep
from drapelab.solver.methods.newton.descent import Descent
from drapelab.solver.model.model import DeformableBody
from drapelab.solver.model.parameters import Parameters, quantity
from drapelab.solver.simd.program import Program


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
        step.contact.detector.tally["contacts"] = 0  # another method's
        self._descent = Descent(self.model, step.state, step.contact.obstacles, step.budget.h, program)
        self._finish = program.part()
        self.predict(program, step)
        self.finish(self._finish, step)

    def run(self, program: Program, step: Substep, progress: Callable[[float], None]) -> float:
        """A substep that does not converge spoils the frame, which then counts as diverged."""

        def on_step(done: int, share: float) -> None:
            progress((done + share) / step.budget.substeps)
            step.iterates.take()

        self._descent.forget()
        for done in range(step.budget.substeps):
            program.run()
            if not self._descent.solve(step.options.tolerance, partial(on_step, done)):
                step.state.x[:, :3] = np.nan
                break
            self._finish.run()
        return 0.0

    def colour_classes(self, body: DeformableBody) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(body.rows.start, body.rows.stop)[:, None], np.zeros(len(body.rest), int)

    def remark(self, step: Substep) -> str:
        if step.contact.has_pairs:
            return "The reference converges contact at vertices only. Edges and faces are just kept apart."
        return ""
