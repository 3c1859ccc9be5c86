"""Ops from one line each, on NumPy, PyTorch, CuPy and JAX arrays.

>>> ops = opkiln.compile("op gated(gate, up) for float = silu(gate) * up")
>>> ops.gated(np.ones(3), np.ones(3))

`catalogue` has opkiln's own ops in the same form. `Library`, `Context` and `Tensor` mirror the C
API, and work with any libopkiln.so.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .abi import Status
from .context import ALL_AXES, Call, Context
from .dtypes import DTYPE_NAMES
from .errors import OpkilnError, SpecError, SpecWarning
from .graph import Graph
from .library import Library
from .ops import Form, Op, all_ops
from .tensor import Tensor

if TYPE_CHECKING:
    from .compiler import Ops as Ops
    from .compiler import catalogue as catalogue
    from .compiler import compile as compile
    from .devices import trim as trim
    from .function import Function as Function

__all__ = [
    "ALL_AXES",
    "DTYPE_NAMES",
    "Call",
    "Context",
    "Form",
    "Graph",
    "Library",
    "Op",
    "OpkilnError",
    "SpecError",
    "SpecWarning",
    "Status",
    "Tensor",
    "all_ops",
]

# These need the compiled module, which pip builds and a source folder lacks.
_HOMES = {
    "Function": "function",
    "Ops": "compiler",
    "catalogue": "compiler",
    "compile": "compiler",
    "trim": "devices",
    "__version__": "devices",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'opkiln' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f".{_HOMES[name]}", __name__), name))


def __dir__() -> list[str]:
    return [*__all__, *_HOMES]
