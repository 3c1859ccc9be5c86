"""The opkiln command on .npy files and in layouts, against NumPy."""

import json
import os
import re
import resource
import shlex
from pathlib import Path

import numpy as np
import pytest
from command_support import complaint, operands, output, own_folder, run  # noqa: F401


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def device(request):
    if run(f"eval neg 1 --device {request.param}").returncode == 3:
        pytest.skip(f"there is no {request.param} device")
    return f"--device {request.param}"


def saved(name, values, dtype=None):
    array = np.asarray(values, dtype)
    np.save(name, array)
    return array


def drawn(name, *shape, dtype="f4"):
    """Small whole numbers, whose sums are exact."""
    return saved(name, np.random.default_rng(ord(name[0])).integers(-9, 9, shape), dtype)


def result(line):
    output(f"eval {line} --save out.npy")
    return np.load("out.npy")


def assert_same(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f2", "f4", ">f8", "c8"])
def test_a_file_chooses_the_dtype_and_typed_values_follow(dtype):
    x = saved("x.npy", np.arange(6).reshape(3, 2).T, dtype)
    assert_same(result("add 1,2,3 x.npy"), x + np.array([1, 2, 3], x.dtype))


@pytest.mark.parametrize("shape", [(), (0, 3), (1,)])
def test_files_with_few_elements(shape):
    x = drawn("x.npy", *shape)
    assert_same(result("neg x.npy"), -x)
    assert operands("neg x.npy") == f"f32 {list(shape)}; f32 {list(shape)}"


def test_outputs_start_from_files_and_may_replace_them(device):
    x, table = drawn("x.npy", 5, 3), drawn("table.npy", 4, 3)
    row = saved("row.npy", [3, 0, 3, 1, 3], "i4")
    np.add.at(table, row, x)
    printed = output(f"eval index_add x.npy row.npy --into table.npy --save table.npy {device}")
    assert printed == "table: f32 [4, 3] in table.npy\n"
    assert_same(np.load("table.npy"), table)


def test_paths_stay_text():
    x = drawn("-a, 'b' %s.npy", 4, dtype="f8")
    paths = ["sin, of x.npy", "cos\n%n.npy"]
    output(f"eval --save={shlex.quote(','.join(paths))} -- sincos \"-a, 'b' %s.npy\"")
    for path, wanted in zip(paths, (np.sin(x), np.cos(x)), strict=True):
        np.testing.assert_allclose(np.load(path), wanted, rtol=1e-14)


def test_dtype_converts_files():
    x = saved("x.npy", [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-40])
    assert_same(result("copy x.npy --dtype f32"), x.astype("f4"))
    assert_same(result("copy x.npy --dtype bf16 --widen"), np.float32([1, 1 + 2**-6, 1 + 2**-7]))
    i = saved("i.npy", [2, 0])
    assert_same(result("copy i.npy --dtype u8"), i.astype("u1"))
    assert_same(result("copy i.npy --dtype f16"), i.astype("f2"))
    assert_same(result("take x.npy i.npy --i32 i"), x[i])


def test_only_large_results_from_files_are_shortened():
    x = saved("x.npy", np.arange(1001))
    assert output("eval neg x.npy") == f"{-x}\n"
    assert json.loads(output("eval neg " + ",".join(map(str, x)))) == list(-x)
    saved("x.npy", np.empty((10**6, 0)))
    assert output("eval neg x.npy") == "[]\n"
    x = saved("x.npy", np.arange(1000))
    assert json.loads(output("eval neg x.npy")) == list(-x)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("eval neg none.npy", 2, "'none.npy': No such file"),
        ("eval neg cut.npy", 2, "truncated"),
        ("bench neg cut.npy", 2, "truncated"),
        ("eval neg pickled.npy", 2, "pickled"),
        ("eval x.npy", 2, "an op or a spec file is needed"),
        ("eval add x.npy i.npy", 2, "'b' cannot be i64, as in 'i.npy'"),
        ("eval exp i.npy", 2, "with --dtype, files are converted"),
        ("eval neg x.npy --dtype i32", 2, "'x.npy' holds f32, which is not converted to i32"),
        ("eval neg i.npy --dtype i8", 2, "'i.npy' has a value that i8 cannot hold"),
        ("eval leaky_relu 1 x.npy", 2, "'x.npy' is not a number"),
        ("eval neg 1 --save x.ops", 2, "does not end in .npy"),
        ("eval sincos 1 --save x.npy", 2, "--save lists 1, but sincos has 2"),
        ("eval sincos 1 --save x.npy,x.npy", 2, "twice"),
        ("eval sincos 1 --save new.npy,./new.npy", 2, "twice"),
        ("eval sincos 1 --save x.npy,none/c.npy", 1, "'none/c.npy': No such file"),
        ("eval sincos 1 --save x.npy,folder.npy", 1, "Is a directory"),
        ("eval neg 1 --dtype bf16 --save x.npy", 2, "bf16, which NumPy lacks"),
        ("eval neg 1 --widen", 2, "goes with --save"),
        ("eval take x.npy i.npy --save x.npy", 1, "i = 300"),
        ("bench add x.npy", 2, "a shape or a .npy file for each input"),
        ("bench neg 1,2,3", 2, "neither a shape"),
        ("bench neg 4 --inputs 4", 2, "not both"),
        ("bench leaky_relu 4 1 --scalars 1", 2, "not both"),
        ("bench take 400 i.npy --integers i=3", 2, "values of its file"),
        ("bench take 400 4 --integers i=3..2", 2, "neither a bound"),
        ("eval neg 1,2 --strides 1", 2, "as in x=1x4096"),
        ("eval neg 1,2 --strides y=1", 2, "unknown tensor 'y'"),
        ("eval neg 1,2 --strides x=1,x=1", 2, "twice"),
        ("eval neg 1,2 --strides x=1.5", 2, "'1.5' is not a whole number"),
        ("eval neg 1,2 --strides x=2x1", 2, "gives 'x' 2, but its shape is [2]"),
        ("eval neg 1,2 --strides x=0", 2, "their values differ"),
        ("eval neg [[1,2],[3,4]] --strides x=1x1", 2, "their values differ"),
        ("eval neg 1,2 --strides out=0", 2, "overlap itself"),
        ("eval add 1,2 1,2,3 --strides out=1", 2, "broadcast"),
        ("bench sum --shape 4x4 --strides out=0", 2, "overlap itself"),
        ("source neg --arch sm_90 --strides out=1x1", 2, "overlap itself"),
        ("bench neg --strides x=1x1 --transpose x", 2, "both --strides and --transpose"),
        ("bench neg --strides x=" + "9" * 18 + "x1", 2, "more than 2^62 bytes"),
        ("bench neg 3 --strides x=-" + "9" * 18, 2, "more than 2^62 bytes"),
        ("bench neg 2 --strides x=" + "9" * 17, 1, "does not fit"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(line, code, words):
    x = drawn("x.npy", 3)
    saved("i.npy", [0, 300, 0])
    saved("pickled.npy", [{}], object)
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    os.mkdir("folder.npy")
    before = sorted(os.listdir())
    assert words in complaint(line, code)
    assert sorted(os.listdir()) == before
    assert_same(np.load("x.npy"), x)


def test_a_failed_save_leaves_the_old_file():
    x = drawn("x.npy", 5000)
    assert "cannot save" in complaint(
        "eval neg x.npy --save x.npy",
        1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert_same(np.load("x.npy"), x)


@pytest.mark.parametrize(
    "layout",
    [
        "--strides a=-40x1x4,b=-3,out=1x-2x7",
        "--transpose a,out",
        "--channels-last a --strides out=-12x-4x-1",
    ],
)
def test_a_layout_changes_no_value(device, layout):
    a, b = drawn("a.npy", 2, 3, 4), drawn("b.npy", 4)
    assert_same(result(f"sub a.npy b.npy {layout} {device}"), a - b)


def test_inputs_that_repeat_and_outputs_that_are_kept(device):
    windows = saved("x.npy", np.lib.stride_tricks.sliding_window_view(np.arange(7.0), 3), "f4")
    assert_same(result(f"sum x.npy --strides x=1x1,out=-2 {device}"), windows.sum(1))
    line = f"eval bincount 2,2,2 --into 10,20,30 --strides x=0,counts=-5 {device}"
    assert output(line) == "[10, 20, 33]\n"


def test_source_follows_strides_and_files():
    line = "source add --arch sm_90 --shape 64x96"
    assert output(f"{line} --strides b=96x1") == output(line)
    assert output(f"{line} --strides b=1x64") == output(f"{line} --transpose b") != output(line)
    drawn("x.npy", 9, dtype="f2"), saved("i.npy", [1, 2], "i4")
    wanted = output("source take_or_zero --arch sm_90 --inputs 9,2 --dtype f16 --i32 i")
    assert output("source take_or_zero x.npy i.npy --arch sm_90") == wanted
    assert output("source take_or_zero --inputs x.npy,i.npy --arch sm_90") == wanted


@pytest.mark.parametrize("strides", [(1000, -2), (0, 1), (0, 0), (3, 3), (-2, 50)])
def test_bench_counts_the_memory_that_a_view_reaches(strides):
    text = output("bench neg 200x300 --dtype f64 --strides x={}x{}".format(*strides))
    assert f"f64 [200, 300], strides {list(strides)}\n" in text
    places = np.unique(np.add.outer(np.arange(200) * strides[0], np.arange(300) * strides[1]))
    micro, gbs = (float(re.search(rf"([\d.]+) {unit}", text)[1]) for unit in ("us", "GB"))
    assert gbs == pytest.approx(8e-3 * (200 * 300 + places.size) / micro, rel=0.002, abs=0.06)


def test_bench_runs_on_the_values_that_it_is_given(device):
    """take refuses an index that is out of range, and names it."""
    saved("i.npy", [[0, 1], [77, 2]], "i4")
    assert operands(f"take 78 i.npy {device}") == "f32 [2, 2]; f32 [78]; i32 [2, 2]"
    for layout in "", "--strides i=-1x5":
        assert "i = 77" in complaint(f"bench take 77 i.npy {layout} {device}", 2)
    assert "i = 5" in complaint(f"bench take 5 9 --integers i=5..5 --strides i=0 {device}", 2)
