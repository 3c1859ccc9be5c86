"""Rewrites a run so that a device takes few instructions to unpack it.

A small integer becomes a float without a conversion: its bits are masked into the fraction of a
power of two, which is then subtracted. A costly float that depends on at most five bits comes
from a table, of which each thread of a warp holds one entry.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from gen.back.fields import Bits, Field, find_bits
from gen.back.part import cost_of
from gen.back.runs import Run
from gen.back.values import Tag, Value, Values
from gen.dtypes import F32, I32, U32, DType
from gen.graph import reachable

_FRACTION, _BIAS, _EACH_BYTE = 23, 127, 0x01010101
_TABLE_BITS, _LEAST_TABLE_COST, _MOST_TABLES = 5, 4, 4

_Support = frozenset[tuple[Value, int]]  # the words and bits that a value depends on


class Unpacking:
    """`tables` has the entry of each, in terms of ENTRY. The factors of a step share them."""

    def __init__(self, make: Values, dtypes: Sequence[DType], known: Collection[Value]) -> None:
        self._make, self._dtypes, self._known = make, dtypes, known
        self.tables: list[Value] = []

    def lanes(self, run: Run) -> list[Value]:
        bits = find_bits(self._make, run, self._dtypes)
        values = reachable(run.lanes, lambda value: value not in bits and value not in self._known)
        supports: dict[Value, _Support] = {}
        for value in values:
            if (support := self._support(value, bits, supports)) is not None:
                supports[value] = support
        outermost = {arg for value in values if value not in supports for arg in value.args}
        new = {}
        for value in (value for value in values if value.type is F32):
            is_last = supports.get(value) and (value in outermost or value in run.lanes)
            if is_last and (entry := self._looked_up(value, supports[value], bits)):
                new[value] = entry
            elif value.do in (Tag.CONVERT, Tag.CONVERT_ODD) and value.args[0] in bits:
                new[value] = self._float(bits[value.args[0]]) or value
            elif value.name in ("as_f16", "as_bf16") and (its := bits.get(value.args[0])):
                new[value] = self._widened(value, its)
        return self._make.replace(run.lanes, new)

    def _support(
        self, value: Value, bits: dict[Value, Bits], supports: dict[Value, _Support]
    ) -> _Support | None:
        if its := bits.get(value):
            if its.is_open:
                return None
            found = frozenset((f.word, f.bit + n) for f in its.fields for n in range(f.width))
        elif not value.varies or value.do is Tag.MEMORY:
            return frozenset()
        elif value.do in (Tag.AXIS, Tag.ELEMENT) or any(a not in supports for a in value.args):
            return None
        else:
            found = frozenset().union(*(supports[arg] for arg in value.args))
        return found if len(found) <= _TABLE_BITS and value not in self._known else None

    def _looked_up(self, value: Value, support: _Support, bits: dict[Value, Bits]) -> Value | None:
        make, order = self._make, sorted(support, key=lambda each: (each[0].serial, each[1]))
        inner = [v for v in reachable([value], lambda v: v not in bits) if v.varies]
        if cost_of(each for each in inner if each not in bits) < _LEAST_TABLE_COST:
            return None
        leaves = {v: self._from_entry(bits[v], order, v.type) for v in inner if v in bits}
        (entry,) = make.replace([value], leaves)
        if entry not in self.tables:
            if len(self.tables) == _MOST_TABLES:
                return None
            self.tables.append(entry)
        number = self.tables.index(entry)
        table = make.node(Tag.TABLE, F32, number=number)
        return make.node(Tag.LOOK_UP, F32, table, self._index(order), number=number)

    def _from_entry(self, bits: Bits, order: list[tuple[Value, int]], type: DType) -> Value:
        make, entry = self._make, self._make.node(Tag.ENTRY, U32)
        entry = entry if type is U32 else make.node(Tag.CONVERT, type, entry)
        whole = make.literal(type, bits.flip)
        for field in bits.fields:
            low = make.call("shr", entry, make.literal(type, order.index((field.word, field.bit))))
            low = make.call("bit_and", low, make.literal(type, (1 << field.width) - 1))
            whole = make.call(
                "bit_xor", whole, make.call("shl", low, make.literal(type, field.place))
            )
        return make.call("add", whole, make.literal(type, bits.bias)) if bits.bias else whole

    def _index(self, order: list[tuple[Value, int]]) -> Value:
        """Its bits above those do not matter."""
        masks: dict[Value, int] = {}
        for place, (word, bit) in enumerate(order):
            moved = self._moved(word, bit - place)
            masks[moved] = masks.get(moved, 0) | 1 << place
        index = next(iter(masks)) if len(masks) == 1 else self._merged(masks, 0)
        return self._make.node(Tag.CONVERT, I32, index)

    def _float(self, bits: Bits) -> Value | None:
        make = self._make
        if bits.is_open or bits.top > 16 or abs(bits.bias) > 1 << 20:
            return None
        bits = self._in_one_word(bits)
        if converted := self._converted(bits):
            return converted
        # Most fields can stay where they are, and the rest share a shift.
        widest = max(bits.fields, key=lambda field: field.width)
        starts = (widest.bit - widest.place - right for right in (0, 16, 8))
        base = next((at for at in starts if 0 <= at <= _FRACTION - bits.top), 0)
        masks: dict[Value, int] = {}
        for field in bits.fields:
            moved = self._moved(field.word, field.bit - field.place - base)
            masks[moved] = masks.get(moved, 0) | (1 << field.width) - 1 << field.place + base
        power = _FRACTION - base
        merged = self._merged(masks, _BIAS + power << _FRACTION | bits.flip << base)
        large = make.node(Tag.AS_FLOAT, F32, merged)
        return make.call("sub", large, make.literal(F32, (1 << power) - bits.bias))

    def _converted(self, bits: Bits) -> Value | None:
        """A device's converter is slow but otherwise idle, so it takes a word's top two bytes."""
        field, *others = bits.fields
        byte, bit = divmod(field.bit, 8)
        is_plain = not (others or bits.flip or bits.bias or field.place)
        if not is_plain or byte < 2 or field.width > min(8 - bit, 7):
            return None
        masked = self._merged({self._moved(field.word, bit): _EACH_BYTE * bits.mask}, 0)
        return self._make.node(Tag.BYTE, F32, masked, self._make.literal(I32, byte))

    def _widened(self, value: Value, bits: Bits) -> Value:
        """A float of 16 bits needs no mask."""
        field = bits.fields[0]
        if bits.flip or bits.bias or field.place or field.width < 16:
            return value
        word = self._make.node(Tag.CONVERT, I32, self._moved(field.word, field.bit))
        return self._make.with_args(value, [word])

    def _in_one_word(self, bits: Bits) -> Bits:
        """Fields from the same byte of several words are put together for four bytes at once."""
        bytes_ = {n // 8 for each in bits.fields for n in (each.bit, each.bit + each.width - 1)}
        if len(bits.fields) == 1 or len(bytes_) > 1 or bits.top > 8:
            return bits
        masks: dict[Value, int] = {}
        for field in bits.fields:
            moved = self._moved(field.word, field.bit % 8 - field.place)
            masks[moved] = masks.get(moved, 0) | _EACH_BYTE * (
                (1 << field.width) - 1 << field.place
            )
        return replace(bits, fields=(Field(self._merged(masks, 0), 8 * min(bytes_), bits.top, 0),))

    def _moved(self, word: Value, right: int) -> Value:
        by = self._make.literal(U32, abs(right))
        return self._make.call("shr" if right > 0 else "shl", word, by) if right else word

    def _merged(self, masks: dict[Value, int], start: int) -> Value:
        make = self._make
        merged = make.literal(U32, start)
        for word, mask in masks.items():
            merged = make.node(Tag.MERGE, U32, word, make.literal(U32, mask), merged)
        return merged
