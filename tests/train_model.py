"""The model of examples/train in PyTorch, with its autograd, clipping and AdamW.

Takes a file, and a JSON list of sets of options. For each, prints every step's loss and norm.
"""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.nn import functional

from bench.scans.draws import uniform

BYTES = 256


def first_weights(o, dtype, device="cpu"):
    """The embeddings of places and bytes, then each block's gain and matrices."""
    w = o.width
    layer = [(1, w), (3 * w, w), (w, w), (1, w), (4 * w, w), (w, 4 * w)]
    shapes = [(o.context, w), (BYTES, w), *layer * o.layers, (1, w), (BYTES, w)]
    sizes = [rows * columns for rows, columns in shapes]
    drawn = (2 * uniform(o.seed, sum(sizes), device) - 1) * w**-0.5
    parts = zip(drawn.to(dtype).split(sizes), shapes, strict=True)
    return [part.reshape(shape).clone().requires_grad_() for part, shape in parts]


def batch_of(o, text, step):
    first = (o.seed + step) * o.batch
    hashes = [(first + row) * 0x9E3779B97F4A7C15 % 2**64 >> 16 for row in range(o.batch)]
    starts = [each % (len(text) - o.context) for each in hashes]
    return torch.tensor([list(text[start : start + o.context + 1]) for start in starts])


def dropout_of(o, step):
    """Takes one block's branch after another, and drops what the example drops."""
    shape = (2 * o.layers + 1, o.batch, o.context, o.width)
    draws = iter(uniform(o.seed + (step << 32), torch.Size(shape).numel(), "cpu").reshape(shape))
    return lambda branch: branch * (next(draws) >= o.dropout) / (1 - o.dropout)


def loss_of(o, weights, batch, drop):
    places, table, *rest = weights
    rest = iter(rest)

    def widen(x):
        normed = functional.rms_norm(x, (o.width,), 1 + next(rest)[0], 1e-5)
        return functional.linear(normed, next(rest))

    x = places + drop(functional.embedding(batch[:, :-1], table))
    for _ in range(o.layers):
        q, k, v = widen(x).unflatten(2, (3, o.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + drop(functional.linear(mixed.transpose(1, 2).flatten(2), next(rest)))
        x = x + drop(functional.linear(functional.gelu(widen(x)), next(rest)))
    return functional.cross_entropy(widen(x).flatten(0, 1), batch[:, 1:].flatten())


def optimizer_of(o, weights, **how):
    return torch.optim.AdamW(weights, o.rate, (0.9, 0.99), 1e-8, weight_decay=0.1, **how)


def train(o, text):
    weights = first_weights(o, torch.float64)
    optimizer = optimizer_of(o, weights)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, o.steps)
    for step in range(1, o.steps + 1):
        optimizer.zero_grad()
        loss = loss_of(o, weights, batch_of(o, text, step), dropout_of(o, step))
        loss.backward()
        yield loss.item(), torch.nn.utils.clip_grad_norm_(weights, o.clip).item()
        optimizer.step()
        schedule.step()


if __name__ == "__main__":
    torch.set_num_threads(1)
    text = Path(sys.argv[1]).read_bytes()
    print(json.dumps([list(train(SimpleNamespace(**o), text)) for o in json.loads(sys.argv[2])]))
