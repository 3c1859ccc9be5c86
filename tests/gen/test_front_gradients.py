"""What the generator says about gradients, and the steps that it gives them."""

import re

import pytest
from front_support import error, errors, generated, graph, ops
from test_limits import chain, work

from gen.dtypes import F32, Kind
from gen.grad.slopes import FLAT, SLOPES
from gen.primitives import PRIMITIVES

F = "op f(x, n: i64; s) for f32 = x * s\n"
G = "\nop g = grad(@f)"
CLAUSE = "op f(x, w[]) for f32 = x * w[0]\n    grad "

# @ marks where the caret belongs.
CASES = [
    # The line itself
    ("op g = @f", "expected grad(...)"),
    (F + "op g = grad(@)", "the name of an op"),
    (F + "op g = grad(f@(x))", "grad takes names alone"),
    (F + "op g = grad(f) @for f32", "has the types of the one it derives"),
    (F + "op g(x) for f32 = @grad(x)", "an op of its own, as in 'op g = grad(f)'"),
    (F + "op g = grad(@ff)", "no op 'ff' to derive; did you mean 'f'?"),
    ("op g = grad(@lgamma)", "built in; derive an op that calls it"),
    ("op g = grad(@g)", "no op 'g' to derive"),
    ("op f(x) for f32 = g(x, 1)" + G, "'f' needs 'g', which needs it"),
    (F + "op g = grad(f)\nop h = grad(@g)", "is a gradient; derive an op that calls it"),
    (F + "op g = grad(f)\nop @g(x) for f64 = x", "a gradient has one definition"),
    # Inputs and outputs
    ("op f(x) for int = x" + G, "no float input"),
    ("op f(; s) for f32 = s" + G, "no float input"),
    ("op f(x) -> bool for f32 = x > 0" + G, "no float output"),
    ("op f(x) for complex = x" + G, "only floats are derived"),
    (F + "op g = grad(f, @y)", "'f' has no input 'y'; it has x, n"),
    (F + "op g = grad(f, @n)", "'n' is not a float"),
    (F + "op g = grad(f, @s)", "'s' is a scalar; make it a tensor"),
    (F + "op g = grad(f, x, @x)", "listed twice"),
    ("op f(x, d_x) for f32 = x * d_x" + G, "needs the name 'd_x'"),
    ("op f(a, b, c, d, e, h, i, j) for f32 = a" + G, "would have 17; list fewer inputs"),
    ("op f(x, y) -> o[i] for f32 = x[i]" + G, "no output of 'f' reads 'y'"),
    # What cannot be derived
    ("op f(x, at: i64) -> o[at[e]] for f32 max= x[e]" + G, "what the output held"),
    ("op f(x) for f32 = abs(exp(complex(x, x)))" + G, "1:23: its gradient would pass through a"),
    (
        "op f(x, c[]) for f32 = p[3] where p[0] = x, p[k+1] = p[k] * c[k]" + G,
        "1:61: a recurrence with a degree keeps no earlier states",
    ),
    (
        "op f(x) -> o[i] for f32 = sum(cumsum(x[j] for j) for j in range(i))" + G,
        "cannot hold one over a window",
    ),
    (
        "op f(x, n: i64) -> o[i] for f32 = sum(x[2 * j] for j in range(n[i]))" + G,
        "no axis bounds it",
    ),
    ("op f(a[], b[], c[]) for f32 = matmul(a, b) * c[0]" + G, "cannot need 'matmul'"),
    ("op f(a[], b[]) for f32 = matmul(a, b) + a[0, 0]" + G, "a factor of 'matmul'"),
    (
        "op f(x) -> (o[i], n[j]: i64) for f32 = (x[i] * C(len(n)), j)" + G,
        "the shape of an output that has no gradient",
    ),
    ("op f(x) for f32 = x grad x = sum(d_out)" + G, "may reduce only what its op does"),
    # Clauses
    (CLAUSE + "@d_x = d_out", "did you mean 'x'?"),
    (CLAUSE + "x = 1, @x = 2", "already has a 'grad' clause"),
    (CLAUSE + "x = 1, @grad w[0] = 2", "write 'grad' once"),
    (CLAUSE + "@w = d_out", "give the place of each term, as in w[i] = ..."),
    ("op f(x) -> y[i] for f32 = round(x[i]) grad @x = d_y", "as in x[i] = ..."),
    (CLAUSE + "x = @d_out[0]", "use it with no subscripts"),
    (CLAUSE + "x = @d_y", "unknown name 'd_y'"),
    (CLAUSE + "@x = w[k] where k in range(2)", "depends on the index 'k'; fold it"),
    (CLAUSE + "@x = out", "cannot be read"),
    (CLAUSE + "@1 = 2", "the name of an input"),
    ("op f(x) for f32 = x * @d_out grad x = 1", "has a value only in a 'grad' clause"),
    ("op f(x) for f32 = y where y = x, @grad x = 1", "with no comma between them"),
    ("op f(x) for f32 = x\n@grad x = 1", "indent this line"),
    # Calls
    (F + "op g = grad(f)\nop h(x) for f32 = @g(x, 1, 2)", "takes 4 arguments, not 3"),
    (F + "op g = grad(f)\nop h(x) for f32 = @g(x, 1, x, x, 2)", "takes 4 arguments, not 5"),
    (
        "op f(x) for f32 = x[0]\nop g = grad(f)\nop h(x) for f32 = @g(x, 1)",
        "other ops cannot call its gradient",
    ),
    (
        "op f(x) for f32 = cumsum(x)\nop g = grad(f)\nop h(x) for f32 = @g(x, x)",
        "takes steps of its own",
    ),
]


