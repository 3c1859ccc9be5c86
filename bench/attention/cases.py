"""The rows' inputs, references and peers. A function's arguments are words of its row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from ..gradients.cases import backward
from ..indices.case import Case, InTurn, Maker
from ..peers import Run, Tensors
from ..reference import Reference

HEADS, KEY_HEADS, SIZE, PLACES = 32, 8, 128, 16  # of the rows with one query
WINDOW, CAP = 1024, 50.0

# As FlexAttention has them: a mask of (batch, head, query, key), and a score of itself and those.
Rule = Callable[..., torch.Tensor] | None


def _causal(b: Any, h: Any, i: Any, j: Any) -> Any:
    return j <= i


def _reference(qkv: Tensors, mask: Rule, score: Rule) -> Reference:
    """Weights may be rounded to bf16, and those errors add up as the terms' squares do."""
    q, k, v = qkv
    i, j = (torch.arange(x.shape[2], device=x.device) for x in (q, k))
    values, sizes = (torch.empty(q.shape, dtype=torch.float64, device=q.device) for _ in range(2))
    share = q.shape[1] // k.shape[1]
    for b, g in product(*map(range, k.shape[:2])):
        heads = slice(g * share, (g + 1) * share)
        places = b, torch.arange(q.shape[1], device=q.device)[heads, None, None], i[:, None], j
        scores = q[b, heads].double() @ k[b, g].double().T * q.shape[3] ** -0.5
        scores = score(scores, *places) if score else scores
        weights = (scores.masked_fill_(~mask(*places), -torch.inf) if mask else scores).softmax(-1)
        values[b, heads] = weights @ v[b, g].double()
        sizes[b, heads] = (weights.square_() @ v[b, g].double().square()).sqrt()
    return Reference([values], [sizes], steps=2**17 if q.dtype == torch.bfloat16 else 1024)


def _peers(qkv: Tensors, mask: Rule, score: Rule) -> dict[str, Callable[..., Any]]:
    """Functions of q, k and v. Only FlexAttention takes rules other than the causal one."""
    queries, keys, grouped = qkv[0].shape[2], qkv[1].shape[2], qkv[0].shape[1] > qkv[1].shape[1]
    fused = partial(F.scaled_dot_product_attention, is_causal=bool(mask), enable_gqa=grouped)

    def by_cudnn(*inputs: torch.Tensor) -> Any:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return fused(*inputs)

    @cache
    def flex() -> Callable[..., Any]:
        blocks = mask and create_block_mask(mask, None, None, queries, keys, qkv[0].device)
        made = torch.compile(flex_attention, dynamic=False, fullgraph=True)
        return partial(made, score_mod=score, block_mask=blocks, enable_gqa=grouped)

    return {"cuDNN": by_cudnn, "torch": fused, "Flex": lambda *inputs: flex()(*inputs)}


def _case(
    make: Maker,
    op: str,
    qkv: Tensors,
    scalars: Sequence[float] = (),
    mask: Rule = None,
    score: Rule = None,
) -> Case:
    peers: dict[str, Run] = {who: partial(f, *qkv) for who, f in _peers(qkv, mask, score).items()}
    out, scale = make.output(*qkv[0].shape, dtype=make.half), qkv[0].shape[3] ** -0.5
    reference = partial(_reference, qkv, mask, score)
    return Case(op, qkv, [out], reference, peers, [scale, *scalars], same_bits=True)


# Many queries


def _prompt(make: Maker, words: Sequence[str]) -> Tensors:
    batch, heads, length, size = map(int, words)
    shape = batch, make.side(heads, 2), make.side(length, 2), size
    return [make.normal(*shape, dtype=make.half) for _ in range(3)]


def prompt(make: Maker, kind: str, *words: str) -> Case:
    causal = kind == "causal"
    return _case(make, "attention", _prompt(make, words), [causal], _causal if causal else None)


