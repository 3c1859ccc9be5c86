"""Input at and past the limits, and how the generator's time grows."""

import os
import re
import time

import pytest
from front_support import SPECS, error, errors, generated, ops

F = "op f(x) for f32 = "
CATALOGUE = "\n".join(path.read_text("utf-8") for path in SPECS)


def names(prefix, count):
    return ", ".join(f"{prefix}{i}" for i in range(count))


def tower(body, levels, types="f32"):
    bodies = ["x * x", *(body.replace("@", f"f{i}") for i in range(levels))]
    return "".join(f"op f{i}(x) for {types} = {text}\n" for i, text in enumerate(bodies))


def chain(first, body, length):
    links = (f", a{i + 1} = {body.replace('@', f'a{i}')}" for i in range(length))
    return f"{F}x * a{length} where a0 = {first}{''.join(links)}"


PAST_LIMITS = {
    "at most 16 tensors": f"op f({names('x', 16)}) for f32 = 1",
    "at most 16 scalars": f"op f(; {names('s', 17)}) for f32 = 1",
    "nest at most 100 deep": F + "(" * 101 + "x" + ")" * 101,
    "calls of ops may nest at most 100 deep": tower("@(x)", 2000),
    "at most 100,000 nodes after inlining, and": tower("@(@(x))", 60),
    "100,000 nodes after inlining": tower("@(x + 1) + @(x * 2)", 60, "number"),
    "at most 100,000 nodes": F + "x+" * 1_000_000 + "x",
    "an op may have at most 100,000": chain("x", "@ + 1", 100_001),
    "at most 4 MB": "#" * (4 * 2**20 + 1),
    "5,000 combinations": "op f(x) for all, U in all, V in all, W in all = x",
    "8192 bits": F + "1e999999999",
    "bits to hold exactly": chain("3", "@ * @", 99),
    "shifted by": F + "1 << 1e20",
    "2000 characters": F + "9" * 100_000,
}


@pytest.mark.parametrize("words", PAST_LIMITS)
def test_past_a_limit(words):
    assert words in error(PAST_LIMITS[words])


WITHIN_LIMITS = {
    "tensors and scalars": f"op f({names('x', 15)}; {names('s', 16)}) for f32 = 1",
    "nesting": F + "abs(x || x && x + x * " * 100 + "x" + ")" * 100,
    "calls": tower("@(x) + 1", 100),
    "a call made twice": tower("@(x) + @(x)", 60),
    "a long sum": F + "x+" * 50_000 + "x",
    "a long chain of bindings": chain("x", "@ + 1", 5000),
    "a long chain of choices": chain("0", "x > 0 ? @ : @", 5000),
    "a long else-if": F + "x < 0 ? 1 : " * 5000 + "0",
}


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_within_the_limits(name):
    assert all(op.forms for op in ops(WITHIN_LIMITS[name]).values())


def test_a_flood_of_errors_ends():
    assert "stopping at 10,000 errors" in errors("x\n" * 1_000_000)[-1]


def seconds_for_copies(text, copies):
    """Each copy's ops have names of their own, and call those of the catalogue."""
    spec = "".join(re.sub(r"^op ", f"op c{i}_", text, flags=re.M) for i in range(copies))
    start = time.process_time()
    generated(spec, CATALOGUE)
    return time.process_time() - start


def test_ten_times_the_ops_take_about_ten_times_as_long():
    few = [path for path in SPECS if path.stem in ("activation", "trigonometry")]
    paths = SPECS if os.environ.get("OPKILN_TEST_FULL") else few
    text = "\n".join(path.read_text("utf-8") for path in paths)
    once = min(seconds_for_copies(text, 1) for _ in range(3))
    tenfold = seconds_for_copies(text, 10)
    print(f"{once:.2f} s once, {tenfold:.2f} s tenfold")
    assert tenfold < 15 * once
