"""Resolves the names of a definition, and reports the errors that no choice of types affects."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from gen import dtypes
from gen.errors import Place
from gen.front import constants, lexer, signature
from gen.front.bindings import Recurrence
from gen.front.builtins import BUILTINS, NOT_FROM_CATALOGUE, REDUCERS
from gen.front.emitter import OUTSIDE, Context
from gen.front.program import Act, Program, Spec
from gen.front.report import Mistake, Report, counted, quoted
from gen.front.syntax import CONSTANT, Choices, Declared, Definition, Expr, Is
from gen.front.terms import Terms
from gen.tasks import Task, finish

Layers = Sequence[Mapping[str, Spec]]  # where calls look for ops, in order; the catalogue is last


_ACTS = {Is.OPERATOR: Act.OPERATOR, Is.TUPLE: Act.TUPLE, Is.PICK: Act.PICK}
_MEANT = {"max": "amax(... for {})", "min": "amin(... for {})", "count": "sum(i64(1) for {})"}
_SPELLINGS = {"true": "1", "false": "0", "I": "complex(0, 1)"}  # of other languages' constants


def resolve(definition: Definition, choices: Choices, layers: Layers, report: Report) -> Program:
    return _Resolver(Program(definition, choices), layers, report).run()


def _conjuncts(conditions: Sequence[Expr]) -> Iterator[Expr]:
    pending = list(reversed(conditions))
    while pending:
        expr = pending.pop()
        if expr.kind is Is.OPERATOR and expr.text == "&&":
            pending += reversed(expr.args)
        else:
            yield expr


class _Resolver(Terms):
    def __init__(self, program: Program, layers: Layers, report: Report) -> None:
        super().__init__(program, layers[0], report)
        self._layers = layers
        self._local_types = (*program.choices, *signature.DERIVED)
        self._ranges: dict[str, int | None] = {}  # None while it is being resolved
        self._unused: list[str] = []  # of the `where` names

    def run(self) -> Program:
        program, text = self._program, self._definition.source.text
        for output in self._definition.outputs:
            if output.subscripts is not None:
                program.places.append(list(map(self._outside_loops, output.subscripts)))
        program.result = self._outside_loops(self._definition.result)
        for expr in _conjuncts(self._definition.conditions):
            written = lexer.on_one_line(text[expr.start : expr.end])
            program.conditions.append((self._outside_loops(expr), expr.start, written))
        if self._definition.clauses:
            self._resolve_ranges(lambda declared: (Act.INDEX, declared.name, 0) in self._refs)
            program.body = len(program.code)
            for target, term, _ in self._definition.clauses:
                self._clause(target, term)
        used = {expr for expr, _ in self._bound}
        self._unused = [name for name, bound in self._bindings.items() if bound not in used]
        for name, bound in self._bindings.items():  # unused ones may have errors too
            if isinstance(bound, Expr):
                finish(self._binding(name, bound.at, bound))
            elif not bound.faulty:
                finish(self._member(bound, bound.at))
        program.ranges = self._resolve_ranges(lambda _: True)
        self._warn()
        return program

    def _resolve_ranges(self, takes: Callable[[Declared], bool]) -> list[int]:
        declared = filter(takes, self._definition.indices)
        return [finish(self._range(each.name, each.at)) for each in declared]

    def _clause(self, target: Expr, term: Expr) -> None:
        program, name = self._program, quoted(target.text)
        inputs = [each.name for each in (*self._definition.inputs, *self._definition.scalars)]
        if target.text not in inputs:
            advice = self._report.near_miss(target.text.removeprefix("d_"), inputs)
            self._fail(
                target.at,
                f"a 'grad' clause names an input or a scalar, and {name} is neither{advice}",
            )
            return
        ref = self._outside_loops(target)
        if any(ref == other for other, _ in program.clauses):
            self._fail(target.at, f"{name} already has a 'grad' clause")
        program.clauses.append((ref, self._outside_loops(term)))
        program.ruled.add(inputs.index(target.text))

    def _warn(self) -> None:
        """Of outputs and indices that are sound, but seldom what was meant."""
        definition, code = self._definition, self._program.code
        warnings = {}
        for output, refs in zip(definition.outputs, self._program.places, strict=False):
            for written, ref in zip(output.subscripts or (), refs, strict=True):
                if written.kind is Is.NAME and code[ref].name.startswith(CONSTANT):
                    warnings[written.at] = (
                        f"{quoted(written.text)} is a place here, not a size; for that many "
                        f"elements write an index, with 'where i in range({written.text})'"
                    )
        for name in self._indices.keys() - {declared.name for declared in definition.indices}:
            first = self._refs.get((Act.INDEX, name, 0))
            if first is not None and (near := self._unused_twin(name)):
                warnings[code[first].at] = f"{quoted(name)} is a new index{near}"
        for at, message in warnings.items():
            self._report.warnings.setdefault(Place(definition.source, at), message)

    def _unused_twin(self, name: str) -> str:
        return self._report.near_miss(name, self._unused) if len(name) > 2 else ""

    def _outside_loops(self, expr: Expr) -> int:
        ref = finish(self._expr(expr, OUTSIDE))
        if names := self._program.code[ref].loop_names:
            culprit = self._program.code[self._program.in_loop[min(names)][0]]
            what = "the loop variable" if culprit.act is Act.STEP else "a running term of"
            at = culprit.at if expr.start <= culprit.at < expr.end else expr.start
            return self._fail(at, f"{what} {quoted(culprit.name)} has a value only within a step")
        return ref

    def _expr(self, expr: Expr, context: Context) -> Task[int]:
        if expr.kind is Is.NUMBER:
            try:
                return self._emit(Act.CONSTANT, expr, value=constants.parse(expr.text))
            except Mistake as mistake:
                return self._fail(expr.at, str(mistake))
        if expr.kind is Is.NAME:
            return (yield from self._name(expr, context))
        if expr.kind is Is.CALL:
            return (yield from self._call(expr, context))
        if expr.kind is Is.SUBSCRIPT:
            return (yield from self._subscript(expr, context))
        if expr.kind is Is.FOLD:
            return (yield from self._fold(expr, context))
        args = yield from self._each(expr.args, context)
        return self._emit(_ACTS[expr.kind], expr, args)

    def _fold(self, expr: Expr, context: Context) -> Task[int]:
        call, *names = expr.args
        if call.text in _MEANT and len(call.args) == 1 and not self._find_op(call.text):
            meant = _MEANT[call.text].format(names[0].text)
            return self._fail(expr.at, f"'{call.text}' is no reducer; write {meant}")
        refs = [(yield self._expr(call, context))]
        for name in names:
            refs.append((yield self._range(name.text, name.at)))
        if len(set(refs)) < len(refs) and len({name.text for name in names}) < len(names):
            return self._fail(names[-1].at, "this 'for' names an index twice")
        return self._emit(Act.FOLD, expr, refs)

    def _range(self, name: str, at: int) -> Task[int]:
        index = Expr(Is.NAME, name, (), at, at, at + len(name))
        if name not in self._indices:
            return self._emit(Act.FAILED, index)
        if name not in self._ranges:
            self._ranges[name] = None
            found = []
            for written in self._indices[name]:
                found.append((yield from self._bounds(written, index)))
                if found[-1] != found[0]:
                    self._fail(
                        written.at,
                        f"{quoted(name)} already has a range in this op, and one name is one "
                        "index; give this one another name",
                    )
            refs = [self._emit(Act.INDEX, index), *(found[0] if found else ())]
            at = self._indices[name][0].at if found else at
            self._ranges[name] = self._emit(Act.RANGE, replace(index, at=at), refs)
        ref = self._ranges[name]
        if ref is None:
            return self._fail(at, f"the range of {quoted(name)} is defined in terms of itself")
        return ref

    def _bounds(self, written: Expr, index: Expr) -> Task[list[int]]:
        zero = Expr(Is.NUMBER, "0", (), written.at, written.start, written.end)
        refs = yield from self._each((zero, *written.args)[-2:], Context(in_subscript=True))
        if any(self._program.code[ref].loop_names for ref in refs):
            message = f"the range of {quoted(index.text)} cannot depend on a recurrence's step"
            return [self._fail(written.at, message)]
        return refs

    def _each(self, exprs: Sequence[Expr], context: Context) -> Task[list[int]]:
        refs = []
        for expr in exprs:
            refs.append((yield self._expr(expr, context)))
        return refs

    def _name(self, expr: Expr, context: Context) -> Task[int]:
        name = expr.text
        if self._is_loop_variable(name, context):
            return self._emit(Act.STEP, expr, number=int(context.in_subscript), loop_name=name)
        if bound := self._bindings.get(name):
            if isinstance(bound, Recurrence):
                return self._fail(expr.at, f"{quoted(name)} is a recurrence; read a term, as [n]")
            group = context.group if self._coupling.read_by(name) & context.group else 0
            return (yield from self._binding(name, expr.at, bound, Context(group=group)))
        if name in self._indices:
            return self._emit(Act.INDEX, expr)
        if name in self._parameters:
            act, number = self._parameters[name]
            return self._emit(act, expr, number=number)
        if (output := self._seed(name)) is not None:
            if self._program.body is None:
                return self._fail(expr.at, f"{quoted(name)} has a value only in a 'grad' clause")
            return self._emit(Act.SEED, expr, number=output)
        if name in constants.NAMED:
            return self._emit(Act.CONSTANT, expr, value=constants.NAMED[name])
        if name == "count":
            return self._emit(Act.COUNT, expr)
        if (key := CONSTANT + name) in self._layers[0]:
            self._program.callees[key] = self._layers[0][key]
            return self._emit(Act.CALL, Expr(Is.CALL, key, (), expr.at, expr.start, expr.end))
        if name == "position":
            return self._emit(Act.POSITION, expr)
        return self._fail(expr.at, self._unknown_name(name, context))

    def _seed(self, name: str) -> int | None:
        """The output whose gradient has that name, in an op with `grad` clauses."""
        names = [f"d_{each.name}" for each in self._definition.outputs]
        return names.index(name) if self._definition.clauses and name in names else None

    def _unknown_name(self, name: str, context: Context) -> str:
        if self._is_type(name):
            return f"'{name}' is a type, not a value; {name}(x) converts x"
        if name in BUILTINS or self._find_op(name):
            return f"unknown name {quoted(name)}; to call that function, give it arguments"
        if name in _SPELLINGS:
            return f"unknown name '{name}'; write {_SPELLINGS[name]}"
        named = (key[len(CONSTANT) :] for key in self._layers[0] if key.startswith(CONSTANT))
        known = chain(self._parameters, self._bindings, self._indices, named)
        has_indices = bool(self._indices) or self._definition.names_axes
        if not (has_indices and len(name) == 1):
            known = chain(known, constants.NAMED, ["count", "position"])
        advice = self._report.near_miss(name, known)
        if not advice and has_indices and (context.in_subscript or len(name) == 1):
            advice = (
                f"; if it is an index, fold it, as in sum(... for {name}), or name it in an "
                "output's brackets"
            )
            if any(
                e.kind is not Is.NAME or e.text in self._bindings
                for o in self._definition.outputs
                for e in o.subscripts or ()
            ):
                advice += f", or, if only a computed place has it, in 'where {name} in range(n)'"
        return f"unknown name {quoted(name)}{advice}"

    def _call(self, expr: Expr, context: Context) -> Task[int]:
        name, arity, type_argument = expr.text, len(expr.args), -1
        spec = None if name in self._local_types else self._find_op(name)
        if spec and spec.definitions and spec.definitions[0].names_axes:
            return self._fail(
                expr.at,
                f"{quoted(name)} names its outputs' axes, so other ops cannot call it; put the "
                "shared maths in an op that takes its indices as arguments",
            )
        if spec:
            act = Act.CALL
            if spec.definitions and not spec.definitions[0].derives:  # then its types decide
                arity = len(spec.definitions[0].arguments)
        elif self._is_type(name):
            act, arity = Act.CONVERT, 1
        elif name in BUILTINS:
            act, arity = Act.BUILTIN, BUILTINS[name].arity
            type_argument = BUILTINS[name].type_argument
        elif name == "steps":
            return (yield from self._steps(expr, context))
        else:
            act = Act.FAILED
            self._fail(expr.at, self._unknown_function(name))
        if arity != len(expr.args):
            message = f"{quoted(name)} takes {counted(arity, 'argument')}, not {len(expr.args)}"
            if name in REDUCERS and arity == 1 and expr.args:
                message += "; the axes are given when the op is called"
            return self._fail(expr.at, message)
        if spec:
            self._program.callees[name] = spec
        args = []
        for number, arg in enumerate(expr.args):
            if number == type_argument:
                args.append(self._type(arg))
            elif not (act is Act.FAILED and self._is_type(arg.text)):
                args.append((yield self._expr(arg, context)))
        return self._emit(act, expr, args)

    def _find_op(self, name: str) -> Spec | None:
        end = -1 if name in NOT_FROM_CATALOGUE else None
        layers = self._layers[name == self._definition.name : end]
        return next((layer[name] for layer in layers if name in layer), None)

    def _unknown_function(self, name: str) -> str:
        if name == self._definition.name:
            return f"{quoted(name)} calls itself; ops are inlined, so write a loop as a recurrence"
        if name == "grad":
            return "a gradient is an op of its own, as in 'op g = grad(f)'"
        if name == "range":
            return "'range' follows an index, as in sum(x[j] for j in range(n))"
        if name in ("count", "position", *constants.NAMED) or CONSTANT + name in self._layers[0]:
            return f"'{name}' is a value, not a function; drop the brackets"
        if name in dtypes.SETS:
            return signature.unknown_type(name, (), self._report)
        if name.endswith("f") and name[:-1] in BUILTINS:
            return f"unknown function '{name}'; '{name[:-1]}' takes every float"
        known = chain(BUILTINS, ["steps"], dtypes.BY_NAME, *reversed(self._layers))
        others = (other for other in known if other != self._definition.name and " " not in other)
        return f"unknown function {quoted(name)}{self._report.near_miss(name, others)}"

    def _is_type(self, name: str) -> bool:
        return name in self._local_types or name in dtypes.BY_NAME

    def _type(self, expr: Expr) -> int:
        if expr.kind is not Is.NAME:
            return self._fail(expr.start, "expected a type, such as T or i32")
        if self._is_type(expr.text):
            return self._emit(Act.TYPE, expr)
        return self._fail(
            expr.at, signature.unknown_type(expr.text, self._local_types, self._report)
        )

    def _subscript(self, expr: Expr, context: Context) -> Task[int]:
        inside = context._replace(in_subscript=True)
        bound = self._bindings.get(expr.text)
        if isinstance(bound, Recurrence):
            return (yield from self._term(bound, expr, inside))
        tensor = yield from self._name(expr, context)
        act = self._program.code[tensor].act
        if (bound and act is Act.READ) or act is Act.SEED:
            return self._fail(expr.at, f"{quoted(expr.text)} is a value; use it with no subscripts")
        subscripts = yield from self._each(expr.args, inside)
        return self._emit(Act.READ, expr, [tensor, *subscripts])
