"""Gradients of random specs against finite differences. `make fuzz ARGS=--gradients` runs more."""

import os
import random
from functools import cache
from pathlib import Path

import pytest
from fuzz import batch
from fuzz.device import Device
from fuzz.named import derivable
from fuzz.named.themes import THEMES

FULL = bool(os.environ.get("OPKILN_TEST_FULL"))
OPS = 20 if FULL else 9


@cache
def random_spec(seed):
    text = derivable.random_spec(random.Random(seed), OPS, list(THEMES) * (seed % 2))
    return batch.build_accepted(text, optimised=FULL)[:2]


@pytest.mark.parametrize("seed", range(6 if FULL else 2))
def test_random_gradients_agree_with_finite_differences(seed, device):
    spec = random_spec(seed)
    names = list(derivable.gradients(spec[0]))
    assert len(names) >= OPS / 2
    calls, names = (4, names) if device.name == "cpu" else (1, names if FULL else names[:1])
    reports, tally = batch.check(*spec, device, calls, names=names)
    assert not reports, "\n\n".join(reports)
    assert device.name != "cpu" or tally["slopes"] >= calls * len(names) / 2


def test_corners(library):
    text = Path(__file__).with_name("fuzz").joinpath("named", "gradients.ops").read_text()
    built, names = batch.build(text, optimised=False), list(derivable.gradients(text))
    for name in names:
        reports, tally = batch.check(text, built, Device(library, "cpu"), 8, names=[name])
        assert not reports, "\n\n".join(reports)
        assert tally["slopes"] + tally["flat"], name
