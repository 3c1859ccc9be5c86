"""The gradient of an input that is read by subscripts.

Where the subscripts can be solved for their indices, each element gathers its own terms, with a
window or a product. Other terms are scattered.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gen.dtypes import DType
from gen.grad.formula import Formula
from gen.grad.indices import Indices
from gen.grad.totals import confined, is_confined_by_a_read, is_product, summed
from gen.grad.windows import Placed, straightened, with_folds_stored
from gen.graph import bits, mask_of
from gen.ir import Do, Requirement
from gen.linear import Linear, part
from gen.passes.products import leaves_of
from gen.passes.work import FIRST_SCRATCH


class _Line(NamedTuple):
    """A subscript, as a sum."""

    steps: dict[int, Formula]  # the factor of each index that is still summed
    rest: Formula


def scattered(indices: Indices, its: Placed) -> tuple[tuple[Formula, ...], Formula]:
    """A place, and what is added there for each value of its indices."""
    its = straightened(indices, its, cuts=True)
    return its.place, summed(indices, its.share, its.share.loops & ~its.free).whole


class Gatherer:
    """Gives terms of the element at the indices `axes`. The tensors in `seeds` have just the
    extents of their indices."""

    def __init__(self, indices: Indices, axes: Sequence[int], seeds: Sequence[int]) -> None:
        self._indices, self._axes, self._seeds = indices, axes, seeds
        self._phases: dict[int, Formula] = {}  # indices of scratch memory, with where it is read
        self._needs: list[Requirement] = []

    def gathered(self, its: Placed, dtype: DType | None = None) -> Formula | None:
        """With a `dtype`, the term may be rounded to that."""
        indices, self._phases, self._needs = self._indices, {}, []
        its, left = self._renamed(straightened(indices, its, cuts=False))
        its = with_folds_stored(indices, its, its.free & its.share.loops)
        while left:
            lines = ((axis, self._line(its, axis)) for axis in left)
            solvable = [(len(line.steps), axis, line) for axis, line in lines if line]
            if not solvable:
                return None
            _, axis, line = min(solvable)
            left.remove(axis)
            if not (solved := self._solved(its, axis, line)):
                return None
            its = solved
        indices.requirements += self._needs
        total = summed(indices, its.share, its.share.loops).whole
        return self._from_phases(its.share.value, total, dtype) if self._phases else total

    def _from_phases(self, term: Formula, total: Formula, dtype: DType | None) -> Formula:
        """Scratch memory has the product as a matrix, with the weights' own indices last."""
        indices, first = self._indices, next(iter(self._phases))
        rows = next((each.free for each in term.args if each.free >> first & 1), 0)

        def order(index: int) -> tuple[bool, bool]:
            is_column = not rows >> index & 1
            return is_column, (index in self._phases) != is_column

        axes = sorted(bits(total.free), key=order)
        tensor = indices.reserve(dtype or total.type, axes)
        indices.write(tensor, (indices[n] for n in axes), total)
        return indices.substitute(indices.read(tensor), self._phases)

    def _renamed(self, its: Placed) -> tuple[Placed, list[int]]:
        """An index that runs over all of an axis becomes that axis's. Gives the other axes too."""
        indices, changes, left = self._indices, dict[int, Formula](), []
        for axis, (subscript, own) in enumerate(zip(its.place, self._axes, strict=True)):
            index = subscript.node.number
            is_whole = subscript.node.do is Do.NAMED and not indices.table[index].bounds
            if is_whole and index not in changes:
                changes[index] = indices[own]
            else:
                left.append(axis)
        clashes = its.share.loops & mask_of(self._axes) & ~mask_of(changes)
        twins = {index: indices.twin(index) for index in bits(clashes)}
        changes |= {index: indices[twin] for index, twin in twins.items()}
        return its.changed(indices, changes, mask_of(twins.values())), left

    def _line(self, its: Placed, axis: int) -> _Line | None:
        linear, subscript = Linear(self._indices.graph, Do.CONST, Do.CALL), its.place[axis]
        total, loops = linear.expand(subscript.node), its.share.loops
        rest = part(total, lambda factors: not any(each.free & loops for each in factors))
        steps: dict[int, Formula] = {}
        for factors, weight in total.items():
            if factors not in rest:
                *others, index = factors
                if index.do is not Do.NAMED or any(each.varies for each in others):
                    return None
                step = subscript.of(linear.node({tuple(others): weight}))
                steps[index.number] = step + steps.get(index.number, 0)
        return _Line(steps, subscript.of(linear.node(rest)))

    def _solved(self, its: Placed, axis: int, line: _Line) -> Placed | None:
        indices, steps = self._indices, dict(line.steps)
        gap = indices[self._axes[axis]] - line.rest
        if not steps:
            return its.under(indices[self._axes[axis]].equals(line.rest))

        def is_long(index: int) -> tuple[bool, bool, bool]:
            is_tap = bool(its.windows >> index & 1)
            return not is_tap, not _is_unit(steps[index]), indices.table[index].of_output

        index = max(steps, key=is_long)
        step = steps.pop(index)
        taps = [n for n in steps if _is_unit(steps[n])] if len(steps) == 1 else []
        if taps and (its.windows >> taps[0] & 1 or not _is_unit(step)):
            return self._strided(its, gap, index, step, taps[0], steps[taps[0]])
        if not _is_unit(step) and any(indices.table[n].of_output for n in steps):
            return None  # each element would try every value of those
        for other, factor in steps.items():
            gap -= factor * indices[other]
        return self._divided(its, gap, index, step)

    def _divided(self, its: Placed, gap: Formula, index: int, step: Formula) -> Placed:
        """For step * index = gap."""
        indices, (first, end) = self._indices, self._indices.limits(index)
        if _is_unit(step):
            # A bare index would be trusted to fit the axes of this one.
            found = gap * step if gap.node.do is not Do.NAMED else gap.call("mul", step)
            return self._within(its, {index: found})
        found, loops = gap / step, 0
        if step.node.do is not Do.CONST:  # then it may be 0, and all values count
            each = self._counter(index, step.equals(0).pick(end - first, 1))
            found, loops = step.equals(0).pick(first + indices[each], found), 1 << each
        its = self._within(its, {index: found}, loops)
        return replace(its, share=confined(its.share, (step * found).equals(gap)))

    def _strided(
        self, its: Placed, gap: Formula, index: int, step: Formula, tap: int, sign: Formula
    ) -> Placed:
        """For step * index + sign * tap = gap. It counts the windows that hold an element."""
        indices, is_up = self._indices, sign.is_number(1)
        (first, end), (low, high) = indices.limits(index), indices.limits(tap)
        count, width, edge = end - first, high - low, low if is_up else high - 1
        gap = gap - step * first - sign * edge
        pace = step.call("abs").call("max", 1)
        rounds = step.equals(0).pick(count, (width + pace - 1) / pace)
        if is_product(its.share.value, its.share.loops) and its.share.loops & ~its.free:
            # The elements of one phase take the same taps, and so make a product of their own.
            back = self._counter(tap, rounds)
            whole = self._counter(index, count + rounds - 1)
            phase = self._counter(tap, pace.call("min", width))
            self._phases |= {whole: (gap < 0).pick(-1, gap / pace), phase: gap.call("rem", pace)}
            self._needs.append(Requirement((step > 0).node, "a stride above 0"))
            found, along = indices[whole] - indices[back], indices[phase] + pace * indices[back]
        else:
            back = self._counter(tap, rounds.call("min", count))
            top = (step < 0).pick(width - 1 - gap, gap) / pace
            found = step.equals(0).pick(count - 1, top.call("min", count - 1)) - indices[back]
            along = gap - step * found
        changes = {index: first + found, tap: edge + along if is_up else edge - along}
        return self._within(its, changes, 1 << back)

    def _counter(self, like: int, count: Formula) -> int:
        return self._indices.new(self._indices.table[like].name, [count.like(0), count])

    def _within(self, its: Placed, changes: dict[int, Formula], loops: int = 0) -> Placed:
        """With the terms in which each index, as it changes, stays in its range."""
        indices, share = self._indices, its.share
        exact = {*self._seeds, *(n for n in indices.dtypes if n >= FIRST_SCRATCH)}
        its = its.changed(indices, changes, loops)
        # A lone term gains little from trusting a read's 0, and its other factor may be NaN.
        trusts = (
            its.share.loops or sum(bool(leaf.varies) for leaf in leaves_of(share.value.node)) < 2
        )
        for index, new in changes.items():
            if not (trusts and is_confined_by_a_read(indices, share.value, index, exact)):
                first, end = indices.limits(index)
                its = replace(its, share=confined(its.share, (new >= first) & (new < end)))
        return its


def _is_unit(step: Formula) -> bool:
    return step.is_number(1) or step.is_number(-1)
