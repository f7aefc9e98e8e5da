"""Ordinary numba functions as kernels, for work that branches too much for lanes."""

import struct
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import register_jitable
from numba.np.arrayobj import make_array, populate_array

from drapelab.solver.simd.cache import Function
from drapelab.solver.simd.values import DOUBLE, WORD

# Without numba's runtime, a function cannot allocate. Only kernels call these, and they are cached with them.
_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def scalar(function: Function, **options: bool) -> Function:
    return numba.njit(error_model="numpy", fastmath={"contract"}, **_OPTIONS, **options)(function)


def inlined(function: Function) -> Function:
    return scalar(function, forceinline=True)


def traceable(function: Function) -> Function:
    """Inlined in scalar code, and still plain Python, which can run on lanes."""
    options = {"error_model": "numpy", "fastmath": {"contract"}, "forceinline": True, "_nrt": False}
    return register_jitable(**options)(function)


def pack_scalar(value: Any, words: list[int]) -> None:
    """Numbers, C-contiguous arrays, and tuples of those."""
    if isinstance(value, tuple):
        for item in value:
            pack_scalar(item, words)
    elif isinstance(value, np.ndarray) and value.flags.c_contiguous:
        words += [value.ctypes.data, *value.shape]
    elif isinstance(value, float):
        words.append(struct.unpack("q", struct.pack("d", value))[0])
    elif isinstance(value, int):
        words.append(value)
    else:
        raise TypeError(f"A kernel cannot take {value!r}.")


def _unpack(context: Any, builder: ir.IRBuilder, kind: Any, words: Iterator[ir.Value]) -> ir.Value:
    if isinstance(kind, numba.types.BaseTuple):
        return context.make_tuple(builder, kind, [_unpack(context, builder, item, words) for item in kind])
    if isinstance(kind, numba.types.Float):
        return builder.bitcast(next(words), DOUBLE)
    if not isinstance(kind, numba.types.Array):
        return context.cast(builder, next(words), numba.int64, kind)
    array = make_array(kind)(context, builder)
    data, shape = builder.inttoptr(next(words), array.data.type), [next(words) for _ in range(kind.ndim)]
    strides = [WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def write_call(
    context: Any, builder: ir.IRBuilder, kernel: Any, kinds: Any, words: Iterator[ir.Value]
) -> None:
    callee = numba.typeof(kernel)
    signature = callee.get_call_type(context.typing_context, tuple(kinds), {})
    context.get_function(callee, signature)(
        builder, [_unpack(context, builder, kind, words) for kind in kinds]
    )
