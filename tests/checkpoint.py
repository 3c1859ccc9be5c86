"""Runs a real model's weights through casts, activations and Adam, against PyTorch in float64.

Made for sentence-transformers/all-MiniLM-L6-v2. It needs PyTorch, safetensors and
build/libbench_ops.so, so `make test` leaves it out.
"""

import argparse
import math
import sys
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from bench.tensors import DTYPES, open_context, wrap

# PyTorch's own two forms of gelu cancel in the left tail, even in float64.
ACTIVATIONS = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "log_sigmoid": F.logsigmoid,
    "softplus": F.softplus,
    "silu": F.silu,
    "mish": F.mish,
    "gelu": lambda x: x / 2 * torch.erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x * torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
}
ADAM_SCALARS = torch.tensor([1e-3, 0.9, 0.999, 1e-8]).tolist()  # as f32 holds them
FRACTION_BITS = {"f8e5m2": 2, "f8e4m3": 3, "bf16": 7, "f16": 10, "f32": 23, "f64": 52}


def ulps(got, want, dtype, size=None):
    """The error, in steps of `dtype` at `size`, which by default is that of the exact value."""
    size = (want if size is None else size).abs().clamp_min(torch.finfo(DTYPES[dtype]).tiny)
    step = torch.exp2((torch.frexp(size).exponent - 1 - FRACTION_BITS[dtype]).double())
    return ((got.double() - want).abs() / step).nan_to_num(math.inf, math.inf)


def make_runner(context, device):
    """On CUDA the ops work in PyTorch's device memory; elsewhere they take host tensors."""
    place = device if device.startswith("cuda") else "cpu"

    def run(op, dtype, inputs, scalars=(), count=1):
        ins = [x.contiguous().to(place) for x in inputs]
        outs = [
            torch.full(ins[0].shape, math.nan).to(DTYPES[dtype]).to(place) for _ in range(count)
        ]
        context.call(op, [wrap(context, x) for x in outs], [wrap(context, x) for x in ins], scalars)
        return [out.cpu() for out in outs]

    return run


# Each of these yields a case's name, its errors in ULP, and their bounds.


def casts(run, weights):
    for dtype in ("bf16", "f16", "f8e4m3", "f8e5m2", "f64"):
        (got,) = run("cast", dtype, [weights])
        ties_agree = got.view(torch.uint8) == weights.to(DTYPES[dtype]).view(torch.uint8)
        errors = ulps(got, weights.double(), dtype) if ties_agree.all() else torch.tensor(math.inf)
        yield f"cast to {dtype}", errors, 0 if dtype == "f64" else 0.5


def activations(run, weights):
    for dtype in ("f32", "f16", "bf16"):
        x = weights.to(DTYPES[dtype])
        wide = x.double().requires_grad_()
        for op, function in ACTIVATIONS.items():
            want, bound = function(wide), 1
            if dtype == "f32":
                (slope,) = torch.autograd.grad(want.sum(), wide)
                bound = 8 * (wide * slope / want).detach().abs().nan_to_num(1).clamp_min(1)
            yield f"{op} {dtype}", ulps(run(op, dtype, [x])[0], want.detach(), dtype), bound


def adam(run, weights):
    """Three steps, with shifted weights as gradients. An error is measured at the size of the
    terms that are added, and may be one ULP for each rounding on the way."""
    lr, b1, b2, eps = ADAM_SCALARS
    state = weights, torch.zeros_like(weights), torch.zeros_like(weights)
    for step in range(1, 4):
        inputs = [state[0], weights.roll(step) / 16, *state[1:]]
        state = run("adam", "f32", inputs, ADAM_SCALARS, 3)
        p, g, m, v = (x.double() for x in inputs)
        first, first_size = b1 * m + (1 - b1) * g, b1 * m.abs() + (1 - b1) * g.abs()
        second = b2 * v + (1 - b2) * g * g
        rate = lr / (second.sqrt() + eps)
        yield "adam p", ulps(state[0], p - rate * first, "f32", p.abs() + rate * first_size), 9
        yield "adam m", ulps(state[1], first, "f32", first_size), 2
        yield "adam v", ulps(state[2], second, "f32"), 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a safetensors file, or the model's folder")
    parser.add_argument("device", help="cuda, opencl or cpu")
    parser.add_argument("--build", type=Path, default=Path("build"))
    args = parser.parse_args()
    file = args.model / "model.safetensors" if args.model.is_dir() else args.model
    try:
        tensors = [x for x in load_file(file).values() if x.dtype == torch.float32 and x.numel()]
        context = open_context(args.build, args.device)
    except (OSError, RuntimeError, SafetensorError) as error:
        sys.exit(f"checkpoint: {error}")
    if not tensors:
        sys.exit(f"checkpoint: {file} holds no f32 tensor")
    print(f"{context.name}: {len(tensors)} tensors, {sum(x.numel() for x in tensors)} weights")

    run, worst, failed = make_runner(context, args.device), {}, set()
    for cases in (casts, activations, adam):
        for weights in tensors:
            for name, errors, bound in cases(run, weights):
                worst[name] = max(worst.get(name, 0), errors.max().item())
                if (errors > bound).any():
                    failed.add(name)
    print("\n| op | worst ULP | within its bound |\n| --- | --- | --- |")
    for name, error in worst.items():
        print(f"| {name} | {error:.3f} | {'NO' if name in failed else 'yes'} |")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
