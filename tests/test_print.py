"""okl_print gives the text of NumPy's print."""

import ctypes
import locale
import shutil
import subprocess

import numpy as np
import pytest
from io_support import CODES, DEVICES, TENSOR, needs_library, noise, placed, random_view
from library_support import DTYPES, library

from opkiln import Status

pytestmark = [
    needs_library,
    pytest.mark.skipif(
        np.lib.NumpyVersion(np.__version__) < "2.3.0",
        reason="NumPy before 2.3 turns to exponents later for f16 and f32",
    ),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
LIBC = ctypes.CDLL(None)
LIBC.open_memstream.restype = ctypes.c_void_p
SPECIAL = [0.0, -0.0, np.nan, np.inf, -np.inf]
EDGES = [1e-4, 9.9999999999e-5, 0.99999999999, 999, 1000, 1001, 1e6, 1e8, 1e16, 9.9999999999e99]


def printed(array, device="host"):
    text, length = ctypes.c_char_p(), ctypes.c_size_t()
    stream = ctypes.c_void_p(LIBC.open_memstream(ctypes.byref(text), ctypes.byref(length)))
    with placed(device if array.size else "host", array) as tensor:
        library().function("okl_print", Status, ctypes.c_void_p, TENSOR)(stream, tensor.raw)
    LIBC.fclose(stream)
    result = text.value.decode()
    LIBC.free(text)
    return result


def random_reals(rng, shape):
    values = rng.standard_normal(shape) if rng.random() < 0.5 else rng.uniform(0.1, 9, shape)
    values = np.round(values, rng.choice([0, 1, 2, 3, 7, 17]))
    values = np.array(values * 10.0 ** rng.choice([0, 0, 0, 2, -3, 5, 7, -9, 30, -100, 300]))
    for others in SPECIAL, EDGES:
        share = rng.choice([0, 0, 0, 0, 0.2, 1])
        values = np.where(rng.random(shape) < share, rng.choice(others, shape), values)
    return values


def random_array(rng):
    code, rank = rng.choice(CODES + CODES[-5:] * 2), rng.choice([0, 1, 1, 2, 2, 3, 4])
    longest = rng.choice([3, [1, 1200, 45, 13, 8][rank]])
    shape = tuple(rng.integers(1, longest + 1, rank))
    array = noise(rng, code, shape)
    if rng.random() < 0.8 and code[0] in "iu":
        array >>= int(rng.integers(8 * array.itemsize))
    elif rng.random() < 0.8 and code[0] in "fc":
        for part in (array.real, array.imag)[: 1 + (code[0] == "c")]:
            part[...] = random_reals(rng, shape)
    return random_view(rng, array) if rng.random() < 0.4 else array


@pytest.mark.parametrize("device", ["host", *DEVICES])
def test_seeded_arrays(device):
    rng = np.random.default_rng(list(device.encode()))
    for _ in range(2000 if device == "host" else 150):
        array = random_array(rng)
        assert printed(array, device) == f"{array!s}\n", array.dtype


def test_every_f16_has_numpys_digits():
    for row in np.arange(2**16, dtype="u2").view("f2").reshape(-1, 128):
        assert printed(row) == f"{row}\n"


@pytest.mark.parametrize("code", ["f2", "f4", "f8"])
def test_powers_of_two_and_thresholds(code):
    info = np.finfo(code)
    values = np.append(2.0 ** np.arange(info.minexp - info.nmant, info.maxexp), EDGES).astype(code)
    for x in np.concatenate([values, np.nextafter(values, 0), np.nextafter(values, np.inf)]):
        for array in np.array(x), np.array([x]), np.array([x, 1], code):
            assert printed(array) == f"{array!s}\n"


@pytest.mark.parametrize(
    "shape", [(0,), (2, 0), (0, 2000), (1000,), (1001,), (1,) * 15 + (40,), (2,) * 11, (7,) * 6]
)
def test_shapes_at_the_limits(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    assert printed(array) == f"{array}\n"


@pytest.mark.parametrize(("shape", "edge"), [((7,) * 7, 2), ((5,) * 9, 1)])
def test_many_axes_get_fewer_items_at_their_edges(shape, edge):
    array = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    with np.printoptions(edgeitems=edge):
        assert printed(array) == f"{array}\n"


@pytest.mark.parametrize("dtype", ["bf16", "f8e4m3", "f8e5m2"])
def test_narrow_floats_are_shown_as_f32(dtype):
    rng = np.random.default_rng(3)
    for shape in [(), (5,), (3, 40)] * 10:
        array = random_reals(rng, shape).astype(DTYPES[dtype])
        assert printed(array) == f"{array.astype('f4')!s}\n"


@pytest.mark.skipif(not shutil.which("localedef"), reason="localedef is not installed")
def test_a_decimal_comma_changes_nothing(tmp_path, monkeypatch):
    source = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    command = ["localedef", "-c", "-f", tmp_path / "map", tmp_path / "comma"]
    characters = "".join(f"<U{c:04X}> \\x{c:02x}\n" for c in range(128))
    (tmp_path / "map").write_text(f"<code_set_name> ASCII\nCHARMAP\n{characters}END CHARMAP\n")
    subprocess.run(command, input=source, text=True, capture_output=True)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    try:
        assert locale.localeconv()["decimal_point"] == ","
        assert printed(np.array([1234.5, 0.1], "f4")) == "[1.2345e+03 1.0000e-01]\n"
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)
