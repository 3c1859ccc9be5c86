"""Evaluates an op with named indices, by the rules of docs/indices.md."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .. import draws
from ..builtins import REDUCERS
from ..model import choices, types_of
from ..numbers import COMPLEX, SIZE, compute
from ..syntax import by_name
from ..typed import DATA, ELEMENT, REDUCER, expect, holds, inexact, join, meet
from . import nodes, sequences
from .arrays import Value
from .nodes import FOLD, FRAME, Index, Node, constant, converted, held, position
from .scans import SCANS

# What the catalogue's ops mean. `rough` allows for the way in which it works them out.
CATALOGUE = by_name("""
op square(x) for number = x * x
op relu(x) for real = max(x, 0)
op clamp(x; lo, hi) for real = min(max(x, lo), hi)
op mod(a, b) for sint = r != 0 && (r < 0) != (b < 0) ? r + b : r where r = a % b
op sigmoid(x) for float = 0.5 + 0.5 * tanh(0.5 * x)
op softplus(x) for float = log1p(exp(x))
op silu(x) for float = x * sigmoid(x)
op mish(x) for float = x * tanh(softplus(x))
op gelu(x) for float = 0.5 * x * erfc(-sqrt(0.5) * x)
op swiglu(gate, up) for float = silu(gate) * up
op prelu(x, slope) for float = x > 0 ? x : slope * x
op elu(x; alpha) for float = x > 0 ? x : alpha * expm1(x)
op logaddexp(a, b) for float = log(exp(a) + exp(b))
op hermite_h(x; n: u32) for float = p[n] where p[0] = 1, p[1] = 2*x, p[k+1] = 2*x*p[k] - 2*k*p[k-1]
op lerp(a, b; t) for float = a + t * (b - a)
op mod(a, b) for float = a - b * floor(a / b)
op dot(a, b) for float|complex = sum(a * b)
op dot(a, b) for sint = T(sum(a * b))
op mean(x) for float = sum(x) / count
op norm2(x) for float = sqrt(sum(x * x))
op var(x; ddof) for float = rough(sum(square(x - rough(mean(x)))) / max(count - ddof, 0))
op rms_norm(x, w; eps) for float = x / rough(sqrt(sum(x * x) / count + eps)) * w
op layer_norm(x, w, b; eps) for float = rough((x - rough(mean(x))) / sqrt(var(x, 0) + eps) * w) + b
op logsumexp(x) for float = count == 0 ? -inf : rough(amax(x)) + log(sum(exp(x - amax(x))))
op softmax(x) for float = e / sum(e) where e = exp(x - amax(x))
op log_softmax(x) for float = rough(d) - log(sum(exp(d))) where d = x - amax(x)
""")


class Form:
    """A definition for one choice of dtypes. `ops` are the app's own."""

    def __init__(self, definition, variables, ops):
        self.definition, self.ops, types = definition, ops, types_of(variables)
        self.outputs = len(definition.outputs)
        self.named = definition.outputs[0].whole
        self.tensors = definition.outputs + definition.inputs
        self.dtypes = [types[p.type] for p in self.tensors + definition.scalars]
        self.conditions = []
        args = [self._argument(number) for number in range(len(self.dtypes))]
        scope = _Scope(self, definition, types, args[: self.outputs], args[self.outputs :], ())
        self.places = [
            [position(scope.value(each)) for each in p.subscripts] for p in definition.outputs
        ]
        self.results = [
            result if result.dtype else held(result, dtype)
            for result, dtype in zip(scope.results(), self.dtypes[: self.outputs], strict=True)
        ]
        self.loops = [in_order(nodes.needs(*at)[0]) for at in self.places]
        self.spanning = in_order({index for loop in self.loops for index in loop})
        tested = in_order(nodes.needs(*self.conditions)[0] - {FRAME})
        roots = [*self.results, *self.conditions, *(each for at in self.places for each in at)]
        roots += [bound for index in self.spanning + tested for bound in index.bounds]
        self.uses = nodes.needs(*roots)[1]
        self.reduces = REDUCER in self.uses
        self.per_row = self.reduces and not any(ELEMENT in each.uses for each in self.results)
        self.ranks = dict(self.noted("rank"))
        self.indices = in_order({*self.spanning, *tested, *(i for (i,) in self.noted("folded"))})
        alone = self.noted("alone")
        self.axes = {i: sorted(use[:2] for use in alone if use[2] is i) for i in self.indices}
        self.computed = [
            bool(definition.operator) or len({each.index for each in at} - {None}) < len(at)
            for at in self.places
        ]
        self._check(scope)

    def _check(self, scope):
        expect(len(self.ranks) == len(self.noted("rank")) and len(self.tensors) <= 16)
        expect(not self.named or not self.uses & {REDUCER, ELEMENT})
        expect(not self.reduces or not all(p.whole for p in self.definition.inputs))
        barred = {"": [], "+": ["bool"]}.get(self.definition.operator, COMPLEX)
        expect(not any(dtype in barred for dtype in self.dtypes[: self.outputs]))
        for result, loop in zip(self.results, self.loops, strict=True):
            expect(result.free <= {*loop, FRAME})
        for index in self.spanning:
            free, uses = nodes.needs(*index.bounds)
            expect(not free and DATA not in uses and len(scope.ranges.get(index.name, ())) < 2)
        sized = {each.index for at in self.places for each in at}
        expect(all(i.bounds or self.axes[i] or i in sized for i in self.indices))

    def noted(self, what):
        return [use[1:] for use in self.uses if use[0] == what]

    def _argument(self, number):
        dtype = self.dtypes[number]
        if number >= len(self.tensors):
            return Node(dtype, lambda at: Value(at.call.scalars[number - len(self.tensors)]))
        if number < self.outputs or (self.tensors[number].whole and not self.named):
            return Node(dtype, None, tensor=number)

        def get(place):
            tensor = place.call.tensors[number]
            at = [0] * len(tensor.shape) if self.named else place.bound[FRAME].arrays
            return Value(tensor.broadcast(at))

        if self.named:
            return Node(dtype, get, uses=frozenset([DATA, ("single", number)]), tensor=number)
        return Node(dtype, get, frozenset([FRAME]), frozenset([ELEMENT, DATA]), tensor=number)


