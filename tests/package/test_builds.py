"""Building specs: errors, files and the cache."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from library_support import BUILD

import opkiln
from gen import build

TWICE = "op twice(x) for f64 = 2 * x\n"


def generate(folder, spec=TWICE, **variables):
    """Gives the exit status, and the library or the message."""
    (folder / "-a $b.ops").write_text(spec)
    environment = {**os.environ, "OPKILN_CACHE_DIR": "cache", **variables}
    command = [BUILD / "opkiln-gen", "--build", "--", "-a $b.ops"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stderr if done.returncode else folder / done.stdout.rstrip("\n")


def test_an_error_has_its_line():
    with pytest.raises(opkiln.SpecError) as caught:
        opkiln.compile(TWICE, "\n# Fine.\nop f(x) for f32 = sinn(x)")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.line == 3 and str(error).startswith("<spec 2>:3:19: error: ")
    assert "did you mean 'sin'" in str(error) and "\n    op f(x) for f32 = sinn(x)\n" in str(error)


def test_a_warning_is_pythons():
    spec = "op f(x; base: i64) -> i64 for f32 = s[2] where s[0] = i64(x), s[k+1] = i64(base + k)"
    with pytest.warns(opkiln.SpecWarning, match="<spec>:1:.*i64.k.") as caught:
        opkiln.compile(spec)
    assert caught[0].filename == __file__


def test_files_are_paths_and_may_call_each_other(tmp_path):
    path = tmp_path / "my 'own' é.ops"
    path.write_text(f"# é\n{TWICE}".replace("\n", "\r\n"), encoding="utf-16", newline="")
    ops = opkiln.compile(path, "op sin(x) for f64 = twice(x) + 1")
    assert ops.sin(3.0) == 7 and opkiln.catalogue.sin(0.0) == 0 and "é" in ops.twice.__doc__
    path.write_text("op twice(x) for f64 = 3 * x")
    assert opkiln.compile(path).twice(1.0) == 3 and ops.twice(1.0) == 2
    path.write_text("op")
    with pytest.raises(opkiln.SpecError, match=r"my 'own' é\.ops:1:"):
        opkiln.compile(path)
    with pytest.raises(TypeError, match=r"pathlib\.Path"):
        opkiln.compile(str(path))
    with pytest.raises(FileNotFoundError):
        opkiln.compile(tmp_path / "none.ops")


def test_it_works_with_no_cache_and_beside_a_package_named_gen(tmp_path, monkeypatch):
    (tmp_path / "gen.py").write_text("raise SystemExit('not this one')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("OPKILN_CACHE_DIR", "")
    assert opkiln.compile("op f(x) for f64 = 5 * x").f(np.ones(1)).tolist() == [5]
    assert [path.name for path in tmp_path.iterdir()] == ["gen.py"]


@pytest.mark.parametrize("compiler", ["no-such-cc -O1", "false", "true"])
def test_a_compiler_that_does_not_work_is_named(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(opkiln.OpkilnError, match=f"'{compiler.split()[0]}'") as caught:
        opkiln.compile("op f(x) for f64 = 6 * x")
    assert type(caught.value) is opkiln.OpkilnError


def test_a_spec_needs_an_op():
    with pytest.raises(opkiln.SpecError, match="<spec>: there is no op"):
        opkiln.compile("const A = 1")


def test_a_build_is_made_once_and_again_if_it_is_damaged(tmp_path):
    counted = tmp_path / "cc"
    counted.write_text(f'#!/bin/sh\necho >>runs\nexec {os.environ.get("CC", "cc")} "$@"\n')
    counted.chmod(0o755)

    def runs_after(spec=TWICE):
        status, made = generate(tmp_path, spec, CC="./cc")
        assert status == 0
        return made, len((tmp_path / "runs").read_text())

    made, _ = runs_after()
    assert made.parent == tmp_path / "cache" and runs_after() == (made, 1)
    made.write_bytes(made.read_bytes()[:5000])
    assert runs_after() == (made, 2)
    made.chmod(0o666)
    assert runs_after() == (made, 3)
    other, runs = runs_after(TWICE.replace("2", "3"))
    assert runs == 4 and {*made.parent.iterdir()} == {made, other}


def test_processes_may_build_together(tmp_path):
    for n in range(3):
        (tmp_path / str(n)).mkdir()
    cache = str(tmp_path / "cache")
    with ThreadPoolExecutor() as pool:
        made = {*pool.map(lambda n: generate(tmp_path / n, OPKILN_CACHE_DIR=cache), "012")}
    assert made == {(0, path) for path in (tmp_path / "cache").iterdir()} and len(made) == 1


def test_a_cache_that_others_may_write_is_not_used(tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache").chmod(0o777)
    assert generate(tmp_path) == (build.NO_CACHE, "") and not any((tmp_path / "cache").iterdir())


def test_the_builds_longest_unused_make_room(tmp_path):
    (tmp_path / "cache").mkdir()
    old = [tmp_path / f"cache/ops-{n:032x}.so" for n in range(build.MOST_BUILDS)]
    for n, path in enumerate([tmp_path / "cache/ops-mine.so", *old]):
        path.touch()
        os.utime(path, (n, n))
    _, made = generate(tmp_path)
    assert {*made.parent.iterdir()} == {made, tmp_path / "cache/ops-mine.so", *old[1:]}


def test_importing_it_loads_no_other_array_library():
    program = (
        f"import sys, opkiln; opkiln.__path__.append({str(BUILD)!r}); opkiln.catalogue.neg(1.0)\n"
        "print(*{'torch', 'jax', 'cupy', 'jinja2', 'gen'} & {*sys.modules})"
    )
    home = os.path.dirname(opkiln.__path__[0])
    assert subprocess.check_output([sys.executable, "-c", program], cwd=home) == b"\n"
