"""Writes the functions by which the cpu reads a product's factors; see okl_factor_code."""

from typing import NamedTuple

from gen.back.c.blocks import Unpacker, unpacker
from gen.back.c.product import defined
from gen.back.c.statements import block
from gen.back.product import Factor, Factors
from gen.back.uniforms import Uniforms
from gen.back.values import Tag


class CpuFactor(NamedTuple):
    fill: list[str]
    is_cloned: bool  # its fill is, for each instruction set
    locate: list[str]
    unpacker: Unpacker | None


def cpu_factors(factors: Factors, uniforms: Uniforms) -> list[CpuFactor]:
    return [
        CpuFactor(
            _fill(factors, factor, uniforms),
            _needs_fill(factor),
            _locate(factor, uniforms),
            unpacker(factor, factors.rank, uniforms),
        )
        for factor in (() if factors.totals else factors.each)
    ]


def cpu_fields(factors: Factors, number: int, name: str) -> dict[str, object]:
    factor, fill = factors.each[number], f"{name}_fill{number}"
    if factors.totals:
        return {"fill": f"{{{{0}}, 0, {factor.cost}}}"}
    clones = f"OKL_CLONES({fill})" if _needs_fill(factor) else f"{{{fill}, {fill}, {fill}}}"
    fields: dict[str, object] = {"fill": f"{{{clones}, 0, {factor.cost}}}"}
    if factor.block:
        fields |= {"block": len(factor.block.lanes), "unpack": f"{name}_unpack{number}"}
    return fields | ({"locate": f"{name}_locate{number}"} if factor.crooked else {})


def _needs_fill(factor: Factor) -> bool:
    """Whether it is read in no faster way, as a rule."""
    is_linear = factor.value.do is Tag.READ and not factor.dtype and not factor.crooked
    return not is_linear and not factor.block


def _fill(factors: Factors, factor: Factor, uniforms: Uniforms) -> list[str]:
    type, last = factor.value.type, factors.rank - 1
    lines, names = defined([factor.value], uniforms)
    each = [f"at[{last}] = first[{last}] + j;", *lines]
    result = names[factor.value]
    if factor.dtype:
        result = f"f32_round_to({result}, OKL_DTYPE({factor.dtype.number}))"
    each.append(f"to[j] = {result};")
    starts = ", ".join(f"first[{axis}]" for axis in range(factors.rank))
    return [
        f"{type} *const to = OKL_SLOT({type}, 0);",
        "const i64 *const first = OKL_SLOT(i64, 1);",
        f"i64 at[] = {{{starts}}};",
        "(void)at;",
        *block("for (int j = 0, count = e->count; j < count; j++)", each),
    ]


def _locate(factor: Factor, uniforms: Uniforms) -> list[str]:
    lines, names = defined(factor.crooked, uniforms)
    return lines + [f"to[{d}] = {names[subscript]};" for d, subscript in enumerate(factor.crooked)]
