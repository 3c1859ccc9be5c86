"""Gathers definitions by name, and checks the calls between them before any is inlined."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from gen.dtypes import DType
from gen.front import lexer, limits, parser, signature, source
from gen.front.lexer import Statement
from gen.front.program import Act, Family, Program, Task, finish
from gen.front.report import Report, quoted
from gen.front.resolve import Layers, resolve
from gen.front.source import Place, Source
from gen.front.syntax import Definition

_LEAVES = (Act.ARGUMENT, Act.OUTPUT, Act.CONSTANT, Act.TYPE)
_QUICK_WORK = 16_000  # in nodes; about five times the catalogue
_BYTES_A_NODE = 8  # that take as long to parse


class Library(Mapping[str, Family]):
    """The ops of some files, each parsed when it is first looked up."""

    def __init__(self, paths: Iterable[Path], report: Report) -> None:
        self.statements: dict[str, list[Statement]] = {}
        self._families: dict[str, Family] = {}
        self._report = report
        self._spare = _QUICK_WORK  # to be parsed once a limit has been passed
        for path in dict.fromkeys(paths):
            try:
                self._gather(source.read(path))
            except source.Unreadable as error:
                place = Place(Source(str(path), ""), 0)
                report.add(place, str(error), isinstance(error, source.TooLong))

    def _gather(self, file: Source) -> None:
        self._spare -= len(file.text) * _QUICK_WORK // limits.FILE_BYTES  # skimming takes time too
        for name, statement in lexer.statements(file):
            if name:
                self.statements.setdefault(name, []).append(statement)
            else:
                parser.parse(statement, self._report)

    def __getitem__(self, name: str) -> Family:
        return self.parse(name)

    def __contains__(self, name: object) -> bool:
        return name in self.statements

    def __iter__(self) -> Iterator[str]:
        return iter(self.statements)

    def __len__(self) -> int:
        return len(self.statements)

    def within_reach(self) -> Iterator[Family]:
        """All the ops, until a limit has been passed and the spare work is spent."""
        for name in self.statements:
            if self._report.past_a_limit and self._spare <= 0:
                self._report.is_partial = True
                break
            yield self[name]

    def parse(self, name: str, enough: int = limits.NODES) -> Family:
        """An op that is cut short at `enough` nodes is not what a later look-up gives."""
        if name in self._families:
            return self._families[name]
        if self._report.past_a_limit and not self._afford(self.statements[name]):
            self._report.is_partial = True
            return Family(name, faulty=True)
        parsed = [parser.parse(each, self._report, enough) for each in self.statements[name]]
        family = Family(name, [each for each in parsed if each], faulty=None in parsed)
        if not any(definition.is_cut_short for definition in family.definitions):
            self._families[name] = family
        return family

    def _afford(self, statements: list[Statement]) -> bool:
        """Takes their work from what is spare. Turning them down takes a little too."""
        work = sum(end - start for _, start, end in statements) // _BYTES_A_NODE
        if work <= self._spare:
            work += sum(map(lexer.least_nodes, statements))
        fits = work <= self._spare
        self._spare -= work if fits else _QUICK_WORK // 100
        return fits


class Linker:
    def __init__(self, own: Library, catalogue: Mapping[str, Family], report: Report) -> None:
        self._layers = (own, catalogue)
        self._report = report
        self._seen: set[Family] = set()
        self._path: dict[Family, int] = {}  # the callers of the op in hand, and their depths
        self._names: list[str] = []

    def link(self, family: Family) -> Family:
        """Gives programs to one of the app's ops and to all that it calls."""
        finish(self._visit(family))
        return family

    def _visit(self, family: Family) -> Task[None]:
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
                    yield self._visit(callee)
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
            least = "at least " if program.definition.is_cut_short else ""
            message = f"{limits.TOO_MANY_NODES}, and this has {least}{nodes:,}"
        elif depth > limits.NESTING:
            message = f"calls of ops may nest at most {limits.NESTING} deep"
        else:
            return
        family.too_big = family.faulty = True
        self._report.add(program.definition.place, message, is_a_limit=True)


def _interface(definition: Definition) -> object:
    groups = (definition.outputs, definition.inputs, definition.scalars)
    return [[(p.name, p.whole) for p in group] for group in groups], len(definition.variables)
