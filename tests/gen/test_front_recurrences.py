"""Recurrences that are coupled, stop early or run along an index: their graphs and their errors."""

import pytest
from front_support import error, graph, ops

from gen.graph import reachable
from gen.ir import Do

CATALOGUE = """
op power(x; n: u32) for float = p[n] where p[0] = 1, p[k+1] = x * p[k]
op turn(a, b) -> (c, d) for float = (b, -a)
"""
P = "op f(x; n: i64) for f32 = "
Y = "op f(x) -> out[t] for f32 = "
HALVES = " where p[0] = x, p[k+1] = p[k] / 2"
SUMS = " where y[0] = 0, y[t+1] = y[t] + x[t]"
SUM_ARGS = "(i0, 0.0:f32, add:f32(p0:f32, t1[i0]))"


def nodes_of(spec, kind):
    (form,) = ops(spec, CATALOGUE)["f"].forms
    return [node for node in reachable(form.results) if node.do is kind]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (
            P + "q[n] where (p[0], q[0]) = (x, 1), (p[k+1], q[k+1]) = turn(p[k], q[k])",
            "recurrence1:f32(s0, 0:bool, t1, 1.0:f32, p1:f32, neg:f32(p0:f32))",
        ),
        (
            P + "p[n] where p[0] = x, p[k+1] = q[k+1], q[0] = 1, q[k+1] = -p[k]",
            "recurrence0:f32(s0, 0:bool, t1, 1.0:f32, neg:f32(p0:f32), neg:f32(p0:f32))",
        ),
        (
            P + "p[n] where p[0] = x, p[k+1] = -p[k] until p[k] < x",
            "recurrence0:f32(s0, lt:bool(p0:f32, t1), t1, neg:f32(p0:f32))",
        ),
        (
            P + "p[n] where p[0] = x, p[k+1] = q[k], q[0] = x, q[k+1] = f64(p[k])",
            "f32(recurrence0:f64(s0, 0:bool, f64(t1), f64(t1), p1:f64, p0:f64))",
        ),
        (Y + "y[t+1]" + SUMS, "next0:f32" + SUM_ARGS),
        (Y + "y[t]" + SUMS, "running0:f32" + SUM_ARGS),
        (Y + "y[t-1]" + SUMS, f"running0:f32(i0, 0.0:f32, running0:f32{SUM_ARGS})"),
        (
            Y + "z[t+1]" + SUMS + ", z[0] = 1, z[t+1] = z[t] * y[t+1]",
            f"next0:f32(i0, 1.0:f32, mul:f32(p0:f32, next0:f32{SUM_ARGS}))",
        ),
        (
            Y + "d where d = -y[t], y[0] = 1, y[t+1] = d",
            "neg:f32(running0:f32(i0, 1.0:f32, neg:f32(p0:f32)))",
        ),
        (
            Y + "y[t] where y[0] = 1, y[t+1] = y[t-1]",
            "running0:f32(i0, 1.0:f32, 0.0:f32, p1:f32, p0:f32)",
        ),
    ],
)
def test_graphs(spec, expected):
    assert graph(spec, CATALOGUE) == expected


def test_the_terms_of_a_family_come_from_one_loop():
    spec = P + "p[n] + q[n] + C(steps(q[n]))" + HALVES + ", q[0] = 0, q[k+1] = p[k] until q[k] > 1"
    reads = nodes_of(spec, Do.RECURRENCE)
    assert len(reads) == 3 and len({node.args for node in reads}) == 1


def test_a_step_may_read_another_both_as_it_runs_and_at_a_fixed_degree():
    spec = P + "m + q[n]" + HALVES + ", m = p[n], q[0] = 0, q[k+1] = q[k] + p[k] / m"
    assert [len(node.args) for node in nodes_of(spec, Do.RECURRENCE)] == [3, 6]


def test_until_leaves_the_recurrences_of_another_family_alone():
    spec = P + "p[n]" + HALVES
    assert graph(spec + ", q[0] = 0, q[k+1] = q[k] + 1 until q[k] > x") == graph(spec)


def test_a_fold_may_read_an_earlier_recurrence():
    spec = Y + "z[t]" + SUMS + ", z[0] = 0, z[t+1] = z[t] + y[t] / amax(y[t] for t)"
    assert len(nodes_of(spec, Do.RUNNING)) == 2


