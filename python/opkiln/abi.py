"""The declarations of <opkiln/core.h>, op.h, sort.h and graph.h, for ctypes."""

from collections.abc import Sequence
from ctypes import (
    POINTER,
    Array,
    Structure,
    Union,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from enum import IntEnum
from typing import Any

MAX_RANK = 16
MAX_TENSORS = 16


class Status(IntEnum):
    """okl_status, less the prefix of its names."""

    OK = 0
    ARGUMENT = 1
    DTYPE = 2
    SHAPE = 3
    VALUE = 4
    NO_DEVICE = 5
    UNSUPPORTED = 6
    MEMORY = 7
    COMPILE = 8
    DEVICE = 9


class okl_tensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("bytes", c_size_t),
        ("context", c_void_p),
        ("id", c_uint64),
        ("fault", c_char_p),
        ("offset", c_int64),
        ("dtype", c_int),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("reserved", c_uint64),
    )


class _Number(Union):
    _fields_ = (("i", c_int64), ("u", c_uint64), ("f", c_double * 2))


class okl_scalar(Structure):
    _anonymous_ = ("as",)
    _fields_ = (("dtype", c_int), ("as", _Number))


class okl_form(Structure):
    _fields_ = (("code", c_void_p), ("dtypes", POINTER(c_uint8)))


class okl_op(Structure):
    _fields_ = (
        ("version", c_uint32),
        ("name", c_char_p),
        ("signature", c_char_p),
        ("doc", c_char_p),
        ("out_count", c_int32),
        ("in_count", c_int32),
        ("scalar_count", c_int32),
        ("takes_axes", c_bool),
        ("whole", c_uint32),
        ("params", POINTER(c_char_p)),
        ("form_count", c_int32),
        ("forms", POINTER(okl_form)),
    )


CONTEXT = c_void_p
GRAPH, OP, AXES = c_void_p, POINTER(okl_op), c_uint32
_INTEGERS = POINTER(c_int64)
_TENSOR_LIST = POINTER(okl_tensor), c_int
_SORTED = POINTER(okl_tensor), POINTER(okl_tensor)
_SCALAR_LIST = POINTER(okl_scalar), c_int

# The result, then the parameters.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "okl_open": (Status, POINTER(CONTEXT), c_char_p),
    "okl_open_cuda": (Status, POINTER(CONTEXT), c_int, c_void_p),
    "okl_device_name": (c_char_p, CONTEXT),
    "okl_sync": (Status, CONTEXT),
    "okl_trim": (Status, CONTEXT),
    "okl_close": (None, CONTEXT),
    "okl_last_error": (c_char_p,),
    "okl_stat": (c_int64, CONTEXT, c_char_p),
    "okl_host": (okl_tensor, c_void_p, c_int, c_int, _INTEGERS),
    "okl_wrap": (okl_tensor, CONTEXT, c_void_p, c_size_t, c_int, c_int, _INTEGERS),
    "okl_free": (Status, POINTER(okl_tensor)),
    "okl_strided": (okl_tensor, okl_tensor, c_int, _INTEGERS, _INTEGERS, c_int64),
    "okl_permute": (okl_tensor, okl_tensor, c_int, _INTEGERS),
    "okl_flip": (okl_tensor, okl_tensor, AXES),
    "okl_view_as": (okl_tensor, okl_tensor, c_int),
    "okl_concat": (Status, CONTEXT, POINTER(okl_tensor), *_TENSOR_LIST, c_int),
    "okl_sort": (Status, CONTEXT, *_SORTED, okl_tensor, c_int, c_bool),
    "okl_topk": (Status, CONTEXT, *_SORTED, okl_tensor, c_int64, c_int, c_bool),
    "okl_record": (Status, CONTEXT),
    "okl_record_end": (Status, CONTEXT, POINTER(GRAPH)),
    "okl_replay": (Status, GRAPH),
    "okl_graph_free": (None, GRAPH),
    "okl_find_op": (OP, c_char_p),
    "okl_nth_op": (OP, c_int),
    "okl_call": (Status, CONTEXT, OP, *_TENSOR_LIST, *_TENSOR_LIST, *_SCALAR_LIST, AXES),
}


def integers(items: Sequence[int]) -> "Array[c_int64]":
    return (c_int64 * len(items))(*items)


def axes_mask(axes: Sequence[int]) -> int:
    """The union of OKL_AXIS of each."""
    return sum({1 << (axis & 31) for axis in axes})
