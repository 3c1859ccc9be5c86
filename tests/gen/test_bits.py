"""The built-ins that work on bits, against NumPy's views and Python's integers."""

import numpy as np
import pytest
from front_support import error, graph
from fuzz import batch
from library_support import DTYPES, FLOATS, context_or_skip

from opkiln import Op

WIDTHS = ["i8|u8|f8e4m3|f8e5m2", "i16|u16|bf16|f16", "i32|u32|f32", "i64|u64|f64"]
SPEC = "".join(f"op recast(x) -> U for {w}, U in {w} = bitcast(x, U)\n" for w in WIDTHS)
SPEC += """
op widened(x: u64) -> U for u64, U in float = bitcast(x, U) * 1
op halved(x) -> u16 for f16 = bitcast(x / 2, u16)
op counts(x) -> i32 for i8|u16 = popcount(x + x) + 100 * clz(x + x) + 10000 * mulhi(x + x, x)
"""


@pytest.fixture(scope="module")
def built(library):
    return batch.build(SPEC)


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def call(request, built):
    context = context_or_skip(request.param)

    def run(name, dtype, *ins):
        out = np.empty(ins[0].shape, DTYPES[dtype])
        context.call(Op.generated(built, "my", name), [out], ins)
        return out

    run.is_compiled = request.param != "cpu"
    return run


def patterns(dtype):
    """Every value of a narrow dtype. Wide ones have each top 16 bits, over random low ones."""
    size = DTYPES[dtype].itemsize
    low = np.random.default_rng(size).integers(0, 2**48, 65536, np.uint64)
    bits = np.arange(65536, dtype=np.uint64) << np.uint64(48) | low
    return (bits >> np.uint64(64 - 8 * size)).astype(f"u{size}").view(DTYPES[dtype])


def test_bitcast_keeps_every_bit(call):
    pairs = [(a, b) for w in WIDTHS for a in w.split("|") for b in w.split("|") if a != b]
    for source, to in pairs[:: 3 if call.is_compiled else 1]:
        x = patterns(source)
        assert call("recast", to, x).tobytes() == x.tobytes(), (source, to)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bitcast_takes_the_low_bits_of_an_integer_and_rounds_a_float(call):
    x = patterns("u64").byteswap()
    for dtype in FLOATS[:4] if call.is_compiled else FLOATS:
        wanted = x.astype(f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])
        np.testing.assert_array_equal(call("widened", dtype, x).astype(float), wanted.astype(float))
    x = patterns("f16")[~np.isnan(patterns("f16"))]
    assert (call("halved", "u16", x) == (x / np.float16(2)).view(np.uint16)).all()


@pytest.mark.parametrize("dtype", ["i8", "u16"])
def test_a_narrow_value_is_wrapped_before_its_bits_are_counted(call, dtype):
    x, bits = patterns(dtype)[::97], 8 * DTYPES[dtype].itemsize
    wanted = [
        (a % 2**bits).bit_count()
        + 100 * (bits - (a % 2**bits).bit_length())
        + 10000 * (a * b >> bits)
        for a, b in zip((x + x).tolist(), x.tolist(), strict=True)
    ]
    assert call("counts", "i32", x).tolist() == wanted


def test_bitcast_is_one_step():
    assert graph("op f(x) -> f32 for u8 = bitcast(x, f16)") == "as_f16:f32(t1)"
    assert graph("op f(x) -> i32 for u8 = bitcast(x, i8)") == "i8(t1)"
    assert graph("op f() for f32 = bitcast(0x3c00, f16)") == "as_f16:f32(15360:i32)"


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        ("bitcast(x, u16)", "f32", "the 16 bits of u16 from the 32 of f32"),
        ("bitcast(x, u32)", "f16", "the 32 bits of u32 from the 16 of f16"),
        ("bitcast(x, f64)", "u32", "the 64 bits of f64 from the 32 of u32"),
        ("bitcast(x, u64)", "c64", "c64 is neither"),
        ("bitcast(x, bool)", "u8", "bool is neither"),
        ("bitcast(1, c128)", "u8", "c128 is neither"),
        ("bitcast(1.0, u32)", "f32", "a constant has no type"),
        ("bitcast(0x10000, f16)", "f32", "65536 does not fit u16"),
    ],
)
def test_bitcast_refuses_what_has_no_one_meaning(value, dtype, message):
    found = error(f"op f(x) for {dtype} =\n  {value}")
    assert found.startswith("app.ops:2:3: error:") and message in found
