"""The rows' inputs, references and peers. References take PyTorch's plainest ops, in float64."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ..peers import Run
from ..reference import Reference
from .case import Case, Maker, compiled, exactly, of_sums, on_arrays

WAVE = (-205 / 24, 8 / 5, -1 / 5, 8 / 315, -1 / 560)  # by distance from the centre
SOFT = 2**-7

# Gathers


def embedding(make: Maker) -> Case:
    table = make.normal(make.side(128256), 4096, dtype=make.half)
    row = make.below(len(table), make.side(32768))
    out = make.output(len(row), 4096, dtype=make.half)
    peers = {
        "torch": lambda: F.embedding(row, table),
        "compile": compiled(F.embedding, row, table),
        "NumPy": on_arrays(lambda t, i: t.take(i, 0), table, row),
    }
    inputs, moved = [table, row[:, None]], 2 * out.nbytes + row.nbytes
    return Case("embedding_or_zero", inputs, [out], lambda: exactly(table[row]), peers, moved=moved)


def rotary(make: Maker) -> Case:
    x = make.normal(make.side(16384), 32, 128, dtype=make.half)
    angles = make.normal(len(x), 64)
    inputs = x, angles.cos(), angles.sin()

    def rotate(join: Callable[..., Any], x: Any, c: Any, s: Any) -> Any:
        low, high, c, s = x[..., :64], x[..., 64:], c[:, None], s[:, None]
        return join([low * c - high * s, high * c + low * s], -1)

    def in_torch(x: Any, c: Any, s: Any) -> Any:
        return rotate(
            lambda halves, axis: torch.cat([h.to(x.dtype) for h in halves], axis), x, c, s
        )

    def reference() -> Reference:
        value = in_torch(*(t.double() for t in inputs))
        return Reference([value], [value.abs().mean()])

    peers: dict[str, Run] = {
        "torch": partial(in_torch, *inputs),
        "compile": compiled(in_torch, *inputs),
        "NumPy": on_arrays(partial(rotate, np.concatenate), *inputs),
    }
    return Case("rotary", inputs, [make.output(*x.shape, dtype=x.dtype)], reference, peers)


# Windows


def _wave_step(padded: Any, u: Any, before: Any, speed: Any) -> Any:
    def shifted(axis: int, by: int) -> Any:
        starts = (4 + by * (d == axis) for d in range(3))
        return padded[tuple(slice(start, start + len(u)) for start in starts)]

    laplacian = WAVE[0] * u
    for by in range(1, 5):
        ring = [shifted(axis, way) for axis in range(3) for way in (-by, by)]
        laplacian = laplacian + WAVE[by] * sum(ring[1:], ring[0])
    return 2 * u - before + speed * laplacian


def wave(make: Maker) -> Case:
    shape = [make.side(512, 3)] * 3
    inputs = [make.normal(*shape) for _ in range(3)]

    def in_torch(u: Any, *rest: Any) -> Any:
        return _wave_step(F.pad(u, [4] * 6), u, *rest)

    def reference() -> Reference:
        value = in_torch(*(x.double() for x in inputs))
        return Reference([value], [value.abs().mean()])

    peers = {
        "compile": compiled(in_torch, *inputs),
        "NumPy": on_arrays(lambda u, *rest: _wave_step(np.pad(u, 4), u, *rest), *inputs),
    }
    return Case("wave", inputs, [make.output(*shape)], reference, peers)


def _taps(padded: Any, size: int, stride: int = 1) -> Iterator[Any]:
    """What each place of a window sees, on the last two axes, in row-major order."""
    height, width = (length - size + 1 for length in padded.shape[-2:])
    for a, b in itertools.product(range(size), repeat=2):
        yield padded[..., a : a + height : stride, b : b + width : stride]


def _filtered(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    size, total = w.shape[-1], torch.zeros_like(x)
    taps = _taps(F.pad(x, [size // 2] * 4), size)
    for tap, weight in zip(taps, w.flatten(-2).unbind(-1), strict=True):
        total.addcmul_(tap, weight[..., None, None])
    return total


def _correlate(x: Any, w: Any) -> Any:
    from scipy import ndimage

    return ndimage.correlate(x, w, mode="constant")


def blur(make: Maker) -> Case:
    side = make.side(8192, 2)
    u, w = make.normal(side, side), make.normal(9, 9)
    peers = {
        "cuDNN": lambda: F.conv2d(u[None, None], w[None, None], padding=4)[0, 0],
        "SciPy": on_arrays(_correlate, u, w),
    }
    return Case("blur", [u, w], [make.output(side, side)], partial(of_sums, _filtered, u, w), peers)


def _channels_last(new: Callable[..., torch.Tensor], make: Maker, side: int) -> torch.Tensor:
    return new(make.side(64), side, side, 128, dtype=make.half).permute(0, 3, 1, 2)


def depthwise(make: Maker) -> Case:
    x, out = _channels_last(make.normal, make, 56), _channels_last(make.output, make, 56)
    w = make.normal(128, 1, 7, 7, dtype=make.half)

    def by_channel(x: Any, w: Any) -> Any:
        return np.stack([_correlate(x[:, c], w[c]) for c in range(len(w))], 1)

    peers = {
        "cuDNN": lambda: F.conv2d(x, w, padding=3, groups=128),
        "SciPy": on_arrays(by_channel, x, w),
    }
    reference = partial(of_sums, _filtered, x, w[:, 0])
    return Case("depthwise_conv2d", [x, w], [out], reference, peers, scalars=[1, 3])


def max_pool(make: Maker) -> Case:
    x, out = _channels_last(make.normal, make, 56), _channels_last(make.output, make, 28)

    def in_torch(x: Any) -> Any:
        return F.max_pool2d(x, 3, 2, 1)

    def in_numpy(x: Any) -> Any:
        border = [(0, 0), (1, 1), (1, 1), (0, 0)]
        padded = np.pad(x.transpose(0, 2, 3, 1), border, constant_values=-np.inf)
        return reduce(np.maximum, _taps(padded.transpose(0, 3, 1, 2), 3, 2))

    def reference() -> Reference:
        return exactly(reduce(torch.maximum, _taps(F.pad(x, [1] * 4, value=-np.inf), 3, 2)))

    peers: dict[str, Run] = {
        "torch": partial(in_torch, x),
        "compile": compiled(in_torch, x),
        "NumPy": on_arrays(in_numpy, x),
    }
    return Case("max_pool2d", [x], [out], reference, peers, scalars=[3, 2, 1])


# All pairs


def _pulls(some: Any, x: Any, y: Any, z: Any, m: Any) -> tuple[Any, ...]:
    """On some of the bodies, from each of them all."""
    dx, dy, dz = (p - p[some, None] for p in (x, y, z))
    squared = dx * dx + dy * dy + dz * dz + SOFT
    r = squared.rsqrt() if isinstance(squared, torch.Tensor) else 1 / np.sqrt(squared)
    s = m * r * r * r
    return s * dx, s * dy, s * dz


def gravity(make: Maker) -> Case:
    count = make.side(65536)
    inputs = [*(make.normal(count) for _ in range(3)), make.normal(count).abs()]
    some = make.sample(count, 512)

    def forces(*inputs: Any, some: slice = slice(None)) -> tuple[Any, ...]:
        return tuple(terms.sum(1) for terms in _pulls(some, *inputs))

    def in_blocks(*inputs: Any) -> tuple[Any, ...]:
        """That stay in the processor's cache."""
        blocks = [forces(*inputs, some=slice(i, i + 16)) for i in range(0, count, 16)]
        return tuple(map(np.concatenate, zip(*blocks, strict=True)))

    def reference() -> Reference:
        terms = _pulls(some, *(x.double() for x in inputs))
        # A thread may add all the terms in turn, and its errors then grow as their root.
        return Reference([t.sum(1) for t in terms], [t.abs().sum(1) for t in terms], steps=256)

    peers = {"compile": compiled(forces, *inputs), "NumPy": on_arrays(in_blocks, *inputs)}
    outputs = [make.output(count) for _ in range(3)]
    case = Case("gravity", inputs, outputs, reference, peers, scalars=[SOFT])
    case.compared = lambda *outputs: [x[some] for x in outputs]
    return case


