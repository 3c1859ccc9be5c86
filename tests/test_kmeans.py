"""examples/kmeans, against SciPy."""

import numpy as np
import pytest
from example_support import BUILD, needs, run, skip_if_absent
from scipy.cluster.vq import kmeans2

pytestmark = needs("kmeans")


def kmeans(points, folder, *numbers, device="cpu"):
    points.tofile(folder / "points")
    return run(BUILD / "kmeans", folder / "points", *map(str, numbers), device=device)


def check(points, folder, clusters, steps, device="cpu"):
    ran = kmeans(points, folder, points.shape[1], clusters, steps, device=device)
    assert ran.returncode == 0, ran.stderr
    table = np.loadtxt(ran.stdout.decode().splitlines())
    exact = points.astype(np.float64)
    centres, labels = kmeans2(exact, exact[:clusters], steps, minit="matrix")
    np.testing.assert_array_equal(table[:, 0], np.bincount(labels, minlength=clusters))
    np.testing.assert_allclose(table[:, 1:], centres, atol=1e-5)


@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
def test_takes_the_steps_that_scipy_takes(tmp_path, device):
    """The clouds overlap, so the centres are still moving at the last step."""
    skip_if_absent(device)
    random = np.random.default_rng(1)
    clouds = 2 * random.standard_normal((12, 5))
    points = random.choice(clouds, 3001) + random.standard_normal((3001, 5))
    check(points.astype(np.float32), tmp_path, 9, 6, device)


def test_a_cluster_with_no_points_keeps_its_centre(tmp_path):
    with pytest.warns(UserWarning, match="empty"):
        check(np.array([[1, 1], [1, 1], [2, 4], [3, 4]], np.float32), tmp_path, 3, 2)


def test_bad_input_is_refused(tmp_path):
    points = np.zeros(6, np.float32)
    for numbers, status, message in [
        ((2, 0, 1), 2, b"usage:"),
        ((4, 1, 1), 1, b"a whole number of points"),
        ((2, 4, 1), 1, b"fewer points"),
    ]:
        ran = kmeans(points, tmp_path, *numbers)
        assert (ran.returncode, ran.stderr.count(message)) == (status, 1)
