"""Random arguments for a form, and what the model says that the call gives."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from opkiln import Status

from .model import Point
from .numbers import (
    COMPLEX,
    FLOAT,
    SIZE,
    Unsure,
    compute,
    decode,
    encode,
    limits,
    nearest,
    real,
    wrap,
)
from .typed import DATA, PICK

_SIZES = [1, 2, 2, 3, 3, 4, 5, 8]
_LONG = [16, 33, 64, 130, 600]
_MOST_ELEMENTS = 1300


@dataclass
class Tensor:
    dtype: str
    shape: tuple
    strides: tuple
    offset: int
    values: list  # of its whole buffer
    home = "device"

    def encoded(self):
        return np.frombuffer(bytearray().join(encode(x, self.dtype) for x in self.values), np.uint8)

    def decoded(self, data):
        return [decode(each.tobytes(), self.dtype) for each in data.reshape(-1, SIZE[self.dtype])]

    def place(self, at):
        return self.offset + sum(i * stride for i, stride in zip(at, self.strides, strict=True))

    def element(self, at):
        inside = all(0 <= i < size for i, size in zip(at, self.shape, strict=True))
        return self.values[self.place(at)] if inside else None

    def broadcast(self, at):
        at = at[len(at) - len(self.shape) :]
        return self.values[self.place([i % size for i, size in zip(at, self.shape, strict=True)])]

    def __str__(self):
        return f"{self.dtype}{list(self.shape)} strides {list(self.strides)}"


def every_index(shape):
    return itertools.product(*map(range, shape))


def _value(rng, dtype, wildness):
    if dtype in COMPLEX:
        return _value(rng, real(dtype), wildness), _value(rng, real(dtype), wildness)
    low, high = limits(dtype)
    wild = rng.random() < wildness
    if dtype not in FLOAT:
        odd = [low, high, -1, 31, 32, 64, 2**31, rng.randint(low, high), rng.randint(low, high)]
        return wrap(rng.choice(odd) if wild else rng.randint(max(low, -3), 6), dtype)
    tiny = 2.0 ** (FLOAT[dtype][1] - 2)
    odd = [-0.0, math.inf, -math.inf, math.nan, low, high, tiny, rng.gauss(0, 1e3), 2.0**31]
    usual = [rng.gauss(0, 2), rng.random(), rng.randint(-8, 8) / 2]
    return nearest(rng.choice(odd if wild else usual), dtype)


def _tensor(rng, dtype, shape, wildness):
    axes = list(reversed(range(len(shape))))
    plain = rng.random() < 0.5
    if not plain:
        rng.shuffle(axes)
    strides, span = [0] * len(shape), 1
    offset = 0 if plain else rng.randint(0, 1)
    for axis in axes:
        step = 1 if plain else rng.choice([1, 1, 1, 2, -1])
        strides[axis] = span * step
        offset += span * max(shape[axis] - 1, 0) if step < 0 else 0
        span *= max(shape[axis], 1) * abs(step)
    pool = [_value(rng, dtype, wildness) for _ in range(min(span, 100))]
    return Tensor(dtype, tuple(shape), tuple(strides), offset, rng.choices(pool, k=span + 1))


def _shape(rng, rank):
    shape = rng.choices(_SIZES if rank < 5 else [1, 1, 1, 2], k=rank)
    if shape and rng.random() < 0.3:
        longer = list(shape)
        longer[rng.randrange(rank)] = rng.choice([*_LONG, 0])
        return longer if math.prod(longer) <= _MOST_ELEMENTS else shape
    return shape


def _broadcast(shapes):
    columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return [next((size for size in sizes if size != 1), 1) for sizes in columns][::-1]


class Call:
    def __init__(self, rng, form):
        self.form = form
        self._rows = {}
        outputs, wildness = len(form.definition.outputs), rng.choice([0, 0, 0.05, 0.3])
        self.frame, shapes = self._shapes(rng)
        self.axes = [d for d in range(len(self.frame)) if form.reduces and rng.random() < 0.6]
        self.count = math.prod(self.frame[d] for d in self.axes)
        keeps = rng.random() < 0.5
        self._kept = [
            d for d in range(len(self.frame)) if not form.per_row or keeps or d not in self.axes
        ]
        result = [1 if form.per_row and d in self.axes else self.frame[d] for d in self._kept]
        self.tensors = [
            _tensor(rng, dtype, shape, wildness)
            for dtype, shape in zip(form.dtypes, [result] * outputs + shapes, strict=False)
        ]
        self.scalars = [
            _value(rng, compute(dtype) if dtype in FLOAT else dtype, wildness / 2)
            for dtype in form.dtypes[len(self.tensors) :]
        ]

    def _shapes(self, rng):
        """The frame, and the shape of each input."""
        form = self.form
        numbers = range(len(form.definition.outputs), len(form.tensors))
        factors = form.products[0][:2] if form.products else ()
        joined = [n for n in numbers if n in factors or not form.tensors[n].whole]
        least = max([2 if factors else 0, *(form.ranks.get(n, 0) for n in joined)])
        frame = _shape(rng, max(least, rng.choice([0, 1, 1, 2, 2, 2, 3, 3])))
        inner = rng.choice([0, 1, 3, 8, 17, 40])
        if factors and factors[0] == factors[1]:
            frame[-2:] = inner, inner
        shapes = {}
        for n in numbers:
            rank = rng.choice([len(frame), rng.randint(2 * (n in factors), len(frame))])
            rank = form.ranks.get(n, rank)
            shape = [rng.choice([size] * 5 + [1]) for size in frame[len(frame) - rank :]]
            if n in factors:
                shape[-2:] = (frame[-2], inner) if n == factors[0] else (inner, frame[-1])
            shapes[n] = shape if n in joined else _shape(rng, rank)
        return _broadcast([shapes[n] for n in joined]) if form.reduces else frame, [
            *shapes.values()
        ]

    def once_a_row(self, point, fold, get):
        spans = [
            range(size) if d in self.axes else [point.at[d]] for d, size in enumerate(self.frame)
        ]
        key = (fold, *map(repr, spans))
        if key not in self._rows:
            self._rows[key] = None
            self._rows[key] = fold([get(Point(self, at)) for at in itertools.product(*spans)])
        if self._rows[key] is None:
            raise Unsure
        return self._rows[key]

    def refusal(self):
        """The status that the call must fail with, and words of the message; or None."""
        form = self.form
        if PICK in form.uses and form.per_row and not self.count:
            return Status.SHAPE, "empty"
        if not all(c.get(Point(self, ())) for c in form.conditions if DATA not in c.uses):
            return Status.VALUE, "requires"
        if any(use[1].get(Point(self, ())) > 100 for use in form.uses if use[0] == "degree"):
            raise Unsure  # only slow
        for index, at in enumerate(every_index(self.frame) if form.conditions else ()):
            if not all(condition.get(Point(self, at)) for condition in form.conditions):
                return Status.VALUE, f"at index {index}"
        return None

    def expected(self, at):
        """The value of each output at an index of the outputs; None where it is not certain."""
        spread = dict(zip(self._kept, at, strict=True))
        point = Point(self, tuple(spread.get(d, 0) for d in range(len(self.frame))))
        for result in self.form.results:
            try:
                yield result.get(replace(point))
            except Unsure:
                yield None

    def __str__(self):
        names = [p.name for p in self.form.tensors + self.form.definition.scalars]
        given = zip(names, self.tensors + self.scalars, strict=True)
        return "; ".join([*(f"{name} = {value}" for name, value in given), f"axes {self.axes}"])
