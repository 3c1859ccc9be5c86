"""The parameters and the forms of `op g = grad(f)`, and what is wrong with asking for them."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from gen import limits
from gen.dtypes import DType, Kind
from gen.front import signature
from gen.front.program import Program, Spec
from gen.front.report import Report, quoted
from gen.front.syntax import Definition, Parameter


class Refused(Exception):
    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at


class Case(NamedTuple):
    """A form of f."""

    program: Program
    variables: tuple[DType, ...]
    types: dict[str, DType]

    def having(self, kind: Kind) -> set[int]:
        """Its tensors of that kind, numbered outputs first."""
        tensors = self.program.definition.outputs + self.program.definition.inputs
        return {n for n, each in enumerate(tensors) if self.types[each.type.text].kind is kind}


class Derived:
    """Raises Refused."""

    def __init__(self, line: Definition, base: Spec, report: Report) -> None:
        self._line, self._first, self._report = line, base.definitions[0], report
        self.name, self.at = quoted(base.name), line.derives[0].at
        self.cases, floats = self._float_cases(base)
        count = len(self._first.outputs)
        self.seeded = sorted(n for n in floats if n < count)  # these count outputs, and inputs
        self.wanted = self._listed(sorted(n - count for n in floats if n >= count))
        self._check()

    def head(self, its: Definition) -> Definition:
        """The gradient's, for one definition of f."""
        outputs = tuple(_gradient_of(its.inputs[n]) for n in self.wanted)
        inputs = its.inputs + tuple(_gradient_of(its.outputs[n]) for n in self.seeded)
        if its.names_axes:
            outputs = tuple(each._replace(subscripts=()) for each in outputs)
        given = "; ".join(filter(None, (_names(inputs), _names(its.scalars))))
        words = ", ".join(word.text for word in self._line.derives)
        text = f"{self._line.name}({given}) -> ({_names(outputs)}) = grad({words})"
        return replace(
            self._line, signature=text, outputs=outputs, inputs=inputs, scalars=its.scalars
        )

    def _float_cases(self, base: Spec) -> tuple[list[Case], set[int]]:
        """The real forms with the most float tensors, and those tensors."""
        cases = [
            Case(program, each, signature.named_types(zip(program.choices, each, strict=True)))
            for program in base.programs
            for each in product(*program.choices.values())
        ]
        real = [case for case in cases if not case.having(Kind.COMPLEX)]
        if not real:
            raise Refused(self.at, f"{self.name} has complex tensors, and only floats are derived")
        most = max((case.having(Kind.FLOAT) for case in real), key=len)
        return [case for case in real if case.having(Kind.FLOAT) == most], most

    def _listed(self, floats: list[int]) -> list[int]:
        names, wanted = [each.name for each in self._first.inputs], list[int]()
        if not floats:
            raise Refused(self.at, f"{self.name} has no float input, so it has no gradient")
        for name, at in self._line.derives[1:]:
            if any(name == each.name for each in self._first.scalars):
                advice = "make it a tensor to get its gradient"
                raise Refused(at, f"{quoted(name)} is a scalar; {advice}")
            if name not in names:
                advice = self._report.near_miss(name, names) or f"; it has {', '.join(names)}"
                raise Refused(at, f"{self.name} has no input {quoted(name)}{advice}")
            if names.index(name) not in floats:
                raise Refused(at, f"{quoted(name)} is not a float, so it has no gradient")
            if names.index(name) in wanted:
                raise Refused(at, f"{quoted(name)} is listed twice")
            wanted.append(names.index(name))
        return wanted or floats

    def _check(self) -> None:
        head, write = self.head(self._first), self._first.write
        names = [each.name for each in head.outputs + head.arguments]
        if not self.seeded:
            problem = f"{self.name} has no float output, so it has no gradient"
        elif write and write.text != "+=":
            problem = (
                f"the gradient of '{write.text}' depends on what the output held, which is gone"
            )
        elif taken := next((name for name in names if names.count(name) > 1), None):
            problem = f"the gradient needs the name {quoted(taken)}; rename that in {self.name}"
        elif (count := len(head.outputs + head.inputs)) > limits.TENSORS:
            problem = (
                f"an op may have at most {limits.TENSORS} tensors, and this would have {count}; "
                f"list fewer inputs after {self.name}"
            )
        else:
            return
        raise Refused(self.at, problem)


def _gradient_of(parameter: Parameter) -> Parameter:
    return Parameter(f"d_{parameter.name}", parameter.at, parameter.type)


def _names(parameters: tuple[Parameter, ...]) -> str:
    return ", ".join(each.name for each in parameters)
