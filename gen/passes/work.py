"""What the back end makes code from."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum

from gen.dtypes import DType
from gen.graph import Varies, reachable
from gen.ir import Do, Lies, Node, Requirement

Family = Enum("Family", "MAP ROWS PRODUCT WINDOW UNEVEN SCATTER SCAN ATTENTION")  # as OKL_FAMILY_*
ViewKind = Enum("ViewKind", "WHOLE WALKED REST")  # as okl_view_kind
Rule = Enum("Rule", "AGREE HOLD_IT CUT_IT")  # as okl_axes_rule

FIRST_SCRATCH = 16  # OKL_MAX_TENSORS


class Unsupported(Exception):
    """An op that is well typed, but past what kernels can do."""


@dataclass(frozen=True)
class Multiplied:
    """As okl_factors. The results find each sum in a MATMUL of two tensors from `first` on."""

    factors: tuple[Node, ...]
    first: int
    rank: int
    depth_rank: int
    rides: bool  # its other folds have one value each
    aimed: tuple[int, ...] = ()  # how many subscripts of the work's `aim` each output has


class At(IntEnum):
    """The entries of a place in a pass of attention, as OKL_AT_*."""

    KEY = 0
    COLUMN = 1
    QUERY = 2
    HEAD = 3
    OUTER = 4
    FIRST = 10
    END = 11


@dataclass(frozen=True)
class Side:
    value: Node
    dtype: DType  # that it is loaded as, or converted to
    read: Node | None  # if it is one read and no more; of an output, a read of what it writes


@dataclass(frozen=True)
class Attended:
    """As okl_attention_code. Do.AXIS is an entry of a place."""

    sides: tuple[Side, ...]
    bounds: tuple[Node, ...]  # of a row's keys
    score: Node
    sizes: dict[str, Node]  # by their fields in okl_attention_sizes
    outer: tuple[Node, ...]


@dataclass(frozen=True)
class Work:
    """What one okl_code does. Do.META describes the call's tensors, and all else counts its own."""

    family: Family
    dtypes: tuple[DType, ...]  # of its tensors, then of the op's scalars
    tensor_count: int
    results: tuple[Node, ...]
    requirements: tuple[Requirement, ...] = ()
    trusted: bool = False
    per_row: bool | None = None  # it has one result a row; None if that follows from what they read
    once: int = 0  # these two are masks of outputs, as in okl_step
    across: int = 0
    aim: tuple[Node, ...] = ()  # a row's first position and its end, or a scatter's subscripts
    write: str = "="
    product: Multiplied | None = None
    attention: Attended | None = None
    sums: bool = False  # its results are a gradient's terms, which the call may add up


@dataclass(frozen=True, eq=False)
class Axis:
    """An index as an axis of a frame or of scratch memory."""

    index: int
    name: str
    start: Node  # the index at coordinate 0
    extent: Node  # which the host knows
    rule: Rule = Rule.CUT_IT
    stands_in: tuple[tuple[int, int], ...] = ()  # the axes that the host checks: tensor and axis


@dataclass(frozen=True)
class View:
    tensor: int
    kind: ViewKind
    follows: tuple[int, ...] = ()  # for each of the tensor's axes, the frame's, or -1
    dtype: DType | None = None  # of a factor that is no tensor; the view only holds its place


@dataclass(frozen=True)
class Pass:
    work: Work
    frame: tuple[Axis, ...] | None  # None for the call's own
    reduced: int  # how many of its last axes
    views: tuple[View, ...]
    along: Axis | None = None  # of UNEVEN
    choices: tuple[tuple["Choice", bool], ...] = ()  # under which it runs
    loops: tuple[str, ...] = ()  # the indices that it folds
    repeats: bool = False  # it works a fold out more often than that fold has values
    rounds: Axis | None = None  # as in okl_pass


@dataclass(frozen=True)
class Choice:
    holds: Node
    text: str  # for a device
    on_cpu: Node | None = None  # if that goes by other sizes
    whole: int = -1  # an output whose elements must also stay whole when stores race


@dataclass(frozen=True)
class Scratch:
    dtype: DType
    axes: tuple[Axis, ...]
    lies: Lies = Lies.BY_INDICES
    of: int | None = None  # as in Stored


def family_over_frame(results: Sequence[Node], trusted: bool = False) -> Family:
    """The one for results that are each worked out at an element of a frame."""
    nodes = reachable(results)
    kinds = {node.do for node in nodes}
    if Do.SCAN in kinds:
        return Family.SCAN
    if Do.MATMUL in kinds or Do.REDUCE in kinds:
        return Family.PRODUCT if Do.MATMUL in kinds else Family.ROWS
    if trusted or kinds & {Do.RECURRENCE, Do.PREFIX, Do.RUNNING}:
        return Family.MAP
    moving = {node for node in nodes if node.do is Do.INDEX}
    for node in nodes:
        if node.varies & Varies.ELEMENT and not moving.isdisjoint(node.args):
            moving.add(node)
    slides = any(node.do is Do.READ for node in moving)
    return Family.WINDOW if slides or Do.FOLD in kinds else Family.MAP
