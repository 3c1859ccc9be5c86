"""Rewrites the steps of a system as one would by hand.

A complex state becomes two real ones, which vectorise. Products are fused with sums, complex ones
lose their guard against overflow, and `abs(z) > r` compares squares.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gen.back.values import Tag, Value, Values
from gen.dtypes import F32, I32, Kind
from gen.graph import Varies, is_in_step, reachable

_ORDERS = ("lt", "le", "gt", "ge")
_PLAIN_RADIUS = 2.0**20  # up to this far from 1, squares near a radius's are safe as they are


class Quick(NamedTuple):
    stop: Value
    start: list[Value]  # a complex state has two places in these
    steps: list[Value]
    may_overflow: bool  # where the steps as written would not


def rewrite(make: Values, stop: Value, start: Sequence[Value], steps: Sequence[Value]) -> Quick:
    reals = _Reals(make, start)
    stop, *steps = make.rewrite([stop, *steps], reals.change, is_in_step)
    stop, *steps = _fuse(make, [stop, *(part for step in steps for part in reals.parts(step))])
    firsts = [part for first in start for part in reals.parts(first)]
    return Quick(stop, firsts, steps, reals.may_overflow)


class _Reals:
    """In a step, a complex value is made from its parts, and is left out if only those are used."""

    def __init__(self, make: Values, start: Sequence[Value]) -> None:
        self._make, self._call, self.may_overflow = make, make.call, False
        self._numbers = [0]  # the first real state of each
        for first in start:
            self._numbers.append(self._numbers[-1] + 1 + (first.type.kind is Kind.COMPLEX))
        # Overflow shows only in a float state.
        self._can_tell = any(not first.type.is_int for first in start)

    def parts(self, value: Value) -> Sequence[Value]:
        make = self._make
        if value.type.kind is not Kind.COMPLEX:
            return [value]
        if value.do is Tag.CALL and value.name == "complex":
            return value.args
        if value.do is Tag.CONVERT and value.args[0].type is value.type.real:
            return [value.args[0], make.literal(value.type.real, 0)]
        return [make.call(name, value) for name in ("real", "imag")]

    def change(self, value: Value) -> Value:
        if value.do is Tag.TERM:
            first, end = self._numbers[value.number : value.number + 2]
            terms = [
                self._make.node(Tag.TERM, value.type.real, number=n) for n in range(first, end)
            ]
            return self._call("complex", *terms) if terms[1:] else terms[0]
        if value.do is Tag.CALL and value.name in _ORDERS:
            return self._compare(value)
        if not value.args or value.args[-1].type.kind is not Kind.COMPLEX:
            return value
        if value.name in ("real", "imag"):
            return self.parts(value.args[0])[value.name == "imag"]
        parts = self._arithmetic(value)
        return self._call("complex", *parts) if parts else value

    def _arithmetic(self, value: Value) -> Sequence[Value]:
        call, name = self._call, value.name
        if value.do is Tag.SELECT:
            arms = zip(*map(self.parts, value.args[1:]), strict=True)
            return [self._make.select(value.args[0], *pair) for pair in arms]
        if name in ("add", "sub", "neg"):
            return [call(name, *each) for each in zip(*map(self.parts, value.args), strict=True)]
        if name == "conj":
            real, imag = self.parts(value.args[0])
            return [real, call("neg", imag)]
        if name != "mul" or not self._can_risk(value):
            return []
        (a, b), (c, d) = map(self.parts, value.args)
        real = call("sub", call("mul", a, c), call("mul", b, d))
        if a is c and b is d:
            return [real, call("mul", call("add", a, a), b)]
        return [real, call("add", call("mul", a, d), call("mul", b, c))]

    def _compare(self, value: Value) -> Value:
        """Both sides are scaled by a power of two that brings the radius near 1."""
        make, call, type = self._make, self._call, value.args[0].type
        for side in (0, 1):
            size, radius = value.args[side], value.args[1 - side]
            is_abs = size.name == "abs" and size.args[0].type.kind is Kind.COMPLEX
            if not is_abs or is_in_step(radius) or not self._can_risk(size):
                continue
            parts = self.parts(size.args[0])
            if radius.do is not Tag.LITERAL or not 1 / _PLAIN_RADIUS < radius.value < _PLAIN_RADIUS:
                most = make.literal(I32, 100 if type is F32 else 1000)
                power = call("min", call("max", call("ilogb", radius), call("neg", most)), most)
                scale = call("ldexp", make.literal(type, 1), call("neg", power))
                radius, *parts = (call("mul", each, scale) for each in (radius, *parts))
            square = call("add", *(call("mul", part, part) for part in parts))
            sides = square, call("mul", radius, call("abs", radius))
            return call(value.name, sides[side], sides[1 - side])
        return value

    def _can_risk(self, value: Value) -> bool:
        can = self._can_tell and bool(value.varies & Varies.TERM)
        self.may_overflow |= can
        return can


def _fuse(make: Values, roots: Sequence[Value]) -> list[Value]:
    """Joins each sum with a product that nothing else uses."""
    values = [value for value in reachable(roots, is_in_step) if is_in_step(value)]
    uses = Counter(arg for value in values for arg in value.args) + Counter(roots)
    new: dict[Value, Value] = {}
    for value in values:
        args = [new.get(arg, arg) for arg in value.args]
        new[value] = make.with_args(value, args)
        is_sum = value.name in ("add", "sub") and value.type.kind is Kind.FLOAT
        for side, arg in enumerate(value.args if is_sum else ()):
            if arg.name == "mul" and is_in_step(arg) and uses[arg] == 1:
                new[value] = _fused(make, value.name, args, side)
    return [new.get(root, root) for root in roots]


def _fused(make: Values, name: str, args: Sequence[Value], side: int) -> Value:
    (a, b), other = args[side].args, args[1 - side]
    if name == "sub":
        a, other = (make.call("neg", a), other) if side else (a, make.call("neg", other))
    return make.call("fma", a, b, other)
