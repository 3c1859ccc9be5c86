"""What `make gen` refuses in a loop's template, and the packing that it derives from one."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gen.loops.arguments import read_structs
from gen.loops.check import check_conditions, check_roles, check_vendors
from gen.loops.family import Family, Words
from gen.loops.source import Mistake, Source
from gen.render import render

ROOT = Path(__file__).resolve().parents[2]
ROLES = {"loads": "nd", "stores": "n"}


def source(text):
    return Source(Path("my.j2"), text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n@laods x$n;", "my.j2:2: error: no role is called @laods; did you mean loads?"),
        ("@loads $x;", "my.j2:1: error: @loads has no $x, only $n, $d"),
        ("@loads a;\n@ $d;\n@stores b;\n@ $d;", "my.j2:4: error: @stores has no $d, only $n"),
        ("@loads a$", "my.j2:1: error: @loads has no $, only $n, $d"),
        ("@loads a;\nb$n;", "my.j2:2: error: $n is on a line that has no @role"),
        ("a;\n@ b;", "my.j2:2: error: a bare @ must follow a role, and precede a blank"),
        ("    @loads a;", "my.j2:1: error: a role must start in column 0"),
    ],
)
def test_a_mistyped_role_or_placeholder_is_located(text, message):
    with pytest.raises(Mistake) as raised:
        check_roles(source(text), ROLES)
    assert str(raised.value) == message


@pytest.mark.parametrize("test", ["OKL_PTX >= 80", "defined(__AMDGCN__)", "__CUDA_ARCH__"])
def test_a_loop_may_not_ask_for_a_vendor(test):
    with pytest.raises(Mistake, match=r"my\.j2:2: .* asks who made the device"):
        check_vendors(source(f"\n#if {test}\n#endif"))


def test_a_condition_may_not_name_what_nothing_defines():
    check_conditions(Path("my.j2"), "#if OKL_V > OKL_N\n", "#define OKL_N 1\n", ["V"])
    with pytest.raises(Mistake, match=r"OKL_RAGED is not defined.*did you mean OKL_RAGGED"):
        check_conditions(Path("my.j2"), "#if 0\n#elif OKL_RAGED\n", "", ["RAGGED"])


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("f32 scale;", "cannot hold a f32"),
        ("u32 *to;", "expected fields"),
        ("u32 a; u32 b;", "expected fields"),
        ("#if OKL_WIDE", "expected fields"),
        ("#endif", "expected fields"),
    ],
)
def test_arguments_that_the_host_could_not_pack_are_refused(field, message):
    text = f"typedef struct {{\n    u32 count;\n    {field}\n}} okl_my_args;\n"
    with pytest.raises(Mistake, match=rf"my\.j2:3: .*{message}"):
        read_structs([source(text)])


def test_make_gen_writes_nothing_after_a_mistake(tmp_path):
    for folder in "gen", "templates", "runtime/families", "include":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs/one.ops").write_text("op twice(x) for f32 = 2 * x\n")
    loop = tmp_path / "runtime/families/rows/reduce.j2"
    lines = loop.read_text().split("\n")
    at = next(n for n, line in enumerate(lines) if line.startswith("@derived"))
    lines[at] = lines[at].replace("$g", "$k")
    loop.write_text("\n".join(lines))
    ran = subprocess.run(
        [sys.executable, "-m", "gen"], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 1
    assert f"rows/reduce.j2:{at + 1}: error: @derived has no $k" in ran.stderr
    assert not (tmp_path / "generated").exists()


STRUCTS = """\
#define OKL_STEPS (OKL_OPERANDS + 2)
typedef struct {
    u32 small; // then a gap
    i64 steps[OKL_STEPS];
    i32 last;
} okl_item;

typedef struct __align__(64) {
    u32 inner;
} okl_far;

typedef struct {
    u64 words[OKL_OPERANDS + OKL_UNIFORMS];
    // a line of comment
    u32 first, grid[2][OKL_OPERANDS];
    okl_item one, items[OKL_COUNT];
    okl_divisor by;
    okl_far far;
    i32 end;
} okl_my_args;
"""

# The kernel's view of the packed bytes, as a C compiler lays its structs out.
DEVICE = """\
#include <stdint.h>
#include <string.h>
typedef uint32_t u32; typedef int32_t i32; typedef uint64_t u64; typedef int64_t i64;
typedef struct { u32 value, magic, shift; } okl_divisor;
#define __align__(n) __attribute__((aligned(n)))
#define OKL_UNIFORMS 1
#define OKL_COUNT 3
%s
int is_whole(const void *packed, size_t bytes) {
    okl_my_args a;
    if (bytes != sizeof a) return 0;
    memcpy(&a, packed, sizeof a);
    return a.words[0] == ~0ull && a.first == 1 && a.grid[1][OKL_OPERANDS - 1] == 2 &&
           a.one.small == 3 && a.one.steps[OKL_OPERANDS + 1] == -4 && a.one.last == -5 &&
           a.items[1].last == -5 && !a.items[2].small && !a.items[2].last && a.by.value == 7 &&
           ((700 * (u64)a.by.magic >> 32) + 700) >> a.by.shift == 100 && a.far.inner == 8 &&
           a.end == -9;
}
"""

HOST = """\
#include "my.c"
const okl_family okl__my_family;
int is_whole(const void *packed, size_t bytes);
static size_t packed;
void okl__end_plan(okl_plan *plan, size_t bytes) { (void)plan, packed = bytes; }
int main(void) {
    static okl_plan plan = {.operands = N, .word_count = N + 1};
    plan.variant.options[OKL_OPTION_COUNT] = 3;
    memset(plan.launch.words, -1, sizeof plan.launch.words);
    const okl_item item = {.small = 3, .steps[N + 1] = -4, .last = -5}, items[] = {item, item};
    okl__pack_my(&plan, &(okl_my_args){.first = 1, .grid[1][N - 1] = 2, .one = item, .items = items,
                                       .items_count = 2, .by = 7, .far = {8}, .end = -9});
    return !is_whole(plan.launch.words, packed);
}
"""


@pytest.mark.parametrize("operands", [1, 2, 5])
def test_the_packing_matches_a_compilers_layout(tmp_path, operands):
    family = Family("my", ("loop",), (), Words(("COUNT",)), read_structs([source(STRUCTS)]))
    for kind in "hc":
        text = render(f"c/loops.{kind}.j2", family=family, common=Words(("V",), ("loads",)), ops=[])
        (tmp_path / f"my.{kind}").write_text(text)
    (tmp_path / "device.c").write_text(DEVICE % STRUCTS)
    (tmp_path / "host.c").write_text(HOST)
    includes = [f"-I{ROOT / name}" for name in ("include", "runtime", "generated/loops")]
    for command in (
        ["cc", "-c", f"-DOKL_OPERANDS={operands}", "device.c"],
        ["cc", f"-DN={operands}", *includes, "host.c", "device.o"],
        ["./a.out"],
    ):
        subprocess.run(command, cwd=tmp_path, check=True)
