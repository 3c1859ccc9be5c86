"""All the passes of a form with named indices, and what the host must know to run them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain

from gen.dtypes import BOOL
from gen.graph import mask_of, reachable
from gen.ir import Do, Form, Indexed, Lies, Node, Op, Requirement, Write
from gen.passes.attending import Attender
from gen.passes.framing import Output
from gen.passes.ranges import Ranges
from gen.passes.work import (
    FIRST_SCRATCH,
    Axis,
    Choice,
    Family,
    Pass,
    Scratch,
    Unsupported,
    ViewKind,
)

_MOST_CHOICES = 64  # OKL_MAX_CHOICES
_JOINS = {"+=": ("add", "or"), "max=": ("max", "or"), "min=": ("min", "and")}  # and for bools


@dataclass(frozen=True)
class Nest:
    """include/opkiln/indices.h says what the runtime makes of each field."""

    named_outputs: bool
    needed: int
    kept: int
    single: int
    out_ranks: tuple[int, ...]
    like: tuple[int, ...]
    in_place: tuple[int, ...]
    ranks: dict[int, int]  # of the inputs that have subscripts
    recurrences: tuple[Node, ...]
    axes: tuple[Axis, ...]
    choices: tuple[Choice, ...]
    scratch: tuple[Scratch, ...]
    passes: tuple[Pass, ...]
    of_product: int  # the scratch for the gradient of a matmul, as a tensor; or 0


def build_nest(op: Op, form: Form, indexed: Indexed) -> Nest:
    count = len(form.results)
    computed = [n for n, place in enumerate(indexed.places) if not _is_plain(place)]
    kept = list(range(count)) if indexed.write != "=" else computed
    on_device = [each for each in form.requirements if each.condition.varies]
    own = map(Write, range(count), indexed.places or [()] * count, form.results)
    left = [replace(each, how=indexed.write) for each in own if each.tensor not in indexed.written]
    batches = [*indexed.before, left, indexed.after]
    writes = [*chain(*batches)]
    roots = [*(each.value for each in writes), *(each.condition for each in on_device)]
    roots += chain.from_iterable(each.place for each in writes)
    ranges = Ranges(
        indexed,
        roots,
        [*kept, *(n for n in range(count) if n not in kept)],
        form.dtypes[: count + len(op.inputs)],
    )
    simple = dict(zip(roots, ranges.roots, strict=True)).__getitem__
    checks = [replace(each, condition=simple(each.condition)) for each in on_device]
    batches = [
        [replace(w, value=simple(w.value), place=tuple(map(simple, w.place))) for w in batch]
        for batch in batches
    ]
    places, scratch = indexed.places, list[Scratch]()
    apart = Attender(op, form, ranges, scratch, fuses=False)
    for each in indexed.stored:
        apart.reserve(each.dtype, apart.axes(each.indices), each.lies, each.of)
    _cut(apart, ranges, batches, checks, indexed)
    passes = apart.passes
    if apart.cheap:
        fused = Attender(op, form, ranges, scratch, fuses=True)
        _cut(fused, ranges, batches, checks, indexed)
        holds = reduce(partial(ranges.call, "and"), dict.fromkeys(apart.cheap))
        choice = Choice(holds, "where storing its inner folds would not pay")
        passes = [
            replace(each, choices=((choice, cutter is fused), *each.choices))
            for cutter in (fused, apart)
            for each in cutter.passes
        ]
    choices = tuple(dict.fromkeys(choice for each in passes for choice, _ in each.choices))
    if len(choices) > _MOST_CHOICES:
        raise Unsupported(f"it has more than {_MOST_CHOICES} steps that depend on sizes")
    nodes = _nodes(form, indexed)
    reads = (node for node in nodes if node.do is Do.READ)
    singles = [node.number for node in nodes if node.do is Do.INPUT]
    axes = [axis for its in ranges.of.values() for axis in (its.own, its.dense) if axis]
    return Nest(
        named_outputs=bool(places),
        needed=mask_of([*kept, *ranges.needed]),
        kept=mask_of(kept),
        single=mask_of(singles) if places else 0,
        out_ranks=tuple(map(len, places)),
        like=indexed.like,
        in_place=tuple(
            _in_place(passes, output, len(op.inputs), count) for output in range(len(places))
        ),
        ranks={node.number: len(node.args) for node in reads if node.number < FIRST_SCRATCH},
        recurrences=tuple(node for node in nodes if node.do is Do.RECURRENCE),
        axes=tuple(dict.fromkeys(axes)),
        choices=choices,
        scratch=tuple(scratch),
        passes=tuple(passes),
        of_product=apart.of_product,
    )


def _nodes(form: Form, indexed: Indexed) -> list[Node]:
    bounds = (index.bounds for index in indexed.indices.values())
    conditions = (each.condition for each in form.requirements)
    writes = ((each.value, *each.place) for each in chain(*indexed.before, indexed.after))
    return reachable(
        chain(form.results, conditions, indexed.checked, *indexed.places, *bounds, *writes)
    )


def _is_plain(place: Sequence[Node]) -> bool:
    return all(node.do is Do.NAMED for node in place) and len(set(place)) == len(place)


def _cut(
    cutter: Attender,
    ranges: Ranges,
    batches: Sequence[Sequence[Write]],
    checks: Sequence[Requirement],
    indexed: Indexed,
) -> None:
    """The last batch but one has the results."""
    for check in checks if indexed.places else ():
        cutter.check(check)
    cutter.added_to = {each.tensor for each in chain(*batches) if each.how != "="}
    lies = {n: each.lies for n, each in enumerate(indexed.stored, FIRST_SCRATCH)}
    for batch in batches:
        if batch is batches[-2] and not indexed.places:
            cutter.over_frame([each.value for each in batch], checks)
            continue
        for way in (Lies.BY_ROW, Lies.BY_ELEMENT):
            if own := [Output(w.tensor, (), w.value) for w in batch if lies.get(w.tensor) is way]:
                cutter.store_over_frame(own, way is Lies.BY_ROW)
        named = [w for w in batch if lies.get(w.tensor, Lies.BY_INDICES) is Lies.BY_INDICES]
        for when in dict.fromkeys(each.when for each in named):
            with cutter.in_rounds(named[0].rounds), cutter.only_when(when):
                _write(cutter, ranges, [each for each in named if each.when == when])


def _write(cutter: Attender, ranges: Ranges, batch: Sequence[Write]) -> None:
    plain, aimed = [], [each for each in batch if not _is_plain(each.place)]
    for each in (each for each in batch if each not in aimed):
        value = each.value
        if each.how != "=":
            old = ranges.graph.node(Do.READ, value.type, *each.place, number=each.tensor)
            value = ranges.call(_JOINS[each.how][value.type is BOOL], old, value)
        plain.append(Output(each.tensor, cutter.axes([node.number for node in each.place]), value))
    left = cutter.attend(plain, [node for each in aimed for node in (each.value, *each.place)])
    replaces = all(each.how == "=" for each in batch)
    may_share = replaces and len(left) == len(plain)
    places, results = [each.place for each in batch], [each.value for each in batch]
    with cutter.multiply_to_places(places, results) if may_share else nullcontext():
        cutter.write(left, replaces)
        for each in aimed:
            cutter.scatter(each.tensor, each.place, each.value, each.how)


def _in_place(passes: Sequence[Pass], output: int, in_count: int, first: int) -> int:
    """The inputs that may lie just where the output does: each element is read only before it."""
    inputs = set(range(first, first + in_count))
    for at, writer in enumerate(passes):
        work, written = writer.work, writer.views[: len(writer.work.results)]
        for number, view in enumerate(written):
            if view.tensor != output:
                continue
            by_element = work.family in (Family.MAP, Family.WINDOW, Family.ROWS, Family.SCAN)
            by_element = (by_element and not work.per_row) or work.family is Family.PRODUCT
            if not by_element or work.aim or (work.once | work.across) >> number & 1:
                return 0
            same = ViewKind.WALKED, view.follows
            inputs -= {each.tensor for each in writer.views if (each.kind, each.follows) != same}
            for later in passes[at + 1 :]:
                if not any(
                    (choice, not holds) in later.choices for choice, holds in writer.choices
                ):
                    inputs -= {each.tensor for each in later.views}
    return mask_of(inputs)
