"""Faulty specs get one located message for each fault."""

import pytest
from front_support import error, errors, ops

from gen.errors import SpecErrors
from gen.front import load

CATALOGUE = """
op cast(x) -> U for all, U in all = U(x)
op silu(x) for float = x / (1 + exp(-x))
op take(t[], i: i64) for all = t[i] require i >= 0
op power(x; n: u32) for float = p[n] where p[0] = 1, p[k+1] = x * p[k]
"""
F = "op f(x) for float = "
P = "op f(x, t[]; n: u32) for float = "

# @ marks where the caret belongs.
CASES = [
    (F + "x +@", "expected a value, found the end of the op"),
    (F + "(x@", "expected ')'"),
    (F + "x @** 2", "pow(a, b)"),
    (F + "x @^ x", "pow(a, b)"),
    (F + "@1.0f", "no suffix"),
    (F + "@010", "octal"),
    (F + "x @\u2013 1", "EN DASH"),
    (F + "y @wehre y = x", "did you mean 'where'?"),
    (F + "y\n@where y = x", "indent this line"),
    ("@po f(x) for float = x", "expected 'op'"),
    ("op f(@in) for float = 1", "reserved word 'in'"),
    ("op f(x) @= x", "expected 'for'"),
    ("op f(x) for @flaot = x", "did you mean 'float'?"),
    ("op f(x: @float32) for float = x", "did you mean 'f32'?"),
    ("op f(x: @int) for float = x", "a set of dtypes"),
    ("op f(x, @x) for float = x", "already a parameter"),
    ("op f(x; @s[]) for float = x", "only an input tensor"),
    ("op f(x) for float, @C in int = x", "already names a type"),
    ("op @f(x) for f32, U in int = x", "a call could mean either"),
    (F + "x\nop @f(x) for f32 = x", "already defined for f32 at app.ops:1:4"),
    (F + "x\nop @f(y) for int = y", "the same parameters"),
    (F + "x\nop @f(x) for int = sum(x)", "reducers for all its types or none"),
    ("op f(slope) for float = @slop", "did you mean 'slope'?"),
    (F + "@sliu(x)", "did you mean 'silu'?"),
    (F + "@sinf(x)", "'sin' takes every float"),
    (F + "x > 0 ? @true : 0", "write 1"),
    (F + "x * @I", "write complex(0, 1)"),
    (F + "@sum(x, 0)", "the axes are given when the op is called"),
    (F + "@silu(x, x)", "takes 1 argument, not 2"),
    (F + "sum(x) / @count(x)", "a value, not a function"),
    (F + "@f(x)", "calls itself"),
    (F + "g(x)\nop g(x) for float = @f(x)", "cycle: g -> f -> g"),
    (F + "a where a = b, b = @a", "in terms of itself"),
    (F + "a where a = 1, @a = 2", "already defined"),
    (F + "x where unused = @y", "unknown name 'y'"),
    (F + "@cast(x)", "U(x)"),
    (F + "@out", "cannot be read"),
    (F + "@(x, x)", "1 output, but its result is 2 values"),
    (F + "x @+ (x, x)", "found several"),
    (F + "x + 1 @/ (2 - 2)", "by zero"),
    (F + "x @* 1e39", "1e+39 does not fit f32 (for T = f8e4m3|f8e5m2|bf16|f16|f32)"),
    (F + "@f16(65520)", "does not fit f16"),
    (F + "index(0) @* 0.5", "C(...)"),
    (F + "@len(x + 1)", "by name"),
    (F + "lowest(@x)", "unknown type 'x'"),
    (F + "x / @count", "no reducer"),
    (F + "x require @sum(x) > 0", "cannot depend on a reducer"),
    (F + "@matmul(x, x)", "whole operands"),
    ("op f(x) for u32 = x @+ -1", "-1 does not fit u32"),
    ("op f(x, y: i64) for u32 = x @+ y", "u32 and i64 do not mix"),
    ("op f(x) for real = x @& 1", "takes integers"),
    ("op f(x) for complex = x @< 1", "takes real numbers"),
    ("op f(x) for int = @exp(x)", "takes floats"),
    ("op f(x) for int = @silu(x)", "'silu' is defined for float"),
    ("op f(t[]) for float = @sum(t[0])", "plain operands"),
    (P + "t @+ 1", "'t' is a whole operand"),
    (P + "@t[x]", "must be an integer"),
    (P + "t[0] + @t[0, 0]", "1 and 2 subscripts"),
    (P + "@t[" + "0, " * 16 + "0]", "at most 16 axes"),
    (P + "@n[0]", "only an input tensor"),
    (P + "@take(x + 1, 0)", "by name"),
    (P + "@take(t, argmax(x))", "in 'take' at catalogue.ops:4:45: 'require'"),
    (P + "@power(x, len(t))", "convert it with u32(...)"),
    (P + "matmul(t, t) + @sum(x)", "both 'matmul' and a reducer"),
    ("op f(a[], b[]) for float = matmul(a, b) + @matmul(b, a)", "only once"),
    (P + "p[n] where @p[0] = 1", "lacks a step"),
    (P + "p[n] where @p[1] = 1, p[k+1] = 1", "lacks the first term p[0]"),
    (P + "p[n] where p[0] = 1, @p[4] = 1", "order 1 to 4"),
    (P + "p[n] where p[0] = 1, @p[k] = 1", "p[k+1]"),
    (P + "p[n] where p[0] = 1, p[k+1] = @p[k-1]", "can read only p[k]"),
    (P + "p[n] where p[0] = 1, p[k+1] = @p[n]", "in terms of itself"),
    (P + "p[n] where p[0] = @k, p[k+1] = 1", "a first term"),
    (P + "p[n] + @k where p[0] = 1, p[k+1] = 1", "only within a step"),
    (P + "@p[1000001] where p[0] = 1, p[k+1] = 1", "0 to 1,000,000"),
    (P + "@p[-1] where p[0] = 1, p[k+1] = 1", "not -1"),
    (P + "@power(x, 1000001)", "0 to 1,000,000"),
    (P + "p[n] where p[0] = 1, p[j+1] = @q[k], q[0] = 1, q[k+1] = q[k]", "side by side"),
    (P + "p[n] where p[0] = 1, p[j+1] = @q[j], q[0] = 1, q[k+1] = q[k]", "fixed degree"),
    (P + "p[n] where p[0] = 1, p[k+1] = @power(p[k], n)", "terms of another"),
    (P + "p[n] where p[0] = 1, p[k+1] = @sum(x * k)", "each step"),
    (P + "p[n] where p[0] = 1, p[k+1] = @take(t, i64(k))", "recurrence's step"),
]


