"""True gradients, for the tails in which PyTorch's overflow, underflow or cancel.

They are central differences of each op's definition, with enough bits to show any f64.
"""

import mpmath
import numpy as np
from mpmath import mp

mp.prec = 4500
_FAR = mp.mpf(2) ** 1100  # which stands for an infinity
_STEP = mp.mpf(2) ** -80


def _exp(x):
    return mp.exp(min(max(x, -5000), 5000))


def _sigmoid(x):
    return 1 / (1 + _exp(-x))


def _softplus(x):
    return max(x, 0) + mp.log1p(_exp(-abs(x)))


def _tanh(x):
    return 2 * _sigmoid(2 * x) - 1


def _normal(x):
    return mp.ncdf(x) if abs(x) < 60 else mp.mpf(x > 0)


def _erfinv(x):
    with mp.workprec(250):
        return mp.erfinv(x) if abs(x) < 1 else mp.nan


_ELEMENTS = {
    **{
        name: getattr(mpmath, name) for name in ["asin", "acos", "asinh", "acosh", "atanh", "atan2"]
    },
    "erfinv": _erfinv,
    "expm1": lambda x: _exp(x) - 1 if x < 5000 else x * _FAR,
    "tanh": _tanh,
    "logaddexp": lambda a, b: a + _softplus(b - a),
    "sigmoid": _sigmoid,
    "softplus": _softplus,
    "silu": lambda x: x * _sigmoid(x),
    "mish": lambda x: x * _tanh(_softplus(x)),
    "gelu": lambda x: x * _normal(x),
    "gelu_tanh": lambda x: x * _sigmoid(mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)),
}

_each_exp, _each_log, _each_sqrt = (np.frompyfunc(f, 1, 1) for f in (_exp, mp.log, mp.sqrt))


def _mean(x):
    return x.sum(1, keepdims=True) / x.shape[1]


def _logsumexp(x):
    top = x.max(1, keepdims=True)
    return top + _each_log(_each_exp(x - top).sum(1, keepdims=True))


def _rms_norm(x, w, eps):
    return x / _each_sqrt(_mean(x * x) + eps) * w


# Of the rows of a matrix.
_ROWS = {
    "cumprod": lambda x: x.cumprod(1),
    "norm2": lambda x: _each_sqrt((x * x).sum(1)),
    "var": lambda x, ddof: ((x - _mean(x)) ** 2).sum(1) / (x.shape[1] - ddof),
    "rms_norm": _rms_norm,
    "layer_norm": lambda x, w, b, eps: _rms_norm(x - _mean(x), w, eps) + b,
    "logsumexp": lambda x: _logsumexp(x)[:, 0],
    "logcumsumexp": lambda x: np.hstack([_logsumexp(x[:, : n + 1]) for n in range(x.shape[1])]),
    "cross_entropy": lambda x, target: _logsumexp(x)[:, 0] - x[np.arange(len(x)), target],
}

OPS = {*_ELEMENTS, *_ROWS}
_exact = np.frompyfunc(lambda x: mp.sign(x) * _FAR if np.isinf(x) else mp.mpf(x), 1, 1)


def _slope(function, x):
    step = min(abs(x), 1) * _STEP
    slope = (function(x + step) - function(x - step)) / (2 * step)
    return np.nan if isinstance(slope, mp.mpc) else float(slope)


def gradients(op, ins, scalars, seed):
    """Of each float input. Those of a per-element op all have one shape."""
    exact = [_exact(x) if x.dtype == float else x for x in ins]

    def total(number, at, value):
        if op in _ELEMENTS:
            args = [value if n == number else x[at] for n, x in enumerate(exact)]
            return _ELEMENTS[op](*args, *scalars) * float(seed[at])
        args = [x.copy() for x in exact]
        args[number][at] = value
        return (_ROWS[op](*args, *scalars) * _exact(seed)).sum()

    def gradient(n, x):
        slopes = [
            _slope(lambda value, at=at: total(n, at, value), x[at]) for at in np.ndindex(x.shape)
        ]
        return np.reshape(slopes, x.shape)

    return [gradient(n, x) for n, x in enumerate(exact) if x.dtype == object]
