"""Located messages about specs."""

from collections.abc import Iterable

from gen.ir import Op

_SHOWN = 100  # characters of a long line, on either side of the caret
_JOINERS = "\u200c\u200d"  # invisible, but part of words in some scripts


class SpecErrors(Exception):
    """All the errors of one run, each formatted by `error_at`."""

    def __init__(self, messages: Iterable[str]) -> None:
        self.messages = list(messages)
        super().__init__("\n".join(self.messages))


def printable(text: str) -> str:
    """The text with a space for each character that could steer a terminal or move the caret."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in _JOINERS else " " for c in text)


def error_at(
    file: str, line: int, column: int, line_text: str, message: str, kind: str = "error"
) -> str:
    heading = printable(f"{file}:{line}:{column}: {kind}: {message}")
    if not line_text:
        return heading
    start, end = max(column - 1 - _SHOWN, 0), column + _SHOWN
    before = ("..." if start else "") + line_text[start : column - 1]
    after = line_text[column - 1 : end] + ("..." if end < len(line_text) else "")
    return f"{heading}\n    {printable(before + after).rstrip()}\n    {' ' * len(before)}^"


def error_at_op(op: Op, message: str) -> str:
    return error_at(op.file, op.line, op.column, op.line_text, message)
