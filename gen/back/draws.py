"""Finds the random draws that can share Philox blocks.

A draw is a plain call, which works out a whole block for one word of it. Printers do better with
two kinds: those of the elements in hand, and those of a loop's rounds.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import gcd

from gen.back.values import NOTHING, Tag, Value, Values
from gen.graph import reachable
from gen.linear import Linear, part

_DRAWS = ("random", "random64")
_ONLY_NAMED = (Tag.SLOT, Tag.HELD)  # they take no statement, and later loops use their names
_MOST_WAYS = 8  # of a bundle
_MOST_SHARED = 32  # ways before one loop over the elements, since each takes an array


@dataclass(frozen=True)
class Bundle:
    """Draws with one seed, among the `ways` consecutive ones that start at the first."""

    distances: dict[Value, int]  # from the first
    ways: int

    @property
    def first(self) -> Value:
        return next(iter(self.distances))


@dataclass(frozen=True)
class Sharing:
    """How a list of values is worked out for the elements in hand."""

    bundles: list[tuple[Bundle, list[Value]]]  # each with the values that its first's args need
    rest: list[Value]  # for the loop that follows, which finds the draws in arrays


def is_draw(value: Value) -> bool:
    return value.do is Tag.CALL and value.name in _DRAWS


def bundles_of(values: Iterable[Value]) -> list[Bundle]:
    linear = Linear(Values(), Tag.LITERAL, Tag.CALL)
    alike: dict[tuple[str, Value, frozenset[tuple[tuple[Value, ...], int]]], dict[Value, int]] = {}
    for draw in filter(is_draw, values):
        seed, counter = draw.args
        while counter.do is Tag.CONVERT and counter.args[0].type.is_int and _is_long(counter):
            counter = counter.args[0]
        total = linear.expand(counter)
        key = draw.name, seed, frozenset(part(total, bool).items())
        alike.setdefault(key, {})[draw] = total.get((), 0)
    bundles = []
    for (name, _, terms), shifts in alike.items():
        pace = gcd(*(weight for factors, weight in terms if any(f.varies for f in factors)))
        for near in _clusters(shifts):
            low, high = min(near.values()), max(near.values())
            if name == "random" and pace == 2 and low == high:
                high |= 1  # with the gaps, the elements' draws are consecutive
            bundles.append(Bundle({d: shift - low for d, shift in near.items()}, high - low + 1))
    return bundles


def _clusters(shifts: dict[Value, int]) -> Iterator[dict[Value, int]]:
    near: dict[Value, int] = {}
    for draw, shift in sorted(shifts.items(), key=lambda item: item[1]):
        if near and (shift - min(near.values()) >= _MOST_WAYS or shift - max(near.values()) > 2):
            yield near
            near = {}
        near[draw] = shift
    yield near


def _is_long(conversion: Value) -> bool:
    return conversion.type.size == conversion.args[0].type.size == 8


def share(values: Sequence[Value], wanted: Collection[Value]) -> Sharing:
    """`wanted` has those of the values that are used elsewhere. What both a counter and the rest
    need is worked out twice, so a draw that waits for a loop or another draw is left as it is."""
    own, late = set(values), set[Value]()
    for value in values:
        if value.type is NOTHING or any(a in late or (a in own and is_draw(a)) for a in value.args):
            late.add(value)
    ways, bundles = 0, []
    for bundle in bundles_of(value for value in values if value not in late):
        if (ways := ways + bundle.ways) <= _MOST_SHARED:
            needs = reachable(bundle.first.args, own.__contains__)
            bundles.append((bundle, [value for value in needs if value in own]))
    if not bundles:
        return Sharing([], list(values))
    drawn = {draw for bundle, _ in bundles for draw in bundle.distances}
    for_draws = set(reachable(drawn, own.__contains__))
    roots = [v for v in values if v in wanted or v not in for_draws or v.do in _ONLY_NAMED]
    needed = set(reachable(roots, lambda value: value not in drawn)) - drawn
    return Sharing(bundles, [value for value in values if value in needed])
