"""A recorded list of kernel calls that replays in compiled code, with no Python in between."""

import math
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from drapelab.solver.simd.calls import (
    ALONE,
    FIRST_TASK,
    JUMP_IF_CLEAR,
    JUMP_IF_SET,
    NEXT_TASK,
    SAME_TASK,
    Call,
)
from drapelab.solver.simd.kernel import Kernel, Packed, compile_kernel, describe, pack_call, width_of
from drapelab.solver.simd.team import Schedule, ThreadTeam, run_serially


class Program:
    """Kernel calls in order. It holds the addresses of their arrays, which must be changed in place.

    `on_kernel` is told the name of each kernel before it is compiled or loaded.
    """

    def __init__(self, width: int, on_kernel: Callable[[str], None] | None = None, threads: int = 1) -> None:
        self.width, self.threads = width, threads
        self._on_kernel = on_kernel
        self._calls: list[tuple[int, int, bool, int]] = []
        self._alive: list[object] = []
        self._packed: Packed = {}
        self._schedule: Schedule | None = None

    def bind(self, kernel: Kernel, *arguments: object) -> Call:
        """Prepare a call without listing it. The kernel is compiled if these kinds of argument are new."""
        words: list[int] = []
        signature = pack_call(kernel, arguments, self.width, words, self._packed)
        if self._on_kernel:
            self._on_kernel(describe(kernel, signature))
        packed = array("q", words)
        self._alive.append((arguments, packed))
        function = compile_kernel(kernel, signature, width_of(kernel, self.width))
        return function.address, packed.buffer_info()[0]

    def add(self, kernel: Kernel, *arguments: object, is_contact: bool = False) -> None:
        """Append a call. The time of contact calls is reported as the frame's contact time."""
        self._calls.append((*self.bind(kernel, *arguments), is_contact, ALONE))
        self._schedule = None

    def part(self) -> "Program":
        """Make an empty program with the same settings, to record once and `extend` this one with."""
        part = Program(self.width, self._on_kernel, self.threads)
        part._packed = self._packed
        return part

    def extend(self, other: "Program") -> None:
        self._calls += other._calls
        self._alive.append(other)
        self._schedule = None

    def when(self, flag: np.ndarray, other: "Program") -> None:
        """Append a program that runs only if a flag, an array's first item of eight bytes, is not zero."""
        self._jump(JUMP_IF_CLEAR, flag, len(other) + 1)
        self.extend(other)

    def repeat_while(self, flag: np.ndarray, other: "Program") -> None:
        """Append a program that runs once, and then again for as long as it leaves a flag set."""
        self.extend(other)
        self._jump(JUMP_IF_SET, flag, -len(other))

    def _jump(self, role: int, flag: np.ndarray, distance: int) -> None:
        self._calls.append((flag.ctypes.data, distance, False, role))
        self._alive.append(flag)
        self._schedule = None

    def in_parallel(self, tasks: Sequence["Program"]) -> None:
        """Append programs that may run in parallel, because none reads what another writes.

        They must be plain lists of calls, with no jumps.
        """
        if len(tasks := [task for task in tasks if task]) == 1:
            self.extend(tasks[0])
            return
        for number, task in enumerate(tasks):
            roles = [NEXT_TASK if number else FIRST_TASK, *[SAME_TASK] * (len(task._calls) - 1)]
            self._calls += [(*call[:3], role) for call, role in zip(task._calls, roles, strict=True)]
        self._alive.append(tasks)
        self._schedule = None

    def split(self, span: slice, unit: int = 1, most: float = np.inf) -> list[slice]:
        """Cut a span into equal parts of at most `most` units, the same number for each thread."""
        count = (span.stop - span.start) // unit
        parts = self.threads * max(math.ceil(count / self.threads / most), 1)
        ends = [span.start + count * part // parts * unit for part in range(parts + 1)]
        return [slice(start, stop) for start, stop in pairwise(ends) if stop > start]

    def tasks_over(self, span: slice, unit: int = 1) -> Iterator[tuple["Program", slice]]:
        """Append a parallel loop over a span. The caller fills in the program that each part comes with."""
        tasks = [(self.part(), share) for share in self.split(span, unit)]
        yield from tasks
        self.in_parallel([task for task, _ in tasks])

    def add_over(
        self, span: slice, call: Callable[[slice], tuple], unit: int = 1, is_contact: bool = False
    ) -> None:
        """Append a parallel loop of one call, whose kernel and arguments `call` gives for any part."""
        for task, share in self.tasks_over(span, unit):
            task.add(*call(share), is_contact=is_contact)

    def __len__(self) -> int:
        return len(self._calls)

    def run(self, repeats: int = 1, team: ThreadTeam | None = None) -> float:
        """Replay the calls, and return the share of the time that the contact calls took."""
        schedule = self._schedule = self._schedule or Schedule.of(
            np.array(self._calls, np.int64).reshape(-1, 4)
        )
        if team and len(schedule.tasks):
            return team.run(schedule, repeats)
        return run_serially(schedule, repeats)


@dataclass
class ProgramFactory:
    """Makes empty programs. It holds no engine, so that whatever keeps it forms no reference cycle."""

    width: int
    threads: int
    on_kernel: Callable[[str], None] | None = None

    def __call__(self) -> Program:
        return Program(self.width, self.on_kernel, self.threads)
