"""What a reference says of an output, and how far a result is from it."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from library_support import DTYPES

from .exact import Exact

ROUNDED = 0.5


def format_of(dtype: str) -> Any:
    """The finfo of a float dtype, or of a complex one's parts."""
    return ml_dtypes.finfo(DTYPES[dtype])


def compute_type(dtype: str) -> str:
    return "f64" if dtype in ("f64", "c128") else "f32"


def least_normal(dtype: str) -> float:
    """Of the compute type."""
    return float(format_of(compute_type(dtype)).smallest_normal)


@dataclass(frozen=True)
class Answer:
    """A real output, or a part of a complex one.

    It may be off by `ulps` times `condition` ULP of `size` in the compute type, and is then rounded
    to its dtype.
    """

    value: Exact
    ulps: Any = ROUNDED  # a number, an array, or a dict of numbers by back end
    size: Exact | None = None  # by default the value
    condition: Any = 1.0
    function: bool = False  # of one input, and so held to 1 ULP in the narrow dtypes
    signed_zero: bool = True
    unspecified: Any = False  # the elements that are not judged


@dataclass(frozen=True)
class Call:
    ins: list[np.ndarray]
    scalars: list[Any]
    shape: tuple[int, ...] | None  # of the outputs, unless each has that of its input
    answers: tuple[Answer, ...]  # for each output, or each part of it
    axis: int | None = None  # if 0, the answers are transposed
    start: np.ndarray | None = None  # what the output holds, if the op adds to that

    def shape_of(self, output: int) -> tuple[int, ...]:
        return self.ins[output].shape if self.shape is None else self.shape


@dataclass(frozen=True)
class Verdict:
    worst: float  # in ULP, among the results that are finite if and only if they should be
    wild: bool  # some result is not
    over: np.ndarray  # the flat indices of the results that are past the bound


class Judge:
    """Holds an answer in units of one ULP, where doubles have range enough to compare."""

    def __init__(self, answer: Answer, dtype: str) -> None:
        self.answer, self.dtype = answer, dtype
        stored, computed = format_of(dtype), format_of(compute_type(dtype))
        octave = answer.value.octave
        size = octave if answer.size is None else np.maximum(answer.size.octave, octave)
        self.unit = np.maximum(size, stored.minexp) - stored.nmant
        self.high, self.low = answer.value.split(self.unit)
        self.fine = answer.condition * self._ulp(size, computed)
        self.store = self._ulp(octave, stored) / 2 if stored.bits < 32 else 0.0
        # The number after the greatest finite one.
        self.top = np.ldexp(float(stored.max), -self.unit) + self._ulp(stored.maxexp - 1, stored)

    def _ulp(self, octave: Any, format: Any) -> np.ndarray:
        return np.ldexp(1.0, np.maximum(octave, format.minexp) - format.nmant - self.unit)

    def _slack(self, back_end: str) -> Any:
        ulps = self.answer.ulps
        if self.answer.function and format_of(self.dtype).bits < 32:
            return 1.0
        return (ulps.get(back_end, 0) if isinstance(ulps, dict) else ulps) * self.fine + self.store

    def __call__(self, result: np.ndarray, back_end: str) -> Verdict:
        got = result.astype(np.float64).reshape(self.high.shape)
        if self.dtype == "f8e4m3":  # which overflows to NaN
            got = np.where(np.isnan(got), np.inf * np.copysign(1, self.high), got)
            got[np.isnan(self.high) & np.isinf(got)] = np.nan
        error = np.abs(np.ldexp(got, -self.unit) - self.high - self.low)
        error = np.where(np.isinf(got), np.maximum(self.top - np.sign(got) * self.high, 0), error)
        same = np.isnan(got) & np.isnan(self.high) | np.isinf(got) & (got == self.high)
        error[same | self.answer.unspecified] = 0
        over = ~(error <= self._slack(back_end))
        wild = over & ~(np.isfinite(got) & (np.abs(self.high) < self.top))
        if self.answer.signed_zero:
            flipped = (got == 0) & (np.signbit(got) != self.answer.value.signbit)
            over |= flipped & np.logical_not(self.answer.unspecified)
        worst = np.max(error / np.maximum(self.fine, 1), where=~wild, initial=0)
        return Verdict(float(worst), bool(wild.any()), np.flatnonzero(over))
