"""Users' text, made safe for C."""

import re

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
