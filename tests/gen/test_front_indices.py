"""What the generator says about named indices, `const` and unpacking."""

import re

import pytest
from damage import WITH_INDICES
from front_support import error, errors, generated, graph

CATALOGUE = """
op mean(x) for float = sum(x) / count
op softmax(x) for float = e / sum(e) where e = exp(x - amax(x))
op both(x, y) -> (plus, times) for float = (x + y, x * y)
op here(t[]) for float = t[index(0)]
"""
Y = "op f(x, at: i64; n: i64) -> y[i] for f32 = "
F = "op f(x) for f32 = "

# @ marks where the caret belongs.
CASES = [
    # Free indices
    (Y + "x[i, @j]", "fold it, as in sum(... for j)"),
    ("op f(x) -> y[] for f32 += x[@i]", "as in sum(... for i)"),
    (Y + "x[i, k] where k = @j", "as in sum(... for j)"),
    (Y + "x[i, @j] * sum(x[i, j] for j)", "'j', which the output 'y' does not name; fold it"),
    (Y + "softmax(x[i, @j] for j)", "or add it to that output's brackets"),
    ("op f(x) -> (y[i], z[@j]) for f32 = (x[i, j], x[j, j])", "the output 'y' does not name"),
    ("op f(x) -> y[i] for f32 += x[i, @j] where j in range(3)", "as in sum(... for j)"),
    ("op f(x[]) for f32 = x[@j] where j in range(3)", "depends on the index 'j'; fold it"),
    # Ranges
    (Y + "sum(x[i + @j] for j)", "'j' has no range, as it stands alone in no subscript; write"),
    ("op f(x) -> y[@i + 1] for f32 = 1", "write 'i in range(n)'"),
    (F + "sum(x for @j)", "write 'j in range(n)'"),
    (Y + "x[i] where i in @range(at[0])", "scalars and metadata alone"),
    (Y + "x[i] where i in @range(at)", "mask with '?:'"),
    ("op f(x) -> y[i, j] for f32 = x[i, j] where j in @range(i)", "scalars and metadata alone"),
    (Y + "x[i] where i in @range(1, n)", "starts at 0; write range(n)"),
    (Y + "sum(x[j] for j in range(2)) + sum(x[j] for j in @range(3))", "another name"),
    (Y + "sum(x[j] for j in range(2)) where j in @range(n)", "'j' already has a range"),
    (Y + "sum(x[j] for j in @range(j))", "in terms of itself"),
    (Y + "@sum(x[j, k] for j in range(k), k)", "depends on 'k', so list that first"),
    (Y + "sum(x[j] for j in @x)", "expected range(n) or range(lo, hi)"),
    (Y + "sum(x[j] for j in @range(0, n, 2))", "write it in the subscript, as in 2 * j"),
    (Y + "sum(x[j] for j in @range(x[0]))", "must be an integer, not f32; convert it"),
    (Y + "x[@range(3)]", "as in sum(x[j] for j in range(n))"),
    (F + "sum(x[j] for j in @range(argmax(x)))", "needs a 'for' of its own"),
    (Y + "p[3] where p[0] = 1, p[k+1] = sum(x[j] for j in @range(k))", "a recurrence's step"),
    # Folds
    (Y + "@exp(x[i, j] for j)", "put the 'for' in a call that reduces"),
    (Y + "(x[i, j] @for j)", "as in sum(x[j] for j)"),
    (Y + "sum(x[i, j]) @for j", "it belongs in a call that reduces"),
    (Y + "@max(x[i, j] for j)", "write amax(... for j)"),
    (Y + "@count(x[i, j] for j)", "write sum(i64(1) for j)"),
    (Y + "mean(x[i] for i, at@[i])", "go after the last argument"),
    (Y + "sum(x[i, @:])", "name an index, as in sum(x[i, j] for j)"),
    (Y + "sum(x[i]@[j] for j)", "x[i, j]"),
    (Y + "sum(@v[j] for j) where v = x[j]", "use it with no subscripts"),
    (Y + "v[i] where @v[i] = 2 * x[i]", "write v = ..., and use v"),
    (Y + "sum(x[i, j] for j, @j)", "names an index twice"),
    (Y + "sum(x[n] for @n)", "already a parameter of this op; give the index a new name"),
    (Y + "x[i] require @sum(x[j] for j) > 0", "cannot depend on a reducer"),
    # An op with named outputs has no frame
    (Y + "x[i]\nop g(x) for f32 = @f(x, 0, 0)", "an op that takes its indices as arguments"),
    (Y + "@sum(x[i])", "give it one, as in sum(x[j] for j)"),
    (Y + "@mean(x[i])", "give it one, as in sum(x[j] for j)"),
    (Y + "sum(x[i, j] for j) / @count", "as in sum(x[j] / count for j)"),
    (Y + "x[@index(0)]", "use its indices"),
    (Y + "@here(x)", "use its indices"),
    (Y + "@matmul(x, x)", "sum(a[i, k] * b[k, j] for k)"),
    # Outputs
    ("op f(x) -> (y[i], @z) for f32 = (x[i], 1)", "write z[]"),
    ("op f(x) -> @y[i], z[i] for f32 = (x[i], 1)", "as in (a[i], b[i])"),
    ("op f(x) -> @[i] for f32 = x[i]", "as in out[i]"),
    ("op f(x) -> @f32[i] for f32 = x[i]", "out[i]: f32"),
    ("op f(x) -> @y: f32[i] for f32 = x[i]", "write y[i]: f32"),
    ("op f(x[@i]) -> y[i] for f32 = x[i]", "an input names no axes"),
    ("op f(x) -> y[i] for f32 = 0\nop @f(x) -> y[i] for f64 += 0", "every definition of 'f'"),
    ("op f(x) -> y[@x[i]] for f32 += 1", "must be an integer, not f32; convert it"),
    (Y + "@y[i] + x[i]", "cannot be read"),
    ("op f(x) for f32 @+= x", "as in '-> out[i]'"),
    ("op f(x) -> y[i] for f32 @*= x[i]", "'=', '+=', 'max=' or 'min='"),
    ("op f(x) -> y[i]: bool for f32 @+= x[i]", "'max=' sets it"),
    ("op f(x) -> y[i] for c64 @max= x[i]", "takes real numbers"),
    (Y + "x[i]\nop @f(x, at: i64; n: i64) -> y[i, j] for f64 = 0", "the same parameters, outputs"),
    # Unpacking
    (F + "a where (@a, b) = exp(x)", "unpacks 2 values, but is given 1"),
    (F + "a where (@a, b, c) = both(x, x)", "unpacks 3 values, but is given 2"),
    (F + "a where @a, b = both(x, x)", "(a, b) = ..."),
    (F + "a where (a, @a) = both(x, x)", "already defined"),
    (F + "a where (a, b) = both(x, @a)", "in terms of itself"),
    (F + "x @+ both(x, x)", "as in 'where (a, b) = ...'"),
    # Constants
    ("const N = @N + 1", "itself"),
    ("const N = 1\nconst @N = 2", "already defined at app.ops:1:7"),
    ("const N = @x\n" + F + "x * N", "unknown name 'x'"),
    ("const N = @(1, 2)", "one value"),
    ("const @pi = 3", "give the constant another"),
    ("const N = @index(0)", "define this as an op"),
    ("const N = 3\n" + F + "@N(x)", "a value, not a function"),
    ("const WIDTH = 3\n" + F + "x * @WIDHT", "did you mean 'WIDTH'?"),
    ("const HALF = 0.5\nop f(x) for i32 = x @* HALF", "0.5 does not fit i32"),
]


