"""Finds what a pass would work out again and again, and so should take from scratch memory.

A fold is worked out in the outermost loop that has all its indices. That wastes work if there are
other indices around it too, as for the inner one of two chained products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from gen.graph import IN_STEP, Varies, bits, reachable
from gen.ir import Do, Node
from gen.passes.products import factors_of
from gen.passes.ranges import Ranges, Runs, is_scan
from gen.passes.work import Axis
from gen.scopes import Scopes

FRAME = 1  # in a context, stands for the frame of an op that has one; its indices follow

# A fold inside another that is this short, or repeated this often, costs less than its scratch.
_SHORT, _FEW_REPEATS = 4, 8
# A product inside a fold is stored so that it gets its own kernels, unless it is short or vast.
_SHORT_PRODUCT, _MOST_STORED = 16, 1 << 27


@dataclass
class Waste:
    stored: dict[Node, tuple[Axis, ...]] = field(default_factory=dict)  # with the axes of each
    cheap: list[Node] = field(default_factory=list)  # whether those inside folds could be left
    remains: bool = False  # some that can be long is left


def context_of(node: Node) -> int:
    return node.free << 1 | bool(node.varies & Varies.ELEMENT)


class Search:
    """`verdict` says of a fold outside all loops whether to store it, or None to find out."""

    def __init__(
        self,
        ranges: Ranges,
        roots: Sequence[Node],
        verdict: Callable[[Node], bool | None],
        fuses: bool,
    ) -> None:
        self._ranges, self._roots, self._verdict, self._fuses = ranges, roots, verdict, fuses
        self._scopes = Scopes(roots)
        self._refolded: dict[int, int] = {}  # for each index, those folded where it has a value
        self._depth: dict[int, int] = {}  # how near the end of a read's subscripts each index comes
        self._seen: set[tuple[Node, int]] = set()
        self._anchored: set[Node] = set()  # the folds that stay, and what is made from them
        nodes = reachable(roots)
        self._products: set[Node] = set()  # stored only for being such, or made from those
        self._coordinates = {node for node in nodes if node.do is Do.INDEX}
        self._carried: dict[Node, int] = {}  # the indices of scans that only a fold's loop can run
        for node in nodes:
            along = node.args[0].number if is_scan(node) else None
            carried = (
                1 << along if along is not None and ranges.of[along].runs is not Runs.FIXED else 0
            )
            for arg in node.args:
                carried |= self._carried[arg]
            self._carried[node] = carried & node.free
            for number in bits(node.free) if node.bound else ():
                self._refolded[number] = self._refolded.get(number, 0) | node.bound
            for back, subscript in enumerate(reversed(node.args) if node.do is Do.READ else ()):
                for number in bits(subscript.free):
                    self._depth[number] = min(self._depth.get(number, back), back)
        self.waste = Waste()

    def run(self, context: int) -> Waste:
        pending = self._search(self._scopes.outside(self._roots), self._roots, context, False)
        while pending:
            fold, around = pending.pop()
            if (fold, around) not in self._seen:
                self._seen.add((fold, around))
                pending += self._search(self._scopes.body(fold), fold.args, around, True)
        return self.waste

    def _search(
        self, nodes: list[Node], roots: Sequence[Node], context: int, is_inner: bool
    ) -> list[tuple[Node, int]]:
        """Gives the folds that stay. Around one that is stored, all with its indices goes too."""
        goes: dict[Node, bool] = {}  # of the nodes that hold folds with just their own indices
        lengths: dict[Node, list[int]] = {}
        for node in nodes:
            alike = [
                n
                for n in self._scopes.needs(node)
                if n in goes and context_of(n) == context_of(node)
            ]
            if node.do is Do.FOLD:
                goes[node] = self._is_wasted(node, context, is_inner)
                self._anchored |= set() if goes[node] else {node}
            elif is_scan(node) or not self._anchored.isdisjoint(self._scopes.needs(node)):
                self._anchored.add(node)
            elif alike:
                goes[node] = True
                self._products |= {node} if self._products.issuperset(alike) else set()
            if node in goes:
                own = [node.bound] if node.do is Do.FOLD else []
                lengths[node] = list(
                    dict.fromkeys(own + [m for each in alike for m in lengths[each]])
                )
        wanted, staying = set(roots), []
        for node in filter(wanted.__contains__, reversed(nodes)):
            axes = self.axes(node) if goes.get(node) else None
            if axes is not None and node.do is not Do.RANGE and not node.varies & IN_STEP:
                self.waste.stored[node] = axes
                if is_inner and len(axes) > 1 and context_of(node) != context:
                    self.waste.cheap.append(
                        self._is_cheap(context >> 1 & ~node.free, lengths[node])
                    )
                elif node in self._products:
                    self.waste.cheap.append(self._stays(node.free, lengths[node][0]))
                continue
            wanted.update(self._scopes.needs(node))
            if node.do is Do.FOLD:
                self.waste.remains |= goes[node]
                staying.append((node, context | node.bound << 1))
        return staying

    def _is_wasted(self, fold: Node, context: int, is_inner: bool) -> bool:
        if not is_inner and (verdict := self._verdict(fold)) is not None:
            return verdict
        if is_inner and self._needs_own_pass(fold):
            return True
        if self._fuses and is_inner and fold.free.bit_count() > 1 and self.axes(fold) is not None:
            return False
        if context_of(fold) != context or (is_inner and self._skips_an_axis(fold)):
            return True
        if is_inner and fold.free.bit_count() > 1 and factors_of(self._ranges, fold):
            self._products |= {fold} if self.axes(fold) is not None else set()
        return fold in self._products

    def _skips_an_axis(self, fold: Node) -> bool:
        """Whether it depends on only some coordinates of the frame's element."""
        if not fold.varies & Varies.ELEMENT:
            return False
        own = {node for node in reachable([fold]) if node.do in (Do.INDEX, Do.INPUT)}
        return own < self._coordinates

    def _needs_own_pass(self, fold: Node) -> bool:
        """One thread would go slowly along a row of a tensor, whose totals take little room."""
        is_sparse = any(self._ranges.of[number].is_sparse for number in bits(fold.bound))
        return (is_sparse or streams([fold], self._scopes)) and self.axes(fold) is not None

    def _is_cheap(self, repeated: int, folds: list[int]) -> Node:
        ranges = self._ranges
        short = ranges.is_at_most(folds[0], _SHORT)
        for fold in folds[1:]:
            short = ranges.call("and", short, ranges.is_at_most(fold, _SHORT))
        return ranges.call("or", ranges.is_at_most(repeated, _FEW_REPEATS), short)

    def _stays(self, results: int, terms: int) -> Node:
        ranges = self._ranges
        is_vast = ranges.call("not", ranges.is_at_most(results, _MOST_STORED))
        return ranges.call("or", ranges.is_at_most(terms, _SHORT_PRODUCT), is_vast)

    def axes(self, node: Node) -> tuple[Axis, ...] | None:
        """Those of its scratch memory; None if that would have no bound, or be mostly unused."""
        axes = []
        for number in sorted(bits(node.free), key=lambda number: -self._depth.get(number, 0)):
            its = self._ranges.of[number]
            slides = not its.free & (~node.free | self._refolded.get(number, 0))
            if its.runs is Runs.FIXED or (its.runs is Runs.SLIDING and slides):
                axes.append(its.own)
            else:
                axes.append(None if its.is_sparse and its.free & node.free else its.dense)
        found = tuple(filter(None, axes))
        is_bound = node.varies & Varies.ELEMENT or self._carried[node]
        return found if len(found) == len(axes) and not is_bound else None


def streams(folds: Sequence[Node], scopes: Scopes[Do]) -> bool:
    """Whether the terms go through a tensor, element by element, and have no loops of their own."""
    indices = folds[0].free | folds[0].bound
    nodes = [node for fold in folds for node in scopes.body(fold)]
    reads = (n for n in nodes if n.do is Do.READ and all(a.do is Do.NAMED for a in n.args))
    has_loops = any(node.do is Do.FOLD and node.free == indices for node in nodes)
    return not has_loops and any(read.free == indices for read in reads)
