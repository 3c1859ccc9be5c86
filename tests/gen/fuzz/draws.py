"""Random numbers by their definitions, for integers or arrays of them."""

import numpy as np
from scipy.special import ndtri

NAMES = ["random", "uniform", "normal"]
_WORD = np.uint64(2**32 - 1)


def _philox(key, counter):
    state = [counter & _WORD, counter >> 32, 0 * counter, 0 * counter]
    low, high = key & _WORD, key >> 32
    for _ in range(10):
        first, second = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        state = [second >> 32 ^ state[1] ^ low, second, first >> 32 ^ state[3] ^ high, first]
        state = [each & _WORD for each in state]
        low, high = (low + 0x9E3779B9) & _WORD, (high + 0xBB67AE85) & _WORD
    return state


def draw(name, dtype, seed, n):
    """`dtype` is that of the result. A negative seed or n counts back from 2^64."""
    seed, n = np.broadcast_arrays(*(np.asarray(each).astype(np.uint64) for each in (seed, n)))
    if dtype == "f64":
        a, b, c, d = _philox(seed, n >> 1)
        bits, width = np.where(n & 1, d << 32 | c, b << 32 | a) >> 11, 53
    else:
        bits, width = np.choose((n & 3).astype(int), _philox(seed, n >> 2)), 32
    bits = bits.astype(np.int64)
    if name == "random":
        return bits
    if name == "uniform":
        return bits / 2.0**53 if dtype == "f64" else (bits >> 8) / 2.0**24
    tail = np.minimum(bits, 2**width - 1 - bits)
    return ndtri((tail + 0.5) / 2.0**width) * np.where(tail == bits, 1, -1)
