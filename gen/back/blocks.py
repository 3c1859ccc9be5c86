"""Unrolls a packed factor over a block, which the cpu unpacks in vectors.

Integers that are no more than bits of memory become PACKED values. A costly float that depends on
a few of those bits comes from a table.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gen.back.counting import literal_of
from gen.back.fields import Bits, find_bits, trimmed
from gen.back.folds import fuse
from gen.back.part import cost_of
from gen.back.runs import RUN_NUMBER, Limits, Run, Span, unroll
from gen.back.values import Tag, Value, Values
from gen.dtypes import F32, I32, I64, DType, Kind
from gen.graph import Varies, reachable

PART = 32  # values that are unpacked together
ENTRY = -1  # in place of a span: the index of a table's entry
_MOST_LENGTH = 256
_LIMITS = Limits(gap=256, bytes=1024, values=8192)
_MOST_SPANS = 8
_TABLE_BITS, _LEAST_TABLE_COST, _MOST_TABLES = 5, 3, 4

_Support = frozenset[tuple[int, int]]  # the spans and bits that a value depends on


class Piece(NamedTuple):
    span: int
    bit: int  # from the span's first
    width: int
    place: int  # in the integer


class Integer(NamedTuple):
    """Its pieces, exclusive-or `flip`, plus `bias`."""

    pieces: tuple[Piece, ...]
    flip: int = 0
    bias: int = 0

    @property
    def most(self) -> int:
        """Before the bias."""
        return sum((1 << each.width) - 1 << each.place for each in self.pieces) | self.flip


class Table(NamedTuple):
    entry: Value
    width: int


@dataclass(frozen=True)
class Block:
    lanes: list[Value]
    spans: dict[int, Span]
    sizes: dict[int, list[Value]]  # the size and the stride of each axis of a span's tensor
    integers: dict[Value, Integer]  # what each PACKED is
    tables: list[Table]  # by the number of a LOOK_UP, whose one arg is its index
    assumes: Value
    dtypes: Sequence[DType]  # the form's table

    @property
    def roots(self) -> list[Value]:
        roots = [*self.lanes, self.assumes, *(table.entry for table in self.tables)]
        return roots + [v for n, span in self.spans.items() for v in (*span.first, *self.sizes[n])]


def find_block(make: Values, factor: Value, axis: Value, dtypes: Sequence[DType]) -> Block | None:
    """None unless it makes floats from neighbouring integers or bytes."""
    along = {axis}
    for value in reachable([factor]):
        along |= set() if along.isdisjoint(value.args) else {value}
    read = [dtypes[value.number] for value in along if value.do is Tag.READ]
    if factor.type is not F32 or not any(map(_packs, read)):
        return None
    for length in dict.fromkeys((_length(along), PART)):
        run = unroll(make, factor, axis, length, dtypes, (), _LIMITS)
        if block := run and _Packing(make, dtypes).block(trimmed(make, run, dtypes)):
            return block
    return None


def _packs(dtype: DType) -> bool:
    return dtype.size <= (4 if dtype.is_int else 1)


def _length(along: Iterable[Value]) -> int:
    """After which the places of the values in their bytes repeat."""
    length = PART
    for value in (value for value in along if value.do is Tag.CALL and value.type is I64):
        by = literal_of(value.args[-1]) or 0
        by = {"div": by, "rem": by, "bit_and": by + 1, "shr": 1 << by % 64}.get(value.name, 0)
        length = math.lcm(length, by) if by > 0 else length
    return length if length <= _MOST_LENGTH else PART


class _Packing:
    def __init__(self, make: Values, dtypes: Sequence[DType]) -> None:
        self._make, self._dtypes = make, dtypes
        self._integers: dict[Value, Integer] = {}
        self._tables: list[Table] = []

    def block(self, run: Run) -> Block | None:
        make, bits = self._make, find_bits(self._make, run, self._dtypes)
        new = {v: self._packed(v.type, its) for v, b in bits.items() if (its := _integer(b))}
        for value in reachable(run.lanes, lambda value: value not in new):
            if value.do is Tag.ELEMENT and value not in new:
                dtype, (span, place) = self._dtypes[value.number], value.args
                if dtype.kind is not Kind.FLOAT or dtype.size > 4:
                    return None
                width = 8 * dtype.size
                code = Integer((Piece(int(span.value), int(place.value) * width, width, 0),))
                new[value] = make.call(f"as_{dtype}", self._packed(I32, code))
        lanes = self._with_tables(make.replace(run.lanes, new))
        lanes = fuse(make, lanes, lambda value: bool(value.varies & Varies.ELEMENT))
        used = (self._integers[value] for value in reachable(lanes) if value.do is Tag.PACKED)
        spans = {n: run.spans[n] for n in sorted({p.span for its in used for p in its.pieces})}
        if not 0 < len(spans) <= _MOST_SPANS:
            return None
        sizes = {
            n: [v for d in range(len(span.first)) for v in make.size_and_stride(span.tensor, d)]
            for n, span in spans.items()
        }
        return Block(lanes, spans, sizes, self._integers, self._tables, run.assumes, self._dtypes)

    def _packed(self, type: DType, integer: Integer) -> Value:
        value = self._make.node(Tag.PACKED, type, name=repr(integer), varies=Varies.ELEMENT)
        self._integers[value] = integer
        return value

    def _with_tables(self, lanes: list[Value]) -> list[Value]:
        values, supports = reachable(lanes), dict[Value, _Support]()
        for value in values:
            if its := self._integers.get(value):
                found = frozenset((p.span, p.bit + n) for p in its.pieces for n in range(p.width))
            elif value.do is Tag.AXIS and value.number == RUN_NUMBER:
                continue
            elif all(arg in supports for arg in value.args):
                found = frozenset().union(*(supports[arg] for arg in value.args))
            else:
                continue
            if len(found) <= _TABLE_BITS:
                supports[value] = found
        last = {arg for value in values if value not in supports for arg in value.args}.union(lanes)
        floats = (v for v in values if v in last and v.type is F32 and supports.get(v))
        return self._make.replace(lanes, {v: self._looked_up(v, supports) for v in floats})

    def _looked_up(self, value: Value, supports: dict[Value, _Support]) -> Value:
        make, order = self._make, sorted(supports[value])
        inner = [each for each in reachable([value]) if supports[each]]
        if cost_of(each for each in inner if each.do is not Tag.PACKED) < _LEAST_TABLE_COST:
            return value
        leaves = {}
        for leaf in (each for each in inner if each.do is Tag.PACKED):
            its = self._integers[leaf]
            pieces = (p._replace(span=ENTRY, bit=order.index((p.span, p.bit))) for p in its.pieces)
            leaves[leaf] = self._packed(leaf.type, its._replace(pieces=_joined(pieces)))
        table = Table(make.replace([value], leaves)[0], len(order))
        if table not in self._tables:
            if len(self._tables) == _MOST_TABLES:
                return value
            self._tables.append(table)
        index = Integer(_joined(Piece(*at, 1, place) for place, at in enumerate(order)))
        return make.node(
            Tag.LOOK_UP, F32, self._packed(I32, index), number=self._tables.index(table)
        )


def _integer(bits: Bits) -> Integer | None:
    if bits.is_open or any(field.word.do is not Tag.WORD for field in bits.fields):
        return None
    pieces = (
        Piece(int(f.word.args[0].value), 32 * f.word.number + f.bit, f.width, f.place)
        for f in bits.fields
    )
    return Integer(_joined(pieces), bits.flip, bits.bias)


def _joined(pieces: Iterable[Piece]) -> tuple[Piece, ...]:
    """As far as each stays within four bytes."""
    joined: list[Piece] = []
    for each in pieces:
        last = joined[-1] if joined else each
        follows = each == Piece(
            last.span, last.bit + last.width, each.width, last.place + last.width
        )
        if follows and last.bit % 8 + last.width + each.width <= 32:
            joined[-1] = last._replace(width=last.width + each.width)
        else:
            joined.append(each)
    return tuple(joined)


class Reach(NamedTuple):
    """A finite value is a multiple of 2^low, and no greater in size than 2^high."""

    low: int
    high: int


_REACHES = {"as_f16": Reach(-24, 16), "as_f8e5m2": Reach(-16, 16), "as_f8e4m3": Reach(-9, 9)}
_TAME = Reach(-96, 64)


def tame_values(block: Block) -> set[Value]:
    """The floats that stay far from both ends of their range, unless they are 0 or not finite."""
    known: dict[Value, Reach] = {}
    for value in reachable(block.lanes):
        args = [known[arg] for arg in value.args if arg in known]
        name = value.name if value.do is Tag.CALL else ""
        if value.do in (Tag.CONVERT, Tag.CONVERT_ODD) and value.args[0].type.is_int:
            known[value] = Reach(0, 8 * value.args[0].type.size)
            if its := block.integers.get(value.args[0]):
                known[value] = Reach(0, (its.most + abs(its.bias)).bit_length())
        elif value.do is Tag.LITERAL and math.isfinite(value.value):
            exponent = math.frexp(value.value)[1]
            known[value] = Reach(exponent - 24, exponent)
        elif name in _REACHES:
            known[value] = _REACHES[name]
        elif name in ("mul", "fma", "add", "sub", "neg") and len(args) == len(value.args):
            if name in ("mul", "fma"):
                args[:2] = [Reach(args[0].low + args[1].low, args[0].high + args[1].high)]
            known[value] = Reach(min(a.low for a in args), max(a.high for a in args) + 1)
        if value.type is not F32:
            known.pop(value, None)
    return {v for v, reach in known.items() if _TAME.low <= reach.low and reach.high <= _TAME.high}
