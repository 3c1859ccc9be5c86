"""The checked form of an op: one graph of typed values for each combination of dtypes.

A value's type is bool or a compute type (i32 u32 i64 u64 f32 f64 c64 c128). Calls of other ops are
inlined, every change of type is a CONVERT node, and equal subexpressions are one node.
"""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from pathlib import Path

from gen.dtypes import DType
from gen.errors import Place
from gen.graph import Graph, Vertex


class Do(IntEnum):
    """What a node does. Tensors are numbered outputs first, then inputs."""

    CONST = auto()  # value: exact in the node's type; an int for bool; never complex
    INPUT = auto()  # number: a plain operand, at the frame's current element
    SCALAR = auto()  # number: counted from the first scalar
    READ = auto()  # number: an input; args: its i64 subscripts
    # and in a pass, its name has a 1 for each of those that cannot be outside
    INDEX = auto()  # args: the i64 axis, or none for the row-major position in the frame
    META = auto()  # name: shape, stride (args: the i64 axis), rank, len, buffer_len; number: tensor
    CALL = auto()  # name: a key of gen.primitives.CALLABLE; args: of one type, unless noted there
    SELECT = auto()  # args: a bool, then two values of the node's type
    CONVERT = auto()  # dtype: what args[0] is rounded to; the node's type is dtype.loaded
    LIMIT = auto()  # name: lowest or highest; dtype: whose finite limit; type: dtype.loaded
    FITS = auto()  # dtype: the range that args[0] is tested against
    STEP = auto()  # k, as an i64, in the step of the nearest RECURRENCE above
    TERM = auto()  # number: p[k - number] in that step, or a state
    # args: the i64 degree n, the step, p[0], p[1]...; number: it yields p[n - number]. Or else, as
    # a first-order system: n; a bool that stops it before a step; each state at k = 0; each state's
    # step. That yields state `number`. Its name says how the spec wrote n, for messages. An n that
    # varies has been kept in range.
    RECURRENCE = auto()
    COUNT = auto()  # the number of elements reduced
    REDUCE = auto()  # name: one of gen.front.builtins.REDUCERS; args: the term
    # and its dtype is the narrow integer or bool, if any, whose limit an empty range gives
    MATMUL = auto()  # args: two WHOLE nodes; summed in the node's type
    WHOLE = auto()  # number: a whole operand, as an argument of MATMUL
    NAMED = auto()  # number: an index
    RANGE = auto()  # number: an index; args: the bounds that are written for it, if any
    # As REDUCE, or named count; args: the term, then the RANGE of each index. Once it is framed, a
    # round may have `number` more terms.
    FOLD = auto()
    # A reducer that keeps its axis. name: sum, prod, amax, amin, logsumexp or linear; args: the
    # term, or the a and b of h = a h + b.
    SCAN = auto()
    # The same along an index, whose NAMED comes first among the args. In a pass, this and the next
    # have the start of the range second; see gen.passes.affine for other names and its `number`.
    PREFIX = auto()
    # A first-order recurrence along an index. args: its NAMED; each state at the start of the
    # range; each state's step, in which a TERM's number is a state. It gives state `number`, as it
    # is before the step at that index or, if it is named "next", after.
    RUNNING = auto()
    ROUND = auto()  # name: round or round_bytes, as in okl_facts
    POSITION = auto()  # in a pass over rows of uneven length: the folded index
    AXIS = auto()  # in a factor of a product: the coordinate along axis `number` of the frame
    ARGUMENT = auto()  # in a pass of attention: what its kernel hands over under that name
    # The rest are only in an op that is being derived, and gen.grad takes them out.
    DETACH = auto()  # args: a value, through which no gradient goes
    SEED = auto()  # number: an output, whose gradient a `grad` clause reads
    # args: the COUNT of a call's row, or 0; `number` more, which are a RULE of its arguments and
    # then its outputs; the input and the term of each clause. It is named "whole" in an op that
    # names its outputs' axes.
    RULE = auto()
    # number: an output of a call with clauses; args: its value, and the RULE. It has the name of
    # the op, if that is the catalogue's.
    RULED = auto()


Node = Vertex[Do]

CALL_FRAME = -1  # as the tensor of a META


@dataclass(frozen=True)
class Requirement:
    condition: Node  # a bool; `require a && b` gives two
    text: str  # as written, on one line, for the message


