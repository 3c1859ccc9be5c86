"""Input at and past the limits, and how the generator's time grows."""

import os
import re
import resource
import subprocess
import sys
import time

import pytest
from front_support import SPECS, errors, generated, ops

from gen.front import library, survey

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


# Ops that are each within the limits, and would take many seconds to check.
HEAVY = tower("@(@(x))", 14, "real")
AMONG_HEAVY_OPS = ["at most 16 tensors", "nest at most 100 deep", "5,000 combinations"]


def refusal(spec, folder):
    """Runs the command in 500 MB of address space, and gives its message and its CPU time."""
    (folder / "app.ops").write_text(spec)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        [sys.executable, "-m", "gen", folder / "app.ops", "--prefix", "my", "-o", folder],
        cwd=SPECS[0].parents[1],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 * 10**6,) * 2),
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 1 and len(re.findall(r"app\.ops:\d+:\d+: error: ", done.stderr)) == 1
    assert [path.name for path in folder.iterdir()] == ["app.ops"]
    return done.stderr, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


@pytest.mark.parametrize("words", PAST_LIMITS)
def test_past_a_limit_is_refused_in_2_s_and_500_mb(words, tmp_path):
    message, seconds = refusal(PAST_LIMITS[words], tmp_path)
    assert words in message and seconds < 2


@pytest.mark.parametrize("words", AMONG_HEAVY_OPS)
def test_heavy_ops_do_not_delay_the_refusal(words, tmp_path):
    message, seconds = refusal(HEAVY + PAST_LIMITS[words], tmp_path)
    assert words in message and seconds < 2


def long_sum(term, count, types="f32"):
    return f"op f(x) for {types} = " + "+".join(term.replace("@", str(i)) for i in range(count))


ROWS, WORDS = "more than 128 values for each row", "more than 256 scalars"
LONG_OPS = {
    "reducers": (long_sum("sum(x+@)", 20_000), ROWS),
    "reducers for all": (long_sum("sum(x+@)", 33_000, "all"), ROWS),
    "metadata": (long_sum("x*shape(x,@)", 33_000, "float"), WORDS),
    "calls": (HEAVY + long_sum("f9(x+@)", 30_000), "and this has at least"),
}


@pytest.mark.parametrize("name", LONG_OPS)
def test_the_start_of_a_long_op_is_enough_to_refuse_it(name, tmp_path):
    spec, words = LONG_OPS[name]
    message, seconds = refusal(spec, tmp_path)
    assert words in message and seconds < 2


LATE = {
    **{words: spec for words, spec in PAST_LIMITS.items() if len(spec) < 200_000},
    "at most 100,000 nodes": F + "x+" * 100_001 + "x",
    "may nest at most 100 deep;": F + "-(x ? " * 34 + "x" + " : x)" * 34,
    "16 tensors, outputs included": f"op f(x) -> ({names('y', 16)}) for f32 = 1",
    "at most 16 axes": F + "x[" + "0, " * 16 + "0]",
    "order 1 to 4": F + "p[1] where p[4] = x",
    "0 to 1,000,000": F + "p[1000001] where p[0] = x, p[k+1] = p[k]",
    ROWS: long_sum("sum(x+@)", 129),
    "reducers need more": long_sum("prod(x+@)", 65, "real"),
    "values for each row": long_sum("x*(m+@)", 128) + " where m = sum(x)",
    "for each row": tower("@(x + 1) * @(x * 2)", 10).replace("x * x", "sum(x)"),
    WORDS: long_sum("x*shape(x,@)", 257),
}


def good_ops(count):
    return "".join(f"op good{i}(x) for f32 = x * {i % 1000} + 1\n" for i in range(count))


@pytest.mark.parametrize("words", LATE)
def test_a_limit_is_met_before_the_ops_above_it_are_read(words, monkeypatch):
    monkeypatch.setattr(library, "_QUICK_WORK", 0)
    messages = errors("op above(x) for f32 = (\n" + LATE[words])
    assert words in messages[0] and not any("app.ops:1:" in message for message in messages)


@pytest.mark.parametrize("words", ["nest at most 100 deep", ROWS])
def test_a_full_file_does_not_delay_the_refusal(words, tmp_path):
    message, seconds = refusal(good_ops(110_000) + LATE[words], tmp_path)
    assert words in message and seconds < 2


@pytest.mark.parametrize("words", ["nest at most 100 deep", "bits to hold exactly", ROWS])
def test_all_errors_of_an_ordinary_file_come_with_that_of_a_limit(words):
    wrong = "\nop a(x) for f32 = (\nop b(x) for f32 = y\nop c(x) for f32 = x << 1"
    assert len(errors(good_ops(500) + LATE[words] + wrong)) == 4


def test_the_back_ends_errors_come_together():
    spec = f"{LATE[ROWS]}\n{LATE[WORDS].replace('op f', 'op g')}\nop _h(x) for f32 = x"
    assert len(errors(spec)) == 3


LOOKS_PAST_A_LIMIT = {
    "equal reducers": long_sum("sum(x)", 3000),
    "unused reducers": F + "x where a = " + long_sum("sum(x+@)", 1000)[len(F) :],
    "metadata that the host sums": long_sum("shape(x,@)", 1500) + " + x",
    "a long op with clauses": long_sum("x*m", 1500) + " # where\n where m = sum(x) require x > 0",
    "a long choice": long_sum("x*sum(x)", 1000) + " ? x : " + "x+" * 3000 + "1",
}


@pytest.mark.parametrize("name", LOOKS_PAST_A_LIMIT)
def test_a_wrong_guess_changes_nothing(name, monkeypatch):
    files = generated(LOOKS_PAST_A_LIMIT[name])
    monkeypatch.setattr(survey, "suspects", lambda *_: [])
    assert files == generated(LOOKS_PAST_A_LIMIT[name])


def test_a_run_that_leaves_ops_out_says_so(tmp_path):
    small = PAST_LIMITS["8192 bits"] + "\nop g(x) for f32 = x"
    assert "were not checked" not in refusal(small, tmp_path)[0]
    assert "were not checked" in refusal(HEAVY + small, tmp_path)[0]


def test_other_errors_come_with_that_of_a_limit():
    assert len(errors(PAST_LIMITS["at most 16 tensors"] + "\nop g(x) for f32 = x << 1")) == 2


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
