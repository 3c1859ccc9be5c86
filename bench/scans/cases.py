"""The rows' inputs, references and peers. A function's arguments are words of its row."""

import importlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch._higher_order_ops.associative_scan import associative_scan

from opkiln import Call, Context, Tensor

from ..indices.case import Case, Maker, compiled, on_arrays
from ..peers import Run, Tensors
from ..reference import Reference
from . import draws

SEED = 0x0123456789ABCDEF
DROPPED = 0.1
_Case = partial(Case, same_bits=True)


class _Selection(Reference):
    """Exact. Of a peer's results only the first counts: it may break ties in another way."""

    def __init__(self, *values: torch.Tensor) -> None:
        super().__init__(values, values, exact=True)

    def check_peer(self, results: Tensors) -> None:
        if not torch.equal(results[0], self.values[0]):
            raise ArithmeticError("gave other values")


class _Draws(Reference):
    """A peer has a generator of its own, so only its first moments must be like these."""

    def check_peer(self, results: Tensors) -> None:
        got, want = results[0].double(), self.values[0].double()
        near = want.std() * (0.005 + 10 / len(want) ** 0.5)
        moments = torch.mean, torch.std, lambda x: x.abs().mean()
        if got.shape != want.shape or not all(abs(f(got) - f(want)) < near for f in moments):
            raise ArithmeticError("gave another distribution")


# Scans


def _cumsum(make: Maker, x: torch.Tensor, axis: int) -> Case:
    def reference() -> Reference:
        """Errors go by the partial sums. By the terms' sizes, a lost tile would pass."""
        counts = make.counting(x.shape[axis]).double() + 1
        typical = counts.sqrt().reshape(-1, *[1] * (x.dim() - 1 - axis))
        return Reference([x.double().cumsum(axis)], [typical], steps=1024)

    own = cache(lambda: np.empty(x.shape, np.float32))
    peers = {
        "torch": lambda: x.cumsum(axis),
        "compile": compiled(lambda x: x.cumsum(axis), x),
        "NumPy": on_arrays(lambda x: x.cumsum(axis, out=own()), x),
    }
    return _Case("cumsum", [x], [make.output(*x.shape)], reference, peers, axes=[axis])


def long_cumsum(make: Maker) -> Case:
    return _cumsum(make, make.normal(make.side(2**27)), 0)


def cumsum(make: Maker, axis: str) -> Case:
    return _cumsum(make, make.normal(make.side(16384), 8192), int(axis))


def _in_turn(a: Any, h: Any) -> Any:
    """Along the first axis, with the added terms in `h`, which is written over."""
    for t in range(1, len(h)):
        h[t] += a[t] * h[t - 1]
    return h


def linear_scan(make: Maker) -> Case:
    a, b = (make.normal(make.side(16384), 8192) for _ in range(2))

    def reference() -> Reference:
        wide = [x.T.contiguous().double() for x in (a, b)]
        size = _in_turn(*(x.abs() for x in wide))
        return Reference([_in_turn(*wide).T], [size.T])

    def joined(first: Any, second: Any) -> tuple[Any, Any]:
        return first[0] * second[0], second[0] * first[1] + second[1]

    def in_torch(a: Any, b: Any) -> Any:
        return associative_scan(joined, (a, b), 1)[1]

    peers = {
        "compile": compiled(in_torch, a, b),
        "NumPy": on_arrays(lambda a, b: _in_turn(a.T.copy(), b.T.copy()).T, a, b),
    }
    return _Case("linear_scan", [a, b], [make.output(*a.shape)], reference, peers, axes=[1])


def compress(make: Maker) -> Case:
    x = make.normal(make.side(2**27))
    keep = make.below(2, len(x), dtype=torch.bool)
    count = keep.sum()
    outputs = [make.output(int(count)), make.output(dtype=torch.int64)]
    peers = {"torch": lambda: x[keep], "NumPy": on_arrays(np.compress, keep, x)}
    return _Case("compress", [x, keep], outputs, lambda: _Selection(x[keep], count), peers)


# Order


