"""Sums of shares over indices. The gradient of a product must come out as products."""

from dataclasses import replace

from gen.dtypes import BF16, F16, I64, DType
from gen.grad.formula import Formula
from gen.grad.indices import Indices
from gen.grad.shares import Share, masked
from gen.graph import bits
from gen.ir import Do
from gen.passes.products import are_apart, held_in, leaves_of


def summed(indices: Indices, share: Share, over: int) -> Share:
    if not over:
        return share
    kept = [guard for guard in share.guards if not guard.free & over]
    inner = [guard for guard in share.guards if guard.free & over]
    share = replace(share, loops=share.loops & ~over)
    if factors := _guarded_product(indices, share.value, inner, over):
        return share.summed_to(_strong_product(indices, *factors, over), kept)
    term = share.value if share.is_zeroed else masked(share.value, inner)
    return share.summed_to(indices.fold("sum", term, over), kept)


def summed_along_row(share: Share) -> Share:
    term = share.whole
    total = term.of(term.graph.node(Do.REDUCE, term.type, term.node, name="sum"))
    return replace(share.summed_to(total), along_row=False)


def spread(indices: Indices, share: Share, loops: int, along_row: bool) -> Share:
    """The same sum, in equal terms for more indices."""
    value, more = share.value, loops & ~share.loops
    if more:
        value /= indices.fold("count", indices.number(1), more).to(value.type)
    if along_row and not share.along_row:
        value /= value.of(value.graph.node(Do.COUNT, I64)).to(value.type)
    return replace(share.having(value), loops=loops, along_row=along_row)


def as_factor(indices: Indices, fold: Formula, share: Share) -> Share:
    """The gradient of a sum. If that is a product, it is stored as the matrix units can take it."""
    term = fold.args[0]
    if not is_product(term, fold.node.bound) or not indices.can_store(share.whole, fold.free):
        return share
    held = {held_in(indices.dtypes, factor.node) for factor in term.args}
    dtype: DType = held.pop() if held in ({BF16}, {F16}) else term.type
    if not share.guards and dtype in (term.type, held_in(indices.dtypes, share.value.node)):
        return share
    return share.summed_to(indices.store(share.whole, dtype))


def is_product(term: Formula, folded: int) -> bool:
    return term.is_call("mul") and are_apart(term.args[0].free, term.args[1].free, folded)


def confined(share: Share, holds: Formula) -> Share:
    """With 0 for the terms that the op does not have. A product gets that in one of its factors."""
    value = share.value
    if value.is_call("mul") and holds.free & share.loops:
        for side, factor in enumerate(value.args):
            other = value.args[not side]
            is_plain = other.node.do is Do.READ or not other.free & holds.free
            if is_plain and not holds.free & ~factor.free and other.free & ~factor.free:
                return share.having(holds.pick(factor, 0) * other)
    return share.under(holds)


def is_confined_by_a_read(indices: Indices, value: Formula, index: int, exact: set[int]) -> bool:
    """Whether the index is in just one factor, a read that gives 0 outside its range. The `exact`
    tensors have no room to spare along their indices."""
    leaves = [leaf for leaf in leaves_of(value.node) if leaf.free >> index & 1]
    if len(leaves) != 1 or leaves[0].do is not Do.READ or indices[index].node not in leaves[0].args:
        return False
    return leaves[0].number in exact or not indices.table[index].bounds


def _guarded_product(
    indices: Indices, term: Formula, guards: list[Formula], over: int
) -> tuple[Formula, Formula] | None:
    """Its factors, if its one guard is that the first is not 0."""
    if len(guards) != 1 or not is_product(term, over):
        return None
    a, b = term.args
    fits = guards[0].is_call("ne") and guards[0].args == [a, a.like(0)]
    return (a, b) if fits and indices.can_store(term, over) else None


def _strong_product(indices: Indices, a: Formula, b: Formula, over: int) -> Formula:
    """One in which 0 times any b is 0. Only a line of b that is not finite goes term by term."""
    is_odd = indices.store(indices.fold("any", ~b.call("isfinite"), over & b.free))
    outer = bits(over)[0]
    first, end = indices.limits(outer)
    slow = indices.twin(outer, [first, is_odd.pick(end, first)])
    term = indices.substitute(a.equals(0).pick(0, a * b), {outer: indices[slow]})
    exact = indices.fold("sum", indices.fold("sum", term, over & ~(1 << outer)), 1 << slow)
    return is_odd.pick(exact, indices.fold("sum", a * b, over))
