"""What the parts of the benchmark share: a row of its table, and timing two sides in turns."""

import multiprocessing
import re
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

FRAMES_IN_A_TURN = 5  # short turns, so that a busy moment slows both sides
ROW = "{:<31} {:<19} {:>8} {:>8} {:<3} {:>6} {:>7}  {:<7} {}"
HEADINGS = "work", "against", "ours", "theirs", "", "ratio", "target", "", ""


class Row(NamedTuple):
    """The ratio is theirs over ours, to be at least `least`; or else its inverse, to be at most `most`."""

    work: str
    against: str
    ours: float
    theirs: float
    least: float | None = None
    most: float | None = None
    unit: str = "ms"
    note: str = ""
    is_sound: bool = True

    @property
    def ratio(self):
        return self.theirs / self.ours if self.least else self.ours / self.theirs

    @property
    def is_met(self):
        return self.is_sound and (self.ratio >= self.least if self.least else self.ratio <= self.most)

    def __str__(self):
        figures = f"{self.ours:.3g}", f"{self.theirs:.4g}", self.unit, f"{self.ratio:.2f}"
        target = f">= {self.least}" if self.least else f"<= {self.most}"
        verdict = "met" if self.is_met else "MISSED" if self.is_sound else "WRONG"
        return ROW.format(self.work, self.against, *figures, target, verdict, self.note)


def apart(function, *arguments):
    """In a new process: pypbd has one global world, and a peak of memory never falls."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def peak_bytes():
    """This process's peak memory. On Linux, `ru_maxrss` would start from the parent's."""
    if sys.platform == "linux":
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def timed(action):
    """ms"""
    started = time.perf_counter()
    action()
    return 1e3 * (time.perf_counter() - started)


def in_turns(sides, turns, between=lambda: None):
    """The ms of each frame of each side."""
    times = [[] for _ in sides]
    for _ in range(turns):
        for side, own in zip(sides, times, strict=True):
            own.extend(timed(side.advance) for _ in range(FRAMES_IN_A_TURN))
        between()
    return times
