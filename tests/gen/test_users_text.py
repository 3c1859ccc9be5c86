"""What a spec's comments and its file's name hold stays text in every output."""

import random
import re

import pytest
from front_support import generated
from fuzz import batch

from opkiln import Op

DOC = [
    "ends */ INJECTED /* and opens",
    "*/*/ //* ??/",
    'quotes " and \' and \\" and \\n',
    "{{ 6 * 7 }} {% raise %} {# #} %s %n $NAME @loads",
    "#error INJECTED",
    "\u202e caf\xe9 \U0001f600",
    "spliced *\\",
    "/ INJECTED \\",
]
NOISE = "# */ INJECTED \\ \" ' {{ 6 * 7 }} \\"
SPEC = "".join(f"# {line}\n" for line in DOC) + (
    f"op f(x,  {NOISE}\n    y; s) for f32 = x  {NOISE}\n    + y * s\n"
    f"    require s != 7 ||  {NOISE}\n    s > 8\n"
)
BARE = "op f(x, y; s) for f32 = x + y * s require s != 7 || s > 8\n"


@pytest.fixture(scope="module")
def built(library):
    """It compiles as C11 and its header as C++17, with trigraphs and warnings as errors."""
    return batch.build(SPEC, name="a *\\ \"'{{ 6 * 7 }} ??.ops")


def test_the_descriptor_holds_the_comment_as_written(built):
    op = Op.generated(built, "my", "f")
    assert op.signature == "f(x, y; s) for f32"
    lines = op.doc.split("\n")
    # A character that would reorder the text on a screen is the one thing replaced.
    assert lines[5].endswith(" caf\xe9 \U0001f600") and "\u202e" not in lines[5]
    assert lines[:5] + lines[6:] == DOC[:5] + DOC[6:]


def test_the_op_runs_as_it_would_with_no_comments(built, device):
    reports, tally = batch.check(BARE, built, device, calls=1)
    assert (reports, tally["calls"]) == ([], 1)


@pytest.fixture(scope="module")
def called_out(library):
    spec = "op f(out) for f32 = 2 * out\nop g(x; out) for f32 = x - out\n"
    return spec, batch.build(spec)


def test_an_input_or_a_scalar_may_be_called_out(called_out, device):
    reports, tally = batch.check(*called_out, device, calls=1)
    assert (reports, tally["calls"]) == ([], 2)


def code_of(text):
    """What is left of C once lines are spliced, and comments and the doc string are gone."""
    text = text.replace("??/", "\\").replace("\\\n", "")
    token = r'/\*.*?\*/|\.doc = "(?:\\.|[^"\\\n])*"|("(?:\\.|[^"\\\n])*")'
    return re.sub(token, lambda match: match[1] or "", text, flags=re.S)


def test_no_comment_changes_the_code():
    rng = random.Random(1)
    pieces = [*"*/\\\"'?{}%# \t\f\v\x1b\x85\u202e", "*/", "/*", "??/", "{{", "\n#", "x"]
    comments = ["#" + "".join(rng.choices(pieces, k=rng.randint(1, 12))) for _ in range(200)]
    plain = [BARE.replace("f(", f"f{i}(") for i in range(len(comments))]
    wanted = generated("".join(plain))
    got = generated(
        "".join(f"{comment}\n{op}" for comment, op in zip(comments, plain, strict=True))
    )
    for name in wanted:
        assert code_of(got[name]) == code_of(wanted[name])


def test_the_header_shows_the_comment():
    joined = '\u0645\u06cc\u200c\u0631\u0648\u062f {{ 6 * 7 }} {% raise %} "quoted"'
    assert f"/* {joined}\n" in generated(f"# {joined}\n{BARE}")["my.h"]