def in_order(indices):
    """Those and the indices that their ranges depend on, each after the ones that it needs."""
    ordered = {}
    for index in sorted(indices, key=lambda index: (index.name, index.serial)):
        ordered |= dict.fromkeys([*in_order(nodes.needs(*index.bounds)[0] - {FRAME}), index])
    return list(ordered)


def _mentions(expr, name):
    kind, text, *args = expr
    return text == name or (kind != "index" and any(_mentions(arg, name) for arg in args))


def _reached(start, links):
    found = {start}
    for _ in links:
        found |= {to for since, to in links if since in found}
    return found


@dataclass(eq=False)
class _Loop:
    """What a step is written in."""

    variable: str
    index: Index
    along: Index | None  # the op's index that is its variable
    dtypes: dict  # of each recurrence


class _Scope:
    """`over` holds the indices that a bare reducer folds, or none for the call's axes."""

    def __init__(self, form, definition, types, outputs, arguments, over):
        self.form, self.definition, self.types, self.outputs = form, definition, types, outputs
        self.default, self.over = types["C"], over
        parameters = definition.outputs + definition.inputs + definition.scalars
        self.names = {p.name: arg for p, arg in zip(parameters, outputs + arguments, strict=True)}
        self.bound, self.made = dict(definition.constants), {}
        self.firsts, self.steps = {}, {}  # lists; a loop variable, a step, and maybe a condition
        for target, value in definition.bindings:
            self._bind(target, *(value[2:] if value[0] == "until" else [value]))
        self.ranges = {name: bounds for _, name, *bounds in definition.indices if bounds}
        self.loop = None

    def _bind(self, target, value, *until):
        kind, name, *parts = target
        if kind == "tuple":
            for number, each in enumerate(parts):
                self._bind(each, ("output", number, value), *until)
        elif kind == "name":
            self.bound[name] = value
        elif parts[0][0] == "number":
            self.firsts.setdefault(name, []).append(value)
        else:
            self.steps[name] = parts[0][2][1], value, *until

    def _once(self, expr, make):
        """What `make` gives for a `where` value. One that a step's loop changes belongs to it."""
        outer = self.loop
        if outer and outer.along:
            changes = {(name, outer.variable) for name in outer.dtypes} & self._words(expr)
        else:
            changes = outer and outer.variable in self._words(expr)
        self.loop = outer if changes else None
        key = id(expr), self.over, self.loop
        if key not in self.made:
            self.made[key] = None
            self.made[key] = make(expr)
        self.loop = outer
        expect(self.made[key])
        return self.made[key]

    def results(self):
        for expr in self.definition.conditions:
            self.form.conditions.append(nodes.truth(self.value(expr), self.default))
            expect(not self.form.conditions[-1].uses & {FOLD, REDUCER})
        return self.values(self.definition.result)

    def values(self, expr):
        kind, text, *args = expr
        if kind == "tuple":
            return [self.value(arg) for arg in args]
        if kind == "call":
            return self._call(text, args)
        if kind != "fold":
            return [self.value(expr)]
        outer, self.over = self.over, tuple(self._name(index[1]).index for index in args[1:])
        expect(None not in self.over and len(set(self.over)) == len(self.over))
        results, self.over = self.values(args[0]), outer
        expect(not self.loop or not any(self.loop.index in each.free for each in results))
        return results

    def value(self, expr, in_subscript=False):
        kind, text, *args = expr
        if kind == "number":
            return constant(int(text) if text.isdigit() else float(text))
        if kind == "name":
            return self._name(text, in_subscript)
        if kind == "operator":
            return nodes.operate(text, [self.value(a, in_subscript) for a in args], self.default)
        if kind == "output":
            return self._once(args[0], self.values)[text]
        if kind != "subscript":
            results = self._call(text, args, in_subscript) if kind == "call" else self.values(expr)
            expect(len(results) == 1)
            return results[0]
        if text in self.steps:
            return self._term(text, args[0])
        target = self._name(text)
        expect(target.tensor is not None and target.tensor >= self.form.outputs)
        return nodes.read(target, [position(self.value(arg, True)) for arg in args])

    def _name(self, name, in_subscript=False):
        if self.loop and name == self.loop.variable and not self.loop.along:
            k = replace(nodes.variable(self.loop.index), index=None)
            return k if in_subscript else converted(k, self.default)
        if name in self.names:
            return self.names[name]
        if name in self.bound:
            return self._once(self.bound[name], self.value)
        if name == "position":
            return sequences.frame_position()
        if name in ("count", "inf"):
            one = held(constant(1), "i64")
            return constant(math.inf) if name == "inf" else nodes.fold("sum", one, self.over, "i64")
        if name not in self.made:
            self.made[name], outer, self.loop = None, self.loop, None
            self.made[name], self.loop = self._new(name), outer
        expect(self.made[name])
        return self.made[name]

    def _declared(self, name):
        """Whether it is an index."""
        declared = [self.definition.indices, *(p.subscripts for p in self.definition.outputs)]
        return any(_mentions(expr, name) for exprs in declared for expr in exprs)

    def _new(self, name):
        expect(self._declared(name))
        bounds = [position(self.value(bound, True)) for bound in self.ranges.get(name, ())]
        return nodes.variable(Index(name, (*[position(constant(0))][: len(bounds) % 2], *bounds)))

    def _call(self, name, exprs, in_subscript=False):
        if name == "steps":
            return [self._term(*exprs[0][1:], counted=True)]
        args = [self.value(expr, in_subscript) for expr in exprs]
        if name in self.types:
            dtype = self.types[name]
            return [
                converted(nodes.truth(*args, self.default) if dtype == "bool" else args[0], dtype)
            ]
        for callee in self.form.ops.get(name) or CATALOGUE.get(name, []):
            pairs = list(zip(callee.inputs + callee.scalars, args, strict=True))
            own = [arg for p, arg in pairs if p.type == "T"]
            expect(own)
            if (choice := {"T": meet(own, self.default)}) in choices(callee):
                return self._inline(callee, types_of(choice), pairs)
        return [self._built_in(name, args)]

    def _built_in(self, name, args):
        if name in REDUCERS:
            return nodes.fold(name, *args, self.over, self.default)
        if name in SCANS:
            return sequences.scan(name, args, self.over, self.default)
        if name in draws.NAMES:
            return sequences.draw(name, *args, self.default)
        if name == "rough":
            return nodes.rough(*args)
        if name == "matmul":
            return nodes.matmul(*args)
        if name == "detach":
            expect(not self.loop or self.loop.index not in args[0].free)
            return nodes.detached(*args)
        if name not in ("index", "shape", "len"):
            return nodes.primitive(name, args, self.default)
        number, axis = args[0].tensor, (*args[-1].constants, None)[0]

        def get(place):
            items = place.bound[FRAME].arrays if name == "index" else place.call.shapes[number]
            if name == "len":
                return Value(np.asarray(math.prod(items)))
            there = -len(items) <= axis < len(items)
            return Value(np.asarray(items[axis] if there else int(name == "shape")))

        if name == "index":
            return Node("i64", get, frozenset([FRAME]), frozenset([ELEMENT, DATA, ("axis", axis)]))
        expect(number is not None)
        return Node("i64", get, uses=frozenset([("measured", number)]))

    def _inline(self, callee, types, pairs):
        expect(not callee.outputs[0].whole)
        passed = []
        for parameter, arg in pairs:
            dtype = types[parameter.type]
            expect(not arg.dtype or holds(dtype, arg.dtype) or inexact(dtype) > inexact(arg.dtype))
            expect(not parameter.whole or (arg.tensor is not None and arg.dtype == dtype))
            passed.append(replace(arg, compute=None) if parameter.whole else held(arg, dtype))
        outputs = self.outputs[:1] * len(callee.outputs)
        results = _Scope(self.form, callee, types, outputs, passed, self.over).results()
        dtypes = [types[p.type] for p in callee.outputs]
        for result, dtype in zip(results, dtypes, strict=True):
            if result.dtype and inexact(result.dtype):  # the model of 0.1.0 covers narrowing
                expect(inexact(dtype) and SIZE[compute(result.dtype)] <= SIZE[compute(dtype)])
        return list(map(held, results, dtypes))

    def _words(self, expr):
        """The names in an expression and in the values that it names, and its terms at a name."""
        kind, text, *args = expr
        found = set().union(*(self._words(arg) for arg in args if arg[0] != "index"))
        if kind == "name" and text in self.bound:
            return {text} | self._words(self.bound[text])
        if kind == "subscript" and text in self.steps:
            found |= {(text, word) for word in found}
        return found | {text} if kind == "name" else found

    def _coupled(self, name):
        """Those that step with it: all that an `until` stops, or else those in a cycle with it."""
        k = self.steps[name][0]
        alike = {each: exprs for each, (own, *exprs) in self.steps.items() if own == k}
        words = {each: set().union(*map(self._words, exprs)) for each, exprs in alike.items()}
        links = {(each, other) for each in alike for other in alike if (other, k) in words[each]}
        backwards = {(other, each) for each, other in links}
        family = _reached(name, links | backwards)
        if any(alike[each][1:] for each in family) or not self._declared(k):
            return sorted(family)
        return sorted(_reached(name, links) & _reached(name, backwards))

    def _recurrences(self, name):
        names, variable = self._coupled(name), self.steps[name][0]
        key = *names, self.over
        if key in self.made:
            expect(self.made[key])
            return self.made[key]
        self.made[key], outer, self.loop = None, self.loop, None
        along = self._name(variable).index if self._declared(variable) else None
        starts = {each: [self.value(first) for first in self.firsts[each]] for each in names}
        dtypes = {each: meet(starts[each], self.default).replace("bool", "i32") for each in names}
        index = Index(name)
        while not self.loop or self.loop.dtypes != dtypes:
            self.loop = _Loop(variable, index, along, dtypes)
            steps = {each: self.value(self.steps[each][1]) for each in names}
            dtypes = {each: join(d, steps[each].dtype or d) for each, d in dtypes.items()}
        until = [(each, self.value(expr)) for each in names for expr in self.steps[each][2:]]
        self.loop = outer
        self.made[key] = sequences.Recurrences(
            index,
            along,
            {each: [held(first, dtypes[each]) for first in starts[each]] for each in names},
            {each: held(steps[each], dtypes[each]) for each in names},
            [(each, nodes.truth(condition, self.default)) for each, condition in until],
        )
        return self.made[key]

    def _term(self, name, subscript, counted=False):
        """If `counted`, the number of steps that lead to it."""
        if self.loop and name in self.loop.dtypes:
            k, offset = subscript[2:] if subscript[1] in "+-" else (subscript, ("number", "0"))
            expect(k == ("name", self.loop.variable) and offset[0] == "number" and not counted)
            back = int(offset[1]) * (-1 if subscript[1] == "+" else 1)
            return sequences.term(self.loop.index, self.loop.dtypes[name], name, back)
        degree = position(self.value(subscript, True))
        expect(not self.loop or self.loop.index not in degree.free)
        return self._recurrences(name).at(name, degree, counted)
