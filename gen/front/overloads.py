"""Picks the definition, and the dtypes of its variables, that a call means."""

from functools import lru_cache
from typing import NamedTuple

from gen import dtypes
from gen.dtypes import BOOL, I32, DType
from gen.front import signature
from gen.front.builtins import BUILTINS
from gen.front.program import Program, Spec
from gen.front.promotion import WIDER, is_inexact, join, passes_as
from gen.front.report import Mistake, NotAnInteger, quoted

Given = tuple[DType | None, ...]  # the nominal dtype of each argument; None if it is untyped


class Match(NamedTuple):
    program: Program
    types: dict[str, DType]
    distance: int  # 0 if no variable had to widen


@lru_cache(maxsize=4096)
def choose(spec: Spec, given: Given, default: DType) -> Match | None:
    """None stands for the built-in of the same name. `default` is the caller's C."""
    matches = [m for program in spec.programs if (m := _match(program, given, default))]
    best = min(matches, key=lambda match: match.distance, default=None)
    if best and best.distance == 0:
        return best
    builtin = BUILTINS.get(spec.name)
    if builtin and builtin.kinds and builtin.arity == len(given) and builtin.type_argument < 0:
        typed = [dtype for dtype in given if dtype] or [default]
        if not best or join(*typed).kind in builtin.kinds:
            return None
    if not best:
        raise _no_match(spec, given)
    return best


def _match(program: Program, given: Given, default: DType) -> Match | None:
    written = [parameter.type.text for parameter in program.definition.arguments]
    pairs = list(zip(written, given, strict=True))
    if _misfit(pairs, dtypes.BY_NAME) is not None:
        return None
    chosen, distance = {}, 0
    for variable, choices in program.choices.items():
        uses = [pair for pair in pairs if _variable_of(pair[0]) == variable]
        if not uses and len(choices) > 1:
            return None
        for rank, dtype in _candidates(variable, uses, default) if uses else [(0, choices[0])]:
            meanings = {variable: dtype, "R": dtype.real, "C": dtype.compute}
            if dtype in choices and _misfit(uses, meanings) is None:
                chosen[variable] = dtype
                distance += rank
                break
        else:
            return None
    return Match(program, signature.named_types(chosen.items()), distance)


_Uses = list[tuple[str, DType | None]]  # the written type of a parameter, and what it is given


def _variable_of(written: str) -> str:
    return "T" if written in signature.DERIVED else written


def _misfit(uses: _Uses, meanings: dict[str, DType]) -> int | None:
    """The first argument that cannot be passed as its parameter's type, where that is known."""
    for number, (written, dtype) in enumerate(uses):
        if dtype and written in meanings and not passes_as(dtype, meanings[written]):
            return number
    return None


def _candidates(variable: str, uses: _Uses, default: DType) -> list[tuple[int, DType]]:
    """The dtypes that a variable might take, best first, each with its distance."""
    direct = [dtype for written, dtype in uses if dtype and written == variable]
    typed = direct or [dtype for _, dtype in uses if dtype]
    basis = join(*typed) if typed else default
    if basis is BOOL and len(typed) < len(uses):
        basis = I32
    ladder = list(WIDER[basis])
    if is_inexact(default) and not (typed and is_inexact(basis)):
        ladder += WIDER[default.real]
    ranked = list(enumerate(ladder))
    if is_inexact(basis) and all(written == "R" for written, _ in uses):
        ranked.insert(1, (0, basis.complex))
    return ranked


def _no_match(spec: Spec, given: Given) -> Mistake:
    name, program = quoted(spec.name), spec.programs[0]
    parameters = program.definition.arguments
    fixed = {_variable_of(parameter.type.text) for parameter in parameters}
    for variable, choices in program.choices.items():
        if variable not in fixed and len(choices) > 1:
            return Mistake(
                f"{name} cannot be called, as no argument fixes its type variable {variable}; "
                "to convert a value, write the type itself, as in U(x) or f16(x)"
            )
    uses = [(p.type.text, dtype) for p, dtype in zip(parameters, given, strict=True)]
    if len(spec.programs) == 1 and (number := _misfit(uses, dtypes.BY_NAME)) is not None:
        wanted, dtype = uses[number]
        return (NotAnInteger if dtypes.BY_NAME[wanted].is_int else Mistake)(
            f"{name} takes {quoted(parameters[number].name)} as {wanted}, not {dtype}; "
            f"calls never narrow, so convert it with {wanted}(...)"
        )
    shown = ", ".join(str(dtype or "constant") for dtype in given)
    sets = "|".join(word.text for p in spec.programs for word in p.definition.variables[0].sets)
    takes_floats = any(is_inexact(dtype) for p in spec.programs for dtype in p.choices["T"])
    return (Mistake if takes_floats else NotAnInteger)(
        f"{name} is defined for {sets}, and cannot take ({shown}); convert the arguments"
    )
