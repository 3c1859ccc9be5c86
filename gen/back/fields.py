"""Follows the integers of a run back to the bits of its spans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gen.back.counting import literal_of
from gen.back.runs import Run
from gen.back.values import Tag, Value, Values
from gen.dtypes import U32, DType, Kind
from gen.graph import reachable

_MOST_SKIPPED = 7  # bits, by a WORD's shift that is known only at run time


class Field(NamedTuple):
    word: Value  # a WORD
    bit: int
    width: int
    place: int  # in the integer


@dataclass(frozen=True)
class Bits:
    """An integer that is its fields, exclusive-or `flip`, plus `bias`."""

    fields: tuple[Field, ...]  # by their places
    flip: int = 0
    bias: int = 0
    is_open: bool = False  # it has more bits above those, of which nothing is known

    @property
    def mask(self) -> int:
        return sum((1 << each.width) - 1 << each.place for each in self.fields) | self.flip

    @property
    def top(self) -> int:
        return self.mask.bit_length()

    def masked(self, mask: int) -> "Bits | None":
        plain, top = self, mask.bit_length()
        if self.bias:  # the low bits of a signed number are still known
            sign = -self.bias
            if sign <= 0 or sign & sign - 1 or max(top, self.top) > sign.bit_length():
                return None
            plain = Bits(self.fields, self.flip ^ sign)
        if mask < 0 or (self.is_open and top > self.top):
            return None
        kept = [
            Field(each.word, each.bit + n, 1, each.place + n)
            for each in plain.fields
            for n in range(each.width)
            if mask >> each.place + n & 1
        ]
        return Bits(_joined(kept), plain.flip & mask)

    def shifted(self, left: int) -> "Bits | None":
        if left >= 0:
            fields = tuple(each._replace(place=each.place + left) for each in self.fields)
            return Bits(fields, self.flip << left, self.bias << left, self.is_open)
        high = Bits(self.fields).masked((1 << self.top) - 1 >> -left << -left)
        if not high or self.bias % (1 << -left):
            return None
        fields = tuple(each._replace(place=each.place + left) for each in high.fields)
        return Bits(fields, self.flip >> -left, self.bias >> -left, self.is_open)

    def within(self, dtype: DType) -> "Bits | None":
        """After it has wrapped."""
        size = 8 * dtype.size
        sign = (dtype.kind is Kind.SINT) << size - 1
        if -sign <= self.bias and self.bias + self.mask < (1 << size) - sign:
            return self
        low = self.masked((1 << size) - 1)
        return low and Bits(low.fields, low.flip ^ sign, -sign)


def _joined(fields: Sequence[Field]) -> tuple[Field, ...]:
    joined: list[Field] = []
    for each in sorted(fields, key=lambda field: field.place):
        last = joined[-1] if joined else None
        if last and each == Field(
            last.word, last.bit + last.width, each.width, last.place + last.width
        ):
            joined[-1] = last._replace(width=last.width + each.width)
        else:
            joined.append(each)
    return tuple(joined)


def find_bits(make: Values, run: Run, dtypes: Sequence[DType]) -> dict[Value, Bits]:
    """Of those of its values that are no more than that. `dtypes` is the form's table."""
    found: dict[Value, Bits] = {}
    for value in (value for value in reachable(run.lanes) if value.type.is_int):
        bits = None
        if value.do is Tag.ELEMENT:
            bits = _element(make, value, dtypes[value.number])
        elif value.do is Tag.WRAP and (bits := found.get(value.args[0])):
            bits = bits.within(dtypes[value.args[1].number])
        elif value.do is Tag.CONVERT:
            bits = found.get(value.args[0])
        elif value.do is Tag.CALL and len(value.args) == 2:
            bits = _call(make, run, value, found)
        elif literal_of(value) == 0:
            bits = Bits(())
        if bits and (bits := bits.within(value.type)):
            found[value] = bits
    return {value: bits for value, bits in found.items() if bits.fields}


