"""How reducing ops are cut into parts."""

import pytest
from front_support import error, ops

from gen.back.code import compile_op


def code(body):
    (only,) = compile_op(ops(f"op f(x) for f32 = {body}")["f"], "my").codes.values()
    return only


def test_reducers_of_one_depth_share_a_stage():
    assert code("sum(x * x) / amax(x) + sum(x)").parts == ("terms0", "map")


def test_what_totals_alone_decide_is_worked_out_once_a_row():
    made = code("x - log(sum(exp(x - amax(x))))")
    assert made.parts == ("terms0", "terms1", "row1", "map")
    assert "log" not in "".join(made.text).split("_map")[1]


@pytest.mark.parametrize(
    ("body", "per_row"),
    [("sum(x) / count", True), ("sum(x) + index(0)", False), ("x / sum(x)", False)],
)
def test_the_shape_of_the_output(body, per_row):
    assert ("OKL_CODE_PER_ROW" in dict(code(body).fields).get("flags", "")) == per_row


def test_the_limit_of_values_for_a_row():
    sums = [f"sum(x + {n})" for n in range(129)]
    assert dict(code(" + ".join(sums[:128])).fields)["row_slot_count"] == "128"
    assert "more than 128 values for each row" in error("op f(x) for f32 = " + " + ".join(sums))
