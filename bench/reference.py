"""A row's result from PyTorch in float64, and how far others may be from it."""

import torch

from . import expressions, peers
from .peers import Row, Tensors
from .tensors import DTYPES

SUMS = ("sum", "dot", "matmul", "matmul_bias_gelu")
RECURRENCES = ("chebyshev_t", "legendre_p", "laguerre_l")


def make_outputs(row: Row, inputs: Tensors) -> list[torch.Tensor]:
    """With every bit set, so that an element left unwritten shows."""
    function = peers.expression(row, expressions.TORCH, DTYPES.get(row["out"]))
    models = peers.as_tuple(function(*inputs))
    outputs = [torch.empty(x.shape, dtype=x.dtype, device=x.device) for x in models]
    for out in outputs:
        out.view(-1).view(torch.uint8).fill_(255)
    return outputs


class Reference:
    def __init__(self, row: Row, inputs: Tensors) -> None:
        function = peers.expression(row, expressions.TORCH, torch.float64)
        wide = [x.double() if x.is_floating_point() else x for x in inputs]
        self.values = peers.as_tuple(function(*wide))
        # Rounding errors go by the size of the terms, which may cancel in the result.
        if row["op"] in SUMS:
            self.sizes = peers.as_tuple(function(*(x.abs() for x in wide)))
        else:
            self.sizes = tuple(x.double().square().mean().sqrt() for x in self.values)
        self.steps = 4 * (row["scalars"][0] + 1) ** 2 if row["op"] in RECURRENCES else 64
        self.exact = row["op"] in ("copy", "concat")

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
