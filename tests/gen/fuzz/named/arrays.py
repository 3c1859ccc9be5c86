"""Arithmetic on arrays, with a bound that holds however sums and products are fused or regrouped.

A float result counts as exact only if it has so few bits that no grouping can round it.
"""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ..maths import ARITHMETIC, BITWISE, EQUALITIES, ORDERINGS
from ..numbers import COMPLEX, FLOAT, SIZE, compute, limits, real
from ..typed import inexact

_HUGE, _TINY = 1e30, 1e-36  # beyond these, f32 may overflow or underflow on the way
_ULPS = 64  # of the functions that are not exact; their own tests hold them to their bounds


class Value(NamedTuple):
    mid: np.ndarray  # of int64, float64 or complex128
    slack: np.ndarray | float = 0.0  # how far off it may be; inf where anything is allowed


def storage(dtype):
    return np.complex128 if dtype in COMPLEX else np.float64 if dtype in FLOAT else np.int64


def unsure_where(doubt, mid, slack=0.0):
    return Value(mid, np.where(doubt, np.inf, slack) if np.any(doubt) else slack)


def epsilon(dtype):
    return 2.0 ** (1 - FLOAT[real(dtype)][0])


def _times(size, slack):
    return np.where(slack == 0, 0.0, size * slack)


def bounded(mid, slack):
    """An infinity or a NaN is certain if the slack that led to it was finite."""
    finite = np.isfinite(mid)
    doubt = ~np.isfinite(slack) | (finite & (np.abs(mid) > _HUGE))
    if np.iscomplexobj(mid):
        doubt = doubt | ~finite
    return unsure_where(doubt, mid, np.where(finite, slack, 0.0))


def _multiple(mid, unit):
    return np.rint(mid / unit) * unit == mid


def _short(mid, size, dtype, every=lambda each: each):
    """Whether these are multiples of a unit in which sums up to `size` are exact."""
    most = 1 / epsilon(dtype)
    whole, fraction = (every(_multiple(mid, unit)) & (size <= most * unit) for unit in (1, 2**-8))
    return whole | fraction


def _rounded(mid, slack, dtype, size):
    """The result of an operation that is off by an ulp of `size`, unless it is exact."""
    exact = ((slack == 0) & _short(mid, size, dtype)) | ~np.isfinite(mid)
    return bounded(mid, slack + np.where(exact, 0.0, 2 * epsilon(dtype) * size + _TINY))


def rough(dtype, x):
    """The result of a function that is not exact, and that may treat infinities in its own way."""
    slack = x.slack + _ULPS * epsilon(dtype) * np.abs(x.mid) + _TINY
    return unsure_where(~np.isfinite(x.mid), *bounded(x.mid, slack))


def wrap(numbers, dtype):
    if SIZE[dtype] == 8:  # the upper half of u64 is beyond the model
        return unsure_where(dtype == "u64" and numbers < 0, numbers)
    low, high = limits(dtype)
    return Value(((numbers - low) & (high - low)) + low)


def nearest(numbers, dtype):
    if dtype in COMPLEX:
        return np.asarray(numbers, np.complex64 if dtype == "c64" else complex).astype(complex)
    precision, least, greatest = FLOAT[dtype]
    unit = np.maximum(np.frexp(numbers)[1] - 1, least) - precision + 1
    near = np.ldexp(np.rint(np.ldexp(numbers, -unit)), unit)
    return np.where(np.abs(near) > greatest, np.copysign(np.inf, near), near)


