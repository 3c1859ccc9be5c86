"""Turns the reads of a window into fetches from sites; see include/opkiln/indices.h.

A SITE's args are a subscript for each axis, then the size and the stride of each. A FETCH adds two
shifts to each: a near one, which is a constant once its loops are unrolled, and a far one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import reduce
from operator import or_
from typing import NamedTuple

from gen.back.stages import FIRST_ROW_SLOT
from gen.back.uniforms import Uniforms
from gen.back.values import NOTHING, Tag, Value, Values
from gen.dtypes import I32, I64
from gen.graph import Varies, reachable
from gen.linear import Linear, Sum, part
from gen.passes.framing import ALONE

Is = Enum(
    "Is", "NUMBER UNIFORM SLOT UNKNOWN ADD SUB MUL DIV REM LESS EITHER OTHER"
)  # okl_term_kind

_MOST_TERMS = 128  # past these, a subscript is taken for any function of its slots


@dataclass(frozen=True)
class Shift:
    constant: int
    paces: dict[int, int]  # by the counter's number
    is_loose: bool  # it holds more than those


@dataclass
class SiteAxis:
    term: int
    slots: int
    least: int
    most: int
    back: int = 0
    ahead: int = 0
    counters: int = 0

    def reach(self, shift: int) -> None:
        self.least, self.most = min(self.least, shift), max(self.most, shift)


@dataclass
class Site:
    tensor: int
    axes: list[SiteAxis]
    reads: int = 0
    within: int = 0


class Sites:
    def __init__(self, make: Values) -> None:
        self._make = make
        self._linear = Linear(make, Tag.LITERAL, Tag.CALL)
        self.shifts: dict[Value, tuple[Shift, ...]] = {}  # of each FETCH

    def rewrite(self, roots: Sequence[Value]) -> list[Value]:
        return self._make.rewrite(roots, self._fetch)

    def _fetch(self, read: Value) -> Value:
        if read.do is not Tag.READ or read.free & ALONE or not (offsets := offsets_of(read)):
            return read
        make = self._make
        subscripts, axes, moves, shifts = [], [], [], []
        for axis, offset in enumerate(offsets):
            total = self._linear.expand(offset.args[0])
            own = part(total, _is_of_site)
            subscripts.append(self._linear.node(own))
            axes += make.size_and_stride(read.number, axis)
            far, near, shift = self._shift(part(total, lambda factors: not _is_of_site(factors)))
            moves += [far, near]
            shifts.append(shift)
        site = make.node(Tag.SITE, NOTHING, *subscripts, *axes, number=read.number)
        fetch = make.node(Tag.FETCH, read.type, site, *moves, name=read.name)
        self.shifts[fetch] = tuple(shifts)
        return fetch

    def _shift(self, total: Sum[Tag]) -> tuple[Value, Value, Shift]:
        paced = part(total, lambda factors: len(factors) == 1 and factors[0].do is Tag.COUNTER)
        loose = part(total, lambda factors: bool(factors) and factors not in paced)
        far: Sum[Tag] = loose.copy()
        near = part(total, lambda factors: not factors)
        for counter, pace in paced.items():
            far[self._make.node(Tag.FAR, I64, *counter),] = pace
            near[self._make.node(Tag.NEAR, I64, *counter),] = pace
        paces = {counter.number: pace for (counter,), pace in paced.items()}
        return (
            self._linear.node(far),
            self._linear.node(near),
            Shift(total.get((), 0), paces, bool(loose)),
        )


def _is_of_site(factors: Sequence[Value]) -> bool:
    is_uniform = bool(factors) and not any(factor.varies for factor in factors)
    return is_uniform or any(factor.varies & Varies.ELEMENT for factor in factors)


def offsets_of(read: Value) -> list[Value]:
    """For each axis."""
    offsets = [read.args[-1]] if read.args[-1].do is Tag.OFFSET else []
    while offsets and len(offsets[0].args) > 2:
        offsets.insert(0, offsets[0].args[2])
    return offsets


class Operands:
    """Gives the mask of the operands that a value depends on."""

    def __init__(self) -> None:
        self._masks: dict[Value, int] = {}

    def of(self, root: Value) -> int:
        masks = self._masks
        for value in reachable([root], lambda value: value not in masks):
            if value not in masks:
                is_operand = value.do is Tag.SLOT and value.number < FIRST_ROW_SLOT
                own = 1 << value.number if is_operand else 0
                masks[value] = reduce(or_, map(masks.__getitem__, value.args), own)
        return masks[root]


def subscripts_of(site: Value) -> tuple[Value, ...]:
    return site.args[: len(site.args) // 3]


class Term(NamedTuple):
    kind: Is
    a: int = 0
    b: int = 0
    c: int = 0


class Terms:
    """Describes integers to the planner."""

    def __init__(self, uniforms: Uniforms) -> None:
        self._words = uniforms.words
        self._numbers: dict[Value, int] = {}
        self.table: dict[Term, int] = {}

    def of(self, root: Value) -> int:
        known = self._numbers
        values = reachable([root], lambda value: value not in known and self._is_plain(value))
        if len(self.table) + 2 * len(values) > _MOST_TERMS and len(values) > 1:
            return self._any_function(root)
        for value in values:
            if value not in known:
                known[value] = self._plain(value) if self._is_plain(value) else self._leaf(value)
        return known[root]

    def minus(self, value: Value, constant: int) -> int:
        term = self.of(value)
        return self._add(Is.SUB, term, self._add(Is.NUMBER, constant)) if constant else term

    def _add(self, kind: Is, *args: int) -> int:
        return self.table.setdefault(Term(kind, *args), len(self.table))

    def _is_plain(self, value: Value) -> bool:
        if value in self._words or value.do not in (Tag.CALL, Tag.SELECT):
            return False
        if value.do is Tag.SELECT:
            return value.type is I64
        if value.name in _LOGIC or _divisor(value):
            return True
        return value.args[0].type is I64 and value.name in (*_SAME, *_ORDERS, "neg", "min", "max")

    def _plain(self, value: Value) -> int:
        args, name, add = [self._numbers[arg] for arg in value.args], value.name, self._add
        if value.do is Tag.SELECT:
            return add(Is.EITHER, args[1], args[2], args[0])
        if divisor := _divisor(value):
            return add(Is.DIV if name == "shr" else Is.REM, args[0], add(Is.NUMBER, divisor))
        if name == "neg":
            return add(Is.SUB, add(Is.NUMBER, 0), args[0])
        if name in ("min", "max"):
            return add(Is.EITHER, *args[:: 1 if name == "min" else -1], add(Is.LESS, *args))
        if name in _ORDERS:
            less = add(Is.LESS, *args[:: 1 if name in ("lt", "ge") else -1])
            return less if name in ("lt", "gt") else add(Is.SUB, add(Is.NUMBER, 1), less)
        return add(_SAME.get(name, Is.OTHER), args[0], args[-1])

    def _leaf(self, value: Value) -> int:
        if value.do is Tag.LITERAL and value.type.is_int and abs(value.value) < 1 << 31:
            return self._add(Is.NUMBER, int(value.value))
        if value in self._words and value.type in (I32, I64):
            return self._add(Is.UNIFORM, self._words[value])
        return self._add(Is.SLOT, value.number) if value.do in _SLOTS else self._any_function(value)

    def _any_function(self, value: Value) -> int:
        term = self._add(Is.UNKNOWN)
        for slot in sorted(v.number for v in reachable([value]) if v.do in _SLOTS):
            term = self._add(Is.OTHER, term, self._add(Is.SLOT, slot))
        return term


_SLOTS = (Tag.SLOT, Tag.AXIS)
_SAME = {"add": Is.ADD, "sub": Is.SUB, "mul": Is.MUL}
_SAME |= {"div": Is.DIV, "div_by": Is.DIV, "rem": Is.REM, "rem_by": Is.REM}
_ORDERS = ("lt", "le", "gt", "ge")
_LOGIC = ("and", "or", "not")


def _divisor(value: Value) -> int:
    """Of a shift or a mask that divides as `/` or `%` would, but for negative numbers."""
    if value.name not in ("shr", "bit_and") or value.type is not I64:
        return 0
    by = int(value.args[1].value) if value.args[1].do is Tag.LITERAL else -1
    if value.name == "shr":
        return 1 << by if 0 <= by < 31 else 0
    return by + 1 if 0 < by < 1 << 30 and not by & by + 1 else 0
