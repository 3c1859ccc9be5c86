"""`detach`, and what the `grad` clauses of a call leave in the graph of an op that is derived."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from gen.dtypes import BOOL, I64, DType
from gen.front.promotion import is_inexact
from gen.front.report import Mistake, quoted
from gen.front.syntax import Definition, Expr, Is
from gen.front.values import Builder, Item, Value, Whole, operand
from gen.graph import Varies, bits, reachable
from gen.ir import Do, Node
from gen.render import ROOT

_Item = TypeVar("_Item", bound=Item)


def detached(builder: Builder, item: _Item) -> _Item | Value | Whole:
    if not builder.derives or not isinstance(item, (Value, Whole)):
        return item
    tensor = item.tensor and item.tensor._replace(detached=item.tensor.detached + 1)
    if isinstance(item, Value):
        return Value(builder.detach(item.node), item.dtype, tensor)
    assert tensor
    return Whole(tensor, item.dtype)


def detach(builder: Builder, _: str, args: Sequence[Item]) -> Item:
    return detached(builder, args[0] if isinstance(args[0], Whole) else operand(args[0]))


def seed(builder: Builder, output: int, dtype: DType) -> Value:
    return Value(builder.node(Do.SEED, dtype.loaded, number=output), dtype)


def pair(
    builder: Builder, target: Item, term: Item, written: Expr, results: Sequence[Value]
) -> list[Node]:
    """The input of a clause and its gradient; nothing for a type that has none."""
    assert isinstance(target, (Value, Whole))
    tensor, is_name = target.tensor, written.kind is Is.NAME
    if tensor and is_name and tensor.whole and not builder.derives:
        nodes = reachable([each.node for each in results])
        if any(node.do is Do.READ and node.number == tensor.number for node in nodes):
            target = Whole(tensor, target.dtype)
    if isinstance(target, Whole):
        name = target.tensor.name
        raise Mistake(f"this input is whole; give the place of each term, as in {name}[i] = ...")
    if not is_inexact(target.dtype):
        return []
    value = builder.held(operand(term), target.dtype)
    is_plain = is_name and not (tensor and tensor.whole)
    if is_plain and value.free and not builder.derives:
        name = builder.index_names[bits(value.free)[0]]
        raise Mistake(f"this gradient depends on the index {quoted(name)}; fold it")
    return [target.node.args[0] if builder.derives else target.node, value]


def ruled(
    builder: Builder,
    results: Sequence[Value],
    arguments: Sequence[Value | Whole],
    pairs: Sequence[Node],
    definition: Definition,
) -> list[Value]:
    """The results of a call."""
    if not any(input.varies for input in pairs[::2]):
        return [*results]
    outputs = [result.node for result in results]
    given = {each.node for each in arguments if isinstance(each, Value)}
    own = reachable(outputs, lambda node: bool(node.varies & Varies.BARE) and node not in given)
    reduces = any(node.do in (Do.REDUCE, Do.SCAN) and node not in given for node in own)
    count = builder.node(Do.COUNT if reduces else Do.CONST, I64)
    name = "whole" * definition.names_axes
    op = definition.name * (Path(definition.source.name).resolve().parent == ROOT / "specs")
    plain = [
        each.node
        for each in arguments
        if isinstance(each, Value) and not (each.tensor and each.tensor.whole)
    ]
    passed = builder.node(Do.RULE, BOOL, count, *plain, number=len(plain))
    known = [passed, *outputs]
    rule = builder.node(Do.RULE, BOOL, count, *known, *pairs, name=name, number=len(known))
    return [
        Value(
            builder.node(Do.RULED, each.node.type, each.node, rule, name=op, number=n), each.dtype
        )
        if is_inexact(each.dtype)
        else each
        for n, each in enumerate(results)
    ]
