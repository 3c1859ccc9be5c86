"""Gives each attention in an op a pass of its own, before the rest is cut."""

from collections.abc import Sequence

from gen.dtypes import DType
from gen.graph import bits, reachable
from gen.ir import Do, Node
from gen.passes.attention import Attention, find_attention, has_loop
from gen.passes.cutting import Cutter
from gen.passes.framing import Crowded, Output
from gen.passes.placing import AttentionFramer
from gen.passes.products import held_as
from gen.passes.ranges import indices_of
from gen.passes.storing import Search


class Attender(Cutter):
    def attend(self, outputs: Sequence[Output], others: Sequence[Node]) -> list[Output]:
        """Gives the outputs that are still to be written. `others` are the op's other roots."""
        left, refused = [*outputs], set[Node]()
        while True:
            roots = self._now([*others, *(each.value for each in left)])
            folds = (n for n in reachable(roots) if n.do is Do.FOLD and n not in refused)
            found = next(filter(None, (find_attention(self._ranges, f) for f in folds)), None)
            if not found:
                return left
            loops = self._loops_in(found)
            if loops is None:
                refused.add(found.mean)
            elif loops:
                for output, dtype in loops:
                    self._store([output], dtype)
            else:
                try:
                    left = self._attention(found, left, self._now(others))
                except Crowded:
                    refused.add(found.mean)

    def _loops_in(self, its: Attention) -> list[tuple[Output, DType | None]] | None:
        """What has loops of its own, and so must be stored first; None if that cannot be."""
        ranges = self._ranges
        rest = [its.score, *its.constants, *its.keys.args]
        nodes = reachable(rest, lambda node: not has_loop(node))
        loops = [node for node in nodes if has_loop(node) and node is not its.product]
        sides = [side for side in dict.fromkeys(its.sides) if any(map(has_loop, reachable([side])))]
        search = Search(ranges, [its.mean], lambda _: None, False)
        found: list[tuple[Output, DType | None]] = []
        for node in [*loops, *sides]:
            if (axes := search.axes(node)) is None:
                return None
            found.append((Output(0, axes, node), held_as(ranges, node) if node in sides else None))
        return found[:1]  # the next may have this one in it

    def _attention(
        self, its: Attention, left: list[Output], others: Sequence[Node]
    ) -> list[Output]:
        """It writes the op's own outputs where nothing else needs what it works out."""
        now = [each._replace(value=self._now([each.value])[0]) for each in left]
        rows, own = its.log_sums[0].free, {its.mean, *its.log_sums}
        result = self._direct(now, its.mean.free, {its.mean}, own, its)
        summary = self._direct([o for o in now if o != result], rows, {*its.log_sums}, own, its)

        def needs(*direct: Output | None) -> set[Node]:
            rest = [*others, *(each.value for each in now if each not in direct)]
            return own.intersection(reachable(rest, lambda node: node not in own))

        if its.mean in needs(result, summary):
            result = None
        if needs(result, summary) - {its.mean}:
            summary = None
        wanted = needs(result, summary)
        column = [] if its.roles.column is None else [its.roles.column]
        stored, outputs = dict[Node, Node](), []
        for direct, values, axes in (
            (result, [its.mean], self.axes([*bits(rows), *column])),
            (summary, [each for each in its.log_sums if each in wanted], self.axes(bits(rows))),
        ):
            if not direct and values:
                direct = Output(self._reserve(its.mean.type, axes), axes, values[0])
                stored |= dict.fromkeys(values, self._read(direct.tensor, axes, its.mean.type))
            outputs += [direct] if direct else []
        framer = AttentionFramer(its, outputs, self._ranges)
        self.passes.append(framer.build(self._form.dtypes[self._own :]))
        self._stored |= stored
        return [each for each, is_now in zip(left, now, strict=True) if is_now not in outputs]

    def _direct(
        self, outputs: Sequence[Output], indices: int, of: set[Node], own: set[Node], its: Attention
    ) -> Output | None:
        """The first with those indices that is a plain function of one of those values."""
        for output in outputs:
            nodes = reachable([output.value], lambda node: node not in own)
            if (
                indices_of(filter(None, output.axes)) == indices
                and output.value.type is its.mean.type
                and not of.isdisjoint(nodes)
                and (its.mean in of or its.mean not in nodes)
                and not any(has_loop(node) for node in nodes if node not in own)
            ):
                return output
        return None
