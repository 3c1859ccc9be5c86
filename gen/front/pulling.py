"""A call of a gradient from another op, which gives each input's term at the element in hand."""

from collections.abc import Sequence

from gen.dtypes import Kind
from gen.front.program import Act, Spec
from gen.front.report import Mistake, counted, quoted
from gen.front.values import Builder, Operand, Value
from gen.grad.derive import terms_of
from gen.grad.formula import Underivable
from gen.grad.marks import Values
from gen.ir import Do, Node


def split(spec: Spec, args: Sequence[Operand]) -> tuple[list[Operand], list[Operand]]:
    """The arguments of the op that it derives, and the gradients of that op's outputs."""
    assert spec.base
    first = spec.base.definitions[0]
    has_reads = any(each.act is Act.READ for program in spec.base.programs for each in program.code)
    if first.names_axes or spec.base.folds or has_reads or any(p.whole for p in first.inputs):
        raise Mistake(
            f"{quoted(spec.base.name)} has indices, subscripts or whole operands, so other ops "
            "cannot call its gradient"
        )
    if len(args) <= len(first.arguments):
        raise _miscounted(spec, len(first.outputs), len(args))
    start, end = len(first.inputs), len(args) - len(first.scalars)
    return [*args[:start], *args[end:]], [*args[start:end]]


def stand_ins(builder: Builder, spec: Spec, arguments: Sequence[Value]) -> list[Value]:
    """Inputs of its own, which are told apart even where the call passes one value twice."""
    assert spec.base
    count = len(spec.base.definitions[0].inputs)
    return [
        Value(builder.node(Do.INPUT if n < count else Do.SCALAR, a.node.type, number=~n), a.dtype)
        for n, a in enumerate(arguments)
    ]


def pulled(
    builder: Builder,
    spec: Spec,
    inputs: Sequence[Value],
    results: Sequence[Value],
    seeds: Sequence[Operand],
) -> tuple[list[Value], dict[Node, Node]]:
    """The gradient's results, and what must stand in them for each seed."""
    assert spec.base
    outputs = [each for each in results if each.dtype.kind is Kind.FLOAT]
    if len(outputs) != len(seeds):
        given = len(inputs) + len(seeds)
        raise _miscounted(spec, len(outputs), given)
    named = dict(zip((p.name for p in spec.base.definitions[0].inputs), inputs, strict=False))
    listed = [word.text for word in spec.definitions[0].derives[1:]] or [*named]
    wanted = [named[n] for n in listed if n in named and named[n].dtype.kind is Kind.FLOAT]
    if not wanted:
        raise Mistake(f"{quoted(spec.name)} takes floats; convert the arguments")
    marks = [
        builder.node(Do.INPUT, o.node.type, name="seed", number=~n) for n, o in enumerate(outputs)
    ]
    try:
        terms = terms_of(
            Values(builder),
            [(output.node, mark) for output, mark in zip(outputs, marks, strict=True)],
            [each.node for each in wanted],
            builder.derives,
        )
    except Underivable as problem:
        raise Mistake(f"{quoted(spec.name)} cannot be called here: {problem}") from None
    held = (builder.held(seed, o.dtype) for seed, o in zip(seeds, outputs, strict=True))
    values = [Value(term, each.dtype) for term, each in zip(terms, wanted, strict=True)]
    return values, dict(zip(marks, held, strict=True))


def _miscounted(spec: Spec, seeds: int, given: int) -> Mistake:
    assert spec.base
    count = len(spec.base.definitions[0].arguments) + seeds
    return Mistake(f"{quoted(spec.name)} takes {counted(count, 'argument')}, not {given}")
