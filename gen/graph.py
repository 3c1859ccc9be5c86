"""Graphs of typed nodes. The front end's are of gen.ir.Do, and the back end's of its own tags."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Generic, TypeVar

from gen.dtypes import DType

_Do = TypeVar("_Do", bound=IntEnum)


class Varies(IntEnum):  # not a Flag, whose operators are slow
    """A node with none of these depends on scalars and metadata alone: the host computes it."""

    DATA = 1  # with the tensors
    ELEMENT = 2  # with the slots
    ALONG_ROW = 4  # with a slot that is not one of a row's own
    STEP = 8  # with the k of a recurrence
    TERM = 16  # with the terms of a recurrence
    TOTAL = 32  # with a reducer or matmul; in the back end, shifted left by the reducer's stage


IN_STEP = Varies.STEP | Varies.TERM
BY_LANE = Varies.ELEMENT | Varies.TERM


@dataclass(frozen=True, eq=False, slots=True)
class Vertex(Generic[_Do]):
    serial: int  # rises in order of creation, so it is above those of the args
    do: _Do  # its enum says what the next fields mean
    type: DType
    args: tuple["Vertex[_Do]", ...]
    name: str
    number: int
    dtype: DType
    value: int | float
    varies: int  # bits of Varies: its own and those of its args


class Graph(Generic[_Do]):
    """Makes nodes, each distinct one once."""

    def __init__(self, varies: Mapping[_Do, int], recurrence: _Do) -> None:
        self._varies, self._recurrence = varies, recurrence
        self.nodes: dict[tuple[object, ...], Vertex[_Do]] = {}

    def node(
        self,
        do: _Do,
        type: DType,
        *args: Vertex[_Do],
        name: str = "",
        number: int = 0,
        dtype: DType | None = None,
        value: int | float = 0,
        varies: int = 0,
    ) -> Vertex[_Do]:
        recurs = do is self._recurrence
        meant = "" if recurs else name  # equal ones are one, however they are written
        key = (do, type, args, meant, number, dtype, repr(value))  # tells -0.0 from 0.0
        if found := self.nodes.get(key):
            return found
        varies |= self._varies.get(do, 0)
        for arg in args:
            varies |= arg.varies & ~IN_STEP if recurs else arg.varies
        made = Vertex(len(self.nodes), do, type, args, name, number, dtype or type, value, varies)
        return self.nodes.setdefault(key, made)


def reachable(
    roots: Iterable[Vertex[_Do]], expand: Callable[[Vertex[_Do]], bool] | None = None
) -> list[Vertex[_Do]]:
    """The roots and what they need, each after its args, looking only into what `expand` takes."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if expand is None or expand(node):
            for arg in node.args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return sorted(seen, key=attrgetter("serial"))
