"""Makes a run two values at a time, where each is a small integer times a scale of 16 bits.

A device then needs no f32. The result is the same, since it is still rounded once.
"""

from collections.abc import Sequence

from gen.back.fields import Bits, find_bits
from gen.back.runs import Run
from gen.back.values import Tag, Value, Values
from gen.dtypes import ALL, BF16, F16, I32, U32, DType

_MOST = 64  # in magnitude; times the three bits of an f16 that a bf16 lacks, that is still a bf16


def find_pairs(make: Values, run: Run, dtypes: Sequence[DType], rounding: Value) -> list[Value]:
    """The words of its values, once they are rounded to that dtype. Empty if they are not so."""
    bits, pairs = find_bits(make, run, dtypes), []
    for lanes in zip(run.lanes[::2], run.lanes[1::2], strict=True):
        low, high = (_scaled(lane, bits) for lane in lanes)
        if (
            not low
            or not high
            or low[0] is not high[0]
            or not (held := _dtype(make, low[0], dtypes))
        ):
            return []
        (scale, a), (_, b) = low, high
        if (a.mask, a.flip, a.bias) != (b.mask, b.flip, b.bias):
            return []
        numbers = [make.literal(I32, n) for n in (a.mask, a.flip, a.bias)]
        pairs.append(make.node(Tag.PAIR, U32, _spread(make, a, b), *numbers, scale, held, rounding))
    return pairs if len({pair.args[-2] for pair in pairs}) == 1 else []


def _scaled(lane: Value, found: dict[Value, Bits]) -> tuple[Value, Bits] | None:
    for scale, code in (lane.args, lane.args[::-1]) if lane.name == "mul" else ():
        bits = found.get(code.args[0]) if code.do is Tag.CONVERT else None
        if not bits or bits.is_open or len(bits.fields) > 1:
            continue
        (field,) = bits.fields
        is_small = max(-bits.bias, bits.bias + bits.mask, bits.mask) <= _MOST
        if is_small and bits.mask == (1 << field.width) - 1 and field.bit % 8 + field.width <= 8:
            return scale, bits
    return None


def _dtype(make: Values, scale: Value, dtypes: Sequence[DType]) -> Value | None:
    if scale.do is Tag.ELEMENT and dtypes[scale.number] in (F16, BF16):
        return make.node(Tag.DTYPE, I32, number=scale.number)
    casts = (dtype for dtype in (F16, BF16) if scale.name == f"as_{dtype}")
    return next((make.literal(I32, 1 + ALL.index(dtype)) for dtype in casts), None)


def _spread(make: Values, low: Bits, high: Bits) -> Value:
    """A word with one field at the start of each half."""
    (a,), (b,) = low.fields, high.fields

    def moved(word: Value, right: int) -> Value:
        return make.call("shr", word, make.literal(U32, right)) if right else word

    common = a.bit % 8 if a.bit % 8 == b.bit % 8 else 0
    words = (moved(field.word, field.bit % 8 - common) for field in (a, b))
    bytes_ = (make.literal(I32, field.bit // 8) for field in (a, b))
    return moved(make.node(Tag.SPREAD, U32, *words, *bytes_), common)
