"""Moving boxes, each one vector of 12 numbers: −low and high at a window's start, and at its end."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from drapelab.solver.simd.values import DOUBLE, WORD

SIDES = 12
_BOX = ir.VectorType(DOUBLE, SIDES)
_OPPOSITES = ir.Constant(ir.VectorType(ir.IntType(32), SIDES), [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8])


def _address(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any, at: int) -> ir.Value:
    """Of the box that the arguments `at` and `at + 1`, an array and an index, name."""
    first = context.make_array(kinds.args[at])(context, builder, values[at]).data
    index = context.cast(builder, values[at + 1], kinds.args[at + 1], numba.int64)
    return builder.bitcast(builder.gep(first, [builder.mul(index, WORD(SIDES))]), _BOX.as_pointer())


@intrinsic
def overlap(typing_context: Any, boxes: Any, index: Any, others: Any, other: Any) -> Any:
    """Boxes that are apart along one axis at both ends of the window are apart throughout."""

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> ir.Value:
        a, b = (builder.load(_address(context, builder, kinds, values, at), align=8) for at in (0, 2))
        reached = builder.fcmp_ordered(">=", a, builder.fneg(builder.shuffle_vector(b, b, _OPPOSITES)))
        bits = builder.bitcast(reached, ir.IntType(SIDES))
        either = builder.trunc(builder.or_(bits, builder.lshr(bits, bits.type(6))), ir.IntType(6))
        return builder.icmp_unsigned("==", either, either.type(63))

    return numba.boolean(boxes, index, others, other), generate


@intrinsic
def unite(typing_context: Any, target: Any, at: Any, boxes: Any, index: Any, others: Any, other: Any) -> Any:
    """Store the least box that holds two."""

    def generate(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> None:
        a, b = (builder.load(_address(context, builder, kinds, values, at), align=8) for at in (2, 4))
        union = builder.select(builder.fcmp_ordered(">", a, b), a, b)
        builder.store(union, _address(context, builder, kinds, values, 0), align=8)

    return numba.void(target, at, boxes, index, others, other), generate
