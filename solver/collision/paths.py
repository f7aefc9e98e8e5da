"""The straight path that each row is predicted to keep to, until the end of a window of substeps.

The broad phase lists the pairs that could touch on those paths, so bodies that fall together cost nothing. A
row that deviates from its path by more than its slack gets a new one. Throughout this package, `left` is the
number of substeps from the start of the current one to the end of the window.
"""

from typing import NamedTuple

import numpy as np

from drapelab.solver.simd.algebra import Vec, maximum, select, sqrt
from drapelab.solver.simd.arrays import gather, lanes, scatter, single
from drapelab.solver.simd.control import Variable, bits_of, span, when
from drapelab.solver.simd.kernel import procedural
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.records import Record, Records

LANES = 8  # Rows and pairs are measured this many at a time, on any processor.
RENEWAL = 0.8  # When any row needs a new path, so do all that have used this share of their slack.
CANDIDATES_FULL, CONTACTS_FULL, NOT_FINITE = 1, 2, 3  # After any of these faults, a frame skips all contact.
_ROUNDED_UP = 1 + 1e-6


class Window(Record):
    """The progress of collision detection. The first three are flags that a program jumps on."""

    needs_search: int
    needs_round: int  # whether CCD has moved a row, and must test again
    has_escaped: int  # whether a row is outside its slack
    left: float
    length: float  # substeps
    longest: float  # substeps that the next window may have
    is_new: bool  # whether the current search begins a window
    searches: int  # in this window
    first_cost: int  # the tests in the search that began the window
    rounds: int  # of CCD in the current substep
    fault: int


class Paths(NamedTuple):
    window: Records[Window]  # (1,)
    end: np.ndarray  # (n, 4) m: each path at the end of the window, and the row's slack
    step: np.ndarray  # (n, 4) m along it in each substep
    deviation: np.ndarray  # (n,) float32 m: the furthest that the row is from its path in the current substep
    changed: np.ndarray  # (n,) bool: whether the path is new to the latest search

    @staticmethod
    def of(rows: int) -> "Paths":
        flags = allocate((rows,), np.float32), allocate((rows,), bool)
        return Paths(Window.zeros(1), allocate((rows, 4)), allocate((rows, 4)), *flags)


@procedural
def measure_deviations(paths: Paths, x: np.ndarray, before: np.ndarray, start: int, stop: int) -> None:
    """Compare the straight paths from `before` to `x` with the predicted ones."""
    left, escaped = paths.window[0].left, Variable(0)
    for first in span(start, stop, LANES):
        rows = [first + lane for lane in range(LANES)]
        (*end, slack), step = gather(paths.end, rows), Vec.of(gather(paths.step, rows))
        expected = Vec(*end) - step * left
        early, late = Vec.of(gather(before, rows)) - expected, Vec.of(gather(x, rows)) - expected - step
        paths.deviation[first:][:LANES] = deviation = (
            sqrt(single(maximum(early @ early, late @ late))) * _ROUNDED_UP
        )
        escaped.value |= bits_of(~(deviation <= slack))
    with when(escaped.value != 0):
        paths.window[0].has_escaped = 1


@procedural
def renew_paths(
    paths: Paths, x: np.ndarray, before: np.ndarray, v: np.ndarray, h: float, start: int, stop: int
) -> None:
    """Give a new path to each row that has used most of its slack, or to every row in a new window."""
    window = paths.window[0]
    left, share = window.left, select(window.is_new, -1.0, RENEWAL)
    for first in span(start, stop, LANES):
        rows, deviations = [first + lane for lane in range(LANES)], paths.deviation[first:][:LANES]
        *end, slack = gather(paths.end, rows)
        is_kept = lanes(deviations) <= share * slack
        bits = bits_of(~is_kept)
        paths.changed[first:][:LANES] = [bits >> lane & 1 for lane in range(LANES)]
        with when(bits != 0):
            # The last velocity predicts better than a half-solved step, but the path must cover this step.
            earlier, step = Vec.of(gather(before, rows)), Vec.of(gather(v, rows)) * h
            moved = Vec.of(gather(x, rows)) - earlier
            deviation = (moved - step).length() * _ROUNDED_UP
            covers = deviation <= RENEWAL * slack
            step = step.where(covers, moved)
            scatter(paths.end, rows, [*Vec(*end).where(is_kept, earlier + step * left), slack])
            scatter(paths.step, rows, [*Vec.of(gather(paths.step, rows)).where(is_kept, step), 0.0])
            deviations[:] = select(is_kept, lanes(deviations), select(covers, deviation, 0.0))
            with when(bits_of(~(moved @ moved < np.inf)) != 0):
                window.fault = NOT_FINITE
