"""References and bounds for the per-element ops on real floats.

A reference takes the dtype's name, then the op's inputs and scalars.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .exact import DOWN, INFINITE, NAN, ZERO, Exact, exact, function, mpfr, where
from .judge import Answer, compute_type, format_of

Reference = Callable[..., Answer | tuple[Answer, ...]]
exp, log1p, sqrt = function("exp"), function("log1p"), function("sqrt")

# The makers' bounds in ULP: OpenCL; CUDA in f32 and f64; glibc in f32 and f64.
BUILT_INS = {
    "rsqrt": (2, 2, 1, 1, 1),
    "cbrt": (2, 1, 1, 1, 4),
    "exp": (3, 2, 1, 1, 1),
    "exp2": (3, 2, 1, 1, 1),
    "exp10": (3, 2, 1, 1, 2),
    "expm1": (3, 1, 1, 1, 1),
    "ln": (3, 1, 1, 1, 1),
    "log2": (3, 1, 1, 1, 2),
    "log10": (3, 2, 1, 2, 2),
    "log1p": (2, 1, 1, 1, 1),
    "pow": (16, 4, 2, 1, 1),
    "erf": (16, 2, 2, 1, 1),
    "erfc": (16, 4, 5, 3, 5),
    "sin": (4, 2, 2, 1, 1),
    "cos": (4, 2, 2, 1, 1),
    "tan": (5, 4, 2, 1, 1),
    "asin": (4, 2, 2, 1, 1),
    "acos": (4, 2, 2, 1, 1),
    "atan": (5, 2, 2, 1, 1),
    "atan2": (6, 3, 2, 2, 0),
    "hypot": (4, 3, 2, 1, 1),
    "sinh": (4, 3, 2, 2, 2),
    "cosh": (4, 2, 1, 2, 2),
    "tanh": (5, 2, 1, 2, 2),
    "asinh": (4, 3, 3, 2, 2),
    "acosh": (4, 4, 3, 2, 2),
    "atanh": (5, 3, 2, 2, 2),
}


def built_in(name: str) -> Callable[..., Answer]:
    """CUDA and glibc count from the rounded result, OpenCL from the exact one."""
    opencl, *others = BUILT_INS[name]

    def reference(dtype: str, *x: Exact) -> Answer:
        cuda, glibc = others[compute_type(dtype) == "f64" :: 2]
        value = 1 / sqrt(*x) if name == "rsqrt" else mpfr("log" if name == "ln" else name, *x)
        ulps = {"opencl": opencl, "cuda": cuda + 0.5, "cpu": max(cuda, glibc) + 0.5}
        return Answer(value, ulps, function=len(x) == 1 or name == "pow")

    return reference


def _erfinv(dtype: str, x: Exact) -> Answer:
    """MPFR lacks it. Newton's method on the logarithm of erfc, then on erf for a small x."""
    size = where(abs(x) < 1, abs(x), 0.5)
    y, slope = sqrt(-log1p(-(size * size)) * pi() / 4), 2 / sqrt(pi())
    for _ in range(5):
        rest = mpfr("erfc", y)
        miss = where(size < 0.25, size - mpfr("erf", y), mpfr("log", rest / (1 - size)) * rest)
        y = y + miss * exp(y * y) / slope
    y = where(abs(x) < 1, y, where((abs(x) - 1).is_a(ZERO), np.inf, np.nan))
    return Answer(mpfr("copysign", y, x), 5, function=True)


# Activations. Each gives its value, and its slope for the condition number.


def _sigmoid(x: Exact) -> tuple[Exact, Exact]:
    y = 1 / (1 + exp(-x))
    return y, y * (1 - y)


def _softplus(x: Exact) -> tuple[Exact, Exact]:
    e = exp(-abs(x))
    return where(x > 0, x, 0) + log1p(e), where(x > 0, 1, e) / (1 + e)


def _log_sigmoid(x: Exact) -> tuple[Exact, Exact]:
    y, slope = _softplus(-x)
    return -y, slope


def _gated(x: Exact, gate: Exact, slope: Exact) -> tuple[Exact, Exact]:
    return where(gate.is_a(ZERO), -0.0, x * gate), gate + x * slope


def _silu(x: Exact) -> tuple[Exact, Exact]:
    return _gated(x, *_sigmoid(x))


def _mish(x: Exact) -> tuple[Exact, Exact]:
    y, slope = _softplus(x)
    gate = mpfr("tanh", y)
    return _gated(x, gate, (1 - gate * gate) * slope)


def pi() -> Exact:
    return mpfr("acos", -1)


def _gelu(x: Exact) -> tuple[Exact, Exact]:
    z = x / -sqrt(2)
    return _gated(x, mpfr("erfc", z) / 2, exp(-(z * z)) / sqrt(2 * pi()))


def gelu_tanh(x: Exact) -> tuple[Exact, Exact]:
    factor, bend = sqrt(8 / pi()), exact(44715) / 10**6 * x * x
    gate, slope = _sigmoid(factor * x * (1 + bend))
    return _gated(x, gate, slope * factor * (1 + 3 * bend))


def conditioned(value: Exact, change: Exact, **rest: Any) -> Answer:
    """8 ULP times the condition number, which counts only while the result has not underflowed."""
    condition = np.abs((change / value).double())
    matters = np.isfinite(condition) & (value.octave > -1100)
    return Answer(value, 8, condition=np.where(matters, np.maximum(condition, 1), 1), **rest)


