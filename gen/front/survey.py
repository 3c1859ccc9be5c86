"""Guesses from the text, far faster than it is parsed, which ops are past a limit.

A guess only moves an op to the head of the queue: a wrong one costs time, and changes no output.
"""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import NamedTuple

from gen import dtypes
from gen.front import lexer, limits
from gen.front.builtins import REDUCERS
from gen.front.program import Task, finish

Statements = Mapping[str, Sequence[lexer.Statement]]  # by the op's name

# An op's nodes once inlined, the levels of calls from it down, and its load: the share of the
# back end's tables that its reducers and metadata take, where _FULL is all of a table.
_Size = tuple[int, int, int]
_FULL = 256
_BUILTINS: dict[str, _Size] = {
    **dict.fromkeys(REDUCERS, (0, 0, 2)),
    **dict.fromkeys(("prod", "argmax", "argmin"), (0, 0, 4)),
    **dict.fromkeys(("shape", "stride", "index"), (0, 0, 1)),
}
_NOTHING = (0, 0, 0)
_ROOMY = 128  # nodes enough to fill a table with what is derived from a small load
_SHORT = 100  # characters too few to nest too deep, or to call that much of the catalogue
_HUGE = 10**9

_CALL = re.compile(r"\b(\w+)\s*\(", re.ASCII)
_NO_OPERATORS = str.maketrans("", "", "-+*/%&|^~!<>?[")
_ONLY_BRACKETS = str.maketrans("([?)]:", "((()))", "".join({*map(chr, range(128))} - {*"([?)]:"}))
_UNARY = re.compile(r"(?<![\w)\].])[-+!~]+")
_SQUARE = re.compile(r"\b(\w+)\s*\*\s*\1\b")
# A long exponent or shift; many subscripts; a high degree or order.
_LARGE_NUMBER = re.compile(
    r"""[eEpP<>\[] (?: (?<=[\d.][eEpP]) [-+]?\d{3}
    | (?<=<<|>>) \s* (?:\d{3}|\d+e)
    | (?<=\[) (?: (?:[^][,]*,){7} | \s* (?:\d{7} | \d+e | (?:[4-9]|\d\d+)\s*\]\s*=[^=])))""",
    re.VERBOSE | re.ASCII,
)
_LONG_LITERAL = re.compile(r"\d[\da-fA-F.]{200}")


class Suspect(NamedTuple):
    name: str
    needs_a_form: bool  # to show it; otherwise linking will


def suspects(own: Statements, catalogue: Statements) -> list[Suspect]:
    """The likeliest first, and among equals the cheapest to check."""
    called = _Survey(catalogue, _BUILTINS)
    for name in catalogue:
        finish(called.visit(name))
    survey = _Survey(own, _BUILTINS | called.sizes)
    for name, statements in own.items():
        if name not in survey.sizes and not _is_harmless(statements, own):
            finish(survey.visit(name))
    return [*dict.fromkeys(suspect for _, suspect in sorted(survey.found, key=itemgetter(0)))]


def _is_harmless(statements: Sequence[lexer.Statement], ops: Statements) -> bool:
    """Clears most ops in less time than it takes to size them."""
    for statement in statements:
        text = lexer.without_comments(statement)
        if len(text) > _SHORT or text.count(",") > 2:
            return False
        body = text.partition("=")[2]
        calls_an_op = "(" in body and not ops.keys().isdisjoint(_CALL.findall(body))
        if calls_an_op or _LARGE_NUMBER.search(body):
            return False
    return True


class _Survey:
    def __init__(self, ops: Statements, others: Mapping[str, _Size]) -> None:
        self.sizes: dict[str, _Size] = {}
        # Each with its rank and its nodes. Rank 0 shows in linking, 1 in a form, and 2 only may.
        self.found: list[tuple[tuple[int, int], Suspect]] = []
        self._ops = ops
        self._others = others

    def visit(self, name: str) -> Task[None]:
        sizes, others = self.sizes, self._others
        if name in sizes:
            return
        sizes[name] = others.get(name, _NOTHING)  # what the name means in its own body
        largest = _NOTHING
        for statement in self._ops[name]:
            head, _, body = lexer.without_comments(statement).partition("=")
            nodes = len(body) - len(body.translate(_NO_OPERATORS)) + body.count("==")
            levels = load = 0
            for callee in _CALL.findall(body):
                if callee in self._ops and callee not in sizes:
                    yield self.visit(callee)
                its_nodes, its_levels, its_load = sizes.get(callee) or others.get(callee, _NOTHING)
                nodes, load = nodes + 1 + its_nodes, load + its_load
                if its_levels > levels:
                    levels = its_levels
            self._judge(name, head, body, (nodes, levels, load))
            largest = max(largest, (nodes, levels, load))
        nodes, levels, load = largest
        sizes[name] = (nodes, levels + 1, load) if nodes < _HUGE else (_HUGE, levels + 1, 0)

    def _judge(self, name: str, head: str, body: str, size: _Size) -> None:
        nodes, levels, load = size
        too_big = nodes > limits.NODES or levels > limits.NESTING
        if too_big or _has_too_many_parameters(head) or _nests_too_deep(body):
            self.found.append(((0, nodes), Suspect(name, load > _FULL)))
        if load > _FULL or _has_large_numbers(body):
            self.found.append(((1, nodes), Suspect(name, True)))
        elif load and nodes > _ROOMY:
            self.found.append(((2, nodes), Suspect(name, True)))


def _has_too_many_parameters(head: str) -> bool:
    """Fewer than four type variables cannot have too many combinations."""
    if head.count(",") < 3:
        return False
    arguments, _, rest = head.partition(")")
    inputs, _, scalars = arguments.partition(";")
    outputs, _, variables = rest.rpartition("for")
    return (
        inputs.count(",") + outputs.count(",") + 2 > limits.TENSORS
        or scalars.count(",") >= limits.SCALARS
        or variables.count(",") >= limits.TENSORS
        or math.prod(map(_count_dtypes, variables.split(","))) > limits.FORMS
    )


def _count_dtypes(variable: str) -> int:
    words = variable.replace("|", " ").split()
    return sum(len(dtypes.SETS.get(word, ())) + (word in dtypes.BY_NAME) for word in words)


def _nests_too_deep(body: str) -> bool:
    """Takes it that the longest run of unary operators stands at every level of brackets."""
    if len(body) <= limits.NESTING:
        return False
    steps = [1 if mark == "(" else -1 for mark in body.translate(_ONLY_BRACKETS)]
    unary = max(map(len, _UNARY.findall("".join(body.split()))), default=0)
    return (max(accumulate(steps, initial=0)) + 1) * (unary + 1) - 1 > limits.NESTING


def _has_large_numbers(body: str) -> bool:
    squares = _SQUARE.findall(body) if body.count("=") > 4 else ()
    return len(squares) > 4 or bool(_LARGE_NUMBER.search(body) or _LONG_LITERAL.search(body))