def pull(make: Maker) -> Case:
    case = gravity(make)
    case.op, case.axes = "pull", [-1]
    case.moved = sum(x.nbytes for x in (*case.inputs, *case.outputs))
    case.inputs = [*(x[:, None] for x in case.inputs[:3]), *case.inputs]
    return case


def nearest(make: Maker) -> Case:
    x, c = make.normal(make.side(2**20), 16), make.normal(256, 16)

    def distance(to: torch.Tensor) -> torch.Tensor:
        return (x.double() - to).square_().sum(1)

    def reference() -> Reference:
        least = reduce(torch.minimum, map(distance, c))
        return Reference([least], [least], steps=8)

    def in_scipy(x: Any, c: Any) -> Any:
        from scipy.cluster.vq import vq

        return vq(x, c, check_finite=False)[0]

    def compared(which: torch.Tensor) -> list[torch.Tensor]:
        """Rounding may decide a near tie, so it is the chosen centre's distance that counts."""
        valid = (which >= 0) & (which < len(c))
        return [distance(c[which * valid]).where(valid, np.nan).float()]

    peers = {
        "torch": lambda: torch.addmm(c.square().sum(1), x, c.T, alpha=-2).argmin(1),
        "compile": compiled(lambda x, c: (x[:, None] - c).square().sum(2).argmin(1), x, c),
        "SciPy": on_arrays(in_scipy, x, c),
    }
    which = make.output(len(x), dtype=torch.int64)
    return Case("nearest", [x, c], [which], reference, peers, compared=compared)


