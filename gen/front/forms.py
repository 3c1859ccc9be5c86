"""Builds each op for every combination of its type variables, and checks it as a whole."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain, count, product

from gen import dtypes
from gen.dtypes import DType
from gen.errors import Place
from gen.front import gradients, indexing, signature
from gen.front.inline import Failure, Frame, Inliner
from gen.front.operands import operands
from gen.front.program import Program, Spec
from gen.front.report import Report, quoted
from gen.front.syntax import CONSTANT, Definition, Parameter
from gen.front.values import Builder
from gen.ir import Do, Form, Node, Op, Param, Requirement

_Variables = tuple[DType, ...]
_InCalls = list[tuple[Place, Place, str]]  # errors in called ops: the cause, the call, the message
_Built = tuple[Form, bool]  # with whether it has a reducer


def build(specs: Iterable[Spec], report: Report) -> list[Op]:
    in_calls: _InCalls = []
    ops = [op for spec in specs if (op := _op(spec, report, in_calls))]
    # An error inside a called op is the caller's, unless that op has it on its own too.
    for _, call, message in [each for each in in_calls if each[0] not in report.errors]:
        report.add(call, message)
    return ops


def _op(spec: Spec, report: Report, in_calls: _InCalls) -> Op | None:
    if spec.base and not spec.faulty:
        return _gradient(spec, spec.base, report)
    forms: list[Form] = []
    by_tensors: dict[_Variables, _Variables] = {}
    reduces: set[bool] = set()
    for program in spec.programs:
        definition = program.definition
        for form, has_reducer in _forms(program, report, in_calls):
            if not report.errors:  # a run that will fail needs no graphs
                forms.append(form)
            tensors = form.dtypes[: len(definition.outputs) + len(definition.inputs)]
            if (twin := by_tensors.setdefault(tensors, form.variables)) != form.variables:
                report.add(definition.place, _ambiguity(program, twin, form.variables))
            reduces.add(has_reducer)
            if len(reduces) > 1:
                message = f"{quoted(spec.name)} must use reducers for all its types or none"
                report.add(definition.place, message)
    return (
        _assemble([each.definition for each in spec.programs], forms, True in reduces)
        if forms and not spec.name.startswith(CONSTANT)
        else None
    )


def _gradient(spec: Spec, base: Spec, report: Report) -> Op | None:
    """An op with errors of its own is not derived."""
    own, in_calls = Report(), _InCalls()
    if not _op(base, own, in_calls) or own.errors or in_calls:
        return None
    derived = gradients.build(spec, base, report)
    return derived and _assemble(*derived)


def _forms(program: Program, report: Report, in_calls: _InCalls) -> Iterator[_Built]:
    failed: dict[tuple[Place, Place | None, bool], tuple[Failure, list[_Variables]]] = {}
    for variables in product(*program.choices.values()):
        failures: list[Failure] = []
        if built := _form(program, variables, failures):
            yield built
        for failure in failures:
            key = failure.place, failure.call, failure.is_a_warning
            failed.setdefault(key, (failure, []))[1].append(variables)
    for (place, message, op, call, is_a_warning), cases in failed.values():
        message += _concerning(program, cases)
        if is_a_warning:
            report.warnings.setdefault(place, message)
        elif call:
            in_calls.append((place, call, f"in {quoted(op)} at {place}: {message}"))
        else:
            report.add(place, message)


def _form(program: Program, variables: _Variables, failures: list[Failure]) -> _Built | None:
    definition = program.definition
    types = signature.named_types(zip(program.choices, variables, strict=True))
    builder = Builder(types["C"])
    inliner = Inliner(builder, failures)
    frame = Frame(program, types, *operands(builder, definition, types, count()))
    results, places = inliner.run(frame), inliner.places(frame)
    if results is None or places is None or any(frame.items[r] is None for r in program.ranges):
        return None
    roots = tuple(result.node for result in results)
    table = tuple(types[p.type.text] for p in definition.outputs + definition.arguments)
    nodes = indexing.with_ranges(builder, [*roots, *inliner.requirements, *chain(*places)])
    indexed = indexing.describe(builder, definition, nodes, places)
    errors = indexing.errors(definition, indexed, nodes, roots, table) if indexed else ()
    for at, message in chain(errors, _conflicts(definition, nodes)):
        if not isinstance(at, int):
            at = program.code[bisect_right(inliner.node_counts, at.serial)].at
        failures.append(Failure(Place(definition.source, at), message))
    inputs = enumerate(definition.inputs, len(definition.outputs))
    form = Form(
        variables,
        table,
        roots,
        tuple(Requirement(node, text) for node, text in inliner.requirements.items()),
        frozenset(number for number, input in inputs if input.type.text == "i64"),
        indexed,
    )
    return form, any(node.do in (Do.REDUCE, Do.SCAN) for node in nodes)


def _conflicts(definition: Definition, nodes: list[Node]) -> Iterator[tuple[Node, str]]:
    """Nodes that are sound by themselves, but not beside the others."""
    reducers, products, counts, reads = (
        [node for node in nodes if node.do in kinds]
        for kinds in ([Do.REDUCE, Do.SCAN], [Do.MATMUL], [Do.COUNT], [Do.READ])
    )
    if definition.name.startswith(CONSTANT):
        for node in nodes:
            if node.do in (Do.INDEX, Do.COUNT, Do.REDUCE, Do.SCAN):
                yield node, "a constant has no frame; define this as an op"
    if len(products) > 1:
        yield products[1], "an op may use 'matmul' only once"
    if products and reducers:
        yield reducers[0], "an op cannot use both 'matmul' and a reducer; split it in two"
    elif reducers and all(parameter.whole for parameter in definition.inputs):
        yield (
            reducers[0],
            "a reducer runs over the axes of plain operands, and this op has none; "
            "give it an index, as in sum(x[j] for j)",
        )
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


def _assemble(definitions: list[Definition], forms: list[Form], takes_axes: bool) -> Op:
    forms.sort(key=lambda form: [dtypes.ALL.index(dtype) for dtype in form.variables])
    return Op(
        name=definitions[0].name,
        doc="\n".join(dict.fromkeys(d.doc for d in definitions if d.doc)),
        signatures=tuple(dict.fromkeys(d.signature for d in definitions)),
        place=definitions[0].place,
        outputs=_params([d.outputs for d in definitions]),
        inputs=_params([d.inputs for d in definitions], definitions[0].names_axes),
        scalars=_params([d.scalars for d in definitions]),
        takes_axes=takes_axes,
        forms=tuple(forms),
    )


def _params(lists: list[tuple[Parameter, ...]], whole: bool = False) -> tuple[Param, ...]:
    params = []
    for first, *others in zip(*lists, strict=True):
        agreed = all(other.type.text == first.type.text for other in others)
        fixed = dtypes.BY_NAME.get(first.type.text) if agreed else None
        params.append(Param(first.name, whole or first.whole, fixed))
    return tuple(params)
