"""Random specs are either refused or give graphs that keep the promises of gen.ir."""

import random

import pytest
from front_support import SPECS, ops

from gen import dtypes
from gen.errors import SpecErrors
from gen.front import load
from gen.front.builtins import BUILTINS
from gen.graph import reachable
from gen.ir import Do
from gen.primitives import CALLABLE

CATALOGUE = """
op exp(x) for float|complex = exp(x)
op sum(x) -> i64 for sint|bool = sum(i64(x))
op complex(re: R, im: R) for complex = complex(re, im)
op plus(a, b) for number = a + b
op take(t[], i: i64) for all = t[i] require i >= 0
op power(x; n: u32) for float = p[n] where p[0] = 1, p[k+1] = x * p[k]
"""
CALLS = [
    *((name, builtin.arity) for name, builtin in BUILTINS.items()),
    *[("plus", 2), ("power", 2), ("take", 2), ("sum", 1), ("T", 1), ("C", 1), ("i64", 1)] * 5,
]
RARE_LEAVES = ["0.5", "-0.0", "inf", "nan", "t", "out", "count", "T", "k", "p[k]", "p[n]"]
LEAVES = ["x", "y", "n", "0", "1", "2"] * 8 + RARE_LEAVES
OPERATORS = [*"+-*/+-*/%&|^<", "<<", ">>", "==", "&&", "||"]


def expression(rng, depth, leaves):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(leaves)
    a, b, c = (expression(rng, depth - 1, leaves) for _ in range(3))
    name, arity = rng.choice(CALLS)
    call = f"{name}({', '.join([a, b, c][:arity])})"
    binary = f"({a} {rng.choice(OPERATORS)} {b})"
    rare = [f"({a} ? {b} : {c})", f"{rng.choice('-!~')}{a}", f"t[{a}]"]
    return rng.choice([call, call, binary, binary, binary, rng.choice(rare)])


def random_spec(rng):
    t, y, out = rng.choices(dtypes.ALL, k=3)
    result = expression(rng, 3, LEAVES + ["p[n]", "p[n-1]"] * 5)
    first = expression(rng, 1, LEAVES)
    step = expression(rng, 2, LEAVES + ["k", "p[k]", "p[k-1]"] * 9)
    return (
        f"op f(x, y: {y}, t[]; n: u32) -> {out} for {t} = {result}\n"
        f"    where p[0] = 1, p[1] = {first}, p[k+1] = {step}"
    )


def random_family(rng):
    """Half of these run along an index."""
    along = rng.random() < 0.5
    x, head = ("x[k]", "-> out[k]") if along else ("x", "")
    terms = ["p[k]", "q[k]", "v", "k", x, "n", "1"] * 9
    rare = ["p[k-1]", "p[k+1]", "q[k+1]", "q[k-1]", "p[0]", "p[n]", "steps(q[n])", "q[i64(x[0])]"]
    reads = ["p[n]", "q[n-1]", "steps(p[n])", "q[i64(x[0])]", *["p[k+1]", "steps(q[k])"] * along]
    v = expression(rng, 1, [term for term in terms if term != "v"])
    p, q, until = (expression(rng, 1, terms + rare) for _ in range(3))
    return (
        f"op f(x; n: u32) {head} for {rng.choice(dtypes.ALL)} = {expression(rng, 1, reads)} + {x}\n"
        f"    where v = {v}, p[0] = 1, p[1] = n, p[k+1] = {p}, q[0] = x[0], q[k+1] = {q}"
        + rng.choice(["", f" until {until}"])
    )


def check_states(starts_and_steps, inner_terms):
    count = len(starts_and_steps) // 2
    types = [node.type for node in starts_and_steps]
    assert types[:count] == types[count:]
    assert all(term.type is types[:count][term.number] for term in inner_terms)


def check(form):
    roots = [*form.results, *(requirement.condition for requirement in form.requirements)]
    expected = [dtype.loaded for dtype in form.dtypes[: len(form.results)]]
    assert [root.type for root in roots] == expected + [dtypes.BOOL] * len(form.requirements)
    running = {}  # the nodes that depend on k or on terms, and those terms
    for node in reachable(roots):
        types = [arg.type for arg in node.args]
        assert node.type is node.type.loaded
        if node.do is Do.CALL:
            assert len(types) == CALLABLE[node.name].arity
            assert types[0].kind in CALLABLE[node.name].kinds
            assert set(types[1:]) <= {dtypes.I32 if node.name == "ldexp" else types[0]}
        elif node.do is Do.SELECT:
            assert types == [dtypes.BOOL, node.type, node.type]
        elif node.do in (Do.READ, Do.INDEX, Do.META):
            assert set(types) <= {dtypes.I64}
        inner = [running[arg] for arg in node.args if arg in running]
        if node.do is Do.RUNNING or (node.do is Do.RECURRENCE and types[1] is dtypes.BOOL):
            states = node.args[1 if node.do is Do.RUNNING else 2 :]
            check_states(states, set().union(*inner))
            assert types[0] is dtypes.I64 and states[node.number].type is node.type
            assert running.keys().isdisjoint([node.args[0], *states[: len(states) // 2]])
        elif node.do is Do.RECURRENCE:
            assert types == [dtypes.I64] + [node.type] * (len(types) - 1)
            assert all(term.type is node.type for term in running.get(node.args[1], ()))
            assert len(inner) == (node.args[1] in running)  # only the step may
        elif inner or node.do in (Do.STEP, Do.TERM):
            assert node.do is not Do.REDUCE
            running[node] = set().union(*inner, [node] if node.do is Do.TERM else [])
    assert not any(root in running for root in roots)


@pytest.mark.parametrize("write", [random_spec, random_family])
def test_random_specs(write):
    rng, accepted = random.Random(3), 0
    for _ in range(1000):
        try:
            (form,) = ops(write(rng), CATALOGUE)["f"].forms
        except SpecErrors:
            continue
        check(form)
        accepted += 1
    assert accepted > 100


def test_the_catalogue():
    for op in load(SPECS):
        for form in op.forms:
            check(form)
