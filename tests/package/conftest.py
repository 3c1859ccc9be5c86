"""The package runs from python/, with its compiled module from the build folder."""

import os
from pathlib import Path

import pytest

import opkiln

BUILD = Path(__file__).resolve().parents[2] / os.environ.get("OPKILN_BUILD", "build")
opkiln.__path__.append(str(BUILD))
collect_ignore = [
    "test_jax.py",
    "test_torch.py",
]  # test_elsewhere.py runs them, unless they are named


@pytest.fixture(autouse=True, scope="module")
def cache(tmp_path_factory):
    if not (BUILD / "_native.abi3.so").exists():
        pytest.skip("run make python first")
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setenv("OPKILN_CACHE_DIR", str(folder))
        yield folder
