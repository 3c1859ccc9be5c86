"""The opkiln command, as a user meets it."""

import ctypes
import ctypes.util
import json
import math
import os
import pty
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from command_support import OPKILN, ROOT, complaint, operands, output, own_folder, run  # noqa: F401

from gen.files import app_files
from gen.front import load

COMMANDS = ["devices", "ops", "eval", "source", "bench", "trace", "cache", "precompile"]
SMALL = "precompile neg --arch sm_80 --dtype f64"


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.suffix != ".stamp")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own ops")
    return built(folder, "# 100%s <sure>\nop thrice(x) for f64 = 3 * x\n")


def built(folder, spec):
    (folder / "my.ops").write_text(spec)
    for name, text in app_files(load([folder / "my.ops"]), "my").items():
        (folder / name).write_text(text)
    flags = [
        "-shared",
        "-fPIC",
        "-DOKL_ONE_ISA",
        f"-I{ROOT}/include",
        f"-I{ROOT}/generated/include",
    ]
    cc = [os.environ.get("CC", "cc"), *flags, "my.c", "-o", "libmy.so"]
    subprocess.run(cc, cwd=folder, check=True)
    return "--library " + shlex.quote(str(folder / "libmy.so"))


@pytest.fixture(scope="module")
def shipped(tmp_path_factory, library):
    """A folder that precompile has filled with the library's op."""
    folder = tmp_path_factory.mktemp("precompiled") / "to be shipped" / "kernels"
    line = f"precompile {library} --arch sm_80 --dtype f64 --folder {shlex.quote(str(folder))}"
    done = run(line)
    if done.returncode == 3:
        pytest.skip("NVRTC is not installed")
    assert done.returncode == 0 and "\r" not in done.stderr and "#" not in done.stderr
    assert f"sm_80: {len(names(folder))} kernels, {len(names(folder))} of them new" in done.stdout
    return folder, line


needs_nvrtc = pytest.mark.usefixtures("shipped")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_the_manual_name_every_flag(command):
    assert f"  {command} " in output("--help")
    text = output(f"{command} --help")
    assert text.startswith(f"usage: opkiln {command}")
    assert text == output(f"help {command}") == output(f"{command} --nonsense -h")
    manual = (ROOT / "docs/command.md").read_text()
    assert f"## {command}\n" in manual
    assert [
        flag for flag in re.findall(r"^  (--\S+)", text, re.M) if f"`{flag}" not in manual
    ] == []


