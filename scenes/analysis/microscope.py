"""The iterations of a run's next substep, carried on past its budget, beside the converged answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drapelab.scenes.analysis.accuracy import reference_for
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.scene import data_of
from drapelab.solver.methods import METHODS

FEWEST, MOST = 40, 200  # iterations
_MOST_BYTES = 64 << 20
_TOLERANCE = 1e-9  # so that a curve does not level off at the reference's own error


@dataclass(frozen=True, eq=False)
class Dissection:
    iterates: list[np.ndarray]  # each (rows, 3) m; the first is the initial guess
    answer: np.ndarray | None
    free: np.ndarray  # (rows,) bool
    remark: str

    def millimetres(self, traces: str, iteration: int) -> np.ndarray:
        """(rows,) the "correction" that an iteration made, or the "error" that it left."""
        other = self.iterates[max(iteration - 1, 0)] if traces == "correction" else self.answer
        return 1e3 * np.linalg.norm(self.iterates[iteration] - other, axis=1)

    @cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """Of each, the root mean square over the free vertices."""
        weights = self.free / max(self.free.sum(), 1)
        return {
            traces: np.sqrt([weights @ self.millimetres(traces, at) ** 2 for at in range(len(self.iterates))])
            for traces in ("correction", "error")[: 1 + (self.answer is not None)]
        }


def dissect(run: Run, on_progress: Callable[[float], None]) -> Dissection:
    plan, x = run.engine.plan, run.engine.state.x
    count = max(min(max(plan.budget.iterations, FEWEST), MOST, _MOST_BYTES // x.nbytes), 1)
    budget = {f"solver.{plan.method}.iterations": count} if plan.method in METHODS else {}
    twin = run.fork(budget)
    twin.engine.on_progress = on_progress
    iterates, _ = twin.engine.dissect(count + 1)
    iterates = [each for each in iterates if np.abs(each).max() < 1e12] or [x[:, :3].copy()]
    answer = None
    if beyond := data_of(run.scene).beyond_reference:
        remark = f"The reference does not cover {beyond}, so only corrections are shown."
    else:
        reference = reference_for(run, on_progress)
        reference.change({"solver.reference.tolerance": _TOLERANCE})
        _, answer = reference.engine.dissect(0)
        remark = reference.engine.method.remark(reference.engine.prepare())
        remark = remark if answer is not None else "The reference did not converge in this substep."
    free = twin.engine.state.x[:, 3] > 0
    free[
        [row for rigid in run.built.model.rigids for row in range(rigid.first + 1, rigid.padded_rows.stop)]
    ] = False
    return Dissection(iterates, answer, free, remark)
