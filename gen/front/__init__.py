"""The front end: from spec files to the ops of gen.ir.

source, lexer, parser   bytes to a syntax tree
survey                  which ops to take first, as they seem to be past a limit
library, resolve        names, cycles and sizes; each definition becomes a flat program
forms, inline           each program is run once for each choice of types, and leaves a graph
counting                warns of integers that a loop variable makes floats of
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from gen.errors import error_at_op
from gen.front import forms, signature, survey
from gen.front.library import Library, Linker
from gen.front.program import Family
from gen.front.report import Report
from gen.ir import Op

Faults = Callable[[Sequence[Op]], list[tuple[Op, str]]]

_QUICK_WORK = 20_000
_SAMPLE_NODES = 2_000


def load(
    paths: Sequence[Path],
    catalogue: Sequence[Path] = (),
    faults: Faults = lambda _: [],
    warn: Callable[[str], None] = lambda _: None,
) -> list[Op]:
    """The ops of `paths`, by name, which may call those of `catalogue`. Raises SpecErrors.

    `faults` says what the back end would refuse, so that it need not wait for all the ops.
    `warn` is given each warning, if there is no error.
    """
    was_collecting = gc.isenabled()
    gc.disable()  # nearly all that is made here stays alive, and scanning it doubles the time
    report = Report()
    try:
        ops = _load(paths, catalogue, faults, report)
    finally:
        if was_collecting:
            gc.enable()
    for warning in report.warnings():
        warn(warning)
    return ops


def _load(
    paths: Sequence[Path], catalogue: Sequence[Path], faults: Faults, report: Report
) -> list[Op]:
    library = Library(catalogue, report)
    called = dict(library)
    own = Library(paths, report)
    linker = Linker(own, called, report)
    refused: list[tuple[Op, str]] = []
    for family, needs_a_form in _likeliest_first(own, library, report):
        linker.link(family)
        if needs_a_form and not report.past_a_limit:
            refused = [fault for op in forms.try_out(family, report) for fault in faults([op])]
            report.past_a_limit |= bool(refused)
    families = sorted(map(linker.link, own.within_reach()), key=lambda family: family.name)
    ops = forms.build(_quick_ones(families, report) if report.past_a_limit else families, report)
    if refused and not report:  # the back end takes only sound ops
        refused += faults(ops)
    report.raise_if_any(dict.fromkeys(error_at_op(op, message) for op, message in refused))
    return ops


def _likeliest_first(
    own: Library, library: Library, report: Report
) -> Iterator[tuple[Family, bool]]:
    """The suspects, until a limit is passed. The start of a long op may be enough to show it."""
    for name, needs_a_form in survey.suspects(own.statements, library.statements):
        sample = own.parse(name, _SAMPLE_NODES)
        yield sample, needs_a_form
        if not report.past_a_limit and own[name] is not sample:
            yield own[name], needs_a_form
        if report.past_a_limit:
            return


def _quick_ones(families: list[Family], report: Report) -> list[Family]:
    """Ops just below a limit take long to check, and the refusal of one past it must be quick."""
    cheapest_first = sorted((family for family in families if not family.too_big), key=_work)
    totals = accumulate(map(_work, cheapest_first))
    quick = [f for f, total in zip(cheapest_first, totals, strict=True) if total <= _QUICK_WORK]
    report.is_partial |= len(quick) < len(cheapest_first)
    return quick


def _work(family: Family) -> int:
    """About how many nodes its forms take to build; each form costs a few of its own."""
    form_count = sum(signature.count_combinations(program.choices) for program in family.programs)
    return form_count * (family.nodes + 5)