def trimmed(make: Values, run: Run, dtypes: Sequence[DType]) -> Run:
    """Less the elements at the ends of spans that are read and then masked off. The last field of
    a row is often taken from two bytes, of which the second is not there."""
    bits, lengths = find_bits(make, run, dtypes), [1] * len(run.spans)
    for value in reachable(run.lanes, lambda value: value not in bits):
        places = [(value.args[0], int(value.args[1].value))] if value.do is Tag.ELEMENT else []
        for field in bits[value].fields if value in bits else ():
            word = field.word
            size = dtypes[run.spans[int(word.args[0].value)].tensor].size
            skipped = _MOST_SKIPPED if word.args[1:] else 0
            last = 32 * word.number + skipped + field.bit + field.width - 1
            places.append((word.args[0], last // (8 * size)))
        for span, place in places:
            lengths[int(span.value)] = max(lengths[int(span.value)], place + 1)
    elements = (value for value in reachable(run.lanes) if value.do is Tag.ELEMENT)
    unused = (each for each in elements if each.args[1].value >= lengths[int(each.args[0].value)])
    lanes = make.replace(run.lanes, {each: make.literal(each.type, 0) for each in unused})
    spans = [replace(s, length=min(n, s.length)) for s, n in zip(run.spans, lengths, strict=True)]
    return replace(run, lanes=lanes, spans=spans)


def _element(make: Values, value: Value, dtype: DType) -> Bits | None:
    if not dtype.is_int or dtype.size > 4:
        return None
    span, place = value.args
    word, byte = divmod(int(place.value) * dtype.size, 4)
    field = Field(make.node(Tag.WORD, U32, span, number=word), 8 * byte, 8 * dtype.size, 0)
    return Bits((field,)).within(dtype)


def _call(make: Values, run: Run, value: Value, found: dict[Value, Bits]) -> Bits | None:
    name, (first, second) = value.name, value.args
    if name in ("add", "mul", "bit_and", "bit_or", "bit_xor") and first.do is Tag.LITERAL:
        first, second = second, first
    if not (bits := found.get(first)):
        return None
    if (number := literal_of(second)) is not None:
        return _with_number(name, bits, number, 8 * value.type.size)
    if name == "shr" and (most := run.counting.greatest(second)) is not None:
        low = bits.masked((1 << bits.top) - 1)
        if (
            not low
            or bits.is_open
            or low.flip
            or len(low.fields) != 1
            or low.fields[0].place
            or most > min(low.top - 1, _MOST_SKIPPED)
        ):
            return None
        (field,) = low.fields
        if len(field.word.args) > 1:
            return None
        by = second if second.type is U32 else make.node(Tag.CONVERT, U32, second)
        word = make.node(Tag.WORD, U32, *field.word.args, by, number=field.word.number)
        return Bits((Field(word, field.bit, field.width - most, 0),), is_open=True)
    other = found.get(second)
    if not other or bits.is_open or other.is_open or bits.mask & other.mask:
        return None
    if name == "add" or (name in ("bit_or", "bit_xor") and not bits.bias and not other.bias):
        fields = _joined(bits.fields + other.fields)
        return Bits(fields, bits.flip | other.flip, bits.bias + other.bias)
    return None


def _with_number(name: str, bits: Bits, number: int, size: int) -> Bits | None:
    power = number.bit_length() - 1 if number > 0 and not number & number - 1 else None
    is_plain = not bits.bias and not bits.is_open
    if name == "bit_and":
        return bits.masked(number)
    if name in ("shl", "shr") and 0 <= number < size:
        return bits.shifted(number if name == "shl" else -number)
    if name == "mul" and power is not None:
        return bits.shifted(power)
    if name in ("div", "rem") and power is not None and is_plain:
        return bits.shifted(-power) if name == "div" else bits.masked(number - 1)
    if name in ("add", "sub") and not bits.is_open:
        return replace(bits, bias=bits.bias + (number if name == "add" else -number))
    if name == "bit_xor" or (name == "bit_or" and not number & bits.mask):
        return replace(bits, flip=bits.flip ^ number) if is_plain and number >= 0 else None
    return None
