"""Writes the part of a window.

include/opkiln/kernel.h says what its macros mean on the cpu, and
runtime/families/window/before.j2 on a device.
"""

from collections.abc import Sequence

from gen.back.c.statements import Names, Statements, block, listed, slot_lines
from gen.back.sites import subscripts_of
from gen.back.uniforms import Uniforms
from gen.back.values import Tag, Value
from gen.back.window import Block, Rounds, Scope, Window
from gen.graph import mask_of

_LAST_BIT = 31  # of okl_reader.steady, which is never set


def window_body(window: Window, uniforms: Uniforms) -> list[str]:
    names = {value: f"s{value.number}[j]" for value in window.values if value.do is Tag.SLOT}
    return slot_lines(window.slots) + _Writer(window, uniforms).scope(window.scope, names, ())


class _Writer:
    def __init__(self, window: Window, uniforms: Uniforms) -> None:
        self._window, self._write = window, Statements(uniforms, window.scopes, window.values)
        self._numbers = {site: number for number, site in enumerate(window.sites)}
        self._results: dict[Value, list[Value]] = {}
        for value in window.values:
            if value.do is Tag.FOLDED:
                self._results.setdefault(value.args[0], []).append(value)

    def scope(self, scope: Scope, names: Names, carried: Sequence[Value]) -> list[str]:
        """Its results go to `carried`, or with none of those to the outputs."""
        lines = []
        for value in scope.once:
            if value.do is Tag.SITE:
                lines += self._site(value, names)
                lines.append(f"const i64 {names[value]}[] = {listed(subscripts_of(value), names)};")
            elif value.do is Tag.FETCH:
                lines += self._fetch(value, names, None)
            elif value.do in (Tag.FAR, Tag.NEAR):
                names[value] = f"{value.do.name.lower()}{self._loop_of(value, names)}"
            else:
                lines += self._write.define([value], names)
        for statement in scope.statements:
            if isinstance(statement, Block):
                lines += self._block(statement, scope, names, carried)
            else:
                lines += self._rounds(statement, scope, names)
        return lines

    def _loop_of(self, share: Value, names: Names) -> str:
        return names[share.args[0]].removeprefix("OKL_ROUND(").removesuffix(")")

    def _site(self, site: Value, names: Names) -> list[str]:
        names[site] = self._write.fresh("p")
        axes = site.args[len(subscripts_of(site)) :]
        return [f"const i64 {names[site]}_axes[] = {listed(axes, names)};"]

    def _fetch(self, fetch: Value, names: Names, offset: int | None) -> list[str]:
        (site, *shifts), name = fetch.args, self._write.fresh("r")
        sure = int(fetch.name[::-1] or "0", 2)
        how = f"{names[site]}, {self._numbers[site]}, {site.number}, {len(shifts) // 2}, {sure}"
        names[fetch] = name if offset is None else f"{name}[j]"
        call = (
            f"OKL_FETCH_ONE({fetch.type}, {name}"
            if offset is None
            else f"OKL_FETCH({fetch.type}, {name}, {offset}"
        )
        return [f"const i64 {name}_shifts[] = {listed(shifts, names)};", f"{call}, {how});"]

    def _block(self, its: Block, scope: Scope, names: Names, carried: Sequence[Value]) -> list[str]:
        lines, each, after, sites = [], [], [], []
        for fetch in its.fetches:
            lines += self._fetch(fetch, names, scope.offsets[fetch])
        values = its.values
        if all(value.do is not Tag.SITE for value in values):
            draws, values = self._write.draw_ahead(values, {*its.kept, *its.results}, names)
            lines += draws
        for value in values:
            if value.do is not Tag.SITE:
                each += self._write.define([value], names)
                continue
            lines += self._site(value, names)
            site, subscripts = names[value], subscripts_of(value)
            lines.append(f"OKL_SITE({site}, {len(subscripts)}, {scope.offsets[value]});")
            each += [f"{site}[{d} * OKL_N + j] = {names[s]};" for d, s in enumerate(subscripts)]
            sites.append(min(self._numbers[value], _LAST_BIT))
            after.append(f"OKL_AIM({site}, {sites[-1]}, {value.number});")
        if its.results and carried:
            each += [
                f"{names[to]} = {names[v]};" for to, v in zip(carried, its.results, strict=True)
            ]
        elif its.results:
            each += self._write.stores(self._window.stores, names)
        for value in its.kept:
            array = self._write.fresh("a")
            lines.append(f"OKL_ARRAY({value.type}, {array}, {scope.offsets[value]});")
            each.append(f"{array}[j] = {names[value]};")
            names[value] = f"{array}[j]"
        loop = f"OKL_EACH_AIMED({mask_of(set(sites)):#x}u)" if sites else "OKL_EACH"
        return lines + (block(loop, each) if each else []) + after

    def _rounds(self, rounds: Rounds, scope: Scope, names: Names) -> list[str]:
        """Floats are summed in blocks of terms, so that a long sum loses less."""
        lines, starts, inner = [], [], dict(names)
        fresh, added, joins = [], [], []
        for fold in [] if rounds.depth else rounds.folds:
            held = self._write.fresh("t") + "_{}"
            for n, (value, start) in enumerate(zip(fold.carried, fold.starts, strict=True)):
                array, offset = held.format(n), scope.offsets[value]
                lines.append(f"OKL_ARRAY({value.type}, {array}, {offset});")
                starts.append(f"{array}[j] = {names[start]};")
                inner[value] = f"{array}[j]"
                if fold.sums_floats:
                    lines.append(
                        f"OKL_ARRAY({value.type}, {array}_new, {offset + value.type.size});"
                    )
                    fresh.append(f"{array}_new[j] = {names[start]};")
                    total = f"{value.type}_add({array}[j], {array}_new[j])"
                    added.append(f"{array}[j] = from{rounds.number} ? {total} : {array}_new[j];")
                    inner[value] = f"{array}_new[j]"
            macro = "OKL_JOIN" if len(fold.carried) == 1 else "OKL_JOIN_PICKS"
            arrays = ", ".join(map(held.format, range(len(fold.carried))))
            joins.append(f"{macro}({rounds.number}, {fold.starts[0].type}, {fold.join}, {arrays});")
            results = self._results.get(fold.value, ())
            names |= {value: f"{held.format(value.number)}[j]" for value in results}
        number, length = rounds.number, names[rounds.range.args[1]]
        outer = self._write.counters
        self._write.counters = outer | {rounds.range.number: f"OKL_ROUND({number})"}
        body = self.scope(rounds.body, inner, [c for fold in rounds.folds for c in fold.carried])
        self._write.counters = outer
        lines += block("OKL_EACH", starts) if starts else []
        if added:
            end = f"OKL_BLOCK_END({number}, {length})"
            body = block(f"OKL_ROUNDS({number}, from{number}, {end})", body)
            body = [*block("OKL_EACH", fresh), *body, *block("OKL_EACH", added)]
            lines += block(f"OKL_BLOCKS({number}, {length})", body)
        else:
            lines += block(f"OKL_ROUNDS({number}, 0, {length})", body)
        return lines + joins if self._window.counters[number].joins else lines
