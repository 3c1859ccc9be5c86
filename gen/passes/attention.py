"""Finds the sums that weigh values by the softmax of a product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from gen.dtypes import I64, Kind
from gen.graph import bits, is_in_step, mask_of, reachable
from gen.ir import Do, Node
from gen.passes.products import leaves_of
from gen.passes.ranges import Ranges, Runs, is_scan

MOST_OUTER = 6  # OKL_MOST_OUTER


@dataclass(frozen=True)
class Roles:
    """Of the indices of its result; include/opkiln/attention.h says what they mean."""

    column: int | None
    query: int | None
    head: int | None
    outer: tuple[int, ...]
    share: Node


@dataclass(frozen=True)
class Attention:
    mean: Node  # the sum
    top: Node  # the two folds of its softmax
    total: Node
    log_sum: Node  # logsumexp of its scores
    by_hand: dict[Node, Node]  # the plain way to write that, in terms of it
    score: Node
    product: Node  # the fold in that
    constants: tuple[Node, ...]  # the factors of its term that stay the same along the depth
    sides: tuple[Node, Node, Node]  # a query's element, a key's and a value's
    roles: Roles

    @property
    def keys(self) -> Node:
        return self.mean.args[1]

    @property
    def depth(self) -> Node:
        return self.product.args[1]


def find_attention(ranges: Ranges, fold: Node) -> Attention | None:
    if not _is_sum(fold) or is_in_step(fold) or not (weighed := _weighed(fold)):
        return None
    top, total, values = weighed
    score, key = top.args[0], fold.bound
    sums = filter(_is_sum, reachable([score], lambda node: node.do is not Do.FOLD))
    products = [
        (each, parts) for each in sums if all((parts := factors_of_score(ranges, each, key))[:2])
    ]
    if len(products) != 1:
        return None
    product, (queries, keys, constants) = products[0]
    if product.type is not fold.type or not _are_fixed(ranges, fold.free | product.bound):
        return None
    q, k, v = (reduce(partial(ranges.call, "mul"), side) for side in (queries, keys, values))
    if _follows_edges(ranges, fold.args[1].number, k):
        return None
    if not (roles := _roles(ranges, fold, top, (q, k, v))):
        return None
    log_sum = log_sum_of(ranges, top, total)
    by_hand = _by_hand(ranges, top, total, log_sum)
    return Attention(
        fold, top, total, log_sum, by_hand, score, product, tuple(constants), (q, k, v), roles
    )


def has_loop(node: Node) -> bool:
    return node.do in (Do.FOLD, Do.RECURRENCE) or is_scan(node)


def _is_call(node: Node, name: str) -> bool:
    return node.do is Do.CALL and node.name == name


def _is_sum(node: Node) -> bool:
    is_float = node.type.kind is Kind.FLOAT
    return node.do is Do.FOLD and node.name == "sum" and is_float and len(node.args) == 2


def _are_fixed(ranges: Ranges, indices: int) -> bool:
    return all(ranges.of[number].runs is Runs.FIXED for number in bits(indices))


def _follows_edges(ranges: Ranges, index: int, key: Node) -> bool:
    """As on a graph, where no two queries have a place in their ranges in common."""
    lists = (node for node in reachable([key]) if node.do is Do.READ and node.type.is_int)
    is_listed = any(read.args[-1:] == (ranges.index(index),) for read in lists)
    return ranges.of[index].is_sparse and is_listed


def factors_of_score(
    ranges: Ranges, fold: Node, key: int
) -> tuple[list[Node], list[Node], list[Node]]:
    """Those of its term that are the query's, that are the key's, and that it does not fold."""
    term, divisors = fold.args[0], []
    if _is_call(term, "div") and not term.args[1].free & fold.bound:
        one = ranges.graph.node(Do.CONST, term.type, value=1.0)
        term, divisors = term.args[0], [ranges.call("div", one, term.args[1])]
    leaves = leaves_of(term)
    return (
        [leaf for leaf in leaves if leaf.free & fold.bound and not leaf.free & key],
        [leaf for leaf in leaves if leaf.free & fold.bound and leaf.free & key],
        [leaf for leaf in leaves if not leaf.free & fold.bound] + divisors,
    )


def _weighed(fold: Node) -> tuple[Node, Node, list[Node]] | None:
    """Of a term with `e * (1 / sum(e))` or `e / sum(e)` in it, where e = exp(s - amax(s)): that
    amax, that sum, and the other factors."""
    leaves, over = leaves_of(fold.args[0]), fold.args[1:]
    for share in (leaf for leaf in leaves if _is_call(leaf, "div") and _is_sum(leaf.args[1])):
        above, total = share.args
        power = total.args[0]
        if total.args[1:] != over or not _is_call(power, "exp"):
            continue
        if not _is_call(gap := power.args[0], "sub"):
            continue
        score, top = gap.args
        if top.do is not Do.FOLD or top.name != "amax" or top.args != (score, *over):
            continue
        others = [*leaves]
        others.remove(share)
        if above.do is Do.CONST and above.value == 1 and power in others:
            others.remove(power)
        elif above is not power:
            continue
        return (top, total, others) if others else None
    return None


def log_sum_of(ranges: Ranges, top: Node, total: Node) -> Node:
    """As the catalogue has it."""
    call, make, type = ranges.call, ranges.graph.node, top.type
    power, span = total.args
    zero, one = (make(Do.CONST, type, value=value) for value in (0.0, 1.0))
    is_top = call("eq", power.args[0], zero)
    others, tops = (
        make(Do.FOLD, type, term, span, name="sum")
        for term in (ranges.select(is_top, zero, power), make(Do.CONVERT, type, is_top))
    )
    finite = call("add", top, call("log1p", call("add", others, call("sub", tops, one))))
    return ranges.select(call("isinf", top), top, finite)


def _by_hand(ranges: Ranges, top: Node, total: Node, log_sum: Node) -> dict[Node, Node]:
    call, nan = ranges.call, ranges.graph.node(Do.CONST, top.type, value=math.nan)
    is_lost = call("and", call("isinf", log_sum), call("lt", *total.args[1].args))
    return {call("add", top, call("log", total)): ranges.select(is_lost, nan, log_sum)}


def _roles(ranges: Ranges, fold: Node, top: Node, sides: Sequence[Node]) -> Roles | None:
    q, k, v = sides
    columns = bits(fold.free & ~top.free)
    if columns[1:] or v.free & q.free & ~k.free:  # then tiles would share nothing
        return None
    spare = sorted(bits(top.free & ~k.free & ~v.free), key=lambda n: fold.args[1].free >> n & 1)
    query = spare.pop() if spare else None
    head, share = _divided(ranges, top.free, [k, v])
    if head is None and spare:
        head, share = spare[-1], ranges.graph.node(Do.CONST, I64, value=2**63 - 1)
    outer = bits(top.free & ~mask_of(n for n in (query, head) if n is not None))
    if len(outer) > MOST_OUTER:
        return None
    return Roles(columns[0] if columns else None, query, head, tuple(outer), share)


def _divided(ranges: Ranges, indices: int, sides: Sequence[Node]) -> tuple[int | None, Node]:
    """An index that they depend on only through its quotient, and the divisor."""
    zero = ranges.number(0)
    for node in reachable(sides):
        if _is_call(node, "div") and node.args[0].do is Do.NAMED and not node.args[1].varies:
            number = node.args[0].number
            rest = ranges.graph.replace(sides, {node: zero})
            is_alone = not any(each.free & node.free for each in rest)
            if indices & node.free and is_alone and ranges.of[number].first is zero:
                return number, node.args[1]
    return None, ranges.number(1)
