"""Structs for scalar kernels. One class gives both the numpy dtype and the types that mypy checks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, Self, TypeVar, cast, get_args, overload

import numpy as np

from drapelab.solver.simd.memory import allocate, reserve

Int32 = Annotated[int, "i4"]
Bits = Annotated[int, "u4"]
Key = Annotated[int, "u8"]
Float32 = Annotated[float, "f4"]
Triple = Annotated[np.ndarray, "3f8"]

Item = TypeVar("Item")

if TYPE_CHECKING:

    class Records(np.ndarray, Generic[Item]):
        """An array of records. An item has attributes in a kernel; in Python, a field's name is an index."""

        @overload  # type: ignore[override]
        def __getitem__(self, index: int | tuple[int, int]) -> Item: ...
        @overload
        def __getitem__(self, index: str) -> np.ndarray: ...
        @overload
        def __getitem__(self, index: slice | np.ndarray | tuple[int, slice]) -> Self: ...
        def __getitem__(self, index: object) -> object: ...
        def __iter__(self) -> Iterator[Item]: ...  # type: ignore[override]
else:
    Records = np.ndarray


class Record:
    """A subclass lists its fields as annotations. It is never instantiated: `zeros` makes an array of it."""

    dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        fields = [(name, (get_args(kind) or [kind])[-1]) for name, kind in cls.__annotations__.items()]
        cls.dtype = np.dtype(fields, align=True)

    @classmethod
    def zeros(cls, *shape: int) -> Records[Self]:
        return cast(Records[Self], np.zeros(shape, cls.dtype))

    @classmethod
    def reserved(cls, count: int) -> Records[Self]:
        """Zeros that take up memory only where they are written to."""
        return cast(Records[Self], reserve(count, cls.dtype))

    @classmethod
    def aligned(cls, count: int) -> Records[Self]:
        """Zeros that start on a cache line."""
        return cast(Records[Self], allocate((count,), cls.dtype))
