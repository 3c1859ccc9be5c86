"""Seeded blocks of packed weights, and their values as PyTorch unpacks them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from ..indices.case import Maker


def _half(w: torch.Tensor, at: int) -> torch.Tensor:
    return w[..., at : at + 2].contiguous().view(torch.float16).float()


def _fields(w: torch.Tensor, width: int, run: int) -> torch.Tensor:
    """Of each `run` bytes, the lowest fields of all, then the next ones, and so on."""
    runs = w.unflatten(-1, (-1, 1, run))
    parts = [runs >> first & 2**width - 1 for first in range(0, 8, width)]
    return torch.cat(parts, -2).flatten(-3).int()


def nibbles(w: torch.Tensor) -> torch.Tensor:
    """The 32 in a block's last 16 bytes."""
    return _fields(w[..., -16:], 4, 16)


def table(device: torch.device) -> torch.Tensor:
    """16 quantiles of the normal distribution."""
    return torch.linspace(-15 / 16, 15 / 16, 16).erfinv().to(device)


def _q4_k(w: torch.Tensor) -> torch.Tensor:
    early, late = w[..., 4:12], _fields(w[..., 12:16], 4, 4)
    sixes = torch.stack([(early & 63).int(), late | (early >> 6).int() << 4], -2)
    steps, offsets = (half.flatten(-2).repeat_interleave(32, -1) for half in sixes.split(4, -1))
    return _half(w, 0) * steps * _fields(w[..., 16:], 4, 32) - _half(w, 2) * offsets


def _q6_k(w: torch.Tensor) -> torch.Tensor:
    codes = _fields(w[..., :128], 4, 64) | _fields(w[..., 128:192], 2, 32) << 4
    steps = w[..., 192:208].view(torch.int8).repeat_interleave(16, -1)
    return _half(w, 208) * steps * (codes - 32)


def _mxfp4(w: torch.Tensor) -> torch.Tensor:
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=w.device)
    return torch.cat([sizes, -sizes])[nibbles(w)] * (w[..., :1].double() - 127).exp2().float()


def _three_bits(w: torch.Tensor) -> torch.Tensor:
    bits = _fields(w[..., 2:], 1, 1).unflatten(-1, (32, 3))
    return _half(w, 0) * (bits[..., 0] + 2 * bits[..., 1] + 4 * bits[..., 2] - 4)


@dataclass(frozen=True)
class Format:
    op: str
    weights: int  # in a block
    length: int
    halves: tuple[int, ...]  # where its f16 scales are; with none, byte 0 is an exponent
    values: Callable[[torch.Tensor], torch.Tensor]  # of each block, in f32

    def blocks(self, make: Maker, n: int, k: int) -> torch.Tensor:
        """Random bytes, but for the scales, which lie from 2^-8 to 2^-6."""
        shape = n, k // self.weights
        w = make.below(256, *shape, self.length, dtype=torch.uint8)
        for at in self.halves:
            w[..., at + 1] = 0x1C + make.below(8, *shape, dtype=torch.uint8)
        if not self.halves:
            w[..., 0] = 119 + make.below(3, *shape, dtype=torch.uint8)
        return w

    def unpacked(self, w: torch.Tensor) -> torch.Tensor:
        return self.values(w).flatten(1).bfloat16()


FORMATS = {
    "q4_0": Format("linear_q4_0", 32, 18, (0,), lambda w: _half(w, 0) * (nibbles(w) - 8)),
    "q8_0": Format(
        "linear_q8_0", 32, 34, (0,), lambda w: _half(w, 0) * w[..., 2:].view(torch.int8)
    ),
    "q4_k": Format("linear_q4_k", 256, 144, (0, 2), _q4_k),
    "q6_k": Format("linear_q6_k", 256, 210, (208,), _q6_k),
    "mxfp4": Format("linear_mxfp4", 32, 17, (), _mxfp4),
    "3_bits": Format("dense_3_bits", 32, 14, (0,), _three_bits),
    "table": Format(
        "dense_table", 32, 18, (0,), lambda w: _half(w, 0) * table(w.device)[nibbles(w)]
    ),
}


def for_torch_int4(w: torch.Tensor) -> list[torch.Tensor]:
    """Q4_0 blocks as PyTorch's kernel wants them: the codes, and a scale and an offset for 32."""
    codes, scales = nibbles(w).flatten(1), _half(w, 0).transpose(0, 1).bfloat16()
    pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8).contiguous()
    both = torch.cat([scales, torch.zeros_like(scales)], -1).contiguous()
    return [torch._convert_weight_to_int4pack(pairs, 8), both]
