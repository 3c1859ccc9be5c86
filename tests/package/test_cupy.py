"""opkiln.compile's functions, on CuPy's arrays."""

import numpy as np
import pytest
from package_support import SPEC, assert_close, gated, normal

import opkiln

cupy = pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def ops():
    return opkiln.compile(SPEC)


@pytest.mark.parametrize("name", [n for n in opkiln.DTYPE_NAMES.values() if hasattr(np, n)])
def test_every_dtype_crosses(name):
    x = (np.arange(35).reshape(5, 7) % 9).astype(name)
    got = opkiln.catalogue.copy(cupy.asarray(x)[::-1, 1::2])
    assert type(got) is cupy.ndarray and got.dtype == x.dtype and (got.get() == x[::-1, 1::2]).all()


def test_outputs_are_made_or_written_where_they_lie(ops):
    x, rows = normal(3, 4), cupy.array([1, 0, 1], "i4")
    here, table = cupy.asarray(x), cupy.zeros((4, 3), "f4")
    ops.gated(here, here[0], out=table.T)
    assert_close(table.get().T, gated(x, x[0]))
    assert_close(ops.add_rows(here, rows, shape=(2, 4)).get(), [x[1], x[0] + x[2]])
    assert_close(ops.moments(here, axes=None)[0].get(), x.mean())
    assert opkiln.catalogue.fill(2, out=table[0]).tolist() == [2, 2, 2]
    assert ops.gated(here[:0], here[0]).shape == (0, 4)
    with pytest.raises(opkiln.OpkilnError, match="not an array of CuPy"):
        ops.gated(here, x)


def test_a_call_keeps_its_place_in_the_current_stream(ops):
    body = "long long end = clock64() + 400000000; while (clock64() < end); x += 1"
    slow = cupy.ElementwiseKernel("", "float32 x", body)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(4, "f4")
        for n in 1, 2:
            slow(x)
            got = ops.gated(x, x) + 1
            assert not (n == 2 and stream.done), "the call waited"
            assert_close(got.get(), [gated(n, n) + 1] * 4)
