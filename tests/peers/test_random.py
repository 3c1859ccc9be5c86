"""Draws against a model of Philox in NumPy, and their distributions against SciPy's."""

import numpy as np
import peer_support as support
import pytest
from library_support import DTYPES, FLOATS, context_or_skip
from scipy import special, stats

pytestmark = support.MARKS
SEED, LEAST_P = 0x0123456789ABCDEF, 1e-3
INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def call(request):
    context = context_or_skip(request.param)

    def run(op, dtype, shape, ins=(), scalars=()):
        out = np.empty(shape, DTYPES[dtype])
        context.call(op, [out], ins, scalars)
        return out

    return run


def draws(op, dtype, count, *scalars, ins=()):
    return support.call(op, [dtype], count, ins, scalars)[0]


def philox(key, counter):
    """Of four arrays of counter words, and two key words."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in counter)
    for n in range(10):
        k0, k1 = (key[0] + n * 0x9E3779B9) % 2**32, (key[1] + n * 0xBB67AE85) % 2**32
        (hi0, lo0), (hi1, lo1) = divmod(a * 0xD2511F53, 2**32), divmod(c * 0xCD9E8D57, 2**32)
        a, b, c, d = hi1 ^ b ^ k0, lo1, hi0 ^ d ^ k1, lo0
    return np.stack([a, b, c, d], -1).ravel()


def words(seed, count):
    blocks = np.arange(count // 4)
    return philox(divmod(seed, 2**32)[::-1], [blocks, *[0 * blocks] * 3])


def test_the_model_has_the_known_answers_of_random123():
    assert words(0, 4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    ones = philox([2**32 - 1] * 2, [2**32 - 1] * 4)
    assert ones.tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    digits = philox([0xA4093822, 0x299F31D0], [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344])
    assert digits.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def test_draws_are_the_models(call):
    count = 2**20
    narrow, pairs = words(SEED, count), words(SEED, 2 * count).reshape(-1, 2)
    wide = (pairs[:, 1] << 32 | pairs[:, 0]) >> 11
    assert (call("rand", "f32", count, scalars=[SEED]) == (narrow >> 8) / 2**24).all()
    assert (call("rand", "f64", count, scalars=[SEED]) == wide / 2**53).all()
    for dtype, x in [("f32", (narrow + 0.5) / 2**31 - 1), ("f64", wide / 2**52 - 1 + 2**-53)]:
        got, eps = call("randn", dtype, count, scalars=[SEED]), np.finfo(DTYPES[dtype]).eps
        # SciPy's own error is in the second.
        np.testing.assert_allclose(got, np.sqrt(2) * special.erfinv(x), 4 * eps + 2**-51)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rand_is_below_1_and_uniform(dtype):
    x = draws("rand", dtype, 2**20, SEED).astype(float)
    assert x.min() >= 0 and x.max() < 1
    edges = np.unique(np.linspace(0, 1, 257).astype(DTYPES[dtype]).astype(float))
    assert stats.chisquare(np.histogram(x, edges)[0], np.diff(edges) * x.size).pvalue > LEAST_P


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_randn_is_normal_and_independent(dtype):
    x, beside = (draws("randn", dtype, 2**20, seed).astype(float) for seed in (1, 2))
    assert stats.kstest(x, "norm").pvalue > LEAST_P and stats.normaltest(x).pvalue > LEAST_P
    for far in (3, 4):
        assert (
            stats.binomtest((abs(x) > far).sum(), x.size, 2 * stats.norm.sf(far)).pvalue > LEAST_P
        )
    for other in (beside, np.roll(x, 1), np.roll(x, 4)):
        assert stats.pearsonr(x, other).pvalue > LEAST_P


@pytest.mark.parametrize("dtype", INTEGERS)
def test_randint_is_uniform_where_a_remainder_or_one_word_would_not_be(dtype):
    limits = np.iinfo(DTYPES[dtype])
    low, width = limits.min, 3 << limits.bits - 2
    x = draws("randint", dtype, 2**18, SEED, low, low + width).astype(np.uint64)
    x -= np.uint64(low % 2**64)
    assert x.max() < width
    for classes in (x % 3, x // (width // 48), x % 16):
        assert stats.chisquare(np.bincount(classes.astype(int))).pvalue > LEAST_P


@pytest.mark.parametrize("p", [0.1, 0.3, 0.999])
def test_dropout_keeps_its_share_and_divides_it(p):
    x = np.random.default_rng(0).standard_normal(2**18, np.float32)
    y = draws("dropout", "f32", x.shape, SEED, p, ins=[x])
    assert stats.binomtest((y == 0).sum(), x.size, p).pvalue > LEAST_P
    assert (y == x / (1 - np.float32(p)))[y != 0].all()


@pytest.mark.parametrize(
    ("dtype", "shift"), [("bf16", 0), ("f32", 0), ("f32", 2**22), ("f32", -(2**22)), ("f64", 2**22)]
)
def test_sample_follows_the_softmax(dtype, shift):
    logits, rows = np.array([0, 1.5, -np.inf, -2, 1.5, -8, 0.5]), 2**18
    given = np.broadcast_to((logits + shift).astype(DTYPES[dtype]), (rows, logits.size))
    found = draws("sample", "i64", rows, ins=[given, np.array([SEED], np.uint64)])
    counts, wanted = np.bincount(found, minlength=logits.size), rows * special.softmax(logits)
    assert counts[2] == 0
    assert stats.chisquare(counts[wanted > 0], wanted[wanted > 0]).pvalue > LEAST_P


def test_sample_gives_a_long_tail_its_share():
    logits = np.full((512, 2**15 + 1), -np.log(2**15), np.float32)
    logits[:, 7] = 0
    found = draws("sample", "i64", len(logits), ins=[logits, np.array([SEED], np.uint64)])
    assert stats.binomtest((found == 7).sum(), found.size).pvalue > LEAST_P
    assert stats.kstest(found[found != 7] / 2**15, "uniform").pvalue > LEAST_P
