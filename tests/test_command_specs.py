"""The opkiln command on spec files, and on ops with named indices."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from command_support import OPKILN, complaint, operands, output, own_folder  # noqa: F401

CLIP = "# Stays within the limit.\nop soft_clip(x; limit) for f64 = limit * tanh(x / limit)\n"
NAMED = """
op neg(x) for f32 = x + 100
op gram(x) -> out[i, j] for f32 = sum(x[k, i] * x[k, j] for k)
op blur(u, w) -> out[i, j] for f32 = sum(w[a, b] * u[i + a - r, j + b - r] for a, b)
    where r = shape(w, 0) / 2
op nearest(x, c) -> which[i]: i64 for f32 = argmin(sum(square(x[i, d] - c[j, d]) for d) for j)
op triples(x) -> out[i] for f32 = amax(abs(x[i] - x[j] * x[k]) for j, k)
op series(x, c[]) for f32 = amax(abs(x - c[k]) for k)
op blocks(x, w: u8, scales) -> y[m, n] for f32
    = sum(x[m, k] * scales[n, k / 8] * f32(w[n, k / 8, k % 8]) for k)
    require shape(w, 2) == 8 && shape(scales, 1) == shape(w, 1) && shape(x, 1) == 8 * shape(w, 1)
"""


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("one build for all")


@pytest.fixture
def specs(cache, monkeypatch):
    monkeypatch.setenv("OPKILN_CACHE_DIR", str(cache))
    Path("my.ops").write_text(CLIP)
    Path("named.ops").write_text(NAMED)


def assert_clips(line):
    assert json.loads(output(line)) == pytest.approx(2 * np.tanh([0.5, -1.5]), rel=1e-14)


def test_every_command_takes_a_spec_file(specs):
    assert_clips("eval my.ops soft_clip 1,-3 2")
    assert_clips("eval my.ops 1,-3 2")
    assert output("eval my.ops inf 2") == "2\n"
    assert output("eval my.ops add 1 2") == "3\n"
    assert output("ops my.ops").split(maxsplit=2)[2] == "Stays within the limit.\n"
    assert "for f64" in output("ops my.ops soft_clip")
    assert "my__soft_clip_f64" in output("source my.ops --arch sm_90")
    assert operands("my.ops 3x5 0.5") == "f64 [3, 5]; f64 [3, 5]; 0.5"
    assert output("precompile my.ops --arch sm_90 --dry-run").startswith("sm_90a: ")


def test_several_ops(specs):
    assert output("eval named.ops neg 1") == "101\n"
    listed = complaint("eval named.ops 1", 2).splitlines()[1].split()[2:]
    assert sorted(listed) == sorted(re.findall(r"^op (\w+)", NAMED, re.M))
    assert "did you mean 'nearest'" in complaint("bench named.ops naerest", 2)
    line = "precompile named.ops --arch sm_90 --dry-run --minimal"
    assert 0 < int(output(f"{line} gram").split()[1]) < int(output(line).split()[1])


def test_files_are_built_together_and_their_paths_stay_text():
    first, second = '-it\'s $(a) "file"\n%s.txt', "k; .ops"
    Path(first).write_text("op scaled(x) for f32 = K * x\n")
    Path(second).write_text("const K = 3\n")
    assert output(shlex.join(["eval", "--", first, second, "2"])) == "6\n"


def test_the_cache_keeps_counts_and_clears_builds():
    for value in 1, 2, 1:
        Path("my.ops").write_text(f"op f(x) for i32 = x + {value}\n")
        assert output("eval my.ops 10") == f"{10 + value}\n"
    mine = Path("the cache/ops-mine.so")
    mine.touch()
    assert re.search(r"total +0 kernels.*specs +2 builds", output("cache"), re.S)
    assert "deleted 2 builds" in output("cache clear")
    assert list(Path("the cache").iterdir()) == [mine]


@pytest.fixture
def no_cache(monkeypatch):
    Path("my.ops").write_text(CLIP)
    folder = Path("for a while").resolve()
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setenv("OPKILN_CACHE_DIR", "")
    return folder


def test_with_no_cache_nothing_is_left(no_cache):
    assert_clips("eval my.ops 1,-3 2")
    Path("bad.ops").write_text("\nop f(x) for f23 = x\n")
    assert complaint("eval bad.ops 1", 1).count("bad.ops:2:") == 1
    assert list(no_cache.iterdir()) == []


def test_an_interrupted_build_leaves_nothing(no_cache):
    with subprocess.Popen(
        [OPKILN, "ops", "my.ops"],
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(no_cache.iterdir()):
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGINT)
    assert process.returncode == -signal.SIGINT and list(no_cache.iterdir()) == []


def test_what_a_build_lacks_is_named(monkeypatch):
    assert "'my.ops': No such file" in complaint("eval my.ops 1", 2)
    assert "--library" in complaint("ops libmy.so", 2)
    Path("my.ops").write_text("op f(x) for f23 = x\n")
    assert "my.ops:1:" in complaint("source my.ops", 1)
    Path("my.ops").write_text(CLIP)
    monkeypatch.setenv("CC", "no-such-cc")
    assert "no-such-cc" in complaint("eval my.ops 1 2", 3)


def test_the_generator_is_found_on_the_path(specs):
    def listed(path):
        env = {**os.environ, "PATH": path}
        return subprocess.run(
            ["./opkiln", "ops", "my.ops"], env=env, capture_output=True, text=True
        )

    shutil.copy(OPKILN, ".")
    done = listed(os.getcwd())
    assert done.returncode == 3 and "beside opkiln or on PATH" in done.stderr
    assert listed(f"{OPKILN.parent}:{os.environ['PATH']}").stdout.startswith("soft_clip")


def test_named_indices_against_numpy(specs):
    x, c = np.random.default_rng(1).integers(-99, 99, (2, 7, 3)).astype("f4")
    np.save("x.npy", x), np.save("c.npy", c)
    assert json.loads(output("eval named.ops gram x.npy --strides out=1x-3")) == (x.T @ x).tolist()
    which = np.square(x[:, None] - c).sum(-1).argmin(1)
    assert json.loads(output("eval named.ops nearest x.npy c.npy")) == which.tolist()


@pytest.mark.parametrize(
    ("line", "shapes"),
    [
        ("named.ops nearest --sizes i=9,j=5,d=3", "[9] [9, 3] [5, 3]"),
        ("named.ops nearest --shape 9x3 --sizes j=5", "[9] [9, 3] [5, 3]"),
        ("named.ops blur --sizes i=6,j=7,a=5", "[6, 7] [6, 7] [5, 3]"),
        ("named.ops series --shape 2x9 --sizes k=4", "[2, 9] [2, 9] [4]"),
        ("named.ops blocks --sizes m=2,n=3,k=40", "[2, 3] [2, 40] [3, 5, 8] [3, 5]"),
        ("linear_q4_k --sizes m=1,k=512,n=3", "[1, 3] [1, 512] [3, 2, 144]"),
        ("csr_matvec --sizes i=10,p=80", "[10] [11] [80] [80] [80]"),
        (
            "conv2d --sizes n=1,c=2,o=4,i=5,j=6,a=5 --scalars 1,0",
            "[1, 4, 5, 6] [1, 2, 9, 8] [4, 2, 5, 3]",
        ),
        (
            "attention --sizes b=1,h=2,i=3,j=40,c=8,d=4",
            "[1, 2, 3, 4] [1, 2, 3, 8] [1, 2, 40, 8] [1, 2, 40, 4]",
        ),
        (
            "attention_grad --shape 1x2x3x4 --sizes j=9",
            "[1, 2, 3, 4] [1, 2, 9, 4] [1, 2, 9, 4] " * 2 + "[1, 2, 3, 4]",
        ),
    ],
)
def test_sizes_of_indices(specs, line, shapes):
    assert " ".join(re.findall(r"\[.*?\]", operands(line))) == shapes


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("neg --sizes i=3", "names no indices"),
        ("conv2d --sizes z=3", "choose from: c a b i j n o"),
        ("conv2d --sizes n", "not an index and its size"),
        ("conv2d --sizes n=-1", "not an index and its size"),
        ("conv2d --sizes n=1,n=2", "twice"),
        ("conv2d --sizes n=" + "9" * 18, "too large"),
        ("matmul_i8 2x2 2x2 --sizes m=1", "not both"),
        ("quantize_q4_0 --sizes byte=5", "the range of 'byte' comes to 18"),
    ],
)
def test_bad_sizes(line, words):
    assert words in complaint(f"source {line} --arch sm_90", 2)


@pytest.mark.parametrize("op", ["nearest", "triples", "series"])
def test_bench_keeps_three_nested_loops_short(specs, op):
    side = int(re.search(r"\[(\d+)", operands(f"named.ops {op}"))[1])
    assert 2**21 <= side**3 <= 2**30


@pytest.mark.parametrize(
    ("line", "terms"),
    [
        ("named.ops gram 96x64", 64 * 64 * 96),
        ("gated_linear --sizes m=32,n=48,k=64", 2 * 32 * 48 * 64),
    ],
)
def test_the_arithmetic_of_products_by_indices(specs, line, terms):
    text = output(f"bench {line}")
    micro, flops = (float(re.search(rf"([\d.]+) {unit}", text)[1]) for unit in ("us", "GF"))
    assert flops == pytest.approx(2e-3 * terms / micro, rel=0.02, abs=0.06)
