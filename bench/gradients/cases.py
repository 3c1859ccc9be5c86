"""The rows' inputs, references and peers. A function's arguments are words of its row."""

from collections.abc import Callable
from functools import cache

import torch
import torch._functorch.config
import torch.nn.functional as F

from ..indices.case import Case, Maker
from ..peers import Run, Tensors
from ..reference import Reference

EPS = 1e-5
Forward = Callable[..., torch.Tensor]
ACTIVATIONS: dict[str, tuple[Forward, int]] = {
    "gelu": (F.gelu, 1),
    "swiglu": (lambda gate, up: F.silu(gate) * up, 2),
}
NORMS: dict[str, tuple[Forward, int]] = {
    "layer_norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b, EPS), 2),
    "rms_norm": (lambda x, w: F.rms_norm(x, w.shape, w, EPS), 1),
}

# Else a compiled backward pass writes over what its forward pass saved, and can run only once.
torch._functorch.config.donated_buffer = False


def backward(forward: Callable[[], Forward], inputs: Tensors, seed: torch.Tensor) -> Run:
    """The forward pass runs at the first call only, and keeps whatever it likes for the others."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    output = cache(lambda: forward()(*leaves))
    return lambda: torch.autograd.grad(output(), leaves, seed, retain_graph=True)


def _case(make: Maker, op: str, forward: Forward, inputs: Tensors) -> Case:
    seed = make.normal(*inputs[0].shape, dtype=make.half)

    def reference() -> Reference:
        values = backward(lambda: forward, [x.double() for x in inputs], seed.double())()
        return Reference(values, [x.square().mean().sqrt() for x in values])

    peers = {
        "torch": backward(lambda: forward, inputs, seed),
        "compile": backward(
            lambda: torch.compile(forward, dynamic=False, fullgraph=True), inputs, seed
        ),
    }
    outputs = [make.output(*x.shape, dtype=x.dtype) for x in inputs]
    return Case(f"{op}_grad", [*inputs, seed], outputs, reference, peers, same_bits=True)


def activation(make: Maker, op: str) -> Case:
    forward, count = ACTIVATIONS[op]
    inputs = [make.normal(make.side(2**27), dtype=make.half) for _ in range(count)]
    return _case(make, op, forward, inputs)


def norm(make: Maker, op: str, rows: str, length: str) -> Case:
    forward, count = NORMS[op]
    x = make.normal(make.side(int(rows)), int(length), dtype=make.half)
    weights = [make.normal(int(length), dtype=make.half) for _ in range(count)]
    case = _case(make, op, forward, [x, *weights])
    case.scalars, case.axes = [EPS], [1]
    return case


def softmax(make: Maker, rows: str, length: str) -> Case:
    x = make.normal(make.side(int(rows)), int(length), dtype=make.half)
    case = _case(make, "softmax", lambda x: x.softmax(-1), [x])
    case.axes = [1]
    return case
