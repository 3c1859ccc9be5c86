"""examples/train, against the same model in PyTorch, and under mpirun."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from example_support import BUILD, needs, run, run_ranks, skip_if_absent
from torch_support import PYTHON, needs_torch

pytestmark = needs("train")
TESTS = Path(__file__).parent
# No two sizes are equal, and no number of ranks here divides the batch.
PLAIN = {"layers": 2, "width": 24, "heads": 3, "context": 19, "batch": 5, "steps": 20}
PLAIN |= {"seed": 7, "rate": 0.01, "clip": 1, "dropout": 0}
DROPPING = PLAIN | {"dropout": 0.2}
BLOWING_UP = ["--rate=1000", "--every=1", "--width=8", "--context=4"]
# Without mpirun, Open MPI takes its settings from these.
ALONE = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self", "ASAN_OPTIONS": "detect_leaks=0"}
WORDS = b"the kiln was still warm when she opened it and took out a bowl".split()


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Words in any order, and then one of every byte."""
    path = tmp_path_factory.mktemp("train") / "the text"
    chosen = np.random.default_rng(1).choice(WORDS, 400)
    path.write_bytes(b" ".join(chosen) + bytes(range(256)))
    return path


def launch(*arguments, ranks=0, **how):
    command = [BUILD / "train", *map(str, arguments)]
    return run_ranks(ranks, *command, **how) if ranks else run(*command, **ALONE, **how)


def train(path, options, **how):
    options = {"every": 1, "sample": 0} | options
    ran = launch(*(f"--{name}={value}" for name, value in options.items()), path, **how)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def curve(output):
    """Each step's loss, and its gradient's norm."""
    return np.array(re.findall(rb"^step +\d+  loss (\S+)  norm (\S+)$", output, re.M), float)


@pytest.fixture(scope="module")
def pytorch(text):
    options = json.dumps([PLAIN, DROPPING])
    ran = run(PYTHON, TESTS / "train_model.py", text, options, PYTHONPATH=str(TESTS.parent))
    assert ran.returncode == 0, ran.stderr
    plain, dropping = np.array(json.loads(ran.stdout))
    assert plain[:, 1].min() < PLAIN["clip"] < plain[:, 1].max()
    return plain, dropping


@needs_torch
@pytest.mark.parametrize("device", ["cpu", "opencl", "cuda"])
def test_the_first_20_steps_are_pytorchs(text, pytorch, device):
    skip_if_absent(device)
    found = curve(train(text, PLAIN, device=device))
    np.testing.assert_allclose(found, pytorch[0], rtol=2e-5)


@needs_torch
def test_so_are_those_with_the_same_masks(text, pytorch):
    np.testing.assert_allclose(curve(train(text, DROPPING)), pytorch[1], rtol=2e-5)


@needs_torch
def test_bf16_stays_near_them(text, pytorch):
    found = curve(train(text, DROPPING | {"dtype": "bf16"}))
    np.testing.assert_allclose(found[:, 0], pytorch[1][:, 0], rtol=0.01)


@pytest.mark.parametrize(("ranks", "options"), [(2, PLAIN), (2, DROPPING), (3, DROPPING)])
def test_several_ranks_match_one(text, ranks, options):
    one = curve(train(text, options))
    assert one.shape == (20, 2)
    np.testing.assert_allclose(curve(train(text, options, ranks=ranks)), one, rtol=2e-5)


@pytest.mark.parametrize("ranks", [0, 2])
def test_a_seed_gives_the_same_bits_with_any_number_of_threads(text, ranks):
    options = DROPPING | {"width": 96, "context": 64, "steps": 3, "sample": 20}
    first, again = (train(text, options, ranks=ranks, OPKILN_THREADS=n) for n in "13")
    assert first == again != train(text, options | {"seed": 8}, ranks=ranks)


def test_it_learns_to_spell_with_dropout(text):
    output = train(text, {"width": 32, "context": 12, "steps": 250, "sample": 200})
    losses = curve(output)[:, 0]
    assert losses[0] > 5 and losses[-10:].mean() < 1
    written = output.split(b"\n\n", 1)[1].split()
    assert sum(word in WORDS for word in written) > len(written) / 2 > 10


def test_the_shortest_file_and_the_smallest_model(tmp_path):
    (tmp_path / "two").write_bytes(b"\0\x1b")
    sizes = dict.fromkeys(["layers", "width", "heads", "context", "batch"], 1)
    output = train(tmp_path / "two", sizes | {"steps": 200, "rate": 0.1, "dropout": 0, "sample": 1})
    assert curve(output)[-1, 0] < 0.01
    assert output.endswith(b"\n\n?\n")


def test_only_the_rows_of_a_huge_file_are_read(tmp_path):
    with open(tmp_path / "holes", "wb") as file:
        file.truncate(2**40)
    assert curve(train(tmp_path / "holes", PLAIN))[-1, 0] < 3


def test_bad_input_is_refused(text, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(b"x" * 64)
    os.mkfifo(tmp_path / "pipe")
    for arguments, status, message in [
        ([], 2, b"usage:"),
        ([text, text], 2, b"usage:"),
        (["--stpes=3", text], 2, b"stpes"),
        ([text, "--steps"], 2, b"usage:"),
        (["--steps=0", text], 1, b"--steps takes a number from 1"),
        (["--batch=2.5", text], 1, b"--batch takes a whole number"),
        (["--rate=nan", text], 1, b"--rate takes a number"),
        (["--dropout=1", text], 1, b"--dropout takes a number from 0 to 0.99"),
        (["--dtype=f16", text], 1, b"f32 or bf16"),
        (["--heads=5", text], 1, b"5 heads cannot share a width of 64"),
        (["--device=tpu", text], 1, b"tpu"),
        (["--layers=1000", "--width=65536", text], 1, b"GB of memory"),
        ([*BLOWING_UP, text], 1, b"try a lower --rate"),
        ([tmp_path / "absent"], 1, b"absent: No such file"),
        ([tmp_path], 1, b"is a folder"),
        ([tmp_path / "pipe"], 1, b"not a regular file"),
        ([tmp_path / "empty"], 1, b"it has 0 bytes"),
        ([tmp_path / "short"], 1, b"it has 64 bytes, and needs 65"),
    ]:
        ran = launch(*arguments)
        assert ran.returncode == status and message in ran.stderr, (arguments, ran.stderr)


def test_a_failure_ends_every_rank(text, tmp_path):
    """In the last two cases only one rank fails, while the others wait for it."""
    for arguments, message in [
        (["--batch=1", text], b"2 ranks need a --batch of at least 2"),
        ([text, ":", "-n", 1, BUILD / "train", tmp_path], b"is a folder"),
        ([*BLOWING_UP, text], b"try a lower --rate"),
    ]:
        ran = launch(*arguments, ranks=2)
        assert ran.returncode == 1 and message in ran.stderr, (arguments, ran.stderr)
