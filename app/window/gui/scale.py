"""Maps a slider's travel to values."""

import math
from dataclasses import dataclass

_DECADES_ABOVE_ZERO = 3  # of a logarithmic slider that starts at zero
_ZERO_TRAVEL = 0.04  # the part of such a slider that means zero


@dataclass(frozen=True)
class Scale:
    """The range of a slider, linear or logarithmic. With `whole`, its values are integers."""

    low: float
    high: float
    log: bool = False
    zero: bool = False  # whether the start of a logarithmic slider means zero
    whole: bool = False

    @property
    def _least(self) -> float:
        return self.low or self.high / 10**_DECADES_ABOVE_ZERO

    @property
    def _start(self) -> float:
        return _ZERO_TRAVEL if self.zero else 0.0

    def position(self, value: float) -> float:
        """Returns where a value sits, from 0 to 1. A value past an end sits at that end."""
        if not self.log:
            return min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)
        if value < self._least:
            return self._start if value else 0.0
        share = math.log(value / self._least) / math.log(self.high / self._least)
        return self._start + (1 - self._start) * min(share, 1.0)

    def value(self, position: float) -> float:
        """Returns the value at a position, rounded as a person would type it."""
        if not self.log:
            exact = self.low + position * (self.high - self.low)
            digits = 2 - math.floor(math.log10(self.high - self.low))
            return round(exact) if self.whole else round(exact, digits)
        if position < self._start:
            return 0.0
        exact = self._least * (self.high / self._least) ** ((position - self._start) / (1 - self._start))
        return round(exact) if self.whole else float(f"{exact:.2g}")
