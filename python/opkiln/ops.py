"""Ops as their descriptors state them."""

from __future__ import annotations

from ctypes import CDLL, pointer
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile

from . import abi, dtypes
from .errors import OpkilnError
from .library import Library


@dataclass(frozen=True)
class Form:
    """One combination of dtypes that an op accepts."""

    outs: tuple[str, ...]
    ins: tuple[str, ...]
    scalars: tuple[str, ...]


class Op:
    def __init__(self, raw: abi.okl_op) -> None:
        self.raw = raw
        self.name: str = raw.name.decode()
        self.signature: str = raw.signature.decode()
        self.doc: str = raw.doc.decode()
        outs, tensors = raw.out_count, raw.out_count + raw.in_count
        names = tuple(name.decode() for name in raw.params[: tensors + raw.scalar_count])
        self.outs, self.ins, self.scalars = names[:outs], names[outs:tensors], names[tensors:]

    @classmethod
    def find(cls, library: Library, name: str) -> Op:
        """A registered op of that name, else the catalogue's."""
        if found := library.c.okl_find_op(name.encode()):
            return cls(found.contents)
        raise OpkilnError(abi.Status.ARGUMENT, f"there is no op named '{name}'")

    @classmethod
    def generated(cls, library: Library, prefix: str, name: str) -> Op:
        """An op that was generated with that prefix, whether or not it is registered."""
        return cls(library.function(f"{prefix}_op_{name}", abi.OP)().contents)

    @property
    def takes_complex(self) -> bool:
        op, least = self.raw, dtypes.CODES["c64"]
        tensors = op.out_count + op.in_count
        return any(max(form.dtypes[:tensors]) >= least for form in op.forms[: op.form_count])

    @cached_property
    def forms(self) -> tuple[Form, ...]:
        op, forms = self.raw, []
        outs, tensors = op.out_count, op.out_count + op.in_count
        for form in op.forms[: op.form_count]:
            names = tuple(dtypes.BY_CODE[code] for code in form.dtypes[: tensors + op.scalar_count])
            forms.append(Form(names[:outs], names[outs:tensors], names[tensors:]))
        return tuple(forms)


def built_ops(path: str, prefix: str) -> list[Op]:
    """Those of a library from `opkiln-gen --build`."""
    listed = pointer(abi.OP.in_dll(CDLL(path), f"{prefix}__ops"))
    return [Op(found.contents) for found in takewhile(bool, (listed[i] for i in count()))]


def all_ops(library: Library) -> list[Op]:
    """The catalogue by name, then the registered ops."""
    return [Op(found.contents) for found in takewhile(bool, map(library.c.okl_nth_op, count()))]
