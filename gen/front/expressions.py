"""Reads expressions, and the tokens of a statement, for the parser."""

from collections.abc import Callable, Sized
from typing import TypeVar

from gen import limits
from gen.front import lexer
from gen.front.lexer import BadSyntax, Statement
from gen.front.report import Report, quoted
from gen.front.syntax import Declared, Expr, Is, Word

_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: rank for rank, level in enumerate(_LEVELS, 1) for symbol in level.split()}
_ADVICE = {"=": "'==' compares", "and": "write '&&'", "or": "write '||'", "if": "write c ? a : b"}

_Item = TypeVar("_Item")


class Expressions:
    def __init__(self, statement: Statement, report: Report) -> None:
        self._source, start, end = statement
        self._report = report
        self._tokens = lexer.tokens(self._source.text, start, end)
        self._kind, self._text, self._at = "", "", start  # the token ahead
        self._end = start  # of the token behind
        self._depth = 0
        self._nodes = 0
        self._indices: list[Declared] = []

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
            if self._kind == "[":
                raise BadSyntax(self._at, f"subscripts share their brackets: {word.text}[i, j]")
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
            if self._kind == "[":
                raise BadSyntax(self._at, "'for' and its indices go after the last argument")
            args += self._items(name, ")") if self._accept(";") else ()
        self._expect(")")
        self._count_node()
        call = Expr(Is.CALL, name.text, args, name.at, name.at, self._end)
        if not indices:
            return call
        return Expr(Is.FOLD, name.text, (call, *indices), name.at, name.at, self._end)

    def _arguments(self, opening: Word, closing: str) -> tuple[Expr, ...]:
        args = self._items(opening, closing)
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
            if self._kind == "for" and kind in ("require", ")", "]"):
                found += "; it belongs in a call that reduces, as in sum(x[j] for j)"
        elif self._kind in (":", "[") and wanted == "a value":
            found += "; there are no slices or lists, so name an index, as in sum(x[i, j] for j)"
        elif self._text in _ADVICE and kind in ("require", ")"):
            found += f"; {_ADVICE[self._text]}"
        elif self._kind == "name" and kind in lexer.RESERVED:
            keywords = ("where", kind) if kind == "require" else (kind,)
            found += self._report.near_miss(self._text, keywords)
        return BadSyntax(self._at, f"expected {wanted}, found {found}")
