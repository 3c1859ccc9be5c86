"""The ops with named indices against NumPy and SciPy, in every dtype."""

import numpy as np
import peer_support as support
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import DTYPES, catalogue, opened
from peer_support import MODERATE, assert_close, assert_same, call, examples, values, widened
from scipy import sparse, special

pytestmark = support.MARKS

SIDES = st.integers(1, 9)
IMAGES = st.tuples(st.integers(1, 2), st.integers(1, 3), SIDES, SIDES)


def indices(shape, size):
    return hnp.arrays(
        st.sampled_from([np.int32, np.int64]), shape, elements=st.integers(0, size - 1)
    )


def call_into(op, start, ins, scalars=()):
    out = start.copy()
    opened(support.DEVICE).call(op, [out], ins, scalars)
    return out


@examples(12)
@given(st.data(), IMAGES, st.integers(1, 3), st.integers(0, 3))
def test_depthwise_conv2d(data, shape, stride, pad):
    sides = [data.draw(st.integers(1, min(side + 2 * pad, 5))) for side in shape[2:]]
    operands = [data.draw(values(one, MODERATE)) for one in (shape, (shape[1], 1, *sides))]
    for form in catalogue()["depthwise_conv2d"]:
        ins = [x.of(form.outs[0]) for x in operands]
        wanted = peers.WINDOWS["depthwise_conv2d"](*map(widened, ins), stride, pad)
        (got,) = call("depthwise_conv2d", form.outs, wanted.shape, ins, [stride, pad])
        assert_close(got, wanted, ("depthwise_conv2d",), 16)


@examples(12)
@given(st.data(), IMAGES, st.integers(1, 3), st.integers(0, 3))
def test_conv2d(data, shape, stride, pad):
    sides = [data.draw(st.integers(1, min(side + 2 * pad, 4))) for side in shape[2:]]
    shapes = shape, (data.draw(SIDES), shape[1], *sides)
    operands = [data.draw(values(one, MODERATE)) for one in shapes]
    for form in catalogue()["conv2d"]:
        ins = [x.of(form.outs[0]) for x in operands]
        wanted = peers.conv2d(*map(widened, ins), stride, pad)
        (got,) = call("conv2d", form.outs, wanted.shape, ins, [stride, pad])
        assert_close(got, wanted, ("conv2d",), 16)


@examples(12)
@given(st.data(), SIDES, SIDES, SIDES)
def test_gated_linear(data, m, k, n):
    operands = [data.draw(values(shape, MODERATE)) for shape in ((m, k), (n, k), (n, k))]
    for form in catalogue()["gated_linear"]:
        ins = [x.of(form.outs[0]) for x in operands]
        gate, up = (widened(ins[0]) @ widened(w).T for w in ins[1:])
        (got,) = call("gated_linear", form.outs, (m, n), ins)
        assert_close(got, gate * special.expit(gate) * up, ("gated_linear",), 256)


@examples(12)
@given(st.data(), SIDES, SIDES, SIDES)
def test_products_of_bytes(data, m, k, n):
    operands = [data.draw(values(shape, MODERATE)) for shape in ((m, k), (k, n))]
    a, b = (x.of("i8") for x in operands)
    (got,) = call("matmul_i8", ["i32"], (m, n), [a, b])
    assert_same(got, a.astype(np.int32) @ b.astype(np.int32), ("matmul_i8",))
    shapes = [data.draw(st.sampled_from([(), (1,), (1, 1), each])) for each in ((m, 1), (1, n))]
    scales = [np.asarray(data.draw(values(shape, MODERATE)).of("f32")) for shape in shapes]
    for form in catalogue()["matmul_fp8"]:
        a, b = (x.of(form.ins[0]) for x in operands)
        (got,) = call("matmul_fp8", ["bf16"], (m, n), [a, b, *scales])
        a, b = widened(a) * scales[0], widened(b) * scales[1]
        size = abs(a) @ abs(b) * (2**11 if support.DEVICE.startswith("cuda") else 1)
        assert_close(got, a @ b, ("matmul_fp8",), size)


@pytest.mark.parametrize("op", ["max_pool2d", "avg_pool2d"])
@examples(12)
@given(st.data(), IMAGES, st.integers(1, 3), st.integers(0, 2))
def test_pools(op, data, shape, stride, pad):
    size = data.draw(st.integers(max(2 * pad, 1), min(shape[2:]) + 2 * pad))
    operand = data.draw(values(shape) if op == "max_pool2d" else values(shape, MODERATE))
    for form in catalogue()[op]:
        x = operand.of(form.ins[0])
        wanted = peers.WINDOWS[op](widened(x), size, stride, pad)
        (got,) = call(op, form.outs, wanted.shape, [x], [size, stride, pad])
        if op == "max_pool2d":
            assert_same(got, wanted, (op,), any_zero=True)
        else:
            assert_close(got, wanted, (op,), 4)


