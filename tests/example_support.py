"""Running the programs of examples/."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(__file__).resolve().parent.parent / os.environ.get("OPKILN_BUILD", "build")
# Shared memory only, any number of ranks, and root too, as in a container.
MPIRUN = ["mpirun", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
MPIRUN += ["--oversubscribe", "--allow-run-as-root"]


def needs(program):
    return pytest.mark.skipif(not (BUILD / program).exists(), reason="run make examples first")


def run(*command, device="cpu", cache="", **variables):
    environment = os.environ | {"OPKILN_DEVICE": device, "OPKILN_CACHE_DIR": str(cache)} | variables
    return subprocess.run(command, env=environment, capture_output=True, timeout=600)


def run_ranks(ranks, *command, **how):
    # Open MPI does not free all that it takes.
    return run(*MPIRUN, "-n", str(ranks), *command, ASAN_OPTIONS="detect_leaks=0", **how)


@functools.cache
def skip_if_absent(device):
    ran = run(BUILD / "demo", device=device)
    if ran.returncode and not ran.stdout:
        pytest.skip(ran.stderr.decode().strip())
