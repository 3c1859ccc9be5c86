"""Input at and past the limits, and how the generator's time and memory grow.

Work is counted in calls of functions, which a busy machine does not change.
"""

import cProfile
import os
import re
import resource
import subprocess
import sys
import time
import tracemalloc

import pytest
from front_support import SPECS, error, errors, generated, ops

from gen import limits

FULL = bool(os.environ.get("OPKILN_TEST_FULL"))
large = pytest.mark.skipif(not FULL, reason="set OPKILN_TEST_FULL=1 for the large cases")

F = "op f(x) for f32 = "
NODES = limits.NODES if FULL else 1000
ROWS, WORDS = "more than 128 values for each row", "more than 256 scalars"


def names(prefix, count):
    return ", ".join(f"{prefix}{i}" for i in range(count))


def tower(body, levels, types="f32"):
    bodies = ["x * x", *(body.replace("@", f"f{i}") for i in range(levels))]
    return "".join(f"op f{i}(x) for {types} = {text}\n" for i, text in enumerate(bodies))


def chain(first, body, length):
    links = (f", a{i + 1} = {body.replace('@', f'a{i}')}" for i in range(length))
    return f"{F}x * a{length} where a0 = {first}{''.join(links)}"


def long_sum(term, count, types="f32"):
    return f"op f(x) for {types} = " + "+".join(term.replace("@", str(i)) for i in range(count))


def good_ops(count, body="x * @ + 1"):
    bodies = (body.replace("@", str(i % 1000)) for i in range(count))
    return "".join(f"op a{i}(x) for f32 = {text}\n" for i, text in enumerate(bodies))


def work(run, spec):
    with cProfile.Profile() as profile:
        run(spec)
    return sum(entry.callcount for entry in profile.getstats())


def peak_memory(run, spec):
    tracemalloc.start()
    try:
        run(spec)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module", autouse=True)
def _templates_are_compiled():
    generated(F + "sum(x)")


def with_variables(count):
    variables = "".join(f", U{i} in f32" for i in range(1, count))
    return f"op f(x) for f32{variables} = x"


def with_order(order):
    return f"{F}p[9] where {''.join(f'p[{i}] = x, ' for i in range(order))}p[k+1] = p[k]"


def in_a_ring(count):
    terms = (f"p{i}[0] = x, p{i}[k+1] = p{(i + 1) % count}[k]" for i in range(count))
    return f"{F}p0[9] where {', '.join(terms)}"


# The words of the refusal; the limit; and a spec that has so much of what is limited.
EDGES = {
    "inputs": ("at most 16 tensors", 16, lambda n: f"op f({names('x', n - 1)}) for f32 = 1"),
    "outputs": (
        "16 tensors, outputs included",
        16,
        lambda n: f"op f(x) -> ({names('y', n - 1)}) for f32 = ({'x, ' * (n - 1)})",
    ),
    "scalars": ("at most 16 scalars", 16, lambda n: f"op f(; {names('s', n)}) for f32 = 1"),
    "variables": ("at most 16 type variables", 16, with_variables),
    "subscripts": ("at most 16 axes", 16, lambda n: f"{F}x[{'0, ' * n}]"),
    "brackets": ("nest at most 100 deep;", 100, lambda n: F + "(" * n + "x" + ")" * n),
    "signs": ("nest at most 100 deep;", 100, lambda n: F + "-" * n + "x"),
    "calls": ("calls of ops may nest at most 100 deep", 100, lambda n: tower("@(x)", n)),
    "written nodes": ("nodes after inlining", NODES, lambda n: F + "x+" * n + "x"),
    "inlined nodes": (
        "nodes after inlining, and this has",
        NODES,
        lambda n: f"{F}{'x+' * (n - 101)}g(x)\nop g(x) for f32 = {'x*' * 100}x",
    ),
    "items": (
        "a list may have at most",
        NODES,
        lambda n: f"{F}x where {', '.join(f'a{i} = x' for i in range(n))}",
    ),
    "order": ("order 1 to 4", 4, with_order),
    "coupled": ("at most 32 recurrences may read each other", 32, in_a_ring),
    "degree": ("0 to 1,000,000", 10**6, lambda n: f"{F}p[{n}] where p[0] = x, p[k+1] = p[k]"),
    "bits": ("8192 bits to hold exactly", 8192, lambda n: f"{F}x * (1 / 0x1p{n - 1})"),
    "shift": ("shifted by 0 to 8192", 8192, lambda n: f"{F}x * (1 >> {n})"),
    "characters": ("at most 2000 characters", 2000, lambda n: f"{F}x * 0.{'3' * (n - 2)}"),
    "sums": (ROWS, 128, lambda n: long_sum("sum(x+@)", n)),
    "products": (ROWS, 64, lambda n: long_sum("prod(x+@)", n)),
    "derived values": (ROWS, 127, lambda n: long_sum("x*(m+@)", n) + " where m = sum(x)"),
    "metadata": (WORDS, 256, lambda n: long_sum("x*shape(x,@)", n)),
}


