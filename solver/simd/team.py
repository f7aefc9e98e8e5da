"""Replays a program on several threads, with the same result as on one.

A program is a list of stages with a barrier after each, and a stage is a set of independent tasks. A task
belongs to whichever thread claims it, and the calling thread claims all that are left. So a worker that the
system has put to sleep holds things up only while it is in the middle of a task.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from drapelab.solver.simd.cache import compiled
from drapelab.solver.simd.calls import Intrinsic, array_data, call_kernel, clock
from drapelab.solver.simd.scalar import inlined

MAX_THREADS = 8  # With more, the seams between the threads' patches take longer than the patches.
# The atomic counters, a cache line apart: the open stage, the tasks done, and then a claim for each task.
_OPEN, _DONE, _CLAIMS = 0, 8, 16
_OVER = -1  # As the open stage, it tells the workers to exit.
_RETIMING = 100  # After this many parallel frames, one runs serially, to compare the times again.
_TRUSTED = 8  # This many faster parallel frames in a row reset the back-off.
_LONGEST_BACK_OFF = 256  # The most serial frames before the workers are tried again.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Schedule(NamedTuple):
    """A program's calls, divided into tasks and stages."""

    calls: np.ndarray  # (n, 3) a kernel, its arguments, and whether it counts as contact
    tasks: np.ndarray  # each one's first call, and then the count of calls
    stages: np.ndarray  # each one's first task, and then the count of tasks


def _place(context: BaseContext, builder: ir.IRBuilder, kinds: Signature, values: list) -> ir.Value:
    return builder.gep(array_data(context, builder, kinds.args[0], values[0]), [values[1]])


def _atomic(operation: str) -> Callable[[np.ndarray, int, int], int]:
    @intrinsic
    def change(_: object, counters: types.Type, at: types.Type, value: types.Type) -> Intrinsic:
        def generate(context: BaseContext, builder: ir.IRBuilder, kinds: Signature, values: list) -> ir.Value:
            return builder.atomic_rmw(
                operation, _place(context, builder, kinds, values), values[2], "acq_rel"
            )

        return numba.int64(counters, numba.int64, numba.int64), generate

    return change


_add, _atomic_max, _swap = _atomic("add"), _atomic("max"), _atomic("xchg")  # Each returns the old value.


@intrinsic
def _read(_: object, counters: types.Type, at: types.Type) -> Intrinsic:
    def generate(context: BaseContext, builder: ir.IRBuilder, kinds: Signature, values: list) -> ir.Value:
        return builder.load_atomic(_place(context, builder, kinds, values), "acquire", 8)

    return numba.int64(counters, numba.int64), generate


@inlined
def _perform(schedule: Schedule, task: int) -> int:
    """Run one task, and return the clock ticks that its contact calls took."""
    ticks = 0
    for index in range(schedule.tasks[task], schedule.tasks[task + 1]):
        started = clock() if schedule.calls[index, 2] else 0
        call_kernel(schedule.calls[index, 0], schedule.calls[index, 1])
        ticks += clock() - started if schedule.calls[index, 2] else 0
    return ticks


@inlined
def _claim_tasks(schedule: Schedule, counters: np.ndarray, turn: int, member: int, members: int) -> int:
    """Claim and run a stage's tasks. Each thread starts at its own, whose data is still in its cache."""
    stage, ticks = (turn - 1) % (len(schedule.stages) - 1), 0
    first, count = schedule.stages[stage], schedule.stages[stage + 1] - schedule.stages[stage]
    for offset in range(count):
        task = first + (member * count // members + offset) % count
        if _read(counters, _CLAIMS + task) < turn and _atomic_max(counters, _CLAIMS + task, turn) < turn:
            ticks += _perform(schedule, task)
            _add(counters, _DONE, 1)
    return ticks


@compiled
def _lead(
    calls: np.ndarray, tasks: np.ndarray, stages: np.ndarray, counters: np.ndarray, members: int, repeats: int
) -> float:
    schedule, started, ticks, due = Schedule(calls, tasks, stages), clock(), 0, 0
    for turn in range(1, repeats * (len(stages) - 1) + 1):
        stage = (turn - 1) % (len(stages) - 1)
        count = stages[stage + 1] - stages[stage]
        if count == 1:
            ticks += _perform(schedule, stages[stage])
            continue
        _swap(counters, _OPEN, turn)
        ticks, due = ticks + _claim_tasks(schedule, counters, turn, 0, members), due + count
        while _read(counters, _DONE) < due:
            pass
    return ticks / max(clock() - started, 1)


@compiled
def _follow(
    calls: np.ndarray, tasks: np.ndarray, stages: np.ndarray, counters: np.ndarray, members: int, member: int
) -> None:
    schedule, seen = Schedule(calls, tasks, stages), 0
    while seen != _OVER:
        turn = _read(counters, _OPEN)
        if turn > seen:
            _claim_tasks(schedule, counters, turn, member, members)
        seen = turn


class ThreadTeam:
    """Runs frames in parallel for as long as that is faster than running them serially.

    Workers spin between stages, which only pays on free cores. So now and then a frame runs serially, and if
    that is the faster, the team backs off exponentially.
    """

    def __init__(self, members: int) -> None:
        self.members, self.is_wanted = members, True
        self._serial_seconds = 0.0  # This is per call, in the latest serial frame.
        self._serial_frames, self._back_off, self._streak = 1, 2, 0

    def run(self, schedule: Schedule, repeats: int, serially: Callable[[], float]) -> float:
        if not _lead.signatures:  # type: ignore[attr-defined]  # Compile before timing.
            _lead(*schedule, np.full(1, _OVER), 1, 0)
            _follow(*schedule, np.full(1, _OVER), 1, 0)
        is_serial, started = self._serial_frames > 0 or not self.is_wanted, time.perf_counter()
        share = serially() if is_serial else self._run_in_parallel(schedule, repeats)
        seconds = (time.perf_counter() - started) / (repeats * len(schedule.calls))
        if is_serial:
            self._serial_seconds, self._serial_frames, self._streak = (
                seconds,
                max(self._serial_frames - 1, 0),
                0,
            )
        elif seconds > self._serial_seconds:
            self._serial_frames, self._back_off = self._back_off, min(4 * self._back_off, _LONGEST_BACK_OFF)
        else:
            self._streak += 1
            self._serial_frames = int(self._streak >= _RETIMING)
            self._back_off = 2 if self._streak > _TRUSTED else self._back_off
        return share

    def _run_in_parallel(self, schedule: Schedule, repeats: int) -> float:
        counters = np.zeros(_CLAIMS + len(schedule.tasks), np.int64)
        try:
            for member in range(1, self.members):
                threading.Thread(target=_follow, args=(*schedule, counters, self.members, member)).start()
            return _lead(*schedule, counters, self.members, repeats)
        finally:
            counters[_OPEN] = _OVER  # Every task is done, so a late worker touches nothing.