@pytest.mark.parametrize(("spec", "words"), CASES)
def test_message(spec, words):
    lines = spec[: spec.index("@")].split("\n")
    message = error(spec.replace("@", ""), CATALOGUE)
    assert message.startswith(f"app.ops:{len(lines)}:{len(lines[-1]) + 1}: error: ")
    assert words in message


def test_each_faulty_index_gets_a_message():
    spec = Y + "x[j] + sum(x[i + a] + x[b + 1] for a, b) where j in range(3)"
    assert sorted(message.split("'")[1] for message in errors(spec)) == ["a", "b", "j"]


@pytest.mark.parametrize("spec", WITH_INDICES)
def test_the_specs_that_are_damaged_start_out_right(spec):
    assert generated(spec).keys() == {"my.c", "my.h"}


# Each spec means the same as the plain one beside it.
ALIKE = [
    ("const N = 3\n" + F + "x * N", F + "x * 3"),
    (F + "x * B\nconst B = A / 3\nconst A = 1", F + "x * (1 / 3)"),
    ("const N = 3\nop f(x) for i8 = x * N", "op f(x) for i8 = x * 3"),
    ("const ROOT = sqrt(2)\nop f(x) for f64 = x * ROOT", "op f(x) for f64 = x * sqrt(2)"),
    ("const x = 3\nconst a = 4\n" + F + "x * a where a = 5", F + "x * 5"),
    ("  " + F + "x * N\n  const N = 3", F + "x * 3"),
    ("const f = 3\n" + F + "x * f", F + "x * 3"),
    ("op f(const) for f32 = range where range = const", F + "x"),
    (F + "a - b where (a, b) = both(x, 2)", F + "(x + 2) - x * 2"),
    (F + "b where (a, b) = both(c, 2), (c, d) = (x, 1)", F + "x * 2"),
]


@pytest.mark.parametrize(("spec", "plain"), ALIKE)
def test_constants_and_unpacked_values_are_what_they_name(spec, plain):
    assert graph(spec, CATALOGUE) == graph(plain)


