"""The devices that specs are run on."""

import pytest
from fuzz.batch import BUILD
from fuzz.device import Device

from opkiln import OpkilnError, Status


@pytest.fixture(scope="session", params=["cpu", "opencl", "cuda", "nvrtc"])
def device(request, library):
    try:
        return Device(library, request.param)
    except OpkilnError as error:
        if error.status != Status.NO_DEVICE:
            raise
        pytest.skip(f"{request.param}: {error}")


@pytest.fixture(scope="session")
def library():
    if not all((BUILD / name).exists() for name in ("libopkiln.so", "libfake_gpu.so")):
        pytest.skip("run make all tests first")
    if "-fsanitize" in (BUILD / "flags").read_text():
        pytest.skip("Python cannot load a library that was built with a sanitizer")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPKILN_CACHE_DIR", "")
        yield BUILD
