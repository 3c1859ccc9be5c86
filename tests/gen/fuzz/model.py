"""Evaluates an op one element at a time, by the rules of docs/spec-language.md."""

import itertools
import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache

from . import builtins, draws
from .maths import ONCE_REAL
from .numbers import ALL, COMPLEX, SETS, SIZE, compute, convert, real
from .typed import (
    COUNT,
    DATA,
    ELEMENT,
    REDUCER,
    STEP,
    Rejected,
    Typed,
    constant,
    converted,
    derive,
    expect,
    held,
    holds,
    inexact,
    join,
    meet,
    operate,
    position,
    truth,
)

_NAMED = {"pi": Fraction("3.14159265358979323846264338327950288"), "inf": math.inf, "nan": math.nan}


@dataclass
class Point:
    call: object
    at: tuple  # in the frame
    known: dict = field(default_factory=dict)
    k: int = 0
    terms: tuple = ()  # newest first


@lru_cache(maxsize=1024)
def choices(definition):
    """Each choice of dtypes for the type variables."""
    ranges = [
        [dtype for dtype in ALL if any(dtype in SETS.get(name, [name]) for name in sets)]
        for sets in definition.variables.values()
    ]
    return [dict(zip(definition.variables, row, strict=True)) for row in itertools.product(*ranges)]


def _number(text):
    if "x" not in text:
        return Fraction(text)
    return Fraction(float.fromhex(text) if "p" in text else int(text, 16))


def types_of(variables):
    derived = {"R": real(variables["T"]), "C": compute(variables["T"])}
    return {dtype: dtype for dtype in ALL} | variables | derived


class Form:
    """A definition for one choice of dtypes. `layers` hold the ops that it may call."""

    def __init__(self, definition, variables, layers):
        self.definition, types = definition, types_of(variables)
        self.tensors = definition.outputs + definition.inputs
        self.dtypes = [types[p.type] for p in self.tensors + definition.scalars]
        self.conditions = []
        args = [self._argument(number) for number in range(len(self.dtypes))]
        outputs = len(definition.outputs)
        scope = _Scope(self, definition, types, args[:outputs], args[outputs:], layers)
        self.results = [
            converted(result if result.dtype else held(result, dtype), dtype)
            for result, dtype in zip(scope.results(), self.dtypes, strict=False)
        ]
        self.uses = frozenset().union(*(value.uses for value in self.results + self.conditions))
        self.reduces = REDUCER in self.uses
        self.per_row = self.reduces and not any(ELEMENT in value.uses for value in self.results)
        self.ranks, self.products = dict(self._noted("read")), self._noted("matmul")
        for (degree,) in self._noted("degree"):
            self.conditions.append(derive("bool", lambda n: 0 <= n <= 1_000_000, degree))
        expect(len(self.ranks) == len(self._noted("read")))
        expect(len(self.products) + self.reduces <= 1 and (self.reduces or COUNT not in self.uses))
        expect(not self.reduces or not all(p.whole for p in definition.inputs))
        expect(STEP not in self.uses)
        # No call could give a factor the rank of fewer subscripts.
        expect(all(self.ranks.get(n, 2) >= 2 for product in self.products for n in product[:2]))

    def _noted(self, what):
        return [use[1:] for use in self.uses if use[0] == what]

    def _argument(self, number):
        dtype = self.dtypes[number]
        if number >= len(self.tensors):
            return Typed(dtype, lambda point: point.call.scalars[number - len(self.tensors)])
        if number < len(self.definition.outputs) or self.tensors[number].whole:
            return Typed(dtype, None, tensor=number)
        get = lambda point: point.call.tensors[number].broadcast(point.at)  # noqa: E731
        return Typed(dtype, get, frozenset([ELEMENT, DATA]), tensor=number)


