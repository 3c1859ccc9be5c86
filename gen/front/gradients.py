"""Builds `op g = grad(f)`: runs f with its clauses marked, and has gen.grad derive each form."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from gen import limits
from gen.dtypes import I64, DType
from gen.errors import Place
from gen.front import indexing
from gen.front.derived import Case, Derived, Refused
from gen.front.inline import Failure, Frame, Inliner
from gen.front.operands import operands
from gen.front.program import Spec
from gen.front.report import Report, quoted
from gen.front.syntax import Definition
from gen.front.values import Builder
from gen.grad.derive import Problem, derive
from gen.grad.formula import Underivable
from gen.grad.indices import Indices
from gen.grad.marks import Values
from gen.ir import Do, Form, Index, Node, Requirement

_NO_TENSOR = limits.TENSORS  # the number of an output that has no gradient


class Built(NamedTuple):
    definitions: list[Definition]
    forms: list[Form]
    takes_axes: bool


def build(spec: Spec, base: Spec, report: Report) -> Built | None:
    """The op `base` has no errors of its own."""
    line, forms, takes_axes = spec.definitions[0], dict[tuple[DType, ...], Form](), False
    try:
        derived = Derived(line, base, report)
        for case in derived.cases:
            form, takes_axes = _Run(derived, case).form()
            # Two forms may differ only in an output that has no gradient.
            scalars = len(case.program.definition.scalars)
            forms.setdefault(form.dtypes[: len(form.dtypes) - scalars], form)
    except Refused as refusal:
        report.add(Place(line.source, refusal.at), str(refusal))
        return None
    programs = dict.fromkeys(case.program for case in derived.cases)
    return Built(
        [derived.head(each.definition) for each in programs], [*forms.values()], takes_axes
    )


class _Run:
    """Of one form of f, whose tensors get the numbers that they have in the gradient."""

    def __init__(self, derived: Derived, case: Case) -> None:
        self._derived, self._case, self._its = derived, case, case.program.definition
        self._head = derived.head(self._its)
        first = len(self._head.outputs)
        self._inputs = range(first, first + len(self._its.inputs))
        self._seeds = {output: n for n, output in enumerate(derived.seeded, self._inputs.stop)}
        self._builder, self._failures = Builder(case.types["C"], derives=True), list[Failure]()
        self._inliner, self._values = Inliner(self._builder, self._failures), Values(self._builder)

    def form(self) -> tuple[Form, bool]:
        """With whether it takes axes."""
        derived, code, counts = self._derived, self._case.program.code, self._inliner.node_counts
        try:
            problem = self._problem(*self._marked())
            form = derive(problem)
        except Underivable as why:
            ref = bisect_right(counts, why.node.serial)
            place = Place(self._its.source, code[ref].at if ref < len(counts) else self._its.at)
            raise Refused(
                derived.at, f"{derived.name} cannot be derived at {place}: {why}"
            ) from None
        if form.indexed and len(form.indexed.indices) > limits.INDICES:
            raise Refused(derived.at, f"this gradient needs more than {limits.INDICES} indices")
        return form, problem.has_rows

    def _marked(self) -> tuple[list[Node], list[list[Node]]]:
        """The results, and the subscripts of the outputs."""
        its, types = self._its, self._case.types
        alike = _NO_TENSOR if its.names_axes else self._inputs.stop  # a frame's have one shape
        numbers = [*(self._seeds.get(n, alike) for n in range(len(its.outputs))), *self._inputs]
        frame = Frame(self._case.program, types, *operands(self._builder, its, types, numbers))
        results, places = self._inliner.run(frame), self._inliner.places(frame)
        if results is None or places is None:  # a clause of an op that it calls has failed
            error = next((each for each in self._failures if not each.is_a_warning), None)
            cause = f"in {quoted(error.op)} at {error.place}: {error.message}" if error else ""
            raise Refused(self._derived.at, cause or "a 'grad' clause that this needs has errors")
        return [each.node for each in results], [self._plain(place) for place in places]

    def _plain(self, nodes: Sequence[Node]) -> list[Node]:
        return [self._values(node).node for node in nodes]

    def _problem(self, results: list[Node], places: list[list[Node]]) -> Problem:
        builder, its, head = self._builder, self._its, self._head
        seeds = {
            n: builder.node(Do.READ, results[n].type, *places[n], number=tensor)
            if places
            else builder.node(Do.INPUT, results[n].type, number=tensor)
            for n, tensor in self._seeds.items()
        }
        required = self._inliner.requirements
        checks = [*map(Requirement, self._plain([*required]), required.values())]
        roots = [*(results[n] for n in seeds), *seeds.values(), *(c.condition for c in checks)]
        marked = indexing.with_ranges(builder, roots)
        builder.ranges = {n: self._values(span).node for n, span in builder.ranges.items()}
        nodes = indexing.with_ranges(builder, self._plain(marked))
        own = indexing.with_ranges(builder, self._plain([*results, *chain(*places)]))
        nodes += self._other_reads(own, nodes)
        indexed = indexing.describe(builder, its, nodes, places)
        table = indexed.indices if indexed else {}
        has_rows = any(node.do in (Do.REDUCE, Do.SCAN) for node in own)
        reads = [node for node in nodes if node.do in (Do.READ, Do.INPUT)]
        self._check(nodes, table, has_rows)
        self._check_ranks(reads)
        inputs = [*zip(self._inputs, its.inputs, strict=True)]
        form = Form(
            self._case.variables,
            tuple(self._case.types[each.type.text] for each in head.outputs + head.arguments),
            (),
            (*checks, *self._exact_seeds([*seeds.values()], table)),
            frozenset(n for n, each in inputs if each.type.text == "i64"),
        )
        return Problem(
            form=form,
            values=self._values,
            results=results,
            seeds=seeds,
            reads=reads,
            wanted=[self._inputs[n] for n in self._derived.wanted],
            indices=table,
            whole=[n for n, each in inputs if each.whole],
            named=its.names_axes,
            has_rows=has_rows,
        )

    def _other_reads(self, own: Sequence[Node], needed: Sequence[Node]) -> list[Node]:
        """Those of the outputs with no gradient, whose axes still cut the needed indices."""
        known, zero = {*needed}, self._builder.node(Do.CONST, I64)
        kept = {node for node in needed if node.do is Do.NAMED}
        reads = [node for node in own if node.do in (Do.READ, Do.INPUT) and node not in known]
        return [
            self._builder.with_args(read, [at if at in kept else zero for at in read.args])
            for read in reads
        ]

    def _check(self, nodes: Sequence[Node], table: Mapping[int, Index], has_rows: bool) -> None:
        for node in nodes:
            index = table[node.number] if node.do is Do.NAMED else None
            if index and not (index.bounds or index.axes or index.of_output):
                raise Underivable(node, f"the index {quoted(index.name)} of a clause has no range")
            is_shaped = index and not (index.bounds or index.axes)
            if is_shaped or (node.do is Do.META and node.number == _NO_TENSOR):
                raise Underivable(node, "it needs the shape of an output that has no gradient")
            if node.do in (Do.REDUCE, Do.SCAN, Do.COUNT) and not has_rows:
                raise Underivable(node, "a 'grad' clause may reduce only what its op does")

    def _check_ranks(self, reads: Sequence[Node]) -> None:
        read, derived = {node.number for node in reads}, self._derived
        for n in derived.wanted if self._its.names_axes else ():
            if self._inputs[n] not in read:
                raise Refused(
                    derived.at,
                    f"no output of {derived.name} reads {quoted(self._its.inputs[n].name)}, "
                    f"so its gradient has no axes; list the other inputs after {derived.name}",
                )

    def _exact_seeds(
        self, seeds: Sequence[Node], table: Mapping[int, Index]
    ) -> Iterator[Requirement]:
        """An input may be longer than the range of an output's index, but a seed may not."""
        indices, tensors = Indices(self._builder, table, ()), self._head.outputs + self._head.inputs
        for seed in seeds:
            for axis, index in enumerate(seed.args):
                if index.do is Do.NAMED and table[index.number].bounds:
                    holds = indices.shape(seed.number, axis).equals(indices.limits(index.number)[1])
                    name, along = tensors[seed.number].name, table[index.number].name
                    yield Requirement(holds.node, f"shape({name}, {axis}) == the range of {along}")