# Rows


def _csr(make: Maker, lengths: torch.Tensor) -> Case:
    """A row's entries lie side by side about the diagonal, or against the matrix's edge."""
    count, ptr = len(lengths), F.pad(lengths.cumsum(0), [1, 0])
    first = (make.counting(count) - lengths // 2).clamp(min=0).minimum(count - lengths)
    col = ((first - ptr[:-1]).repeat_interleave(lengths) + make.counting(int(ptr[-1]))).int()
    ptr, a, x = ptr.int(), make.normal(len(col)), make.normal(count)

    def product(a: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        row = make.counting(count).repeat_interleave(lengths)
        return torch.zeros_like(x).index_add_(0, row, a * x[col])

    @cache
    def in_torch() -> Any:
        return torch.sparse_csr_tensor(ptr, col, a, (count, count), check_invariants=False)

    @cache
    def in_scipy() -> Any:
        from scipy.sparse import csr_array

        return csr_array((a.numpy(), col.numpy(), ptr.numpy()), (count, count))

    peers = {"cuSPARSE": lambda: in_torch() @ x, "SciPy": on_arrays(lambda x: in_scipy() @ x, x)}
    reference = partial(of_sums, product, a, x)
    return Case("csr_matvec", [ptr, col, a, x], [make.output(count)], reference, peers)


def even_csr(make: Maker) -> Case:
    return _csr(make, torch.full([make.side(2**22)], 27, device=make.device))


def uneven_csr(make: Maker) -> Case:
    count = make.side(2**22)
    return _csr(make, (8 / make.uniform(count) ** 0.7).long().clamp(max=count))


def xent(make: Maker) -> Case:
    x = make.normal(make.side(8192), 128256, dtype=make.half)
    t, some = make.below(128256, len(x)), make.sample(len(x), make.side(512) + 2)

    def in_torch(x: Any, t: Any) -> tuple[Any, Any]:
        wide, hit = x.float(), torch.arange(x.shape[1], device=x.device) == t[:, None]
        total = wide.logsumexp(1, keepdim=True)
        loss = total - wide.gather(1, t[:, None])
        return loss[:, 0], ((wide - total).exp() - hit.float()).to(x.dtype)

    def in_numpy(x: Any, t: Any) -> tuple[Any, Any]:
        hits, most = (np.arange(len(x)), t), x.max(1)
        dx = x - most[:, None]
        total = np.exp(dx, out=dx).sum(1)
        dx /= total[:, None]
        dx[hits] -= 1
        return np.log(total) + most - x[hits], dx

    def reference() -> Reference:
        hits, p = (make.counting(len(some)), t[some]), x[some].double().exp_()
        p /= p.sum(1, keepdim=True)
        loss = -p[hits].log()
        p[hits] -= 1
        return Reference([loss, p], [loss, p.abs()])

    peers = {"compile": compiled(in_torch, x, t), "NumPy": on_arrays(in_numpy, x, t)}
    outputs = [make.output(len(x)), make.output(*x.shape, dtype=x.dtype)]
    case = Case("xent", [x, t], outputs, reference, peers)
    case.compared = lambda *outputs: [x[some] for x in outputs]
    return case


# Scatters


def histogram(make: Maker) -> Case:
    x = make.below(256, make.side(2**28), dtype=torch.uint8)
    counts = torch.zeros(256, dtype=torch.int64, device=make.device)

    def reference() -> Reference:
        return exactly(counts.index_add(0, x.int(), counts.new_ones(1).expand(len(x))))

    peers = {
        "torch": lambda: x.bincount(minlength=256),
        "NumPy": on_arrays(partial(np.bincount, minlength=256), x),
    }
    return Case("bincount", [x], [counts], reference, peers)


def _add(x: torch.Tensor, row: torch.Tensor, table: torch.Tensor) -> Case:
    # Each peer adds to a table of its own. All are faster without an axis of size 1.
    terms, own = x.squeeze(1), {who: table.squeeze(1).clone() for who in ("fast", "repeatable")}

    def repeatable() -> Any:
        torch.use_deterministic_algorithms(True)
        try:
            return own["repeatable"].index_add_(0, row, terms)
        finally:
            torch.use_deterministic_algorithms(False)

    def in_numpy(table: Any, row: Any, terms: Any) -> Any:
        np.add.at(table, row, terms)
        return table

    peers = {
        "torch": lambda: own["fast"].index_add_(0, row, terms),
        "repeatable": repeatable,
        "NumPy": on_arrays(in_numpy, own["fast"], row, terms),
    }
    reference = partial(of_sums, lambda to, x: to.index_add(0, row, x), table.squeeze(1), terms)
    touched = int(row.new_zeros(len(table)).index_fill_(0, row, 1).sum())
    moved = x.nbytes + row.nbytes + 2 * touched * table[0].nbytes
    case = Case("index_add", [x, row], [table], reference, peers, moved=moved)
    case.compared = lambda table: [table.squeeze(-1)]
    return case


def add_rows(make: Maker) -> Case:
    x, table = make.normal(make.side(65536), 1024), make.normal(make.side(50257), 1024)
    shares = (1 / (make.counting(len(table)).double() + 1)).cumsum(0)
    return _add(x, torch.searchsorted(shares, make.uniform(len(x)) * shares[-1]), table)


def add_elements(make: Maker) -> Case:
    x, table = make.normal(make.side(2**26), 1), make.normal(make.side(2**22), 1)
    return _add(x, make.below(len(table), len(x)), table)


def append(make: Maker) -> Case:
    kept = make.normal(1, 8, make.side(131072), 128, dtype=make.half)
    new, at = make.normal(1, 8, 1, 128, dtype=make.half), make.below(kept.shape[2], 1)
    own = kept.clone()

    def put(to: Any, new: Any, at: Any) -> Any:
        to[0, :, int(at[0])] = new[0, :, 0]
        return to

    peers = {"torch": lambda: own.index_copy_(2, at, new), "NumPy": on_arrays(put, own, new, at)}
    return Case(
        "append", [new, at], [kept], lambda: exactly(put(kept.clone(), new, at)), peers, small=True
    )
