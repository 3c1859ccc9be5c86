"""Joins the first two stages of a reducing op, so that a long row is read once less.

The second stage's terms need totals that are not known until the row's end. Here they use *anchors*
instead, which follow from the first stage's totals so far: the greatest element, or a rough mean.
Each total of the second stage has a slot beside it for the anchors that it was taken from, and the
part `move` takes it from those to newer ones. At the end it is moved to what the spec asked for.
"""

import sys
from dataclasses import dataclass

from gen.back.stages import Role, Stages, stages_awaited
from gen.back.values import Tag, Value, Values
from gen.dtypes import F32, F64, I32, I64
from gen.graph import IN_STEP, Varies, reachable
from gen.passes.work import Unsupported

_HIGHEST = {F32: float.fromhex("0x1.fffffep127"), F64: sys.float_info.max}
_MOST_OCTAVES = {F32: 126, F64: 1022}  # so that a scale and its inverse are both normal


@dataclass(frozen=True)
class _Spread:
    """Distances of a value from its rough mean, in units that bring the row near 1."""

    centre: Value
    unit: Value
    distance: Value
    total: Value  # of the distances
    step: "_Line"  # from a distance as the old anchors gave it to the new one


@dataclass(frozen=True)
class _Line:
    """The function slope * distance + offset."""

    slope: Value
    offset: Value


