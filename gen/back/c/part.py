"""Writes the body of a part.

OKL_EACH runs `j` over the elements: a few registers on a GPU, a vectorised loop on the cpu.
"""

from itertools import count

from gen.back.c.expression import expression
from gen.back.c.prepare import load_uniform
from gen.back.part import Advance, Part, Redo, Run
from gen.back.recurrence import Loop
from gen.back.uniforms import Uniforms
from gen.back.values import OFFSET, Tag, Value

Names = dict[Value, str]  # those that are in scope


def part_body(part: Part, uniforms: Uniforms) -> list[str]:
    return _Writer(uniforms).body(part)


class _Writer:
    def __init__(self, uniforms: Uniforms) -> None:
        self._words = uniforms.words
        self._serials = count()
        self._terms: dict[Value, list[str]] = {}  # each LOOP's arrays, newest first

    def body(self, part: Part) -> list[str]:
        names: Names = {}
        lines = [f"{type} *const s{n} = OKL_SLOT({type}, {n});" for n, type in part.slots.items()]
        lines += self._define(part.once, names)
        for run in part.runs:
            lines += self._start(run, names) + self._steps(run, dict(names))
            lines += self._redo(run.loop, run.redo, dict(names)) if run.redo else []
        last = self._define(part.last, names)
        results = {slot: names[value] for slot, value in part.stores.items()}
        for slot, value in part.stores.items():
            if value.do is Tag.SLOT and len(results) > 1:  # in place, another store may change it
                results[slot] = self._fresh("v")
                last.append(f"const {value.type} {results[slot]} = {names[value]};")
        last += [f"s{slot}[j] = {name};" for slot, name in results.items()]
        return lines + _block("OKL_EACH", last)

    def _fresh(self, letter: str) -> str:
        return f"{letter}{next(self._serials)}"

    def _array(self, value: Value) -> str:
        if value.do is Tag.SLOT:
            return f"s{value.number}"
        return self._terms[value.args[0]][value.number]

    def _define(self, values: list[Value], names: Names) -> list[str]:
        """Gives each value a name, and a statement if it needs one."""
        lines = []
        for value in values:
            if value.do in (Tag.SLOT, Tag.HELD):
                names[value] = f"{self._array(value)}[j]"
            elif value.do is Tag.LITERAL:
                names[value] = expression(value, [])
            elif value.do is Tag.K:
                names[value] = "k"
            else:
                text = self._text(value, names)
                names[value] = self._fresh("v")
                lines.append(f"const {value.type} {names[value]} = {text};")
        return lines

    def _text(self, value: Value, names: Names) -> str:
        if value in self._words:
            return load_uniform(value.type, self._words[value])
        return expression(value, [names[arg] for arg in value.args])

    def _start(self, run: Run, names: Names) -> list[str]:
        loop = run.loop
        terms = self._terms[loop.value] = [self._fresh("p") for _ in loop.start]
        lines = [f"{loop.value.type} {', '.join(f'{term}[OKL_N]' for term in terms)};"]
        if all(term.number < len(terms) - 1 for term in run.plain.terms):
            lines.append(f"(void){terms[-1]};")  # it may be set and never read
        each = self._define(run.before, names)
        each += [f"{terms[back]}[j] = {names[first]};" for back, first in enumerate(loop.start)]
        for value in run.kept:
            array = self._fresh("a")
            lines.append(f"{value.type} {array}[OKL_N];")
            each.append(f"{array}[j] = {names[value]};")
            names[value] = f"{array}[j]"
        return lines + _block("OKL_EACH", each)

    def _steps(self, run: Run, names: Names) -> list[str]:
        terms, type = self._terms[run.loop.value], run.loop.value.type
        degree = f"(i32){names[run.loop.degree]}"
        lines = ["const i64 k = from + OKL_WARP_LANE;"] if run.by_k else []
        lines += self._define(run.by_k, names)
        lines.append(f"const i32 steps = i32_min({degree} - from, OKL_WARP);")
        if run.scaled:
            scale = names[run.loop.rescaled[1]]
            scaled = self._advance(run.scaled, terms, dict(names))
            for i in (0, 1):
                scaled.append(f"const {type} scale{i} = {type}_share({scale}, steps - {i + 1});")
            scaled += _block("OKL_EACH", [f"{terms[i]}[j] *= scale{i};" for i in (0, 1)])
            lines += _block(f"if ({type}_scales_suit({scale}, steps))", [*scaled, "continue;"])
        lines += self._advance(run.plain, terms, names)
        head = f"for (i32 from = {len(terms) - 1}; from < {degree}; from += OKL_WARP)"
        return _block(head, lines)

    def _advance(self, advance: Advance, terms: list[str], names: Names) -> list[str]:
        lines = []
        for value in advance.shared:
            share = f"({OFFSET})u64_share" if value.type is OFFSET else f"{value.type}_share"
            mine, names[value] = names[value], self._fresh("w")
            lines.append(f"const {value.type} {names[value]} = {share}({mine}, step);")
        names |= {term: f"{terms[term.number]}[j]" for term in advance.terms}
        each = self._define(advance.by_lane, names)
        each.append(f"const {advance.result.type} next = {names[advance.result]};")
        each += [f"{terms[i]}[j] = {terms[i - 1]}[j];" for i in reversed(range(1, len(terms)))]
        lines += _block("OKL_EACH", [*each, f"{terms[0]}[j] = next;"])
        return _block("OKL_UNROLL_STEPS for (i32 step = 0; step < steps; step++)", lines)

    def _redo(self, loop: Loop, redo: Redo, names: Names) -> list[str]:
        type, order = loop.value.type, len(loop.start)
        read = {back: f"{self._terms[loop.value][back]}[j]" for back in redo.read}
        body = [f"i32 {', '.join(f'lost{back} = 0' for back in read)};"]
        picks = [f"lost{back} |= (j == lane) & !{type}_isfinite({t});" for back, t in read.items()]
        for value in redo.picked:
            array, name = self._array(value), self._fresh("e")
            names[value] = name
            body.append(f"{value.type} {name} = {array}[0];")
            # Given `j == lane`, a compiler may index by `lane`, and move the slot out of registers.
            picks.append(f"{name} = j <= lane ? {array}[j] : {name};")
        body += _block("OKL_NEAR(lane)", picks)
        body.append(f"if (!({' | '.join(f'lost{back}' for back in read)})) continue;")
        body += self._define(redo.before, names)
        body.append(f"{type} p[4] = {_listed(loop.start, names)};")
        body.append(f"i64 exponent = {type}_scale_down(p);")
        step = self._define(redo.in_step, names)
        step.append(f"{type} factors[4] = {_listed(loop.factors, names)};")
        step.append(f"exponent += {type}_scaled_step(p, {order}, factors);")
        body += _block(f"OKL_ROLLED for (i64 k = {order - 1}; k < {names[loop.degree]}; k++)", step)
        body += [f"const {type} term{b} = {type}_scaled_term(p[{b}], exponent);" for b in read]
        puts = [f"{t} = (j == lane) & lost{back} ? term{back} : {t};" for back, t in read.items()]
        body += _block("OKL_NEAR(lane)", puts)
        bad = self._fresh("bad")
        tests = [f"{bad} |= !{type}_isfinite({term});" for term in read.values()]
        lanes = f"OKL_ROLLED for (int lane = 0; {bad} && lane < OKL_COUNT; lane++)"
        return [f"i32 {bad} = 0;", *_block("OKL_EACH", tests), *_block(lanes, body)]


def _listed(values: tuple[Value, ...], names: Names) -> str:
    return f"{{{', '.join(names[value] for value in values)}}}"


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *("    " + line for line in lines), "}"]
