"""How ops are cut into parts, and parts into loops."""

import pytest
from front_support import error, ops

from gen.back.code import Family, Flag
from gen.back.nest import build_whole


def code(body, head="f(x)"):
    op = ops(f"op {head} for f32 = {body}")["f"]
    (form,) = op.forms
    return build_whole(op, form).code


@pytest.mark.parametrize(
    ("head", "body", "family"),
    [
        ("f(x)", "x + 1", Family.MAP),
        ("f(x)", "x / sum(x)", Family.ROWS),
        ("f(a[], b[])", "matmul(a, b) + 1", Family.PRODUCT),
    ],
)
def test_the_family(head, body, family):
    assert code(body, head).steps[-1].family is family


def test_reducers_of_one_depth_share_a_stage():
    assert list(code("sum(x * x) / amax(x) + sum(x)").parts) == ["terms0", "map"]


def test_what_totals_alone_decide_is_worked_out_once_a_row():
    parts = code("x - log(sum(exp(x - amax(x))))").parts
    assert list(parts) == ["terms0", "terms1", "row1", "map"]
    with_log = [name for name, part in parts.items() if any(v.name == "log" for v in part.values)]
    assert with_log == ["row1"]


@pytest.mark.parametrize(
    ("body", "per_row"),
    [("sum(x) / count", True), ("sum(x) + index(0)", False), ("x / sum(x)", False)],
)
def test_the_shape_of_the_output(body, per_row):
    assert (Flag.PER_ROW in code(body).flags) == per_row


def test_the_limit_of_values_for_a_row():
    sums = [f"sum(x + {n})" for n in range(129)]
    assert len(code(" + ".join(sums[:128])).steps[-1].row_slots) == 128
    assert "more than 128 values for each row" in error("op f(x) for f32 = " + " + ".join(sums))


def test_what_only_the_scaled_step_reads_is_kept():
    """The plain step reads 2 * cos(x); the scaled one has the 2 in a weight, and reads cos(x)."""
    step = "2 * p[k] * cos(x) + k * sin(x) * p[k] - k * p[k-1]"
    body = f"p[n] where p[0] = 1, p[1] = x, p[k+1] = {step}"
    (run,) = code(body, "f(x; n: u32)").parts["map"].runs
    read = {arg for value in run.scaled.by_lane for arg in value.args if arg in run.before}
    assert {value.name for value in read} == {"cos", "sin"}
    assert read <= set(run.kept)


@pytest.mark.parametrize(("count", "prepared"), [(3, 3), (30, 0)])
def test_only_the_host_prepares_a_divisor(count, prepared):
    quotients = " + ".join(f"i64(x) / (n + {k})" for k in range(1, count + 1))
    its = code(f"C({quotients})", "f(x; n: i64)")
    values = its.parts["map"].values
    assert sum(value.name == "div_by" for value in values) == prepared
    assert all(value in its.uniforms.words for value in values if "divisor" in value.name)
