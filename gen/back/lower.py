"""Turns the nodes of a form into values."""

from gen.back import recurrence
from gen.back.moves import find_moves
from gen.back.stages import Stages
from gen.back.values import HELD, SLOT, TERM, Value, Values, Varies
from gen.dtypes import BOOL, I32, DType, Kind
from gen.front import limits
from gen.ir import Do, Form, Node, Op, reachable

MAX_INDICES = 8  # two are kept for the positions in the frame and in a row
FRAME = "&facts->frame"
_NEAR = 2**30  # an index this far from its element still compares rightly in 32 bits


class Lowering:
    """The values of one form, and the tables that they refer to."""

    def __init__(self, op: Op, form: Form) -> None:
        self.make = Values()
        self.stages = Stages(self.make)
        self.form = form
        self.tensor_count = len(op.outputs) + len(op.inputs)
        self.dtypes = list(form.dtypes)  # then those that conversions name
        self.indices: list[Value] = []  # the axis of each
        self.ranks: dict[int, int] = {}  # of the subscripted tensors
        self.product: Node | None = None
        self.position = 0  # the slot of the index along a row, if there is one
        self.degrees: dict[Value, str] = {}  # with what to call each
        self.moved, self._moves = find_moves(form)
        self._values: dict[Node, Value] = {}
        conditions = [requirement.condition for requirement in form.requirements]
        self.nodes = reachable([*form.results, *conditions])
        for node in self.nodes:
            self._values[node] = self._lower(node, [self._values[arg] for arg in node.args])

    def value(self, node: Node) -> Value:
        return self._values[node]

    def result(self, output: int) -> Value:
        """What the output's slot is given. The store narrows, so a last rounding is left to it."""
        node = self.form.results[output]
        value = self._values[node]
        return (
            value.args[0] if value.role == "narrow" and node.dtype is self.dtypes[output] else value
        )

    def row_major_index(self) -> Value:
        return self._index_slot(self.make.make("i64", "OKL_ROW_MAJOR"))

    def _lower(self, node: Node, args: list[Value]) -> Value:
        make = self.make
        type = "i32" if node in self._moves else node.type.compute.name
        match node.do:
            case Do.CONST:
                return make.literal(type, node.value)
            case Do.INPUT:
                return make.slot(type, node.number)
            case Do.SCALAR:
                return self._scalar(node)
            case Do.READ:
                return self._read(type, node, args)
            case Do.INDEX:
                return self._index(args[0])
            case Do.META:
                return self._meta(node.name, f"facts->given[{node.number}]", *args)
            case Do.CALL:
                return make.call(node.name, *args)
            case Do.SELECT:
                arms = [arm if arm.type == type else make.literal(type, 0) for arm in args[1:]]
                return make.select(args[0], *arms)
            case Do.CONVERT:
                return self._convert(args[0], _target(node))
            case Do.LIMIT:
                return make.function(type, f"{type}_{node.name}", self._dtype(_target(node)))
            case Do.FITS:
                dtype = self._dtype(_target(node))
                return make.function("i32", f"{args[0].type}_fits", args[0], dtype, cost=3)
            case Do.WHOLE:
                return make.literal("i32", node.number)
            case Do.MATMUL:
                self.product = node
                return make.slot(type, node.args[0].number)
            case Do.STEP:
                return make.make("i64", "k", varies=Varies.STEP, cost=0)
            case Do.TERM:
                return make.make(type, "", varies=Varies.TERM, role=TERM, number=node.number)
            case Do.RECURRENCE:
                self.degrees.setdefault(args[0], node.name)
                loop = recurrence.make_loop(make, args[0], args[1], args[2:])
                return make.make(type, "", loop, role=HELD, number=node.number, cost=0)
            case Do.COUNT:
                return make.make("i64", "facts->row_length", role="leaf")
            case Do.REDUCE:
                return self._reduce(node.name, args[0])

    def _reduce(self, name: str, term: Value) -> Value:
        make, fold, type = self.make, self.stages.fold, term.type
        if name in ("argmax", "argmin"):
            self.position = self._index_slot(make.make("i64", "OKL_ALONG_ROW")).number
            return self.stages.position(name, term)
        if name in ("any", "all"):
            total = fold("max" if name == "any" else "min", term)[0]
            return make.call("gt", total, make.literal(type, 0))
        if name == "prod" and type[0] in "fc":
            exponent = make.function("i32", f"{type}_exponent", term, cost=4)
            mantissa = make.function(type, f"{type}_mantissa", term, exponent, cost=6)
            totals = fold("product", mantissa, make.make("i64", "(i64){0}", exponent))
            return make.function(type, f"{type}_product_end", *totals)
        role = {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}[name.lstrip("_")]
        return fold(role, term)[0]

    def _scalar(self, node: Node) -> Value:
        held = f"facts->scalars[{node.number}].as"
        real = node.type.compute.real.name
        if node.type.kind is Kind.COMPLEX:
            text = f"{real}_complex(({real}){held}.f[0], ({real}){held}.f[1])"
        else:
            text = f"({real}){held}.{'f[0]' if node.type.kind is Kind.FLOAT else 'i'}"
        return self.make.make(node.type.compute.name, text, role="leaf")

    def _dtype(self, dtype: DType) -> Value:
        """Names a dtype by its place in the form's table, so that forms can share their code."""
        first = len(self.form.dtypes)
        if dtype not in self.dtypes[first:]:
            self.dtypes.append(dtype)
        return self._dtype_at(self.dtypes.index(dtype, first))

    def _dtype_at(self, number: int) -> Value:
        return self.make.make("i32", "", role="dtype", number=number, cost=0)

    def _convert(self, value: Value, to: DType) -> Value:
        make, source, wide = self.make, value.type, to.compute.name
        if to is BOOL:
            return make.function("i32", f"{source}_nonzero", value)
        if source[0] == "c" and to.kind is not Kind.COMPLEX:
            return self._convert(make.call("real", value), to)
        if source != wide:
            how = "odd" if to.is_narrow and to.kind is Kind.FLOAT else "from"
            value = make.function(wide, f"{wide}_{how}_{source}", value)
        if not to.is_narrow:
            return value
        if to.compute is I32 and source[0] == "f":
            return make.function(wide, "i32_saturate", value, self._dtype(to), cost=2)
        name = "i32_wrap" if to.compute is I32 else "f32_round_to"
        return make.make(wide, name + "({0}, {1})", value, self._dtype(to), role="narrow", cost=2)

    def _meta(self, name: str, tensor: str, axis: Value | None = None) -> Value:
        make = self.make
        if axis is None:
            return make.make("i64", f"okl__{name}({tensor})", role="leaf")
        if not axis.varies:
            return make.make("i64", f"okl__{name}({tensor}, {{0}})", axis, role="leaf")
        from_end = make.call("add", axis, self._meta("rank", tensor))
        axis = make.select(make.call("lt", axis, make.literal("i64", 0)), from_end, axis)
        chosen = make.literal("i64", int(name == "shape"))
        for known in (make.literal("i64", number) for number in range(limits.RANK)):
            chosen = make.select(
                make.call("eq", axis, known), self._meta(name, tensor, known), chosen
            )
        return chosen

    def _index(self, axis: Value) -> Value:
        if not axis.varies and (axis in self.indices or len(self.indices) < MAX_INDICES - 2):
            return self._index_slot(axis)
        # An axis that is not there has stride 0, and dividing by 0 gives 0.
        steps = self.make.call("div", self.row_major_index(), self._meta("stride", FRAME, axis))
        return self.make.call("rem", steps, self._meta("shape", FRAME, axis))

    def _index_slot(self, axis: Value) -> Value:
        if axis not in self.indices:
            self.indices.append(axis)
        return self.make.slot("i64", self.tensor_count + self.indices.index(axis))

    def _read(self, type: str, node: Node, subscripts: list[Value]) -> Value:
        make, tensor = self.make, node.number
        self.ranks[tensor] = len(subscripts)
        inside = make.literal("i32", 1)
        offset = make.make("okl_offset", "0", role="literal", cost=0)
        for axis, (written, subscript) in enumerate(zip(node.args, subscripts, strict=True)):
            number = make.literal("i64", axis)
            size = self._meta("shape", f"facts->given[{tensor}]", number)
            stride = self._meta("stride", f"facts->placed[{tensor}]", number)
            width = "okl_offset" if self._is_near_index(written) else "u64"
            fits = make.make("i32", f"({width}){{0}} < ({width}){{1}}", subscript, size)
            inside = make.call("and", inside, fits) if axis else fits
            text = "(okl_offset){0} * (okl_offset){1}" + (" + {2}" if axis else "")
            offset = make.make("okl_offset", text, subscript, stride, *([offset] if axis else []))
        memory = make.make("okl_memory", f"OKL_MEMORY({tensor})", varies=Varies.DEVICE, cost=0)
        text = f"OKL_READ({type}, {tensor}, {{0}}, {{1}}, {{2}}, {{3}})"
        return make.make(type, text, memory, self._dtype_at(tensor), inside, offset, cost=3)

    def _is_near_index(self, node: Node) -> bool:
        """Whether a subscript is an index plus or minus a small constant."""
        if node.do is Do.CALL and node.name in ("add", "sub"):
            node, shift = node.args
            if shift.do is not Do.CONST or abs(shift.value) > _NEAR:
                return False
        return node.do is Do.INDEX and self._values[node].role == SLOT


def _target(node: Node) -> DType:
    assert node.dtype is not None
    return node.dtype
