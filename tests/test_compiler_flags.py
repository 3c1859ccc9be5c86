"""Whatever flags compile generated code, its results are the same or it is refused."""

import math
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from gen.files import app_files
from gen.front import load

ROOT = Path(__file__).resolve().parent.parent
OPKILN = ROOT / os.environ.get("OPKILN_BUILD", "build") / "opkiln"
FULL = bool(os.environ.get("OPKILN_TEST_FULL"))
CLANG = os.environ.get("CLANG", "clang")

pytestmark = pytest.mark.skipif(not OPKILN.exists(), reason="run make first")

# The host's `prepare` works out what depends on the scalars alone.
SPEC = """
op f(x; a, b) -> (sine, fused, summed, third, zero, odd, tenth, cube, on_host) for f32|f64 = (
    sin(x), x * x - b, (x + 1e30) - 1e30, x / 3, -(x - x) + (x > 1 ? 0 : -0),
    isnan(sqrt(x)) + 2 * isinf(abs(x)), x * 0.1, pow(x, 3),
    (a * a - b) + ((a + 1e30) - 1e30) + real(complex(a, b) * complex(a, 1)))
"""
NUMBERS = "2.7,1.000244140625,1.000000007450580596923828125,0,-0,-5,1e-40,1e10,0.7,inf,-inf,nan"
SCALARS = {
    "f32": ["1.000244140625", "1.00048828125"],
    "f64": ["1.000000007450580596923828125", "1.00000001490116119384765625"],
}

# A star marks those that run without OPKILN_TEST_FULL too.
EXACT = {
    "gcc": [
        "* -funsafe-math-optimizations",
        "* -ffast-math -fno-finite-math-only -march=native",
        "* -fsingle-precision-constant -mfpmath=387",
        "-Ofast -fno-finite-math-only",
        "-fassociative-math -fno-signed-zeros -fno-trapping-math",
        "-freciprocal-math",
        "-fno-signed-zeros",
        "-fsingle-precision-constant",
        "-mfpmath=387",
        "-mfpmath=387 -std=c11",
        "-mfpmath=both",
        "-ffp-contract=fast -march=native",
        "-funsafe-math-optimizations -mrecip -march=native -flto",
        "-funsafe-math-optimizations -O0",
        "-ffast-math -fno-fast-math",
    ],
    CLANG: [
        "* -ffp-contract=fast",
        "* -ffp-contract=fast -march=native",
        "-ffp-contract=fast -march=native -DOKL_ONE_ISA",
        "-ffp-contract=fast -march=native -O0",
        "-ffp-contract=fast -march=native -flto",
        "-std=c11",
        "-march=native",
        "-fassociative-math",
        "-fdenormal-fp-math=preserve-sign",
        "-ffp-model=strict",
        "-fno-honor-nans -O0",
        "-fno-honor-infinities -O0",
        "-ffast-math -ffp-contract=off -fno-fast-math",
    ],
}
REFUSED = {
    "gcc": ["* -ffast-math", "* -Ofast", "* -ffinite-math-only"],
    CLANG: [
        "* -funsafe-math-optimizations",
        "* -ffast-math -fno-finite-math-only",
        "* -fno-signed-zeros",
        "* -freciprocal-math",
        "* -fapprox-func",
        "* -fno-honor-nans",
        "-fno-honor-infinities",
        "-fno-honor-nans -O1",
        "-fno-honor-nans -flto",
        "-funsafe-math-optimizations -O0",
        "-ffp-model=fast",
        "-ffast-math",
        "-Ofast",
        "-ffinite-math-only",
    ],
}


def cases(table):
    return [
        pytest.param(
            compiler,
            flags.removeprefix("* "),
            marks=pytest.mark.skipif(not shutil.which(compiler), reason=f"needs {compiler}"),
        )
        for compiler, rows in table.items()
        for flags in rows
        if FULL or flags.startswith("*")
    ]


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    (folder / "my.ops").write_text(SPEC)
    for name, text in app_files(load([folder / "my.ops"]), "my").items():
        (folder / name).write_text(text)
    return folder


def build(folder, compiler, flags):
    """The link gets no unsafe flag, or the command would flush the subnormals that it prints."""
    includes = [f"-I{ROOT}/include", f"-I{ROOT}/generated/include"]
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    done = run(
        compiler, "-O2", "-fPIC", *strict, *includes, *flags.split(), "-c", "my.c", cwd=folder
    )
    if done.returncode:
        return done
    lto = ["-flto", "-O2"] * ("-flto" in flags)
    return run(compiler, "-shared", *lto, "my.o", "-o", "libmy.so", "-lm", cwd=folder)


@cache
def results(folder, compiler, flags):
    """The text of each output in each dtype. The sign of a NaN is not printed."""
    built = build(folder, compiler, flags)
    assert built.returncode == 0, built.stderr
    found = {}
    for dtype, scalars in SCALARS.items():
        options = ["--dtype", dtype, "--device", "cpu", "--library", folder / "libmy.so"]
        done = run(OPKILN, "eval", "f", NUMBERS, *scalars, *options)
        assert done.returncode == 0, done.stderr
        for line in done.stdout.splitlines():
            name, values = line.split(" = ")
            found[name, dtype] = values.strip("[]").split(", ")
    return found


@pytest.fixture
def plain(folder):
    return results(folder, os.environ.get("CC", "cc"), "-DOKL_ONE_ISA")


def test_plain_flags_round_each_operation(plain):
    for at, dtype in enumerate(SCALARS, 1):
        assert float(plain["sine", dtype][0]) == pytest.approx(math.sin(2.7), rel=3e-7)
        assert plain["fused", dtype][at] == plain["on_host", dtype][0] == "0"
        assert plain["summed", dtype][0] == "0"
        assert plain["zero", dtype][0] == "0" and plain["zero", dtype][3] == "-0"
        assert plain["odd", dtype][-4:] == ["0", "2", "3", "1"]


@pytest.mark.parametrize(("compiler", "flags"), cases(EXACT))
def test_flags_that_change_no_result(folder, plain, compiler, flags):
    assert results(folder, compiler, flags) == plain


@pytest.mark.parametrize(("compiler", "flags"), cases(REFUSED))
def test_flags_that_are_refused_with_advice(folder, compiler, flags):
    built = build(folder, compiler, flags)
    assert built.returncode != 0
    assert "compile this file with -fno-fast-math" in built.stderr


def test_the_librarys_build_drops_inexact_flags(tmp_path):
    rows = [row for table in (EXACT, REFUSED) for rows in table.values() for row in rows]
    given = {flag for row in rows for flag in row.split() if flag.startswith(("-f", "-m", "-Of"))}
    kept = {"-fno-finite-math-only", "-fno-trapping-math", "-fno-fast-math", "-ffp-contract=off"}
    kept |= {"-flto", "-march=native", "-mrecip"}  # the last does nothing by itself
    flags = " ".join(sorted(given))
    planned = run(
        *("make", "--dry-run", f"BUILD={tmp_path}", f"CFLAGS={flags}", f"LDFLAGS={flags}"),
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
    )
    commands = [line.split() for line in planned.stdout.splitlines() if " -o " in line]
    assert any("-shared" in words for words in commands), planned.stderr
    assert all(given.intersection(words) <= kept and "-flto" in words for words in commands)
