"""The front end: from spec files to the ops of gen.ir.

source, lexer           bytes to tokens
parser, expressions     those to a syntax tree
library, resolve        names, cycles and sizes; each definition becomes a flat program
emitter, terms          the parts of that which add instructions, and which read recurrences
forms, inline           each program is run once for each choice of types, and leaves a graph
declarations, folding   named indices, and the reducers that run over them
coupling, recurrences   which recurrences step together, and their states
indexing                the axes of each index, and what is wrong with the indices as a whole
clauses                 `detach` and `grad` clauses
derived, gradients      the parameters of an op that grad(...) defines, and its forms
pulling                 calls of such ops from others
counting                warns of integers that a loop variable makes floats of
"""

import gc
from collections.abc import Callable, Sequence
from pathlib import Path

from gen.front import forms, library
from gen.front.report import Report, formatted
from gen.ir import Op


def load(
    paths: Sequence[Path],
    catalogue: Sequence[Path] = (),
    warn: Callable[[str], None] = lambda _: None,
    only: str | None = None,
) -> list[Op]:
    """The ops of `paths`, by name, which may call those of `catalogue`. Raises SpecErrors.

    `warn` is given each warning, if there is no error. `only` names the one op that is wanted.
    """
    report = Report()
    gc.disable()  # nearly all that is made here stays alive, and scanning it doubles the time
    try:
        ops = forms.build(library.link(paths, catalogue, report, only), report)
    finally:
        gc.enable()
    report.raise_if_any()
    for warning in formatted(report.warnings, "warning"):
        warn(warning)
    return ops
