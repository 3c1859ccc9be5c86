"""Simplifies the integers of a factor, once its last folded index is a run's number and a constant.

With `k` as `32 * run + 5`, `k / 32` is `run` and `k % 16` is 5. So the elements of a run come to
share all that belongs to their block.
"""

import math
import operator
from collections.abc import Callable

from gen.back.values import Tag, Value, Values
from gen.dtypes import I64, DType, Kind
from gen.graph import reachable
from gen.linear import Linear, Sum, part

MOST_COORDINATE = 1 << 30  # the planner takes no runs on a longer axis
_MOST = 1 << 62

_FOLDS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "eq", "ne")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **dict.fromkeys(("and", "bit_and"), operator.and_),
    **dict.fromkeys(("or", "bit_or"), operator.or_),
    "bit_xor": operator.xor,
    "min": min,
    "max": max,
}
_NATURAL_FOLDS: dict[str, Callable[[int, int], int]] = {
    "div": lambda a, b: a // b if b else 0,
    "rem": lambda a, b: a % b if b else 0,
    "shr": lambda a, b: a >> min(b, 64),
    "shl": lambda a, b: a << min(b, 64),
}


def literal_of(value: Value) -> int | None:
    return int(value.value) if value.do is Tag.LITERAL and value.type.is_int else None


def wrapped(number: int, type: DType) -> int:
    half = (type.kind is Kind.SINT) << 8 * type.size - 1
    return (number + half) % (1 << 8 * type.size) - half


