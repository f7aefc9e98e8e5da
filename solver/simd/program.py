"""A recorded list of kernel calls that replays in compiled code, with no Python in between."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drapelab.solver.simd.cache import compiled
from drapelab.solver.simd.calls import Call, call_kernel, clock
from drapelab.solver.simd.kernel import Kernel, compile_kernel, describe, pack_call
from drapelab.solver.simd.scalar import scalar
from drapelab.solver.simd.team import Schedule, ThreadTeam

# A call's role: it runs on the calling thread, or it begins or continues a task of a shared stage.
_ALONE, _FIRST_TASK, _NEXT_TASK, _SAME_TASK = range(4)


@compiled
def _replay(calls: np.ndarray, repeats: int) -> float:
    started = switched = clock()
    in_contact = ticks = 0
    for _ in range(repeats):
        for index in range(len(calls)):
            if calls[index, 2] != in_contact:
                now = clock()
                ticks += in_contact * (now - switched)
                in_contact, switched = calls[index, 2], now
            call_kernel(calls[index, 0], calls[index, 1])
    now = clock()
    return (ticks + in_contact * (now - switched)) / max(now - started, 1)


@scalar
def _repeat_while(calls: np.ndarray, pending: np.ndarray, most: int) -> None:
    for _ in range(most):
        pending[0, 0] = 0.0
        for index in range(len(calls)):
            call_kernel(calls[index, 0], calls[index, 1])
        if pending[0, 0] == 0:
            return


class Program:
    """Kernel calls in order. It holds the addresses of their arrays, which must be changed in place.

    `on_kernel` is told the name of each kernel before it is compiled or loaded.
    """

    def __init__(self, width: int, on_kernel: Callable[[str], None] | None = None, threads: int = 1) -> None:
        self.width, self.threads = width, threads
        self._on_kernel = on_kernel
        self._calls: list[tuple[int, int, bool, int]] = []
        self._alive: list[object] = []
        self._schedule: Schedule | None = None

    def bind(self, kernel: Kernel, *arguments: object) -> Call:
        """Prepare a call without listing it. The kernel is compiled if these kinds of argument are new."""
        words: list[int] = []
        signature = pack_call(kernel, arguments, self.width, words)
        if self._on_kernel:
            self._on_kernel(describe(kernel, signature))
        packed = np.array(words, np.int64)
        self._alive.append((arguments, packed))
        width = 1 if signature[0] == "scalar" else self.width
        return compile_kernel(kernel, signature, width).address, packed.ctypes.data

    def add(self, kernel: Kernel, *arguments: object, is_contact: bool = False) -> None:
        """Append a call. The time of contact calls is reported as the frame's contact time."""
        self._calls.append((*self.bind(kernel, *arguments), is_contact, _ALONE))
        self._schedule = None

    def part(self) -> "Program":
        """Make an empty program with the same settings, to record once and `extend` this one with."""
        return Program(self.width, self._on_kernel, self.threads)

    def extend(self, other: "Program") -> None:
        self._calls += other._calls
        self._alive.append(other)
        self._schedule = None

    def repeat_while(self, other: "Program", pending: np.ndarray, most: int) -> None:
        """Append a loop that runs `other` up to `most` times, for as long as each run sets pending[0, 0]."""
        self.add(_repeat_while, np.array(other._calls, np.int64), pending, most)
        self._alive.append(other)

    def in_parallel(self, tasks: Sequence["Program"]) -> None:
        """Append programs that may run in parallel, because none reads what another writes."""
        if len(tasks := [task for task in tasks if task]) == 1:
            self.extend(tasks[0])
            return
        for number, task in enumerate(tasks):
            roles = [_NEXT_TASK if number else _FIRST_TASK, *[_SAME_TASK] * (len(task._calls) - 1)]
            self._calls += [(*call[:3], role) for call, role in zip(task._calls, roles, strict=True)]
        self._alive.append(tasks)
        self._schedule = None

    def split(self, span: slice, unit: int = 1, most: float = np.inf) -> list[slice]:
        """Cut a span into equal parts of at most `most` units, the same number for each thread."""
        count = (span.stop - span.start) // unit
        parts = self.threads * max(math.ceil(count / self.threads / most), 1)
        ends = [span.start + count * part // parts * unit for part in range(parts + 1)]
        return [slice(start, stop) for start, stop in pairwise(ends) if stop > start]

    def add_over(
        self, span: slice, call: Callable[[slice], tuple], unit: int = 1, is_contact: bool = False
    ) -> None:
        """Append a parallel loop over a span. `call` gives the kernel and its arguments for any part."""
        tasks = []
        for share in self.split(span, unit):
            tasks.append(self.part())
            tasks[-1].add(*call(share), is_contact=is_contact)
        self.in_parallel(tasks)

    def __len__(self) -> int:
        return len(self._calls)

    def _plan(self) -> Schedule:
        calls = np.array(self._calls, np.int64).reshape(-1, 4)
        roles = calls[:, 3]
        opens_stage = (roles == _FIRST_TASK) | (
            (roles == _ALONE) & (np.append(_SAME_TASK, roles)[:-1] != _ALONE)
        )
        tasks = np.flatnonzero(opens_stage | (roles == _NEXT_TASK))
        return Schedule(
            calls, np.append(tasks, len(calls)), np.append(np.flatnonzero(opens_stage[tasks]), len(tasks))
        )

    def run(self, repeats: int = 1, team: ThreadTeam | None = None) -> float:
        """Replay the calls, and return the share of the time that the contact calls took."""
        schedule = self._schedule = self._schedule or self._plan()
        if team and len(schedule.tasks) > len(schedule.stages):
            return team.run(schedule, repeats, lambda: _replay(schedule.calls, repeats))
        return _replay(schedule.calls, repeats)


@dataclass
class ProgramFactory:
    """Makes empty programs. It holds no engine, so that whatever keeps it forms no reference cycle."""

    width: int
    threads: int
    on_kernel: Callable[[str], None] | None = None

    def __call__(self) -> Program:
        return Program(self.width, self.on_kernel, self.threads)
