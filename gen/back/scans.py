"""Lowers scans, and recurrences along an index.

In the family SCAN they become row slots. Inside a fold that a part runs itself, they become values
that its loop carries.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from gen.back.folds import Folds, fuse, split, starts_of
from gen.back.stages import Role, Stages, stages_awaited
from gen.back.values import Tag, Value, Values
from gen.dtypes import ALL, DType, Kind
from gen.graph import Varies, has_terms, reachable
from gen.ir import Do, Node

_ROLES = {"sum": Role.ADD, "prod": Role.MUL, "amax": Role.MAX, "amin": Role.MIN}
_ROLES |= {"logsumexp": Role.LOG_SUM, "linear": Role.AFFINE, "resetting": Role.RESETTING}

_States = tuple[list[Value], list[Value]]  # before an element, and after it


class Scans:
    def __init__(self, make: Values, stages: Stages, folds: Folds) -> None:
        self._make, self._stages, self._folds = make, stages, folds
        self._totals: dict[object, list[Value]] = {}
        self._states: dict[object, _States] = {}
        self._stage_of: dict[Value, int] = {}  # these two are of a serial part's states
        self._kept: dict[Value, Value] = {}

    def value(self, node: Node, args: list[Value]) -> Value:
        place, terms = ([], args) if node.do is Do.SCAN else (args[:2], args[2:])
        counter = place[0] if place and place[0].do is Tag.COUNTER else None
        if node.do is not Do.RUNNING:
            if counter:
                return self._carried_scan(node.name, node.number, counter, terms)
            return self._scan(node.name, node.number, terms)
        firsts, steps = terms[: len(terms) // 2], terms[len(terms) // 2 :]
        if (key := tuple(args)) not in self._states:
            self._states[key] = (
                self._folds.carry(counter, firsts, steps, lambda s: self._stepped(steps, s))
                if counter
                else self._serial(self._make.call("eq", *place), firsts, steps)
            )
        found = self._states[key][node.name == "next"][node.number]
        return found if counter else self._handed_on(found)

    def _scan(self, name: str, before: int, terms: Sequence[Value]) -> Value:
        make, role, type = self._make, _ROLES[name], terms[0].type
        if role is Role.MUL and not type.is_int:
            role, terms = Role.PRODUCT, split(make, terms[0])
        elif role is Role.LOG_SUM:
            terms = [make.literal(type, 0), *terms]
        if role is not Role.PRODUCT:
            terms = terms[::-1]
        if (key := (role, *terms)) not in self._totals:
            self._totals[key] = list(map(self._stages.along_row, self._stages.fold(role, *terms)))
        return self._result(name, before, self._totals[key])

    def _result(self, name: str, before: int, totals: Sequence[Value]) -> Value:
        call = self._make.call
        if name == "prod" and totals[1:]:
            return call("product_end", *totals)
        if name == "logsumexp":
            return call("add", totals[0], call("log1p", totals[1]))
        return totals[before]

    # A serial part. It does only what needs the states, and finds the rest in slots.

    def _serial(self, at_start: Value, firsts: Sequence[Value], steps: Sequence[Value]) -> _States:
        make, stages = self._make, self._stages
        stage = max(map(stages_awaited, (at_start, *firsts, *steps)))
        stages.reach(stage)

        def in_part(value: Value) -> bool:
            return has_terms(value) or value.type not in ALL

        def given(value: Value) -> Value:
            if in_part(value) or value.do is Tag.SLOT or not value.varies & ~Varies.DATA:
                return value
            slot = stages.along_row(stages.add(Role.DERIVED, value.type, stage))
            stages.terms[stage][slot.number] = value
            return slot

        outer = dict.fromkeys([at_start, *firsts, *reachable(steps, in_part)])
        slots = {value: slot for value in outer if (slot := given(value)) is not value}
        firsts = [slots.get(first, first) for first in firsts]
        carried = [stages.along_row(stages.add(Role.CARRIED, f.type, stage)) for f in firsts]
        before = [make.select(slots[at_start], *pair) for pair in zip(firsts, carried, strict=True)]
        after = self._stepped(fuse(make, make.replace(steps, slots), in_part), before)
        stages.rows[stage] |= {s.number: value for s, value in zip(carried, after, strict=True)}
        self._stage_of |= dict.fromkeys((*before, *after), stage)
        return before, after

    def _handed_on(self, state: Value) -> Value:
        """A slot in which the serial part leaves it for later ones."""
        if state not in self._kept:
            stages, stage = self._stages, self._stage_of[state]
            self._kept[state] = stages.along_row(stages.add(Role.DERIVED, state.type, stage))
            stages.rows[stage][self._kept[state].number] = state
        return self._kept[state]

    def _stepped(self, steps: Sequence[Value], states: Sequence[Value]) -> list[Value]:
        return self._make.rewrite(
            steps, lambda v: states[v.number] if v.do is Tag.TERM else v, has_terms
        )

    # In a fold's loop.

    def _carried_scan(self, name: str, before: int, counter: Value, terms: list[Value]) -> Value:
        if (key := (name, counter, *terms)) not in self._states:
            starts, step = self._round(name, terms[0].type, terms)
            self._states[key] = self._folds.carry(counter, starts, terms, step)
        old, new = self._states[key]
        return old[0] if before else self._result(name, 0, new)

    def _round(
        self, name: str, type: DType, terms: list[Value]
    ) -> tuple[list[Value], Callable[[list[Value]], list[Value]]]:
        """A scan's states at the start, and how it gets the next ones."""
        make, call, zero = self._make, self._make.call, self._make.literal(type, 0)

        def linear(h: list[Value]) -> list[Value]:
            a, b = terms
            is_real = type.kind is Kind.FLOAT
            next = call("fma", a, h[0], b) if is_real else call("add", call("mul", a, h[0]), b)
            return [make.select(call("nonzero", a), next, b) if name == "resetting" else next]

        def log_sum(states: list[Value]) -> list[Value]:
            (top, rest), (x,) = states, terms
            gap = make.select(call("eq", top, x), zero, call("abs", call("sub", top, x)))
            share = call("exp", call("neg", gap))
            grown = call("fma", rest, share, share)
            rest = make.select(call("lt", top, x), grown, call("add", rest, share))
            return [call("max", top, x), rest]

        if name == "logsumexp":
            return [make.literal(type, -math.inf), zero], log_sum
        if terms[1:]:
            return [zero], linear
        return starts_of(make, name, type, False), partial(self._folds.round, name, terms[0])
