"""Builds each op for every combination of its type variables, and checks it as a whole."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache

from gen import dtypes
from gen.dtypes import DType
from gen.front import overloads, signature
from gen.front.inline import Failure, Inliner
from gen.front.program import Program, Spec
from gen.front.report import Report, quoted
from gen.front.source import Place
from gen.front.syntax import Definition, Parameter
from gen.front.values import Builder, Tensor, Value, Whole
from gen.graph import reachable
from gen.ir import Do, Form, Node, Op, Param, Requirement

_Variables = tuple[DType, ...]


def build(specs: Iterable[Spec], report: Report) -> list[Op]:
    elaborator = _Elaborator(report)
    ops = [op for spec in specs if (op := elaborator.op(spec))]
    elaborator.report_calls()
    return ops


class _Elaborator:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._choose = cache(overloads.choose)
        self._in_calls: list[tuple[Place, Place, str]] = []  # the cause, the call, the message

    def op(self, spec: Spec) -> Op | None:
        forms: list[Form] = []
        by_tensors: dict[_Variables, _Variables] = {}
        reduces: set[bool] = set()
        for program in spec.programs:
            definition = program.definition
            for form, has_reducer in self._forms(program):
                if not self._report:  # a run that will fail needs no graphs
                    forms.append(form)
                tensors = form.dtypes[: len(definition.outputs) + len(definition.inputs)]
                if (twin := by_tensors.setdefault(tensors, form.variables)) != form.variables:
                    self._report.add(definition.place, _ambiguity(program, twin, form.variables))
                reduces.add(has_reducer)
                if len(reduces) > 1:
                    message = f"{quoted(spec.name)} must use reducers for all its types or none"
                    self._report.add(definition.place, message)
        return _assemble(spec, forms, True in reduces) if forms else None

    def report_calls(self) -> None:
        """An error inside a called op is the caller's, unless that op has it on its own too."""
        for _, call, message in [e for e in self._in_calls if e[0] not in self._report]:
            self._report.add(call, message)

    def _forms(self, program: Program) -> Iterator[tuple[Form, bool]]:
        failed: dict[tuple[Place, Place | None, bool], tuple[Failure, list[_Variables]]] = {}
        for variables in signature.combinations(program.choices):
            failures: list[Failure] = []
            if built := self._form(program, variables, failures):
                yield built
            for failure in failures:
                key = failure.place, failure.call, failure.is_a_warning
                failed.setdefault(key, (failure, []))[1].append(variables)
        for (place, message, op, call, is_a_warning), cases in failed.values():
            message += _concerning(program, cases)
            if is_a_warning:
                self._report.warn(place, message)
            elif call:
                self._in_calls.append((place, call, f"in {quoted(op)} at {place}: {message}"))
            else:
                self._report.add(place, message)

    def _form(
        self, program: Program, variables: _Variables, failures: list[Failure]
    ) -> tuple[Form, bool] | None:
        definition = program.definition
        types = signature.named_types(zip(program.choices, variables, strict=True))
        builder = Builder(types["C"])
        inliner = Inliner(builder, self._choose)
        results = inliner.run(program, types, *_operands(builder, definition, types))
        failures += inliner.failures
        if results is None:
            return None
        roots = tuple(result.node for result in results)
        nodes = reachable([*roots, *inliner.requirements])
        for node, message in _conflicts(definition, nodes):
            maker = program.code[bisect_right(inliner.node_counts, node.serial)]
            failures.append(Failure(Place(definition.source, maker.at), message, "", None))
        parameters = definition.outputs + definition.arguments
        form = Form(
            variables,
            tuple(types[parameter.type.text] for parameter in parameters),
            roots,
            tuple(Requirement(node, text) for node, text in inliner.requirements.items()),
        )
        return form, any(node.do is Do.REDUCE for node in nodes)


