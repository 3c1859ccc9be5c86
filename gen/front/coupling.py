"""Finds which recurrences read each other's running terms, and so must step together.

A set of recurrences is a mask, with a bit for each in the order of the `where` clause.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from gen import limits
from gen.errors import Place, Source
from gen.front.bindings import Recurrence, small_literal, split_offset
from gen.front.report import Report, quoted
from gen.front.syntax import Expr, Is
from gen.graph import bits
from gen.tasks import Task, finish


class _Reads(NamedTuple):
    running: int = 0  # at their own loop variable
    fixed: int = 0  # at any other degree, but for their first terms


def steps_back(subscript: Expr, variable: str) -> int | None:
    """2 for `k - 2` and -1 for `k + 1`; None for any other form."""
    for symbol, sign in (("-", 1), ("+", -1)):
        name, offset = split_offset(subscript, symbol)
        if name.kind is Is.NAME and name.text == variable:
            return sign * offset
    return None


class Coupling:
    """A recurrence's family is all those that it reads or that read it, however indirectly."""

    def __init__(
        self,
        bindings: Mapping[str, Expr | Recurrence],
        parameters: Container[str],
        source: Source,
        report: Report,
    ) -> None:
        self._bindings, self._parameters = bindings, parameters
        self._all = [each for each in bindings.values() if isinstance(each, Recurrence)]
        self._numbers = {each: number for number, each in enumerate(self._all)}
        self._values: dict[str, _Reads] = {}
        self._read_by_others = 0  # at a fixed degree
        self._by_variable: dict[str, int] = {}
        for each in self._all:
            self._by_variable[each.variable] = self._by_variable.get(each.variable, 0) | self[each]
        self._direct = [self._of_step(each) for each in self._all]
        self._families = [[number] for number in range(len(self._all))]
        for number, reads in enumerate(self._direct):
            if not all(self._join(number, other) for other in bits(reads)):
                self._refuse(self._all[number], source, report)
                break

    def __getitem__(self, recurrence: Recurrence) -> int:
        return 1 << self._numbers[recurrence]

    def family(self, recurrence: Recurrence) -> list[Recurrence]:
        return [self._all[number] for number in self._families[self._numbers[recurrence]]]

    def group(self, recurrence: Recurrence, along_index: bool) -> list[Recurrence]:
        """Those that take their steps in one loop with it. An `until` stops the whole family."""
        family = self.family(recurrence)
        if len(family) == 1 or any(each.until for each in family):
            return family
        needed = self._closure(recurrence)
        group = [each for each in family if needed & self[each]]
        if along_index:
            return [each for each in group if self._closure(each) & self[recurrence]]
        return group if any(self._read_by_others & self[each] for each in family) else family

    def read_by(self, name: str) -> int:
        """Those whose running terms a `where` value reads, if any step uses that value."""
        return self._values.get(name, _Reads()).running

    def _join(self, one: int, other: int) -> bool:
        if other in self._families[one]:
            return True
        family = sorted(self._families[one] + self._families[other])
        if len(family) > limits.COUPLED:
            return False
        for number in family:
            self._families[number] = family
        return True

    def _refuse(self, recurrence: Recurrence, source: Source, report: Report) -> None:
        report.add(
            Place(source, recurrence.at),
            f"at most {limits.COUPLED} recurrences may read each other, and "
            f"{quoted(recurrence.name)} is one of more",
        )
        for each in self._all:
            each.faulty = True

    def _closure(self, recurrence: Recurrence) -> int:
        found, pending = 0, self[recurrence]
        while pending:
            found |= pending
            for number in bits(pending):
                pending |= self._direct[number]
            pending &= ~found
        return found

    def _of_step(self, recurrence: Recurrence) -> int:
        step = finish(self._reads([recurrence.step, recurrence.until], recurrence.variable))
        firsts = finish(self._reads([*recurrence.firsts.values()], ""))
        self._read_by_others |= step.fixed | firsts.fixed
        return step.running & self._by_variable[recurrence.variable]

    def _reads(self, exprs: list[Expr | None], variable: str) -> Task[_Reads]:
        running = fixed = 0
        while exprs:
            if not (expr := exprs.pop()):
                continue
            exprs += expr.args
            named = expr.kind in (Is.NAME, Is.SUBSCRIPT) and expr.text != variable
            bound = self._bindings.get(expr.text) if named else None
            if isinstance(bound, Expr):
                if expr.text not in self._values:
                    self._values[expr.text] = _Reads()  # a cycle is reported elsewhere
                    self._values[expr.text] = yield self._reads([bound], "")
                running |= self._values[expr.text].running
                fixed |= self._values[expr.text].fixed
            elif bound and expr.args and small_literal(expr.args[0]) not in bound.firsts:
                k = bound.variable
                is_hidden = k != variable and (k in self._bindings or k in self._parameters)
                if is_hidden or steps_back(expr.args[0], k) is None:
                    fixed |= self[bound]
                else:
                    running |= self[bound]
        return _Reads(running, fixed)
