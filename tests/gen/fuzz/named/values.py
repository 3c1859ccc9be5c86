"""The values of a random op: folds, calls, recurrences, and the arithmetic between them."""

from ..numbers import COMPLEX, FLOAT
from .parts import Parts


class Values(Parts):
    def _value(self, scope, depth):
        roll = self.rng.random()
        if not depth:
            return self._leaf(scope)
        if roll < 0.35:
            value = self._fold(scope, depth - 1)
        elif roll < 0.42:
            value = self._recurrence(scope, depth - 1)
        elif roll < 0.45:
            plus, times = self._name(""), self._name("")
            args = f"{self._value(scope, depth - 1)}, {self._leaf(scope)}"
            self.bindings[plus] = self.bindings[times] = f"({plus}, {times}) = both({args})"
            value = f"({plus} - {times})"
        else:
            value = self._call(scope) or self._combine(self._leaf(scope), scope, depth - 1)
        value = self._name(value) if self.chance(0.25) else value
        self.pool.append((value, list(scope)))
        return value

    def _leaf(self, scope):
        rng, roll = self.rng, self.rng.random()
        earlier = [value for value, outer in self.pool if set(outer) <= set(scope)]
        if earlier and roll < 0.3:
            return rng.choice(earlier)
        if self.plain and self.chance(0.4):
            return rng.choice(self.plain)
        if roll < 0.8:
            return self._read(scope)
        if roll < 0.85 and self.kind in ("named", "scatter"):
            return self._input("T", None)
        size = f"C(shape({rng.choice([self._input('T', 2), 'y0'])}, 0))"
        return rng.choice([self._scalar("T"), "2", "TAPS", size, *(f"C({i})" for i in scope)])

    def _combine(self, a, scope, depth):
        rng = self.rng
        if not depth and self.chance(0.4):
            return a
        b, roll = self._value(scope, depth), rng.random()
        if roll < 0.65 or self.dtype in COMPLEX:
            a, b = (b, a) if self.chance(0.3) else (a, b)
            return f"({a} {rng.choice('***+-')} {b})"
        if roll < 0.8:
            i, j = rng.choices([*scope, "1"], k=2) if scope else (b, "1")
            test = rng.choice([f"{i} {rng.choice(['<', '==', '>='])} {j}", f"{b} > 0"])
            return f"({test} ? {a} : {rng.choice([b, b, '0'])})"
        texts = [f"min({a}, {b})", f"max({a}, {b})", f"square({a} - {b})", f"abs({a} - {b})"]
        texts += [f"relu({a})", f"T({a} * {b})", f"{rng.choice(self.other_dtypes)}({a})"]
        floats = [f"exp(-abs({a} - {b}))", f"({a} / (1 + square({b})))", f"tanh({a})"]
        return rng.choice(texts + floats * (self.dtype in FLOAT))

    def _around(self, value, scope):
        """A value as it is, or with a little more work."""
        value = self._name(value) if self.chance(0.2) else value
        self.pool.append((value, list(scope)))
        return self._combine(value, scope, 1) if self.chance(0.4) else value

    def _fold(self, scope, depth, again=()):
        rng, inner, needed, indices = self.rng, list(scope), [], []
        if len(self.unused) < 6:
            return self._leaf(scope)
        for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3])):
            own = [i for i in scope if i in self.fresh and self.chance(0.3)]
            index, alone = self._index(inner, [*(i for i in again if i not in scope), *own])
            if index not in indices:
                indices.append(index)
                inner += [index] * (index not in inner)
                needed += [index] * alone
        term = self._read(inner, needed or indices, bool(needed))
        if "stride" in self.subscripts and scope and self.chance(0.6):
            term = self._filter(scope, indices, needed)
        term = self._combine(term, inner, depth)
        over = f" for {', '.join(index + '@' for index in indices)})"
        if self.chance(0.12):
            other = self._read(inner, indices)
            bare = rng.choice([f"amax({other})", f"sum({other})", "C(count)", f"softmax({other})"])
            term += f" {rng.choice('-*')} {self._name(bare) if self.chance(0.3) else bare}"
        if set(indices) <= set(scope) and self.chance(0.7):
            return self._keeping(term, inner) + over
        if self.chance(0.1):
            kept = self._keeping(term, inner) + over
            return f"{rng.choice(['sum', 'amax'])}({kept} * {self._read(inner, indices)}{over}"
        if self.chance(0.05):
            least, at = self._name(""), self._name("")
            self.bindings[least] = self.bindings[at] = f"({least}, {at}) = ends({term}{over}"
            return rng.choice([least, f"C({at})", f"({least} + C({at}))"])
        names = ["sum"] * 12 + ["amax", "amax", "amin", "argmax", "argmin", "prod", "spread"]
        names += ["mean", "logsumexp", "norm2", "var"] * (self.dtype in FLOAT) + [
            "dot",
            "any",
            "all",
        ]
        name = rng.choice(["sum", "sum", "prod"] if self.dtype in COMPLEX else names)
        more = {"var": ", 1", "any": " > 3", "all": " > -3"}.get(name, "")
        more = f", {self._read(inner, indices)}" if name == "dot" else more
        widened = name in ("sum", "prod") and self.dtype == "u8"
        return f"i64({name}({term}{over})" if widened else f"{name}({term}{more}{over}"

    def _filter(self, scope, indices, needed):
        """Weights times a window, which slides along the last indices of the scope."""
        step = self.rng.choice(["", "", "", "2 * ", f"{self._scalar('i64')} * "])
        back = self.rng.choice(["", " - 1", f" - {self._shift()}"])
        at, taps = list(scope), list(indices)
        for axis in range(-1, -1 - min(len(at), len(taps)), -1):
            at[axis] = f"{step}{at[axis]} + {taps.pop()}{back}"
        window = f"{self._input('T', len(at + taps))}[{', '.join(taps + at)}]"
        return f"{self._read(indices, needed, True)} * {window}" if needed else window

    def _keeping(self, term, scope):
        """The start of a call that keeps its axis."""
        other = self._leaf(scope)
        calls = [f"softmax({term}", f"log_softmax({term}", f"rms_norm({term}, {other}, 1"]
        calls = [*calls, f"layer_norm({term}, {other}, 1; 0.5"] if self.dtype in FLOAT else []
        return self.rng.choice([*calls, f"centred({term}, {other}"])

    def _recurrence(self, scope, depth):
        rng, name = self.rng, self._name("")
        firsts = [self._value(scope, depth), self._leaf(scope)][: rng.choice([1, 1, 2])]
        added = [self._leaf(scope), "k", f"{self._input('T', 1)}[k]"]
        added += [f"{self._input('T', 2)}[{i}, k]" for i in scope[-1:]]
        step = f"{name}[k] * {self._leaf(scope)} + {rng.choice(added)}"
        lines = [f"{name}[{n}] = {first}" for n, first in enumerate(firsts)]
        lines.append(f"{name}[k+1] = {step}" + f" - {name}[k-1]" * (len(firsts) - 1))
        self.bindings[name] = ", ".join(lines)
        return f"{name}[{rng.choice(['3', self._scalar('u32')])}]"

    def _call(self, scope):
        """A call of an earlier op that takes its indices as arguments, if there is one."""
        forms = [form for form in self.called if form.dtypes[0] == self.dtype]
        if not (forms and scope and self.chance(0.8)):
            return None
        form, args = self.rng.choice(forms), []
        for number, p in list(enumerate(form.tensors))[1:]:
            index = self.rng.choice(scope)
            index = self._subscript(index, scope) if self.chance(self.odd) else index
            args.append(self._input(p.type, form.ranks.get(number, 1)) if p.whole else index)
        args += [self._scalar(p.type) for p in form.definition.scalars]
        return f"{form.definition.name}({', '.join(args)})"
