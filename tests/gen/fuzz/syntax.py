"""Parses well-formed specs. An expression is a tuple: its kind, its text, then its arguments.

`f(x for j in range(n))` is a "fold" of the call and of an "index", whose arguments are its bounds.
A step with a condition is an "until" of the two. Gradients and `grad` clauses are passed over.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_RANKS = {symbol: rank for rank, level in enumerate(_LEVELS) for symbol in level.split()}
_NUMBER = r"0x[\da-f.]+(?:p[-+]?\d+)?|[\d.]+(?:e[-+]?\d+)?"
_TOKEN = re.compile(_NUMBER + r"|\w+|->|<<|>>|[<>=!]=|&&|\|\||\S")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str = "T"
    whole: bool = False
    subscripts: tuple = ()  # of an output that has brackets


@dataclass(eq=False)
class Definition:
    text: str
    name: str
    inputs: list
    scalars: list
    outputs: list
    variables: dict  # the names of the sets that each ranges over
    result: tuple
    bindings: list  # of a target and a value
    conditions: list
    operator: str  # what stands before the `=`: nothing, +, max or min
    indices: list  # each "index" after `for` and `where`
    constants: dict


def parse(text):
    text = re.sub("#.*", "", text)
    named = re.findall(r"^const (\w+) =(.*(?:\n .*)*)", text, re.MULTILINE)
    constants = {name: expression(value) for name, value in named}
    statements = re.findall(r"^op \w+\(.*(?:\n .*)*", text, re.MULTILINE)
    return [_Parser(statement).definition(constants) for statement in statements]


def by_name(text):
    ops = {}
    for definition in parse(text):
        ops.setdefault(definition.name, []).append(definition)
    return ops


@lru_cache(maxsize=4096)
def expression(text):
    return _Parser(text).expression()


class _Parser:
    def __init__(self, text):
        self.text = text
        self.tokens = ["", *reversed(_TOKEN.findall(text))]
        self.indices = []

    def accept(self, token):
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def after(self, token):
        assert self.accept(token), f"expected {token} in {self.text}"
        return self

    def word(self):
        return self.tokens.pop()

    def list(self, read, separators=","):
        items = [] if self.tokens[-1] in (";", ")", "]") else [read()]
        while items and any(map(self.accept, separators)):
            items.append(read())
        return items

    def definition(self, constants):
        name = self.after("op").word()
        inputs = self.after("(").list(self.parameter)
        scalars = self.list(self.parameter) if self.accept(";") else []
        outputs = [Parameter("out")]
        if self.after(")").accept("->"):
            named = self.accept("(") or self.tokens[-2] == "["
            outputs = self.list(self.parameter) if named else [Parameter("out", self.word())]
            self.accept(")")
        variables = {"T": self.after("for").list(self.word, "|")}
        while self.accept(","):
            variable = self.word()
            variables[variable] = self.after("in").list(self.word, "|")
        operator = "" if self.tokens[-1] == "=" else self.word()
        result = self.after("=").expression()
        entries, conditions = [], []
        while self.tokens != [""]:
            if self.accept("where"):
                entries += self.list(self.binding)
            elif self.accept("require"):
                conditions.append(self.expression())
            else:
                self.after("grad").list(self.binding)
        bindings = [entry for entry in entries if entry[0] != "index"]
        head = self.text, name, inputs, scalars, outputs, variables
        return Definition(*head, result, bindings, conditions, operator, self.indices, constants)

    def parameter(self):
        name, whole = self.word(), self.accept("[")
        subscripts = tuple(self.closed("]")) if whole else ()
        return Parameter(name, self.word() if self.accept(":") else "T", whole, subscripts)

    def index(self):
        name = self.word()
        bounds = self.after("range").after("(").closed(")") if self.accept("in") else []
        self.indices.append(("index", name, *bounds))
        return self.indices[-1]

    def binding(self):
        if self.tokens[-2] == "in":
            return self.index()
        target, value = self.primary(), self.after("=").expression()
        return target, ("until", "", value, self.expression()) if self.accept("until") else value

    def expression(self):
        first = self.binary(0)
        if not self.accept("?"):
            return first
        return ("operator", "?", first, self.expression(), self.after(":").expression())

    def binary(self, lowest):
        left = self.primary()
        while (rank := _RANKS.get(self.tokens[-1], -1)) >= lowest:
            left = ("operator", self.word(), left, self.binary(rank + 1))
        return left

    def primary(self):
        word = self.word()
        if word in "-+!~":
            return ("operator", word, self.primary())
        if word[0].isdigit():
            return ("number", word)
        if word == "(":
            items = self.closed(")")
            return items[0] if len(items) == 1 else ("tuple", "", *items)
        if self.accept("("):
            call = ("call", word, *self.list(self.expression, ",;"))
            indices = self.list(self.index) if self.accept("for") else []
            self.after(")")
            return ("fold", "", call, *indices) if indices else call
        return ("subscript", word, *self.closed("]")) if self.accept("[") else ("name", word)

    def closed(self, bracket):
        items = self.list(self.expression, ",;")
        self.after(bracket)
        return items
