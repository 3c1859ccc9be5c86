"""Finds the tensors whose values are only moved.

Widening and narrowing change a NaN's bits, so kernels handle these tensors as unsigned integers.
"""

import math

from gen.dtypes import DType
from gen.graph import reachable
from gen.ir import Do, Node
from gen.passes.work import Work


def find_moves(work: Work) -> tuple[set[int], set[Node]]:
    """The moved tensors, and the nodes that carry their bits."""
    routes = {}
    for output, result in enumerate(work.results if work.write == "=" and not work.sums else ()):
        dtype = work.dtypes[output]
        if dtype.size < 4 and not dtype.is_int and (route := _route(work, result, dtype)):
            routes[output] = route
    while routes and (spoiled := _spoiled(work, routes)):
        for output in spoiled:
            del routes[output]
    nodes: set[Node] = set().union(*routes.values())
    return set(routes) | _tensors(nodes), nodes


def _route(work: Work, result: Node, dtype: DType) -> set[Node]:
    """The selects, loads and bitcasts that `result` consists of; none if it needs arithmetic."""
    route = set()
    pending = [result]
    while pending:
        node = pending.pop()
        if node in route or _is_zero(node):
            continue
        route.add(node)
        if node.do is Do.SELECT:
            pending += node.args[1:]
        elif node.do is Do.CALL and node.name == f"as_{dtype}":
            continue
        elif node.do not in (Do.INPUT, Do.READ) or work.dtypes[node.number] is not dtype:
            return set()
    return route


def _spoiled(work: Work, routes: dict[int, set[Node]]) -> list[int]:
    """The outputs whose routes hold something that is also computed with."""
    roots = [result for output, result in enumerate(work.results) if output not in routes]
    roots += [*work.aim, *(requirement.condition for requirement in work.requirements)]
    roots += work.product.factors if work.product else ()
    for route in routes.values():
        for node in route:
            roots += node.args[:1] if node.do is Do.SELECT else node.args
    computed = set(reachable(roots))
    tensors = _tensors(computed)
    return [out for out, route in routes.items() if route & computed or _tensors(route) & tensors]


def _tensors(nodes: set[Node]) -> set[int]:
    return {node.number for node in nodes if node.do in (Do.INPUT, Do.READ, Do.WHOLE)}


def _is_zero(node: Node) -> bool:
    return node.do is Do.CONST and node.value == 0 and math.copysign(1, node.value) > 0
