"""The gradients of reducers, bare or with indices."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import and_

from gen.dtypes import I64
from gen.grad.formula import Formula
from gen.grad.indices import Indices
from gen.grad.reverse import Reverse
from gen.grad.shares import Share
from gen.grad.ties import repeatable
from gen.grad.totals import as_factor
from gen.ir import Do, Node


def back(reverse: Reverse, node: Node, share: Share) -> Iterator[tuple[Node, Share]]:
    total = reverse.values(node)
    x = total.args[0]
    if node.name == "sum" and node.do is Do.FOLD:
        share = as_factor(reverse.indices, total, share)
    elif node.name == "prod":
        share = share.having(share.value * _others(total, x))
    elif node.name != "sum":
        # Ties share it equally. The others are not taken, as in a branch.
        if same := x if node.do is Do.REDUCE else repeatable(reverse.indices, x):
            wins = same.equals(_fold(total, node.name, same)) | same.call("isnan")
            share = share.having(share.value / _fold(total, "sum", wins.to(x.type))).under(wins)
        else:
            share = share.under(_is_first(reverse.indices, total))
    along_row = share.along_row or node.do is Do.REDUCE
    yield node.args[0], replace(share, loops=share.loops | node.bound, along_row=along_row)


def _is_first(indices: Indices, best: Formula) -> Formula:
    """Whether this is the first of the greatest or least terms, by its place and not its value."""
    (term, *spans), name, tests = best.node.args, best.node.name, []
    for span in reversed(spans):
        place = best.graph.node(Do.FOLD, I64, term, span, name=f"arg{name[1:]}")
        tests.append(indices[span.number].equals(best.of(place)))
        term = best.graph.node(Do.FOLD, best.type, term, span, name=name)
    return reduce(and_, tests)


def _fold(like: Formula, name: str, term: Formula) -> Formula:
    """Over the same elements."""
    node = like.node
    return like.of(like.graph.node(node.do, term.type, term.node, *node.args[1:], name=name))


def _others(total: Formula, x: Formula) -> Formula:
    """The product of all terms but this one."""
    is_zero = x.equals(0)
    factor = is_zero.pick(1, x)
    has_all_zeros = _fold(total, "sum", is_zero.to(x.type)).equals(is_zero.to(x.type))
    return has_all_zeros.pick(_fold(total, "prod", factor) / factor, 0)
