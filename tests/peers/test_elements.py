"""The per-element ops against NumPy, SciPy and ml_dtypes, in every dtype."""

import gguf_support
import ml_dtypes
import numpy as np
import peer_support as support
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import DTYPES, catalogue
from peer_support import Values, assert_close, assert_same, call, examples, values, widened
from peers import is_integer

from opkiln import OpkilnError

pytestmark = support.MARKS

SIZES = [0, 5e-324, 1e-40, 2**-9, 0.5, 1, 1.5, 2.5, 3, 20, 100, 448, 65504, 3e38, 1.7e308, np.inf]
WHOLE = [0, 1, 2, 3, 7, 8, 31, 32, 63, 64, 127, 128, 2**15, 2**31, 2**53 + 1, 2**63 - 1]
EDGES = Values(
    np.array([*SIZES, *np.negative(SIZES), np.nan], float),
    np.array([*WHOLE, *np.negative(WHOLE), -(2**63)]),
)
ORDER_ZEROS = {"maximum", "minimum", "clamp", "relu", "sign"}
ML_DTYPES_ROUNDS_TWICE = np.array(1 + 2**-8 + 2**-30).astype(DTYPES["bf16"]) == 1
COMPLEX_ROUNDING = {"mul", "div", "square", "recip", "abs"}


def scalar_of(x):
    return widened(x).item()


def compare(op, operands):
    name = op.removesuffix("_scalar")
    for form in catalogue()[op]:
        arguments = [
            x.of(dtype) for x, dtype in zip(operands, form.ins + form.scalars, strict=True)
        ]
        ins, scalars = arguments[: len(form.ins)], arguments[len(form.ins) :]
        shape = np.broadcast_shapes(*(x.shape for x in ins))
        outs = call(op, form.outs, shape, ins, [scalar_of(x) for x in scalars])
        context, first = (op, *arguments), arguments[0]
        if name in peers.EXACT and not (np.iscomplexobj(first) and name in COMPLEX_ROUNDING):
            assert_same(outs[0], peers.EXACT[name](*arguments), context, name in ORDER_ZEROS)
            continue
        wide = [widened(x) for x in arguments]
        if np.iscomplexobj(first):
            wide = [x.astype(np.clongdouble) for x in wide]
        wanted = (peers.EXACT | peers.CLOSE | peers.SUMS)[name](*wide)
        for got, one in zip(outs, wanted if len(outs) > 1 else [wanted], strict=True):
            assert_close(got, one, context, *leeway(name, got, one, wide))


def leeway(name, got, wanted, arguments):
    """The size that the tolerance is relative to, and the elements that have none."""
    if np.iscomplexobj(got):
        overflows = ~np.isfinite(np.asarray(wanted).astype(got.dtype))
        if name == "pow":  # which is as good as its logarithm lets it be
            condition = 1 + abs(arguments[1]) * (1 + abs(np.log(arguments[0])))
            is_open = ~(condition < 1e4) & (arguments[0] != 0) & (arguments[1] != 0)
            return abs(wanted) * condition, is_open | overflows & ~np.isfinite(got)
        return float(name == "ln"), overflows & ~np.isfinite(got)
    if name in peers.SUMS:
        return 16, False
    if name == "logaddexp":
        return 1, False
    if name in ("gelu", "gelu_tanh"):
        return abs(wanted) * np.minimum(arguments[0] ** 2, 1000), False
    if name == "swiglu":
        return abs(wanted) * np.clip(-arguments[0] / 8, 1, 200), False
    return 0, False


@pytest.mark.parametrize("op", support.ops_of(peers.EXACT, peers.CLOSE, peers.SUMS))
@examples(5)
@given(st.data())
def test_any_values_shapes_and_layouts(op, data):
    form = catalogue()[op][0]
    shapes = hnp.mutually_broadcastable_shapes(num_shapes=len(form.ins), max_dims=3, max_side=5)
    shapes = data.draw(shapes).input_shapes + ((),) * len(form.scalars)
    reals = support.MODERATE if op in peers.SUMS else support.ANY_REAL
    compare(op, [data.draw(values(shape, reals)) for shape in shapes])


@pytest.mark.parametrize("op", sorted(peers.EXACT | peers.CLOSE))
def test_every_combination_of_edges(op):
    form, count = catalogue()[op][0], EDGES.reals.size
    picks = np.indices((count,) * max(len(form.ins), 2))[: len(form.ins)]
    if len(picks) == 1:  # so that a complex operand has every pair of parts
        picks = [np.concatenate([picks[0].ravel(), picks[0].T.ravel()[::-1]])]
    picks = [*picks, 5, 9][: len(form.ins + form.scalars)]
    compare(op, [Values(np.array(EDGES.reals[i]), np.array(EDGES.integers[i])) for i in picks])


