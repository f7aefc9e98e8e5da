"""Calling a kernel, and reading the clock, from compiled code."""

from collections.abc import Callable

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from drapelab.solver.simd.values import WORD

Call = tuple[int, int]  # The addresses of a kernel and of its arguments, for `call_kernel`.
Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]  # A call's types, and what emits its code.


def array_data(
    context: BaseContext, builder: ir.IRBuilder, kind: numba.types.Array, array: ir.Value
) -> ir.Value:
    """The LLVM pointer to the first item of one of numba's arrays."""
    return context.make_array(kind)(context, builder, array).data


@intrinsic
def call_kernel(_: object, kernel: numba.types.Type, words: numba.types.Type) -> Intrinsic:
    def generate(context: BaseContext, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]) -> None:
        prototype = ir.FunctionType(ir.VoidType(), [WORD.as_pointer()])
        function = builder.inttoptr(arguments[0], prototype.as_pointer())
        builder.call(function, [builder.inttoptr(arguments[1], WORD.as_pointer())])

    return numba.void(numba.int64, numba.int64), generate


@intrinsic
def clock(_: object) -> Intrinsic:
    """Read the processor's cycle counter."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]
    ) -> ir.Value:
        prototype = ir.FunctionType(WORD, [])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, "llvm.readcyclecounter"), []
        )

    return numba.int64(), generate
