"""Makes the form of a gradient from the marked graph of an op."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from operator import add

from gen.dtypes import DType
from gen.grad import attention, recurrences, reducers, scans
from gen.grad.formula import Formula, Underivable, number
from gen.grad.gathering import Gatherer, scattered
from gen.grad.indices import Indices
from gen.grad.marks import Flow, Values
from gen.grad.ordering import finished
from gen.grad.reverse import Reverse, Rule
from gen.grad.shares import Share, joined
from gen.grad.totals import is_product
from gen.grad.windows import Placed
from gen.graph import reachable
from gen.ir import Do, Form, Gradient, Index, Node, Write
from gen.passes.scanning import is_per_row

RULES: dict[Do, Rule] = {
    **dict.fromkeys((Do.REDUCE, Do.FOLD), reducers.back),
    **dict.fromkeys((Do.SCAN, Do.PREFIX), scans.back),
    Do.RECURRENCE: recurrences.forward,
    Do.RUNNING: recurrences.backward,
}


@dataclass(frozen=True)
class Problem:
    """An op, whose tensors already have the numbers that they have in its gradient."""

    form: Form  # that of the gradient, but for its results and its indices
    values: Values
    results: Sequence[Node]  # marked
    seeds: Mapping[int, Node]  # the gradient of each float result, as a read of an input
    reads: Sequence[Node]  # those of all inputs, with subscripts or without
    wanted: Sequence[int]  # the input for each output
    indices: Mapping[int, Index]
    named: bool  # it names its outputs' axes
    has_rows: bool  # it takes axes


def derive(problem: Problem) -> Form:
    values, wanted = problem.values, problem.wanted
    tensors = 1 + max(seed.number for seed in problem.seeds.values())
    indices = Indices(values.graph, problem.indices, problem.form.dtypes[:tensors])

    def is_source(node: Node) -> bool:
        if node.do is Do.MATMUL:
            return any(arg.do is Do.WHOLE and arg.number in wanted for arg in node.args)
        return node.do in (Do.INPUT, Do.READ) and node.number in wanted

    reverse = Reverse(indices, values, Flow(is_source), RULES, problem.has_rows)
    if problem.named:
        attention.take_over(reverse, problem.results)
    plain = [values(result).node for result in problem.results]
    per_row = problem.has_rows and is_per_row(plain)
    for output, seed in problem.seeds.items():
        along_row = problem.has_rows and not per_row
        share = Share(Formula(values.graph, seed), (), seed.free, along_row)
        reverse.add(problem.results[output], share)
    found = reverse.run()
    if problem.named:
        return _named(problem, indices, found)
    return _over_frame(problem, reverse, found, per_row)


def terms_of(
    values: Values, seeded: Sequence[tuple[Node, Node]], inputs: Sequence[Node]
) -> list[Node]:
    """For an op with only plain operands, given each of its results with the gradient of that."""
    results = [values(result).node for result, _ in seeded]
    kinds = {node.do: node for node in reachable(results)}
    if Do.SCAN in kinds:
        raise Underivable(kinds[Do.SCAN], "the gradient of a scan takes steps of its own")
    indices, has_rows = Indices(values.graph, {}, ()), Do.REDUCE in kinds
    reverse = Reverse(indices, values, Flow(inputs.__contains__), RULES, has_rows)
    for result, seed in seeded:
        along_row = has_rows and not is_per_row(results)
        reverse.add(result, Share(Formula(values.graph, seed), along_row=along_row))
    found = reverse.run()
    zeros = (number(values.graph, 0, each.type) for each in inputs)
    return [
        (reverse.total(input, found[input]).whole if input in found else zero).node
        for input, zero in zip(inputs, zeros, strict=True)
    ]


def _over_frame(
    problem: Problem, reverse: Reverse, found: dict[Node, list[Share]], per_row: bool
) -> Form:
    indices, form = reverse.indices, problem.form
    terms = {n: number(indices.graph, 0, form.dtypes[n].compute).node for n in problem.wanted}
    products = (node for node in reachable(problem.results) if node.do is Do.MATMUL)
    product, factors = next((problem.values(node).node for node in products), None), []
    for source, shares in found.items():
        if source.do is Do.READ:
            raise Underivable(source, "subscripts in an op with a frame are not derived")
        total = reverse.total(source, shares).whole.node
        if source.do is Do.MATMUL:
            sides = [arg.number if arg.do is Do.WHOLE else -1 for arg in source.args]
            factors = [problem.wanted.index(n) if n in terms else None for n in sides]
            terms[problem.wanted[min(n for n in factors if n is not None)]] = total
        else:
            terms[source.number] = total
    seeds = tuple(seed.number for seed in problem.seeds.values())
    gradient = Gradient(tuple(problem.wanted), seeds, per_row, product, tuple(factors))
    form = replace(form, results=tuple(terms.values()), gradient=gradient)
    return finished(form, indices, (), (), problem.reads)


def _named(problem: Problem, indices: Indices, found: dict[Node, list[Share]]) -> Form:
    values, results, places, after = problem.values, list[Node](), [], list[Write]()
    seeds = [seed.number for seed in problem.seeds.values()]
    for output, input in enumerate(problem.wanted):
        own = [read for read in problem.reads if read.number == input]
        axes, dtype = _axes(indices, own), problem.form.dtypes[output]
        gatherer, terms, strewn = Gatherer(indices, axes, seeds), [], []
        for source in (source for source in reversed(found) if source.number == input):
            for share in _merged(found[source], source.free):
                its = Placed(source, tuple(values(source).args), share)
                if term := gatherer.gathered(its):
                    terms.append(term)
                else:
                    strewn.append(scattered(indices, its))
        total = reduce(add, terms) if terms else number(indices.graph, 0, dtype.compute)
        if dtype.is_narrow and strewn and len(strewn) + len(terms) > 1:
            total, strewn = _added_wide(indices, axes, total, strewn, dtype), []
        results.append(total.node)
        places.append(tuple(indices[n].node for n in axes))
        after += [Write(output, tuple(s.node for s in at), v.node, "+=") for at, v in strewn]
    for index in chain(*places):
        indices.table[index.number] = replace(indices.table[index.number], of_output=True)
    form = replace(problem.form, results=tuple(results))
    return finished(form, indices, places, after, problem.reads)


def _merged(shares: Iterable[Share], own: int) -> list[Share]:
    """Those with the same indices go together, but a product stays one."""
    alike: dict[object, list[Share]] = {}
    for share in shares:
        key = share if is_product(share.value, share.loops & ~own) else share.loops, share.along_row
        alike.setdefault(key, []).append(share)
    return [joined(each) for each in alike.values()]


def _axes(indices: Indices, reads: Sequence[Node]) -> list[int]:
    """An index for each axis of an input: the op's own, if one runs over all of it."""
    axes: list[int] = []
    for axis, subscripts in enumerate(zip(*(read.args for read in reads), strict=True)):
        alone = (each.number for each in subscripts if each.do is Do.NAMED)
        whole = [n for n in alone if not indices.table[n].bounds and n not in axes]
        axes.append(whole[0] if whole else indices.new("at", axes=[(reads[0].number, axis)]))
    return axes


def _added_wide(
    indices: Indices,
    axes: Sequence[int],
    total: Formula,
    strewn: Iterable[tuple[Sequence[Formula], Formula]],
    dtype: DType,
) -> Formula:
    """So that the sum is rounded once."""
    tensor = indices.reserve(dtype.compute, axes)
    indices.write(tensor, (indices[n] for n in axes), total)
    for place, value in strewn:
        indices.write(tensor, place, value, "+=")
    return indices.read(tensor)
