"""python/native. Ops and contexts are given as their addresses."""

from collections.abc import Callable
from typing import Any

def call(
    op: int,
    context: int,
    arguments: tuple[Any, ...],
    outs: tuple[Any, ...] | None,
    axes: int,
    export: object,
    empty: Callable[[Any, tuple[int, ...], int], Any] | None,
    empty_like: Callable[[Any], Any] | None,
    /,
) -> Any:
    """Runs an op on its inputs and scalars, and gives its output, or a tuple of several.

    Each of `outs` is an array, or an okl_dtype (0 to leave it open) for one that is to be made by
    `empty(first array, shape, dtype)`. With no `empty` nothing runs, and those are (shape, dtype).
    `empty_like(first array)` is the quicker way to one that is laid out as that is.
    `export` is a table that `can_exchange`, or gives an array's DLPack capsule, or gives that and
    the okl_dtype that its bits have.
    """

def needed(op: int, /) -> int:
    """A bit for each output whose shape the inputs do not imply, or for all if there is none."""

def can_exchange(table: object, /) -> bool:
    """Whether this `__dlpack_c_exchange_api__` has all that is needed."""

def current_stream(table: object, gpu: int, /) -> int: ...
def library_path() -> str:
    """Of the libopkiln.so that it runs on."""
