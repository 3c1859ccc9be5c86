"""The gradients of scans. Each is a state y[t] = f(y[t-1], x[t]), whose gradient runs backwards."""

from collections.abc import Iterator
from typing import Protocol

from gen.grad.formula import Formula, Underivable
from gen.grad.indices import Indices
from gen.grad.reverse import Reverse
from gen.grad.shares import Share
from gen.ir import Do, Node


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

    def __init__(self, scan: Formula) -> None:
        raise Underivable(scan.node, "scans over an axis are not derived")

    def previous(self, y: Formula, first: float) -> Formula:
        raise NotImplementedError

    def carried_back(self, g: Formula, a: Formula | None) -> Formula:
        raise NotImplementedError


def back(reverse: Reverse, node: Node, share: Share) -> Iterator[tuple[Node, Share]]:
    y, g = reverse.values(node), share.whole
    line: _Line = _Row(y) if node.do is Do.SCAN else Along(reverse.indices, y)
    term, x = node.args[-1], y.args[-1]
    if node.name == "sum":
        yield term, share.summed_to(line.carried_back(g, None))
    elif node.name == "linear":
        state = share.summed_to(line.carried_back(g, y.args[-2]))
        yield term, state
        if reverse.moves(node.args[-2]):
            yield node.args[-2], state.having(state.value * line.previous(y, 0))
    elif node.name == "prod":
        state = share.summed_to(line.carried_back(g, x))
        yield term, state.having(state.value * line.previous(y, 1))
    elif node.name == "logsumexp":
        nothing = float("-inf")
        before = line.previous(y, nothing)
        kept = before.equals(nothing).pick(0, (before - y).call("exp"))
        state = share.summed_to(line.carried_back(g, kept))
        yield term, state.having(x.equals(nothing).pick(0, state.value * (x - y).call("exp")))
    else:  # the latest of equal terms takes it
        wins = x.equals(y) | x.call("isnan")
        yield term, share.summed_to(line.carried_back(g, (~wins).to(x.type))).under(wins)
