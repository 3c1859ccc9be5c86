"""Writes the initialiser of an okl_code."""

from collections.abc import Iterable

from gen.back.c.text import c_string
from gen.back.code import Code, Family, Flag
from gen.back.stages import RowSlot


def fields(code: Code, name: str) -> dict[str, object]:
    """Those that follow its hash, its name and its text, where they are not 0."""
    parts = {
        part_name: f"{{OKL_CLONES({name}_{part_name}), {mask(code.operands(part))}, {part.cost}}}"
        for part_name, part in code.parts.items()
    }
    found: dict[str, object] = {
        "prepare": code.prepares and f"{name}_prepare",
        "flags": " | ".join(f"OKL_CODE_{flag.name}" for flag in Flag if flag in code.flags),
        "dtype_count": len(code.dtypes),
        "index_count": len(code.axes),
        "uniform_count": code.uniforms.count,
        "moved": code.moved and mask(code.moved),
        "subscripted": code.ranks and mask(code.ranks),
        "ranks": code.ranks and _braced(f"[{n}] = {rank}" for n, rank in code.ranks.items()),
        "position": code.position,
        "check_slot": code.check and min(code.check.stores),
        "condition": code.check and c_string(" && ".join(each.text for each in code.on_device)),
        "map": parts["map"],
        "check": parts.get("check"),
        "product": code.product
        and f"{{{code.product.a}, {code.product.b}, {code.product.type.enum}}}",
    }
    if code.family is Family.ROWS:
        stages = [
            f".terms = {parts[f'terms{n}']}" + (f", .row = {parts[f'row{n}']}" if stage.row else "")
            for n, stage in enumerate(code.stages)
        ]
        found["stage_count"] = len(stages)
        found["stages"] = _table("okl_stage", stages)
        found["row_slot_count"] = len(code.row_slots)
        found["row_slots"] = _table("okl_row_slot", map(_row_slot, code.row_slots))
    return {field: value for field, value in found.items() if value}


def mask(bits: Iterable[int]) -> str:
    total = sum(1 << bit for bit in bits)
    return f"{total:#x}" if total else "0"


def _row_slot(slot: RowSlot) -> str:
    return f"OKL_ROW_{slot.role.name}, {slot.type.enum}, {slot.stage}"


def _braced(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"


def _table(type: str, rows: Iterable[str]) -> str:
    return f"(const {type}[]){{" + "".join(f"\n        {{{row}}}," for row in rows) + "}"
