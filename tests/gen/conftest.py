"""The devices that specs are run on, and the generator's command."""

import sys

import pytest
from fuzz.batch import BUILD
from fuzz.device import Device

from gen.__main__ import main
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


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(spec, *options):
        (tmp_path / "app.ops").write_text(spec)
        monkeypatch.setattr(sys, "argv", ["opkiln-gen", "app.ops", *options])
        return main(installed=True), *capsys.readouterr()

    return run
