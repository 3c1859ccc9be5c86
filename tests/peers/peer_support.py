"""Arrays from Hypothesis, calls, and comparisons. OPKILN_TEST_DEVICE picks another device."""

import os
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import BUILD, DTYPES, catalogue, opened
from peers import is_integer

DEVICE = os.environ.get("OPKILN_TEST_DEVICE", "cpu")
FULL = bool(os.environ.get("OPKILN_TEST_FULL"))
MARKS = [
    pytest.mark.skipif(not (BUILD / "libopkiln.so").exists(), reason="run make first"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def examples(count):
    return settings(
        max_examples=count * (25 if FULL else 1),
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def call(op, dtypes, shape, ins, scalars=(), axes=()):
    outs = [np.empty(shape, DTYPES[name]) for name in dtypes]
    opened(DEVICE).call(op, outs, ins, scalars, axes)
    return outs


def ops_of(*tables):
    """The names in the tables, with their _scalar forms."""
    names = {name for table in tables for name in table}
    built = catalogue() if (BUILD / "libopkiln.so").exists() else names
    return sorted(names | {op for op in built if op.removesuffix("_scalar") in names})


@dataclass
class Values:
    """One operand, which can be had in any dtype. Complex ones take `reals` backwards as well."""

    reals: np.ndarray
    integers: np.ndarray
    layout: str = "rows"

    def of(self, name):
        dtype = DTYPES[name]
        if dtype.kind == "c":
            x = np.empty(self.reals.shape, dtype)
            x.real, x.imag = self.reals, np.flip(self.reals)
        elif dtype.kind in "iub":
            x = np.array(self.integers % 2 if name == "bool" else self.integers).astype(dtype)
        else:
            x = self.reals.astype(dtype)
        if x.ndim and self.layout == "backwards":
            return np.flip(np.flip(x).copy())
        if x.ndim and self.layout == "spaced":
            return np.repeat(x, 2, -1)[..., ::2]
        return x.copy("F" if self.layout == "columns" else "C")


MODERATE = st.floats(-4, 4).map(lambda x: round(x, 3))
ANY_REAL = st.floats() | st.floats(width=32) | st.floats(width=16) | st.floats(-10, 10)
ANY_INTEGER = st.integers(-(2**63), 2**63 - 1) | st.integers(-70, 70)


def values(shape, reals=ANY_REAL):
    return st.builds(
        Values,
        hnp.arrays(np.float64, shape, elements=reals),
        hnp.arrays(np.int64, shape, elements=ANY_INTEGER),
        st.sampled_from(["rows", "columns", "backwards", "spaced"]),
    )


def widened(x):
    return x if is_integer(x) else x.astype(complex if np.iscomplexobj(x) else float)


def _require(right, got, wanted, context):
    if not np.all(right):
        at = np.unravel_index(np.argmin(right), got.shape)
        given = [np.broadcast_to(x, got.shape)[at] for x in context[1:]]
        pytest.fail(f"{context[0]} of {given!r} at {at}: got {got[at]!r}, wanted {wanted[at]!r}")


def assert_same(got, wanted, context, any_zero=False, unless=False):
    """`context` is a label, then the inputs that a failure should show."""
    wanted = np.asarray(wanted).astype(got.dtype)
    assert got.shape == wanted.shape
    if np.iscomplexobj(got):
        assert_same(got.imag, wanted.imag, context, any_zero, unless)
        got, wanted = got.real, wanted.real
    right = got == wanted
    if not is_integer(got):
        right &= any_zero | (np.signbit(got) == np.signbit(wanted))
        right |= np.isnan(got) & np.isnan(wanted)
    _require(right | unless, got, wanted, context)


def assert_close(got, wanted, context, size=0, unless=False):
    """Within the store's rounding, and 64 eps of the compute type times the value or `size`."""
    if is_integer(got):
        return assert_same(got, wanted, context)
    wanted, stored = np.asarray(wanted), ml_dtypes.finfo(got.dtype)
    computed = np.finfo(np.float64 if stored.bits == 64 else np.float32)
    assert got.shape == wanted.shape
    slack = 64 * float(computed.eps) * np.fmax(abs(wanted), size) + float(computed.smallest_normal)
    slack = slack + float(stored.eps) * np.fmax(abs(wanted), float(stored.smallest_normal))
    right = np.isfinite(wanted) & (abs(widened(got) - wanted) <= slack)
    right |= (got == wanted.astype(got.dtype)) | np.isnan(got) & np.isnan(wanted.astype(got.dtype))
    _require(right | unless, got, wanted, context)
