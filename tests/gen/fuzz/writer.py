"""Writes random specs. An expression grows a step at a time, as far as the model accepts it."""

import re

from . import draws, maths, syntax
from .builtins import REDUCERS
from .model import Form, choices
from .numbers import ALL
from .typed import Rejected

_AWKWARD = """half kernel int I ctx e out j k s0 v0 p0 facts args scalars axes class new this errno
    threadIdx global local float4 NULL linux main register_ default bool_ _x x_ x__y OKL_N okl_op
    step from next lane status arg1 true and size_t assert uint M_PI _Bool __x X x y z w a b"""
_SHADOWS = ["count", "pi", "T", "exp", "f32", "sum", "mean", "index"]  # only as names of values
_SHADOWS += ["position", "steps", "until", "cumsum", "random"]
_CONSTANTS = "0 1 2 3 7 -1 0 1 2 0.5 0.1 -1.25 1/3 255 0x7fffffff 1e10 1e-40 -0.0 pi inf -inf nan"
_BINARY = "+ - * + - * + - * + - * + - / / % & | ^ << >> < <= > >= == != && ||"
_ARITIES = {
    **{name: 1 for name in maths.ON_FLOATS if name.isalnum() and name != "neg"},
    **dict.fromkeys(["real", "imag", "conj", "fabs", "rint", "popcount", "clz"], 1),
    **dict.fromkeys(["min", "max", "fmin", "fmax", "copysign", "fdim", "ldexp", "fmod"], 2),
    **dict.fromkeys(["pow", "atan2", "hypot", "remainder", "complex", "mulhi"], 2),
    "fma": 3,
}
_LONGEST = 160


def random_spec(rng, count, catalogue):
    """The text of `count` ops, which may call the catalogue's and the earlier ones."""
    names = [name for name in _AWKWARD.split() if name[0] != "_" and name not in catalogue]
    rng.shuffle(names)
    own = {}
    while len(own) < count:
        name = names[len(own)] if len(own) < len(names) else f"op{len(own)}"
        if text := _Writer(rng, name, [own, catalogue]).write():
            own[name] = syntax.parse(text)
    return "".join(f"{definition.text}\n" for (definition,) in own.values())


