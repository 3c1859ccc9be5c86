"""Which sums are products, as --explain tells."""

import re
from pathlib import Path

import pytest

DENSE = "sum(x[m, k] * w[n, k] for k)"
NIBBLE = "T(w[n, k / 2] >> k % 2 * 4 & 15)"


@pytest.fixture
def families(command):
    """Those of an op's steps, in all of its choices."""

    def find(spec):
        status, text, messages = command(f"op f{spec}", "--explain")
        assert (status, messages) == (0, "")
        return re.findall(r"^ *- (\w+)", text, re.MULTILINE)

    return find


@pytest.mark.parametrize(
    "spec",
    [
        f"(x, w) -> y[m, n] for bf16 = {DENSE}",
        f"(x, w) -> y[n, m] for c64 += {DENSE}",
        f"(x, w) -> y[m, n]: i32 for i8 = {DENSE}",
        "(x) -> y[m, n] for f32 = sum(x[k, m] * x[k, n] for k)",
        "(x, w) -> y[b, i, m, n] for f16 = sum(x[b, i, m, t, k] * w[k, b, t, n] for t, k)",
        "(x, w, g) -> y[m, n] for f32 = sum(g[k] * (x[m, k] * w[n, k]) for k)",
        "(x, w, id: i64) -> y[m, n] for f32 = sum(x[id[m], k] * w[n, k] for k)",
        "(x) -> y[m, n] for f32 = sum(exp(x[m, k]) * cos(T(n * k)) for k)",
        "(x, w; lo: i64) -> y[m, n] for f32 = sum(x[m, k] * w[n, k] for k in range(lo, 99))",
        f"(x, w: u8) -> y[m, n] for bf16 = sum(x[m, k] * {NIBBLE} for k)",
        f"(x, w: u8) -> y[n] for bf16 = sum({NIBBLE} * x[k] for k)",
        f"(x, w, b) -> (y[m, n], z[m, n]) for f16 = (s, gelu(s + b[n])) where s = {DENSE}",
        f"(x, w, u) -> y[m, n] for f16 = silu({DENSE}) * sum(u[n, k] * x[m, k] for k)",
    ],
)
def test_one_step(families, spec):
    assert families(spec) == ["product"]


@pytest.mark.parametrize(
    "spec",
    [
        "(x, w) -> y[m] for f32 = sum(x[m, k] * w[m, k] for k)",
        "(x, w) -> y[n] for f32 = sum(x[k] * w[n, k] for k)",
        "(x, w) -> y[m, n] for f32 = sum(x[m, k] + w[n, k] for k)",
        "(x, w) -> y[m, n] for f32 = amax(x[m, k] * w[n, k] for k)",
        "(x, w) -> y[m, n] for f32 = sum(square(x[m, k] - w[n, k]) for k)",
        "(x, w) -> y[m, n] for f32 = sum(x[m, k] * w[n, k] for k in range(m + 1))",
        "(x, w) -> y[c, i] for f32 = sum(x[c, i + a] * w[c, a] for a)",
        # Each term is rounded, or wraps, before it is added.
        "(x, w) -> y[m, n] for bf16 = sum(T(x[m, k] * w[n, k]) for k)",
        f"(x, w) -> y[m, n]: i64 for i32 = {DENSE}",
    ],
)
def test_sums_that_are_no_products(families, spec):
    assert "product" not in families(spec)


def test_products_that_share_no_factor_are_two_steps(families):
    spec = f"(x, w, a, b) -> y[m, n] for f32 = {DENSE} + sum(a[m, k] * b[n, k] for k)"
    assert families(spec) == ["product", "product"]


def test_a_norm_rides_in_one_row(command):
    spec = """op f(x, g, w, r) -> y[m, n] for bf16
        = sum(T(rms_norm(x[m, k], g[k]; 1e-5 for k)) * w[n, k] for k) + r[m, n]"""
    found = re.findall(r"for one row|otherwise|(?<=- )\w+", command(spec, "--explain")[1])
    assert found == ["for one row", "product", "otherwise", "rows", "product"]


def test_a_small_product_writes_at_computed_places(families):
    spec = f"(x, w, at: i64) -> (y[m, n], c[at + m, n - 4]) for bf16 = (s, s) where s = {DENSE}"
    assert families(spec) == ["product", "product", "scatter"]


@pytest.mark.parametrize(
    "spec",
    [
        f"(x, w, at: i64) -> c[at + m, n] for f32 += {DENSE}",
        f"(x, w, at: i64) -> c[at + m, n] for f32 = softmax({DENSE} for n)",
        f"(x, w, at: i64) -> c[m + sum(at[j] for j), n] for f32 = {DENSE}",
        f"(x, w, at: i64) -> (c[at + m, n], y[m]) for f32 = ({DENSE}, x[m, 0])",
    ],
)
def test_places_that_need_a_scatter(command, spec):
    writers = re.findall(r"- (\w+).* writes c\b", command(f"op f{spec}", "--explain")[1])
    assert set(writers) == {"scatter"}


def test_a_fold_in_a_subscript_is_stored_first(families):
    term = "x[m, k] * w[n + amax(id[j] for j), k]"
    spec = f"(x, w, id: i64) -> y[m, n] for f32 = sum({term} for k)"
    assert families(spec) == ["rows", "product"]


def test_the_einsum_suite_reaches_the_product_kernels(command):
    specs = Path(__file__).parents[1] / "specs/einsum/products.ops"
    ops = re.split(r"^(?=\w)", command(specs.read_text(), "--explain")[1], flags=re.MULTILINE)
    named = [op for op in ops if "[" in op.partition("\n")[0].partition("->")[2]]
    assert len(named) > 50 and [op for op in named if "- product" not in op] == []
