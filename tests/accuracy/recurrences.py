"""References and bounds for the polynomials."""

from collections.abc import Callable
from typing import Any

from .elements import Reference
from .exact import INFINITE, Exact, exact, mpfr, where
from .judge import Answer


def _polynomial(first: Callable[..., Exact], step: Callable[..., Exact]) -> Reference:
    """p[0] = 1, p[1] = first(x, alpha) and p[k+1] = step(x, alpha, k, p[k], p[k-1])."""

    def reference(dtype: str, x: Exact, degree: Exact, alpha: Any = 0) -> Answer:
        n, alpha = int(degree.double()), exact(alpha)
        x = where(x.is_a(INFINITE), mpfr("copysign", mpfr("exp2", 5000), x), x)
        before, p = exact(1), first(x, alpha)
        largest = where(p.octave > 0, p, 1)
        for k in range(1, n):
            before, p = p, step(x, alpha, k, p, before)
            largest = where(p.octave > largest.octave, p, largest)
        return Answer(p, 4 * (n + 1) ** 2, largest, signed_zero=False)

    return reference


def _chebyshev(first: Callable[..., Exact]) -> Reference:
    return _polynomial(first, lambda x, a, k, p, q: 2 * x * p - q)


_laguerre = _polynomial(
    lambda x, a: a - x + 1, lambda x, a, k, p, q: ((a - x + 2 * k + 1) * p - (k + a) * q) / (k + 1)
)

RECURRENCES: dict[str, Reference] = {
    "chebyshev_t": _chebyshev(lambda x, a: x),
    "chebyshev_u": _chebyshev(lambda x, a: 2 * x),
    "chebyshev_v": _chebyshev(lambda x, a: 2 * x - 1),
    "chebyshev_w": _chebyshev(lambda x, a: 2 * x + 1),
    "hermite_h": _polynomial(lambda x, a: 2 * x, lambda x, a, k, p, q: 2 * (x * p - k * q)),
    "hermite_he": _polynomial(lambda x, a: x, lambda x, a, k, p, q: x * p - k * q),
    "laguerre_l": _laguerre,
    "laguerre_gen": _laguerre,
    "legendre_p": _polynomial(
        lambda x, a: x, lambda x, a, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
    ),
    "gegenbauer_c": _polynomial(
        lambda x, a: 2 * a * x,
        lambda x, a, k, p, q: (2 * (k + a) * x * p - (k - 1 + 2 * a) * q) / (k + 1),
    ),
}