def _operands(
    builder: Builder, definition: Definition, types: dict[str, DType]
) -> tuple[list[Value | Whole], list[Whole]]:
    arguments: list[Value | Whole] = []
    outputs = []
    for number, parameter in enumerate(definition.outputs + definition.inputs):
        dtype, is_output = types[parameter.type.text], number < len(definition.outputs)
        tensor = Tensor(parameter.name, number, dtype, parameter.whole, is_output)
        if is_output:
            outputs.append(Whole(tensor, dtype))
        elif parameter.whole:
            arguments.append(Whole(tensor, dtype))
        else:
            node = builder.node(Do.INPUT, dtype.loaded, number=number)
            arguments.append(Value(node, dtype, tensor))
    for number, parameter in enumerate(definition.scalars):
        dtype = types[parameter.type.text]
        arguments.append(Value(builder.node(Do.SCALAR, dtype.loaded, number=number), dtype))
    return arguments, outputs


def _conflicts(definition: Definition, nodes: list[Node]) -> Iterator[tuple[Node, str]]:
    """Nodes that are sound by themselves, but not beside the others."""
    reducers, products, counts, reads = (
        [node for node in nodes if node.do is do]
        for do in (Do.REDUCE, Do.MATMUL, Do.COUNT, Do.READ)
    )
    if len(products) > 1:
        yield products[1], "an op may use 'matmul' only once"
    if products and reducers:
        yield reducers[0], "an op cannot use both 'matmul' and a reducer; split it in two"
    elif reducers and all(parameter.whole for parameter in definition.inputs):
        yield reducers[0], "a reducer runs over the axes of plain operands, and this op has none"
    if counts and not reducers:
        yield counts[0], "'count' is the number of elements reduced, and this op has no reducer"
    ranks: dict[int, int] = {}
    for read in reads:
        if (rank := ranks.setdefault(read.number, len(read.args))) != len(read.args):
            name = quoted((definition.outputs + definition.inputs)[read.number].name)
            yield (
                read,
                f"{name} has one rank, but is read with {rank} and {len(read.args)} subscripts",
            )


def _concerning(program: Program, cases: list[_Variables]) -> str:
    """Names the dtypes that an error concerns, unless it concerns them all."""
    limited = []
    for number, (name, choices) in enumerate(program.choices.items()):
        concerned = {case[number] for case in cases}
        if len(concerned) < len(choices):
            limited.append(f"{name} = {'|'.join(d.name for d in choices if d in concerned)}")
    return f" (for {', '.join(limited)})" if limited else ""


def _ambiguity(program: Program, one: _Variables, other: _Variables) -> str:
    name, a, b = next(
        case for case in zip(program.choices, one, other, strict=True) if case[1] is not case[2]
    )
    return (
        f"the tensors have the same dtypes for {name} = {a} and {name} = {b}, so a call "
        f"could mean either; give an input or an output the type {name}"
    )


def _assemble(spec: Spec, forms: list[Form], takes_axes: bool) -> Op:
    definitions = [program.definition for program in spec.programs]
    first = definitions[0]
    line, column = first.source.locate(first.at)
    forms.sort(key=lambda form: [dtypes.ALL.index(dtype) for dtype in form.variables])
    return Op(
        name=spec.name,
        doc="\n".join(dict.fromkeys(d.doc for d in definitions if d.doc)),
        signatures=tuple(d.signature for d in definitions),
        file=first.source.name,
        line=line,
        column=column,
        line_text=first.source.lines[line - 1],
        outputs=_params([d.outputs for d in definitions]),
        inputs=_params([d.inputs for d in definitions]),
        scalars=_params([d.scalars for d in definitions]),
        takes_axes=takes_axes,
        forms=tuple(forms),
    )


def _params(lists: list[tuple[Parameter, ...]]) -> tuple[Param, ...]:
    params = []
    for first, *others in zip(*lists, strict=True):
        agreed = all(other.type.text == first.type.text for other in others)
        fixed = dtypes.BY_NAME.get(first.type.text) if agreed else None
        params.append(Param(first.name, first.whole, fixed))
    return tuple(params)
