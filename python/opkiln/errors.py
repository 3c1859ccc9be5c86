"""The package's exceptions."""

import re

from .abi import Status


class OpkilnError(RuntimeError):
    """A status other than OKL_OK. Its text is the library's message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = Status(status), message

    def __str__(self) -> str:
        return self.message


class SpecError(OpkilnError):
    """A spec that cannot be built. Its text has each error, with its place and its line."""

    @property
    def line(self) -> int | None:
        """The number of the first error's line."""
        place = re.search(r":(\d+):\d+: error: ", self.message)
        return int(place[1]) if place else None


class SpecWarning(UserWarning):
    """A spec that is allowed, but is likely not what was meant."""
