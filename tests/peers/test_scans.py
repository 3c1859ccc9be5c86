"""Scans and `compress` against NumPy and SciPy, in every dtype."""

import numpy as np
import peer_support as support
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import DTYPES, catalogue, opened
from peer_support import (
    MODERATE,
    Values,
    assert_close,
    assert_same,
    call,
    examples,
    values,
    widened,
)
from scipy import signal

pytestmark = support.MARKS

SHAPES = hnp.array_shapes(max_dims=3, min_side=0, max_side=5)
# On either side of each power of two that a vector, a warp, a tile or a run of tiles may have.
LENGTHS = [2**power + more for power in range(2, 21 if support.FULL else 18) for more in (-1, 0, 1)]
LONG_DTYPES = DTYPES if support.FULL else ["i32", "bf16", "f32"]
LAYOUTS = ["rows", "columns", "backwards", "spaced"]


def forms_of(op, dtypes=DTYPES):
    return [form for form in catalogue()[op] if form.ins[0] in dtypes]


def compare(op, operands, axis, size, dtypes=DTYPES):
    for form in forms_of(op, dtypes):
        ins = [x.of(dtype) for x, dtype in zip(operands, form.ins, strict=True)]
        wanted = peers.SCANS[op](*map(widened, ins), axis=axis)
        (got,) = call(op, form.outs, wanted.shape, ins, axes=[axis])
        context = (f"{op} on axis {axis} of {wanted.shape}", *ins)
        if op in ("cummax", "cummin") or size is None:
            assert_same(got, wanted, context, any_zero=True)
        else:
            scattered = np.iscomplexobj(got) and ~np.isfinite(got) & ~np.isfinite(wanted)
            assert_close(got, wanted, context, size, scattered)


@pytest.mark.parametrize("op", peers.SCANS)
@examples(12)
@given(st.data(), SHAPES)
def test_any_axis_and_layout(op, data, shape):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    operands = [data.draw(values(shape, MODERATE)) for _ in catalogue()[op][0].ins]
    compare(op, operands, axis, {"cumprod": 0, "linear_scan": 4**5}.get(op, 16))


@pytest.mark.parametrize("op", ["cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"])
def test_every_run_of_infinities_and_nans(op):
    reals = np.array([-np.inf, -2, 0, 1, np.inf, np.nan])[np.indices([6] * 3).reshape(3, -1)]
    for x, axis in (reals, 0), (reals.T, 1):
        compare(op, [Values(x, x)], axis, 4, ["bf16", "f16", "f32", "f64"])


def long_operands(op, draw, shape, axis, layout):
    """Small integers, so that sums and products are exact, and that keep maxima moving."""
    steps, signs = draw.integers(-3, 4, shape), draw.choice([-1, 1], shape)
    walk = (steps + {"cummax": 1, "cummin": -1}.get(op, 0)).cumsum(axis)
    drawn = {"cumsum": [steps], "cumprod": [signs], "linear_scan": [signs, steps]}.get(op, [walk])
    return [Values(x.astype(float), x, layout) for x in drawn]


@pytest.mark.parametrize("op", peers.SCANS)
@pytest.mark.parametrize(("beside", "axis"), [(1, 0), (3, 0), (3, 1), (132, 0), (132, 1)])
def test_lengths_around_every_boundary(op, beside, axis):
    draw, real = np.random.default_rng(1), [name for name in LONG_DTYPES if name[0] != "c"]
    for number, length in enumerate(n for n in LENGTHS if n * beside <= 2 * LENGTHS[-1]):
        shape, layout = np.roll([length, beside], axis), LAYOUTS[number % 4]
        operands = long_operands(op, draw, shape, axis, layout)
        compare(op, operands, axis, 1 if op == "logcumsumexp" else None, real)


@pytest.mark.parametrize("length", [1, 5, 1000, 70_001])
@pytest.mark.parametrize("dtype", ["f32", "f64", "c64", "c128"])
def test_linear_scan_is_a_filter_with_one_pole(dtype, length):
    signals = Values(np.random.default_rng(2).normal(size=(3, length)), None).of(dtype)
    pole = np.array(0.6 + 0.7j if dtype[0] == "c" else -0.9, DTYPES[dtype])
    wanted = signal.lfilter([1], [1, -widened(pole)], widened(signals))
    (got,) = call("linear_scan", [dtype], signals.shape, [pole, signals], axes=[-1])
    assert_close(got, wanted, ("linear_scan", signals), 10)


def compare_compress(operand, keep, room, dtypes=DTYPES):
    """Past the kept elements, the output stays as it was."""
    for form in forms_of("compress", dtypes):
        x = operand.of(form.ins[0])
        got, count = np.ones(keep.sum() + room, x.dtype), np.full((), -1)
        opened(support.DEVICE).call("compress", [got, count], [x, keep])
        assert count == keep.sum()
        assert_same(got, np.concatenate([x[keep], np.ones(room, x.dtype)]), ("compress",))


@examples(12)
@given(st.data(), st.integers(0, 40), st.integers(0, 3))
def test_compress(data, length, room):
    compare_compress(data.draw(values(length)), data.draw(values(length)).of("bool"), room)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_compress_at_lengths_around_every_boundary(share):
    draw = np.random.default_rng(3)
    for number, length in enumerate(LENGTHS):
        x = Values(draw.normal(size=length), np.arange(length), LAYOUTS[number % 4])
        compare_compress(x, draw.random(length) < share, number % 2, LONG_DTYPES)
