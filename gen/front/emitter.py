"""What resolving a definition starts from: its own names, and a program that grows."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from typing import NamedTuple

from gen.errors import Place
from gen.front import bindings, constants, declarations
from gen.front.bindings import Recurrence
from gen.front.program import Act, Instruction, Program
from gen.front.report import Report, quoted
from gen.front.syntax import Expr
from gen.tasks import Task


class Context(NamedTuple):
    variable: str = ""  # of the step that is being read, where it hides any other of its name
    in_subscript: bool = False
    group: int = 0  # the recurrences along an index whose step that is, as a mask of Coupling


OUTSIDE = Context()
_NO_NAMES: frozenset[str] = frozenset()


class Emitter(ABC):
    def __init__(self, program: Program, library: Container[str], report: Report) -> None:
        self._program = program
        self._report = report
        self._definition = definition = program.definition
        self._parameters = {p.name: (Act.OUTPUT, i) for i, p in enumerate(definition.outputs)}
        self._parameters |= {p.name: (Act.ARGUMENT, i) for i, p in enumerate(definition.arguments)}
        self._bindings = bindings.collect(definition, report)
        self._indices = declarations.collect(definition, self._bindings, library, report)
        self._variables = {b.variable for b in self._bindings.values() if isinstance(b, Recurrence)}
        self._variables -= self._indices.keys()
        self._refs: dict[tuple[object, ...], int] = {}
        self._bound: dict[tuple[Expr, int], int | None] = {}  # None while it is being resolved

    @abstractmethod
    def _expr(self, expr: Expr, context: Context) -> Task[int]:
        """The ref of its value."""

    @abstractmethod
    def _range(self, name: str, at: int) -> Task[int]:
        """The ref of an index's RANGE."""

    def _is_loop_variable(self, name: str, context: Context) -> bool:
        hidden = name in self._bindings or name in self._parameters
        return name == context.variable or (name in self._variables and not hidden)

    def _binding(self, name: str, at: int, expr: Expr, context: Context = OUTSIDE) -> Task[int]:
        key = expr, context.group
        if key not in self._bound:
            self._bound[key] = None
            self._bound[key] = yield self._expr(expr, context)
        ref = self._bound[key]
        if ref is not None:
            return ref
        if isinstance(self._bindings[name], Expr):
            return self._fail(at, f"{quoted(name)} is defined in terms of itself")
        return self._fail(
            at,
            f"the recurrence {quoted(name)} is defined in terms of itself; its step may read "
            "its latest terms, and those of others with its loop variable. It may read another's "
            "new term only if that does not need its own",
        )

    def _emit(
        self,
        act: Act,
        expr: Expr,
        args: Sequence[int] = (),
        number: int = 0,
        value: constants.Number = 0.0,
        loop_name: str = "",
    ) -> int:
        """The ref of an instruction, which is shared with any equal one."""
        code = self._program.code
        ref = self._refs.setdefault((act, expr.text, number, *args), len(code))
        if ref < len(code):
            return ref
        arguments = 1 << number if act is Act.ARGUMENT else 0
        names = frozenset([loop_name]) if loop_name else _NO_NAMES
        for arg in args:
            arguments |= code[arg].arguments
            if code[arg].loop_names and act not in (Act.RECURRENCE, Act.RUNNING, Act.FAILED):
                # A step may have two, so three are enough to show an error.
                names = frozenset(sorted(names | code[arg].loop_names)[:3])
        for name in names:
            self._program.in_loop.setdefault(name, []).append(ref)
        code.append(Instruction(act, expr, tuple(args), expr.text, number, value, arguments, names))
        return ref

    def _fail(self, at: int, message: str) -> int:
        self._report.add(Place(self._definition.source, at), message)
        return self._emit(Act.FAILED, self._definition.result)
