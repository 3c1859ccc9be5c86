"""opkiln.compile's functions, on NumPy's arrays."""

import copy
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from library_support import DTYPES, context_or_skip
from package_support import SPEC, assert_close, gated, normal

import opkiln
from opkiln import OpkilnError, Status

X = normal(3, 4)
ROWS = np.array([2, 0, 2], np.int32)


@pytest.fixture(scope="module")
def ops():
    return opkiln.compile(SPEC)


def test_it_has_a_function_for_each_op(ops):
    names = ["add_rows", "gated", "gram", "moments", "peaks", "rounded", "scaled"]
    assert [f.__name__ for f in ops] == names and {*names} < {*dir(ops)}
    assert "gated" in ops and "gate" not in ops
    assert ops["gated"] is ops.gated and "A gate." in ops.gated.__doc__
    with pytest.raises(AttributeError, match="did you mean 'gated'"):
        ops.gate(X, X)


@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
def test_views_of_any_layout_broadcast(device):
    context_or_skip(device)
    f, x = opkiln.compile(SPEC, device=device).gated, normal(4, 6)
    for gate, up in [
        (x, x[0]),
        (x.T, x[::-1, ::-1].T),
        (x[:, ::2], np.broadcast_to(x[1, 1], (4, 3))),
        (x[:0], x[0]),
        (x[0, 0], x[1, 1]),
    ]:
        got = f(gate, up)
        assert (type(got), got.dtype, got.flags.c_contiguous) == (np.ndarray, np.float32, True)
        assert_close(got, gated(gate, up))


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_crosses(name):
    x = (np.arange(12).reshape(3, 4) % 5).astype(DTYPES[name]).T[::-1]
    got = opkiln.catalogue.copy(x)
    assert got.dtype == x.dtype and got.tobytes() == x.tobytes()


def test_nothing_is_copied(ops):
    x = np.ones((1000, 1000))
    out = np.empty_like(x).T
    tracemalloc.start()
    assert ops.gated(x[::-1], x.T, out=out) is out
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000
    assert_close(out, gated(x, x))


def test_arguments_go_by_place_or_by_name(ops):
    for got in ops.scaled(X, np.float32(2), True), ops.scaled(**{"lambda": 1, "by": 2.0, "x": X}):
        assert_close(got, 2 * X + 1)
    assert_close(ops.scaled(np.complex64([1]), 2j, 2**40), [2**40 + 2j])
    assert_close(ops.gated([1.0, 2], 3.0), gated(np.array([1, 2]), 3))


@pytest.mark.parametrize("axes", [0, 1, -1, (0, 1), [np.int64(0)], None])
def test_axes_are_numbers(axes):
    theirs = tuple(axes) if isinstance(axes, list) else axes
    assert_close(opkiln.catalogue.sum(X, axes=axes), X.sum(theirs))


def test_several_outputs_are_a_tuple(ops):
    kept = np.empty(3, np.int32)
    mean, top = ops.moments(X, out=(None, kept))
    assert top is kept and top.tolist() == X.argmax(-1).tolist()
    assert_close(mean, X.mean(-1))


def test_outputs_that_the_inputs_do_not_imply(ops):
    wanted, its = np.zeros((3, 4)), opkiln.catalogue
    np.add.at(wanted, ROWS, X)
    assert_close(ops.add_rows(X, ROWS, shape=(3, 4)), wanted)
    assert_close(ops.add_rows(X, ROWS, out=np.ones_like(X)), wanted + 1)
    assert_close(its.index_add(X, ROWS, shape=(3, 4)), wanted)  # i32 for i64
    assert_close(ops.gram(X), X.T @ X)
    assert its.arange(5, 2, shape=3, dtype="i8").tolist() == [5, 7, 9]
    for dtype in "bf16", "bfloat16", ml_dtypes.bfloat16, np.dtype(ml_dtypes.bfloat16):
        assert its.cast(X, dtype=dtype).tobytes() == X.astype(ml_dtypes.bfloat16).tobytes()
    kept, count = its.compress(X[0], np.array([0, 1, 0, 1], bool), shape=4)
    assert (kept[:2].tolist(), count) == (X[0, 1::2].tolist(), 2)


