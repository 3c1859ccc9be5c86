"""examples/cg, against SciPy."""

import re

import numpy as np
import pytest
from example_support import BUILD, needs, run, skip_if_absent
from scipy import sparse
from scipy.sparse.linalg import cg

pytestmark = needs("cg")


def poisson(size):
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(size, size))
    return sparse.kronsum(line, line, format="csr")


def solve(size, steps, folder, device="cpu"):
    """The solution, and the residual that the program prints."""
    ran = run(BUILD / "cg", str(size), str(steps), folder / "x", device=device)
    assert ran.returncode == 0, ran.stderr
    return np.fromfile(folder / "x"), float(re.search(rb"steps: (\S+)", ran.stdout)[1])


@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
def test_takes_the_steps_that_scipy_takes(tmp_path, device):
    """It stops well short of the solution, which any method would reach."""
    skip_if_absent(device)
    size, steps = 45, 31
    a, load = poisson(size), np.ones(size * size)
    wanted, taken = cg(a, load, rtol=0, maxiter=steps)
    x, residual = solve(size, steps, tmp_path, device)
    assert taken == steps
    np.testing.assert_allclose(x, wanted, rtol=1e-11)
    assert 0.01 < residual == pytest.approx(np.linalg.norm(load - a @ wanted) / size, rel=1e-7)


@pytest.mark.parametrize("size", [1, 2, 200])
def test_more_steps_than_it_needs_do_no_harm(tmp_path, size):
    x, residual = solve(size, 3 * size + 10, tmp_path)
    np.testing.assert_allclose(poisson(size) @ x, 1, rtol=1e-9)
    assert residual < 1e-12


def test_bad_input_is_refused(tmp_path):
    ran = run(BUILD / "cg", "0", "10")
    assert (ran.returncode, ran.stderr.count(b"usage:")) == (2, 1)
    ran = run(BUILD / "cg", "8", "1", tmp_path / "absent" / "x")
    assert ran.returncode == 1
    assert b"x: No such file" in ran.stderr
