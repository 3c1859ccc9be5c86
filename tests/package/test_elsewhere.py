"""Tests that need a process of their own. PyTorch may be in another Python, and other tests fork,
which JAX's threads do not allow."""

import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.version import Version
from torch_support import PYTHON, needs_torch

needs_jax = pytest.mark.skipif(
    not find_spec("jax") or Version(version("jax")) < Version("0.10"), reason="no JAX 0.10 or later"
)


@pytest.mark.parametrize(
    ("python", "name"),
    [
        pytest.param(PYTHON, "test_torch.py", marks=needs_torch, id="torch"),
        pytest.param(sys.executable, "test_jax.py", marks=needs_jax, id="jax"),
    ],
)
def test_on_the_devices_present(python, name):
    tests = Path(__file__).with_name(name)
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
