"""Cuts the passes that write at computed places."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext

from gen.dtypes import BOOL
from gen.graph import bits, reachable
from gen.ir import Do, Node
from gen.passes.cutting import Cutter
from gen.passes.framing import Output, Request, Unaimed
from gen.passes.products import find_product
from gen.passes.ranges import indices_of
from gen.passes.scanning import (
    has_scans,
)
from gen.passes.work import Axis, Choice, Family, Unsupported

_MOST_AIMED = 1 << 18  # results that a product stores one by one, to save a launch
_MOST_PLACES = 12  # outputs and indices of such a product


class Aimer(Cutter):
    def scatter(self, output: int, place: Sequence[Node], value: Node, write: str) -> None:
        frame = self._frame_of(place)
        if write == "=":
            value = self._copies.get((value, self._ranges.dtypes[output]), value)
        written, computed = self._aimed(output, place, value)
        roots = [value, *computed]
        with ExitStack() as otherwise:
            if write == "=" and (sweep := self._store_scans(roots, indices_of(frame))):
                yes = self._ranges.graph.node(Do.CONST, BOOL, value=1)
                choice = Choice(yes, "where racing stores stay whole", whole=output)
                with self._under(choice, True):
                    swept, aim = self._aimed(output, place, value, sweep.along)
                    self._sweep([swept], frame, sweep, aim)
                otherwise.enter_context(self._under(choice, False))
            self._store_scans(roots)
            (term, *aim), repeats = self._settle(roots, indices_of(frame) << 1, lambda _: True)
            request = Request(
                frame, (written._replace(value=term),), Family.SCATTER, aim=tuple(aim)
            )
            self.passes.append(self._framed(request, repeats, write=write))

    def _frame_of(self, place: Sequence[Node]) -> tuple[Axis, ...]:
        return self.axes(list(dict.fromkeys(n for each in place for n in bits(each.free))))

    def _aimed(
        self, output: int, place: Sequence[Node], value: Node, along: int = -1
    ) -> tuple[Output, list[Node]]:
        """The output steps along the indices that stand alone, but not along a scan's."""

        def is_alone(s: Node) -> bool:
            uses = sum(other.free >> s.number & 1 for other in place) if s.do is Do.NAMED else 0
            return uses == 1 and s.number != along

        axes = tuple(self.axes([s.number])[0] if is_alone(s) else None for s in place)
        return Output(output, axes, value), [s for s in place if not is_alone(s)]

    def multiply_to_places(
        self, places: Sequence[Sequence[Node]], results: Sequence[Node]
    ) -> AbstractContextManager[None]:
        """Where one small product gives all outputs, it writes them itself. The passes that are
        added in this context run otherwise."""
        ranges, frame = self._ranges, self._frame_of(places[0])
        aimed = [self._aimed(n, *pair) for n, pair in enumerate(zip(places, results, strict=True))]
        group, aim = [output for output, _ in aimed], [s for _, its in aimed for s in its]
        product = find_product(ranges, self._folds(group, indices_of(frame)))
        folds = self._folds(group)
        if (
            not (product and aim)
            or len(group) + len(frame) > _MOST_PLACES
            or any({*self._frame_of(place)} != {*frame} for place in places)
            or any(node.do in (Do.FOLD, Do.RECURRENCE) for node in reachable(aim))
            or has_scans([*results, *aim])
            or not {*product.folds}.isdisjoint(reachable(arg for f in folds for arg in f.args))
        ):
            return nullcontext()
        widest = max((o.tensor for o, its in aimed if its), key=lambda n: ranges.dtypes[n].size)
        choice = Choice(
            ranges.is_at_most(indices_of(frame), _MOST_AIMED),
            f"for up to {_MOST_AIMED} results, where racing stores stay whole",
            ranges.graph.node(Do.CONST, BOOL, value=0),
            widest,
        )
        passes, scratch, cheap = len(self.passes), len(self._scratch), len(self.cheap)
        stored, self._aim = dict(self._stored), tuple(aim)
        try:
            with self._under(choice, True):
                self._product(group, frame, product)
        except (Unaimed, Unsupported):
            del self.passes[passes:], self._scratch[scratch:], self.cheap[cheap:]
            self._stored = stored
            return nullcontext()
        return self._under(choice, False)
