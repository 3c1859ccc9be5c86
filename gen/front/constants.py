"""Exact constants: literals, folding, and the one rounding to a dtype."""

import math
import operator
import re
import sys
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from typing import Any

from gen import limits
from gen.dtypes import BF16, BOOL, F8E4M3, F8E5M2, F16, F32, F64, DType, Kind
from gen.front.report import Mistake, quoted

Number = Fraction | float  # a float only for what a Fraction cannot hold: inf, -inf, nan and -0.0

NAMED: dict[str, Number] = {
    "pi": Fraction(
        "3.14159265358979323846264338327950288419716939937510582097494459230781640628620899"
    ),
    "inf": math.inf,
    "nan": math.nan,
}

# Bits of precision, the exponent of the least normal number, and the greatest finite number.
_FORMATS = {
    F8E4M3: (4, -6, 448.0),
    F8E5M2: (3, -14, 57344.0),
    BF16: (8, -126, math.ldexp(255, 120)),
    F16: (11, -14, 65504.0),
    F32: (24, -126, math.ldexp(2**24 - 1, 104)),
    F64: (53, -1022, sys.float_info.max),
}

_DECIMAL = re.compile(r"(\d*)(?:\.(\d*))?(?:e([-+]?\d+))?")
_HEX = re.compile(r"0x(?=\.?[\da-f])([\da-f]*)(?:\.([\da-f]*))?(?:p([-+]?\d+))?")
_LONGEST_LITERAL = 2000
_TOO_LONG = f"a constant may take at most {limits.CONSTANT_BITS} bits to hold exactly"

_Table = dict[str, Callable[[Any, Any], Any]]
_ARITHMETIC: _Table = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda a, b: a - b * math.trunc(a / b),
}
_BITWISE: _Table = {
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
}


@lru_cache
def parse(text: str) -> Fraction:
    if len(text) > _LONGEST_LITERAL:
        raise Mistake(f"a number may have at most {_LONGEST_LITERAL} characters")
    if re.fullmatch(r"0\d+", text):
        raise Mistake(f"{quoted(text)} would be octal in C; drop the leading zero")
    if match := _HEX.fullmatch(text.lower()):
        radix, base, per_digit = 16, 2, 4
    elif match := _DECIMAL.fullmatch(text.lower()):
        radix, base, per_digit = 10, 10, 1
    else:
        raise Mistake(
            f"{quoted(text)} is not a number: constants take no suffix, products need '*'"
        )
    whole, fraction, exponent = match.groups("")
    scale = int(exponent or 0) - per_digit * len(fraction)
    if abs(scale) > limits.CONSTANT_BITS:
        raise Mistake(_TOO_LONG)
    return _bounded(int(whole + fraction, radix) * Fraction(base) ** scale)


def show(number: Number) -> str:
    if isinstance(number, float) or (number.denominator == 1 and abs(number) < 10**21):
        return str(number)
    digits = Context(prec=9)
    return f"{digits.divide(number.numerator, number.denominator).normalize(digits):g}"


def fold_unary(symbol: str, a: Number) -> Number:
    if symbol == "~":
        return Fraction(~_integer(symbol, a))
    return -a if isinstance(a, Fraction) and a else _exact(-float(a))


def fold(symbol: str, a: Number, b: Number) -> Number:
    if symbol in _BITWISE:
        return _fold_bits(symbol, _integer(symbol, a), _integer(symbol, b))
    if symbol in "/%" and b == 0:
        raise Mistake("this divides a constant by zero; write inf or nan if you mean that")
    if isinstance(a, float) or isinstance(b, float):
        return _fold_special(symbol, a, b)
    return _bounded(_ARITHMETIC[symbol](a, b))


@lru_cache(maxsize=4096, typed=True)  # typed, as -0.0 equals the Fraction 0
def rounded(number: Number, dtype: DType) -> int | float | None:
    """The nearest value of a dtype that is not complex, or None if the number does not fit."""
    if dtype.kind is not Kind.FLOAT:
        bits = 1 if dtype is BOOL else 8 * dtype.size
        lowest = -(1 << bits - 1) if dtype.kind is Kind.SINT else 0
        fits = _is_integer(number) and lowest <= int(number) < lowest + (1 << bits)
        return int(number) if fits else None
    if isinstance(number, float):
        return None if dtype is F8E4M3 and math.isinf(number) else number
    precision, least_exponent, greatest = _FORMATS[dtype]
    size = abs(number)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    if size < Fraction(2) ** exponent:
        exponent -= 1
    unit = Fraction(2) ** (max(exponent, least_exponent) - precision + 1)
    nearest = round(size / unit) * unit
    if nearest > greatest:
        return None
    return -float(nearest) if number < 0 else float(nearest)


def _fold_bits(symbol: str, a: int, b: int) -> Fraction:
    if symbol in ("<<", ">>") and not 0 <= b <= limits.CONSTANT_BITS:
        raise Mistake(f"a constant may be shifted by 0 to {limits.CONSTANT_BITS} bits")
    return _bounded(Fraction(_BITWISE[symbol](a, b)))


def _fold_special(symbol: str, a: Number, b: Number) -> Number:
    """IEEE arithmetic, where an operand is inf, nan or -0.0."""
    if symbol == "%":
        return a if _is_finite(a) and b == b else math.nan
    if symbol in "+-" and _is_finite(a) and _is_finite(b) and (a or b):
        return _bounded(_ARITHMETIC[symbol](Fraction(a), Fraction(b)))
    # Only the signs of the ordinary operands matter now.
    x, y = (n if isinstance(n, float) else float((n > 0) - (n < 0)) for n in (a, b))
    return _exact(_ARITHMETIC[symbol](x, y))


def _exact(special: float) -> Number:
    return Fraction(0) if special == 0 and math.copysign(1, special) > 0 else special


def _is_finite(number: Number) -> bool:
    return isinstance(number, Fraction) or number == 0


def _is_integer(number: Number) -> bool:
    return number.denominator == 1 if isinstance(number, Fraction) else number == 0


def _integer(symbol: str, number: Number) -> int:
    if not _is_integer(number):
        raise Mistake(f"'{symbol}' takes integers, not {show(number)}")
    return int(number)


def _bounded(number: Fraction) -> Fraction:
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > limits.CONSTANT_BITS:
        raise Mistake(_TOO_LONG)
    return number