@pytest.mark.parametrize("name", EDGES)
def test_one_past_a_limit_is_refused_for_less_work_than_accepting_the_limit(name, monkeypatch):
    monkeypatch.setattr(limits, "NODES", NODES)
    words, limit, spec = EDGES[name]
    at_it, past_it = (good_ops(10) + spec(n) for n in (limit, limit + 1))
    assert re.match(rf"app\.ops:\d+:\d+: error: .*{re.escape(words)}", error(past_it))
    assert work(error, past_it) < work(generated, at_it)


def test_a_file_that_is_too_long_stops_the_run_before_any_is_parsed():
    spec = good_ops(1000).ljust(4 * 2**20 + 1)
    assert "at most 4 MB" in error(spec, catalogue="not a spec")
    assert work(error, spec) < work(ops, good_ops(1))
    assert len(ops(spec[:-1])) == 1000


def test_ops_that_double_at_each_level_are_refused_without_being_built():
    doubling, plain = (tower(body, 60) for body in ("@(x + 1) + @(x * 2)", "@(x + 1) + abs(x * 2)"))
    assert "at most 100,000 nodes after inlining" in error(doubling)
    assert work(error, doubling) < work(ops, plain)


def test_the_ops_above_an_excess_are_not_kept():
    few, many = (good_ops(n, "x+" * 300 + "x") + EDGES["brackets"][2](101) for n in (2, 10))
    assert peak_memory(error, many) < 1.5 * peak_memory(error, few)


# Each is the words of the refusal, and a function that gives the spec.
FAR_PAST = {
    "calls": ("ops may nest at most 100 deep", lambda: tower("@(x)", 2000)),
    "doubling": ("100,000 nodes after inlining, and", lambda: tower("@(@(x))", 60, "number")),
    "forms": ("5,000 combinations", lambda: "op f(x) for all, U in all, V in all, W in all = x"),
    "exponent": ("8192 bits", lambda: F + "1e999999999"),
    "squares": ("bits to hold exactly", lambda: chain("3", "@ * @", 99)),
    "shift": ("shifted by", lambda: F + "1 << 1e20"),
    "digits": ("2000 characters", lambda: F + "9" * 4_000_000),
    "brackets": ("nest at most 100 deep", lambda: F + "(" * 4_000_000),
}
LARGE_AND_FAR_PAST = {
    "a long sum": ("at most 100,000 nodes", lambda: F + "x+" * 2_000_000 + "x"),
    "a long chain": ("at most 100,000", lambda: chain("x", "@ + 1", 100_001)),
    "reducers": (ROWS, lambda: long_sum("sum(x+@)", 19_000, "all")),
    "metadata": (WORDS, lambda: long_sum("x*shape(x,@)", 33_000, "float")),
    "after many ops": ("100 deep", lambda: good_ops(110_000) + EDGES["brackets"][2](101)),
    "after many built ops": (ROWS, lambda: good_ops(110_000) + long_sum("sum(x+@)", 129)),
    "after long ops": (
        "at most 100,000 nodes",
        lambda: good_ops(19, "x+" * 100_000 + "x") + F + "x+" * 100_001 + "x",
    ),
    "after heavy ops": (
        "at most 16 tensors",
        lambda: tower("@(@(x))", 14, "real") + EDGES["inputs"][2](17),
    ),
}


@pytest.mark.parametrize(
    "name", [*FAR_PAST, *(pytest.param(name, marks=large) for name in LARGE_AND_FAR_PAST)]
)
def test_the_command_refuses_within_500_mb(name, tmp_path):
    words, spec = (FAR_PAST | LARGE_AND_FAR_PAST)[name]
    (tmp_path / "app.ops").write_text(spec())
    done = subprocess.run(
        [sys.executable, "-m", "gen", tmp_path / "app.ops", "--prefix", "my", "-o", tmp_path],
        cwd=SPECS[0].parents[1],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 * 10**6,) * 2),
    )
    (message,) = re.findall(r"app\.ops:\d+:\d+: error: .*", done.stderr)
    assert done.returncode == 1 and words in message
    assert [path.name for path in tmp_path.iterdir()] == ["app.ops"]


@pytest.mark.parametrize("name", ["inputs", "brackets", "bits"])
def test_other_errors_come_with_that_of_a_limit(name):
    _, limit, spec = EDGES[name]
    wrong = "\nop a(x) for f32 = (\nop b(x) for f32 = y\nop c(x) for f32 = x << 1"
    assert len(errors(spec(limit + 1) + wrong)) == 4


def test_the_back_ends_errors_come_together():
    rows, words = long_sum("sum(x+@)", 129), long_sum("x*shape(x,@)", 257).replace("op f", "op g")
    assert len(errors(f"{rows}\n{words}\nop _h(x) for f32 = x")) == 3


