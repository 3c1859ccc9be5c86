"""Compiles an app's ops into a shared library, and keeps that beside the cached kernels."""

import contextlib
import hashlib
import os
import platform
import shlex
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gen import limits

NO_COMPILER, NO_CACHE = 3, 4
MOST_BUILDS = 256

_ROOT = Path(__file__).resolve().parent.parent
_HEADERS = "include", "generated/include"
_TOOLS = "gen/**/*.py", "templates/c/*", "specs/*.ops", *(f"{each}/**/*.h" for each in _HEADERS)
_FLAGS = "-std=gnu11 -O3 -fno-fast-math -ffp-contract=off -shared -fPIC -DOKL_LISTS_OPS"
_DIGEST_BYTES = 16


class Stopped(Exception):
    """With an exit status. What there is to say has been said."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


@dataclass(frozen=True)
class Recipe:
    specs: Sequence[Path]
    prefix: str
    only: str | None
    link: Path | None  # without it, opkiln's functions are left for the program to supply
    generate: Callable[[Path], int]  # writes the C files in a folder, and gives an exit status

    def build_in(self, folder: Path) -> Path:
        image = self._image()
        folder.mkdir(parents=True, exist_ok=True)
        return _write(folder.absolute() / f"lib{self.prefix}.so", image)

    def cached(self) -> Path:
        folder = _cache_folder()
        if not all(spec.is_file() for spec in self.specs):  # a pipe can be read only once
            raise Stopped(NO_CACHE)
        key = self._key()
        entry = folder / f"ops-{key}.so"
        if _is_sound(entry):
            with contextlib.suppress(OSError):
                os.utime(entry)
            return entry
        if not os.access(folder, os.W_OK):
            raise Stopped(NO_CACHE)
        image = self._image()
        if self._key() != key:  # a spec was edited meanwhile
            raise Stopped(NO_CACHE)
        _make_room(folder)
        try:
            return _write(entry, image + _digest(image))  # a loader reads no further than it needs
        except OSError:
            raise Stopped(NO_CACHE) from None

    def _key(self) -> str:
        settings = self.prefix, self.only, bool(self.link), _compiler()
        parts = [ascii((*settings, platform.machine(), platform.libc_ver())).encode()]
        for path in *self.specs, *sorted(path for each in _TOOLS for path in _ROOT.glob(each)):
            with open(path, "rb") as file:
                parts.append(file.read(limits.FILE_BYTES + 1))
        return _digest(b"".join(map(_digest, parts))).hex()

    def _image(self) -> bytes:
        with tempfile.TemporaryDirectory() as scratch:
            return self._compile(Path(scratch))

    def _compile(self, scratch: Path) -> bytes:
        if status := self.generate(scratch):
            raise Stopped(status)
        made, compiler = scratch / "made.so", _compiler()
        command = [*compiler, *_FLAGS.split(), *(f"-I{_ROOT / each}" for each in _HEADERS)]
        command += ["-o", str(made), "-xc", str(scratch / f"{self.prefix}.c"), "-xnone", "-lm"]
        command += [str(self.link.absolute())] if self.link else []
        try:
            failed = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        except OSError as error:
            problem = f"cannot run the C compiler {compiler[0]!r}: {error.strerror}"
            print(f"error: {problem}; install gcc or clang, or set CC", file=sys.stderr)
            raise Stopped(NO_COMPILER) from None
        if failed or not made.exists():
            print(f"error: {compiler[0]!r} could not compile the generated code", file=sys.stderr)
            raise Stopped(NO_COMPILER)
        return made.read_bytes()


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def _is_trusted(path: Path) -> bool:
    info = path.stat()
    return not info.st_mode & stat.S_IWOTH and info.st_uid in (0, os.geteuid())


def _cache_folder() -> Path:
    """The one that the runtime would use, by the same rules."""
    named, xdg, home = map(os.environ.get, ("OPKILN_CACHE_DIR", "XDG_CACHE_HOME", "HOME"))
    if named is None:
        named = f"{xdg}/opkiln" if xdg and xdg[0] == "/" else home and f"{home}/.cache/opkiln"
    with contextlib.suppress(OSError):
        if named:
            os.makedirs(named, 0o700, exist_ok=True)
            if _is_trusted(Path(named)):
                return Path(named).absolute()
    raise Stopped(NO_CACHE)


def _is_sound(entry: Path) -> bool:
    try:
        data = entry.read_bytes()
        return _is_trusted(entry) and _digest(data[:-_DIGEST_BYTES]) == data[-_DIGEST_BYTES:]
    except OSError:
        return False


def _make_room(folder: Path) -> None:
    with contextlib.suppress(OSError):  # another process may be doing the same
        entries = folder.glob(f"ops-{'[0-9a-f]' * 2 * _DIGEST_BYTES}.so")
        for entry in sorted(entries, key=os.path.getmtime, reverse=True)[MOST_BUILDS - 1 :]:
            entry.unlink()


def _write(path: Path, data: bytes) -> Path:
    """As a new file, since a running program may have the old one mapped."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
    return path
