"""Which type mixed operands meet in, and which types a value may be passed as."""

from functools import cache, reduce

from gen.dtypes import BOOL, BY_NAME, DType, Kind
from gen.front.report import Mistake

# The types that hold every value of a type, itself first and then in order of preference.
# Integers reach the floats by another rule.
_WIDENINGS = (
    "bool i32 i64 u32 u64 i8 i16 u8 u16",
    "i8 i16 i32 i64",
    "i16 i32 i64",
    "i32 i64",
    "i64",
    "u8 u16 i16 i32 u32 i64 u64",
    "u16 i32 u32 i64 u64",
    "u32 u64 i64",
    "u64",
    "f8e4m3 f16 bf16 f32 f64 c64 c128",
    "f8e5m2 f16 bf16 f32 f64 c64 c128",
    "bf16 f32 f64 c64 c128",
    "f16 f32 f64 c64 c128",
    "f32 f64 c64 c128",
    "f64 c128",
    "c64 c128",
    "c128",
)
WIDER = {
    row[0]: row for row in (tuple(BY_NAME[name] for name in line.split()) for line in _WIDENINGS)
}


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in (Kind.FLOAT, Kind.COMPLEX)


def _join(a: DType, b: DType) -> DType:
    if is_inexact(a) != is_inexact(b):
        return a if is_inexact(a) else b
    if a is BOOL or b is BOOL:
        return b if a is BOOL else a
    for unsigned, other in ((a, b), (b, a)):
        if unsigned.kind is Kind.UINT and not unsigned.is_narrow and other.kind is Kind.SINT:
            raise Mistake(
                f"{unsigned} and {other} do not mix, as one is unsigned; "
                "convert one of them, as in i64(...)"
            )
    if a in WIDER[b]:
        return a
    return b if b in WIDER[a] else next(dtype for dtype in WIDER[a] if dtype in WIDER[b])


@cache
def join(*dtypes: DType) -> DType:
    """Floats go first, so that integers that would not mix with each other can meet in one."""
    return reduce(_join, sorted(dtypes, key=is_inexact, reverse=True))


def passes_as(given: DType, wanted: DType) -> bool:
    return wanted in WIDER[given] or (is_inexact(wanted) and not is_inexact(given))
