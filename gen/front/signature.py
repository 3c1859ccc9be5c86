"""Checks the head of a definition, and says what its type names stand for."""

import math
from collections.abc import Iterable

from gen import dtypes, limits
from gen.dtypes import DType
from gen.errors import Place
from gen.front.report import Report, quoted
from gen.front.syntax import Choices, Definition

DERIVED = ("R", "C")  # from T
_MEMBERS = dtypes.SETS | {dtype.name: (dtype,) for dtype in dtypes.ALL}  # of what follows `for`


def named_types(variables: Iterable[tuple[str, DType]]) -> dict[str, DType]:
    types = {**dtypes.BY_NAME, **dict(variables)}
    return types | {"R": types["T"].real, "C": types["T"].compute}


def check(definition: Definition, report: Report) -> Choices | None:
    """What the type variables range over, or None after an error."""
    choices: Choices = {}
    errors = [*_read_variables(definition, choices, report)]
    errors += _excesses(definition, choices)
    errors += [*_type_errors(definition, report), *_parameter_errors(definition)]
    errors += _output_errors(definition)
    for at, message in errors:
        report.add(Place(definition.source, at), message)
    return None if errors else choices


def unknown_type(name: str, known: Iterable[str], report: Report) -> str:
    if name in dtypes.SETS:
        return f"'{name}' is a set of dtypes; name one dtype here, or T"
    return f"unknown type {quoted(name)}{_near_dtype(name, [*known, *dtypes.BY_NAME], report)}"


_Errors = Iterable[tuple[int, str]]

_OTHER_SPELLINGS = {
    "half": "f16",
    "double": "f64",
    "bfloat16": "bf16",
    **{f"{d.kind.value.removeprefix('s')}{8 * d.size}": d.name for d in dtypes.ALL[1:9]},
    **{f"{d.kind.value}{8 * d.size}": d.name for d in dtypes.ALL[12:]},
}


def _near_dtype(name: str, known: list[str], report: Report) -> str:
    if name in _OTHER_SPELLINGS:
        return f"; did you mean '{_OTHER_SPELLINGS[name]}'?"
    return report.near_miss(name, known)


def _read_variables(definition: Definition, choices: Choices, report: Report) -> _Errors:
    for name, at, sets in definition.variables:
        if name in choices or name in DERIVED or name in _MEMBERS:
            yield at, f"{quoted(name)} already names a type; call this variable U or V, say"
        members: set[DType] = set()
        for word in sets:
            if word.text in _MEMBERS:
                members.update(_MEMBERS[word.text])
            else:
                near = _near_dtype(word.text, [*_MEMBERS], report)
                yield word.at, f"unknown dtype or set {quoted(word.text)}{near}"
        choices[name] = tuple(dtype for dtype in dtypes.ALL if dtype in members)


def _excesses(definition: Definition, choices: Choices) -> _Errors:
    if len(choices) > limits.TENSORS or math.prod(map(len, choices.values())) > limits.FORMS:
        yield (
            definition.variables[-1].at,
            f"a definition may have at most {limits.TENSORS} type variables "
            f"and {limits.FORMS:,} combinations of them",
        )
    tensors, scalars = definition.outputs + definition.inputs, definition.scalars
    if len(tensors) > limits.TENSORS:
        yield (
            tensors[limits.TENSORS].at,
            f"an op may have at most {limits.TENSORS} tensors, outputs included, "
            f"and this has {len(tensors)}",
        )
    if len(scalars) > limits.SCALARS:
        yield (
            scalars[limits.SCALARS].at,
            f"an op may have at most {limits.SCALARS} scalars, and this has {len(scalars)}",
        )


def _type_errors(definition: Definition, report: Report) -> _Errors:
    local = dict.fromkeys([*(variable.name for variable in definition.variables), *DERIVED])
    for parameter in (definition.outputs + definition.arguments)[: limits.TENSORS + limits.SCALARS]:
        name, at = parameter.type
        if name not in local and name not in dtypes.BY_NAME:
            yield at, unknown_type(name, local, report)


def _parameter_errors(definition: Definition) -> _Errors:
    for parameter in definition.scalars:
        if parameter.whole:
            yield parameter.at, "only an input tensor can be marked whole with '[]'"
    seen = set()
    for parameter in definition.arguments + definition.outputs:
        # An unnamed output stands at the op's name, and gives way to a parameter called out.
        if parameter.name in seen and parameter.at != definition.at:
            yield parameter.at, f"{quoted(parameter.name)} is already a parameter of this op"
        seen.add(parameter.name)


def _output_errors(definition: Definition) -> _Errors:
    for output in definition.outputs:
        if output.subscripts is None and any(o.subscripts is not None for o in definition.outputs):
            yield (
                output.at,
                "either every output names its axes or none does; for one with no axes, "
                f"write {output.name}[]",
            )
        if output.subscripts is not None and output.name in dtypes.BY_NAME:
            yield output.at, f"an output's type follows its name and axes: out[i]: {output.name}"
        if len(output.subscripts or ()) > limits.RANK:
            yield output.at, f"a tensor has at most {limits.RANK} axes, and so as many subscripts"
    if definition.write and not definition.names_axes:
        text, at = definition.write
        yield at, f"'{text}' needs outputs that name their axes, as in '-> out[i]'"
