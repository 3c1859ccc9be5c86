"""Attention as one round of its gradient sees it: a slice of the rows, and no other loop."""

from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import chain
from operator import add, mul

from gen.dtypes import BF16, F16, F32, I64, DType
from gen.grad.formula import Formula, truth
from gen.grad.indices import Indices
from gen.grad.marks import Values
from gen.grad.rounds import Rounds
from gen.grad.weighing import Weighing, reduces
from gen.graph import bits, mask_of, reachable
from gen.ir import Do, Node
from gen.linear import Linear
from gen.passes.attention import has_loop
from gen.passes.products import held_in
from gen.passes.ranges import known_end

_FEWEST, _MOST = 256, 1024  # queries in a slice, where earlier ones have fewer keys


class Slicing:
    """Its indices all start at 0. What has a loop is stored before the rounds, and then read."""

    def __init__(self, indices: Indices, values: Values, its: Weighing) -> None:
        self._indices, self._values, self._its = indices, values, its
        self.rounds, self.key = Rounds(indices), its.mean.args[1].number
        self.all_keys = indices.twin(self.key, [indices.number(0), values(its.most_keys)])
        self.reads: dict[Node, Node] = {}  # of each such loop, marked or not
        self.stands_for: dict[Node, Node] = {}  # the marked loop of each read, over all keys
        self.is_row = truth(indices.graph, True)  # a slice may hang over the end of the rows
        self._changes: dict[int, Formula] = {}  # from the op's indices to a round's
        self._quotient: dict[Node, Node] = {}

        for factor in chain(*its.sides):
            if any(map(has_loop, reachable([values(factor).node]))):
                self._store(factor, held_in(indices.dtypes, values(factor).node))
        bounds = (each.node for each in indices.limits(self.key))
        for node in loops_in([its.score, *its.constants, *bounds], [its.product]):
            self._store(node, node.type)
        self.sides = [self.product_of(factors).node for factors in its.sides]  # marked
        held = {held_in(indices.dtypes, values(side).node) for side in self.sides}
        self.narrow = held.pop() if held in ({F16}, {BF16}) else its.mean.type  # of all factors
        self.depth = self._from_zero(its.product.args[1].number)
        self.columns = [] if its.column is None else [self._from_zero(its.column)]
        self._slice_rows()
        self.rows = [each.index for each in self.rounds.slices.values()]
        self.keys = indices.twin(self.key, [indices.number(0), self._keys_in_reach()])

    def __call__(self, node: Node, keys: int | None = None) -> Formula:
        """Its value in a round. Another index may stand for that round's keys."""
        indices, graph = self._indices, self._indices.graph
        (plain,) = graph.replace([self._values(node).node], self.reads)
        changes = {**self._changes, self.key: indices[self.keys if keys is None else keys]}
        sliced = indices.substitute(Formula(graph, plain), changes)
        return sliced.of(graph.replace([sliced.node], self._quotient)[0])

    def product_of(self, factors: Sequence[Node]) -> Formula:
        graph = self._indices.graph
        return reduce(mul, (Formula(graph, each) for each in graph.replace(factors, self.reads)))

    def length(self, index: int) -> Formula:
        return self._indices.limits(index)[1]

    def _store(self, marked: Node, dtype: DType) -> None:
        indices, plain = self._indices, self._values(marked)
        changes = {self.key: indices[self.all_keys]}
        value, loop = (indices.substitute(plain.of(n), changes) for n in (plain.node, marked))
        while loop.node not in self.stands_for.values():
            stored = indices.store(value, dtype)
            read = indices.substitute(stored, {self.all_keys: indices[self.key]}).node
            self.stands_for.setdefault(read, loop.node)
            self.reads[marked] = read
            self.reads.setdefault(plain.node, read)
            value = value.call("max", value)  # one with other marks inside needs another tensor

    def _from_zero(self, index: int) -> int:
        indices, (first, end) = self._indices, self._indices.limits(index)
        if first.is_number(0):
            return index
        new = indices.shared(index, [first.like(0), end - first])
        self._changes[index] = first + indices[new]
        return new

    def _slice_rows(self) -> None:
        its, indices = self._its, self._indices
        rows, sides = bits(its.log_sum.free), [self._values(s).node for s in self.sides[1:]]
        if not its.quotient:
            self._changes |= self._slice(rows, [side.free for side in sides])
            return
        head, share = Formula(indices.graph, its.quotient).args
        number, heads, size = head.node.number, self.length(head.node.number), share.call("abs")
        size = ((size > 0) & (size < heads)).pick(size, heads)  # dividing by 0 gives 0
        group = indices.new("group", [size.like(0), (heads + size - 1) / size])
        member = indices.new(indices.table[number].name, [size.like(0), size])
        rows[rows.index(number) : rows.index(number) + 1] = group, member
        sides = indices.graph.replace(sides, {its.quotient: indices[group].node})
        both = mask_of([group, member])
        at = self._slice(rows, [s.free | both * bool(s.free & head.free) for s in sides])
        at[number] = at[group] * size + at.pop(member)
        sign = share.call("max", -1).call("min", 1)
        self._quotient = {at[number].call("div", share).node: (at.pop(group) * sign).node}
        self.is_row &= at[number] < heads
        self._changes |= at

    def _slice(self, rows: Sequence[int], sides: Sequence[int]) -> dict[int, Formula]:
        """Those that keys and values have go outside, and the query inside. Gives each's value."""
        indices, rounds, query = self._indices, self.rounds, self._its.query
        keys, line = self.length(self.all_keys), map(self.length, (self.depth, *self.columns))
        both, size = reduce(add, line), self._its.mean.type.size
        users = {row: sum(free >> row & 1 for free in sides) for row in rows}
        order = sorted(reversed(rows), key=lambda row: (users[row], row != query))
        rounds.takes(3 * keys * self._narrow_size() + 2 * both * size)
        for row in order:
            if row == next(filter(users.get, order), None):
                rounds.takes(2 * keys * both * size)
            most = None
            if row == query and (reach := self._reach(row, *[indices.limits(row)[0]] * 2)):
                most = (keys / 4).call("max", _FEWEST).call("min", _MOST)
                most = (reach < keys / 2).pick(most, self.length(row))
            rounds.slice(row, most, even=row == query)
        at = {row: each.start + indices[each.index] for row, each in rounds.slices.items()}
        if query is not None:
            self.is_row = at[query] < self.length(query)
        return at

    def _narrow_size(self) -> Formula:
        """From its greatest value, which the host looks up, so that forms can share their code."""
        graph, type = self._indices.graph, self._its.mean.type
        highest = Formula(graph, graph.node(Do.LIMIT, type, name="highest", dtype=self.narrow))
        wide = self._indices.number(type.size)
        return (highest < 3.4e38).pick(2, wide) if type is F32 else wide

    def _keys_in_reach(self) -> Formula:
        """The first round of some keys takes them all, so as to start their sums."""
        keys, query = self.length(self.all_keys), self._its.query
        if query is None:
            return keys
        its = self.rounds.slices[query]
        reach = self._reach(query, its.start, its.start + its.size - 1)
        return its.is_first.pick(keys, reach.call("min", keys)) if reach else keys

    def _reach(self, query: int, first: Formula, last: Formula) -> Formula | None:
        """What the ranges of those queries do not end past, if they grow and the host can tell."""
        indices, ends = self._indices, dict[Node, Node]()
        high, linear = indices.table[self.key].bounds[1:], Linear(indices.graph, Do.CONST, Do.CALL)
        for node in reachable(high):
            if node.type is I64 and node.free == 1 << query:
                rest = first.of(linear.node(linear.difference(node, indices[query].node)))
                if not rest.node.varies:  # the last one's may have wrapped
                    ends[node] = (rest + first).call("max", rest + last).node
        most = known_end(indices.graph, high[0], ends.items()) if ends else None
        return first.of(most) if most else None


def loops_in(roots: Sequence[Node], own: Collection[Node]) -> Iterator[Node]:
    """The outermost ones, apart from those."""

    def is_loop(node: Node) -> bool:
        return has_loop(node) or reduces(node)

    nodes = reachable(roots, lambda node: node not in own and not is_loop(node))
    return (node for node in nodes if node not in own and is_loop(node))
