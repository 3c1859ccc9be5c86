"""The typing of operators, and of the primitives that they and the built-ins come down to."""

from collections.abc import Sequence
from operator import eq, ge, gt, le, lt, ne

from gen.dtypes import BOOL, I32, U64, DType, Kind
from gen.front import constants
from gen.front.report import Mistake, NotAnInteger
from gen.front.values import Builder, Choice, Const, Operand, Value
from gen.ir import Do, Node
from gen.primitives import PRIMITIVES

_BY_SYMBOL = {(p.operator, p.arity): name for name, p in PRIMITIVES.items() if p.operator}
_COMPARISONS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_ON_BOOLS = {"&": "and", "|": "or", "^": "ne"}


def apply(builder: Builder, symbol: str, operands: Sequence[Operand]) -> Operand:
    if symbol == "?":
        return _select(builder, *operands)
    if symbol in ("&&", "||", "!"):
        truths = map(builder.truth, operands)
        return _call(builder, _BY_SYMBOL[symbol, len(operands)], BOOL, *truths)
    if symbol == "+" and len(operands) == 1:
        return operands[0]
    numbers = [item.number for item in operands if isinstance(item, Const)]
    if len(numbers) == len(operands):
        return _fold(builder, symbol, numbers)
    if symbol in ("<<", ">>"):
        return _shift(builder, symbol, *operands)
    if symbol in _ON_BOOLS and all(isinstance(x, Value) and x.dtype is BOOL for x in operands):
        type = I32 if symbol == "^" else BOOL
        return _call(builder, _ON_BOOLS[symbol], type, *(builder.held(x, type) for x in operands))
    return primitive(builder, _BY_SYMBOL[symbol, len(operands)], operands, symbol)


def primitive(builder: Builder, name: str, operands: Sequence[Operand], spelling: str) -> Value:
    dtype = working_type(builder, operands, PRIMITIVES[name].kinds, spelling)
    return _call(builder, name, dtype, *[builder.held(item, dtype) for item in operands])


def working_type(
    builder: Builder, operands: Sequence[Operand], kinds: frozenset[Kind], spelling: str
) -> DType:
    """The nominal type in which something that takes these kinds works on these operands."""
    dtype = builder.common_type(*operands)
    if dtype is BOOL:
        dtype = I32
    if dtype.kind in kinds:
        return dtype
    untyped = not any(isinstance(item, Value) for item in operands)
    if (dtype.is_int or untyped) and builder.default.real.kind in kinds:
        return builder.default.real
    if dtype.is_int:
        raise Mistake(f"'{spelling}' takes floats, not {dtype}; convert with f32(...) or f64(...)")
    if Kind.FLOAT in kinds:
        raise Mistake(f"'{spelling}' takes real numbers, not {dtype}")
    advice = "; write a power as pow(a, b)" if spelling == "^" else ""
    raise NotAnInteger(f"'{spelling}' takes integers, not {dtype}{advice}")


def _call(builder: Builder, name: str, dtype: DType, *args: Node) -> Value:
    dtype = PRIMITIVES[name].gives.of(dtype)
    return Value(builder.node(Do.CALL, dtype.loaded, *args, name=name), dtype)


def _fold(builder: Builder, symbol: str, numbers: list[constants.Number]) -> Operand:
    if symbol in _COMPARISONS:
        holds = _COMPARISONS[symbol](*numbers)
        return Value(builder.node(Do.CONST, BOOL, value=int(holds)), BOOL)
    if len(numbers) == 1:
        return Const(constants.fold_unary(symbol, *numbers))
    return Const(constants.fold(symbol, *numbers))


def _select(builder: Builder, condition: Operand, a: Operand, b: Operand) -> Operand:
    test = builder.truth(condition)
    if not isinstance(a, Value) and not isinstance(b, Value):
        return Choice(test, (a, b))
    dtype = builder.common_type(a, b)
    if dtype is BOOL and not all(
        isinstance(item, Value) or (isinstance(item, Const) and item.number in (0, 1))
        for item in (a, b)
    ):
        dtype = I32
    branches = builder.held(a, dtype), builder.held(b, dtype)
    return Value(builder.node(Do.SELECT, dtype.loaded, test, *branches), dtype)


def _shift(builder: Builder, symbol: str, value: Operand, count: Operand) -> Value:
    """The result has the value's type, whatever the count's."""
    name = _BY_SYMBOL[symbol, 2]
    if not (isinstance(value, Value) and isinstance(count, Value)):
        return primitive(builder, name, (value, count), symbol)
    kinds = PRIMITIVES[name].kinds
    dtype, count_type = (working_type(builder, [item], kinds, symbol) for item in (value, count))
    bits = count.node
    if count_type.compute.size > dtype.compute.size:
        # Dropping the high half could make a long or negative count a short one.
        longest = builder.node(Do.CONST, U64, value=64)
        bits = builder.node(Do.CALL, U64, builder.cast(bits, U64), longest, name="min")
    return _call(builder, name, dtype, builder.held(value, dtype), builder.cast(bits, dtype.loaded))
