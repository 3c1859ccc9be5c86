"""Graphs of typed nodes. The front end's are of gen.ir.Do, and the back end's of its own tags."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from operator import attrgetter
from typing import Generic, TypeVar

from gen.dtypes import DType

_Do = TypeVar("_Do", bound=IntEnum)


class Varies(IntEnum):  # not a Flag, whose operators are slow
    """A node with none of these depends on scalars and metadata alone: the host computes it."""

    DATA = 1  # with the tensors
    ELEMENT = 2  # with the element of the frame
    ALONG_ROW = 4  # with a slot that is not one of a row's own
    STEP = 8  # with the k of a recurrence
    TERM = 16  # with the terms of a recurrence
    BARE = 32  # with a reducer or a count that has no index of its own; in the front end alone
    TOTAL = 64  # with a reducer or matmul; in the back end, shifted left by the reducer's stage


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
    free: int  # a bit for each named index that it depends on
    bound: int  # and for each that it folds


class Graph(Generic[_Do]):
    """Makes nodes, each distinct one once."""

    def __init__(
        self, varies: Mapping[_Do, int], recurrences: Sequence[_Do], index: _Do, range: _Do
    ) -> None:
        """A node folds the indices whose ranges are among its args. Both have its number. Of the
        `recurrences`, the first has a name only for messages."""
        self._varies, self._index, self._range = varies, index, range
        self._recurrences = recurrences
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
        recurs = do in self._recurrences
        meant = "" if do is self._recurrences[0] else name
        dtype = dtype or type
        key = (do, type, args, meant, number, dtype, repr(value))  # tells -0.0 from 0.0
        if found := self.nodes.get(key):
            return found
        varies |= self._varies.get(do, 0)
        free, bound = 1 << number if do is self._index else 0, 0
        for arg in args:
            varies |= arg.varies & ~IN_STEP if recurs else arg.varies
            free |= arg.free
            if arg.do is self._range:
                bound |= 1 << arg.number
        serial, free = len(self.nodes), free & ~bound
        made = Vertex(serial, do, type, args, name, number, dtype, value, varies, free, bound)
        return self.nodes.setdefault(key, made)

    def with_args(self, old: Vertex[_Do], args: Sequence[Vertex[_Do]]) -> Vertex[_Do]:
        if tuple(args) == old.args:
            return old
        return self.node(old.do, old.type, *args, name=old.name, number=old.number, dtype=old.dtype)

    def replace(
        self, roots: Sequence[Vertex[_Do]], new: Mapping[Vertex[_Do], Vertex[_Do]]
    ) -> list[Vertex[_Do]]:
        done = dict(new)
        for node in reachable(roots, lambda node: node not in new) if new else ():
            if node not in new:
                done[node] = self.with_args(node, [done[arg] for arg in node.args])
        return [done.get(root, root) for root in roots]

    def rewrite(
        self,
        roots: Sequence[Vertex[_Do]],
        change: Callable[[Vertex[_Do]], Vertex[_Do]],
        within: Callable[[Vertex[_Do]], bool] = lambda _: True,
    ) -> list[Vertex[_Do]]:
        """The roots after `change` has had each node that `within` takes, with its new args."""
        new: dict[Vertex[_Do], Vertex[_Do]] = {}
        for node in filter(within, reachable(roots, within)):
            new[node] = change(self.with_args(node, [new.get(arg, arg) for arg in node.args]))
        return [new.get(root, root) for root in roots]


def is_in_step(node: Vertex[_Do]) -> bool:
    return bool(node.varies & IN_STEP)


def has_terms(node: Vertex[_Do]) -> bool:
    return bool(node.varies & Varies.TERM)


def bits(mask: int) -> list[int]:
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def mask_of(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in set(numbers))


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
