"""The greatest term is the one that equals the maximum, so each step must give it the same bits."""

from gen.dtypes import Kind
from gen.grad.formula import Formula
from gen.grad.indices import Indices
from gen.grad.slopes import FLAT
from gen.graph import reachable
from gen.ir import Do, Node

_FOLDS = (Do.FOLD, Do.PREFIX, Do.RUNNING)


def repeatable(indices: Indices, term: Formula) -> Formula | None:
    """With its sums stored, since each step adds in its own order. None if they cannot be."""
    nodes = reachable([term.node], lambda node: not _regroups(node))
    sums = [term.of(node) for node in nodes if _regroups(node)]
    if not all(map(indices.can_store, sums)):
        return None
    stored = {each.node: indices.store(each).node for each in sums}
    return _fused(term.of(term.graph.replace([term.node], stored)[0]))


def _regroups(node: Node) -> bool:
    """Whether it is a fold or a scan of floats that adds or multiplies, or holds one."""
    if node.do not in _FOLDS or node.type.kind is not Kind.FLOAT:
        return False
    picks = node.name in ("amax", "amin")
    return not picks or any(map(_regroups, reachable(node.args, lambda n: n.do not in _FOLDS)))


def _is_smooth(node: Node) -> bool:
    is_maths = node.do in (Do.CALL, Do.SELECT, Do.CONVERT, Do.FOLD) and node.name not in FLAT
    return is_maths and node.type.kind is Kind.FLOAT


def _fused(term: Formula) -> Formula:
    """A loop may fuse a product with a sum, or not. This leaves it none to choose."""
    new: dict[Node, Node] = {}
    for node in filter(_is_smooth, reachable([term.node], _is_smooth)):
        value = term.of(term.graph.with_args(node, [new.get(arg, arg) for arg in node.args]))
        if value.is_call("add") or value.is_call("sub"):
            (a, b), is_sum = value.args, value.is_call("add")
            if b.is_call("mul"):
                value = (b.args[0] if is_sum else -b.args[0]).call("fma", b.args[1], a)
            elif a.is_call("mul"):
                value = a.args[0].call("fma", a.args[1], b if is_sum else -b)
        new[node] = value.node
    return term.of(new.get(term.node, term.node))
