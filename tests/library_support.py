"""The built library, and NumPy's dtype for each of its own."""

import os
from functools import cache
from pathlib import Path
from unittest import SkipTest

import ml_dtypes
import numpy as np

from opkiln import DTYPE_NAMES, Context, Library, OpkilnError, Status, all_ops

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")

DTYPES = {ours: np.dtype(getattr(ml_dtypes, name, name)) for ours, name in DTYPE_NAMES.items()}
FLOATS = ["f8e4m3", "f8e5m2", "bf16", "f16", "f32", "f64"]
COMPLEXES = ["c64", "c128"]


@cache
def library():
    return Library(BUILD / "libopkiln.so")


@cache
def opened(device):
    return Context.open(library(), device)


def context_or_skip(device):
    try:
        return opened(device)
    except OpkilnError as error:
        if error.status != Status.NO_DEVICE:
            raise
        raise SkipTest(f"{device}: {error}") from None


@cache
def catalogue():
    """The forms of each op."""
    return {op.name: op.forms for op in all_ops(library())}
