"""Parses a statement into the definition of an op."""

from collections.abc import Callable, Sized
from itertools import chain
from typing import TypeVar

from gen.errors import Place
from gen.front import lexer, limits
from gen.front.lexer import BadSyntax, Statement
from gen.front.report import Report, quoted
from gen.front.syntax import (
    CONSTANT,
    Binding,
    Declared,
    Definition,
    Expr,
    Is,
    Parameter,
    Variable,
    Word,
)

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: rank for rank, level in enumerate(_LEVELS, 1) for symbol in level.split()}
_ADVICE = {"=": "'==' compares", "and": "write '&&'", "or": "write '||'", "if": "write c ? a : b"}

_Item = TypeVar("_Item")


def parse(statement: Statement, report: Report) -> Definition | None:
    """None after a syntax error, or if it is empty."""
    try:
        return _Parser(statement, report).statement()
    except BadSyntax as error:
        report.add(Place(statement[0], error.offset), str(error))
        return None


class _Parser:
    def __init__(self, statement: Statement, report: Report) -> None:
        self._source, start, end = statement
        self._report = report
        self._tokens = lexer.tokens(self._source.text, start, end)
        self._kind, self._text, self._at = "", "", start  # the token ahead
        self._end = start  # of the token behind
        self._depth = 0
        self._nodes = 0
        self._indices: list[Declared] = []

    def statement(self) -> Definition | None:
        self._advance()
        if self._kind == "end":
            return None
        if self._text == "const":
            return self._constant()
        start = self._expect("op", "'op' (only an indented line continues the one above)").at
        name, at = self._expect("name", "the op's name")
        self._expect("(")
        inputs = self._list(self._parameter) if self._kind not in (";", ")") else ()
        scalars = self._list(self._parameter) if self._accept(";") and self._kind != ")" else ()
        self._expect(")", "',' or ')'")
        outputs = self._outputs(at)
        self._expect("for", "'for' and the op's types, as in 'for float'")
        variables = self._variables()
        signature = lexer.on_one_line(self._source.text[at : self._end])
        write = self._write()
        result = self._expression()
        bindings, conditions = self._clauses()
        return Definition(
            source=self._source,
            name=name,
            at=at,
            doc=lexer.comment_above(self._source, start),
            signature=signature,
            outputs=outputs,
            inputs=inputs,
            scalars=scalars,
            variables=variables,
            result=result,
            bindings=bindings,
            conditions=conditions,
            indices=tuple(self._indices),
            write=write,
        )

    def _constant(self) -> Definition:
        self._advance()
        name, at = self._expect("name", "the constant's name")
        self._expect("=")
        value = self._expression()
        if self._kind != "end":
            raise self._unexpected("an operator or the end of the constant")
        outputs = (Parameter("", at, Word("T", at)),)
        variables = (Variable("T", at, (Word("f64", at),)),)
        return Definition(
            self._source, CONSTANT + name, at, "", "", outputs, (), (), variables, value
        )

    def _write(self) -> Word | None:
        if self._text in ("-", "*", "/", "&", "^") and self._source.text.startswith(
            "=", self._at + 1
        ):
            raise BadSyntax(
                self._at, "a result may follow '=', '+=', 'max=' or 'min=', and no other"
            )
        word = self._advance() if self._text in ("+", "max", "min") else None
        self._expect("=")
        return word and Word(f"{word.text}=", word.at)

    def _parameter(self) -> Parameter:
        name, at = self._expect("name", "a parameter's name")
        whole = self._accept("[")
        if whole:
            self._expect("]")
        return Parameter(name, at, self._type(at), whole)

    def _type(self, at: int) -> Word:
        return self._expect("name", "a type") if self._accept(":") else Word("T", at)

    def _output(self, name: Word) -> Parameter:
        subscripts = self._arguments(name, "]") if self._accept("[") else None
        return Parameter(name.text, name.at, self._type(name.at), subscripts=subscripts)

    def _outputs(self, at: int) -> tuple[Parameter, ...]:
        if not self._accept("->"):
            return (Parameter("out", at, Word("T", at)),)
        if not self._accept("("):
            word = self._expect("name", "a type, or outputs in brackets")
            return (self._output(word) if self._kind == "[" else Parameter("out", at, word),)
        outputs = self._list(lambda: self._output(self._expect("name", "a parameter's name")))
        self._expect(")", "',' or ')'")
        return outputs

    def _variables(self) -> tuple[Variable, ...]:
        variables = [Variable("T", self._at, self._sets())]
        if self._kind == "in":
            raise BadSyntax(variables[0].at, "the first set is T's and has no name: 'for float'")
        while self._accept(","):
            name, at = self._expect("name", "a type variable, as in 'U in float'")
            self._expect("in", "'in' after a type variable (sets are joined with '|')")
            variables.append(Variable(name, at, self._sets()))
        return tuple(variables)

    def _sets(self) -> tuple[Word, ...]:
        return self._list(lambda: self._expect("name", "a dtype or a set, such as 'float'"), "|")

    def _clauses(self) -> tuple[tuple[Binding, ...], tuple[Expr, ...]]:
        bindings: list[Binding] = []
        conditions = []
        while self._kind != "end":
            if self._accept("where"):
                bindings += chain.from_iterable(self._list(self._entry))
            else:
                self._expect("require", "an operator or the end of the op")
                conditions.append(self._expression())
        return tuple(bindings), tuple(conditions)

    def _entry(self) -> list[Binding]:
        if self._accept("("):
            return self._unpacked()
        if self._kind != "name":
            raise self._unexpected("a name to define")
        target = self._primary()
        if target.kind is Is.CALL:
            raise BadSyntax(target.at, "'where' names values; define a function as an op")
        if target.kind is Is.NAME and self._kind == "in":
            self._declare(target)
            return []
        self._expect("=")
        return [Binding(target, self._expression())]

    def _unpacked(self) -> list[Binding]:
        names = self._list(lambda: self._name("a name to define"))
        self._expect(")", "',' or ')'")
        self._expect("=")
        value = self._expression()
        return [
            Binding(
                name,
                Expr(Is.PICK, f"{n} {len(names)}", (value,), names[0].at, value.start, value.end),
            )
            for n, name in enumerate(names)
        ]

    def _name(self, wanted: str) -> Expr:
        text, at = self._expect("name", wanted)
        return Expr(Is.NAME, text, (), at, at, self._end)

    def _declare(self, name: Expr) -> Expr:
        """Reads the range of an index, if one follows."""
        bounds = None
        if self._accept("in"):
            if self._text != "range":
                raise self._unexpected("range(n) or range(lo, hi)")
            bounds = self._nested(self._primary, Word(self._text, self._at))
            if bounds.kind is not Is.CALL or len(bounds.args) not in (1, 2):
                advice = f"; for a step, write it in the subscript, as in 2 * {name.text}"
                raise BadSyntax(
                    bounds.at, f"write range(n) or range(lo, hi){advice if bounds.args[2:] else ''}"
                )
        self._indices.append(Declared(name.text, name.at, bounds))
        return name

    def _expression(self) -> Expr:
        """Reads `a ? b : c ? d : e` in a loop, so that a long chain is not deep."""
        branches = []
        last = self._binary()
        while self._kind == "?":
            mark = self._advance()
            branches.append((last, mark, self._nested(self._expression, mark)))
            self._expect(":")
            last = self._binary()
        for condition, mark, chosen in reversed(branches):
            last = self._operator(mark, condition, chosen, last)
        return last

    def _binary(self) -> Expr:
        waiting: list[tuple[Expr, Word]] = []
        right = self._primary()
        while True:
            rank = _PRECEDENCE.get(self._kind, 0)
            while waiting and _PRECEDENCE[waiting[-1][1].text] >= rank:
                left, symbol = waiting.pop()
                right = self._operator(symbol, left, right)
            if not rank:
                return right
            waiting.append((right, self._advance()))
            right = self._primary()

    def _primary(self) -> Expr:
        kind = self._kind
        if kind not in ("name", "number", "(", "-", "+", "!", "~"):
            raise self._unexpected("a value")
        word = self._advance()
        if kind == "number":
            return Expr(Is.NUMBER, word.text, (), word.at, word.at, self._end)
        if kind == "(":
            what, args = Is.TUPLE, self._arguments(word, ")")
            if len(args) == 1:
                args[0].start, args[0].end = word.at, self._end
                return args[0]
        elif kind != "name":
            return self._operator(word, self._nested(self._primary, word))
        elif self._accept("("):
            return self._call(word)
        elif self._accept("["):
            what, args = Is.SUBSCRIPT, self._arguments(word, "]")
        else:
            return Expr(Is.NAME, word.text, (), word.at, word.at, self._end)
        self._count_node()
        return Expr(what, word.text, args, word.at, word.at, self._end)

    def _call(self, name: Word) -> Expr:
        """It may set its scalars apart with a semicolon, as its op does."""
        self._accept(";")
        args = self._items(name, ")", ";")
        indices: tuple[Expr, ...] = ()
        while args and self._accept("for"):
            indices += self._list(lambda: self._declare(self._name("the name of an index")))
            args += self._items(name, ")") if self._accept(";") else ()
        self._expect(")")
        self._count_node()
        call = Expr(Is.CALL, name.text, args, name.at, name.at, self._end)
        if not indices:
            return call
        return Expr(Is.FOLD, name.text, (call, *indices), name.at, name.at, self._end)

    def _arguments(self, opening: Word, closing: str) -> tuple[Expr, ...]:
        args = self._items(opening, closing)
        if args and self._kind == "for" and opening.text == "(":
            raise BadSyntax(self._at, "'for' belongs in a call that reduces, as in sum(x[j] for j)")
        self._expect(closing)
        return args

    def _items(self, opening: Word, closing: str, separator: str = ",") -> tuple[Expr, ...]:
        args = []
        while self._kind != closing:
            args.append(self._nested(self._expression, opening))
            self._check_length(args)
            if not (self._accept(",") or self._accept(separator)):
                break
        return tuple(args)

    def _operator(self, symbol: Word, *args: Expr) -> Expr:
        self._count_node()
        start = min(symbol.at, args[0].start)
        return Expr(Is.OPERATOR, symbol.text, args, symbol.at, start, args[-1].end)

    def _nested(self, read: Callable[[], Expr], opening: Word) -> Expr:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise BadSyntax(
                opening.at,
                f"an expression may nest at most {limits.NESTING} deep; name some of it in 'where'",
            )
        expr = read()
        self._depth -= 1
        return expr

    def _count_node(self) -> None:
        """Stops early on an op that is too big even before inlining."""
        self._nodes += 1
        if self._nodes > limits.NODES:
            raise BadSyntax(self._at, limits.TOO_MANY_NODES)

    def _check_length(self, items: Sized) -> None:
        if len(items) > limits.NODES:
            raise BadSyntax(self._at, f"a list may have at most {limits.NODES:,} items")

    def _list(self, read: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [read()]
        while self._accept(separator):
            items.append(read())
            self._check_length(items)
        return tuple(items)

    def _advance(self) -> Word:
        word = Word(self._text, self._at)
        self._end = self._at + len(self._text)
        self._kind, self._text, self._at = next(self._tokens)
        return word

    def _accept(self, kind: str) -> bool:
        if self._kind != kind:
            return False
        self._advance()
        return True

    def _expect(self, kind: str, wanted: str = "") -> Word:
        if self._kind != kind:
            raise self._unexpected(wanted or f"'{kind}'", kind)
        return self._advance()

    def _unexpected(self, wanted: str, kind: str = "") -> BadSyntax:
        found = "the end of the op" if self._kind == "end" else quoted(self._text)
        if self._kind in lexer.RESERVED:
            found = f"the reserved word {found}"
        elif self._text in _ADVICE and kind in ("require", ")"):
            found += f"; {_ADVICE[self._text]}"
        elif self._kind == "name" and kind in lexer.RESERVED:
            keywords = ("where", kind) if kind == "require" else (kind,)
            found += self._report.near_miss(self._text, keywords)
        return BadSyntax(self._at, f"expected {wanted}, found {found}")
