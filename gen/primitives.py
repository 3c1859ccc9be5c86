"""The operations that CALL nodes name. For a compute type t, `t_NAME` in templates/maths does each
of them, unless C has an operator that is right for that type."""

from dataclasses import dataclass
from enum import Enum, auto

from gen.dtypes import BOOL, F32, F64, FLOAT, I32, I64, U32, U64, DType, Kind


class Gives(Enum):
    SAME = auto()
    BOOL = auto()
    I32 = auto()
    U32 = auto()
    REAL = auto()  # the type of the real component
    COMPLEX = auto()
    TWIN = auto()  # a float for an integer of its size, and the other way round

    def of(self, type: DType) -> DType:
        """The type of the result, given that of the first argument."""
        if self is Gives.SAME:
            return type
        if self is Gives.COMPLEX:
            return type.complex
        if self is Gives.TWIN:
            return {I32: F32, I64: F64, U32: F32, U64: F64, F32: I32, F64: I64}[type]
        if self is Gives.REAL:
            return type.real
        return {Gives.BOOL: BOOL, Gives.I32: I32, Gives.U32: U32}[self]


@dataclass(frozen=True)
class Primitive:
    arity: int
    kinds: frozenset[Kind]
    gives: Gives = Gives.SAME
    operator: str = ""  # how specs spell it, if not as a call of its name
    cost: int = 1  # roughly, in GPU instructions on f32
    reads_sign: bool = False  # it can tell the sign of a NaN


_BOOL = frozenset({Kind.BOOL})
_INT = frozenset({Kind.SINT, Kind.UINT})
_FLOAT = frozenset({Kind.FLOAT})
_COMPLEX = frozenset({Kind.COMPLEX})
_REAL = _INT | _FLOAT
_NUMBER = _REAL | _COMPLEX


def _each(names: str, primitive: Primitive) -> dict[str, Primitive]:
    return dict.fromkeys(names.split(), primitive)


PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(2, _NUMBER, operator="+"),
    "sub": Primitive(2, _NUMBER, operator="-"),
    "mul": Primitive(2, _NUMBER, operator="*"),
    "div": Primitive(2, _NUMBER, operator="/", cost=10),
    "rem": Primitive(2, _REAL, operator="%", cost=30),
    "neg": Primitive(1, _NUMBER, operator="-"),
    "bit_and": Primitive(2, _INT, operator="&"),
    "bit_or": Primitive(2, _INT, operator="|"),
    "bit_xor": Primitive(2, _INT, operator="^"),
    "bit_not": Primitive(1, _INT, operator="~"),
    "shl": Primitive(2, _INT, operator="<<"),
    "shr": Primitive(2, _INT, operator=">>"),
    "eq": Primitive(2, _NUMBER, Gives.BOOL, "=="),
    "ne": Primitive(2, _NUMBER, Gives.BOOL, "!="),
    "lt": Primitive(2, _REAL, Gives.BOOL, "<"),
    "le": Primitive(2, _REAL, Gives.BOOL, "<="),
    "gt": Primitive(2, _REAL, Gives.BOOL, ">"),
    "ge": Primitive(2, _REAL, Gives.BOOL, ">="),
    "and": Primitive(2, _BOOL, operator="&&"),
    "or": Primitive(2, _BOOL, operator="||"),
    "not": Primitive(1, _BOOL, operator="!"),
    **_each("popcount clz", Primitive(1, _INT, cost=2)),
    "mulhi": Primitive(2, _INT, cost=2),
    **_each("min max", Primitive(2, _REAL)),
    "abs": Primitive(1, _NUMBER, Gives.REAL),
    "sqrt": Primitive(1, _NUMBER, cost=10),
    "pow": Primitive(2, _NUMBER, cost=70),
    **_each("real imag", Primitive(1, _COMPLEX, Gives.REAL, cost=0)),
    "conj": Primitive(1, _COMPLEX),
    "complex": Primitive(2, _FLOAT, Gives.COMPLEX, cost=0),
    "exp": Primitive(1, _FLOAT | _COMPLEX, cost=10),
    "log": Primitive(1, _FLOAT | _COMPLEX, cost=25),
    **_each("ceil floor round trunc", Primitive(1, _FLOAT, cost=2)),
    **_each("exp2 exp10 rsqrt logb", Primitive(1, _FLOAT, cost=10)),
    **_each("expm1 log2 log10 log1p cbrt erf", Primitive(1, _FLOAT, cost=25)),
    **_each("asin acos atan", Primitive(1, _FLOAT, cost=25)),
    **_each("sinh cosh tanh", Primitive(1, _FLOAT | _COMPLEX, cost=25)),
    **_each("sin cos tan", Primitive(1, _FLOAT | _COMPLEX, cost=36)),
    **_each("asinh acosh atanh erfinv", Primitive(1, _FLOAT, cost=50)),
    **_each("erfc lgamma tgamma", Primitive(1, _FLOAT, cost=56)),
    **_each("atan2 hypot remainder nextafter", Primitive(2, _FLOAT, cost=30)),
    "copysign": Primitive(2, _FLOAT, reads_sign=True),
    **_each("fdim fmax fmin", Primitive(2, _FLOAT)),
    "fma": Primitive(3, _FLOAT),
    "ldexp": Primitive(2, _FLOAT, cost=10),  # its second argument is an i32
    "ilogb": Primitive(1, _FLOAT, Gives.I32, cost=10),
    **_each("isnan isinf isfinite isnormal", Primitive(1, _FLOAT, Gives.BOOL)),
    "signbit": Primitive(1, _FLOAT, Gives.BOOL, reads_sign=True),
}

# With those that specs do not call by name.
CALLABLE = PRIMITIVES | {
    # A float from the low bits of an i32, or of an i64 for f64; and its bits, once it is rounded.
    **{f"as_{dtype}": Primitive(1, _INT, Gives.TWIN) for dtype in FLOAT},
    **{f"code_{dtype}": Primitive(1, _FLOAT, Gives.TWIN, reads_sign=True) for dtype in FLOAT},
    "nonzero": Primitive(1, _NUMBER, Gives.BOOL),
    "fits": Primitive(2, _NUMBER, Gives.BOOL, cost=3),  # these two take a dtype second
    "saturate": Primitive(2, _INT, cost=2),
    "exponent": Primitive(1, _FLOAT | _COMPLEX, Gives.I32, cost=4),
    "mantissa": Primitive(2, _FLOAT | _COMPLEX, cost=6),  # these two take an exponent second
    "product_end": Primitive(2, _FLOAT | _COMPLEX),
    "divisor_shift": Primitive(1, _INT, Gives.I32),
    "divisor_magic": Primitive(1, _INT),
    **_each("div_by rem_by", Primitive(4, _INT, cost=10)),  # those two come before the divisor
    "lost": Primitive(3, _FLOAT | _COMPLEX, cost=4),
    **_each("term_scale scale_ratio", Primitive(1, _FLOAT)),
    # One or two words of Philox, given a u64 seed and counter; neighbours share a block's cost.
    "random": Primitive(2, _INT, Gives.U32, cost=16),
    "random64": Primitive(2, _INT, cost=32),
    "uniform": Primitive(1, _INT, Gives.TWIN, cost=3),  # these two take such words
    "normal": Primitive(1, _INT, Gives.TWIN, cost=24),
}

# C's other names for them.
ALIASES = {"fabs": "abs", "fmod": "rem", "rint": "round", "nearbyint": "round", "scalbn": "ldexp"}