BAD_CALLS = [
    (lambda o: o.gated(X, X.T), Status.SHAPE, r"'up' has shape \[4, 3\].*\n    op gated\(gate, up"),
    (lambda o: o.gated(X, X.astype(float)), Status.DTYPE, "'up': it is f64.*convert it first"),
    (lambda o: o.gated(X, X.astype(">f4")), Status.ARGUMENT, "'up'.*>f4 has the other byte"),
    (lambda o: o.gated(X, X.astype(object)), Status.ARGUMENT, "no dtype for NumPy's object"),
    (lambda o: o.gated(X, X.astype(np.longdouble)), Status.ARGUMENT, "no dtype"),
    (lambda o: o.gated(X, np.ones(4, "f4,u1")["f0"]), Status.ARGUMENT, "'up'.*strides"),
    (lambda o: o.gated(X, np.ma.array(X)), Status.ARGUMENT, "mask"),
    (lambda o: o.gated(X, np.ones([1] * 17, "f4")), Status.SHAPE, "16 axes"),
    (lambda o: o.gated("x", X), Status.ARGUMENT, "'gate': it is a str"),
    (lambda o: o.gated(X, None), Status.ARGUMENT, "'up': it is a NoneType"),
    (lambda o: o.gated(X, X, out=np.broadcast_to(X, X.shape)), Status.ARGUMENT, "read-only"),
    (lambda o: o.gated(X, X, dtype="f64"), Status.DTYPE, "does not suit.*f32"),
    (lambda o: o.scaled(X, 1, -1), Status.VALUE, "lambda >= 0"),
    (lambda o: o.scaled(X, 1, 0.5), Status.VALUE, "'lambda'"),
    (lambda o: o.scaled(X, 1, 2**64), Status.VALUE, "'lambda' does not fit"),
    (lambda o: o.moments(X, axes=2), Status.SHAPE, "axis 2"),
    (lambda o: o.moments(X, axes=32), Status.SHAPE, "axis 32"),
    (lambda o: o.add_rows(X, ROWS), Status.SHAPE, "give out= or shape="),
    (lambda o: o.add_rows(X, X, shape=(3, 4)), Status.DTYPE, "'row'"),
    (lambda o: opkiln.catalogue.cast(X), Status.DTYPE, "give dtype="),
    (lambda o: opkiln.catalogue.fill(1, shape=2), Status.DTYPE, "give dtype="),
]


@pytest.mark.parametrize(("call", "status", "words"), BAD_CALLS)
def test_a_bad_call_names_its_cause(ops, call, status, words):
    with pytest.raises(OpkilnError, match=words) as caught:
        call(ops)
    assert caught.value.status is status


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda o: o.gated(X), "'up' is missing"),
        (lambda o: o.gated(X, X, gate=X), "'gate' is given twice"),
        (lambda o: o.gated(X, X, axes=0), "takes no axes"),
        (lambda o: o.gated(X, X, out=[0]), "arrays, not list"),
        (lambda o: o.gated(X[0, 0], X[0, 0], out=X[0, 1]), "arrays, not float32"),
        (lambda o: o.gated(X, X, out=X + 0, shape=7), "no output for shape="),
        (lambda o: o.moments(X, 0), "give the axes as axes="),
        (lambda o: o.moments(X, axis=0), "no parameter 'axis'.*axes"),
        (lambda o: o.moments(X, out=X), "a tuple of 2"),
        (lambda o: o.scaled(X, X, 1), "'by' must be a number"),
    ],
)
def test_a_misuse_is_a_type_error(ops, call, words):
    with pytest.raises(TypeError, match=words):
        call(ops)


def test_calls_keep_no_reference(ops):
    x, out = normal(5), normal(5)
    before = sys.getrefcount(x), sys.getrefcount(out), sys.getrefcount(None)
    for _ in range(1000):
        ops.gated(x, x, out=out), ops.moments(x)
        with pytest.raises(OpkilnError):
            ops.gated(x, X, out=out)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before[:2]
    assert abs(sys.getrefcount(None) - before[2]) < 500


def test_threads_may_call_together(ops):
    xs = [normal(100_000 + n) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(xs, pool.map(ops.gated, xs, xs), strict=True):
            assert_close(got, gated(x, x))


def test_ops_can_be_pickled_and_copied(ops):
    assert copy.deepcopy(ops) is ops and pickle.loads(pickle.dumps(ops.gated)) is ops.gated
    assert pickle.loads(pickle.dumps(opkiln.catalogue.add)) is opkiln.catalogue.add
