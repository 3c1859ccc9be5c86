"""A Python that has PyTorch: this one, or else the one that scripts/setup installs beside it."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

PYTHON = Path(sys.executable)
if not find_spec("torch"):
    PYTHON = Path(__file__).resolve().parents[1] / ".venv/torch/bin/python"

needs_torch = pytest.mark.skipif(not PYTHON.exists(), reason="no PyTorch; run scripts/setup test")
