"""A loaded library, whose failures are exceptions."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .abi import FUNCTIONS, Status


class OpkilnError(RuntimeError):
    """A status other than OKL_OK. Its text is the library's message."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return self.message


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
            raise OpkilnError(Status(status), self.c.okl_last_error().decode(errors="replace"))
