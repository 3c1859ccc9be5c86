"""opkiln's random numbers, from their definitions, in PyTorch's integers."""

import torch

_WORD = 2**32 - 1
_FACTORS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def words(seed: int, count: int, device: str) -> torch.Tensor:
    """The first words of Philox4x32-10. A product may wrap in i64, which keeps its bits."""
    blocks = torch.arange(-(-count // 4), device=device)
    a, b, c, d = blocks & _WORD, blocks >> 32, 0 * blocks, 0 * blocks
    for turn in range(10):
        low, high = ((seed >> 32 * i) + turn * _KEY_STEPS[i] for i in range(2))
        p, q = a * _FACTORS[0], c * _FACTORS[1]
        a, b, c, d = (x & _WORD for x in (q >> 32 ^ b ^ low, q, p >> 32 ^ d ^ high, p))
    return torch.stack([a, b, c, d], 1).flatten()[:count]


def uniform(seed: int, count: int, device: str) -> torch.Tensor:
    return (words(seed, count, device) >> 8).float() / 2**24


def normal(seed: int, count: int, device: str) -> torch.Tensor:
    """In float64."""
    return 2**0.5 * ((words(seed, count, device).double() + 0.5) / 2**31 - 1).erfinv()
