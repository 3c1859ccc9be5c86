"""The weight formats against the gguf package, on every back end that is present."""

import platform

import numpy as np
import peer_support as support
import pytest
from gguf_support import SCALES, any_blocks, packed, unpacked, usual_blocks
from library_support import DTYPES, catalogue, context_or_skip
from peer_support import assert_close, assert_same, widened

pytestmark = support.MARKS


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def device(request, monkeypatch):
    monkeypatch.setenv("OPKILN_CACHE_DIR", "")
    return context_or_skip(request.param)


def sample(cases, op, device):
    """Where kernels are compiled, each op has one of the cases, but for a full run."""
    is_cheap = support.FULL or device.name.startswith("cpu")
    return cases if is_cheap else [cases[sum(op.encode()) % len(cases)]]


def dtypes_of(op, device):
    return sample([form.ins[0] for form in catalogue()[op]], op, device)


def call(device, op, dtype, shape, *ins):
    out = np.empty(shape, DTYPES[dtype])
    device.call(op, [out], ins)
    return out


@pytest.mark.parametrize("format", SCALES)
def test_any_bytes_give_the_weights_that_gguf_gives(device, format):
    w = any_blocks(np.random.default_rng(1), format, 256, 3)
    w[:, 0, 0] = np.arange(256)  # every exponent of MXFP4
    for at in SCALES[format]:
        w[:5, 1, at : at + 2] = np.array([[0, -0.0, np.inf, np.nan, 6e-8]], "<f2").T.view(np.uint8)
    wanted = unpacked(format, w)
    got = call(device, format, "f32", wanted.shape, w, *np.indices(wanted.shape, sparse=True))
    assert_same(got, wanted, (format,))


@pytest.mark.parametrize("format", SCALES)
def test_linear_layers(device, format):
    random, op = np.random.default_rng(2), f"linear_{format}"
    for dtype in dtypes_of(op, device):
        for m, blocks, n in sample([(1, 8, 37), (19, 3, 70)], op, device):
            w = usual_blocks(random, format, n, blocks)
            weights = widened(unpacked(format, w).astype(DTYPES[dtype]))
            x = random.standard_normal((m, weights.shape[1])).astype(DTYPES[dtype])
            got, x = call(device, op, dtype, (m, n), x, w), widened(x)
            assert_close(got, x @ weights.T, (op,), abs(x) @ abs(weights).T)


@pytest.mark.parametrize("format", SCALES)
def test_a_product_of_any_bytes_is_spoilt_only_where_a_weight_is(device, format):
    w = any_blocks(np.random.default_rng(3), format, 300, 2)
    op = f"linear_{format}"
    for dtype in dtypes_of(op, device):
        weights = widened(unpacked(format, w).astype(DTYPES[dtype]))
        x = np.full((1, weights.shape[1]), 2.0**-10, DTYPES[dtype])
        got, size = call(device, op, dtype, (1, 300), x, w)[0], abs(weights).sum(1) * 2.0**-10
        sound = size < 2.0**110
        assert sound.sum() > 50
        assert_close(got[sound], weights[sound].sum(1) * 2.0**-10, (op,), size[sound])


def hard_blocks(random):
    x = random.standard_normal((64, 32)) * np.exp2(random.integers(-30, 12, (64, 1)))
    x[0], x[1], x[2], x[3] = 0, -0.0, 1, np.eye(32)[31] * -5
    x[4], x[5] = np.resize([3, -3, 1], 32), np.resize([-3, 3, 1], 32)  # the first extreme counts
    x[6], x[7] = np.arange(32) / 2 - 8, np.append(127, np.arange(31) - 15.5)  # ties
    x[8] = np.append(127, np.full(31, np.nextafter(np.float32(0.5), 0)))
    x[9] *= 2e7 / abs(x[9]).max()  # a scale that f16 cannot hold
    if platform.machine() == "x86_64":  # gguf casts an infinity here, as the processor sees fit
        x[10] *= 1e-38 / abs(x[10]).max()
    return x.reshape(16, -1)


@pytest.mark.parametrize("format", ["q4_0", "q8_0"])
def test_quantising_gives_the_bytes_that_gguf_gives(device, format):
    random, op = np.random.default_rng(4), f"quantize_{format}"
    values = np.concatenate([hard_blocks(random), random.standard_normal((1000, 128))])
    for dtype in dtypes_of(op, device):
        x = np.nan_to_num(values.astype(DTYPES[dtype]))
        wanted = packed(format, x)
        for layout in sample([x, np.asfortranarray(x)], op, device):
            assert_same(call(device, op, "u8", wanted.shape, layout), wanted, (op,))
