"""okl_save_npy and okl_load_npy, against NumPy. tests/test_io.c has the saves that fail."""

import gzip
import io
import pickle
import struct
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from os import mkfifo

import ml_dtypes
import numpy as np
import pytest
from io_support import (
    CODES,
    DEVICES,
    load,
    needs_library,
    noise,
    on_host,
    placed,
    random_view,
    save,
)
from library_support import DTYPES, context_or_skip, library, opened

from opkiln import Context, OpkilnError, Status, dtypes

pytestmark = needs_library
SHAPES = [(), (0,), (1,), (7,), (3, 5), (2, 0, 3), (2, 3, 4), (1,) * 14 + (2, 3)]
SIX = np.arange(6, dtype="<i2").reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "100%s é.npy"


def written(array, writer=np.lib.format.write_array, **options):
    file = io.BytesIO()
    writer(file, array, **options)
    return file.getvalue()


def by_hand(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + SIX.tobytes()


def claiming(shape, descr="<i2"):
    return by_hand(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n")


def loaded(context, path):
    tensor = load(context, path)
    raw = tensor.raw
    array = np.empty(raw.shape[: raw.rank], DTYPES[dtypes.BY_CODE[raw.dtype]])
    assert array.size == 0 or raw.strides[: raw.rank] == [
        s // array.itemsize for s in array.strides
    ]
    context.call("copy", [array], [tensor])
    tensor.free()
    return array


def same(a, b):
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


@pytest.mark.parametrize("device", ["host", *DEVICES])
def test_a_saved_file_has_numpys_bytes(device, path):
    rng = np.random.default_rng(1)
    arrays = [noise(rng, code, shape) for code in CODES for shape in SHAPES]
    arrays += [random_view(rng, noise(rng, code, (4, 5, 6))) for code in ["u1", "f4", "c16"] * 3]
    # Headers of every length, so of every padding.
    arrays += [np.empty((0, 10**n) + (1,) * r, "u1") for n in range(3) for r in range(15)]
    arrays += [np.empty((10**n, 0, 10**m) + (1,) * 13, "u1") for n in (0, 2) for m in range(16)]
    for array in arrays:
        with placed(device if array.size else "host", array) as tensor:
            save(path, tensor)
        assert path.read_bytes() == written(array.copy(order="C")), (array.dtype, array.shape)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("device", DEVICES)
def test_every_order_and_version_loads(device, path):
    context, rng = context_or_skip(device), np.random.default_rng(2)
    for code in CODES:
        for shape in SHAPES:
            array = noise(rng, code, shape)
            for stored in array, array.byteswap().view(array.dtype.newbyteorder()):
                for order in "CF" if device == "cpu" or shape == (2, 3, 4) else "C":
                    version = int(rng.integers(1, 4)), 0
                    path.write_bytes(written(stored.copy(order=order), version=version))
                    assert same(loaded(context, path), array), (stored.dtype, shape, order)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_large_tensors_go_in_pieces(device, path):
    context = context_or_skip(device)
    array = np.arange(2 * 1500 * 3001, dtype="i4").reshape(2, 1500, 3001)
    for view in array, array[:, ::-1].T:
        with placed(device, view) as tensor:
            save(path, tensor)
        assert np.array_equal(np.load(path), view)
    for stored in array, np.asfortranarray(array, ">i4"):
        np.save(path, stored)
        assert np.array_equal(loaded(context, path), array)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 3L), }      \n",
        '{"shape":(2,3,),"fortran_order":False,"descr":"<i2"}',
        "{ u'fortran_order' : False ,\r\n\t'descr': u'=i2', 'shape': ( 2 , 3 ) }\n",
    ],
)
def test_headers_of_other_writers_load(header, path):
    path.write_bytes(by_hand(header))
    assert same(loaded(opened("cpu"), path), SIX)


def test_any_byte_but_0_is_true(path):
    np.save(path, np.array([0, 1, 2, 255], "u1").view(bool))
    assert loaded(opened("cpu"), path).tobytes() == bytes([0, 1, 1, 1])


