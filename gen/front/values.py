"""What expressions evaluate to, and the conversions between those things."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from gen.dtypes import BOOL, I64, DType, Kind
from gen.front import constants
from gen.front.constants import Number
from gen.front.promotion import is_inexact, join
from gen.front.report import Mistake, NotAnInteger, quoted
from gen.graph import Graph, Varies
from gen.ir import Do, Node


class Tensor(NamedTuple):
    """An operand or output of the op that is being built."""

    name: str
    number: int
    dtype: DType
    whole: bool
    is_output: bool
    detached: int = 0  # how many times, in an op that is being derived


class Value(NamedTuple):
    node: Node
    dtype: DType  # nominal: f16 + f16 is an f16, though its node is an f32 and is not rounded
    tensor: Tensor | None = None  # the plain operand that this is an element of


class Whole(NamedTuple):
    """A tensor that has no current element."""

    tensor: Tensor
    dtype: DType  # that its elements are read as


@dataclass(eq=False, slots=True)
class Const:
    number: Number


@dataclass(eq=False, slots=True)
class Choice:
    """`c ? 1 : 0`, which is as untyped as its branches."""

    condition: Node
    branches: tuple["Const | Choice", "Const | Choice"]
    nodes: dict[DType, Node] = field(default_factory=dict)


class Span(NamedTuple):
    """An index with its range."""

    node: Node


Operand = Value | Const | Choice
Item = Operand | Whole | Span | DType | list["Item"]  # a list holds the values of several outputs

_VARIES = {
    **dict.fromkeys((Do.READ, Do.RECURRENCE, Do.NAMED, Do.RANGE), Varies.DATA),
    **dict.fromkeys((Do.INPUT, Do.INDEX, Do.POSITION), Varies.DATA | Varies.ELEMENT),
    Do.COUNT: Varies.DATA | Varies.ELEMENT | Varies.BARE,
    **dict.fromkeys((Do.REDUCE, Do.SCAN), Varies.TOTAL | Varies.ELEMENT | Varies.BARE),
    Do.MATMUL: Varies.TOTAL | Varies.ELEMENT,
    **dict.fromkeys((Do.FOLD, Do.PREFIX, Do.RUNNING), Varies.TOTAL),
    Do.STEP: Varies.STEP,
    Do.TERM: Varies.TERM,
}


def operand(item: Item) -> Operand:
    if isinstance(item, (Value, Const, Choice)):
        return item
    if not isinstance(item, Whole):
        raise Mistake(
            "expected one value, found several; they can only be an op's whole result, "
            "or be unpacked, as in 'where (a, b) = ...'"
        )
    name = quoted(item.tensor.name)
    if item.tensor.is_output:
        raise Mistake(f"the output {name} cannot be read, only described by shape, len and so on")
    raise Mistake(f"{name} is a whole operand, so it has no current element; give it subscripts")


class Builder(Graph[Do]):
    """Makes the nodes of one form."""

    def __init__(self, default: DType, derives: bool = False) -> None:
        super().__init__(_VARIES, [Do.RECURRENCE, Do.RUNNING], Do.NAMED, Do.RANGE)
        self.default = default  # C of the op that is being inlined
        self.derives = derives  # then `detach` and `grad` clauses leave their marks
        self.index_names: list[str] = []
        self.ranges: dict[int, Node] = {}  # of the indices that `for` or `where` names

    def common_type(self, *operands: Operand | Whole) -> DType:
        typed = [item.dtype for item in operands if isinstance(item, (Value, Whole))]
        return join(*typed) if typed else self.default

    def held(self, item: Operand, dtype: DType) -> Node:
        """The operand in the type that holds a dtype, with no rounding to the dtype itself."""
        if isinstance(item, Value):
            return self.cast(item.node, dtype.loaded)
        return self._untyped(item, dtype.loaded)

    def converted(self, item: Operand, dtype: DType) -> Value:
        """A written conversion."""
        if dtype is BOOL:
            return Value(self.truth(item), BOOL)
        if isinstance(item, Value):
            return Value(self.cast(item.node, dtype), dtype)
        return Value(self._untyped(item, dtype), dtype)

    def cast(self, node: Node, dtype: DType) -> Node:
        if node.type is dtype:
            return node
        if node.do is Do.CONST and node.type.is_int and dtype is I64 and node.value < 1 << 63:
            return self.node(Do.CONST, I64, value=node.value)  # so that a degree can be checked
        return self.node(Do.CONVERT, dtype.loaded, node, dtype=dtype)

    def detach(self, node: Node, times: int = 1) -> Node:
        for _ in range(times if is_inexact(node.type) else 0):
            node = self.node(Do.DETACH, node.type, node)
        return node

    def truth(self, item: Operand) -> Node:
        if isinstance(item, Const):
            return self.node(Do.CONST, BOOL, value=int(item.number != 0))
        return self.cast(self.held(item, self.common_type(item)), BOOL)

    def position(self, item: Item, what: str) -> Node:
        """A subscript, an axis or a degree, as an i64."""
        value = operand(item)
        if isinstance(value, Value) and not (value.dtype.is_int or value.dtype is BOOL):
            advice = "convert it with i64(...)"
            raise NotAnInteger(f"{what} must be an integer, not {value.dtype}; {advice}")
        if isinstance(value, Const) and constants.rounded(value.number, I64) is None:
            raise Mistake(f"{what} must be an integer of i64, not {constants.show(value.number)}")
        return self.held(value, I64)

    def _untyped(self, item: Const | Choice, dtype: DType) -> Node:
        if isinstance(item, Const):
            return self._constant(item.number, dtype)
        pending = [item]  # not by recursion, as a chain of choices may be long
        while dtype not in item.nodes:
            choice = pending[-1]
            inner = [b for b in choice.branches if isinstance(b, Choice) and dtype not in b.nodes]
            pending += inner
            if not inner:
                branches = [self._untyped(branch, dtype) for branch in pending.pop().branches]
                choice.nodes[dtype] = self.node(
                    Do.SELECT, dtype.loaded, choice.condition, *branches
                )
        return item.nodes[dtype]

    def _constant(self, number: Number, dtype: DType) -> Node:
        if dtype.kind is Kind.COMPLEX:
            pair = (self._constant(each, dtype.real) for each in (number, Fraction(0)))
            return self.node(Do.CALL, dtype, *pair, name="complex")
        if (value := constants.rounded(number, dtype)) is not None:
            return self.node(Do.CONST, dtype.loaded, value=value)
        message = f"the constant {constants.show(number)} does not fit {dtype}"
        if dtype.kind is not Kind.FLOAT and constants.rounded(number, I64) is None:
            conversion = "f32" if self.default.is_int else "C"
            message += f"; to compute in a float, convert the integer with {conversion}(...)"
        raise Mistake(message)
