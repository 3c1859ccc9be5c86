"""Turns the nodes of a form into values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from gen import limits
from gen.back import recurrence, systems
from gen.back.folds import Folds, split
from gen.back.moves import find_moves
from gen.back.scans import Scans
from gen.back.stages import Role, Stages
from gen.back.values import MEMORY, NOTHING, OFFSET, Stores, Tag, Value, Values
from gen.dtypes import BOOL, I32, I64, DType, Kind
from gen.graph import reachable
from gen.ir import CALL_FRAME, Do, Node
from gen.passes.work import Family, Work

MAX_INDICES = 8  # two are kept for the positions in the frame and in a row
_NEAR = 2**30  # an index this far from its element still compares rightly in 32 bits

_LEAVES = {Do.SCALAR: Tag.SCALAR, Do.STEP: Tag.K, Do.TERM: Tag.TERM, Do.COUNT: Tag.ROW_LENGTH}
_LEAVES |= {Do.AXIS: Tag.AXIS}
_ROLES = {
    "sum": Role.ADD,
    "prod": Role.MUL,
    "argmax": Role.ARGMAX,
    "argmin": Role.ARGMIN,
    **dict.fromkeys(("amax", "_amax", "any"), Role.MAX),
    **dict.fromkeys(("amin", "_amin", "all"), Role.MIN),
}


@dataclass(frozen=True)
class Condition:
    holds: Value
    text: str  # for the message
    shown: Value | None = None  # an i64 that the message goes on with


@dataclass(frozen=True)
class Product:
    a: int  # the factors; parts find their product in the slot of this one
    b: int
    type: DType  # in which it is summed
    count: int = 1  # with 2, the slot of `b` has the product of `a` and the tensor after `b`

    @property
    def slots(self) -> set[int]:
        return set((self.a, self.b)[: self.count])


class Lowering:
    """The values of one piece of work, and the tables that they refer to."""

    def __init__(self, work: Work, stages: type[Stages] = Stages, divisors: bool = False) -> None:
        """With `divisors`, the host prepares those that all elements share."""
        self._divisors, self.has_divisors = divisors, False
        self.make = Values()
        self._work, self._folds = work, Folds(self.make)
        self._degrees: dict[Value, str] = {}  # with what to call each
        self._values: dict[Node, Value] = {}
        self.stages = stages(self.make)
        self.scans = Scans(self.make, self.stages, self._folds)
        self.dtypes = list(work.dtypes)  # then those that conversions name
        self.axes: list[Value] = []  # of each index
        self.ranks: dict[int, int] = {}  # of the subscripted tensors
        self.product: Product | None = None
        self.position = 0  # the slot of the index along a row, if there is one
        self.moved, self._moves = find_moves(work)
        self.end = 0  # and of where an uneven row ends
        roots = [*work.results, *work.aim, *(each.condition for each in work.requirements)]
        self.nodes = self._lower_all(roots)
        self.results: Stores = {out: self._result(out) for out in range(len(work.results))}
        self.aim = self._aim([self._values[node] for node in work.aim])

    def value(self, node: Node) -> Value:
        self._lower_all([node])
        return self._values[node]

    def note_degree(self, recurrence: Node) -> None:
        if not (degree := recurrence.args[0]).varies:
            self._degrees.setdefault(self.value(degree), recurrence.name)

    def entry(self, dtype: DType) -> int:
        """Its place in the table of dtypes, after those of the parameters."""
        first = len(self._work.dtypes)
        if dtype not in self.dtypes[first:]:
            self.dtypes.append(dtype)
        return self.dtypes.index(dtype, first)

    def conditions(self) -> list[Condition]:
        found = [Condition(self._values[r.condition], r.text) for r in self._work.requirements]
        for degree, name in self._degrees.items():
            text = f"a degree from 0 to {limits.DEGREE}, but {name} is "
            found.append(Condition(self.make.node(Tag.IS_DEGREE, I32, degree), text, degree))
        return found

    def check(self, conditions: Sequence[Condition]) -> Stores:
        """Turns the row-major index to -1 wherever they all hold."""
        make = self.make
        holds = reduce(partial(make.call, "and"), (each.holds for each in conditions))
        index = self.row_major_index()
        return {index.number: make.select(holds, make.literal(I64, -1), index)}

    def row_major_index(self) -> Value:
        return self._index_slot(self.make.node(Tag.ROW_MAJOR, I64))

    def _lower_all(self, roots: Sequence[Node]) -> list[Node]:
        nodes = reachable(roots, lambda node: node not in self._values)
        for node in nodes:
            if node not in self._values:
                self._values[node] = self._lower(node, [self._values[arg] for arg in node.args])
        return nodes

    def _position(self) -> Value:
        slot = self._index_slot(self.make.node(Tag.ALONG_ROW, I64))
        self.position = slot.number
        return slot

    def _aim(self, values: list[Value]) -> Stores:
        make = self.make
        if self._work.family is Family.UNEVEN:
            first = self._position().number
            self.end = self._index_slot(make.node(Tag.ALONG_ROW, I64, number=1)).number
            return {first: values[0], self.end: values[1]}
        if self._work.family is not Family.SCATTER and not values:
            return {}
        if not self._work.product:
            place = self._place(1, values)
            return {self._position().number: place}
        places, rest = {}, len(self._work.results)
        for output, count in enumerate(self._work.product.aimed):
            slot = self._index_slot(make.node(Tag.ALONG_ROW, I64, number=output))
            places[slot.number] = (
                self._place(rest, values[:count]) if count else make.literal(I64, 0)
            )
            if count:
                self.ranks[rest] = count  # so that offsets are wide enough for it
                rest, values = rest + 1, values[count:]
        self._position()
        return places

    def _place(self, tensor: int, subscripts: Sequence[Value]) -> Value:
        make = self.make
        inside, offset = make.literal(I32, 1), make.literal(OFFSET, 0)
        for axis, subscript in enumerate(subscripts):
            size, stride = make.size_and_stride(tensor, axis)
            inside = make.call("and", inside, make.node(Tag.INSIDE, I32, subscript, size))
            offset = make.node(Tag.OFFSET, OFFSET, subscript, stride, *([offset] if axis else []))
        place = make.node(Tag.WIDEN, I64, offset)
        return make.select(inside, place, make.literal(I64, -(2**63)))

    def _result(self, output: int) -> Value:
        """What the output's slot is given. The store narrows, so a last rounding is left to it."""
        node = self._work.results[output]
        value = self._values[node]
        is_left = value.do in (Tag.WRAP, Tag.ROUND) and node.dtype is self.dtypes[output]
        is_last = self._work.write == "=" and not self._work.across >> output & 1
        return value.args[0] if is_left and is_last else value

    def _lower(self, node: Node, args: list[Value]) -> Value:
        make = self.make
        type = I32 if node in self._moves else node.type.compute
        match node.do:
            case Do.CONST:
                return make.literal(type, node.value)
            case Do.INPUT:
                return make.slot(type, node.number)
            case Do.SCALAR | Do.STEP | Do.TERM | Do.COUNT | Do.AXIS:
                return make.node(_LEAVES[node.do], type, number=node.number)
            case Do.ARGUMENT:
                return make.node(Tag.ARGUMENT, type, name=node.name)
            case Do.ROUND:
                return make.node(Tag.OF_ROUND, type, name=node.name)
            case Do.READ:
                return self._read(type, node, args)
            case Do.INDEX:
                return self._index(args[0]) if args else self.row_major_index()
            case Do.META:
                of = Tag.CALL_FRAME if node.number == CALL_FRAME else Tag.GIVEN
                return self._meta(of, node.name, *args, tensor=node.number)
            case Do.CALL:
                return args[0] if node in self._moves else self._call(node.name, args)
            case Do.SELECT:
                arms = [arm if arm.type is type else make.literal(type, 0) for arm in args[1:]]
                return make.select(args[0], *arms)
            case Do.CONVERT:
                return self._convert(args[0], node.dtype)
            case Do.LIMIT:
                return make.node(Tag.LIMIT, type, self._dtype(node.dtype), name=node.name)
            case Do.FITS:
                return make.call("fits", args[0], self._dtype(node.dtype))
            case Do.WHOLE:
                return make.literal(I32, node.number)
            case Do.MATMUL:
                a, b = (arg.number for arg in node.args)
                self.product = Product(a, b, type)
                if its := self._work.product:
                    self.product = Product(its.first, its.first + 1, type, len(its.factors) - 1)
                return make.slot(type, a)
            case Do.RECURRENCE:
                return self._recurrence(node, args)
            case Do.REDUCE:
                return self._reduce(node.name, args[0])
            case Do.SCAN | Do.PREFIX | Do.RUNNING:
                return self.scans.value(node, args)
            case Do.NAMED:
                return make.node(Tag.COUNTER, I64, number=node.number)
            case Do.RANGE:
                return make.node(Tag.RANGE, NOTHING, *args, number=node.number)
            case Do.FOLD:
                return self._folds.total(node.name, args, 1 + node.number)
            case Do.POSITION:
                return self._position()
            case Do.DETACH | Do.SEED | Do.RULE | Do.RULED:
                raise AssertionError("gen.grad leaves no marks")

    def _recurrence(self, node: Node, args: list[Value]) -> Value:
        make, (degree, step, *first) = self.make, args
        self.note_degree(node)
        if node.args[1].type is BOOL:
            return systems.states_of(make, args)[node.number]
        if degree.varies:
            return systems.terms_of(make, degree, step, first)[node.number]
        loop = recurrence.make_loop(make, degree, step, first)
        return make.node(Tag.HELD, step.type, loop, number=node.number)

    def _call(self, name: str, args: list[Value]) -> Value:
        make, by = self.make, args[-1]
        is_shared = by.type is I64 and not by.varies and by.do is not Tag.LITERAL
        if name in ("div", "rem") and args[0].varies and is_shared and self._divisors:
            self.has_divisors = True
            prepared = (make.call(f"divisor_{each}", by) for each in ("magic", "shift"))
            return make.call(f"{name}_by", args[0], *prepared, by)
        return make.call(name, *args)

    def _reduce(self, name: str, term: Value) -> Value:
        make, role = self.make, _ROLES[name]
        if role in (Role.ARGMAX, Role.ARGMIN):
            self._position()
            return self.stages.position(role, term)
        if role is Role.MUL and not term.type.is_int:
            return make.call("product_end", *self.stages.fold(Role.PRODUCT, *split(make, term)))
        (total,) = self.stages.fold(role, term)
        return make.call("gt", total, make.literal(I32, 0)) if name in ("any", "all") else total

    def _dtype(self, dtype: DType) -> Value:
        return self.make.node(Tag.DTYPE, I32, number=self.entry(dtype))

    def _convert(self, value: Value, to: DType) -> Value:
        make, source, wide = self.make, value.type, to.compute
        if to is BOOL:
            return make.call("nonzero", value)
        if source.kind is Kind.COMPLEX and to.kind is not Kind.COMPLEX:
            return self._convert(make.call("real", value), to)
        if source is not wide:
            rounds_again = to.is_narrow and to.kind is Kind.FLOAT
            value = make.node(Tag.CONVERT_ODD if rounds_again else Tag.CONVERT, wide, value)
        if not to.is_narrow:
            return value
        if to.is_int and source.kind is Kind.FLOAT:
            return make.call("saturate", value, self._dtype(to))
        return make.node(Tag.WRAP if to.is_int else Tag.ROUND, wide, value, self._dtype(to))

    def _meta(self, of: Tag, name: str, *axes: Value, tensor: int = 0) -> Value:
        """Only the host has metadata, so a kernel picks among those of all axes if it must."""
        make, meta = self.make, partial(self._meta, of, tensor=tensor)
        if not axes or not axes[0].varies:
            return make.node(of, I64, *axes, name=name, number=tensor)
        (axis,) = axes
        from_end = make.call("add", axis, meta("rank"))
        axis = make.select(make.call("lt", axis, make.literal(I64, 0)), from_end, axis)
        chosen = make.literal(I64, int(name == "shape"))
        for known in (make.literal(I64, number) for number in range(limits.RANK)):
            chosen = make.select(make.call("eq", axis, known), meta(name, known), chosen)
        return chosen

    def _index(self, axis: Value) -> Value:
        if axis.do is not Tag.LITERAL or axis.value < -limits.RANK:  # the lowest have meanings
            axis = self.make.call("max", axis, self.make.literal(I64, -limits.RANK - 1))
        if not axis.varies and (axis in self.axes or len(self.axes) < MAX_INDICES - 2):
            return self._index_slot(axis)
        # An axis that is not there has stride 0, and dividing by 0 gives 0.
        make = self.make
        along = make.call("div", self.row_major_index(), self._meta(Tag.FRAME, "stride", axis))
        return make.call("rem", along, self._meta(Tag.FRAME, "shape", axis))

    def _index_slot(self, axis: Value) -> Value:
        if axis not in self.axes:
            self.axes.append(axis)
        return self.make.slot(I64, self._work.tensor_count + self.axes.index(axis))

    def _read(self, type: DType, node: Node, subscripts: list[Value]) -> Value:
        make, tensor = self.make, node.number
        self.ranks[tensor] = len(subscripts)
        inside, offset = make.literal(I32, 1), make.literal(OFFSET, 0)
        for axis, (written, subscript) in enumerate(zip(node.args, subscripts, strict=True)):
            size, stride = make.size_and_stride(tensor, axis)
            test = Tag.INSIDE_NEAR if self._is_near_index(written) else Tag.INSIDE
            fits = make.node(test, I32, subscript, size)
            if node.name[axis : axis + 1] == "1":
                fits = make.literal(I32, 1)
            if self._work.trusted:
                fits, stride = make.literal(I32, 1), make.literal(I64, 1)
            inside = make.call("and", inside, fits) if axis else fits
            offset = make.node(Tag.OFFSET, OFFSET, subscript, stride, *([offset] if axis else []))
        memory = make.node(Tag.MEMORY, MEMORY, number=tensor)
        dtype = make.node(Tag.DTYPE, I32, number=tensor)
        return make.node(
            Tag.READ, type, memory, dtype, inside, offset, name=node.name, number=tensor
        )

    def _is_near_index(self, node: Node) -> bool:
        """Whether a subscript is an index plus or minus a small constant."""
        if node.do is Do.CALL and node.name in ("add", "sub"):
            node, shift = node.args
            if shift.do is not Do.CONST or abs(shift.value) > _NEAR:
                return False
        elif node.do is Do.POSITION:  # which is cut to the axes in which it stands alone
            return True
        return node.do is Do.INDEX and self._values[node].do is Tag.SLOT
