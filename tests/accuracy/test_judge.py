"""The measure itself: that it counts right, and that it catches what is wrong."""

import math
from fractions import Fraction

import numpy as np
import pytest
from library_support import DTYPES

from accuracy.calls import calls
from accuracy.exact import exact, mpfr
from accuracy.judge import Answer, Judge

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MAX = np.finfo(float).max


def verdict(dtype, value, got, **rest):
    judge = Judge(Answer(exact(value)[None], **rest), dtype)
    return judge(np.array([got], float).astype(DTYPES[dtype]), "cpu")


def test_the_error_is_from_the_exact_value():
    error = abs(Fraction(1 / 3) - Fraction(1, 3)) / Fraction(math.ulp(1 / 3))
    assert verdict("f64", exact(1) / 3, 1 / 3).worst == pytest.approx(error, abs=1e-3)
    assert verdict("f16", 1 + 2**-12, 1 + 2**-9).worst == 1.75
    assert verdict("f32", 2.0**-151, 2.0**-148).worst == 1.75
    assert verdict("f32", 1, 1 + 2**-20, condition=4.0).worst == 2
    assert verdict("f32", 0, 2**-20, size=exact(1.5)).worst == 8


@pytest.mark.parametrize(
    ("dtype", "value", "right", "wrong"),
    [
        ("f64", 1, 1, [1 + 2**-52, math.nan, math.inf]),
        ("f64", math.nan, math.nan, [0, math.inf]),
        ("f64", -math.inf, -math.inf, [math.inf, -MAX, math.nan]),
        ("f64", MAX, MAX, [math.inf]),
        ("f64", -0.0, -0.0, [0.0, -5e-324]),
        ("f16", 65519, 65504, [math.inf]),
        ("f16", 65521, math.inf, [65504, -math.inf]),
        ("f8e4m3", -465, math.nan, [-448]),
        ("f8e4m3", 463, 448, [math.nan]),
    ],
)
def test_only_the_rounded_value_passes(dtype, value, right, wrong):
    assert verdict(dtype, value, right).over.size == 0
    assert all(verdict(dtype, value, got).over.size for got in wrong)


def test_values_beyond_a_double():
    assert verdict("f64", mpfr("exp", 5000), math.inf).over.size == 0
    assert verdict("f64", mpfr("exp", 5000), MAX).wild
    assert verdict("f64", mpfr("exp", -5000), 0).over.size == 0


def test_the_inputs_reach_every_exponent():
    (narrow,) = calls("neg", "f16", 1024)
    assert np.unique(narrow.ins[0].view(np.uint16)).size == 2**16
    bits = np.concatenate([call.ins[0] for call in calls("neg", "f64", 2**18)]).view(np.uint64)
    assert bits.size >= 2**18 and np.unique(bits >> 52).size == 4096
