"""Values: typed nodes of what the host and kernels compute, and what makes each of them vary."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum, auto
from operator import attrgetter

from gen.dtypes import DType, Kind
from gen.primitives import CALLABLE

# Beside the compute types, in which a bool is an i32, values have two types that no slot holds.
OFFSET = DType("okl_offset", Kind.UINT, 8)  # in elements; a kernel may keep it in 32 bits
MEMORY = DType("okl_memory", Kind.UINT, 8)


class Tag(IntEnum):
    """What a value is. A "dtype" among the args is a DTYPE value."""

    LITERAL = auto()  # constant: exact in its type; of a complex one, the real component
    SLOT = auto()  # number: the slot that holds it
    DTYPE = auto()  # number: its place in the form's table, so that forms can share their code
    CALL = auto()  # name: a key of gen.primitives.CALLABLE
    SELECT = auto()
    LIMIT = auto()  # name: lowest or highest; args: the dtype
    CONVERT = auto()  # to another compute type
    CONVERT_ODD = auto()  # to f32, rounding to odd, so that narrowing it rounds only once
    WIDEN = auto()  # an i32 as an i64
    WRAP = auto()  # args: an i32, and the narrow dtype that it must fit
    ROUND = auto()  # the same for an f32

    SCALAR = auto()  # number: counted from the first scalar
    GIVEN = auto()  # like Do.META, of the tensor that the caller passed
    PLACED = auto()  # the same, of the tensor that kernels find
    FRAME = auto()  # the same, of the frame
    ROW_LENGTH = auto()
    ROW_MAJOR = auto()  # in place of an index's axis: the whole frame,
    ALONG_ROW = auto()  # or the reduced axes

    MEMORY = auto()  # number: a tensor; where its element [0, ..., 0] is
    INSIDE = auto()  # args: a subscript and the size of its axis
    INSIDE_NEAR = auto()  # the same, for a subscript that fits an offset
    OFFSET = auto()  # args: a subscript, its stride, and the offset along earlier axes, if any
    READ = auto()  # number: a tensor; args: its memory and dtype, whether it is inside, an offset

    LOOP = auto()  # a recurrence; number: its order; args: see gen.back.recurrence.Loop
    K = auto()  # its loop variable
    TERM = auto()  # number: how far back from p[k]
    HELD = auto()  # number: how far back from p[n]; args: the LOOP
    IS_DEGREE = auto()  # whether a recurrence may take that many steps


class Varies(IntEnum):  # not a Flag, whose operators are slow
    """A value with none of these depends on scalars and metadata alone: the host computes it."""

    DEVICE = 1  # it reads device memory
    ELEMENT = 2
    STEP = 4  # with the k of a recurrence
    TERM = 8  # with the terms of a recurrence


IN_STEP = Varies.STEP | Varies.TERM
BY_LANE = Varies.ELEMENT | Varies.TERM

_VARIES = {
    Tag.SLOT: Varies.ELEMENT,
    Tag.MEMORY: Varies.DEVICE,
    Tag.LOOP: Varies.ELEMENT,
    Tag.K: Varies.STEP,
    Tag.TERM: Varies.TERM,
}
_COSTS = {Tag.SLOT: 0, Tag.HELD: 0, Tag.WRAP: 2, Tag.ROUND: 2, Tag.READ: 3, Tag.LOOP: 32}


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    serial: int  # above those of the args
    tag: Tag
    type: DType
    args: tuple["Value", ...]
    name: str
    number: int
    constant: int | float
    varies: int  # bits of Varies

    @property
    def cost(self) -> int:
        """Roughly, in instructions for each element. A recurrence's degree is not known here."""
        return CALLABLE[self.name].cost if self.tag is Tag.CALL else _COSTS.get(self.tag, 1)

    def calls(self, *names: str) -> bool:
        return self.tag is Tag.CALL and self.name in names


Stores = dict[int, Value]  # what a part writes, by slot


class Unsupported(Exception):
    """An op that is well typed, but past what kernels can do."""


class Values:
    """Makes values, each distinct one once."""

    def __init__(self) -> None:
        self._made: dict[tuple[object, ...], Value] = {}

    def value(
        self,
        tag: Tag,
        type: DType,
        *args: Value,
        name: str = "",
        number: int = 0,
        constant: int | float = 0,
    ) -> Value:
        key = (tag, type, args, name, number, repr(constant))  # tells -0.0 from 0.0
        found = self._made.get(key)
        if found is None:
            varies: int = _VARIES.get(tag, 0)
            for arg in args:
                varies |= arg.varies
            if tag is Tag.LOOP:
                varies &= ~IN_STEP
            found = Value(len(self._made), tag, type, args, name, number, constant, varies)
            self._made[key] = found
        return found

    def with_args(self, old: Value, args: list[Value]) -> Value:
        if not args:
            return old
        return self.value(old.tag, old.type, *args, name=old.name, number=old.number)

    def slot(self, type: DType, number: int) -> Value:
        return self.value(Tag.SLOT, type, number=number)

    def literal(self, type: DType, constant: int | float) -> Value:
        return self.value(Tag.LITERAL, type, constant=constant if type.is_int else float(constant))

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.value(Tag.SELECT, yes.type, condition, yes, no)

    def call(self, name: str, *args: Value) -> Value:
        return self.value(Tag.CALL, CALLABLE[name].gives.of(args[0].type), *args, name=name)


def needed(roots: Iterable[Value], expand: Callable[[Value], bool] | None = None) -> list[Value]:
    """The roots and what they need, each after its args, looking only into what `expand` takes."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        value = pending.pop()
        if expand is None or expand(value):
            for arg in value.args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return sorted(seen, key=attrgetter("serial"))
