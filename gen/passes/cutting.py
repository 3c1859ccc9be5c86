"""Cuts an op with named indices into passes, and picks the family of each."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from gen.dtypes import DType, Kind
from gen.graph import bits, mask_of, reachable
from gen.ir import Do, Form, Node, Op, Requirement
from gen.passes.folding import Way, find_ways
from gen.passes.framing import Crowded, Output, Request, Unaimed
from gen.passes.products import Product, few_filters, find_product, is_normed, narrowed, riding
from gen.passes.ranges import Ranges, Runs, indices_of
from gen.passes.scanning import (
    Sweep,
    find_sweep,
    first_to_store,
    has_scans,
    is_better_apart,
    is_per_row,
)
from gen.passes.schedule import Over, Schedule
from gen.passes.storing import FRAME, Search, streams
from gen.passes.work import Axis, Family, Scratch
from gen.scopes import Scopes

_FEW_PASSES = 12  # past these, no more get a way of their own that takes much code


_Verdict = Callable[[Node], bool | None]


class Cutter(Schedule):
    """With `fuses`, folds inside others stay there. `cheap` says when that would do no harm."""

    def __init__(
        self, op: Op, form: Form, ranges: Ranges, scratch: list[Scratch], fuses: bool
    ) -> None:
        super().__init__(op, form, ranges, scratch)
        self._fuses = fuses
        self.cheap: list[Node] = []
        self._aim: tuple[Node, ...] = ()  # the computed subscripts of the outputs in hand
        self._copies: dict[tuple[Node, DType], Node] = {}  # the read of what an output now holds

    def over_frame(self, results: Sequence[Node], requirements: Sequence[Requirement]) -> None:
        self._store_scans(results)
        results, repeats = self._settle(results, FRAME)
        checks = tuple(self._closed(each, lambda _: False) for each in requirements)
        per_row = not self._form.gradient and is_per_row(results)
        results = self._store_totals(results, per_row)
        request = Request(None, self._frame_outputs(results), requirements=checks, is_last=True)
        if request.outputs or checks:
            self.passes.append(self._framed(request, repeats, per_row=per_row))

    def store_over_frame(self, outputs: Sequence[Output], per_row: bool) -> None:
        """In scratch memory that lies by the frame's rows, or by its elements."""
        values = [each.value for each in outputs]
        self._store_scans(values)
        settled, repeats = self._settle(values, FRAME)
        pairs = zip(outputs, self._store_totals(settled, per_row), strict=True)
        request = Request(None, tuple(output._replace(value=value) for output, value in pairs))
        self.passes.append(self._framed(request, repeats, per_row=per_row))

    def check(self, requirement: Requirement) -> None:
        ranges, zero = self._ranges, self._ranges.number(0)
        requirement = self._closed(
            requirement, lambda n: ranges.of[n].first is zero and ranges.of[n].runs is Runs.FIXED
        )
        frame = self.axes(bits(requirement.condition.free))
        self.passes.append(
            self._framed(Request(frame, (), Family.MAP, requirements=(requirement,)))
        )

    def write(self, outputs: Sequence[Output], replaces: bool) -> None:
        """Outputs with the same indices share a pass, and those with fewer may ride in it, if
        each `replaces` what it held."""
        groups = sorted(self._groups(outputs), key=lambda group: -len(group[0].axes))
        while groups:
            group = groups.pop(0)
            over = self._along(group)
            for other in [*groups] if replaces and not self._scans(group) else []:
                if self._scans(other):
                    continue
                if rides := self._rides(other, group, over):
                    groups.remove(other)
                    group, over = group + other, rides
            self._pass(group, over)
            for output in group if replaces else []:
                if output.tensor not in self.added_to:
                    self._remember(output)

    def _remember(self, output: Output) -> None:
        """Later passes read a total back from an output that holds it unrounded."""
        (value,) = self._now([output.value])
        axes, dtype = tuple(filter(None, output.axes)), self._ranges.dtypes[output.tensor]
        if self._folds([output], indices_of(axes)) and dtype.compute is value.type:
            self._copies[output.value, dtype] = self._read(output.tensor, axes, value.type)
        if value.type is self._ranges.dtypes[output.tensor] and self._folds(
            [output], indices_of(axes)
        ):
            self._stored[value] = self._read(output.tensor, axes, value.type)

    def _closed(self, requirement: Requirement, is_axis: Callable[[int], bool]) -> Requirement:
        """The same, for all values of each index that the check's frame will not have."""
        ranges, holds = self._ranges, requirement.condition
        while left := [number for number in bits(holds.free) if not is_axis(number)]:
            inner = max(left, key=self._nesting)
            holds = ranges.graph.node(Do.FOLD, holds.type, holds, ranges.span(inner), name="all")
        return replace(requirement, condition=holds)

    def _nesting(self, number: int) -> int:
        """More than that of any index in its range."""
        depth, outer = 0, 1 << number
        while outer and depth <= len(self._ranges.of):
            depth, inner, outer = depth + 1, outer, 0
            for each in bits(inner):
                outer |= self._ranges.of[each].free
        return depth

    def _groups(self, outputs: Sequence[Output]) -> list[list[Output]]:
        """By their axes, and by what their last fold runs over. One with none joins any."""
        groups: dict[tuple[frozenset[Axis | None], Over], list[Output]] = {}
        keyed = [(self._folds([each], _indices(each)), each) for each in outputs]
        for folds, output in sorted(keyed, key=lambda pair: not pair[0]):
            key = frozenset(output.axes), folds[-1].args[1:] if folds else ()
            if not folds:
                key = next((other for other in groups if other[0] == key[0]), key)
            groups.setdefault(key, []).append(output)
        return list(groups.values())

    def _folds(self, outputs: Sequence[Output], free: int | None = None) -> list[Node]:
        """Those outside all loops, or the ones among them with just these indices."""
        roots = self._now([output.value for output in outputs])
        nodes = Scopes(roots).outside(roots)
        return [node for node in nodes if node.do is Do.FOLD and free in (None, node.free)]

    def _along(self, group: Sequence[Output]) -> Over:
        """What a fold runs over, if that makes rows of the outputs' own axes."""
        indices = _indices(group[0])
        roots = () if self._folds(group, indices) else self._now([each.value for each in group])
        folds = (node for node in reachable(roots, lambda n: not n.bound) if node.do is Do.FOLD)
        rows = (f for f in folds if f.free | f.bound == indices and self._is_fixed(f.args[1:]))
        return next((fold.args[1:] for fold in rows), ())

    def _is_fixed(self, over: Over) -> bool:
        return all(self._ranges.of[span.number].runs is Runs.FIXED for span in over)

    def _rides(self, riders: Sequence[Output], group: Sequence[Output], over: Over) -> Over:
        """What the rows run over, if the riders are totals of those rows, or sums across them."""
        indices, own = _indices(group[0]), _indices(riders[0])
        folds = self._folds(riders, own)
        if not folds or own | folds[-1].bound != indices or self._folds(group, indices):
            return ()
        its = folds[-1].args[1:]
        if over in ((), its):
            return its
        is_across = own == _indices_in(over) and all(self._summed(each, its) for each in riders)
        return over if is_across else ()

    def _summed(self, output: Output, over: Over) -> Node | None:
        """Its term, if it is a sum of floats and no more."""
        (fold,) = self._now([output.value])
        is_sum = fold.do is Do.FOLD and fold.name == "sum" and fold.type.kind is Kind.FLOAT
        return fold.args[0] if is_sum and fold.args[1:] == over else None

    def _pass(self, group: Sequence[Output], along: Over) -> None:
        if any(None in output.axes for output in group):
            raise Unaimed
        try:
            self._shared_pass(group, along)
        except Crowded:
            if len(group) == 1:
                raise
            for output in group:
                self._pass([output], self._along([output]))

    def _shared_pass(self, group: Sequence[Output], along: Over) -> None:
        frame = tuple(filter(None, group[0].axes))
        if self._scans(group):
            self._scanned(group, frame)
            return
        folds = self._folds(group, indices_of(frame))
        # Where an axis slides, no factor stays the same along a row.
        slides = any(axis.start.varies for axis in frame)
        if along:
            self._rows(group, frame, along)
        elif not folds:
            self._per_element(group, frame)
        elif not slides and (product := find_product(self._ranges, folds)):
            self._product(group, frame, product)
        elif any(self._ranges.of[s.number].runs is Runs.UNEVEN for s in folds[-1].args[1:]):
            self._uneven(group, frame, folds)
        else:
            self._folded(group, frame, folds)

    def _scans(self, group: Sequence[Output]) -> bool:
        return bool(self._ranges.scanned) and has_scans(self._now([each.value for each in group]))

    def _scanned(self, group: Sequence[Output], frame: tuple[Axis, ...]) -> None:
        if sweep := self._store_scans([each.value for each in group], indices_of(frame), True):
            self._sweep(group, frame, sweep)
        elif self._scans(group):
            self._per_element(group, frame)
        else:
            for part in self._groups(group):
                self._pass(part, self._along(part))

    def _store_scans(
        self, roots: Sequence[Node], frame: int | None = None, per_row: bool = False
    ) -> Sweep | None:
        """All but those of a sweep over these indices, and the folds that it should not run."""
        ranges, sweep = self._ranges, None
        while ranges.scanned and has_scans(roots := self._now(roots)):
            sweep = None if frame is None else find_sweep(ranges, roots, frame, per_row)
            if not (found := first_to_store(ranges, roots, sweep)):
                if not sweep or frame is None:
                    break
                context = frame | 1 << sweep.along
                if (
                    self._settle(roots, context << 1, partial(is_better_apart, ranges, sweep))[0]
                    == roots
                ):
                    return sweep
                continue
            self._store([Output(0, found[1], found[0])])
        return None

    def _per_element(self, group: Sequence[Output], frame: tuple[Axis, ...]) -> None:
        outputs, repeats = self._settled(group, frame)
        self.passes.append(self._framed(Request(frame, outputs), repeats))

    def _rows(self, group: Sequence[Output], frame: tuple[Axis, ...], over: Over) -> None:
        row, whole = _indices_in(over), indices_of(frame)
        across = [
            n for n, each in enumerate(group) if _indices(each) != whole and _indices(each) & row
        ]
        once = [n for n, each in enumerate(group) if not _indices(each) & row]
        terms = [
            each._replace(value=self._now([each.value])[0].args[0]) if n in across else each
            for n, each in enumerate(group)
        ]
        outputs, repeats = self._settled(
            terms, frame, lambda fold: fold.args[1:] != over or fold.free != whole & ~row
        )
        if self._is_recut(group, outputs, over):
            return
        kept = tuple(axis for axis in frame if not row >> axis.index & 1)
        request = Request(kept + self._axes_of(over), outputs, Family.ROWS, over)
        self.passes.append(
            self._framed(request, repeats, once=mask_of(once), across=mask_of(across))
        )

    def _uneven(self, group: Sequence[Output], frame: tuple[Axis, ...], folds: list[Node]) -> None:
        over = folds[-1].args[1:]
        if len(over) > 1:
            self._per_element(group, frame)
            return
        earlier = set(reachable(arg for fold in folds for arg in fold.args))
        outputs, repeats = self._settled(
            group, frame, lambda fold: fold not in folds or fold in earlier or fold.args[1:] != over
        )
        if self._is_recut(group, outputs, over):
            return
        self.passes.append(
            self._framed(
                Request(frame, outputs, Family.UNEVEN, self._now(over)), repeats, per_row=True
            )
        )

    def _folded(self, group: Sequence[Output], frame: tuple[Axis, ...], folds: list[Node]) -> None:
        over = folds[-1].args[1:]
        alike = [fold for fold in folds if fold.args[1:] == over]
        is_rows = not frame or streams(alike, Scopes(alike))
        outputs, repeats = self._settled(
            group, frame, lambda fold: fold not in folds or (is_rows and fold.args[1:] != over)
        )
        if self._is_recut(group, outputs, over):
            return
        over = self._now(over)
        alike = [fold for fold in self._folds(outputs) if fold.args[1:] == over]
        may_jam = len(self.passes) < _FEW_PASSES
        for way in [Way(Family.ROWS)] if is_rows else find_ways(self._ranges, alike, may_jam):
            per_row = way.family is Family.ROWS
            request = Request(frame, outputs, jam=(over[0].number, way.jam))
            if per_row:
                request = Request(frame + self._axes_of(over), outputs, Family.ROWS, over)
            made = self._framed(request, repeats, per_row=per_row)
            self.passes.append(replace(made, choices=way.choices))

    def _product(self, group: Sequence[Output], frame: tuple[Axis, ...], product: Product) -> None:
        """With other ways, for the sizes that they suit."""
        values = self._now([output.value for output in group])
        outputs = tuple(o._replace(value=v) for o, v in zip(group, values, strict=True))
        others = (fold for fold in self._folds(group) if fold not in product.folds)
        if not set(product.folds).isdisjoint(reachable(others)):
            self._store([Output(0, frame, fold) for fold in product.folds])
            self._pass(group, self._along(group))
            return
        with ExitStack() as otherwise:
            if choice := few_filters(self._ranges, product):
                with self._under(choice, True):
                    self._folded(group, frame, [*product.folds])
                otherwise.enter_context(self._under(choice, False))
            if choice := riding(self._ranges, product, values):
                with self._under(choice, True):
                    self._multiply(outputs, frame, product, rides=True)
                otherwise.enter_context(self._under(choice, False))
            for factor in (factor for factor in product.factors if is_normed(factor)):
                own = self.axes(bits(factor.free & ~product.folds[0].bound))
                self._store([Output(0, own + self._axes_of(product.depth), factor)], factor.dtype)
            sums = self._now(product.folds)
            outputs, repeats = self._settled(group, frame, lambda fold: fold not in sums)
            folds = self._folds(outputs, indices_of(frame))
            if not (settled := find_product(self._ranges, folds)):
                self._per_element(group, frame)  # it was stored, for use in another fold
                return
            if narrow := narrowed(self._ranges, settled):
                with self._under(narrow[0], True):
                    self._multiply(outputs, frame, narrow[1], repeats=repeats)
                otherwise.enter_context(self._under(narrow[0], False))
            self._multiply(outputs, frame, settled, repeats=repeats)

    def _multiply(
        self,
        outputs: tuple[Output, ...],
        frame: tuple[Axis, ...],
        product: Product,
        *,
        rides: bool = False,
        repeats: bool = False,
    ) -> None:
        whole, over = frame + self._axes_of(product.depth), product.depth
        aim = self._aim if any(None in output.axes for output in outputs) else ()
        request = Request(whole, outputs, Family.PRODUCT, over, aim, product=product, rides=rides)
        try:
            self.passes.append(self._framed(request, repeats, per_row=True))
        except Crowded:  # a window needs no tensors for the factors
            self.passes.append(self._framed(Request(frame, outputs), repeats))

    def _is_recut(self, group: Sequence[Output], settled: Sequence[Output], over: Over) -> bool:
        """Starts again if the folds that the pass was to run were stored, for use in others."""
        if any(fold.args[1:] == self._now(over) for fold in self._folds(settled)):
            return False
        for part in self._groups(group):
            self._pass(part, self._along(part))
        return True

    def _settled(
        self, group: Sequence[Output], frame: Sequence[Axis], verdict: _Verdict = lambda _: None
    ) -> tuple[tuple[Output, ...], bool]:
        values, repeats = self._settle(
            [each.value for each in group], indices_of(frame) << 1, verdict
        )
        return tuple(o._replace(value=v) for o, v in zip(group, values, strict=True)), repeats

    def _settle(
        self, roots: Sequence[Node], context: int, verdict: _Verdict = lambda _: None
    ) -> tuple[tuple[Node, ...], bool]:
        """The roots, after passes have stored what they would waste; and whether waste is left."""
        roots = self._now(roots)
        waste = Search(self._ranges, roots, verdict, self._fuses).run(context)
        self.cheap += waste.cheap
        nodes = sorted(waste.stored, key=lambda node: node.serial)
        for group in self._groups([Output(0, waste.stored[node], node) for node in nodes]):
            self._store([output for output in group if output.value not in self._stored])
        return self._now(roots), waste.remains

    def _store(self, group: Sequence[Output], dtype: DType | None = None) -> None:
        outputs, reads = [], {}
        for _, axes, value in group:
            own = tuple(filter(None, axes))
            tensor = self.reserve(dtype or value.type, own)
            outputs.append(Output(tensor, own, value))
            reads[value] = self._read(tensor, own, value.type)
        if outputs:
            self._pass(outputs, self._along(outputs))
        self._stored |= reads


def _indices(output: Output) -> int:
    return indices_of(filter(None, output.axes))


def _indices_in(over: Over) -> int:
    return mask_of(span.number for span in over)
