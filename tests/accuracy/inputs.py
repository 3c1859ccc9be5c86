"""The numbers that the ops are measured on."""

import numpy as np
from library_support import DTYPES
from numpy.random import Generator

from .judge import format_of


def special(dtype: str) -> np.ndarray:
    """Zeros, infinities, NaN, the ends of the range and other edges, with their neighbours."""
    f = format_of(dtype)
    ends = np.array([f.smallest_subnormal, f.smallest_normal, f.max], np.float64)
    edges = [0.5, 1, 1.5, 2, 3, 1 / float(f.eps), np.pi / 2, np.pi, np.log(2) + np.log(ends[2])]
    x = np.concatenate([ends, np.sqrt(ends), np.abs(np.log(ends)), edges]).astype(f.dtype)
    bits = x.view(f"u{x.itemsize}")
    x = np.concatenate([bits - 1, bits, bits + 1]).view(f.dtype)
    return np.concatenate([x, -x, np.array([np.nan], f.dtype)])


def every(dtype: str, operands: int) -> list[np.ndarray]:
    """Every combination of values of a narrow dtype."""
    size = DTYPES[dtype].itemsize
    return combinations(np.arange(256**size, dtype=f"u{size}").view(DTYPES[dtype]), operands)


def combinations(values: np.ndarray, operands: int) -> list[np.ndarray]:
    return [x.ravel() for x in np.meshgrid(*[values] * operands)]


def _nudged(random: Generator, x: np.ndarray, bits: int) -> np.ndarray:
    """x, with any number of its leading bits kept."""
    return x * (1 + np.ldexp(random.uniform(-1, 1, x.size), -random.integers(0, bits + 1, x.size)))


def _signs(random: Generator, count: int) -> np.ndarray:
    return random.choice([-1.0, 1.0], count)


def spread(random: Generator, dtype: str, count: int) -> np.ndarray:
    """In eighths: four of any bits, two from 2^-12 to 2^10, one within 4, and one near an edge."""
    f = format_of(dtype)
    eighth = count // 8
    edges = np.concatenate([special(dtype).astype(np.float64), np.repeat([-1.0, 1.0], 16)])
    usual = [
        np.exp2(random.uniform(-12, 10, 2 * eighth)) * _signs(random, 2 * eighth),
        random.uniform(-4, 4, eighth),
        _nudged(random, random.choice(edges, eighth), f.nmant),
    ]
    any_bits = np.frombuffer(random.bytes((count - 4 * eighth) * f.bits // 8), f.dtype)
    return np.concatenate([any_bits, np.concatenate(usual).astype(f.dtype)])


def related(random: Generator, dtype: str, first: np.ndarray) -> np.ndarray:
    """Another operand. A quarter of it is close in size to the first, so that the two cancel."""
    other = spread(random, dtype, first.size)
    close = first[::4].astype(np.float64)
    other[::4] = _nudged(random, close, format_of(dtype).nmant) * _signs(random, close.size)
    return other


def exponents(random: Generator, dtype: str, base: np.ndarray) -> np.ndarray:
    """For pow. Half of them put the result within range, and are whole for a negative base."""
    f, other, x = format_of(dtype), spread(random, dtype, base.size), base[::2].astype(np.float64)
    y = random.uniform(f.minexp - f.nmant - 2, f.maxexp + 1, x.size) / np.log2(np.abs(x))
    other[::2] = np.where(x < 0, np.round(y), y)
    return other


def rows(random: Generator, dtype: str, shape: tuple[int, ...], scaled: bool) -> np.ndarray:
    """Rows that are in turn normal, positive, far from 0, and of mixed sizes. After every eight
    come four harder ones: constant, constant but for one element, a few ULP wide, and with one
    element far above the others.

    With `scaled`, every second four are multiplied by a power of two from all over the range; the
    first of these reach its top.
    """
    f, count = format_of(dtype), shape[0]
    x = random.standard_normal(shape)
    x[1::4] = np.abs(x[1::4])
    x[2::4] = 8 + x[2::4] / 8
    x[3::4] *= np.exp2(random.uniform(-8, 2, x[3::4].shape))
    x[8::12] = x[8::12, :1]
    x[9::12] = x[9::12, :1] * (1 + 3 * float(f.eps) * (np.arange(shape[1]) == 1))
    x[10::12] = x[10::12, :1] * (1 + float(f.eps) * random.integers(0, 4, x[10::12].shape))
    x[11::12] = np.where(np.arange(shape[1]) == 1, 0, x[11::12] - 30)
    octaves = random.integers(f.minexp - f.nmant // 2, f.maxexp, count)
    octaves[4:8] = f.maxexp - 1
    x = np.ldexp(x.T, np.where(scaled & (np.arange(count) % 8 >= 4), octaves, 0)).T
    return np.clip(x, float(f.min), float(f.max)).astype(f.dtype, order="C")
