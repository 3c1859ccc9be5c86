"""NumPy's arrays, and those of ml_dtypes."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _native, dtypes
from ..abi import Status
from ..errors import OpkilnError
from . import Outs, stranger

if TYPE_CHECKING:
    from ..function import Function

_NARROW = "bf16", "f8e4m3", "f8e5m2"


@cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    name = dtypes.BY_CODE[code]
    try:
        home = import_module("ml_dtypes") if name in _NARROW else np
    except ImportError:
        raise OpkilnError(Status.DTYPE, f"NumPy has no {name}; install ml_dtypes") from None
    found: np.dtype[Any] = np.dtype(getattr(home, dtypes.DTYPE_NAMES[name]))
    return found


def export(x: Any) -> object:
    if type(x) is not np.ndarray:
        x = _array(x)
    try:
        return x.__dlpack__(max_version=(1, 0))
    except BufferError:
        name = dtype_of(x)
        if not x.dtype.isnative:
            raise TypeError(f"its {x.dtype} has the other byte order; use astype") from None
        if name not in dtypes.CODES:
            raise TypeError(f"opkiln has no dtype for NumPy's {x.dtype}") from None
        if name not in _NARROW:
            raise
        return x.view(f"u{x.itemsize}").__dlpack__(max_version=(1, 0)), dtypes.CODES[name]


def _array(x: object) -> np.ndarray[Any, Any]:
    if not isinstance(x, np.ndarray | np.generic | list | tuple | int | float | complex):
        raise TypeError(stranger(x, "NumPy"))
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("its mask would be lost; give its .filled()")
    return np.asarray(x)


def _empty(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return np.empty(shape, numpy_dtype(dtype))


def zeros(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return np.zeros(shape, numpy_dtype(dtype))


def dtype_of(array: Any) -> str:
    return dtypes.name_of(array.dtype if hasattr(array, "dtype") else np.asarray(array).dtype)


def call(f: Function, arguments: tuple[Any, ...], outs: Outs, axes: int, own: int = 0) -> Any:
    return _native.call(f.address, f.on_host, arguments, outs, axes, export, _empty, None)
