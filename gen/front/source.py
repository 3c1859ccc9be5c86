"""Turns a spec file, however it was saved, into text."""

import re
from pathlib import Path

from gen import limits
from gen.errors import Source
from gen.front.report import Mistake

# A byte order mark, or else the zero bytes of the ASCII character that a spec starts with.
_WIDE_ENCODINGS = {
    "utf-32-le": rb"\xff\xfe\0\0|[^\0]\0\0\0",
    "utf-32-be": rb"\0\0\xfe\xff|\0\0\0[^\0]",
    "utf-16-le": rb"\xff\xfe|[^\0]\0",
    "utf-16-be": rb"\xfe\xff|\0[^\0]",
}
_WINDOWS_1252 = {0xDC00 + b: bytes([b]).decode("cp1252", "replace") for b in range(0x80, 0x100)}
_LINE_END = re.compile("\r{1,2}\n|[\r\u2028\u2029]")
_ODD_SPACE = re.compile("[\xa0\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\ufeff\u200b\u2060]")


def read(path: Path) -> Source:
    try:
        with open(path, "rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Mistake(f"cannot read this file: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise Mistake(f"a spec file may hold at most {limits.FILE_BYTES >> 20} MB; split it")
    text = _decode(data)
    if "\0" in text:
        raise Mistake("this is not a text file: it holds NUL bytes")
    return Source(str(path), _tidy(text))


def _decode(data: bytes) -> str:
    wide = next((name for name, start in _WIDE_ENCODINGS.items() if re.match(start, data)), None)
    if wide:
        try:
            return data.decode(wide)
        except UnicodeDecodeError as error:
            raise Mistake(
                f"this file starts as {wide.upper()} but is damaged at byte {error.start}; "
                "save it as UTF-8"
            ) from None
    # What is not UTF-8 is taken as Windows-1252, since two editors may have touched one file.
    return data.decode("utf-8", errors="surrogateescape").translate(_WINDOWS_1252)


def _tidy(text: str) -> str:
    text = _LINE_END.sub("\n", text.removesuffix("\x1a"))
    return _INVISIBLE.sub("", _ODD_SPACE.sub(" ", text)).replace("\N{MINUS SIGN}", "-")
