"""Writes the function that unpacks lines of a factor on the cpu, a block at a time."""

from typing import NamedTuple

from gen.back.blocks import ENTRY, PART, Block, Integer, tame_values
from gen.back.c.statements import Names, Statements, block
from gen.back.c.vectors import Lanes, Vectors, is_shared
from gen.back.counting import literal_of
from gen.back.product import Factors
from gen.back.runs import RUN_NUMBER, Span
from gen.back.uniforms import Uniforms
from gen.back.values import Tag, Value
from gen.dtypes import DType
from gen.graph import reachable
from gen.scopes import Scopes

_ONCE, _LINE, _BLOCK, _ENTRY = range(4)  # how often a value is worked out


class Unpacker(NamedTuple):
    body: list[str]
    rounding: int | None  # where the form's table has the dtype that its values are rounded to


def unpackers(factors: Factors, uniforms: Uniforms) -> dict[str, Unpacker]:
    return {
        f"unpack{number}": Unpacker(
            _body(factor.block, factors.rank, uniforms),
            factor.dtype.number if factor.dtype else None,
        )
        for number, factor in enumerate(factors.each)
        if factor.block
    }


def _body(its: Block, rank: int, uniforms: Uniforms) -> list[str]:
    scalars = _Scalars(its, uniforms)
    once, each_line, each_block, _ = scalars.lines
    if literal_of(its.assumes) != 1:
        once.append(f"if (!{scalars.name(its.assumes)}) return false;")
    for number, table in enumerate(its.tables):
        scalars.table(f"table{number}", table.entry, table.width)
    for number, span in its.spans.items():
        each_block += _span(its, number, span, scalars)
    vectors, tame = Vectors(its, scalars.name, each_block), tame_values(its)
    parts = [its.lanes[first : first + PART] for first in range(0, len(its.lanes), PART)]
    unit = _take_scaled(its, parts, tame, scalars, vectors)
    for part in () if unit else parts:
        each_block.append(f"okl__take(&sink, (okl__floats[]){{{', '.join(vectors.of(part))}}});")
    starts = ", ".join(f"b->at[{d}] + (b->axis == {d}) * line" for d in range(rank - 1))
    is_tame = str(tame.issuperset(its.lanes)).lower()
    each_line[:0] = [f"i64 at[OKL_RUN_NUMBER + 1] = {{{starts or 0}}};", "(void)at;"]
    each_line += [
        f"okl__sink sink = okl__open_sink(b, line, adds, dtype, {is_tame}, {unit or 1});",
        *block("OKL_EACH_BLOCK", each_block),
        "okl__close_sink(&sink);",
    ]
    lines = block("for (i64 line = 0; line < b->lines; line++)", each_line)
    return ["OKL_LANES *const e = b->e;", *once, *lines, "return true;"]


def _take_scaled(
    its: Block, parts: list[list[Value]], tame: set[Value], scalars: "_Scalars", vectors: Vectors
) -> str:
    """If each part is packed integers times a scale, writes that, and gives their unit."""
    found, trial = [_split(part, tame) for part in parts], Vectors(its, scalars.name, [])
    units = {codes[1] if each and (codes := trial.codes(each[1])) else "" for each in found}
    if len(units) > 1 or "" in units:
        return ""
    for scale, integers in filter(None, found):
        codes = vectors.codes(integers)
        assert codes
        taken = f"(okl__floats[]){{{', '.join(codes[0])}}}, {vectors.of(scale)[0]}"
        scalars.lines[_BLOCK].append(f"okl__take_scaled(&sink, {taken});")
    return units.pop()


def _split(part: Lanes, tame: set[Value]) -> tuple[Lanes, Lanes] | None:
    if not tame.issuperset(part) or any(v.do is not Tag.CALL or v.name != "mul" for v in part):
        return None
    for side in (0, 1):
        scale, codes = ([lane.args[n] for lane in part] for n in (side, 1 - side))
        if is_shared(scale) and all(code.do is Tag.CONVERT for code in codes):
            return scale, [code.args[0] for code in codes]
    return None


def _span(its: Block, number: int, span: Span, scalars: "_Scalars") -> list[str]:
    size, name = its.dtypes[span.tensor].size, f"span{number}"
    first = ", ".join(map(scalars.name, span.first))
    axes = ", ".join(map(scalars.name, its.sizes[number]))
    how = f"{span.tensor}, {len(span.first)}, {span.axis}, {span.length}, {size}"
    return [
        f"const i64 {name}_first[] = {{{first}}}, {name}_axes[] = {{{axes}}};",
        f"OKL_FIND_SPAN({name}, {how});",
    ]


class _Scalars:
    """Gives a value a name, and puts its statement in the outermost loop that can have it."""

    def __init__(self, its: Block, uniforms: Uniforms) -> None:
        values = reachable(its.roots)
        self._block, self._words = its, uniforms.words
        self._write = Statements(uniforms, Scopes([]), values)
        self._names: Names = {}
        self._levels: dict[Value, int] = {}
        self.lines: list[list[str]] = [[], [], [], []]

    def name(self, root: Value) -> str:
        names = self._names
        for value in reachable([root], lambda v: v not in names and v not in self._words):
            if value in names:
                continue
            self._levels[value] = self._level(value)
            lines = self.lines[self._levels[value]]
            if value.do is Tag.PACKED:
                names[value] = self._write.fresh("v")
                text = _integer(self._block.integers[value], value.type)
                lines.append(f"const {value.type} {names[value]} = {text};")
            elif value.do is Tag.LOOK_UP:
                names[value] = f"table{value.number}.entries[{names[value.args[0]]}]"
            elif value.do is Tag.DTYPE and (dtype := self._block.dtypes[value.number]).size < 4:
                names[value] = dtype.enum if dtype.is_int else f"OKL_DTYPE({value.number})"
            else:
                lines += self._write.define([value], names)
        return names[root]

    def table(self, name: str, entry: Value, width: int) -> None:
        each = self.lines[_ENTRY]
        each.append(f"{name}.entries[entry] = {self.name(entry)};")
        own = [v for v in reachable([entry]) if v in self._names]
        level = max((self._levels[v] for v in own if self._levels[v] != _ENTRY), default=_ONCE)
        loop = block(f"for (u32 entry = 0; entry < {max(1 << width, 16)}; entry++)", each)
        self.lines[level] += [f"okl__table {name};", *loop, f"okl__split_table(&{name});"]
        each.clear()
        for value in (value for value in own if self._levels[value] == _ENTRY):
            del self._names[value]

    def _level(self, value: Value) -> int:
        if value in self._words:
            return _ONCE
        if value.do is Tag.AXIS:
            return _BLOCK if value.number == RUN_NUMBER else _LINE
        if value.do is Tag.PACKED:
            return _ENTRY if self._block.integers[value].pieces[0].span == ENTRY else _BLOCK
        return max((self._levels[arg] for arg in value.args), default=_ONCE)


def _integer(its: Integer, type: DType) -> str:
    wide, terms = "u64" if type.size == 8 else "u32", []
    for span, bit, width, place in its.pieces:
        term = f"okl__field(span{span}, {bit}, {width})"
        term = f"(entry >> {bit} & {(1 << width) - 1})" if span == ENTRY else term
        terms.append(f"({wide}){term} << {place}" if place else term)
    text = " | ".join(terms)
    text = f"({text}) ^ {its.flip}u" if its.flip else text
    text = f"({text}) + ({wide}){its.bias % (1 << 8 * type.size)}u" if its.bias else text
    return f"({type})({text})"
