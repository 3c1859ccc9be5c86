"""Spells one value in C, given the names of its args."""

import math

from gen import limits
from gen.back.values import OFFSET, Tag, Value
from gen.dtypes import F32, F64, I32, DType, Kind

# The primitives for which C's operator is right, by the kind of their args.
_FOR_REAL = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FOR_BOOL = {"and": "&", "or": "|", "not": "!"}
_FOR_INT = _FOR_REAL | _FOR_BOOL | {"bit_and": "&", "bit_or": "|", "bit_xor": "^", "bit_not": "~"}
_FOR_FLOAT = _FOR_REAL | {"add": "+", "sub": "-", "mul": "*", "div": "/", "neg": "-"}
_OPERATORS = {Kind.SINT: _FOR_INT, Kind.UINT: _FOR_INT, Kind.FLOAT: _FOR_FLOAT, Kind.COMPLEX: {}}

_INF = {F32: "0x7f800000u", F64: "0x7ff0000000000000u"}
_NAN = {F32: "0x7fc00000u", F64: "0x7ff8000000000000u"}

# Of a value `v`: {0}, {1}... are its args, {args} is all of them, and {more} has a comma first.
_PATTERNS = {
    Tag.DTYPE: "OKL_DTYPE({v.number})",
    Tag.SELECT: "{0} ? {1} : {2}",
    Tag.LIMIT: "{v.type}_{v.name}({0})",
    Tag.CONVERT: "{v.type}_from_{v.args[0].type}({0})",
    Tag.CONVERT_ODD: "f32_odd_{v.args[0].type}({0})",
    Tag.WIDEN: "(i64){0}",
    Tag.WRAP: "i32_wrap({args})",
    Tag.ROUND: "f32_round_to({args})",
    Tag.GIVEN: "okl__{v.name}(facts->given[{v.number}]{more})",
    Tag.PLACED: "okl__{v.name}(facts->placed[{v.number}]{more})",
    Tag.FRAME: "okl__{v.name}(&facts->frame{more})",
    Tag.CALL_FRAME: "okl__{v.name}(facts->call_frame{more})",
    Tag.ROW_LENGTH: "facts->row_length",
    Tag.OF_ROUND: "facts->{v.name}",
    Tag.ROW_MAJOR: "OKL_ROW_MAJOR",
    Tag.ALONG_ROW: "OKL_ALONG_ROW",
    Tag.MEMORY: "OKL_MEMORY({v.number})",
    Tag.INSIDE: "(u64){0} < (u64){1}",
    Tag.INSIDE_NEAR: "(okl_offset){0} < (okl_offset){1}",
    Tag.READ: "OKL_READ({v.type}, {v.number}, {args})",
    Tag.ARGUMENT: "{v.name}",
    Tag.AXIS: "at[{v.number}]",
    Tag.ELEMENT: "OKL_ELEMENT({v.number}, span{0}, {1})",
    Tag.MERGE: "u32_merge({args})",
    Tag.BYTE: "u32_byte_as_f32({args})",
    Tag.AS_FLOAT: "f32_from_bits({0})",
    Tag.SPREAD: "u32_spread({args})",
    Tag.PAIR: "u32_scaled_pair({args})",
    Tag.ENTRY: "entry",
    Tag.TABLE: "e->tables[{v.number}]",
    Tag.LOOK_UP: "OKL_WARP > 1 ? f32_share({args}) : @_table{v.number}(e, (u32){1})",
    Tag.IS_DEGREE: f"(u64){{0}} <= {limits.DEGREE}",
}


def expression(value: Value, args: list[str], inlines_reads: bool = True) -> str:
    """Not for slots and a recurrence's own values, whose names depend on the place."""
    match value.do:
        case Tag.CALL:
            return _call(value.name, value.args[0].type, args)
        case Tag.LITERAL:
            return _literal(value.type, value.value)
        case Tag.SCALAR:
            return _scalar(value.type, f"facts->scalars[{value.number}].as")
        case Tag.READ if not inlines_reads:
            return f"OKL_READ_BY_CALL({value.type}, {value.number}, {', '.join(args)})"
        case Tag.WORD:
            return f"OKL_WORD(span{args[0]}, {value.number}, {args[1] if args[1:] else 0})"
        case Tag.OFFSET:
            return " + ".join([f"(okl_offset){args[0]} * (okl_offset){args[1]}", *args[2:]])
    more = "".join(f", {arg}" for arg in args)
    return _PATTERNS[value.do].format(*args, v=value, args=", ".join(args), more=more)


def _call(name: str, type: DType, args: list[str]) -> str:
    operator = _OPERATORS[type.kind].get(name)
    if operator is None:
        return f"{type}_{name}({', '.join(args)})"
    return operator + args[0] if len(args) == 1 else f" {operator} ".join(args)


def _scalar(type: DType, held: str) -> str:
    real = type.real
    if type.kind is Kind.COMPLEX:
        return f"{real}_complex(({real}){held}.f[0], ({real}){held}.f[1])"
    return f"({type}){held}.{'i' if type.is_int else 'f[0]'}"


def _literal(type: DType, number: int | float) -> str:
    if type.kind is Kind.COMPLEX:
        return f"{type.real}_complex({_float(type.real, number)}, {_float(type.real, 0.0)})"
    if type.kind is Kind.FLOAT:
        return _float(type, number)
    if number == -(2 ** (8 * type.size - 1)):
        return f"(({type}){number + 1} - 1)"
    if type in (I32, OFFSET):
        return f"({number})" if number < 0 else f"{number}"
    return f"({type}){number}{'u' if type.kind is Kind.UINT else ''}"


def _float(type: DType, number: float) -> str:
    if math.isfinite(number):
        text = repr(abs(number)) if type is F64 else repr(float(f"{abs(number):.9g}")) + "f"
    else:
        text = f"{type}_from_bits({(_INF if math.isinf(number) else _NAN)[type]})"
    return f"(-{text})" if math.copysign(1, number) < 0 else text