def convert(x, dtype):
    mid, slack = x
    if dtype == "bool":
        doubt = (slack > 0) & ~(np.abs(mid) > slack)
        return unsure_where(doubt, (mid != 0).astype(np.int64))
    if mid.dtype == np.int64:
        if not inexact(dtype):
            wrapped = wrap(mid, dtype)
            return Value(wrapped.mid, wrapped.slack + slack)
        mid = mid.astype(float)
        slack = slack + np.where(np.abs(mid) < 2**53, 0, np.abs(mid) * 2.0**-51)
    if dtype in COMPLEX:
        near = nearest(mid, dtype)
        return bounded(near, slack + np.where(slack > 0, 2 * epsilon(dtype) * np.abs(mid), 0))
    ends = mid.real - slack, mid.real + slack
    if dtype in FLOAT:
        low, high = (nearest(end, dtype) for end in ends)
        same = (low == high) | (np.isnan(mid) & (slack == 0))
        return unsure_where(
            ~np.isfinite(slack) | ~(same | np.isfinite(high - low)),
            np.where(same, low, (low + high) / 2),
            np.where(same, 0.0, np.maximum(high - low, 0) * 0.5000001 + np.spacing(np.abs(low))),
        )
    least, most = limits(dtype)
    low, high = (np.trunc(np.clip(np.nan_to_num(end), least, most)) for end in ends)
    return unsure_where((low != high) | np.isinf(slack) | (abs(low) > 2**62), low.astype(np.int64))


def select(condition, a, b):
    mid, slack = (np.where(condition.mid, *pair) for pair in zip(a, b, strict=True))
    return unsure_where(condition.slack > 0, mid, slack)


