"""test_torch.py, where PyTorch is in another Python."""

import subprocess
from importlib.util import find_spec
from pathlib import Path

from torch_support import PYTHON, needs_torch

if not find_spec("torch"):

    @needs_torch
    def test_pytorch_on_the_cpu():
        tests = Path(__file__).with_name("test_torch.py")
        command = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider", tests]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
