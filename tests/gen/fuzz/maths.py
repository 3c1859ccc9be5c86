"""What operators, built-ins and reducers give, in a compute type."""

import cmath
import math
import operator
from fractions import Fraction
from statistics import NormalDist

from .numbers import (
    COMPLEX,
    FLOAT,
    SIZE,
    Range,
    Unsure,
    certain,
    ends,
    monotone,
    nearest,
    order,
    real,
    roughly,
    size,
    wrap,
)

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EQUALITIES = {"==": operator.eq, "!=": operator.ne}
BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert}
_ULPS = 64  # of the functions that are not exact; their own tests hold them to their bounds


def _quotient(a, b):
    return math.trunc(Fraction(a, b)) if b else 0


def _power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


ON_INTS = {
    **ARITHMETIC,
    **ORDERINGS,
    **EQUALITIES,
    **BITWISE,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b) if b else 0,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "pow": _power,
    "sqrt": lambda x: math.isqrt(max(x, 0)),
}


def shift(symbol, value, count, dtype):
    count = count if 0 <= count < 8 * SIZE[dtype] else 64
    return wrap(value << count if symbol == "<<" else value >> count, dtype)


def _divide(a, b):
    return a / b if b else a * math.copysign(math.inf, b)


def _pick(choose, skips_nan=False):
    def pick(*values):
        numbers = [value for value in values if value == value]
        passes = len(numbers) < len(values) and not skips_nan
        return math.nan if passes else choose(numbers, key=order, default=math.nan)

    return pick


def _whole(function):
    return lambda x: math.copysign(function(x), x) if math.isfinite(x) else x


def _sign_of(x):
    if x != x:
        raise Unsure
    return math.copysign(1, x)


def _fma(a, b, c):
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    product = Fraction(a) * Fraction(b)
    return product + Fraction(c) or (0.0 if product else a * b + c)


def _ldexp(x, n):
    return Fraction(x) * Fraction(2) ** max(-5000, min(n, 5000)) if x and math.isfinite(x) else x


def _remainder(function):
    return lambda a, b: math.nan if b == 0 or math.isinf(a) else function(a, b)


def _exponent(x):
    if not x or not math.isfinite(x):
        raise Unsure
    return math.frexp(x)[1] - 1


def _erfinv(x):
    if abs(x) < 1e-9:
        return x * math.sqrt(math.pi) / 2
    y = -NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2)
    miss = abs(x) - math.erf(y) if abs(x) < 0.5 else 0
    return math.copysign(y + miss * math.exp(y * y) * math.sqrt(math.pi) / 2, x)


_MONOTONE = {
    **ARITHMETIC,
    **ORDERINGS,
    "/": _divide,
    "neg": operator.neg,
    "abs": abs,
    "min": _pick(min),
    "max": _pick(max),
    "fmin": _pick(min, skips_nan=True),
    "fmax": _pick(max, skips_nan=True),
    "sqrt": lambda x: math.sqrt(x) if x >= 0 else math.nan,
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "round": _whole(round),
    "copysign": lambda a, b: math.copysign(a, _sign_of(b)),
    "fdim": lambda a, b: 0.0 if a <= b else a - b,
    "fma": _fma,
    "ldexp": _ldexp,
    "logb": _exponent,
    "ilogb": _exponent,
    "isnan": math.isnan,
    "isinf": math.isinf,
    "isfinite": math.isfinite,
    "signbit": lambda x: _sign_of(x) < 0,
}
_JUMPY = {**EQUALITIES, "%": _remainder(math.fmod), "remainder": _remainder(math.remainder)}
_WAVY = {name: getattr(math, name) for name in ["sin", "cos", "tan", "atan2", "pow"]}
_WAVY["tgamma"] = math.gamma
_SMOOTH = "exp expm1 log log2 log10 log1p erf erfc asin acos atan sinh cosh tanh asinh acosh atanh"
_INEXACT = {
    **_WAVY,
    **{name: getattr(math, name) for name in _SMOOTH.split()},
    "hypot": math.hypot,
    "erfinv": _erfinv,
    "exp2": lambda x: 2.0**x,
    "exp10": lambda x: 10.0**x,
    "rsqrt": lambda x: 1 / math.sqrt(x),
}
ON_FLOATS = [*_MONOTONE, *_JUMPY, *_INEXACT]
ONCE_REAL = ["sin", "cos", "tan", "sinh", "cosh", "tanh", "pow"]  # and still so, of constants alone
ON_COMPLEX = ["+", "-", "*", "/", "neg", "==", "!=", "abs", "sqrt", "exp", "log", *ONCE_REAL]
TESTS = [*ORDERINGS, *EQUALITIES, "isnan", "isinf", "isfinite", "signbit"]


