"""Gives the frame of an op indices, so that what it reads by subscripts is derived as in any op.

The axes that `index` names get one each, and all the others one between them. The call then views
the plain operands by those, and what takes a whole row to work out is stored first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gen.dtypes import I64
from gen.grad.formula import Formula, Underivable
from gen.grad.indices import Indices
from gen.grad.totals import spread
from gen.grad.windows import Placed
from gen.graph import Varies, bits, mask_of, reachable
from gen.ir import CALL_FRAME, Do, Lies, Node, Stored, Write

_LEAVES = (Do.INPUT, Do.INDEX, Do.COUNT, Do.REDUCE, Do.SCAN, Do.MATMUL)
_MOST_AXES = 8  # with indices of their own


def in_frame(node: Node) -> bool:
    return bool(node.varies & Varies.ELEMENT)


def is_leaf(node: Node) -> bool:
    """Whether only a pass over the frame can work it out."""
    return node.do in _LEAVES or is_a_tie(node)


def is_a_tie(node: Node) -> bool:
    """Whether it compares a term with the greatest or least, which holds only in the pass that
    finds that: another may round the term's sums differently."""
    if node.do is not Do.CALL or node.name != "eq" or node.free:
        return False
    term, best = node.args
    return best.do in (Do.REDUCE, Do.SCAN) and best.args[-1] is term and term.do is not Do.INPUT


class Frame:
    """With `rows`, the number of the seed, its one index runs over the rows instead."""

    def __init__(self, indices: Indices, terms: Sequence[Placed], rows: int | None = None) -> None:
        self._indices, zero = indices, indices.number(0)
        self._axes = _axes_named(indices, terms) if rows is None else []
        self._lies = Lies.LEADING if 0 in self._axes else Lies.TRAILING
        rest = indices.meta("len", CALL_FRAME if rows is None else rows)
        self._own: dict[int, int] = {}  # the index of each axis
        for axis in self._axes:
            size = indices.shape(CALL_FRAME, axis)
            self._own[axis], rest = indices.new("axis", [zero, size]), rest / size
        others = [indices.new("rest", [zero, rest])]
        own = [*self._own.values()]
        self._order = own + others if self._lies is Lies.LEADING else others + own
        self._lies = self._lies if rows is None else Lies.ROWS
        self._twins: dict[int, int] = {}  # of the indices whose ranges depend on the element

    def placed(self, its: Placed, has_rows: bool) -> Placed:
        indices, share = self._indices, its.share
        if self._lies is not Lies.ROWS and has_rows:
            share = spread(indices, share, share.loops, True)
        value, *guards = map(self._lifted, (share.value, *share.guards))
        loops = mask_of([*self._order, *map(self._twin, bits(share.loops))])
        share = replace(share, value=value, guards=tuple(guards), loops=loops, along_row=False)
        return replace(its, place=tuple(map(self._lifted, its.place)), share=share)

    def by_rows(self, write: Write, input: int) -> Iterator[Write]:
        """A scatter whose last subscript is index(-1) takes whole rows, if the operands in its
        other subscripts stay the same along that axis."""
        indices, (*others, last) = self._indices, write.place
        if -1 not in self._own or last is not self._coordinate(-1).node:
            yield write
            return
        index, holds = (
            indices[self._own[-1]],
            indices.limits(self._own[-1])[1] <= indices.shape(input, -1),
        )
        steady = {}
        for read in (node for node in reachable(others) if node.do is Do.READ):
            if read.args[-1] is index.node and (of := indices.viewed(read.number)) is not None:
                holds &= indices.shape(of, -1).equals(1)
                steady[read] = indices.graph.with_args(
                    read, [*read.args[:-1], indices.number(0).node]
                )
        others = indices.graph.replace(others, steady)
        if any(node.free & index.free for node in others):
            yield write
            return
        yield replace(write, place=(*others, index.node), when=(holds.node, True))
        yield replace(write, when=(holds.node, False))

    def _coordinate(self, axis: int) -> Formula:
        """Not a bare index, which would be trusted to fit the axes that it stands in."""
        return self._indices[self._own[axis]].call("mul", 1)

    def _twin(self, index: int) -> int:
        indices, its = self._indices, self._indices.table[index]
        outer = (indices.table[n] for n in bits(indices.closure(1 << index)))
        if not any(in_frame(bound) for each in outer for bound in each.bounds):
            return index
        if index not in self._twins:
            bounds = [self._lifted(Formula(indices.graph, bound)) for bound in its.bounds]
            self._twins[index] = indices.twin(index, bounds)
        return self._twins[index]

    def _lifted(self, root: Formula) -> Formula:
        graph, new = self._indices.graph, dict[Node, Node]()
        for node in reachable([root.node], lambda node: not is_leaf(node)):
            if is_leaf(node):
                new[node] = self._leaf(root.of(node)).node
            elif node.do in (Do.NAMED, Do.RANGE):
                args = (new[arg] for arg in node.args)
                new[node] = graph.node(node.do, I64, *args, number=self._twin(node.number))
            else:
                new[node] = graph.with_args(node, [new[arg] for arg in node.args])
        return root.of(new[root.node])

    def _leaf(self, leaf: Formula) -> Formula:
        indices, node = self._indices, leaf.node
        if node.do is Do.INDEX and not node.args:
            position = indices.number(0)
            for index in self._order:
                position = position * indices.limits(index)[1] + indices[index]
            return position.call("mul", 1)
        if node.do is Do.INDEX and node.args[0].do is Do.CONST and node.args[0].value in self._own:
            return self._coordinate(int(node.args[0].value))
        if node.do is Do.COUNT:
            leaf = leaf.of(indices.graph.node(Do.REDUCE, I64, indices.number(1).node, name="sum"))
        if node.do is not Do.INPUT:
            leaf = stored_over_frame(indices, leaf, leaf.node.do is Do.REDUCE)
        of = leaf.node.number
        view = Stored(indices.dtypes[of], tuple(self._order), self._lies, of)
        return indices.read(indices.view(view))


def stored_over_frame(indices: Indices, value: Formula, per_row: bool) -> Formula:
    """As a plain operand."""
    if value.free or any(node.do is Do.MATMUL for node in reachable([value.node])):
        raise Underivable(
            value.node,
            "the gradient of a subscript or a scan cannot need 'matmul', nor a reducer that "
            "depends on an index; give the op named outputs",
        )
    if (key := ("frame", value)) not in indices.made:
        tensor = indices.reserve(value.type, (), Lies.BY_ROW if per_row else Lies.BY_ELEMENT)
        indices.write(tensor, (), value)
        indices.made[key] = value.of(indices.graph.node(Do.INPUT, value.type, number=tensor))
    return indices.made[key]


def _axes_named(indices: Indices, terms: Sequence[Placed]) -> list[int]:
    """The first axes, or the last ones, up to the furthest that a subscript names."""
    nodes = reachable(each.node for its in terms for each in its.place)
    named = (node.args[0] for node in nodes if node.do is Do.INDEX and node.args)
    axes = [int(axis.value) for axis in named if axis.do is Do.CONST]
    axes = [axis for axis in axes if -_MOST_AXES <= axis < _MOST_AXES]
    if sum(axis >= 0 for axis in axes) > sum(axis < 0 for axis in axes):
        return [*range(max(axes) + 1)]
    return [*range(min(axes, default=0), 0)]
