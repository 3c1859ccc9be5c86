"""The factors of a product by indices; include/opkiln/indices.h says what the runtime is told."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gen.back.blocks import Block, find_block
from gen.back.fields import trimmed
from gen.back.folds import fuse
from gen.back.lower import Lowering
from gen.back.pairs import find_pairs
from gen.back.part import cost_of
from gen.back.runs import Run, Span, run_length, unroll
from gen.back.sites import Site, SiteAxis, Term, Terms, offsets_of
from gen.back.uniforms import Uniforms
from gen.back.unpacking import Unpacking
from gen.back.values import Tag, Value
from gen.dtypes import I64
from gen.graph import Varies, mask_of, reachable
from gen.ir import Do
from gen.passes.work import Work

_MOST_SPANS = 16  # OKL_TUNED_SITES


@dataclass(frozen=True)
class Factor:
    value: Value  # before it is rounded to
    dtype: Value | None  # this, if it is
    run: Run | None
    lanes: list[Value]  # of that, as a device makes them
    first_site: int  # of its spans
    block: Block | None  # as the cpu unpacks it
    is_bare: bool  # it is a read, and its tensor is the one that is read
    pairs: Sequence[Value] = ()  # its lanes two at a time, where a device can make them so

    @property
    def axes(self) -> int:
        return _axes_of(self.value)

    @property
    def cost(self) -> int:
        return cost_of(v for v in reachable([self.value]) if v.varies & Varies.ELEMENT)

    @property
    def crooked(self) -> list[Value]:
        """If it is one read whose subscripts are not all linear, those."""
        is_bare = self.value.do is Tag.READ and not self.dtype
        subscripts = [offset.args[0] for offset in offsets_of(self.value)] if is_bare else []
        steps = (v for v in reachable(subscripts) if v.varies and v.do is not Tag.AXIS)
        return [] if all(v.name in ("add", "sub", "mul", "neg") for v in steps) else subscripts

    @property
    def spans(self) -> list[Span]:
        return self.run.spans if self.run else []


@dataclass(frozen=True)
class Factors:
    each: list[Factor]
    rank: int  # of the frame, with the folded axes
    depth_rank: int
    totals: list[Value]  # that a kernel works out first, and then keeps as uniforms
    tables: list[Value]
    sizes: dict[Span, list[Value]]  # the size and the stride of each axis of its tensor
    span_bytes: dict[Span, int]

    @property
    def roots(self) -> list[Value]:
        roots = [*self.totals, *self.tables, *(v for its in self.sizes.values() for v in its)]
        for factor in self.each:
            roots += [factor.value, *factor.lanes, *factor.pairs, *filter(None, [factor.dtype])]
            roots += factor.block.roots if factor.block else []
            roots += [factor.run.assumes] if factor.run else []
            roots += [subscript for span in factor.spans for subscript in span.first]
        return roots


@dataclass(frozen=True)
class Described:
    """What a planner is told of them."""

    factors: Factors
    terms: list[Term]
    sites: list[Site]
    reads: list[int]  # the site of each factor that is a bare read, or -1
    assumes: list[int]


def find_factors(work: Work, lowered: Lowering) -> Factors:
    assert work.product
    make, its = lowered.make, work.product
    values = [lowered.value(node) for node in its.factors]
    totals = (
        _totals(values, [*lowered.results.values(), *lowered.aim.values()]) if its.rides else []
    )
    axis, dtypes = make.node(Tag.AXIS, I64, number=its.rank - 1), lowered.dtypes
    held, tops, blocks = dtypes[its.first : its.first + len(values)], [], []
    for value, dtype in zip(values, held, strict=True):
        rounds = value.do is Tag.ROUND and dtypes[value.args[1].number] is dtype
        top = value.args[0] if rounds else value
        is_unpacked = not totals and value.do is not Tag.READ
        blocks.append(find_block(make, top, axis, dtypes) if is_unpacked else None)
        tops.append((top, value.args[1] if rounds else None))
    lengths = [run_length(v, axis, dtypes, d) for (v, _), d in zip(tops, held, strict=True)]
    lengths[1:] = [max(lengths[1:])] * (len(tops) - 1)
    unpacking, factors, sites = Unpacking(make, dtypes, totals), [], 0
    for node, (value, rounding), length, block in zip(
        its.factors, tops, lengths, blocks, strict=True
    ):
        factor = Factor(
            value, rounding, None, [], sites, block, node.do is Do.READ and bool(node.args)
        )
        run = unroll(make, value, axis, length, dtypes, totals)
        if run and sites + len(run.spans) <= _MOST_SPANS:
            run = trimmed(make, run, dtypes)
            lanes = fuse(make, unpacking.lanes(run), lambda v: bool(v.varies & Varies.ELEMENT))
            pairs = find_pairs(make, run, dtypes, rounding) if rounding else []
            factor = replace(factor, run=run, lanes=lanes, pairs=pairs)
        factors.append(factor)
        sites += len(factor.spans)
    spans = [span for factor in factors for span in factor.spans]
    sizes = {
        span: [v for d in range(len(span.first)) for v in make.size_and_stride(span.tensor, d)]
        for span in spans
    }
    room = {span: span.length * max(dtypes[span.tensor].size, 4) for span in spans}
    return Factors(factors, its.rank, its.depth_rank, totals, unpacking.tables, sizes, room)


def describe(factors: Factors, uniforms: Uniforms) -> Described:
    on_host = {value: n for value, n in uniforms.words.items() if value not in factors.totals}
    terms, sites, reads = Terms(replace(uniforms, words=on_host)), [], []

    def site(tensor: int, subscripts: Sequence[Value], axis: int = 0, length: int = 1) -> Site:
        lasts = (length - 1 if d == axis else 0 for d, _ in enumerate(subscripts))
        axes = (
            SiteAxis(terms.of(s), _axes_of(s), 0, n) for s, n in zip(subscripts, lasts, strict=True)
        )
        return Site(tensor, list(axes), 1)

    for span in (span for factor in factors.each for span in factor.spans):
        sites.append(site(span.tensor, span.first, span.axis, span.length))
    for factor in factors.each:
        reads.append(len(sites) if factor.is_bare else -1)
        if factor.is_bare:
            offsets = offsets_of(factor.value)
            sites.append(site(factor.value.number, [offset.args[0] for offset in offsets]))
    assumes = [terms.of(factor.run.assumes) if factor.run else 0 for factor in factors.each]
    return Described(factors, list(terms.table), sites, reads, assumes)


def _axes_of(value: Value) -> int:
    return mask_of(each.number for each in reachable([value]) if each.do is Tag.AXIS)


def _totals(factors: Sequence[Value], results: Sequence[Value]) -> list[Value]:
    """The last of the values that come from folds, and are the same for every element. Such reads
    of the epilogue go with them, so that it need not wait for memory."""
    roots, in_factors = [*factors, *results], set(reachable(factors))
    values = reachable(roots)
    folded: set[Value] = set()
    for value in values:
        is_late = value.do is Tag.READ and not value.free and value not in in_factors
        if value.do is Tag.FOLDED or is_late or not folded.isdisjoint(value.args):
            folded |= set() if value.varies & Varies.ELEMENT else {value}
    used = {arg for v in values if v.varies & Varies.ELEMENT for arg in v.args}.union(roots)
    return [value for value in values if value in folded and value in used]
