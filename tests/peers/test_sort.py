"""Sorts and the top k against NumPy's stable argsort, in every dtype that has an order."""

import numpy as np
import peer_support as support
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import DTYPES, opened
from peer_support import DEVICE, examples, values

pytestmark = support.MARKS

ORDERED = [name for name, dtype in DTYPES.items() if dtype.kind != "c"]


def check(x, k, axis, descending):
    """With no `k` it is a whole sort."""
    keys = x if x.dtype.kind in "iub" else x.astype(np.float64)
    if descending:  # read backwards, a stable order of the mirror image is stable too
        mirrored = np.argsort(np.flip(keys, axis), axis, kind="stable")
        order = x.shape[axis] - 1 - np.flip(mirrored, axis)
    else:
        order = np.argsort(keys, axis, kind="stable")
    order = order.take(np.arange(x.shape[axis] if k is None else k), axis)
    got, indices = np.empty(order.shape, x.dtype), np.empty(order.shape, np.int64)
    if k is None:
        opened(DEVICE).sort(x, axis, descending, got, indices)
    else:
        opened(DEVICE).topk(x, k, axis, descending, got, indices)
    np.testing.assert_array_equal(indices, order)
    assert got.tobytes() == np.take_along_axis(x, order, axis).tobytes()


@examples(40)
@given(st.data(), hnp.array_shapes(max_dims=4, min_side=0, max_side=6), st.booleans())
def test_any_shape_axis_and_layout(data, shape, descending):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    k = data.draw(st.none() | st.integers(0, shape[axis]))
    x = data.draw(values(shape, support.ANY_REAL))
    for name in ORDERED:
        check(x.of(name), k, axis, descending)


@pytest.mark.parametrize("name", ORDERED)
def test_long_rows_of_random_bits(name):
    dtype, draws = DTYPES[name], np.random.default_rng(0)
    for rows, length, k in [(33, 1024, None), (2, 50257, None), (3, 128256, 50), (2, 50257, 3000)]:
        bits = draws.integers(
            0, 2 if name == "bool" else 256, (rows, length * dtype.itemsize), "u1"
        )
        check(bits.view(dtype), k, -1, rows == 2)