def test_the_manual_shows_what_is_printed():
    manual = (ROOT / "docs/command.md").read_text()
    shown = re.findall(r"^\$ opkiln (eval .*)\n((?:[^$`].*\n)+)", manual, re.M)
    assert len(shown) >= 5
    assert [(line, output(line)) for line, _ in shown] == shown


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("evl", "eval"),
        ("help bnech", "bench"),
        ("--verison", "--version"),
        ("eval neg 1 --devcie=cpu", "--device"),
        ("eval sofmax 1", "softmax"),
        ("eval log 1", "ln"),
        ("eval neg 1 --dtype float32", "f32"),
        ("eval neg 1 --dtype half", "f16"),
        ("eval neg 1 --device opncl:0", "opencl"),
        ("eval neg 1 --device gpu", "cuda"),
        ("source neg --arch sm90", "sm_90"),
        ("source neg --arch 8.6", "sm_86"),
        ("source neg --arch compute_120", "sm_120"),
        ("precompile --arch sm_80,H100", "sm_90"),
        ("bench add --transpose otu", "out"),
        ("cache claer", "clear"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(line, meant):
    assert f"did you mean '{meant}'?" in complaint(line, 2)
    assert names(".") == []


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("", 2, "--help"),
        ("devices now", 2, "too many"),
        ("eval", 2, "too few"),
        ("eval neg 1 --dtype", 2, "needs a value"),
        ("eval neg 1 --dtype f32 --dtype f64", 2, "twice"),
        ("eval add 1", 2, "takes 2 values, but got 1"),
        ("eval neg 1,x", 2, "'x' is not a number"),
        ("eval neg '1 2'", 2, "',' is missing"),
        ("eval neg [[1],[2,3]]", 2, "differ in length"),
        ("eval neg " + "[" * 99, 2, "more than 16"),
        ("eval neg 300 --dtype i8", 2, "i8 cannot hold 300"),
        ("eval exp 1 --dtype i32", 2, "cannot be i32"),
        ("eval add 1,2 1,2,3", 2, "broadcast"),
        ("eval neg 1 --axes 0", 2, "reduces nothing"),
        ("eval arange 0 1", 2, "needs --shape"),
        ("eval bincount 0,1", 2, "needs --shape or --into"),
        ("eval bincount 0,1 --shape 2 --into 0,0", 2, "only one of"),
        ("eval take 1,2 0 --i32 table", 2, "'table' is not"),
        ("eval cross_entropy [[1,2]] 0,1", 2, "'target'"),
        ("bench max_pool2d --scalars 2,0,0", 2, "stride >= 1"),
        ("bench resize_bilinear --inputs 1x1x4x4", 2, "--outputs"),
        ("bench index_add --shape 4x4 --outputs 4x4,4", 2, "--outputs lists 2"),
        ("bench index_add --shape 4x4 --integers row=many", 2, "neither a bound"),
        ("bench index_add --shape 4x4 --integers x=3", 2, "'x' is f32"),
        ("bench bincount --dtype u8 --shape 300 --integers x=+1", 2, "'x' is u8"),
        ("bench neg --transpose x --channels-last x", 2, "both"),
        ("eval take 1,2 5", 1, "i = 5"),
        ("eval neg 1 --device cpu:7", 3, "cpu:7"),
        ("bench neg --shape 4y4", 2, "not a shape"),
        ("bench embedding --shape 4x4", 2, "--inputs"),
        ("source neg --device cpu", 2, "compiles nothing"),
        ("ops --search zzz", 1, "no op matches"),
        ("ops --library 'no such.so'", 2, "no such.so"),
        ("precompile", 2, "--arch is needed"),
        ("precompile exp --arch sm_90 --dtype i8", 2, "none of the dtypes"),
        ("precompile --arch sm_90 --jobs 0", 2, "--jobs"),
    ],
)
def test_a_failure_names_its_cause(line, code, words):
    assert words in complaint(line, code)
    assert names(".") == []


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([OPKILN, "ops"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr


def test_devices_says_why_a_back_end_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.delenv("OPKILN_DEVICE")
    cuda, opencl, cpu, default = output("devices").splitlines()
    assert re.match("cuda: none: .*NVIDIA driver", cuda)
    assert re.match("opencl: none: .*OpenCL", opencl)
    assert cpu.startswith("cpu") and default.startswith("default: cpu")
    assert "NVIDIA driver" in complaint("eval neg 1 --device cuda", 3)


def test_ops_lists_the_catalogue():
    specs = "".join(path.read_text() for path in ROOT.glob("specs/*.ops"))
    listed = re.findall(r"^\w+", output("ops"), re.M)
    assert sorted(listed) == sorted(set(re.findall(r"^op (\w+)", specs, re.M)))
    assert re.findall(r"^\w+", output("ops --search HERMITE"), re.M) == ["hermite_h", "hermite_he"]
    assert "bit_and" not in output("ops --dtype f32")
    assert re.search(r"^  f32 +c64$", output("ops abs"), re.M)


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("add -- -1 2", "1"),
        ("neg -inf,nan,0", "[inf, nan, -0]"),
        ("add 9007199254740993 2 --dtype i64", "9007199254740995"),
        ("mul 1+2i 3i --dtype c64", "-6+3i"),
        ("select true,false 1 2", "[1, 2]"),
        ("sum 5", "5"),
        ("sum [[1,2],[3,4]] --axes all", "10"),
        ("neg []", "[]"),
        ("take 5,6,7 2,0 --i32 i", "[7, 5]"),
        ("max_pool2d [[[[1,2],[4,3]]]] 2 2 0 --dtype u8", "[[[[4]]]]"),
        ("resize_bilinear [[[[0,8]]]] --shape 1x1x1x4", "[[[[0, 2, 6, 8]]]]"),
        ("index_add [[1,2]] 1 --shape 2x2", "[[0, 0], [1, 2]]"),
        ("bincount 0,2,2 --into 10,20,30", "[11, 20, 32]"),
    ],
)
def test_eval(line, printed):
    assert output(f"eval {line}") == printed + "\n"