def activation(curve: Callable[[Exact], tuple[Exact, Exact]]) -> Callable[..., Answer]:
    def reference(dtype: str, x: Exact) -> Answer:
        value, slope = curve(x)
        return conditioned(value, x * slope, function=True)

    return reference


def _swiglu(dtype: str, gate: Exact, up: Exact) -> Answer:
    """silu of a finite gate is zero only at zero, though even MPFR may underflow."""
    silu, slope = _silu(gate)
    value = where(gate.finite & up.is_a(INFINITE), gate, silu) * up
    return conditioned(value, gate * slope * up)


def _logaddexp(dtype: str, a: Exact, b: Exact) -> Answer:
    top, rest = where(a > b, a, b), where(a > b, b, a)
    e = where(top.is_a(INFINITE) & ~rest.is_a(NAN), 0, exp(rest - top))
    change = (abs(top) + where(e.is_a(ZERO), 0, abs(rest) * e)) / (1 + e)
    return conditioned(top + log1p(e), change, signed_zero=False)


# Arithmetic


def _lerp(dtype: str, a: Exact, b: Exact, t: Exact) -> Answer:
    size = mpfr("max", abs(a), abs(b)) * mpfr("max", 1, abs(t))
    from_a, from_b, known = (1 - t) * a, t * b, ~a.is_a(NAN) & ~b.is_a(NAN)
    level = a.is_a(INFINITE) & b.is_a(INFINITE) & (a.signbit == b.signbit)
    value = where(level, a, from_a + from_b)
    at_a, at_b = known & t.is_a(ZERO), known & (t - 1).is_a(ZERO)
    value = where(at_a, a, where(at_b, b, value))
    return Answer(value, np.where(at_a | at_b, 0, 4), size, signed_zero=bool((at_a | at_b).any()))


def _floor_div(dtype: str, a: Exact, b: Exact) -> Answer:
    """Exact until the quotient nears the precision of the compute type."""
    value = mpfr("rint_floor", mpfr("div", a, b, rounding=DOWN))
    value = where(b.is_a(INFINITE) & value.signbit & ~a.is_a(ZERO), -1, value)
    value = where(a.is_a(INFINITE) & ~b.is_a(ZERO), np.nan, value)
    small = value.octave < format_of(compute_type(dtype)).nmant - 2
    return Answer(value, np.where(small, 0, 3))


def _mod(a: Exact, b: Exact) -> Exact:
    r = mpfr("fmod", a, b)
    return where(r.is_a(ZERO), mpfr("copysign", 0, b), where(r.signbit != b.signbit, r + b, r))


def _extreme(name: str) -> Callable[..., Exact]:
    return lambda a, b: where(exact(a).is_a(NAN) | exact(b).is_a(NAN), np.nan, mpfr(name, a, b))


def rounded(formula: Callable[..., Exact]) -> Callable[..., Answer]:
    return lambda dtype, *x: Answer(formula(*x))


_maximum, _minimum = _extreme("max"), _extreme("min")
_leaky = rounded(lambda x, slope: where(x > 0, x, slope * where(slope.is_a(ZERO) & (x < 0), -1, x)))

# op(x; s) has the reference of op(a, b).
ELEMENTS: dict[str, Reference] = {
    **{name: built_in(name) for name in BUILT_INS},
    "sincos": lambda dtype, x: (built_in("sin")(dtype, x), built_in("cos")(dtype, x)),
    "erfinv": _erfinv,
    "sigmoid": activation(_sigmoid),
    "softplus": activation(_softplus),
    "log_sigmoid": activation(_log_sigmoid),
    "silu": activation(_silu),
    "mish": activation(_mish),
    "gelu": activation(_gelu),
    "gelu_tanh": activation(gelu_tanh),
    "elu": lambda dtype, x, alpha: Answer(
        where(x > 0, x, alpha * mpfr("expm1", x)), 8, function=True
    ),
    "swiglu": _swiglu,
    "logaddexp": _logaddexp,
    "lerp": _lerp,
    "floor_div": _floor_div,
    **{name: rounded(function(name)) for name in ("add", "sub", "mul", "div", "fma", "sqrt")},
    **{name: rounded(function(name)) for name in ("neg", "abs")},
    **{name: rounded(function("rint_" + name)) for name in ("floor", "ceil", "trunc")},
    "round": rounded(function("rint_roundeven")),
    "square": rounded(function("sqr")),
    "recip": rounded(lambda x: 1 / x),
    "axpy": rounded(lambda x, y, a: mpfr("fma", a, x, y)),
    "rem": rounded(function("fmod")),
    "mod": rounded(_mod),
    "leaky_relu": _leaky,
    "prelu": _leaky,
    "relu": rounded(lambda x: _maximum(x, 0)),
    "maximum": rounded(_maximum),
    "minimum": rounded(_minimum),
    "clamp": rounded(lambda x, low, high: _minimum(_maximum(x, low), high)),
    "sign": rounded(lambda x: where(x > 0, 1, where(x < 0, -1, abs(x)))),
    "copysign": lambda dtype, a, b: Answer(mpfr("copysign", a, b), unspecified=b.is_a(NAN)),
}
