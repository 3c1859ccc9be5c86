"""Writes an okl_nest, and its `measure`."""

from collections.abc import Sequence

from gen.back.c.prepare import host_values
from gen.back.c.text import c_string, mask, table
from gen.back.nest import Passes
from gen.graph import mask_of
from gen.ir import Form, Op
from gen.passes.gradient import cleared_outputs, find_factors
from gen.passes.nest import Nest
from gen.passes.work import Axis, Pass, View


def measure_body(passes: Passes) -> list[str]:
    lines, names = host_values([*passes.extents, *passes.choices, *passes.cpu_choices])
    lines += [f"to->extents[{n}] = {names[value]};" for n, value in enumerate(passes.extents)]
    for field, choices in (("choices", passes.choices), ("cpu_choices", passes.cpu_choices)):
        made = [f"(u64){names[value]} << {n}" for n, value in enumerate(choices)]
        lines.append(f"to->{field} = {' | '.join(made) or 0};")
    return lines


def nest_tables(passes: Passes, name: str, codes: Sequence[str]) -> str:
    """The initialiser of okl_code.nest, given the names of the passes' codes."""
    nest = passes.nest
    named = [
        f"{c_string(axis.name)}, OKL_AXES_{axis.rule.name}, {len(axis.stands_in)}, "
        + table("okl_tensor_axis", [f"{tensor}, {d}" for tensor, d in axis.stands_in])
        for axis in nest.axes
    ]
    scratch = [
        f"{entry}, {_space(nest, its.axes)}, OKL_LIES_{its.lies.name}, {its.of or 0}"
        for entry, its in zip(passes.scratch, nest.scratch, strict=True)
    ]
    rows = [_pass(nest, *each) for each in zip(nest.passes, codes, passes.entries, strict=True)]
    if_whole = [
        mask_of(n for n, choice in enumerate(nest.choices) if choice.whole == output)
        for output in range(len(nest.out_ranks))
    ]
    found = {
        "measure": f"{name}_measure",
        "named_outputs": int(nest.named_outputs),
        "needed": nest.needed,
        "kept": nest.kept,
        "single": nest.single,
        "out_ranks": any(nest.out_ranks) and _numbers(nest.out_ranks),
        "like": any(nest.like) and _numbers(nest.like),
        "in_place": any(nest.in_place) and _numbers(nest.in_place),
        "if_whole": any(if_whole) and _numbers(if_whole),
        "named_count": len(named),
        "scratch_count": len(scratch),
        "pass_count": len(rows),
        "named": named and table("okl_named", named, 3),
        "scratch": scratch and table("okl_scratch", scratch, 3),
        "passes": table("okl_pass", rows, 3),
    }
    fields = "".join(f"\n        .{field} = {value}," for field, value in found.items() if value)
    return f"&(const okl_nest){{{fields}}}"


def gradient_table(op: Op, form: Form, passes: Passes | None) -> str:
    """The initialiser of okl_code.gradient."""
    gradient, its = form.gradient, find_factors(form)
    assert gradient
    nest = passes.nest if passes else None
    scratch = nest.of_product if nest else 0
    sides = _numbers([0 if n is None else 1 << n for n in gradient.factors])
    found = {
        "of": _numbers(gradient.of),
        "seeds": mask(gradient.seeds),
        "per_row": int(gradient.per_row),
        "cleared": mask_of(cleared_outputs(op, form, nest.passes if nest else ())),
        "product": its and f"{{{its.a}, {its.b}, {its.type.enum}, {scratch}, {its.seed}, {sides}}}",
    }
    fields = ", ".join(f".{field} = {value}" for field, value in found.items() if value)
    return f"&(const okl_gradient){{{fields}}}"


def _pass(nest: Nest, its: Pass, code: str, entries: Sequence[int]) -> str:
    when, unless = (
        mask(nest.choices.index(choice) for choice, holds in its.choices if holds is wanted)
        for wanted in (True, False)
    )
    rank = len(its.frame or ())
    frame = _space(nest, its.frame)
    along = nest.axes.index(its.along) if its.along else -1
    return (
        f"&{code}_code, (const uint8_t[]){_numbers(entries)}, {when}, {unless}, {frame}, "
        f"{mask(range(rank - its.reduced, rank))}, {along}, {max(len(its.work.results), 1)}, "
        f"{len(its.views)},\n             {table('okl_view', list(map(_view, its.views)))}, "
        f"{nest.axes.index(its.rounds) + 1 if its.rounds else 0}"
    )


def _view(view: View) -> str:
    return (
        f"{view.tensor}, OKL_VIEW_{view.kind.name}, {_numbers([axis + 1 for axis in view.follows])}"
    )


def _space(nest: Nest, axes: Sequence[Axis] | None) -> str:
    if axes is None:
        return "{-1, {0}}"
    return f"{{{len(axes)}, {_numbers([nest.axes.index(axis) for axis in axes])}}}"


def _numbers(numbers: Sequence[int]) -> str:
    return f"{{{', '.join(map(str, numbers)) or 0}}}"
