"""Writes the body of a part.

OKL_EACH runs `j` over the elements: a few registers on a GPU, a vectorised loop on the cpu.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gen.back.c.statements import (
    Names,
    Statements,
    block,
    loop_variable,
    maybe_unread,
    moved,
    slot_lines,
)
from gen.back.part import Advance, Part, Redo, Run
from gen.back.reads import Read, Reads
from gen.back.recurrence import Loop
from gen.back.systems import System, is_alone
from gen.back.uniforms import Uniforms
from gen.back.values import OFFSET, Tag, Value
from gen.dtypes import I32, DType
from gen.graph import IN_STEP, Varies

_Move = Callable[[Sequence[str], Sequence[Value], Names], list[str]]  # the end of a step


def part_body(part: Part, uniforms: Uniforms, reads: Reads | None) -> list[str]:
    found = reads.found if reads and not part.runs else {}
    return _Writer(uniforms, part.scopes, part.values).body(part, found)


class _Writer(Statements):
    def body(self, part: Part, reads: dict[Value, Read]) -> list[str]:
        names: Names = {}
        self._terms: dict[Value, list[str]] = {}  # each LOOP's arrays, newest first
        lines = slot_lines(part.slots) + self.define(part.once, names)
        for run in part.runs:
            lines += self._start(run, names)
            if is_alone(run.loop.value):
                lines += self._in_turn(run, dict(names))
            elif isinstance(run.loop, Loop):
                lines += self._steps(run, run.loop, dict(names))
                lines += self._redo(run.loop, run.redo, dict(names)) if run.redo else []
            elif run.loop.is_ragged:
                # Neither way shares values, so a thread leaves when it is done.
                lines += block("if (OKL_STEPS_ALONE)", self._in_turn(run, dict(names)))
                lines += block("else OKL_PACKS", self._pack(run, run.loop, dict(names)))
            else:
                lines += self._even_steps(run, run.loop, dict(names))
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
        if isinstance(loop, System) or is_alone(loop.value):
            lines = [f"{v.type} {term}[OKL_N];" for term, v in zip(terms, loop.start, strict=True)]
            lines.append(maybe_unread(terms))
        else:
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

    def _steps(self, run: Run, loop: Loop, names: Names) -> list[str]:
        terms, type = self._terms[loop.value], loop.value.type
        degree = f"(i32){names[loop.degree]}"
        lines = self._by_k(run, degree, names)
        if run.scaled:
            scale = names[loop.rescaled[1]]
            scaled = self._advance(run.scaled, terms, dict(names), _shifted)
            for i in (0, 1):
                scaled.append(f"const {type} scale{i} = {type}_share({scale}, steps - {i + 1});")
            scaled += block("OKL_EACH", [f"{terms[i]}[j] *= scale{i};" for i in (0, 1)])
            lines += block(f"if ({type}_scales_suit({scale}, steps))", [*scaled, "continue;"])
        lines += self._advance(run.plain, terms, names, _shifted)
        head = f"for (i32 from = {len(terms) - 1}; from < {degree}; from += OKL_WARP)"
        return block(head, lines)

    def _even_steps(self, run: Run, system: System, names: Names) -> list[str]:
        degree, advance = names[system.degree], replace(run.plain, results=system.steps)
        lines = self._by_k(run, degree, names)
        lines += self._advance(advance, self._terms[system.value], names, moved)
        return block(f"for (i32 from = 0; from < {degree}; from += OKL_WARP)", lines)

    def _by_k(self, run: Run, degree: str, names: Names) -> list[str]:
        lines = ["const i64 k = from + OKL_WARP_LANE;"] if run.by_k else []
        lines += self.define(run.by_k, names)
        return [*lines, f"const i32 steps = i32_min({degree} - from, OKL_WARP);"]

    def _advance(self, advance: Advance, terms: list[str], names: Names, move: _Move) -> list[str]:
        lines, states = [], [f"{term}[j]" for term in terms]
        for value in advance.shared:
            share = f"({OFFSET})u64_share" if value.type is OFFSET else f"{value.type}_share"
            mine, names[value] = names[value], self.fresh("w")
            lines.append(f"const {value.type} {names[value]} = {share}({mine}, step);")
        names |= {term: states[term.number] for term in advance.terms}
        draws, by_lane = self.draw_ahead(advance.by_lane, advance.results, names)
        each = self.define(by_lane, names) + move(states, advance.results, names)
        lines += draws + block("OKL_EACH", each)
        return block("OKL_UNROLL_STEPS for (i32 step = 0; step < steps; step++)", lines)

    def _in_turn(self, run: Run, names: Names) -> list[str]:
        loop, gone = run.loop, set(run.before) - set(run.kept)
        terms = [f"{term}[j]" for term in self._terms[loop.value]]
        names |= {first: t for first, t in zip(loop.start, terms, strict=True) if first in gone}
        each = self.define([loop.value], names)
        each += [f"{term} = {names[loop.value].format(n)};" for n, term in enumerate(terms)]
        return block("OKL_EACH if (OKL_IS_LIVE(j))", each)

    def _pack(self, run: Run, system: System, names: Names) -> list[str]:
        """The steps work on copies in short arrays, which a compiler can keep in registers."""
        advance, lines, into = run.plain, [], []

        def copy(type: DType, source: str) -> str:
            array = self.fresh("q")
            lines.append(f"{type} {array}[OKL_PACK];")
            into.append(f"{array}[i] = {source};")
            return f"{array}[i]"

        terms = [f"{term}[j]" for term in self._terms[system.value]]
        states = [copy(first.type, term) for first, term in zip(system.start, terms, strict=True)]
        args = (arg for value in advance.by_lane for arg in value.args)
        for value in dict.fromkeys([*args, *advance.results, system.degree]):
            if value.varies & Varies.ELEMENT and not value.varies & IN_STEP:
                names[value] = copy(value.type, names[value])
        names |= {term: states[term.number] for term in advance.terms}
        step = loop_variable(run.by_k) + self.define(run.by_k, names)
        each, below = self.define(advance.by_lane, names), f"step < {names[system.degree]}"
        tests = [f"!{names[system.stop]}"] * system.stops + [f"({below})"] * system.has_degrees
        # Any other condition goes on holding once the states stand still.
        sticks = f"{copy(I32, '1')} &= " if system.stop.varies & Varies.STEP else ""
        each.append(f"const i32 goes = {sticks}{' & '.join(tests)};")
        each += [*moved(states, system.steps, names, "goes"), "more |= goes;"]
        step += ["more = 0;", *block("OKL_EACH_OF_PACK", each)]
        goes_on = "more" if system.has_degrees else f"more && {below}"
        back = [f"{term} = {state};" for term, state in zip(terms, states, strict=True)]
        return [
            *lines,
            *block("OKL_EACH_PACKED", into),
            *block("OKL_EACH_IDLE", into),
            *block(f"for (i32 step = 0, more = 1; {goes_on}; step++)", step),
            *block("OKL_EACH_PACKED", back),
        ]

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


def _shifted(terms: Sequence[str], results: Sequence[Value], names: Names) -> list[str]:
    lines = [f"const {results[0].type} next = {names[results[0]]};"]
    lines += [f"{terms[i]} = {terms[i - 1]};" for i in reversed(range(1, len(terms)))]
    return [*lines, f"{terms[0]} = next;"]


def _place(read: Read, names: Names) -> list[str]:
    return [
        f"OKL_PLACE_AT(site{read.site}, {axis}, i64_sub({names[subscript]}, {shift}));"
        for axis, (subscript, shift) in enumerate(zip(read.subscripts, read.shifts, strict=True))
    ]