def test_no_word_is_reserved():
    own = "op steps(x) for f32 = -x\n"
    assert graph(own + P + "steps(p[0])" + HALVES) == "neg:f32(t1)"
    assert graph("op f(until, steps) for f32 = until + steps") == "add:f32(t1, t2)"
    spec = P + "until[n] where until[0] = x, until[k+1] = 1 until until[k]"
    assert graph(spec) == "recurrence0:f32(s0, bool(p0:f32), t1, 1.0:f32)"


# @ marks where the caret belongs.
CASES = [
    (P + "x @until x", "follows the step of a recurrence, as in"),
    (P + "a where a = x until @x > 1", "follows the step of a recurrence"),
    (P + "p[n] where p[0] = x until @x > 1, p[k+1] = 1", "follows the step of a recurrence"),
    (P + "p[n]" + HALVES + ", @until p[k] < 1", "with no comma"),
    (P + "p[n]" + HALVES + " until x @until n", "join its conditions with '||'"),
    (P + "p[n]" + HALVES + " until @p[n] < 1", "in terms of itself"),
    (P + "p[n]" + HALVES + " until @p[k-1] < 1", "can read only p[k]"),
    (P + "@p[n]" + HALVES + " until turn(x, x)", "expected one value"),
    (P + "C(steps(@x))", "as in steps(p[n])"),
    (P + "C(steps(@p[n] + 1))" + HALVES, "as in steps(p[n])"),
    (P + "C(@steps(p[n], n))" + HALVES, "as in steps(p[n])"),
    (P + "p[n] where p[0] = x, p[k+1] = C(steps(@p[k]))", "at some degree"),
    (P + "C(@step(p[n]))" + HALVES, "did you mean 'steps'"),
    (P + "p[n] where p[0] = x, p[k+1] = @p[k+1]", "in terms of itself"),
    (P + "p[n] where p[0] = x, p[k+1] = q[k+1], q[0] = x, q[k+1] = @p[k+1]", "need its own"),
    (P + "q[n]" + HALVES + ", q[0] = x, q[k+1] = @p[k+2]", "can read only p[k]"),
    (P + "q[n]" + HALVES + ", q[0] = x, q[k+1] = @p[2*k]", "as p[k]"),
    (P + "q[n]" + HALVES + ", q[0] = x, q[j+1] = @p[j]", "whose loop variable is 'k' too"),
    (P + "q[n]" + HALVES + ", q[0] = @p[k], q[k+1] = 1", "a first term"),
    (P + "@p[k+1]" + HALVES, "only within a step"),
    (P + "p[n] where p[0] = x, p[k+1] = @power(x, u32(k))", "a degree cannot depend on the k"),
    (P + "p[n] where p[0] = x, q[0] = x, (@p[k+1], q[k+1]) = x", "unpacks 2 values"),
    (P + "@p[x]" + HALVES, "must be an integer"),
    (Y + "@y[t+2]" + SUMS, "from y[t+1] back to y[t-3]"),
    (Y + "@y[t-4]" + SUMS, "from y[t+1] back to y[t-3]"),
    (Y + "@y[len(x) - t]" + SUMS, "at a degree that does not depend on 't'"),
    (Y + "@y[t] where y[0] = x[t], y[t+1] = y[t]", "write a number in place of 't'"),
    (Y + "y[t] where y[0] = 0, y[t+1] = @y[len(x)]", "in terms of itself"),
    (Y + "y[t] where y[0] = 0, y[t+1] = @sum(x[j] * y[t] for j)", "changes with each step"),
    (Y + "y[t] where y[0] = 0, y[t+1] = @power(y[t], 3)", "terms of another"),
    (Y + "y[t]" + SUMS + " require @y[t] > 0", "'require' is checked first"),
    ("op f(x) -> out[] for f32 = y[t] where y[0] = 0, y[t+1] = x[@t], t in range(3)", "fold it"),
]


@pytest.mark.parametrize(("spec", "words"), CASES)
def test_message(spec, words):
    message = error(spec.replace("@", ""), CATALOGUE)
    assert message.startswith(f"app.ops:1:{spec.index('@') + 1}: error: ")
    assert words in message
