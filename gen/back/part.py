"""Lays out a part: the function that takes a block of elements from slots to slots.

A recurrence runs outside the loop over the elements, so that they step together. It thus cuts that
loop in two, and what the second half needs of the first is kept in arrays.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from gen.back.recurrence import Loop
from gen.back.systems import System, is_alone, is_system
from gen.back.uniforms import Uniforms
from gen.back.values import NOTHING, Stores, Tag, Value
from gen.dtypes import DType
from gen.graph import BY_LANE, IN_STEP, Varies, is_in_step, reachable
from gen.primitives import CALLABLE
from gen.scopes import Scopes

_IN_ARRAYS = (Tag.SLOT, Tag.HELD)
_COSTS = {
    **dict.fromkeys((Tag.SLOT, Tag.HELD, Tag.CARRIED, Tag.FOLDED, Tag.RANGE, Tag.SITE), 0),
    **dict.fromkeys((Tag.WRAP, Tag.ROUND), 2),
    **dict.fromkeys((Tag.READ, Tag.FETCH), 3),
    **dict.fromkeys((Tag.LOOP, Tag.FOLD), 32),
}


@dataclass(frozen=True)
class Advance:
    """How the elements take one step of a recurrence."""

    shared: list[Value]  # of k alone, so fetched from the thread that worked them out
    terms: list[Value]  # those that it reads
    by_lane: list[Value]  # the rest
    results: tuple[Value, ...]


@dataclass(frozen=True)
class Redo:
    """Takes each result that is not finite through the steps again, scaled so as not to overflow.
    It starts from the slots, so that it holds no registers during the first try."""

    read: list[int]  # the results, as how far back each is from p[n]
    picked: list[Value]  # from arrays, for that one element
    before: list[Value]
    in_step: list[Value]


@dataclass(frozen=True)
class Run:
    """A recurrence, and what each element computes before it."""

    loop: Loop | System
    before: list[Value]
    kept: list[Value]  # those of `before` that need an array
    by_k: list[Value]  # each thread of a warp works these out for one step, for all of them
    plain: Advance
    scaled: Advance | None
    redo: Redo | None


@dataclass(frozen=True)
class Part:
    """Every list of values has each after its args."""

    stores: Stores
    slots: dict[int, DType]  # all that it reads or writes, in order
    values: list[Value]  # all that it holds; the rest says where
    once: list[Value]  # the same for all elements
    runs: list[Run]
    last: list[Value]  # for each element, just before the stores
    scopes: Scopes[Tag]  # what is in the loops of folds is in no other list but `values`

    @property
    def cost(self) -> int:
        """Roughly, in instructions for each element. A recurrence's degree is not known here."""
        return cost_of(value for value in self.values if value.varies & BY_LANE)


def cost_of(values: Iterable[Value]) -> int:
    return sum(CALLABLE[v.name].cost if v.do is Tag.CALL else _COSTS.get(v.do, 1) for v in values)


def lay_out(stores: Stores, uniforms: Uniforms) -> Part:
    values = reachable(stores.values(), lambda value: value not in uniforms.words)
    slots = {value.number: value.type for value in values if value.do is Tag.SLOT}
    slots |= {slot: value.type for slot, value in stores.items()}
    once: list[Value] = []
    passes: list[list[Value]] = [[]]  # over the elements; all but the last end in a LOOP
    for value in values:
        if not value.varies & IN_STEP and not value.free:
            (passes[-1] if value.varies & Varies.ELEMENT else once).append(value)
            if value.do is Tag.LOOP:
                passes.append([])
    scopes = Scopes(stores.values())
    kept = _kept(passes, stores, scopes)
    runs = [_run(loop, before, kept, values) for *before, loop in passes[:-1]]
    return Part(stores, dict(sorted(slots.items())), values, once, runs, passes[-1], scopes)


def _kept(passes: list[list[Value]], stores: Stores, scopes: Scopes[Tag]) -> set[Value]:
    """The values that are used after their own pass."""
    kept = set(stores.values())
    for values in passes:
        own = set(values)
        for value in values:
            kept.update(need for need in scopes.needs(value) if need not in own)
            if value.do is Tag.LOOP:
                kept.update(reachable(_each_step(value), is_in_step))
    kept.update(arg for value in [*kept] if value.do is Tag.RANGE for arg in value.args)
    return {value for value in kept if value.type is not NOTHING}


def _each_step(value: Value) -> list[Value]:
    """What each step of a LOOP reads."""
    if is_system(value):
        system = System.of(value)
        return [system.degree, system.stop, *system.steps]
    loop = Loop.of(value)
    return [loop.degree, loop.step, *(loop.factors if is_alone(value) else loop.rescaled)]


def _run(value: Value, before: list[Value], kept: set[Value], values: list[Value]) -> Run:
    arrays = [each for each in before if each in kept and each.do not in _IN_ARRAYS]
    by_k = [each for each in in_step(*_each_step(value)) if not each.varies & BY_LANE]
    if is_system(value):
        system = System.of(value)
        return Run(system, before, arrays, by_k, _advance(*system.steps, system.stop), None, None)
    loop = Loop.of(value)
    scaled = _advance(loop.rescaled[0]) if loop.rescaled else None
    redo = _redo(loop, values) if loop.factors else None
    return Run(loop, before, arrays, by_k, _advance(loop.step), scaled, redo)


def _advance(*results: Value) -> Advance:
    inner = in_step(*results)
    by_lane = [value for value in inner if value.varies & BY_LANE]
    used = set(results).union(*(value.args for value in by_lane))
    return Advance(
        shared=[value for value in inner if value in used and not value.varies & BY_LANE],
        terms=[value for value in by_lane if value.do is Tag.TERM],
        by_lane=[value for value in by_lane if value.do is not Tag.TERM],
        results=results,
    )


def _redo(loop: Loop, values: list[Value]) -> Redo:
    again = reachable(
        [*loop.start, *loop.factors],
        lambda value: (
            bool(value.varies & (IN_STEP | BY_LANE))
            and (value.do is not Tag.HELD or bool(value.free))
        ),
    )
    outer = [v for v in again if v.varies & Varies.ELEMENT and not is_in_step(v) and not v.free]
    return Redo(
        read=[v.number for v in values if v.do is Tag.HELD and v.args[0] is loop.value],
        picked=[value for value in outer if value.do in _IN_ARRAYS],
        before=[value for value in outer if value.do not in _IN_ARRAYS],
        in_step=in_step(*loop.factors),
    )


def in_step(*roots: Value) -> list[Value]:
    return list(filter(is_in_step, reachable(roots, is_in_step)))