def _quotient(a, b):
    by = np.where(b == 0, 1, b)
    return np.where(b == 0, 0, (a - np.fmod(a, by)) // by)


def shift(symbol, dtype, value, count):
    """A count outside the type's width shifts every bit out."""
    by = np.where((count.mid >= 0) & (count.mid < 8 * SIZE[dtype]), count.mid, 64)
    wrapped = wrap(value.mid << by if symbol == "<<" else value.mid >> by, dtype)
    return Value(wrapped.mid, wrapped.slack + value.slack + count.slack)


_COMPARISONS = ORDERINGS | EQUALITIES
_CHOICES = {"neg": operator.neg, "abs": np.abs, "min": np.minimum, "max": np.maximum}
_RISING = {"exp": np.exp, "log": np.log, "tanh": np.tanh, "sqrt": np.sqrt}
_NUMPYS = "sin cos tan asin acos atan sinh cosh asinh acosh atanh exp2 expm1 log2 log10 log1p cbrt"
_NUMPYS += " pow atan2 hypot fmod copysign fmin fmax floor"
# Only the specs for gradients call these, so their bounds are rough.
OTHERS = {
    **{name: getattr(np, name) for name in _NUMPYS.split()},
    **{name: getattr(special, name) for name in ["erf", "erfc", "erfinv", "exp10"]},
    "lgamma": special.gammaln,
    "tgamma": special.gamma,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda a, b, c: a * b + c,
    "fdim": lambda a, b: np.maximum(a - b, 0),
    "remainder": lambda a, b: a - b * np.rint(a / b),
}
_ON_INTS = ARITHMETIC | BITWISE | _CHOICES | {"/": _quotient, "%": np.fmod}


def offered(dtype):
    if dtype in COMPLEX:
        return [*ARITHMETIC, *EQUALITIES, "neg"]
    own = [*ARITHMETIC, *_CHOICES, *_RISING, *OTHERS, "/"] if dtype in FLOAT else _ON_INTS
    return [*own, *_COMPARISONS]


def apply(name, dtype, *args):
    mids, slack = [arg.mid for arg in args], sum(arg.slack for arg in args)
    a, b = mids[0], mids[-1]
    if name in _COMPARISONS:
        doubt = (slack > 0) & ~(np.abs(a - b) > slack)
        return unsure_where(doubt, _COMPARISONS[name](a, b).astype(np.int64))
    if not inexact(dtype):
        wrapped = wrap(_ON_INTS[name](*mids), dtype)
        return Value(wrapped.mid, wrapped.slack + slack)
    if name in _CHOICES:
        return bounded(_CHOICES[name](*mids), slack)
    if name in OTHERS:
        return rough(dtype, Value(OTHERS[name](*mids), _ULPS * slack))
    if name in _RISING:
        mid, low, high = (_RISING[name](x) for x in (a, a - slack, a + slack))
        slack = np.where(slack == 0, 0.0, np.where(np.isinf(slack), np.inf, high - low))
        own = np.where(np.isfinite(mid), _ULPS * epsilon(dtype) * np.abs(mid) + _TINY, 0)
        return bounded(mid, slack + own)
    (size_a, off_a), (size_b, off_b) = ((np.abs(arg.mid), arg.slack) for arg in args)
    if name == "/":
        room = np.where(size_b > off_b, size_b - off_b, 0)
        slack = _times(1 / room, off_a + _times(np.abs(a / b), off_b))
        # The sign of a zero is not followed.
        return unsure_where((room == 0) & (a != 0), *_rounded(a / b, slack, dtype, np.abs(a / b)))
    if name == "*":
        slack = _times(size_a + off_a, off_b) + _times(size_b, off_a)
        return _rounded(a * b, slack, dtype, size_a * size_b)
    return _rounded(ARITHMETIC[name](a, b), slack, dtype, size_a + size_b)


def total(dtype, mids, slacks, count, add=lambda each: each.sum(axis=0)):
    """Sums of `count` terms in any order. `add` gives those sums of any array like the terms."""
    if not inexact(dtype):
        wrapped = wrap(add(mids), dtype)
        return Value(wrapped.mid, wrapped.slack + add(slacks))
    size, slack = add(np.where(np.isfinite(mids), np.abs(mids), 0)), add(slacks)
    exact = (slack == 0) & _short(mids, size, dtype, lambda each: add(~each * 1) == 0)
    own = np.where(exact, 0.0, (34 + count / 4) * epsilon(dtype) * size + _TINY)
    return unsure_where(size > _HUGE, *bounded(add(mids), slack + own))


def product(dtype, mids, slacks, over=lambda function: partial(function.reduce, axis=0)):
    """`over` makes a function of two numbers into one that joins the terms of an array."""
    times = over(np.multiply)
    mid = times(mids)
    if not inexact(dtype):
        wrapped = wrap(mid, dtype)
        return Value(wrapped.mid, wrapped.slack + over(np.add)(slacks))
    sizes = np.abs(mids)
    most = times(np.maximum(sizes + slacks, 1))
    least = times(np.where((sizes > 0) & (sizes < 1), sizes, 1))
    exact = over(np.logical_and)((slacks == 0) & _multiple(mids, 1)) & (most <= 1 / epsilon(dtype))
    above = times(sizes + slacks)
    slack = above - times(sizes) + (4 + 4 * len(mids)) * epsilon(dtype) * above + _TINY
    return unsure_where(~(most < _HUGE) | (least < 1 / _HUGE), mid, np.where(exact, 0.0, slack))


def fold(name, dtype, term, inside):
    """Folds the first axis, where `inside`. A position counts along that axis."""
    mids, slacks, inside = np.broadcast_arrays(*term, inside)
    slacks, count = np.where(inside, slacks, 0.0), inside.sum(axis=0)
    if name == "sum":
        return total(compute(dtype), np.where(inside, mids, 0), slacks, count)
    if name == "prod":
        return product(compute(dtype), np.where(inside, mids, 1), slacks)
    slack = slacks.max(axis=0)
    if name in ("any", "all"):
        found = (inside & (mids == (name == "any"))).any(axis=0)
        return Value((found == (name == "any")).astype(np.int64), slack)
    least = name.endswith("min")
    far = (-np.inf, np.inf) if dtype in FLOAT else limits("i64")
    best = (np.min if least else np.max)(np.where(inside, mids, far[least]), axis=0)
    if not name.startswith("arg"):
        empty = far[least] if dtype in FLOAT else min(limits(dtype)[least], far[1])
        doubt = (count == 0) & (dtype == "u64") & least
        return unsure_where(doubt, np.where(count > 0, best, empty), slack)
    first = (inside & ((mids == best) | (mids != mids))).argmax(axis=0)
    rivals = (inside & ~(np.abs(mids - best) > 2 * slack)).sum(axis=0)
    return unsure_where((slack > 0) & (rivals > 1), np.where(count > 0, first, -1))


def agrees(got, wanted):
    same = (got == wanted.mid) | ((got != got) & (wanted.mid != wanted.mid))
    near = (wanted.slack > 0) & (np.abs(got - wanted.mid) <= wanted.slack)
    return same | near | np.isinf(wanted.slack)
