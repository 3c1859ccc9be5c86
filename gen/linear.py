"""An i64 expression as a sum of products, for both kinds of graph."""

from collections.abc import Callable
from enum import IntEnum
from typing import Generic, TypeVar

from gen.dtypes import I64
from gen.graph import Graph, Vertex, reachable

_Do = TypeVar("_Do", bound=IntEnum)

Sum = dict[tuple[Vertex[_Do], ...], int]  # the weight of each product; () is the constant term

_MOST_PRODUCTS, _MOST_FACTORS, _MOST_WEIGHT = 24, 4, 1 << 20


class Linear(Generic[_Do]):
    """What does not vary stays whole, as does whatever would grow too large."""

    def __init__(self, graph: Graph[_Do], constant: _Do, call: _Do) -> None:
        self._graph, self._constant, self._call = graph, constant, call
        self._sums: dict[Vertex[_Do], Sum[_Do]] = {}

    def expand(self, root: Vertex[_Do]) -> Sum[_Do]:
        sums = self._sums
        for node in reachable([root], lambda node: node not in sums and self._opens(node)):
            if node not in sums:
                sums[node] = self._sum(node)
        return sums[root]

    def difference(self, a: Vertex[_Do], b: Vertex[_Do]) -> Sum[_Do]:
        return _plus(self.expand(a), self.expand(b), -1)

    def node(self, total: Sum[_Do]) -> Vertex[_Do]:
        """What does not vary comes first, so that the host can work it out."""
        make = self._graph.node
        terms = []
        for factors, weight in sorted(
            total.items(), key=lambda item: list(map(_order, item[0]))[::-1]
        ):
            number = [make(self._constant, I64, value=weight)] if weight != 1 or not factors else []
            terms.append(self._chain("mul", [*number, *factors]))
        return self._chain("add", terms or [make(self._constant, I64, value=0)])

    def _chain(self, name: str, nodes: list[Vertex[_Do]]) -> Vertex[_Do]:
        result = nodes[0]
        for node in nodes[1:]:
            result = self._graph.node(self._call, I64, result, node, name=name)
        return result

    def _opens(self, node: Vertex[_Do]) -> bool:
        is_arithmetic = node.do is self._call and node.name in ("add", "sub", "neg", "mul")
        return is_arithmetic and bool(node.varies)

    def _sum(self, node: Vertex[_Do]) -> Sum[_Do]:
        total: Sum[_Do] = {(node,): 1}
        if node.do is self._constant:
            total = _plus({}, {(): int(node.value)}, 1)
        elif self._opens(node):
            *first, last = (self._sums[arg] for arg in node.args)
            if node.name == "mul":
                total = _times(first[0], last)
            else:
                total = _plus(first[0] if first else {}, last, 1 if node.name == "add" else -1)
        fits = all(len(f) <= _MOST_FACTORS and abs(w) <= _MOST_WEIGHT for f, w in total.items())
        return total if fits and len(total) <= _MOST_PRODUCTS else {(node,): 1}


def part(total: Sum[_Do], takes: Callable[[tuple[Vertex[_Do], ...]], bool]) -> Sum[_Do]:
    return {factors: weight for factors, weight in total.items() if takes(factors)}


def _order(node: Vertex[_Do]) -> tuple[bool, int]:
    return bool(node.varies), node.serial


def _plus(a: Sum[_Do], b: Sum[_Do], sign: int) -> Sum[_Do]:
    total = dict(a)
    for factors, weight in b.items():
        total[factors] = total.get(factors, 0) + sign * weight
    return {factors: weight for factors, weight in total.items() if weight}


def _times(a: Sum[_Do], b: Sum[_Do]) -> Sum[_Do]:
    total: Sum[_Do] = {}
    for left, weight in a.items():
        products = {tuple(sorted(left + right, key=_order)): w for right, w in b.items()}
        total = _plus(total, products, weight)
    return total
