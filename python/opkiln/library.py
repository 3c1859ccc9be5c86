"""A loaded library, whose failures are exceptions."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .abi import FUNCTIONS, Status
from .errors import OpkilnError


class Library:
    """libopkiln.so, or a library that links it, such as one of an app's ops.

    `c` has the functions of `abi.FUNCTIONS`.
    """

    def __init__(self, path: Path | str) -> None:
        self._loaded = ctypes.CDLL(str(path))
        self.c = SimpleNamespace(**{f: self.function(f, *types) for f, types in FUNCTIONS.items()})

    def function(self, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        """Any function that it exports, given its ctypes. If it returns a `Status`, it raises."""
        function = self._loaded[name]
        function.argtypes = parameters
        if result is Status:
            function.errcheck = self._check
        else:
            function.restype = result
        return function

    def _check(self, status: Any, function: object, arguments: object) -> Any:
        if status:
            raise OpkilnError(status, self.c.okl_last_error().decode(errors="replace"))
