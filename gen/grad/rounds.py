"""Slices of some indices, which rounds go through as nested loops would."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_

from gen.dtypes import I64, DType
from gen.grad.formula import Formula
from gen.grad.indices import Indices
from gen.ir import Do, Write


@dataclass(frozen=True)
class Slice:
    index: int  # runs over it, from 0
    start: Formula
    size: Formula  # of all but the last
    is_first: Formula  # these two are in the order of the rounds
    is_last: Formula


class Rounds:
    """Add the slices from the inside out, write what a round does, and `finish`."""

    def __init__(self, indices: Indices) -> None:
        self._indices, self._writes = indices, list[Write]()
        self._left, self._room = (
            Formula(indices.graph, indices.graph.node(Do.ROUND, I64, name=name))
            for name in ("round", "round_bytes")
        )
        self._count, self._bytes = indices.number(1), indices.number(1)
        self.slices: dict[int, Slice] = {}  # by the index that is sliced, outermost first

    def takes(self, bytes: Formula) -> None:
        """So many more, for each value of the indices that are still to be sliced."""
        self._bytes = (self._bytes + bytes).call("max", 1)

    def slice(self, index: int, most: Formula | None = None, even: bool = False) -> None:
        """As large as there is room for. With `even` all have one size, the first one may hang over
        the end, and the rounds go backwards."""
        indices, (first, end) = self._indices, self._indices.limits(index)
        fits = self._room / self._bytes
        count = _covering(end - first, fits.call("min", most or fits).call("max", 1))
        size = _covering(end - first, count)
        turn, self._left = self._left.call("rem", count), self._left / count
        start = first + (count - 1 - turn if even else turn) * size
        extent = size if even else size.call("min", end - start)
        own = indices.new(indices.table[index].name, [indices.number(0), extent])
        made = Slice(own, start, size, turn.equals(0), turn.equals(count - 1))
        self.slices = {index: made, **self.slices}
        self._count, self._bytes = self._count * count, self._bytes * size

    def only(self, index: int, conditions: Iterable[Formula]) -> int:
        """A twin of an index from 0, which is empty in the rounds where one of those fails."""
        zero, end = self._indices.limits(index)
        bounds = [zero, reduce(and_, conditions).pick(end, 0)]
        return self._indices.shared(index, bounds, self._indices.table[index].axes)

    def write(self, tensor: int, place: Iterable[Formula], value: Formula, how: str = "=") -> None:
        self._writes.append(Write(tensor, tuple(each.node for each in place), value.node, how))

    def read(self, tensor: int, axes: Sequence[int]) -> Formula:
        indices, type = self._indices, self._indices.dtypes[tensor].loaded
        node = indices.graph.node(Do.READ, type, *(indices[n].node for n in axes), number=tensor)
        return Formula(indices.graph, node)

    def store(
        self,
        value: Formula,
        axes: Sequence[int],
        dtype: DType | None = None,
        shape: Sequence[int] | None = None,
    ) -> Formula:
        """A read of it from scratch memory, which may have a larger shape."""
        tensor = self._indices.reserve(dtype or value.type, shape or axes)
        self.write(tensor, (self._indices[n] for n in axes), value)
        return self.read(tensor, axes)

    def finish(self) -> None:
        """Its writes come after all that have been made so far."""
        indices = self._indices
        names = ", ".join(indices.table[each.index].name for each in self.slices.values())
        rounds = indices.new("round", [indices.number(0), self._count])
        text = f"rounds, each with a slice of {names}"
        indices.table[rounds] = replace(indices.table[rounds], name=text)
        indices.writes += [replace(write, rounds=rounds) for write in self._writes]


def _covering(length: Formula, part: Formula) -> Formula:
    return (length > 0).pick((length - 1) / part + 1, 0)