@examples(12)
@given(IMAGES.flatmap(lambda shape: values(shape, MODERATE)), st.integers(1, 20), SIDES)
def test_resize_bilinear(operand, height, width):
    for form in catalogue()["resize_bilinear"]:
        x = operand.of(form.ins[0])
        wanted = peers.WINDOWS["resize_bilinear"](widened(x), height, width)
        (got,) = call("resize_bilinear", form.outs, wanted.shape, [x])
        assert_close(got, wanted, ("resize_bilinear",), 4)


@pytest.mark.parametrize("op", ["csr_matvec", "csr_matmul"])
@examples(12)
@given(st.data(), st.lists(st.integers(0, 6), min_size=1, max_size=8), SIDES, SIDES)
def test_sparse_products(op, data, lengths, columns, width):
    col = data.draw(indices(sum(lengths), columns))
    ptr = np.cumsum([0, *lengths], dtype=data.draw(st.sampled_from([np.int32, np.int64])))
    shapes = col.shape, (columns, width)[: 1 + (op == "csr_matmul")]
    operands = [data.draw(values(shape, MODERATE)) for shape in shapes]
    for form in catalogue()[op]:
        a, x = (operand.of(form.outs[0]) for operand in operands)
        wanted = sparse.csr_array((widened(a), col, ptr), (len(lengths), columns)) @ widened(x)
        (got,) = call(op, form.outs, wanted.shape, [ptr, col, a, x])
        assert_close(got, wanted, (op,), 16)


@examples(10)
@given(values((3, 5)), indices((3, 7), 5))
def test_take_along(operand, i):
    for form in catalogue()["take_along"]:
        x = operand.of(form.outs[0])
        (got,) = call("take_along", form.outs, i.shape, [x, i])
        assert_same(got, np.take_along_axis(x, i, -1), ("take_along", i))


@examples(10)
@given(values((6, 3)), values((4, 3)), st.permutations(range(6)))
def test_index_put(start, operand, order):
    row = np.array(order[:4])
    for form in catalogue()["index_put"]:
        table, x = start.of(form.outs[0]), operand.of(form.outs[0])
        got = call_into("index_put", table, [x, row])
        table[row] = x
        assert_same(got, table, ("index_put",))


@pytest.mark.parametrize("op", peers.SCATTERS)
@examples(10)
@given(st.data(), indices(9, 4))
def test_scatters(op, data, row):
    reals = MODERATE if op == "index_add" else support.ANY_REAL
    operands = [data.draw(values(shape, reals)) for shape in ((4, 3), (9, 3))]
    for form in catalogue()[op]:
        table, x = (operand.of(form.outs[0]) for operand in operands)
        wanted = widened(table).copy()
        peers.SCATTERS[op].at(wanted, row, widened(x))
        assert_close(call_into(op, table, [x, row]), wanted, (op,), 16 * (op == "index_add"))


@examples(10)
@given(indices(st.integers(0, 40), 12), hnp.arrays(np.int64, 12, elements=st.integers(0, 2**40)))
def test_bincount(drawn, start):
    for form in catalogue()["bincount"]:
        x = drawn.astype(DTYPES[form.ins[0]])
        wanted = start + np.bincount(x.astype(np.int64), minlength=12)
        assert_same(call_into("bincount", start, [x]), wanted, ("bincount",))


@examples(20)
@given(values(30), MODERATE, st.floats(0.01, 8), st.integers(1, 200))
def test_histogram(operand, lo, width, bins):
    """With NumPy's own edges and their neighbours among the values."""
    for form in catalogue()["histogram"]:
        computed = np.float64 if form.ins[0] == "f64" else np.float32
        ends = computed(lo), computed(lo + width)
        edges = np.linspace(*ends, bins + 1)
        near = [np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)]
        x = np.concatenate([operand.reals, *near]).astype(DTYPES[form.ins[0]])
        got = call_into("histogram", np.zeros(bins, np.int64), [x], list(map(float, ends)))
        assert_same(got, np.histogram(x.astype(computed), bins, ends)[0], ("histogram",))


@examples(12)
@given(st.data(), st.integers(1, 5), SIDES)
def test_cross_entropy(data, rows, classes):
    operand = data.draw(values((rows, classes), MODERATE))
    target = data.draw(indices(rows, classes + 1)) - 1
    for form in catalogue()["cross_entropy"]:
        x = operand.of(form.ins[0])
        (got,) = call("cross_entropy", form.outs, rows, [x, target])
        assert_close(got, peers.cross_entropy(widened(x), target), ("cross_entropy",), 1)
