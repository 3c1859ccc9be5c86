"""Random specs compile everywhere, and agree with the model. `make fuzz` runs more of them."""

import os
import random
import time
from pathlib import Path

import numpy as np
import pytest
from fuzz import batch
from fuzz.device import Device
from fuzz.named import writer as named_writer
from fuzz.named.themes import THEMES
from fuzz.syntax import by_name
from fuzz.writer import random_spec

from opkiln import Context, Op

FULL = bool(os.environ.get("OPKILN_TEST_FULL"))
OPS = 30 if FULL else 14
NAMED_OPS = 20 if FULL else 12
THEMED_OPS = 21 if FULL else 12


@pytest.fixture(scope="module", params=range(5 if FULL else 1))
def spec(request, library):
    text = random_spec(random.Random(request.param), OPS, batch.catalogue())
    return text, batch.build(text, every_isa=FULL)


def test_random_specs_agree_with_the_model(spec, device):
    calls, ops = (10, OPS) if device.name == "cpu" else (2, OPS) if FULL else (1, 4)
    reports, tally = batch.check(*spec, device, calls, names=list(by_name(spec[0]))[:ops])
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= calls * ops * 0.7
    assert not device.runs or tally["exact"] + tally["bounded"] > tally["unsure"]


@pytest.fixture(scope="module", params=range(3 if FULL else 1))
def named_spec(request, library):
    text = named_writer.random_spec(random.Random(request.param), NAMED_OPS)
    return text, batch.build(text, every_isa=FULL)


def test_random_specs_with_indices_agree_with_the_model(named_spec, device):
    calls, ops = (12, NAMED_OPS) if device.name == "cpu" else (2, NAMED_OPS) if FULL else (1, 2)
    names = named_writer.random_ops(named_spec[0])[:ops]
    reports, tally = batch.check(*named_spec, device, calls, names=names, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= calls * ops * 0.7
    assert not device.runs or tally["exact"] > tally["bounded"] + tally["unsure"]


def test_a_gpus_planners_take_random_specs_with_indices(named_spec, library):
    names = named_writer.random_ops(named_spec[0])
    reports, tally = batch.check(*named_spec, Device(library, "plans"), 6, names=names, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= 6 * NAMED_OPS * 0.7


@pytest.fixture(scope="module", params=range(3 if FULL else 1))
def themed_spec(request, library):
    text = named_writer.random_spec(random.Random(request.param), THEMED_OPS, list(THEMES))
    return text, batch.build(text, every_isa=FULL)


def test_random_scans_recurrences_and_draws_agree_with_the_model(themed_spec, device):
    calls, ops = (10, THEMED_OPS) if device.name == "cpu" else (2, THEMED_OPS) if FULL else (1, 3)
    names = named_writer.random_ops(themed_spec[0])[:ops]
    reports, tally = batch.check(*themed_spec, device, calls, names=names, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= calls * ops * 0.7
    assert not device.runs or tally["exact"] + tally["bounded"] > 2 * tally["unsure"]


def test_a_gpus_planners_take_random_scans_recurrences_and_draws(themed_spec, library):
    names = named_writer.random_ops(themed_spec[0])
    reports, tally = batch.check(*themed_spec, Device(library, "plans"), 6, names=names, named=True)
    assert not reports, "\n\n".join(reports)
    assert tally["calls"] >= 6 * THEMED_OPS * 0.7


@pytest.mark.parametrize("file", ["corners.ops", "sequences.ops"])
def test_corners_of_named_indices(library, file):
    text = Path(__file__).with_name("fuzz").joinpath("named", file).read_text()
    built = batch.build(text)
    for name in "cpu", "plans":
        reports, tally = batch.check(text, built, Device(library, name), 8, named=True)
        assert not reports, "\n\n".join(reports)
        assert tally["calls"] >= 8 * tally["ops"] * 0.7


def test_two_chained_products_cost_two_products(library):
    built = batch.build(
        "op f(x, w) -> y[l] for f64 = sum(sum(x[j] * w[j, k] for j) * w[k, l] for k)"
    )
    n, cpu = 3000, Context.open(built, "cpu")
    y, start = np.empty(n), time.process_time()
    cpu.call(Op.generated(built, "my", "f"), [y], [np.ones(n), np.broadcast_to(np.ones(n), (n, n))])
    # That is 2 n^2 terms. As written it would be n^3, which takes several seconds at the least.
    assert time.process_time() - start < 2 and (y == n * n).all()
    cpu.close()
