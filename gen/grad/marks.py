"""`detach` and `grad` clauses in a graph, and which of its nodes a gradient goes through."""

from collections.abc import Callable, Sequence
from operator import attrgetter

from gen.dtypes import Kind
from gen.grad.formula import Formula
from gen.grad.slopes import FLAT, SLOPES
from gen.graph import Graph, reachable
from gen.ir import Do, Node


class Values:
    """What nodes come to, with their marks taken out."""

    def __init__(self, graph: Graph[Do]) -> None:
        self.graph = graph
        self._plain: dict[Node, Node] = {}

    def __call__(self, root: Node) -> Formula:
        plain = self._plain
        for node in reachable([root], lambda node: node not in plain):
            if node not in plain:
                plain[node] = self._stripped(node)
        return Formula(self.graph, plain[root])

    def _stripped(self, node: Node) -> Node:
        args = [self._plain[arg] for arg in node.args]
        return args[0] if node.do in (Do.DETACH, Do.RULED) else self.graph.with_args(node, args)


class Spreads:
    """Tells whether a node is a source, or has one among its args or theirs."""

    def __init__(
        self,
        is_source: Callable[[Node], bool],
        args: Callable[[Node], Sequence[Node]] = attrgetter("args"),
    ) -> None:
        self.is_source, self._args = is_source, args
        self._known: dict[Node, bool] = {}

    def __call__(self, root: Node) -> bool:
        known = self._known
        for node in () if root in known else reachable([root], lambda node: node not in known):
            if node not in known:
                known[node] = self.is_source(node) or any(known[arg] for arg in self._args(node))
        return known[root]


def has_own_seed() -> Spreads:
    """Those in the clauses of a call are that call's."""
    return Spreads(
        lambda node: node.do is Do.SEED,
        lambda node: node.args[:1] if node.do is Do.RULED else node.args,
    )


class RuledValues(Values):
    """For a gradient that will be derived in turn: per-element calls keep their clauses."""

    def __init__(self, graph: Graph[Do]) -> None:
        super().__init__(graph)
        self._has_seed = has_own_seed()

    def _stripped(self, node: Node) -> Node:
        if node.do is not Do.RULED or self._has_seed(node):
            return super()._stripped(node)
        rule = node.args[1]
        count, (_, *passed) = rule.args[0], rule.args[1].args
        if count.do is Do.COUNT:
            return super()._stripped(node)
        # A call detaches the arguments that its clauses name, and that must stay.
        named = [input for input, _ in clauses(rule)]
        others = [arg for arg in passed if not (arg.do is Do.DETACH and arg.args[0] in named)]
        return self.graph.replace([node], {arg: self._plain[arg] for arg in named + others})[0]


class Flow(Spreads):
    """Tells whether a node moves with some source."""

    def __init__(
        self,
        is_source: Callable[[Node], bool],
        args: Callable[[Node], Sequence[Node]] | None = None,
    ) -> None:
        super().__init__(lambda node: _is_smooth(node) and is_source(node), args or causes)


def _is_smooth(node: Node) -> bool:
    return node.type.kind in (Kind.FLOAT, Kind.COMPLEX) or node.do is Do.RULE


def causes(node: Node) -> Sequence[Node]:
    """The args that a gradient may go to."""
    if node.do is Do.DETACH or not _is_smooth(node) or (node.do is Do.CALL and node.name in FLAT):
        return ()
    if node.do is Do.CALL and node.name in SLOPES:
        return [arg for arg, slope in zip(node.args, SLOPES[node.name], strict=True) if slope]
    return [input for input, _ in clauses(node)] if node.do is Do.RULE else node.args


def clauses(rule: Node) -> list[tuple[Node, Node]]:
    """Each input of a RULE, with its gradient."""
    pairs = rule.args[1 + rule.number :]
    return list(zip(pairs[::2], pairs[1::2], strict=True))
