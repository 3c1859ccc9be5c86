"""python -m accuracy.fused: attention's error against f64, beside that of PyTorch's fused kernel on
the same inputs. It fails where the worst or the root-mean-square error is past twice PyTorch's."""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import torch
import torch.nn.functional as F
from library_support import opened
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_lower_right

from opkiln import DTYPE_NAMES, Context, Tensor

MOST = 2
EDGES = [edge + step for edge in (16, 32, 64, 128, 256) for step in (-1, 0, 1)]
HOME = "cuda" if torch.cuda.is_available() else "cpu"

Tensors = list[torch.Tensor]


class Shape(NamedTuple):
    queries: int
    keys: int
    causal: bool


class Errors(NamedTuple):
    worst: float
    mean: float  # the root of the mean square


def _shapes() -> Iterator[Shape]:
    for n, length in enumerate(EDGES):
        yield from (Shape(length, length, causal) for causal in (False, True))
        yield Shape(*sorted([length, EDGES[(4 * n + 7) % len(EDGES)]]), True)
        yield Shape(1, length, False)
    for length in (1023, 1025, 4097) if HOME == "cuda" else (1025,):
        yield from (Shape(1, length, False), Shape(4, length, True), Shape(257, length, True))


def _inputs(dtype: str, size: int, shape: Shape) -> Tensors:
    """q, k, v and a gradient, so large that the worst is steady. Four heads share their keys."""
    random = torch.Generator(HOME).manual_seed(1000 * shape.keys + shape.queries)
    key_heads = -(-(2**13) // (4 * shape.queries * size))
    rows, keys = (4 * key_heads, shape.queries), (key_heads, shape.keys)
    sides = rows, keys, keys, rows
    drawn = (torch.randn(1, *side, size, generator=random, device=HOME) for side in sides)
    return [x.to(getattr(torch, DTYPE_NAMES[dtype])) for x in drawn]


def _ours(context: Context, dtype: str, inputs: Tensors, causal: bool) -> Tensors:
    op, count = ("attention_grad", 3) if inputs[3:] else ("attention", 1)
    held = [
        *(torch.empty_like(x, device="cpu") for x in inputs[:count]),
        *(x.cpu() for x in inputs),
    ]
    each = [Tensor.host(context.library, x.data_ptr(), dtype, x.shape, x) for x in held]
    context.call(op, each[:count], each[count:], [inputs[0].shape[3] ** -0.5, causal])
    return [x.to(HOME) for x in held[:count]]


def _fused(shape: Shape, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    mask = causal_lower_right(shape.queries, shape.keys) if shape.causal else None
    return F.scaled_dot_product_attention(q, k, v, mask)


def _plain(shape: Shape, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    scores = q @ k.mT * q.shape[3] ** -0.5
    if shape.causal:
        unseen = torch.ones_like(scores, dtype=torch.bool).triu(shape.keys - shape.queries + 1)
        scores = scores.masked_fill(unseen, -torch.inf)
    return scores.softmax(-1) @ v


def _theirs(attend: Callable[..., torch.Tensor], inputs: Tensors) -> Tensors:
    sides = [inputs[0].clone(), *(x.repeat_interleave(4, 1) for x in inputs[1:3])]
    if not inputs[3:]:
        return [attend(*sides)]
    d_q, *others = torch.autograd.grad(
        attend(*(x.requires_grad_() for x in sides)), sides, inputs[3]
    )
    return [d_q, *(x.unflatten(1, (-1, 4)).sum(2) for x in others)]


def _errors(got: torch.Tensor, wanted: torch.Tensor) -> Errors:
    error = (got.double() - wanted).nan_to_num(torch.inf)
    return Errors(float(error.abs().max()), float(error.square().mean().sqrt()))


def _measure(context: Context, gradient: bool, form: tuple[str, int]) -> tuple[str, list[str]]:
    """A line of the table, and the faults."""
    dtype, size = form
    found, faults = [], []
    for shape in _shapes():
        inputs = _inputs(dtype, size, shape)[: 3 + gradient]
        for got, fused, wanted in zip(
            _ours(context, dtype, inputs, shape.causal),
            _theirs(partial(_fused, shape), inputs),
            _theirs(partial(_plain, shape), [x.double() for x in inputs]),
            strict=True,
        ):
            ours, theirs = _errors(got, wanted), _errors(fused, wanted)
            ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
            found.append([ours.worst, theirs.worst, *ratios])
            if not max(ratios) <= MOST:
                faults.append(f"FAILED {dtype}, size {size}, {shape}: {ours}; PyTorch has {theirs}")
    most = [max(column) for column in zip(*found, strict=True)]
    return "{:6}{:5}{:11.2e}{:11.2e}{:13.2f}{:12.2f}".format(*form, *most), faults


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m accuracy.fused", description=__doc__)
    parser.add_argument(
        "--device", default=HOME, help="opkiln's; PyTorch takes a GPU if it has one"
    )
    parser.add_argument(
        "--dtypes", nargs="+", default=["bf16", "f16", "f32"], choices=["bf16", "f16", "f32"]
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[64, 128, 256], help="of a head")
    parser.add_argument("--gradient", action="store_true", help="take d_q, d_k and d_v instead")
    arguments = parser.parse_args()
    context, failed = opened(arguments.device), False
    print(f"{context.name} and PyTorch {torch.__version__} ({HOME}), {len([*_shapes()])} shapes")
    print("dtype  size      worst    PyTorch  worst ratio  mean ratio")
    forms = product(arguments.dtypes, arguments.sizes)
    fused = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
    with sdpa_kernel(fused), ThreadPoolExecutor(8 if HOME == "cuda" else 1) as threads:
        for line, faults in threads.map(partial(_measure, context, arguments.gradient), forms):
            print(line, *faults[:5], sep="\n", flush=True)
            failed |= bool(faults)
    return failed


if __name__ == "__main__":
    sys.exit(main())
