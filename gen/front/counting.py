"""Finds integer work that a loop variable turns into float work.

Outside a subscript `k` is a C, so `base + k` rounds a wide integer. That is as meant where the sum
goes on to be a float, and is a trap where it is wanted as an integer after all.
"""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from gen import limits
from gen.dtypes import BOOL, F64, U32, U64, DType
from gen.front import lexer
from gen.front.program import Act, Instruction, Member, Program
from gen.front.promotion import is_inexact
from gen.front.report import quoted
from gen.front.syntax import Expr
from gen.front.values import Choice, Const, Item, Value

_SUMS = ("+", "-", "add", "sub")
_PRODUCTS = ("*", "mul", "square")
_REMAINDERS = ("%", "fmod", "mod", "rem", "remainder")
_PICKS = ("?", "min", "max", "minimum", "maximum", "clamp", "floor", "ceil", "trunc", "round")
_NO_GROWTH = (*_REMAINDERS, *_PICKS, "/", "div", "floor_div", "abs", "neg", "sqrt")
_LONGEST_ADVICE = 80


class _Count(NamedTuple):
    """A value that is made of integers and loop variables alone."""

    bound: float  # of its size
    integer: str = "i64"  # the type that its integers mix with
    variable: str = ""  # the one that makes it a float, if any does
    rounding: int | None = None  # the ref that first may be too large for that float


