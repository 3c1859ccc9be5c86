"""Finds the sites of a step that is no window, so that a device can read them by vectors.

The values of its parts stay as they are, and the cpu reads each as it is written. Reads share a
site if their subscripts differ only by constants.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from gen.back.part import Part
from gen.back.sites import Operands, Site, SiteAxis, Term, Terms, offsets_of
from gen.back.uniforms import Uniforms
from gen.back.values import Tag, Value, Values
from gen.graph import reachable
from gen.linear import Linear, part

_MOST_SITES = 16  # OKL_TUNED_SITES


@dataclass(frozen=True)
class Read:
    site: int
    subscripts: tuple[Value, ...]
    shifts: tuple[int, ...]  # from the site's subscripts
    axes: tuple[Value, ...]  # the size and the stride of each


@dataclass(frozen=True)
class Reads:
    terms: list[Term]
    sites: list[Site]
    found: dict[Value, Read]


def sizes_read(make: Values, roots: Iterable[Value], first_index: int) -> list[Value]:
    """What sites may need of the host, beyond what the reads do."""
    reads = _follow_an_index(reachable(roots), first_index)
    return [size for read in reads for size in _axes(make, read)[::2]]


def _follow_an_index(values: Iterable[Value], first_index: int) -> list[Value]:
    reads = dict.fromkeys(value for value in values if value.do is Tag.READ and not value.free)
    operands = Operands()
    return [read for read in reads if operands.of(read.args[-1]) >> first_index]


def _axes(make: Values, read: Value) -> tuple[Value, ...]:
    rank = len(offsets_of(read))
    return tuple(each for d in range(rank) for each in make.size_and_stride(read.number, d))


def find_reads(make: Values, uniforms: Uniforms, parts: Iterable[Part], first_index: int) -> Reads:
    """Of those that follow an index, and are in no loop."""
    linear, terms, operands = Linear(make, Tag.LITERAL, Tag.CALL), Terms(uniforms), Operands()
    numbers: dict[object, int] = {}
    sites: list[Site] = []
    found: dict[Value, Read] = {}
    values = (value for each in parts if not each.runs for value in each.last)
    for read in _follow_an_index(values, first_index):
        subscripts = tuple(offset.args[0] for offset in offsets_of(read))
        sums = [linear.expand(subscript) for subscript in subscripts]
        shifts = tuple(total.get((), 0) for total in sums)
        key = read.number, *(frozenset(part(total, bool).items()) for total in sums)
        if key not in numbers:
            if len(sites) == _MOST_SITES:
                continue
            numbers[key] = len(sites)
            axes = [
                SiteAxis(terms.minus(subscript, shift), operands.of(subscript), shift, shift)
                for subscript, shift in zip(subscripts, shifts, strict=True)
            ]
            sites.append(Site(read.number, axes))
        site = sites[numbers[key]]
        site.reads += 1
        for axis, shift in zip(site.axes, shifts, strict=True):
            axis.reach(shift)
        found[read] = Read(numbers[key], subscripts, shifts, _axes(make, read))
    return Reads(list(terms.table), sites, found)