def test_eval_prints_every_digit():
    wanted = [1 / (1 + math.e), 1 / (1 + 1 / math.e)]
    assert json.loads(output("eval softmax 0,1 --dtype f64")) == pytest.approx(wanted, rel=1e-15)


def test_bench_rates_agree_with_its_time():
    text = output("bench matmul --shape 64x32x16 --transpose b")
    assert re.findall(r"f32 (\[.*\])", text) == ["[64, 16]", "[64, 32]", "[32, 16]"]
    micro, gbs, flops = (float(re.search(rf"([\d.]+) {u}", text)[1]) for u in ("us", "GB", "GF"))
    assert gbs == pytest.approx(4e-3 * (64 * 16 + 64 * 32 + 32 * 16) / micro, rel=0.02, abs=0.06)
    assert flops == pytest.approx(2e-3 * 64 * 32 * 16 / micro, rel=0.02, abs=0.06)


@pytest.mark.parametrize(
    ("line", "listed"),
    [
        (
            "depthwise_conv2d --shape 2x4x8x9",
            "f32 [2, 4, 8, 9]; f32 [2, 4, 8, 9]; f32 [4, 1, 3, 3]; 1; 1",
        ),
        (
            "max_pool2d --shape 2x4x8x9 --channels-last x,out",
            "f32 [2, 4, 4, 5]; f32 [2, 4, 8, 9]; 3; 2; 1",
        ),
        ("linear_q4_k --shape 6x2x512", "f32 [2, 6]; f32 [2, 512]; u8 [6, 2, 144]"),
        (
            "matmul_fp8 --shape 4x8",
            "bf16 [4, 8]; f8e4m3 [4, 8]; f8e4m3 [8, 8]; f32 [4, 1]; f32 [1, 8]",
        ),
        ("cross_entropy --shape 5x7 --i32 target", "f32 [5]; f32 [5, 7]; i32 [5]"),
        ("histogram --shape 100 --outputs 8", "i64 [8]; f32 [100]; 0; 1"),
        (
            "csr_matmul --inputs 5,12,12,9x2 --integers ptr=+3,col=9",
            "f32 [4, 2]; i64 [5]; i64 [12]; f32 [12]; f32 [9, 2]",
        ),
    ],
)
def test_bench_makes_operands_that_fit_the_indices(line, listed):
    assert operands(line) == listed


def test_every_op_with_named_outputs_has_a_source():
    specs = "".join(path.read_text() for path in ROOT.glob("specs/*.ops"))
    named = set(re.findall(r"^op (\w+)\(.*\) -> \(?\w+\[", specs, re.M))
    assert len(named) >= 13
    for op in named:
        done = run(f"source {op} --arch sm_90")
        assert done.returncode == 0 and f"okl__{op}_" in done.stdout, done.stderr


def test_source_follows_the_dtype_of_the_indices():
    line = "source take_or_zero --arch sm_90"
    assert output(line) != output(f"{line} --i32 i")


def test_outputs_of_two_shapes(tmp_path):
    spec = "op both(x) -> (rows[i], twice[i, j]) for f64 = (sum(x[i, j] for j), 2 * x[i, j])\n"
    own = built(tmp_path, spec)
    for flags in "", "--outputs 1,1x2", "--into '[9];[[9,9]]'":
        assert output(f"eval both [[1,2]] {own} {flags}") == "rows = [3]\ntwice = [[2, 4]]\n"
    shapes = re.findall(r"f64 (\[.*\])", output(f"bench both --shape 3x5 {own}"))
    assert shapes == ["[3]", "[3, 5]", "[3, 5]"]


def test_an_apps_own_ops(library):
    assert output(f"ops {library}").split() == ["thrice(x)", "100%s", "<sure>"]
    assert output(f"eval thrice 1,2 {library}") == "[3, 6]\n"
    assert "no other_register" in complaint(f"ops {library} --prefix other", 2)


