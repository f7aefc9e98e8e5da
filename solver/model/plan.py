"""How a model is to be stepped."""

from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from drapelab.solver.model.parameters import Parameters

Options = TypeVar("Options", bound=Parameters)


class Budget(NamedTuple):
    fps: float
    substeps: int  # in a frame
    iterations: int  # in a substep

    @property
    def h(self) -> float:
        """The length of a substep, s."""
        return 1 / (self.fps * self.substeps)


@dataclass(frozen=True)
class Plan:
    method: str
    options: Parameters  # an instance of the method's `Options`
    budget: Budget
    written_budget: Budget  # the scene file's own budget, before any flag or slider; PBD is tuned at it

    def options_as(self, kind: type[Options]) -> Options:
        """The options, for the method whose class of options this is."""
        assert isinstance(self.options, kind)
        return self.options
