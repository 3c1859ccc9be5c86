"""Writes the initialiser of an okl_code."""

from collections.abc import Iterable

from gen.back.c.text import c_string
from gen.back.code import Code, Flag, Step


def fields(code: Code, name: str) -> dict[str, object]:
    """Those that follow its hash, its name and its text, where they are not 0."""
    ranks = ", ".join(f"[{n}] = {rank}" for n, rank in code.ranks.items())
    found: dict[str, object] = {
        "prepare": code.prepares and f"{name}_prepare",
        "flags": " | ".join(f"OKL_CODE_{flag.name}" for flag in Flag if flag in code.flags),
        "dtype_count": len(code.dtypes),
        "index_count": len(code.axes),
        "uniform_count": code.uniforms.count,
        "moved": code.moved and mask(code.moved),
        "subscripted": code.ranks and mask(code.ranks),
        "ranks": ranks and f"{{{ranks}}}",
        "step_count": len(code.steps),
        "steps": _table("okl_step", [_step(step, name) for step in code.steps], 2),
    }
    return {field: value for field, value in found.items() if value}


def _step(step: Step, name: str) -> str:
    parts = {
        part_name: f"{{OKL_CLONES({name}_{part_name}), {mask(step.operands(part))}, {part.cost}}}"
        for part_name, part in step.parts.items()
    }
    stages = [
        f".terms = {parts[f'terms{n}']}" + (f", .row = {parts[f'row{n}']}" if stage.row else "")
        for n, stage in enumerate(step.stages)
    ]
    slots = [f"OKL_ROW_{s.role.name}, {s.type.enum}, {s.stage}" for s in step.row_slots]
    condition, product = " && ".join(each.text for each in step.conditions), step.product
    found: dict[str, object] = {
        "family": f"OKL_FAMILY_{step.family.name}",
        "walked": mask(step.operands(*step.parts.values()) | {step.position} - {0}),
        "map": parts["check" if condition else "map"],
        "condition": condition and c_string(condition),
        "check_slot": condition and min(step.map.stores),
        "stage_count": len(stages),
        "row_slot_count": len(step.row_slots),
        "position": step.position,
        "stages": stages and _table("okl_stage", stages, 3),
        "row_slots": stages and _table("okl_row_slot", slots, 3),
        "product": product and f"{{{product.a}, {product.b}, {product.type.enum}}}",
    }
    return ",\n         ".join(f".{field} = {value}" for field, value in found.items() if value)


def mask(bits: Iterable[int]) -> str:
    total = sum(1 << bit for bit in bits)
    return f"{total:#x}" if total else "0"


def _table(type: str, rows: Iterable[str], depth: int) -> str:
    return f"(const {type}[]){{" + "".join(f"\n{'    ' * depth}{{{row}}}," for row in rows) + "}"
