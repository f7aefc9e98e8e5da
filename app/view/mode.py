"""How a comparison is being looked at. None of it is part of the scene."""

from typing import NamedTuple


class Mode(NamedTuple):
    view: str = "surface"
    contacts: bool = False
    plots: tuple[str, ...] = ()  # of readings.QUANTITIES
    overlay: bool = False  # whether the panes share one view
    labels: bool = True  # whether a film or a rendered picture has text on it
    equal_ms: float | None = None  # the time of a frame that each pane's substeps are fitted to
    iteration: int | None = None  # under the microscope
    traces: str = "correction"  # what the microscope colours: that, or the "error"