REFUSED = {
    Status.VALUE: {
        "seems to be empty": b"",
        "such as a .npz": written(SIX, np.savez),
        "gzip": gzip.compress(written(SIX)),
        "a Python pickle": pickle.dumps(SIX),
        "seems to be text": written(SIX, np.savetxt),
        "other binary data": SIX.tobytes(),
        "Git LFS": b"version 1\noid sha256:00\n",
        "saved as text": written(SIX).decode("latin-1").encode(),
        "version 4.0": b"\x93NUMPY\4\0" + written(SIX)[8:],
        "4294967295 bytes long": b"\x93NUMPY\2\0\xff\xff\xff\xff{",
        "ends in its header": written(SIX)[:50],
        "i16 [2, 3], or 12 bytes, but only 11": written(SIX)[:-1],
        "or 2000000000000000 bytes, but only 12": claiming((10**15,)),
        "more than one array": written(SIX) * 2,
        "2 bytes more than": claiming((5,)),
        "sizes of 0 or more": claiming((-2, -3)),
        "expected sizes": claiming("(2 3)"),
        "a tuple": claiming(6),
        "expected the keys": by_hand("{'descr': '<i2', 'shape': (6,)}"),
        "once each": claiming("(2,), 'shape': (3,)"),
        "only spaces": claiming("(6,)}\0"),
        "expected a dtype": claiming((6,), "\x1b[2J"),
    },
    Status.SHAPE: {
        "its rank is 17": written(np.zeros((1,) * 17)),
        "more than 2^62 bytes": claiming((2**32, 2**32)),
        "past 2^63": claiming((2**64 + 6,)),
    },
    Status.DTYPE: {
        "pickled": written(np.array([{}, None])),
        "structured": written(np.zeros(2, "i4,f4")),
        "field by itself": written(np.zeros(2, [("温度", "f4")]), version=(3, 0)),
        "'<U2', it holds strings": written(np.array(["ab"])),
        "'|S2', it holds strings": written(np.array([b"ab"])),
        "dates": written(np.zeros(2, "M8[ns]")),
        "times": written(np.zeros(2, "m8[s]")),
        "long doubles": claiming((1,), "<f16"),
        "ml_dtypes": written(np.zeros(2, ml_dtypes.bfloat16)),
        "float8": written(np.zeros(2, ml_dtypes.float8_e4m3fn)),
        "a.view(np.uint8)": written(np.zeros(2, ml_dtypes.float8_e5m2)),
        "unknown dtype": claiming((1,), "<i3"),
    },
}


@pytest.mark.parametrize(("status", "cause"), [(s, c) for s in REFUSED for c in REFUSED[s]])
def test_a_bad_file_is_refused_before_any_allocation(status, cause, path):
    path.write_bytes(REFUSED[status][cause])
    with closing(Context.open(library(), "cpu")) as context:
        with pytest.raises(OpkilnError) as caught:
            load(context, path)
        assert context.stat("peak_bytes") == 0
    assert caught.value.status == status
    assert str(path) in caught.value.message
    assert cause in caught.value.message


def test_a_pipe_gives_one_array_to_each_load(path):
    big = np.arange(100_000, dtype=">f4")
    mkfifo(path)
    # Held open, so that the pipe outlasts each load.
    with ThreadPoolExecutor() as pool, path.open("r+b", buffering=0) as pipe:
        pool.submit(pipe.write, written(big) + written(SIX))
        assert np.array_equal(loaded(opened("cpu"), path), big)
        assert same(loaded(opened("cpu"), path), SIX)
        save(path, on_host(SIX))
        assert pipe.read(1000) == written(SIX)
    assert path.is_fifo()


@pytest.mark.parametrize("content", [written(SIX)[:-1], claiming((10**15,))], ids=["cut", "huge"])
def test_a_short_pipe_is_refused_and_writes_nothing(content, path):
    mkfifo(path)
    given = np.zeros_like(SIX)
    with ThreadPoolExecutor() as pool, pytest.raises(OpkilnError, match="truncated"):
        pool.submit(path.write_bytes, content)
        load(opened("cpu"), path, on_host(given) if b"(2, 3)" in content else None)
    assert not given.any()


def test_a_descriptors_file_is_written_and_not_replaced():
    with tempfile.NamedTemporaryFile() as file:
        for _ in range(2):
            save(f"/dev/fd/{file.fileno()}", on_host(SIX))
        assert file.read() == written(SIX) * 2


def test_a_save_keeps_the_mode_and_goes_through_symlinks(path, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/step").symlink_to("real.npy")
    path.symlink_to("far/step")
    real = tmp_path / "far/real.npy"
    save(path, on_host(SIX[0]))
    (tmp_path / "plain").touch()
    assert real.stat().st_mode == (tmp_path / "plain").stat().st_mode
    real.chmod(0o640)
    save(path, on_host(SIX))
    assert path.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (written(SIX), 0o640)


def test_the_longest_name_can_be_saved(tmp_path):
    save(tmp_path / ("n" * 255), on_host(SIX))
    assert same(np.load(tmp_path / ("n" * 255)), SIX)
