"""The functions of a step of attention; include/opkiln/attention.h says what they mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gen.back.folds import fuse
from gen.back.lower import Lowering
from gen.back.part import cost_of
from gen.back.sites import offsets_of
from gen.back.values import MEMORY, Tag, Value, Values
from gen.dtypes import F64, I32, I64, DType, Kind
from gen.graph import Varies, reachable
from gen.linear import Linear
from gen.passes.work import At, Side, Work

FIRST_OUTPUT = 3  # of the sides: OKL_RESULTS
_MOST_HELD = 12  # OKL_MOST_HELD
_CHEAP = {Kind.SINT: 30, Kind.UINT: 30, Kind.FLOAT: 10}  # up to a remainder, or a division


@dataclass(frozen=True)
class Line:
    """Where the columns of a side lie."""

    tensor: int
    across: int
    along: int
    subscripts: list[Value]  # of the first
    offset: Value


@dataclass(frozen=True)
class LoweredSide:
    element: Value
    dtype: int  # its place in the table
    line: Line | None


@dataclass(frozen=True)
class Strip:
    """A read in the score that runs along the keys, so that a kernel can fetch it ahead of time."""

    line: Line
    type: DType
    score: Value  # with the argument `given` in its place


@dataclass(frozen=True)
class Attention:
    type: DType
    sides: list[LoweredSide]
    held: list[Value]  # what `begin` works out: the range, a strip's line, and what scores share
    score: Value
    scale: Value  # NaN unless the score is its product times this
    sizes: dict[str, Value]  # by their fields in okl_attention_sizes
    outer: list[Value]
    strip: Strip | None

    @property
    def roots(self) -> list[Value]:
        """Of what kernels work out."""
        lines = [side.line for side in self.sides if side.line]
        places = [value for line in lines for value in (*line.subscripts, line.offset)]
        scores = [self.score, self.scale, *([self.strip.score] if self.strip else [])]
        return [*(side.element for side in self.sides), *places, *self.held, *scores]

    @property
    def score_cost(self) -> int:
        values = reachable([self.score], lambda value: value not in self.held)
        return cost_of(v for v in values if v.varies and v.do is not Tag.ARGUMENT)

    @property
    def finds_cheaply(self) -> bool:
        lines = [side.line for side in self.sides[:FIRST_OUTPUT] if side.line]
        places = [*self.held[:2], *(value for line in lines for value in line.subscripts)]
        return all(
            cost_of([value]) <= _CHEAP.get(value.type.kind, 1)
            for value in reachable(places)
            if value.varies and value.do is Tag.CALL
        )


def lower_attention(work: Work, lowered: Lowering) -> Attention:
    assert work.attention
    make, its = lowered.make, work.attention
    score, scale = _scaled(make, lowered.value(its.score))
    strip, score = _strip(make, score), _ahead(make, score)
    elements = [
        *(lowered.value(side.value) for side in its.sides[:FIRST_OUTPUT]),
        *lowered.results.values(),
    ]
    sides = [
        LoweredSide(element, _entry(lowered, side), _side_line(lowered, side, number))
        for number, (side, element) in enumerate(zip(its.sides, elements, strict=True))
    ]
    sizes = {name: lowered.value(node) for name, node in its.sizes.items()}
    sizes["scale"] = scale if scale.type is F64 else make.node(Tag.CONVERT, F64, scale)
    shared = [*([strip.line.offset] if strip else []), *_shared(make, score)]
    held = [*map(lowered.value, its.bounds), *shared[:_MOST_HELD]]
    outer = list(map(lowered.value, its.outer))
    return Attention(score.type, sides, held, score, scale, sizes, outer, strip)


def _entry(lowered: Lowering, side: Side) -> int:
    return side.read.number if side.read else lowered.entry(side.dtype)


def _side_line(lowered: Lowering, side: Side, number: int) -> Line | None:
    if not side.read:
        return None
    row = At.KEY if number in (1, 2) else At.QUERY
    return _line(lowered.make, lowered.value(side.read), At.COLUMN, row, number >= FIRST_OUTPUT)


def _line(make: Values, read: Value, columns: At, rows: At, is_inside: bool = False) -> Line | None:
    column, row = (make.node(Tag.AXIS, I64, number=entry) for entry in (columns, rows))
    steps, zero = offsets_of(read), make.literal(I64, 0)
    subscripts = [step.args[0] for step in steps]
    across = [axis for axis, each in enumerate(subscripts) if column in reachable([each])]
    along = [axis for axis, each in enumerate(subscripts) if row in reachable([each])]
    if across[1:] or any(subscripts[axis] is not column for axis in across):
        return None
    is_even = len(along) == 1 and _weight(make, subscripts[along[0]], row) == 1
    offset = zero
    for step in (step for step in steps if step.args[0] is not column):
        offset = make.call("add", offset, make.call("mul", *step.args[:2]))
    inside, *firsts = make.replace([read.args[2], *subscripts], {column: zero})
    if not is_inside:
        offset = make.select(inside, offset, make.literal(I64, -(2**63)))
    axes = across[0] if across else -1, along[0] if is_even else -1
    return Line(read.number, *axes, firsts, offset)


def _strip(make: Values, score: Value) -> Strip | None:
    """Of several, one that differs from query to query."""
    by_product = _depending(score, set())
    reads = (v for v in reachable([score]) if v.do is Tag.READ and v not in by_product)
    lines = ((read, _line(make, read, At.KEY, At.QUERY)) for read in reads)
    found = [(read, line) for read, line in lines if line and line.across >= 0]
    if not found:
        return None
    read, line = max(found, key=lambda pair: pair[1].along >= 0)
    (given,) = make.replace([score], {read: make.node(Tag.ARGUMENT, read.type, name="given")})
    return Strip(line, read.type, _ahead(make, given))


def _weight(make: Values, total: Value, term: Value) -> int | None:
    """How fast an i64 rises with another; None if not evenly."""
    products = Linear(make, Tag.LITERAL, Tag.CALL).expand(total)
    others = [factor for factors in products if factors != (term,) for factor in factors]
    return None if term in reachable(others) else products.get((term,), 0)


def _scaled(make: Values, score: Value) -> tuple[Value, Value]:
    """The numbers that multiply or divide a score one after another become one factor."""
    by_product = _depending(score, set())
    one = make.literal(score.type, 1)

    def split(value: Value) -> tuple[Value, Value]:
        is_scaled = value.name == "mul" and not value.args[0].varies
        return (value.args[0], value.args[1]) if is_scaled else (make.literal(value.type, 1), value)

    def gather(value: Value) -> Value:
        if value.name not in ("mul", "div") or value.type.kind is not Kind.FLOAT:
            return value
        rest, by = value.args[:: -1 if value.name == "mul" and value.args[1].varies else 1]
        if by.varies:
            return value
        factor, rest = split(rest)
        is_plain = value.name == "mul" and factor is make.literal(value.type, 1)
        return make.call("mul", by if is_plain else make.call(value.name, factor, by), rest)

    (score,) = make.rewrite([score], gather, by_product.__contains__)
    factor, rest = split(score)
    return score, factor if rest.do is Tag.ARGUMENT else make.literal(one.type, math.nan)


def _ahead(make: Values, score: Value) -> Value:
    """The score of a key a little ahead. Its number is converted to a float just once for all."""
    key, ahead = make.node(Tag.AXIS, I64, number=At.KEY), make.node(Tag.ARGUMENT, I32, name="ahead")
    new = {key: make.call("add", key, make.node(Tag.WIDEN, I64, ahead))}
    for value in reachable([score]):
        if value.do is not Tag.CONVERT or value.type.kind is not Kind.FLOAT:
            continue
        (whole,) = value.args
        signed = whole.args[0] if whole.do is Tag.CALL and whole.name == "abs" else whole
        if signed.type is I64 and (weight := _weight(make, signed, key)) in (1, -1):
            parts = (make.node(Tag.CONVERT, value.type, each) for each in (signed, ahead))
            near = make.call("add" if weight == 1 else "sub", *parts)
            new[value] = near if signed is whole else make.call("abs", near)
    (score,) = make.replace([score], new)
    return fuse(make, [score], _depending(score, {key}).__contains__)[0]


def _depending(root: Value, on: set[Value]) -> set[Value]:
    """What depends on those, or on an argument."""
    found = set(on)
    for value in reachable([root]):
        if value.do is Tag.ARGUMENT or not found.isdisjoint(value.args):
            found.add(value)
    return found


def _shared(make: Values, score: Value) -> Sequence[Value]:
    """What a score takes from its row alone. Reads come first, as no compiler moves those."""
    by_key = _depending(score, {make.node(Tag.AXIS, I64, number=At.KEY)})
    needed = [
        score,
        *(arg for value in reachable([score]) if value in by_key for arg in value.args),
    ]
    shared = [
        value
        for value in dict.fromkeys(needed)
        if value not in by_key
        and value.varies & (Varies.ELEMENT | Varies.DATA)
        and value.do is not Tag.AXIS
        and value.type is not MEMORY
        and value.type.kind is not Kind.COMPLEX
    ]
    shared.sort(key=lambda value: not value.varies & Varies.DATA)
    return shared
