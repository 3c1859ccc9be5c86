"""Which sums are attention, and that the ways to write one agree with the model, gradients too."""

import re
from pathlib import Path

import pytest
from fuzz import batch
from fuzz.device import Device
from fuzz.syntax import by_name

WAYS = Path(__file__).with_name("fuzz").joinpath("named", "attention.ops").read_text()
FOR_GRADIENTS = Path(__file__).with_name("fuzz").joinpath("named", "attention_grad.ops").read_text()
SCORE = "sum(q[i, c] * k[j, c] for c)"
WEIGHT = f"softmax({SCORE} for j)"


def steps(command, spec):
    status, text, messages = command(spec, "--explain")
    assert (status, messages) == (0, "")
    ops = re.split(r"^(?=\w)", text, flags=re.MULTILINE)[1:]
    return {op.partition("(")[0]: re.findall(r"^ *- (\w+)", op, re.MULTILINE) for op in ops}


def test_each_way_is_fused(command):
    found = steps(command, WAYS)
    assert [name for name, its in found.items() if "attention" not in its] == []
    several = {name for name, its in found.items() if len(its) > 1}
    assert several == {"projected", "layer", "twice", "placed", "stacked"}
    assert found["stacked"] == ["attention", "attention"]


@pytest.mark.parametrize(
    "term",
    [
        f"T({WEIGHT}) * v[j, d]",
        f"{WEIGHT} * v[j, d] * v[i, j]",
        f"{WEIGHT} + v[j, d]",
        f"softmax({SCORE} for i) * v[j, d]",
        "softmax(q[i, j] + k[j, 0] for j) * v[j, d]",
        f"softmax({SCORE} + sum(q[i, e] * v[j, e] for e) for j) * v[j, d]",
    ],
)
def test_sums_that_are_no_attention(command, term):
    spec = f"op f(q, k, v) -> o[i, d] for bf16 = sum({term} for j)"
    assert "attention" not in steps(command, spec)["f"]


def test_a_graphs_attention_goes_along_its_edges(command):
    spec = """op f(q, k, v, ptr: i64, col: i64) -> o[i, d] for f32
        = sum(softmax(sum(q[i, c] * k[col[j], c] for c) for j) * v[col[j], d] for j)
        where j in range(ptr[i], ptr[i + 1])"""
    assert set(steps(command, spec)["f"]) == {"uneven"}


@pytest.fixture(scope="module")
def built(library):
    return batch.build(WAYS)


def test_each_way_agrees_with_the_model(built, device):
    names = list(by_name(WAYS)) if device.name in ("cpu", "cuda") else ["window", "ragged"]
    calls = 12 if device.name == "cpu" else 2
    reports, tally = batch.check(WAYS, built, device, calls, names=names, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= calls * len(names) * 0.7
    assert not device.runs or tally["exact"] + tally["bounded"] > 2 * tally["unsure"]


def test_a_gpus_planners_take_each_way(built, library):
    reports, tally = batch.check(WAYS, built, Device(library, "plans"), 8, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= 8 * tally["ops"] * 0.7


# Each takes seconds to build, so these are the ways that differ for a gradient.
DERIVED = ["grouped", "itself", "ragged", "by_hand", "projected", "stacked"]
GRADIENTS = "".join(
    statement.replace("f32", "f64") + f"\nop d_{name} = grad({name})\n"
    for text, names in ((WAYS, DERIVED), (FOR_GRADIENTS, by_name(FOR_GRADIENTS)))
    for statement, name in re.findall(r"^(op (\w+).*\n(?: .*\n)*)", text, re.MULTILINE)
    if name in names
)


@pytest.fixture(scope="module")
def derived(library):
    return batch.build(GRADIENTS, optimised=False)


def test_gradients_go_in_rounds_unless_a_mark_changes_the_softmax(command):
    text = command(GRADIENTS, "--explain")[1]
    ops = re.findall(r"^d_(\w+)(.*\n(?: .*\n)*)", text, re.MULTILINE)
    assert {name for name, its in ops if "in rounds" not in its} == {"frozen", "leaky", "dropped"}


@pytest.mark.parametrize("round_bytes", [1, 3000, 1 << 25])
def test_gradients_agree_with_differences(derived, library, monkeypatch, round_bytes):
    monkeypatch.setenv("OPKILN_ROUND_BYTES", str(round_bytes))
    names = re.findall(r"^op (d_\w+)", GRADIENTS, re.MULTILINE)
    reports, tally = batch.check(GRADIENTS, derived, Device(library, "cpu"), 2, round_bytes, names)
    assert not reports, "\n\n".join(reports)
    assert tally["slopes"] >= 3 * len(names)