@pytest.mark.parametrize("op", peers.POLYNOMIALS)
@examples(5)
@given(values(7, support.MODERATE), st.integers(0, 12), st.integers(1, 24))
def test_polynomials(op, x, degree, eighths):
    for form in catalogue()[op]:
        ins, alpha = [x.of(form.ins[0])], [eighths / 8][: len(form.scalars) - 1]
        (got,) = call(op, form.outs, 7, ins, [degree, *alpha])
        terms = [peers.POLYNOMIALS[op](n, *alpha, widened(ins[0])) for n in range(degree + 1)]
        assert_close(got, terms[-1], (op, *ins), (degree + 1) * np.abs(terms).max(0))


def limits(dtype):
    info = np.iinfo(dtype) if dtype.kind in "iu" else ml_dtypes.finfo(dtype)
    return np.longdouble(widened(np.array([info.min, info.max], dtype)))


def compare_casts(op, operand):
    for form in catalogue()[op]:
        x, dtype = operand.of(form.ins[0]), DTYPES[form.outs[0]]
        real = np.longdouble(widened(x).real)
        wanted, unless = widened(x) if dtype.kind in "cb" else widened(x).real, False
        if dtype.kind not in "cb":
            low, high = limits(dtype)
            if op == "cast_checked" and not np.all((real >= low) & (real <= high)):
                with pytest.raises(OpkilnError, match=op):
                    call(op, form.outs, x.shape, [x])
                x = x[(real >= low) & (real <= high)]
                wanted = real = np.longdouble(widened(x).real)
            if dtype.kind in "iu" and (op != "cast" or not is_integer(x)):
                wanted = np.clip(np.where(np.isnan(real), 0, real), low, high)
            elif op == "cast_saturate":
                wanted = np.where(
                    real < low, float(low), np.where(real > high, float(high), wanted)
                )
                wanted = x if is_integer(x) and dtype.itemsize >= 4 else wanted
        (got,) = call(op, form.outs, x.shape, [x])
        if dtype.type.__module__ == "ml_dtypes" and ML_DTYPES_ROUNDS_TWICE:
            unless = (real != real.astype(np.float32)) & np.isfinite(real)
            assert_close(got, wanted.astype(float), (op, x))
        assert_same(got, wanted, (op, x), unless=unless)


@pytest.mark.parametrize("op", ["cast", "cast_checked", "cast_saturate"])
def test_casts(op):
    compare_casts(op, EDGES)
    examples(3)(given(values(12))(lambda operand: compare_casts(op, operand)))()


@examples(10)
@given(values((5, 3)), hnp.arrays(np.int64, (4, 1), elements=st.integers(-1, 5)))
def test_gathers(operand, rows):
    inside = (rows >= 0) & (rows < 5)
    for form in catalogue()["take"]:
        table = operand.of(form.outs[0])
        for op, source in ("take", table[:, 0]), ("embedding", table):
            picked = np.take(source, rows[:, 0], 0, mode="clip").reshape(4, -1)
            (got,) = call(op + "_or_zero", form.outs, picked.shape, [source, rows])
            assert_same(got, np.where(inside, picked, np.zeros_like(picked)), (op, rows))
            (got,) = call(op, form.outs, picked.shape, [source, rows.clip(0, 4)])
            assert_same(got, picked, (op, rows))


@examples(10)
@given(values(()), st.integers(0, 9), st.integers(1, 4), st.integers(0, 20))
def test_fill_and_arange(operand, start, step, count):
    for form in catalogue()["fill"]:
        value = operand.of(form.outs[0])
        (got,) = call("fill", form.outs, count, [], [scalar_of(value)])
        assert_same(got, np.full(count, value), ("fill", value))
    for form in catalogue()["arange"]:
        (got,) = call("arange", form.outs, count, [], [start, step])
        assert_same(got, np.arange(start, start + step * count, step), ("arange",))


def test_every_op_has_a_peer():
    tables = peers.EXACT, peers.CLOSE, peers.SUMS, peers.POLYNOMIALS, peers.REDUCERS, peers.PRODUCTS
    others = "cast cast_checked cast_saturate take take_or_zero embedding embedding_or_zero"
    tables += peers.WINDOWS, peers.SCATTERS, peers.SCANS
    others += " csr_matvec csr_matmul take_along index_put bincount histogram cross_entropy"
    others += " conv2d gated_linear matmul_i8 matmul_fp8 quantize_q4_0 quantize_q8_0"
    others += " compress rand randn randint dropout sample"
    others += " attention attention_cached attention_paged rope"
    others += "".join(f" {format} linear_{format}" for format in gguf_support.SCALES)
    forward = {op.removesuffix("_grad") for op in catalogue()}  # test_gradients.py has the rest
    assert forward == {*support.ops_of(*tables), *others.split(), "fill", "arange"}
