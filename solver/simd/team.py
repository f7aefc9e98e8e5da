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
from drapelab.solver.simd.calls import (
    ALONE,
    ARGUMENTS,
    DISTANCE,
    FIRST_TASK,
    FLAG,
    IS_CONTACT,
    JUMP_IF_CLEAR,
    JUMP_IF_SET,
    KERNEL,
    NEXT_TASK,
    ROLE,
    SAME_TASK,
    Intrinsic,
    array_data,
    call_kernel,
    clock,
    is_set,
)
from drapelab.solver.simd.scalar import inlined

MAX_THREADS = 8  # With more, the seams between the threads' patches take longer than the patches.
# The atomic counters, a cache line apart: the open stage, the tasks done, and then a claim for each task.
_LINE = 8
_OPEN, _DONE, _CLAIMS = 0, _LINE, 2 * _LINE
_TURN = 2**32  # The open stage is its first row, plus this for each stage that has been opened.
_NO_COUNTERS = np.zeros(0, np.int64)
_OVER = -1  # As the open stage, it tells the workers to exit.
_RETIMING = 100  # After this many parallel frames, one runs serially, to compare the times again.
_TRUSTED = 8  # This many faster parallel frames in a row reset the back-off.
_LONGEST_BACK_OFF = 256  # The most serial frames before the workers are tried again.


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Schedule(NamedTuple):
    """A program's calls, with its parallel stages and their tasks."""

    calls: np.ndarray  # (n, 4) as in calls.py
    tasks: np.ndarray  # (tasks, 2) each one's first call, and the row after its last
    stages: np.ndarray  # (n, 2) at the first call of a stage: its first task, and how many it has

    @staticmethod
    def of(calls: np.ndarray) -> "Schedule":
        roles = np.append(calls[:, ROLE], ALONE)
        starts, bounds = (
            np.flatnonzero((roles == FIRST_TASK) | (roles == NEXT_TASK)),
            np.flatnonzero(roles != SAME_TASK),
        )
        firsts, stages = np.flatnonzero(roles[starts] == FIRST_TASK), np.zeros((len(calls), 2), np.int64)
        stages[starts[firsts]] = np.column_stack([firsts, np.diff(firsts, append=len(starts))])
        return Schedule(
            calls, np.column_stack([starts, bounds[np.searchsorted(bounds, starts, "right")]]), stages
        )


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
def _claim_tasks(schedule: Schedule, counters: np.ndarray, turn: int, member: int, members: int) -> None:
    """Claim and run a stage's tasks. Each thread starts at its own, whose data is still in its cache."""
    calls, tasks, stages = schedule
    first, count, done = stages[turn % _TURN, 0], stages[turn % _TURN, 1], 0
    for offset in range(count):
        slot = (member * count // members + offset) % count
        claim = _CLAIMS + _LINE * slot
        if _read(counters, claim) < turn and _atomic_max(counters, claim, turn) < turn:
            for row in range(tasks[first + slot, 0], tasks[first + slot, 1]):
                call_kernel(calls[row, KERNEL], calls[row, ARGUMENTS])
            done += 1
    if done:
        _add(counters, _DONE, done)


@compiled
def _lead(
    calls: np.ndarray, tasks: np.ndarray, stages: np.ndarray, counters: np.ndarray, members: int, repeats: int
) -> float:
    started = switched = clock()
    in_contact = ticks = due = turns = 0
    for _ in range(repeats):
        row = 0
        while row < len(calls):
            if calls[row, ROLE] >= JUMP_IF_CLEAR:
                jumps = is_set(calls[row, FLAG]) == (calls[row, ROLE] == JUMP_IF_SET)
                row += calls[row, DISTANCE] if jumps else 1
                continue
            if calls[row, IS_CONTACT] != in_contact:
                now = clock()
                ticks += in_contact * (now - switched)
                in_contact, switched = calls[row, IS_CONTACT], now
            if calls[row, ROLE] == ALONE or members == 1:
                call_kernel(calls[row, KERNEL], calls[row, ARGUMENTS])
                row += 1
                continue
            turns, due = turns + _TURN, due + stages[row, 1]
            _swap(counters, _OPEN, turns + row)
            _claim_tasks(Schedule(calls, tasks, stages), counters, turns + row, 0, members)
            while _read(counters, _DONE) < due:
                pass
            row = tasks[stages[row, 0] + stages[row, 1] - 1, 1]
    now = clock()
    return (ticks + in_contact * (now - switched)) / (now - started + 1)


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


def run_serially(schedule: Schedule, repeats: int) -> float:
    """Replay a program on the calling thread, and return the share of the time that contact took."""
    return _lead(*schedule, _NO_COUNTERS, 1, repeats)


class ThreadTeam:
    """Runs frames in parallel for as long as that is faster than running them serially.

    Workers spin between stages, which only pays on free cores. So now and then a frame runs serially, and if
    that is the faster, the team backs off exponentially.
    """

    def __init__(self, members: int) -> None:
        self.members, self.is_wanted = members, True
        self._serial_seconds = 0.0  # This is per call, in the latest serial frame.
        self._serial_frames, self._back_off, self._streak = 1, 2, 0

    def run(self, schedule: Schedule, repeats: int) -> float:
        if not _follow.signatures:  # type: ignore[attr-defined]  # Compile before timing.
            _follow(*schedule, np.full(1, _OVER), 1, 0)
        is_serial, started = self._serial_frames > 0 or not self.is_wanted, time.perf_counter()
        share = run_serially(schedule, repeats) if is_serial else self._run_in_parallel(schedule, repeats)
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
        counters = np.zeros(_CLAIMS + _LINE * schedule.stages[:, 1].max(), np.int64)
        try:
            for member in range(1, self.members):
                threading.Thread(target=_follow, args=(*schedule, counters, self.members, member)).start()
            return _lead(*schedule, counters, self.members, repeats)
        finally:
            counters[_OPEN] = _OVER  # Every task is done, so a late worker touches nothing.
