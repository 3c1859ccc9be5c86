"""The built-in reducers that keep their axis."""

from collections.abc import Sequence

from gen.dtypes import BOOL, I64, U64, DType, Kind
from gen.front.operators import working_type
from gen.front.report import Mistake
from gen.front.values import Builder, Item, Operand, Value, operand
from gen.graph import IN_STEP
from gen.ir import Do

_FLOAT = frozenset({Kind.FLOAT})
_REAL = _FLOAT | {Kind.SINT, Kind.UINT}
_NUMBER = _REAL | {Kind.COMPLEX}

# What each folds with, and the kinds that it takes.
SCANS = {
    "cumsum": ("sum", _NUMBER),
    "cumprod": ("prod", _NUMBER),
    "cummax": ("amax", _REAL),
    "cummin": ("amin", _REAL),
    "logcumsumexp": ("logsumexp", _FLOAT),
    "linear_scan": ("linear", _NUMBER),
}


def scan(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    (fold, kinds), terms = SCANS[name], [operand(arg) for arg in args]
    dtype = working_type(builder, terms, kinds, name)
    if dtype.is_int and fold in ("sum", "prod"):
        dtype = U64 if dtype.kind is Kind.UINT else I64
    found = _scanned(builder, name, terms, dtype)
    stays_bool = fold in ("amax", "amin") and builder.common_type(*terms) is BOOL
    return builder.converted(found, BOOL) if stays_bool else found


def _scanned(builder: Builder, name: str, terms: Sequence[Operand], dtype: DType) -> Value:
    nodes = [builder.held(term, dtype) for term in terms]
    if any(node.varies & IN_STEP for node in nodes):
        raise Mistake(f"'{name}' cannot scan a value that changes with each step of a recurrence")
    return Value(builder.node(Do.SCAN, dtype.loaded, *nodes, name=SCANS[name][0]), dtype)
