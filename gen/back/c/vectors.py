"""Writes the values of a block as vectors; include/opkiln/vectors.h has their functions.

It goes down the graphs of a part's lanes side by side, for as long as they are alike. Lanes that
are not, or that no vector can hold, are worked out one by one.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import product

from gen.back.blocks import Block
from gen.back.c.expression import expression
from gen.back.pieces import Integer, Piece
from gen.back.scales import Lanes, is_shared
from gen.back.values import Tag, Value
from gen.dtypes import F32, I32, U32

Quarters = list[str]

_TYPES = {F32: "okl__floats", I32: "okl__ints", U32: "okl__words"}
_QUARTERS = [[16 * half + 4 * q + n for half in (0, 1) for n in range(4)] for q in range(4)]
_FLOAT_CALLS = {
    **{name: f"{{}} {sign} {{}}" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))},
    **{f"as_{t}": f"okl__as_{t}({{}})" for t in ("f8e4m3", "f8e5m2", "bf16", "f16", "f32")},
    "fma": "okl__fma({}, {}, {})",
    "neg": "-{}",
}


class Vectors:
    def __init__(self, block: Block, scalar: Callable[[Value], str], lines: list[str]) -> None:
        """`scalar` gives the name of one value, and may add to `lines` as well."""
        self._block, self._scalar, self._lines = block, scalar, lines
        self._names: dict[str, str] = {}  # by their text

    def of(self, lanes: Lanes) -> Quarters:
        first, type = lanes[0], _TYPES[lanes[0].type]
        args = list(zip(*(lane.args for lane in lanes), strict=False))
        is_alike = (
            len({(v.do, v.name, v.number, tuple(a.type for a in v.args)) for v in lanes}) == 1
        )
        if is_alike and first.type is F32 and (floats := self._floats(first, args)):
            return floats
        if len(set(lanes)) > 1 and (words := self._words(lanes)):
            return [self._define(type, f"({type}){each}") for each in words]
        if not is_shared(lanes) and is_alike and args and all(a.type in _TYPES for a in first.args):
            return self._lane_by_lane(first, args)
        names = [self._scalar(lane) for lane in lanes]
        return [self._define(type, _listed(names[n] for n in quarter)) for quarter in _QUARTERS]

    def signed_bytes(self, lanes: Lanes) -> str | None:
        """If they are packed integers that fit those, and are quick to unpack so."""
        integers = self._integers(lanes)
        if not integers or not -128 <= integers[0].bias < 128 - integers[0].most:
            return None
        return self._bytes(integers, integers[0].bias)

    def bytes(self, lanes: Lanes) -> str:
        """Of integers that lie between 0 and 255."""
        if (integers := self._integers(lanes)) and (
            found := self._bytes(integers, integers[0].bias)
        ):
            return found
        words = ", ".join(f"(okl__words){each}" for each in self.of(lanes))
        return self._define("okl__bytes", f"okl__to_bytes({words})")

    def in_place(self, codes: Lanes) -> Sequence[Piece]:
        """The first of each half, if each half is the same bits of 16 neighbouring bytes."""
        integers = self._integers(codes) or []
        pieces = [its.pieces[0] for its in integers if its == Integer(its.pieces[:1])]
        return pieces[::16] if len(pieces) == len(codes) and _lie_in_bytes(pieces) else []

    def _floats(self, first: Value, args: list[tuple[Value, ...]]) -> Quarters | None:
        if first.do in (Tag.CONVERT, Tag.CONVERT_ODD) and not is_shared(args[0]):
            integers = self._integers(args[0])
            is_small = integers and integers[0].most + abs(integers[0].bias) < 2**24
            if is_small and (words := self._words(args[0])):
                return self._each("okl__from_ints((okl__ints){})", words)
        if first.do is Tag.CONVERT and args[0][0].type is I32:
            return self._each("okl__from_ints({})", self.of(args[0]))
        if first.do is Tag.LOOK_UP and (integers := self._integers(args[0])):
            table, width = f"tables[{first.number}]", self._block.tables[first.number].width
            if width <= 4 and (index := self._bytes(integers, 0)):
                calls = (f"okl__look_up_bytes(&{table}, {index}, {q})" for q in range(4))
                return [self._define("okl__floats", call) for call in calls]
        if first.do is Tag.LOOK_UP:
            table, width = f"tables[{first.number}]", self._block.tables[first.number].width
            return self._each(f"okl__look_up(&{table}, {{}}, {width})", self.of(args[0]))
        if first.do is not Tag.CALL or first.name not in _FLOAT_CALLS:
            return None
        if first.name == "as_f16" and len(set(args[0])) == 1:
            return [self._define("okl__floats", f"okl__one_f16({self._scalar(first.args[0])})")] * 4
        return self._each(_FLOAT_CALLS[first.name], *map(self.of, args))

    def _lane_by_lane(self, first: Value, args: list[tuple[Value, ...]]) -> Quarters:
        """The compiler makes what it can of a plain loop."""
        spelt = [
            [self._scalar(its[0])] * 4
            if len(set(its)) == 1
            else [f"{v}[lane]" for v in self.of(its)]
            for its in args
        ]
        texts = [expression(first, list(names)) for names in zip(*spelt, strict=True)]
        for text in (text for text in texts if text not in self._names):
            name = self._names[text] = f"w{len(self._names)}"
            self._lines.append(f"{_TYPES[first.type]} {name} = {{0}};")
            self._lines.append(f"OKL_EACH_LANE {name}[lane] = {text};")
        return [self._names[text] for text in texts]

    def _integers(self, lanes: Lanes) -> list[Integer] | None:
        """If they are packed alike, but for where their pieces lie."""
        found = [self._block.integers[lane] for lane in lanes if lane.do is Tag.PACKED]
        if len(found) < len(lanes) or len({(its.most, its.flip, its.bias) for its in found}) > 1:
            return None
        cuts = {piece.place for its in found for piece in its.pieces}
        found = [its._replace(pieces=tuple(_cut(its.pieces, cuts))) for its in found]
        shapes = {tuple((p.width, p.place) for p in its.pieces) for its in found}
        return found if len(shapes) == 1 and found[0].most < 2**32 else None

    def _bytes(self, integers: list[Integer], bias: int) -> str | None:
        """If each piece of each half is the same bits of 16 neighbouring bytes."""
        flip, terms = integers[0].flip, []
        for pieces in zip(*(its.pieces for its in integers), strict=True):
            (span, low, width, place), (other, high, _, _) = pieces[0], pieces[16]
            if not _lie_in_bytes(pieces):
                return None
            term = f"okl__load(span{span} + {low // 8}, span{other} + {high // 8})"
            rights = [low % 8 - place, high % 8 - place]
            term = _shifted(term, "<<", [max(-n, 0) for n in rights])
            term = _shifted(term, ">>", [max(n, 0) for n in rights])
            mask = ((1 << width) - 1 << place) * 0x01010101
            terms.append(f"({term} & {mask:#x}u)" if width < 8 else term)
        if integers[0].most > 255:
            return None
        text = f"(okl__bytes)({' | '.join(terms)})"
        text = f"({text} ^ {flip & 127})" if flip & 127 else text
        added = (bias + (flip & 128)) % 256
        return self._define("okl__bytes", f"{text} + {added}" if added else text)

    def _words(self, lanes: Lanes) -> Quarters | None:
        """Of packed integers: their low 32 bits."""
        if not (integers := self._integers(lanes)):
            return None
        flip, bias = integers[0].flip, integers[0].bias % 2**32
        if codes := self._bytes(integers, 0):
            texts = [f"(okl__words)okl__quarter({codes}, {q}, 0)" for q in range(4)]
        else:
            texts = []
            for quarter in _QUARTERS:
                each = zip(*(integers[n].pieces for n in quarter), strict=True)
                terms = [self._fields(pieces) for pieces in each]
                if not all(terms):
                    return None
                text = " | ".join(terms)
                texts.append(f"({text}) ^ {flip}u" if flip else text)
        return [f"(({text}) + {bias}u)" if bias else f"({text})" for text in texts]

    def _fields(self, pieces: Sequence[Piece]) -> str:
        """Empty unless those of each half lie in one load."""
        _, _, width, place = pieces[0]
        for halves, size in product(([pieces] * 2, [pieces[:4], pieces[4:]]), (4, 8, 16, 2, 1)):
            low, high = (self._window(half, size) for half in halves)
            if low is not None and high is not None:
                bits = _listed(str(p.bit - 8 * (low, high)[n // 4]) for n, p in enumerate(pieces))
                places = f"span{pieces[0].span} + {low}, span{pieces[4].span} + {high}"
                text = f"okl__fields({places}, {size}, (okl__words){bits}, {width})"
                return f"{text} << {place}" if place else text
        return ""

    def _window(self, pieces: Sequence[Piece], size: int) -> int | None:
        """Where that many bytes start that hold them all, and lie inside their span."""
        span = self._block.spans[pieces[0].span]
        length = span.length * self._block.dtypes[span.tensor].size
        first = min(*(p.bit // 8 for p in pieces), length - size)
        fit = all(
            p.span == pieces[0].span and p.bit + p.width <= 8 * (first + size) for p in pieces
        )
        return first if fit and first >= 0 else None

    def _each(self, pattern: str, *args: Quarters) -> Quarters:
        return [
            self._define("okl__floats", pattern.format(*its)) for its in zip(*args, strict=True)
        ]

    def _define(self, type: str, text: str) -> str:
        declared = f"const {type} @ = {text};"
        if declared not in self._names:
            self._names[declared] = f"w{len(self._names)}"
            self._lines.append(declared.replace("@", self._names[declared], 1))
        return self._names[declared]


def _lie_in_bytes(pieces: Sequence[Piece]) -> bool:
    wanted = [(p.span, p.bit + 8 * n) for p in pieces[::16] for n in range(16)]
    found = [(p.span, p.bit) for p in pieces if p.bit % 8 + p.width <= 8]
    return found == wanted


def _cut(pieces: Iterable[Piece], places: set[int]) -> Iterable[Piece]:
    for span, bit, width, place in pieces:
        starts = sorted(at for at in places if place <= at < place + width)
        for start, end in zip(starts, [*starts[1:], place + width], strict=True):
            yield Piece(span, bit + start - place, end - start, start)


def _shifted(text: str, sign: str, by: list[int]) -> str:
    if by[0] != by[1]:
        return f"{text} {sign} (okl__words)OKL_HALVES({by[0]}, {by[1]})"
    return f"{text} {sign} {by[0]}" if by[0] else text


def _listed(names: Iterable[str]) -> str:
    return f"{{{', '.join(names)}}}"
