"""Calling a kernel, and reading the clock, from compiled code."""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from drapelab.solver.simd.values import WORD

Call = tuple[int, int]  # the addresses of a kernel and of its arguments, for `call_kernel`


@intrinsic
def call_kernel(typing_context: Any, kernel: Any, words: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()])
        function = builder.inttoptr(arguments[0], prototype.as_pointer())
        builder.call(function, [builder.inttoptr(arguments[1], WORD.as_pointer())])

    return numba.void(numba.int64, numba.int64), generate


@intrinsic
def clock(typing_context: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> Any:
        prototype = ir.FunctionType(WORD, [])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, "llvm.readcyclecounter"), []
        )

    return numba.int64(), generate
