"""The model's built-in functions."""

import math

from . import draws, maths
from .numbers import (
    COMPLEX,
    FLOAT,
    INT,
    SIZE,
    Unsure,
    certain,
    compute,
    convert,
    decode,
    encode,
    limits,
    real,
    roughly,
    wrap,
)
from .typed import (
    DATA,
    ELEMENT,
    PICK,
    REDUCER,
    STEP,
    Typed,
    converted,
    derive,
    expect,
    held,
    inexact,
    meet,
    position,
    primitive,
    truth,
)

REDUCERS = ["sum", "prod", "amax", "amin", "argmax", "argmin", "any", "all"]
ON_BITS = {
    "popcount": lambda bits, x: (x % 2**bits).bit_count(),
    "clz": lambda bits, x: bits - (x % 2**bits).bit_length(),
    "mulhi": lambda bits, a, b: a * b >> bits,
}
_ALIASES = {"fabs": "abs", "fmod": "%", "rint": "round"}


def call(form, name, args, default):
    if name in REDUCERS:
        return _reduce(name, args[0], default)
    if name in ("shape", "stride", "rank", "len", "buffer_len"):
        return _metadata(name, *args)
    if name == "index":
        axis = position(args[0])
        get = lambda point: _on_axis(point.at, axis.get(point), 0)  # noqa: E731
        return Typed("i64", get, axis.uses | {ELEMENT, DATA})
    if name in draws.NAMES:
        return _draw(name, args, "u32" if name == "random" else default)
    if name == "detach":
        return args[0]
    if name == "matmul":
        return _matmul(form, *args)
    if name in ("real", "imag", "conj"):
        return _part(name, args[0])
    if name == "complex":
        dtype = meet(args, None)
        expect(dtype in FLOAT)
        parts = [held(arg, dtype) for arg in args]
        return derive("c128" if dtype == "f64" else "c64", lambda *pair: pair, *parts)
    if name == "ldexp":
        expect(args[0].dtype in FLOAT and args[1].dtype and position(args[1]))
        dtype = args[0].dtype
        return derive(dtype, lambda x, n: maths.apply(name, compute(dtype), x, n), *args)
    if name in ON_BITS:
        dtype = meet(args, default).replace("bool", "i32")
        expect(dtype in INT)
        args = [converted(arg, dtype) for arg in args]
        return derive(dtype, lambda *x: ON_BITS[name](8 * SIZE[dtype], *x), *args)
    return primitive(_ALIASES.get(name, name), args, default)


def frame_position():
    def get(point):
        frame = point.call.frame
        return sum(i * math.prod(frame[axis + 1 :]) for axis, i in enumerate(point.at))

    return Typed("i64", get, frozenset([ELEMENT, DATA]))


def _draw(name, args, dtype):
    expect(dtype in ("u32", "f32", "f64") and (dtype == "u32") == (name == "random"))
    expect(not any(arg.dtype and inexact(arg.dtype) for arg in args))

    def function(*integers):
        value = draws.draw(name, dtype, *(wrap(each, "i64") for each in integers)).item()
        return roughly(value, dtype, 16) if name == "normal" else value

    return derive(dtype, function, *(arg if arg.dtype else position(arg) for arg in args))


def _bitcast(arg, dtype):
    source = arg.dtype
    expect(all(each in INT or each in FLOAT for each in (source, dtype)))
    expect(SIZE[source] == SIZE[dtype] if source in FLOAT else SIZE[compute(source)] >= SIZE[dtype])
    unsigned = f"u{8 * SIZE[dtype]}"

    def recast(value):
        if source in INT:
            return decode(encode(wrap(value, unsigned), unsigned), dtype)
        (value,) = certain(convert(value, source))
        if value != value:
            raise Unsure
        return decode(encode(value, source), dtype)

    return derive(dtype, recast, arg)


def on_type(name, args, dtype, default):
    if name == "bitcast":
        return _bitcast(args[0], dtype)
    low, high = limits(real(dtype))
    if name != "fits":
        expect(dtype not in COMPLEX)
        return derive(dtype, lambda: low if name == "lowest" else high)

    def fits(value):
        parts = value[: 1 + (dtype in COMPLEX)] if isinstance(value, tuple) else [value]
        return int(all(low <= part <= high for part in certain(*parts)))

    return derive("bool", fits, held(args[0], compute(meet(args, default))))


def read(form, target, subscripts):
    number = target.tensor
    expect(number is not None and number >= len(form.definition.outputs))
    dtype = form.dtypes[number]

    def get(point):
        found = point.call.tensors[number].element([each.get(point) for each in subscripts])
        return convert(0, dtype) if found is None else found

    uses = frozenset([DATA, ("read", number, len(subscripts))])
    return held(Typed(dtype, get, uses.union(*(each.uses for each in subscripts))), target.dtype)


def _on_axis(items, axis, absent):
    return items[axis] if -len(items) <= axis < len(items) else absent


def _metadata(name, target, *axes):
    expect(target.tensor is not None)
    axes = [position(axis) for axis in axes]

    def get(point):
        t = point.call.tensors[target.tensor]
        if not axes:
            return {"rank": len(t.shape), "len": math.prod(t.shape)}.get(name, len(t.values))
        items, absent = (t.shape, 1) if name == "shape" else (t.strides, 0)
        return _on_axis(items, axes[0].get(point), absent)

    return Typed("i64", get, frozenset().union(*(axis.uses for axis in axes)))


def _part(name, z):
    expect(z.dtype and z.get and (z.dtype in COMPLEX or name != "imag"))
    if z.dtype not in COMPLEX:
        return z
    part = real(z.dtype)
    if name == "conj":
        return derive(z.dtype, lambda pair: (pair[0], maths.apply("neg", part, pair[1])), z)
    return derive(part, lambda pair: pair[name == "imag"], z)


def _reduce(name, term, default):
    dtype = meet([term], default)
    expect(
        STEP not in term.uses and (name in ("sum", "prod", "any", "all") or dtype not in COMPLEX)
    )
    if name in ("sum", "prod"):
        dtype = "i64" if dtype == "bool" else dtype
    term = truth(term, default) if name in ("any", "all") else held(term, dtype)

    def fold(terms):
        if name in ("sum", "prod"):
            return (maths.total if name == "sum" else maths.product)(compute(dtype), terms)
        if name in ("any", "all"):
            return int((any if name == "any" else all)(terms))
        if name in ("argmax", "argmin"):
            return maths.place(name, terms)
        best = terms[0]
        for each in terms[1:]:
            best = maths.apply(name[1:], compute(dtype), best, each)
        return best

    def get(point):
        return point.call.once_a_row(point, fold, term.get)

    uses = term.uses - {ELEMENT} | {REDUCER, DATA} | ({PICK} if name in REDUCERS[2:6] else set())
    return Typed("i64" if "arg" in name else term.dtype, get, uses)


def _matmul(form, a, b):
    expect(
        not a.get and not b.get and form.tensors[a.tensor].whole and form.tensors[b.tensor].whole
    )
    dtype = meet([a, b], None)
    dtype = "i32" if dtype == "bool" else dtype
    wide = compute(dtype)

    def get(point):
        left, right = point.call.tensors[a.tensor], point.call.tensors[b.tensor]
        *batch, i, j = point.at
        pairs = [
            (left.broadcast((*batch, i, k)), right.broadcast((*batch, k, j)))
            for k in range(left.shape[-1])
        ]
        return maths.dot(wide, [(convert(x, wide), convert(y, wide)) for x, y in pairs])

    return Typed(dtype, get, frozenset([DATA, ("matmul", a.tensor, b.tensor, wide)]))
