"""Nodes with Python's operators, so that a rule reads as its maths does."""

import struct
from dataclasses import dataclass

from gen.dtypes import BOOL, F32, I64, DType, Kind
from gen.graph import Graph
from gen.ir import Do, Node
from gen.primitives import PRIMITIVES


class Underivable(Exception):
    """Its text says why."""

    def __init__(self, node: Node, why: str) -> None:
        super().__init__(why)
        self.node = node


@dataclass(frozen=True, slots=True)
class Formula:
    """A plain number beside one takes its type. `&`, `|` and `~` are of bools."""

    graph: Graph[Do]
    node: Node

    @property
    def type(self) -> DType:
        return self.node.type

    @property
    def free(self) -> int:
        return self.node.free

    @property
    def args(self) -> list["Formula"]:
        return [self.of(arg) for arg in self.node.args]

    def of(self, node: Node) -> "Formula":
        return Formula(self.graph, node)

    def like(self, other: "Operand") -> "Formula":
        return other if isinstance(other, Formula) else number(self.graph, other, self.type)

    def is_number(self, value: float) -> bool:
        return self.node.do is Do.CONST and self.node.value == value

    def is_call(self, name: str) -> bool:
        return self.node.do is Do.CALL and self.node.name == name

    def call(self, name: str, *others: "Operand") -> "Formula":
        args = (self.like(other).node for other in others)
        type = PRIMITIVES[name].gives.of(self.type)
        return self.of(self.graph.node(Do.CALL, type, self.node, *args, name=name))

    def to(self, dtype: DType) -> "Formula":
        if dtype is self.type:
            return self
        return self.of(self.graph.node(Do.CONVERT, dtype.loaded, self.node, dtype=dtype))

    def pick(self, yes: "Operand", no: "Operand") -> "Formula":
        """`self ? yes : no`, of which one is a formula."""
        typed = yes if isinstance(yes, Formula) else no
        assert isinstance(typed, Formula)
        arms = typed.like(yes), typed.like(no)
        if self.node.do is Do.CONST or arms[0] == arms[1]:
            return arms[not self.node.value]
        return self.of(self.graph.node(Do.SELECT, typed.type, self.node, *(a.node for a in arms)))

    def _arithmetic(self, name: str, other: "Operand") -> "Formula":
        other = self.like(other)
        if self.type is I64 and self.node.do is other.node.do is Do.CONST and name in _EXACT:
            value = _EXACT[name](int(self.node.value), int(other.node.value))
            if abs(value) < 1 << 63:
                return self.like(value)
        neutral = 1 if name in ("mul", "div") else 0 if self.type.is_int else None
        if neutral is not None and other.is_number(neutral):
            return self
        if neutral is not None and self.is_number(neutral) and name in ("add", "mul"):
            return other
        return self.call(name, other)

    def __add__(self, other: "Operand") -> "Formula":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Operand") -> "Formula":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Operand") -> "Formula":
        return self._arithmetic("mul", other)

    def __truediv__(self, other: "Operand") -> "Formula":
        return self._arithmetic("div", other)

    def __radd__(self, other: float) -> "Formula":
        return self.like(other) + self

    def __rsub__(self, other: float) -> "Formula":
        return self.like(other) - self

    def __rmul__(self, other: float) -> "Formula":
        return self.like(other) * self

    def __rtruediv__(self, other: float) -> "Formula":
        return self.like(other) / self

    def __neg__(self) -> "Formula":
        return self.args[0] if self.is_call("neg") else self.call("neg")

    def __lt__(self, other: "Operand") -> "Formula":
        return self.call("lt", other)

    def __le__(self, other: "Operand") -> "Formula":
        return self.call("le", other)

    def __gt__(self, other: "Operand") -> "Formula":
        return self.call("gt", other)

    def __ge__(self, other: "Operand") -> "Formula":
        return self.call("ge", other)

    def equals(self, other: "Operand") -> "Formula":
        return self.call("eq", other)

    def __and__(self, other: "Formula") -> "Formula":
        return self.call("and", other)

    def __or__(self, other: "Formula") -> "Formula":
        return self.call("or", other)

    def __invert__(self) -> "Formula":
        return self.args[0] if self.is_call("not") else self.call("not")


Operand = Formula | float

_EXACT = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}


def number(graph: Graph[Do], value: float, type: DType = I64) -> Formula:
    if type is F32:
        (value,) = struct.unpack("f", struct.pack("f", value))
    exact = float(value) if type.kind is Kind.FLOAT else int(value)
    return Formula(graph, graph.node(Do.CONST, type, value=exact))


def truth(graph: Graph[Do], holds: bool) -> Formula:
    return number(graph, holds, BOOL)
