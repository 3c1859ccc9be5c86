"""Gathers definitions by name, and checks the calls between them before any is inlined."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from pathlib import Path

from gen import limits
from gen.dtypes import DType
from gen.errors import Place, Source
from gen.front import lexer, parser, signature, source
from gen.front.builtins import BUILTINS
from gen.front.program import Act, Program, Spec
from gen.front.report import Mistake, Report, quoted
from gen.front.resolve import Layers, resolve
from gen.front.syntax import CONSTANT, Definition
from gen.tasks import Task, finish

_LEAVES = (Act.ARGUMENT, Act.OUTPUT, Act.CONSTANT, Act.TYPE, Act.SEED)


def link(
    paths: Sequence[Path], catalogue: Sequence[Path], report: Report, only: str | None = None
) -> Iterator[Spec]:
    """The ops of `paths`, by name. They and all that they call have their programs.

    All are checked before the first is given. A syntax tree is hundreds of times the size of its
    text, so an op that no other calls is not kept meanwhile, but parsed again.
    """
    files = _read(paths, report), _read(catalogue, report)
    report.raise_if_any()
    own, shared = (_Library(sources, report) for sources in files)
    linker = _Linker(own, shared, report)
    names = [name for name in own if only in (None, name)]
    if only and not names:
        problem = f"there is no op {quoted(only)}{report.near_miss(only, own)}"
        report.add(Place(Source(str(paths[0]), ""), 0), problem)
    if sum(linker.link(name).too_big for name in names):
        report.raise_if_any()  # the ops that it calls may be slow to build
    return map(linker.link, sorted(names))


def _read(paths: Iterable[Path], report: Report) -> list[Source]:
    sources = []
    for path in dict.fromkeys(paths):
        try:
            sources.append(source.read(path))
        except Mistake as error:
            report.add(Place(Source(str(path), ""), 0), str(error))
    return sources


class _Library(Mapping[str, Spec]):
    """The ops of some files, each parsed when it is looked up."""

    def __init__(self, sources: Iterable[Source], report: Report) -> None:
        self.parsed: dict[str, Spec] = {}
        self._statements: dict[str, list[lexer.Statement]] = {}
        self._report = report
        for file in sources:
            for name, statement in lexer.statements(file):
                if name:
                    self._statements.setdefault(name, []).append(statement)
                else:
                    parser.parse(statement, report)

    def __getitem__(self, name: str) -> Spec:
        if name not in self.parsed:
            found = [parser.parse(statement, self._report) for statement in self._statements[name]]
            self.parsed[name] = Spec(name, [each for each in found if each], faulty=None in found)
        return self.parsed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._statements)

    def __len__(self) -> int:
        return len(self._statements)


class _Linker:
    def __init__(self, own: _Library, catalogue: _Library, report: Report) -> None:
        self._own, self._catalogue = own, catalogue
        self._report = report
        self._path: dict[Spec, int] = {}  # the callers of the op in hand, and their depths
        self._names: list[str] = []

    def link(self, name: str) -> Spec:
        spec = self._own[name]
        finish(self._visit(spec))
        return spec if spec.is_called else self._own.parsed.pop(name)

    def _visit(self, spec: Spec) -> Task[None]:
        if spec.is_linked:
            return
        spec.is_linked = True
        self._path[spec] = len(self._names)
        self._names.append(spec.name)
        is_own = self._own.parsed.get(spec.name) is spec
        layers = (self._own, self._catalogue) if is_own else (self._catalogue,)
        if any(each.derives for each in spec.definitions):
            yield from self._derive(spec, layers)
        else:
            self._resolve(spec, layers)
        for program in spec.programs:
            for callee in program.callees.values():
                callee.is_called = True
                if callee in self._path:
                    self._refuse_cycle(spec, program, callee)
                else:
                    yield self._visit(callee)
            self._measure(spec, program)
        del self._path[spec]
        self._names.pop()

    def _derive(self, spec: Spec, layers: Layers) -> Task[None]:
        first, *others = spec.definitions
        if others:
            spec.faulty = True
            message = f"{quoted(spec.name)} is already defined at {first.place}"
            self._report.add(others[0].place, f"{message}, and a gradient has one definition")
            return
        name, at = first.derives[0]
        base = next((layer[name] for layer in layers[name == spec.name :] if name in layer), None)
        if not base:
            problem = self._report.near_miss(name, (n for n in chain(*layers) if n != spec.name))
            problem = f"there is no op {quoted(name)} to derive{problem}"
            if name in BUILTINS:
                problem = f"'{name}' is built in; derive an op that calls it"
        elif base in self._path:
            problem = f"{quoted(name)} needs {quoted(spec.name)}, which needs it"
        elif any(each.derives for each in base.definitions):
            problem = f"{quoted(name)} is a gradient; derive an op that calls it"
        else:
            base.is_called = True
            yield self._visit(base)
            spec.base, spec.faulty, spec.depth = base, base.faulty, base.depth
            spec.nodes = spec.all_nodes = base.all_nodes
            if base.all_nodes <= limits.NODES or base.faulty:
                return
            problem = f"{limits.TOO_MANY_NODES}, and with its clauses this has {base.all_nodes:,}"
        spec.faulty = True
        self._report.add(Place(first.source, at), problem)

    def _resolve(self, spec: Spec, layers: Layers) -> None:
        defined: dict[tuple[DType, ...], Definition] = {}
        for definition in spec.definitions:
            if choices := signature.check(definition, self._report):
                try:
                    _check_agreement(definition, spec.definitions[0])
                    program = resolve(definition, choices, layers, self._report)
                    if len(spec.definitions) > 1:
                        _claim_types(program, defined)
                    spec.programs.append(program)
                except Mistake as mistake:
                    self._report.add(definition.place, str(mistake))
        spec.faulty |= len(spec.programs) < len(spec.definitions)

    def _refuse_cycle(self, spec: Spec, program: Program, callee: Spec) -> None:
        spec.faulty = True
        start = self._path[callee]
        cycle = [spec.name, *self._names[start : start + 6]]
        if cycle[-1] != spec.name:
            cycle += ["...", spec.name]
        at = next(i.at for i in program.code if i.act is Act.CALL and i.name == callee.name)
        problem = "ops are inlined, so their calls cannot form a cycle"
        if callee.name.startswith(CONSTANT):
            problem = "a constant cannot be defined in terms of itself"
        self._report.add(Place(program.definition.source, at), f"{problem}: {' -> '.join(cycle)}")

    def _measure(self, spec: Spec, program: Program) -> None:
        """Counts without inlining, so that ops that double at each level cost nothing to refuse."""
        if any(callee.too_big for callee in program.callees.values()):
            spec.too_big = spec.faulty = True
            return
        nodes, all_nodes, depth = 0, 0, 0
        spec.folds |= any(callee.folds for callee in program.callees.values())
        for ref, instruction in enumerate(program.code):
            spec.folds |= instruction.act is Act.FOLD
            callee = program.callees[instruction.name] if instruction.act is Act.CALL else None
            all_nodes += (instruction.act not in _LEAVES) + (callee.all_nodes if callee else 0)
            if program.body is None or ref < program.body:
                nodes += (instruction.act not in _LEAVES) + (callee.nodes if callee else 0)
                depth = max(depth, callee.depth + 1 if callee else 0)
        spec.all_nodes = max(spec.all_nodes, all_nodes)
        spec.nodes, spec.depth = max(spec.nodes, nodes), max(spec.depth, depth)
        if nodes > limits.NODES:
            message = f"{limits.TOO_MANY_NODES}, and this has {nodes:,}"
        elif depth > limits.NESTING:
            message = f"calls of ops may nest at most {limits.NESTING} deep"
        else:
            return
        spec.too_big = spec.faulty = True
        self._report.add(program.definition.place, message)


def _check_agreement(definition: Definition, first: Definition) -> None:
    if definition is not first and definition.name.startswith(CONSTANT):
        raise Mistake(f"{quoted(first.name)} is already defined at {first.place}")
    if _interface(definition) != _interface(first):
        raise Mistake(
            f"every definition of {quoted(first.name)} needs the same parameters, outputs and "
            f"number of type variables as {quoted(first.signature)} at {first.place}"
        )


def _claim_types(program: Program, defined: dict[tuple[DType, ...], Definition]) -> None:
    for variables in product(*program.choices.values()):
        if (other := defined.setdefault(variables, program.definition)) is not program.definition:
            types = ", ".join(map(str, variables))
            raise Mistake(f"{quoted(other.name)} is already defined for {types} at {other.place}")


def _interface(definition: Definition) -> object:
    groups = (definition.outputs, definition.inputs, definition.scalars)
    ranks = [len(p.subscripts) for p in definition.outputs if p.subscripts is not None]
    names = [[(p.name, p.whole or definition.names_axes) for p in group] for group in groups]
    return names, ranks, definition.write and definition.write.text, len(definition.variables)
