"""Gives each attention in an op a pass of its own, before the rest is cut."""

from collections.abc import Sequence

from gen.dtypes import DType
from gen.graph import bits, reachable
from gen.ir import Do, Node
from gen.passes.aiming import Aimer
from gen.passes.attention import Attention, find_attention, has_loop
from gen.passes.framing import Crowded, Output
from gen.passes.placing import AttentionFramer
from gen.passes.products import held_as
from gen.passes.ranges import indices_of
from gen.passes.storing import Search


class Attender(Aimer):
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
                    left = self._attention(found, left, others)
                except Crowded:
                    refused.add(found.mean)

    def _loops_in(self, its: Attention) -> list[tuple[Output, DType | None]] | None:
        """What has loops of its own, and so must be stored first; None if that cannot be."""
        ranges = self._ranges
        rest = [its.score, *its.constants, *its.keys.args]
        nodes = reachable(rest, lambda node: not has_loop(node))
        loops = [node for node in nodes if has_loop(node) and node is not its.product]
        sides = [side for side in dict.fromkeys(its.sides) if any(map(has_loop, reachable([side])))]
        search = Search(ranges, [its.mean, *sides], lambda _: None, False)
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
        self._stored |= its.by_hand
        now = [each._replace(value=self._now([each.value])[0]) for each in left]
        own = its.mean, its.log_sum
        direct = {value: output for value in own if (output := _direct(now, value, own))}
        rows, stored, outputs = bits(its.log_sum.free), dict[Node, Node](), list[Output]()
        for value in own:  # the mean comes first, since its output may read the other
            rest = [*self._now(others), *(o.value for o in now if o not in direct.values())]
            if value in reachable(rest, lambda node: node not in own):
                direct.pop(value, None)
                axes = self.axes([*rows, *bits(value.free & ~its.log_sum.free)])
                outputs.append(Output(self.reserve(value.type, axes), axes, value))
                stored[value] = self._read(outputs[-1].tensor, axes, value.type)
            elif value in direct:
                outputs.append(direct[value])
        framer = AttentionFramer(its, outputs, self._ranges)
        self.passes.append(framer.build(self._form.dtypes[self._own :]))
        self._stored |= stored
        return [each for each, is_now in zip(left, now, strict=True) if is_now not in outputs]


def _direct(outputs: Sequence[Output], value: Node, own: Sequence[Node]) -> Output | None:
    """The first with the indices of the mean, or of the log sum, that is a plain function of it."""
    for output in outputs:
        nodes = reachable([output.value], lambda node: node not in own)
        if (
            indices_of(filter(None, output.axes)) == value.free
            and output.value.type is value.type
            and next((each for each in own if each in nodes), None) is value
            and not any(has_loop(node) for node in nodes if node not in own)
        ):
            return output
    return None
