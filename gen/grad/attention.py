"""The gradient of attention. It stores the scores, for one slice of the rows in each round.

With S the products, P the weights, O their mean, and L the log sum:

    O, L  from the fused kernel     P = exp(score(S) - L)        dV = P' dO
    D = sum(dO O) - dL              dS = P (dO V' - D) score'    dQ = dS K, dK = dS' Q

From there on it is per-element maths down to reads, whose gradients the rounds collect in tensors
of their own. Whatever has a loop is stored before the rounds, and counts as a read.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from operator import add, and_, mul

from gen import limits
from gen.dtypes import BF16, F16, I64, DType
from gen.grad.formula import Formula, truth
from gen.grad.indices import free_in
from gen.grad.marks import Flow
from gen.grad.reverse import Reverse
from gen.grad.rounds import Rounds
from gen.grad.shares import Share, joined
from gen.grad.weighing import Weighing, find_weighings, reduces
from gen.graph import Varies, bits, mask_of, reachable
from gen.ir import Do, Node
from gen.linear import Linear
from gen.passes.attention import has_loop
from gen.passes.products import held_in, leaves_of
from gen.passes.ranges import known_end
from gen.passes.work import FIRST_SCRATCH

_PITCH = 16  # elements, to which a row of scores is padded
_CAUSAL_QUERIES = 1024  # in a slice, where fewer queries have fewer keys


def take_over(reverse: Reverse, results: Sequence[Node]) -> None:
    """From the general rules, for each attention whose keys the host can bound."""
    indices = reverse.indices
    for its in find_weighings(indices, reverse.values, results):
        rows, key = its.log_sum.free, its.mean.args[1].number
        starts = bool(indices.size(key)) or _is_natural(indices.limits(key)[0])
        fits = 0 < rows.bit_count() + bool(its.quotient) <= limits.RANK - 2
        if starts and fits:
            reverse.join([its.mean, *its.log_sums], partial(_back, reverse, its))


def _is_natural(value: Formula) -> bool:
    if value.is_call("max") or value.is_call("min"):
        return (any if value.is_call("max") else all)(map(_is_natural, value.args))
    return value.node.do is Do.CONST and value.node.value >= 0


def _back(
    reverse: Reverse, its: Weighing, shares: Mapping[Node, Share]
) -> list[tuple[Node, Share]]:
    zero = reverse.values(its.mean).like(0)
    of_logs = [share.whole for node, share in shares.items() if node is not its.mean]
    d_mean = shares[its.mean].whole if its.mean in shares else zero
    return _Backward(reverse, its).run(d_mean, reduce(add, of_logs) if of_logs else None)


class _Backward:
    def __init__(self, reverse: Reverse, its: Weighing) -> None:
        self._reverse, self._its, self._indices = reverse, its, reverse.indices
        indices, self._values = reverse.indices, reverse.values
        self._rounds = Rounds(indices)
        self._found: list[tuple[Node, Share]] = []
        self._key = its.mean.args[1].number
        most = Formula(indices.graph, its.most_keys)
        self._all_keys = indices.twin(self._key, [indices.number(0), most])
        self._loops: dict[Node, Node] = {}  # the read that stands for each, marked or not
        self._stands_for: dict[Node, Node] = {}
        self._changes: dict[int, Formula] = {}  # from the op's indices to those of a round
        self._quotient: dict[Node, Node] = {}
        self._is_row = truth(indices.graph, True)

        for factor in chain(*its.sides):
            if any(map(has_loop, reachable([self._values(factor).node]))):
                self._store_loop(factor, held_in(indices.dtypes, self._values(factor).node))
        bounds = (each.node for each in indices.limits(self._key))
        for node in _loops_in([its.score, *its.constants, *bounds], [its.product]):
            self._store_loop(node, node.type)
        flat = (indices.graph.replace(side, self._loops) for side in its.sides)
        self._sides = [reduce(mul, (most.of(node) for node in side)).node for side in flat]
        held = {held_in(indices.dtypes, self._values(side).node) for side in self._sides}
        self._narrow: DType = held.pop() if held in ({F16}, {BF16}) else its.mean.type

        self._depth = self._from_zero(its.product.args[1].number)
        self._columns = [] if its.column is None else [self._from_zero(its.column)]
        self._slice()
        self._rows = [each.index for each in self._rounds.slices.values()]
        self._keys = indices.twin(self._key, [indices.number(0), self._keys_in_reach()])
        self._changes[self._key] = indices[self._keys]

    def run(self, d_mean: Formula, d_log: Formula | None) -> list[tuple[Node, Share]]:
        its, indices, rounds, rows = self._its, self._indices, self._rounds, self._rows
        store, narrow, depth, columns = rounds.store, self._narrow, [self._depth], self._columns
        q, k, v = map(self._sliced, self._sides)
        mean = store(self._sliced(its.mean), [*rows, *columns])
        log = store(self._is_row.pick(self._sliced(its.log_sum), -math.inf), rows)
        own = {self._values(node).node: log.node for node in its.log_sums}
        own |= {self._values(its.mean).node: mean.node, its.log_sum: log.node}

        # A row that sees nothing, and a key that nothing sees, may hold anything.
        sees = log.call("ne", -math.inf)
        d_mean = sees.pick(self._seed(d_mean, own), 0)
        if held_in(indices.dtypes, d_mean.node) is not narrow:
            d_mean = d_mean.to(narrow)
        shift = indices.fold("sum", d_mean * mean, mask_of(columns))
        shift = store(shift - self._seed(d_log, own) if d_log else shift, rows)
        d_mean = store(d_mean, [*rows, *columns], narrow)
        q = store(sees.pick(q, 0), [*rows, *depth], narrow)

        padded = (indices.limits(self._all_keys)[1] + (_PITCH - 1)) / _PITCH * _PITCH
        pitch = indices.new(indices.table[self._key].name, [indices.number(0), padded])
        store_scores = partial(store, axes=[*rows, self._keys], shape=[*rows, pitch])
        product = store_scores(indices.fold("sum", q * k, mask_of(depth)))
        constants = map(product.of, indices.graph.replace(its.constants, self._loops))
        changes = {**self._loops, its.product: reduce(mul, constants, product).node}
        (score,) = indices.graph.replace([its.score], changes)
        first, end = (self._sliced(each.node) for each in indices.limits(self._key))
        key, scored = indices[self._keys], self._sliced(score)
        seen = sees & (key >= first) & (key < end) & scored.call("ne", -math.inf)
        weight = (scored - log).call("min", 0).call("exp")
        d_score = weight * (indices.fold("sum", d_mean * v, mask_of(columns)) - shift)

        # The score's own gradient is in hand for the product, and in memory for any other read.
        stand_in = indices.graph.node(Do.ARGUMENT, d_score.type, varies=Varies.DATA)
        terms = self._down_to_reads(score, d_score.of(stand_in), product.node)

        def given(term: Formula, gradient: Formula) -> Formula:
            return term.of(indices.graph.replace([term.node], {stand_in: gradient.node})[0])

        slope = terms.pop(product.node, product.like(0))
        factors = [slope.of(leaf) for leaf in leaves_of(slope.node)]
        scales = [each for each in factors if not each.node.varies]
        slope = reduce(mul, (each for each in factors if each.node.varies), slope.like(1))
        d_product = store_scores(seen.pick(given(slope, d_score), 0), dtype=narrow)
        weight = store_scores(seen.pick(weight, 0), dtype=narrow)
        if terms:
            d_score = store_scores(seen.pick(d_score, 0))
        for read, term in terms.items():
            term = _unless_zero(d_score, given(term, d_score))
            self._collect(read, term, mask_of([*rows, self._keys]), self._changes)

        self._side(0, d_product, self._finite(k), scales)
        self._side(1, d_product, q, scales)
        self._side(2, weight, d_mean, [])
        rounds.finish()
        return self._found

    def _store_loop(self, marked: Node, dtype: DType) -> None:
        indices, plain = self._indices, self._values(marked)
        changes = {self._key: indices[self._all_keys]}
        value = indices.substitute(plain, changes)
        while True:  # one with other marks inside needs a read of its own
            stored = indices.store(value, dtype)
            read = indices.substitute(stored, {self._all_keys: indices[self._key]}).node
            if read not in self._stands_for or marked in self._loops:
                break
            value = value.call("max", value)
        self._loops[marked] = self._loops[plain.node] = read
        self._stands_for.setdefault(read, indices.substitute(plain.of(marked), changes).node)

    def _from_zero(self, index: int) -> int:
        indices, (first, end) = self._indices, self._indices.limits(index)
        if first.is_number(0):
            return index
        new = indices.new(indices.table[index].name, [first.like(0), end - first])
        self._changes[index] = first + indices[new]
        return new

    def _slice(self) -> None:
        """The indices that keys and values depend on are the outer ones, and the query is last."""
        its, indices, rounds = self._its, self._indices, self._rounds
        rows, shared = bits(its.log_sum.free), [self._values(s).free for s in self._sides[1:]]
        if its.quotient:
            head, share = Formula(indices.graph, its.quotient).args
            name, (zero, heads) = (
                indices.table[head.node.number].name,
                indices.limits(head.node.number),
            )
            size = share.call("abs")  # dividing by 0 gives 0
            size = ((size > 0) & (size < heads)).pick(size, heads)
            group = indices.new("group", [zero, (heads + size - 1) / size])
            member = indices.new(name, [zero, size])
            rows = [
                n for row in rows for n in ([group, member] if row == head.node.number else [row])
            ]
            sides = indices.graph.replace(self._sides[1:], {its.quotient: indices[group].node})
            shared = [self._values(side).free for side in sides]
            shared = [
                free | (mask_of([group, member]) if free & head.free else 0) for free in shared
            ]

        def readers(row: int) -> int:
            return sum(free >> row & 1 for free in shared)

        size_of_one = its.mean.type.size  # whatever is narrower, so that forms share their code
        keys = indices.limits(self._all_keys)[1]
        line = reduce(add, (indices.limits(n)[1] for n in (self._depth, *self._columns)))
        rounds.takes((3 * keys + 2 * line) * size_of_one)
        rows = sorted(reversed(rows), key=lambda row: (readers(row), row != its.query))
        for row in rows:
            if row == next(filter(readers, rows), None):
                rounds.takes(2 * keys * line * size_of_one)
            is_query = row == its.query
            rounds.slice(row, self._most_queries() if is_query else None, even=is_query)
        at = {row: each.start + indices[each.index] for row, each in rounds.slices.items()}
        if its.quotient:
            sign = (share > 0).pick(share.like(1), (share < 0).pick(share.like(-1), 0))
            at[head.node.number] = at[group] * size + at.pop(member)
            self._quotient = {
                at[head.node.number].call("div", share).node: (at.pop(group) * sign).node
            }
            self._is_row = at[head.node.number] < heads
        if its.query is not None:
            self._is_row &= at[its.query] < indices.limits(its.query)[1]
        self._changes |= at

    def _most_queries(self) -> Formula | None:
        """In a slice."""
        indices, query = self._indices, self._its.query
        assert query is not None
        first, end = indices.limits(query)
        if not (reach := self._reach(first, first)):
            return None
        return (reach < indices.limits(self._all_keys)[1] / 2).pick(_CAUSAL_QUERIES, end)

    def _keys_in_reach(self) -> Formula:
        """The first round that a key has takes them all, so as to start their sums."""
        keys, query = self._indices.limits(self._all_keys)[1], self._its.query
        its = None if query is None else self._rounds.slices[query]
        if not its or not (reach := self._reach(its.start, its.start + its.size - 1)):
            return keys
        return its.is_first.pick(keys, reach.call("min", keys))

    def _reach(self, first: Formula, last: Formula) -> Formula | None:
        """What the ranges of those queries do not end past, if the host can tell."""
        indices, query = self._indices, self._its.query
        bounds, linear = indices.table[self._key].bounds, Linear(indices.graph, Do.CONST, Do.CALL)
        if query is None or not bounds:
            return None
        ends = {}
        for node in reachable(bounds[1:]):
            if node.type is I64 and node.free == 1 << query:
                rest = first.of(linear.node(linear.difference(node, indices[query].node)))
                if not rest.node.varies:  # the last one's may have wrapped
                    ends[node] = (rest + first).call("max", rest + last).node
        most = known_end(indices.graph, bounds[1], ends.items())
        return first.of(most) if most and ends else None

    def _sliced(self, node: Node, changes: Mapping[int, Formula] | None = None) -> Formula:
        """Its value in a round."""
        indices, plain = self._indices, self._values(node)
        plain = plain.of(indices.graph.replace([plain.node], self._loops)[0])
        sliced = indices.substitute(plain, changes or self._changes)
        return sliced.of(indices.graph.replace([sliced.node], self._quotient)[0])

    def _seed(self, gradient: Formula, own: Mapping[Node, Node]) -> Formula:
        if any(_loops_in([gradient.node], own)):
            gradient = self._indices.store(gradient)
        return self._sliced(self._indices.graph.replace([gradient.node], own)[0])

    def _finite(self, k: Formula) -> Formula:
        """A row that sees a key that is not finite has NaN among its weights already."""
        rows = [row for row in self._rows if k.free >> row & 1]
        axes, shape = ([*rows, key, self._depth] for key in (self._keys, self._all_keys))
        return self._rounds.store(k.call("isfinite").pick(k, 0), axes, self._narrow, shape)

    def _down_to_reads(
        self,
        root: Node,
        gradient: Formula,
        product: Node | None = None,
        changes: Mapping[int, Formula] | None = None,
    ) -> dict[Node, Formula]:
        """The gradient of each read that has one, in the indices of a round."""

        def is_source(node: Node) -> bool:
            is_read = node.do in (Do.READ, Do.INPUT)
            return is_read and (
                node is product or self._reverse.moves(self._stands_for.get(node, node))
            )

        reverse = Reverse(self._indices, self._values, Flow(is_source))
        reverse.add(root, Share(gradient))
        return {
            read: self._sliced(joined(shares).whole.node, changes)
            for read, shares in reverse.run().items()
        }

    def _side(self, side: int, a: Formula, b: Formula, scales: Sequence[Formula]) -> None:
        """Its gradient is a sum of a * b. The rounds of the rows that share it add that up."""
        indices, rounds, keys = self._indices, self._rounds, self._keys
        free = self._sliced(self._sides[side]).free
        axes = [n for n in (*self._rows, keys, self._depth, *self._columns) if free >> n & 1]
        axes = [*dict.fromkeys(axes)]
        total = reduce(mul, scales, indices.fold("sum", a * b, (a.free | b.free) & ~free))
        tensor = indices.reserve(total.type, [self._all_keys if n == keys else n for n in axes])
        inner = [*rounds.slices.values()] if keys in axes else []
        inner = inner[max((at + 1 for at, s in enumerate(inner) if s.index in axes), default=0) :]
        changes, last = dict(self._changes), axes
        if inner:
            is_first = reduce(and_, (each.is_first for each in inner))
            total += is_first.pick(0, rounds.read(tensor, axes))
            whole = rounds.only(self._all_keys, (each.is_last for each in inner))
            changes[self._key] = indices[whole]
            last = [whole if n == keys else n for n in axes]
        rounds.write(tensor, (indices[n] for n in axes), total)
        total = rounds.read(tensor, last)
        apart = mask_of(self._rows) & ~mask_of(each.index for each in inner)
        for read, term in self._down_to_reads(self._sides[side], total, None, changes).items():
            self._collect(read, _unless_zero(total, term), mask_of(last), changes, apart)

    def _collect(
        self,
        read: Node,
        term: Formula,
        loops: int,
        changes: Mapping[int, Formula],
        rows: int | None = None,
    ) -> None:
        """Adds a term for each value of the `loops` to the gradient of the tensor that is read. The
        rounds that do so differ in those `rows`."""
        indices, subscripts = self._indices, self._values(read).node.args
        place = [self._sliced(each, changes) for each in subscripts]
        named = free_in(each.node for each in place)
        if read in self._stands_for:
            target, axes = (
                self._stands_for[read],
                indices.stored[read.number - FIRST_SCRATCH].indices,
            )
        else:
            axes = tuple(indices.new("at", axes=[(read.number, d)]) for d in range(len(place)))
            target = indices.graph.with_args(read, [indices[n].node for n in axes])
        tensor = indices.reserve(term.type, axes)
        indices.write(tensor, (indices[n] for n in axes), term.like(0))
        alone = all(each.do is Do.NAMED or each is self._its.quotient for each in subscripts)
        once = alone and not (mask_of(self._rows) if rows is None else rows) & ~named
        term = indices.fold("sum", term, loops & ~named)
        self._rounds.write(tensor, place, term, "=" if once else "+=")
        total = indices.read(tensor)
        self._found.append(
            (target, Share(total, (total.call("ne", 0),), mask_of(axes), False, True))
        )


def _unless_zero(gradient: Formula, term: Formula) -> Formula:
    """What is not in use may hold NaN."""
    return term if term == gradient else gradient.call("ne", 0).pick(term, 0)


def _loops_in(roots: Sequence[Node], own: Sequence[Node] | Mapping[Node, Node]) -> Iterator[Node]:
    """The outermost ones, apart from those."""

    def is_loop(node: Node) -> bool:
        return has_loop(node) or reduces(node)

    nodes = reachable(roots, lambda node: node not in own and not is_loop(node))
    return (node for node in nodes if node not in own and is_loop(node))
