"""The derivative of each built-in function of floats. At kinks and ties they follow PyTorch."""

import math
from collections.abc import Callable

from gen.grad.formula import Formula

# From the gradient g of the result y, and the arguments, to the gradient of one argument.
Slope = Callable[..., Formula]

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)
_BERNOULLI = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)  # B(2n) / 2n
_SHIFT = 10  # from which that series of digamma is exact in f64


def _tie(g: Formula, loses: Formula, a: Formula, b: Formula) -> Formula:
    return loses.pick(0, a.equals(b).pick(0.5 * g, g))


def _sech2(x: Formula) -> Formula:
    """1 - tanh(x)^2 would cancel in the tails."""
    e = (-2 * x.call("abs")).call("exp")
    return 4 * e / ((1 + e) * (1 + e))


def _over_squares(g: Formula, top: Formula, a: Formula, b: Formula) -> Formula:
    length = a.call("hypot", b)
    return length.equals(0).pick(0, g * (top / length / length))


def _digamma(x: Formula) -> Formula:
    z = (x <= 0).pick(1 - x, x)
    far = z + _SHIFT
    w, series = 1 / (far * far), x.like(_BERNOULLI[0])
    for coefficient in _BERNOULLI[1:]:
        series = series.call("fma", w, coefficient)
    below = 0.5 / far + series * w
    for step in reversed(range(_SHIFT)):
        below += 1 / (z + step)
    turn = x - x.call("round")
    pole = (x < 0) & turn.equals(0)
    reflected = pole.pick(math.nan, math.pi / (math.pi * x.equals(0).pick(x, turn)).call("tan"))
    return far.call("log") - below - (x <= 0).pick(reflected, 0)


def _a_wins(beats: Formula, b: Formula) -> Formula:
    return beats | b.call("isnan")


FLAT = frozenset({"ceil", "floor", "round", "trunc", "logb"})

# None stands for an argument that the result does not move with.
SLOPES: dict[str, tuple[Slope | None, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "sub": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "mul": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "div": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b) * y),
    "fma": (lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, lambda g, *_: g),
    "neg": (lambda g, y, x: -g,),
    "rem": (lambda g, y, a, b: g, lambda g, y, a, b: -g * ((a - y) / b).call("round")),
    "remainder": (lambda g, y, a, b: g, lambda g, y, a, b: -g * ((a - y) / b).call("round")),
    "max": (lambda g, y, a, b: _tie(g, a < b, a, b), lambda g, y, a, b: _tie(g, b < a, a, b)),
    "min": (lambda g, y, a, b: _tie(g, b < a, a, b), lambda g, y, a, b: _tie(g, a < b, a, b)),
    "fmax": (
        lambda g, y, a, b: _a_wins(a >= b, b).pick(g, 0),
        lambda g, y, a, b: _a_wins(a >= b, b).pick(0, g),
    ),
    "fmin": (
        lambda g, y, a, b: _a_wins(a <= b, b).pick(g, 0),
        lambda g, y, a, b: _a_wins(a <= b, b).pick(0, g),
    ),
    "fdim": (lambda g, y, a, b: (a > b).pick(g, 0), lambda g, y, a, b: (a > b).pick(-g, 0)),
    "abs": (lambda g, y, x: (x > 0).pick(g, (x < 0).pick(-g, 0)),),
    "copysign": (lambda g, y, a, b: a.equals(0).pick(0, a.equals(y).pick(g, -g)), None),
    "nextafter": (lambda g, y, a, b: g, None),
    "ldexp": (lambda g, y, x, n: g.call("ldexp", n), None),
    "sqrt": (lambda g, y, x: 0.5 * g / y,),
    "rsqrt": (lambda g, y, x: -0.5 * g * y * y * y,),
    "cbrt": (lambda g, y, x: g / (3 * y * y),),
    "hypot": (
        lambda g, y, a, b: y.equals(0).pick(0, g * (a / y)),
        lambda g, y, a, b: y.equals(0).pick(0, g * (b / y)),
    ),
    "pow": (
        lambda g, y, a, b: b.equals(0).pick(0, g * (b * a.call("pow", b - 1))),
        lambda g, y, a, b: (a.equals(0) & (b >= 0)).pick(0, g * (y * a.call("log"))),
    ),
    "exp": (lambda g, y, x: g * y,),
    "exp2": (lambda g, y, x: g * (_LN2 * y),),
    "exp10": (lambda g, y, x: g * (_LN10 * y),),
    "expm1": (lambda g, y, x: g * x.call("exp"),),
    "log": (lambda g, y, x: g / x,),
    "log2": (lambda g, y, x: (1 / _LN2) * g / x,),
    "log10": (lambda g, y, x: (1 / _LN10) * g / x,),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "sin": (lambda g, y, x: g * x.call("cos"),),
    "cos": (lambda g, y, x: -g * x.call("sin"),),
    "tan": (lambda g, y, x: g * y.call("fma", y, 1),),
    "asin": (lambda g, y, x: g * ((1 - x) * (1 + x)).call("rsqrt"),),
    "acos": (lambda g, y, x: -g * ((1 - x) * (1 + x)).call("rsqrt"),),
    "atan": (lambda g, y, x: g / x.call("fma", x, 1),),
    "atan2": (
        lambda g, y, a, b: _over_squares(g, b, a, b),
        lambda g, y, a, b: _over_squares(g, -a, a, b),
    ),
    "sinh": (lambda g, y, x: g * x.call("cosh"),),
    "cosh": (lambda g, y, x: g * x.call("sinh"),),
    "tanh": (lambda g, y, x: g * _sech2(x),),
    "asinh": (lambda g, y, x: g / x.call("hypot", 1),),
    "acosh": (lambda g, y, x: g * (x - 1).call("rsqrt") * (x + 1).call("rsqrt"),),
    "atanh": (lambda g, y, x: g / ((1 - x) * (1 + x)),),
    "erf": (lambda g, y, x: g * (_ERF * (-x * x).call("exp")),),
    "erfc": (lambda g, y, x: g * (-_ERF * (-x * x).call("exp")),),
    "erfinv": (lambda g, y, x: g * ((1 / _ERF) * (y * y).call("exp")),),
    "lgamma": (lambda g, y, x: g * _digamma(x),),
    "tgamma": (lambda g, y, x: g * (y * _digamma(x)),),
}