def test_a_flood_of_errors_ends():
    assert "stopping at 10,000 errors" in errors("x\n" * 1_000_000)[-1]


WITHIN_LIMITS = {
    "nesting with every precedence": F + "abs(x || x && x + x * " * 100 + "x" + ")" * 100,
    "a call made twice": tower("@(x) + @(x)", 60),
    "equal reducers": long_sum("sum(x)", 300),
    "unused reducers": F + "x where a = " + long_sum("sum(x+@)", 300)[len(F) :],
    "metadata that the host sums": long_sum("shape(x,@)", 300) + " + x",
}


@pytest.mark.parametrize("name", WITHIN_LIMITS)
def test_within_the_limits(name):
    assert "my_f" in generated(WITHIN_LIMITS[name])["my.h"]


# At the larger size, each is deeper than Python's stack.
GROWING = {
    "a sum": lambda n: F + "x+" * n + "x",
    "a chain of bindings": lambda n: chain("x", "@ + 1", n),
    "a chain of choices": lambda n: chain("0", "x > 0 ? @ : @", n),
    "a step that stops": lambda n: f"{F}p[9] where p[0] = x, p[k+1] = {'p[k]*x+' * n}k until p[k]",
    "an else-if": lambda n: F + "x < 0 ? 1 : " * n + "0",
}


@pytest.mark.parametrize("name", GROWING)
def test_work_grows_in_step_with_an_op(name):
    small, big = (GROWING[name](n * (20 if FULL else 1)) for n in (300, 1200))
    assert work(generated, big) < 4.2 * work(generated, small)


Y = "op f(x, w) -> y[i] for f32 = "


def terms(term, count):
    return " + ".join(term.replace("@", str(i)) for i in range(count))


def links(first, body, length):
    """`where` values, in which @ is the one before and # its number."""
    bodies = (body.replace("@", "a#").replace("#", str(i)) for i in range(length))
    return f" where a0 = {first}" + "".join(f", a{i + 1} = {text}" for i, text in enumerate(bodies))


GROWING_WITH_INDICES = {
    "taps": (50, lambda n: Y + terms("x[i + @]", n)),
    "gathers": (25, lambda n: Y + terms("x[i * i + @ * i]", n)),
    "a long term": (50, lambda n: f"{Y}sum({terms('x[i, j] * @', n)} for j)"),
    "folds of one row": (25, lambda n: Y + terms("sum(x[i, j] * @ for j)", n)),
    "filters": (10, lambda n: Y + terms("sum(w[j] * x[i + j + @] for j)", n)),
    "folds in folds": (10, lambda n: f"{Y}a{n}" + links("x[i]", "sum(@ * w[j#] for j#)", n)),
    "gathers in a row": (
        100,
        lambda n: f"{Y}sum(x[i, j] * C(a{n}) for j)" + links("j", "i64(w[@])", n),
    ),
    "gathers in gathers": (50, lambda n: f"{Y}C(a{n})" + links("i", "i64(x[@])", n)),
    "a subscript that doubles": (50, lambda n: f"{Y}x[a{n}]" + links("i", "@ + @ + #", n)),
}


@pytest.mark.parametrize("name", GROWING_WITH_INDICES)
def test_work_grows_in_step_with_an_op_that_has_indices(name):
    size, spec = GROWING_WITH_INDICES[name]
    assert work(generated, spec(4 * size)) < 4.4 * work(generated, spec(size))


@pytest.mark.parametrize(
    ("term", "count", "words"),
    [
        ("sum(x[i] for j@ in range(2))", limits.INDICES, "at most 128 indices"),
        ("sum(x[i, j@] * @ for j@)", 100, "more than 96 tensors of scratch memory"),
    ],
)
def test_too_many_indices_or_steps_are_refused(term, count, words):
    assert re.match(rf"app\.ops:1:4: error: .*{words}", error(Y + terms(term, count)))


def test_work_and_memory_grow_in_step_with_the_ops():
    few, many = (good_ops(n, "g(x) * @") + "op g(x) for f32 = x + 1" for n in (25, 100))
    assert work(generated, many) < 4.2 * work(generated, few)
    assert peak_memory(generated, many) < 4.2 * peak_memory(generated, few)


def seconds_for_copies(text, copies):
    """Each copy's ops have names of their own, and call those of the catalogue."""
    spec = "".join(re.sub(r"^op ", f"op c{i}_", text, flags=re.M) for i in range(copies))
    start = time.process_time()
    generated(spec, text)
    return time.process_time() - start


@large
def test_ten_times_the_catalogue_takes_about_ten_times_as_long():
    text = "\n".join(path.read_text("utf-8") for path in SPECS)
    once = min(seconds_for_copies(text, 1) for _ in range(3))
    tenfold = seconds_for_copies(text, 10)
    print(f"{once:.2f} s once, {tenfold:.2f} s tenfold")
    assert tenfold < 15 * once
