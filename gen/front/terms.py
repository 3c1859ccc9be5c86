"""Resolves what reads a recurrence: its running terms, its terms at a degree, and `steps`."""

from collections.abc import Container

from gen import limits
from gen.front.bindings import Recurrence, small_literal, split_offset
from gen.front.coupling import Coupling, steps_back
from gen.front.emitter import Context, Emitter
from gen.front.program import Act, Member, Program, System
from gen.front.report import Report, counted, quoted
from gen.front.syntax import Expr, Is
from gen.tasks import Task


class Terms(Emitter):
    def __init__(self, program: Program, library: Container[str], report: Report) -> None:
        super().__init__(program, library, report)
        self._coupling = Coupling(self._bindings, self._parameters, self._definition.source, report)
        self._groups: dict[Recurrence, tuple[Recurrence, ...]] = {}
        self._systems: dict[tuple[Recurrence, ...], System] = {}

    def _steps(self, expr: Expr, context: Context) -> Task[int]:
        usage = "'steps' takes a term of a recurrence at some degree, as in steps(p[n])"
        if len(expr.args) != 1:
            return self._fail(expr.at, usage)
        (term,) = expr.args
        bound = self._bindings.get(term.text) if term.kind is Is.SUBSCRIPT else None
        if isinstance(bound, Recurrence):
            ref = yield from self._term(bound, term, context._replace(in_subscript=True), True)
        else:
            ref = yield self._expr(term, context)
        read = self._program.code[ref]
        if read not in self._program.systems:
            return ref if read.act is Act.FAILED else self._fail(term.start, usage)
        self._program.systems[read].is_counted = True
        return self._emit(Act.STEPS, expr, [ref])

    def _term(
        self, recurrence: Recurrence, expr: Expr, context: Context, is_counted: bool = False
    ) -> Task[int]:
        if recurrence.faulty:
            return self._emit(Act.FAILED, expr)
        if len(expr.args) != 1:
            return self._fail(expr.at, "a term of a recurrence has one subscript")
        p, k = recurrence.name, recurrence.variable
        if (number := small_literal(expr.args[0])) in recurrence.firsts and not is_counted:
            return (yield from self._binding(p, expr.at, recurrence.firsts[number]))
        back = steps_back(expr.args[0], k)
        if back is None:
            return (yield from self._term_at_degree(recurrence, expr, context))
        if k in self._indices:
            if not -1 <= back < limits.ORDER:
                held = f"{p}[{k}+1] back to {p}[{k}-{limits.ORDER - 1}]"
                return self._fail(expr.at, f"at its index, {quoted(p)} can be read from {held}")
            if context.group & self._coupling[recurrence]:
                return (yield from self._running_term(recurrence, expr, back))
            return (yield from self._read(Act.RUNNING, recurrence, expr, [], back))
        if self._is_loop_variable(k, context):
            order = len(recurrence.firsts)
            if not -1 <= back < order:
                held = f"{p}[{k}]" + (f" back to {p}[{k}-{order - 1}]" if order > 1 else "")
                given = counted(order, "first term")
                return self._fail(expr.at, f"with {given}, the step can read only {held}")
            return (yield from self._running_term(recurrence, expr, back))
        if recurrence.step and self._bound.get((recurrence.step, 0), 0) is None:
            return self._fail(
                expr.args[0].start,
                f"outside the step's own text, {quoted(k)} is the parameter or value of that "
                f"name; give the loop variable of {quoted(p)} another name",
            )
        return (yield from self._term_at_degree(recurrence, expr, context))

    def _running_term(self, recurrence: Recurrence, expr: Expr, back: int) -> Task[int]:
        firsts, name = (yield from self._firsts(recurrence, expr.at)), self._loop_name(recurrence)
        if back >= 0:
            number = self._first_number(recurrence) + back
            return self._emit(Act.TERM, expr, firsts, number=number, loop_name=name)
        step = yield from self._in_step(recurrence, recurrence.step, expr.at)
        along = int(recurrence.variable in self._indices)
        return self._emit(Act.NEXT, expr, [step, *firsts], number=along, loop_name=name)

    def _term_at_degree(self, recurrence: Recurrence, expr: Expr, context: Context) -> Task[int]:
        """A loop that may stop, or that runs along an index, does not end on p[n-1] and p[n]."""
        degree, back = split_offset(expr.args[0], "-")
        stops = any(each.until for each in self._coupling.family(recurrence))
        if back >= len(recurrence.firsts) or stops or recurrence.variable in self._indices:
            degree, back = expr.args[0], 0
        count = yield self._expr(degree, context)
        if self._program.code[count].loop_names:
            p, k = recurrence.name, recurrence.variable
            return self._fail(
                expr.at,
                f"this term of {quoted(p)} depends on a loop variable; it can be read at a fixed "
                f"degree or, in a step whose loop variable is {quoted(k)} too, as {p}[{k}]",
            )
        return (yield from self._read(Act.RECURRENCE, recurrence, expr, [count], back))

    def _read(
        self, act: Act, recurrence: Recurrence, expr: Expr, degree: list[int], back: int
    ) -> Task[int]:
        group, members = self._group(recurrence), []
        if any(each.faulty for each in self._coupling.family(recurrence)):
            return self._emit(Act.FAILED, expr)
        for each in group:
            members.append((yield from self._member(each, expr.at)))
        along = recurrence.variable in self._indices
        span = (yield self._range(recurrence.variable, expr.at)) if along else None
        system = System(self._loop_name(recurrence), members, span)
        if any(self._program.code[ref].act is Act.FAILED for ref in system.refs):
            return self._emit(Act.FAILED, expr)
        ref = self._emit(act, expr, [*degree, *system.refs], number=back)
        self._program.systems[self._program.code[ref]] = self._systems.setdefault(group, system)
        return ref

    def _group(self, recurrence: Recurrence) -> tuple[Recurrence, ...]:
        if recurrence not in self._groups:
            along = recurrence.variable in self._indices
            self._groups[recurrence] = tuple(self._coupling.group(recurrence, along))
        return self._groups[recurrence]

    def _loop_name(self, recurrence: Recurrence) -> str:
        along = recurrence.variable in self._indices
        return (self._group(recurrence) if along else self._coupling.family(recurrence))[0].name

    def _first_number(self, recurrence: Recurrence) -> int:
        return self._coupling.family(recurrence).index(recurrence) * limits.ORDER

    def _member(self, recurrence: Recurrence, at: int) -> Task[Member]:
        firsts = yield from self._firsts(recurrence, at)
        step = yield from self._in_step(recurrence, recurrence.step, at)
        until = None
        if recurrence.until:
            until = yield from self._in_step(recurrence, recurrence.until, at)
        return Member(recurrence.name, self._first_number(recurrence), step, tuple(firsts), until)

    def _firsts(self, recurrence: Recurrence, at: int) -> Task[list[int]]:
        refs = []
        for _, first in sorted(recurrence.firsts.items()):
            ref = yield from self._binding(recurrence.name, at, first)
            if self._program.code[ref].loop_names:
                ref = self._fail(first.start, "a first term cannot depend on a loop variable")
            refs.append(ref)
        return refs

    def _in_step(self, recurrence: Recurrence, expr: Expr | None, at: int) -> Task[int]:
        """The step, or its `until`."""
        assert expr
        context, own = Context(recurrence.variable), {self._loop_name(recurrence)}
        if recurrence.variable in self._indices:
            context = Context(group=sum(self._coupling[each] for each in self._group(recurrence)))
        ref = yield from self._binding(recurrence.name, at, expr, context)
        if foreign := self._program.code[ref].loop_names - own - {context.variable}:
            return self._fail(
                expr.start,
                f"the step of {quoted(recurrence.name)} depends on {quoted(min(foreign))}, which "
                "runs in another recurrence; to run them side by side, give them one loop variable",
            )
        return ref
