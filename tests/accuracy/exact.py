"""Arrays of MPFR numbers: 64 bits of precision, and exponents up to a billion either way."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from library_support import BUILD

NUMBER = np.dtype([("digits", "u8"), ("exponent", "i4"), ("kind", "i4")])
NAN, INFINITE, ZERO, REGULAR = range(4)  # a kind is one of these, with the number's sign
NEAREST, DOWN = 0, 3


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(BUILD / "libexact.so"))


def _address(array: np.ndarray) -> c_void_p:
    return c_void_p(array.ctypes.data)


def exact(x: Any) -> Exact:
    if isinstance(x, Exact):
        return x
    doubles = np.asarray(x, np.float64, order="C")
    out = np.empty(doubles.shape, NUMBER)
    _library().exact_from_doubles(_address(out), _address(doubles), c_size_t(out.size))
    return Exact(out)


def _bytes(x: Any) -> np.ndarray:
    """NumPy moves plain bytes much faster than records."""
    return exact(x).numbers.view(f"V{NUMBER.itemsize}")


def mpfr(name: str, *arguments: Any, rounding: int = NEAREST) -> Exact:
    """mpfr_NAME of each element. The arguments broadcast."""
    ins = [_bytes(x) for x in arguments]
    out = np.empty(np.broadcast_shapes(*(x.shape for x in ins)), NUMBER)
    ins = [x if x.size == 1 else np.ascontiguousarray(np.broadcast_to(x, out.shape)) for x in ins]
    starts = (c_void_p * len(ins))(*map(_address, ins))
    steps = (c_size_t * len(ins))(*(x.size > 1 for x in ins))
    call = getattr(_library(), "mpfr_" + name), rounding, len(ins), starts, steps
    _library().exact_apply(_address(out), *call, c_size_t(out.size))
    return Exact(out)


def function(name: str) -> Callable[..., Exact]:
    return partial(mpfr, name)


def where(condition: Any, a: Any, b: Any) -> Exact:
    return Exact(np.where(condition, _bytes(a), _bytes(b)).view(NUMBER))


def _operator(name: str) -> tuple[Callable[..., Exact], Callable[..., Exact]]:
    return (lambda a, b: mpfr(name, a, b)), (lambda a, b: mpfr(name, b, a))


@dataclass(frozen=True, eq=False)
class Exact:
    numbers: np.ndarray

    __array_ufunc__ = None  # so that NumPy leaves `array * exact` to this class
    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("sub")
    __mul__, __rmul__ = _operator("mul")
    __truediv__, __rtruediv__ = _operator("div")

    def __neg__(self) -> Exact:
        return mpfr("neg", self)

    def __abs__(self) -> Exact:
        return mpfr("abs", self)

    def __getitem__(self, key: Any) -> Exact:
        return Exact(self.numbers[key])

    def __gt__(self, other: Any) -> np.ndarray:
        difference = self - other
        return ~difference.signbit & ~difference.is_a(NAN) & ~difference.is_a(ZERO)

    def __lt__(self, other: Any) -> np.ndarray:
        return exact(other) > self

    def is_a(self, kind: int) -> np.ndarray:
        return np.abs(self.numbers["kind"]) == kind

    @property
    def finite(self) -> np.ndarray:
        return np.abs(self.numbers["kind"]) >= ZERO

    @property
    def signbit(self) -> np.ndarray:
        return self.numbers["kind"] < 0

    @property
    def count(self) -> int:
        """The length of the last axis."""
        return self.numbers.shape[-1]

    @property
    def octave(self) -> np.ndarray:
        """floor(log2 |x|); very low for zeros, infinities and NaN."""
        return np.where(self.is_a(REGULAR), self.numbers["exponent"] - 1, np.int32(-(2**30)))

    def split(self, octaves: Any = 0) -> tuple[np.ndarray, np.ndarray]:
        """x / 2^octaves, as the sum of two doubles."""
        kind, digits = self.numbers["kind"], self.numbers["digits"]
        shift = self.numbers["exponent"] - octaves - 64
        factor = np.array([np.nan, 0, 0, 1, -1, -0.0, -0.0])[kind]
        offset = np.array([0, np.inf, -0.0, -0.0, -0.0, -0.0, -np.inf])[kind]
        high = np.ldexp((digits >> 11).astype(np.int64) * factor, shift + 11) + offset
        low = np.ldexp((digits & 2047).astype(np.int64) * factor, shift)
        return high, np.where(np.isfinite(high), low, factor)

    def double(self) -> np.ndarray:
        return np.add(*self.split())

    def fold(self, name: str) -> Exact:
        """Joins the last axis in pairs with mpfr_NAME, and keeps it with length 1."""
        x = self
        while x.count > 1:
            half = x.count // 2
            pairs = mpfr(name, x[..., :half], x[..., half : 2 * half])
            x = Exact(np.concatenate([_bytes(pairs), _bytes(x[..., 2 * half :])], -1).view(NUMBER))
        return x
