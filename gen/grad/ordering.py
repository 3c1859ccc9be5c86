"""Puts a gradient's writes to scratch memory in order, and drops what nothing needs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gen.grad.formula import number
from gen.grad.indices import Indices, free_in
from gen.graph import bits, mask_of, reachable
from gen.ir import Do, Form, Indexed, Node, Write
from gen.passes.work import FIRST_SCRATCH


def finished(
    form: Form,
    indices: Indices,
    places: Sequence[tuple[Node, ...]],
    after: Sequence[Write],
    checked: Sequence[Node],
) -> Form:
    """The form, with its indices. Calls check the ranks and the axes of the `checked` reads."""
    form, written = _written_in_place(form, indices, places, after)
    requirements = (*form.requirements, *dict.fromkeys(indices.requirements))
    roots = [*form.results, *(each.condition for each in requirements), *checked]
    nodes = _needs(indices, [*roots, *(node for place in places for node in place)], after)
    needed, kept = _scratch_read(indices, nodes), list[Write]()
    for write in reversed(indices.writes):
        if write.tensor in needed or write.tensor < FIRST_SCRATCH:
            kept.append(write)
            nodes += (own := _needs(indices, (), [write]))
            needed |= _scratch_read(indices, own)
    shapes = (indices.stored[tensor - FIRST_SCRATCH].indices for tensor in needed)
    nodes += _needs(indices, (indices[n].node for shape in shapes for n in shape), ())
    numbers = {old: new for new, old in enumerate(sorted(needed), FIRST_SCRATCH)}

    def renumbered(node: Node) -> Node:
        if node.do not in (Do.READ, Do.INPUT) or node.number not in numbers:
            return node
        return indices.graph.node(node.do, node.type, *node.args, number=numbers[node.number])

    new = dict(zip(nodes, indices.graph.rewrite(nodes, renumbered), strict=True)).__getitem__

    def moved(write: Write) -> Write:
        tensor = numbers.get(write.tensor, write.tensor)
        return replace(
            write, tensor=tensor, place=tuple(map(new, write.place)), value=new(write.value)
        )

    stored = [indices.stored[tensor - FIRST_SCRATCH] for tensor in numbers]
    used = sorted({node.number for node in nodes if node.do is Do.NAMED})
    indexed = Indexed(
        indices.graph,
        {
            n: replace(
                indices.table[n],
                bounds=tuple(indices.graph.rewrite(indices.table[n].bounds, renumbered)),
            )
            for n in used
        },
        tuple(places),
        "=",
        tuple(replace(each, of=each.of and numbers.get(each.of, each.of)) for each in stored),
        tuple(tuple(map(moved, batch)) for batch in _batches(indices, kept[::-1])),
        tuple(map(moved, after)),
        tuple(map(new, checked)),
        written,
    )
    results = tuple(map(new, form.results))
    return replace(form, results=results, requirements=requirements, indexed=indexed)


def _written_in_place(
    form: Form, indices: Indices, places: Sequence[tuple[Node, ...]], after: Sequence[Write]
) -> tuple[Form, frozenset[int]]:
    """An output that is a copy of scratch memory takes its place, if that rounds no more often."""
    results, written = [*form.results], set[int]()
    for output, (place, result) in enumerate(zip(places, form.results, strict=False)):
        if result.do is not Do.READ or result.number < FIRST_SCRATCH or result.args != place:
            continue
        axes = [indices.table[n] for n in indices.stored[result.number - FIRST_SCRATCH].indices]
        fits = all(
            not its.bounds and {*its.axes} & {*indices.table[index.number].axes}
            for its, index in zip(axes, place, strict=True)
        )
        hows = {each.how for each in indices.writes if each.tensor == result.number}
        dtype = indices.dtypes[result.number]
        is_exact = dtype is form.dtypes[output] or (hows == {"="} and dtype is result.type)
        others = _needs(
            indices, results[:output] + results[output + 1 :], [*indices.writes, *after]
        )
        if fits and is_exact and result.number not in _scratch_read(indices, others):
            indices.writes = [
                replace(each, tensor=output) if each.tensor == result.number else each
                for each in indices.writes
            ]
            results[output] = number(indices.graph, 0, result.type).node
            written.add(output)
    return replace(form, results=tuple(results)), frozenset(written)


def _batches(indices: Indices, writes: Iterable[Write]) -> list[list[Write]]:
    """Each write comes as early as it can, so that those which share work share passes.
    None goes into the rounds of others, or before them."""
    floor, rounds = 0, None
    after: dict[int, int] = {}  # how many batches it takes to make each tensor
    batches: list[list[Write]] = []
    for write in writes:
        tensors = _scratch_read(indices, _needs(indices, (), [write])) | {write.tensor}
        if write.rounds != rounds:
            floor, rounds = len(batches), write.rounds
        level = max(floor, *(after.get(tensor, 0) for tensor in tensors))
        if level == len(batches):
            batches.append([])
        batches[level].append(write)
        after[write.tensor] = level + 1
    return batches


def _needs(indices: Indices, roots: Iterable[Node], writes: Sequence[Write]) -> list[Node]:
    """The nodes of all those, and of the ranges of their indices."""
    nodes = reachable([*roots, *(node for each in writes for node in (each.value, *each.place))])
    named = free_in(nodes) | mask_of(node.number for node in nodes if node.do is Do.RANGE)
    named |= mask_of(each.rounds for each in writes if each.rounds is not None)
    its = [indices.table[n] for n in bits(indices.closure(named))]
    more = reachable(node for index in its for node in (index.node, *index.bounds))
    return nodes if {*nodes}.issuperset(more) else _needs(indices, [*nodes, *more], ())


def _scratch_read(indices: Indices, nodes: Iterable[Node]) -> set[int]:
    """With what that is a view of."""
    read = {n.number for n in nodes if n.do in (Do.READ, Do.INPUT) and n.number >= FIRST_SCRATCH}
    for tensor in sorted(range(FIRST_SCRATCH, FIRST_SCRATCH + len(indices.stored)), reverse=True):
        of = indices.stored[tensor - FIRST_SCRATCH].of
        if tensor in read and of is not None and of >= FIRST_SCRATCH:
            read.add(of)
    return read