def test_an_apps_constant_is_not_seen_by_the_catalogue():
    catalogue = "const N = 2\nop g(x) for f32 = x * N"
    assert graph("const N = 3\n" + F + "g(x) + N", catalogue) == graph(F + "x * 2 + 3")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("const N = 3\nop f(x) -> y[N] for f32 = x[0]", "2:14: warning: 'N' is a place here"),
        (
            "op f(x) -> y[bim] for f32 += 1 where e in range(len(x)), bin = i64(x[e])",
            "1:14: warning: 'bim' is a new index; did you mean 'bin'?",
        ),
    ],
)
def test_a_subscript_that_is_seldom_meant_is_warned_of(command, spec, words):
    status, _, messages = command(spec, "--explain")
    assert status == 0 and words in messages


def steps(explanation):
    return re.findall(r"^ *- (.*)", explanation, re.MULTILINE)


# The steps of an op that has no others to choose from, and that needs no scratch memory.
ONE_PASS = [
    ("(x) -> y[j, i] for f32 = x[i, j]", "map over"),
    ("(x) -> y[i, j] for f32 = softmax(x[i, j] for j)", "rows over i, j, folding j, writes y"),
    ("(x) -> (y[i], s[]) for f32 = (x[i], sum(x[i] for i))", "rows over i, folding i, writes y, s"),
    ("(x) -> y[i] for f32 = x[i - 1] + x[i + 1]", "window over i, writes y"),
    (
        "(p: i64, x) -> y[i] for f32 = sum(x[j] for j in range(p[i], p[i + 1]))",
        "uneven over i, folding j, writes y",
    ),
    ("(x, at: i64) -> y[at[e]] for i32 max= x[e]", "scatter over e, writes y"),
]


@pytest.mark.parametrize(("spec", "step"), ONE_PASS)
def test_explain_names_the_family(command, spec, step):
    status, text, messages = command(f"op f{spec}", "--explain")
    assert (status, messages) == (0, "")
    (only,) = steps(text)
    assert only.startswith(step) and "Scratch: none." in text


CHAIN = "op f(a, b, c) -> y[i, l] for f32 = sum(sum(a[i, j] * b[j, k] for j) * c[k, l] for k)"


def test_two_chained_products_are_two_steps(command):
    _, text, _ = command(CHAIN, "--explain")
    _, unless_short = re.split(r"^    otherwise:$", text, flags=re.MULTILINE)
    assert {step.split(" ", 1)[1] for step in steps(unless_short)} == {
        "over i, k, folding j, writes scratch 1",
        "over i, l, folding k, writes y",
    }
    assert "Scratch: 1 is C[i, k]." in text


def test_a_pass_whose_fold_was_stored_is_a_map(command):
    spec = "op f(x) -> y[i, j] for f32 = softmax(sum(x[i, j, a] for a) for i)"
    _, text, _ = command(spec, "--explain")
    assert steps(text)[-1] == "map over i, j, writes y"
    assert text.count("C[i, j]") == 1


def test_outputs_with_too_many_tensors_for_one_step_get_one_each(command):
    sums = ", ".join(f"sum(n + w{n}[j, k] for j) + b{n}[k]" for n in "qkv")
    spec = f"""op f(x, g, b, wq, wk, wv, bq, bk, bv) -> (p[i, k], q[i, k], r[i, k]) for f32
        = ({sums}) where n = layer_norm(x[i, j], g[j], b[j], 0.5 for j)"""
    status, text, _ = command(spec, "--explain")
    assert status == 0
    assert {step.split("writes ")[1] for step in steps(text)[1:]} == {"p", "q", "r"}


def test_explain_tells_of_a_fold_that_a_frame_repeats(command):
    inner = "sum(a[index(0), j] * b[j, k] for j)"
    spec = f"op f(a[], b[], c[]) for f32 = sum({inner} * c[k, index(1)] for k)"
    assert "repeats a fold" in command(spec, "--explain")[1]


@pytest.mark.parametrize("spec", [CHAIN, "op f(x, at: i64) -> y[at[e]] for f32 += x[e]"])
def test_the_comment_above_a_wrapper_is_the_explanation(command, tmp_path, spec):
    _, text, _ = command(spec, "--explain")
    assert [path.name for path in tmp_path.iterdir()] == ["app.ops"]
    assert command(spec, "--prefix", "my") == (0, "", "")
    above = (tmp_path / "my.h").read_text().split("OKL_API okl_status my_f(")[0].split("/*")[-1]
    assert "Steps:" in text and re.sub(r"^ \*|\*/", "", above, flags=re.M).split() == text.split()


def test_explain_covers_ops_with_a_frame(command):
    _, text, _ = command(F + "x require x > 0\nop g(x) for f32 = x / sum(x)", "--explain")
    assert re.findall("Steps: .*", text) == [
        "Steps: a check that waits, then map. Scratch: none.",
        "Steps: rows. Scratch: none.",
    ]


def test_explain_reports_errors(command):
    status, text, messages = command(Y + "x[j]", "--explain")
    assert (status, text) == (1, "") and messages.startswith("app.ops:1:46: error: ")
