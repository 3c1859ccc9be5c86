"""The functions of <opkiln/io.h>, and seeded arrays and views to give them."""

import ctypes
import os
from contextlib import contextmanager

import numpy as np
import pytest
from library_support import BUILD, context_or_skip, library

from opkiln import Status, Tensor, abi, dtypes

needs_library = pytest.mark.skipif(not (BUILD / "libopkiln.so").exists(), reason="run make first")
DEVICES = ["cpu", "opencl", "cuda"]
CODES = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
TENSOR = abi.okl_tensor


def save(path, tensor):
    function = library().function("okl_save_npy", Status, ctypes.c_char_p, TENSOR)
    function(os.fsencode(path), tensor.raw)


def load(context, path, into=None):
    types = abi.CONTEXT, ctypes.POINTER(TENSOR), ctypes.c_char_p
    tensor = into or Tensor(library())
    library().function("okl_load_npy", Status, *types)(context.raw, tensor.raw, os.fsencode(path))
    return tensor


def on_host(array):
    return Tensor.from_numpy(library(), array)


@contextmanager
def placed(device, array):
    """The same view, on the host or of a copy of its memory on a device."""
    view = on_host(array)
    if device == "host":
        yield view
        return
    raw = view.raw
    memory = Tensor.host(library(), raw.data, "u8", [raw.bytes], array)
    (copy,) = context_or_skip(device).call("copy", [None], [memory])
    typed = copy.view_as(dtypes.BY_CODE[raw.dtype])
    yield typed.strided(array.shape, raw.strides[: raw.rank], raw.offset)
    copy.free()


def noise(rng, code, shape):
    """Random bits."""
    dtype = np.dtype(code)
    data = rng.integers(0, 2 if code == "b1" else 256, np.prod(shape, dtype=int) * dtype.itemsize)
    return data.astype("u1").view(dtype).reshape(shape)


def random_view(rng, array):
    """Permuted, stepped, flipped and broadcast."""
    view = array.transpose(rng.permutation(array.ndim))
    view = view[(*(slice(None, None, rng.choice([1, 1, -1, 2, -3])) for _ in view.shape), ...)]
    return np.broadcast_to(view, (2, *view.shape)) if rng.random() < 0.3 else view