@dataclass(frozen=True)
class Index:
    name: str
    node: Node
    bounds: tuple[Node, ...]  # none, or the first value and the end
    axes: tuple[tuple[int, int], ...]  # those of inputs in which it stands alone: tensor and axis
    of_output: bool


@dataclass(frozen=True)
class Write:
    """Of an output, or of scratch memory. It is made for all values of the indices in its place."""

    tensor: int
    place: tuple[Node, ...]
    value: Node
    how: str = "="
    # The index whose range is its rounds. Neighbouring batches with the same one take turns.
    rounds: int | None = None
    when: tuple[Node, bool] | None = None  # it is made only if that, which the host knows, is so


# As okl_lies. Scratch memory has axes of its own, or an element for each row or each element of the
# call's frame. Or it is a view of another tensor: backwards along the rows; by the frame's first
# axes and then all the others as one; by those and then its last axes; or by its rows.
Lies = Enum("Lies", "BY_INDICES BY_ROW BY_ELEMENT FLIPPED LEADING TRAILING ROWS")


@dataclass(frozen=True)
class Stored:
    """Scratch memory that a gradient asks for."""

    dtype: DType
    indices: tuple[int, ...]  # of its axes; each has a range that the host knows
    lies: Lies = Lies.BY_INDICES
    of: int | None = None  # the tensor that it is a view of


@dataclass(frozen=True)
class Indexed:
    """What a form has if it names indices or its outputs' axes, or has a scan."""

    graph: Graph[Do]  # that made its nodes
    indices: dict[int, Index]
    places: tuple[tuple[Node, ...], ...]  # the subscripts of each output, unless it has a frame
    write: str  # "=", "+=", "min=" or "max="
    # The rest are of a gradient. Its scratch memory has tensor numbers from FIRST_SCRATCH on.
    stored: tuple[Stored, ...] = ()
    before: tuple[tuple[Write, ...], ...] = ()  # in batches, none of which reads what it writes
    after: tuple[Write, ...] = ()  # what is added to the results
    checked: tuple[Node, ...] = ()  # the reads of the op that it derives, which it may not make
    written: frozenset[int] = frozenset()  # the outputs that `before` writes; their results are 0
    like: tuple[int, ...] = ()  # for each output 0, or the input of one element whose shape it has


@dataclass(frozen=True)
class Gradient:
    """What the gradient of an op with a frame has. Its frame is that op's.

    The result for a plain operand is a term for each element of the frame, and the output is their
    sum along the axes on which the operand is broadcast. The result for a whole one is 0,
    but that the first output for a factor of its MATMUL has the gradient of that.
    """

    of: tuple[int, ...]  # for each output, the input whose shape it has
    seeds: tuple[int, ...]  # the inputs that have the shape of that op's outputs
    per_row: bool  # which is one element for each row
    scans: bool  # that op takes just one axis, though no gradient may go through its scans
    product: Node | None = None  # its MATMUL
    factors: tuple[int | None, ...] = ()  # for each side of that, the output that it adds to


@dataclass(frozen=True)
class Form:
    """An op for one choice of its type variables."""

    variables: tuple[DType, ...]  # T, then the others as declared
    dtypes: tuple[DType, ...]  # of the outputs, the inputs and the scalars
    results: tuple[Node, ...]  # one for each output, of type dtype.loaded; the store narrows it
    requirements: tuple[Requirement, ...]
    takes_i32: frozenset[int] = frozenset()  # the inputs that are declared i64
    indexed: Indexed | None = None
    gradient: Gradient | None = None


@dataclass(frozen=True)
class Param:
    name: str
    whole: bool = False
    fixed: DType | None = None  # its dtype, if every definition names this same one


@dataclass(frozen=True)
class Op:
    """All the definitions of one name."""

    name: str
    doc: str  # the users' text, lines joined by newlines
    signatures: tuple[str, ...]  # of each definition, such as "axpy(x, y; a) for float"
    place: Place  # of its name in the first definition
    outputs: tuple[Param, ...]
    inputs: tuple[Param, ...]
    scalars: tuple[Param, ...]
    takes_axes: bool
    forms: tuple[Form, ...]  # sorted by their variables, in the order of okl_dtype
    trusted: bool = False  # it subscripts only lists with no gaps, and never past their ends

    @property
    def file(self) -> Path:
        return Path(self.place.source.name)
