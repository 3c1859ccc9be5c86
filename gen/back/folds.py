"""A fold that a part runs itself, as a loop that carries values from round to round."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gen.back.values import NOTHING, Tag, Value, Values
from gen.dtypes import I32, I64, DType, Kind
from gen.graph import IN_STEP, Varies, mask_of, reachable
from gen.passes.work import Unsupported


@dataclass(frozen=True)
class Fold:
    """A FOLD value, and its args by name."""

    value: Value
    starts: tuple[Value, ...]
    carried: tuple[Value, ...]
    nexts: tuple[Value, ...]
    ranges: tuple[Value, ...]  # from the outside in

    @staticmethod
    def of(fold: Value) -> "Fold":
        n, args = fold.number, fold.args
        return Fold(fold, args[:n], args[n : 2 * n], args[2 * n : 3 * n], args[3 * n :])

    @property
    def is_together(self) -> bool:
        """Whether the elements in hand go round together; see gen.passes.framing."""
        return self.ranges[0].number % 2 == 0

    @property
    def sums_floats(self) -> bool:
        return self.value.name == "sum" and not self.starts[0].type.is_int

    @property
    def join(self) -> str:
        """The function that joins two totals, or two picks. A product of floats has none."""
        name, type = self.value.name, self.starts[0].type
        return "" if name == "prod" and not type.is_int else f"{type}_{_JOINS.get(name, name)}"

    def depth_of(self, value: Value) -> int:
        """The loop that a value of the body belongs in."""
        return max((n for n, r in enumerate(self.ranges) if value.free >> r.number & 1), default=0)


class Folds:
    def __init__(self, make: Values) -> None:
        self._make = make
        self._numbers: dict[object, int] = {}
        self._states: dict[Value, tuple[Value, Value]] = {}  # of scans: the start and the next

    def carry(
        self,
        counter: Value,
        starts: Sequence[Value],
        needs: Sequence[Value],
        step: Callable[[list[Value]], list[Value]],
    ) -> tuple[list[Value], list[Value]]:
        """States that the loop of a counter is to carry: before a round, and after it."""
        make, varies = self._make, 0
        for value in (*starts, *needs):
            varies |= value.varies & ~IN_STEP
        numbers = range(len(self._states), len(self._states) + len(starts))
        before = [
            make.node(Tag.CARRIED, start.type, counter, name="state", number=n, varies=varies)
            for n, start in zip(numbers, starts, strict=True)
        ]
        after = step(before)
        self._states |= zip(before, zip(starts, after, strict=True), strict=True)
        return before, after

    def total(self, name: str, args: Sequence[Value], ways: int) -> Value:
        """`args` are the `ways` terms of a round, perhaps a mask, and the ranges."""
        make, term = self._make, args[0]
        ranges = [arg for arg in args if arg.do is Tag.RANGE]
        mask = args[ways : -len(ranges)]
        together = ranges[0].number % 2 == 0
        varies = Varies.ELEMENT if together else 0
        for arg in args:
            varies |= arg.varies
        starts = starts_of(make, name, term.type, together)
        counter = make.node(Tag.COUNTER, I64, number=ranges[-1].number)
        carried = [
            make.node(
                Tag.CARRIED, start.type, counter, number=self._number(name, n, *args), varies=varies
            )
            for n, start in enumerate(starts)
        ]
        terms, nexts = args[:ways], carried
        while name == "sum" and len(terms) > 1:  # as a tree, so that a round loses no more
            terms = [make.call("add", *pair) for pair in zip(terms[::2], terms[1::2], strict=True)]
        for way, each in enumerate(terms):
            if name.startswith("arg"):
                nexts = self._pick(name, each, nexts, self._position(ranges, way, ways))
            else:
                nexts = self.round(name, each, nexts)
        nexts = [
            make.select(mask[0], a, b) if mask else a for a, b in zip(nexts, carried, strict=True)
        ]
        for state in self._states_in(args, ranges):
            start, next = self._states[state]
            if next.do is Tag.CARRIED:  # the loop sets them one by one, so this takes a copy
                next = make.select(make.literal(I32, 1), next, next)
            starts, carried, nexts = [*starts, start], [*carried, state], [*nexts, next]
        fold = make.node(
            Tag.FOLD, NOTHING, *starts, *carried, *nexts, *ranges, name=name, number=len(starts)
        )
        if name == "prod" and not term.type.is_int:
            return make.call("product_end", *(self._result(fold, n) for n in (0, 1)))
        return self._result(fold, int(name.startswith("arg")))

    def _states_in(self, roots: Sequence[Value], ranges: Sequence[Value]) -> list[Value]:
        found: dict[Value, None] = {}
        counters = mask_of(span.number for span in ranges)
        while roots and self._states:
            values = reachable(roots, lambda value: bool(value.free & counters))
            more = [v for v in values if v in self._states and v.free & counters and v not in found]
            found |= dict.fromkeys(more)
            roots = [self._states[state][1] for state in more]
        if found and ranges[1:]:
            raise Unsupported("a position over several indices cannot have a scan over one of them")
        return list(found)

    def _number(self, *key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _result(self, fold: Value, number: int) -> Value:
        return self._make.node(Tag.FOLDED, fold.args[number].type, fold, number=number)

    def round(self, name: str, term: Value, carried: list[Value]) -> list[Value]:
        make, total = self._make, carried[0]
        if len(carried) == 1:
            return [make.call(_JOINS[name], total, term)]
        if name == "sum":  # what it loses to rounding goes into the next term
            more = make.call("add", term, carried[1])
            after = make.call("add", total, more)
            return [after, make.call("lost", total, more, after)]
        mantissa, exponent = split(make, term)
        mantissa, over = split(make, make.call("mul", total, mantissa))
        return [mantissa, make.call("add", carried[1], make.call("add", exponent, over))]

    def _position(self, ranges: list[Value], way: int, ways: int) -> Value:
        """Of a term, where the elements go round together."""
        make = self._make
        position, *counters = (make.node(Tag.COUNTER, I64, number=r.number) for r in ranges)
        steps = [(its.args[1], counter) for its, counter in zip(ranges[1:], counters, strict=True)]
        if ways > 1:
            steps.append((make.literal(I64, ways), make.literal(I64, way)))
        for length, step in steps:
            position = make.call("add", make.call("mul", position, length), step)
        return position

    def _pick(self, name: str, term: Value, carried: list[Value], position: Value) -> list[Value]:
        make, (best, at, *counted) = self._make, carried
        wins = make.call("not", make.call("ge" if name == "argmax" else "le", best, term))
        if not term.type.is_int:
            wins = make.call("and", wins, make.call("eq", best, best))
        if counted:
            position, counted = counted[0], [make.call("add", counted[0], make.literal(I64, 1))]
        return [make.select(wins, term, best), make.select(wins, position, at), *counted]


_JOINS = {"sum": "add", "prod": "mul", "amax": "max", "any": "max", "amin": "min", "all": "min"}


def split(make: Values, value: Value) -> tuple[Value, Value]:
    """A float as a mantissa near 1 and a power of two."""
    exponent = make.call("exponent", value)
    return make.call("mantissa", value, exponent), make.node(Tag.WIDEN, I64, exponent)


def starts_of(make: Values, name: str, type: DType, together: bool) -> list[Value]:
    zero = make.literal(I64, 0)
    if name.endswith(("max", "min")):
        bits, is_signed = 8 * type.size, type.kind is Kind.SINT
        ends = -is_signed << bits - 1, (1 << bits - is_signed) - 1
        worst = make.literal(
            type, (ends if type.is_int else (-math.inf, math.inf))[name.endswith("min")]
        )
        return [worst, *[zero] * (2 - together)] if name.startswith("arg") else [worst]
    start = make.literal(type, int(name in ("prod", "all")))
    if type.is_int:
        return [start]
    return [start, zero] if name == "prod" else [start] * (2 - together)


def fuse(
    make: Values, roots: Sequence[Value], repeats: Callable[[Value], bool] = lambda v: bool(v.free)
) -> list[Value]:
    """Joins each sum that `repeats`, as in a loop, with such a product that nothing else uses."""
    values = reachable(roots)
    uses = Counter(arg for value in values for arg in value.args) + Counter(roots)
    new: dict[Value, Value] = {}
    for value in values:
        args = [new[arg] for arg in value.args]
        new[value] = make.with_args(value, args)
        if not (repeats(value) and value.name in ("add", "sub") and value.type.kind is Kind.FLOAT):
            continue
        for side in (1, 0):
            if args[side].name == "mul" and repeats(args[side]) and uses[value.args[side]] == 1:
                terms = [*args[side].args, args[1 - side]]
                if value.name == "sub":
                    terms[0 if side else 2] = make.call("neg", terms[0 if side else 2])
                new[value] = make.call("fma", *terms)
                break
    return [new[root] for root in roots]
