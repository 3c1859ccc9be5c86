"""Writes the statements that work values out for one element, loops of its own included."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count

from gen.back.c.expression import expression
from gen.back.c.prepare import load_uniform
from gen.back.draws import bundles_of, share
from gen.back.folds import Fold
from gen.back.part import in_step
from gen.back.recurrence import Loop
from gen.back.systems import System, is_system
from gen.back.uniforms import Uniforms
from gen.back.values import Stores, Tag, Value
from gen.dtypes import DType
from gen.graph import IN_STEP
from gen.scopes import Scopes

Names = dict[Value, str]  # those that are in scope

_MOST_INLINED_READS = 16  # of a part, on the cpu: GCC takes a tenth of a second over each


class Statements:
    def __init__(self, uniforms: Uniforms, scopes: Scopes[Tag], values: Iterable[Value]) -> None:
        self._inlines_reads = sum(value.do is Tag.READ for value in values) <= _MOST_INLINED_READS
        self._words, self._scopes = uniforms.words, scopes
        self._serials = count()
        self.counters: dict[int, str] = {}  # of the loops that are open
        self._memos: Names = {}  # of the draws in those loops

    def fresh(self, letter: str) -> str:
        return f"{letter}{next(self._serials)}"

    def define(self, values: Iterable[Value], names: Names) -> list[str]:
        """Gives each value a name, and statements if it needs any."""
        lines = []
        for value in values:
            if value in self._words or value.do not in (Tag.FOLD, Tag.LOOP, Tag.RANGE, Tag.CARRIED):
                lines += self._simple(value, names)
            elif value.do is Tag.FOLD:
                lines += self._fold(Fold.of(value), names)
            elif value.do is Tag.LOOP and is_system(value):
                lines += self._system(System.of(value), names)
            elif value.do is Tag.LOOP:
                lines += self._recurrence(Loop.of(value), names)
        return lines

    def spelt(self, value: Value, names: Names) -> str:
        if value in self._words:
            return load_uniform(value.type, self._words[value])
        args = [names[arg] for arg in value.args]
        if memo := self._memos.pop(value, None):
            return f"u64_{value.name}_next(&{memo}, {', '.join(args)})"
        return expression(value, args, self._inlines_reads)

    def draw_ahead(
        self, values: Sequence[Value], wanted: Collection[Value], names: Names
    ) -> tuple[list[str], list[Value]]:
        """Makes the draws among `values` for all the elements in hand, so that they share blocks.
        Gives the statements, and what is left for an OKL_EACH that must have `wanted`."""
        sharing, lines = share(values, wanted), []
        for bundle, needs in sharing.bundles:
            first, array, inner = bundle.first, self.fresh("d"), dict(names)
            each = self.define(needs, inner)
            each.append("seeds[j] = {}, counters[j] = {};".format(*(inner[a] for a in first.args)))
            sizes = f"OKL_COUNT, OKL_NEIGHBOURS, {bundle.ways}"
            body = ["u64 seeds[OKL_N], counters[OKL_N];", *block("OKL_EACH", each)]
            body.append(f"u64_{first.name}_each({array}, seeds, counters, {sizes});")
            lines += [f"{first.type} {array}[OKL_N * {bundle.ways}];", *block("", body)]
            names |= {d: f"{array}[j * {bundle.ways} + {n}]" for d, n in bundle.distances.items()}
        return lines, sharing.rest

    def remember_blocks(self, body: Iterable[Value]) -> list[str]:
        """Goes before a loop of one element, whose draws then keep a block from round to round."""
        lines = []
        for bundle in bundles_of(body):
            memo = self.fresh("m")
            lines.append(f"okl_philox {memo} = okl_no_block();")
            self._memos |= dict.fromkeys(bundle.distances, memo)
        return lines

    def stores(self, stores: Stores, names: Names) -> list[str]:
        lines, results = [], {slot: names[value] for slot, value in stores.items()}
        for slot, value in stores.items():
            if value.do is Tag.SLOT and len(results) > 1:  # in place, another store may change it
                results[slot] = self.fresh("v")
                lines.append(f"const {value.type} {results[slot]} = {names[value]};")
        return lines + [f"s{slot}[j] = {name};" for slot, name in results.items()]

    def scaled_steps(self, loop: Loop, values: list[Value], names: Names) -> list[str]:
        """Leaves the terms of a recurrence in `p`, scaled by `exponent` so as not to overflow."""
        type, order = loop.step.type, len(loop.start)
        lines = [
            f"{type} p[4] = {listed(loop.start, names)};",
            f"i64 exponent = {type}_scale_down(p);",
        ]
        step = self.define(values, names)
        step.append(f"{type} factors[4] = {listed(loop.factors, names)};")
        step.append(f"exponent += {type}_scaled_step(p, {order}, factors);")
        return lines + block(
            f"OKL_ROLLED for (i64 k = {order - 1}; k < {names[loop.degree]}; k++)", step
        )

    def _simple(self, value: Value, names: Names) -> list[str]:
        match value.do:
            case Tag.SLOT:
                names[value] = f"s{value.number}[j]"
            case Tag.HELD | Tag.FOLDED if value not in self._words:
                names[value] = names[value.args[0]].format(value.number)
            case Tag.LITERAL:
                names[value] = expression(value, [])
            case Tag.K:
                names[value] = "k"
            case Tag.COUNTER:
                names[value] = self.counters[value.number]
            case _:
                text, names[value] = self.spelt(value, names), self.fresh("v")
                return [f"const {value.type} {names[value]} = {text};"]
        return []

    def _fold(self, fold: Fold, names: Names) -> list[str]:
        held = names[fold.value] = self.fresh("t") + "_{}"
        lines = [f"{s.type} {held.format(n)} = {names[s]};" for n, s in enumerate(fold.starts)]
        inner = names | {value: held.format(n) for n, value in enumerate(fold.carried)}
        body = [value for value in self._scopes.body(fold.value) if not value.varies & IN_STEP]
        lines += self.remember_blocks(body)
        outer, loops = dict(self.counters), []
        for depth, span in enumerate(fold.ranges):
            c = self.counters[span.number] = self.fresh("n")
            head = f"for (i64 {c} = {inner[span.args[0]]}; {c} < {inner[span.args[1]]}; {c}++)"
            loops.append((head, self.define((v for v in body if fold.depth_of(v) == depth), inner)))
        self.counters = outer
        rest = [f"{held.format(n)} = {inner[value]};" for n, value in enumerate(fold.nexts)]
        for head, statements in reversed(loops):
            rest = block(head, statements + rest)
        return lines + rest

    def _system(self, system: System, names: Names) -> list[str]:
        held = names[system.value] = self.fresh("t") + "_{}"
        states = [held.format(number) for number in range(len(system.start))]
        lines = [f"{v.type} {s} = {names[v]};" for s, v in zip(states, system.start, strict=True)]
        values, tested = in_step(system.stop, *system.steps), set(in_step(system.stop))
        inner = names | {v: states[v.number] for v in values if v.do is Tag.TERM}
        values = [value for value in values if value.do is not Tag.TERM]
        lines += self.remember_blocks(values)
        step = loop_variable(values) + self.define((v for v in values if v in tested), inner)
        step += [f"if ({inner[system.stop]}) break;"] if system.stops else []
        step += self.define((value for value in values if value not in tested), inner)
        step += moved(states, system.steps, inner)
        lines += block(f"for (i32 step = 0; step < {names[system.degree]}; step++)", step)
        return [*lines, maybe_unread(states)]

    def _recurrence(self, loop: Loop, names: Names) -> list[str]:
        type, order = loop.step.type, len(loop.start)
        held = names[loop.value] = self.fresh("t") + "_{}"
        terms = [held.format(back) for back in range(order)]
        lines = [
            f"{type} {t} = {names[first]};" for t, first in zip(terms, loop.start, strict=True)
        ]
        values = in_step(loop.step)
        lines += self.remember_blocks(values)
        inner = names | {v: terms[v.number] for v in values if v.do is Tag.TERM}
        step = self.define((value for value in values if value.do is not Tag.TERM), inner)
        step.append(f"const {type} next = {inner[loop.step]};")
        step += [f"{terms[i]} = {terms[i - 1] if i else 'next'};" for i in reversed(range(order))]
        lines += block(f"for (i64 k = {order - 1}; k < {names[loop.degree]}; k++)", step)
        if not loop.factors:
            return [*lines, f"(void){terms[-1]};"]
        again = self.scaled_steps(loop, in_step(*loop.factors), dict(names))
        for back, term in enumerate(terms):
            again.append(
                f"if (!{type}_isfinite({term})) {term} = {type}_scaled_term(p[{back}], exponent);"
            )
        finite = " & ".join(f"{type}_isfinite({term})" for term in terms)
        return lines + block(f"if (!({finite}))", again)


def loop_variable(values: Iterable[Value]) -> list[str]:
    return ["const i64 k = step;" for value in values if value.do is Tag.K]


def moved(states: Sequence[str], steps: Sequence[Value], names: Names, only: str = "") -> list[str]:
    """Gives all the states their next values at once, `only` if that holds."""
    lines = []
    for number, (state, step) in enumerate(zip(states, steps, strict=True)):
        value = f"{only} ? {names[step]} : {state}" if only else names[step]
        lines.append(f"const {step.type} next{number} = {value};")
    return lines + [f"{state} = next{number};" for number, state in enumerate(states)]


def maybe_unread(variables: Iterable[str]) -> str:
    return " ".join(f"(void){name};" for name in variables)


def slot_lines(slots: dict[int, DType]) -> list[str]:
    return [f"{type} *const s{n} = OKL_SLOT({type}, {n});" for n, type in slots.items()]


def listed(values: Sequence[Value], names: Names) -> str:
    return f"{{{', '.join(names[value] for value in values)}}}"


def block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *("    " + line for line in lines), "}"]
