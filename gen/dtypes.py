"""The 17 dtypes, and the sets that specs name."""

from dataclasses import dataclass
from enum import Enum


class Kind(Enum):
    BOOL = "bool"
    SINT = "sint"
    UINT = "uint"
    FLOAT = "float"
    COMPLEX = "complex"


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    kind: Kind
    size: int

    def __repr__(self) -> str:
        return self.name

    @property
    def enum(self) -> str:
        return f"OKL_{self.name.upper()}"

    @property
    def is_int(self) -> bool:
        return self.kind in (Kind.SINT, Kind.UINT)

    @property
    def is_narrow(self) -> bool:
        """Whether values are widened on load."""
        return self.size < 4 and self is not BOOL

    @property
    def compute(self) -> "DType":
        """The type that arithmetic on this dtype runs in."""
        if self.size >= 4:
            return self
        return F32 if self.kind is Kind.FLOAT else I32

    @property
    def loaded(self) -> "DType":
        """The type of a value once loaded: the compute type, except that bool stays bool."""
        return self if self is BOOL else self.compute

    @property
    def real(self) -> "DType":
        return F32 if self is C64 else F64 if self is C128 else self

    @property
    def complex(self) -> "DType":
        return C128 if self.real is F64 else C64


BOOL = DType("bool", Kind.BOOL, 1)
I8, I16, I32, I64 = (DType(f"i{8 * size}", Kind.SINT, size) for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (DType(f"u{8 * size}", Kind.UINT, size) for size in (1, 2, 4, 8))
F8E4M3 = DType("f8e4m3", Kind.FLOAT, 1)
F8E5M2 = DType("f8e5m2", Kind.FLOAT, 1)
BF16 = DType("bf16", Kind.FLOAT, 2)
F16, F32, F64 = (DType(f"f{8 * size}", Kind.FLOAT, size) for size in (2, 4, 8))
C64, C128 = (DType(f"c{8 * size}", Kind.COMPLEX, size) for size in (8, 16))

SINT = (I8, I16, I32, I64)
UINT = (U8, U16, U32, U64)
FLOAT = (F8E4M3, F8E5M2, BF16, F16, F32, F64)
COMPLEX = (C64, C128)
ALL = (BOOL, *SINT, *UINT, *FLOAT, *COMPLEX)  # in the order of okl_dtype

BY_NAME = {dtype.name: dtype for dtype in ALL}
SETS: dict[str, tuple[DType, ...]] = {
    "sint": SINT,
    "uint": UINT,
    "int": SINT + UINT,
    "float": FLOAT,
    "complex": COMPLEX,
    "real": SINT + UINT + FLOAT,
    "number": SINT + UINT + FLOAT + COMPLEX,
    "all": ALL,
}
