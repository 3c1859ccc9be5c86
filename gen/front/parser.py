"""Parses a statement into the definition of an op."""

from itertools import chain

from gen.errors import Place
from gen.front import lexer
from gen.front.bindings import STRAY_UNTIL
from gen.front.expressions import Expressions
from gen.front.lexer import BadSyntax, Statement
from gen.front.report import Report
from gen.front.syntax import CONSTANT, Binding, Definition, Expr, Is, Parameter, Variable, Word


def parse(statement: Statement, report: Report) -> Definition | None:
    """None after a syntax error, or if it is empty."""
    try:
        return _Parser(statement, report).statement()
    except BadSyntax as error:
        report.add(Place(statement[0], error.offset), str(error))
        return None


class _Parser(Expressions):
    def statement(self) -> Definition | None:
        self._advance()
        if self._kind == "end":
            return None
        if self._text == "const":
            return self._constant()
        start = self._expect("op", "'op' (only an indented line continues the one above)").at
        name, at = self._expect("name", "the op's name")
        if self._accept("="):
            return self._gradient(Word(name, at), lexer.comment_above(self._source, start))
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
        bindings, conditions, clauses = self._clauses()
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
            clauses=clauses,
        )

    def _gradient(self, name: Word, doc: str) -> Definition:
        if self._text != "grad":
            raise self._unexpected("grad(...), or parameters in brackets after the op's name")
        result = self._name("grad")
        self._expect("(")
        words = self._list(lambda: self._expect("name", "the name of an op, or of its input"))
        self._expect(")", "',' or ')' (grad takes names alone, as in grad(f, x))")
        if self._kind != "end":
            raise self._unexpected("the end of the op, which has the types of the one it derives")
        return Definition(self._source, *name, doc, "", (), (), (), (), result, derives=words)

    def _constant(self) -> Definition:
        self._advance()
        name, at = self._expect("name", "the constant's name")
        self._expect("=")
        value = self._expression()
        if value.kind is Is.TUPLE:
            raise BadSyntax(value.at, "a constant is one value")
        if self._kind != "end":
            raise self._unexpected("an operator or the end of the constant")
        outputs = (Parameter("", at, Word("T", at)),)
        variables = (Variable("T", at, (Word("f64", at),)),)
        return Definition(
            self._source, CONSTANT + name, at, "", "", outputs, (), (), variables, value
        )

    def _write(self) -> Word | None:
        if self._text in (*"-*/%&|^",) and self._source.text.startswith("=", self._at + 1):
            raise BadSyntax(self._at, "a result may follow only '=', '+=', 'max=' or 'min='")
        word = self._advance() if self._text in ("+", "max", "min") else None
        self._expect("=")
        return word and Word(f"{word.text}=", word.at)

    def _parameter(self) -> Parameter:
        name, at = self._expect("name", "a parameter's name")
        whole = self._accept("[")
        if whole:
            self._expect("]", "']' (an input names no axes; the result's subscripts do)")
        return Parameter(name, at, self._type(at), whole)

    def _type(self, at: int) -> Word:
        return self._expect("name", "a type") if self._accept(":") else Word("T", at)

    def _output(self, name: Word) -> Parameter:
        subscripts = self._arguments(name, "]") if self._accept("[") else None
        return Parameter(name.text, name.at, self._type(name.at), subscripts=subscripts)

    def _outputs(self, at: int) -> tuple[Parameter, ...]:
        if not self._accept("->"):
            return (Parameter("out", at, Word("T", at)),)
        if self._kind == "[":
            raise BadSyntax(self._at, "an output that names its axes has a name too, as in out[i]")
        if not self._accept("("):
            word = self._expect("name", "a type, or outputs in brackets")
            if self._kind == ":":
                raise BadSyntax(word.at, f"write {word.text}[i]: f32, or ({word.text}: f32)")
            output = self._output(word) if self._kind == "[" else Parameter("out", at, word)
            if self._kind == ",":
                raise BadSyntax(word.at, "put brackets round several outputs, as in (a[i], b[i])")
            return (output,)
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

    def _clauses(self) -> tuple[tuple[Binding, ...], tuple[Expr, ...], tuple[Binding, ...]]:
        bindings: list[Binding] = []
        clauses: list[Binding] = []
        conditions = []
        while self._kind != "end":
            if self._accept("where"):
                bindings += chain.from_iterable(self._list(self._entry))
            elif self._text == "grad":
                self._advance()
                clauses += self._list(self._clause)
            elif self._text == "until":
                raise BadSyntax(self._at, STRAY_UNTIL)
            else:
                self._expect("require", "an operator or the end of the op")
                conditions.append(self._expression())
        return tuple(bindings), tuple(conditions), tuple(clauses)

    def _clause(self) -> Binding:
        if self._kind != "name":
            raise self._unexpected("the name of an input, as in 'grad x = ...'")
        target = self._primary()
        if target.kind in (Is.CALL, Is.FOLD):
            raise BadSyntax(target.at, "a 'grad' clause names an input, as in 'grad x = ...'")
        if target.text == "grad" and self._kind == "name":
            raise BadSyntax(target.at, "write 'grad' once, as in 'grad x = ..., y = ...'")
        self._expect("=")
        return Binding(target, self._expression())

    def _entry(self) -> list[Binding]:
        if self._accept("("):
            return self._unpacked()
        target = self._target()
        if target.text == "until" and self._kind not in ("=", "in", ","):
            raise BadSyntax(target.at, "'until' follows its step, with no comma between them")
        if target.text == "grad" and self._kind == "name":
            raise BadSyntax(target.at, "a 'grad' clause follows 'where' with no comma between them")
        if target.kind is Is.NAME and self._kind == "in":
            self._declare(target)
            return []
        if self._kind == "," and target.kind is Is.NAME:
            raise BadSyntax(
                target.at, "to unpack values, put their names in brackets: (a, b) = ..."
            )
        self._expect("=")
        return [Binding(target, self._expression(), self._until())]

    def _until(self) -> Expr | None:
        if self._text != "until":
            return None
        self._advance()
        condition = self._expression()
        if self._text == "until":
            raise BadSyntax(self._at, "a step has one 'until'; join its conditions with '||'")
        return condition

    def _target(self) -> Expr:
        if self._kind != "name":
            raise self._unexpected("a name to define")
        target = self._primary()
        if target.kind in (Is.CALL, Is.FOLD):
            raise BadSyntax(target.at, "'where' names values; define a function as an op")
        return target

    def _unpacked(self) -> list[Binding]:
        names = self._list(self._target)
        self._expect(")", "',' or ')'")
        self._expect("=")
        value, until = self._expression(), self._until()
        return [
            Binding(
                name,
                Expr(Is.PICK, f"{n} {len(names)}", (value,), names[0].at, value.start, value.end),
                until,
            )
            for n, name in enumerate(names)
        ]
