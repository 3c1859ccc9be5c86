"""Writes `prepare`, the host's share of an op, and how kernels read the uniforms that it leaves."""

from collections.abc import Iterable

from gen.back.c.expression import expression
from gen.back.c.text import c_string
from gen.back.code import Code
from gen.back.values import Tag, Value
from gen.dtypes import F32, F64, DType, Kind
from gen.graph import reachable

_PACK = {F32: "f32_bits({})", F64: "f64_bits({})"}
_UNPACK = {F32: "f32_from_bits((u32){})", F64: "f64_from_bits({})"}


def host_values(roots: Iterable[Value]) -> tuple[list[str], dict[Value, str]]:
    """The statements that work them out, and the name of each."""
    names: dict[Value, str] = {}
    lines: list[str] = []
    for value in reachable(roots):
        if value.do is Tag.DTYPE:
            names[value] = f"facts->dtypes[{value.number}]"
        elif value.do is Tag.LITERAL:
            names[value] = expression(value, [])
        else:
            text = expression(value, [names[arg] for arg in value.args])
            names[value] = f"v{len(lines)}"
            lines.append(f"const {value.type} {names[value]} = {text};")
    return lines, names


def prepare_body(code: Code) -> list[str]:
    words = {value: first for value, first in code.uniforms.words.items() if not value.varies}
    lines, names = host_values([*words, *code.axes, *(c.holds for c in code.on_host)])
    for condition in code.on_host:
        refusal = f"return {c_string(condition.text)};"
        if condition.shown:  # okl__prepare looks for it there
            refusal = f"{{ facts->uniforms[0] = (u64){names[condition.shown]}; {refusal} }}"
        lines.append(f"if (!{names[condition.holds]}) {refusal}")
    lines += [f"facts->axes[{i}] = {names[axis]};" for i, axis in enumerate(code.axes)]
    for value, first in words.items():
        lines += uniform_stores("facts->uniforms", value, first, names[value])
    return lines


def uniform_stores(array: str, value: Value, first: int, name: str) -> list[str]:
    components = (".re", ".im") if value.type.kind is Kind.COMPLEX else ("",)
    words = (to_word(value.type.real, name + component) for component in components)
    return [f"{array}[{n}] = {word};" for n, word in enumerate(words, first)]


def to_word(type: DType, value: str) -> str:
    return _PACK.get(type, "(u64){}").format(value)


def from_word(type: DType, word: str) -> str:
    return _UNPACK.get(type, f"({type}){{}}").format(word)


def load_uniform(type: DType, word: int) -> str:
    real = type.real
    if type.kind is Kind.COMPLEX:
        return f"{real}_complex({load_uniform(real, word)}, {load_uniform(real, word + 1)})"
    return from_word(type, f"OKL_UNIFORM({word})")
