"""Definitions, calls, recurrences and requirements."""

import re
from pathlib import Path

import pytest
from front_support import SPECS, graph, ops, show, summary

from gen import dtypes
from gen.front import load
from gen.ir import Param

CATALOGUE = """
op exp(x) for float|complex = exp(x)
op abs(x) -> R for number = abs(x)
op real(x) -> R for complex = real(x)
op complex(re: R, im: R) for complex = complex(re, im)
op sum(x) -> i64 for sint = sum(i64(x))
op sum(x) for float = sum(x)
op matmul(a[], b[]) for number = matmul(a, b)
op narrowed(x) for float = T(x)
op plus(a, b) for number = a + b
op twice(x) for f64 = plus(x, x)
op scale(x; by) for float = x * by
op sincos(x) -> (s, c) for float = (sin(x), cos(x))
op take(t[], i: i64) for all = t[i] require i >= 0 && i < len(t)
op width(x) -> i64 for all = shape(out, 0) + rank(x)
op power(x; n: u32) for float = p[n] where p[0] = 1, p[k+1] = x * p[k]
op never_called(x) for float = x & undefined
"""


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("(x) for f16 = narrowed(x + x)", "f16(add:f32(t1, t1))"),
        ("(x, y: bf16) for f16 = narrowed(x + y)", "add:f32(t1, t2)"),
        ("(x) for f16 = plus(plus(x, 1), x)", "add:f32(add:f32(t1, 1.0:f32), t1)"),
        ("(x, y: u8) for u32 = plus(y, x)", "add:u32(u32(t2), t1)"),
        ("(x) -> f64 for f16 = twice(x)", "add:f64(f64(t1), f64(t1))"),
        ("(i: i32) for f32 = exp(i)", "exp:f32(f32(t1))"),
        ("(i: i32) -> R for c128 = scale(i, 2)", "mul:f64(f64(t1), 2.0:f64)"),
        ("() for f64 = exp(1)", "exp:f64(1.0:f64)"),
        ("(x) for f32 = real(x)", "t1"),
        ("(x) -> R for c64 = abs(x) * real(x)", "mul:f32(abs:f32(t1), real:f32(t1))"),
        ("(x) -> c64 for f16 = complex(x, 0)", "complex:c64(t1, 0.0:f32)"),
        ("(x, y: f64) -> c128 for f32 = complex(x, y)", "complex:c128(f64(t1), t2)"),
        ("() for c128 = complex(0, 1)", "complex:c128(0.0:f64, 1.0:f64)"),
        ("(x) -> i64 for i8 = sum(x)", "sum:i64(i64(t1))"),
        ("(x) -> i64 for f32 = sum(x > x)", "sum:i64(i64(gt:bool(t1, t1)))"),
        ("(a[], b[]) for bf16 = matmul(b, a)", "matmul:f32(t2[], t1[])"),
        ("(x; a) for f32 = scale(x; a)", "mul:f32(t1, s0)"),
        ("(x) -> (a, b) for f32 = sincos(x)", "sin:f32(t2); cos:f32(t2)"),
        ("(i: u8, t[]) for f32 = take(t, i)", "t2[i64(t1)]"),
        ("(x) for f32 = take(x, 0)", "t1[0:i64]"),
        ("(x) -> (a, b) for i64 = (x, width(x))", "t2; add:i64(shape(t0, 0:i64), rank(t2))"),
        ("(x) for f32 = power(x, 3)", "recurrence0:f32(3:i64, mul:f32(t1, p0:f32), 1.0:f32)"),
    ],
)
def test_calls(spec, expected):
    assert graph(f"op f{spec}", CATALOGUE) == expected


def test_calls_do_not_round():
    spec = "op g(x) -> f16 for f64 = x\nop f(x) for f64 = g(x)"
    assert graph(spec) == "t1"


def test_an_apps_op_hides_the_catalogues_only_from_the_app():
    spec = "op plus(a, b) for f64 = -plus(a, b)\nop f(x) for f64 = plus(twice(x), x)"
    assert graph(spec, CATALOGUE) == "neg:f64(add:f64(add:f64(t1, t1), t1))"
    assert list(ops(spec, CATALOGUE)) == ["f", "plus"]


