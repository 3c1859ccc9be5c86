"""Attention against SciPy's softmax, and `rope` against products of complex numbers."""

import numpy as np
import peer_support as support
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peer_support import assert_close, call, examples
from scipy.special import softmax

pytestmark = support.MARKS
PLACES, SCALE = 3, 0.25
SIZES = st.tuples(*(st.integers(1, most) for most in (2, 2, 3, 20, 25, 20, 20)))


def attended(q, k, v, ends):
    """`ends` has the number of keys that each batch's last query sees."""
    out = np.zeros((*q.shape[:3], v.shape[3]))
    share = q.shape[1] // k.shape[1]
    for b, h, i in np.ndindex(q.shape[:3]):
        if (seen := ends[b] - q.shape[2] + i + 1) > 0:
            keys, values = (x[b, h // share, :seen].astype(float) for x in (k, v))
            out[b, h, i] = softmax(SCALE * keys @ q[b, h, i]) @ values
    return out


def in_pages(x, order):
    batch, heads, _, size = x.shape
    pages = x.reshape(batch, heads, -1, PLACES, size).swapaxes(1, 2)
    return pages.reshape(-1, heads, PLACES, size)[order]


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@given(SIZES, st.integers(0, 2**32))
@examples(20)
def test_attention(dtype, sizes, seed):
    (batch, heads, share, queries, pages, depth, width), random = sizes, np.random.default_rng(seed)
    keys, shape = pages * PLACES, (batch, heads * share, queries, width)
    shapes = (*shape[:3], depth), (batch, heads, keys, depth), (batch, heads, keys, width)
    q, k, v = (random.standard_normal(each).astype(support.DTYPES[dtype]) for each in shapes)
    used, order = random.integers(0, keys + 1, batch), random.permutation(batch * pages)
    paged = [q, in_pages(k, order), in_pages(v, order), order.argsort().reshape(batch, -1), used]
    for op, ins, scalars, ends in (
        ("attention", [q, k, v], [SCALE, False], [keys + queries] * batch),
        ("attention", [q, k, v], [SCALE, True], [keys] * batch),
        ("attention_cached", [q, k, v, used], [SCALE], used),
        ("attention_paged", paged, [SCALE], used),
    ):
        (got,) = call(op, [dtype], shape, ins, scalars)
        assert_close(got, attended(q, k, v, ends), (op,), size=1)


@pytest.mark.parametrize("dtype", ["bf16", "f32", "f64"])
def test_rope(dtype):
    random, start = np.random.default_rng(1), np.array([0, 4])
    x = random.standard_normal((2, 3, 5, 12)).astype(support.DTYPES[dtype])
    turns = np.exp(1j * random.uniform(0, 7, (9, 6)))
    first, second = np.split(x.astype(float), 2, -1)
    wanted = (first + 1j * second) * turns[start[:, None, None] + np.arange(5)]
    (got,) = call("rope", [dtype], x.shape, [x, turns.real, turns.imag, start])
    assert_close(got, np.concatenate([wanted.real, wanted.imag], -1), ("rope",), size=1)
