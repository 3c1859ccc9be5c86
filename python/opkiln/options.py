"""Puts what a caller gives a `Function` in the form that the library takes."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from . import abi, dtypes
from .errors import OpkilnError
from .ops import Op

_NUMBERS = {int, float, complex, bool}
_OPTIONS = "out", "axes", "shape", "dtype"
_BY_PLACE = "; as an option has that name, give it by place"


def misuse(op: Op, problem: str) -> TypeError:
    return TypeError(f"{op.name}: {problem}\n    op {op.signature.splitlines()[0]}")


def in_order(op: Op, given: tuple[Any, ...], named: Mapping[str, Any]) -> tuple[Any, ...]:
    names = op.ins + op.scalars
    rest = names[len(given) :]
    if len(given) > len(names):
        advice = "; give the axes as axes=" if op.raw.takes_axes else ""
        raise misuse(op, f"got {len(given)} arguments, but it has {len(names)}{advice}")
    for name in named:
        if name in names and name not in rest:
            raise misuse(op, f"{name!r} is given twice")
        if name not in names:
            options = "out, axes, shape and dtype" if op.raw.takes_axes else "out, shape and dtype"
            raise misuse(op, f"it has no parameter {name!r}; the options are {options}")
    if missing := [name for name in rest if name not in named]:
        raise misuse(op, f"{missing[0]!r} is missing" + _BY_PLACE * (missing[0] in _OPTIONS))
    return *given, *(named[name] for name in rest)


def with_numbers(op: Op, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """With Python's own numbers for the scalars."""
    count = len(op.ins)
    if _NUMBERS.issuperset(map(type, arguments[count:])):
        return arguments
    scalars = [x.item() if isinstance(x, np.generic) else x for x in arguments[count:]]
    for name, value in zip(op.scalars, scalars, strict=True):
        if not isinstance(value, int | float | complex):
            problem = f"the scalar {name!r} must be a number, not {type(value).__name__}"
            raise misuse(op, f"{problem}; only what stands before ';' takes an array")
    return *arguments[:count], *scalars


def sizes(given: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, given if isinstance(given, Iterable) else [given]))


def axes_mask(op: Op, axes: int | Sequence[int] | None) -> int:
    if not op.raw.takes_axes:
        advice = _BY_PLACE * ("axes" in op.ins + op.scalars)
        raise misuse(op, f"it reduces nothing, so it takes no axes{advice}")
    if axes is None:
        return 2**32 - 1
    mask = 0
    for axis in (axes,) if type(axes) is int else sizes(axes):
        if not -abi.MAX_RANK <= axis < abi.MAX_RANK:
            raise OpkilnError(abi.Status.SHAPE, f"{op.name}: axis {axis} is out of range")
        mask |= 1 << (axis & 31)
    return mask


def outs(op: Op, out: Any) -> list[Any]:
    """An array or None for each output."""
    given = [None] * len(op.outs) if out is None else [*out] if type(out) is tuple else [out]
    if len(given) != len(op.outs):
        raise misuse(op, f"out= must be a tuple of {len(op.outs)}, for {', '.join(op.outs)}")
    for each in given:
        if each is not None and (isinstance(each, np.generic) or not hasattr(each, "shape")):
            raise misuse(op, f"out= takes arrays, not {type(each).__name__}")
    return given


@cache
def dtypes_of(op: Op, held: tuple[str | None, ...], dtype: object) -> list[int]:
    """The okl_dtype of each output, given the dtypes of the tensors that there are, outputs first.

    Where no one form has those, they are 0, and the library will say why.
    """

    def fitting(*also: tuple[str, str]) -> set[tuple[str, ...]]:
        return {
            form.outs
            for form in op.forms
            if all(
                a in (None, b) or (a, b) in also
                for a, b in zip(held, form.outs + form.ins, strict=True)
            )
        }

    choices = fitting() or fitting(("i32", "i64"))
    if dtype is not None and choices:
        name = dtypes.name_of(dtype)
        free = [i for i in range(len(op.outs)) if len({each[i] for each in choices}) > 1]
        kept = {each for each in choices if name in each and all(each[i] == name for i in free)}
        if not kept:
            listed = " or ".join(sorted({", ".join(each) for each in choices}))
            problem = f"dtype={name} does not suit these inputs, which give {listed}"
            raise OpkilnError(abi.Status.DTYPE, f"{op.name}: {problem}")
        choices = kept
    return [dtypes.CODES[x] for x in choices.pop()] if len(choices) == 1 else [0] * len(op.outs)
