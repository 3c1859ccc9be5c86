"""Tensors and their views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from . import abi, dtypes
from .errors import OpkilnError
from .library import Library


@dataclass(frozen=True, eq=False)
class Tensor:
    """An okl_tensor, by default OKL_EMPTY. As in C, a bad view fails the call that is given it."""

    library: Library
    raw: abi.okl_tensor = field(default_factory=abi.okl_tensor)
    owner: object = None  # of borrowed memory; the tensor and its views keep it alive

    @classmethod
    def host(
        cls, library: Library, address: int, dtype: str, shape: Sequence[int], owner: object
    ) -> Tensor:
        """Row-major, over host memory."""
        raw = library.c.okl_host(address, dtypes.CODES[dtype], len(shape), abi.integers(shape))
        return cls(library, raw, owner)

    @classmethod
    def from_numpy(cls, library: Library, array: NDArray[Any]) -> Tensor:
        """A host tensor over the array's memory, with its strides."""
        dtype, size = dtypes.BY_ARRAY_NAME.get(array.dtype.name), array.itemsize
        if dtype is None or not array.dtype.isnative:
            raise OpkilnError(abi.Status.DTYPE, f"opkiln has no dtype for NumPy's {array.dtype}")
        if any(stride % size for stride in array.strides):
            raise OpkilnError(abi.Status.ARGUMENT, "the array's strides are not whole elements")
        start, end = byte_bounds(array)
        memory = cls.host(library, start, dtype, [(end - start) // size], array)
        strides = [stride // size for stride in array.strides]
        return memory.strided(array.shape, strides, (array.ctypes.data - start) // size)

    def strided(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> Tensor:
        """`strides` and `offset` count elements, the latter from the start of the memory."""
        if len(strides) != len(shape):
            raise OpkilnError(abi.Status.SHAPE, f"{len(strides)} strides for {len(shape)} axes")
        layout = len(shape), abi.integers(shape), abi.integers(strides), offset
        return replace(self, raw=self.library.c.okl_strided(self.raw, *layout))

    def permute(self, *axes: int) -> Tensor:
        raw = self.library.c.okl_permute(self.raw, len(axes), abi.integers(axes))
        return replace(self, raw=raw)

    def flip(self, *axes: int) -> Tensor:
        return replace(self, raw=self.library.c.okl_flip(self.raw, abi.axes_mask(axes)))

    def view_as(self, dtype: str) -> Tensor:
        return replace(self, raw=self.library.c.okl_view_as(self.raw, dtypes.CODES[dtype]))

    def free(self) -> None:
        """Frees memory that a call allocated. Other views of it are refused from then on."""
        self.library.c.okl_free(self.raw)
