"""References and bounds for the per-element complex ops, on finite numbers.

A reference takes the dtype's name, then the real and the imaginary part of each argument.
"""

from .elements import Reference, built_in, exp, sqrt
from .exact import ZERO, Exact, exact, mpfr, where
from .judge import Answer

Pair = tuple[Answer, Answer]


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
}
