"""Builds `op g = grad(f)`: runs f with its clauses marked, and has gen.grad derive each form."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from typing import NamedTuple

from gen.dtypes import DType, Kind
from gen.errors import Place
from gen.front import indexing, limits, signature
from gen.front.inline import Failure, Frame, Inliner
from gen.front.operands import operands
from gen.front.program import Program, Spec
from gen.front.report import Report, quoted
from gen.front.syntax import Definition, Parameter
from gen.front.values import Builder
from gen.grad.derive import Problem, derive
from gen.grad.formula import Formula, Underivable
from gen.grad.marks import Values
from gen.ir import Do, Form, Index, Node, Requirement

_NO_TENSOR = limits.TENSORS  # the number of an output that has no gradient


class Refused(Exception):
    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at


class Derived(NamedTuple):
    definitions: list[Definition]  # with the gradient's parameters
    forms: list[Form]
    takes_axes: bool


class _Case(NamedTuple):
    program: Program
    variables: tuple[DType, ...]
    types: dict[str, DType]

    def kinds(self, kind: Kind) -> set[int]:
        """Those of its outputs and inputs, in that order."""
        tensors = self.program.definition.outputs + self.program.definition.inputs
        return {n for n, each in enumerate(tensors) if self.types[each.type.text].kind is kind}


def build(spec: Spec, base: Spec, report: Report) -> Derived | None:
    try:
        return _Deriver(spec.definitions[0], base, report).run()
    except Refused as refusal:
        report.add(Place(spec.definitions[0].source, refusal.at), str(refusal))
        return None


class _Deriver:
    def __init__(self, line: Definition, base: Spec, report: Report) -> None:
        self._line, self._base, self._report = line, base, report
        self._name, self._at = quoted(base.name), line.derives[0].at
        self._cases, floats = self._float_cases()
        first = base.definitions[0]
        count = len(first.outputs)
        self._seeded = sorted(n for n in floats if n < count)
        self._wanted = self._listed(sorted(n - count for n in floats if n >= count))
        if not self._seeded:
            raise Refused(self._at, f"{self._name} has no float output, so it has no gradient")
        if first.write and first.write.text != "+=":
            raise Refused(
                self._at,
                f"the gradient of '{first.write.text}' depends on what the output held before, "
                f"which {self._name} does not keep",
            )

    def run(self) -> Derived | None:
        heads = {case.program: self._head(case.program) for case in self._cases}
        self._check(next(iter(heads.values())))
        forms: dict[tuple[DType, ...], Form] = {}
        takes_axes = False
        for case in self._cases:
            if not (built := self._form(case, heads[case.program])):
                return None
            form, takes_axes = built
            forms.setdefault(
                form.dtypes[: len(form.dtypes) - len(self._base.definitions[0].scalars)], form
            )
        return Derived([*heads.values()], [*forms.values()], takes_axes)

    def _float_cases(self) -> tuple[list[_Case], set[int]]:
        """The forms in which each tensor is a float that is one in any, and those tensors."""
        cases = [
            _Case(program, each, signature.named_types(zip(program.choices, each, strict=True)))
            for program in self._base.programs
            for each in product(*program.choices.values())
        ]
        real = [case for case in cases if not case.kinds(Kind.COMPLEX)]
        if not real:
            raise Refused(
                self._at, f"{self._name} takes or gives complex numbers, which are not derived"
            )
        most = max((case.kinds(Kind.FLOAT) for case in real), key=len)
        return [case for case in real if case.kinds(Kind.FLOAT) == most], most

    def _listed(self, floats: list[int]) -> list[int]:
        first = self._base.definitions[0]
        names, wanted = [each.name for each in first.inputs], list[int]()
        if not floats:
            raise Refused(self._at, f"{self._name} has no float input, so it has no gradient")
        for name, at in self._line.derives[1:]:
            if any(name == each.name for each in first.scalars):
                raise Refused(
                    at, f"{quoted(name)} is a scalar; pass it as a tensor to get its gradient"
                )
            if name not in names:
                advice = self._report.near_miss(name, names) or f"; it has {', '.join(names)}"
                raise Refused(at, f"{self._name} has no input {quoted(name)}{advice}")
            if names.index(name) not in floats:
                raise Refused(at, f"{quoted(name)} is not a float, so it has no gradient")
            if names.index(name) in wanted:
                raise Refused(at, f"{quoted(name)} is listed twice")
            wanted.append(names.index(name))
        return wanted or floats

    def _head(self, program: Program) -> Definition:
        its = program.definition
        outputs = tuple(_gradient_of(its.inputs[n]) for n in self._wanted)
        inputs = its.inputs + tuple(_gradient_of(its.outputs[n]) for n in self._seeded)
        if its.names_axes:
            outputs = tuple(each._replace(subscripts=()) for each in outputs)
        scalars = f"; {', '.join(each.name for each in its.scalars)}" if its.scalars else ""
        names = [", ".join(each.name for each in group) for group in (inputs, outputs)]
        words = ", ".join(word.text for word in self._line.derives)
        return replace(
            self._line,
            signature=f"{self._line.name}({names[0]}{scalars}) -> ({names[1]}) = grad({words})",
            outputs=outputs,
            inputs=inputs,
            scalars=its.scalars,
        )

    def _check(self, head: Definition) -> None:
        names = [each.name for each in head.outputs + head.arguments]
        if taken := next((name for name in names if names.count(name) > 1), None):
            problem = (
                f"the gradient of {self._name} would have two parameters called {quoted(taken)}"
            )
            raise Refused(self._at, f"{problem}; rename one of {self._name}")
        if (count := len(head.outputs + head.inputs)) > limits.TENSORS:
            raise Refused(
                self._at,
                f"an op may have at most {limits.TENSORS} tensors, and this would have {count}; "
                f"list some of the inputs, as in grad({self._base.name}, x)",
            )

    def _form(self, case: _Case, head: Definition) -> tuple[Form, bool] | None:
        """With whether it takes axes. None if the op has errors."""
        program, its, first = case.program, case.program.definition, len(head.outputs)
        seeds = dict(
            zip(self._seeded, range(first + len(its.inputs), limits.TENSORS), strict=False)
        )
        stand_in = _NO_TENSOR if its.names_axes else seeds[self._seeded[0]]
        numbers = [seeds.get(n, stand_in) for n in range(len(its.outputs))]
        numbers += range(first, first + len(its.inputs))
        builder, failures = Builder(case.types["C"], derives=True), list[Failure]()
        inliner = Inliner(builder, failures)
        frame = Frame(program, case.types, *operands(builder, its, case.types, numbers))
        results, places = inliner.run(frame), inliner.places(frame)
        if error := next((each for each in failures if not each.is_a_warning), None):
            if (
                error.call or error.place
            ) not in self._report.errors and error.place not in self._report.errors:
                raise Refused(self._at, f"in {quoted(error.op)} at {error.place}: {error.message}")
            return None
        if results is None or places is None:
            return None
        values = Values(builder)
        reads = {
            n: builder.node(
                Do.READ, results[n].node.type, *(values(s).node for s in places[n]), number=tensor
            )
            if its.names_axes
            else builder.node(Do.INPUT, results[n].node.type, number=tensor)
            for n, tensor in seeds.items()
        }
        roots = [result.node for result in results]
        checks = [
            Requirement(values(node).node, text) for node, text in inliner.requirements.items()
        ]
        needed = [*(roots[n] for n in seeds), *reads.values(), *(each.condition for each in checks)]
        marked = indexing.with_ranges(builder, needed)
        builder.ranges = {n: values(span).node for n, span in builder.ranges.items()}
        nodes = indexing.with_ranges(builder, [values(node).node for node in marked])
        indexed = indexing.describe(
            builder, its, nodes, [[values(s).node for s in place] for place in places]
        )
        table = indexed.indices if indexed else {}
        form = Form(
            case.variables,
            tuple(case.types[each.type.text] for each in head.outputs + head.arguments),
            (),
            (*checks, *_exact_seeds(builder, head, reads, table)),
            frozenset(n for n, each in enumerate(head.inputs, first) if each.type.text == "i64"),
        )
        plain = indexing.with_ranges(builder, [values(root).node for root in roots])
        takes_axes = any(node.do in (Do.REDUCE, Do.SCAN) for node in plain)
        wanted = [first + n for n in self._wanted]
        whole = [n for n, each in enumerate(its.inputs, first) if each.whole]
        inputs = [node for node in nodes if node.do in (Do.READ, Do.INPUT)]
        try:
            self._check_reads(its, nodes, table, wanted, takes_axes)
            made = derive(
                Problem(
                    form,
                    values,
                    roots,
                    reads,
                    inputs,
                    wanted,
                    table,
                    whole,
                    its.names_axes,
                    takes_axes,
                )
            )
        except Underivable as problem:
            ref = bisect_right(inliner.node_counts, problem.node.serial)
            place = Place(
                its.source, program.code[ref].at if ref < len(inliner.node_counts) else its.at
            )
            raise Refused(
                self._at, f"{self._name} cannot be derived at {place}: {problem}"
            ) from None
        if made.indexed and len(made.indexed.indices) > limits.INDICES:
            raise Refused(self._at, f"this gradient needs more than {limits.INDICES} indices")
        return made, takes_axes

    def _check_reads(
        self,
        its: Definition,
        nodes: Sequence[Node],
        table: dict[int, Index],
        wanted: Sequence[int],
        takes_axes: bool,
    ) -> None:
        for node in nodes:
            is_shaped = node.do is Do.NAMED and not (
                table[node.number].bounds or table[node.number].axes
            )
            if is_shaped or (node.do is Do.META and node.number == _NO_TENSOR):
                raise Underivable(node, "it needs the shape of an output that has no gradient")
            if node.do in (Do.REDUCE, Do.SCAN, Do.COUNT) and not takes_axes:
                raise Underivable(node, "a 'grad' clause may reduce only what its op does")
        read = {node.number for node in nodes if node.do in (Do.READ, Do.INPUT)}
        for input, tensor in zip(self._wanted, wanted, strict=True):
            if its.names_axes and tensor not in read:
                raise Refused(
                    self._at,
                    f"no float output of {self._name} reads {quoted(its.inputs[input].name)}, so "
                    f"its gradient has no rank; list the other inputs, as in grad({its.name}, ...)",
                )


def _gradient_of(parameter: Parameter) -> Parameter:
    return Parameter(f"d_{parameter.name}", parameter.at, parameter.type)


def _exact_seeds(
    builder: Builder, head: Definition, reads: dict[int, Node], table: dict[int, Index]
) -> Iterator[Requirement]:
    """An input may be longer than an output's index, but an output may not."""
    for read in reads.values():
        for axis, index in enumerate(read.args):
            if index.do is Do.NAMED and table[index.number].bounds:
                its, name = (
                    table[index.number],
                    [*chain(head.outputs, head.inputs)][read.number].name,
                )
                at = builder.node(Do.CONST, index.type, value=axis)
                size = builder.node(Do.META, index.type, at, name="shape", number=read.number)
                holds = (
                    Formula(builder, its.bounds[1]).call("max", 0).equals(Formula(builder, size))
                )
                yield Requirement(holds.node, f"shape({name}, {axis}) == the range of {its.name}")
