"""Puts the gradient of an input together from the terms of its reads."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

from gen.grad.formula import Formula, number
from gen.grad.gathering import Gatherer, scattered
from gen.grad.indices import Indices
from gen.grad.marks import Values
from gen.grad.shares import Share, joined
from gen.grad.totals import is_product
from gen.grad.windows import Placed
from gen.ir import Do, Node, Write


class Assembled(NamedTuple):
    gathered: Write  # of every element
    strewn: list[Write]  # what is then added


def terms_of_read(values: Values, read: Node, shares: Iterable[Share]) -> list[Placed]:
    """Shares with the same indices go together, but a product stays one."""
    alike: dict[object, list[Share]] = {}
    for share in shares:
        is_apart = is_product(share.value, share.loops & ~read.free)
        alike.setdefault((share if is_apart else share.loops, share.along_row), []).append(share)
    return [Placed(read, tuple(values(read).args), joined(each)) for each in alike.values()]


def assembled(
    indices: Indices,
    output: int,
    reads: Sequence[Node],
    terms: Sequence[Placed],
    seeds: Sequence[int],
) -> Assembled:
    """`reads` are all those of the input, with a gradient or not."""
    axes, dtype = _axes(indices, [read for read in reads if read.args]), indices.dtypes[output]
    gatherer, sums, strewn = Gatherer(indices, axes, seeds), [], []
    for its in terms:
        its = replace(its, place=its.place or (indices.number(0),) * len(axes))  # of one element
        if term := gatherer.gathered(its, None if terms[1:] else dtype):
            sums.append(term)
        else:
            place, value = scattered(indices, its)
            strewn.append(Write(output, _nodes(place), value.node, "+="))
    total = reduce(add, sums) if sums else number(indices.graph, 0, dtype.compute)
    gathered = Write(output, _nodes(indices[n] for n in axes), total.node)
    if not (dtype.is_narrow and strewn and len(strewn) + len(sums) > 1):
        return Assembled(gathered, strewn)
    wide = indices.reserve(dtype.compute, axes)  # so that the sum is rounded once
    indices.writes += [replace(each, tensor=wide) for each in (gathered, *strewn)]
    return Assembled(replace(gathered, value=indices.read(wide).node), [])


def _axes(indices: Indices, reads: Sequence[Node]) -> list[int]:
    """An index for each axis of an input: the op's own, if one runs over all of it."""
    axes: list[int] = []
    for axis, subscripts in enumerate(zip(*(read.args for read in reads), strict=True)):
        alone = (each.number for each in subscripts if each.do is Do.NAMED)
        whole = [n for n in alone if not indices.table[n].bounds and n not in axes]
        axes.append(whole[0] if whole else indices.new("at", axes=[(reads[0].number, axis)]))
    return axes


def _nodes(formulas: Iterable[Formula]) -> tuple[Node, ...]:
    return tuple(each.node for each in formulas)
