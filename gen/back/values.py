"""Values as C computes them: a type, a piece of text, and what makes them vary."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Flag, auto

from gen.dtypes import BY_NAME, Kind
from gen.primitives import PRIMITIVES, Gives


class Varies(Flag):
    """A value with none of these depends on scalars and metadata alone: the host computes it."""

    NOT = 0
    DEVICE = auto()  # it reads device memory
    ELEMENT = auto()
    STEP = auto()  # with the k of a recurrence
    TERM = auto()  # with the terms of a recurrence


IN_STEP = Varies.STEP | Varies.TERM
BY_LANE = Varies.ELEMENT | Varies.TERM


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    serial: int  # above those of the args
    type: str  # a C type; bool is i32
    text: str  # a C expression, with {0}, {1}... for the args
    args: tuple["Value", ...]
    varies: Varies
    role: str  # a primitive's name, or one of the roles below
    number: int
    cost: int


LITERAL = "literal"  # written out wherever it is used
SLOT = "slot"  # number: the slot that holds it
TERM = "term"  # number: how far back from p[k]
LOOP = "loop"  # a recurrence; see gen.back.recurrence
HELD = "held"  # number: how far back from p[n]; args: the LOOP
IN_RANGE = "in_range"  # a condition whose message goes on with the value of its i64 arg

_INFIX = {"eq", "ne", "lt", "le", "gt", "ge", "bit_and", "bit_or", "bit_xor", "bit_not"}
_FLOAT_INFIX = {"add", "sub", "mul", "div", "neg"}
_LOGIC = {"and": "{0} & {1}", "or": "{0} | {1}", "not": "!{0}"}


class Unsupported(Exception):
    """An op that is well typed, but past what kernels can do."""


class Values:
    """Makes values, each distinct one once."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Value] = {}

    def make(
        self,
        type: str,
        text: str,
        *args: Value,
        varies: Varies = Varies.NOT,
        role: str = "",
        number: int = 0,
        cost: int = 1,
    ) -> Value:
        key = (type, text, args, role, number)
        found = self._made.get(key)
        if found is None:
            for arg in args:
                varies |= arg.varies
            if role == LOOP:
                varies &= ~IN_STEP
            found = Value(len(self._made), type, text, args, varies, role, number, cost)
            self._made[key] = found
        return found

    def with_args(self, old: Value, args: list[Value]) -> Value:
        return self.make(
            old.type,
            old.text,
            *args,
            varies=old.varies,
            role=old.role,
            number=old.number,
            cost=old.cost,
        )

    def slot(self, type: str, number: int) -> Value:
        return self.make(type, "", varies=Varies.ELEMENT, role=SLOT, number=number, cost=0)

    def literal(self, type: str, value: int | float) -> Value:
        return self.make(type, _literal(type, value), role=LITERAL, cost=0)

    def function(self, type: str, name: str, *args: Value, cost: int = 1) -> Value:
        return self.make(type, _call_text(name, len(args)), *args, cost=cost)

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.make(yes.type, "{0} ? {1} : {2}", condition, yes, no)

    def call(self, name: str, *args: Value) -> Value:
        """One of gen.primitives."""
        primitive = PRIMITIVES[name]
        dtype = BY_NAME[args[0].type]
        infix = dtype.kind is not Kind.COMPLEX and name in _INFIX
        if name in _LOGIC:
            text = _LOGIC[name]
        elif infix or (dtype.kind is Kind.FLOAT and name in _FLOAT_INFIX):
            sign = primitive.operator
            text = f"{sign}{{0}}" if len(args) == 1 else f"{{0}} {sign} {{1}}"
        else:
            text = _call_text(f"{dtype.name}_{name}", len(args))
        type = {
            Gives.SAME: dtype.name,
            Gives.REAL: dtype.real.name,
            Gives.COMPLEX: f"c{16 * dtype.size}",
        }.get(primitive.gives, "i32")
        return self.make(type, text, *args, role=name, cost=primitive.cost)


def _call_text(name: str, count: int) -> str:
    return f"{name}({', '.join(f'{{{i}}}' for i in range(count))})"


def _literal(type: str, value: int | float) -> str:
    if type in ("c64", "c128"):
        real = BY_NAME[type].real.name
        return f"{real}_complex({_literal(real, value)}, {_literal(real, 0)})"
    if type in ("f32", "f64"):
        return _float_literal(type, float(value))
    bits = int(type[1:])
    if value == -(2 ** (bits - 1)):
        return f"(({type}){value + 1} - 1)"
    if type == "i32":
        return f"({value})" if value < 0 else f"{value}"
    return f"({type}){value}{'u' if type[0] == 'u' else ''}"


def _float_literal(type: str, value: float) -> str:
    if math.isfinite(value):
        text = repr(abs(value)) if type == "f64" else repr(float(f"{abs(value):.9g}")) + "f"
    else:
        bits = ("0x7fc00000u", "0x7ff8000000000000u")
        if math.isinf(value):
            bits = ("0x7f800000u", "0x7ff0000000000000u")
        text = f"{type}_from_bits({bits[type == 'f64']})"
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def needed(roots: Iterable[Value], expand: Callable[[Value], bool] | None = None) -> list[Value]:
    """The roots and what they need, each after its args, looking only into what `expand` takes."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        value = pending.pop()
        if expand is None or expand(value):
            fresh = [arg for arg in dict.fromkeys(value.args) if arg not in seen]
            seen.update(fresh)
            pending += fresh
    return sorted(seen, key=lambda value: value.serial)
