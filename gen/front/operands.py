"""What the parameters of the outermost op stand for."""

from collections.abc import Iterable

from gen.dtypes import DType
from gen.front.syntax import Definition
from gen.front.values import Builder, Tensor, Value, Whole
from gen.ir import Do


def operands(
    builder: Builder, definition: Definition, types: dict[str, DType], numbers: Iterable[int]
) -> tuple[list[Value | Whole], list[Whole]]:
    """Its arguments and its outputs. `numbers` are those of its outputs, then of its inputs."""
    arguments: list[Value | Whole] = []
    outputs: list[Whole] = []
    for parameter, number in zip(definition.outputs + definition.inputs, numbers, strict=False):
        dtype, is_output = types[parameter.type.text], len(outputs) < len(definition.outputs)
        whole = parameter.whole or definition.names_axes
        tensor = Tensor(parameter.name, number, dtype, whole, is_output)
        if is_output:
            outputs.append(Whole(tensor, dtype))
        elif parameter.whole and not definition.names_axes:
            arguments.append(Whole(tensor, dtype))
        else:
            node = builder.node(Do.INPUT, dtype.loaded, number=number)
            arguments.append(Value(node, dtype, tensor))
    for number, parameter in enumerate(definition.scalars):
        dtype = types[parameter.type.text]
        arguments.append(Value(builder.node(Do.SCALAR, dtype.loaded, number=number), dtype))
    return arguments, outputs
