"""The scans, recurrences and random draws of a random op, where its themes ask for them."""

import re
from functools import partial

from ..numbers import COMPLEX, FLOAT
from .products import Products

# Each theme, and what shows that an op has it.
THEMES = {
    "scans": re.compile(r"cum\w+\(|linear_scan|exclusive"),
    "recurrences": re.compile(r"\[0\] = "),
    "draws": re.compile(r"random|uniform|normal|position"),
}


class Themes(Products):
    themes = ()

    def _about(self, theme, chance):
        return theme in self.themes and self.chance(chance)

    def _value(self, scope, depth):
        return (depth and self._themed(scope, depth - 1)) or super()._value(scope, depth)

    def _fold(self, scope, depth, again=()):
        return self._themed(scope, depth) or super()._fold(scope, depth, again)

    def _leaf(self, scope):
        return self._draw(scope) if self._about("draws", 0.3) else super()._leaf(scope)

    def _themed(self, scope, depth):
        if self._about("scans", 0.45):
            value = self._along(scope, depth, self._scan)
        elif self._about("recurrences", 0.45):
            along = partial(self._along, write=self._loop)
            value = self.rng.choice([*[along] * 5, *[self._loop] * 3, self._last_terms])(
                scope, depth
            )
        else:
            return None
        self.pool.append((self._name(value) if self.chance(0.25) else value, list(scope)))
        return self.pool[-1][0]

    def _along(self, scope, depth, write):
        """What `write` makes along an index of the scope, or a fold of that along another."""
        rng = self.rng
        if (own := [i for i in scope if i in self.fresh]) and self.chance(0.8):
            return write(scope, depth, rng.choice([*own, own[-1]]))
        if len(self.unused) < 6:
            return self._leaf(scope)
        index, _ = self._index(scope, ())
        inner = [*scope, index][: len(scope) + (index not in scope)]
        term = self._combine(write(inner, depth, index), inner, 0)
        names = ["sum"] * 3 + ["amax", "amin", "argmax"] * (self.dtype not in COMPLEX)
        if f"({term[1:]}".endswith(f" for {index}@)") and self.chance(0.3):
            term = term.removesuffix(f" for {index}@)") + ")"  # it takes the fold's index
        return f"T({rng.choice(names)}({term} for {index}@))"

    def _tame(self, value):
        """A factor whose products stay in range, however long they are."""
        if self.dtype in COMPLEX:
            return self.rng.choice([f"T({value} == 2 ? -1 : 1)", f"T({value} != 2)"])
        texts = [f"T({value} > 2 ? -1 : 1)", f"T({value} != 2)", f"T({value} == 2 ? -1 : 1)"]
        texts += [f"clamp({value}, -1, 1)"] * (self.dtype != "u8")
        return self.rng.choice(texts + [f"tanh({value})", "0.5"] * (self.dtype in FLOAT))

    # Scans

    def _scanning(self, term, other):
        """The start of a call that scans."""
        calls = [*[f"cumsum({term}"] * 4, f"cumprod({self._tame(term)}", f"cumprod({term}"]
        calls += [f"linear_scan({a}, {term}" for a in (self._tame(other), self._tame(other), other)]
        calls += [f"cummax({term}", f"cummin({term}", f"cumsum({term} > 0"] * (
            self.dtype not in COMPLEX
        )
        calls += [f"logcumsumexp({term}"] * (self.dtype in FLOAT)
        return self.rng.choice([*calls, f"exclusive({term}"])

    def _scan(self, scope, depth, index):
        term = self._combine(self._read(scope, [index], self.chance(0.9)), scope, depth)
        if self.chance(0.2):
            other = self._read(scope, [index])
            bare = [f"amax({other})", f"T(cumsum({other}))", f"cummin({other})", "C(count)"]
            term = (
                f"({term} {self.rng.choice('-*')} {self.rng.choice([*bare, f'softmax({other})'])})"
            )
        scan = f"{self._scanning(term, self._read(scope, [index]))} for {index}@)"
        return f"T({scan})" if self.dtype == "u8" else scan

    def _with_axes(self, scope, depth):
        """Scans along the call's axis, in and around its reducers."""
        rng = self.rng
        if not depth:
            return self._combine(rng.choice(self.plain), scope, rng.choice([0, 0, 0, 1]))
        a, b = self._with_axes(scope, depth - 1), self._with_axes(scope, rng.randrange(depth))
        scan = f"{self._scanning(a, b)})"
        others = [f"({a} - {rng.choice(['sum', 'amax'])}({b}))", f"softmax({a})", f"({a} * {b})"]
        value = rng.choice([scan, scan, scan, f"({scan} + {b})", rng.choice(others)])
        value = f"T({value})" if self.dtype == "u8" else value
        self.pool.append((self._name(value) if self.chance(0.25) else value, list(scope)))
        return self.pool[-1][0]

    def _in_a_frame(self):
        """An op that works on elements or along an axis, with few folds or none."""
        rng = self.rng
        scope = rng.choice([[], [], ["index(0)"], ["index(-1)"]])
        self.inputs |= {f"u{number}": ("T", None) for number in range(rng.choice([1, 1, 2, 3]))}
        self.plain, results = list(self.inputs), []
        axes, folded = self._about("scans", 0.9), self.chance(0.2)
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            if axes:
                value = self._with_axes(scope, rng.choice([1, 1, 2, 2, 3]))
            else:
                value = self._loop(scope, 0) if "recurrences" in self.themes else self._draw(scope)
                value = self._combine(value, scope, 0)
            reducer = rng.choice(["sum", "sum", "amax", "argmin"])
            results.append(f"{reducer}({value})" if folded and self.chance(0.8) else value)
        return [f"y{n}{self._type()}" for n in range(len(results))], "", results, scope

    # Recurrences

    def _step(self, own, others, driver):
        """The next term, from a member's latest, the other terms at hand, and a `driver()`."""
        rng, added = self.rng, driver()
        affine = [f"{own} + {added}", f"{self._tame(driver())} * {own} + {added}"]
        affine += [f"{added} - {own}", f"{own} + T({driver()} != 2) * ({added} - {own})"]
        affine += [f"({driver()} == 2 ? {added} : {own} + 1)", f"({own} + {added}) * T(-1)"]
        affine += [f"{own} + 0.25 * ({added} - {own})", f"({own} + {added}) / 2"] * (
            self.dtype in FLOAT
        )
        other = rng.choice(others or [own])
        if self.dtype in COMPLEX:
            return rng.choice([f"{added} - {other}", f"{own} - {other} + 1"] if others else affine)
        bent = [f"max({own} + {added}, 0) - min({other}, 1)", f"abs({other}) - {added}"]
        bent += [f"({other} > 3 ? {added} : {own} + {added})"]
        bent += [f"clamp({own} * {other} + {added}, 0, 9)", f"min({own} - {other}, 7) + {added}"]
        bent += [f"tanh({other} / 2) + {added}" if self.dtype in FLOAT else f"{other} * 3 % 7 + 1"]
        return rng.choice([*bent, f"{added} - {other}"] if others or self.chance(0.4) else affine)

    def _driver(self, scope, k, along, depth):
        """A value for a step to take in."""
        if along:
            return self._combine(self._read(scope, [k], self.chance(0.9)), scope, depth)
        texts = [k, f"{self._input('T', 1)}[{k}]", self._leaf(scope), self._leaf(scope)]
        texts += [f"{self._input('T', 2)}[{i}, {k}]" for i in scope[-1:]]
        return (
            self._draw([*scope, f"i64({k})"])
            if self._about("draws", 0.3)
            else self.rng.choice(texts)
        )

    def _degree(self, scope):
        rng, read = self.rng, self._read(scope, scope[-1:], dtype="i64")
        fixed = ["5", "12", self._scalar("u32"), f"{self._scalar('u32')} + 9"]
        varying = [read, f"{read} * 3 + 2", f"({read} == 4 ? 1000001 : 7)"]
        varying += [f"{i} % 19" for i in scope] + [f"i64({u} != 1) * 6" for u in self.plain]
        return rng.choice(rng.choice([fixed, varying]))

    def _steps(self, orders, k, driver, in_a_ring):
        """The lines that define the next terms. Each reads the one before it; in a ring, all do."""
        rng, names, steps = self.rng, list(orders), []
        for number, name in enumerate(names):
            earlier = [f"{name}[{k}-{back}]" for back in range(1, orders[name])]
            before = names[number - 1]
            backs = [f"-{back}" for back in range(1, orders[before])]
            back = rng.choice(["", *backs, *["+1"] * bool(number)])
            other = f"{before}[{k}{back}]"
            if number and not in_a_ring:
                step = self._step(f"{name}[{k}]", earlier, lambda other=other: other)
            else:
                others = [other] if in_a_ring and len(names) > 1 else earlier
                step = self._step(f"{name}[{k}]", others, driver)
            steps.append(self._name(step) if self.chance(0.15) else step)
        if len(names) == 2 and other.endswith(f"{k}]") and self.chance(0.6):
            pair = f"both({steps[0]}, {self._tame(steps[1])})"
            return [f"({names[0]}[{k}+1], {names[1]}[{k}+1]) = {pair}"]
        return [f"{name}[{k}+1] = {step}" for name, step in zip(names, steps, strict=True)]

    def _loop(self, scope, depth, along=None, at_a_degree=False):
        """Reads of new recurrences, which run along an index if one is given."""
        rng, k, outer = self.rng, along or "k", [i for i in scope if i != along]
        names = [self._name("") for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))]
        orders = {name: rng.choice([1, 1, 1, 1, 1, 2, 2, 3]) for name in names}
        lines = [f"{p}[{n}] = T({self._leaf(outer)})" for p in names for n in range(orders[p])]
        stops, driver = self.chance(0.15 if along else 0.5), partial(self._driver, scope, k, along)
        lines += self._steps(orders, k, partial(driver, depth), stops or self.chance(0.5))
        if stops:
            tests = ["== 3", f"== {driver(0)}", *["> 4", "< 0"] * (self.dtype not in COMPLEX)]
            lines[-1] += (
                f" until {rng.choice(names)}[{k}{rng.choice(['', '', '+1'])}] {rng.choice(tests)}"
            )
        self.bindings |= dict.fromkeys(names, ", ".join(lines))
        places = [f"{k}+1", f"{k}+1", k] if along and not at_a_degree else [self._degree(outer)]
        reads = [f"{name}[{rng.choice(places)}]" for name in (names[-1], rng.choice(names))]
        if k in places and self.chance(0.15):
            reads[0] = f"{names[-1]}[{k}-{rng.randint(1, 3)}]"
        elif orders[names[-1]] > 1 and self.chance(0.3):
            reads[0] = f"{names[-1]}[{places[-1]} - 1]"
        if self.chance(0.5 * stops):
            reads[0] = f"C(steps({reads[0]}))"
        return reads[0] if self.chance(0.6) else f"({' - '.join(reads)})"

    def _last_terms(self, scope, depth):
        """Of recurrences along an index that nothing else has."""
        if len(self.unused) < 6:
            return self._leaf(scope)
        index, (bounds, is_long) = self.unused.pop(0), self._range(scope)
        self.ranges[index] = f"range({'9' if is_long else bounds})"
        return self._loop([*scope, index], depth, index, at_a_degree=True)

    # Draws

    def _draw(self, scope):
        rng = self.rng
        self.scalars["seed"] = "u64"
        places = scope or ["3"]
        if self.kind in ("frame", "stencil") and self.chance(0.7):
            places = ["position", *(i for i in scope if not i.startswith("index"))]
        i, j = rng.choice(places), places[-1]
        size = f"shape({rng.choice([self._input('T', 2), 'y0'])}, -1)"
        rows = f"{places[0]} * {rng.choice(['4', '64', '6', size, size])} + {j}"
        counters = [j, j, i, rows, rows, rows, f"{j} + {rng.choice(['1', '4', '17179869182'])}"]
        counters += [f"2 * {j} + 1", f"{j} / 3", f"{j} + {self._scalar('i64')}"]
        counters += [self._read(scope, dtype="i64")]
        seeds = ["seed"] * 6 + ["7", "seed / 2 + 1", i, self._read([], dtype="i64")]
        args = f"{rng.choice(seeds)}, {rng.choice(counters)}"
        texts = [f"T(random({args}) % 5)", f"T(random({args}) >> 30)"]
        if self.dtype in FLOAT:
            texts += [f"uniform({args})", f"normal({args})", f"T(uniform({args}) < 0.25)"] * 2
        return rng.choice(texts + ["C(position % 7)"] * (places[0] == "position"))
