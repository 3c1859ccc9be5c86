"""From specs to an object with a function for each op."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from functools import cache, partial

from . import devices
from .abi import Status
from .builds import Spec, build
from .errors import OpkilnError
from .function import Function
from .ops import all_ops


class Ops:
    """Each op is an attribute, and an item. Iterating gives the functions."""

    def __init__(self, specs: tuple[Spec, ...], device: str) -> None:
        """With no specs, it has the catalogue."""
        self._specs, self._device, self._on_host = specs, device, devices.named(device)
        ops = build(specs) if specs else all_ops(devices.LIBRARY)
        self._functions = {op.name: Function(op, self._on_host, self, self._derive) for op in ops}
        vars(self).update(self._functions)

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __getattr__(self, name: str) -> Function:
        close = get_close_matches(name, vars(self).get("_functions", ()), 1)
        advice = f"; did you mean {close[0]!r}?" if close else ""
        raise AttributeError(f"there is no op {name!r}{advice}")

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[Function]:
        return iter(self._functions.values())

    def __repr__(self) -> str:
        return f"<opkiln ops: {', '.join(self._functions)}>"

    def __reduce__(self) -> tuple[object, ...]:
        return _ops, (self._specs, self._device)

    def _derive(self, of: str, inputs: Sequence[str]) -> Function:
        name = f"{of}_derived"
        while name in self._functions:
            name += "_again"
        line = Spec("<gradient>", f"op {name} = grad({', '.join([of, *inputs])})\n".encode())
        (op,) = build((*self._specs, line), name)
        return Function(op, self._on_host, self, partial(_refuse_second, of))


def _refuse_second(original: str, of: str, inputs: Sequence[str]) -> Function:
    raise OpkilnError(Status.UNSUPPORTED, f"{original}: its gradient has no gradient of its own")


@cache
def _ops(specs: tuple[Spec, ...], device: str) -> Ops:
    return Ops(specs, device)


def compile(
    spec: str | os.PathLike[str], /, *more: str | os.PathLike[str], device: str = "cpu"
) -> Ops:
    """Builds the ops of some texts, or of files that are given as `Path`s. Raises SpecError.

    Arrays on a GPU are worked on there. `device` is where those in host memory are.
    """
    if not isinstance(device, str):
        raise TypeError(f"device is a name such as 'cpu' or 'cuda:1', not {device!r}")
    specs = [_spec(each, number) for number, each in enumerate((spec, *more), 1)]
    return _ops(tuple(specs), device)


def _spec(given: str | os.PathLike[str], number: int) -> Spec:
    if isinstance(given, os.PathLike):
        return Spec.read(given)
    if not isinstance(given, str):
        raise TypeError(f"a spec is a str or a Path, not {type(given).__name__}")
    if given.endswith(".ops") and not {*"=#"} & {*given}:
        raise TypeError(f"a str is the text of a spec; for a file, give pathlib.Path({given!r})")
    name = "<spec>" if number == 1 else f"<spec {number}>"
    return Spec(name, given.encode(errors="replace"))


catalogue = _ops((), "cpu")
