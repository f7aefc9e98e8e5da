"""What a pane shows of one frame. Nothing changes it afterwards, so any thread may read it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from drapelab.app import views
from drapelab.app.commands import Handle
from drapelab.app.figure import Figure
from drapelab.app.stage import Stage
from drapelab.scenes.analysis.fabric_tests import Readout
from drapelab.scenes.schema.scene import Scene
from drapelab.solver.diagnostics.strain import Strain
from drapelab.solver.methods.base import Budget


class Finding(NamedTuple):
    """What a study adds to a picture."""

    x: np.ndarray | None = None  # positions to show in place of the state's
    field: views.Field | None = None
    ghost: np.ndarray | None = None
    curve: tuple[str, np.ndarray] | None = None  # what the microscope traces, and its mm by iteration
    line: str = ""
    remark: str = ""


@dataclass(frozen=True, eq=False)
class Picture:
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
    figures: list[Figure]
    stage: Stage
    drawing: views.Drawing
    readings: dict[str, np.ndarray]
    finding: Finding
    readouts: list[Readout]
    others: tuple["Picture", ...] = ()  # that are overlaid on it

    @cached_property
    def x(self) -> np.ndarray:
        """(n, 3) m. From a GPU, they are read back only now."""
        return self.read_positions()

    def body_points(self) -> np.ndarray:
        """The vertices, and the corners of the rigid bodies as far as they are on the stage."""
        rows = [points for each in (self, *self.others) for points in each.outlines]
        if self.finding.ghost is not None:
            rows += [self.finding.ghost[each.body.rows] for each in self.figures]
        return np.concatenate([self.stage.outline(rigid=True), *rows])

    def handle(self, row: int, point: np.ndarray) -> Handle:
        for figure in self.figures:
            if row in range(figure.body.rows.start, figure.body.rows.stop):
                vertex = row - figure.body.first
                return Handle(figure.body.name, vertex, int(figure.roots[vertex]))
        piece = next(piece for piece in self.stage.pieces if piece.prop.first == row)
        return Handle(
            piece.name, anchor=tuple((piece.axes @ (point - piece.origin) * piece.is_rigid).tolist())
        )
