"""Sorts the `where` clause into named values and recurrences."""

from dataclasses import dataclass, field

from gen import limits
from gen.errors import Place
from gen.front.report import Report, quoted
from gen.front.syntax import Definition, Expr, Is

_NO_SUBSCRIPTS = "; a value that depends on indices needs none: write {0} = ..., and use {0}"
STRAY_UNTIL = "'until' follows the step of a recurrence, as in p[k+1] = p[k] / 2 until p[k] < 1"


@dataclass(eq=False)
class Recurrence:
    name: str
    at: int
    firsts: dict[int, Expr] = field(default_factory=dict)
    step: Expr | None = None
    until: Expr | None = None
    variable: str = ""
    faulty: bool = False


def small_literal(expr: Expr) -> int | None:
    is_small = expr.kind is Is.NUMBER and expr.text.isdigit() and len(expr.text) < 10
    return int(expr.text) if is_small else None


def split_offset(expr: Expr, symbol: str) -> tuple[Expr, int]:
    """`e - 2` gives e and 2, for the symbol "-". Anything else gives itself and 0."""
    if expr.kind is Is.OPERATOR and expr.text == symbol and len(expr.args) == 2:
        offset = small_literal(expr.args[1])
        if offset is not None:
            return expr.args[0], offset
    return expr, 0


def collect(definition: Definition, report: Report) -> dict[str, Expr | Recurrence]:
    names: dict[str, Expr | Recurrence] = {}
    parameters = {parameter.name for parameter in definition.arguments}
    stepped = {until for target, _, until in definition.bindings if _is_step(target)}
    for target, value, until in definition.bindings:
        name, error = target.text, ""
        if until and until not in stepped:
            report.add(Place(definition.source, until.start), STRAY_UNTIL)
        if name in parameters:
            error = f"{quoted(name)} is already a parameter of this op"
        elif target.kind is Is.NAME and name not in names:
            names[name] = value
        else:
            recurrence = names.setdefault(name, Recurrence(name, target.at))
            if target.kind is Is.NAME or not isinstance(recurrence, Recurrence):
                error = f"{quoted(name)} is already defined in this op"
            elif error := _add_term(recurrence, target, value):
                recurrence.faulty = True
            elif _is_step(target):
                recurrence.until = until
        if error:
            report.add(Place(definition.source, target.at), error)
    for found in names.values():
        if isinstance(found, Recurrence) and not found.faulty and (error := _flaw(found, names)):
            found.faulty = True
            report.add(Place(definition.source, found.at), error)
    return names


def _is_step(target: Expr) -> bool:
    return bool(target.args) and small_literal(target.args[0]) is None


def _add_term(recurrence: Recurrence, target: Expr, value: Expr) -> str:
    p = recurrence.name
    if len(target.args) != 1:
        return f"a term of a recurrence has one subscript{_NO_SUBSCRIPTS.format(p)}"
    number = small_literal(target.args[0])
    if number is not None:
        if number >= limits.ORDER:
            return f"a recurrence has order 1 to {limits.ORDER}, so at most as many first terms"
        if number in recurrence.firsts:
            return f"{p}[{number}] is already defined"
        recurrence.firsts[number] = value
        return ""
    variable, offset = split_offset(target.args[0], "+")
    if variable.kind is not Is.NAME or offset != 1:
        return f"define first terms as {p}[0], {p}[1] and so on, and the step as {p}[k+1]" + (
            _NO_SUBSCRIPTS.format(p) if target.args[0].kind is Is.NAME else ""
        )
    if recurrence.step:
        return f"{quoted(p)} already has a step"
    recurrence.step, recurrence.variable = value, variable.text
    return ""


def _flaw(recurrence: Recurrence, names: dict[str, Expr | Recurrence]) -> str:
    p = recurrence.name
    if isinstance(names.get(recurrence.variable), Recurrence):
        return f"the loop variable {quoted(recurrence.variable)} has the name of a recurrence"
    for number in range(max(len(recurrence.firsts), 1)):
        if number not in recurrence.firsts:
            return f"the recurrence {quoted(p)} lacks the first term {p}[{number}]"
    return "" if recurrence.step else f"the recurrence {quoted(p)} lacks a step, {p}[k+1] = ..."
