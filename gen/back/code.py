"""Gathers the okl_code of each form of an op. Forms whose code comes out alike share it."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from gen.back.lower import Lowering
from gen.back.part import Part
from gen.back.stages import FIRST_ROW_SLOT, RowSlot
from gen.back.text import c_string
from gen.back.uniforms import Uniforms
from gen.back.values import IN_RANGE, LOOP, Unsupported, Value, needed
from gen.dtypes import DType
from gen.front import limits
from gen.ir import Do, Form, Op

NAME = "@"  # stands for the code's name until forms have been grouped
_PICKS = ("amax", "amin", "argmax", "argmin")


@dataclass(frozen=True)
class Code:
    text: tuple[str, ...]
    parts: tuple[str, ...]
    prepare: tuple[str, ...]
    fields: tuple[tuple[str, str], ...]  # of okl_code, where not 0

    @property
    def hash(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Compiled:
    op: Op
    codes: dict[str, Code]  # by name
    forms: list[tuple[str, list[DType]]]  # the name of its code, and its table of dtypes

    @property
    def whole(self) -> str:
        tensors = (*self.op.outputs, *self.op.inputs)
        return mask(i for i, param in enumerate(tensors) if param.whole)


def compile_op(op: Op, prefix: str) -> Compiled:
    made = [_compile(op, form) for form in op.forms]
    names: dict[Code, str] = {}
    by_width = sorted(
        range(len(made)), key=lambda i: sum(t.size < 4 for t in op.forms[i].variables)
    )
    for i in by_width:
        suffix = "_".join(dtype.name for dtype in op.forms[i].variables)
        names.setdefault(made[i][0], f"{prefix}__{op.name}_{suffix}")
    codes = {names[code]: code for code, _ in made}
    return Compiled(op, codes, [(names[code], dtypes) for code, dtypes in made])


def _compile(op: Op, form: Form) -> tuple[Code, list[DType]]:
    lowered = Lowering(op, form)
    on_host, on_device = _conditions(lowered)
    stores = lowered.stages.cut({out: lowered.result(out) for out in range(len(op.outputs))})
    if on_device:
        stores["check"] = _check(lowered, [condition for condition, _ in on_device])
    uniforms = Uniforms([value for part in stores.values() for value in part.values()])
    parts = {name: Part(f"{NAME}_{name}", part, uniforms) for name, part in stores.items()}
    prepare = uniforms.prepare(on_host, lowered.indices)
    named = [
        value.number for part in parts.values() for value in part.values if value.role == "dtype"
    ]
    count = len(lowered.dtypes) if prepare or named else len(form.dtypes)
    fields: dict[str, object] = {
        "prepare": prepare and f"{NAME}_prepare",
        "flags": " | ".join(_flags(op, lowered, parts, on_device)),
        "dtype_count": count,
        "index_count": len(lowered.indices),
        "uniform_count": uniforms.count,
        "moved": mask(lowered.moved),
        "subscripted": mask(lowered.ranks),
        "ranks": lowered.ranks
        and f"{{{', '.join(f'[{t}] = {n}' for t, n in lowered.ranks.items())}}}",
        "position": lowered.position,
        "check_slot": on_device and next(iter(stores["check"])),
        "condition": on_device
        and c_string(" && ".join(text for _, text in on_device)).replace(NAME, "\\100"),
    }
    whole = {len(op.outputs) + i for i, param in enumerate(op.inputs) if param.whole}
    entries = {name: _entry(name, part, whole) for name, part in parts.items()}
    fields |= {name: entries[name] for name in ("map", "check") if name in entries}
    if op.takes_axes:
        fields |= _row_fields(lowered.stages.slots, entries)
    if product := lowered.product:
        a, b = product.args
        fields["product"] = f"{{{a.number}, {b.number}, {product.type.compute.enum}}}"
    text = tuple(line for part in parts.values() for line in part.lines)
    kept = tuple((name, str(value)) for name, value in fields.items() if value)
    return Code(text, tuple(parts), tuple(prepare), kept), lowered.dtypes[:count]


def _entry(name: str, part: Part, whole: set[int]) -> str:
    slots = mask(n for n in part.slots if n < FIRST_ROW_SLOT and n not in whole) or 0
    return f"{{OKL_CLONES({NAME}_{name}), {slots}, {part.cost}}}"


def _row_fields(slots: list[RowSlot], entries: dict[str, str]) -> dict[str, object]:
    count = 1 + max(slot.stage for slot in slots)
    stages = [
        ", ".join(
            f".{kind} = {entries[f'{kind}{n}']}"
            for kind in ("terms", "row")
            if f"{kind}{n}" in entries
        )
        for n in range(count)
    ]
    rows = [f"OKL_ROW_{s.role.upper()}, OKL_{s.type.upper()}, {s.stage}" for s in slots]
    return {
        "stage_count": count,
        "stages": _table("okl_stage", stages),
        "row_slot_count": len(slots),
        "row_slots": _table("okl_row_slot", rows),
    }


def _table(type: str, rows: list[str]) -> str:
    return f"(const {type}[]){{" + "".join(f"\n        {{{row}}}," for row in rows) + "}"


def _conditions(lowered: Lowering) -> tuple[list[tuple[Value, str]], list[tuple[Value, str]]]:
    """Those for the host and those for the device, each with its text."""
    conditions = [(lowered.value(each.condition), each.text) for each in lowered.form.requirements]
    for degree, name in lowered.degrees.items():
        if degree.varies:
            raise Unsupported(f"{name} cannot come from another recurrence")
        within = lowered.make.make("i32", f"(u64){{0}} <= {limits.DEGREE}", degree, role=IN_RANGE)
        conditions.append((within, f"a degree from 0 to {limits.DEGREE}, but {name} is "))
    on_device = [(value, text) for value, text in conditions if value.varies]
    return [(value, text) for value, text in conditions if not value.varies], on_device


def _check(lowered: Lowering, conditions: list[Value]) -> dict[int, Value]:
    make, holds = lowered.make, conditions[0]
    for condition in conditions[1:]:
        holds = make.call("and", holds, condition)
    index = lowered.row_major_index()
    return {index.number: make.select(holds, make.literal("i64", -1), index)}


def _flags(
    op: Op, lowered: Lowering, parts: dict[str, Part], on_device: list[tuple[Value, str]]
) -> list[str]:
    values = [value for part in parts.values() for value in part.values]
    plain = any(not param.whole for param in op.inputs) or lowered.product is not None
    whole = any(param.whole for param in op.inputs)
    indexed = any(node.do is Do.INDEX for node in lowered.nodes)
    flags = {
        "OKL_CODE_F64": any(value.type in ("f64", "c128") for value in values),
        "OKL_CODE_STEPS": any(value.role == LOOP for value in values),
        "OKL_CODE_NO_FRAME": not plain or (indexed and whole and not op.takes_axes),
        "OKL_CODE_PER_ROW": op.takes_axes
        and not any(lowered.stages.by_element(lowered.result(i)) for i in range(len(op.outputs))),
        "OKL_CODE_PICKS": any(
            node.do is Do.REDUCE and node.name in _PICKS for node in lowered.nodes
        ),
        "OKL_CODE_SIGNS": any(value.role in ("copysign", "signbit") for value in values),
        "OKL_CODE_CHECKS_POSITION": bool(on_device)
        and lowered.row_major_index() in needed(condition for condition, _ in on_device),
    }
    return [name for name, holds in flags.items() if holds]


def mask(bits: Iterable[int]) -> str:
    """The bits as a C constant; empty if there are none."""
    total = sum(1 << bit for bit in bits)
    return f"{total:#x}" if total else ""
