"""What was made with release 0.1.0, which comes from git's history, meets today's opkiln."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from install_support import BUILD, FULL, ROOT, install, run

from gen import version

RELEASE = "c907f6a"
SOURCES = ROOT / "tests/releases"
CC = os.environ.get("CC", "cc")
CLANG = os.environ.get("CLANG", "clang")

pytestmark = pytest.mark.skipif(not (BUILD / "old-cache").exists(), reason="run make tests first")


@pytest.fixture(scope="module")
def old():
    """Where 0.1.0 is installed, with its source beside it. It is built once for a build folder."""
    top = BUILD / "release-0.1.0"
    if not (top / "done").exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
        if archive.returncode:
            assert not os.environ.get("CI"), archive.stderr
            pytest.skip(f"git's history lacks {RELEASE}")
        shutil.rmtree(top, ignore_errors=True)
        (top / "source").mkdir(parents=True)
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=top / "source", check=True)
        # Its speed is of no use here, and GCC optimises its loops whatever the flags say.
        settings = [f"CC={CLANG}", "CFLAGS=-O0 -DOKL_ONE_ISA"]
        settings += ["BUILD=build", f"PREFIX={top / 'prefix'}"]
        run("make", "install", *settings, cwd=top / "source")
        (top / "done").touch()
    return top / "prefix"


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("new")
    install(prefix)
    return prefix


def build_app(prefix, folder):
    """It has no rpath, so each run says which library it takes."""
    run(prefix / "bin/opkiln-gen", SOURCES / "app.ops", "--prefix", "app", "-o", folder)
    flags = ["-std=c11", "-O2", "-Wall", "-Werror", f"-I{prefix}/include", f"-I{folder}"]
    link = [f"-L{prefix}/lib", "-lopkiln", "-lm"]
    run(CC, *flags, SOURCES / "app.c", folder / "app.c", *link, "-o", folder / "app")
    return folder / "app"


@pytest.fixture(scope="module")
def old_app(old, tmp_path_factory):
    return build_app(old, tmp_path_factory.mktemp("app"))


def run_app(app, library, device, cache):
    """The version that it was built for, the one that it ran on, and the kernels compiled."""
    settings = {"LD_LIBRARY_PATH": str(library / "lib"), "OPKILN_CACHE_DIR": str(cache)}
    done = subprocess.run([app, device], env=os.environ | settings, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(f"there is nothing here for {device}")
    assert done.returncode == 0, done.stdout[:2000] + done.stderr
    found = re.fullmatch(r"built for (\d+), run on (\S+), compiled (-?\d+)\n", done.stdout)
    return int(found[1]), found[2], int(found[3])


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.okl")}


@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda", "sm_80"])
def test_a_linked_app_runs_on_todays_library(old_app, new, device, tmp_path):
    assert run_app(old_app, new, device, tmp_path)[:2] == (1000, version.TEXT)


def test_it_builds_again_from_its_sources(new, tmp_path):
    app = build_app(new, tmp_path)
    assert run_app(app, new, "cpu", "")[:2] == (version.NUMBER, version.TEXT)


@pytest.mark.parametrize("tool", ["make", "cmake"])
def test_its_example_builds_as_it_did(old, new, tool, tmp_path):
    app = shutil.copytree(old.parent / "source/examples/outside", tmp_path / "app")
    if tool == "cmake":
        run("cmake", ".", f"-DCMAKE_PREFIX_PATH={new}", cwd=app)
    run("make", cwd=app, PKG_CONFIG_PATH=str(new / "lib/pkgconfig"))
    assert run(app / "app").startswith(f"opkiln {version.TEXT} on cpu")


def test_its_specs_are_accepted(old, new, tmp_path):
    patterns = ["tests/specs/*.ops", "examples/*/*.ops", "bench/*.ops", *["specs/*.ops"] * FULL]
    for pattern in patterns:
        specs = sorted((old.parent / "source").glob(pattern))
        run(new / "bin/opkiln-gen", *specs, "--prefix", "old", "-o", tmp_path)


def test_its_catalogue_takes_tensors_where_it_did(old, new, tmp_path):
    """An app's op may pass a tensor for any scalar but a degree."""
    catalogue = "".join(path.read_text() for path in (old.parent / "source/specs").glob("*.ops"))
    calls = ""
    for name, names in dict(
        re.findall(r"^op (\w+)\(([\w, ]+; [^)]*)\) for float ", catalogue, re.M)
    ).items():
        arguments = ", ".join("n" if "u32" in one else "x" for one in re.split("[,;]", names))
        calls += f"op my_{name}(x; n: u32) for f32 = {name}({arguments})\n"
    assert "gegenbauer_c(x, n, x)" in calls
    (tmp_path / "calls.ops").write_text(calls)
    for prefix in old, new:
        run(prefix / "bin/opkiln-gen", "calls.ops", "--prefix", "my", cwd=tmp_path)


def test_a_spec_at_its_limit_of_row_values_is_accepted(old, new, tmp_path):
    terms = " + ".join(f"layer_norm(x + {n}, x, x, 1)" for n in range(10))
    (tmp_path / "many.ops").write_text(f"op many(x) for f32 = {terms}\n")
    for prefix in old, new:
        run(prefix / "bin/opkiln-gen", "many.ops", "--prefix", "my", cwd=tmp_path)


@pytest.mark.parametrize("dialect", ["cuda/maths.cu", "opencl/maths.cl"])
def test_its_ops_find_all_their_functions(old, dialect):
    """A linked app's ops are compiled for devices with today's maths."""
    functions = re.compile(r"^OKL_(?:FN|SLOW) (\w+ \w+\(.*?\)) \{", re.M)
    then = set(functions.findall((old.parent / "source/generated" / dialect).read_text()))
    assert len(then) > 400
    assert then - set(functions.findall((ROOT / "generated" / dialect).read_text())) == set()


def test_its_opencl_cache_opens(old, old_app, new, tmp_path):
    assert run_app(old_app, old, "opencl", tmp_path)[2] > 0
    before = contents(tmp_path)
    assert f"opencl {len(before)} kernels" in " ".join(
        run(new / "bin/opkiln", "cache", "--folder", tmp_path).split()
    )
    run_app(old_app, new, "opencl", tmp_path)
    assert run_app(old_app, new, "opencl", tmp_path)[2] == 0
    assert before.items() <= contents(tmp_path).items()


def test_its_precompiled_cache_opens_and_a_miss_says_to_precompile_again(old, new, tmp_path):
    words = ["neg", "--arch", "sm_80", "--dtype", "f64"]

    def precompile(prefix):
        command = [prefix / "bin/opkiln", "precompile", *words, "--folder", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        if "NVRTC is needed" in done.stderr:
            pytest.skip("NVRTC is not installed")
        assert done.returncode == 0, done.stderr

    def look():
        settings = {"OPKILN_CACHE_DIR": str(tmp_path), "OPKILN_NVRTC": "none", "OPKILN_DEVICE": ""}
        source = run(old / "bin/opkiln", "source", *words)
        options = {"env": os.environ | settings, "input": source, "text": True}
        return subprocess.check_output(BUILD / "old-cache", **options)

    precompile(old)
    assert re.match(r"found\nneg: .*another version.*precompile again", look())
    precompile(new)
    assert look() == "found\nit ran\n"
