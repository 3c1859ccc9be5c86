"""Has the generator build specs, and loads the result."""

import os
import subprocess
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from . import _native, generator
from .abi import Status
from .errors import OpkilnError, SpecError, SpecWarning
from .ops import Op, built_ops

_BAD_SPEC, _NO_CACHE = 1, 4  # of the generator's exit statuses
_ENOUGH_BYTES = 8 << 20  # for the generator to refuse a longer file


class Spec(NamedTuple):
    """A spec as it was when it was compiled, since a gradient may be derived much later."""

    name: str
    data: bytes

    @classmethod
    def read(cls, path: os.PathLike[str]) -> "Spec":
        with open(path, "rb") as file:
            return cls(os.fspath(path), file.read(_ENOUGH_BYTES))


@cache
def build(specs: tuple[Spec, ...], only: str | None = None) -> list[Op]:
    with TemporaryDirectory() as folder:
        paths = [f"{folder}/{number}.ops" for number in range(len(specs))]
        for path, spec in zip(paths, specs, strict=True):
            Path(path).write_bytes(spec.data)
        words = [*(["--only", only] if only else []), *paths]
        done = _generate(words)
        if done.returncode == _NO_CACHE:
            done = _generate([*words, "-o", folder])
        said = done.stderr.decode(errors="replace").rstrip()
        for path, spec in zip(paths, specs, strict=True):
            said = said.replace(path, spec.name)
        if done.returncode:
            kind = SpecError if done.returncode == _BAD_SPEC else OpkilnError
            raise kind(Status.COMPILE, said or f"opkiln-gen ended with status {done.returncode}")
        if said:
            warnings.warn(said, SpecWarning, stacklevel=5)
        ops = built_ops(os.fsdecode(done.stdout.removesuffix(b"\n")), "my")
    if not ops:
        raise SpecError(Status.COMPILE, f"{', '.join(spec.name for spec in specs)}: there is no op")
    return ops


def _generate(words: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, generator.__file__, "--build", "--link", _native.library_path()]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    return subprocess.run(
        [*command, *words], env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
