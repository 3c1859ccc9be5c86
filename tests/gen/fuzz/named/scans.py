"""Scans along the first axis of arrays, with bounds that hold for any grouping of the terms."""

import numpy as np

from ..numbers import FLOAT, compute
from ..typed import inexact
from . import arrays
from .arrays import Value, unsure_where

_LARGE = 1e12  # a product of two such, and one that underflowed, is still next to nothing


def _running(function):
    return lambda each: function.accumulate(each, axis=0)


_so_far, _greatest = _running(np.logical_or), _running(np.maximum)


def _counts(mids):
    return _running(np.add)(np.ones(mids.shape))


def _sum(dtype, x):
    return arrays.total(dtype, *x, _counts(x.mid), _running(np.add))


def _logsumexp(dtype, x):
    mid = _running(np.logaddexp)(x.mid)
    own = (64 + _counts(mid) / 4) * arrays.epsilon(dtype) * (np.abs(mid) + 1)
    return arrays.bounded(mid, _greatest(x.slack) + np.where(np.isfinite(mid), own, 0))


def _affine(a, b):
    """h = a h + b from 0, by doubling the length of the runs that are joined."""
    a, b, run = a.copy(), b.copy(), 1
    while run < len(b):
        b[run:], a[run:] = a[run:] * b[:-run] + b[run:], a[run:] * a[:-run]
        run *= 2
    return b


def _linear(dtype, a, b):
    mid, slacks = _affine(a.mid, b.mid), _greatest(a.slack + b.slack)
    if not inexact(dtype):
        wrapped = arrays.wrap(mid, dtype)
        return Value(wrapped.mid, wrapped.slack + slacks)
    factors, terms = np.abs(a.mid) + a.slack, np.abs(b.mid) + b.slack
    size, eps = _affine(factors, terms), arrays.epsilon(dtype)
    logs = _running(np.add)(np.log(np.maximum(factors, 1e-300)))
    growth = np.exp(logs - np.minimum(_running(np.minimum)(logs), 0))  # of any run that ends here
    most = _greatest(np.maximum(size, growth))
    whole = (np.rint(a.mid) == a.mid) & (np.rint(b.mid) == b.mid)
    exact = (slacks == 0) & ~_so_far(~whole) & (most <= 1 / eps)
    own = 4 * eps * (_affine(factors, size) + 8 * size) + 1e-13
    slack = size - _affine(np.abs(a.mid), np.abs(b.mid)) + own
    return unsure_where(~(most < _LARGE), mid, np.where(exact, 0.0, slack))


SCANS = {
    "cumsum": _sum,
    "cumprod": lambda dtype, x: arrays.product(dtype, *x, _running),
    "cummax": lambda dtype, x: Value(_greatest(x.mid), _greatest(x.slack)),
    "cummin": lambda dtype, x: Value(_running(np.minimum)(x.mid), _greatest(x.slack)),
    "logcumsumexp": _logsumexp,
    "linear_scan": _linear,
}


def takes(name, dtype):
    if name == "logcumsumexp":
        return dtype in FLOAT
    return name not in ("cummax", "cummin") or dtype in FLOAT or not inexact(dtype)


def scan(name, dtype, terms):
    return SCANS[name](compute(dtype), *terms)
