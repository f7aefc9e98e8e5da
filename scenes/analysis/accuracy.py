"""How far a run is from the converged answer, and what each method's budget costs.

Paths of cloth part chaotically, so an answer is either one frame on from the same state, at the same
substep, or the equilibrium nearest to where the run is.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from drapelab.scenes.errors import DivergedError, SceneError
from drapelab.scenes.mesh.mesh import Mesh
from drapelab.scenes.runtime.run import Moment, Run
from drapelab.scenes.schema.scene import data_of, source_of
from drapelab.scenes.schema.sections import MOST_SUBSTEPS
from drapelab.solver.methods import METHODS
from drapelab.solver.methods.newton.reference import Reference

ANSWERS = ("frame", "rest")
ITERATIONS = (1, 2, 4, 8)
NONE_FOUND = "none of those tried"
_SHARES_OF_SUBSTEPS = (0.25, 0.5, 1, 2)
_TIMINGS = 3

Progress = Callable[[float], None]


class Answer(NamedTuple):
    against: str
    x: np.ndarray  # (rows, 3) m
    free: np.ndarray  # (rows,) bool
    meshes: dict[str, Mesh]
    remark: str

    def fits(self, run: Run) -> bool:
        return self.meshes == run.built.meshes and len(self.x) == len(run.engine.state.x)

    def millimetres(self, run: Run) -> np.ndarray:
        """(rows,)"""
        return 1e3 * np.linalg.norm(run.engine.state.x[:, :3] - self.x, axis=1)

    def sum_up(self, errors: np.ndarray) -> tuple[float, float]:
        """The root mean square over the free vertices, and the largest."""
        return float(np.sqrt(np.mean(errors[self.free] ** 2))), float(errors[self.free].max())


def reference_for(run: Run, on_progress: Progress) -> Run:
    """It goes on from the same state, at the same substep."""
    if beyond := data_of(run.scene).beyond_reference:
        raise SceneError(
            f"{source_of(run.scene)}: the reference does not cover {beyond}, "
            "so there is nothing to measure against"
        )
    twin = run.fork(
        {
            "solver.method": Reference.name,
            "solver.substeps": run.engine.plan.budget.substeps,
            "solver.device": "cpu",
        }
    )
    twin.engine.on_progress = on_progress
    return twin


def answer_for(run: Run, against: str, on_progress: Progress) -> Answer:
    twin = reference_for(run, on_progress)
    remark = twin.engine.method.remark(twin.engine.prepare())
    if not (free := twin.engine.state.x[:, 3] > 0).any():
        raise SceneError(f"{source_of(run.scene)}: every vertex is pinned, so there is nothing to measure")
    if against == "rest":
        twin.settle()
        remark = remark and "The static solve has contact only between vertices and colliders."
    elif not twin.engine.step():  # the engine's own step, which does not tear
        substeps = twin.engine.plan.budget.substeps
        raise DivergedError(f"The reference did not converge at {substeps} substeps. Raise the substeps.")
    return Answer(against, twin.engine.state.x[:, :3].copy(), free, twin.built.meshes, remark)


class Trial(NamedTuple):
    """Errors are None if it diverged, or came to no equilibrium."""

    solver: str
    substeps: int
    iterations: int
    ms_per_frame: float
    rms_error_mm: float | None
    max_error_mm: float | None

    @property
    def verdict(self) -> str:
        return f"{self.substeps}x{self.iterations}, {self.ms_per_frame:.2f} ms a frame"


class Accuracy(NamedTuple):
    trials: list[Trial]
    remarks: list[str]

    def cheapest(self, method: str, error_mm: float) -> Trial | None:
        """Of those whose root mean square error is within that."""
        near = [t for t in self.trials if t.rms_error_mm is not None and t.rms_error_mm <= error_mm]
        return min((t for t in near if t.solver == method), key=lambda t: t.ms_per_frame, default=None)

    def verdict(self, method: str, error_mm: float) -> str:
        if best := self.cheapest(method, error_mm):
            return best.verdict
        errors = [
            (t.rms_error_mm, *t[1:3])
            for t in self.trials
            if t.solver == method and t.rms_error_mm is not None
        ]
        return NONE_FOUND + ("; {1}x{2} is {0:.2g} mm off".format(*min(errors)) if errors else "")


def _budget(method: str, substeps: int, iterations: int) -> dict[str, object]:
    return {"solver.method": method, "solver.substeps": substeps, "solver.iterations": iterations}


def _substep_counts(run: Run) -> list[int]:
    usual = data_of(run.scene).solver.substeps
    return sorted({int(np.clip(round(usual * share), 1, MOST_SUBSTEPS)) for share in _SHARES_OF_SUBSTEPS})


def _trial(run: Run, seconds: list[float], answer: Answer | None) -> Trial:
    plan = run.engine.plan
    rms, largest = answer.sum_up(answer.millimetres(run)) if answer else (None, None)
    return Trial(plan.method, *plan.budget[1:], 1e3 * statistics.median(seconds or [0.0]), rms, largest)


def _sorted(trials: list[Trial], remark: str) -> Accuracy:
    return Accuracy(
        sorted(trials, key=lambda t: (list(METHODS).index(t.solver), t[1:3])), [remark] * bool(remark)
    )


def _go_back(run: Run, start: Moment, budget: dict[str, object]) -> None:
    run.change(budget)
    run.engine.restore(start.state)


def frame_errors(run: Run, methods: Sequence[str], on_progress: Progress) -> Accuracy:
    """Each budget takes one frame from where the run is, which stays there."""
    run, counts, trials = run.fork({}), _substep_counts(run), []
    run.engine.prepare()
    start = run.moment()
    start.state.history.clear()
    for done, substeps in enumerate(counts):
        _go_back(run, start, {"solver.substeps": substeps})
        answer = answer_for(run, "frame", lambda share: on_progress((done + share) / len(counts)))  # noqa: B023
        for budget in (_budget(method, substeps, count) for method in methods for count in ITERATIONS):
            on_progress((done + 1) / len(counts))
            seconds = []
            for _ in range(_TIMINGS):
                _go_back(run, start, budget)
                is_sound = run.engine.step()
                seconds.append(run.engine.step_seconds)
            trials.append(_trial(run, seconds, answer if is_sound else None))
    return _sorted(trials, answer.remark)


def rest_errors(run: Run, frames: int, on_progress: Progress) -> Accuracy:
    """Each budget runs for so many frames, and is judged against the equilibrium nearest to where it ends."""
    budgets = [_budget(m, s, n) for m in METHODS for s in _substep_counts(run) for n in ITERATIONS]
    trials, remark, failure = [], "", None
    for done, budget in enumerate(budgets):
        on_progress(done / len(budgets))
        twin, seconds, answer = run.fork(budget), [], None
        try:
            for _ in range(frames):
                twin.step()
                seconds.append(twin.engine.step_seconds)
            remark = (answer := answer_for(twin, "rest", lambda _: None)).remark
        except DivergedError as error:
            failure = error
        trials.append(_trial(twin, seconds, answer))
    if failure and all(trial.rms_error_mm is None for trial in trials):
        raise failure
    return _sorted(trials, remark)


def measure_accuracy(run: Run, against: str, frames: int, on_progress: Progress) -> Accuracy:
    """One frame is judged `frames` in, which a generous budget reaches."""
    reference_for(run, on_progress)  # refuses at once what it does not cover
    if against == "rest":
        return rest_errors(run, frames, on_progress)
    ahead = run.fork(_budget("xpbd", _substep_counts(run)[-1], 2))
    for _ in range(frames):
        ahead.step()
    ahead.change({"solver.substeps": data_of(run.scene).solver.substeps})
    return frame_errors(ahead, list(METHODS), on_progress)
