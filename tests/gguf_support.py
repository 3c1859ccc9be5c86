"""Blocks of packed weights, and what the gguf package makes of them."""

import numpy as np
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, quants

# The bytes of a block at which its f16 scales start. MXFP4 has an exponent in its first.
SCALES = {"q4_0": [0], "q8_0": [0], "q4_k": [0, 2], "q6_k": [208], "mxfp4": []}


def _type(format):
    return GGMLQuantizationType[format.upper()]


def any_blocks(random, format, rows, blocks):
    return random.integers(0, 256, (rows, blocks, GGML_QUANT_SIZES[_type(format)][1]), np.uint8)


def usual_blocks(random, format, rows, blocks):
    """With scales that keep every weight within f16."""
    w = any_blocks(random, format, rows, blocks)
    for at in SCALES[format]:
        w[..., at : at + 2] = random.normal(0, 0.01, (rows, blocks, 1)).astype("<f2").view(np.uint8)
    if not SCALES[format]:
        w[..., 0] = random.integers(115, 130, (rows, blocks))
    return w


@np.errstate(all="ignore")
def unpacked(format, w):
    return quants.dequantize(w.reshape(len(w), -1), _type(format))


@np.errstate(all="ignore")
def packed(format, x):
    blocks = quants.quantize(x.astype(np.float32), _type(format))
    return blocks.reshape(len(x), -1, GGML_QUANT_SIZES[_type(format)][1])
