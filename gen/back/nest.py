"""The code of a form as a whole: one Code or, with named indices, one more for each pass."""

from dataclasses import dataclass, replace

from gen.back.code import Code, Flag, build_code
from gen.back.lower import Lowering
from gen.back.uniforms import Uniforms
from gen.back.values import Value
from gen.graph import reachable
from gen.ir import Do, Form, Op
from gen.passes.explain import explain
from gen.passes.gradient import find_factors, whole_outputs
from gen.passes.nest import Nest, build_nest
from gen.passes.scanning import is_per_row, totals_to_store
from gen.passes.work import FIRST_SCRATCH, Family, View, Work, family_over_frame


@dataclass(frozen=True)
class Passes:
    nest: Nest
    codes: list[Code]
    entries: list[list[int]]  # where the form's table has each dtype of each code
    scratch: list[int]  # and of each tensor of scratch memory
    extents: list[Value]
    choices: list[Value]
    cpu_choices: list[Value]


@dataclass(frozen=True)
class Whole:
    code: Code
    passes: Passes | None
    explanation: list[str]


def build_whole(op: Op, form: Form) -> Whole:
    family = family_over_frame(form.results, op.trusted)
    count = len(op.outputs) + len(op.inputs)
    work = Work(family, form.dtypes, count, form.results, form.requirements, op.trusted)
    work = replace(work, per_row=False, sums=True) if form.gradient else work
    indexed, factored = form.indexed, find_factors(form)
    if (
        indexed
        and not indexed.indices
        and not indexed.places
        and not indexed.stored
        and not whole_outputs(op, form)
        and not factored
        and not totals_to_store(form.results, not work.sums and is_per_row(form.results))
    ):
        indexed = None  # its scans take one step
    nest = build_nest(op, form, indexed) if indexed else None
    code, passes = _with_passes(work, nest) if nest else (build_code(work), None)
    flags = code.flags | {Flag.NO_FRAME} if _guesses_frame(op, form, family) else code.flags
    flags |= {Flag.SCANS} if form.gradient and form.gradient.scans else set()
    code = replace(code, flags=flags, takes_i32=form.takes_i32)
    return Whole(code, passes, explain(op, form, work, nest))


def _guesses_frame(op: Op, form: Form, family: Family) -> bool:
    if form.gradient or (form.indexed and form.indexed.places):
        return False
    nodes = reachable([*form.results, *(each.condition for each in form.requirements)])
    plain = any(not param.whole for param in op.inputs) or family is Family.PRODUCT
    indexed = any(node.do is Do.INDEX for node in nodes) and any(p.whole for p in op.inputs)
    return not plain or (indexed and not op.takes_axes)


def _with_passes(work: Work, nest: Nest) -> tuple[Code, Passes]:
    """The form's own code is just what the host tests before any pass runs."""
    on_host = tuple(each for each in work.requirements if not each.condition.varies)
    host = Lowering(replace(work, results=(), requirements=on_host))
    for recurrence in nest.recurrences:
        host.note_degree(recurrence)
    codes = [build_code(each.work) for each in nest.passes]
    scratch = [
        each.of if each.of is not None and each.of < FIRST_SCRATCH else host.entry(each.dtype)
        for each in nest.scratch
    ]

    def entry(view: View) -> int:
        if view.dtype:
            return host.entry(view.dtype)
        return view.tensor if view.tensor < FIRST_SCRATCH else scratch[view.tensor - FIRST_SCRATCH]

    entries = [
        [
            *map(entry, each.views),
            *range(work.tensor_count, len(work.dtypes)),
            *map(host.entry, code.dtypes[len(each.work.dtypes) :]),
        ]
        for each, code in zip(nest.passes, codes, strict=True)
    ]
    extents = [host.value(axis.extent) for axis in nest.axes]
    choices = [host.value(choice.holds) for choice in nest.choices]
    cpu_choices = [host.value(choice.on_cpu or choice.holds) for choice in nest.choices]
    flags = {Flag.F64 for code in codes if Flag.F64 in code.flags}
    if not nest.named_outputs:
        flags |= set() if work.sums else codes[-1].flags & {Flag.PER_ROW}
        for each, code in zip(nest.passes, codes, strict=True):
            flags |= code.flags & {Flag.PICKS, Flag.SCANS} if each.frame is None else set()
    conditions = tuple(host.conditions())
    code = Code(
        frozenset(flags),
        dtypes=tuple(host.dtypes),
        moved=frozenset(),
        ranks=nest.ranks,
        prepares=bool(conditions),
        axes=(),
        uniforms=Uniforms({}, 0),
        on_host=conditions,
        steps=(),
    )
    return code, Passes(nest, codes, entries, scratch, extents, choices, cpu_choices)
