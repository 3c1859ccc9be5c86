"""Splits a file into statements, and a statement into tokens."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, pairwise

from gen.errors import Source, printable
from gen.front.syntax import CONSTANT

RESERVED = ("op", "for", "in", "where", "require")

# Its kind, its text and its offset. The kind is "name", "number", "end", or else the text.
Token = tuple[str, str, int]
Statement = tuple[Source, int, int]  # with its start and its end

# An unindented line that can only be a continuation stays with its op, which then gets one error.
_STATEMENT = re.compile(
    r"\n(?:[^\S\n]*(?=op\b|const +\w+ *=(?!=))"
    r"|(?!(?:where|require|for|grad)\b)(?=[^-+*?:=)\],&|<>#\s]))"
)
_COMMENT = re.compile(r"#.*")
_NAME = re.compile(r"(?:op|(const))\b\s*(?:#.*\n\s*)*([A-Za-z_]\w*)", re.ASCII)
_TOKEN = re.compile(
    r"""\s*(?:
      (?P<name>[A-Za-z_]\w*)
    | (?P<skip>\#.*|\Z)
    | (?P<number>0[xX][\w.]*(?:(?<=[pP])[-+][\w.]*)* | \.?\d[\w.]*(?:(?<=[eE])[-+][\w.]*)*)
    | (?P<wrong>\*\*|//|/\*)
    | (?P<symbol>->|<<|>>|[<>=!]=|&&|\|\||[-+*/%&|^~!<>=?:;,()\[\]])
    | (?P<stray>.))""",
    re.VERBOSE | re.ASCII,
)
_ADVICE = {
    "**": "write a power as pow(a, b)",
    "//": "a comment starts with '#', and floor_div(a, b) divides and rounds down",
    "/*": "a comment starts with '#'",
    "\\": "to continue an op, just indent the next line",
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "write '-'"),
    **dict.fromkeys("\xd7\xb7\u22c5\u2217", "write '*'"),
    "\xf7": "write '/'",
    "\u2264": "write '<='",
    "\u2265": "write '>='",
    "\u2260": "write '!='",
    "\u2192": "write '->'",
    "\u03c0": "write 'pi'",
}


class BadSyntax(Exception):
    def __init__(self, offset: int, message: str) -> None:
        super().__init__(message)
        self.offset = offset


def statements(source: Source) -> Iterator[tuple[str, Statement]]:
    """Each with the name of its op, or "". The first is whatever stands above the first op."""
    starts = (match.end() - 1 for match in _STATEMENT.finditer("\n" + source.text))
    for start, end in pairwise(chain([0], starts, [len(source.text)])):
        named = _NAME.match(source.text, start, end)
        yield (CONSTANT if named[1] else "") + named[2] if named else "", (source, start, end)


def tokens(text: str, start: int, end: int) -> Iterator[Token]:
    last_end = start
    for match in _TOKEN.finditer(text, start, end):
        kind = match.lastgroup or ""
        if kind == "skip":
            continue
        word, offset = match[kind], match.start(kind)
        if kind in ("wrong", "stray"):
            raise BadSyntax(offset, _unexpected(word))
        if last_end > start and text[offset - 1] == "\n":
            raise BadSyntax(offset, "indent this line to continue the op above it")
        last_end = match.end()
        yield word if kind == "symbol" or word in RESERVED else kind, word, offset
    yield "end", "", last_end


def on_one_line(text: str) -> str:
    return " ".join(_COMMENT.sub("", text).split())


def comment_above(source: Source, offset: int) -> str:
    line, column = source.locate(offset)
    lines = []
    for number in range(line - 2, -1, -1):
        indent, mark, text = source.lines[number].partition("#")
        if not mark or indent.strip() or len(indent) >= column:
            break
        lines.append(printable(text.lstrip("#")).removeprefix(" ").rstrip())
    return unicodedata.normalize("NFC", "\n".join(reversed(lines)).strip())


def _unexpected(word: str) -> str:
    if word.isascii() and word.isprintable():
        shown = f"'{word}'"
    else:
        shown = f"character U+{ord(word):04X} ({unicodedata.name(word, 'not printable')})"
    advice = _ADVICE.get(word, "" if word.isascii() else "outside comments, a spec is ASCII")
    return f"unexpected {shown}; {advice}" if advice else f"unexpected {shown}"
