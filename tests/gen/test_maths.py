"""The device maths. A kernel keeps only the functions that it uses, so a gap shows late."""

import re
from pathlib import Path

import pytest

from gen.dialects import CUDA, OPENCL, C

GENERATED = Path(__file__).resolve().parents[2] / "generated"
FILES = ["cuda/maths.cu", "opencl/maths.cl", "include/opkiln/maths.h"]
DEFINITION = re.compile(r"^OKL_(?:FN|SLOW) (?:__attribute__\S+ )?\w+ (\w+)\(", re.MULTILINE)
CALL = re.compile(r"\b((?:f32|f64|c64|c128|[iu]32|[iu]64)_\w+)\(")


def defined(text):
    return {*DEFINITION.findall(text), *re.findall(r"^#define (\w+)\(", text, re.MULTILINE)}


@pytest.mark.parametrize("file", FILES)
def test_every_function_that_a_dialect_calls_is_defined(file):
    text = (GENERATED / file).read_text()
    assert set(CALL.findall(text)) - defined(text) == set()


@pytest.mark.parametrize("dialect", [CUDA, OPENCL, C], ids=lambda d: d.name)
def test_what_is_not_taken_from_the_language_is_written_out(dialect):
    (file,) = (f for f in FILES if f.endswith(dialect.suffix if dialect.device else ".h"))
    assert dialect.own_maths - defined((GENERATED / file).read_text()) == set()