@pytest.mark.parametrize("name", ["exp", "int", "half", "I", "pi", "count", "T", "out", "k", "f"])
def test_any_name_can_be_a_parameter(name):
    spec = f"op f({name}) for f16 = exp(T({name})) * highest(T)"
    assert graph(spec, CATALOGUE) == "mul:f32(exp:f32(f16(t1)), highest(f16))"


def test_bindings_come_in_any_order():
    spec = "op f(x) for f32 = a where a = b * b, b = -x"
    assert graph(spec) == "mul:f32(neg:f32(t1), neg:f32(t1))"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            "p[n-1] where p[0] = 1, p[1] = x, p[j+1] = j * p[j-1]",
            "recurrence1:f32(i64(s0), mul:f32(f32(k), p1:f32), 1.0:f32, t1)",
        ),
        (
            "p[n-1] where p[0] = x, p[k+1] = p[k]",
            "recurrence0:f32(i64(sub:u32(s0, 1:u32)), p0:f32, t1)",
        ),
        (
            "p[len(c)] where p[0] = 0, p[k+1] = p[k] + c[k]",
            "f32(recurrence0:f64(len(t2), add:f64(p0:f64, t2[k]), 0.0:f64))",
        ),
        (
            "p[n] where d = p[k] * p[k], p[k+1] = d + c[0], p[0] = x",
            "f32(recurrence0:f64(i64(s0), add:f64(mul:f64(p0:f64, p0:f64), t2[0:i64]), f64(t1)))",
        ),
        (
            "p[n] where p[0] = x, p[n+1] = n * p[0]",
            "recurrence0:f32(i64(s0), mul:f32(f32(k), t1), t1)",
        ),
        (
            "q[2] where p[0] = x, p[k+1] = k, q[0] = 0, q[k+1] = p[n]",
            "recurrence0:f32(2:i64, recurrence0:f32(i64(s0), f32(k), t1), 0.0:f32)",
        ),
    ],
)
def test_recurrences(body, expected):
    assert graph(f"op f(x, c[]: f64; n: u32) for f32 = {body}") == expected


def test_requirements_are_split_and_inherited():
    spec = """op f(t[], i: i64; n) for f32 = take(t, i)
        require n >  # not zero
            0 && (n < 1 || n > 2)"""
    (form,) = ops(spec, CATALOGUE)["f"].forms
    assert [r.text for r in form.requirements] == [
        "i >= 0",
        "i < len(t)",
        "n > 0",
        "(n < 1 || n > 2)",
    ]
    assert show(form.requirements[1].condition) == "lt:bool(t2, len(t1))"


def test_an_op_gathers_its_definitions():
    spec = """# Not about f.

# First,
#   indented.
op f(t[], i: i64;
     s: u8) -> bool for f32|f16 = sum(t[i]) > s
    # About the line above.
# Second.
op f(t[], i: i64; s) -> bool for bool = any(t[i])
"""
    op = ops(spec)["f"]
    assert op.doc == "First,\n  indented.\nSecond."
    assert op.signatures[0] == "f(t[], i: i64; s: u8) -> bool for f32|f16"
    assert str(op.place).endswith("app.ops:5:4")
    assert op.takes_axes
    assert op.outputs == (Param("out", fixed=dtypes.BOOL),)
    assert op.inputs == (Param("t", whole=True), Param("i", fixed=dtypes.I64))
    assert op.scalars == (Param("s"),)
    assert [form.variables for form in op.forms] == [(dtypes.BOOL,), (dtypes.F16,), (dtypes.F32,)]


def test_every_pair_of_variables_is_a_form():
    forms = ops("op f(x) -> U for all, U in all = U(x)")["f"].forms
    assert [form.dtypes for form in forms] == [(u, t) for t in dtypes.ALL for u in dtypes.ALL]


def test_the_order_of_files_does_not_matter():
    assert [*map(summary, load(SPECS))] == [*map(summary, load(SPECS[::-1]))]


def test_the_manuals_examples_load(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/spec-language.md").read_text()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", manual, re.M | re.S)
    text = "".join(code for language, code in blocks if not language)
    (tmp_path / "manual.ops").write_text(text)
    assert len(load([tmp_path / "manual.ops"], SPECS)) == len(re.findall("^op ", text, re.M)) > 0
