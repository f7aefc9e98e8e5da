"""Fits a pane's substeps to a time for the frame."""

import statistics

from drapelab.app.session.pane import Pane
from drapelab.scenes.schema.sections import MOST_SUBSTEPS
from drapelab.solver.methods import SOLVERS

_SAMPLE = 9  # frames at one budget, whose median a compile or a busy core does not move
_SLACK = 1.08  # a time within this factor is left alone


def refit(pane: Pane, target_ms: float) -> dict[str, int]:
    """The change that brings it nearer, if any. The reference has no budget to fit."""
    if SOLVERS[pane.method].converges or len(pane.recent_ms) < _SAMPLE:
        return {}
    substeps = pane.run.engine.plan.budget.substeps
    ratio = target_ms / max(statistics.median(list(pane.recent_ms)[-_SAMPLE:]), 1e-3)
    wanted = min(max(round(substeps * min(ratio, 4)), 1), MOST_SUBSTEPS)
    is_near = wanted == substeps or 1 / _SLACK < ratio < _SLACK
    return {} if is_near else {f"solver.{pane.method}.substeps": wanted}
