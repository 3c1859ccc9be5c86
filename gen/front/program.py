"""A definition with its names resolved: a flat list of instructions that any types can run.

A ref is the index of an instruction in that list.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gen.front.constants import Number
from gen.front.syntax import Choices, Definition, Expr


class Act(Enum):
    FAILED = auto()  # its error has been reported
    ARGUMENT = auto()  # number: among the inputs, then the scalars
    OUTPUT = auto()  # number
    CONSTANT = auto()  # value
    SEED = auto()  # number: the output whose gradient it is
    TYPE = auto()  # name
    COUNT = auto()
    POSITION = auto()
    OPERATOR = auto()  # name
    CONVERT = auto()  # name: a type
    BUILTIN = auto()  # name
    CALL = auto()  # name: a key of Program.callees
    READ = auto()  # args: the tensor, then its subscripts
    TUPLE = auto()
    STEP = auto()  # name: the loop variable; number: 1 in a subscript
    TERM = auto()  # name: the recurrence; number: as Member.term; args: its first terms
    NEXT = auto()  # its new term; number: 1 along an index; args: the step, the first terms
    RECURRENCE = auto()  # name; number: how far back; args: the degree, then its System's refs
    RUNNING = auto()  # the same at the index that it runs along, with no degree; -1 is the new term
    STEPS = auto()  # args: one of those two
    INDEX = auto()  # name
    RANGE = auto()  # args: an index, then its bounds, if it has any
    FOLD = auto()  # args: a call, then the RANGE of each index that it runs over
    PICK = auto()  # name: as in Is.PICK


@dataclass(eq=False, slots=True)
class Instruction:
    act: Act
    expr: Expr  # where it is first written
    args: tuple[int, ...]  # the refs of earlier instructions
    name: str
    number: int
    value: Number
    arguments: int  # a bit for each of the op's arguments that this depends on
    loop_names: frozenset[str]  # the loop variables and the terms that this depends on

    @property
    def at(self) -> int:
        return self.expr.at


class Member(NamedTuple):
    name: str
    term: int  # the number of the TERM p[k], which those of the earlier terms follow
    step: int  # these are refs
    firsts: tuple[int, ...]
    until: int | None


@dataclass(eq=False, slots=True)
class System:
    """Recurrences that take their steps in one loop."""

    name: str  # among the loop names of what reads their running terms
    members: list[Member]
    range: int | None  # of the index that they run along
    is_counted: bool = False  # `steps` is asked of it

    @property
    def stops(self) -> bool:
        return any(member.until is not None for member in self.members)

    @property
    def refs(self) -> list[int]:
        refs = [ref for each in self.members for ref in (each.step, *each.firsts, each.until)]
        return [ref for ref in (*refs, self.range) if ref is not None]


@dataclass(eq=False, slots=True)
class Program:
    definition: Definition
    choices: Choices
    code: list[Instruction] = field(default_factory=list)
    result: int = 0
    conditions: list[tuple[int, int, str]] = field(default_factory=list)  # ref, offset, text
    places: list[list[int]] = field(default_factory=list)  # the subscripts of each output
    ranges: list[int] = field(default_factory=list)  # of its indices
    clauses: list[tuple[int, int]] = field(default_factory=list)  # an input or its read; its term
    ruled: set[int] = field(default_factory=set)  # the arguments that those name
    body: int | None = None  # if it has clauses: the instructions before those that only they need
    callees: dict[str, "Spec"] = field(default_factory=dict)
    in_loop: dict[str, list[int]] = field(default_factory=dict)  # the refs with each loop name
    systems: dict[Instruction, System] = field(default_factory=dict)  # of what reads a term


@dataclass(eq=False, slots=True)
class Spec:
    """The definitions of one name."""

    name: str
    definitions: list[Definition] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    faulty: bool = False  # calls of it cannot be checked, and its error has been reported
    is_linked: bool = False
    is_called: bool = False
    too_big: bool = False
    nodes: int = 0  # of its largest definition, inlined
    all_nodes: int = 0  # and with the `grad` clauses
    base: "Spec | None" = None  # that it is the gradient of
    depth: int = 0  # of the calls below it
    folds: bool = False  # it, or an op that it calls, has a `for`
