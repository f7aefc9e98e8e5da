"""A recorded list of kernel calls that replays in compiled code, with no Python in between."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from drapelab.solver.lanes.cache import compiled
from drapelab.solver.lanes.kernel import Kernel, compile_kernel, describe, pack
from drapelab.solver.lanes.values import WORD


@intrinsic
def _call(typing_context: Any, kernel: Any, words: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()])
        function = builder.inttoptr(arguments[0], prototype.as_pointer())
        builder.call(function, [builder.inttoptr(arguments[1], WORD.as_pointer())])

    return numba.void(numba.int64, numba.int64), generate


@compiled
def _replay(calls: np.ndarray, opening: int, repeats: int) -> None:
    for repeat in range(repeats):
        for index in range(opening if repeat else 0, len(calls)):
            _call(calls[index, 0], calls[index, 1])


class Program:
    """Kernel calls in order. It keeps their arrays alive; those must be changed in place."""

    def __init__(self, width: int, on_kernel: Callable[[str], None] | None = None) -> None:
        self.width = width
        self._on_kernel = on_kernel
        self._calls: list[tuple[int, int]] = []
        self._opening = 0  # how many of the calls come once, before the repeats
        self._alive: list[object] = []
        self._table: np.ndarray | None = None

    def add(self, kernel: Kernel, *arguments: object) -> None:
        """Append a call, compiling the kernel if these are new kinds of argument for it."""
        words: list[int] = []
        signature = pack(arguments, self.width, words)
        if self._on_kernel:
            self._on_kernel(describe(kernel, signature))
        packed = np.array(words, np.int64)
        self._calls.append((compile_kernel(kernel, signature, self.width).address, packed.ctypes.data))
        self._alive.append((arguments, packed))
        self._table = None

    def part(self) -> "Program":
        """An empty program, to record once and `extend` this one with many times."""
        return Program(self.width, self._on_kernel)

    def extend(self, other: "Program") -> None:
        self._calls += other._calls
        self._alive.append(other)
        self._table = None

    def open_with(self, other: "Program") -> None:
        """Make these calls once at the start of each run, however many times the rest repeats."""
        self._calls[:0] = other._calls
        self._opening += len(other._calls)
        self._alive.append(other)
        self._table = None

    def run(self, repeats: int = 1) -> None:
        if self._table is None:
            self._table = np.array(self._calls, np.int64).reshape(-1, 2)
        _replay(self._table, self._opening, repeats)
