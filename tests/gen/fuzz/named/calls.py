"""Random arguments for a form with named indices, and the extents that they give its indices."""

import math
from dataclasses import dataclass

import numpy as np

from opkiln import DTYPE_NAMES, Status

from ..numbers import COMPLEX, FLOAT, Unsure, compute, limits
from ..typed import DATA, inexact
from . import arrays, nodes
from .arrays import Value
from .model import in_order
from .nodes import FRAME, Place, TooLarge
from .sequences import SCAN

_SIZES = [[1, 2, 3, 3, 4, 5, 7], [1, 2, 3, 4, 5, 8, 9, 12, 16, 17, 24, 33], [4, 8, 8, 16, 32, 64]]
_LONG = [18, 40, 100, 128, 255, 256, 300, 512, 777, 1024, 2049, 4096, 5000]
_HUGE = [9000, 16385, 20000, 65536, 100_003, 1 << 20]
_IN_BLOCKS = [32, 32, 64, 64, 96, 128, 256, 256, 288, 512]
_TOP_HALF_OF = {"bf16": ("float32", "uint16"), "f8e5m2": ("float16", "uint8")}


@dataclass
class Tensor:
    dtype: str
    shape: tuple
    strides: tuple
    offset: int
    values: np.ndarray  # of its whole buffer
    home: str = "device"  # or "host"; or "new" for an output that the call is left to allocate

    def places(self, at):
        """Where those elements are in the buffer, and whether there are such elements."""
        place, inside = np.asarray(self.offset), True
        for i, size, stride in zip(at, self.shape, self.strides, strict=True):
            place, inside = place + i * stride, inside & (i >= 0) & (i < size)
        return np.where(inside, place, 0), inside

    def elements(self, at):
        place, inside = self.places(at)
        return np.where(inside, self.values[place], 0)

    def broadcast(self, at):
        at = zip(at[len(at) - len(self.shape) :], self.shape, strict=True)
        return self.elements([0 if size == 1 else i for i, size in at])

    def every_place(self):
        return self.places(np.indices(self.shape, sparse=True))[0]

    def encoded(self):
        if wide_and_half := _TOP_HALF_OF.get(self.dtype):
            return (
                self.values.astype(wide_and_half[0]).view(wide_and_half[1])[1::2].copy().view("B")
            )
        return self.values.astype(DTYPE_NAMES[self.dtype]).view("B")

    def decoded(self, data):
        if wide_and_half := _TOP_HALF_OF.get(self.dtype):
            tops = data.view(wide_and_half[1])
            return np.stack([0 * tops, tops], 1).view(wide_and_half[0]).ravel().astype(float)
        stored = "uint8" if self.dtype == "bool" else DTYPE_NAMES[self.dtype]
        return data.view(stored).astype(arrays.storage(self.dtype))

    def __str__(self):
        layout = f"{self.dtype}{list(self.shape)} strides {list(self.strides)} + {self.offset}"
        values = self.values[self.every_place()]
        shown = f" = {values.tolist()}" if values.size <= 24 else ""
        return layout + f" ({self.home})" * (self.home != "device") + shown


def layout(rng, shape, may_repeat):
    """Strides, an offset, and the length of a buffer."""
    axes = list(reversed(range(len(shape))))
    kind = rng.choice(["plain", "turned", "shifted", "padded", "any"])
    if kind in ("turned", "any"):
        rng.shuffle(axes)
    strides, span = [0] * len(shape), 1
    offset = rng.randint(1, 3) if kind in ("shifted", "any") else 0
    for axis in axes:
        step = rng.choice([1, 1, 2, -1, -1, *[0][:may_repeat]]) if kind == "any" else 1
        strides[axis] = span * step
        offset += span * max(shape[axis] - 1, 0) if step < 0 else 0
        span *= max(shape[axis] * abs(step), 1) + rng.choice([0, 1, 4, 8]) * (kind == "padded")
    return tuple(strides), offset, span + 4


def row_major(shape):
    strides = [math.prod(max(size, 1) for size in shape[axis + 1 :]) for axis in range(len(shape))]
    return tuple(strides), 0, max(math.prod(shape), 1)


