"""Turns the nodes of a form into values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from gen.back import recurrence
from gen.back.moves import find_moves
from gen.back.stages import Role, Stages
from gen.back.values import MEMORY, OFFSET, Stores, Tag, Unsupported, Value, Values
from gen.dtypes import BOOL, I32, I64, DType, Kind
from gen.front import limits
from gen.graph import reachable
from gen.ir import Do, Form, Node, Op

MAX_INDICES = 8  # two are kept for the positions in the frame and in a row
_NEAR = 2**30  # an index this far from its element still compares rightly in 32 bits

_LEAVES = {Do.SCALAR: Tag.SCALAR, Do.STEP: Tag.K, Do.TERM: Tag.TERM, Do.COUNT: Tag.ROW_LENGTH}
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


class Lowering:
    """The values of one form, and the tables that they refer to."""

    def __init__(self, op: Op, form: Form) -> None:
        self._make = Values()
        self._form, self._trusted = form, op.trusted
        self._tensor_count = len(op.outputs) + len(op.inputs)
        self._degrees: dict[Value, str] = {}  # with what to call each
        self._values: dict[Node, Value] = {}
        self.stages = Stages(self._make)
        self.dtypes = list(form.dtypes)  # then those that conversions name
        self.axes: list[Value] = []  # of each index
        self.ranks: dict[int, int] = {}  # of the subscripted tensors
        self.product: Product | None = None
        self.position = 0  # the slot of the index along a row, if there is one
        self.moved, self._moves = find_moves(form)
        self.nodes = reachable([*form.results, *(each.condition for each in form.requirements)])
        for node in self.nodes:
            self._values[node] = self._lower(node, [self._values[arg] for arg in node.args])
        self.results: Stores = {out: self._result(out) for out in range(len(form.results))}

    def conditions(self) -> list[Condition]:
        found = [Condition(self._values[r.condition], r.text) for r in self._form.requirements]
        for degree, name in self._degrees.items():
            if degree.varies:
                raise Unsupported(f"{name} cannot come from another recurrence")
            text = f"a degree from 0 to {limits.DEGREE}, but {name} is "
            found.append(Condition(self._make.node(Tag.IS_DEGREE, I32, degree), text, degree))
        return found

    def check(self, conditions: Sequence[Condition]) -> Stores:
        """Turns the row-major index to -1 wherever they all hold."""
        make = self._make
        holds = reduce(partial(make.call, "and"), (each.holds for each in conditions))
        index = self.row_major_index()
        return {index.number: make.select(holds, make.literal(I64, -1), index)}

    def row_major_index(self) -> Value:
        return self._index_slot(self._make.node(Tag.ROW_MAJOR, I64))

    def _result(self, output: int) -> Value:
        """What the output's slot is given. The store narrows, so a last rounding is left to it."""
        node = self._form.results[output]
        value = self._values[node]
        is_left = value.do in (Tag.WRAP, Tag.ROUND) and node.dtype is self.dtypes[output]
        return value.args[0] if is_left else value

    def _lower(self, node: Node, args: list[Value]) -> Value:
        make = self._make
        type = I32 if node in self._moves else node.type.compute
        match node.do:
            case Do.CONST:
                return make.literal(type, node.value)
            case Do.INPUT:
                return make.slot(type, node.number)
            case Do.SCALAR | Do.STEP | Do.TERM | Do.COUNT:
                return make.node(_LEAVES[node.do], type, number=node.number)
            case Do.READ:
                return self._read(type, node, args)
            case Do.INDEX:
                return self._index(args[0])
            case Do.META:
                return self._meta(Tag.GIVEN, node.name, *args, tensor=node.number)
            case Do.CALL:
                return make.call(node.name, *args)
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
                self.product = Product(node.args[0].number, node.args[1].number, type)
                return make.slot(type, self.product.a)
            case Do.RECURRENCE:
                self._degrees.setdefault(args[0], node.name)
                loop = recurrence.make_loop(make, args[0], args[1], args[2:])
                return make.node(Tag.HELD, type, loop, number=node.number)
            case Do.REDUCE:
                return self._reduce(node.name, args[0])

    def _reduce(self, name: str, term: Value) -> Value:
        make, role = self._make, _ROLES[name]
        if role in (Role.ARGMAX, Role.ARGMIN):
            self.position = self._index_slot(make.node(Tag.ALONG_ROW, I64)).number
            return self.stages.position(role, term)
        if role is Role.MUL and not term.type.is_int:
            exponent = make.call("exponent", term)
            pair = make.call("mantissa", term, exponent), make.node(Tag.WIDEN, I64, exponent)
            return make.call("product_end", *self.stages.fold(Role.PRODUCT, *pair))
        (total,) = self.stages.fold(role, term)
        return make.call("gt", total, make.literal(I32, 0)) if name in ("any", "all") else total

    def _dtype(self, dtype: DType) -> Value:
        first = len(self._form.dtypes)
        if dtype not in self.dtypes[first:]:
            self.dtypes.append(dtype)
        return self._make.node(Tag.DTYPE, I32, number=self.dtypes.index(dtype, first))

    def _convert(self, value: Value, to: DType) -> Value:
        make, source, wide = self._make, value.type, to.compute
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
        make, meta = self._make, partial(self._meta, of, tensor=tensor)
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
        if not axis.varies and (axis in self.axes or len(self.axes) < MAX_INDICES - 2):
            return self._index_slot(axis)
        # An axis that is not there has stride 0, and dividing by 0 gives 0.
        make = self._make
        along = make.call("div", self.row_major_index(), self._meta(Tag.FRAME, "stride", axis))
        return make.call("rem", along, self._meta(Tag.FRAME, "shape", axis))

    def _index_slot(self, axis: Value) -> Value:
        if axis not in self.axes:
            self.axes.append(axis)
        return self._make.slot(I64, self._tensor_count + self.axes.index(axis))

    def _read(self, type: DType, node: Node, subscripts: list[Value]) -> Value:
        make, tensor = self._make, node.number
        self.ranks[tensor] = len(subscripts)
        inside, offset = make.literal(I32, 1), make.literal(OFFSET, 0)
        for axis, (written, subscript) in enumerate(zip(node.args, subscripts, strict=True)):
            size = self._meta(Tag.GIVEN, "shape", make.literal(I64, axis), tensor=tensor)
            stride = self._meta(Tag.PLACED, "stride", make.literal(I64, axis), tensor=tensor)
            test = Tag.INSIDE_NEAR if self._is_near_index(written) else Tag.INSIDE
            fits = make.node(test, I32, subscript, size)
            if self._trusted:
                fits, stride = make.literal(I32, 1), make.literal(I64, 1)
            inside = make.call("and", inside, fits) if axis else fits
            offset = make.node(Tag.OFFSET, OFFSET, subscript, stride, *([offset] if axis else []))
        memory = make.node(Tag.MEMORY, MEMORY, number=tensor)
        dtype = make.node(Tag.DTYPE, I32, number=tensor)
        return make.node(Tag.READ, type, memory, dtype, inside, offset, number=tensor)

    def _is_near_index(self, node: Node) -> bool:
        """Whether a subscript is an index plus or minus a small constant."""
        if node.do is Do.CALL and node.name in ("add", "sub"):
            node, shift = node.args
            if shift.do is not Do.CONST or abs(shift.value) > _NEAR:
                return False
        return node.do is Do.INDEX and self._values[node].do is Tag.SLOT
