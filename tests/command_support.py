"""Running the opkiln command, in a folder and with a cache of each test's own."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
OPKILN = ROOT / os.environ.get("OPKILN_BUILD", "build") / "opkiln"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    if not OPKILN.exists():
        pytest.skip("run make first")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPKILN_CACHE_DIR", str(tmp_path / "the cache"))
    monkeypatch.setenv("OPKILN_DEVICE", "cpu")
    monkeypatch.delenv("OPKILN_LOG", raising=False)


def run(line, **options):
    words = [OPKILN, *shlex.split(line)]
    return subprocess.run(words, capture_output=True, text=True, **options)


def output(line):
    done = run(line)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def complaint(line, code, **options):
    done = run(line, **options)
    assert (done.returncode, done.stdout) == (code, ""), done.stderr
    return done.stderr


def operands(line):
    """What bench lists for each tensor and scalar."""
    return "; ".join(re.findall(r"^  \w+ +(.*)", output(f"bench {line}"), re.M))
