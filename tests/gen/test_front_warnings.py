"""Integer work that a loop variable turns into float work: the warning, and the errors' advice."""

import re
from pathlib import Path

import pytest
from front_support import SPECS, error, graph

from gen.front import load

ROOT = Path(__file__).parents[2]
HEAD = "op f(x, c[]; base: i64, n: u32, seed: u64, small: i16) for f32 = s[n] where "
WHOLE = HEAD + "s[0] = base, s[k+1] = "
FLOAT = HEAD + "s[0] = x, s[k+1] = "
HELPERS = "op mix(h: i64) -> i64 for f32 = h ^ 5\nop odd(h) for int = h & 1\n"


@pytest.fixture
def warnings(tmp_path):
    def of(spec):
        found = []
        (tmp_path / "app.ops").write_text(spec)
        load([tmp_path / "app.ops"], SPECS, warn=found.append)
        return [text.split("\n")[0].removeprefix(f"{tmp_path}/") for text in found]

    return of


# The spec with braces around the work that rounds, and what to write there.
ROUNDED = [
    (WHOLE + "i64({base + k})", "base + i64(k)"),
    (WHOLE + "i64({k - base})", "i64(k) - base"),
    (WHOLE + "i64({base * (k + 1)})", "base * i64(k + 1)"),
    (WHOLE + "i64({(k + 1) * base})", "i64(k + 1) * base"),
    (WHOLE + "i64(2 * ({base + 3*k}) - 1)", "base + i64(3*k)"),
    (WHOLE + "i64({base / (k + 1)})", "base / i64(k + 1)"),
    (WHOLE + "i64({k * k})", "i64(k) * i64(k)"),
    (WHOLE + "i64({k + 100000001})", "i64(k) + 100000001"),
    (WHOLE + "i64({max(base, k)})", "max(base, i64(k))"),
    (WHOLE + "i64({square(k)})", "square(i64(k))"),
    (WHOLE + "i64({x > 0 ? base : k})", "x > 0 ? base : i64(k)"),
    (WHOLE + "i64(j), j = {base + k}", "base + i64(k)"),
    (WHOLE + "i64({base + j}), j = k + 1", "base + i64(j)"),
    (WHOLE + "{s[k] + k}", "s[k] + i64(k)"),
    (WHOLE + "{k}", "i64(k)"),
    (FLOAT + "s[k] + u64({seed + k})", "seed + u64(k)"),
    (FLOAT + "s[k] + u32({n * k})", "n * u32(k)"),
    (FLOAT + "s[k] + c[i64(j)], j = {index(0) + k}", "index(0) + i64(k)"),
    (FLOAT + "{base + k} == len(c) ? x : s[k]", "base + i64(k)"),
    (FLOAT + "s[k] + x * (({base + k}) % 2)", "base + i64(k)"),
    (FLOAT + "s[k] + x * mod({base + k}, 7)", "base + i64(k)"),
    (FLOAT + "{base - k} ? x : s[k]", "base - i64(k)"),
    (WHOLE.replace("f32", "f64") + "i64({base + k})", "base + i64(k)"),
    (WHOLE.replace("f32", "c64") + "i64({base + k})", "base + i64(k)"),
]


@pytest.mark.parametrize(("spec", "advice"), ROUNDED)
def test_the_warning_says_what_to_write_and_that_ends_it(warnings, spec, advice):
    (warning,) = warnings(re.sub("[{}]", "", spec))
    column = int(re.match(r"app\.ops:1:(\d+): warning: 'k' is", warning)[1])
    assert spec.index("{") < column < spec.index("}")
    assert f"; write {advice}, or C(k) " in warning
    assert warnings(re.sub("{.*}", advice, spec)) == []


@pytest.mark.parametrize(
    "spec",
    [
        FLOAT + "2*k*x + (n - k) * s[k] / (base + k)",
        FLOAT + "s[k] * (k * k) + sqrt(base + k)",
        FLOAT + "k < n && 2*k + 1 != base ? x : s[k]",
        FLOAT + "base + k > x ? x : s[k]",
        FLOAT + "s[k] * (k % 2 ? -1 : 1) + c[base + k]",
        FLOAT + "i64(x * k) + i64(0.5 * k) + i64(sqrt(k)) + i64(log(base + k))",
        WHOLE + "s[k] + i64(k) + i64(2*k + 1) + i64(small + k)",
        WHOLE + "i64(base + C(k))",
        WHOLE + "s[k] * x + k",
        HEAD + "s[0] = 1, s[k+1] = s[k] * (n - k) / (k + 1)",
        WHOLE.replace("f32", "f64") + "i64(n + k * k)",
        WHOLE.replace("f32", "i64") + "s[k] + base + k",
    ],
)
def test_exact_work_and_float_work_get_none(warnings, spec):
    assert warnings(spec) == []


def test_an_integer_output_wants_an_integer(warnings):
    spec = "op f(x; base: i64) -> (a, b: %s) for f32 = (x, s[3]) where s[0] = 0, s[k+1] = base + k"
    assert len(warnings(spec % "i64")) == 1
    assert warnings(spec % "f32") == []


def test_each_place_is_named_once_with_the_dtypes_concerned(warnings):
    spec = "op f(x; n: i32) for float = s[n] where s[0] = n, s[k+1] = i32(n + k) * i32(n + k)\n"
    (warning,) = warnings(spec + "op g(x) for float = f(x, 2) + f(x, 3)")
    assert warning.endswith("(for T = f8e4m3|f8e5m2|bf16|f16|f32)")


def test_the_meaning_is_the_floats():
    assert "i64(add:f32(f32(s0), f32(k)))" in graph(WHOLE + "i64(base + k)")


def test_the_repositorys_specs_get_none():
    found = []
    load(SPECS, warn=found.append)
    for folder in ("tests/specs", "bench", "examples"):
        for parent in {path.parent for path in (ROOT / folder).rglob("*.ops")}:
            assert load(sorted(parent.glob("*.ops")), SPECS, warn=found.append)
    assert found == []


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        (FLOAT + "c[j], j = base + k", "base + i64(k)"),
        (FLOAT + "c[j], j = k + 1", "i64(k) in its place"),
        (FLOAT + "ldexp(x, base - k)", "base - i64(k)"),
        (WHOLE + "mix(base + k)", "base + i64(k)"),
        (WHOLE + "odd(base + k)", "base + i64(k)"),
        (WHOLE + "(base + k) ^ 5", "base + i64(k)"),
        (WHOLE + "(s[k] >> 1) + k", "(s[k] >> 1) + i64(k)"),
        (WHOLE.replace("= s[n]", "= c[s[n]]") + "base + k", "base + i64(k)"),
    ],
)
def test_errors_advise_converting_the_variable_and_not_the_result(spec, advice):
    message = error(HELPERS + spec)
    assert message.endswith(f"; write {advice}") and "(...)" not in message


def test_other_floats_are_still_converted_whole():
    assert error(FLOAT + "c[j], j = x + k").endswith("convert it with i64(...)")