@pytest.mark.parametrize(("spec", "words"), CASES)
def test_message(spec, words):
    lines = spec[: spec.index("@")].split("\n")
    message = error(spec.replace("@", ""))
    assert message.startswith(f"app.ops:{len(lines)}:{len(lines[-1]) + 1}: error: ")
    assert words in message


def test_an_error_in_an_op_is_not_repeated_for_its_gradient():
    for body in ("y", "x & 1", "x grad x = y", "x grad x = x & 1"):
        assert len(errors(f"op f(x) for f32 = {body}\nop g = grad(f)\nop h = grad(f)")) == 1


def names(params):
    return " ".join(param.name for param in params)


def test_the_parameters_of_a_gradient():
    spec = """op f(a, i: i64, b: f64; s) -> (y, top: bool, z: f32) for real = (a * s, i > 0, b)
        op all = grad(f)
        op some = grad(f, b, a)"""
    made = ops(spec)
    assert names(made["all"].outputs) == "d_a d_b" and names(made["some"].outputs) == "d_b d_a"
    assert (names(made["all"].inputs), names(made["all"].scalars)) == ("a i b d_y d_z", "s")
    assert [" ".join(map(str, form.dtypes)) for form in made["all"].forms] == [
        f"{t} f64 {t} i64 f64 {t} f32 {t}"
        for t in ("f8e4m3", "f8e5m2", "bf16", "f16", "f32", "f64")
    ]


def test_every_function_of_floats_has_a_slope():
    smooth = {n for n, p in PRIMITIVES.items() if Kind.FLOAT in p.kinds and p.gives.of(F32) is F32}
    assert smooth == SLOPES.keys() | FLAT


def test_a_gradient_takes_axes_even_with_no_reducer_left():
    assert ops("op f(x) for f32 = sum(x)\nop g = grad(f)")["g"].takes_axes


def test_a_gradient_may_come_first_or_wrap_the_catalogues_op():
    assert ops("op g = grad(f)\nop f(x) for f32 = x")["g"].forms
    assert names(ops("op f = grad(f)", "op f(x) for f32 = x")["f"].inputs) == "x d_out"


def test_marks_leave_an_op_as_it_was():
    marked = "op h(x) for f32 = 2 * x grad x = checked(d_out)\nop f(x) for f32 = h(detach(x) + x)"
    checked = "op checked(x) for f32 = x require x > 0"
    assert graph(marked, checked) == graph("op f(x) for f32 = 2 * (x + x)")
    assert not any(op.forms[0].requirements for op in ops(marked, checked).values())


def test_no_word_is_reserved():
    old = "op detach(x) for f32 = 2 * x\nop grad(grad) for f32 = detach(d_out) where d_out = grad\n"
    assert graph(old + "op f(x) for f32 = grad(x)") == graph("op f(x) for f32 = 2 * x")


# The families of its steps, where no size changes them.
STEPS = [
    ("(x, w) for f32 = x * w / sqrt(sum(x * x))", "rows"),
    ("(x, w) -> o[i, j] for f32 = x[i, j] * w[j] / sum(x[i, j] for j)", "rows"),
    ("(x, t: i64) -> o[i] for f32 = log(sum(exp(x[i, j]) for j)) - x[i, t[i]]", "rows"),
    ("(x, w) -> o[m, n] for bf16 = sum(x[m, k] * w[n, k] for k)", "product product"),
    ("(x, w) -> o[m, n] for bf16 = tanh(sum(x[m, k] * w[n, k] for k))", "product " * 3),
    ("(x) -> o[i] for f32 = x[i - 1] - 2 * x[i] + x[i + 1]", "window"),
    ("(x, at: i64) -> o[e, c] for f32 = x[at[e], c]", "map scatter"),
    ("(x, at: i64) -> o[at[e], c] for f32 += x[e, c]", "window"),
    ("(x) -> o[i] for f32 = cumsum(x[i] for i)", "scan window"),
    ("(x; n: u32) for f32 = p[n] where p[0] = x, p[k+1] = sin(p[k]) * x", "map"),
]


@pytest.mark.parametrize(("spec", "families"), STEPS)
def test_a_gradient_goes_through_the_usual_families(command, spec, families):
    status, text, messages = command(f"op f{spec}\nop g = grad(f)", "--explain")
    assert (status, messages) == (0, "")
    found = re.findall(r"(?:^ *- |Steps: )(\w+)", text[text.index("\ng(") :], re.MULTILINE)
    assert found == families.split()


def test_the_gradient_of_a_narrow_product_is_stored_narrow(command):
    spec = "op f(x, w) -> o[m, n] for f16 = tanh(sum(x[m, k] * w[n, k] for k))\nop g = grad(f)"
    assert "Scratch: 1 is f16[m, n]." in command(spec, "--explain")[1]


LONG = {
    "products": lambda n: chain("x", "sin(@) * x", n),
    "branches": lambda n: chain("x", "x > 1 ? sqrt(x) : cos(@)", n),
    "clauses": lambda n: chain("x", "h(@)", n) + "\nop h(x) for f32 = sin(x) grad x = d_out * x",
    "calls": lambda n: chain("x", "s(@, x)", n) + "\nop h(x) for f32 = sin(x)\nop s = grad(h)",
}


@pytest.mark.parametrize("name", LONG)
def test_deriving_takes_work_in_step_with_the_op(name):
    short, long = (work(generated, LONG[name](n) + "\nop g = grad(f)") for n in (100, 400))
    assert long < 4.6 * short
