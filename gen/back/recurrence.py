"""Regroups the step of a recurrence, so that little of it is left to do for each element.

A float step that is linear in the terms becomes a sum of factor * term. Each factor is a sum of
weight * atom, where a weight depends on k alone and is computed once for a whole warp. Legendre's
step, with its division, comes down to two multiplications and one fma, or to one of each on
terms that are scaled.
"""

from dataclasses import dataclass

from gen.back.values import Tag, Value, Values
from gen.dtypes import I64, DType, Kind
from gen.graph import BY_LANE, IN_STEP, Varies, reachable

_MOST_PRODUCTS = 16

Product = tuple[Value | None, Value | None]  # an atom and a term; None stands for 1
Sum = dict[Product, Value]  # with the weight of each


@dataclass(frozen=True)
class Loop:
    """A LOOP value, and its args by name."""

    value: Value
    degree: Value
    step: Value
    start: tuple[Value, ...]  # the terms held before the first step, newest first
    factors: tuple[Value, ...]  # of each term, if the step is linear and homogeneous
    rescaled: tuple[Value, ...]  # if it has a shorter step on scaled terms: that, and the scale

    @staticmethod
    def of(loop: Value) -> "Loop":
        degree, step, *rest = loop.args
        order = loop.number
        start, factors, rescaled = rest[:order], rest[order : 2 * order], rest[2 * order :]
        return Loop(loop, degree, step, tuple(start), tuple(factors), tuple(rescaled))


def make_loop(make: Values, degree: Value, step: Value, first: list[Value]) -> Value:
    order = len(first)
    factors: list[Value] = []
    rescaled: list[Value] = []
    expanded = _Expander(make, step.type).expand(step) if step.type.kind is Kind.FLOAT else None
    if expanded is not None:
        step, factors = _factorise(make, step.type, expanded, order)
        is_alone = any(value.free for value in (step, *first))  # in a fold, away from its warp
        is_alone |= bool(degree.varies)
        if len(factors) == 2 and not is_alone and _gains_from_rescaling(*factors):
            rescaled = _rescale(make, expanded, factors[1])
    start = [_start(make, degree, first, back) for back in range(order)]
    return make.node(Tag.LOOP, step.type, degree, step, *start, *factors, *rescaled, number=order)


def _gains_from_rescaling(newer: Value, older: Value) -> bool:
    """Whether the newer term's factor is made anew for each element, and the older one's is not."""
    both = Varies.STEP | Varies.ELEMENT
    return newer.varies & both == both and older.varies & both == Varies.STEP


def _rescale(make: Values, step: Sum, older: Value) -> list[Value]:
    """Dividing p[k] by s[k], where s[k+1] = older * s[k-1], makes the older term's factor 1."""
    type = older.type
    scale = make.call("term_scale", older)
    ratio = make.call("scale_ratio", scale)
    scaled = {
        (atom, term): make.literal(type, 1)
        if term and term.number
        else make.call("mul", weight, ratio)
        for (atom, term), weight in step.items()
    }
    return [_factorise(make, type, scaled, 2)[0], scale]


def _start(make: Values, degree: Value, first: list[Value], back: int) -> Value:
    """A degree below the order takes no steps, and the terms before p[0] are 0."""
    value = first[-1 - back]
    for small in range(len(first) - 1):
        held = first[small - back] if small >= back else make.literal(value.type, 0)
        value = make.select(make.call("eq", degree, make.literal(I64, small)), held, value)
    return value


class _Expander:
    def __init__(self, make: Values, type: DType) -> None:
        self.make = make
        self.type = type
        self.one = make.literal(type, 1)

    def expand(self, step: Value) -> Sum | None:
        """The step as a sum of products; None unless it is linear in the terms."""
        sums: dict[Value, Sum | None] = {}
        for value in reachable([step], self._is_mixed):
            args = [sums[arg] for arg in value.args] if self._is_mixed(value) else []
            known = [arg for arg in args if arg is not None]
            found = self._combine(value, known) if args and len(known) == len(args) else None
            fits = found is not None and len(found) <= _MOST_PRODUCTS
            sums[value] = found if fits else self._whole(value)
        return sums[step]

    def _is_mixed(self, value: Value) -> bool:
        arithmetic = value.name in ("add", "sub", "neg", "mul", "div")
        return arithmetic and bool(value.varies & IN_STEP and value.varies & BY_LANE)

    def _whole(self, value: Value) -> Sum | None:
        if value.do is Tag.TERM:
            return {(None, value): self.one}
        if value.varies & Varies.TERM:
            return None
        return {(value, None): self.one} if value.varies & Varies.ELEMENT else {(None, None): value}

    def _combine(self, value: Value, args: list[Sum]) -> Sum | None:
        make = self.make
        if value.name in ("neg", "sub"):
            args[-1] = {key: make.call("neg", weight) for key, weight in args[-1].items()}
        if value.name == "mul":
            return self._multiply(args[0], args[1])
        if value.name != "div":
            return self._add([item for arg in args for item in arg.items()])
        divisor = value.args[1]
        if divisor.varies & Varies.TERM:
            return None
        if divisor.varies & Varies.ELEMENT:
            return self._multiply(args[0], {(make.call("div", self.one, divisor), None): self.one})
        return {key: make.call("div", weight, divisor) for key, weight in args[0].items()}

    def _add(self, items: list[tuple[Product, Value]]) -> Sum:
        total: Sum = {}
        for key, weight in items:
            total[key] = self.make.call("add", total[key], weight) if key in total else weight
        return total

    def _multiply(self, left: Sum, right: Sum) -> Sum | None:
        items = []
        for (atom, term), weight in left.items():
            for (other_atom, other_term), other_weight in right.items():
                if term and other_term:
                    return None
                both = _times(self.make, atom, other_atom) if atom and other_atom else None
                product = (both or atom or other_atom, term or other_term)
                items.append((product, _times(self.make, weight, other_weight)))
        return self._add(items)


def _factorise(make: Values, type: DType, step: Sum, order: int) -> tuple[Value, list[Value]]:
    one = make.literal(type, 1)
    groups: dict[Value | None, list[tuple[Value, Value]]] = {}
    for (atom, term), weight in step.items():
        groups.setdefault(term, []).append((weight, atom or one))
    factors = {term: _dot(make, pairs) for term, pairs in groups.items()}
    total = _dot(make, [(factor, term or one) for term, factor in factors.items()])
    if None in factors:
        return total, []
    by_back = {term.number: factor for term, factor in factors.items() if term}
    return total, [by_back.get(back, make.literal(type, 0)) for back in range(order)]


def _dot(make: Values, pairs: list[tuple[Value, Value]]) -> Value:
    """A chain of fma that starts from a product that is free, if there is one."""
    pairs = sorted(pairs, key=lambda pair: not any(_sign(make, value) for value in pair))
    total = _times(make, *pairs[0])
    for left, right in pairs[1:]:
        total = make.call("fma", left, right, total)
    return total


def _times(make: Values, left: Value, right: Value) -> Value:
    for unit, other in ((left, right), (right, left)):
        if sign := _sign(make, unit):
            return other if sign > 0 else make.call("neg", other)
    return make.call("mul", left, right)


def _sign(make: Values, value: Value) -> int:
    """1 or -1 for a value that is known to be that, else 0."""
    one = make.literal(value.type, 1)
    return 1 if value is one else -1 if value.name == "neg" and value.args[0] is one else 0
