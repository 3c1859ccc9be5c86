"""Finds what the parts of a block are scaled by, and how large and small their values can be."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gen.back.counting import literal_of
from gen.back.pieces import Integer
from gen.back.values import Tag, Value
from gen.dtypes import F32
from gen.graph import reachable

Lanes = Sequence[Value]  # those of a part


class Scaled(NamedTuple):
    scale: Lanes
    floats: Lanes

    @property
    def integers(self) -> Lanes:
        return [lane.args[0] for lane in self.floats]


def is_shared(lanes: Lanes) -> bool:
    """Whether each half of the part has one value."""
    return len(set(lanes[:16])) == len(set(lanes[16:])) == 1


def split_scale(part: Lanes) -> tuple[Lanes, Lanes] | None:
    """If it is the product of something shared, and something else."""
    if all(lane.do is Tag.CALL and lane.name == "mul" for lane in part):
        for side in (0, 1):
            scale, rest = ([lane.args[n] for lane in part] for n in (side, 1 - side))
            if is_shared(scale):
                return scale, rest
    return None


def scaled_parts(parts: Sequence[Lanes], tame: set[Value]) -> list[Scaled]:
    """Empty unless each is tame, and is integers times a scale."""
    found = []
    for part in parts:
        split = split_scale(part) if tame.issuperset(part) else None
        if not split or any(lane.do is not Tag.CONVERT for lane in split[1]):
            return []
        found.append(Scaled(*split))
    return found


def is_short(scale: Value, integers: Mapping[Value, Integer]) -> bool:
    """Whether it is made from bits, and has no more than ten in its fraction."""
    if scale.do is not Tag.CALL or scale.name != "as_f32":
        return scale.do is Tag.CALL and scale.name in ("as_f16", "as_bf16")
    zeros: dict[Value, int] = {}  # at the low end of each integer
    for value in reachable(scale.args):
        mask = (
            integers[value].most | integers[value].bias if value in integers else literal_of(value)
        )
        zeros[value] = 0
        if mask is not None:
            zeros[value] = (mask & -mask).bit_length() - 1 if mask else 32
        elif value.do is Tag.SELECT:
            zeros[value] = min(zeros[arm] for arm in value.args[1:])
        elif value.do is Tag.CALL and value.name == "shl":
            zeros[value] = zeros[value.args[0]] + max(literal_of(value.args[1]) or 0, 0)
    return zeros[scale.args[0]] >= 13


class Reach(NamedTuple):
    """A finite value is a multiple of 2^low, and no greater in size than 2^high."""

    low: int
    high: int


_REACHES = {"as_f16": Reach(-24, 16), "as_f8e5m2": Reach(-16, 16), "as_f8e4m3": Reach(-9, 9)}
_TAME = Reach(-96, 64)


def tame_values(lanes: Sequence[Value], integers: Mapping[Value, Integer]) -> set[Value]:
    """The floats that stay far from both ends of their range, unless they are 0 or not finite."""
    known: dict[Value, Reach] = {}
    for value in reachable(lanes):
        args = [known[arg] for arg in value.args if arg in known]
        name = value.name if value.do is Tag.CALL else ""
        if value.do in (Tag.CONVERT, Tag.CONVERT_ODD) and value.args[0].type.is_int:
            known[value] = Reach(0, 8 * value.args[0].type.size)
            if its := integers.get(value.args[0]):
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
