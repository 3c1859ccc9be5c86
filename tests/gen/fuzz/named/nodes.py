"""Typed values that depend on indices, and the places at which they are worked out."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ..maths import ARITHMETIC, BITWISE, EQUALITIES, ORDERINGS
from ..numbers import COMPLEX, FLOAT, INT, Unsure, compute, limits, real
from ..typed import DATA, ELEMENT, REDUCER, expect, inexact, meet
from . import arrays
from .arrays import Value

FOLD = "fold"


class TooLarge(Unsure):
    """The call would take the model too long."""


@dataclass(eq=False)
class Index:
    """A named index; or the frame, or the loop variable of a recurrence."""

    name: str
    bounds: tuple = ()  # the nodes lo and hi, if it has a range
    serial: int = field(default_factory=itertools.count().__next__)


FRAME = Index("frame")


@dataclass(frozen=True, eq=False)
class Node:
    dtype: str | None  # None for a constant, or a choice between constants
    compute: Callable | None  # its Value at a Place; None for a whole operand
    free: frozenset = frozenset()  # the indices that it depends on
    uses: frozenset = frozenset()
    constants: tuple = ()  # those that it may be, if it has no dtype
    tensor: int | None = None  # the operand that it stands for
    index: Index | None = None  # the index that it stands for


@dataclass(frozen=True, eq=False)
class Binding:
    """The values of an index. The frame has one for each axis."""

    arrays: tuple
    held: Callable | None = None  # in a recurrence's loop, gives the terms that a step may read


@dataclass(frozen=True)
class Place:
    """Values for some indices. Each loop that is entered puts an axis in front of the others."""

    call: object
    bound: dict = field(default_factory=dict)
    depth: int = 0
    known: dict = field(default_factory=dict)

    def __getitem__(self, node):
        key = node, frozenset(self.bound[index] for index in node.free)
        if key not in self.known:
            self.afford(node.free)
            self.known[key] = node.compute(self)
        return self.known[key]

    def afford(self, indices, *shapes):
        shapes = [*shapes, *(np.shape(a) for index in indices for a in self.bound[index].arrays)]
        if math.prod(np.broadcast_shapes(*shapes)) > self.call.most_elements:
            raise TooLarge

    def binding(self, index, *values, held=None):
        return replace(self, bound=self.bound | {index: Binding(values, held)})

    def counting(self, length):
        """One loop further in, and its counter. An empty loop has one round, to be masked."""
        if length > self.call.most_elements:
            raise TooLarge
        counter = np.arange(max(length, 1)).reshape(-1, *[1] * self.depth)
        return replace(self, depth=self.depth + 1), counter

    def over_indices(self, indices):
        """The place within their loops, and where that is inside their ranges."""
        place, inside, doubt = self, True, 0.0
        for index in indices:
            low, high = place.call.span(index, place)
            length = np.where(high.mid > low.mid, high.mid - low.mid, 0)
            if length.min() < 0:
                raise TooLarge
            doubt = doubt + np.where(inside, low.slack + high.slack, 0)
            place, counter = place.counting(int(length.max()))
            place.afford((), counter.shape, length.shape, np.shape(inside))
            place, inside = place.binding(index, low.mid + counter), inside & (counter < length)
        return place, inside, doubt

    def over_axes(self, axes):
        """Likewise for axes of the frame."""
        place, inside = self, True
        at = list(self.bound[FRAME].arrays) if self.bound else [0] * len(self.call.frame)
        for axis in axes:
            place, at[axis] = place.counting(self.call.frame[axis])
            inside = inside & (at[axis] < self.call.frame[axis])
        return place.binding(FRAME, *at), inside, 0.0


def constant(number):
    return Node(None, lambda place: Value(np.asarray(number)), constants=(number,))


def needs(*args, uses=()):
    expect(all(arg.compute for arg in args))
    free = frozenset().union(*(arg.free for arg in args))
    return free, frozenset(uses).union(*(arg.uses for arg in args))


def derive(dtype, function, *args, uses=()):
    return Node(dtype, lambda at: function(*(at[arg] for arg in args)), *needs(*args, uses=uses))


def variable(index):
    get = lambda place: Value(np.asarray(place.bound[index].arrays[0]))  # noqa: E731
    return Node("i64", get, frozenset([index]), index=index)


def converted(arg, dtype):
    for number in arg.constants if dtype != "bool" else ():
        low, high = limits(real(dtype))
        expect(low <= number <= high or (inexact(dtype) and math.isinf(number)))
        expect(inexact(dtype) or number == int(number))
    return derive(dtype, lambda value: arrays.convert(value, dtype), arg)


def held(arg, dtype):
    """The argument as a `dtype`, but with the range and precision of its compute type."""
    wide = dtype if dtype == "bool" else compute(dtype)
    expect(arg.compute and (dtype != "bool" or all(number in (0, 1) for number in arg.constants)))
    same = arg.dtype and (arg.dtype == dtype or compute(arg.dtype) == wide)
    return replace(arg if same else converted(arg, wide), dtype=dtype, tensor=None)


def truth(arg, default):
    return converted(held(arg, default) if len(arg.constants) > 1 else arg, "bool")


def position(arg):
    expect(not arg.dtype or not inexact(arg.dtype))
    return held(arg, "i64")


def primitive(name, args, default):
    dtype = meet(args, default)
    dtype = "i32" if dtype == "bool" else dtype
    if name in ("exp", "log", "tanh") and dtype in INT:
        dtype = default
    expect(name in arrays.offered(dtype))
    gives = "bool" if name in ORDERINGS | EQUALITIES else dtype
    args = [held(arg, dtype) for arg in args]
    return derive(gives, lambda *values: arrays.apply(name, compute(dtype), *values), *args)


def operate(symbol, args, default):
    if symbol == "?":
        return _select(truth(args[0], default), *args[1:], default)
    if symbol in ("!", "&&", "||"):
        a, b = truth(args[0], default), truth(args[-1], default)
        no, yes = held(constant(0), "bool"), held(constant(1), "bool")
        return _select(a, *{"!": (no, yes), "&&": (b, no), "||": (yes, b)}[symbol], default)
    name = "neg" if symbol == "-" and len(args) == 1 else symbol
    if all(len(arg.constants) == 1 for arg in args):
        numbers = [arg.constants[0] for arg in args]
        expect(name in ARITHMETIC or (name == "neg" and numbers[0]))
        return constant(-numbers[0] if name == "neg" else ARITHMETIC[name](*numbers))
    if symbol in ("<<", ">>"):
        return _shift(symbol, *args, default)
    expect(name not in BITWISE or not all(arg.dtype == "bool" for arg in args))
    result = primitive(name, args, default)
    if symbol in ("/", "%") and args[0].index and args[1].constants:
        return replace(result, uses=result.uses | {("divided", args[0].index)})
    return result


def _shift(symbol, value, count, default):
    dtypes = [arg.dtype or meet([value, count], default) for arg in (value, count)]
    expect(all(dtype in INT for dtype in dtypes))
    shift = lambda a, n: arrays.shift(symbol, compute(dtypes[0]), a, n)  # noqa: E731
    fields = [("bits", use[1]) for use in value.uses if use[0] == "rank"]
    return derive(dtypes[0], shift, *map(held, (value, count), dtypes), uses=fields)


def _select(condition, a, b, default):
    dtype = meet([a, b], default) if a.dtype or b.dtype else None
    if dtype == "bool" and any(x.constants not in ((), (0,), (1,)) for x in (a, b)):
        dtype = "i32"
    yes, no = (held(a, dtype), held(b, dtype)) if dtype else (a, b)
    chosen = derive(dtype, arrays.select, condition, yes, no)
    return replace(chosen, constants=yes.constants + no.constants)


def read(target, subscripts):
    number = target.tensor
    uses = {DATA, ("rank", number, len(subscripts))}
    for axis, each in enumerate(subscripts):
        uses.add(("alone", number, axis, each.index) if each.index else ("at", number, axis, each))

    def get(place):
        at = [place[each] for each in subscripts]
        mid = place.call.tensors[number].elements([each.mid for each in at])
        return Value(mid, sum((each.slack for each in at), 0.0))

    return Node(target.dtype, get, *needs(*subscripts, uses=uses))


def loops(indices, *terms):
    """What a fold depends on, and a function that enters its loops. No indices mean the axes."""
    free, uses = needs(*terms)
    if not indices:
        uses = uses - {ELEMENT} | {REDUCER, DATA}
        return free | {FRAME}, uses, lambda place: place.over_axes(place.call.axes)
    for number, index in reversed(list(enumerate(indices))):
        outer, more = needs(*index.bounds)
        expect(not outer & set(indices[number:]))
        free, uses = free - {index} | outer, uses | more | {("folded", index)}
    return free, uses | {FOLD, DATA}, lambda place: place.over_indices(indices)


def flat(inner, count, *arrays):
    """The arrays in one shape, with the axes of the last loops made one, in row-major order."""
    inner.afford((), *map(np.shape, arrays))
    shape = np.broadcast_shapes((1,) * inner.depth, *map(np.shape, arrays))
    order = [*reversed(range(count)), *range(count, inner.depth)]
    return [np.broadcast_to(a, shape).transpose(order).reshape(-1, *shape[count:]) for a in arrays]


def widened(dtype):
    """The type of a sum or a product of such terms."""
    return dtype if inexact(dtype) else "u64" if dtype.startswith("u") else "i64"


def fold(name, term, indices, default):
    dtype = meet([term], default)
    expect(name in ("sum", "prod") or dtype not in COMPLEX)
    dtype = widened(dtype) if name in ("sum", "prod") else dtype
    term = truth(term, default) if name in ("any", "all") else held(term, dtype)
    free, uses, enter = loops(indices, term)

    def get(place):
        inner, inside, doubt = enter(place)
        count = inner.depth - place.depth
        mids, slacks, inside, doubt = flat(inner, count, *inner[term], inside, doubt)
        mid, slack = arrays.fold(name, term.dtype, Value(mids, slacks), inside)
        if name.startswith("arg"):
            places = inner.bound[indices[0]].arrays[0] if len(indices) == 1 else None
            places = inside.cumsum(axis=0) - 1 if places is None else places
            at = np.take_along_axis(np.broadcast_to(places, inside.shape), mid[None], axis=0)[0]
            mid = np.where(mid < 0, -1, at)
        return Value(*trimmed(mid, slack + doubt.max(axis=0)))

    return Node("i64" if name.startswith("arg") else term.dtype, get, free, uses)


def trimmed(*arrays):
    """Without the leading axes of size 1, so that a value serves at any depth that it may."""
    for array in map(np.asarray, arrays):
        while array.shape[:1] == (1,):
            array = array.reshape(array.shape[1:])
        yield array


def detached(x):
    """Its value in the call's `base`, whose inputs no finite difference moves."""

    def get(place):
        return replace(place, call=place.call.base, known=place.known.setdefault("base", {}))[x]

    return Node(x.dtype, get, *needs(x), x.constants)


def matmul(a, b):
    def get(place):
        left, right = (place.call.tensors[each.tensor] for each in (a, b))
        (*batch, i, j), (inner, k) = place.bound[FRAME].arrays, place.counting(left.shape[-1])
        terms = left.broadcast([*batch, i, k]) * right.broadcast([*batch, k, j])
        (terms,) = flat(inner, 1, terms * (k < left.shape[-1]))
        return Value(*trimmed(*arrays.fold("sum", a.dtype, Value(terms), True)))

    uses = ELEMENT, DATA, ("axis", -2), ("matmul", a.tensor, b.tensor)
    return Node(a.dtype, get, frozenset([FRAME]), frozenset(uses))


def rough(x):
    expect(x.dtype in FLOAT)
    return derive(x.dtype, lambda value: arrays.rough(compute(x.dtype), value), x)
