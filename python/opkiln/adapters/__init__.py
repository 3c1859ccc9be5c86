"""A module for each array library, which is imported when one of its arrays is first met."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ..function import Function

Outs = tuple[Any, ...] | None

_BY_PACKAGE = {"numpy": "numpy", "torch": "torch", "cupy": "cupy", "jax": "jax", "jaxlib": "jax"}


class Adapter(Protocol):
    def call(
        self, f: Function, arguments: tuple[Any, ...], outs: Outs, axes: int, own: int = 0
    ) -> Any:
        """As `_native.call`. `own` has a bit for each of `outs` that `zeros` has just made."""

    def zeros(self, like: Any, shape: tuple[int, ...], dtype: int) -> Any: ...

    def dtype_of(self, array: Any) -> str: ...


class _ByType(dict[type, Adapter]):
    def __missing__(self, kind: type) -> Adapter:
        """NumPy's takes lists and numbers, and refuses the rest."""
        packages = (each.__module__.partition(".")[0] for each in kind.__mro__)
        name = next(filter(None, map(_BY_PACKAGE.get, packages)), "numpy")
        self[kind] = import_module(f".{name}", __name__)
        return self[kind]


BY_TYPE = _ByType()


def stranger(given: object, library: str) -> str:
    """Why an operand cannot join a call on the arrays of that library."""
    kind = f"{type(given).__module__}.{type(given).__name__}".removeprefix("builtins.")
    rule = "a call's arrays are all of NumPy, of PyTorch, of CuPy or of JAX"
    return f"it is a {kind}, not an array of {library}; {rule}"
