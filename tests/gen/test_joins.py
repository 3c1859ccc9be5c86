"""Which reducing ops get the extra code for long rows and for all pairs."""

from pathlib import Path

import pytest
from front_support import ops

from gen.back.nest import build_whole

SPECS = Path(__file__).parents[2] / "specs"
CATALOGUE = "\n".join((SPECS / name).read_text() for name in ("arithmetic.ops", "reduce.ops"))


def code(body, head):
    op = ops(f"op {head} for f32 = {body}", CATALOGUE)["f"]
    (form,) = op.forms
    return build_whole(op, form).code


@pytest.mark.parametrize(
    ("body", "joins"),
    [
        ("softmax(x * y)", True),
        ("logsumexp(x) + sum(y)", True),
        ("layer_norm(x, y, y; 1)", True),
        ("sum(y * exp2(x - amax(x)) * x)", True),
        ("sum((x - mean(x)) * (y - mean(y)))", True),
        ("sum(x * y)", False),
        ("sum(exp(x - amax(y)))", False),
        ("sum(y * exp(x - amax(x) / 2))", False),
        ("sum(square(x - amin(x)))", False),
        ("sum(abs(x - mean(x)))", False),
        ("sum(square(x - mean(x))) + amax(x - mean(x))", False),
    ],
)
def test_which_stages_join(body, joins):
    twin = code(body, "f(x, y)").joined
    assert bool(twin) == joins
    assert not twin or ("move" in twin.parts and not twin.on_cpu)


@pytest.mark.parametrize(
    ("body", "adds"),
    [("sum(x * y) + sum(x)", True), ("sum(x + y)", False), ("sum(x * y) * amax(x)", False)],
)
def test_sums_of_products_can_be_added_to(body, adds):
    assert ("adds" in code(body, "f(x, y)").parts) == adds
