"""Dtypes, which go by their names in specs."""

from functools import cache
from typing import Any

import numpy as np

# What NumPy, ml_dtypes and PyTorch call each, in the order of okl_dtype.
DTYPE_NAMES = {
    "bool": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "bf16": "bfloat16",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
BY_ARRAY_NAME = {theirs: ours for ours, theirs in DTYPE_NAMES.items()}
BY_CODE = dict(enumerate(DTYPE_NAMES, 1))
CODES = {dtype: code for code, dtype in BY_CODE.items()}


@cache
def name_of(dtype: Any) -> str:
    """Of a dtype of any array library. One that opkiln lacks keeps its own name."""
    text = np.dtype(dtype).name if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return BY_ARRAY_NAME.get(text, text)
