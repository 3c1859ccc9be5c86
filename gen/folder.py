"""Brings an output folder up to date, touching only files that the generator wrote."""

import contextlib
import os
from pathlib import Path

from gen import reference
from gen.files import MARK


class Refused(Exception):
    """The output cannot be written, and the old one is as it was."""


def stale(folder: Path, files: dict[str, str]) -> list[Path]:
    paths = {folder / name: text.encode() for name, text in files.items()}
    return [path for path, text in paths.items() if not path.is_file() or path.read_bytes() != text]


def orphans(folder: Path, files: dict[str, str]) -> list[Path]:
    ours = filter(_is_ours, sorted(folder.rglob("*")))
    return [path for path in ours if path.relative_to(folder).as_posix() not in files]


def write(folder: Path, files: dict[str, str]) -> None:
    """Every new file is complete on disk before the first old one is replaced."""
    paths = stale(folder, files)
    for path in paths:
        if os.path.lexists(path) and not _is_ours(path):
            raise Refused(f"{path} exists and is not a generated file; move it, or write elsewhere")
    drafts = {path: path.with_name(f".{path.name}.{os.getpid()}.tmp") for path in paths}
    try:
        for path, draft in drafts.items():
            _draft(path, draft, files[path.relative_to(folder).as_posix()])
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def freshen(folder: Path, files: dict[str, str], specs: list[Path]) -> None:
    """Makes unchanged files as new as their specs, so that make does not ask for them again."""
    newest = max((spec.stat().st_mtime_ns for spec in specs), default=0)
    for path in (folder / name for name in files):
        if path.stat().st_mtime_ns < newest:
            with contextlib.suppress(OSError):
                os.utime(path)


def _draft(path: Path, draft: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
    except FileExistsError:
        raise Refused(f"cannot write {path}: {path.parent} is not a folder") from None
    except OSError as error:
        raise Refused(f"cannot write {path}: {error.strerror}") from None


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    mark = reference.MARK if path.suffix == ".md" else MARK
    with path.open("rb") as file:
        return file.read(len(mark)) == mark.encode()
