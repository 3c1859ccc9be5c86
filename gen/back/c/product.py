"""Writes the functions of a product's factors.

runtime/families/product/before.j2 says what their macros mean. In a body, @ is the code's name.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from gen.back.c.expression import expression
from gen.back.c.prepare import uniform_stores
from gen.back.c.statements import Names, Statements, block, listed
from gen.back.folds import Fold
from gen.back.product import Factor, Factors
from gen.back.uniforms import Uniforms
from gen.back.values import Tag, Value
from gen.graph import IN_STEP, reachable
from gen.scopes import Scopes

_SPARE_WORDS = 10  # of a span, for the bytes around it that wide loads bring


class Function(NamedTuple):
    gives: str
    parameters: str
    body: list[str]


def raw_words(factors: Factors, factor: Factor) -> list[int]:
    """Where each span lies among the words that a run is fetched into, then where those end."""
    starts = [0]
    for span in factor.spans:
        starts.append(starts[-1] + factors.span_bytes[span] // 4 + _SPARE_WORDS)
    return starts


def device_functions(factors: Factors, uniforms: Uniforms) -> dict[str, Function]:
    """They leave a factor's last rounding to the kernel, which packs its values. But a `make` that
    returns true has packed them itself."""
    functions = {}
    if factors.totals:
        functions["totals"] = Function("void", "OKL_LANES *e", _totals(factors.totals, uniforms))
    for number, entry in enumerate(factors.tables):
        lines, names = defined([entry], uniforms)
        body = [*lines, f"return {names[entry]};"]
        functions[f"table{number}"] = Function("f32", "OKL_LANES *e, u32 entry", body)
    for number, factor in enumerate(factors.each):
        type, place = factor.value.type, "OKL_LANES *e, const i64 *at"
        lines, names = defined([factor.value], uniforms)
        body = [*lines, f"return {names[factor.value]};"]
        functions[f"factor{number}"] = Function(type.name, place, body)
        if factor.run:
            fetch, make = _fetch(factors, factor, uniforms), _make(factors, factor, uniforms)
            functions[f"fetch{number}"] = Function("void", f"{place}, u32 *raw", fetch)
            takes = f"{place}, const u32 *raw, {type} *to, u32 *words"
            functions[f"make{number}"] = Function("bool", takes, make)
    return functions


def defined(
    roots: Sequence[Value], uniforms: Uniforms, known: Names | None = None
) -> tuple[list[str], Names]:
    """The statements that work them out from what is `known`, and the name of each."""
    names = dict(known or {})
    values = reachable(roots, lambda value: value not in uniforms.words and value not in names)
    outside = [v for v in values if v not in names and not v.free and not v.varies & IN_STEP]
    return Statements(uniforms, Scopes(roots), values).define(outside, names), names


def _fetch(factors: Factors, factor: Factor, uniforms: Uniforms) -> list[str]:
    roots = [value for span in factor.spans for value in (*span.first, *factors.sizes[span])]
    (lines, names), starts = defined(roots, uniforms), raw_words(factors, factor)
    for number, span in enumerate(factor.spans):
        how = f"{factor.first_site + number}, {span.tensor}, {len(span.first)}, {span.axis}"
        lines += [
            f"const i64 span{number}[] = {listed(span.first, names)};",
            f"const i64 span{number}_axes[] = {listed(factors.sizes[span], names)};",
            f"OKL_FETCH_SPAN(raw + {starts[number]}, span{number}, {how}, {span.length});",
        ]
    return lines


def _make(factors: Factors, factor: Factor, uniforms: Uniforms) -> list[str]:
    lines, starts = [], raw_words(factors, factor)
    for number, span in enumerate(factor.spans):
        how = f"{factor.first_site + number}, {span.tensor}, {span.length}"
        lines.append(f"u32 span{number}[{starts[number + 1] - starts[number]}];")
        lines.append(f"OKL_ALIGN_SPAN(span{number}, raw + {starts[number]}, {how});")
    if factor.pairs:
        dtypes = ", ".join(expression(dtype, []) for dtype in factor.pairs[0].args[-2:])
        paired = [*_stored("words", factor.pairs, uniforms), "return true;"]
        lines += block(f"if (OKL_SCALES_PAIRS({dtypes}))", paired)
    return [*lines, *_stored("to", factor.lanes, uniforms), "return false;"]


def _stored(array: str, values: Sequence[Value], uniforms: Uniforms) -> list[str]:
    lines, names = defined(values, uniforms)
    return lines + [f"{array}[{n}] = {names[value]};" for n, value in enumerate(values)]


def _totals(totals: Sequence[Value], uniforms: Uniforms) -> list[str]:
    """The threads of a group share out each loop, and folds that can run together share one."""
    hosts = {value: word for value, word in uniforms.words.items() if value not in totals}
    values = reachable(totals, lambda value: value not in hosts)
    scopes, names, lines = Scopes(totals), Names(), []
    write = Statements(replace(uniforms, words=hosts), scopes, values)
    waiting = [value for value in values if not value.free and value.do is not Tag.RANGE]
    while waiting:
        folds: list[Fold] = []
        for value in [*waiting]:
            needs = () if value in hosts else scopes.needs(value)
            if any(need in waiting for need in needs):
                continue
            if value.do is not Tag.FOLD:
                lines += write.define([value], names)
                waiting.remove(value)
            elif not folds or Fold.of(value).ranges == folds[0].ranges:
                folds.append(Fold.of(value))
        lines += _shared_loop(folds, write, scopes, names) if folds else []
        waiting = [value for value in waiting if all(value is not f.value for f in folds)]
    for total in totals:
        lines += uniform_stores("e->uniforms", total, uniforms.words[total], names[total])
    return lines


def _shared_loop(
    folds: Collection[Fold], write: Statements, scopes: Scopes[Tag], names: Names
) -> list[str]:
    lines, inner, joins = [], dict(names), list[str]()
    for fold in folds:
        (span,), type = fold.ranges, fold.starts[0].type
        held = names[fold.value] = write.fresh("t") + "_{}"
        lines += [f"{s.type} {held.format(n)} = {names[s]};" for n, s in enumerate(fold.starts)]
        inner |= {value: held.format(n) for n, value in enumerate(fold.carried)}
        joins.append(f"({type}, {fold.join}, {type}_share, {held.format(0)}, {len(joins)});")
    counter = write.counters[span.number] = write.fresh("n")
    body = sorted({v for fold in folds for v in scopes.body(fold.value)}, key=lambda v: v.serial)
    first, end = (names[bound] for bound in span.args)
    each = [f"const i64 {counter} = {first} + OKL_ROUND;", *write.define(body, inner)]
    for fold in folds:  # a sum carries what it has lost as well
        total, *lost = (inner[value] for value in fold.nexts)
        held, *rest = (inner[value] for value in fold.carried)
        each.append(f"{held} = OKL_ROUND_COUNTS ? {total} : {held};")
        each += [f"{rest[0]} = OKL_FEW_ROUNDS ? 0 : {name};" for name in lost]
    head = f"OKL_SHARED_ROUNDS({first}, {end})"
    posts, takes = ([macro + join for join in joins] for macro in ("OKL_POST", "OKL_COLLECT"))
    return [*lines, *block(head, each), *posts, "OKL_MEET;", *takes, "OKL_MEET;"]
