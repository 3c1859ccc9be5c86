"""Says what an op's steps are, and what scratch memory they take."""

from collections.abc import Sequence

from gen.graph import reachable
from gen.ir import Do, Form, Lies, Op
from gen.passes.gradient import Factored, cleared_outputs, find_factors
from gen.passes.nest import Nest
from gen.passes.work import FIRST_SCRATCH, Axis, Family, Pass, Scratch, Work

_SORTS = "a scatter that adds floats takes up to 3 times its inputs"
_ACROSS = "a sum across rows takes about 1/64 of its terms"
_COPIES = "a copy of a factor whose summed batch axes do not lie evenly"
_TWICE = "the first product"
_IN_STEP = {Family.MAP: "along one set of axes", Family.ROWS: "across rows"}


def explain(op: Op, form: Form, work: Work, nest: Nest | None) -> list[str]:
    """For one form."""
    if not nest:
        sums = _sums(op, form, work)
        return [f"Steps: {_with_check(work)}. Scratch: none.", *sums]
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
    sizes = [f"{number} is {_size(its, op, form)}" for number, its in enumerate(nest.scratch, 1)]
    if (factored := find_factors(form)) and factored.outputs:
        lines += _products(op, factored, names, nest.of_product)
        number = nest.of_product - FIRST_SCRATCH
        sizes[number] = f"{number + 1} has the product's shape"
        sizes += [_COPIES] if factored.a != factored.b else [_TWICE] * factored.twice
    lines += [f"  - zeros, writes {names[n]}" for n in cleared_outputs(op, form, nest.passes)]
    for its in (each.work for each in nest.passes):
        if its.family is Family.SCATTER and its.write == "+=" and not its.dtypes[0].is_int:
            sizes.append(_SORTS)
        sizes += [_ACROSS] if its.across else []
    sums = _sums(op, form, nest.passes[-1].work) if nest.passes else []
    return [*lines, f"Scratch: {'; '.join(dict.fromkeys(sizes)) or 'none'}.", *sums]


def _sums(op: Op, form: Form, work: Work) -> list[str]:
    """What the call adds to the step of a gradient."""
    if not form.gradient or not work.sums or not work.results:
        return []
    plain = sum(not param.whole for param in op.inputs) - len(form.gradient.seeds)
    if op.takes_axes and plain < 2:
        return []
    apart = "from scratch of the frame's shape."
    if work.family not in _IN_STEP:
        return [f"The terms for a broadcast input are summed by a step of rows, {apart}"]
    return [
        f"The terms for a broadcast input are summed in the step {_IN_STEP[work.family]}, with",
        f"about 1/64 of them as scratch; others by a step of rows, {apart}",
    ]


def _products(op: Op, its: Factored, names: Sequence[str], scratch: int) -> list[str]:
    lines, source = [], names[scratch]
    if its.seed:
        seed = op.inputs[its.seed - len(op.outputs)].name
        lines.append(
            f"  - only if the frame is larger than the product: rows, sums {seed} to {source}"
        )
        source = f"{seed} or {source}"
    count = "two products" if its.twice else "product"
    return lines + [f"  - {count} of {source}, writes {names[n]}" for n in its.outputs]


def _headings(step: Pass) -> list[tuple[object, str]]:
    """Those that it comes under, and what each is for."""
    rounds = [(step.rounds, f"in {step.rounds.name}")] if step.rounds else []
    return [*rounds, *((c, c.text if holds else "otherwise") for c, holds in step.choices)]


def _size(scratch: Scratch, op: Op, form: Form) -> str:
    type = "C" if scratch.dtype is form.variables[0].compute else scratch.dtype.name
    if scratch.of is not None:
        name = (*op.outputs, *op.inputs)[scratch.of].name if scratch.of < FIRST_SCRATCH else ""
        copied = " (or a copy)" * (scratch.lies is not Lies.FLIPPED)
        return f"a view of {name or f'scratch {scratch.of - FIRST_SCRATCH + 1}'}{copied}"
    each = {Lies.BY_ROW: "a row", Lies.BY_ELEMENT: "an element"}.get(scratch.lies)
    return f"one {type} {each}" if each else f"{type}[{_listed(scratch.axes)}]"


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
