"""The model's typed values, and the operators on them."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from . import maths
from .numbers import ALL, COMPLEX, FLOAT, INT, SINT, SIZE, compute, convert, limits, nearest, real

# What a value may use, beside ("read", tensor, rank) and ("degree", value).
ELEMENT, DATA, STEP, REDUCER, PICK, COUNT = "element", "data", "step", "reducer", "pick", "count"


class Rejected(Exception):
    """The spec is wrong, or it uses a corner of the language that the model leaves out."""


@dataclass(frozen=True, eq=False)
class Typed:
    dtype: str | None  # None for a constant, or a choice between constants
    get: Callable | None  # its value at a point; None for a tensor that has no current element
    uses: frozenset = frozenset()
    constants: tuple = ()  # those that it may be, if it has no dtype
    tensor: int | None = None  # the operand that it stands for


def expect(condition):
    if not condition:
        raise Rejected


def constant(number):
    return Typed(None, lambda point: number, constants=(number,))


def derive(dtype, function, *args, uses=()):
    getters = [arg.get for arg in args]
    expect(all(getters))
    uses = frozenset(uses).union(*(arg.uses for arg in args))
    return Typed(dtype, lambda point: function(*[get(point) for get in getters]), uses)


def inexact(dtype):
    return real(dtype) in FLOAT


@cache
def holds(wide, narrow):
    """Whether every value of one dtype is a value of another of its family."""
    if inexact(wide) != inexact(narrow) or (narrow in COMPLEX and wide not in COMPLEX):
        return False
    (low, high), (least, most) = limits(real(wide)), limits(real(narrow))
    finer = not inexact(wide) or FLOAT[real(wide)][0] >= FLOAT[real(narrow)][0]
    return low <= least and most <= high and finer


@cache
def join(*dtypes):
    dtypes = [dtype for dtype in dtypes if inexact(dtype)] or dtypes
    expect(not (set(dtypes) & set(SINT) and set(dtypes) & {"u32", "u64"}))
    wide = [dtype for dtype in ALL if all(holds(dtype, narrow) for narrow in dtypes)]
    return min(wide, key=lambda dtype: (SIZE[dtype], dtype == "bf16", dtype in SINT))


def meet(args, default):
    dtypes = [arg.dtype for arg in args if arg.dtype]
    return join(*dtypes) if dtypes else default


def converted(arg, dtype):
    for number in arg.constants if dtype != "bool" else ():
        if inexact(dtype):
            special = isinstance(number, float) and dtype != "f8e4m3"
            expect(special or math.isfinite(nearest(number, real(dtype))))
        else:
            expect(limits(dtype)[0] <= number <= limits(dtype)[1] and number == int(number))
    return derive(dtype, lambda value: convert(value, dtype), arg)


def held(arg, dtype):
    """The argument as a `dtype`, but with the range and precision of its compute type."""
    wide = dtype if dtype == "bool" else compute(dtype)
    expect(dtype != "bool" or all(number in (0, 1) for number in arg.constants))
    if arg.get and arg.dtype and (arg.dtype == dtype or compute(arg.dtype) == wide):
        return Typed(dtype, arg.get, arg.uses)
    value = converted(arg, wide)
    return Typed(dtype, value.get, value.uses)


def truth(arg, default):
    return converted(held(arg, default) if len(arg.constants) > 1 else arg, "bool")


def position(arg):
    expect(not arg.dtype or not inexact(arg.dtype))
    return held(arg, "i64")


def primitive(name, args, default):
    dtype = meet(args, default)
    dtype = "i32" if dtype == "bool" else dtype
    untyped = not any(arg.dtype for arg in args)
    stays_real = untyped and dtype in COMPLEX and name in maths.ONCE_REAL
    if stays_real or (name not in _offered(dtype) and (dtype in INT or untyped)):
        dtype = real(default)
    expect(name in _offered(dtype))
    args = [held(arg, dtype) for arg in args]
    apply = maths.regrouped if any(STEP in arg.uses for arg in args) else maths.apply
    gives = {"abs": real(dtype), "ilogb": "i32"}.get(name, "bool" if name in maths.TESTS else dtype)
    return derive(gives, lambda *values: apply(name, compute(dtype), *values), *args)


def _offered(dtype):
    if dtype in COMPLEX:
        return maths.ON_COMPLEX
    return maths.ON_FLOATS if dtype in FLOAT else maths.ON_INTS


def operate(symbol, args, default):
    if symbol == "?":
        return _select(truth(args[0], default), *args[1:], default)
    if symbol in ("!", "&&", "||"):
        function = {"!": lambda x: 1 - x, "&&": operator.and_, "||": operator.or_}[symbol]
        return derive("bool", function, *(truth(arg, default) for arg in args))
    if symbol == "+" and len(args) == 1:
        expect(args[0].get)
        return args[0]
    name = "neg" if symbol == "-" and len(args) == 1 else symbol
    if all(len(arg.constants) == 1 for arg in args):
        return _fold(name, *(arg.constants[0] for arg in args))
    if symbol in ("<<", ">>"):
        return _shift(symbol, *args, default)
    if symbol in "&|^" and all(arg.dtype == "bool" for arg in args):
        return derive("bool", maths.BITWISE[symbol], *args)
    return primitive(name, args, default)


def _fold(name, *numbers):
    if name == "neg":
        return constant(-numbers[0] if numbers[0] else -float(numbers[0]))
    expect(all(isinstance(number, Fraction) for number in numbers))
    if compare := (maths.ORDERINGS | maths.EQUALITIES).get(name):
        return derive("bool", lambda: int(compare(*numbers)))
    expect(name in maths.ARITHMETIC or (name == "/" and numbers[1]))
    return constant(maths.ARITHMETIC.get(name, operator.truediv)(*numbers))


def _select(condition, a, b, default):
    dtype = meet([a, b], default) if a.dtype or b.dtype else None
    if dtype == "bool" and any(x.constants not in ((), (0,), (1,)) for x in (a, b)):
        dtype = "i32"
    yes, no = (held(a, dtype), held(b, dtype)) if dtype else (a, b)
    return Typed(
        dtype,
        lambda point: (yes if condition.get(point) else no).get(point),
        condition.uses | a.uses | b.uses,
        yes.constants + no.constants,
    )


def _shift(symbol, value, count, default):
    dtypes = [arg.dtype or meet([value, count], default) for arg in (value, count)]
    expect(not any(map(inexact, dtypes)))
    dtype, count_type = ("i32" if dtype == "bool" else dtype for dtype in dtypes)
    args = held(value, dtype), held(count, count_type)
    return derive(dtype, lambda a, n: maths.shift(symbol, a, n, compute(dtype)), *args)
