"""Calls, references and bounds for the ops with named indices that round a float."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import gguf_support
import numpy as np
from library_support import DTYPES
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from . import inputs
from .attention import ATTENTION
from .exact import exact, mpfr
from .judge import Answer, Call, compute_type, format_of, least_normal
from .sums import PRODUCTS, REDUCERS, log_of_sum

PLANES = 24  # two of each kind that inputs.rows makes


def _sum_of_products(dtype: str, a: np.ndarray, b: np.ndarray, terms: object) -> Answer:
    """Along the last axis. The terms may be added one after another, so each costs an ULP."""
    (answer,) = REDUCERS["dot"](dtype, exact(a), exact(b))
    return replace(answer, ulps=terms)


def _image(random: Generator, dtype: str, count: int) -> np.ndarray:
    side = max(math.isqrt(count // 32 // PLANES), 9)
    return inputs.rows(random, dtype, (PLANES, side * side), True).reshape(2, -1, side, side)


def _windows(x: np.ndarray, size: int, stride: int, pad: int) -> np.ndarray:
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]
    return windows.reshape(*windows.shape[:4], -1)


def _depthwise_conv2d(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    for size, stride, pad in (3, 1, 1), (7, 2, 3):
        x = _image(random, dtype, count)
        w = inputs.rows(random, dtype, (x.shape[1], size * size), False)
        windows = _windows(x, size, stride, pad)
        answer = _sum_of_products(dtype, windows, w[:, None, None], size * size)
        yield Call([x, w.reshape(-1, 1, size, size)], [stride, pad], windows.shape[:4], (answer,))


def _conv2d(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    for size, stride, pad in (3, 1, 1), (7, 2, 3):
        x = _image(random, dtype, count // 8).reshape(PLANES // 4, 4, -1)
        x = x.reshape(*x.shape[:2], math.isqrt(x.shape[2]), -1)
        w = inputs.rows(random, dtype, (12, 4 * size * size), False)
        windows = np.moveaxis(_windows(x, size, stride, pad), 1, 3)
        windows = windows.reshape(len(x), 1, *windows.shape[1:3], -1)
        answer = _sum_of_products(dtype, windows, w[:, None, None], w.shape[1])
        shape = answer.value.numbers.shape[:4]
        yield Call([x, w.reshape(12, 4, size, size)], [stride, pad], shape, (answer,))


def _product(dtype: str, a: np.ndarray, rows: np.ndarray) -> Answer:
    (answer,) = PRODUCTS["matmul"](dtype, exact(a), exact(rows))
    return answer


def _side(count: int) -> int:
    return 64 if count >= 2**20 else 16


def _gated_linear(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    """The slope of silu stays below 1.1. A sum counts as at least a normal number."""
    for depth in 24, 512:
        x, *weights = (inputs.rows(random, dtype, (_side(count), depth), not n) for n in range(3))
        gate, up = (_product(dtype, x, w) for w in weights)
        size = gate.size * up.size + (up.size + 1) * least_normal(dtype)
        value = gate.value / (1 + mpfr("exp", -gate.value)) * up.value
        overflows = size > float(format_of(compute_type(dtype)).max)
        answer = Answer(value, 2.1 * depth + 16, size, signed_zero=False, unspecified=overflows)
        yield Call([x, *weights], [], (len(x), len(x)), (answer,))


def _matmul_fp8(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    side = _side(count)
    for factors, depth in product(("f8e4m3", "f8e5m2"), (32, 512)):
        a, b = (inputs.rows(random, factors, (side, depth), not n) for n in range(2))
        scales = [random.uniform(0.01, 4, shape).astype("f4") for shape in ((side, 1), (1, side))]
        total, scale = _product(dtype, a, b), (exact(scales[0]) * scales[1])[..., None]
        size = total.size * scale
        in_ulps = size.split(size.octave - 23)[0]
        ulps = {"cpu": depth + 2, "opencl": depth + 2, "cuda": in_ulps / 64}
        answer = replace(total, value=total.value * scale, size=size, ulps=ulps)
        yield Call([a, b.T, *scales], [], (side, side), (answer,))


def _linear(random: Generator, dtype: str, count: int, format: str) -> Iterator[Call]:
    """One row, which devices treat apart, and many."""
    for rows in 1, _side(count):
        w = gguf_support.usual_blocks(random, format, _side(count), 3)
        weights = gguf_support.unpacked(format, w).astype(DTYPES[dtype])
        x = inputs.rows(random, dtype, (max(rows, 12), weights.shape[1]), True)[:rows]
        yield Call([x, w], [], (rows, len(w)), (_product(dtype, x, weights),))


def _avg_pool2d(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    for size, stride, pad in (2, 2, 0), (3, 1, 1), (7, 2, 3):
        x, terms = _image(random, dtype, count), size * size
        windows = _windows(x, size, stride, pad)
        total = _sum_of_products(dtype, windows, np.ones(1), 2 * terms)
        answer = replace(total, value=total.value / terms, size=total.size / terms)
        yield Call([x], [size, stride, pad], windows.shape[:4], (answer,))


def _resize_bilinear(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    x = _image(random, dtype, count)
    side = x.shape[2]
    for sides in (2 * side, side // 2), (side - 2, side + 7):
        value, size = exact(x), np.abs(x.astype(np.float64))
        for axis, length in enumerate(sides, 2):
            at = mpfr("max", exact((np.arange(length) + 0.5) * side) / length - 0.5, 0)
            before = np.floor(at.double()).astype(int)
            ends = [(slice(None),) * axis + (np.minimum(before + n, side - 1),) for n in (0, 1)]
            t = (at - before)[(slice(None),) + (None,) * (3 - axis)]
            value = value[ends[0]] * (1 - t) + value[ends[1]] * t
            size = np.maximum(size[ends[0]], size[ends[1]])
        yield Call([x], [], size.shape, (Answer(value, 8, exact(size), signed_zero=False),))


def _sparse(random: Generator, dtype: str, count: int, width: tuple[int, ...]) -> Iterator[Call]:
    """Many short rows, then a few long ones."""
    for longest in 40, 2000:
        rows = max(count // 16 // longest, 12)
        lengths = random.integers(0, longest, (rows, 1), endpoint=True)
        kept = np.arange(longest) < lengths
        a, col = inputs.rows(random, dtype, kept.shape, True), random.integers(0, 999, kept.shape)
        x = inputs.rows(random, dtype, (math.prod(width), 999), False)
        terms = np.where(kept, a.astype(np.float64), 0)[:, None]
        answer = _sum_of_products(dtype, terms, x[:, col].swapaxes(0, 1), lengths[..., None])
        ins = [np.append(0, lengths.cumsum()), col[kept], a[kept], x.T.reshape(-1, *width).copy()]
        yield Call(ins, [], (rows, *width), (answer,))


def _index_add(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    """Each element of the table is the first of a row of terms, and the others come shuffled."""
    for adds, width in (7, 16), (1000, 1):
        rows = max(count // 16 // adds // width, 12)
        terms = inputs.rows(random, dtype, (rows * width, 1 + adds), True).reshape(rows, width, -1)
        row, turn = np.divmod(random.permutation(rows * adds), adds)
        answer = _sum_of_products(dtype, terms, np.ones(1), adds)
        yield Call(
            [terms[row, :, 1 + turn], row], [], (rows, width), (answer,), start=terms[..., 0]
        )


def _cross_entropy(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    """With any target, and with the greatest logit's, where the loss can be tiny."""
    for length in 1000, count // 32 + 3:
        x = inputs.rows(random, dtype, (max(count // 8 // length, 12), length), True)
        top, log, condition = log_of_sum(exact(x))
        for target in random.integers(0, length, len(x)), x.astype(np.float64).argmax(1):
            behind = top - exact(np.take_along_axis(x, target[:, None], 1))
            ulps, size = math.log2(length) + 32, exact(length * least_normal(dtype))
            magnified = np.where(behind > 0, 1, condition)
            answer = Answer(behind + log, ulps, size, magnified, signed_zero=False)
            yield Call([x, target], [], target.shape, (answer,))


INDEXED: dict[str, Callable[[Generator, str, int], Iterator[Call]]] = {
    "depthwise_conv2d": _depthwise_conv2d,
    "conv2d": _conv2d,
    "gated_linear": _gated_linear,
    "matmul_fp8": _matmul_fp8,
    **{f"linear_{format}": partial(_linear, format=format) for format in gguf_support.SCALES},
    "avg_pool2d": _avg_pool2d,
    "resize_bilinear": _resize_bilinear,
    "csr_matvec": partial(_sparse, width=()),
    "csr_matmul": partial(_sparse, width=(4,)),
    "index_add": _index_add,
    "cross_entropy": _cross_entropy,
    **ATTENTION,
}
