"""Axis-aligned boxes that move linearly over a window of time.

A box is one vector of 12 numbers: −low and high at the start of the window, and the same at its end. With
`low` negated, the union of two boxes is their elementwise maximum.
"""

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from drapelab.solver.simd.calls import Intrinsic, array_data
from drapelab.solver.simd.values import DOUBLE, WORD

SIDES = 12
_BOX = ir.VectorType(DOUBLE, SIDES)
_OPPOSITES = ir.Constant(ir.VectorType(ir.IntType(32), SIDES), [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8])


def _addresses(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> list[ir.Value]:
    """The address of each box in a call whose arguments are pairs of an array and an index."""
    addresses = []
    for at in range(0, len(values), 2):
        first = array_data(context, builder, call.args[at], values[at])
        index = context.cast(builder, values[at + 1], call.args[at + 1], types.int64)
        box = builder.gep(first, [builder.mul(index, WORD(SIDES))])
        addresses.append(builder.bitcast(box, _BOX.as_pointer()))
    return addresses


@intrinsic
def overlap(
    _: object, boxes: types.Type, index: types.Type, others: types.Type, other: types.Type
) -> Intrinsic:
    """Whether two boxes may meet. If one axis parts them at both ends of the window, it does throughout."""

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> ir.Value:
        a, b = (builder.load(at, align=8) for at in _addresses(context, builder, call, values))
        reached = builder.fcmp_ordered(">=", a, builder.fneg(builder.shuffle_vector(b, b, _OPPOSITES)))
        bits = builder.bitcast(reached, ir.IntType(SIDES))
        either = builder.trunc(builder.or_(bits, builder.lshr(bits, bits.type(6))), ir.IntType(6))
        return builder.icmp_unsigned("==", either, either.type(63))

    return types.boolean(boxes, index, others, other), generate


@intrinsic
def unite(
    _: object, into: types.Type, at: types.Type, a: types.Type, i: types.Type, b: types.Type, j: types.Type
) -> Intrinsic:
    """Set into[at] to the smallest box that holds both a[i] and b[j]."""

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> None:
        target, *sources = _addresses(context, builder, call, values)
        first, second = (builder.load(source, align=8) for source in sources)
        builder.store(
            builder.select(builder.fcmp_ordered(">", first, second), first, second), target, align=8
        )

    return types.void(into, at, a, i, b, j), generate
