"""How far each index runs. Folds come out with cut ranges, and with empty ones seen to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial, reduce

from gen.dtypes import I64, U64, DType
from gen.graph import Graph, bits, mask_of, reachable
from gen.ir import Do, Index, Indexed, Node
from gen.linear import Linear
from gen.passes.affine import as_scan
from gen.passes.work import Axis, Rule
from gen.primitives import PRIMITIVES

_LARGE = 1 << 30  # sizes that are only compared stop growing here


class Runs(Enum):
    FIXED = auto()  # between bounds that the host knows
    SLIDING = auto()  # for a length that it knows, less what is cut off at the ends of the axes
    UNEVEN = auto()


@dataclass(frozen=True)
class Range:
    runs: Runs
    first: Node  # these two are cut to the axes, and the end is no less than the first
    end: Node
    own: Axis | None  # that has just its values, unless it is UNEVEN
    dense: Axis | None  # that has every value that it can take, if there is an end to those
    is_sparse: bool  # it starts at a row pointer
    # If it slides and is cut: which values of `own` it has, as the first and their number.
    keeps: tuple[Node, Node] | None = None

    @property
    def free(self) -> int:
        return self.first.free | self.end.free


class Ranges:
    def __init__(
        self, indexed: Indexed, roots: Sequence[Node], given: Sequence[int], dtypes: Sequence[DType]
    ) -> None:
        """`given` lists the outputs, those that the caller must give anyway first."""
        self.dtypes = dict(enumerate(dtypes))  # of the op's tensors, and of its scratch memory
        self.graph, self._indexed, self._given = indexed.graph, indexed, given
        self.of: dict[int, Range] = {}
        self.needed: set[int] = set()  # the outputs that an extent comes from
        self._linear = Linear(self.graph, Do.CONST, Do.CALL)
        self._picked = 0  # the indices of argmax and argmin
        self.scanned = 0  # and those of scans
        spans = list(map(self._written, indexed.indices))
        for node in reachable(roots):
            self._picked |= node.bound if node.name.startswith("arg") else 0
        for node in filter(is_scan, reachable([*roots, *spans])):
            self.scanned |= node.args[0].free
        self.roots = self.graph.rewrite([*roots, *spans], self._simplify)[: len(roots)]

    def number(self, value: int) -> Node:
        return self.graph.node(Do.CONST, I64, value=value)

    def call(self, name: str, *args: Node) -> Node:
        if name in ("add", "sub") and args[1] is self.number(0):
            return args[0]
        if name == "add" and args[0] is self.number(0):
            return args[1]
        return self.graph.node(Do.CALL, PRIMITIVES[name].gives.of(args[0].type), *args, name=name)

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        return self.graph.node(Do.SELECT, yes.type, condition, yes, no)

    def index(self, number: int) -> Node:
        return self._indexed.indices[number].node

    def name(self, number: int) -> str:
        return self._indexed.indices[number].name

    def span(self, number: int) -> Node:
        return self.graph.node(
            Do.RANGE, I64, self.of[number].first, self.of[number].end, number=number
        )

    def inside(self, number: int) -> Node | None:
        """Whether a sliding index is in what is left of its range."""
        if not (keeps := self.of[number].keeps):
            return None
        past = self.call("sub", self.index(number), keeps[0]), keeps[1]
        return self.call("lt", *(self.graph.node(Do.CONVERT, U64, each) for each in past))

    def is_at_most(self, indices: int, most: int) -> Node:
        """Whether those indices have so few values between them, as far as the host can tell."""
        large, count = self.number(_LARGE), self.number(1)
        for its in (self.of[number] for number in bits(indices)):
            axis = its.own or its.dense
            extent = self.call("min", axis.extent, large) if axis else large
            count = self.call("min", self.call("mul", count, extent), large)
        return self.call("le", count, self.number(most))

    def _length(self, number: int) -> Node:
        its = self.of[number]
        if its.own and its.runs is Runs.FIXED:
            return its.own.extent
        return self.call("sub", its.end, its.first)

    def _written(self, number: int) -> Node:
        return self.graph.node(Do.RANGE, I64, *self._indexed.indices[number].bounds, number=number)

    def _started(self, scan: Node) -> Node:
        """With the start of its range after its index, since it depends on that."""
        index, *rest = scan.args
        if index.number not in self.of:
            self.graph.rewrite([self._written(index.number)], self._simplify)
        scan = self.graph.with_args(scan, [index, self.of[index.number].first, *rest])
        return as_scan(self.graph, scan) if scan.do is Do.RUNNING else scan

    def _simplify(self, node: Node) -> Node:
        if node.do is Do.RANGE:
            if node.number not in self.of:
                self.of[node.number] = self._range(node.number, node.args)
            return self.span(node.number)
        if is_scan(node):
            return self._started(node)
        if node.do is Do.INPUT and self._indexed.places:
            return self.graph.node(Do.READ, node.type, number=node.number)
        if node.do is Do.CONVERT and node.dtype.is_int and node.dtype.size <= 4:
            return self.graph.with_args(node, [self._wrapping(node.args[0])])
        if node.do is not Do.FOLD:
            return node
        term, *spans = node.args
        if node.name == "count":
            return self._count(spans)
        if node.name.startswith("arg"):  # from here on it counts the rounds before its pick
            found = self.call("add", node, spans[0].args[0]) if len(spans) == 1 else node
            return self.select(self._has_any(spans), found, self.number(-1))
        total = self._fold(node.name, term, spans)
        if node.dtype is node.type:
            return total
        name = "lowest" if node.name == "amax" else "highest"
        limit = self.graph.node(Do.LIMIT, node.type, name=name, dtype=node.dtype)
        return self.select(self._has_any(spans), total, limit)

    def _wrapping(self, total: Node) -> Node:
        """A sum of products of which only 32 bits are used need not be widened."""
        if total.do is not Do.FOLD or total.name != "sum" or total.args[0].do is not Do.CONVERT:
            return total
        (term,) = total.args[0].args
        if (
            term.name != "mul"
            or not term.type.is_int
            or not total.type.is_int
            or term.type.size > 4
        ):
            return total
        return self.graph.node(Do.FOLD, term.type, term, *total.args[1:], name="sum")

    def _fold(self, name: str, term: Node, spans: Sequence[Node]) -> Node:
        """One with an uneven range has no other, and nor has one along a scan."""
        is_even = all(self.of[span.number].runs is not Runs.UNEVEN for span in spans)
        bound = mask_of(span.number for span in spans)
        if spans[1:] and bound & self.scanned:
            nodes = reachable([term], lambda node: bool(node.free & bound))
            along = mask_of(node.args[0].number for node in nodes if is_scan(node)) & bound
            is_even &= not along
            if not any(span.free & bound for span in spans):
                spans = sorted(spans, key=lambda span: along >> span.number & 1)
        for group in [spans] if is_even else [[span] for span in reversed(spans)]:
            term = self.graph.node(Do.FOLD, term.type, term, *group, name=name)
        return term

    def _count(self, spans: Sequence[Node]) -> Node:
        count = self._length(spans[-1].number)
        for span in reversed(spans[:-1]):
            if count.free >> span.number & 1:
                count = self._fold("sum", count, [span])
            else:
                count = self.call("mul", self._length(span.number), count)
        return count

    def _has_any(self, spans: Sequence[Node]) -> Node:
        return self.call("gt", self._count(spans), self.number(0))

    def _range(self, number: int, bounds: Sequence[Node]) -> Range:
        index, zero, call = self._indexed.indices[number], self.number(0), self.call
        sizes = [self._size(*axis) for axis in index.axes]
        if index.of_output or not bounds:
            whole = self._whole(number, index, bounds, sizes)
            return Range(Runs.FIXED, zero, whole.extent, whole, whole, False)
        axis = partial(Axis, number, index.name)
        (low, high), size = bounds, reduce(partial(call, "min"), sizes) if sizes else None
        first, end = cut(self.graph, low, high, size)
        if not low.varies and not high.varies:
            own = axis(first, call("sub", end, first))
            return Range(Runs.FIXED, first, end, own, own, False)
        dense = axis(zero, size) if size else None
        apart = self._linear.difference(high, low)
        changes = any(factor.varies for each in apart for factor in each)
        if changes or self._picked >> number & 1 or any(map(is_scan, reachable(bounds))):
            is_sparse = (low.args[0] if low.do is Do.CONVERT else low).do is Do.READ
            return Range(Runs.UNEVEN, first, end, None, dense, is_sparse)
        length = call("max", self._linear.node(apart), zero)
        if not size:
            return Range(Runs.SLIDING, first, end, axis(low, length), dense, False)
        # A window that is longer than its axis goes over all of that instead.
        pick = partial(self.select, call("le", length, size))
        origin = self.select(call("lt", high, low), size, low)  # an end that wraps leaves nothing
        own = axis(pick(low, zero), pick(length, size))
        keeps = pick(zero, origin), pick(size, length)
        return Range(Runs.SLIDING, first, end, own, dense, False, keeps)

    def _whole(self, number: int, index: Index, bounds: Sequence[Node], sizes: list[Node]) -> Axis:
        """Of an index that its axes check, and do not cut."""
        places = self._indexed.places
        written = [
            (output, axis)
            for output in self._given
            for axis, subscript in enumerate(places[output] if places else ())
            if subscript is index.node
        ]
        if bounds:
            extent = self.call("max", bounds[1], self.number(0))
        else:
            extent = sizes[0] if sizes else self._size(*written[0])
        if index.of_output:
            described = (node.number for node in reachable([extent]) if node.do is Do.META)
            self.needed.update(tensor for tensor in described if tensor < len(places))
        rule = Rule.HOLD_IT if bounds else Rule.AGREE
        return Axis(number, index.name, self.number(0), extent, rule, (*index.axes, *written))

    def _size(self, tensor: int, axis: int) -> Node:
        return self.graph.node(Do.META, I64, self.number(axis), name="shape", number=tensor)


def cut(graph: Graph[Do], low: Node, high: Node, size: Node | None) -> tuple[Node, Node]:
    """The first value of a range on an axis of that size, and its end, which is no less."""

    def call(name: str, *args: Node) -> Node:
        return graph.node(Do.CALL, I64, *args, name=name)

    zero = graph.node(Do.CONST, I64, value=0)
    first = low if not size or low is zero else call("min", call("max", low, zero), size)
    return first, call("max", call("min", high, size) if size else high, first)


def known_end(graph: Graph[Do], end: Node, given: Iterable[tuple[Node, Node]] = ()) -> Node | None:
    """What the host can tell that a range does not end past. Some nodes' bounds may be `given`."""
    known = dict(given)
    for node in reachable([end], lambda node: bool(node.varies)):
        args = node.args[1:] if node.do is Do.SELECT else node.args
        bounds = [known[arg] for arg in args if arg in known]
        name = "max" if node.do is Do.SELECT else node.name if node.do is Do.CALL else ""
        if not node.varies:
            known[node] = node
        elif len(bounds) == 2 and node.do is Do.SELECT and not node.args[0].varies:
            known[node] = graph.with_args(node, [node.args[0], *bounds])
        elif len(bounds) == 2 and name in ("min", "max"):
            known[node] = graph.node(Do.CALL, node.type, *bounds, name=name)
        elif bounds and name == "min":
            known[node] = bounds[0]
    return known.get(end)


def is_scan(node: Node) -> bool:
    """Whether it runs along an index."""
    return node.do in (Do.PREFIX, Do.RUNNING)


def indices_of(axes: Iterable[Axis]) -> int:
    return mask_of(axis.index for axis in axes)
