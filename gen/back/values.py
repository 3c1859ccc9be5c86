"""Values: typed nodes of what the host and kernels compute."""

from enum import IntEnum, auto

from gen.dtypes import I64, DType, Kind
from gen.graph import Graph, Varies, Vertex
from gen.primitives import CALLABLE

# Beside the compute types, in which a bool is an i32, values have three types that no slot holds.
OFFSET = DType("okl_offset", Kind.UINT, 8)  # in elements; a kernel may keep it in 32 bits
MEMORY = DType("okl_memory", Kind.UINT, 8)
NOTHING = DType("void", Kind.UINT, 8)  # of what only other values refer to, such as a loop


class Tag(IntEnum):
    """What a value is. A "dtype" among the args is a DTYPE value."""

    LITERAL = auto()  # value: exact in its type; of a complex one, the real component
    SLOT = auto()  # number: the slot that holds it
    DTYPE = auto()  # number: its place in the form's table, so that forms can share their code
    CALL = auto()  # name: a key of gen.primitives.CALLABLE
    SELECT = auto()
    LIMIT = auto()  # name: lowest or highest; args: the dtype
    CONVERT = auto()  # to another compute type
    CONVERT_ODD = auto()  # to f32, rounding to odd, so that narrowing it rounds only once
    WIDEN = auto()  # an i32 as an i64
    WRAP = auto()  # args: an i32, and the narrow dtype that it must fit
    ROUND = auto()  # the same for an f32

    SCALAR = auto()  # number: counted from the first scalar
    GIVEN = auto()  # like Do.META, of the tensor that the caller passed
    PLACED = auto()  # the same, of the tensor that kernels find
    FRAME = auto()  # the same, of the frame
    CALL_FRAME = auto()  # and of the call's, in a pass
    ROW_LENGTH = auto()
    OF_ROUND = auto()  # as Do.ROUND
    ROW_MAJOR = auto()  # in place of an index's axis: the whole frame,
    ALONG_ROW = auto()  # or the reduced axes

    MEMORY = auto()  # number: a tensor; where its element [0, ..., 0] is
    INSIDE = auto()  # args: a subscript and the size of its axis
    INSIDE_NEAR = auto()  # the same, for a subscript that fits an offset
    OFFSET = auto()  # args: a subscript, its stride, and the offset along earlier axes, if any
    READ = auto()  # number: a tensor; args: its memory and dtype, whether it is inside, an offset

    # A recurrence. number: its order, and args: see gen.back.recurrence.Loop; or 0, and see
    # gen.back.systems.System. If its type is NOTHING, each element goes through it alone.
    LOOP = auto()
    K = auto()  # its loop variable
    TERM = auto()  # number: how far back from p[k], or which state
    HELD = auto()  # number: the same, from p[n]; args: the LOOP
    IS_DEGREE = auto()  # whether a recurrence may take that many steps

    COUNTER = auto()  # number: of a folded index, as in gen.passes.framing
    RANGE = auto()  # number: a counter; args: its first value, and where it ends
    FOLD = auto()  # a loop over counters; args: see gen.back.folds.Fold
    CARRIED = auto()  # what a FOLD holds so far; its name, number and args only tell it from others
    FOLDED = auto()  # number: which of those, after the last round; args: the FOLD

    SITE = auto()  # number: a tensor; args: see gen.back.sites
    FETCH = auto()  # args: a SITE, then a far and a near shift for each axis
    NEAR = auto()  # args: a COUNTER; the share of it that a kernel unrolls,
    FAR = auto()  # and the rest

    ARGUMENT = auto()  # as Do.ARGUMENT
    AXIS = auto()  # as Do.AXIS, or the number of a run; the rest are in the runs of gen.back.runs
    ELEMENT = auto()  # number: a tensor; args: the numbers of a span, and of an element in that
    WORD = auto()  # number: which 32 bits; args: the number of a span, and perhaps up to 7
    # bits that the whole run skips, which leave the top ones anything
    MERGE = auto()  # (args[0] & args[1]) ^ args[2]
    BYTE = auto()  # as an f32: byte args[1] of the u32 args[0]
    AS_FLOAT = auto()  # the f32 that has a u32's bits
    PACKED = auto()  # an integer that is bits of spans; see gen.back.blocks
    SPREAD = auto()  # args: two words, and the byte of each that starts a half of this one
    PAIR = auto()  # two rounded values; args: as u32_scaled_pair takes them
    ENTRY = auto()  # the index, in the expression of a table; its high bits are anything
    TABLE = auto()  # number: which; the entry that this thread holds
    LOOK_UP = auto()  # number: a table; args: its TABLE, and an index


Value = Vertex[Tag]
Stores = dict[int, Value]  # what a part writes, by slot

_VARIES = {
    **dict.fromkeys((Tag.SLOT, Tag.AXIS, Tag.ELEMENT, Tag.WORD), Varies.ELEMENT),
    **dict.fromkeys((Tag.ENTRY, Tag.TABLE, Tag.ARGUMENT), Varies.ELEMENT),
    **dict.fromkeys((Tag.MEMORY, Tag.COUNTER, Tag.RANGE, Tag.SITE), Varies.DATA),
    Tag.LOOP: Varies.ELEMENT,
    Tag.K: Varies.STEP,
    Tag.TERM: Varies.TERM,
}


class Values(Graph[Tag]):
    def __init__(self) -> None:
        super().__init__(_VARIES, [Tag.LOOP], Tag.COUNTER, Tag.RANGE)

    def slot(self, type: DType, number: int) -> Value:
        return self.node(Tag.SLOT, type, number=number, varies=Varies.ALONG_ROW)

    def literal(self, type: DType, value: int | float) -> Value:
        return self.node(Tag.LITERAL, type, value=value if type.is_int else float(value))

    def size_and_stride(self, tensor: int, axis: int) -> list[Value]:
        number = self.literal(I64, axis)
        return [
            self.node(Tag.PLACED, I64, number, name=n, number=tensor) for n in ("shape", "stride")
        ]

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        return self.node(Tag.SELECT, yes.type, condition, yes, no)

    def call(self, name: str, *args: Value) -> Value:
        return self.node(Tag.CALL, CALLABLE[name].gives.of(args[0].type).compute, *args, name=name)
