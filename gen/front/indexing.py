"""Finds the axes of each index of a form, and checks the indices as a whole."""

from collections.abc import Iterator, Sequence

from gen import limits
from gen.dtypes import BOOL, I64, DType, Kind
from gen.front.report import quoted
from gen.front.syntax import Definition
from gen.front.values import Builder
from gen.graph import bits, reachable
from gen.ir import Do, Index, Indexed, Node

Error = tuple[Node | int, str]  # at where a node is written, or at an offset

_FRAMELESS = {
    Do.INDEX: "'index' and 'position' are places in the frame, and an op that names its outputs' "
    "axes has none; use its indices",
    Do.MATMUL: "an op that names its outputs' axes has no frame for 'matmul'; write the product "
    "as sum(a[i, k] * b[k, j] for k)",
    Do.REDUCE: "this reducer has no index, and an op that names its outputs' axes takes no axes; "
    "give it one, as in sum(x[j] for j)",
    Do.SCAN: "this scan has no index, and an op that names its outputs' axes takes no axes; "
    "give it one, as in cumsum(x[j] for j)",
    Do.COUNT: "'count' needs a 'for' around it, as in sum(x[j] / count for j)",
}


def with_ranges(builder: Builder, roots: Sequence[Node]) -> list[Node]:
    """What the roots need, with the ranges of all the indices in that."""
    nodes = reachable(roots)
    seen = set(nodes)
    for node in nodes:  # which grows
        if node.do is Do.NAMED and (its := builder.ranges.get(node.number)) and its not in seen:
            more = [each for each in reachable([its], lambda n: n not in seen) if each not in seen]
            seen.update(more)
            nodes += more
    return sorted(nodes, key=lambda node: node.serial)


def describe(
    builder: Builder, definition: Definition, nodes: list[Node], places: Sequence[Sequence[Node]]
) -> Indexed | None:
    axes: dict[int, dict[tuple[int, int], None]] = {}
    for node in nodes:
        if node.do in (Do.NAMED, Do.RANGE):
            axes.setdefault(node.number, {})
        for axis, arg in enumerate(node.args if node.do is Do.READ else ()):
            if arg.do is Do.NAMED:
                axes[arg.number][node.number, axis] = None
    if not (axes or definition.names_axes or any(node.do is Do.SCAN for node in nodes)):
        return None
    written = 0
    for place in places:
        written |= _free(place)
    indices = {
        number: Index(
            builder.index_names[number],
            builder.node(Do.NAMED, I64, number=number),
            builder.ranges[number].args if number in builder.ranges else (),
            tuple(its_axes),
            of_output=bool(written >> number & 1),
        )
        for number, its_axes in sorted(axes.items())
    }
    write = definition.write.text if definition.write else "="
    return Indexed(builder, indices, tuple(map(tuple, places)), write)


def errors(
    definition: Definition,
    indexed: Indexed,
    nodes: list[Node],
    results: Sequence[Node],
    dtypes: Sequence[DType],
) -> Iterator[Error]:
    if len(indexed.indices) > limits.INDICES:
        yield definition.at, f"an op may have at most {limits.INDICES} indices after inlining"
    if definition.names_axes:
        yield from ((node, _FRAMELESS[node.do]) for node in nodes if node.do in _FRAMELESS)
    alone = {node for place in indexed.places for node in place}
    for index in indexed.indices.values():
        if message := _range_error(index, index.node in alone):
            span = (
                indexed.graph.node(Do.RANGE, I64, *index.bounds, number=index.node.number)
                if index.bounds
                else None
            )
            yield span or index.node, message
    for number, (output, result) in enumerate(zip(definition.outputs, results, strict=True)):
        named = _free(indexed.places[number]) if indexed.places else 0
        for stray in bits(result.free & ~named):
            name = indexed.indices[stray].name
            message = f"the result depends on the index {quoted(name)}"
            advice = f"fold it, as in sum(... for {name})"
            if indexed.places:
                message += f", which the output {quoted(output.name)} does not name"
                advice += ", or add it to that output's brackets"
            yield indexed.indices[stray].node, f"{message}; {advice}"
        if definition.write and (message := _write_error(indexed.write, dtypes[number])):
            yield definition.write.at, message


def _free(nodes: Sequence[Node]) -> int:
    free = 0
    for node in nodes:
        free |= node.free
    return free


def _range_error(index: Index, in_an_output: bool) -> str:
    name = quoted(index.name)
    if not (index.bounds or index.axes or in_an_output):
        return (
            f"the index {name} has no range, as it stands alone in no subscript; "
            f"write '{index.name} in range(n)' after 'for' or 'where'"
        )
    if not (index.of_output and index.bounds):
        return ""
    first, end = index.bounds
    if first.varies or end.varies:
        return (
            f"{name} is an index of an output, so its range may depend on scalars and metadata "
            "alone; to leave part of it out, mask with '?:'"
        )
    if first.do is not Do.CONST or first.value != 0:
        return (
            f"{name} is an index of an output, so it starts at 0; write range(n), and add the "
            "start in the subscripts"
        )
    return ""


def _write_error(write: str, dtype: DType) -> str:
    if write == "+=" and dtype is BOOL:
        return "'+=' cannot add to a bool; 'max=' sets it wherever a value is true"
    if write != "+=" and dtype.kind is Kind.COMPLEX:
        return f"'{write}' takes real numbers, not {dtype}"
    return ""
