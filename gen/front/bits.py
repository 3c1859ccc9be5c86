"""The built-ins that work on a value's bits."""

from collections.abc import Sequence
from fractions import Fraction

from gen.dtypes import I32, I64, UINT, DType, Kind
from gen.front.operators import primitive, working_type
from gen.front.report import Mistake
from gen.front.values import Builder, Const, Item, Value, operand
from gen.ir import Do
from gen.primitives import PRIMITIVES

_UNSIGNED = {dtype.size: dtype for dtype in UINT}


def bitcast(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    value, to = operand(args[0]), args[1]
    assert isinstance(to, DType)
    if not isinstance(value, Value):
        if to.is_int:
            raise Mistake("a constant has no type, and so no bits; give it one, as in f32(1)")
        value = builder.converted(value, _UNSIGNED.get(to.size, to))
    for dtype in (to, value.dtype):
        if dtype.kind in (Kind.BOOL, Kind.COMPLEX):
            raise Mistake(f"'{name}' is between integers and floats, and {dtype} is neither")
    source = value.dtype
    if source.size != to.size if source.kind is Kind.FLOAT else source.compute.size < to.size:
        raise Mistake(
            f"'{name}' cannot make the {8 * to.size} bits of {to} from the {8 * source.size} of "
            f"{source}; convert the value first, to a type of {8 * to.size} bits"
        )
    if source is to:
        return builder.converted(value, to)
    holder = I64 if to.size == 8 else I32
    if source.kind is Kind.FLOAT:
        value = Value(builder.node(Do.CALL, holder, value.node, name=f"code_{source}"), holder)
    if to.is_int:
        return builder.converted(value, to)
    return Value(builder.node(Do.CALL, to.loaded, builder.held(value, holder), name=f"as_{to}"), to)


def count(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    """popcount and clz, of as many bits as the value's type has."""
    value = operand(args[0])
    dtype = working_type(builder, [value], PRIMITIVES[name].kinds, name)
    if not dtype.is_narrow:
        return primitive(builder, name, [value], name)
    found = primitive(builder, name, [builder.converted(value, _UNSIGNED[dtype.size])], name)
    if name == "clz":
        found = primitive(builder, "sub", [found, Const(Fraction(32 - 8 * dtype.size))], name)
    return Value(found.node, dtype)


def mulhi(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    operands = [operand(arg) for arg in args]
    dtype = working_type(builder, operands, PRIMITIVES[name].kinds, name)
    if not dtype.is_narrow:
        return primitive(builder, name, operands, name)
    whole = primitive(builder, "mul", [builder.converted(each, dtype) for each in operands], name)
    high = primitive(builder, "shr", [whole, Const(Fraction(8 * dtype.size))], name)
    return builder.converted(high, dtype)
