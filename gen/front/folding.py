"""Makes indices, and turns the reducers under a `for` into folds over them.

A call is inlined as if it had no `for`. Its bare reducers are bound afterwards.
"""

from collections.abc import Callable, Sequence

from gen import limits
from gen.dtypes import I64
from gen.front.report import Mistake, quoted
from gen.front.values import Builder, Item, Span, Value
from gen.graph import Varies
from gen.ir import Do, Node

_MOST_NODES = 8 * limits.NODES  # one written node may come to several
_BARE = (Do.REDUCE, Do.SCAN, Do.COUNT)


def new_index(builder: Builder, name: str) -> Value:
    builder.index_names.append(name)
    return Value(builder.node(Do.NAMED, I64, number=len(builder.index_names) - 1), I64)


def span(builder: Builder, index: Item, bounds: Sequence[Item]) -> Span:
    assert isinstance(index, Value)
    number = index.node.number
    name = quoted(builder.index_names[number])
    nodes = [builder.position(bound, f"a bound of the range of {name}") for bound in bounds]
    if any(node.free >> number & 1 for node in nodes):
        raise Mistake(f"the range of {name} is defined in terms of itself")
    if any(node.varies & Varies.BARE for node in nodes):
        raise Mistake(f"a reducer in the range of {name} needs a 'for' of its own")
    builder.ranges[number] = builder.node(Do.RANGE, I64, *nodes, number=number)
    return Span(builder.ranges[number])


def bind(builder: Builder, name: str, result: Item, spans: Sequence[Item]) -> Item:
    ranges = [each.node for each in spans if isinstance(each, Span)]
    names = [quoted(builder.index_names[each.number]) for each in ranges]
    for at, outer in enumerate(ranges):
        for inner, its_name in zip(ranges[at + 1 :], names[at + 1 :], strict=True):
            if outer.free >> inner.number & 1:
                raise Mistake(f"the range of {names[at]} depends on {its_name}, so list that first")
    folds = []

    def fold(node: Node) -> Node:
        if node.do not in _BARE or node.number:
            return node
        if node.do is Do.SCAN:
            if len(ranges) > 1:
                raise Mistake(f"a scan runs over one index, not over {' and '.join(names)}")
            index = builder.node(Do.NAMED, I64, number=ranges[0].number)
            folds.append(builder.node(Do.PREFIX, node.type, index, *node.args, name=node.name))
            return folds[-1]
        term = node.args[0] if node.args else builder.node(Do.CONST, I64, value=1)
        kind = node.name.lstrip("_") or "count"
        folds.append(builder.node(Do.FOLD, node.type, term, *ranges, name=kind, dtype=node.dtype))
        return folds[-1]

    bound = _change_bare(builder, result, fold)
    if not folds:
        raise Mistake(
            f"{quoted(name)} has no reducer to run over {names[0]}; put the 'for' in a call "
            "that reduces, such as sum"
        )
    return bound


def shield(builder: Builder, item: Item, layers: int) -> Item:
    """Keeps an argument's bare reducers from the `for`s of a called op; -1 undoes that."""

    def mark(node: Node) -> Node:
        if node.do not in _BARE:
            return node
        number = max(node.number + layers, 0)
        return builder.node(
            node.do, node.type, *node.args, name=node.name, number=number, dtype=node.dtype
        )

    return _change_bare(builder, item, mark)


def _change_bare(builder: Builder, item: Item, change: Callable[[Node], Node]) -> Item:
    if isinstance(item, list):
        return [_change_bare(builder, each, change) for each in item]
    if not isinstance(item, Value):
        return item
    if len(builder.nodes) > _MOST_NODES:
        raise Mistake(limits.TOO_MANY_NODES)
    (node,) = builder.rewrite([item.node], change, lambda node: bool(node.varies & Varies.BARE))
    return item._replace(node=node)
