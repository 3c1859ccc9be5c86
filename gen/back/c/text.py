"""Small pieces of C. Users' text is made safe for it here."""

import re
from collections.abc import Iterable, Sequence

from gen.errors import printable


def c_string(text: str) -> str:
    plain = (chr(byte) for byte in text.encode("utf-8", "replace"))
    escapes = {"\n": "\\n", '"': '\\"', "\\": "\\\\"}
    body = "".join(escapes.get(c, c if " " <= c <= "~" else f"\\{ord(c):03o}") for c in plain)
    return '"' + re.sub(r"(?<=\?)\?", r"\\?", body) + '"'  # two in a row may start a trigraph


def c_comment(text: str, indent: str = "") -> str:
    """A block comment that nothing in `text` can end, nest, or splice to the next line."""
    lines = []
    for line in text.split("\n"):
        line = printable(line).rstrip()
        line = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line)
        lines.append(line + " ." if line.endswith("\\") else line)
    return "/* " + f"\n{indent} * ".join(lines).replace(" \n", "\n") + " */"


def mask(bits: Iterable[int]) -> str:
    total = sum(1 << bit for bit in bits)
    return f"{total:#x}" if total else "0"


def table(type: str, rows: Sequence[str], depth: int = 0) -> str:
    """An array of structs: on one line, or with each on its own at that depth."""
    start = f"\n{'    ' * depth}" if depth else ""
    body = "".join(f"{start}{{{row}}}," for row in rows)
    return f"(const {type}[]){{{body}}}" if rows else "NULL"
