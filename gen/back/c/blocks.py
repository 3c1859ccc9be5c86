"""Writes the functions by which the cpu unpacks a factor; see include/opkiln/unpack.h."""

from typing import NamedTuple

from gen.back.blocks import Block
from gen.back.c.statements import Names, Statements, block
from gen.back.c.vectors import Vectors
from gen.back.counting import literal_of
from gen.back.pieces import ENTRY, Integer
from gen.back.product import Factor
from gen.back.scales import Scaled, scaled_parts, tame_values
from gen.back.uniforms import Uniforms
from gen.back.values import Tag, Value
from gen.dtypes import F32, DType
from gen.graph import reachable
from gen.scopes import Scopes


class Unpacker(NamedTuple):
    format: str
    tables: list[str]
    block: list[str]
    loops: str  # in which @ is its name


def unpacker(factor: Factor, rank: int, uniforms: Uniforms) -> Unpacker | None:
    if not (its := factor.block):
        return None
    scalars, tame = _Scalars(its, uniforms), tame_values(its.lanes, its.integers)
    vectors, lines = Vectors(its, scalars.name, scalars.lines), scalars.lines
    lines += _start(rank, "block")
    _find_spans(its, scalars)
    lines.append("if (sink->task == OKL__PROBES) return true;")
    kind = _take_parts(its, scaled_parts(its.parts, tame), scalars, vectors)
    for number, (index, scale) in enumerate(its.coded):
        for half, (span, bit, _, _) in enumerate(vectors.in_place(index)):
            where = f"span{span} + {bit // 8}, {bit % 8}"
            lines.append(f"okl__point_at_codes(sink, {half}, {where});")
        taken = f"{vectors.bytes(index)}, (u32){scalars.name(scale.args[0])}"
        lines.append(f"okl__take_{scale.name.removeprefix('as_')}_codes(sink, {number}, {taken});")
    by_line = any(v.do is Tag.AXIS for v in reachable(table.entry for table in its.tables))
    traits = tame.issuperset(its.lanes), by_line, len(its.even) == len(its.spans)
    format = f"{len(its.parts)}, {', '.join(f'{each:d}' for each in traits)}, {kind}"
    loops = "OKL_UNPACK(@)" if factor.value.type is F32 else "OKL_UNPACK_INTEGERS(@)"
    return Unpacker(
        f"{format}, {bool(its.coded):d}",
        _tables(its, rank, uniforms),
        [*lines, "return true;"],
        f"OKL_UNPACK_ROUNDED(@, {factor.dtype.number})" if factor.dtype else loops,
    )


def _start(rank: int, run: str) -> list[str]:
    at = "".join(f"b->at[{d}] + (b->axis == {d}) * line, " for d in range(rank - 1))
    return [
        "OKL_LANES *const e = b->e;",
        f"const i64 at[] = {{{at}[OKL_RUN_NUMBER] = {run}}};",
        "(void)e, (void)at, (void)line, (void)tables;",
    ]


def _tables(its: Block, rank: int, uniforms: Uniforms) -> list[str]:
    lines = _start(rank, "0")
    for number, table in enumerate(its.tables):
        scalars = _Scalars(its, uniforms)
        entry = f"tables[{number}].entries[entry] = {scalars.name(table.entry)};"
        head = f"for (u32 entry = 0; entry < {max(1 << table.width, 16)}; entry++)"
        lines += [*block(head, [*scalars.lines, entry]), f"okl__split_table(&tables[{number}]);"]
    scalars = _Scalars(its, uniforms)
    assumes = "true" if literal_of(its.assumes) == 1 else scalars.name(its.assumes)
    return [*lines, *scalars.lines, f"return {assumes};"]


def _find_spans(its: Block, scalars: "_Scalars") -> None:
    for number, span in its.spans.items():
        first = ", ".join(map(scalars.name, span.first))
        axes = ", ".join(map(scalars.name, its.sizes[number]))
        even = its.even.index(number) if number in its.even else -1
        shape = f"{len(span.first)}, {span.axis}, {span.length}, {its.dtypes[span.tensor].size}"
        scalars.lines += [
            f"const i64 span{number}_first[] = {{{first}}}, span{number}_axes[] = {{{axes}}};",
            f"OKL_FIND_SPAN(span{number}, {even}, {span.tensor}, {shape});",
        ]


def _take_parts(its: Block, scaled: list[Scaled], scalars: "_Scalars", vectors: Vectors) -> str:
    """Gives the sink all of them in one way. Returns the format's `unit` and `has_bytes`."""
    lines, trial = scalars.lines, Vectors(its, scalars.name, [])
    if scaled and all(trial.signed_bytes(part.integers) for part in scaled):
        for number, each in enumerate(scaled):
            taken = f"{vectors.signed_bytes(each.integers)}, {vectors.of(each.scale)[0]}"
            lines.append(f"okl__take_bytes(sink, {number}, {taken});")
        return "0x1p-24f, 1"
    for number, part in enumerate(its.parts):
        if scaled:
            floats, scale = vectors.of(scaled[number].floats), vectors.of(scaled[number].scale)
            taken = f"{_array(floats)}, {scale[0]}"
            lines.append(f"okl__take_scaled(sink, {number}, {taken});")
        else:
            cast = "" if part[0].type is F32 else "(okl__floats)"
            lines.append(
                f"okl__take(sink, {number}, {_array([cast + v for v in vectors.of(part)])});"
            )
    return "1, 0" if scaled else "0, 0"


def _array(quarters: list[str]) -> str:
    return f"(okl__floats[]){{{', '.join(quarters)}}}"


class _Scalars:
    """Gives a value a name, and adds the statements for that to `lines`."""

    def __init__(self, its: Block, uniforms: Uniforms) -> None:
        self._block, self._words = its, uniforms.words
        self._write = Statements(uniforms, Scopes([]), reachable(its.roots))
        self._names: Names = {}
        self.lines: list[str] = []

    def name(self, root: Value) -> str:
        names, dtypes = self._names, self._block.dtypes
        values = reachable([root], lambda value: value not in names and value not in self._words)
        for value in (value for value in values if value not in names):
            if value.do is Tag.PACKED:
                names[value] = self._write.fresh("v")
                text = _integer(self._block.integers[value], value.type)
                self.lines.append(f"const {value.type} {names[value]} = {text};")
            elif value.do is Tag.LOOK_UP:
                names[value] = f"tables[{value.number}].entries[{names[value.args[0]]}]"
            elif (
                value.do is Tag.DTYPE
                and dtypes[value.number].is_int
                and dtypes[value.number].is_narrow
            ):
                names[value] = dtypes[value.number].enum
            else:
                self.lines += self._write.define([value], names)
        return names[root]


def _integer(its: Integer, type: DType) -> str:
    wide, terms = "u64" if type.size == 8 else "u32", []
    for span, bit, width, place in its.pieces:
        term = f"okl__field(span{span}, {bit}, {width})"
        term = f"(entry >> {bit} & {(1 << width) - 1})" if span == ENTRY else term
        terms.append(f"({wide}){term} << {place}" if place else term)
    text = " | ".join(terms)
    if wide == "u32" and its.is_signed:
        unused = 32 - its.most.bit_length()
        return f"({type})((i32)(({text}) << {unused}) >> {unused})"
    text = f"({text}) ^ {its.flip}u" if its.flip else text
    text = f"({text}) + ({wide}){its.bias % (1 << 8 * type.size)}u" if its.bias else text
    return f"({type})({text})"
