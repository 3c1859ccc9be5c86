"""Prints the code of each form of an op. Forms whose code comes out alike share it."""

import hashlib
from dataclasses import dataclass

from gen.back.c.descriptor import fields, mask
from gen.back.c.part import part_body
from gen.back.c.prepare import prepare_body
from gen.back.code import build_code
from gen.dtypes import DType
from gen.ir import Form, Op


@dataclass(frozen=True)
class Listing:
    """The text of one okl_code."""

    name: str
    hash: str  # of all the rest, whatever its name
    parts: dict[str, list[str]]  # the body of each
    prepare: list[str]
    fields: dict[str, object]


@dataclass(frozen=True)
class Compiled:
    op: Op
    listings: list[Listing]
    forms: list[tuple[str, tuple[DType, ...]]]  # the name of its code, and its table of dtypes

    @property
    def whole(self) -> str:
        tensors = (*self.op.outputs, *self.op.inputs)
        return mask(i for i, param in enumerate(tensors) if param.whole)


def compile_op(op: Op, prefix: str) -> Compiled:
    listings: dict[str, Listing] = {}  # by hash
    made: dict[tuple[DType, ...], tuple[Listing, tuple[DType, ...]]] = {}
    for form in sorted(op.forms, key=_narrow_count):  # a code is named after its widest form
        code = build_code(op, form)
        parts = {name: part_body(part, code.uniforms) for name, part in code.parts.items()}
        prepare = prepare_body(code)
        hash = hashlib.sha256(repr((parts, prepare, fields(code, ""))).encode()).hexdigest()[:16]
        if hash not in listings:
            name = "_".join([f"{prefix}__{op.name}", *(dtype.name for dtype in form.variables)])
            listings[hash] = Listing(name, hash, parts, prepare, fields(code, name))
        made[form.variables] = listings[hash], code.dtypes
    in_order = [made[form.variables] for form in op.forms]
    distinct = {listing.name: listing for listing, _ in in_order}
    return Compiled(op, list(distinct.values()), [(each.name, table) for each, table in in_order])


def _narrow_count(form: Form) -> int:
    return sum(dtype.size < 4 for dtype in form.variables)