class Counting:
    """`assumed` gathers what the host must find true of sizes and scalars."""

    def __init__(self, make: Values, run: Value, length: int) -> None:
        self._make, self._run, self._length = make, run, length
        self.linear = Linear(make, Tag.LITERAL, Tag.CALL)
        self._greatest: dict[Value, int | None] = {}
        self.assumed: dict[Value, None] = {}

    def simplify(self, value: Value) -> Value:
        """Given that its args are simple."""
        make, args = self._make, [literal_of(arg) for arg in value.args]
        if value.do is Tag.SELECT and args[0] is not None:
            return value.args[1 if args[0] else 2]
        if value.do is Tag.CONVERT and args[0] is not None and value.type.is_int:
            return make.literal(value.type, wrapped(args[0], value.type))
        if value.do is not Tag.CALL or not value.args[0].type.is_int:
            return value
        first, last = args[0], args[-1]
        if len(args) == 2 and first is not None and last is not None:
            folds = _FOLDS | _NATURAL_FOLDS if min(first, last) >= 0 else _FOLDS
            if fold := folds.get(value.name):
                return make.literal(value.type, wrapped(int(fold(first, last)), value.type))
        return self._of_index(value, last) if value.args[0].type is I64 else value

    def greatest(self, root: Value) -> int | None:
        """None unless it is known to lie between 0 and some bound."""
        known = self._greatest
        for value in reachable([root], lambda value: value not in known):
            if value not in known:
                most = self._bound(value, [known[arg] for arg in value.args])
                fits = most is not None and most < min(_MOST, 1 << 8 * value.type.size - 1)
                known[value] = most if fits else None
        return known[root]

    def _bound(self, value: Value, args: list[int | None]) -> int | None:
        if (number := literal_of(value)) is not None:
            return number if number >= 0 else None
        if value.do is Tag.AXIS:
            return MOST_COORDINATE
        if not value.type.is_int or not args or args[0] is None or args[-1] is None:
            return None
        if value.do is Tag.CONVERT:
            return args[0]
        name, by = value.name if value.do is Tag.CALL else "", literal_of(value.args[-1])
        if name in ("add", "mul", "min"):
            return _FOLDS[name](args[0], args[-1])
        if name in ("div", "rem") and by:
            return args[0] // by if name == "div" else min(args[0], by - 1)
        return None

    def _of_index(self, value: Value, by: int | None) -> Value:
        name = value.name.removesuffix("_by")
        if name in ("add", "sub", "mul"):
            total = self.linear.expand(value)
            return value if any(total) else self.linear.node(total)
        if name == "shr" and by is not None and 0 <= by < 31:
            name, by = "div", 1 << by
        elif name == "bit_and" and by is not None and by > 0 and not by & by + 1:
            name, by = "rem", by + 1
        if name not in ("div", "rem", "lt", "le", "gt", "ge") or value.args[-1].varies:
            return value
        if (by is None and name not in ("div", "rem")) or not (total := self._natural(value)):
            return value
        if by is None:
            return self._by_uniform(value, total)
        if name in ("div", "rem"):
            return self._divided(name, total, by) if by > 0 else value
        return self._compared(name, total, by) if any(total) and abs(by) < _MOST else value

    def _natural(self, value: Value) -> Sum[Tag]:
        """Its first arg, if that follows the run and is never negative."""
        if self._run not in reachable(value.args[:1]):
            return {}
        total = self.linear.expand(value.args[0])
        varying = (factor for factors in total for factor in factors if factor.varies)
        if min(total.values(), default=0) < 0 or any(self.greatest(f) is None for f in varying):
            return {}
        whole: Sum[Tag] = {}
        for factors, weight in total.items():
            if factors and not factors[0].varies and weight % self._length:
                factors, weight = (self._runs_in(factors[0]), *factors[1:]), weight * self._length
            for factor in (factor for factor in factors if not factor.varies):
                self._assume_natural(factor)
            whole[factors] = whole.get(factors, 0) + weight
        return whole if self.greatest(self.linear.node(whole)) is not None else {}

    def _assume_natural(self, size: Value) -> None:
        make = self._make
        self.assumed[make.call("ge", size, make.literal(I64, 0))] = None
        self.assumed[make.call("le", size, make.literal(I64, MOST_COORDINATE >> 5))] = None
        self._greatest = {v: most for v, most in self._greatest.items() if most is not None}
        self._greatest[size] = MOST_COORDINATE >> 5

    def _runs_in(self, size: Value) -> Value:
        """It is taken for a whole number of runs."""
        make, length = self._make, self._make.literal(I64, self._length)
        self.assumed[make.call("eq", make.call("rem", size, length), make.literal(I64, 0))] = None
        return make.call("div", size, length)

    def _divided(self, name: str, total: Sum[Tag], by: int) -> Value:
        make, node = self._make, self.linear.node
        whole = {f: weight // by for f, weight in total.items() if f and not weight % by}
        rest = part(total, lambda factors: bool(factors) and factors not in whole)
        whole[()], constant = divmod(total.get((), 0), by)
        common = math.gcd(by, *rest.values())
        result: Sum[Tag] = whole if name == "div" else {(): constant % common}
        if rest:
            left = {f: weight // common for f, weight in (*rest.items(), ((), constant))}
            piece = make.call(name, node(_nonzero(left)), make.literal(I64, by // common))
            result[piece,] = result.get((piece,), 0) + (1 if name == "div" else common)
        return node(_nonzero(result))

    def _by_uniform(self, value: Value, total: Sum[Tag]) -> Value:
        make, lane = self._make, total.get((), 0) % self._length
        if any(weight % self._length for factors, weight in total.items() if factors):
            return value
        self.assumed[make.call("gt", self._runs_in(value.args[-1]), make.literal(I64, 0))] = None
        first = self.linear.node(_nonzero(total | {(): total.get((), 0) - lane}))
        shared = make.with_args(value, [first, *value.args[1:]])
        is_quotient = value.name.startswith("div")
        return shared if is_quotient else make.call("add", shared, make.literal(I64, lane))

    def _compared(self, name: str, total: Sum[Tag], bound: int) -> Value:
        make, rest = self._make, part(total, bool)
        common = math.gcd(*rest.values())
        end = bound + (name in ("le", "gt")) - total.get((), 0)
        left = self.linear.node({factors: weight // common for factors, weight in rest.items()})
        return make.call(
            "lt" if name[0] == "l" else "ge", left, make.literal(I64, -(-end // common))
        )


def _nonzero(total: Sum[Tag]) -> Sum[Tag]:
    return {factors: weight for factors, weight in total.items() if weight}
