"""Unrolls a packed factor over a block, which the cpu unpacks in vectors.

Integers that are no more than bits of memory become PACKED values. A costly float that depends on
a few of those bits comes from a table.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gen.back.counting import literal_of
from gen.back.fields import find_bits, trimmed
from gen.back.folds import fuse
from gen.back.part import cost_of
from gen.back.pieces import ENTRY, Integer, Piece, integer_of, joined
from gen.back.runs import RUN_NUMBER, Limits, Run, Span, unroll
from gen.back.scales import Lanes, is_short, split_scale
from gen.back.values import Tag, Value, Values
from gen.dtypes import F32, I32, I64, DType, Kind
from gen.graph import Varies, reachable

PART = 32  # values that are unpacked together
_MOST_LENGTH = 256
_LIMITS = Limits(gap=256, bytes=1024, values=8192)
_MOST_SPANS, _MOST_STEP = 8, 1 << 20
_TABLE_BITS, _CODE_BITS, _LEAST_TABLE_COST, _MOST_TABLES = 5, 4, 3, 4

_Support = frozenset[tuple[int, int]]  # the spans and bits that a value depends on


class Table(NamedTuple):
    entry: Value
    width: int


class Coded(NamedTuple):
    """A part that is a short float times entries of the first table."""

    codes: Lanes
    scale: Value


@dataclass(frozen=True)
class Block:
    lanes: list[Value]
    spans: dict[int, Span]
    sizes: dict[int, list[Value]]  # the size and the stride of each axis of a span's tensor
    even: list[int]  # the spans that step evenly from block to block
    integers: dict[Value, Integer]  # what each PACKED is
    tables: list[Table]  # by the number of a LOOK_UP, whose one arg is its index
    coded: list[Coded]  # all of its parts, or none
    assumes: Value
    dtypes: Sequence[DType]  # the form's table

    @property
    def parts(self) -> list[list[Value]]:
        return _parts(self.lanes)

    @property
    def roots(self) -> list[Value]:
        roots = [*self.lanes, self.assumes, *(table.entry for table in self.tables)]
        return roots + [v for n, span in self.spans.items() for v in (*span.first, *self.sizes[n])]


def find_block(make: Values, factor: Value, axis: Value, dtypes: Sequence[DType]) -> Block | None:
    """None unless it makes 32-bit values from neighbouring integers or bytes."""
    along = {axis}
    for value in reachable([factor]):
        along |= set() if along.isdisjoint(value.args) else {value}
    read = [dtypes[value.number] for value in along if value.do is Tag.READ]
    if factor.type not in (F32, I32) or not any(map(_packs, read)):
        return None
    for length in dict.fromkeys((_length(along), PART)):
        run = unroll(make, factor, axis, length, dtypes, (), _LIMITS)
        if block := run and _Packing(make, dtypes).block(trimmed(make, run, dtypes)):
            return block
    return None


def _parts(lanes: list[Value]) -> list[list[Value]]:
    return [lanes[first : first + PART] for first in range(0, len(lanes), PART)]


def _steps_evenly(run: Run, subscript: Value) -> bool:
    for factors, weight in run.counting.linear.expand(subscript).items():
        is_plain = len(factors) == 1 and _is_block_number(factors[0]) and abs(weight) <= _MOST_STEP
        if not is_plain and any(map(_is_block_number, reachable(factors))):
            return False
    return True


def _is_block_number(value: Value) -> bool:
    return value.do is Tag.AXIS and value.number == RUN_NUMBER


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
        self._supports: dict[Value, _Support] = {}

    def block(self, run: Run) -> Block | None:
        make, bits = self._make, find_bits(self._make, run, self._dtypes)
        new = {v: self._packed(v.type, its) for v, b in bits.items() if (its := integer_of(b))}
        for value in reachable(run.lanes, lambda value: value not in new):
            if value.do is Tag.ELEMENT and value not in new:
                dtype, (span, place) = self._dtypes[value.number], value.args
                if dtype.kind is not Kind.FLOAT or dtype.size > 4:
                    return None
                width = 8 * dtype.size
                code = Integer((Piece(int(span.value), int(place.value) * width, width, 0),))
                new[value] = make.call(f"as_{dtype}", self._packed(I32, code))
        lanes = make.replace(run.lanes, new)
        self._find_supports(lanes)
        coded = self._coded(lanes)
        lanes = self._with_tables(lanes)
        lanes = fuse(make, lanes, lambda value: bool(value.varies & Varies.ELEMENT))
        used = (self._integers[value] for value in reachable(lanes) if value.do is Tag.PACKED)
        spans = {n: run.spans[n] for n in sorted({p.span for its in used for p in its.pieces})}
        if not 0 < len(spans) <= _MOST_SPANS:
            return None
        sizes = {
            n: [v for d in range(len(span.first)) for v in make.size_and_stride(span.tensor, d)]
            for n, span in spans.items()
        }
        even = [n for n, span in spans.items() if all(_steps_evenly(run, s) for s in span.first)]
        tables, dtypes = self._tables, self._dtypes
        return Block(lanes, spans, sizes, even, self._integers, tables, coded, run.assumes, dtypes)

    def _packed(self, type: DType, integer: Integer) -> Value:
        value = self._make.node(Tag.PACKED, type, name=repr(integer), varies=Varies.ELEMENT)
        self._integers[value] = integer
        return value

    def _find_supports(self, lanes: list[Value]) -> None:
        supports = self._supports
        for value in reachable(lanes):
            if its := self._integers.get(value):
                found = frozenset((p.span, p.bit + n) for p in its.pieces for n in range(p.width))
            elif _is_block_number(value):
                continue
            elif all(arg in supports for arg in value.args):
                found = frozenset().union(*(supports[arg] for arg in value.args))
            else:
                continue
            if len(found) <= _TABLE_BITS:
                supports[value] = found

    def _coded(self, lanes: list[Value]) -> list[Coded]:
        found, tables = [], set()
        for split in map(split_scale, _parts(lanes)):
            if not split or len(set(split[0])) > 1 or not is_short(split[0][0], self._integers):
                return []
            if not all(0 < len(self._supports.get(lane, ())) <= _CODE_BITS for lane in split[1]):
                return []
            each = [self._tabled(lane) for lane in split[1]]
            tables |= {table for table, _ in each}
            found.append(Coded([index for _, index in each], split[0][0]))
        if len(tables) > 1 or any(v.do is Tag.AXIS for t in tables for v in reachable([t.entry])):
            return []
        self._tables += tables
        return found

    def _with_tables(self, lanes: list[Value]) -> list[Value]:
        values, supports = reachable(lanes), self._supports
        last = {arg for value in values if value not in supports for arg in value.args}.union(lanes)
        floats = (v for v in values if v in last and v.type is F32 and supports.get(v))
        return self._make.replace(lanes, {value: self._looked_up(value) for value in floats})

    def _looked_up(self, value: Value) -> Value:
        inner = (v for v in reachable([value]) if self._supports[v] and v.do is not Tag.PACKED)
        if cost_of(inner) < _LEAST_TABLE_COST:
            return value
        table, index = self._tabled(value)
        if table not in self._tables:
            if len(self._tables) == _MOST_TABLES:
                return value
            self._tables.append(table)
        return self._make.node(Tag.LOOK_UP, F32, index, number=self._tables.index(table))

    def _tabled(self, value: Value) -> tuple[Table, Value]:
        """A table that has it, and its index in that."""
        order, leaves = sorted(self._supports[value]), {}
        for leaf in (each for each in reachable([value]) if each.do is Tag.PACKED):
            its = self._integers[leaf]
            pieces = (p._replace(span=ENTRY, bit=order.index((p.span, p.bit))) for p in its.pieces)
            leaves[leaf] = self._packed(leaf.type, its._replace(pieces=joined(pieces)))
        index = Integer(joined(Piece(*at, 1, place) for place, at in enumerate(order)))
        return Table(self._make.replace([value], leaves)[0], len(order)), self._packed(I32, index)