def alibi(make: Maker, *words: str) -> Case:
    qkv = _prompt(make, words)
    slopes = torch.exp2(-8 * (make.counting(qkv[0].shape[1]) + 1) / qkv[0].shape[1])

    def score(s: Any, b: Any, h: Any, i: Any, j: Any) -> Any:
        return s + slopes[h] * (j - i)

    case = _case(make, "alibi_attention", qkv, (), _causal, score)
    return replace(case, inputs=[*qkv, slopes])


def capped(make: Maker, *words: str) -> Case:
    window = make.side(WINDOW, 2)

    def mask(b: Any, h: Any, i: Any, j: Any) -> Any:
        return (j <= i) & (i - j < window)

    def score(s: Any, *places: Any) -> Any:
        return CAP * torch.tanh(s / CAP)

    return _case(make, "capped_attention", _prompt(make, words), [window, CAP], mask, score)


def gradient(make: Maker, kind: str, *words: str) -> Case:
    """The peers keep the output and the log sums of their forward pass; opkiln works them out."""
    qkv, causal = _prompt(make, words), kind == "causal"
    seed = make.normal(*qkv[0].shape, dtype=make.half)
    fused = partial(F.scaled_dot_product_attention, is_causal=causal)

    def by(backend: SDPBackend, inputs: Tensors, seed: torch.Tensor) -> Run:
        return backward(lambda: sdpa_kernel(backend)(fused), inputs, seed)

    def reference() -> Reference:
        values = [torch.empty_like(x, dtype=torch.float64) for x in qkv]
        for b, h in product(*map(range, seed.shape[:2])):
            *wide, own = (x[b, h].double() for x in (*qkv, seed))
            for value, found in zip(values, by(SDPBackend.MATH, wide, own)(), strict=True):
                value[b, h] = found
        sizes = [x.square().mean((0, 1, 3), True).sqrt() + x.abs().mean() for x in values]
        return Reference(values, sizes, steps=2**19 if seed.dtype == torch.bfloat16 else 1024)

    backends = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "torch": SDPBackend.FLASH_ATTENTION}
    peers = {who: by(backend, qkv, seed) for who, backend in backends.items()}
    outputs, scalars = (
        [make.output(*x.shape, dtype=x.dtype) for x in qkv],
        [seed.shape[3] ** -0.5, causal],
    )
    return Case("attention_grad", [*qkv, seed], outputs, reference, peers, scalars, same_bits=True)


# One query


def cached(make: Maker, *words: str) -> Case:
    """The whole cache is in use. Calls take turns among copies of it."""
    batch, length = int(words[0]), PLACES * make.side(int(words[1]) // PLACES)
    q = make.normal(batch, HEADS, 1, SIZE, dtype=make.half)
    k, v = (make.normal(batch, KEY_HEADS, length, SIZE, dtype=make.half) for _ in range(2))
    used = torch.full([batch], length, device=make.device)
    copies = cache(partial(make.copies, [k, v]))

    def in_turn(peer: Callable[..., Any]) -> Run:
        return InTurn(lambda: [partial(peer, q, *pair) for pair in copies()])

    peers = {who: in_turn(peer) for who, peer in _peers([q, k, v], None, None).items()}
    case = _case(make, "attention_cached", [q, k, v])
    return replace(case, inputs=[q, k, v, used], peers=peers, rotated=[1, 2])


def paged(make: Maker, *words: str) -> Case:
    """The same, with the pages in no order."""
    case = cached(make, *words)
    q, k, v, used = case.inputs
    order = make.uniform(len(k) * k.shape[2] // PLACES).argsort()

    def in_pages(x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(2, (-1, PLACES)).transpose(1, 2).flatten(0, 1)[order].contiguous()

    inputs = [q, in_pages(k), in_pages(v), order.argsort().view(len(k), -1).int(), used]
    return replace(case, op="attention_paged", inputs=inputs)
