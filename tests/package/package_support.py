"""The specs that each array library is tried on, and their references in NumPy."""

import numpy as np

SPEC = """
# A gate.
op gated(gate, up) for float = silu(gate) * up
op scaled(x; by, lambda: i64) for f32|f64|c64 = x * by + T(lambda) require lambda >= 0
op moments(x) -> (mean, top: i32) for f32|f64 = (mean(x), i32(argmax(x)))
op gram(x) -> out[i, j] for f32|f64 = sum(x[k, i] * x[k, j] for k)
op add_rows(x, row: i32) -> table[row[e], c] for f32|f64 += x[e, c]
op peaks(x, row: i32) -> table[row[e]] for f32 max= x[e]
op rounded(x) for f32|f64 = round(x) grad x = d_out
"""


def gated(gate, up):
    return gate / (1 + np.exp(-gate)) * up


def gated_slopes(gate, up):
    s = 1 / (1 + np.exp(-gate))
    return up * s * (1 + gate * (1 - s)), gate * s


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def assert_close(got, wanted, tolerance=1e-5):
    np.testing.assert_allclose(
        np.asarray(got), wanted, rtol=tolerance, atol=tolerance, strict=False
    )
    assert np.shape(got) == np.shape(wanted)
