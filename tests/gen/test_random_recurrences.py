"""Random families of recurrences agree with a model that evaluates their text in Python.

Every value is a small whole number, so that no regrouping changes it.
"""

import math
import os
import random
from typing import NamedTuple

import numpy as np
import pytest
from fuzz import batch

from opkiln import Context, Op

SEEDS = int(os.environ.get("OPKILN_TEST_ROUNDS", 8 if os.environ.get("OPKILN_TEST_FULL") else 1))
FAMILIES, ELEMENTS, LENGTH = 3, 70, 12

FUNCTIONS = {
    "i64": lambda x: int(x.real),
    "f64": lambda x: float(x.real),
    "c128": complex,
    "complex": complex,
    "real": lambda x: x.real,
    "imag": lambda x: x.imag,
    "conj": lambda x: x.conjugate(),
    "fmod": math.fmod,
}


class Member(NamedTuple):
    name: str
    firsts: list[str]
    step: str
    until: str


def random_family(rng):
    """Each reads the one before it, and may read the new terms of those before it."""
    orders = {name: rng.choice([1, 1, 2, 3]) for name in "pqr"[: rng.randint(1, 3)]}
    members = []
    for name, order in orders.items():
        dtype = rng.choice(["i64", "f64", "c128"])
        terms = [f"{p}[k-{back}]" for p in orders for back in range(orders[p])]
        terms += [f"{member.name}[k+1]" for member in members]

        def expression(depth, dtype=dtype, terms=terms):
            if not depth:
                return f"{dtype}({rng.choice([*terms, *terms, 'X', 'W', 'k', '2'])})"
            inner = f"({expression(depth - 1)} {rng.choice('+-*')} {expression(depth - 1)})"
            return f"conj{inner}" if rng.random() < 0.1 else inner

        step = expression(2) + "".join(f" + {dtype}({each.name}[k])" for each in members[-1:])
        if dtype == "c128":
            step = f"complex(fmod(real({step}), 5), fmod(imag({step}) + 1, 3))"
        else:
            step = f"fmod({step}, 11)"
        tested = rng.choice([*terms, f"{name}[k+1]", "W"])
        until = rng.choice(["", "", "", f"abs({tested}) > 3.5", f"i64({tested}) == 1"])
        firsts = [f"{dtype}({rng.choice(['X', '1', '-X'])})" for _ in range(order)]
        members.append(Member(name, firsts, step, until.replace("abs(", "abs(c128(0) + ")))
    return members


class Terms(list):
    def __getitem__(self, k):
        return super().__getitem__(k) if k >= 0 else 0


def model(members, x, w):
    """The terms of each member, and the steps that it has taken on the way to each."""
    names = {**FUNCTIONS, "X": x}
    terms = {each.name: Terms([eval(each.firsts[0], names)]) for each in members}
    names |= terms
    stop = len(w)
    for k, weight in enumerate(w):
        names |= {"k": k, "W": weight}
        for each in members:
            terms[each.name].append(eval([*each.firsts[k + 1 :], each.step][0], names))
        tests = [each.until for each in members if each.until and k + 1 >= len(each.firsts)]
        if k < stop and any(eval(test, names) for test in tests):
            stop = k
        for its in terms.values() if k >= stop else ():
            its[-1] = its[k]
    taken = [max(min(n, stop) + 1 - len(members[0].firsts), 0) for n in range(len(w) + 1)]
    return np.array([terms[members[-1].name], taken, terms["p"]])


HEAD = "(x, n: i64, w[]; most: u32)"
EACH = "i in range(len(x))"
# The outputs' axes, how each result is written, the degree, the element's x, and any indices.
WAYS = {
    "even": ("", "{}", "most", "x", []),
    "own": ("", "{}", "n", "x", []),
    "folded": ("[i]", "sum({} for j)", "n[j]", "x[j]", [EACH, "j in range(i, i + 1)"]),
    "along": ("[i, k]", "{}", "k + 1", "x[i]", []),
    "behind": ("[i, k]", "{}", "k - 2", "x[i]", []),
    "picked": ("[i]", "{}", "n[i]", "x[i]", ["k in range(len(w))"]),
}


def spec(name, members, way):
    axes, result, degree, x, entries = WAYS[way]
    for each in members:
        entries = entries + [f"{each.name}[{n}] = {first}" for n, first in enumerate(each.firsts)]
        entries.append(f"{each.name}[k+1] = {each.step}{each.until and ' until '}{each.until}")
    where = ", ".join(entries).replace("X", x).replace("W", "w[k]")
    terms = f"{members[-1].name}[{degree}]", f"steps(p[{degree}])", f"p[{degree}]"
    results = ", ".join(map(result.format, terms))
    outputs = ", ".join(f"{output}{axes}: c128" for output in "abc")
    return f"op {name}{HEAD} -> ({outputs}) for i64 = ({results}) where {where}\n"


def picked(wanted, way, n, most):
    if way == "along":
        return wanted[:, :, 1:]
    if way == "behind":
        return np.pad(wanted, [(0, 0), (0, 0), (2, 0)])[:, :, :LENGTH]
    return wanted[:, np.arange(ELEMENTS), most if way == "even" else n]


@pytest.fixture(scope="module", params=range(SEEDS))
def families(request, library):
    rng = random.Random(request.param)
    found = [random_family(rng) for _ in range(FAMILIES)]
    specs = [spec(f"{way}{n}", each, way) for n, each in enumerate(found) for way in WAYS]
    return found, batch.build("".join(specs))


@pytest.mark.parametrize("way", WAYS)
def test_families_agree_with_the_model(families, way):
    (found, built), rng = families, np.random.default_rng(1)
    x, w = rng.integers(-4, 5, ELEMENTS), rng.integers(-4, 5, LENGTH)
    n = rng.integers(0, LENGTH + 1, ELEMENTS)
    cpu = Context.open(built, "cpu")
    for number, members in enumerate(found):
        wanted = np.stack([model(members, int(each), w.tolist()) for each in x], axis=1)
        for most in range(LENGTH + 1) if way == "even" else [0]:
            its = picked(wanted, way, n, most)
            got = np.empty(its.shape, complex)
            cpu.call(Op.generated(built, "my", f"{way}{number}"), list(got), [x, n, w], [most])
            assert (got == its).all(), spec("f", members, way)
    cpu.close()
