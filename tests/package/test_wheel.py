"""The package as pip installs it, and the manual's first steps as a new user takes them."""

import os
import re
import shutil
import sys

import pytest
from install_support import BUILD, FULL, ROOT, install, run
from test_docs import PAGES, blocks
from torch_support import PYTHON, needs_torch

from gen import version

TUTORIAL = ROOT / "docs/tutorial.md"
PIP = "-m", "pip", "--quiet", "--disable-pip-version-check"


def fresh(folder, source, **variables):
    """The Python of a new environment, with opkiln from `source`."""
    run(sys.executable, "-m", "venv", "--without-pip", folder / "the venv")
    python = folder / "the venv/bin/python"
    run(sys.executable, *PIP, "--python", python, "install", source, cwd=folder, **variables)
    return python


def run_python(python, page, folder, with_torch=False, **variables):
    """Runs a page's blocks of Python as one program, which must print what the page shows."""
    found = blocks(page)
    code = [b for b in found if b.language == "python" and (with_torch or "torch" not in b.text)]
    later = [found[found.index(b) + 1] for b in code if b is not found[-1]]
    shown = "".join(b.text for b in later if b.language == "text" and b.lead.endswith("prints:"))
    program = "".join(b.text for b in code)
    assert run(python, "-W", "error::UserWarning", "-c", program, cwd=folder, **variables) == shown


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Of what is built, whatever flags it was built with."""
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "make").write_text(f'#!/bin/sh\nexec {shutil.which("make")} -o python "$@"\n')
    (folder / "make").chmod(0o755)
    variables = {"PATH": f"{folder}:{os.environ['PATH']}", "OPKILN_BUILD": str(BUILD)}
    run(sys.executable, *PIP, "wheel", "--no-deps", "-w", folder, ROOT, **variables)
    (made,) = folder.glob(f"opkiln-{version.TEXT}-cp310-abi3-*.whl")
    return made


@pytest.fixture(scope="module")
def python(wheel, tmp_path_factory):
    return fresh(tmp_path_factory.mktemp("user"), wheel)


WITH_PYTHON = [page for page in PAGES if any(b.language == "python" for b in blocks(page))]


@pytest.mark.parametrize("page", WITH_PYTHON, ids=lambda page: page.name)
def test_the_manuals_python_runs_from_a_wheel(python, page, tmp_path):
    run_python(python, page, tmp_path)


@needs_torch
def test_the_tutorial_trains(wheel, tmp_path):
    run(sys.executable, *PIP, "install", "--no-deps", "--target", tmp_path / "site", wheel)
    run_python(PYTHON, TUTORIAL, tmp_path, True, PYTHONPATH=str(tmp_path / "site"))


@pytest.mark.parametrize("kind", ["git", "archive"])
def test_pip_builds_it_from_source(kind, tmp_path):
    if kind == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a clone")
    if kind == "archive" and not FULL:
        pytest.skip("each compiles the library, so this one is left to make test-full")
    source = f"git+{ROOT.as_uri()}" if kind == "git" else run("packaging/dist", tmp_path, "it")[:-1]
    quickly = {"CFLAGS": "-O0 -DOKL_ONE_ISA", "OPKILN_BUILD": "build"}
    run_python(fresh(tmp_path, source, **quickly), TUTORIAL, tmp_path)


def test_its_commands_need_no_activation(python, tmp_path):
    (tmp_path / "my.ops").write_text("op twice(x) for f32 = 2 * x")
    bare = {"cwd": tmp_path, "PATH": "/usr/bin:/bin"}
    assert run(python.with_name("opkiln"), "eval", "my.ops", "1,2", **bare) == "[2, 4]\n"
    run(python.with_name("opkiln-gen"), "my.ops", "--prefix", "my", **bare)
    assert "my_twice_f32" in (tmp_path / "my.h").read_text()
    program = "import opkiln; print(opkiln.__version__)"
    assert run(python, "-c", program, **bare) == f"{version.TEXT}\n"


def test_the_tutorial_works_from_top_to_bottom(python, tmp_path):
    """Its files are saved and its commands run, but for the installs, which this does itself."""
    install(tmp_path / ".local")
    script, checked = [f'PATH="{python.parent}:$PATH"'], []
    for block in blocks(TUTORIAL):
        before = "\n".join(TUTORIAL.read_text().splitlines()[: block.line - 2])
        prose = before.strip().rpartition("\n\n")[2]
        if name := re.search(r"[Ss]ave this as `([^`]+)`", prose):
            (tmp_path / name[1]).write_text(block.text)
        elif block.language == "sh":
            script += [x for x in block.text.splitlines() if not re.search(r"\binstall\b", x)]
        elif block.language in ("console", "text"):
            typed = re.match(r"\$ (.*)\n", block.text)
            command = typed[1] if typed else re.fullmatch("`(.*)` prints:", prose)[1]
            script.append(f"{{ {command}; }} >printed{len(checked)}")
            checked.append(block.text[typed.end() if typed else 0 :])
    run("sh", "-ec", "\n".join(script), cwd=tmp_path, HOME=str(tmp_path))
    assert len(checked) == 4
    assert [(tmp_path / f"printed{n}").read_text() for n in range(4)] == checked
    assert run(tmp_path / "build/app") == checked[-1]
