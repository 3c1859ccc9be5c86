"""Integers that are bits of a block's spans, counted from the start of each."""

from collections.abc import Iterable
from typing import NamedTuple

from gen.back.fields import Bits

ENTRY = -1  # in place of a span: the index of a table's entry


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

    @property
    def is_signed(self) -> bool:
        """Whether it is just its pieces, of which the top bit is a sign."""
        return self.flip == -self.bias == 1 << self.most.bit_length() - 1


def integer_of(bits: Bits) -> Integer | None:
    if bits.is_open or any(len(field.word.args) > 1 for field in bits.fields):
        return None
    pieces = (
        Piece(int(f.word.args[0].value), 32 * f.word.number + f.bit, f.width, f.place)
        for f in bits.fields
    )
    return Integer(joined(pieces), bits.flip, bits.bias)


def joined(pieces: Iterable[Piece]) -> tuple[Piece, ...]:
    """As far as each stays within four bytes."""
    found: list[Piece] = []
    for each in pieces:
        last = found[-1] if found else each
        follows = each == Piece(
            last.span, last.bit + last.width, each.width, last.place + last.width
        )
        if follows and last.bit % 8 + last.width + each.width <= 32:
            found[-1] = last._replace(width=last.width + each.width)
        else:
            found.append(each)
    return tuple(found)
