"""Makes the form of a gradient from the marked graph of an op."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from gen.grad import attention, recurrences, reducers, scans
from gen.grad.formula import Formula, Underivable, number
from gen.grad.frames import Frame
from gen.grad.indices import Indices
from gen.grad.inputs import assembled, terms_of_read
from gen.grad.marks import Flow, RuledValues, Values
from gen.grad.ordering import finished
from gen.grad.reverse import Reverse, Rule
from gen.grad.shares import Share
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
    whole: Container[int]  # the inputs that are no plain operands
    named: bool  # it names its outputs' axes
    has_rows: bool  # it takes axes


def derive(problem: Problem) -> Form:
    values, wanted = problem.values, problem.wanted
    tensors = 1 + max(seed.number for seed in problem.seeds.values())
    indices = Indices(values.graph, problem.indices, problem.form.dtypes[:tensors], problem.named)

    def is_source(node: Node) -> bool:
        if node.do is Do.MATMUL:
            return any(arg.do is Do.WHOLE and arg.number in wanted for arg in node.args)
        return node.do in (Do.INPUT, Do.READ) and node.number in wanted

    reverse = Reverse(indices, values, Flow(is_source), RULES, problem.has_rows)
    if problem.named:
        attention.take_over(reverse, [problem.results[output] for output in problem.seeds])
    plain = [values(result).node for result in problem.results]
    per_row = problem.has_rows and is_per_row(plain)
    for output, seed in problem.seeds.items():
        along_row = problem.has_rows and not per_row
        share = Share(Formula(values.graph, seed), (), seed.free, along_row)
        reverse.add(problem.results[output], _where_written(indices, share))
    found = reverse.run()
    if problem.named:
        return _named(problem, indices, found)
    return _over_frame(problem, reverse, found, per_row)


def _where_written(indices: Indices, seed: Share) -> Share:
    """A write that is dropped is a branch that is not taken."""
    for axis, at in enumerate(seed.value.args):
        if at.node.do is not Do.NAMED:
            seed = seed.under((at >= 0) & (at < indices.shape(seed.value.node.number, axis)))
    return replace(seed, is_zeroed=bool(seed.guards))


def terms_of(
    values: Values, seeded: Sequence[tuple[Node, Node]], inputs: Sequence[Node], again: bool
) -> list[Node]:
    """For an op with only plain operands, given each of its results with the gradient of that.

    `again` says that the terms will be derived too.
    """
    results = [values(result).node for result, _ in seeded]
    kinds = {node.do: node for node in reachable(results)}
    if Do.SCAN in kinds:
        raise Underivable(kinds[Do.SCAN], "the gradient of a scan takes steps of its own")
    indices, has_rows = Indices(values.graph, {}, ()), Do.REDUCE in kinds
    factors = RuledValues(values.graph) if again else values
    reverse = Reverse(indices, values, Flow(inputs.__contains__), RULES, has_rows, factors)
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
    reads = {source: found.pop(source) for source in [*found] if source.do is Do.READ}
    for read in reads:
        if product and any(factor.number == read.number for factor in product.args):
            raise Underivable(
                read, "a factor of 'matmul' cannot also have a gradient by subscripts"
            )
    for source, shares in found.items():
        total = reverse.total(source, shares).whole.node
        if source.do is Do.MATMUL:
            sides = [arg.number if arg.do is Do.WHOLE else -1 for arg in source.args]
            factors = [problem.wanted.index(n) if n in terms else None for n in sides]
            terms[problem.wanted[min(n for n in factors if n is not None)]] = total
        else:
            terms[source.number] = total
    seeds = tuple(seed.number for seed in problem.seeds.values())
    plain = [problem.values(result).node for result in problem.results]
    has_scans = any(node.do is Do.SCAN for node in reachable(plain))
    gradient = Gradient(tuple(problem.wanted), seeds, per_row, has_scans, product, tuple(factors))
    form = replace(form, results=tuple(terms.values()), gradient=gradient)
    after = _subscripted(problem, indices, reads, per_row) if reads else []
    return finished(form, indices, (), after, problem.reads)


def _subscripted(
    problem: Problem, indices: Indices, found: Mapping[Node, list[Share]], per_row: bool
) -> list[Write]:
    """What is written after the pass over the frame, for the inputs that have subscripts."""
    placed = _placed(problem.values, found)
    by_row = [its for its in placed if per_row and not its.share.along_row]
    by_element = [its for its in placed if its not in by_row]
    seeds, after = [seed.number for seed in problem.seeds.values()], list[Write]()
    frame, rows = Frame(indices, by_element), Frame(indices, by_row, seeds[0])
    placed = [(rows if its in by_row else frame).placed(its, problem.has_rows) for its in placed]
    for output, input in enumerate(problem.wanted):
        if terms := [its for its in placed if its.read.number == input]:
            reads = [read for read in problem.reads if read.number == input and read.do is Do.READ]
            gathered, strewn = assembled(indices, output, reads, terms, ())
            if input in problem.whole:
                after.append(gathered)
            elif gathered.value.do is not Do.CONST:
                after.append(replace(gathered, how="+="))
            after += (each for write in strewn for each in frame.by_rows(write, input))
    return after


def _named(problem: Problem, indices: Indices, found: Mapping[Node, list[Share]]) -> Form:
    seeds, placed = [seed.number for seed in problem.seeds.values()], _placed(problem.values, found)
    outputs = [
        assembled(
            indices,
            output,
            [read for read in problem.reads if read.number == input],
            [its for its in placed if its.read.number == input],
            seeds,
        )
        for output, input in enumerate(problem.wanted)
    ]
    places = [each.gathered.place for each in outputs]
    for index in chain(*places):
        indices.table[index.number] = replace(indices.table[index.number], of_output=True)
    form = replace(problem.form, results=tuple(each.gathered.value for each in outputs))
    after = [write for each in outputs for write in each.strewn]
    form = finished(form, indices, places, after, problem.reads)
    like = tuple(0 if place else n for n, place in zip(problem.wanted, places, strict=True))
    return replace(form, indexed=form.indexed and replace(form.indexed, like=like))


def _placed(values: Values, found: Mapping[Node, list[Share]]) -> list[Placed]:
    return [its for read in reversed([*found]) for its in terms_of_read(values, read, found[read])]
