"""A recorded list of kernel calls that replays in compiled code, with no Python in between."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from drapelab.solver.lanes.cache import compiled
from drapelab.solver.lanes.kernel import Kernel, compile_kernel, describe, pack_call
from drapelab.solver.lanes.values import WORD

Call = tuple[int, int]  # the addresses of a kernel and of its arguments, for `call_kernel`


@intrinsic
def call_kernel(typing_context: Any, kernel: Any, words: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()])
        function = builder.inttoptr(arguments[0], prototype.as_pointer())
        builder.call(function, [builder.inttoptr(arguments[1], WORD.as_pointer())])

    return numba.void(numba.int64, numba.int64), generate


@intrinsic
def _clock(typing_context: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(WORD, [])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, "llvm.readcyclecounter"), []
        )

    return numba.int64(), generate


@compiled
def _replay(calls: np.ndarray, repeats: int) -> float:
    started = switched = _clock()
    metering = metered = 0
    for _ in range(repeats):
        for index in range(len(calls)):
            if calls[index, 2] != metering:
                now = _clock()
                metered += metering * (now - switched)
                metering, switched = calls[index, 2], now
            call_kernel(calls[index, 0], calls[index, 1])
    now = _clock()
    return (metered + metering * (now - switched)) / max(now - started, 1)


class Program:
    """Kernel calls in order. It keeps their arrays alive; those must be changed in place."""

    def __init__(self, width: int, on_kernel: Callable[[str], None] | None = None) -> None:
        self.width = width
        self._on_kernel = on_kernel
        self._calls: list[tuple[int, int, bool]] = []
        self._alive: list[object] = []
        self._table: np.ndarray | None = None

    def bind(self, kernel: Kernel, *arguments: object) -> Call:
        """A call, not yet in the list. The kernel is compiled if these are new kinds of argument for it."""
        words: list[int] = []
        signature = pack_call(kernel, arguments, self.width, words)
        if self._on_kernel:
            self._on_kernel(describe(kernel, signature))
        packed = np.array(words, np.int64)
        self._alive.append((arguments, packed))
        return compile_kernel(kernel, signature, self.width).address, packed.ctypes.data

    def add(self, kernel: Kernel, *arguments: object, metered: bool = False) -> None:
        self._calls.append((*self.bind(kernel, *arguments), metered))
        self._table = None

    def part(self) -> "Program":
        """An empty program, to record once and `extend` this one with many times."""
        return Program(self.width, self._on_kernel)

    def extend(self, other: "Program") -> None:
        self._calls += other._calls
        self._alive.append(other)
        self._table = None

    def run(self, repeats: int = 1) -> float:
        """Returns the share of the time that the metered calls took."""
        if self._table is None:
            self._table = np.array(self._calls, np.int64).reshape(-1, 3)
        return _replay(self._table, repeats)
