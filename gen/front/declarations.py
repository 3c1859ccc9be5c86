"""Finds the names that are indices in a definition."""

from collections.abc import Container, Iterator, Mapping

from gen.errors import Place
from gen.front import constants
from gen.front.bindings import Recurrence
from gen.front.report import Report, quoted
from gen.front.syntax import CONSTANT, Definition, Expr, Is


def collect(
    definition: Definition,
    bindings: Mapping[str, Expr | Recurrence],
    library: Container[str],
    report: Report,
) -> dict[str, list[Expr]]:
    """Each with the ranges that are written for it."""
    taken = {p.name: "a parameter of this op" for p in definition.outputs + definition.arguments}
    taken |= dict.fromkeys(bindings, "defined in this op")
    indices: dict[str, list[Expr]] = {}
    for name, at, written in definition.indices:
        if name in taken:
            message = f"{quoted(name)} is already {taken[name]}; give the index a new name"
            report.add(Place(definition.source, at), message)
        else:
            indices.setdefault(name, []).extend([written] if written else [])
    for name in _names_in_brackets(definition):
        if not (name in taken or name in constants.NAMED or CONSTANT + name in library):
            indices.setdefault(name, [])
    if definition.name.removeprefix(CONSTANT) in _BUILT_IN and definition.name.startswith(CONSTANT):
        report.add(definition.place, "this name is built in; give the constant another")
    return indices


_BUILT_IN = (*constants.NAMED, "count")


def _names_in_brackets(definition: Definition) -> Iterator[str]:
    pending = [expr for output in definition.outputs for expr in output.subscripts or ()]
    while pending:
        expr = pending.pop()
        if expr.kind is Is.NAME:
            yield expr.text
        pending += expr.args
