"""Unrolls a factor over a run: neighbouring elements of its last folded index.

What they read lies in a few spans, each a stretch of one axis of a tensor. A kernel fetches those
ahead of time, with the widest loads that it can, and then makes the run's values from them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from gen import limits
from gen.back.counting import Counting
from gen.back.sites import offsets_of
from gen.back.values import Tag, Value, Values
from gen.dtypes import I32, I64, DType
from gen.graph import Varies, reachable
from gen.linear import part

RUN_NUMBER = limits.RANK  # in place of an axis; OKL_RUN_NUMBER
_PACKED_RUN = 32  # OKL_PACKED_RUN
_MOST_RANK = 8  # of a span's tensor

_Alike = dict[tuple[int, tuple[Value, ...]], dict[Value, tuple[int, ...]]]


@dataclass(frozen=True)
class Limits:
    gap: int = 16  # in bytes, within a span
    bytes: int = 128  # of a span
    values: int = 2048  # of a run, which bounds the time to compile it

    def is_near(self, first: int, last: int, next: int, size: int) -> bool:
        return (next - last - 1) * size < self.gap and (next - first) * size < self.bytes


ON_DEVICE = Limits()


@dataclass(frozen=True)
class Span:
    tensor: int
    first: tuple[Value, ...]  # the subscripts of its first element
    axis: int
    length: int


@dataclass(frozen=True)
class Run:
    lanes: list[Value]  # in which an ELEMENT stands for each read of a span
    spans: list[Span]
    assumes: Value  # of the host's, without which it is wrong
    counting: Counting


def run_length(factor: Value, axis: Value, dtypes: Sequence[DType], held: DType) -> int:
    """A block's worth if it divides the index, and else 16 bytes' worth or more."""
    along = {axis}
    for value in reachable([factor]):
        along |= set() if along.isdisjoint(value.args) else {value}
    counts = (value for value in along if value.do is Tag.CALL and value.type is I64)
    if any(value.name.startswith(("div", "rem", "shr", "bit_and")) for value in counts):
        return _PACKED_RUN
    sizes = [dtypes[value.number].size for value in along if value.do is Tag.READ]
    return 16 if 1 in (held.size, *sizes) else 8


def unroll(
    make: Values,
    factor: Value,
    axis: Value,
    length: int,
    dtypes: Sequence[DType],
    known: Collection[Value],
    most: Limits = ON_DEVICE,
) -> Run | None:
    """None if it has loops or is too large. The kernel has the `known` values already."""
    values = reachable([factor], lambda value: value not in known)
    inner = {value for value in values if value.varies & Varies.ELEMENT}
    if len(inner) > ON_DEVICE.values // 4 or any(v.do in (Tag.FOLD, Tag.LOOP) for v in values):
        return None
    number = make.node(Tag.AXIS, I64, number=RUN_NUMBER)
    counting, start = Counting(make, number, length), make.literal(I64, length)
    lanes = []
    for lane in range(length):
        index = make.call("add", make.call("mul", start, number), make.literal(I64, lane))
        done = {axis: index}
        for value in (value for value in values if value in inner and value is not axis):
            args = [done.get(arg, arg) for arg in value.args]
            done[value] = counting.simplify(make.with_args(value, args))
        lanes.append(done.get(factor, factor))
    spans: list[Span] = []
    lanes = make.replace(lanes, _take_spans(make, counting, lanes, dtypes, known, spans, most))
    if len(reachable(lanes, lambda value: value not in known)) > most.values:
        return None
    assumes = reduce(partial(make.call, "and"), counting.assumed, make.literal(I32, 1))
    return Run(lanes, spans, assumes, counting)


def _take_spans(
    make: Values,
    counting: Counting,
    lanes: Sequence[Value],
    dtypes: Sequence[DType],
    known: Collection[Value],
    spans: list[Span],
    most: Limits,
) -> dict[Value, Value]:
    """Adds to `spans`, and gives the ELEMENT for each read in them."""
    elements = {}
    for (tensor, bases), reads in _alike(counting, lanes, known).items():
        size, rank = dtypes[tensor].size, len(bases)
        axis = max(range(rank), key=lambda d: (len({at[d] for at in reads.values()}), d))
        last: tuple[int, ...] = ()
        first = last
        for read, at in sorted(reads.items(), key=lambda r: (_less(r[1], axis), r[1][axis])):
            goes_on = last and _less(at, axis) == _less(last, axis)
            if not goes_on or not most.is_near(first[axis], last[axis], at[axis], size):
                first = at
                subscripts = (_plus(counting, base, n) for base, n in zip(bases, at, strict=True))
                spans.append(Span(tensor, tuple(subscripts), axis, 1))
            last, place = at, at[axis] - first[axis]
            spans[-1] = Span(tensor, spans[-1].first, axis, place + 1)
            where = make.literal(I32, len(spans) - 1), make.literal(I32, place)
            elements[read] = make.node(Tag.ELEMENT, read.type, *where, number=tensor)
    return elements


def _alike(counting: Counting, lanes: Sequence[Value], known: Collection[Value]) -> _Alike:
    """The reads whose places need no term's data, by what their subscripts have but constants."""
    groups: _Alike = {}
    moving: set[Value] = set()
    loaded: set[Value] = set()  # from places that move with the run
    for value in reachable(lanes, lambda value: value not in known):
        if (value.do is Tag.AXIS and value.number == RUN_NUMBER) or moving & {*value.args}:
            moving.add(value)
        is_late = not loaded.isdisjoint(value.args)
        if is_late or (value.do is Tag.READ and value in moving):
            loaded.add(value)
        offsets = offsets_of(value) if value.do is Tag.READ and value not in known else []
        if not is_late and 0 < len(offsets) <= _MOST_RANK:
            sums = [counting.linear.expand(offset.args[0]) for offset in offsets]
            bases = tuple(counting.linear.node(part(total, bool)) for total in sums)
            shifts = tuple(total.get((), 0) for total in sums)
            groups.setdefault((value.number, bases), {})[value] = shifts
    return groups


def _less(at: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return at[:axis] + at[axis + 1 :]


def _plus(counting: Counting, base: Value, constant: int) -> Value:
    total = counting.linear.expand(base)
    return counting.linear.node(total | {(): constant} if constant else total)
