"""The gradient of attention. It stores the scores, for one slice of the rows in each round.

With S the products, P the weights, O their mean, and L the log sum:

    O, L  from the fused kernel     P = exp(score(S) - L)        dV = P' dO
    D = sum(dO O) - dL              dS = P (dO V' - D) score'    dQ = dS K, dK = dS' Q

From there on it is per-element maths down to reads. The rounds collect the gradient of each read
in a tensor of its own, and the general rules go on from those.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import takewhile
from operator import add, and_, mul

from gen import limits
from gen.dtypes import I64, DType
from gen.grad.formula import Formula
from gen.grad.indices import free_in
from gen.grad.marks import Flow
from gen.grad.reverse import Reverse
from gen.grad.rounds import Slice
from gen.grad.shares import Share, joined
from gen.grad.slicing import Slicing, loops_in
from gen.grad.weighing import Weighing, find_weighings
from gen.graph import Varies, mask_of
from gen.ir import Do, Node
from gen.passes.products import held_in, leaves_of
from gen.passes.work import FIRST_SCRATCH

_PITCH = 16  # elements, to a multiple of which lines in scratch memory are padded
_FAR = 2**14  # past this, the rounding of L would show in P
_LEAST_TOTAL = 2.0**-6  # of P in a row, that is put down to that rounding

_Found = list[tuple[Node, Share]]


def take_over(reverse: Reverse, results: Sequence[Node]) -> None:
    """From the general rules, for each attention whose keys the host can bound."""
    indices = reverse.indices
    for its in find_weighings(indices, reverse.values, results):
        rows, key = its.log_sum.free, its.mean.args[1].number
        starts = bool(indices.size(key)) or _is_natural(indices.limits(key)[0])
        fits = 0 < rows.bit_count() + bool(its.quotient) <= limits.RANK - 2
        if starts and fits and not rows & its.product.bound:
            reverse.join([its.mean, *its.log_sums], partial(_back, reverse, its))


def _is_natural(value: Formula) -> bool:
    if value.is_call("max") or value.is_call("min"):
        return (any if value.is_call("max") else all)(map(_is_natural, value.args))
    return value.node.do is Do.CONST and value.node.value >= 0


def _back(reverse: Reverse, its: Weighing, shares: Mapping[Node, Share]) -> _Found:
    d_mean = shares[its.mean].whole if its.mean in shares else reverse.values(its.mean).like(0)
    d_logs = [share.whole for node, share in shares.items() if node is not its.mean]
    return _Backward(reverse, its).run(d_mean, reduce(add, d_logs) if d_logs else None)


class _Backward:
    def __init__(self, reverse: Reverse, its: Weighing) -> None:
        self._reverse, self._its, self._indices = reverse, its, reverse.indices
        self._sliced = Slicing(reverse.indices, reverse.values, its)
        self._rounds, self._found = self._sliced.rounds, _Found()
        self._narrow = self._sliced.narrow

    def run(self, d_mean: Formula, d_log: Formula | None) -> _Found:
        its, indices, sliced, narrow = self._its, self._indices, self._sliced, self._narrow
        store, rows, columns = self._rounds.store, sliced.rows, sliced.columns
        q, k, v = map(sliced, sliced.sides)
        mean = store(sliced(its.mean), [*rows, *columns])
        log = store(sliced.is_row.pick(sliced(its.log_sum), -math.inf), rows)
        own = {self._reverse.values(node).node: log.node for node in (its.log_sum, *its.log_sums)}
        own[self._reverse.values(its.mean).node] = mean.node

        sees = log.call("ne", -math.inf)  # a row that sees no key may hold anything
        correction = self._correction(log)
        d_mean = sees.pick(self._seed(d_mean, own) * correction, 0)
        if held_in(indices.dtypes, d_mean.node) is not narrow:
            d_mean = d_mean.to(narrow)
        shift = indices.fold("sum", d_mean * mean, mask_of(columns))
        shift = store(shift - self._seed(d_log, own) * correction if d_log else shift, rows)
        q = sees.pick(q, 0)
        if narrow is not its.mean.type and columns:
            q, d_mean, product, d_weight = self._side_by_side(q, d_mean, k, v)
        else:
            q, d_mean = (
                store(q, [*rows, sliced.depth], narrow),
                store(d_mean, [*rows, *columns], narrow),
            )
            product = self._store_scores(indices.fold("sum", q * k, 1 << sliced.depth))
            d_weight = indices.fold("sum", d_mean * v, mask_of(columns))
        weight, d_product, scales = self._scores(product, d_weight - shift, log)
        # A row that sees a key that is not finite has NaN among its weights already.
        k = self._store_keys(k.call("isfinite").pick(k, 0), k.free, sliced.depth)
        self._side(0, d_product, k, scales)
        self._side(1, d_product, q, scales)
        self._side(2, weight, d_mean, [])
        self._rounds.finish()
        return self._found

    def _seed(self, gradient: Formula, own: Mapping[Node, Node]) -> Formula:
        if any(loops_in([gradient.node], own)):
            gradient = self._indices.store(gradient)
        return self._sliced(self._indices.graph.replace([gradient.node], own)[0])

    def _correction(self, log: Formula) -> Formula:
        """1 over a row's sum of P. A huge L loses digits: all of log(n), for n keys masked with
        -1e9. Only such rows go through their keys again, where a score may round another way."""
        indices, sliced = self._indices, self._sliced
        first, end = (sliced(each.node) for each in indices.limits(sliced.key))
        is_far = log.call("isfinite") & (log.call("abs") > _FAR)
        # With no end that the host knows, no step will store the products of all rows for this.
        again = indices.new("again", [first.like(0), is_far.to(I64) * (end - first)])
        key = first.call("add", indices[again])
        score = indices.substitute(sliced(self._its.score), {sliced.keys: key})
        total = indices.fold("sum", (score - log).call("min", 0).call("exp"), 1 << again)
        inverse = total.like(1) / total.call("max", _LEAST_TOTAL)
        return self._rounds.store(is_far.pick(inverse, 1), sliced.rows)

    def _side_by_side(
        self, q: Formula, d_mean: Formula, k: Formula, v: Formula
    ) -> tuple[Formula, Formula, Formula, Formula]:
        """Reads of Q and dO, and then S and dO V' as [Q dO] times [K 0]' and [0 V]'. Those share a
        factor, and so a kernel. Matrix units take less time over the zeros than memory over S."""
        indices, sliced, store = self._indices, self._sliced, self._rounds.store
        depth, (column,) = sliced.depth, sliced.columns
        middle = _padded(sliced.length(depth))
        both = indices.new("both", [middle.like(0), middle + _padded(sliced.length(column))])

        def placed(side: Formula, index: int, start: Formula) -> Formula:
            at = indices[both].call("sub", start)  # a bare index would be trusted to fit
            inside = (at >= 0) & (at < sliced.length(index))
            return inside.pick(indices.substitute(side, {index: at}), 0)

        firsts = [placed(side, depth, middle.like(0)) for side in (q, k)]
        lasts = [placed(side, column, middle) for side in (d_mean, v)]
        left = (indices[both] < middle).pick(firsts[0], lasts[0])
        left = store(left, [*sliced.rows, both], self._narrow)
        rights = (self._store_keys(each, k.free | v.free, both) for each in (firsts[1], lasts[1]))
        product, d_weight = (indices.fold("sum", left * each, 1 << both) for each in rights)
        q, d_mean = (
            indices.substitute(left, {both: at})
            for at in (indices[depth], middle + indices[column])
        )
        return q, d_mean, product, d_weight

    def _store_keys(self, value: Formula, free: int, line: int) -> Formula:
        """In the first of the rounds that share them."""
        sliced, inner = self._sliced, self._inner(free)
        rows, keys = [row for row in sliced.rows if free >> row & 1], sliced.keys
        if inner:
            keys = self._rounds.only(sliced.all_keys, (each.is_first for each in inner))
        value = self._indices.substitute(value, {sliced.keys: self._indices[keys]})
        shape = [*rows, sliced.all_keys, line]
        stored = self._rounds.store(value, [*rows, keys, line], self._narrow, shape)
        return self._rounds.read(stored.node.number, [*rows, sliced.keys, line])

    def _inner(self, free: int) -> list[Slice]:
        """The innermost slices, as far as none is of those indices."""
        slices = reversed(self._rounds.slices.values())
        return [*takewhile(lambda each: not free >> each.index & 1, slices)]

    def _store_scores(self, value: Formula, dtype: DType | None = None) -> Formula:
        sliced, zero = self._sliced, self._indices.number(0)
        pitch = self._indices.shared(sliced.key, [zero, _padded(sliced.length(sliced.all_keys))])
        return self._rounds.store(value, [*sliced.rows, sliced.keys], dtype, [*sliced.rows, pitch])

    def _scores(
        self, product: Formula, d_weight: Formula, log: Formula
    ) -> tuple[Formula, Formula, list[Formula]]:
        """Stores P and dS. The scalar factors of dS are left for later, as f16 would underflow."""
        its, indices, sliced, graph = self._its, self._indices, self._sliced, self._indices.graph
        store = self._store_scores
        in_hand, product = product, product if product.node.do is Do.READ else store(product)
        whole = sliced.product_of([product.node, *its.constants])
        (score,) = graph.replace([its.score], {**sliced.reads, its.product: whole.node})
        first, end = (sliced(each.node) for each in indices.limits(sliced.key))
        key, value = indices[sliced.keys], sliced(score)
        seen = (key < end) & log.call("ne", -math.inf) & value.call("ne", -math.inf)
        if not first.is_number(0):
            seen &= key >= first
        weight = (value - log).call("min", 0).call("exp")

        # The score and its gradient are in hand for the product, and in memory for any other read.
        stand_in = graph.node(Do.ARGUMENT, value.type, varies=Varies.DATA)
        terms = self._down_to_reads(score, value.of(stand_in), sliced.keys, product.node)

        def given(term: Formula, node: Node, new: Formula) -> Formula:
            return term.of(graph.replace([term.node], {node: new.node})[0])

        factors = [*map(value.of, leaves_of(terms.pop(product.node, value.like(0)).node))]
        slope = reduce(mul, (each for each in factors if each.node.varies), value.like(1))
        d_product, d_score, weight = (
            given(seen.pick(each, 0), product.node, in_hand)
            for each in (given(slope, stand_in, weight * d_weight), weight * d_weight, weight)
        )
        d_product, d_score = store(d_product, self._narrow), store(d_score)
        weight = store(weight, self._narrow)
        for read, term in terms.items():
            term = _unless_zero(d_score, given(term, stand_in, d_score))
            self._collect(read, term, [*sliced.rows, sliced.keys], sliced.keys, sliced.rows)
        return weight, d_product, [each for each in factors if not each.node.varies]

    def _side(self, side: int, a: Formula, b: Formula, scales: Sequence[Formula]) -> None:
        """Its gradient is a sum of a * b, which goes on over the `inner` slices that share it."""
        indices, rounds, sliced, keys = self._indices, self._rounds, self._sliced, self._sliced.keys
        free = sliced(sliced.sides[side]).free
        every = dict.fromkeys((*sliced.rows, keys, sliced.depth, *sliced.columns))
        axes = [n for n in every if free >> n & 1]
        total = reduce(mul, scales, indices.fold("sum", a * b, (a.free | b.free) & ~free))
        tensor = indices.reserve(total.type, [sliced.all_keys if n == keys else n for n in axes])
        inner, last = self._inner(free) if keys in axes else [], keys
        if inner:
            is_first = reduce(and_, (each.is_first for each in inner))
            total += is_first.pick(0, rounds.read(tensor, axes))
            last = rounds.only(sliced.all_keys, (each.is_last for each in inner))
        rounds.write(tensor, (indices[n] for n in axes), total)
        axes = [last if n == keys else n for n in axes]
        total, outer = rounds.read(tensor, axes), sliced.rows[: len(sliced.rows) - len(inner)]
        for read, term in self._down_to_reads(sliced.sides[side], total, last).items():
            self._collect(read, _unless_zero(total, term), axes, last, outer)

    def _down_to_reads(
        self, root: Node, gradient: Formula, keys: int, product: Node | None = None
    ) -> dict[Node, Formula]:
        """The gradient of each read that has one, in a round."""

        def is_source(node: Node) -> bool:
            meant = self._sliced.stands_for.get(node, node)
            return node is product or (node.do in (Do.READ, Do.INPUT) and moves(meant))

        moves, inner = (
            self._reverse.moves,
            Reverse(self._indices, self._reverse.values, Flow(is_source)),
        )
        inner.add(root, Share(gradient))
        return {
            read: self._sliced(joined(shares).whole.node, keys)
            for read, shares in inner.run().items()
        }

    def _collect(
        self, read: Node, term: Formula, loops: Sequence[int], keys: int, rows: Sequence[int]
    ) -> None:
        """Adds a term for each value of the `loops` to the gradient of the tensor that is read. The
        rounds that do so differ in those `rows`."""
        indices, subscripts = self._indices, self._reverse.values(read).node.args
        place = [self._sliced(each, keys) for each in subscripts]
        named = free_in(each.node for each in place)
        if target := self._sliced.stands_for.get(read):
            axes = indices.stored[read.number - FIRST_SCRATCH].indices
        else:
            axes = tuple(indices.new("at", axes=[(read.number, d)]) for d in range(len(place)))
            target = indices.graph.with_args(read, [indices[n].node for n in axes])
        tensor = indices.reserve(term.type, axes)
        indices.write(tensor, (indices[n] for n in axes), term.like(0))
        alone = all(each.do is Do.NAMED or each is self._its.quotient for each in subscripts)
        how = "=" if alone and not mask_of(rows) & ~named else "+="
        self._rounds.write(tensor, place, indices.fold("sum", term, mask_of(loops) & ~named), how)
        total = indices.read(tensor)
        share = Share(total, (total.call("ne", 0),), mask_of(axes), is_zeroed=True)
        self._found.append((target, share))


def _padded(length: Formula) -> Formula:
    return (length + (_PITCH - 1)) / _PITCH * _PITCH


def _unless_zero(gradient: Formula, term: Formula) -> Formula:
    """What is not in use may hold NaN."""
    return term if term == gradient else gradient.call("ne", 0).pick(term, 0)
