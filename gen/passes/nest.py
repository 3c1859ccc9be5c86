"""All the passes of a form with named indices, and what the host must know to run them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain

from gen.dtypes import BOOL
from gen.graph import mask_of, reachable
from gen.ir import Do, Form, Indexed, Node, Op, Requirement
from gen.passes.attending import Attender
from gen.passes.framing import Output
from gen.passes.ranges import Ranges
from gen.passes.work import Axis, Choice, Family, Pass, Scratch, Unsupported, ViewKind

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
    in_place: tuple[int, ...]
    ranks: dict[int, int]  # of the inputs that have subscripts
    recurrences: tuple[Node, ...]
    axes: tuple[Axis, ...]
    choices: tuple[Choice, ...]
    scratch: tuple[Scratch, ...]
    passes: tuple[Pass, ...]


def build_nest(op: Op, form: Form, indexed: Indexed) -> Nest:
    count = len(form.results)
    computed = [n for n, place in enumerate(indexed.places) if not _is_plain(place)]
    kept = list(range(count)) if indexed.write != "=" else computed
    on_device = [each for each in form.requirements if each.condition.varies]
    roots = [*form.results, *(each.condition for each in on_device), *chain(*indexed.places)]
    ranges = Ranges(
        indexed,
        roots,
        [*kept, *(n for n in range(count) if n not in kept)],
        form.dtypes[: count + len(op.inputs)],
    )
    simple = iter(ranges.roots)
    results = [next(simple) for _ in form.results]
    checks = [replace(each, condition=next(simple)) for each in on_device]
    places = [[next(simple) for _ in place] for place in indexed.places]

    scratch: list[Scratch] = []
    apart = Attender(op, form, ranges, scratch, fuses=False)
    _cut(apart, ranges, results, checks, places, indexed.write)
    passes = apart.passes
    if apart.cheap:
        fused = Attender(op, form, ranges, scratch, fuses=True)
        _cut(fused, ranges, results, checks, places, indexed.write)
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
    singles = [node.number for node in nodes if node.do is Do.INPUT]
    axes = [axis for its in ranges.of.values() for axis in (its.own, its.dense) if axis]
    return Nest(
        named_outputs=bool(places),
        needed=mask_of([*kept, *ranges.needed]),
        kept=mask_of(kept),
        single=mask_of(singles) if places else 0,
        out_ranks=tuple(map(len, places)),
        in_place=tuple(
            _in_place(passes, output, len(op.inputs), count) for output in range(len(places))
        ),
        ranks={node.number: len(node.args) for node in nodes if node.do is Do.READ},
        recurrences=tuple(node for node in nodes if node.do is Do.RECURRENCE),
        axes=tuple(dict.fromkeys(axes)),
        choices=choices,
        scratch=tuple(scratch),
        passes=tuple(passes),
    )


def _nodes(form: Form, indexed: Indexed) -> list[Node]:
    bounds = (index.bounds for index in indexed.indices.values())
    conditions = (each.condition for each in form.requirements)
    return reachable(chain(form.results, conditions, *indexed.places, *bounds))


def _is_plain(place: Sequence[Node]) -> bool:
    return all(node.do is Do.NAMED for node in place) and len(set(place)) == len(place)


def _cut(
    cutter: Attender,
    ranges: Ranges,
    results: Sequence[Node],
    checks: Sequence[Requirement],
    places: Sequence[Sequence[Node]],
    write: str,
) -> None:
    if not places:
        cutter.over_frame(results, checks)
        return
    for check in checks:
        cutter.check(check)
    plain = []
    for output, (place, value) in enumerate(zip(places, results, strict=True)):
        if _is_plain(place):
            if write != "=":
                old = ranges.graph.node(Do.READ, value.type, *place, number=output)
                value = ranges.call(_JOINS[write][value.type is BOOL], old, value)
            plain.append(Output(output, cutter.axes([node.number for node in place]), value))
    others = [
        node
        for n, place in enumerate(places)
        if not _is_plain(place)
        for node in (results[n], *place)
    ]
    left = cutter.attend(plain, others)
    may_share = write == "=" and len(left) == len(plain)
    with cutter.multiply_to_places(places, results) if may_share else nullcontext():
        cutter.write(left, replaces=write == "=")
        for output, (place, value) in enumerate(zip(places, results, strict=True)):
            if not _is_plain(place):
                cutter.scatter(output, place, value, write)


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