class _Scope:
    def __init__(self, form, definition, types, outputs, arguments, layers):
        self.form, self.definition, self.types, self.layers = form, definition, types, layers
        self.outputs, self.default = outputs, types["C"]
        parameters = definition.outputs + definition.inputs + definition.scalars
        self.names = {p.name: arg for p, arg in zip(parameters, outputs + arguments, strict=True)}
        self.bound = {target[1]: value for target, value in definition.bindings}
        self.recurrences = {t[1] for t, _ in definition.bindings if t[0] == "subscript"}
        self.made = {}
        self.loop = None  # within a step: the recurrence's name, its variable, its dtype

    def results(self):
        pending = list(self.definition.conditions)
        while pending:
            expr = pending.pop()
            if expr[:2] == ("operator", "&&"):
                pending += expr[2:]
                continue
            self.form.conditions.append(truth(self.value(expr), self.default))
            expect(not any(use == REDUCER or use[0] == "matmul" for use in self.value(expr).uses))
        result = self.definition.result
        return [self.value(expr) for expr in (result[2:] if result[0] == "tuple" else [result])]

    def value(self, expr, in_subscript=False):
        kind, text, *args = expr
        if kind == "number":
            return constant(_number(text))
        if kind == "name":
            return self._name(text, in_subscript)
        if kind == "operator":
            return operate(text, [self.value(arg, in_subscript) for arg in args], self.default)
        if kind == "call":
            return self._call(text, args, in_subscript)
        if text in self.recurrences:
            return self._term(text, args[0])
        subscripts = [position(self.value(arg, True)) for arg in args]
        return builtins.read(self.form, self._name(text, False), subscripts)

    def _name(self, name, in_subscript):
        if self.loop and name == self.loop[1]:
            k = Typed("i64", lambda point: point.k, frozenset([STEP]))
            return k if in_subscript else converted(k, self.default)
        if name in self.bound:
            expect(name not in self.recurrences)
            if (name, self.loop) not in self.made:
                self.made[name, self.loop] = _shared(self.value(self.bound[name]))
            return self.made[name, self.loop]
        if name in self.names:
            return self.names[name]
        if name == "count":
            return Typed("i64", lambda point: point.call.count, frozenset([COUNT]))
        if name == "position":
            return builtins.frame_position()
        expect(name in _NAMED)
        return constant(_NAMED[name])

    def _call(self, name, exprs, in_subscript):
        if name in ("lowest", "highest", "fits", "bitcast"):
            args = [self.value(expr, in_subscript) for expr in exprs[:-1]]
            return builtins.on_type(name, args, self.types[exprs[-1][1]], self.default)
        args = [self.value(expr, in_subscript) for expr in exprs]
        if name in self.types:
            return converted(
                truth(args[0], self.default) if self.types[name] == "bool" else args[0],
                self.types[name],
            )
        first = int(name == self.definition.name)
        end = -1 if name in (*builtins.ON_BITS, *ONCE_REAL, "erfinv", *draws.NAMES) else None
        for depth, layer in list(enumerate(self.layers))[first:end]:
            for callee in layer.get(name, []):
                if types := self._exact_match(callee, args):
                    return self._inline(callee, types, args, self.layers[depth:])
        return builtins.call(self.form, name, args, self.default)

    def _exact_match(self, callee, args):
        parameters = callee.inputs + callee.scalars
        expect(len(parameters) == len(args))
        own = [arg for p, arg in zip(parameters, args, strict=True) if p.type == "T"]
        if not own:
            return None
        dtype = meet(own, self.default)
        dtype = "i32" if dtype == "bool" and not all(arg.dtype for arg in own) else dtype
        return types_of({"T": dtype}) if {"T": dtype} in choices(callee) else None

    def _inline(self, callee, types, args, layers):
        expect(len(callee.outputs) == 1)
        passed = []
        for parameter, arg in zip(callee.inputs + callee.scalars, args, strict=True):
            dtype = types[parameter.type]
            expect(not arg.dtype or holds(dtype, arg.dtype) or inexact(dtype) > inexact(arg.dtype))
            expect(not parameter.whole or arg.tensor is not None)
            value = Typed(dtype, None) if parameter.whole else _shared(held(arg, dtype))
            passed.append(replace(value, tensor=arg.tensor))
        (result,) = _Scope(self.form, callee, types, self.outputs[:1], passed, layers).results()
        expect(not any(STEP in condition.uses for condition in self.form.conditions))
        dtype = types[callee.outputs[0].type]
        if result.dtype and inexact(result.dtype):
            if not inexact(dtype):
                return converted(result, dtype)
            if SIZE[real(compute(result.dtype))] > SIZE[real(compute(dtype))]:
                dtype = "c128" if dtype in COMPLEX else "f64"
        return held(result, dtype)

    def _term(self, name, subscript):
        lines = [(t[2], value) for t, value in self.definition.bindings if t[1] == name]
        firsts = sorted((at[1], value) for at, value in lines if at[0] == "number")
        ((variable, step),) = [(at[2][1], value) for at, value in lines if at[0] != "number"]
        back = 0
        if subscript[:2] == ("operator", "-") and subscript[-1] in [
            ("number", n) for n, _ in firsts
        ]:
            expect(len(subscript) == 4)
            subscript, back = subscript[2], int(subscript[3][1])
        elif subscript[0] == "number" and subscript[1] in dict(firsts):
            raise Rejected
        if self.loop and self.loop[:2] == (name, subscript[1]):
            return Typed(self.loop[2], lambda point: point.terms[back], frozenset([STEP]))
        degree = position(self.value(subscript, True))
        expect(not degree.uses & {DATA, STEP, COUNT})
        outer, self.loop = self.loop, None
        starts = [self.value(value) for _, value in firsts]
        dtype = meet(starts, self.default)
        dtype = "i32" if dtype == "bool" else dtype
        while not self.loop or self.loop[2] != dtype:
            self.loop = name, variable, dtype
            following = self.value(step)
            dtype = join(dtype, following.dtype or dtype)
        self.loop = outer
        return _recurrence(degree, back, held(following, dtype), [held(x, dtype) for x in starts])


def _recurrence(degree, back, step, firsts):
    def get(point):
        n, terms = degree.get(point), [first.get(point) for first in firsts]
        for k in range(len(terms) - 1, n):
            terms.append(step.get(replace(point, k=k, terms=terms[: -len(firsts) - 1 : -1])))
        return terms[n - back] if n >= back else convert(0, step.dtype)

    expect(not any(STEP in first.uses for first in firsts))
    uses = (step.uses - {STEP}).union(degree.uses, *(first.uses for first in firsts))
    return _shared(Typed(step.dtype, get, uses | {DATA, ("degree", degree)}))


def _shared(value):
    """The same value, worked out once at each point."""

    def get(point):
        if value not in point.known:
            point.known[value] = value.get(point)
        return point.known[value]

    return replace(value, get=get) if value.get and STEP not in value.uses else value
