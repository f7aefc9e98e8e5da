"""What each method's budget costs, and how far it leaves one frame from the converged answer."""

import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.run import Moment, Run
from drapelab.scenes.scene import data_of, source_of
from drapelab.solver.methods import METHODS

ITERATIONS = (1, 2, 4, 8)
_SHARES_OF_SUBSTEPS = (0.25, 0.5, 1, 2)
_MOST_SUBSTEPS = 10_000
_TIMINGS = 3


class Trial(NamedTuple):
    """Errors are over the free vertices, and None if the frame diverged."""

    solver: str
    substeps: int
    iterations: int
    ms_per_frame: float
    rms_error_mm: float | None
    max_error_mm: float | None


class Accuracy(NamedTuple):
    trials: list[Trial]
    remarks: list[str]

    def cheapest(self, method: str, error_mm: float) -> Trial | None:
        """Of those whose root mean square error is within that."""
        near = [t for t in self.trials if t.rms_error_mm is not None and t.rms_error_mm <= error_mm]
        return min((t for t in near if t.solver == method), key=lambda t: t.ms_per_frame, default=None)


def _use(run: Run, method: str, substeps: int, iterations: int = 1) -> None:
    run.change({"solver.method": method, "solver.substeps": substeps, "solver.iterations": iterations})


def _frame(run: Run, start: Moment) -> np.ndarray | None:
    """The free vertices a frame on, before any tear."""
    run.restore(start)
    return run.engine.state.x[start.state.x[:, 3] > 0, :3] if run.engine.step() else None


def _trial(run: Run, start: Moment, answer: np.ndarray) -> Trial:
    seconds, plan = [], run.engine.plan
    for _ in range(_TIMINGS):
        x = _frame(run, start)
        seconds.append(run.engine.step_seconds)
    setting = plan.method, plan.budget.substeps, plan.budget.iterations, 1e3 * statistics.median(seconds)
    if x is None:
        return Trial(*setting, None, None)
    errors = 1e3 * np.linalg.norm(x - answer, axis=1)
    return Trial(*setting, float(np.sqrt(np.mean(errors**2))), float(errors.max()))


def measure_accuracy(
    run: Run, frames: int, progress: Callable[[list[int]], Iterable[int]] = iter
) -> Accuracy:
    """Paths part chaotically, so all start from one state: `frames` in, at a generous budget.

    Each is judged against the reference at its own substep. `progress` wraps the list of substep counts.
    """
    data, source = data_of(run.scene), source_of(run.scene)
    if beyond := data.beyond_reference:
        raise SceneError(
            f"{source}: the reference does not cover {beyond}, so there is nothing to measure against"
        )
    counts = sorted(
        {int(np.clip(round(data.solver.substeps * s), 1, _MOST_SUBSTEPS)) for s in _SHARES_OF_SUBSTEPS}
    )
    run = run.fork("xpbd")
    _use(run, "xpbd", counts[-1], 2)
    for _ in range(frames):
        run.step()
    run.engine.prepare()
    start, trials = run.moment(), []
    start.state.history.clear()
    if not start.state.x[:, 3].any():
        raise SceneError(f"{source}: every vertex is pinned, so there is nothing to measure")
    for substeps in progress(counts):
        _use(run, "reference", substeps)
        remarks = run.engine.remarks()
        if (answer := _frame(run, start)) is None:
            raise DivergedError(f"The reference did not converge at {substeps} substeps. Raise --substeps.")
        for method in METHODS:
            for iterations in ITERATIONS:
                _use(run, method, substeps, iterations)
                trials.append(_trial(run, start, answer))
    return Accuracy(
        sorted(trials, key=lambda trial: (list(METHODS).index(trial.solver), trial[1:3])), remarks
    )
