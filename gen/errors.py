"""Located messages about specs."""

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

_SHOWN = 100  # characters of a long line, on either side of the caret
_JOINERS = "\u200c\u200d"  # invisible, but part of words in some scripts


class SpecErrors(Exception):
    """All the errors of one run, each formatted by `Place.message`."""

    def __init__(self, messages: Iterable[str]) -> None:
        self.messages = list(messages)
        super().__init__("\n".join(self.messages))


def printable(text: str) -> str:
    """The text with a space for each character that could steer a terminal or move the caret."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _JOINERS else " " for c in text)


@dataclass(eq=False)
class Source:
    name: str
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> Sequence[int]:
        return array("q", accumulate((len(line) + 1 for line in self.lines), initial=0))

    def locate(self, offset: int) -> tuple[int, int]:
        """The line and the column, both from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


class Place(NamedTuple):
    source: Source
    offset: int

    def __str__(self) -> str:
        line, column = self.source.locate(self.offset)
        return f"{self.source.name}:{line}:{column}"

    def message(self, text: str, kind: str = "error") -> str:
        """With the line below it, and a caret."""
        line, column = self.source.locate(self.offset)
        heading, line_text = printable(f"{self}: {kind}: {text}"), self.source.lines[line - 1]
        if not line_text:
            return heading
        start, end = max(column - 1 - _SHOWN, 0), column + _SHOWN
        before = ("..." if start else "") + line_text[start : column - 1]
        after = line_text[column - 1 : end] + ("..." if end < len(line_text) else "")
        return f"{heading}\n    {printable(before + after).rstrip()}\n    {' ' * len(before)}^"
