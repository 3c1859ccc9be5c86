"""Turns a recurrence along an index into a scan, if its one state's step is a * state + b."""

from collections.abc import Callable
from typing import NamedTuple

from gen.dtypes import BOOL, DType, Kind
from gen.graph import Graph, has_terms, reachable
from gen.ir import Do, Node


class _Line(NamedTuple):
    a: Node | None  # None stands for a term that is not there
    b: Node | None


def as_scan(graph: Graph[Do], running: Node) -> Node:
    """Its args have the start of its range. Any other recurrence is given back.

    The scan is named sum, linear or, if an `a` of 0 must forget the state, resetting. Its number
    is 1 where it gives the state before the step.
    """
    if len(running.args) != 4 or running.type is BOOL:
        return running
    index, start, first, step = running.args
    lines = _Lines(graph, running.type)
    if not (line := lines.of(step)):
        return running
    zero = constant(graph, running.type, 0)
    a, b = line.a or zero, line.b or zero
    at_start, is_after = graph.node(Do.CALL, BOOL, index, start, name="eq"), running.name == "next"
    is_sum = a is lines.one and is_after
    resets = lines.resets and not running.type.is_int
    if first is not zero:
        begun = lines.call("add", lines.times(a, first), b)
        if resets:
            begun = lines.select(graph.node(Do.CALL, BOOL, a, name="nonzero"), begun, b)
        b = lines.select(at_start, begun, b)
        a = lines.select(at_start, zero, a)
    if is_sum:
        return graph.node(Do.PREFIX, running.type, index, start, b, name="sum")
    name = "resetting" if resets else "linear"
    found = graph.node(Do.PREFIX, running.type, index, start, a, b, name=name, number=not is_after)
    return found if is_after or first is zero else lines.select(at_start, first, found)


def constant(graph: Graph[Do], type: DType, value: float) -> Node:
    if type.kind is Kind.COMPLEX:
        parts = (constant(graph, type.real, each) for each in (value, 0))
        return graph.node(Do.CALL, type, *parts, name="complex")
    return graph.node(Do.CONST, type, value=float(value) if type.kind is Kind.FLOAT else int(value))


class _Lines:
    def __init__(self, graph: Graph[Do], type: DType) -> None:
        self._graph, self._type = graph, type
        self.one = constant(graph, type, 1)
        self.resets = False  # some branch of the step does not read the state

    def of(self, step: Node) -> _Line | None:
        lines: dict[Node, _Line] = {}
        for node in reachable([step], has_terms):
            if not has_terms(node):
                lines[node] = _Line(None, node)
            elif node.type is self._type and (line := self._line(node, lines)):
                lines[node] = line
            else:
                return None
        self.resets |= not lines[step].a
        return lines[step]

    def call(self, name: str, *args: Node) -> Node:
        return self._graph.node(Do.CALL, self._type, *args, name=name)

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        return yes if yes is no else self._graph.node(Do.SELECT, self._type, condition, yes, no)

    def times(self, x: Node, y: Node) -> Node:
        return y if x is self.one else x if y is self.one else self.call("mul", x, y)

    def _line(self, node: Node, lines: dict[Node, _Line]) -> _Line | None:
        args = [lines[arg] for arg in node.args]
        if node.do is Do.TERM:
            return _Line(self.one, None)
        if node.do is Do.SELECT:
            zero, (_, yes, no) = constant(self._graph, self._type, 0), args
            self.resets |= not (yes.a and no.a)
            pairs = zip(yes, no, strict=True)
            return _Line(*(self.select(node.args[0], x or zero, y or zero) for x, y in pairs))
        name = node.name if node.do is Do.CALL else ""
        if name in ("neg", "sub"):
            args[-1] = _each(args[-1], lambda part: self.call("neg", part))
        if name in ("add", "sub", "neg"):
            return self._plus(*args) if args[1:] else args[0]
        if name == "div" and not args[1].a and not self._type.is_int:
            return _each(args[0], lambda part: self.call("div", part, node.args[1]))
        if name not in ("mul", "fma") or (args[0].a and args[1].a):
            return None
        line, factor = (args[0], node.args[1]) if args[0].a else (args[1], node.args[0])
        product = _each(line, lambda part: self.times(part, factor))
        return self._plus(product, args[2]) if args[2:] else product

    def _plus(self, left: _Line, right: _Line) -> _Line:
        pairs = zip(left, right, strict=True)
        return _Line(*(self.call("add", x, y) if x and y else x or y for x, y in pairs))


def _each(line: _Line, change: Callable[[Node], Node]) -> _Line:
    return _Line(*(part and change(part) for part in line))
