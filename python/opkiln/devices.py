"""The package's own library, and the contexts that it has opened. They last until the exit."""

from ctypes import c_char_p
from functools import cache

from . import _native
from .context import Context
from .library import Library

LIBRARY = Library(_native.library_path())
__version__: str = LIBRARY.function("okl_version", c_char_p)().decode()

_opened: list[Context] = []


def _keep(context: Context) -> int:
    _opened.append(context)
    return context.raw.value or 0


@cache
def named(device: str) -> int:
    return _keep(Context.open(LIBRARY, device))


@cache
def on_stream(gpu: int, stream: int) -> int:
    return _keep(Context.open_cuda(LIBRARY, gpu, stream))


def trim() -> None:
    """Gives back the scratch memory that opkiln keeps for later calls."""
    for context in _opened:
        context.trim()
