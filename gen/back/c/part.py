"""Writes the body of a part.

OKL_EACH runs `j` over the elements: a few registers on a GPU, a vectorised loop on the cpu.
"""

from gen.back.c.statements import Names, Statements, block, slot_lines
from gen.back.part import Advance, Part, Redo, Run
from gen.back.reads import Read, Reads
from gen.back.recurrence import Loop
from gen.back.uniforms import Uniforms
from gen.back.values import OFFSET, Tag, Value


def part_body(part: Part, uniforms: Uniforms, reads: Reads | None) -> list[str]:
    found = reads.found if reads and not part.runs else {}
    return _Writer(uniforms, part.scopes, part.values).body(part, found)


class _Writer(Statements):
    def body(self, part: Part, reads: dict[Value, Read]) -> list[str]:
        names: Names = {}
        self._terms: dict[Value, list[str]] = {}  # each LOOP's arrays, newest first
        lines = slot_lines(part.slots) + self.define(part.once, names)
        for run in part.runs:
            lines += self._start(run, names) + self._steps(run, dict(names))
            lines += self._redo(run.loop, run.redo, dict(names)) if run.redo else []
        draws, last = self.draw_ahead(part.last, part.stores.values(), names)
        lines += draws
        each, sites = [], set[int]()
        for value in last:
            if not (read := reads.get(value)):
                each += self.define([value], names)
                continue
            if read.site not in sites:
                sites.add(read.site)
                lines += self._declare(read, names)
                each += _place(read, names)
            each += self._read(value, read, names)
        return lines + block("OKL_EACH", each + self.stores(part.stores, names))

    def _declare(self, read: Read, names: Names) -> list[str]:
        axes = ", ".join(self.spelt(each, names) for each in read.axes)
        return [
            f"const i64 site{read.site}_axes[] = {{{axes}}};",
            f"OKL_PLACES(site{read.site}, {len(read.shifts)});",
        ]

    def _read(self, value: Value, read: Read, names: Names) -> list[str]:
        plain, name = self.spelt(value, names), self.fresh("r")
        names[value], shifts = name, ", ".join(f"0, {shift}" for shift in read.shifts)
        how = f"site{read.site}, {read.site}, {value.number}, {len(read.shifts)}"
        return [
            f"const i64 {name}_shifts[] = {{{shifts}}};",
            f"OKL_READ_AT({value.type}, {name}, {plain}, {how});",
        ]

    def _array(self, value: Value) -> str:
        if value.do is Tag.SLOT:
            return f"s{value.number}"
        return self._terms[value.args[0]][value.number]

    def _start(self, run: Run, names: Names) -> list[str]:
        loop = run.loop
        held = self.fresh("p") + "_{}"
        terms = self._terms[loop.value] = [held.format(back) for back in range(len(loop.start))]
        names[loop.value] = f"{held}[j]"
        lines = [f"{loop.value.type} {', '.join(f'{term}[OKL_N]' for term in terms)};"]
        if all(term.number < len(terms) - 1 for term in run.plain.terms):
            lines.append(f"(void){terms[-1]};")  # it may be set and never read
        draws, before = self.draw_ahead(run.before, {*run.kept, *loop.start}, names)
        lines += draws
        each = self.define(before, names)
        each += [f"{terms[back]}[j] = {names[first]};" for back, first in enumerate(loop.start)]
        for value in run.kept:
            array = self.fresh("a")
            lines.append(f"{value.type} {array}[OKL_N];")
            each.append(f"{array}[j] = {names[value]};")
            names[value] = f"{array}[j]"
        return lines + block("OKL_EACH", each)

    def _steps(self, run: Run, names: Names) -> list[str]:
        terms, type = self._terms[run.loop.value], run.loop.value.type
        degree = f"(i32){names[run.loop.degree]}"
        lines = ["const i64 k = from + OKL_WARP_LANE;"] if run.by_k else []
        lines += self.define(run.by_k, names)
        lines.append(f"const i32 steps = i32_min({degree} - from, OKL_WARP);")
        if run.scaled:
            scale = names[run.loop.rescaled[1]]
            scaled = self._advance(run.scaled, terms, dict(names))
            for i in (0, 1):
                scaled.append(f"const {type} scale{i} = {type}_share({scale}, steps - {i + 1});")
            scaled += block("OKL_EACH", [f"{terms[i]}[j] *= scale{i};" for i in (0, 1)])
            lines += block(f"if ({type}_scales_suit({scale}, steps))", [*scaled, "continue;"])
        lines += self._advance(run.plain, terms, names)
        head = f"for (i32 from = {len(terms) - 1}; from < {degree}; from += OKL_WARP)"
        return block(head, lines)

    def _advance(self, advance: Advance, terms: list[str], names: Names) -> list[str]:
        lines = []
        for value in advance.shared:
            share = f"({OFFSET})u64_share" if value.type is OFFSET else f"{value.type}_share"
            mine, names[value] = names[value], self.fresh("w")
            lines.append(f"const {value.type} {names[value]} = {share}({mine}, step);")
        names |= {term: f"{terms[term.number]}[j]" for term in advance.terms}
        draws, by_lane = self.draw_ahead(advance.by_lane, [advance.result], names)
        lines += draws
        each = self.define(by_lane, names)
        each.append(f"const {advance.result.type} next = {names[advance.result]};")
        each += [f"{terms[i]}[j] = {terms[i - 1]}[j];" for i in reversed(range(1, len(terms)))]
        lines += block("OKL_EACH", [*each, f"{terms[0]}[j] = next;"])
        return block("OKL_UNROLL_STEPS for (i32 step = 0; step < steps; step++)", lines)

    def _redo(self, loop: Loop, redo: Redo, names: Names) -> list[str]:
        type = loop.value.type
        read = {back: f"{self._terms[loop.value][back]}[j]" for back in redo.read}
        body = [f"i32 {', '.join(f'lost{back} = 0' for back in read)};"]
        picks = [f"lost{back} |= (j == lane) & !{type}_isfinite({t});" for back, t in read.items()]
        for value in redo.picked:
            array, name = self._array(value), self.fresh("e")
            names[value] = name
            body.append(f"{value.type} {name} = {array}[0];")
            # Given `j == lane`, a compiler may index by `lane`, and move the slot out of registers.
            picks.append(f"{name} = j <= lane ? {array}[j] : {name};")
        body += block("OKL_NEAR(lane)", picks)
        body.append(f"if (!({' | '.join(f'lost{back}' for back in read)})) continue;")
        body += self.define(redo.before, names)
        body += self.scaled_steps(loop, redo.in_step, names)
        body += [f"const {type} term{b} = {type}_scaled_term(p[{b}], exponent);" for b in read]
        puts = [f"{t} = (j == lane) & lost{back} ? term{back} : {t};" for back, t in read.items()]
        body += block("OKL_NEAR(lane)", puts)
        bad = self.fresh("bad")
        tests = [f"{bad} |= !{type}_isfinite({term});" for term in read.values()]
        lanes = f"OKL_ROLLED for (int lane = 0; {bad} && lane < OKL_COUNT; lane++)"
        return [f"i32 {bad} = 0;", *block("OKL_EACH", tests), *block(lanes, body)]


def _place(read: Read, names: Names) -> list[str]:
    return [
        f"OKL_PLACE_AT(site{read.site}, {axis}, i64_sub({names[subscript]}, {shift}));"
        for axis, (subscript, shift) in enumerate(zip(read.subscripts, read.shifts, strict=True))
    ]
