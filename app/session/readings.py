"""The quantities that can be plotted, and a pane's recent history of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from drapelab.solver.engine import Engine

KEPT_FRAMES = 600
STRIDE = 8  # frames between two costly readings, while a scene plays


def grab_force(engine: Engine) -> float:
    """Returns the size of the force with which the grab pulls, in N."""
    return float(np.linalg.norm(engine.grab_force()))


class Quantity(NamedTuple):
    """Something that can be plotted against time, with its unit and its tooltip."""

    unit: str
    help: str
    read: Callable[[Engine], float]
    log: bool = False
    is_costly: bool = False  # it takes a pass over the elements


QUANTITIES = {
    "energy": Quantity(
        "J",
        "Kinetic, gravitational and elastic. Joints and gas are left out.",
        lambda engine: engine.gauges().energy(),
        is_costly=True,
    ),
    "strain": Quantity("%", "The mean over the edges.", lambda engine: 100 * engine.edge_strain().mean),
    "volume": Quantity(
        "% of rest", "Of the solids and the closed cloth.", lambda engine: 100 * engine.gauges().volume()
    ),
    "momentum": Quantity("kg·m/s", "The size of the total.", lambda engine: engine.gauges().momentum()),
    "residual": Quantity(
        "g",
        "The force that a substep leaves unbalanced, over the mass, away from contacts.",
        lambda engine: engine.gauges().residual(),
        log=True,
        is_costly=True,
    ),
    "step time": Quantity("ms", "Wall time of a frame.", lambda engine: 1e3 * engine.step_seconds),
    "pin force": Quantity(
        "N", "The total on the pins.", lambda engine: engine.gauges().pin_force(), is_costly=True
    ),
    "grab force": Quantity("N", "The force with which the grab pulls.", grab_force),
}


def due(names: Sequence[str], frame: int) -> list[str]:
    """Returns the quantities to read at a frame of a playing scene. Costly ones are read every few frames."""
    return [name for name in names if frame % STRIDE == 0 or not QUANTITIES[name].is_costly]


class Readings:
    """A pane's history of the plotted quantities. Only those on show are read, since some cost a frame."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 1 + len(QUANTITIES)))  # never written in place: frame views share it

    def take(self, engine: Engine, names: Sequence[str]) -> None:
        """Appends the named quantities at the engine's current time."""
        self._forget_after(engine.host_state.time - 0.5 / engine.plan.budget.fps)
        values = [each.read(engine) if name in names else np.nan for name, each in QUANTITIES.items()]
        self._rows = np.vstack([self._rows[1 - KEPT_FRAMES :], [engine.host_state.time, *values]])

    def _forget_after(self, time: float) -> None:
        self._rows = self._rows[: np.searchsorted(self._rows[:, 0], time, "right")]

    def until(self, time: float) -> dict[str, np.ndarray]:
        """Returns each quantity's history by name, and "time". Readings after that time are forgotten."""
        self._forget_after(time)
        return dict(zip(("time", *QUANTITIES), self._rows.T, strict=True))
