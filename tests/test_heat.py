"""examples/heat, under mpirun."""

import re

import numpy as np
import pytest
from example_support import BUILD, needs, run_ranks, skip_if_absent

pytestmark = needs("heat")
SIZE, STEPS = 50, 41


def heat(ranks, *arguments, **how):
    return run_ranks(ranks, BUILD / "heat", *map(str, arguments), **how)


def solve(ranks, folder, device):
    """The plate, and how many kernels the ranks compiled and loaded."""
    ran = heat(ranks, SIZE, STEPS, folder / "the plate", device=device, cache=folder / "cache")
    assert ran.returncode == 0, ran.stderr
    plate = np.fromfile(folder / "the plate", np.float32).reshape(SIZE, SIZE)
    assert np.float32(re.search(rb"steps: (\S+)", ran.stdout)[1].decode()) == plate.max()
    counts = re.search(rb"(\d+) compiled, (\d+) from the cache", ran.stdout)
    return plate, int(counts[1]), int(counts[2])


def reference():
    """In f32 and in the spec's order, so the bits are the same."""
    place = np.arange(SIZE, dtype=np.float32) / np.float32(SIZE)
    x, y = place - np.float32(0.3), place[:, None] - np.float32(0.4)
    u = np.where(x * x + y * y < 1 / 16, 100, 0).astype(np.float32)
    for _ in range(STEPS):
        p = np.pad(u, 1)
        u = u + np.float32(0.2) * (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * u)
    return u


@pytest.mark.parametrize("ranks", [1, 4])
def test_any_number_of_ranks_gives_the_same_bits(tmp_path, ranks):
    np.testing.assert_array_equal(solve(ranks, tmp_path, "cpu")[0], reference())


@pytest.mark.parametrize("device", ["opencl", "cuda"])
def test_ranks_compile_each_kernel_once_between_them(tmp_path, device):
    skip_if_absent(device)
    plate, compiled, loaded = solve(2, tmp_path, device)
    np.testing.assert_array_equal(plate, reference())
    assert compiled == loaded > 0
    plate, compiled, loaded = solve(1, tmp_path, device)
    np.testing.assert_array_equal(plate, reference())
    assert compiled == 0 < loaded


def test_bad_input_is_refused(tmp_path):
    ran = heat(3, 2, 10)
    assert (ran.returncode, ran.stderr.count(b"usage:")) == (2, 1)
    ran = heat(1, 8, 1, tmp_path / "absent" / "plate")
    assert ran.returncode == 1
    assert b"plate: No such file" in ran.stderr
