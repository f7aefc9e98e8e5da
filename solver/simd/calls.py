"""Calling a kernel, reading a flag, and reading the clock, from compiled code."""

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

# The columns of a program's row. A jump has the address of a flag, and the number of rows to go forward.
KERNEL, ARGUMENTS, IS_CONTACT, ROLE = range(4)
FLAG, DISTANCE = KERNEL, ARGUMENTS
# A row's role. A call runs on the calling thread, or it begins or continues a task of a parallel stage.
ALONE, FIRST_TASK, NEXT_TASK, SAME_TASK, JUMP_IF_CLEAR, JUMP_IF_SET = range(6)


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
def is_set(_: object, address: numba.types.Type) -> Intrinsic:
    """Whether the eight bytes at an address are not all zero."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: list[ir.Value]
    ) -> ir.Value:
        word = builder.load(builder.inttoptr(arguments[0], WORD.as_pointer()))
        return builder.icmp_unsigned("!=", word, WORD(0))

    return numba.boolean(numba.int64), generate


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
