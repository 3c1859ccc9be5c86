"""The same calls in eager PyTorch, with its default settings."""

from collections.abc import Callable
from typing import Any

import gguf_support
import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention.bias import causal_lower_right

from opkiln import DTYPE_NAMES

from .judge import Call

TORCH_DTYPES = {ours: getattr(torch, name) for ours, name in DTYPE_NAMES.items()}


def _along_last(norm: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *rest: Any) -> Any:
        *weights, eps, axis = rest
        flat = [w.flatten() for w in weights]
        return norm(x.movedim(axis, -1), flat[0].shape, *flat, eps).movedim(-1, axis)

    return call


def _scaled_mm(a: Any, b: Any, a_scale: Any, b_scale: Any) -> Any:
    """It takes a column-major b. On a GPU it refuses two factors of f8e5m2, which are widened."""
    if a.is_cuda and a.dtype == torch.float8_e5m2:
        return (a.float() @ b.float() * a_scale * b_scale).bfloat16()
    return torch._scaled_mm(a, b.T.contiguous().T, a_scale, b_scale, out_dtype=torch.bfloat16)


def _linear(format: str) -> Callable[..., Any]:
    """PyTorch has no such format, so it gets the weights that gguf unpacks."""

    def call(x: Any, w: Any) -> Any:
        return F.linear(x, torch.from_numpy(gguf_support.unpacked(format, w.cpu().numpy())).to(x))

    return call


def _attention(q: Any, k: Any, v: Any, scale: float, causal: bool) -> Any:
    mask = causal_lower_right(q.shape[2], k.shape[2]) if causal else None
    k, v = (x.expand(-1, q.shape[1], -1, -1) for x in (k, v))
    return F.scaled_dot_product_attention(q, k, v, mask, scale=scale)


def _gradient(function: Callable[..., Any], count: int) -> Callable[..., Any]:
    """By autograd, of a function of `count` tensors. The seed follows those."""

    def call(*arguments: Any) -> Any:
        tensors = [x.requires_grad_() for x in arguments[:count]]
        seed, *rest = arguments[count:]
        return torch.autograd.grad(function(*tensors, *rest), tensors, seed)

    return call


# The arguments are the tensors, the scalars, then any axis. Other ops have the same name there.
SPELLINGS: dict[str, Callable[..., Any] | None] = {
    "ln": torch.log,
    "recip": torch.reciprocal,
    "rem": torch.fmod,
    "mod": torch.remainder,
    "floor_div": torch.floor_divide,
    "sincos": lambda x: (x.sin(), x.cos()),
    "softplus": F.softplus,
    "log_sigmoid": F.logsigmoid,
    "silu": F.silu,
    "mish": F.mish,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "elu": F.elu,
    "leaky_relu": F.leaky_relu,
    "prelu": lambda x, slope: F.prelu(x[None], slope),
    "prelu_scalar": F.leaky_relu,
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "maximum_scalar": torch.clamp_min,
    "minimum_scalar": torch.clamp_max,
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "axpy": lambda x, y, a: torch.add(y, x, alpha=a),
    "arange": None,
    **{f"chebyshev_{k}": getattr(torch.special, f"chebyshev_polynomial_{k}") for k in "tuvw"},
    "hermite_h": torch.special.hermite_polynomial_h,
    "hermite_he": torch.special.hermite_polynomial_he,
    "laguerre_l": torch.special.laguerre_polynomial_l,
    "legendre_p": torch.special.legendre_polynomial_p,
    "dot": lambda a, b, axis: (a * b).sum(axis),
    "var": lambda x, ddof, axis: x.var(axis, correction=ddof),
    "norm2": lambda x, axis: torch.linalg.vector_norm(x, dim=axis),
    "rms_norm": _along_last(F.rms_norm),
    "layer_norm": _along_last(F.layer_norm),
    "matmul_bias": lambda a, b, bias: torch.addmm(bias[0], a, b),
    "matmul_bias_gelu": lambda a, b, bias: F.gelu(torch.addmm(bias[0], a, b), approximate="tanh"),
    "depthwise_conv2d": lambda x, w, stride, pad: F.conv2d(x, w, None, stride, pad, 1, len(w)),
    "conv2d": lambda x, w, stride, pad: F.conv2d(x, w, None, stride, pad),
    "gated_linear": lambda x, gate, up: F.silu(F.linear(x, gate)) * F.linear(x, up),
    "matmul_fp8": _scaled_mm,
    **{f"linear_{format}": _linear(format) for format in gguf_support.SCALES},
    "avg_pool2d": F.avg_pool2d,
    "cross_entropy": lambda x, target: F.cross_entropy(x, target, reduction="none"),
    "attention": _attention,
    "csr_matvec": None,
    "csr_matmul": None,
}


class PyTorch:
    """On the GPU if there is one."""

    def __init__(self) -> None:
        torch.set_num_threads(1)
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        where = torch.cuda.get_device_name() if self.device == "cuda" else "cpu"
        self.name = f"PyTorch {torch.__version__} ({where})"

    def _tensor(self, x: np.ndarray) -> torch.Tensor:
        dtype = getattr(torch, x.dtype.name)
        return torch.from_numpy(x.copy().view(np.uint8)).to(self.device).view(dtype)

    def results(self, op: str, dtype: str, call: Call) -> list[np.ndarray] | None:
        """None if PyTorch has no such op for the dtype, or refuses a scalar past its range."""
        name = op.removesuffix("_grad")
        function = SPELLINGS.get(name, getattr(torch, name.removesuffix("_scalar"), None))
        if name != op:
            function = _gradient(function, len(call.answers))
        if op == "resize_bilinear":
            function = lambda x: F.interpolate(x, call.shape[2:], mode="bilinear")  # noqa: E731
        elif op == "index_add":
            function = lambda x, row: self._tensor(call.start).index_add(0, row, x)  # noqa: E731
        if op == "cast":
            function = lambda x: x.to(TORCH_DTYPES[dtype])  # noqa: E731
        elif function is None or dtype.startswith("f8"):
            return None
        axis = [] if call.axis is None else [call.axis]
        try:
            given = function(*map(self._tensor, call.ins), *call.scalars, *axis)
        except RuntimeError as error:
            if "not implemented for" in str(error) or "without overflow" in str(error):
                return None
            raise
        outs = [y.cpu() for y in (given if isinstance(given, tuple) else [given])]
        wide = [y if y.is_complex() else y.double() for y in outs]
        return [y.numpy().reshape(call.shape_of(n)) for n, y in enumerate(wide)]
