"""Takes gradients from results to the nodes that they are made from, the latest node first."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from heapq import heappop, heappush
from operator import and_

from gen.dtypes import BOOL, Kind
from gen.grad.formula import Formula, Underivable
from gen.grad.indices import Indices, free_in
from gen.grad.marks import Flow, Spreads, Values, clauses, has_own_seed
from gen.grad.shares import Share, joined
from gen.grad.slopes import SLOPES
from gen.grad.totals import spread, summed, summed_along_row
from gen.graph import reachable
from gen.ir import Do, Node

# From a node and its gradient to shares for others, which may be nodes that it has just made.
Rule = Callable[["Reverse", Node, Share], Iterable[tuple[Node, Share]]]
# The same for several nodes at once, of which it gets those that have a gradient.
Joint = Callable[[Mapping[Node, Share]], Iterable[tuple[Node, Share]]]

_COMPLEX = "its gradient would pass through a complex number"
_PER_ELEMENT = (Do.INPUT, Do.INDEX, Do.SCAN)


class Reverse:
    """With no `rules` it knows only per-element maths, and sums nothing."""

    def __init__(
        self,
        indices: Indices,
        values: Values,
        moves: Flow,
        rules: Mapping[Do, Rule] | None = None,
        has_rows: bool = False,
        factors: Values | None = None,
    ) -> None:
        """`factors` gives what slopes and clauses are made of, if that is not `values`."""
        self._factors = factors or values
        self.indices, self.values, self.moves = indices, values, moves
        self._rules, self._has_rows = rules or {}, has_rows
        self._shares: dict[Node, list[Share]] = {}
        self._waiting: list[tuple[int, Node]] = []
        self._seeds: dict[Node, dict[int, list[Share]]] = {}  # of each RULE, by output
        self._along_row = Spreads(lambda node: node.do in _PER_ELEMENT, _outside_reducers)
        self._has_seed = has_own_seed()
        self._joints: dict[Node, tuple[list[Node], Joint]] = {}

    def join(self, nodes: Iterable[Node], rule: Joint) -> None:
        """They wait for the earliest of them."""
        ordered = sorted(nodes, key=lambda node: node.serial)
        self._joints |= dict.fromkeys(ordered, (ordered, rule))

    def add(self, node: Node, share: Share) -> None:
        if not self.moves(node):
            return
        if node.type.kind is Kind.COMPLEX:
            raise Underivable(node, _COMPLEX)
        if node not in self._shares:
            due = self._joints[node][0][0] if node in self._joints else node
            heappush(self._waiting, (-due.serial, due))
        self._shares.setdefault(node, []).append(share)

    def run(self) -> dict[Node, list[Share]]:
        """The shares of each source, which have not been summed."""
        found: dict[Node, list[Share]] = {}
        while self._waiting:
            node = heappop(self._waiting)[1]
            self.indices.check_size(node)
            if node in self._joints:
                self._together(*self._joints[node])
                continue
            shares = self._shares.pop(node)
            if node.do is Do.RULE:
                self._apply(node)
            elif self.moves.is_source(node):
                found.setdefault(node, []).extend(shares)
            else:
                for each in self._back(node, self.total(node, shares)):
                    self.add(*each)
        return found

    def _together(self, nodes: Iterable[Node], rule: Joint) -> None:
        totals = {n: self.total(n, self._shares.pop(n)) for n in nodes if n in self._shares}
        for each in rule(totals) if totals else ():
            self.add(*each)

    def total(self, node: Node, shares: Iterable[Share]) -> Share:
        """With a term for each value that the node has."""
        if not self._rules:
            return joined([*shares])
        loops, along_row = self._space(node)
        alike: dict[tuple[int, bool], list[Share]] = {}
        for share in shares:
            share = summed(self.indices, share, share.loops & ~loops)
            alike.setdefault((share.loops, share.along_row), []).append(share)
        totals = []
        for share in map(joined, alike.values()):
            share = summed_along_row(share) if share.along_row and not along_row else share
            totals.append(spread(self.indices, share, loops, along_row))
        return joined(totals)

    def _space(self, node: Node) -> tuple[int, bool]:
        """Its indices, and whether it has a value for each element of a row."""
        if node.do is Do.RULED and not node.args[1].name:
            return self._call_space(node.args[1], False)
        value = self.values(node).node
        return self.indices.closure(value.free), self._is_along_row(value)

    def _call_space(self, rule: Node, of_inputs: bool) -> tuple[int, bool]:
        """A call with clauses is worked out for all indices of its inputs and outputs together."""
        count, passed, *outputs = (self.values(arg).node for arg in rule.args[: 1 + rule.number])
        row = count.bound if of_inputs else 0
        loops = self.indices.closure(free_in(outputs) | row | passed.free & ~count.bound)
        reduces = count.do is Do.COUNT
        rows = any(map(self._is_along_row, outputs if reduces else [*outputs, passed]))
        return loops, rows or (reduces and of_inputs)

    def _is_along_row(self, value: Node) -> bool:
        return self._has_rows and self._along_row(value)

    def _back(self, node: Node, share: Share) -> Iterable[tuple[Node, Share]]:
        if node.do is Do.CALL and node.name in SLOPES:
            result = self._factors(node)
            for arg, slope in zip(node.args, SLOPES[node.name], strict=True):
                if slope and self.moves(arg):
                    yield arg, share.having(slope(share.value, result, *result.args))
        elif node.do is Do.SELECT:
            taken = self.values(node.args[0])
            yield node.args[1], share.under(taken)
            yield node.args[2], share.under(~taken)
        elif node.do is Do.CONVERT:
            yield node.args[0], share.having(share.value.to(node.args[0].type.real))
        elif node.do is Do.RULED:
            yield node.args[0], share
            if self.moves(node.args[1]):
                self._seeds.setdefault(node.args[1], {}).setdefault(node.number, []).append(share)
                yield node.args[1], share
        elif node.do in self._rules:
            yield from self._rules[node.do](self, node, share)
        else:  # only the parts of complex numbers are left
            raise Underivable(node, _COMPLEX)

    def _apply(self, rule: Node) -> None:
        """The clauses of a call count wherever any of its outputs does."""
        seeds = {output: joined(shares) for output, shares in self._seeds.pop(rule).items()}
        guards = joined([each.having(self.indices.number(0)) for each in seeds.values()]).guards
        loops, along_row = self._call_space(rule, True) if self._rules else (0, False)
        for input, written in clauses(rule):
            term = self._seeded(self._factors(written), seeds)
            own = self.indices.closure(term.free | self.values(input).free) if self._rules else 0
            kept = (
                self._of_rows(rule, guards) if self._folds_a_seed(self.values(written)) else guards
            )
            share = Share(term, kept, own if rule.name else own | loops, along_row)
            if self._rules and free_in(guard.node for guard in guards) & ~share.loops:
                share = replace(share, guards=())
            self.add(input, share)

    def _of_rows(self, rule: Node, guards: tuple[Formula, ...]) -> tuple[Formula, ...]:
        """The guards that hold for all of a row of the call, if those given hold anywhere in it."""
        count = self.values(rule.args[0])
        is_bare = count.node.do is Do.COUNT
        within = [
            guard
            for guard in guards
            if (self._is_along_row(guard.node) if is_bare else guard.free & count.node.bound)
        ]
        if not within:
            return guards
        holds, spans = reduce(and_, within).node, count.node.args[1:]
        some = count.graph.node(Do.REDUCE if is_bare else Do.FOLD, BOOL, holds, *spans, name="any")
        return *(guard for guard in guards if guard not in within), count.of(some)

    def _seeded(self, term: Formula, seeds: Mapping[int, Share]) -> Formula:
        is_bare = len(seeds) == 1 and not self._folds_a_seed(term)

        def given(node: Node) -> Node:
            if node.do is not Do.SEED:
                return node
            seed = seeds.get(node.number)
            value = (seed.value if is_bare else seed.whole) if seed else term.of(node).like(0)
            return value.to(node.type).node

        return term.of(term.graph.rewrite([term.node], given, self._has_seed)[0])

    def _folds_a_seed(self, term: Formula) -> bool:
        nodes = filter(self._has_seed, reachable([term.node], self._has_seed))
        return any(node.do in (Do.REDUCE, Do.FOLD, Do.SCAN, Do.PREFIX) for node in nodes)


def _outside_reducers(node: Node) -> Sequence[Node]:
    return () if node.do is Do.REDUCE else node.args
