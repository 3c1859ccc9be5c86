"""The built-ins that draw random numbers."""

from collections.abc import Sequence

from gen.dtypes import BOOL, F64, I64, U32, U64, Kind
from gen.front import constants
from gen.front.report import Mistake, NotAnInteger
from gen.front.values import Builder, Const, Item, Value, operand
from gen.ir import Do, Node


def word(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    return Value(builder.node(Do.CALL, U32, *_key(builder, name, args), name="random"), U32)


def real(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    """uniform and normal."""
    key, dtype = _key(builder, name, args), builder.default
    if dtype.kind is not Kind.FLOAT:
        raise Mistake(
            f"'{name}' gives a C, which must be a float, not {dtype}; "
            "use 'random', or an op for floats with an output of another type"
        )
    type, draw = (U64, "random64") if dtype is F64 else (U32, "random")
    bits = builder.node(Do.CALL, type, *key, name=draw)
    return Value(builder.node(Do.CALL, dtype, bits, name=name), dtype)


def _key(builder: Builder, name: str, args: Sequence[Item]) -> list[Node]:
    seed, counter = args
    return [
        _as_u64(builder, seed, f"the seed of '{name}'"),
        _as_u64(builder, counter, f"the counter of '{name}'"),
    ]


def _as_u64(builder: Builder, item: Item, what: str) -> Node:
    """A negative one counts back from 2^64."""
    value = operand(item)
    if isinstance(value, Value) and not (value.dtype.is_int or value.dtype is BOOL):
        raise NotAnInteger(
            f"{what} must be an integer, not {value.dtype}; convert it with i64(...)"
        )
    if isinstance(value, Const) and constants.rounded(value.number, I64) is None:
        if constants.rounded(value.number, U64) is None:
            shown = constants.show(value.number)
            raise Mistake(f"{what} must be an integer of 64 bits, not {shown}")
        return builder.held(value, U64)
    return builder.cast(value.node if isinstance(value, Value) else builder.held(value, I64), U64)
