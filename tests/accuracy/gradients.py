"""Calls of the gradients of activations, norms and softmaxes, with their references and bounds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from . import inputs
from .elements import conditioned, exp, log1p, pi, sqrt
from .exact import ZERO, Exact, exact, mpfr, where
from .judge import Answer, Call, format_of, least_normal
from .sums import centred, exponentials, mean

Curve = Callable[[Exact], Exact]


def _logistic(x: Exact) -> Exact:
    return 1 / (1 + exp(-x))


def _logistic_slope(x: Exact) -> Exact:
    return _logistic(x) * _logistic(-x)


def _gated(x: Exact, gate: Exact, slope: Exact) -> Exact:
    """The slope of x times a gate. Where the gate is level, an infinite x adds nothing."""
    return where(slope.is_a(ZERO), gate, gate + x * slope)


def _silu(x: Exact) -> Exact:
    return where(_logistic(x).is_a(ZERO), 0, x * _logistic(x))


def _silu_slope(x: Exact) -> Exact:
    return _gated(x, _logistic(x), _logistic_slope(x))


def _mish_slope(x: Exact) -> Exact:
    inner = where(x > 0, x, 0) + log1p(exp(-abs(x)))
    return _gated(x, mpfr("tanh", inner), 4 * _logistic_slope(2 * inner) * _logistic(x))


def _gelu_slope(x: Exact) -> Exact:
    z = x / -sqrt(2)
    return _gated(x, mpfr("erfc", z) / 2, exp(-(z * z)) / sqrt(2 * pi()))


def _gelu_tanh_slope(x: Exact) -> Exact:
    factor, bend = sqrt(8 / pi()), where(x.finite, exact(44715) / 10**6 * x * x, 0)
    u = factor * x * (1 + bend)
    return _gated(x, _logistic(u), _logistic_slope(u) * factor * (1 + 3 * bend))


# These are sums of two terms that can cancel.
GATED = (_silu_slope, _mish_slope, _gelu_slope, _gelu_tanh_slope)

# What each output is where the other operands are 1.
SLOPES: dict[str, tuple[Curve, ...]] = {
    "elu_grad": (lambda x: where(x > 0, 1, exp(x)),),
    "sigmoid_grad": (_logistic_slope,),
    "softplus_grad": (_logistic,),
    "log_sigmoid_grad": (lambda x: _logistic(-x),),
    "silu_grad": (_silu_slope,),
    "swiglu_grad": (_silu_slope, _silu),
    "mish_grad": (_mish_slope,),
    "gelu_grad": (_gelu_slope,),
    "gelu_tanh_grad": (_gelu_tanh_slope,),
}


def _slope(curve: Curve, x: Exact) -> Answer:
    """The condition number comes of a difference."""
    value, step = curve(x), 2.0**-24
    change = (curve(x + x * step) - value) / step
    answer = conditioned(value, change, function=True, signed_zero=False)
    return replace(answer, ulps=16) if curve in GATED else answer


def _slopes(random: Generator, dtype: str, count: int, op: str) -> Iterator[Call]:
    if format_of(dtype).bits < 32:
        (x,) = inputs.every(dtype, 1)
    else:
        x = np.concatenate([inputs.spread(random, dtype, count), inputs.special(dtype)])
    answers = tuple(_slope(curve, exact(x)) for curve in SLOPES[op])
    ins = [x, *(np.ones_like(x) for _ in answers)]
    yield Call(ins, [1.0] * (op == "elu_grad"), x.shape, answers)


# Along the last axis. `reach` is what the error of the op's own result y is in proportion to.


def _answer(value: Exact, size: Exact) -> Answer:
    return Answer(value, math.log2(value.count) + 32, size, signed_zero=False)


def _weights(dtype: str, x: Exact) -> tuple[Exact, Exact]:
    top, e, total = exponentials(x)
    return e / total, e / total * np.clip((top - x).double(), 1, 800) + least_normal(dtype)


def _softmax(dtype: str, x: Exact, seed: Exact) -> tuple[Answer, ...]:
    y, reach = _weights(dtype, x)
    size = reach * (abs(seed) + (reach * abs(seed)).fold("add"))
    return (_answer(y * (seed - (y * seed).fold("add")), size),)


def _log_softmax(dtype: str, x: Exact, seed: Exact) -> tuple[Answer, ...]:
    y, reach = _weights(dtype, x)
    return (_answer(seed - y * seed.fold("add"), abs(seed) + reach * abs(seed).fold("add")),)


def _across(terms: Exact, sizes: Exact, own: bool) -> Answer:
    """The sum over the rows. With `own`, the terms have errors of their own."""
    value, size = (Exact(Exact(t.numbers.T).fold("add").numbers.T) for t in (terms, sizes))
    ulps = math.log2(len(terms.numbers)) + 32 + own * (math.log2(terms.count) + 32)
    return Answer(value, ulps, size, signed_zero=False)


def _norm(dtype: str, x: Exact, w: Exact, *rest: Exact) -> tuple[Answer, ...]:
    """layer_norm if there is a bias, else rms_norm."""
    *bias, seed, eps = rest
    d, g, level = centred(x) if bias else x, seed * w, len(bias)
    scale = 1 / sqrt(mean(d * d) + eps)
    y, reach = d * scale, (abs(d) + level * mean(abs(d))) * scale + least_normal(dtype)
    size = (abs(g) + level * mean(abs(g)) + reach * mean(abs(g) * reach)) * scale
    return (
        _answer((g - level * mean(g) - y * mean(g * y)) * scale, size),
        _across(seed * y, abs(seed) * reach, own=True),
        *(_across(seed, abs(seed), own=False) for _ in bias),
    )


# With the number of weights.
ROWS = {
    "softmax_grad": (_softmax, 0),
    "log_softmax_grad": (_log_softmax, 0),
    "rms_norm_grad": (_norm, 1),
    "layer_norm_grad": (_norm, 2),
}


def _rows(random: Generator, dtype: str, count: int, op: str) -> Iterator[Call]:
    """Short rows, long ones, and columns, as the ops themselves get."""
    reference, weights = ROWS[op]
    count = max(count // (8 if format_of(dtype).bits >= 32 else 32), 2**12)
    for length, axis in (250, 1), (count // 8 + 3, 1), (count // 64 - 1, 0):
        shape = (max(count // length, 12), length)
        ins = [inputs.rows(random, dtype, shape, scaled=True)]
        ins += [inputs.rows(random, dtype, (1, length), scaled=False) for _ in range(weights)]
        ins += [random.permutation(inputs.rows(random, dtype, shape, scaled=False))]
        scalars = [2.0**-17][:weights]
        answers = reference(dtype, *map(exact, ins + scalars))
        ins = [x if axis else x.T.copy() for x in ins]
        yield Call(ins, scalars, None, answers, axis)


GRADIENTS: dict[str, Callable[[Generator, str, int], Iterator[Call]]] = {
    **{op: partial(_slopes, op=op) for op in SLOPES},
    **{op: partial(_rows, op=op) for op in ROWS},
}
