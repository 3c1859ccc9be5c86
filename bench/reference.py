"""A row's result from PyTorch in float64, and how far others may be from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from . import expressions, peers
from .peers import Row, Tensors
from .tensors import DTYPES

SUMS = ("sum", "dot", "matmul", "matmul_bias_gelu")
RECURRENCES = ("chebyshev_t", "legendre_p", "laguerre_l")


def poisoned(shape: Sequence[int], dtype: torch.dtype, device: Any) -> torch.Tensor:
    """With every bit set, so that an element left unwritten shows."""
    out = torch.empty(shape, dtype=dtype, device=device)
    out.view(-1).view(torch.uint8).fill_(255)
    return out


def make_outputs(row: Row, inputs: Tensors) -> list[torch.Tensor]:
    function = peers.expression(row, expressions.TORCH, DTYPES.get(row["out"]))
    return [poisoned(x.shape, x.dtype, x.device) for x in peers.as_tuple(function(*inputs))]


@dataclass
class Reference:
    values: Tensors
    sizes: Tensors  # rounding errors go by the size of the terms, which may cancel in the result
    steps: int = 64
    exact: bool = False

    def check(self, outputs: Tensors) -> None:
        """Every element is within one rounding to its dtype, plus `steps` in its compute type."""
        for got, want, size in zip(outputs, self.values, self.sizes, strict=True):
            if self.exact or not got.is_floating_point():
                wrong = got != want
            else:
                stored = torch.finfo(got.dtype)
                eps = min(stored.eps, torch.finfo(torch.float32).eps)
                bound = stored.eps * (want.abs() + stored.tiny)
                bound += self.steps * eps * (want.abs() + size)
                wrong = ~((got - want).abs() <= bound)
            if wrong.any():
                at = int(wrong.flatten().byte().argmax())
                raise ArithmeticError(
                    f"{int(wrong.sum())} wrong; element {at} is {got.flatten()[at].item()}, "
                    f"not {want.flatten()[at].item()}"
                )

    def check_peer(self, results: Tensors) -> None:
        """Only that it did the same job, into row-major outputs. Its accuracy is its own affair."""
        for got, want, size in zip(results, self.values, self.sizes, strict=True):
            if got.shape != want.shape or not got.is_contiguous():
                raise ArithmeticError(f"gave shape {got.shape} with strides {got.stride()}")
            if not (got.double() - want.double()).abs().mean() <= 0.02 * size.mean():
                raise ArithmeticError("gave other values")


def of_row(row: Row, inputs: Tensors) -> Reference:
    function = peers.expression(row, expressions.TORCH, torch.float64)
    wide = [x.double() if x.is_floating_point() else x for x in inputs]
    values = peers.as_tuple(function(*wide))
    if row["op"] in SUMS:
        sizes = peers.as_tuple(function(*(x.abs() for x in wide)))
    else:
        sizes = tuple(x.double().square().mean().sqrt() for x in values)
    reference = Reference(values, sizes, exact=row["op"] in ("copy", "concat"))
    if row["op"] in RECURRENCES:
        reference.steps = 4 * (row["scalars"][0] + 1) ** 2
    return reference
