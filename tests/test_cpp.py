"""<opkiln/opkiln.hpp>: tests/cpp/main.cpp passes, and mistakes with axes do not compile."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from io_support import DEVICES, needs_library
from library_support import BUILD, ROOT, context_or_skip

pytestmark = needs_library
CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
INCLUDES = [f"-I{ROOT}/include", f"-I{ROOT}/generated/include", "-I."]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", *INCLUDES]
MAIN = ROOT / "tests/cpp/main.cpp"


def run(folder, *command, **variables):
    environment = {**os.environ, **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("cpp")
    run(ROOT, sys.executable, "-m", "gen", "tests/cpp/own.ops", "--prefix", "own", "-o", made)
    run(made, CC, "-std=c11", *INCLUDES, "-DOKL_ONE_ISA", "-c", "own.c")
    return made


def build(folder, name, *flags):
    link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lopkiln"]
    link += shlex.split(os.environ.get("CFLAGS", ""))
    run(folder, CXX, "-std=c++17", *STRICT, *flags, MAIN, "own.o", *link, "-o", name)
    return folder / name


@pytest.fixture(scope="module")
def program(folder):
    return build(folder, "plain", "-O2")


@pytest.mark.parametrize("device", DEVICES)
def test_the_program_passes(device, folder, program):
    context_or_skip(device)
    assert run(folder, program, OPKILN_DEVICE=device).startswith(f"0 failures on {device}")


def test_it_passes_under_sanitizers(folder):
    watched = build(folder, "watched", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
    # With no OpenCL drivers, some of which leak as they start.
    printed = run(folder, watched, OPKILN_DEVICE="cpu", OCL_ICD_VENDORS=str(folder))
    assert printed.startswith("0 failures")


@pytest.mark.parametrize(("compiler", "standard"), [("g++", 20), ("clang++", 17), ("clang++", 20)])
def test_it_compiles_without_warnings(compiler, standard, folder):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    run(folder, compiler, f"-std=c++{standard}", *STRICT, "-fsyntax-only", MAIN)


def test_mistakes_do_not_compile():
    mistakes = {
        "ctx.call(okl_softmax, x, x, 1);": "not by its wrapper",
        "x.flip(OKL_AXIS(1));": "give an axis as an int",
        "ctx.make(okl_op_cast, x, OKL_F16);": "an op takes tensors, views, numbers",
    }
    source = "#include <opkiln/opkiln.hpp>\nvoid f(okl::context &ctx, okl::tensor &x) {"
    command = [CXX, "-std=c++17", *INCLUDES, "-fsyntax-only", "-xc++", "-"]
    source += "\n".join(mistakes) + "}"
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    errors = "".join(line for line in done.stderr.splitlines() if "error: static" in line)
    assert [text for text in mistakes.values() if text not in errors] == []