@pytest.mark.parametrize(("spec", "words"), CASES)
def test_message(spec, words):
    lines = spec[: spec.index("@")].split("\n")
    message = error(spec.replace("@", ""), CATALOGUE)
    assert message.startswith(f"app.ops:{len(lines)}:{len(lines[-1]) + 1}: error: ")
    assert words in message


def test_a_message_shows_the_line_and_a_caret():
    with pytest.raises(SpecErrors) as raised:
        ops("op f(x) for float =\n\texpp(x)")
    assert str(raised.value) == (
        "app.ops:2:2: error: unknown function 'expp'; did you mean 'exp'?\n     expp(x)\n     ^"
    )


def test_all_errors_come_at_once_and_none_follows_from_another():
    spec = """op a(x) for float = x +
op b(x) for float = a(x) + y + z
op c(x) for float = x & 1
op d(x) for float = c(x) + b(x) + ~x
op e(x) for floats = x
op g(x) for float = e(x)
"""
    places = [message.split(": ")[0].removeprefix("app.ops:") for message in errors(spec)]
    assert places == ["1:24", "2:28", "2:32", "3:23", "4:35", "5:13"]


def test_a_long_line_is_cut_around_the_caret():
    with pytest.raises(SpecErrors) as raised:
        ops(F + "x + " * 500 + "y" + " + x" * 500)
    _, line, caret = str(raised.value).split("\n")
    assert len(line) < 250
    assert line[len(caret) - 1] == "y"


def test_unreadable_files(tmp_path):
    with pytest.raises(SpecErrors) as raised:
        load([tmp_path / "missing.ops", tmp_path])
    assert f"{tmp_path}/missing.ops:1:1: error: cannot read this file: No such" in str(raised.value)
    assert f"{tmp_path}:1:1: error: cannot read this file: Is a directory" in str(raised.value)


def test_error_at_op():
    message = ops("\n" + F + "x")["f"].place.message("clash")
    assert message.endswith(f"app.ops:2:4: error: clash\n    {F}x\n       ^")


def test_a_hidden_loop_variable_is_named():
    spec = "op f(x; k, n: u32) for f32 = p[n] where p[0] = x, p[k+1] = twice, twice = 2 * p[k]"
    assert "give the loop variable of 'p' another name" in error(spec)
