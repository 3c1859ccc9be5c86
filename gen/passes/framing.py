"""Makes one pass look like an op with a frame, which the back end knows how to lower.

The frame's indices become coordinates, and reads by those alone become plain operands. The folds
that the family runs become bare reducers. Any other fold gets counters, numbered from the outside
in: even ones where the elements in hand go round together, and odd ones where each goes alone.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gen import limits
from gen.dtypes import BOOL, I64, DType, Kind
from gen.graph import Varies, bits, mask_of, reachable
from gen.ir import Do, Node, Requirement
from gen.passes.products import Product, bare, held_as
from gen.passes.ranges import Ranges, Runs, is_scan
from gen.passes.work import (
    Axis,
    Family,
    Multiplied,
    Pass,
    Unsupported,
    View,
    ViewKind,
    Work,
    family_over_frame,
)
from gen.tasks import Task, finish

MOST_LOOPS = 24  # inside one another
ALONE = int("10" * MOST_LOOPS, 2)  # the odd counters


class Output(NamedTuple):
    tensor: int
    axes: tuple[Axis | None, ...]  # None where a scatter's subscript is computed
    value: Node


@dataclass(frozen=True)
class Request:
    """A pass, in terms of the op's own indices and tensors."""

    frame: tuple[Axis, ...] | None
    outputs: tuple[Output, ...]
    family: Family | None = None  # None: whichever suits the results
    over: tuple[Node, ...] = ()  # the ranges of the folds that ROWS or UNEVEN runs
    aim: tuple[Node, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    jam: tuple[int, int] = (0, 1)  # an index, and how many of its values a window takes in a round
    product: Product | None = None
    rides: bool = False  # the indices of any other fold are at their first values
    is_last: bool = False  # of the passes over the call's frame, so its inputs keep their numbers


class Meaning(NamedTuple):
    node: Node
    axis: int = -1  # of the frame, if it is just the coordinate along that
    is_sure: bool = False  # it is never outside the axes in which it stands alone


_Scope = Mapping[int, Meaning]


class Crowded(Unsupported):
    def __init__(self) -> None:
        super().__init__(
            f"one of its steps needs more than {limits.TENSORS} tensors, "
            "with those in scratch memory; split it in two"
        )


class Unaimed(Exception):
    """Outputs at computed places have come to a family that cannot write those."""


def frame_pass(
    request: Request,
    ranges: Ranges,
    own: int,
    scalars: Sequence[DType],
) -> Pass:
    """The op has `own` tensors. A tensor may be walked in several ways, if there is room."""
    try:
        return Framer(request, ranges, True, own).build(scalars)
    except Crowded:
        return Framer(request, ranges, False, own).build(scalars)


class Framer:
    def __init__(self, request: Request, ranges: Ranges, walks: bool, own: int) -> None:
        self._request, self._ranges, self._make = request, ranges, ranges.graph.node
        self._walks = walks and request.frame is not None
        self._frame = request.frame or ()
        if len(self._frame) > limits.RANK:
            raise Unsupported(f"one of its steps runs over more than {limits.RANK} indices")
        self._done: dict[tuple[object, ...], Node] = {}
        self._loops: dict[str, None] = {}
        self._sums: dict[Node, Node] = {}  # those that the product's kernels work out
        self._views = [View(tensor, ViewKind.WHOLE) for tensor in range(own)]
        if request.frame is None:
            written = [View(output.tensor, ViewKind.WHOLE) for output in request.outputs]
            self._views = written + (self._views[len(written) :] if request.is_last else [])
        else:
            # A check has no output, and reports in the place of one.
            self._views = [self._view_of(output) for output in request.outputs] or self._views[:1]
        if request.family is Family.SCATTER or (request.aim and not request.product):
            self._views.append(replace(self._views[0], kind=ViewKind.REST))
        aimed = [n for n, output in enumerate(request.outputs) if None in output.axes]
        if request.family is Family.PRODUCT:
            self._views += [replace(self._views[n], kind=ViewKind.REST) for n in aimed]
        elif aimed and request.family not in (Family.SCATTER, Family.SCAN):
            raise Unaimed
        self._first_input = max(len(request.outputs), 1)
        self._over = mask_of(span.number for span in request.over)
        self._reduced = () if request.product else request.over
        self._kept = mask_of(axis.index for axis in self._frame) & ~self._over
        nodes = reachable(output.value for output in request.outputs)
        recurs = any(node.do is Do.RECURRENCE or is_scan(node) for node in nodes)
        is_special = any(node.do in (Do.REDUCE, Do.SCAN, Do.MATMUL) for node in nodes)
        self._together = request.family is None and not recurs and not is_special
        self._scope: dict[int, Meaning] = {}

    def build(self, scalars: Sequence[DType]) -> Pass:
        request = self._request
        self._name_axes()
        product = self._factors(request.product) if request.product else None
        aim = request.over[0].args if request.family is Family.UNEVEN else request.aim
        results = self._all([output.value for output in request.outputs])
        self._together, self._done = False, {}
        holds = self._all([each.condition for each in request.requirements])
        aim = self._all(aim)
        if len(self._views) > limits.TENSORS:
            raise Crowded
        work = Work(
            request.family or family_over_frame(results),
            (*(view.dtype or self._ranges.dtypes[view.tensor] for view in self._views), *scalars),
            len(self._views),
            results,
            tuple(
                replace(r, condition=c) for r, c in zip(request.requirements, holds, strict=True)
            ),
            aim=aim,
            product=product,
        )
        reduced = len(request.over) if request.family in (Family.ROWS, Family.PRODUCT) else 0
        reduced += request.family is Family.SCAN
        has_rows = aim and request.over and not product
        along = self._ranges.of[request.over[0].number].dense if has_rows else None
        return Pass(
            work, request.frame, reduced, tuple(self._views), along, loops=tuple(self._loops)
        )

    def _factors(self, product: Product) -> Multiplied:
        ranges, first, scope = self._ranges, len(self._views), {}
        for at, axis in enumerate(self._frame):
            coordinate = self._make(Do.AXIS, I64, number=at, varies=Varies.ELEMENT)
            scope[axis.index] = Meaning(ranges.call("add", axis.start, coordinate), is_sure=True)
        factors = [bare(ranges, factor) or factor for factor in product.factors]
        for factor in factors:
            tensor, dtype = self._views[0].tensor, held_as(ranges, factor)
            own = View(factor.number, ViewKind.WHOLE)
            self._views.append(own if factor.do is Do.READ else View(tensor, own.kind, (), dtype))
        self._loops |= dict.fromkeys(ranges.name(span.number) for span in product.folds[0].args[1:])
        for n, fold in enumerate(product.folds, first):
            type = factors[0].type
            sums = self._make(Do.MATMUL, type, *(self._make(Do.WHOLE, type, number=n),) * 2)
            self._sums[fold] = (
                sums if type is fold.type else self._make(Do.CONVERT, fold.type, sums)
            )
        framed = tuple(finish(self._node(factor, scope)) for factor in factors)
        request = self._request
        aimed = tuple(output.axes.count(None) for output in request.outputs)
        return Multiplied(framed, first, len(self._frame), len(product.depth), request.rides, aimed)

    def _view_of(self, output: Output) -> View:
        follows = [self._frame.index(axis) if axis else -1 for axis in output.axes]
        return View(output.tensor, ViewKind.WALKED, tuple(follows))

    def _name_axes(self) -> None:
        """An axis may start at a place that depends on others."""
        ranges, waiting = self._ranges, dict(enumerate(self._frame))
        while waiting:
            known = mask_of(self._scope)
            at = next(at for at, axis in waiting.items() if not axis.start.free & ~known)
            axis = waiting.pop(at)
            coordinate = self._make(Do.INDEX, I64, ranges.number(at))
            (start,) = self._all([axis.start])
            node = ranges.call("add", start, coordinate)
            self._scope[axis.index] = Meaning(node, at if node is coordinate else -1)
        if self._request.family is Family.UNEVEN:
            at = len(self._frame) if len(self._frame) < limits.RANK else -1
            self._scope[self._request.over[0].number] = Meaning(self._make(Do.POSITION, I64), at)

    def _all(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        return tuple(finish(self._node(node, self._scope)) for node in nodes)

    def _node(self, node: Node, scope: _Scope) -> Task[Node]:
        if node.do is Do.NAMED:
            return scope[node.number].node
        if not node.varies or node in self._sums:
            return self._sums.get(node, node)
        key = (node, *(scope[number] for number in bits(node.free)))
        if key not in self._done:
            if node.do is Do.FOLD:
                self._done[key] = yield from self._fold(node, scope)
            elif node.do is Do.READ:
                self._done[key] = yield from self._read(node, scope)
            elif node.do is Do.INPUT:
                number = self._input(View(node.number, ViewKind.WHOLE))
                self._done[key] = self._make(Do.INPUT, node.type, number=number)
            else:
                args = yield from self._each(node.args, scope)
                if is_scan(node):
                    self._check_scan(node, args)
                self._done[key] = self._ranges.graph.with_args(node, args)
        return self._done[key]

    def _check_scan(self, scan: Node, args: Sequence[Node]) -> None:
        """It runs along the pass's rows, or in the innermost loop that it depends on."""
        number, inner = scan.args[0].number, max(arg.free for arg in args)
        if args[0].do is Do.NAMED:
            can_run = inner.bit_length() == args[0].free.bit_length()
        else:
            is_along = self._request.family is Family.SCAN and self._frame[-1].index == number
            can_run = is_along and not inner
        if not can_run:
            raise Unsupported(
                f"its scan over '{self._ranges.name(number)}' can neither be stored nor run in its "
                "fold's loop; fold that index innermost, or store the scan with an op of its own"
            )

    def _each(self, nodes: Sequence[Node], scope: _Scope) -> Task[list[Node]]:
        done = []
        for node in nodes:
            done.append((yield self._node(node, scope)))
        return done

    def _read(self, node: Node, scope: _Scope) -> Task[Node]:
        alone = [scope[a.number] if a.do is Do.NAMED else Meaning(a) for a in node.args]
        if self._walks and alone and all(each.axis >= 0 for each in alone):
            view = View(node.number, ViewKind.WALKED, tuple(each.axis for each in alone))
            return self._make(Do.INPUT, node.type, number=self._input(view))
        subscripts = yield from self._each(node.args, scope)
        number = self._input(View(node.number, ViewKind.WHOLE))
        sure = "".join("1" if each.is_sure else "0" for each in alone)
        return self._make(Do.READ, node.type, *subscripts, name=sure.rstrip("0"), number=number)

    def _input(self, view: View) -> int:
        if view not in self._views[self._first_input :]:
            self._views.append(view)
        return self._views.index(view, self._first_input)

    def _fold(self, node: Node, scope: _Scope) -> Task[Node]:
        ranges, (term, *spans) = self._ranges, node.args
        self._loops |= dict.fromkeys(ranges.name(span.number) for span in spans)
        if self._request.rides:
            starts = {axis.index: Meaning(axis.start, is_sure=True) for axis in self._frame}
            scope = {**scope, **{number: starts[number] for number in bits(node.free & self._kept)}}
        is_outermost = all(scope[number] == self._scope.get(number) for number in bits(node.free))
        if is_outermost and node.free == self._kept and tuple(spans) == self._reduced:
            return (yield from self._reducer(node))
        outer = 0
        for number in bits(node.free):
            outer |= scope[number].node.free
        is_even = all(ranges.of[span.number].runs is not Runs.UNEVEN for span in spans)
        together = self._together and is_even and not outer & ALONE
        jammed, ways = self._request.jam
        if together and ways > 1 and node.bound == 1 << jammed and not outer:
            return (yield from self._jammed(node, scope))
        inner, counters = dict(scope), []
        for depth, span in enumerate(spans, (outer.bit_length() + 1) // 2):
            if depth >= MOST_LOOPS:
                raise Unsupported(f"its folds run more than {MOST_LOOPS} indices deep")
            counter = self._make(Do.NAMED, I64, number=2 * depth + (not together))
            if together:
                its = ranges.of[span.number]
                assert its.own
                start = yield self._node(its.own.start, inner)
                bounds, index = (
                    [ranges.number(0), its.own.extent],
                    ranges.call("add", start, counter),
                )
                inner[span.number] = Meaning(index, is_sure=its.runs is Runs.FIXED)
            else:
                bounds = yield from self._each(span.args, inner)
                inner[span.number] = Meaning(counter, is_sure=True)
            counters.append(self._make(Do.RANGE, I64, *bounds, number=counter.number))
        mask = self._mask(spans) if together else None
        parts = yield from self._each([term, mask] if mask else [term], inner)
        return self._make(Do.FOLD, node.type, *parts, *counters, name=node.name)

    def _jammed(self, node: Node, scope: _Scope) -> Task[Node]:
        """A fold with several terms in each round. Those past the end change nothing."""
        ranges, call, (index, ways) = self._ranges, self._ranges.call, self._request.jam
        axis, step, one = ranges.of[index].own, ranges.number(ways), ranges.number(1)
        assert axis
        first, terms = call("mul", self._make(Do.NAMED, I64), step), []
        for way in range(ways):
            at = call("add", first, ranges.number(way))
            meaning = Meaning(call("add", axis.start, at), is_sure=not way)
            term = yield self._node(node.args[0], {**scope, index: meaning})
            nothing = self._nothing(node.name.replace("arg", "a"), term.type)
            terms.append(ranges.select(call("lt", at, axis.extent), term, nothing) if way else term)
        rounds = call("div", call("add", axis.extent, call("sub", step, one)), step)
        counter = self._make(Do.RANGE, I64, ranges.number(0), rounds)
        return self._make(Do.FOLD, node.type, *terms, counter, name=node.name, number=ways - 1)

    def _mask(self, spans: Sequence[Node]) -> Node | None:
        mask = None
        for inside in filter(None, (self._ranges.inside(span.number) for span in spans)):
            mask = self._ranges.call("and", mask, inside) if mask else inside
        return mask

    def _reducer(self, node: Node) -> Task[Node]:
        ranges, (term, *spans) = self._ranges, node.args
        if mask := self._mask(spans):
            term = ranges.select(mask, term, self._nothing(node.name, term.type))
        term = yield self._node(term, self._scope)
        name = f"_{node.name}" if node.name in ("amax", "amin") else node.name
        total = self._make(Do.REDUCE, node.type, term, name=name)
        if self._request.family is Family.UNEVEN and name.startswith("arg"):
            return ranges.call("sub", total, (yield self._node(spans[0].args[0], self._scope)))
        return total

    def _nothing(self, name: str, type: DType) -> Node:
        """The term that changes no total."""
        if name in ("amax", "amin") and type.is_int:
            return self._make(Do.LIMIT, type, name="lowest" if name == "amax" else "highest")
        value = {"amax": -math.inf, "amin": math.inf, "prod": 1, "all": 1}.get(name, 0)
        real = self._make(
            Do.CONST, type.real, value=value if type.is_int or type is BOOL else float(value)
        )
        return self._make(Do.CONVERT, type, real) if type.kind is Kind.COMPLEX else real
