"""The gradients of scans. Each is a state y[t] = f(y[t-1], x[t]), whose gradient runs backwards."""

from collections.abc import Iterator
from typing import Protocol

from gen.grad.formula import Formula, Underivable
from gen.grad.frames import is_a_tie, is_leaf, stored_over_frame
from gen.grad.indices import Indices
from gen.grad.reverse import Reverse
from gen.grad.shares import Share, masked
from gen.grad.ties import repeatable
from gen.graph import reachable
from gen.ir import Do, Lies, Node, Stored


class _Line(Protocol):
    """What a scan runs along."""

    def previous(self, y: Formula, first: float) -> Formula:
        """y[t-1]."""

    def carried_back(self, g: Formula, a: Formula | None) -> Formula:
        """h[t] = g[t] + a[t+1] h[t+1]. With no `a`, a sum."""


class Along:
    """An index."""

    def __init__(self, indices: Indices, scan: Formula) -> None:
        self._indices, self._index = indices, scan.node.args[0].number
        if not indices.can_store(scan):
            raise Underivable(
                scan.node,
                "the gradient of a scan runs backwards through scratch memory, which cannot hold "
                "one over a window, a sparse row or an index in an op with a frame",
            )
        self.t, (self.first, self._end) = indices[self._index], indices.limits(self._index)

    def _at(self, y: Formula, t: Formula) -> Formula:
        return self._indices.substitute(y, {self._index: t})

    def flipped(self, y: Formula) -> Formula:
        return self._at(y, self.first + self._end - 1 - self.t)

    def previous(self, y: Formula, first: float) -> Formula:
        return (self.t > self.first).pick(self._at(y, self.t - 1), first)

    def carried_back(self, g: Formula, a: Formula | None) -> Formula:
        terms = [self.previous(self.flipped(a), 0)] if a else []
        args = (each.node for each in (self.t, *terms, self.flipped(g)))
        name = "linear" if a else "sum"
        return self.flipped(g.of(g.graph.node(Do.PREFIX, g.type, *args, name=name)))


class _Row:
    """The axis of a call."""

    def __init__(self, indices: Indices) -> None:
        self._indices = indices

    def _flipped(self, y: Formula) -> Formula:
        indices, new = self._indices, dict[Node, Node]()
        for node in reachable([y.node], lambda node: not is_leaf(node)):
            if node.do in (Do.INPUT, Do.INDEX, Do.SCAN) or is_a_tie(node):
                of = (
                    node
                    if node.do is Do.INPUT
                    else stored_over_frame(indices, y.of(node), False).node
                )
                view = indices.view(Stored(indices.dtypes[of.number], (), Lies.FLIPPED, of.number))
                new[node] = y.graph.node(Do.INPUT, node.type, number=view)
            elif node.do is Do.REDUCE:
                new[node] = node
        return y.of(y.graph.replace([y.node], new)[0])

    def _before(self, name: str, a: Formula, b: Formula) -> Formula:
        """The state of h = a h + b, before the element's step."""
        return b.of(b.graph.node(Do.SCAN, b.type, a.node, b.node, name=name, number=1))

    def previous(self, y: Formula, first: float) -> Formula:
        if y.node.name == "linear":
            return self._before("linear", *y.args)
        before = self._before("resetting", y.like(0), y)
        return self._before("resetting", y.like(0), y.like(1)).equals(0).pick(first, before)

    def carried_back(self, g: Formula, a: Formula | None) -> Formula:
        if not a:
            return self._flipped(
                g.of(g.graph.node(Do.SCAN, g.type, self._flipped(g).node, name="sum"))
            )
        factor = self._flipped(a)
        return g + self._flipped(self._before("linear", factor, factor * self._flipped(g)))


def back(reverse: Reverse, node: Node, share: Share) -> Iterator[tuple[Node, Share]]:
    y, g = reverse.values(node), share.whole
    line: _Line = _Row(reverse.indices) if node.do is Do.SCAN else Along(reverse.indices, y)
    term, x = node.args[-1], y.args[-1]

    def carried(factor: Formula) -> Share:
        if share.guards:  # past the last result that is taken, the factors may hold NaN
            taken = line.carried_back(masked(g.like(1), share.guards), None)
            factor = taken.equals(0).pick(0, factor)
        return share.summed_to(line.carried_back(g, factor))

    if node.name == "sum":
        yield term, share.summed_to(line.carried_back(g, None))
    elif node.name == "linear":
        state = carried(y.args[-2])
        yield term, state
        if reverse.moves(node.args[-2]):
            yield node.args[-2], state.having(state.value * line.previous(y, 0))
    elif node.name == "prod":
        state = carried(x)
        yield term, state.having(state.value * line.previous(y, 1))
    elif node.name == "logsumexp":
        nothing = float("-inf")
        before = line.previous(y, nothing)
        kept = before.equals(nothing).pick(0, (before - y).call("exp"))
        state = carried(kept)
        yield term, state.having(x.equals(nothing).pick(0, state.value * (x - y).call("exp")))
    else:  # the latest of equal terms takes it
        if node.do is Do.PREFIX and (same := repeatable(reverse.indices, x)):
            x, y = same, y.of(y.graph.with_args(y.node, [*y.node.args[:-1], same.node]))
        wins = x.equals(y) | x.call("isnan")
        yield term, share.summed_to(line.carried_back(g, (~wins).to(x.type))).under(wins)
