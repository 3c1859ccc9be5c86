"""The functions that every spec can call."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from gen import limits
from gen.dtypes import BOOL, I32, I64, DType, Kind
from gen.front import bits, clauses, random, scans
from gen.front.operators import primitive, working_type
from gen.front.report import Mistake, quoted
from gen.front.values import Builder, Const, Item, Tensor, Value, Whole, operand
from gen.graph import IN_STEP
from gen.ir import Do, Node
from gen.primitives import ALIASES, PRIMITIVES

_ANY = frozenset(Kind)
_ORDERED = _ANY - {Kind.COMPLEX}


class Builtin(NamedTuple):
    arity: int
    make: Callable[[Builder, str, Sequence[Item]], Item]
    kinds: frozenset[Kind] = _ANY  # that it took as they are in 0.1.0
    type_argument: int = -1  # which argument names a type


def read(builder: Builder, target: Item, subscripts: Sequence[Item]) -> Value:
    tensor, dtype = _tensor(target, "only an input tensor or a recurrence can have subscripts")
    if tensor.is_output:
        raise Mistake(f"the output {quoted(tensor.name)} cannot be read")
    if len(subscripts) > limits.RANK:
        raise Mistake(f"a tensor has at most {limits.RANK} axes, and so as many subscripts")
    positions = [builder.position(item, "a subscript") for item in subscripts]
    node = builder.node(Do.READ, tensor.dtype.loaded, *positions, number=tensor.number)
    return Value(builder.detach(builder.cast(node, dtype.loaded), tensor.detached), dtype)


def _tensor(item: Item, otherwise: str) -> tuple[Tensor, DType]:
    if isinstance(item, (Value, Whole)) and item.tensor:
        return item.tensor, item.dtype
    raise Mistake(otherwise)


def _maths(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    return primitive(builder, ALIASES.get(name, name), [operand(arg) for arg in args], name)


def _once_real(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    """Constants alone stay real, as they were before it took complex numbers."""
    first, *others = map(operand, args)
    is_untyped = not any(isinstance(each, Value) for each in (first, *others))
    if is_untyped and builder.default.kind is Kind.COMPLEX:
        first = builder.converted(first, builder.default.real)
    return primitive(builder, name, [first, *others], name)


def _real_imag_conj(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    value = operand(args[0])
    if isinstance(value, Value) and value.dtype.kind is Kind.COMPLEX:
        return primitive(builder, name, [value], name)
    if name != "imag":
        return value
    zero = Const(Fraction(0))
    return builder.converted(zero, value.dtype) if isinstance(value, Value) else zero


def _ldexp(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    value, power = map(operand, args)
    dtype = working_type(builder, [value], PRIMITIVES["ldexp"].kinds, name)
    if isinstance(power, Value) and power.dtype.compute is not I32:
        builder.position(power, f"the exponent of '{name}'")
        # An exponent beyond i32 must stay huge, where a plain conversion would wrap it.
        power = primitive(builder, "min", [power, Const(Fraction(2**31 - 1))], name)
        if power.dtype.kind is Kind.SINT:
            power = primitive(builder, "max", [power, Const(Fraction(-(2**31)))], name)
    nodes = builder.held(value, dtype), builder.held(power, I32)
    return Value(builder.node(Do.CALL, dtype.loaded, *nodes, name="ldexp"), dtype)


def _limit(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    (dtype,) = args
    assert isinstance(dtype, DType)
    if dtype.kind is Kind.COMPLEX:
        raise Mistake(f"{dtype} has no {name} value; its real part, R, has one")
    return Value(builder.node(Do.LIMIT, dtype.loaded, name=name, dtype=dtype), dtype)


def _fits(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    value, dtype = operand(args[0]), args[1]
    assert isinstance(dtype, DType)
    node = builder.held(value, builder.common_type(value).compute)
    return Value(builder.node(Do.FITS, BOOL, node, dtype=dtype.real), BOOL)


def _index(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    return Value(builder.node(Do.INDEX, I64, builder.position(args[0], "an axis")), I64)


def _metadata(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    tensor, _ = _tensor(args[0], f"'{name}' describes an operand or an output; give it one by name")
    axis = [builder.position(arg, "an axis") for arg in args[1:]]
    return Value(builder.node(Do.META, I64, *axis, name=name, number=tensor.number), I64)


def _reduce(
    builder: Builder, name: str, term: Node, dtype: DType, nominal: DType | None = None
) -> Value:
    if term.varies & IN_STEP:
        raise Mistake(f"'{name}' cannot reduce a value that changes with each step of a recurrence")
    return Value(builder.node(Do.REDUCE, dtype.loaded, term, name=name, dtype=nominal), dtype)


def _total(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    term = operand(args[0])
    dtype = builder.common_type(term)
    dtype = I64 if dtype is BOOL else dtype
    return _reduce(builder, name, builder.held(term, dtype), dtype)


def _extreme(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    term = operand(args[0])
    dtype = working_type(builder, [term], _ORDERED, name)
    if "arg" in name:
        return _reduce(builder, name, builder.held(term, dtype), I64)
    nominal = builder.common_type(term)
    is_short = nominal is BOOL or (nominal.is_int and nominal.is_narrow)
    found = _reduce(builder, name, builder.held(term, dtype), dtype, nominal if is_short else None)
    return builder.converted(found, BOOL) if nominal is BOOL else found


def _quantifier(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    return _reduce(builder, name, builder.truth(operand(args[0])), BOOL)


def _matmul(builder: Builder, name: str, args: Sequence[Item]) -> Item:
    factors = [
        Whole(a.tensor, a.dtype)
        for a in args
        if isinstance(a, (Value, Whole)) and a.tensor and a.tensor.whole
    ]
    if len(factors) != len(args):
        raise Mistake("'matmul' takes two whole operands; declare them as in 'op f(a[], b[])'")
    dtype = builder.common_type(*factors)
    dtype = I32 if dtype is BOOL else dtype
    nodes = [builder.node(Do.WHOLE, f.tensor.dtype.loaded, number=f.tensor.number) for f in factors]
    nodes = [builder.detach(n, f.tensor.detached) for n, f in zip(nodes, factors, strict=True)]
    return Value(builder.node(Do.MATMUL, dtype.loaded, *nodes), dtype)


def _each(names: str, builtin: Builtin) -> dict[str, Builtin]:
    return dict.fromkeys(names.split(), builtin)


_LATER: frozenset[Kind] = frozenset()  # one that 0.1.0 lacked yields to any op of its name
_MATHS = {name: name for name, p in PRIMITIVES.items() if not p.operator} | ALIASES

REDUCERS = {
    **_each("sum prod", Builtin(1, _total)),
    **_each("amax amin argmax argmin", Builtin(1, _extreme, _ORDERED)),
    **_each("_amax _amin", Builtin(1, _extreme, _LATER)),  # these let a row be empty
    **_each("any all", Builtin(1, _quantifier)),
    **{name: Builtin(1 + (name == "linear_scan"), scans.scan, _LATER) for name in scans.SCANS},
}

BUILTINS: dict[str, Builtin] = {
    **{
        name: Builtin(PRIMITIVES[meant].arity, _maths, PRIMITIVES[meant].kinds)
        for name, meant in _MATHS.items()
    },
    **_each("sin cos tan sinh cosh tanh", Builtin(1, _once_real, frozenset({Kind.FLOAT}))),
    "pow": Builtin(2, _once_real, _ORDERED - {Kind.BOOL}),
    "erfinv": Builtin(1, _maths, _LATER),
    **_each("popcount clz", Builtin(1, bits.count, _LATER)),
    "mulhi": Builtin(2, bits.mulhi, _LATER),
    "random": Builtin(2, random.word, _LATER),
    **_each("uniform normal", Builtin(2, random.real, _LATER)),
    **_each("ldexp scalbn", Builtin(2, _ldexp, PRIMITIVES["ldexp"].kinds)),
    **_each("real imag conj", Builtin(1, _real_imag_conj)),
    **_each("lowest highest", Builtin(1, _limit, type_argument=0)),
    "fits": Builtin(2, _fits, type_argument=1),
    "bitcast": Builtin(2, bits.bitcast, _LATER, type_argument=1),
    "detach": Builtin(1, clauses.detach, _LATER),
    "index": Builtin(1, _index),
    **_each("shape stride", Builtin(2, _metadata)),
    **_each("rank len buffer_len", Builtin(1, _metadata)),
    **REDUCERS,
    "matmul": Builtin(2, _matmul),
}

# The catalogue's ops of these names came after 0.1.0, or got more dtypes. A call passes them over,
# so that they cannot change what it means.
NOT_FROM_CATALOGUE = frozenset(
    name
    for name, builtin in BUILTINS.items()
    if builtin.kinds == _LATER or builtin.make is _once_real
)
