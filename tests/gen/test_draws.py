"""The types of the random built-ins, and which draws share their blocks."""

import re
from pathlib import Path

import pytest
from front_support import error, generated, graph


@pytest.mark.parametrize(
    ("value", "dtype", "wanted"),
    [
        ("random(x, 0xffffffffffffffff)", "u32", "random:u32(u64(t1), 18446744073709551615:u64)"),
        ("random(-1, x)", "u32", "random:u32(u64(-1:i64), u64(t1))"),
        ("uniform(1, 2)", "f32", "uniform:f32(random:u32(u64(1:i64), u64(2:i64)))"),
        ("normal(1, 2)", "f64", "normal:f64(random64:u64(u64(1:i64), u64(2:i64)))"),
    ],
)
def test_types(value, dtype, wanted):
    assert graph(f"op f(x) for {dtype} = {value}") == wanted


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        ("uniform(x, 0)", "f32", "the seed of 'uniform' must be an integer, not f32"),
        ("random(1, x)", "f16", "the counter of 'random' must be an integer, not f16"),
        ("normal(0.5, 0)", "f32", "the seed of 'normal' must be an integer of 64 bits, not 0.5"),
        ("random(0, 0x1p64)", "u32", "must be an integer of 64 bits"),
        ("uniform(x, 0)", "i32", "'uniform' gives a C, which must be a float, not i32"),
        ("normal(1, 0)", "c64", "which must be a float, not c64"),
        ("s[9] where s[0] = x, s[k+1] = s[k] + normal(1, position + k)", "f32", "i64(k)"),
    ],
)
def test_mistakes(value, dtype, message):
    found = error(f"op f(x) for {dtype} =\n  {value}")
    assert found.startswith("app.ops:2:") and message in found


@pytest.mark.parametrize("name", ["random", "uniform", "normal"])
def test_an_apps_op_of_that_name_wins(name):
    spec = f"op {name}(a, b) for i64 = a - b\nop f(x) -> i64 for i32 = {name}(x, x)"
    assert graph(spec).startswith("sub:i64")
    misfit = f"op {name}(a, b) for f32 = a - b\nop f(x) for f64 = {name}(i64(x), i64(x))"
    assert "cannot take (i64, i64)" in error(misfit)


@pytest.mark.parametrize(
    ("counters", "ways"),
    [
        (["position"], [1]),
        (["2 * position"], [2]),
        (["2 * position + 1"], [1]),
        (["3 * position + n + 2", "n + position * 3", "3 * position + 1 + n"], [3]),
        (["2 * u64(position)", "2 * u64(position) + 1"], [2]),
        (["position", "position + 100"], [1, 1]),
        (["i32(position)", "i32(position) + 1"], [1, 1]),  # the sum may wrap
        (["n"], []),
    ],
)
def test_draws_whose_counters_are_near_are_made_together(counters, ways):
    value = " + ".join(f"random(7, {counter})" for counter in counters)
    text = generated(f"op f(; n: i64) for u32 = {value}")["my.c"]
    assert list(map(int, re.findall(r"u64_random_each\(.*, (\d+)\);", text))) == ways


@pytest.mark.parametrize("name", ["rand", "randn"])
def test_a_spec_cannot_call_an_op_whose_output_picks_its_dtype(name):
    catalogue = (Path(__file__).parents[2] / "specs/random.ops").read_text()
    assert "cannot be called" in error(f"op f(; s: u64) for f64 = {name}(s)", catalogue)
