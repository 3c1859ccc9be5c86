"""The program's random Llama in PyTorch: a reference, and a step for torch.compile."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

from opkiln import Context

from ..tensors import wrap


class Sizes(NamedTuple):
    layers: int
    width: int
    hidden: int
    heads: int
    key_heads: int
    vocabulary: int
    tied: bool
    theta: float


SIZES = {
    "135M": Sizes(30, 576, 1536, 9, 3, 49152, True, 1e5),
    "1B": Sizes(16, 2048, 8192, 32, 8, 128256, True, 5e5),
    "8B": Sizes(32, 4096, 14336, 32, 8, 128256, False, 5e5),
}
BITS = {"bf16": 16, "q4_0": 4.5}  # of a weight


def _through_q4_0(x: Tensor) -> Tensor:
    blocks = x.view(-1, 32)
    scale = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
    codes = (blocks * (1 / scale) + 8.5).floor().clamp(max=15)
    return ((codes - 8) * scale.half()).view(x.shape)


def _norm(x: Tensor, gain: Tensor) -> Tensor:
    return rms_norm(x, gain.shape, gain, 1e-5)


def _layer(
    x: Tensor, more: Tensor, at: Tensor, turns: Tensor, cache: Tensor, *weights: Tensor
) -> tuple[Tensor, Tensor]:
    """The stream is x + more, so that a compiled layer can add those up in its first norm."""
    gain, qkv, out, mlp_gain, gate_up, down = weights
    x, key_heads, (cos, sin) = x + more, cache.shape[1], turns[:, at]
    heads = linear(_norm(x, gain), qkv).view(len(x), -1, cache.shape[-1]).transpose(0, 1)
    a, b = heads[:-key_heads].chunk(2, -1)
    turned = torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)
    cache[:, :, at] = torch.stack([turned[-key_heads:], heads[-key_heads:]])
    mixed = scaled_dot_product_attention(
        turned[None, :-key_heads], cache[:1], cache[1:], is_causal=len(x) > 1, enable_gqa=True
    )
    x = x + linear(mixed[0].transpose(0, 1).flatten(1), out)
    gate, up = linear(_norm(x, mlp_gain), gate_up).chunk(2, -1)
    return x, linear(silu(gate) * up, down)


def _logits(x: Tensor, more: Tensor, gain: Tensor, table: Tensor) -> Tensor:
    return linear(_norm(x + more, gain), table)


class Model:
    """With a cache of just `length` tokens."""

    def __init__(self, context: Context, device: str, s: Sizes, weights: str, length: int) -> None:
        def draw(name: str, *shape: int) -> Tensor:
            """As draw_weight in examples/llama/weights.c."""
            seed = reduce(lambda n, byte: (31 * n + byte) % 2**32, f"{name}.weight".encode(), 0)
            x = torch.empty(shape, device=device)
            context.call("randn", [wrap(context, x)], [], [seed])
            if len(shape) == 1:
                return (1 + 0.1 * x).bfloat16()
            x *= shape[1] ** -0.5
            return (_through_q4_0(x) if weights == "q4_0" else x).bfloat16()

        def draw_layer(scope: str) -> list[Tensor]:
            rows = {"q": s.width, "k": s.key_heads * size, "v": s.key_heads * size}
            qkv = [draw(f"{scope}.self_attn.{name}_proj", n, s.width) for name, n in rows.items()]
            mlp = [draw(f"{scope}.mlp.{name}_proj", s.hidden, s.width) for name in ("gate", "up")]
            return [
                draw(f"{scope}.input_layernorm", s.width),
                torch.cat(qkv),
                draw(f"{scope}.self_attn.o_proj", s.width, s.width),
                draw(f"{scope}.post_attention_layernorm", s.width),
                torch.cat(mlp),
                draw(f"{scope}.mlp.down_proj", s.width, s.hidden),
            ]

        size = s.width // s.heads
        self.table = draw("model.embed_tokens", s.vocabulary, s.width)
        last = self.table if s.tied else draw("lm_head", s.vocabulary, s.width)
        self.head = [draw("model.norm", s.width), last]
        self.layers = [draw_layer(f"model.layers.{number}") for number in range(s.layers)]
        self.caches = [last.new_zeros(2, s.key_heads, length, size) for _ in self.layers]
        self.places = torch.arange(length, device=device)
        pairs = torch.arange(0, size, 2, device=device)
        angles = self.places.outer(s.theta ** (-pairs / size))
        self.turns = torch.stack([angles.cos(), angles.sin()])
        count = last.numel() + sum(x.numel() for layer in self.layers for x in layer)
        self.bytes_read = count * BITS[weights] / 8 + sum(cache.nbytes for cache in self.caches)

    def reference(self, text: Sequence[int], count: int) -> Tensor:
        """The log-probabilities after each of the last tokens, in f32. It fills the caches."""
        x = self.table[list(text)].float()
        more = torch.zeros_like(x)
        for cache, weights in zip(self.caches, self.layers, strict=True):
            wide = cache.float()
            x, more = _layer(x, more, self.places, self.turns, wide, *(w.float() for w in weights))
            cache.copy_(wide)
        return _logits(x[-count:], more[-count:], *(w.float() for w in self.head)).log_softmax(-1)

    def compiled_step(self, token: int) -> Callable[[], tuple[Tensor, Tensor]]:
        """Gives the logits and the token after the last. One compiled layer serves for all."""
        torch.compiler.reset()
        layer, head = (torch.compile(f, dynamic=False, fullgraph=True) for f in (_layer, _logits))
        tokens, at = self.places.new_tensor([token]), self.places[-1:].clone()
        zeros = torch.zeros_like(self.table[:1])

        def step() -> tuple[Tensor, Tensor]:
            x, more = self.table[tokens], zeros
            for cache, weights in zip(self.caches, self.layers, strict=True):
                x, more = layer(x, more, at, self.turns, cache, *weights)
            logits = head(x, more, *self.head)
            return logits, logits.argmax()

        return step
