"""Lets numba's scalar kernels call a function that is written for procedural ones."""

from collections.abc import Sequence
from typing import cast, get_type_hints

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature, templates
from numba.extending import lower_builtin
from numba.np.numpy_support import as_dtype

from drapelab.solver.simd.arrays import BYTE, Array
from drapelab.solver.simd.cache import Function
from drapelab.solver.simd.control import current_builder, scalar_trace
from drapelab.solver.simd.values import Index, Mask


def _stand_in(context: BaseContext, kind: types.Type, value: ir.Value) -> object:
    builder = current_builder.get()
    if isinstance(kind, types.BaseNamedTuple):
        items = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return kind.instance_class(*(_stand_in(context, *item) for item in items))
    array = context.make_array(kind)(context, builder, value)
    shape = tuple(Index(scalar_trace(), length) for length in cgutils.unpack_tuple(builder, array.shape))
    return Array(builder.bitcast(array.data, BYTE.as_pointer()), as_dtype(kind.dtype), shape)


def bridged(function: Function) -> Function:
    """The function takes C-contiguous arrays and named tuples of them, and returns a bool or nothing."""
    result = types.boolean if get_type_hints(function)["return"] is bool else types.none

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> ir.Value:
        current_builder.set(builder)
        returned = function(*(_stand_in(context, *each) for each in zip(call.args, values, strict=True)))
        return context.get_dummy_value() if returned is None else cast(Mask, returned).ir

    def generic(_: object, kinds: Sequence[types.Type], __: object) -> Signature:
        return templates.signature(result, *kinds)

    template = type("Bridged", (templates.AbstractTemplate,), {"key": function, "generic": generic})
    templates.infer_global(function, types.Function(template))
    return function
