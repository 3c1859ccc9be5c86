"""The indices of a gradient, the op's and new ones, and the scratch memory that it asks for."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import chain, count

from gen import limits
from gen.dtypes import I64, DType
from gen.grad.formula import Formula, Underivable, number
from gen.graph import IN_STEP, Graph, Varies, bits, reachable
from gen.ir import Do, Index, Lies, Node, Requirement, Stored, Write
from gen.passes.ranges import cut, is_scan
from gen.passes.work import FIRST_SCRATCH
from gen.tasks import Task, finish

_MOST_NODES = 16 * limits.NODES  # with those that a gradient makes on its way

Changes = Mapping[int, Formula]  # what stands for each of some indices


class Indices:
    def __init__(
        self,
        graph: Graph[Do],
        table: Mapping[int, Index],
        dtypes: Sequence[DType],
        named: bool = False,
    ) -> None:
        # Where outputs are named there is no frame, and an input with no subscripts is one number.
        self._unstorable = IN_STEP if named else IN_STEP | Varies.ELEMENT
        self.graph, self.table = graph, dict(table)
        self.dtypes = dict(enumerate(dtypes))  # of the tensors, scratch memory among them
        self.stored: list[Stored] = []
        self.writes: list[Write] = []  # of that, in order
        self.requirements: list[Requirement] = []
        self._twins: dict[tuple[int, tuple[Node, ...]], int] = {}
        self._alike: dict[tuple[object, ...], int] = {}
        self.made: dict[tuple[object, ...], Formula] = {}  # what rules keep, to share it
        self._reads: dict[tuple[Formula, DType], Formula] = {}

    @cached_property
    def _numbers(self) -> Iterator[int]:
        named = (node.number for node in self.graph.nodes.values() if node.do is Do.NAMED)
        return count(1 + max(named, default=-1))

    def check_size(self, at: Node) -> None:
        if len(self.graph.nodes) > _MOST_NODES or len(self.table) > 8 * limits.INDICES:
            raise Underivable(at, "its gradient is too large; split the op in two")

    def __getitem__(self, index: int) -> Formula:
        return Formula(self.graph, self.table[index].node)

    def number(self, value: int) -> Formula:
        return number(self.graph, value)

    def shape(self, tensor: int, axis: int) -> Formula:
        node = self.graph.node(Do.META, I64, self.number(axis).node, name="shape", number=tensor)
        return Formula(self.graph, node)

    def meta(self, name: str, tensor: int) -> Formula:
        return Formula(self.graph, self.graph.node(Do.META, I64, name=name, number=tensor))

    def new(
        self, name: str, bounds: Sequence[Formula] = (), axes: Sequence[tuple[int, int]] = ()
    ) -> int:
        """With no bounds its axes must agree; with them, it is cut to its axes."""
        index, taken = next(self._numbers), {each.name for each in self.table.values()}
        names = chain([name], (f"{name.rstrip('0123456789')}{n}" for n in count(2)))
        name = next(each for each in names if each not in taken)
        node = self.graph.node(Do.NAMED, I64, number=index)
        self.table[index] = Index(name, node, tuple(b.node for b in bounds), tuple(axes), False)
        return index

    def shared(
        self, like: int, bounds: Sequence[Formula], axes: Sequence[tuple[int, int]] = ()
    ) -> int:
        """A new one in the place of another, but the same for all who ask for it."""
        key = like, *bounds, *axes
        if key not in self._alike:
            self._alike[key] = self.new(self.table[like].name, bounds, axes)
        return self._alike[key]

    def twin(self, index: int, bounds: Sequence[Formula] | None = None) -> int:
        """A new one with the same axes, and with the same range unless that is given."""
        its = self.table[index]
        written = [Formula(self.graph, bound) for bound in its.bounds]
        return self.new(its.name, written if bounds is None else bounds, its.axes)

    def size(self, index: int) -> Formula | None:
        """That of the shortest axis in which it stands alone."""
        sizes = [self.shape(*axis) for axis in self.table[index].axes]
        return reduce(lambda a, b: a.call("min", b), sizes) if sizes else None

    def limits(self, index: int) -> tuple[Formula, Formula]:
        """Its first value and its end, which is no less."""
        its, size = self.table[index], self.size(index)
        if not its.bounds:
            return self.number(0), self.shape(*its.axes[0])
        low, high = its.bounds
        first, end = cut(self.graph, low, high, size.node if size and not its.of_output else None)
        return Formula(self.graph, first), Formula(self.graph, end)

    def is_fixed(self, indices: int) -> bool:
        return not any(bound.varies for n in bits(indices) for bound in self.table[n].bounds)

    def outer(self, index: int) -> int:
        """The indices that its bounds name."""
        return free_in(self.table[index].bounds)

    def closure(self, indices: int) -> int:
        """With all that their ranges depend on."""
        pending = indices
        while pending:
            pending = reduce(int.__or__, map(self.outer, bits(pending))) & ~indices
            indices |= pending
        return indices

    def nested(self, indices: int) -> list[int]:
        """Each after those that its range depends on."""
        return sorted(bits(indices), key=lambda n: self.closure(1 << n).bit_count())

    def fold(self, name: str, term: Formula, indices: int) -> Formula:
        if not indices:
            return term
        spans = (self._span(n) for n in self.nested(indices))
        return term.of(self.graph.node(Do.FOLD, term.type, term.node, *spans, name=name))

    def _span(self, index: int) -> Node:
        return self.graph.node(Do.RANGE, I64, *self.table[index].bounds, number=index)

    def can_store(self, value: Formula, indices: int = 0) -> bool:
        return not value.node.varies & self._unstorable and self.is_fixed(value.free | indices)

    def reserve(self, dtype: DType, indices: Sequence[int], lies: Lies = Lies.BY_INDICES) -> int:
        return self._added(Stored(dtype, tuple(indices), lies))

    def view(self, its: Stored) -> int:
        return FIRST_SCRATCH + self.stored.index(its) if its in self.stored else self._added(its)

    def viewed(self, tensor: int) -> int | None:
        """The input that it is a view of."""
        of = self.stored[tensor - FIRST_SCRATCH].of if tensor >= FIRST_SCRATCH else None
        return of if of is not None and of < FIRST_SCRATCH else None

    def _added(self, its: Stored) -> int:
        self.stored.append(its)
        tensor = FIRST_SCRATCH + len(self.stored) - 1
        self.dtypes[tensor] = its.dtype
        return tensor

    def write(self, tensor: int, place: Iterable[Formula], value: Formula, how: str = "=") -> None:
        self.writes.append(Write(tensor, tuple(each.node for each in place), value.node, how))

    def read(self, tensor: int) -> Formula:
        """Of scratch memory, at its own indices."""
        dtype, indices = self.dtypes[tensor], self.stored[tensor - FIRST_SCRATCH].indices
        place = ((self[n] - self.limits(n)[0]).node for n in indices)
        return Formula(self.graph, self.graph.node(Do.READ, dtype.loaded, *place, number=tensor))

    def store(self, value: Formula, dtype: DType | None = None) -> Formula:
        """A read of it from scratch memory, whose axes are in the order of those that it reads."""
        key = value, dtype or value.type
        if key not in self._reads:
            depths: dict[int, int] = {}
            reads = (node for node in reachable([value.node]) if node.do is Do.READ)
            for read in sorted(reads, key=lambda read: -(read.free & value.free).bit_count()):
                for back, subscript in enumerate(reversed(read.args)):
                    depths = dict.fromkeys(bits(subscript.free), back) | depths
            order = sorted(bits(value.free), key=lambda n: -depths.get(n, 0))
            tensor = self.reserve(key[1], order)
            self.write(tensor, (self[n] for n in order), value)
            self._reads[key] = self.read(tensor)
        return self._reads[key]

    def substitute(self, root: Formula, changes: Changes) -> Formula:
        """A bare index may stand only for one whose axes it fits. A scan along an index that
        becomes anything else is read from scratch memory."""
        self.check_size(root.node)
        return root.of(finish(self._changed(root.node, changes, {})))

    def _changed(self, node: Node, changes: Changes, done: dict[object, Node]) -> Task[Node]:
        changes = {n: new for n, new in changes.items() if node.free >> n & 1 and new != self[n]}
        if not changes:
            return node
        if node.do is Do.NAMED:
            return changes[node.number].node
        if (key := (node, *changes.items())) in done:
            return done[key]
        if is_scan(node) and not self._stays_a_scan(node, changes):
            if not self.can_store(scan := Formula(self.graph, node)):
                raise Underivable(node, "scratch memory cannot hold this scan")
            return (yield from self._changed(self.store(scan).node, changes, done))
        args = []
        for span in node.args[1:] if node.do is Do.FOLD else ():
            bounds = []
            for bound in span.args:
                bounds.append(Formula(self.graph, (yield self._changed(bound, changes, done))))
            index = self._apart(span.number, bounds, free_in(n.node for n in changes.values()))
            changes[span.number] = self[index]
            args.append(self._span(index))
        terms = []
        for arg in node.args[:1] if node.do is Do.FOLD else node.args:
            terms.append((yield self._changed(arg, changes, done)))
        done[key] = self.graph.with_args(node, terms + args)
        return done[key]

    def _stays_a_scan(self, scan: Node, changes: Changes) -> bool:
        along = scan.args[0].number
        new = changes.get(along, self[along])
        others = free_in(changes.get(n, self[n]).node for n in bits(scan.free) if n != along)
        if new.node.do is not Do.NAMED or new.free & others:
            return False
        is_whole = not (self.table[along].bounds or self.table[new.node.number].bounds)
        return is_whole or new == self[along] or new.node.number in self._twins.values()

    def _apart(self, index: int, bounds: Sequence[Formula], taken: int) -> int:
        """For a fold to run over: itself if it keeps its range and is not taken, or a twin."""
        key = index, tuple(bound.node for bound in bounds)
        if key[1] == self.table[index].bounds and not taken >> index & 1:
            return index
        while key in self._twins and taken >> self._twins[key] & 1:
            key = self._twins[key], key[1]
        if key not in self._twins:
            self._twins[key] = self.twin(index, bounds)
        return self._twins[key]


def free_in(nodes: Iterable[Node]) -> int:
    return reduce(int.__or__, (node.free for node in nodes), 0)
