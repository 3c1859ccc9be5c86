"""Types the terms of an op's recurrences, and makes their nodes.

One that stands alone keeps its order. All others come down to a list of first-order states.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce
from typing import NamedTuple

from gen import limits
from gen.dtypes import BOOL, I32, I64, U32, DType, Kind
from gen.front.program import Act, Instruction, Member, Program, System
from gen.front.promotion import join
from gen.front.report import Mistake, quoted
from gen.front.values import Builder, Const, Item, Span, Value, operand
from gen.graph import IN_STEP, has_terms, reachable
from gen.ir import Do, Node
from gen.primitives import PRIMITIVES

# The numbers of the TERMs that follow those of the members, until the states are counted off.
_AGE, _TAKEN, _STOPPED = (limits.COUPLED * limits.ORDER + n for n in range(3))


class _States(NamedTuple):
    numbers: dict[int, int]  # the state that each TERM has become
    starts: list[Node]
    steps: list[Node]
    stop: Node


class Recurrences:
    """Those of one run of a program. `redo` works the item of a ref out again."""

    def __init__(
        self,
        builder: Builder,
        program: Program,
        items: Sequence[Item | None],
        redo: Callable[[int], None],
    ) -> None:
        self._builder, self._program, self._items, self._redo = builder, program, items, redo
        self._types: dict[str, DType] = {}
        self._states: dict[System, _States] = {}

    def term(self, instruction: Instruction) -> Value:
        dtype = self._type(instruction.name, instruction.args)
        return Value(self._term(dtype.loaded, instruction.number), dtype)

    def next(self, instruction: Instruction) -> Value:
        step, *firsts = instruction.args
        dtype, item = self._type(instruction.name, firsts), self._items[step]
        dtype = join(dtype, item.dtype) if isinstance(item, Value) else dtype
        return Value(self._next(step, firsts, dtype, bool(instruction.number)), dtype)

    def read(self, instruction: Instruction, called: str, counts: bool) -> Value | None:
        """The term of a RECURRENCE or a RUNNING, or with `counts` the steps that were taken to it.
        Messages call its degree `called`."""
        system = self._program.systems[instruction]
        (member,) = (each for each in system.members if each.name == instruction.name)
        degree = None if instruction.act is Act.RUNNING else self._degree(instruction, system)
        if not self._settle(system):
            return None
        dtype = I64 if counts else self._types[member.name]
        if system.range is None:
            assert degree
            node = self._of_degree(system, member, degree, instruction.number, called, counts)
        else:
            at = partial(self._counted if counts else self._running, system, member)
            first = self._zero(I64) if counts else self._held(member.firsts[0], dtype)
            node = self._pick(system, first, at(-1), degree) if degree else at(instruction.number)
        return Value(node, dtype)

    def _type(self, name: str, firsts: Sequence[int]) -> DType:
        if name not in self._types:
            items = (self._items[ref] for ref in firsts)
            dtype = self._builder.common_type(*(operand(item) for item in items if item))
            self._types[name] = I32 if dtype is BOOL else dtype
        return self._types[name]

    def _settle(self, system: System) -> bool:
        """Widens the terms, and redoes what reads them, until they hold what the steps give."""
        while all(self._items[ref] is not None for ref in system.refs):
            is_settled = True
            for member in system.members:
                dtype, step = self._type(member.name, member.firsts), self._items[member.step]
                if isinstance(step, Value) and join(dtype, step.dtype) is not dtype:
                    self._types[member.name], is_settled = join(dtype, step.dtype), False
            if is_settled:
                return True
            for ref in self._program.in_loop.get(system.name, ()):
                if ref < len(self._items):
                    self._redo(ref)
        return False

    def _degree(self, instruction: Instruction, system: System) -> Node:
        item, back = self._items[instruction.args[0]], instruction.number
        assert item
        node = self._builder.position(item, "the degree of a recurrence")
        if node.varies & IN_STEP:
            raise Mistake("a degree cannot depend on the k or the terms of another recurrence")
        if system.range is not None:
            if node.free >> self._index(system).number & 1:
                p, t = instruction.name, self._program.code[system.range].name
                raise Mistake(
                    f"{quoted(p)} runs along the index {quoted(t)}; read it as {p}[{t}+1], "
                    f"{p}[{t}], {p}[{t}-1]..., or at a degree that does not depend on {quoted(t)}"
                )
        elif node.do is Do.CONST and not back <= node.value <= limits.DEGREE:
            degree = node.value - back if node.value < back else node.value
            raise Mistake(f"the degree of a recurrence is 0 to {limits.DEGREE:,}, not {degree:,}")
        return node

    def _of_degree(
        self, system: System, member: Member, degree: Node, back: int, called: str, counts: bool
    ) -> Node:
        """A degree that the host cannot test takes no steps if it is out of range."""
        rounds, order = degree, len(member.firsts)
        if degree.varies:
            most = limits.DEGREE + limits.ORDER - 1  # so that p[n] and p[n-1] share a loop
            rounds = self._select(self._within(degree, 0, most), degree, self._zero(I64))
        make, dtype = partial(self._builder.node, Do.RECURRENCE), self._types[member.name]
        if counts and not system.stops:
            node = self._less(rounds, back + order - 1)
        elif len(system.members) == 1 and not system.stops:
            step, *firsts = (self._held(ref, dtype) for ref in (member.step, *member.firsts))
            (step,) = self._renumbered([step], {member.term + n: n for n in range(order)})
            node = make(dtype.loaded, rounds, step, *firsts, name=called, number=back)
        else:
            numbers, starts, steps, stop = self._states_of(system)
            state = numbers[_TAKEN if counts else member.term + back]
            node = make(steps[state].type, rounds, stop, *starts, *steps, name=called, number=state)
            node = self._less(self._builder.cast(node, I64), order - 1) if counts else node
        if not degree.varies:
            return node
        is_valid = self._within(degree, back, limits.DEGREE + back)
        return self._select(is_valid, node, self._invalid(node.type))

    def _running(self, system: System, member: Member, back: int) -> Node:
        numbers = self._states_of(system).numbers
        held = max(n for n in range(max(back, 0) + 1) if member.term + n in numbers)
        return self._delayed(system, self._state(system, member.term + held, back < 0), back - held)

    def _counted(self, system: System, member: Member, back: int) -> Node:
        if system.stops:
            taken = self._state(system, _TAKEN, back < 0)
        else:
            step = self._call("add", self._term(I64, 0), self._number(1))
            taken = self._along(system, [self._zero(I64), step], 0, back < 0)
        return self._less(self._delayed(system, taken, back), len(member.firsts) - 1)

    def _state(self, system: System, term: int, is_next: bool) -> Node:
        numbers, starts, steps, _ = self._states_of(system)
        return self._along(system, [*starts, *steps], numbers[term], is_next)

    def _delayed(self, system: System, node: Node, times: int) -> Node:
        for _ in range(times):
            node = self._along(system, [self._zero(node.type), node], 0, False)
        return node

    def _along(self, system: System, args: list[Node], state: int, is_next: bool) -> Node:
        index, name = self._index(system), "next" * is_next
        return self._builder.node(
            Do.RUNNING, args[state].type, index, *args, name=name, number=state
        )

    def _pick(self, system: System, first: Node, after: Node, degree: Node) -> Node:
        """The term once the steps at all indices below the degree have been taken."""
        span, index, one = self._span(system), self._index(system), self._number(1)
        call, zero = self._call, self._zero(after.type)

        def fold(name: str, term: Node) -> Node:
            return self._builder.node(Do.FOLD, term.type, term, span, name=name)

        end = count = fold("count", one)
        has_steps = call("gt", call("min", degree, end), self._zero(I64))
        if span.args and span.args[0] is not self._zero(I64):
            end = call("add", fold("amax", index), one)
            is_past_start = call("gt", degree, call("sub", end, count))
            has_steps = call("and", call("gt", count, self._zero(I64)), is_past_start)
        is_it = call("eq", call("add", index, one), call("min", degree, end))
        first = self._select(call("lt", degree, self._zero(I64)), zero, first)
        return self._select(has_steps, fold("sum", self._select(is_it, after, zero)), first)

    def _states_of(self, system: System) -> _States:
        if system not in self._states:
            states, stop = self._first_order(system)
            numbers = {term: number for number, term in enumerate(states)}
            starts = [start for start, _ in states.values()]
            stop, *steps = self._renumbered([stop, *(s for _, s in states.values())], numbers)
            self._states[system] = _States(numbers, starts, steps, stop)
        return self._states[system]

    def _first_order(self, system: System) -> tuple[dict[int, tuple[Node, Node]], Node]:
        """The start and the step of each state, by the number of its TERM; and when to stop."""
        along, call = system.range is not None, self._call
        states, stop = {}, self._stop(system)
        for member in system.members:
            dtype = self._types[member.name]
            step = self._next(member.step, member.firsts, dtype, along)
            states[member.term] = self._held(self._firsts(system, member)[0], dtype), step
        nodes = reachable([stop, *(step for _, step in states.values())], has_terms)
        read = {node.number for node in nodes if node.do is Do.TERM}
        if system.stops and system.is_counted:
            type = I64 if along else U32  # Mesa 22 gets i64(n) < 100 wrong for an i32
            more = call("add", self._term(type, _TAKEN), self._number(1, type))
            states[_TAKEN] = self._zero(type), more
        if system.stops and along:
            stop = call("or", self._term(BOOL, _STOPPED), stop)
            for term, (start, step) in states.items():
                states[term] = start, self._select(stop, self._term(step.type, term), step)
            states[_STOPPED] = self._zero(BOOL), stop
        for member in system.members:
            type = self._types[member.name].loaded
            backs = [back for back in range(limits.ORDER) if member.term + back in read]
            for back in range(max(backs, default=0) if along else len(member.firsts) - 1):
                newer = member.term + back
                states[newer + 1] = self._zero(type), self._term(type, newer)
        if _AGE in read:
            older = call("add", self._age(along), self._number(1, I32))
            states[_AGE] = self._zero(I32), call("min", older, self._number(limits.ORDER, I32))
        return states, stop

    def _firsts(self, system: System, member: Member) -> Sequence[int]:
        for ref in member.firsts if system.range is not None else ():
            if self._held(ref, self._types[member.name]).free >> self._index(system).number & 1:
                t = self._program.code[system.range or 0].name
                raise Mistake(
                    f"a first term of {quoted(member.name)} depends on {quoted(t)}, the index that "
                    f"it runs along; write a number in place of {quoted(t)}, as in x[0]"
                )
        return member.firsts

    def _stop(self, system: System) -> Node:
        """An `until` is part of a step, so it is not tested on the way to a first term."""
        conditions = []
        for member in system.members:
            if member.until is not None:
                item = self._items[member.until]
                assert item
                holds = self._builder.truth(operand(item))
                if given := len(member.firsts) - 1:
                    age = self._age(system.range is not None)
                    holds = self._call(
                        "and", self._call("ge", age, self._number(given, I32)), holds
                    )
                conditions.append(holds)
        return reduce(partial(self._call, "or"), dict.fromkeys(conditions or [self._zero(BOOL)]))

    def _next(self, step: int, firsts: Sequence[int], dtype: DType, along: bool) -> Node:
        """p[k+1], which for a small k is a first term."""
        node = self._held(step, dtype)
        for age, first in enumerate(firsts[1:]):
            is_it = self._call("eq", self._age(along), self._number(age, I32))
            node = self._select(is_it, self._held(first, dtype), node)
        return node

    def _age(self, along: bool) -> Node:
        """How many terms lie before p[k], as long as that is less than the highest order."""
        builder = self._builder
        return self._term(I32, _AGE) if along else builder.cast(builder.node(Do.STEP, I64), I32)

    def _renumbered(self, roots: list[Node], numbers: dict[int, int]) -> list[Node]:
        def change(node: Node) -> Node:
            return self._term(node.type, numbers[node.number]) if node.do is Do.TERM else node

        return self._builder.rewrite(roots, change, has_terms)

    def _span(self, system: System) -> Node:
        item = self._items[system.range or 0]
        assert isinstance(item, Span)
        return item.node

    def _index(self, system: System) -> Node:
        return self._builder.node(Do.NAMED, I64, number=self._span(system).number)

    def _held(self, ref: int, dtype: DType) -> Node:
        item = self._items[ref]
        assert item
        return self._builder.held(operand(item), dtype)

    def _term(self, type: DType, number: int) -> Node:
        return self._builder.node(Do.TERM, type, number=number)

    def _number(self, number: int, type: DType = I64) -> Node:
        return self._builder.held(Const(Fraction(number)), type)

    def _zero(self, type: DType) -> Node:
        return self._number(0, type)

    def _invalid(self, type: DType) -> Node:
        if type.is_int:
            return self._zero(type)
        nan = self._builder.held(Const(math.nan), type.real)
        return self._call("complex", nan, nan) if type.kind is Kind.COMPLEX else nan

    def _call(self, name: str, *args: Node) -> Node:
        type = PRIMITIVES[name].gives.of(args[0].type)
        return self._builder.node(Do.CALL, type, *args, name=name)

    def _select(self, condition: Node, yes: Node, no: Node) -> Node:
        return self._builder.node(Do.SELECT, yes.type, condition, yes, no)

    def _within(self, node: Node, least: int, most: int) -> Node:
        call, number = self._call, self._number
        return call("and", call("ge", node, number(least)), call("le", node, number(most)))

    def _less(self, count: Node, by: int) -> Node:
        """But not below 0."""
        if not by:
            return count
        return self._call("max", self._call("sub", count, self._number(by)), self._zero(I64))
