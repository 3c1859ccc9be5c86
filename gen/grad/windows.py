"""Turns an index whose range depends on others into one that does not.

The gradient of x[j] needs all the terms of one j together, and the op has them row by row.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gen.dtypes import I64
from gen.grad.formula import Formula, Underivable
from gen.grad.indices import Changes, Indices, free_in
from gen.grad.shares import Share
from gen.grad.totals import summed
from gen.graph import bits, mask_of, reachable
from gen.ir import Do, Node
from gen.linear import Linear
from gen.passes.ranges import known_end


@dataclass(frozen=True)
class Placed:
    """A share of the gradient of a tensor, and where in that its terms go."""

    read: Node
    place: tuple[Formula, ...]
    share: Share
    windows: int = 0  # the indices that count along a window

    @property
    def free(self) -> int:
        return free_in(each.node for each in self.place)

    def changed(self, indices: Indices, changes: Changes, loops: int = 0) -> "Placed":
        """With those `loops` in the place of the indices that change."""
        share = self.share
        value, *guards = (
            indices.substitute(each, changes) for each in (share.value, *share.guards)
        )
        loops |= share.loops & ~mask_of(changes)
        return replace(
            self,
            place=tuple(indices.substitute(each, changes) for each in self.place),
            share=replace(share, value=value, guards=tuple(guards), loops=loops),
        )

    def under(self, guard: Formula) -> "Placed":
        return replace(self, share=self.share.under(guard))


def with_folds_stored(indices: Indices, its: Placed, moving: int) -> Placed:
    """Once the `moving` indices are expressions, a fold of them would be worked out anew for each
    way to reach one of its values."""
    share = its.share
    roots = [each.node for each in (share.value, *share.guards)]
    folds = (
        share.value.of(node)
        for node in reachable(roots, lambda node: not node.bound)
        if node.do in (Do.FOLD, Do.RECURRENCE) and node.free & moving and node.free != share.loops
    )
    stored = {fold.node: indices.store(fold).node for fold in folds if indices.can_store(fold)}
    value, *guards = map(share.value.of, indices.graph.replace(roots, stored))
    return replace(its, share=replace(share, value=value, guards=tuple(guards)))


def straightened(indices: Indices, its: Placed, cuts: bool) -> Placed:
    """With only indices of fixed ranges. If it `cuts`, no window is longer than its axis, but its
    subscripts are not linear."""
    while True:
        loops = its.share.loops
        bent = mask_of(n for n in bits(loops) if not indices.is_fixed(1 << n))
        inner = bent & ~indices.closure(its.free)
        its = replace(its, share=summed(indices, its.share, inner))
        if bent == inner:
            return its
        index = indices.nested(bent & ~inner)[-1]
        linear, (low, high) = Linear(indices.graph, Do.CONST, Do.CALL), indices.table[index].bounds
        length = its.share.value.of(linear.node(linear.difference(high, low)))
        if length.node.varies:
            its = _transposed(indices, its, index)
        else:
            its = _counted(indices, its, index, length, cuts)


def _inside(indices: Indices, index: int) -> Formula:
    first, end = indices.limits(index)
    return (indices[index] >= first) & (indices[index] < end)


def _counted(indices: Indices, its: Placed, index: int, length: Formula, cuts: bool) -> Placed:
    """From the start of its window."""
    start, size = length.of(indices.table[index].bounds[0]), indices.size(index)
    if cuts and size:
        start, length = indices.limits(index)[0], length.call("min", size)
    step = indices.shared(index, [indices.number(0), length])
    its = with_folds_stored(indices, its, indices.outer(index))
    its = its.under(_inside(indices, index)) if size else its
    its = its.changed(indices, {index: start + indices[step]}, 1 << step)
    return replace(its, windows=its.windows | 1 << step)


def _transposed(indices: Indices, its: Placed, index: int) -> Placed:
    """Over all that it can be. Each such position then folds the rows that may hold it."""
    (first, end), inside = indices.limits(index), _inside(indices, index)
    its, at, shift = _positions(indices, its, index)
    size, outer = indices.limits(at)[1], indices.closure(indices.outer(index) | shift.free)
    if not indices.table[index].axes:
        first, end = ((each + shift).call("max", 0).call("min", size) for each in (first, end))
    its = with_folds_stored(indices, its, outer).under(inside)
    its = its.changed(indices, {index: indices[at] - shift}, 1 << at)
    rows = outer & ~indices.closure(its.free)
    if not rows or not indices.can_store(first + end, outer):
        return its
    row = bits(rows)[-1]
    others = bits(outer & ~(1 << row))
    if not all(indices.limits(n)[0].is_number(0) for n in others):
        return its
    is_empty = first.equals(end)
    last = _reaching(indices, row, others, at, is_empty.pick(-1, first), "max")
    earliest = _reaching(indices, row, others, at, is_empty.pick(-1, size - end), "min")
    earliest = indices.substitute(earliest, {at: size - 1 - indices[at]})
    holder = indices.shared(row, [earliest, last + 1], indices.table[row].axes)
    return its.changed(indices, {row: indices[holder]}, 1 << holder)


def _positions(indices: Indices, its: Placed, index: int) -> tuple[Placed, int, Formula]:
    """An index of a fixed range that has all values of this one, plus a shift; and that shift."""
    table, zero = indices.table[index], indices.number(0)
    if size := indices.size(index):
        return its, indices.shared(index, [zero, size] if table.axes[1:] else [], table.axes), zero
    linear = Linear(indices.graph, Do.CONST, Do.CALL)
    for axis, subscript in enumerate(its.place):
        rest = subscript.of(linear.node(linear.difference(subscript.node, table.node)))
        if not rest.free >> index & 1:
            at = indices.shared(index, [], [(its.read.number, axis)])
            place = (*its.place[:axis], indices[at], *its.place[axis + 1 :])
            return replace(its, place=place), at, rest
    most = known_end(indices.graph, table.bounds[1])
    if table.bounds[0] is zero.node and most:
        return its, indices.shared(index, [zero, zero.of(most)]), zero
    raise Underivable(
        its.read,
        f"the length of the range of '{table.name}' varies, and no axis bounds it; start it at 0 "
        "and bound its end with 'min'",
    )


def _reaching(
    indices: Indices, row: int, others: Sequence[int], at: int, start: Formula, how: str
) -> Formula:
    """For each position, the greatest or the least of the rows that start there or before."""
    key = how, row, at, start
    if key in indices.made:
        return indices.made[key]
    first, end = indices.limits(row)
    tensor, outer = indices.reserve(I64, [*others, at]), [indices[n] for n in others]
    indices.write(tensor, [*outer, indices[at]], first - 1 if how == "max" else end)
    # Every row is written, even where the start does not depend on it.
    start = (indices[row] < first).pick(-1, start)
    indices.write(tensor, [*outer, start], indices[row], f"{how}=")
    marks = indices.read(tensor).node
    scan = indices.graph.node(Do.PREFIX, I64, indices[at].node, marks, name=f"a{how}")
    indices.made[key] = indices.store(start.of(scan))
    return indices.made[key]
