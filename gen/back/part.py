"""Writes a part: the function that takes a block of elements from slots to slots.

The text is the same for every back end. OKL_EACH runs over the elements: a few registers on a GPU,
a vectorised loop on the cpu. A recurrence runs outside it, so that elements step together.
"""

from collections.abc import Callable
from itertools import count

from gen.back.recurrence import Loop
from gen.back.text import indented
from gen.back.uniforms import Uniforms
from gen.back.values import BY_LANE, HELD, IN_STEP, LITERAL, LOOP, SLOT, TERM, Value, Varies, needed


class Part:
    def __init__(self, name: str, stores: dict[int, Value], uniforms: Uniforms) -> None:
        self._name = name
        self._uniforms = uniforms
        self._serials = count()
        self._names: dict[Value, str] = {}
        self._held: dict[Value, list[str]] = {}  # each loop's arrays of terms, newest first
        self.values = needed(stores.values(), lambda value: value not in uniforms.words)
        types = {value.number: value.type for value in self.values if value.role == SLOT}
        types |= {slot: value.type for slot, value in stores.items()}
        self.slots = sorted(types)
        self.cost = sum(value.cost for value in self.values if value.varies & BY_LANE)
        body = [f"{types[n]} *const s{n} = OKL_SLOT({types[n]}, {n});" for n in self.slots]
        body += self._body(stores)
        self.lines = _block(f"OKL_FN void {name}(OKL_LANES *e)", body)

    def _body(self, stores: dict[int, Value]) -> list[str]:
        outer = [value for value in self.values if not value.varies & IN_STEP]
        lines = self._define([value for value in outer if Varies.ELEMENT not in value.varies])
        passes: list[list[Value]] = [[]]  # all but the last end in a loop
        for value in outer:
            if Varies.ELEMENT in value.varies:
                passes[-1].append(value)
                if value.role == LOOP:
                    passes.append([])
        kept = self._kept(passes, stores)
        for *values, loop in passes[:-1]:
            lines += self._recurrence(values, loop, kept)
        last = self._define(passes[-1])
        results = {slot: self._names[value] for slot, value in stores.items()}
        for slot, value in stores.items():
            if value.role == SLOT and len(stores) > 1:  # in place, another store may change it
                results[slot] = self._fresh("v")
                last.append(f"const {value.type} {results[slot]} = {self._names[value]};")
        last += [f"s{slot}[j] = {name};" for slot, name in results.items()]
        return lines + _block("OKL_EACH", last)

    def _kept(self, passes: list[list[Value]], stores: dict[int, Value]) -> set[Value]:
        """The values that are used after their own pass, and so need an array."""
        kept = set(stores.values())
        for values in passes:
            own = set(values)
            for value in values:
                kept.update(arg for arg in value.args if arg not in own)
                if value.role == LOOP:
                    kept.update(_step_values(Loop.of(value).step)[1])
        return kept

    def _fresh(self, letter: str) -> str:
        return f"{letter}{next(self._serials)}"

    def _text(self, value: Value, name: Callable[[Value], str]) -> str:
        if value in self._uniforms.words:
            return self._uniforms.load(value)
        if value.role == "dtype":
            return f"OKL_DTYPE({value.number})"
        return value.text.format(*map(name, value.args))

    def _define(self, values: list[Value], names: dict[Value, str] | None = None) -> list[str]:
        """Gives each value a name, and a statement if it needs one."""
        names = self._names if names is None else names
        lines = []
        for value in values:
            if value.role == SLOT:
                names[value] = f"s{value.number}[j]"
            elif value.role == HELD:
                names[value] = f"{self._held[value.args[0]][value.number]}[j]"
            elif value.role == LITERAL or value.text == "k":
                names[value] = value.text
            elif value.role != TERM:
                text = self._text(value, names.__getitem__)
                names[value] = self._fresh("v")
                lines.append(f"const {value.type} {names[value]} = {text};")
        return lines

    def _recurrence(self, values: list[Value], value: Value, kept: set[Value]) -> list[str]:
        loop = Loop.of(value)
        terms = self._held[value] = [self._fresh("p") for _ in loop.start]
        lines = [f"{value.type} {', '.join(f'{term}[OKL_N]' for term in terms)};"]
        if not any(
            v.role == TERM and v.number == len(terms) - 1 for v in _step_values(loop.step)[0]
        ):
            lines.append(f"(void){terms[-1]};")  # it may be set and never read
        before = self._define(values)
        before += [
            f"{term}[j] = {self._names[first]};"
            for term, first in zip(terms, loop.start, strict=True)
        ]
        for saved in values:
            if saved in kept and saved.role not in (SLOT, HELD):
                array = self._fresh("a")
                lines.append(f"{saved.type} {array}[OKL_N];")
                before.append(f"{array}[j] = {self._names[saved]};")
                self._names[saved] = f"{array}[j]"
        lines += _block("OKL_EACH", before) + self._steps(loop, terms)
        return lines + self._redo(value, loop, terms) if loop.factors else lines

    def _steps(self, loop: Loop, terms: list[str]) -> list[str]:
        """Each thread of a warp works out what depends on k alone for one step, for all of them."""
        inner, _ = _step_values(loop.step, *loop.rescaled)
        names = dict(self._names)
        names |= {value: f"{terms[value.number]}[j]" for value in inner if value.role == TERM}
        by_k = [value for value in inner if not value.varies & BY_LANE]
        degree, type = f"(i32){names[loop.degree]}", loop.step.type
        ahead = ["const i64 k = from + OKL_WARP_LANE;", *self._define(by_k, names)] if by_k else []
        ahead.append(f"const i32 steps = i32_min({degree} - from, OKL_WARP);")
        if loop.rescaled:
            step, scale = loop.rescaled
            scaled = self._take_steps(step, terms, dict(names))
            scaled += [
                f"const {type} scale{i} = {type}_share({names[scale]}, steps - {i + 1});"
                for i in (0, 1)
            ]
            scaled += _block("OKL_EACH", [f"{terms[i]}[j] *= scale{i};" for i in (0, 1)])
            ahead += _block(
                f"if ({type}_scales_suit({names[scale]}, steps))", [*scaled, "continue;"]
            )
        ahead += self._take_steps(loop.step, terms, names)
        head = f"for (i32 from = {len(terms) - 1}; from < {degree}; from += OKL_WARP)"
        return _block(head, ahead)

    def _take_steps(self, step: Value, terms: list[str], names: dict[Value, str]) -> list[str]:
        inner, _ = _step_values(step)
        by_lane = [value for value in inner if value.varies & BY_LANE]
        used = {step}.union(*(value.args for value in by_lane))
        lines = []
        for value in inner:
            if value in used and not value.varies & BY_LANE:
                mine, names[value] = names[value], self._fresh("w")
                lines.append(f"const {value.type} {names[value]} = {_share(value.type, mine)};")
        each = self._define(by_lane, names)
        each.append(f"const {step.type} next = {names[step]};")
        each += [f"{terms[i]}[j] = {terms[i - 1]}[j];" for i in reversed(range(1, len(terms)))]
        lines += _block("OKL_EACH", [*each, f"{terms[0]}[j] = next;"])
        return _block("OKL_UNROLL_STEPS for (i32 step = 0; step < steps; step++)", lines)

    def _redo(self, value: Value, loop: Loop, terms: list[str]) -> list[str]:
        """Takes each result that is not finite through the steps again, scaled so as not to
        overflow. It starts from the slots, so that it holds no registers during the first try."""
        type, order = value.type, len(terms)
        read = [v.number for v in self.values if v.role == HELD and v.args[0] is value]
        again = needed(
            [*loop.start, *loop.factors],
            lambda v: bool(v.varies & (IN_STEP | BY_LANE)) and v.role != HELD,
        )
        names = dict(self._names)
        picked = [v for v in again if v.role in (SLOT, HELD)]
        names |= {v: self._fresh("e") for v in picked}
        outside = [
            v
            for v in again
            if Varies.ELEMENT in v.varies and v not in picked and not v.varies & IN_STEP
        ]
        body = [f"i32 {', '.join(f'lost{back} = 0' for back in read)};"]
        body += [f"{v.type} {names[v]} = {self._names[v].replace('[j]', '[0]')};" for v in picked]
        picks = [
            f"lost{back} |= (j == lane) & !{type}_isfinite({terms[back]}[j]);" for back in read
        ]
        # Given `j == lane`, a compiler may index by `lane`, and so move the slot out of registers.
        picks += [f"{names[v]} = j <= lane ? {self._names[v]} : {names[v]};" for v in picked]
        body += _block("OKL_NEAR(lane)", picks)
        body.append(f"if (!({' | '.join(f'lost{back}' for back in read)})) continue;")
        body += self._define(outside, names)
        body.append(f"{type} p[4] = {_listed(loop.start, names)};")
        body.append(f"i64 exponent = {type}_scale_down(p);")
        step = self._define([v for v in again if v.varies & IN_STEP], names)
        step.append(f"{type} factors[4] = {_listed(loop.factors, names)};")
        step.append(f"exponent += {type}_scaled_step(p, {order}, factors);")
        body += _block(f"OKL_ROLLED for (i64 k = {order - 1}; k < {names[loop.degree]}; k++)", step)
        body += [
            f"const {type} term{back} = {type}_scaled_term(p[{back}], exponent);" for back in read
        ]
        puts = [f"{terms[b]}[j] = (j == lane) & lost{b} ? term{b} : {terms[b]}[j];" for b in read]
        body += _block("OKL_NEAR(lane)", puts)
        bad = self._fresh("bad")
        tests = [f"{bad} |= !{type}_isfinite({terms[back]}[j]);" for back in read]
        lanes = f"OKL_ROLLED for (int lane = 0; {bad} && lane < OKL_COUNT; lane++)"
        return [f"i32 {bad} = 0;", *_block("OKL_EACH", tests), *_block(lanes, body)]


def _step_values(*steps: Value) -> tuple[list[Value], list[Value]]:
    """The values that change from step to step, and those outside the loop that they use."""
    values = needed(steps, lambda value: bool(value.varies & IN_STEP))
    inner = [value for value in values if value.varies & IN_STEP]
    return inner, [value for value in values if not value.varies & IN_STEP]


def _share(type: str, name: str) -> str:
    return (
        f"(okl_offset)u64_share({name}, step)"
        if type == "okl_offset"
        else f"{type}_share({name}, step)"
    )


def _listed(values: tuple[Value, ...], names: dict[Value, str]) -> str:
    return f"{{{', '.join(names[value] for value in values)}}}"


def _block(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *indented(lines), "}"]