def apply(name, dtype, *args):
    if dtype in COMPLEX:
        return _on_complex(name, real(dtype), *args)
    if dtype not in FLOAT:
        return wrap(int(ON_INTS[name](*args)), dtype)
    if name in _JUMPY or name in _WAVY:
        certain(*args)
    if name in _INEXACT:
        return monotone(lambda *xs: roughly(_ordinary(_INEXACT[name], *xs), dtype, _ULPS), *args)
    function = _MONOTONE.get(name) or _JUMPY[name]
    if name in TESTS or name == "ilogb":
        return monotone(lambda *xs: int(function(*xs)), *args)
    return monotone(lambda *xs: nearest(function(*xs), dtype), *args)


def regrouped(name, dtype, *args):
    """Arithmetic in a recurrence's step, which may be multiplied out and fused."""
    result = apply(name, dtype, *args)
    if dtype not in FLOAT or name not in "+-*/":
        return result
    if not all(size(value) < 1e12 and not 1e-30 < size(value) < 1e-12 for value in (*args, result)):
        raise Unsure
    return roughly(result, dtype, 8, sum(map(size, args)) if name in "+-" else None)


def _ordinary(function, *args):
    try:
        if all(map(cmath.isfinite, args)):
            return function(*args)
    except (ArithmeticError, ValueError):
        pass
    raise Unsure


def _complex_power(a, b):
    return cmath.exp(b * cmath.log(a))


def _on_complex(name, part, *args):
    if name in ("+", "-", "neg"):
        return tuple(apply(name, part, *parts) for parts in zip(*args, strict=True))
    if name == "abs":
        return apply("hypot", part, *args[0])
    if name == "*":
        (a, b), (c, d) = args
        minus_b = apply("neg", part, b)
        return dot(part, [(a, c), (minus_b, d)]), dot(part, [(a, d), (b, c)])
    numbers = [complex(*certain(*arg)) for arg in args]
    if name in EQUALITIES:
        return int(EQUALITIES[name](*numbers))
    if not all(1e-15 < max(abs(z.real), abs(z.imag)) < 1e15 for z in numbers):
        raise Unsure
    function = {"/": operator.truediv, "pow": _complex_power}.get(name) or getattr(cmath, name)
    z = _ordinary(function, *numbers)
    modulus = abs(z.real) + abs(z.imag) + (name == "log")
    if name == "pow":
        if (condition := 1 + abs(numbers[1]) * (1 + abs(cmath.log(numbers[0])))) > 1000:
            raise Unsure
        modulus = max(modulus, 2.0 ** FLOAT[part][1]) * condition
    return roughly(z.real, part, _ULPS, modulus), roughly(z.imag, part, _ULPS, modulus)


def total(dtype, terms):
    """A sum in any order."""
    if dtype in COMPLEX:
        return tuple(total(real(dtype), [term[i] for term in terms]) for i in (0, 1))
    if dtype not in FLOAT:
        return wrap(sum(terms), dtype)
    bound = sum(map(size, terms))
    if not bound < FLOAT[dtype][2] / 2:
        raise Unsure
    low, high = (math.fsum(ends(term)[end] for term in terms) for end in (0, -1))
    slack = [roughly(end, dtype, 34 + len(terms) / 4, bound) for end in (low, high)]
    return Range(slack[0].low, slack[1].high)


def dot(dtype, pairs):
    if dtype in COMPLEX:
        part = real(dtype)
        re = [p for (a, b), (c, d) in pairs for p in ((a, c), (apply("neg", part, b), d))]
        return dot(part, re), dot(part, [p for (a, b), (c, d) in pairs for p in ((a, d), (b, c))])
    return total(dtype, [apply("*", dtype, a, b) for a, b in pairs])


def product(dtype, terms):
    if real(dtype) not in FLOAT:
        return wrap(math.prod(terms), dtype)
    parts = [part for term in terms for part in (term if dtype in COMPLEX else [term])]
    if not all(map(math.isfinite, certain(*parts))):
        raise Unsure
    if dtype in FLOAT:
        return roughly(nearest(math.prod(map(Fraction, terms)), dtype), dtype, 2 + len(terms))
    re, im = Fraction(1), Fraction(0)
    for a, b in ((Fraction(a), Fraction(b)) for a, b in terms):
        re, im = re * a - im * b, re * b + im * a
    re, im = nearest(re, "f64"), nearest(im, "f64")
    return tuple(roughly(x, real(dtype), 4 + 4 * len(terms), abs(re) + abs(im)) for x in (re, im))


def place(name, terms):
    """Where the first greatest or least term is."""
    sign = 1 if name == "argmax" else -1
    keys = [(True, 0) if term != term else (False, sign * term) for term in certain(*terms)]
    return keys.index(max(keys))
