"""Makes the loops of recurrences that are coupled, or whose elements end at different steps.

Each is a system of first-order states. Its quick form can overflow where the recurrence as written
would not, so an element that ends on a state that is not finite then goes through that one, alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from gen.back import quick_steps
from gen.back.recurrence import Loop, make_loop
from gen.back.values import NOTHING, Tag, Value, Values
from gen.dtypes import I32, I64, Kind
from gen.graph import Varies


@dataclass(frozen=True)
class System:
    """A LOOP value of no order, and its args by name."""

    value: Value
    degree: Value  # an i32; below 1 it takes no steps
    stop: Value
    start: tuple[Value, ...]
    steps: tuple[Value, ...]

    @staticmethod
    def of(loop: Value) -> "System":
        degree, stop, *rest = loop.args
        count = len(rest) // 2
        return System(loop, degree, stop, tuple(rest[:count]), tuple(rest[count:]))

    @property
    def stops(self) -> bool:
        return self.stop.do is not Tag.LITERAL or bool(self.stop.value)

    @property
    def has_degrees(self) -> bool:
        """Whether each element has its own."""
        return bool(self.degree.varies)

    @property
    def is_ragged(self) -> bool:
        """Whether its elements may end at different steps."""
        return self.stops or self.has_degrees


def is_system(loop: Value) -> bool:
    return not loop.number


def is_alone(loop: Value) -> bool:
    """Whether each element goes through it in turn, and not all those in hand together."""
    return loop.type is NOTHING


def states_of(make: Values, args: Sequence[Value]) -> list[Value]:
    """Each state at the end of a system, given the args of its Do.RECURRENCE."""
    degree, stop, *rest = args
    start, steps = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    quick = quick_steps.rewrite(make, stop, start, steps)
    ends = _ends(make, _system(make, degree, quick.stop, quick.start, quick.steps))
    parts = iter(ends)
    states = [
        make.call("complex", next(parts), next(parts))
        if first.type.kind is Kind.COMPLEX
        else next(parts)
        for first in start
    ]
    if not quick.may_overflow:
        return states
    lost, again = _lost(make, ends, degree)
    written = _ends(make, _system(make, again, stop, start, steps, alone=True))
    return list(map(partial(make.select, lost), written, states))


def terms_of(make: Values, degree: Value, step: Value, first: list[Value]) -> list[Value]:
    """p[n], p[n-1]... of one recurrence whose degree varies."""
    loop = Loop.of(make_loop(make, degree, step, first))
    is_complex = step.type.kind is Kind.COMPLEX
    if loop.value.free and not is_complex:
        return _ends(make, loop.value)
    given = make.literal(I64, len(first) - 1)
    step, k = loop.step, make.node(Tag.K, I64)
    if given.value:
        later = make.call("add", k, given)
        (step,) = make.rewrite([step], lambda v: later if v is k else v, _has_k)
    older = [make.node(Tag.TERM, step.type, number=back) for back in range(len(first) - 1)]
    rounds = make.call("sub", degree, given) if given.value else degree
    never = make.literal(I32, 0)
    if is_complex:
        return states_of(make, [rounds, never, *loop.start, step, *older])
    terms = _ends(make, _system(make, rounds, never, loop.start, [step, *older]))
    if not loop.factors:
        return terms
    lost, again = _lost(make, terms, degree)
    scaled = make.node(Tag.LOOP, NOTHING, again, *loop.value.args[1:], number=len(first))
    return list(map(partial(make.select, lost), _ends(make, scaled), terms))


def _system(
    make: Values,
    degree: Value,
    stop: Value,
    start: Sequence[Value],
    steps: Sequence[Value],
    alone: bool = False,
) -> Value:
    rounds = make.node(Tag.CONVERT, I32, degree)
    return make.node(Tag.LOOP, NOTHING if alone else I32, rounds, stop, *start, *steps)


def _ends(make: Values, loop: Value) -> list[Value]:
    start = System.of(loop).start if is_system(loop) else Loop.of(loop).start
    return [make.node(Tag.HELD, first.type, loop, number=n) for n, first in enumerate(start)]


def _lost(make: Values, ends: Sequence[Value], degree: Value) -> tuple[Value, Value]:
    """Whether an element must go again, and the degree of that second loop."""
    tests = [make.call("isfinite", end) for end in ends if end.type.kind is Kind.FLOAT]
    lost = make.call("not", reduce(partial(make.call, "and"), tests))
    return lost, make.select(lost, degree, make.literal(I64, 0))


def _has_k(value: Value) -> bool:
    return bool(value.varies & Varies.STEP)
