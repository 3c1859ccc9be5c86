"""Says what an op's steps are, and what scratch memory they take."""

from collections.abc import Sequence

from gen.graph import reachable
from gen.ir import Do, Form, Op
from gen.passes.nest import Nest
from gen.passes.work import FIRST_SCRATCH, Axis, Family, Pass, Scratch, Work

_SORTS = "a scatter that adds floats takes up to 3 times its inputs"
_ACROSS = "a sum across rows takes about 1/64 of its terms"


def explain(op: Op, form: Form, work: Work, nest: Nest | None) -> list[str]:
    """For one form."""
    if not nest:
        return [f"Steps: {_with_check(work)}. Scratch: none."]
    lines, names = ["Steps:"], [param.name for param in op.outputs]
    names += [""] * (FIRST_SCRATCH - len(names))
    names += [f"scratch {number + 1}" for number in range(len(nest.scratch))]
    under: list[tuple[object, str]] = []
    for each in nest.passes:
        heads = _headings(each)
        for depth, (_, text) in enumerate(heads):
            if under[: depth + 1] != heads[: depth + 1]:
                lines.append(f"{'  ' * (depth + 1)}{text}:")
        under = heads
        lines.append(f"{'  ' * (len(under) + 1)}- {_step(each, names)}")
    sizes = [f"{number} is {_size(its, form)}" for number, its in enumerate(nest.scratch, 1)]
    for its in (each.work for each in nest.passes):
        if its.family is Family.SCATTER and its.write == "+=" and not its.dtypes[0].is_int:
            sizes.append(_SORTS)
        sizes += [_ACROSS] if its.across else []
    return [*lines, f"Scratch: {'; '.join(dict.fromkeys(sizes)) or 'none'}."]


def _headings(step: Pass) -> list[tuple[object, str]]:
    """Those that it comes under, and what each is for."""
    rounds = [(step.rounds, f"in {step.rounds.name}")] if step.rounds else []
    return [*rounds, *((c, c.text if holds else "otherwise") for c, holds in step.choices)]


def _size(scratch: Scratch, form: Form) -> str:
    type = "C" if scratch.dtype is form.variables[0].compute else scratch.dtype.name
    return f"one {type} a row" if scratch.axes is None else f"{type}[{_listed(scratch.axes)}]"


def _with_check(work: Work) -> str:
    checks = any(each.condition.varies for each in work.requirements)
    steps = ["a check that waits"] * checks + [work.family.name.lower()] * bool(work.results)
    return ", then ".join(steps)


def _step(step: Pass, names: Sequence[str]) -> str:
    kept = step.frame or ()
    if step.work.per_row:
        kept = kept[: len(kept) - step.reduced]
    text = _with_check(step.work)
    if kept or step.frame is None:
        text += f" over {_listed(kept) or 'the frame'}"
    if step.work.family is Family.SCAN and step.frame:
        text += f", along {step.frame[-1].name}"
        serial = (node.do is Do.RUNNING for node in reachable([*step.work.results, *step.work.aim]))
        text += " with one thread to a row" * any(serial)
    if step.loops:
        text += f", folding {', '.join(step.loops)}"
    if written := [names[view.tensor] for view in step.views[: len(step.work.results)]]:
        text += f", writes {', '.join(written)}"
    return text + " (and repeats a fold that scratch memory cannot hold)" * step.repeats


def _listed(axes: Sequence[Axis]) -> str:
    return ", ".join(axis.name for axis in axes)
