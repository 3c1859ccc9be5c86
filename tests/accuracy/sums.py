"""References and bounds for the reducers, along the last axis, and for matrix products.

A reference takes the dtype's name, then the op's inputs and scalars. Complex ones come in parts.
"""

import math
from dataclasses import replace

import numpy as np

from .complexes import times
from .elements import Reference, exp, gelu_tanh, sqrt
from .exact import Exact, exact, mpfr
from .judge import Answer, compute_type, format_of, least_normal


def _answer(value: Exact, terms: Exact, size: Exact | None = None) -> Answer:
    return Answer(value, math.log2(terms.count) + 32, size, signed_zero=False)


def mean(x: Exact) -> Exact:
    return x.fold("add") / x.count


def centred(x: Exact) -> Exact:
    """The first element comes off first, so that even this mean has no rounding to show."""
    d = x - x[..., :1]
    return d - mean(d)


def _sums(dtype: str, parts: tuple[Exact, ...], sizes: Exact) -> tuple[Answer, ...]:
    """A term counts as at least a normal number. A sum may overflow where its sizes' sum does."""
    size = mpfr("max", sizes, least_normal(dtype)).fold("add")
    overflows = size > float(format_of(compute_type(dtype)).max)
    answers = (_answer(x.fold("add"), x, size) for x in parts)
    return tuple(replace(answer, unspecified=overflows) for answer in answers)


def modulus(parts: tuple[Exact, ...]) -> Exact:
    return abs(parts[0]) if len(parts) == 1 else sqrt(parts[0] * parts[0] + parts[1] * parts[1])


def _sum(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    return _sums(dtype, parts, modulus(parts))


def _dot(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    return _sum(dtype, *(times(*parts) if len(parts) == 4 else [parts[0] * parts[1]]))


def _prod(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    """Complex rows are a power of two long."""
    count = parts[0].count
    while len(parts) == 2 and parts[0].count > 1:
        parts = times(*(x[..., start::2] for start in (0, 1) for x in parts))
    parts = tuple(x.fold("mul") for x in parts)
    return tuple(Answer(x, 2 * count, modulus(parts), signed_zero=False) for x in parts)


def _var(dtype: str, x: Exact, ddof: Exact) -> Answer:
    d = centred(x)
    return _answer((d * d).fold("add") / (x.count - ddof), x)


def exponentials(x: Exact) -> tuple[Exact, Exact, Exact]:
    top = x.fold("max")
    e = exp(x - top)
    return top, e, e.fold("add")


def _softmax(dtype: str, x: Exact) -> Answer:
    """The rounding of x - amax(x) counts as an activation's condition number does."""
    top, e, total = exponentials(x)
    return replace(_answer(e / total, x), condition=np.clip((top - x).double(), 1, 800))


def log_of_sum(x: Exact) -> tuple[Exact, Exact, np.ndarray]:
    """The greatest element, the logarithm of the exponentials' sum, and its condition number."""
    top, e, _ = exponentials(x)
    is_below = (top - x).double() > 0
    rest = (e * is_below).fold("add") + (np.sum(~is_below, -1, keepdims=True) - 1)
    gap = np.min((top - x).double(), -1, keepdims=True, where=is_below, initial=800)
    return top, mpfr("log1p", rest), np.clip(gap, 1, 800)


def _log_softmax(dtype: str, x: Exact) -> Answer:
    top, log, condition = log_of_sum(x)
    answer = _answer(x - top - log, x, exact(x.count * least_normal(dtype)))
    return replace(answer, condition=np.where((top - x).double() > 0, 1, condition))


def _logsumexp(dtype: str, x: Exact) -> Answer:
    top, log, condition = log_of_sum(x)
    size = abs(top) + log * condition + x.count * least_normal(dtype)
    return _answer(top + log, x, size)


def _rms_norm(dtype: str, x: Exact, w: Exact, eps: Exact) -> Answer:
    """Where x over its root mean square is subnormal, w magnifies its rounding."""
    return _answer(x / sqrt(mean(x * x) + eps) * w, x, least_normal(dtype) * w)


def _layer_norm(dtype: str, x: Exact, w: Exact, b: Exact, eps: Exact) -> Answer:
    d, least = centred(x), least_normal(dtype)
    scale = w / sqrt(mean(d * d) + eps)
    return _answer(d * scale + b, x, (abs(d) + mean(abs(d)) + least) * abs(scale) + abs(b))


def _matmul(dtype: str, *parts: Exact) -> tuple[Answer, ...]:
    """Takes the second factor transposed."""
    half = len(parts) // 2
    sums = _dot(dtype, *(x[:, None] for x in parts[:half]), *parts[half:])
    return tuple(replace(answer, ulps=parts[0].count) for answer in sums)


def _matmul_bias(dtype: str, a: Exact, b: Exact, bias: Exact) -> Answer:
    (product,) = _matmul(dtype, a, b)
    bias = bias[..., None]
    return replace(product, value=product.value + bias, size=abs(bias) + product.size)


def _matmul_bias_gelu(dtype: str, a: Exact, b: Exact, bias: Exact) -> Answer:
    """The slope of gelu_tanh stays below 1.13."""
    inner = _matmul_bias(dtype, a, b, bias)
    return replace(inner, value=gelu_tanh(inner.value)[0], ulps=1.13 * inner.ulps + 8)


REDUCERS: dict[str, Reference] = {
    "sum": _sum,
    "dot": _dot,
    "prod": _prod,
    "mean": lambda dtype, x: _answer(mean(x), x, mean(abs(x))),
    "var": _var,
    "norm2": lambda dtype, x: _answer(sqrt((x * x).fold("add")), x),
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "rms_norm": _rms_norm,
    "layer_norm": _layer_norm,
}
PRODUCTS: dict[str, Reference] = {
    "matmul": _matmul,
    "matmul_bias": _matmul_bias,
    "matmul_bias_gelu": _matmul_bias_gelu,
}
