"""An open device, and calls of ops on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from ctypes import Array
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from . import abi, dtypes
from .errors import OpkilnError
from .graph import Graph
from .library import Library
from .ops import Op
from .tensor import Tensor

ALL_AXES = range(32)

Operand = Tensor | NDArray[Any]


@dataclass(frozen=True)
class Call:
    """A call with its arguments packed, so that `run` costs little more than it does in C."""

    run: Callable[[], None]
    outs: list[Tensor]  # the first run allocates those that were given as None
    ins: list[Tensor]

    def __post_init__(self) -> None:
        vars(self.run)["operands"] = self.outs, self.ins  # as `run` may outlive the Call


def _scalar(value: complex) -> abi.okl_scalar:
    if isinstance(value, int):
        if not -(2**63) <= value < 2**64:
            raise OpkilnError(abi.Status.VALUE, f"the scalar {value} does not fit in 64 bits")
        return abi.okl_scalar(dtypes.CODES["i64" if value < 0 else "u64"], i=value)
    dtype = "c128" if isinstance(value, complex) else "f64"
    return abi.okl_scalar(dtypes.CODES[dtype], f=(value.real, value.imag))


class Context:
    """An okl_context. Operands are tensors or NumPy arrays, and scalars are Python's numbers."""

    def __init__(self, library: Library, opener: Callable[..., None], *arguments: object) -> None:
        """`opener` is a C function that fills in its first argument, as okl_open does."""
        self.library, self.raw = library, abi.CONTEXT()
        opener(self.raw, *arguments)
        self.name: str = library.c.okl_device_name(self.raw).decode()

    @classmethod
    def open(cls, library: Library, device: str) -> Context:
        return cls(library, library.c.okl_open, device.encode())

    @classmethod
    def open_cuda(cls, library: Library, device: int, stream: int) -> Context:
        """On the app's own CUstream."""
        return cls(library, library.c.okl_open_cuda, device, stream)

    def close(self) -> None:
        self.library.c.okl_close(self.raw)
        self.raw.value = None  # so that the library refuses later calls, packed ones too

    def sync(self) -> None:
        self.library.c.okl_sync(self.raw)

    def trim(self) -> None:
        self.library.c.okl_trim(self.raw)

    def record(self) -> Graph:
        """For a `with` block, whose calls are kept in the graph and not run."""
        return Graph(self.library, self.raw)

    def stat(self, name: str) -> int:
        return int(self.library.c.okl_stat(self.raw, name.encode()))

    def wrap(
        self, address: int, size: int, dtype: str, shape: Sequence[int], owner: object
    ) -> Tensor:
        """Row-major, over `size` bytes of the app's device memory."""
        layout = dtypes.CODES[dtype], len(shape), abi.integers(shape)
        raw = self.library.c.okl_wrap(self.raw, address, size, *layout)
        return Tensor(self.library, raw, owner)

    def call(
        self,
        op: Op | str,
        outs: Sequence[Operand | None],
        ins: Sequence[Operand],
        scalars: Sequence[complex] = (),
        axes: Sequence[int] = (),
    ) -> list[Tensor]:
        """Runs an op and returns its outputs. It allocates those that are None."""
        call = self.bind(op, outs, ins, scalars, axes)
        call.run()
        return call.outs

    def bind(
        self,
        op: Op | str,
        outs: Sequence[Operand | None],
        ins: Sequence[Operand],
        scalars: Sequence[complex] = (),
        axes: Sequence[int] = (),
    ) -> Call:
        """As `call`, to be run later and any number of times."""
        found = Op.find(self.library, op) if isinstance(op, str) else op
        (raw_outs, outputs), (raw_ins, inputs) = self._pack(outs), self._pack(ins)
        values = (abi.okl_scalar * len(scalars))(*map(_scalar, scalars))
        lists = raw_outs, len(outs), raw_ins, len(ins), values, len(scalars)
        arguments = self.raw, abi.OP(found.raw), *lists, abi.axes_mask(axes)
        return Call(partial(self.library.c.okl_call, *arguments), outputs, inputs)

    def bind_concat(self, out: Operand | None, ins: Sequence[Operand], axis: int) -> Call:
        (raw_out, outputs), (raw_ins, inputs) = self._pack([out]), self._pack(ins)
        run = partial(self.library.c.okl_concat, self.raw, raw_out, raw_ins, len(ins), axis)
        return Call(run, outputs, inputs)

    def sort(
        self,
        x: Operand,
        axis: int = -1,
        descending: bool = False,
        values: Operand | bool = True,
        indices: Operand | bool = True,
    ) -> list[Tensor]:
        """The outputs that are not False, values first. It allocates those that are True."""
        call = self.bind_sort(x, None, axis, descending, values, indices)
        call.run()
        return call.outs

    def topk(
        self,
        x: Operand,
        k: int,
        axis: int = -1,
        descending: bool = True,
        values: Operand | bool = True,
        indices: Operand | bool = True,
    ) -> list[Tensor]:
        """The first `k` of what `sort` gives."""
        call = self.bind_sort(x, k, axis, descending, values, indices)
        call.run()
        return call.outs

    def bind_sort(
        self,
        x: Operand,
        k: int | None,
        axis: int,
        descending: bool,
        values: Operand | bool = True,
        indices: Operand | bool = True,
    ) -> Call:
        """As `topk`, or with no `k` as `sort`, to be run later and any number of times."""
        if abs(k or 0) >= 2**63 or abs(axis) >= 2**31:
            raise OpkilnError(abi.Status.VALUE, f"k = {k} or axis = {axis} is out of range")
        both, source, c = (values, indices), self._tensor(x), self.library.c
        _, outs = self._pack([None if isinstance(out, bool) else out for out in both])
        raws = [None if out is False else t.raw for out, t in zip(both, outs, strict=True)]
        function, count = (c.okl_sort, ()) if k is None else (c.okl_topk, (k,))
        run = partial(function, self.raw, *raws, source.raw, *count, axis, descending)
        return Call(run, [t for raw, t in zip(raws, outs, strict=True) if raw], [source])

    def _tensor(self, operand: Operand | None) -> Tensor:
        if operand is None:
            return Tensor(self.library)
        return operand if isinstance(operand, Tensor) else Tensor.from_numpy(self.library, operand)

    def _pack(
        self, operands: Sequence[Operand | None]
    ) -> tuple[Array[abi.okl_tensor], list[Tensor]]:
        """A C array of the operands, and tensors that lie in it and so show what a call writes."""
        tensors = [self._tensor(operand) for operand in operands]
        array = (abi.okl_tensor * len(tensors))(*(tensor.raw for tensor in tensors))
        return array, [replace(tensor, raw=array[i]) for i, tensor in enumerate(tensors)]
