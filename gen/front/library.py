"""Gathers definitions by name, and checks the calls between them before any is inlined."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gen.dtypes import DType
from gen.front import lexer, limits, parser, signature, source
from gen.front.program import Act, Family, Program, Task, finish
from gen.front.report import Report, quoted
from gen.front.resolve import Layers, resolve
from gen.front.source import Place, Source
from gen.front.syntax import Definition

_LEAVES = (Act.ARGUMENT, Act.OUTPUT, Act.CONSTANT, Act.TYPE)


def link(paths: Sequence[Path], catalogue: Sequence[Path], report: Report) -> list[Family]:
    """The ops of `paths`, by name. They and all that they call have their programs."""
    files = _read(paths, report), _read(catalogue, report)
    report.raise_if_any()
    own, called = (_parse(sources, report) for sources in files)
    linker = _Linker((own, called), report)
    for family in own.values():
        finish(linker.visit(family))
    if any(family.too_big for family in own.values()):
        report.raise_if_any()  # the ops that it calls may be slow to build
    return [own[name] for name in sorted(own)]


def _read(paths: Iterable[Path], report: Report) -> list[Source]:
    sources = []
    for path in dict.fromkeys(paths):
        try:
            sources.append(source.read(path))
        except source.Unreadable as error:
            report.add(Place(Source(str(path), ""), 0), str(error))
    return sources


def _parse(sources: Iterable[Source], report: Report) -> dict[str, Family]:
    families: dict[str, Family] = {}
    for file in sources:
        for name, statement in lexer.statements(file):
            if definition := parser.parse(statement, report):
                families.setdefault(name, Family(name)).definitions.append(definition)
            elif name:
                families.setdefault(name, Family(name)).faulty = True
    return families


class _Linker:
    def __init__(self, layers: Layers, report: Report) -> None:
        self._layers = layers
        self._report = report
        self._seen: set[Family] = set()
        self._path: dict[Family, int] = {}  # the callers of the op in hand, and their depths
        self._names: list[str] = []

    def visit(self, family: Family) -> Task[None]:
        if family in self._seen:
            return
        self._seen.add(family)
        self._path[family] = len(self._names)
        self._names.append(family.name)
        is_own = self._layers[1].get(family.name) is not family
        self._resolve(family, self._layers if is_own else self._layers[1:])
        for program in family.programs:
            for callee in program.callees.values():
                if callee in self._path:
                    self._refuse_cycle(family, program, callee)
                elif callee not in self._seen:
                    yield self.visit(callee)
            self._measure(family, program)
        del self._path[family]
        self._names.pop()

    def _resolve(self, family: Family, layers: Layers) -> None:
        defined: dict[tuple[DType, ...], Definition] = {}
        for definition in family.definitions:
            choices = signature.check(definition, self._report)
            if choices and self._agrees(definition, family.definitions[0]):
                program = resolve(definition, choices, layers, self._report)
                if len(family.definitions) == 1 or self._is_new(program, defined):
                    family.programs.append(program)
                    continue
            family.faulty = True

    def _agrees(self, definition: Definition, first: Definition) -> bool:
        if definition is first or _interface(definition) == _interface(first):
            return True
        self._report.add(
            definition.place,
            f"every definition of {quoted(first.name)} needs the same parameters, outputs and "
            f"number of type variables as {quoted(first.signature)} at {first.place}",
        )
        return False

    def _is_new(self, program: Program, defined: dict[tuple[DType, ...], Definition]) -> bool:
        definition = program.definition
        for variables in signature.combinations(program.choices):
            if (other := defined.setdefault(variables, definition)) is not definition:
                self._report.add(
                    definition.place,
                    f"{quoted(definition.name)} is already defined for "
                    f"{', '.join(map(str, variables))} at {other.place}",
                )
                return False
        return True

    def _refuse_cycle(self, family: Family, program: Program, callee: Family) -> None:
        family.faulty = True
        start = self._path[callee]
        cycle = [family.name, *self._names[start : start + 6]]
        if cycle[-1] != family.name:
            cycle += ["...", family.name]
        at = next(i.at for i in program.code if i.act is Act.CALL and i.name == callee.name)
        self._report.add(
            Place(program.definition.source, at),
            f"ops are inlined, so their calls cannot form a cycle: {' -> '.join(cycle)}",
        )

    def _measure(self, family: Family, program: Program) -> None:
        """Counts without inlining, so that ops that double at each level cost nothing to refuse."""
        if any(callee.too_big for callee in program.callees.values()):
            family.too_big = family.faulty = True
            return
        nodes, depth = 0, 0
        for instruction in program.code:
            nodes += instruction.act not in _LEAVES
            if instruction.act is Act.CALL:
                callee = program.callees[instruction.name]
                nodes, depth = nodes + callee.nodes, max(depth, callee.depth + 1)
        family.nodes, family.depth = max(family.nodes, nodes), max(family.depth, depth)
        if nodes > limits.NODES:
            message = f"{limits.TOO_MANY_NODES}, and this has {nodes:,}"
        elif depth > limits.NESTING:
            message = f"calls of ops may nest at most {limits.NESTING} deep"
        else:
            return
        family.too_big = family.faulty = True
        self._report.add(program.definition.place, message)


def _interface(definition: Definition) -> object:
    groups = (definition.outputs, definition.inputs, definition.scalars)
    return [[(p.name, p.whole) for p in group] for group in groups], len(definition.variables)
