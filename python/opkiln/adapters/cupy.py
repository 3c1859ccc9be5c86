"""CuPy's arrays, on its current stream."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cupy

from .. import _native, devices
from . import Outs, numpy, stranger

if TYPE_CHECKING:
    from ..function import Function

dtype_of = numpy.dtype_of
_streams: dict[int, object] = {}  # each must outlive the context on it


def _export(x: Any) -> object:
    if not isinstance(x, cupy.ndarray):
        raise TypeError(stranger(x, "CuPy"))
    return x.__dlpack__(stream=-1, max_version=(1, 0))  # -1 orders nothing


def _empty(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return cupy.ndarray(shape, numpy.numpy_dtype(dtype))


def zeros(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    with like.device:
        return cupy.zeros(shape, numpy.numpy_dtype(dtype))


def call(f: Function, arguments: tuple[Any, ...], outs: Outs, axes: int, own: int = 0) -> Any:
    first = arguments[0] if f.input_count else next(x for x in outs or () if type(x) is not int)
    gpu = first.data.device_id
    if gpu != cupy.cuda.runtime.getDevice():
        with cupy.cuda.Device(gpu):
            return call(f, arguments, outs, axes)
    stream = cupy.cuda.get_current_stream(gpu)
    _streams.setdefault(stream.ptr, stream)
    context = devices.on_stream(gpu, stream.ptr)
    return _native.call(f.address, context, arguments, outs, axes, _export, _empty, None)
