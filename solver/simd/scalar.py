"""Scalar kernels: ordinary numba functions, for work that branches too much for SIMD lanes.

They share the traced algebra. A formula marked `@traced` is traced into the scalar kernel that calls it, so
numba has no types to infer in it, and it stays plain Python that also runs on lanes and on numpy arrays.
"""

import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature, templates
from numba.extending import lower_builtin, register_jitable
from numba.np.arrayobj import make_array, populate_array

from drapelab.solver.simd.cache import Function
from drapelab.solver.simd.values import DOUBLE, WORD, Lanes, Mask, Real, ScalarTrace, Trace

TupleType = TypeVar("TupleType", bound=type[tuple])

# Without numba's runtime, a function cannot allocate. Only kernels call these, and they are cached with them.
_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def scalar(function: Function, **options: bool) -> Function:
    """Mark a scalar kernel, or a function that such kernels call. It may not allocate."""
    return numba.njit(error_model="numpy", fastmath={"contract"}, **_OPTIONS, **options)(function)


def inlined(function: Function) -> Function:
    """Mark a small scalar function that is always inlined into its callers."""
    return scalar(function, forceinline=True)


def shared(function: Function) -> Function:
    """Mark a small function with no branch on its data, which scalar and procedural kernels may both call."""
    return register_jitable(error_model="numpy", fastmath={"contract"}, forceinline=True, **_OPTIONS)(
        function
    )


def _rebuilt(kind: types.BaseTuple, items: Sequence[object]) -> tuple:
    return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)


def _sample(kind: types.Type) -> object:
    """A Python value of a numba type, on which to run a formula to learn the type of its result."""
    if isinstance(kind, types.BaseTuple):
        return _rebuilt(kind, [_sample(item) for item in kind])
    return np.True_ if isinstance(kind, types.Boolean) else np.float64(1)


def stand_in(trace: Trace, kind: types.Type, value: ir.Value) -> object:
    """Wrap one of numba's numbers, booleans or tuples for use in a formula."""
    if isinstance(kind, types.BaseTuple):
        items = zip(kind, cgutils.unpack_tuple(trace.builder, value), strict=True)
        return _rebuilt(kind, [stand_in(trace, *item) for item in items])
    return (Mask if isinstance(kind, types.Boolean) else Lanes)(trace, value)


def lowered(context: BaseContext, trace: Trace, kind: types.Type, result: object) -> ir.Value:
    """Turn a formula's result back into one of numba's values. It is the inverse of `stand_in`."""
    if isinstance(result, tuple):
        items = [lowered(context, trace, *item) for item in zip(kind, result, strict=True)]
        return context.make_tuple(trace.builder, kind, items)
    return result.ir if isinstance(result, Mask) else trace.emit(cast(Real, result))


def _template(formula: Callable[..., object], key: object, *patterns: tuple[types.Type, ...]) -> type:
    """Register how numba lowers calls of `key`, and return how it types them. `patterns` limits the calls."""

    def lower(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> ir.Value:
        trace = ScalarTrace(builder)
        result = formula(*(stand_in(trace, *each) for each in zip(call.args, values, strict=True)))
        return lowered(context, trace, call.return_type, result)

    def generic(self: templates.AbstractTemplate, given: Sequence[types.Type], _: object) -> Signature | None:
        kinds = tuple(types.float64 if isinstance(kind, types.Number) else kind for kind in given)
        if patterns and kinds not in patterns:
            return None
        receiver = getattr(self, "this", None)
        with np.errstate(all="ignore"):
            result = formula(*map(_sample, kinds if receiver is None else (receiver, *kinds)))
        return templates.signature(numba.typeof(result), *kinds, recvr=receiver)

    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)
    return type("Traced", (templates.AbstractTemplate,), {"key": key, "generic": generic})


def traced(formula: Function) -> Function:
    """Let scalar kernels call a formula whose arguments are numbers, booleans and tuples of those."""
    templates.infer_global(formula, types.Function(_template(formula, formula)))
    return formula


def traced_vector(vector: TupleType) -> TupleType:
    """Let scalar kernels use the operators and the public methods of a named tuple of floats."""
    kind, number = types.NamedUniTuple(types.float64, len(vector.__annotations__), vector), types.float64
    operations: dict[Callable[..., object], list[tuple[types.Type, ...]]] = {
        operator.add: [(kind, kind)],
        operator.sub: [(kind, kind)],
        operator.matmul: [(kind, kind)],
        operator.mul: [(kind, number), (number, kind)],
        operator.neg: [(kind,)],
    }
    for operation, patterns in operations.items():
        template = _template(operation, operation, *patterns)
        templates.infer_global(operation, types.Function(template))
    methods = {
        name: _template(method, f"{vector.__name__}.{name}")
        for name, method in vars(vector).items()
        if callable(method) and not name.startswith("_")
    }

    @templates.infer_getattr
    class _Methods(templates.AttributeTemplate):
        key = types.NamedUniTuple

        def generic_resolve(self, owner: types.Type, name: str) -> types.Type | None:
            return types.BoundFunction(methods[name], owner) if owner == kind and name in methods else None

    return vector


def float_bits(value: float) -> int:
    return struct.unpack("q", struct.pack("d", value))[0]


def pack_scalar(value: object, words: list[int]) -> None:
    """Append a scalar kernel's argument to `words`: a number, a C-contiguous array, or a tuple of those."""
    if isinstance(value, tuple):
        for item in value:
            pack_scalar(item, words)
    elif isinstance(value, np.ndarray) and value.flags.c_contiguous:
        words += [value.ctypes.data, *value.shape]
    elif isinstance(value, float):
        words.append(float_bits(value))
    elif isinstance(value, int):
        words.append(value)
    else:
        raise TypeError(f"A kernel cannot take {value!r}.")


def _unpack(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Type, words: Iterator[ir.Value]
) -> ir.Value:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_unpack(context, builder, item, words) for item in kind])
    if isinstance(kind, types.Float):
        return builder.bitcast(next(words), DOUBLE)
    if not isinstance(kind, types.Array):
        return context.cast(builder, next(words), numba.int64, kind)
    array = make_array(kind)(context, builder)
    data, shape = builder.inttoptr(next(words), array.data.type), [next(words) for _ in range(kind.ndim)]
    strides = [WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def emit_call(
    context: BaseContext,
    builder: ir.IRBuilder,
    kernel: Callable[..., None],
    kinds: types.BaseTuple,
    words: Iterator[ir.Value],
) -> None:
    """Emit a call of a scalar kernel, with the arguments that `pack_scalar` put in `words`."""
    callee = numba.typeof(kernel)
    signature = callee.get_call_type(context.typing_context, tuple(kinds), {})
    arguments = [_unpack(context, builder, kind, words) for kind in kinds]
    context.get_function(callee, signature)(builder, arguments)
