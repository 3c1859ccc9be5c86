"""An installed opkiln, as an app outside this folder meets it. Every path has a space."""

import math
import os
import re
import shlex
import shutil
import sys
import tarfile

import pytest
from install_support import BUILD, FULL, ROOT, install, run

from gen import version

pytestmark = pytest.mark.skipif(not (BUILD / "opkiln").exists(), reason="run make first")


def files(folder):
    return sorted(str(p.relative_to(folder)) for p in folder.rglob("*") if not p.is_dir())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged under DESTDIR and then moved to its place, as a package is."""
    top = tmp_path_factory.mktemp("install")
    place, stage = top / "R&D's tools", top / "the stage"
    install(place, f"DESTDIR={stage}")
    assert not place.exists()
    return (stage / place.relative_to("/")).rename(place)


@pytest.fixture
def app(tmp_path):
    return shutil.copytree(ROOT / "examples" / "outside", tmp_path / "my app")


def check_app(program, limit=5):
    heading, numbers = run(program).splitlines()
    assert heading.startswith(f"opkiln {version.TEXT} on cpu")
    odds = [math.exp(limit * math.tanh(x / limit) / 2) for x in (-8, 0, 1, 30)]
    wanted = [odd / sum(odds) for odd in odds]
    assert [float(n) for n in numbers.split()] == pytest.approx(wanted, abs=1e-4)


def needed(program):
    return re.findall(r"NEEDED.*\[(libopkiln.*)\]", run("readelf", "-d", program))


def test_an_app_builds_through_pkg_config(prefix, app):
    run("make", cwd=app, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    check_app(app / "app")
    assert needed(app / "app") == ["libopkiln.so.0"]


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_an_app_builds_through_cmake_and_follows_its_spec(prefix, app):
    run("cmake", "-B", "the build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=app)
    run("cmake", "--build", "the build", cwd=app)
    check_app(app / "the build/app")
    assert needed(app / "the build/app") == ["libopkiln.so.0"]
    assert "Generating" not in run("cmake", "--build", "the build", cwd=app)

    spec = app / "my.ops"
    spec.write_text(spec.read_text().replace("limit * tanh(x / limit)", "tanh(x)"))
    run("cmake", "--build", "the build", cwd=app)
    check_app(app / "the build/app", limit=1)


@pytest.mark.skipif(not FULL or not shutil.which("cmake"), reason="needs --full and cmake")
def test_a_static_cpp_app_with_fast_maths_builds_from_a_moved_install(app, tmp_path):
    install(tmp_path / "first", "LIBDIR=lib/deep down")
    moved = (tmp_path / "first").rename(tmp_path / "second place")
    (app / "main.c").rename(app / "main.cpp")
    lists = app / "CMakeLists.txt"
    text = lists.read_text().replace("outside C", "outside CXX").replace("main.c", "main.cpp")
    lists.write_text(text + "target_link_libraries(app opkiln::static)\n")
    flags = [f"-DCMAKE_C_FLAGS={os.environ.get('CFLAGS', '')} -ffast-math"]
    flags += [f"-DCMAKE_CXX_FLAGS={os.environ.get('CFLAGS', '')} -std=c++17"]
    run("cmake", "-B", "b", f"-Dopkiln_DIR={moved}/lib/deep down/cmake/opkiln", *flags, cwd=app)
    run("cmake", "--build", "b", cwd=app)
    shutil.rmtree(moved)
    check_app(app / "b/app")


def test_the_programs_run_and_say_what_they_lack(prefix, app):
    assert version.TEXT in run(prefix / "bin/opkiln", "--version")
    assert run(prefix / "bin/opkiln", "eval", "neg", "1,2", cwd=app) == "[-1, -2]\n"
    assert (prefix / "include/opkiln/precompile.h").is_file()
    (app / "link").symlink_to(prefix / "bin/opkiln-gen")
    assert run(app / "link", "--version", cwd=app) == f"opkiln-gen {version.TEXT}\n"
    message = run(sys.executable, "-S", "-E", app / "link", "my.ops", cwd=app, fails=True)
    assert "needs Jinja2" in message and "Traceback" not in message


def test_code_from_a_later_version_is_refused(prefix, app, tmp_path):
    later = shutil.copytree(prefix, tmp_path / "later", symlinks=True)
    for header in later.rglob("version.h"):
        header.write_text(re.sub(r"MAJOR \d+", "MAJOR 99", header.read_text()))
    run(later / "bin/opkiln-gen", "my.ops", "--prefix", "my", cwd=app)
    cc = [os.environ.get("CC", "cc"), *shlex.split(os.environ.get("CFLAGS", "")), "-DOKL_ONE_ISA"]
    for source in "main.c", "my.c":
        assert "regenerate" in run(*cc, "-E", f"-I{prefix}/include", source, cwd=app, fails=True)
    link = [prefix / "lib/libopkiln.so", f"-Wl,-rpath,{prefix}/lib", "-lm"]
    run(*cc, f"-I{later}/include", "main.c", "my.c", *link, cwd=app)
    message = run(app / "a.out", fails=True)
    assert all(word in message for word in ("regenerate", "version 99.", version.TEXT))

    run(prefix / "bin/opkiln-gen", "my.ops", "--prefix", "my", cwd=app)
    run(*cc, "-fsyntax-only", f"-I{later}/include", "main.c", "my.c", cwd=app)


def test_uninstall_removes_only_what_was_installed(tmp_path):
    place = tmp_path / "a prefix"
    install(place)
    theirs = ["bin/other", "share/opkiln/cache/entry.okl"]
    for name in [*theirs, "share/opkiln/specs/retired.ops"]:
        (place / name).parent.mkdir(exist_ok=True)
        (place / name).touch()
    with (place / "share/opkiln/manifest").open("a") as manifest:
        manifest.write("share/opkiln/specs/retired.ops\n")  # as an older version left it
    install(place)
    assert not (place / "share/opkiln/specs/retired.ops").exists()
    run("make", "uninstall", f"PREFIX={place}")
    assert files(place) == theirs and not (place / "include/opkiln").exists()
    assert "not installed" in run("make", "uninstall", f"PREFIX={place}", fails=True)


def test_a_bad_place_is_refused(tmp_path):
    (tmp_path / "lib").touch()
    assert "cannot write" in install(tmp_path, fails=True)
    assert "misread" in install(tmp_path / "a;b", fails=True)
    assert "under PREFIX" in install(tmp_path / "a", "LIBDIR=../b", fails=True)
    assert files(tmp_path) == ["lib"]


def test_the_archive_holds_the_source_and_can_make_itself(tmp_path):
    name = f"opkiln-{version.TEXT}"
    run("packaging/dist", tmp_path, name)
    run("tar", "xf", f"{name}.tar.gz", cwd=tmp_path)
    run("make", "dist", "BUILD=build", cwd=tmp_path / name)
    with tarfile.open(tmp_path / name / "build" / f"{name}.tar.gz") as again:
        held = {member.name.removeprefix(f"{name}/") for member in again}
    assert held == {path for path in files(tmp_path / name) if not path.startswith("build/")}
    assert {"Makefile", "generated/catalogue.c", "specs/copy.ops", "gen/__main__.py"} <= held
    assert not any(re.match(r"\.git/|\.venv|.*\.(o|pyc)$", path) for path in held)


@pytest.mark.parametrize("library", ["libopkiln.so", "libopkiln.a"])
def test_a_plugin_can_be_unloaded_with_a_context_open(prefix, tmp_path, library):
    cc = [os.environ.get("CC", "cc"), *shlex.split(os.environ.get("CFLAGS", ""))]
    source, flags = ROOT / "tests/plugin.c", [f"-I{prefix}/include", "-ldl", "-lm"]
    link = [prefix / "lib" / library, f"-Wl,-rpath,{prefix}/lib"]
    run(*cc, "-shared", "-fPIC", source, *link, *flags, "-o", "plugin.so", cwd=tmp_path)
    run(*cc, "-DHOST", "-D_GNU_SOURCE", source, *flags, "-o", "host", cwd=tmp_path)
    assert run(tmp_path / "host", tmp_path / "plugin.so", OPKILN_THREADS="4") == "20 rounds\n"
    assert "NODELETE" in run("readelf", "-d", prefix / "lib/libopkiln.so")
