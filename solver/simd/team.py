"""Replays a program on several threads. They share the tasks of each stage, so the result is always the same.

A task belongs to whichever thread claims it, and the caller claims all that are left. So a helper that the
system has put to sleep holds things up only while it is in the middle of one.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from drapelab.solver.simd.cache import compiled
from drapelab.solver.simd.calls import call_kernel, clock
from drapelab.solver.simd.scalar import inlined

MOST_THREADS = 8  # past this, the seams between their shares take longer than the shares
_OPEN, _DONE, _CLAIMS = 0, 8, 16  # places on the board, a cache line apart
_OVER = -1
_LONGEST_STREAK, _TRUSTED = (
    100,
    8,
)  # frames together: before one is timed alone, and before a rest is short again
_LONGEST_REST = 256  # frames alone, before the helpers are tried again


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Schedule(NamedTuple):
    calls: np.ndarray  # (n, 3) a kernel, its arguments, and whether it is metered
    tasks: np.ndarray  # each one's first call, and then the count of calls
    stages: np.ndarray  # each one's first task, and then the count of tasks


def _place(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
    return builder.gep(context.make_array(kinds.args[0])(context, builder, values[0]).data, [values[1]])


def _atomic(operation: str) -> Any:
    @intrinsic
    def change(typing_context: Any, board: Any, at: Any, value: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
            return builder.atomic_rmw(
                operation, _place(context, builder, kinds, values), values[2], "acq_rel"
            )

        return numba.int64(board, numba.int64, numba.int64), generate

    return change


_add, _raise, _swap = _atomic("add"), _atomic("max"), _atomic("xchg")  # each returns the value before


@intrinsic
def _read(typing_context: Any, board: Any, at: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
        return builder.load_atomic(_place(context, builder, kinds, values), "acquire", 8)

    return numba.int64(board, numba.int64), generate


@inlined
def _perform(schedule: Schedule, task: int) -> int:
    """Returns the clock's ticks in metered calls."""
    metered = 0
    for index in range(schedule.tasks[task], schedule.tasks[task + 1]):
        started = clock() if schedule.calls[index, 2] else 0
        call_kernel(schedule.calls[index, 0], schedule.calls[index, 1])
        metered += clock() - started if schedule.calls[index, 2] else 0
    return metered


@inlined
def _share(schedule: Schedule, board: Any, turn: int, member: int, members: int) -> int:
    """Each member starts at its own place, so that it meets the same data in every stage."""
    stage, metered = (turn - 1) % (len(schedule.stages) - 1), 0
    first, count = schedule.stages[stage], schedule.stages[stage + 1] - schedule.stages[stage]
    for offset in range(count):
        task = first + (member * count // members + offset) % count
        if _read(board, _CLAIMS + task) < turn and _raise(board, _CLAIMS + task, turn) < turn:
            metered += _perform(schedule, task)
            _add(board, _DONE, 1)
    return metered


@compiled
def _lead(calls: Any, tasks: Any, stages: Any, board: Any, members: int, repeats: int) -> float:
    schedule, started, metered, due = Schedule(calls, tasks, stages), clock(), 0, 0
    for turn in range(1, repeats * (len(stages) - 1) + 1):
        stage = (turn - 1) % (len(stages) - 1)
        count = stages[stage + 1] - stages[stage]
        if count == 1:
            metered += _perform(schedule, stages[stage])
            continue
        _swap(board, _OPEN, turn)
        metered, due = metered + _share(schedule, board, turn, 0, members), due + count
        while _read(board, _DONE) < due:
            pass
    return metered / max(clock() - started, 1)


@compiled
def _follow(calls: Any, tasks: Any, stages: Any, board: Any, members: int, member: int) -> None:
    schedule, seen = Schedule(calls, tasks, stages), 0
    while seen != _OVER:
        turn = _read(board, _OPEN)
        if turn > seen:
            _share(schedule, board, turn, member, members)
        seen = turn


class Team:
    """The helpers spin between stages, which only pays on free cores. So now and then a frame is run alone,
    and if that is the faster, the helpers are rested for longer and longer."""

    def __init__(self, members: int) -> None:
        self.members, self.is_wanted = members, True
        self._alone_seconds = 0.0  # for a call, in the latest frame that was run alone
        self._rest, self._next_rest, self._streak = 1, 2, 0

    def run(self, schedule: Schedule, repeats: int, alone: Callable[[], float]) -> float:
        if not _lead.signatures:  # type: ignore[attr-defined]  # so that compiling is not timed
            _lead(*schedule, np.full(1, _OVER), 1, 0)
            _follow(*schedule, np.full(1, _OVER), 1, 0)
        is_alone, started = self._rest > 0 or not self.is_wanted, time.perf_counter()
        share = alone() if is_alone else self._run_together(schedule, repeats)
        seconds = (time.perf_counter() - started) / (repeats * len(schedule.calls))
        if is_alone:
            self._alone_seconds, self._rest, self._streak = seconds, max(self._rest - 1, 0), 0
        elif seconds > self._alone_seconds:
            self._rest, self._next_rest = self._next_rest, min(4 * self._next_rest, _LONGEST_REST)
        else:
            self._streak += 1
            self._rest = int(self._streak >= _LONGEST_STREAK)
            self._next_rest = 2 if self._streak > _TRUSTED else self._next_rest
        return share

    def _run_together(self, schedule: Schedule, repeats: int) -> float:
        board = np.zeros(_CLAIMS + len(schedule.tasks), np.int64)
        try:
            for member in range(1, self.members):
                threading.Thread(target=_follow, args=(*schedule, board, self.members, member)).start()
            return _lead(*schedule, board, self.members, repeats)
        finally:
            board[_OPEN] = _OVER  # every task is done, so a helper that has yet to see this touches nothing
