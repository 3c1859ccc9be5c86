"""A spec as it was written. Every `at`, `start` and `end` is an offset into the source text."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from gen.dtypes import DType
from gen.errors import Place, Source


class Is(Enum):
    NUMBER = auto()
    NAME = auto()
    OPERATOR = auto()  # with one, two or three args; the last is "?"
    CALL = auto()
    SUBSCRIPT = auto()
    TUPLE = auto()
    FOLD = auto()  # args: a call, then the names after its `for`
    PICK = auto()  # text: which value of how many, as in "0 2"; args: what gives them


@dataclass(eq=False, slots=True)
class Expr:
    kind: Is
    text: str  # the literal, the name or the operator
    args: tuple["Expr", ...]
    at: int
    start: int
    end: int


class Word(NamedTuple):
    text: str
    at: int


class Parameter(NamedTuple):
    name: str
    at: int
    type: Word  # T, where none is written
    whole: bool = False
    subscripts: tuple[Expr, ...] | None = None  # of an output that names its axes


class Variable(NamedTuple):
    name: str
    at: int
    sets: tuple[Word, ...]


class Binding(NamedTuple):
    target: Expr  # a name, or a term of a recurrence
    value: Expr
    until: Expr | None = None


class Declared(NamedTuple):
    """An index after `for`, or in `where`."""

    name: str
    at: int
    range: Expr | None  # the call


CONSTANT = "const "  # a constant is defined like an op, whose name starts with this


@dataclass(frozen=True, eq=False, slots=True)
class Definition:
    source: Source
    name: str
    at: int
    doc: str
    signature: str
    outputs: tuple[Parameter, ...]
    inputs: tuple[Parameter, ...]
    scalars: tuple[Parameter, ...]
    variables: tuple[Variable, ...]  # T first
    result: Expr
    bindings: tuple[Binding, ...] = ()
    conditions: tuple[Expr, ...] = ()
    indices: tuple[Declared, ...] = ()
    write: Word | None = None  # the operator before the result, if that is not "="
    clauses: tuple[Binding, ...] = ()  # after `grad`
    derives: tuple[Word, ...] = ()  # what grad(...) names, if that is all there is to it

    @property
    def names_axes(self) -> bool:
        return bool(self.outputs) and self.outputs[0].subscripts is not None

    @property
    def place(self) -> Place:
        return Place(self.source, self.at)

    @property
    def arguments(self) -> tuple[Parameter, ...]:
        return self.inputs + self.scalars


Choices = dict[str, tuple[DType, ...]]  # what each type variable ranges over, T first
