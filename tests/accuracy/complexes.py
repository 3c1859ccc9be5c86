"""References and bounds for the per-element complex ops, on finite numbers.

A reference takes the dtype's name, then the real and the imaginary part of each argument.
"""

from collections.abc import Callable

import numpy as np

from .elements import Reference, built_in, exp, sqrt
from .exact import ZERO, Exact, exact, mpfr, where
from .judge import Answer, compute_type, format_of, least_normal

Pair = tuple[Answer, Answer]
Parts = tuple[Exact, Exact]


def _by_modulus(re: Exact, im: Exact) -> Pair:
    size = sqrt(re * re + im * im)
    rest = {"size": size, "signed_zero": False, "unspecified": ~size.finite}
    return Answer(re, 8, **rest), Answer(im, 8, **rest)


def times(a: Exact, b: Exact, c: Exact, d: Exact) -> tuple[Exact, Exact]:
    return a * c - b * d, a * d + b * c


def _div(dtype: str, a: Exact, b: Exact, c: Exact, d: Exact) -> Pair:
    re, im = times(a, b, c, -d)
    square = c * c + d * d
    return _by_modulus(re / square, im / square)


def _sqrt(dtype: str, a: Exact, b: Exact) -> Pair:
    major = sqrt((abs(a) + sqrt(a * a + b * b)) / 2)
    minor = where(major.is_a(ZERO), 0, abs(b) / (2 * major))
    re, im = where(a < 0, minor, major), where(a < 0, major, minor)
    return Answer(re, 8), Answer(mpfr("copysign", im, b), 8)


def _exp(dtype: str, a: Exact, b: Exact) -> Pair:
    size = exp(a)
    return Answer(size * mpfr("cos", b), 8), Answer(
        where(b.is_a(ZERO), b, size * mpfr("sin", b)), 8
    )


def _ln(dtype: str, a: Exact, b: Exact) -> Pair:
    """The condition number of the real part is 1 over its size."""
    re = mpfr("log", a * a + b * b) / 2
    return Answer(re, 8, exact(1), signed_zero=False), Answer(mpfr("atan2", b, a), 8)


def _product(a: Exact, b: Exact) -> Exact:
    """Even MPFR may overflow, and a zero outweighs that."""
    return where(a.is_a(ZERO) | b.is_a(ZERO), np.where(a.signbit ^ b.signbit, -0.0, 0.0), a * b)


def _sinh(a: Exact, b: Exact) -> Parts:
    return _product(mpfr("sinh", a), mpfr("cos", b)), _product(mpfr("cosh", a), mpfr("sin", b))


def _cosh(a: Exact, b: Exact) -> Parts:
    return _product(mpfr("cosh", a), mpfr("cos", b)), _product(mpfr("sinh", a), mpfr("sin", b))


def _tanh(a: Exact, b: Exact) -> Parts:
    real, slope, shrink = mpfr("tanh", a), mpfr("tan", b), mpfr("sech", a)
    size = 1 + real * real * slope * slope
    return real * (1 + slope * slope) / size, slope * shrink * shrink / size


def _turned(function: Callable[[Exact, Exact], Parts]) -> Callable[[Exact, Exact], Parts]:
    """-i f(i z)."""

    def turned(a: Exact, b: Exact) -> Parts:
        re, im = function(-b, a)
        return im, -re

    return turned


def _by_parts(function: Callable[[Exact, Exact], Parts], ulps: int) -> Reference:
    return lambda dtype, a, b: tuple(Answer(part, ulps) for part in function(a, b))


def _pow(dtype: str, a: Exact, b: Exact, c: Exact, d: Exact) -> Pair:
    """Not judged where its condition number leaves it few bits, nor at 0 or past the range."""
    f, log = format_of(compute_type(dtype)), [part.value for part in _ln(dtype, a, b)]
    condition = (1 + mpfr("hypot", c, d) * (1 + mpfr("hypot", *log))).double()
    re, im = (part.value for part in _exp(dtype, *times(c, d, *log)))
    size = mpfr("max", mpfr("hypot", re, im), least_normal(dtype))
    is_open = ~(condition * float(f.eps) < 2**-7) | ~(size < float(f.max) * 0.9)
    rest = {"size": size, "condition": np.where(is_open, 1, condition), "unspecified": is_open}
    return Answer(re, 8, signed_zero=False, **rest), Answer(im, 8, signed_zero=False, **rest)


COMPLEX_ELEMENTS: dict[str, Reference] = {
    "add": lambda dtype, a, b, c, d: (Answer(a + c), Answer(b + d)),
    "sub": lambda dtype, a, b, c, d: (Answer(a - c), Answer(b - d)),
    "neg": lambda dtype, a, b: (Answer(-a), Answer(-b)),
    "mul": lambda dtype, *parts: _by_modulus(*times(*parts)),
    "square": lambda dtype, a, b: _by_modulus(*times(a, b, a, b)),
    "div": _div,
    "recip": lambda dtype, a, b: _div(dtype, exact(1), exact(0), a, b),
    "abs": built_in("hypot"),
    "angle": lambda dtype, a, b: built_in("atan2")(dtype, b, a),
    "sqrt": _sqrt,
    "exp": _exp,
    "ln": _ln,
    "sinh": _by_parts(_sinh, 8),
    "cosh": _by_parts(_cosh, 8),
    "tanh": _by_parts(_tanh, 16),
    "sin": _by_parts(_turned(_sinh), 8),
    "cos": _by_parts(lambda a, b: _cosh(-b, a), 8),
    "tan": _by_parts(_turned(_tanh), 16),
    "pow": _pow,
}