def test_cache_shows_and_clears_only_kernels():
    assert "(not made yet)" in output("cache") and names(".") == []
    folder, key = Path("the cache"), "0123456789abcdef" * 2
    folder.mkdir()
    for name in f"sm_80-{key}.okl", f"opencl-{key}.okl", f"sm_90a-{key}.okl.part", "mine.okl":
        (folder / name).write_bytes(bytes(1 << 19))
    for name in "sm_80-0.2.0.okl.stamp", "build-1.2.stamp":
        (folder / name).touch()
    rows = re.findall(r"(\w+) +(\d+) kernels +([\d.]+)", output("cache show"))
    assert rows == [("opencl", "1", "0.5"), ("sm_80", "1", "0.5"), ("total", "2", "1.5")]
    assert output("cache clear").startswith("deleted 2 kernels")
    assert sorted(os.listdir(folder)) == ["build-1.2.stamp", "mine.okl"]
    assert "Not a directory" in complaint("cache clear --folder 'the cache/mine.okl'", 1)


def test_precompile_skips_what_is_there_and_mends_what_is_damaged(shipped):
    folder, line = shipped
    before = {name: (folder / name).stat().st_ino for name in names(folder)}
    damaged = folder / names(folder)[0]
    size = damaged.stat().st_size
    os.truncate(damaged, size // 2)
    assert f"{len(before)} kernels" in output(line)
    assert damaged.stat().st_size == size
    assert [n for n in names(folder) if (folder / n).stat().st_ino != before[n]] == [damaged.name]
    assert output(f"{line} --dry-run") == f"sm_80: {len(before)} kernels\n"


@pytest.mark.skipif(not ctypes.util.find_library("xxhash"), reason="libxxhash is not installed")
def test_source_is_the_text_that_a_cached_kernel_is_named_after(shipped, library):
    class Hash(ctypes.Structure):
        _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))

    xxh3 = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_128bits
    xxh3.restype = Hash

    def digest(data):
        value = xxh3(data, ctypes.c_size_t(len(data)))
        return (value.high << 64 | value.low).to_bytes(16, "big")

    flags = ["", "--transpose x"]
    sources = {output(f"source thrice {library} --arch sm_80 {flag}") for flag in flags}
    assert len(sources) == len(flags)
    for source in sources:
        key = digest(digest(b"cuda sm_80 --fmad=false") + digest(source.encode()))
        assert f"sm_80-{key.hex()}.okl" in names(shipped[0])


def test_precompile_draws_its_bar_on_a_terminal(shipped):
    screen, terminal = pty.openpty()
    words = [OPKILN, *shlex.split(shipped[1])]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    drawn = os.read(screen, 4096).decode()
    os.close(screen), os.close(terminal)
    assert re.match(r"\rsm_80 \[\.+\] 0/\d+", drawn)


@needs_nvrtc
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_precompile_leaves_only_whole_kernels(number):
    words = [OPKILN, *shlex.split("precompile --arch sm_80 --dtype f32 --minimal --jobs 3")]
    with subprocess.Popen(
        words,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        try:
            while process.poll() is None and not any(Path().glob("*/*.okl")):
                time.sleep(0.01)
            process.send_signal(number)
            assert "interrupted" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == -number
    for path in map(Path("the cache").joinpath, names("the cache")):
        entry = path.read_bytes()
        assert path.suffix == ".okl" and len(entry) == 56 + int.from_bytes(entry[16:24], "little")


def obey_modes():
    """Root gives up CAP_DAC_OVERRIDE, with PR_CAPBSET_DROP."""
    ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)


@needs_nvrtc
def test_precompile_refuses_a_folder_that_it_cannot_use():
    Path("a file").touch()
    assert "Not a directory" in complaint(f"{SMALL} --folder 'a file/kernels'", 1)
    folder = Path("shared")
    folder.mkdir()
    folder.chmod(0o777)
    assert "other users" in complaint(f"{SMALL} --folder shared", 1)
    folder.chmod(0o555)
    if subprocess.run(["test", "-w", folder], preexec_fn=obey_modes).returncode == 0:
        pytest.skip("this user can write to a read-only folder")
    assert "read-only" in complaint(f"{SMALL} --folder shared", 1, preexec_fn=obey_modes)
    assert names(folder) == []


@needs_nvrtc
def test_precompile_checks_every_architecture_first():
    assert "did you mean 'sm_90'?" in complaint("precompile neg --arch sm_80,sm_91", 2)
    assert names(".") == []