class JoinedStages(Stages):
    """`fold` raises Unsupported for a reducer of the second stage that cannot be moved."""

    def __init__(self, make: Values) -> None:
        super().__init__(make)
        self._totals: dict[tuple[Role, Value, int], Value] = {}
        self._shares: dict[Value, Value] = {}  # the sums of terms that other totals add up to

    def fold(self, role: Role, *terms: Value) -> list[Value]:
        stage = max(map(stages_awaited, terms))
        if stage != 1:
            single = role in (Role.ADD, Role.MIN, Role.MAX)
            return [self._total(role, terms[0], stage)] if single else super().fold(role, *terms)
        if role is Role.ADD and terms[0].type in _HIGHEST:
            for rule in (self._exponentials, self._ties, self._moments):
                if total := rule(terms[0]):
                    return [total]
        raise Unsupported("its stages cannot be joined")

    def _total(self, role: Role, term: Value, stage: int) -> Value:
        if (role, term, stage) not in self._totals:
            (self._totals[role, term, stage],) = self.fold_in(stage, role, term)
        return self._totals[role, term, stage]

    def _old(self, anchor: Value) -> Value:
        """The anchor that the totals were taken from, or -inf if they have no terms."""
        kept = self._total(Role.MAX, anchor, 1)
        self.moves[kept.number] = anchor
        return kept

    def _term_of(self, total: Value, role: Role) -> Value | None:
        """Of a total of the first stage with that role."""
        if total.do is not Tag.SLOT or total.number not in self.terms[0]:
            return None
        return self.terms[0][total.number] if self.role_of(total) is role else None

    # Sums of exp(x - top).

    def _below_top(self, gap: Value, exactly: bool) -> tuple[Value, Value] | None:
        """For x - shift, where amax(x) is or alone decides the shift: an anchor, and x less it."""
        if not _is_call(gap, "sub") or not _is_row_value(gap.args[1]):
            return None
        call, (x, shift) = self._make.call, gap.args
        totals = [value for value in reachable([shift]) if value.do is Tag.SLOT]
        if len(totals) != 1 or self._term_of(totals[0], Role.MAX) is not x:
            return None
        if exactly and shift is not totals[0]:
            return None
        low, high = (self._make.literal(x.type, sign * _HIGHEST[x.type]) for sign in (-1, 1))
        anchor = call("min", call("max", totals[0], low), high)
        return anchor, call("sub", x, anchor)

    def _exponentials(self, term: Value) -> Value | None:
        """exp(x - top), times any factors that need no totals."""
        call, power = self._make.call, term
        while _is_call(power, "mul") and len(late := _late_args(power)) == 1:
            power = late[0]
        if not _is_call(power, "exp", "exp2"):
            return None
        if not (found := self._below_top(power.args[0], exactly=power is not term)):
            return None
        anchor, gap = found
        term = self._replaced(term, power.args[0], gap)
        total = self._shares.get(term) or self._total(Role.ADD, term, 1)

        def moved(old: Value, new: Value) -> Value:
            return call("mul", total, call(power.name, call("sub", old, new)))

        if total.do is Tag.SLOT:
            self.moves[total.number] = moved(self._old(anchor), anchor)
        return moved(anchor, power.args[0].args[1])

    def _ties(self, term: Value) -> Value | None:
        """With d = x - top, either C(d == 0) or d == 0 ? 0 : exp(d)."""
        make, call = self._make, self._make.call
        zero = make.literal(term.type, 0)
        if term.do not in (Tag.CONVERT, Tag.SELECT) or not _is_call(term.args[0], "eq"):
            return None
        written, other = term.args[0].args
        if other is not zero or not (found := self._below_top(written, exactly=True)):
            return None
        if term.do is Tag.SELECT and term.args[1:] != (zero, call("exp", written)):
            return None
        anchor, gap = found
        is_top, power = make.node(Tag.CONVERT, term.type, call("eq", gap, zero)), call("exp", gap)
        ties = self._total(Role.ADD, is_top, 1)
        rest = self._total(Role.ADD, call("sub", power, is_top), 1)
        self._shares[power] = call("add", rest, ties)

        def moved(old: Value, new: Value) -> tuple[Value, Value]:
            stays = call("eq", old, new)
            both = call("mul", call("add", rest, ties), call("exp", call("sub", old, new)))
            return make.select(stays, ties, zero), make.select(stays, rest, both)

        self.moves[ties.number], self.moves[rest.number] = moved(self._old(anchor), anchor)
        return moved(anchor, written.args[1])[term.do is Tag.SELECT]

    # Sums of the distances from a mean, and of their products.

    def _moments(self, term: Value) -> Value | None:
        call = self._make.call
        if found := self._centred(term):
            return self._moved_sum(*found)
        if not _is_call(term, "mul"):
            return None
        if not (first := self._centred(term.args[0])) or not (last := self._centred(term.args[1])):
            return None
        a, b = first[0], last[0]
        total = self._total(Role.ADD, call("mul", a.distance, b.distance), 1)
        self.moves[total.number] = self._moved_products(total, (a, a.step), (b, b.step))
        result = self._moved_products(total, first, last)
        return call("max", result, self._make.literal(term.type, 0)) if first == last else result

    def _centred(self, value: Value) -> tuple[_Spread, _Line] | None:
        """For x - m, m - x, x + m or fma(x, a, m), where m comes from a sum that x is in."""
        if not _is_call(value, "add", "sub", "fma"):
            return None
        along = [arg for arg in value.args if not _is_row_value(arg)]
        if len(along) != 1 or stages_awaited(x := along[0]):
            return None
        at = value.args.index(x)
        terms = [self._term_of(each, Role.ADD) for each in reachable([value])]
        if at == 2 or x not in reachable(filter(None, terms)):
            return None
        spread, call = self._spread(x), self._make.call
        if value.name == "fma":
            slope = call("mul", value.args[1 - at], spread.unit)
        else:
            slope = call("neg", spread.unit) if value.name == "sub" and at else spread.unit
        args = [spread.centre if arg is x else arg for arg in value.args]
        return spread, _Line(slope, self._make.with_args(value, args))

    def _spread(self, x: Value) -> _Spread:
        make, call = self._make, self._make.call
        zero, one = make.literal(x.type, 0), make.literal(x.type, 1)
        length = call("max", make.node(Tag.ROW_LENGTH, I64), make.literal(I64, 1))
        share = call("div", one, make.node(Tag.CONVERT, x.type, length))
        low, high = self._total(Role.MIN, x, 0), self._total(Role.MAX, x, 0)
        seen = call("mul", self._total(Role.ADD, one, 0), share)
        mean = call("div", self._total(Role.ADD, call("mul", x, share), 0), seen)
        centre = call("min", call("max", mean, low), high)

        least, most = (make.literal(I32, sign * _MOST_OCTAVES[x.type]) for sign in (-1, 1))
        octave = call("exponent", call("max", call("neg", low), high))
        octave = call("min", call("max", octave, least), most)
        unit, scale = call("mantissa", one, call("neg", octave)), call("mantissa", one, octave)

        def distance(of: Value) -> Value:
            return call("fma", of, scale, call("mul", call("neg", scale), centre))

        has_terms = call("gt", self._total(Role.ADD, one, 1), zero)
        step = _Line(
            make.select(has_terms, call("mul", self._old(unit), scale), zero),
            make.select(has_terms, distance(self._old(centre)), zero),
        )
        spread = _Spread(centre, unit, distance(x), self._total(Role.ADD, distance(x), 1), step)
        self.moves[spread.total.number] = self._moved_sum(spread, step)
        return spread

    def _moved_sum(self, spread: _Spread, line: _Line) -> Value:
        call = self._make.call
        count = self._total(Role.ADD, self._make.literal(spread.unit.type, 1), 1)
        return call("fma", count, line.offset, call("mul", line.slope, spread.total))

    def _moved_products(
        self, total: Value, first: tuple[_Spread, _Line], last: tuple[_Spread, _Line]
    ) -> Value:
        call, (spread, a), b = self._make.call, first, last[1]
        scaled = call("mul", call("mul", total, a.slope), b.slope)
        before, after = call("mul", a.slope, spread.total), self._moved_sum(*last)
        if first == last:
            moved = call("fma", a.offset, call("add", before, after), scaled)
        else:
            moved = call("add", scaled, call("fma", b.offset, before, call("mul", a.offset, after)))
        return self._make.select(call("isinf", scaled), scaled, moved)

    def _replaced(self, root: Value, old: Value, new: Value) -> Value:
        if root is old:
            return new
        args = [self._replaced(a, old, new) if stages_awaited(a) else a for a in root.args]
        return self._make.with_args(root, args)


def _is_call(value: Value, *names: str) -> bool:
    return value.do is Tag.CALL and value.name in names


def _is_row_value(value: Value) -> bool:
    return not value.varies & (Varies.ALONG_ROW | IN_STEP)


def _late_args(value: Value) -> list[Value]:
    return [arg for arg in value.args if stages_awaited(arg)]