class _Writer:
    def __init__(self, rng, name, layers):
        self.rng, self.name, self.layers = rng, name, layers
        self.unused = rng.sample(_AWKWARD.split() + _SHADOWS, 30)
        self.kind = rng.choice(["map", "map", "reduce", "product"][: rng.choice([3, 4])])
        self.sets = self._dtypes()
        self.second = self._dtypes() if rng.random() < 0.15 else ""
        whole = [True, True] if self.kind == "product" else []
        whole += [False] * rng.choice([0, 1, 1, 2, 2, 3]) + [True] * rng.choice([0, 0, 1])
        self.inputs = [syntax.Parameter(self.unused.pop(), self._type(), each) for each in whole]
        self.scalars = [self._parameter() for _ in range(rng.choice([0, 1, 2]))]
        self.scalars.append(syntax.Parameter("n", rng.choice(["u32", "u8", "u64", "i32"])))
        self.outputs = [self._parameter() for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        self.ranks = {p.name: rng.choice([0, 1, 1, 1, 2, 2, 3]) for p in self.inputs}
        self.bindings = []  # of a name and its part of `where`
        self.pool = [p.name for p in self.inputs + self.scalars if not p.whole]
        if self.kind == "product":
            self.pool.append(f"matmul({self.inputs[0].name}, {rng.choice(self.inputs[:2]).name})")
            self.ranks |= {p.name: rng.choice([2, 3]) for p in self.inputs[:2]}

    def _dtypes(self):
        return "|".join(self.rng.sample([*ALL, "f32", "f32", "f64"], self.rng.choice([1, 1, 2])))

    def _type(self):
        variable = "U" if self.second else "T"
        return self.rng.choice(["T", "T", "T", variable, "C", "R", *self.rng.sample(ALL, 3)])

    def _parameter(self):
        return syntax.Parameter(self.unused.pop(), self._type())

    def write(self):
        rng = self.rng
        for _ in range(rng.randint(2, 12)):
            if rng.random() < 0.05:
                self._add_recurrence()
            self._grow(self.pool, self._forms)
        results = [self.pool[-1], *rng.choices(self.pool, k=len(self.outputs) - 1)]
        result = results[0] if len(results) == 1 else f"({', '.join(results)})"
        conditions = [self._condition() for _ in range(rng.choice([0, 0, 0, 1, 2]))]
        text = self._text(result, self.outputs, " && ".join(conditions))
        forms = self._accepted(text)
        tensors = {tuple(form.dtypes[: len(form.tensors)]) for form in forms}
        return text if len(tensors) == len(forms) and len({f.reduces for f in forms}) == 1 else None

    def _text(self, result, outputs, condition=""):
        def listed(parameters):
            return ", ".join(
                p.name + "[]" * p.whole + f": {p.type}" * (p.type != "T") for p in parameters
            )

        where, words = [], set(re.findall(r"\w+", f"{result} {condition}"))
        for name, binding in reversed(self.bindings):
            if name in words:
                where.append(binding)
                words.update(re.findall(r"\w+", binding))
        return (
            f"op {self.name}({listed(self.inputs)}; {listed(self.scalars)}) -> ({listed(outputs)})"
            + f" for {self.sets}{self.second and ', U in '}{self.second} =\n    {result}"
            + ("\n    where " + ",\n        ".join(where)) * bool(where)
            + f"\n    require {condition}" * bool(condition)
        )

    def _accepted(self, text):
        (definition,) = syntax.parse(text)
        try:
            return [Form(definition, choice, self.layers) for choice in choices(definition)]
        except Rejected:
            return []

    def _forms(self, result):
        return self._accepted(self._text(result, self.outputs[:1]))

    def _grow(self, pool, accepts):
        for _ in range(5):
            text = self._expression(pool)
            if accepts(text):
                if len(self.unused) > 4 and (len(text) > _LONGEST or self.rng.random() < 0.15):
                    # What reads a step's terms must not catch later uses of a built-in's name.
                    name = self.unused.pop() + ("" if pool is self.pool else "_in_step")
                    if name != "k" and not re.search(
                        rf"\b{name}\b", f"{pool} {self.bindings}{text}"
                    ):
                        self.bindings.append((name, f"{name} = {text}"))
                        text = name
                pool.append(text)
                return

    def _operand(self, pool):
        rng = self.rng
        if rng.random() < 0.12:
            return rng.choice(_CONSTANTS.split())
        text = rng.choice(pool[: max(len(self.inputs), 2)] if rng.random() < 0.4 else pool)
        return f"({text})" if " " in text and rng.random() < 0.8 else text

    def _expression(self, pool):
        rng = self.rng
        a, b, c = (self._operand(each) for each in (pool[-1:], pool, pool))
        a, b = (b, a) if rng.random() < 0.2 else (a, b)
        roll = rng.random()
        if self.kind == "reduce" and rng.random() < 0.25:
            reducer = f"{rng.choice([*REDUCERS, 'sum', 'amax'])}({a})"
            return rng.choice([reducer, reducer, f"{b} - {reducer}", f"{reducer} + count"])
        if roll < 0.4:
            return f"{a} {rng.choice(_BINARY.split())} {b}"
        if roll < 0.5:
            return rng.choice([f"{a} ? {b} : {c}", f"{a} > {b} ? {b} : {c}", f"{a} ? 3 : 0"])
        if roll < 0.54:
            return f"{rng.choice('--!~+')} {a}"
        if roll < 0.66:
            to = self._type()
            limit = f"{rng.choice(['lowest', 'highest'])}({to})"
            others = [f"fits({a}, {to})", f"{a} ? {b} : {limit}", *[f"bitcast({a}, {to})"] * 3]
            return rng.choice([f"{to}({a})"] * 6 + others)
        if roll < 0.8:
            return rng.choice([f"{a} + ", f"{a} * ", ""]) + self._lookup(pool)
        name = rng.choice(list(_ARITIES))
        arity = _ARITIES[name]
        if roll < 0.92 and (layer := rng.choice(self.layers)):
            callee = layer[rng.choice(list(layer))][0]
            name, arity = callee.name, len(callee.inputs + callee.scalars)
            args = [
                rng.choice(self.inputs).name if p.whole and self.inputs else self._operand(pool)
                for p in callee.inputs
            ]
            args += ["n" if p.name == "n" else self._operand(pool) for p in callee.scalars]
            return f"{name}({', '.join(args)})"
        return f"{name}({', '.join([a, b, c][:arity])})"

    def _integer(self, pool):
        rng = self.rng
        axis, other = rng.randint(-3, 2), self._operand(pool)
        near = [f"index({axis})", f"index({axis}) {rng.choice('+-')} 1", str(axis)]
        return rng.choice([*near, *near, other, f"i64({other})", f"mod(i64({other}), 3)", "n"])

    def _lookup(self, pool):
        rng = self.rng
        if self.inputs and rng.random() < 0.6:
            name = rng.choice(self.inputs).name
            return f"{name}[{', '.join(self._integer(pool) for _ in range(self.ranks[name]))}]"
        tensor, axis = rng.choice(self.inputs + self.outputs[:1]).name, self._integer(pool)
        sized = [f"{name}({tensor})" for name in ("rank", "len", "buffer_len")]
        along = [f"shape({tensor}, {axis})", f"stride({tensor}, {axis})", f"index({axis})"]
        counter = rng.choice(["position", self._integer(pool)])
        drawn = f"{rng.choice(draws.NAMES)}({self._integer(pool)}, {counter})"
        others = [f"index({rng.randint(-2, 1)})", "position", drawn]
        return rng.choice([rng.choice(sized), *along, *others])

    def _add_recurrence(self):
        rng, p = self.rng, f"p{len(self.bindings)}_"
        order = rng.choice([1, 1, 2, 2, 2, 3, 4])
        firsts = "".join(f"{p}[{i}] = {self._operand(self.pool)}, " for i in range(order))
        terms = [f"{p}[k]", *(f"{p}[k-{back}]" for back in range(1, order))]
        degrees = ["n", "n", "n + 1", "n - 1", "7", "n + 33", f"rank({self.outputs[0].name}) + 2"]
        term = f"{p}[{rng.choice(degrees)}]"

        def accepts(step):
            self.bindings.append((p, f"{firsts}{p}[k+1] = {step}"))
            forms = self._forms(term)
            self.bindings.pop()
            return forms

        steps = [*rng.choices(self.pool, k=2), "k", *terms]
        if rng.random() < 0.5:
            weights = ["k", "(k + 1)", "2", *(self._operand(self.pool) for _ in range(2))]
            sums = [f"{' * '.join(rng.choices(weights, k=rng.randint(1, 2)))} * {t}" for t in terms]
            steps.append(f"({rng.choice([' + ', ' - ']).join(sums)}) / {rng.choice(weights[1:])}")
        # In a `where` value, any other k hides the loop variable.
        hidden = "k" in [
            *(q.name for q in self.inputs + self.scalars + self.outputs),
            *dict(self.bindings),
        ]
        for _ in range(rng.choice([0, 0, 2, 5]) * (not hidden)):
            self._grow(steps, accepts)
        if accepts(steps[-1]):
            self.bindings.append((p, f"{firsts}{p}[k+1] = {steps[-1]}"))
            self.pool.append(term)

    def _condition(self):
        a, b = self._operand(self.pool), self._operand(self.pool)
        return self.rng.choice([f"{a} != 5", f"({a} < 6 || {b})", f"({a} == {a})", "n != 2"])
