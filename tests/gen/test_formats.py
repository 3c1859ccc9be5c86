"""Follows docs/formats.md: builds the page's specs, and packs weights as its prose says."""

import re

import numpy as np
import pytest
from fuzz import batch
from library_support import DTYPES, ROOT, context_or_skip

from opkiln import Op, OpkilnError, Status

SIZES = [(1, 1024, 40), (5, 192, 33), (70, 128, 130)]  # m, k and n


@pytest.fixture(scope="module")
def built(library):
    page = (ROOT / "docs/formats.md").read_text("utf-8")
    return batch.build("\n".join(re.findall(r"^```\n(op .*?)^```$", page, re.M | re.S)))


def three_bits(random, n, k):
    """The tensors, and the weights that they hold."""
    codes = random.integers(0, 8, (n, k // 32, 32), np.uint8)
    scales = random.normal(0, 0.1, (n, k // 32, 1)).astype("<f2")
    w = np.zeros((n, k // 32, 14), np.uint8)
    w[..., :2] = scales.view(np.uint8)
    for i in range(32):
        w[..., 2 + i % 8] |= codes[..., i] % 4 << 2 * (i // 8)
        w[..., 10 + i % 4] |= codes[..., i] // 4 << i // 4
    return [w], scales.astype("f4") * (codes.astype("f4") - 4)


def looked_up(random, n, k):
    codes = random.integers(0, 16, (n, k // 64, 64), np.uint8)
    scales, table = random.random((n, k // 64), "f4"), random.standard_normal(16, "f4")
    return [codes[..., :32] + 16 * codes[..., 32:], scales, table], scales[..., None] * table[codes]


FORMATS = pytest.mark.parametrize(
    ("name", "draw"),
    [("linear_q3", three_bits), ("linear_looked_up", looked_up)],
    ids=["q3", "table"],
)


@FORMATS
@pytest.mark.parametrize("back_end", ["cpu", "opencl", "cuda"])
def test_a_format_of_ones_own(built, back_end, name, draw):
    context, random = context_or_skip(back_end), np.random.default_rng(1)
    cases = [(dtype, size) for dtype in ("f32", "f16", "bf16") for size in SIZES]
    for dtype, (m, k, n) in cases[:: 4 if back_end == "opencl" else 1]:
        tensors, weights = draw(random, n, k)
        x, y = random.standard_normal((m, k)).astype(DTYPES[dtype]), np.empty((m, n), DTYPES[dtype])
        context.call(Op.generated(built, "my", name), [y], [x, *tensors])
        x, weights = x.astype(float), weights.reshape(n, k).astype(y.dtype).astype(float).T
        wanted, slack = x @ weights, k * 2.0**-24 * (abs(x) @ abs(weights))
        low, high = ((wanted + each).astype(y.dtype) for each in (-slack, slack))
        assert ((low <= y) & (y <= high)).all(), (dtype, m, k, n)


@FORMATS
def test_a_tensor_of_another_size_is_refused_with_both_shapes(built, name, draw):
    (w, *others), _ = draw(np.random.default_rng(1), 3, 128)
    x, y = np.ones((2, 128), "f4"), np.zeros((2, 3), "f4")
    for bad_x, bad_w in (x, w[..., 1:]), (x, w[:, 1:]), (x[:, 1:], w):
        with pytest.raises(OpkilnError) as raised:
            context_or_skip("cpu").call(
                Op.generated(built, "my", name), [y], [bad_x, bad_w, *others]
            )
        assert raised.value.status == Status.VALUE and not y.any()
        assert all(str(list(t.shape)) in raised.value.message for t in (bad_x, bad_w))
