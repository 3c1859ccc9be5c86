"""The rows' inputs, references and peers. A function's arguments are words of its row."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from ..indices.case import Case, InTurn, Maker, on_arrays
from ..peers import Run, Tensors
from ..reference import Reference
from ..tensors import DTYPES
from . import formats
from .formats import FORMATS

BF16, FP8 = torch.bfloat16, torch.float8_e4m3fn
DEPTH, WIDTH = 4096, 14336
FEW = 16  # with no more rows than this, a product's time is that of reading its weights
EPS = 2**-16


class _Product(Reference):
    """A long sum's bound is as large as a few of its terms, so the whole must be close as well."""

    def check(self, outputs: Tensors) -> None:
        super().check(outputs)
        self.check_peer(outputs)

    def check_peer(self, results: Tensors) -> None:
        [got], [want] = results, self.values
        if got.shape != want.shape or not (got.double() - want).norm() <= 0.02 * want.norm():
            raise ArithmeticError("gave other values")


def _product(a: torch.Tensor, b: torch.Tensor) -> _Product:
    a, b = a.double(), b.double()
    return _Product([a @ b], [a.abs() @ b.abs()], steps=len(b))


def _side(make: Maker, size: int, power: int = 1) -> int:
    return -(-make.side(size, power) // 16) * 16


def _peer(make: Maker, function: Any, x: torch.Tensor, weights: Callable[[], Tensors]) -> Run:
    """`function(x, *weights)`. They are made when it first runs, so that a failure is its own."""
    if len(x) > FEW:
        made = cache(weights)
        return lambda: function(x, *made())
    return InTurn(cache(lambda: [partial(function, x, *each) for each in make.copies(weights())]))


def _layer(make: Maker, op: str, inputs: Tensors, reference: Callable[[], Reference]) -> Case:
    """Of x and weights, and maybe more."""
    x, w, *_ = inputs
    out = make.output(len(x), len(w), dtype=BF16)
    return Case(op, inputs, [out], reference, {}, rotated=[1] * (len(x) <= FEW))


def _dense(make: Maker, rows: int) -> Case:
    x, w = make.normal(rows, DEPTH, dtype=BF16), make.normal(_side(make, WIDTH), DEPTH, dtype=BF16)
    return _layer(make, "dense", [x, w], lambda: _product(x, w.T))


# Packed weights


def _by_int4(x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    return torch._weight_int4pack_mm(x, codes, 32, scales)


def packed(make: Maker, name: str, rows: str) -> Case:
    kind = FORMATS[name]
    x, w = make.normal(int(rows), DEPTH, dtype=BF16), kind.blocks(make, _side(make, WIDTH), DEPTH)
    inputs = [x, w, formats.table(w.device)] if name == "table" else [x, w]
    case = _layer(make, kind.op, inputs, lambda: _product(x, kind.unpacked(w).T))
    case.peers = {
        "int4": _peer(make, _by_int4, x, lambda: formats.for_torch_int4(w)),
        "cuBLAS": _peer(make, F.linear, x, lambda: [kind.unpacked(w)]),
    }
    return case


def packed_beside_bf16(make: Maker) -> Case:
    return replace(packed(make, "q4_0", "1"), rivals={"bf16": _dense(make, 1)})


def riding(make: Maker, name: str) -> Case:
    without = _dense(make, 1) if name == "bf16" else packed(make, name, "1")
    x, w = without.inputs
    gain, rest = make.normal(DEPTH, dtype=BF16), make.normal(1, len(w), dtype=BF16)

    def reference() -> Reference:
        normed = F.rms_norm(x.double(), [DEPTH], gain.double(), EPS).to(BF16)
        bare = _product(normed, (w if name == "bf16" else FORMATS[name].unpacked(w)).T)
        return replace(bare, values=[bare.values[0] + rest])

    op = "normed_dense" if name == "bf16" else f"normed_{name}"
    case = _layer(make, op, [x, w, gain, rest], reference)
    return replace(case, scalars=[EPS], rivals={"without": without})


# Factors of 8 bits, both contiguous along the depth


def _by_matmul(make: Maker, op: str, a: torch.Tensor, b: torch.Tensor, out: torch.dtype) -> Case:
    output = make.output(len(a), b.shape[1], dtype=out)
    return Case(op, [a, b], [output], partial(_product, a, b), {})


def _fp8_factors(make: Maker) -> Tensors:
    side = _side(make, 8192, 2)
    return make.normal(side, side).to(FP8), make.normal(side, side).to(FP8).T


def fp8(make: Maker) -> Case:
    a, b = _fp8_factors(make)
    scales = [torch.full((1, 1), scale, device=a.device) for scale in (0.5, 0.25)]

    def reference() -> Reference:  # within 2^-6 of the terms' magnitudes
        return replace(_product(a.double() / 8, b), steps=2**17)

    def scaled(fast: bool) -> torch.Tensor:
        singles = (scale.reshape(()) for scale in scales)
        return torch._scaled_mm(a, b, *singles, out_dtype=BF16, use_fast_accum=fast)

    peers: dict[str, Run] = {"cuBLAS": partial(scaled, False), "fast_accum": partial(scaled, True)}
    out = make.output(*a.shape, dtype=BF16)
    return Case("matmul_fp8", [a, b, *scales], [out], reference, peers)


def fp8_by_matmul(make: Maker) -> Case:
    a, b = _fp8_factors(make)
    x, w = (make.normal(*a.shape, dtype=BF16) for _ in range(2))
    rivals = {"bf16": _by_matmul(make, "matmul", x, w.T, BF16)}
    return replace(_by_matmul(make, "matmul_to_bf16", a, b, BF16), rivals=rivals)


def i8(make: Maker) -> Case:
    side = _side(make, 8192, 2)
    a, w = (make.below(256, side, side, dtype=torch.uint8).view(torch.int8) for _ in range(2))
    out = make.output(side, side, dtype=torch.int32)

    def reference() -> Reference:
        return replace(_product(a, w.T), exact=True)

    return Case("matmul_i8", [a, w.T], [out], reference, {"cuBLAS": lambda: torch._int_mm(a, w.T)})


# Dense layers


def _gated_in_torch(x: Any, gate: Any, up: Any) -> Any:
    return F.silu(F.linear(x, gate)) * F.linear(x, up)


def gated(make: Maker, rows: str) -> Case:
    x, gate = _dense(make, int(rows)).inputs
    up = make.normal(*gate.shape, dtype=BF16)
    compiled = cache(lambda: torch.compile(_gated_in_torch, dynamic=False, fullgraph=True))

    def reference() -> Reference:  # the slope of silu is at most 1.1
        first, second = _product(x, gate.T), _product(x, up.T)
        g, u = F.silu(first.values[0]), second.values[0]
        size = 1.1 * first.sizes[0] * u.abs() + g.abs() * second.sizes[0]
        return _Product([g * u], [size], steps=DEPTH)

    case = _layer(make, "gated_linear", [x, gate, up], reference)
    case.peers = {
        "torch": _peer(make, _gated_in_torch, x, lambda: [gate, up]),
        "compile": _peer(make, lambda *inputs: compiled()(*inputs), x, lambda: [gate, up]),
    }
    return replace(case, rotated=[1, 2] * (len(x) <= FEW))


def plain(make: Maker) -> Case:
    case = _dense(make, 2048)
    x, w = case.inputs
    rivals = {"matmul": _by_matmul(make, "matmul", x, w.T, BF16)}
    return replace(case, peers={"cuBLAS": partial(F.linear, x, w)}, rivals=rivals)


def square(make: Maker, dtype: str) -> Case:
    side = _side(make, 2048, 2)
    a, b, spare = (make.normal(side, side, dtype=DTYPES[dtype]) for _ in range(3))
    case = _by_matmul(make, "matmul", a, b, a.dtype)
    return replace(case, peers={"NumPy": on_arrays(np.matmul, a, b, spare)})


def _convolved(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """A product for each of the 3 by 3 taps."""
    side, padded = x.shape[-1], F.pad(x, [1] * 4).permute(0, 2, 3, 1)
    taps = ((a, b) for a in range(3) for b in range(3))
    total: Any = sum(padded[:, a : a + side, b : b + side] @ w[:, :, a, b].T for a, b in taps)
    return total.permute(0, 3, 1, 2)


def conv(make: Maker) -> Case:
    image = make.side(64), 56, 56, 128
    x, w = (
        make.normal(*shape, dtype=BF16).permute(0, 3, 1, 2) for shape in (image, (128, 3, 3, 128))
    )
    out = make.output(*image, dtype=BF16).permute(0, 3, 1, 2)

    def reference() -> Reference:
        wide = x.double(), w.double()
        return _Product([_convolved(*wide)], [_convolved(*map(torch.abs, wide))], steps=9 * 128)

    peers: dict[str, Run] = {"cuDNN": lambda: F.conv2d(x, w, padding=1)}
    return Case("conv2d", [x, w], [out], reference, peers, scalars=[1, 1])
