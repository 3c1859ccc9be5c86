"""Frames a pass of attention. Its indices become the entries of a place, and it walks no tensor."""

from collections.abc import Sequence
from functools import partial, reduce

from gen import limits
from gen.dtypes import I64, DType
from gen.graph import Varies
from gen.ir import Do, Node
from gen.passes.attention import Attention
from gen.passes.framing import Crowded, Framer, Meaning, Output, Request
from gen.passes.products import bare, held_as
from gen.passes.ranges import Ranges, known_end
from gen.passes.work import At, Attended, Family, Pass, Side, View, ViewKind, Work


class AttentionFramer(Framer):
    def __init__(self, its: Attention, outputs: Sequence[Output], ranges: Ranges) -> None:
        frame = tuple(filter(None, outputs[0].axes))
        super().__init__(Request(frame, tuple(outputs), Family.ATTENTION), ranges, False, 0)
        self._attention = its
        self._views = [View(output.tensor, ViewKind.WHOLE) for output in outputs]

    def build(self, scalars: Sequence[DType]) -> Pass:
        ranges, request, its = self._ranges, self._request, self._attention
        roles, real = its.roles, its.mean.type
        entries = {
            At.COLUMN: roles.column,
            At.QUERY: roles.query,
            At.HEAD: roles.head,
            **dict(enumerate(roles.outer, At.OUTER)),
        }
        entry_of = {index: entry for entry, index in entries.items() if index is not None}
        for index, entry in {**entry_of, its.depth.number: At.COLUMN}.items():
            node = ranges.call("add", ranges.of[index].first, self._entry(entry))
            self._scope[index] = Meaning(node, is_sure=entry == At.COLUMN)
        self._scope[its.keys.number] = Meaning(self._entry(At.KEY))

        product, mean, log_sum = (
            self._make(Do.ARGUMENT, real, name=name, varies=Varies.ELEMENT)
            for name in ("product", "mean", "log_sum")
        )
        has_keys = ranges.call("lt", self._entry(At.FIRST), self._entry(At.END))
        mean = ranges.select(has_keys, mean, self._make(Do.CONST, real, value=0.0))
        product = reduce(partial(ranges.call, "mul"), self._all(its.constants), product)
        self._sums = {its.product: product, its.mean: mean, its.log_sum: log_sum}
        results = self._all([output.value for output in request.outputs])
        sides = list(map(self._side, its.sides))
        for number, (output, value) in enumerate(zip(request.outputs, results, strict=True)):
            at = [self._entry(entry_of[axis.index]) for axis in output.axes if axis]
            place = self._make(Do.READ, real, *at, name="1" * len(at), number=number)
            sides.append(Side(value, ranges.dtypes[output.tensor], place))
        sizes = {
            "depth": self._extent(its.depth.number),
            "width": self._extent(roles.column),
            "queries": self._extent(roles.query),
            "heads": self._extent(roles.head),
            "share": roles.share,
            "most_keys": known_end(ranges.graph, its.keys.args[1]) or ranges.number(2**63 - 1),
        }
        *bounds, score = self._all([*its.keys.args, its.score])
        outer = tuple(map(self._extent, roles.outer))
        if len(self._views) > limits.TENSORS:
            raise Crowded
        dtypes = (*(ranges.dtypes[view.tensor] for view in self._views), *scalars)
        attended = Attended(tuple(sides), tuple(bounds), score, sizes, outer)
        work = Work(Family.ATTENTION, dtypes, len(self._views), results, attention=attended)
        loops = tuple(ranges.name(span.number) for span in (its.depth, its.keys))
        return Pass(work, request.frame, 0, tuple(self._views), loops=loops)

    def _entry(self, entry: int) -> Node:
        return self._make(Do.AXIS, I64, number=int(entry), varies=Varies.ELEMENT)

    def _extent(self, index: int | None) -> Node:
        axis = None if index is None else self._ranges.of[index].own
        return axis.extent if axis else self._ranges.number(1)

    def _side(self, factor: Node) -> Side:
        read = bare(self._ranges, factor)
        (value,) = self._all([read or factor])
        return Side(value, held_as(self._ranges, factor), value if read else None)