class Call:
    """Raises TooLarge where the sizes that it draws are too much for the model."""

    usual_most = 600_000

    def __init__(self, rng, form, large=False):
        if "f8e4m3" in form.dtypes:  # which NumPy cannot encode
            raise Unsure
        self.form, self.base, self._rng, self._large = form, self, rng, large
        self.most_elements = 6_000_000 if large else self.usual_most  # of any array
        self._draw = np.random.default_rng(rng.getrandbits(32))
        self._wildness, self._whole = rng.choice([0, 0, 0, 0.01, 0.2]), rng.random() < 0.75
        self._tidy = rng.random() < 0.45
        self.scalars = [self._scalar(dtype) for dtype in form.dtypes[len(form.tensors) :]]
        self._choose_shapes()
        self.tensors = [self._tensor(number) for number in range(len(form.tensors))]

    def _scalar(self, dtype):
        if dtype == "u64":  # a seed
            return np.asarray(self._rng.getrandbits(self._rng.choice([2, 32, 63])))
        number = self._rng.choice([1, 1, 1, 2, 2, 2, 3, 3, 0, 4, 5, 8, 19, -1, -2])
        number = (
            abs(number) if dtype.startswith("u") else int(number > 1) if dtype == "bool" else number
        )
        return np.asarray(number, arrays.storage(compute(dtype)))

    def _choose_shapes(self):
        rng, form = self._rng, self.form
        least = [rank for n, rank in form.ranks.items() if not form.tensors[n].whole]
        least += [max(axis + 1, -axis) for (axis,) in form.noted("axis")] + [SCAN in form.uses]
        rank = 0 if form.named else max([rng.choice([0, 1, 1, 1, 2, 2, 3]), *least])
        groups = _Groups()
        ranks = [len(at) if form.named else rank for at in form.places]
        for n, p in list(enumerate(form.tensors))[form.outputs :]:
            joins = not (form.named or p.whole)
            own = rng.choice([rank, rng.randint(0, rank)]) if joins else 1
            leads = joins and n == form.outputs and SCAN in form.uses  # so that there is an axis
            ranks.append(form.ranks.get(n, rank if leads else own))
            for axis in range(ranks[n] if joins else 0):
                groups.join((n, axis), ("frame", rank - ranks[n] + axis))
        for index in form.indices:
            for axis in form.axes[index] if not index.bounds or rng.random() < 0.7 else ():
                groups.join(axis, index)
        for n, at in enumerate(form.places):
            for axis in range(ranks[n]):
                groups.join((n, axis), (at[axis].index or (n, axis)) if at else ("frame", axis))
        axes = [[groups.of((n, axis)) for axis in range(count)] for n, count in enumerate(ranks)]
        frame = [groups.of(("frame", axis)) for axis in range(rank)]
        sizes = self._sizes(groups, [*(group for each in axes for group in each), *frame])
        singles = [n for (n,) in form.noted("single")]
        sizes |= {group: 1 for n in singles for group in axes[n]}
        packed = form.named and form.noted("divided") and rng.random() < 0.85
        for _ in range(3):
            self.shapes = [[sizes[group] for group in each] for each in axes]
            for index in form.spanning:
                if index.bounds:
                    self._fit(index, axes, sizes)
            if packed:
                self._pack(groups, sizes)
        self.frame = [sizes[group] for group in frame]
        self._frame_and_axes()
        self._set_outputs()
        self._misfit = rng.random() < 0.04
        if self._misfit and form.named and (shape := rng.choice(self.shapes)):
            shape[rng.randrange(len(shape))] += 1
        if any(math.prod(shape) > self.most_elements / 2 for shape in self.shapes):
            raise TooLarge

    def _sizes(self, groups, used):
        """A size for each group of axes. One that is read near others is often about as long."""
        rng, form, usual = self._rng, self.form, self._rng.choice(_SIZES)
        sizes = {group: rng.choice(usual) for group in used}
        rare = [(0.5, _LONG), (0.15, _LONG[:7]), (0.07, [0])]
        for chance, among in [(1, _LONG), (0.5, _LONG), (0.7, _HUGE)] if self._large else rare:
            if sizes and rng.random() < chance:
                sizes[rng.choice(list(sizes))] = rng.choice(among)
        divided = in_order({index for (index,) in form.noted("divided")})
        if form.noted("bits") and rng.random() < 0.8:
            times = rng.choice([1, 2, 8]) if self._large else 1
            sizes = {group: min(size, 40 * times) for group, size in sizes.items()}
            sizes |= {groups.of(index): rng.choice(_IN_BLOCKS) * times for index in divided}
        named = {groups.of(index) for index in form.indices if not index.bounds}
        near = [(n, axis, each.free) for n, axis, each in form.noted("at")]
        near += [(*axis, nodes.needs(*i.bounds)[0]) for i in form.indices for axis in form.axes[i]]
        near += [(n, a, each.free) for n, at in enumerate(form.places) for a, each in enumerate(at)]
        reach = {}
        for n, axis, free in near:
            others = [sizes.get(groups.of(index), 0) for index in free]
            reach[n, axis] = max([reach.get((n, axis), 0), *others])
        for axis, size in sorted(reach.items()):
            if groups.of(axis) not in named and size and rng.random() < 0.75:
                size = size * rng.choice([1, 1, 1, 2]) + rng.choice([0, 0, 0, 1, -1, 2, 4])
                sizes[groups.of(axis)] = size
        return sizes

    def _fit(self, index, axes, sizes):
        """Lengthens the axes that an output's index would overrun."""
        for n, axis in self.form.axes[index]:
            sizes[axes[n][axis]] = max(sizes[axes[n][axis]], min(self.extent(index), _HUGE[-1]))

    def _pack(self, groups, sizes):
        """Makes the axes that are read by quotients and remainders just long enough."""
        form, ends = self.form, {}
        plain = {index for index in form.indices if not index.bounds}
        for n, axis, each in form.noted("at"):
            divides = any(use[0] == "divided" for use in each.uses)
            if divides and each.free <= plain and DATA not in each.uses:
                place, _, _ = Place(self).over_indices(in_order(each.free))
                group = groups.of((n, axis))
                ends[group] = max(ends.get(group, 0), int(place[each].mid.max()) + 1)
        named = {groups.of(index) for index in form.indices}
        sizes |= {group: end for group, end in ends.items() if group not in named}

    def _frame_and_axes(self):
        rng, form = self._rng, self.form
        plain = [n for n, p in enumerate(form.tensors) if n >= form.outputs and not p.whole]
        for n in [] if form.named else plain:
            if n not in form.ranks and rng.random() < 0.3:
                self.shapes[n] = [rng.choice([size, 1]) for size in self.shapes[n]]
        for left, right in form.noted("matmul"):
            (*batch, rows, columns), depth = self.frame, rng.choice([0, 1, 3, 8, 17, 40])
            for n, matrix in (left, [rows, depth]), (right, [depth, columns]):
                own = [] if n in form.ranks else batch[rng.randint(0, len(batch)) :]
                self.shapes[n] = [rng.choice([size, size, 1]) for size in own] + matrix
        if form.reduces:
            self.frame = list(np.broadcast_shapes(*(tuple(self.shapes[n]) for n in plain)))
        self.axes = [
            d for d, n in enumerate(self.frame) if form.reduces and n and rng.random() < 0.6
        ]
        if SCAN in form.uses and self.frame and rng.random() < 0.95:
            self.axes = [max(range(len(self.frame)), key=lambda d: self.frame[d] * rng.random())]
            if form.per_row and not self.frame[self.axes[0]]:
                raise Unsure
        keeps = rng.random() < 0.5
        dropped = self.axes if form.per_row and not keeps else []
        self.kept = [d for d in range(len(self.frame)) if d not in dropped]

    def _set_outputs(self):
        form = self.form
        row = [1 if form.per_row and d in self.axes else self.frame[d] for d in self.kept]
        for n, at in enumerate(form.places):
            pairs = zip(at, self.shapes[n], strict=False)
            shape = [self.extent(each.index) if each.index else size for each, size in pairs]
            self.shapes[n] = shape if form.named else row

    def _tensor(self, number):
        rng, form, shape = self._rng, self.form, tuple(self.shapes[number])
        output = number < form.outputs
        narrow = not output and form.tensors[number].type == "i64" and rng.random() < 0.4
        dtype = "i32" if narrow else form.dtypes[number]
        *laid, length = row_major(shape) if self._tidy else layout(rng, shape, not output)
        stray = np.nan if inexact(dtype) else 1 if dtype == "bool" else 99
        tensor = Tensor(dtype, shape, *laid, np.full(length, stray, arrays.storage(dtype)))
        if math.prod(shape) and (not output or form.computed[number]):
            tensor.values[tensor.every_place()] = self._values(number, dtype, shape)
        if output and not self._misfit and self._may_allocate(number) and rng.random() < 0.2:
            tensor.home = "new"
        elif rng.random() < 0.05:
            tensor.home = "host"
        return tensor

    def _may_allocate(self, number):
        form = self.form
        if (
            not form.named
            or any(form.computed)
            or any(n < form.outputs for (n,) in form.noted("measured"))
        ):
            return False
        return all(index.bounds or form.axes[index] for index in form.loops[number])

    def _values(self, number, dtype, shape):
        rng, draw = self._rng, self._draw
        wild = draw.random(shape) < self._wildness
        if dtype in COMPLEX:
            return draw.integers(-2, 3, shape) + 1j * draw.integers(-2, 3, shape)
        if dtype in FLOAT:
            usual = draw.integers(-3, 5, shape) * 1.0 if self._whole else draw.normal(0, 1, shape)
            odd = draw.choice([np.nan, np.inf, -np.inf, -0.0, 100.0, 0.5], shape)
            return arrays.nearest(np.where(wild, odd, usual), dtype)
        low, high = limits(dtype.replace("u64", "u32"))
        if ("bits", number) in self.form.uses:
            return draw.integers(low, high, shape, endpoint=True)
        reach, sorted_too = self._reach(number)
        if not reach:
            return draw.integers(max(low, -3), min(high, 4) + 1, shape)
        usual = draw.integers(0, rng.choice([reach] * 4 + [min(reach, 2)]) + sorted_too, shape)
        if rng.random() < (0.85 if sorted_too else 0.2) and shape:
            usual = np.sort(usual**3 // reach**2 if rng.random() < 0.3 else usual, axis=0)
        odd = draw.choice([low, high, -1, -5, reach, reach + 1, 2**31 - 1, 2**32, 2**32 + 1], shape)
        return np.clip(np.where(wild, odd, usual), low, high)

    def _reach(self, number):
        """The longest axis that this tensor points into, and whether it bounds a range."""
        form, use = self.form, ("rank", number, self.form.ranks.get(number))
        bounded = [i for i in form.indices if use in nodes.needs(*i.bounds)[1]]
        axes = [axis for index in bounded for axis in form.axes[index]]
        axes += [(n, axis) for n, axis, each in form.noted("at") if use in each.uses]
        for n, at in enumerate(form.places):
            axes += [(n, axis) for axis, each in enumerate(at) if use in each.uses]
        return max((self.shapes[n][axis] for n, axis in axes), default=0), bool(bounded)

    def _lengths(self, index):
        return [self.shapes[n][axis] for n, axis in self.form.axes[index]]

    def _output_lengths(self, index):
        places = zip(self.form.places, self.shapes, strict=False)
        return [
            shape[a] for at, shape in places for a, each in enumerate(at) if each.index is index
        ]

    def extent(self, index):
        """Of an output's index, or of one that has no range."""
        if index.bounds:
            return max(int(Place(self)[index.bounds[1]].mid), 0)
        return (self._lengths(index) or self._output_lengths(index))[0]

    def span(self, index, place):
        """The first value of an index, and the one past its last."""
        if not index.bounds or index in self.form.spanning:
            return Value(np.asarray(0)), Value(np.asarray(self.extent(index)))
        low, high = (place[bound] for bound in index.bounds)
        if lengths := self._lengths(index):
            low = low._replace(mid=np.maximum(low.mid, 0))
            high = high._replace(mid=np.minimum(high.mid, min(lengths)))
        return low, high

    def refusal(self):
        """The status that the call must fail with, or None."""
        form = self.form
        if SCAN in form.uses and len(self.axes) != 1:
            return Status.SHAPE
        if any(math.prod(self.shapes[n]) != 1 for (n,) in form.noted("single")):
            return Status.SHAPE
        for index in form.indices:
            if index in form.spanning or not index.bounds:
                extent, lengths = self.extent(index), self._lengths(index)
                equal = self._output_lengths(index) + ([] if index.bounds else lengths)
                if set(equal) - {extent} or min(lengths, default=extent) < extent:
                    return Status.SHAPE
        for condition in form.conditions:
            place, inside, _ = Place(self).over_axes(range(len(self.frame)))
            place, within, doubt = place.over_indices(in_order(condition.free - {FRAME}))
            mid, slack = place[condition]
            if np.any(slack + doubt) or (not condition.free and not np.all(inside)):
                raise Unsure
            if np.any(inside & within & (mid == 0)):
                return Status.VALUE
        return None

    def __str__(self):
        names = [p.name for p in self.form.tensors + self.form.definition.scalars]
        given = zip(names, self.tensors + self.scalars, strict=True)
        lines = [f"  {name}: {value}" for name, value in given]
        return "\n".join(["", *lines, *[f"  axes {self.axes}"][: self.form.reduces]])


class _Groups:
    """Sets of axes and indices that have one size."""

    def __init__(self):
        self._leaders = {}

    def of(self, member):
        return self.of(self._leaders[member]) if member in self._leaders else member

    def join(self, a, b):
        if self.of(a) != self.of(b):
            self._leaders[self.of(a)] = self.of(b)