def _ordered(
    make: Maker, x: torch.Tensor, peers: dict[str, Run], k: int | None = None, outputs: int = 2
) -> Case:
    """The last axis in rising order, or its `k` greatest. The outputs are values, then indices."""

    def bind(context: Context, outs: Sequence[Tensor], ins: Sequence[Tensor]) -> Call:
        return context.bind_sort(ins[0], k, -1, k is not None, outs[0], outputs == 2 and outs[1])

    def reference() -> Reference:
        whole = (x + 0.0).sort(stable=True, descending=k is not None)  # with zeros of one sign
        return _Selection(*(part[..., :k] for part in whole[:outputs]))

    shape = *x.shape[:-1], k or x.shape[-1]
    written = [make.output(*shape, dtype=dtype) for dtype in (x.dtype, torch.int64)[:outputs]]
    return _Case(bind, [x], written, reference, peers)


def _sort(make: Maker, x: torch.Tensor) -> Case:
    def in_numpy(x: Any) -> tuple[Any, Any]:
        indices = x.argsort(stable=True)
        return np.take_along_axis(x, indices, -1), indices

    peers = {"torch": lambda: x.sort(stable=True), "NumPy": on_arrays(in_numpy, x)}
    return _ordered(make, x, peers)


def long_sort(make: Maker) -> Case:
    return _sort(make, make.normal(make.side(2**26)))


def sort_rows(make: Maker) -> Case:
    return _sort(make, make.normal(make.side(65536), 1024))


def sort_keys(make: Maker) -> Case:
    x = make.normal(make.side(2**26))

    @cache
    def in_cupy() -> Run:
        cupy = importlib.import_module("cupy")
        return partial(cupy.sort, cupy.from_dlpack(x))

    peers = {"torch": x.sort, "CuPy": lambda: in_cupy()(), "NumPy": on_arrays(np.sort, x)}
    return _ordered(make, x, peers, outputs=1)


def top(make: Maker, *words: str) -> Case:
    k, rows, length = map(int, words)
    x = make.normal(make.side(rows), length if rows > 1 else max(k, make.side(length)))

    def in_numpy(x: Any) -> tuple[Any, Any]:
        pick = partial(np.take_along_axis, axis=-1)
        best = x.argpartition(-k)[:, -k:]
        indices = pick(best, (-pick(x, best)).argsort())
        return pick(x, indices), indices

    case = _ordered(make, x, {"torch": lambda: x.topk(k), "NumPy": on_arrays(in_numpy, x)}, k)
    case.moved = x.nbytes
    return case


# Random numbers


def _drawn(
    make: Maker, op: str, reference: Callable[[int], Reference], in_torch: str, in_numpy: str
) -> Case:
    """The peers are named by their methods that fill an array."""
    out = make.output(make.side(2**27))
    own, generator = torch.empty_like(out), np.random.default_rng(1)
    peers = {
        "torch": getattr(own, in_torch),
        "NumPy": on_arrays(lambda x: getattr(generator, in_numpy)(dtype=x.dtype, out=x), own),
    }
    return _Case(op, [], [out], partial(reference, len(out)), peers, scalars=[SEED])


def uniform(make: Maker) -> Case:
    def reference(count: int) -> Reference:
        value = draws.uniform(SEED, count, make.device)
        return _Draws([value], [value], exact=True)

    return _drawn(make, "rand", reference, "uniform_", "random")


def normal(make: Maker) -> Case:
    def reference(count: int) -> Reference:
        value = draws.normal(SEED, count, make.device)
        return _Draws([value], [value.new_ones(())], steps=16)

    return _drawn(make, "randn", reference, "normal_", "standard_normal")


def dropout(make: Maker) -> Case:
    x, generator = make.normal(make.side(2**27), dtype=make.half), np.random.default_rng(1)

    def reference() -> Reference:
        dropped = draws.uniform(SEED, len(x), make.device) < DROPPED
        value = (x.double() / (1 - DROPPED)).masked_fill_(dropped, 0)
        return _Draws([value], [value.new_zeros(())], steps=4)

    def in_numpy(x: Any) -> Any:
        out = x / (1 - DROPPED)
        out *= generator.random(len(x), x.dtype) >= DROPPED
        return out

    peers = {"torch": lambda: F.dropout(x, DROPPED), "NumPy": on_arrays(in_numpy, x)}
    out = make.output(len(x), dtype=x.dtype)
    return _Case("dropout", [x], [out], reference, peers, scalars=[SEED, DROPPED])
