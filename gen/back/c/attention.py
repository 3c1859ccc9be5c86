"""Writes the functions of a step of attention, and the okl_attention_code that lists them.

runtime/families/attention/shared.j2 says what each is for.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gen.back.attention import FIRST_OUTPUT, Attention
from gen.back.c.prepare import from_word, host_values, to_word
from gen.back.c.product import Function, defined
from gen.back.c.statements import Names
from gen.back.uniforms import Uniforms
from gen.back.values import Value
from gen.graph import Varies
from gen.passes.work import At

_PLACE, _UNUSED = "OKL_LANES *e, const i64 *at", "(void)e, (void)at;"


class Written(NamedTuple):
    type: str
    side_count: int
    everywhere: dict[str, Function]
    on_devices: dict[str, Function]
    measure: list[str]


def write_attention(its: Attention, uniforms: Uniforms) -> Written:
    def giving(value: Value, takes: str, unused: str, known: Names) -> Function:
        lines, names = defined([value], uniforms, known)
        return Function(value.type.name, takes, [unused, *lines, f"return {names[value]};"])

    def holding(values: Sequence[Value]) -> Function:
        lines, names = defined(values, uniforms)
        for n, value in enumerate(values, At.FIRST):
            lines.append(f"at[{n}] = (i64){to_word(value.type, names[value])};")
        return Function("void", "OKL_LANES *e, i64 *at", ["(void)e;", *lines])

    def scoring(score: Value, *more: str) -> Function:
        takes = ["i32 ahead", f"{real} product", *more]
        unused = "".join(f", (void){each.split()[1]}" for each in takes)
        held = {
            value: from_word(value.type, f"at[{n}]") for n, value in enumerate(its.held, At.FIRST)
        }
        known = {value: held[value] for value in its.held[2:]}
        return giving(score, ", ".join([_PLACE, *takes]), f"(void)e, (void)at{unused};", known)

    real = its.type.name
    everywhere = {"begin": holding(its.held), "score": scoring(its.score)}
    on_devices = {
        "scale": giving(its.scale, "OKL_LANES *e", "(void)e;", {}),
        "range": holding(its.held[:2]),
    }
    if its.strip:
        on_devices["score_given"] = scoring(its.strip.score, f"{its.strip.type} given")
    for n, side in enumerate(its.sides):
        takes, unused = _PLACE, _UNUSED
        if n >= FIRST_OUTPUT:
            takes += f", {real} mean, {real} log_sum"
            unused = "(void)e, (void)at, (void)mean, (void)log_sum;"
        everywhere[f"element{n}"] = giving(side.element, takes, unused, {})
        if side.line:
            everywhere[f"line{n}"] = giving(side.line.offset, _PLACE, _UNUSED, {})
            lines, names = defined(side.line.subscripts, uniforms)
            lines += [f"to[{d}] = {names[each]};" for d, each in enumerate(side.line.subscripts)]
            on_devices[f"locate{n}"] = Function("void", f"{_PLACE}, i64 *to", [_UNUSED, *lines])
    lines, names = host_values([*its.sizes.values(), *its.outer])
    lines += [f"to->{field} = {names[value]};" for field, value in its.sizes.items()]
    lines += [f"to->outer[{n}] = {names[value]};" for n, value in enumerate(its.outer)]
    return Written(real, len(its.sides), everywhere, on_devices, lines)


def attention_table(its: Attention, name: str) -> str:
    sides = []
    for n, side in enumerate(its.sides):
        line = side.line
        looks_up = int(bool(line and line.offset.varies & Varies.DATA))
        axes = f"{line.tensor}, {line.across}, {line.along}" if line else "-1, -1, -1"
        lies = f"{axes}, {looks_up}, {f'{name}_line{n}' if line else 'NULL'}"
        sides.append(f"{{{side.dtype}, {lies}, OKL_CLONES({name}_columns{n})}}")
    numbers = f"{its.type.enum}, {len(its.outer)}, {len(sides)}, {its.score_cost}"
    strip = f"{its.strip.line.tensor}, {its.strip.line.across}" if its.strip else "-1, -1"
    numbers += f", {int(its.finds_cheaply)}, {strip}"
    functions = f"{name}_sizes, {name}_begin, OKL_CLONES({name}_scores)"
    rows = ",\n              ".join(sides)
    return (
        f"&(const okl_attention_code){{{numbers}, {functions},\n"
        f"             {{{rows}}},\n             {name}_functions}}"
    )