class Counts:
    """The counts among the values of a program that has run."""

    def __init__(self, program: Program, items: Sequence[Item | None], default: DType) -> None:
        self._program, self._items, self._default = program, items, default
        self._exact = 2**53 if default.real is F64 else 2**24
        self._counts: dict[int, _Count] = {}
        self._steps: dict[str, _Count] = {}  # of the recurrences that start from integers
        self._wanted: set[int | None] = set()  # the roundings that are used as integers
        if is_inexact(default):
            for ref, instruction in enumerate(program.code):
                if count := self._count(ref, instruction):
                    self._counts[ref] = count

    def warnings(self, outputs: Sequence[DType]) -> Iterator[tuple[int, str]]:
        """The offset and the message of each rounding that is used as an integer."""
        code, result = self._program.code, self._program.result
        results = code[result].args if code[result].act is Act.TUPLE else (result,)
        for ref, dtype in zip(results, outputs, strict=False):
            if not is_inexact(dtype):
                self._want(ref)
        for ref in sorted(ref for ref in self._wanted if ref is not None):
            advice = self._advice(self._counts[ref])
            yield code[ref].at, f"{advice}, or C({self._counts[ref].variable}) if that is meant"

    def advice(self, instruction: Instruction) -> str:
        """For one that needs an integer: converting its argument as a whole would be too late."""
        for ref in instruction.args:
            count, arg = self._counts.get(ref), self._program.code[ref]
            if arg.act is Act.TERM:
                count = self._steps.get(arg.name)
            if count and count.variable:
                return self._advice(count)
        return ""

    def _count(self, ref: int, instruction: Instruction) -> _Count | None:
        item, args = self._items[ref], instruction.args
        act, name = instruction.act, instruction.name
        if isinstance(item, (Const, Choice)):
            return _constant(item)
        if act is Act.FAILED:
            return None
        if name == "?":
            self._want(args[0])
        args = args[1:] if name == "?" or act is Act.RECURRENCE else args
        args = tuple(arg for arg in args if self._program.code[arg].act is not Act.TYPE)
        counts = [self._counts[arg] for arg in args if arg in self._counts]
        is_whole = len(counts) == len(args) > 0
        is_integer = isinstance(item, Value) and not is_inexact(item.dtype)
        if is_whole and (is_integer or name in _REMAINDERS):
            self._want(*args)
        if isinstance(item, Value) and is_integer:
            bound = 1.0 if item.dtype is BOOL else 2.0 ** (8 * item.dtype.size)
            return _Count(bound, item.dtype.name if item.dtype in (U32, U64) else "i64")
        if act is Act.STEP:
            return _Count(float(limits.DEGREE), variable=name)
        if act is Act.RECURRENCE:
            members = self._program.systems[instruction].members
            return {each.name: self._recurrence(each) for each in members}[name]
        if act is Act.NEXT:
            return self._counts[args[0]] if is_whole else None
        if act is Act.TERM:
            return max(counts, key=lambda c: c.bound) if is_whole and self._typed(args) else None
        if not is_whole or not self._suits_integers(instruction):
            return None
        return self._combined(ref, _bound(name, [count.bound for count in counts]), counts)

    def _suits_integers(self, instruction: Instruction) -> bool:
        if instruction.act is Act.OPERATOR or instruction.name in (*_NO_GROWTH, "pow"):
            return True
        callee = self._program.callees.get(instruction.name)
        programs = callee.programs if callee else []
        return any(dtype.is_int for program in programs for dtype in program.choices["T"])

    def _combined(self, ref: int, bound: float, counts: list[_Count]) -> _Count:
        variable = max(count.variable for count in counts)
        rounding = next((count.rounding for count in counts if count.rounding is not None), None)
        if rounding is None and variable and bound >= self._exact:
            rounding = ref
        return _Count(bound, max(count.integer for count in counts), variable, rounding)

    def _recurrence(self, member: Member) -> _Count | None:
        name, _, step, firsts, _ = member
        if any(ref not in self._counts for ref in (step, *firsts)):
            return None
        counts = [self._counts[ref] for ref in (step, *firsts)]
        if self._typed(firsts):
            count = self._combined(step, max(count.bound for count in counts), counts)
            self._counts[step] = self._steps[name] = count
            self._want(step)
        return self._counts[step]

    def _typed(self, firsts: Sequence[int]) -> bool:
        """First terms that are constants alone are of type C."""
        return any(isinstance(self._items[ref], Value) for ref in firsts)

    def _want(self, *refs: int) -> None:
        self._wanted.update(self._counts[ref].rounding for ref in refs if ref in self._counts)

    def _advice(self, count: _Count) -> str:
        k, type = count.variable, self._default
        cause = f"{quoted(k)} is {type} outside a subscript"
        if count.rounding is None:
            return f"{cause}; write {count.integer}({k}) in its place"
        mended = self._mended(count.rounding) or f"{count.integer}({k})"
        return f"{cause}, so integers past {self._exact:,} are rounded; write {mended}"

    def _mended(self, ref: int) -> str:
        """Its text with the float operands converted, which are still exact; empty if long."""
        instruction, text = self._program.code[ref], self._program.definition.source.text
        expr, integer = instruction.expr, self._counts[ref].integer
        if expr.end - expr.start > _LONGEST_ADVICE or len(expr.args) != len(instruction.args):
            return ""
        mended, at = "", expr.start
        for written, arg in zip(expr.args, instruction.args, strict=True):
            if arg in self._counts and self._counts[arg].variable:
                inner = text[written.start : written.end]
                is_bracketed = _is_bracketed(written, text)
                mended += text[at : written.start] + integer
                mended += inner if is_bracketed else f"({inner})"
                at = written.end
        if not mended:
            return ""
        mended += text[at : expr.end]
        return lexer.on_one_line(mended[1:-1] if _is_bracketed(expr, text) else mended)


def _is_bracketed(expr: Expr, text: str) -> bool:
    """Whether its text starts with a bracket of its own, and not of its first operand."""
    return text[expr.start] == "(" and not (expr.args and expr.args[0].start == expr.start)


def _constant(item: Const | Choice) -> _Count | None:
    """Choices within a choice count as small."""
    leaves = item.branches if isinstance(item, Choice) else (item,)
    numbers = [leaf.number for leaf in leaves if isinstance(leaf, Const)]
    sizes = [abs(n.numerator) for n in numbers if isinstance(n, Fraction) and n.denominator == 1]
    largest = max(sizes, default=1)
    return _Count(float(largest)) if len(sizes) == len(numbers) and largest < 2**64 else None


def _bound(name: str, bounds: list[float]) -> float:
    if name in _SUMS:
        return sum(bounds)
    if name in _PRODUCTS:
        return bounds[0] * bounds[-1]
    return max(bounds) if name in _NO_GROWTH else math.inf
