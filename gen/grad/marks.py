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
                args = [plain[arg] for arg in node.args]
                is_mark = node.do in (Do.DETACH, Do.RULED)
                plain[node] = args[0] if is_mark else self.graph.with_args(node, args)
        return Formula(self.graph, plain[root])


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
