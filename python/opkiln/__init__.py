"""opkiln's C library from Python. It needs only NumPy.

>>> cpu = Context.open(Library("build/libopkiln.so"), "cpu")
>>> x, y = np.ones(3), np.empty(3)
>>> cpu.call("add_scalar", [y], [x], [0.5])
"""

from .abi import Status
from .context import ALL_AXES, Call, Context
from .dtypes import DTYPE_NAMES
from .graph import Graph
from .library import Library, OpkilnError
from .ops import Form, Op, all_ops
from .tensor import Tensor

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
    "Status",
    "Tensor",
    "all_ops",
]
