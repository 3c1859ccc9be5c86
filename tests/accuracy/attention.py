"""Calls, references and bounds for attention and `rope`."""

from collections.abc import Callable, Iterator

import numpy as np
from library_support import DTYPES
from numpy.random import Generator

from .exact import exact, mpfr, where
from .judge import Answer, Call, format_of, least_normal

SIZE, PLACES = 32, 16


def _attend(dtype: str, q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float) -> Answer:
    """Causal, with one head of keys. A weight's error goes by the terms of its score."""
    queries, keys = q.shape[2], k.shape[2]
    seen = np.arange(keys) <= np.arange(keys - queries, keys)[:, None]
    terms = exact(q)[..., None, :] * exact(k)[:, :, None] * scale
    powers = where(seen, mpfr("exp", terms.fold("add")[..., 0]), 0)
    weights = (powers / powers.fold("add"))[..., None, :]
    values = exact(v.swapaxes(2, 3))[:, :, None]
    sizes = mpfr("max", abs(weights * values), least_normal(dtype)).fold("add")[..., 0]
    ulps = keys + 32 + 8 * np.abs(terms.double()).sum(-1).max(-1, keepdims=True)
    if format_of(dtype).bits == 16:  # the weights may be rounded to the dtype, and be subnormal
        ulps += 2.0 ** (24 - format_of(dtype).nmant)
        least = float(format_of(dtype).smallest_normal)
        sizes += where(seen[:, None], abs(values) * least, 0).fold("add")[..., 0]
    return Answer((weights * values).fold("add")[..., 0], ulps, sizes, signed_zero=False)


def _attention(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    """A prompt, and one query; with even weights, and with a few that swamp the rest."""
    long = count >= 2**16
    for queries, keys in [(70, 96), (1, 2048)] if long else [(9, 16), (1, 128)]:
        for scale in 2.0**-3, 2.0:
            shapes = (1, 2, queries, SIZE), (1, 1, keys, SIZE), (1, 1, keys, SIZE)
            ins = [random.standard_normal(shape).astype(DTYPES[dtype]) for shape in shapes]
            yield Call(ins, [scale, True], shapes[0], (_attend(dtype, *ins, scale),))


def _cached(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    for call in _attention(random, dtype, count):
        used = np.array([call.ins[1].shape[2]])
        yield Call([*call.ins, used], call.scalars[:1], call.shape, call.answers)


def _paged(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    for call in _cached(random, dtype, count):
        q, k, v, used = call.ins
        order = random.permutation(used[0] // PLACES)
        k, v = (x.reshape(-1, 1, PLACES, SIZE)[order] for x in (k, v))
        yield Call([q, k, v, order.argsort()[None], used], call.scalars, call.shape, call.answers)


def _rope(random: Generator, dtype: str, count: int) -> Iterator[Call]:
    length = count // 64 // SIZE
    x = random.standard_normal((1, 2, length, SIZE)).astype(DTYPES[dtype])
    angles = random.uniform(0, 7, (length, SIZE // 2))
    tables = [f(angles).astype("f8" if dtype == "f64" else "f4") for f in (np.cos, np.sin)]
    first, second = np.split(x.astype(np.float64), 2, -1)
    own = exact(x) * np.tile(tables[0], 2)
    other = exact(np.concatenate([-second, first], -1)) * np.tile(tables[1], 2)
    answer = Answer(own + other, 2, abs(own) + abs(other), signed_zero=False)
    yield Call([x, *tables, np.zeros(1, np.int64)], [], x.shape, (answer,))


ATTENTION: dict[str, Callable[[Generator, str, int], Iterator[Call]]] = {
    "attention": _attention,
    "attention_cached": _cached,
    "attention_paged": _paged,
    "rope": _rope,
}
