"""Runs programs for one choice of types, which builds their nodes and inlines their calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from gen.dtypes import I64, DType, Kind
from gen.errors import Place
from gen.front import builtins, clauses, folding, lexer, operators, overloads, pulling
from gen.front.counting import Counts
from gen.front.program import Act, Instruction, Program, Spec
from gen.front.promotion import is_inexact, join
from gen.front.recurrences import Recurrences
from gen.front.report import Mistake, NotAnInteger, counted, quoted
from gen.front.syntax import CONSTANT, Parameter
from gen.front.values import Builder, Const, Item, Operand, Value, Whole, operand
from gen.grad.marks import Values
from gen.graph import IN_STEP, Varies
from gen.ir import Do, Node


class Failure(NamedTuple):
    place: Place
    message: str
    op: str = ""  # whose text holds the place
    call: Place | None = None  # in the outermost op, if the place is in one that it calls
    is_a_warning: bool = False


@dataclass(slots=True)
class Frame:
    program: Program
    types: dict[str, DType]
    arguments: Sequence[Value | Whole]
    outputs: Sequence[Whole]
    call: Place | None = None
    items: list[Item | None] = field(default_factory=list)  # None after an error
    recurrences: Recurrences = field(init=False)
    given_floats: dict[int, Instruction] = field(default_factory=dict)  # by the failure's number


class Inliner:
    def __init__(self, builder: Builder, failures: list[Failure], again: bool = False) -> None:
        """`again` says that what the clauses give will be derived too."""
        self._again = again
        self.requirements: dict[Node, str] = {}
        self.node_counts: list[int] = []  # after each instruction of the outermost op
        self._builder = builder
        self._failures = failures
        self._calls: dict[tuple[object, ...], Item | None] = {}

    def run(self, frame: Frame) -> list[Value] | None:
        """The op's results, or None after an error."""
        program = frame.program
        callers_default, self._builder.default = self._builder.default, frame.types["C"]
        if self._builder.derives:
            frame.arguments = [
                clauses.detached(self._builder, each) if n in program.ruled else each
                for n, each in enumerate(frame.arguments)
            ]
        self._execute(frame, program.body)
        if program.in_loop and program.body is None:
            self._advise(frame)
        for ref, at, text in program.conditions:
            try:
                self._require(frame.items[ref], text)
            except Mistake as mistake:
                self._fail(frame, at, mistake)
        try:
            results = self._results(frame)
            return self._ruled(frame, results) if results and program.clauses else results
        except Mistake as mistake:
            self._fail(frame, program.definition.result.start, mistake)
            return None
        finally:
            self._builder.default = callers_default

    def places(self, frame: Frame) -> list[tuple[Node, ...]] | None:
        """The subscripts of the outputs of an op that has run, or None after an error."""
        places = []
        for refs, output in zip(
            frame.program.places, frame.program.definition.outputs, strict=False
        ):
            nodes = []
            for ref, written in zip(refs, output.subscripts or (), strict=True):
                if (item := frame.items[ref]) is None:
                    return None
                try:
                    nodes.append(self._builder.position(item, "a subscript"))
                except Mistake as mistake:
                    self._fail(frame, written.start, mistake)
                    return None
            places.append(tuple(nodes))
        return places

    def _ruled(self, frame: Frame, results: list[Value]) -> list[Value] | None:
        """Only an op's own form, and a gradient, run its clauses. They add no requirements."""
        builder, program, pairs = self._builder, frame.program, []
        if frame.call and not builder.derives:
            return results
        kept = self.requirements, self._calls, builder.derives, self._again
        self.requirements, self._calls, builder.derives, self._again = {}, {}, self._again, False
        self._execute(frame)
        self.requirements, self._calls, builder.derives, self._again = kept
        if program.in_loop:
            self._advise(frame)
        for (input, term), written in zip(
            program.clauses, program.definition.clauses, strict=False
        ):
            target, value = frame.items[input], frame.items[term]
            if target is None or value is None:
                return None
            try:
                pairs += clauses.pair(builder, target, value, written.target, results)
            except Mistake as mistake:
                self._fail(frame, written.target.at, mistake)
                return None
        if not builder.derives:
            return results
        return clauses.ruled(builder, results, frame.arguments, pairs, program.definition)

    def _execute(self, frame: Frame, end: int | None = None) -> None:
        """Goes on from where it has got to."""

        def redo(ref: int) -> None:
            frame.items[ref] = self._evaluate(frame, frame.program.code[ref])

        if not frame.items and (frame.program.in_loop or frame.program.systems):
            frame.recurrences = Recurrences(self._builder, frame.program, frame.items, redo)
        for instruction in frame.program.code[len(frame.items) : end]:
            frame.items.append(self._evaluate(frame, instruction))
            if not frame.call:
                self.node_counts.append(len(self._builder.nodes))

    def _advise(self, frame: Frame) -> None:
        """Of floats that come from a loop variable. A called op has had its own warnings."""
        counts = Counts(frame.program, frame.items, frame.types["C"])
        for number, instruction in frame.given_floats.items():
            if advice := counts.advice(instruction):
                failure = self._failures[number]
                problem = failure.message.partition("; ")[0]
                self._failures[number] = failure._replace(message=f"{problem}; {advice}")
        if not frame.call:
            definition = frame.program.definition
            for at, message in counts.warnings([output.dtype for output in frame.outputs]):
                place = Place(definition.source, at)
                self._failures.append(Failure(place, message, is_a_warning=True))

    def _fail(self, frame: Frame, at: int, mistake: Mistake) -> None:
        definition = frame.program.definition
        place = Place(definition.source, at)
        self._failures.append(Failure(place, str(mistake), definition.name, frame.call))

    def _evaluate(self, frame: Frame, instruction: Instruction) -> Item | None:
        args = [item for ref in instruction.args if (item := frame.items[ref]) is not None]
        if len(args) < len(instruction.args):
            return None
        builder, act, name = self._builder, instruction.act, instruction.name
        try:
            if act is Act.OPERATOR:
                return operators.apply(builder, name, [operand(arg) for arg in args])
            if act is Act.CALL:
                return self._call(frame, instruction, args)
            if act is Act.BUILTIN:
                return builtins.BUILTINS[name].make(builder, name, args)
            if act is Act.CONVERT:
                return builder.converted(operand(args[0]), frame.types[name])
            if act is Act.READ:
                return builtins.read(builder, args[0], args[1:])
            if act is Act.TERM:
                return frame.recurrences.term(instruction)
            if act is Act.NEXT:
                return frame.recurrences.next(instruction)
            if act in (Act.RECURRENCE, Act.RUNNING):
                return self._term(frame, instruction, False)
            if act is Act.STEPS:
                return self._term(frame, frame.program.code[instruction.args[0]], True)
            if act is Act.RANGE:
                return folding.span(builder, args[0], args[1:])
            if act is Act.FOLD:
                return folding.bind(builder, name, args[0], args[1:])
            if act is Act.PICK:
                return _picked(args[0], *map(int, name.split()))
            return args if act is Act.TUPLE else self._leaf(frame, instruction)
        except Mistake as mistake:
            if isinstance(mistake, NotAnInteger):
                frame.given_floats[len(self._failures)] = instruction
            self._fail(frame, instruction.at, mistake)
            return None

    def _leaf(self, frame: Frame, instruction: Instruction) -> Item | None:
        builder, act = self._builder, instruction.act
        if act is Act.ARGUMENT:
            return frame.arguments[instruction.number]
        if act is Act.CONSTANT:
            return Const(instruction.value)
        if act is Act.OUTPUT:
            return frame.outputs[0 if frame.call else instruction.number]
        if act is Act.SEED:
            output = frame.program.definition.outputs[instruction.number]
            return clauses.seed(builder, instruction.number, frame.types[output.type.text])
        if act is Act.TYPE:
            return frame.types[instruction.name]
        if act is Act.INDEX:
            return folding.new_index(builder, instruction.name)
        if act is Act.COUNT:
            return Value(builder.node(Do.COUNT, I64), I64)
        if act is Act.POSITION:
            return Value(builder.node(Do.INDEX, I64), I64)
        if act is Act.STEP:
            dtype = I64 if instruction.number else builder.default
            return Value(builder.cast(builder.node(Do.STEP, I64), dtype), dtype)
        return None

    def _call(self, frame: Frame, instruction: Instruction, args: list[Item]) -> Item | None:
        builder, spec = self._builder, frame.program.callees[instruction.name]
        if spec.faulty:
            return None
        if spec.name.startswith(CONSTANT):
            return self._constant(frame, instruction, spec.programs[0])
        if spec.base:
            return self._gradient(frame, instruction, spec, [*map(operand, args)])
        passed = [arg if isinstance(arg, Whole) else operand(arg) for arg in args]
        given = tuple([arg.dtype if isinstance(arg, (Value, Whole)) else None for arg in passed])
        match = overloads.choose(spec, given, builder.default)
        if not match:
            return builtins.BUILTINS[spec.name].make(builder, spec.name, args)
        program, types, _ = match
        arguments = [
            self._argument(spec, parameter, arg, types[parameter.type.text])
            for parameter, arg in zip(program.definition.arguments, passed, strict=True)
        ]
        key = (program, types["T"], *arguments)
        if key not in self._calls:
            call = frame.call or Place(frame.program.definition.source, instruction.at)
            if spec.folds:
                arguments = [cast(Value | Whole, folding.shield(builder, a, 1)) for a in arguments]
            results = self.run(Frame(program, types, arguments, frame.outputs, call))
            if results is None:
                self._calls[key] = None
            else:
                result: Item = results[0] if len(results) == 1 else [*results]
                self._calls[key] = folding.shield(builder, result, -1) if spec.folds else result
        return self._calls[key]

    def _gradient(
        self, frame: Frame, instruction: Instruction, spec: Spec, args: list[Operand]
    ) -> Item | None:
        """The op that it derives is run on stand-ins, and the arguments then take their places."""
        builder, (own, seeds) = self._builder, pulling.split(spec, args)
        given = tuple(arg.dtype if isinstance(arg, Value) else None for arg in own)
        if not (match := overloads.choose(spec.base, given, builder.default)):
            raise Mistake(f"{quoted(spec.name)} is not defined for these types; convert them")
        program, types, _ = match
        dtypes = (types[parameter.type.text] for parameter in program.definition.arguments)
        arguments = [Value(builder.held(a, t), t) for a, t in zip(own, dtypes, strict=True)]
        inner, inputs = (
            Inliner(builder, self._failures, builder.derives),
            pulling.stand_ins(builder, spec, arguments),
        )
        call = frame.call or Place(frame.program.definition.source, instruction.at)
        derives, builder.derives = builder.derives, True
        results = inner.run(Frame(program, types, inputs, frame.outputs, call))
        builder.derives = derives
        if results is None:
            return None
        terms, real = pulling.pulled(builder, spec, inputs, results, seeds)
        real |= {input.node: each.node for input, each in zip(inputs, arguments, strict=True)}
        for node, text in inner.requirements.items():
            (holds,) = builder.replace([Values(builder)(node).node], real)
            self.requirements.setdefault(holds, text)
        nodes = builder.replace([term.node for term in terms], real)
        items: list[Item] = [t._replace(node=node) for t, node in zip(terms, nodes, strict=True)]
        return items if items[1:] else items[0]

    def _constant(self, frame: Frame, instruction: Instruction, program: Program) -> Item | None:
        """It is worked out in the types of the op that names it, and may stay untyped."""
        key = (program, frame.types["T"])
        if key not in self._calls:
            call = frame.call or Place(frame.program.definition.source, instruction.at)
            own = Frame(program, frame.types, (), frame.outputs, call)
            self._execute(own)
            self._calls[key] = own.items[program.result]
        return self._calls[key]

    def _argument(
        self, spec: Spec, parameter: Parameter, arg: Operand | Whole, dtype: DType
    ) -> Value | Whole:
        tensor = arg.tensor if isinstance(arg, (Value, Whole)) else None
        if not parameter.whole:
            return Value(self._builder.held(operand(arg), dtype), dtype, tensor)
        if not tensor:
            raise Mistake(
                f"{quoted(spec.name)} takes {quoted(parameter.name)} whole, "
                "so pass it an operand by name, not a computed value"
            )
        return Whole(tensor, dtype)

    def _term(self, frame: Frame, instruction: Instruction, counts: bool) -> Value | None:
        code, used = frame.program.code, 0
        for ref in frame.program.systems[instruction].refs:
            used |= code[ref].arguments
        for number, argument in enumerate(frame.arguments):
            node = argument.node if isinstance(argument, Value) else None
            if node and used >> number & 1 and node.varies & IN_STEP:
                raise Mistake("a recurrence cannot depend on the k or the terms of another")
        called = _degree_as_written(frame, instruction) if instruction.act is Act.RECURRENCE else ""
        return frame.recurrences.read(instruction, called, counts)

    def _require(self, condition: Item | None, text: str) -> None:
        if condition is None:
            return
        node = self._builder.truth(operand(condition))
        if node.varies & Varies.TOTAL:
            raise Mistake(
                "'require' is checked first, so it cannot depend on a reducer or matmul, "
                "nor on a total that runs along an index"
            )
        if node.varies & IN_STEP:
            raise Mistake("'require' is checked first, so it cannot depend on a recurrence's step")
        self.requirements.setdefault(node, text)

    def _results(self, frame: Frame) -> list[Value] | None:
        result, outputs = frame.items[frame.program.result], frame.program.definition.outputs
        if result is None:
            return None
        items = result if isinstance(result, list) else [result]
        if len(items) != len(outputs):
            advice = "; name the outputs, as in '-> (a, b)'" if len(items) > len(outputs) else ""
            raise Mistake(
                f"this op has {counted(len(outputs), 'output')}, "
                f"but its result is {counted(len(items), 'value')}{advice}"
            )
        deliver = self._returned if frame.call else self._stored
        if frame.program.definition.write:
            deliver = self._unrounded
        return [
            deliver(operand(item), frame.types[output.type.text])
            for item, output in zip(items, outputs, strict=True)
        ]

    def _stored(self, item: Operand, dtype: DType) -> Value:
        if isinstance(item, Value) and item.node.type is not dtype.loaded:
            return self._builder.converted(item, dtype)
        return Value(self._builder.held(item, dtype), dtype)

    def _unrounded(self, item: Operand, dtype: DType) -> Value:
        """What is added to a float is rounded only with the sum."""
        return self._builder.converted(item, dtype.loaded if is_inexact(dtype) else dtype)

    def _returned(self, item: Operand, dtype: DType) -> Value:
        """A call's result has its output's kind of type, but is not rounded to that type."""
        if isinstance(item, Value) and is_inexact(item.dtype):
            if not is_inexact(dtype):
                return self._stored(item, dtype)
            if item.node.type.real.size > dtype.loaded.real.size:
                wide = join(item.dtype, dtype)
                dtype = wide if dtype.kind is Kind.COMPLEX else wide.real
        return Value(self._builder.held(item, dtype), dtype)


def _picked(item: Item, number: int, count: int) -> Item:
    items = item if isinstance(item, list) else [item]
    if len(items) != count:
        raise Mistake(f"this unpacks {counted(count, 'value')}, but is given {len(items)}")
    return items[number]


def _degree_as_written(frame: Frame, instruction: Instruction) -> str:
    definition, (subscript,) = frame.program.definition, instruction.expr.args
    degree = subscript.args[0] if instruction.number else subscript
    text = lexer.on_one_line(definition.source.text[degree.start : degree.end])
    within = f" in {quoted(definition.name)}" if frame.call else ""
    return f"the degree {quoted(text)} of {quoted(instruction.name)}{within}"