def test_precompile_without_nvrtc_can_only_count(monkeypatch):
    monkeypatch.setenv("OPKILN_NVRTC", "/no/such/libnvrtc.so")
    assert "NVRTC" in complaint(SMALL, 3)
    assert re.fullmatch(r"sm_80: [1-9]\d* kernels\n", output(f"{SMALL} --dry-run"))
    assert names(".") == []


ODD_OPS = """
op f(q: i8, x) for bf16 = q * x
op held(q: i8, x) -> U for bf16, U in f32|i8 = q * x
op to_int(x) -> U for f16|f32, U in i8 = x
op swapped(w: U, x) for f32|f64, U in i8|i16 = w * x
op parts(re: R, im: R) for complex = complex(re, im)
op by_scalar(q: i8; s) -> f32 for f64 = q * s
op p(x; n: i32) for f32 = s[n] where s[0] = x, s[k+1] = s[k] + 1
op two(x; a: i32, b: i32) for f32 = s[a] + t[2 * b - 1] + p(x, a + i32(len(x)))
    where s[0] = x, s[k+1] = s[k], t[0] = x, t[1] = x, t[k+1] = t[k-1]
op apart(x) for f32 = x require stride(x, 0) > 1 && buffer_len(x) > 9
op roomy(x) for f32 = x require buffer_len(x) > 9
op within(x) for f32 = x require x < len(x)
"""


@pytest.fixture(scope="module")
def odd_ops(tmp_path_factory):
    return built(tmp_path_factory.mktemp("odd ops"), ODD_OPS)


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("f 2 3 --dtype bf16", "6"),
        ("f 2 3 --dtype i8", "6"),
        ("held 2 100 --dtype bf16", "200"),
        ("held 2 100 --dtype bf16,i8", "127"),
        ("held 2 100 --dtype i8", "127"),
        ("to_int 2.5 --dtype f16,i8", "2"),
        ("swapped 200 1e300 --dtype f64,i16", repr(200 * 1e300)),
        ("swapped 200 1e300 --dtype i16,f64", repr(200 * 1e300)),
        ("swapped 1 1e300 --dtype f64", "1e+300"),
        ("parts 1e300 2 --dtype c128", "1e+300+2i"),
        ("parts 1e300 2 --dtype f64", "1e+300+2i"),
        ("by_scalar 2 3 --dtype f64", "6"),
    ],
)
def test_dtype_names_the_type_variables_or_the_open_tensors(odd_ops, line, result):
    assert output(f"eval {line} {odd_ops}") == f"{result}\n"


def test_every_command_takes_the_only_dtype_of_an_op(odd_ops):
    assert "my__f_bf16" in output(f"source f --dtype bf16 --arch sm_90 {odd_ops}")
    assert "each call" in output(f"bench f --dtype bf16 --shape 8 {odd_ops}")
    assert "kernels" in output(f"precompile f --dtype bf16 --arch sm_90 --dry-run {odd_ops}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("f 2 3 --dtype f16", "f(q: i8, x) for bf16"),
        ("f 2 3 --dtype bf16,bf16", "f(q: i8, x) for bf16"),
        ("held 2 3 --dtype f16", "cannot be f16"),
        ("to_int 2 --dtype f16,i16", "no use for 'i16'"),
        ("cast_checked 1 --dtype i8,f32", "'out' cannot be f32"),
        ("abs 1 --dtype f32,f32", "no use for 'f32'"),
        ("two 1 -1 1", "the degree 'a' of 's' is -1; a = -1, b = 1"),
        ("two 1 1 500001", "the degree '2 * b' of 't' is 1000002; a = 1, b = 500001"),
        ("two 1,2 999999 1", "the degree 'n' of 's' in 'p' is 1000001; a = 999999"),
        ("apart 1,2", "'x' has strides [1]"),
        ("roomy 1,2", "buffer_len(x) = 2"),
        ("within 1,2", "'x' has shape [2]"),
    ],
)
def test_a_refusal_names_its_cause(odd_ops, line, message):
    done = run(f"eval {line} {odd_ops}")
    assert done.returncode in (1, 2) and message in done.stderr
