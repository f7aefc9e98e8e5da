"""What a pane shows of one frame. Nothing changes it afterwards, so any thread may read it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from drapelab.app.view.appearance import Appearance
from drapelab.app.view.drawing import Drawing, ScalarField
from drapelab.app.view.environment import Environment
from drapelab.scenes.analysis.fabric_tests import Readout
from drapelab.scenes.schema.scene import Scene
from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.methods.base import Budget


class AnalysisResult(NamedTuple):
    """What a study adds to a picture."""

    x: np.ndarray | None = None  # positions to show in place of the state's
    field: ScalarField | None = None
    ghost: np.ndarray | None = None
    curve: tuple[str, np.ndarray] | None = None  # what the microscope traces, and its mm by iteration
    line: str = ""
    remark: str = ""


@dataclass(frozen=True, eq=False)
class FrameView:
    label: str
    colour: str
    scene: Scene  # with this pane's own settings
    method: str
    device: str
    budget: Budget
    frame: int
    time: float
    step_ms: float | None  # None until a frame has been stepped
    contacts: int
    contact_ms: float  # of `step_ms`
    strain: Strain
    remark: str
    read_positions: Callable[[], np.ndarray]
    outlines: list[np.ndarray]  # points that span each figure
    pinned: np.ndarray  # (n,) bool
    grab: tuple[int, np.ndarray, np.ndarray] | None  # the row held, where it is pulled to, and the point held
    grab_force: float  # N; zero on a collider
    appearances: list[Appearance]
    environment: Environment
    drawing: Drawing
    readings: dict[str, np.ndarray]
    analysis: AnalysisResult
    readouts: list[Readout]
    others: tuple["FrameView", ...] = ()  # that are overlaid on it

    @cached_property
    def x(self) -> np.ndarray:
        """(n, 3) m. From a GPU, they are read back only now."""
        return self.read_positions()

    def body_points(self) -> np.ndarray:
        """The vertices, and the corners of the rigid bodies as far as they are on the stage."""
        rows = [points for each in (self, *self.others) for points in each.outlines]
        if self.analysis.ghost is not None:
            rows += [self.analysis.ghost[each.body.rows] for each in self.appearances]
        return np.concatenate([self.environment.outline(rigid=True), *rows])
