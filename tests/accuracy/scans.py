"""References and bounds for the scans, along the last axis. Complex inputs come in parts."""

import math
from collections.abc import Callable

import numpy as np

from .complexes import times
from .elements import Reference, exp
from .exact import Exact, exact, mpfr, where
from .judge import Answer, compute_type, format_of, least_normal
from .sums import modulus

Parts = tuple[Exact, ...]


def _running(join: Callable[[Parts, Parts], Parts], *parts: Exact) -> Parts:
    """Each round doubles how far back the totals reach."""
    at, back = np.arange(parts[0].count), 1
    while back < len(at):
        joined = join(tuple(x[..., at - back] for x in parts), parts)
        parts = tuple(where(at >= back, *pair) for pair in zip(joined, parts, strict=True))
        back *= 2
    return parts


def _plus(a: Parts, b: Parts) -> Parts:
    return tuple(x + y for x, y in zip(a, b, strict=True))


def _times(a: Parts, b: Parts) -> Parts:
    return times(*a, *b) if len(a) == 2 else (a[0] * b[0],)


def _linear(a: Parts, b: Parts) -> Parts:
    n = len(a)

    def join(first: Parts, then: Parts) -> Parts:
        return *_times(first[:n], then[:n]), *_plus(_times(first[n:], then[:n]), then[n:])

    return _running(join, *a, *b)[n:]


def _answers(dtype: str, parts: Parts, ulps: float, size: Exact) -> tuple[Answer, ...]:
    """Once its size has overflowed, the rest of a row is not judged."""
    overflows = size > float(format_of(compute_type(dtype)).max)
    unspecified = np.logical_or.accumulate(overflows, -1)
    return tuple(Answer(x, ulps, size, signed_zero=False, unspecified=unspecified) for x in parts)


def _cumsum(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    (size,) = _running(_plus, mpfr("max", modulus(parts), least_normal(dtype)))
    return _answers(dtype, _running(_plus, *parts), math.log2(size.count) + 32, size)


def _cumprod(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    parts = _running(_times, *parts)
    ulps = 2.0 * np.arange(1, parts[0].count + 1)
    return tuple(Answer(x, ulps, modulus(parts), signed_zero=False) for x in parts)


def _logcumsumexp(dtype: str, x: Exact) -> Answer:
    def join(first: Parts, then: Parts) -> Parts:
        (a, ours), (b, theirs) = first, then
        share, rises = exp(-abs(a - b)), b > a
        rest = (where(rises, ours, theirs) + 1) * share + where(rises, theirs, ours)
        return where(rises, b, a), rest

    top, rest = _running(join, x, exact(np.zeros(x.numbers.shape)))
    log = mpfr("log1p", rest)
    lead = np.clip(-mpfr("log", rest).double() + math.log(x.count), 1, 800)
    size = abs(top) + log * lead + x.count * least_normal(dtype)
    return Answer(top + log, math.sqrt(x.count) + 32, size, signed_zero=False)


def _linear_scan(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    a, b = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    magnitudes = _linear((modulus(a),), (mpfr("max", modulus(b), least_normal(dtype)),))
    (size,) = _linear((modulus(a),), magnitudes)
    return _answers(dtype, _linear(a, b), 4, size)


SCANS: dict[str, Reference] = {
    "cumsum": _cumsum,
    "cumprod": _cumprod,
    "logcumsumexp": _logcumsumexp,
    "linear_scan": _linear_scan,
}
