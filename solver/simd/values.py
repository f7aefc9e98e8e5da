"""Stand-ins for numbers. Arithmetic on them writes LLVM instructions instead of computing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from llvmlite import ir
from numba.core import cgutils

DOUBLE, WORD = ir.DoubleType(), ir.IntType(64)


@dataclass(frozen=True)
class Trace:
    """The kernel being written, and how many elements it handles at once."""

    builder: ir.IRBuilder
    width: int
    element: ir.Type = DOUBLE

    @property
    def vector(self) -> ir.VectorType:
        return ir.VectorType(self.element, self.width)

    def lanes(self, value: Lanes | float) -> Lanes:
        if isinstance(value, Lanes):
            return value
        return Lanes(self, ir.Constant(self.vector, [float(value)] * self.width))

    def index(self, value: int) -> Index:
        return Index(self, WORD(value))

    def shuffle(self, first: ir.Value, second: ir.Value, order: Sequence[int]) -> ir.Value:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
        return self.builder.shuffle_vector(first, second, mask)

    def settled(self, vector: ir.Value) -> ir.Value:
        """The same, but closed to the optimiser, which would turn a few wide shuffles into many narrow."""
        kind = vector.type
        name = f"llvm.arithmetic.fence.v{kind.count}f64"
        fence = cgutils.get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind]), name)
        return self.builder.call(fence, [vector])

    def hidden(self, word: ir.Value) -> ir.Value:
        """The same, but the optimiser cannot know that."""
        return self.builder.asm(ir.FunctionType(WORD, [WORD]), "", "=r,0", [word], side_effect=False)

    def splat(self, scalar: ir.Value) -> Lanes:
        single = self.builder.insert_element(ir.Constant(self.vector, None), scalar, WORD(0))
        return Lanes(self, self.shuffle(single, single, [0] * self.width))


def _arithmetic(instruction: str, swapped: bool = False) -> Callable[[Lanes, Lanes | float], Lanes]:
    def operator(self: Lanes, other: Lanes | float) -> Lanes:
        if not isinstance(other, Lanes | float | int):
            return NotImplemented
        a, b = self.ir, self.trace.lanes(other).ir
        emit = getattr(self.trace.builder, instruction)
        # "contract" allows fused multiply-adds and nothing else: NaNs still propagate.
        return Lanes(self.trace, emit(*((b, a) if swapped else (a, b)), flags=["contract"]))

    return operator


def _comparison(symbol: str) -> Callable[[Lanes, Lanes | float], Mask]:
    def operator(self: Lanes, other: Lanes | float) -> Mask:
        return Mask(self.trace, self.trace.builder.fcmp_ordered(symbol, self.ir, self.trace.lanes(other).ir))

    return operator


@dataclass(frozen=True, eq=False)
class _Traced:
    trace: Trace
    ir: ir.Value

    def __bool__(self) -> bool:
        raise TypeError("A kernel cannot branch in Python on its data: use select() or Mask.if_any().")


class Lanes(_Traced):
    """One float64 in each lane."""

    __array_ufunc__ = None  # makes numpy scalars defer to the operators below

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", True)
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")
    differs = _comparison("!=")

    def __neg__(self) -> Lanes:
        return Lanes(self.trace, self.trace.builder.fneg(self.ir))

    def __abs__(self) -> Lanes:
        return self.intrinsic("fabs")

    def intrinsic(self, name: str) -> Lanes:
        builder, vector = self.trace.builder, self.trace.vector
        function = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(vector, [vector]),
            f"llvm.{name}.v{self.trace.width}{self.trace.element.intrinsic_name}",
        )
        return Lanes(self.trace, builder.call(function, [self.ir]))

    def total(self) -> Lanes:
        """The sum over the lanes, in every lane."""
        each = [
            Lanes(self.trace, self.trace.shuffle(self.ir, self.ir, [lane] * self.trace.width))
            for lane in range(self.trace.width)
        ]
        return sum(each[1:], each[0])


class Mask(_Traced):
    """One truth value in each lane. Any comparison with NaN is false."""

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.trace, self.trace.builder.and_(self.ir, other.ir))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.trace, self.trace.builder.or_(self.ir, other.ir))

    def __invert__(self) -> Mask:
        all_set = ir.Constant(self.ir.type, [1] * self.trace.width)
        return Mask(self.trace, self.trace.builder.xor(self.ir, all_set))

    def select(self, yes: Lanes | float, no: Lanes | float) -> Lanes:
        lanes = self.trace.lanes
        return Lanes(self.trace, self.trace.builder.select(self.ir, lanes(yes).ir, lanes(no).ir))

    def if_any(self) -> AbstractContextManager[object]:
        """Skip the `with` block at run time when no lane is set."""
        builder, bits = self.trace.builder, ir.IntType(self.trace.width)
        return builder.if_then(builder.icmp_unsigned("!=", builder.bitcast(self.ir, bits), bits(0)))


class Index(_Traced):
    """One integer, shared by all lanes."""

    def _word(self, value: Index | int) -> ir.Value:
        return value.ir if isinstance(value, Index) else WORD(value)

    def __add__(self, other: Index | int) -> Index:
        return Index(self.trace, self.trace.builder.add(self.ir, self._word(other)))

    def __mul__(self, other: Index | int) -> Index:
        return Index(self.trace, self.trace.builder.mul(self.ir, self._word(other)))

    def __floordiv__(self, other: int) -> Index:
        return Index(self.trace, self.trace.builder.udiv(self.ir, WORD(other)))


def loop(stop: Index, start: Index | None = None) -> Iterator[Index]:
    """A run-time loop. Python runs the body once, to write it, so `break` and `continue` do not work."""
    first = None if start is None else start.ir
    with cgutils.for_range(stop.trace.builder, stop.ir, start=first) as counter:
        yield Index(stop.trace, counter.index)


class Sums:
    """Running sums that outlive the iterations of a loop."""

    def __init__(self, trace: Trace, initial: Sequence[Lanes | float]) -> None:
        self._trace = trace
        self._slots = [cgutils.alloca_once_value(trace.builder, trace.lanes(v).ir) for v in initial]

    @property
    def values(self) -> list[Lanes]:
        return [Lanes(self._trace, self._trace.builder.load(slot)) for slot in self._slots]

    def add(self, terms: Sequence[Lanes | float]) -> None:
        for slot, value, term in zip(self._slots, self.values, terms, strict=True):
            self._trace.builder.store((value + term).ir, slot)
