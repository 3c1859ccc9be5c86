"""PyTorch's tensors, on its current stream and under its autograd."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, empty_like, is_grad_enabled
from torch._C import _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad

from .. import _native, devices, dtypes
from ..abi import Status
from ..errors import OpkilnError
from . import Outs, stranger

if TYPE_CHECKING:
    from ..function import Function

_DTYPES = {code: getattr(torch, dtypes.DTYPE_NAMES[name]) for code, name in dtypes.BY_CODE.items()}
# PyTorch has the table from 2.10 on. The way without it is slower.
_TABLE = getattr(Tensor, "__dlpack_c_exchange_api__", None)
_EXPORT = _TABLE if _native.can_exchange(_TABLE) else torch.utils.dlpack.to_dlpack


def _empty(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return like.new_empty(shape, dtype=_DTYPES[dtype])


def zeros(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return like.new_zeros(shape, dtype=_DTYPES[dtype])


def dtype_of(array: Any) -> str:
    return dtypes.name_of(getattr(array, "dtype", ""))


def _on_stream(gpu: int) -> int:
    if _EXPORT is _TABLE:
        return devices.on_stream(gpu, _native.current_stream(_TABLE, gpu))
    return devices.on_stream(gpu, torch.cuda.current_stream(gpu).cuda_stream)


def call(f: Function, arguments: tuple[Any, ...], outs: Outs, axes: int, own: int = 0) -> Any:
    if _is_tracing() or (_len_torch_dispatch_stack() and _is_making_a_graph()):
        problem = "torch.jit.trace, make_fx and torch.export would leave it out; use torch.compile"
        raise OpkilnError(Status.UNSUPPORTED, f"{f.op.name}: {problem}")
    tracks = forward_ad._current_level >= 0  # which autograd then refuses
    for x in arguments[: f.input_count]:
        if (
            not isinstance(x, Tensor)
            or x.is_neg()
            or (f.takes_complex and x.is_conj())
            or (x.storage_offset() and not _has_memory(x))  # its address would not be null
        ):
            return call(f, _resolved(f, arguments), outs, axes, own)
        if x.requires_grad:
            tracks = tracks or is_grad_enabled()
    if outs is not None:
        return _call_with_outs(f, arguments, outs, axes, own, tracks)
    context = _on_stream(x.get_device()) if x.is_cuda else f.on_host
    try:
        if tracks:
            return Opkiln.apply((f, context, arguments, None, axes), *arguments[: f.input_count])
        return _native.call(f.address, context, arguments, None, axes, _EXPORT, _empty, empty_like)
    except OpkilnError:
        _resolved(f, arguments)  # it may have a plainer cause
        raise


def _is_making_a_graph() -> bool:
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # slow to import

    return get_proxy_mode() is not None


def _has_memory(x: Any) -> bool:
    try:
        return bool(x.untyped_storage().data_ptr() or not x.numel())
    except RuntimeError:
        return False


def _fault(x: Any) -> str:
    if not isinstance(x, Tensor):
        return stranger(x, "PyTorch")
    if x.layout != torch.strided or x.is_nested or x.is_quantized:
        return "it is sparse, nested or quantized"
    if not (x.is_cpu or x.is_cuda):
        return f"it is on {x.device}, not on the cpu or a CUDA GPU"
    if not _has_memory(x):
        return f"this {type(x).__name__} has no memory of its own, as under torch.func"
    return ""


def _refusal(f: Function, operand: str, problem: str) -> OpkilnError:
    return OpkilnError(Status.ARGUMENT, f"{f.op.name}: {operand}: {problem}")


def _resolved(f: Function, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """DLPack cannot say that a view is conjugated or negated, so these are copied."""
    inputs = arguments[: f.input_count]
    for name, x in zip(f.op.ins, inputs, strict=True):
        if problem := _fault(x):
            raise _refusal(f, f"input '{name}'", problem) from None
    return *(x.resolve_conj().resolve_neg() for x in inputs), *arguments[f.input_count :]


def _call_with_outs(
    f: Function,
    arguments: tuple[Any, ...],
    outs: tuple[Any, ...],
    axes: int,
    own: int,
    tracks: bool,
) -> Any:
    given = {i: x for i, x in enumerate(outs) if type(x) is not int and not own >> i & 1}
    for i, x in given.items():
        if not isinstance(x, Tensor) or (x.storage_offset() and not _has_memory(x)):
            problem = _fault(x)
        elif x.is_conj() or x.is_neg():
            problem = "it is a conjugated or negated view"
        elif x.requires_grad and is_grad_enabled():
            problem = "it requires grad, and no gradient reaches what an output held"
        else:
            continue
        raise _refusal(f, f"output '{f.op.outs[i]}'", problem)
    first = arguments[0] if f.input_count else next(x for x in outs if type(x) is not int)
    context = _on_stream(first.get_device()) if first.is_cuda else f.on_host
    if not tracks:
        made = _native.call(f.address, context, arguments, outs, axes, _EXPORT, _empty, empty_like)
        for x in given.values():
            torch.autograd.graph.increment_version(x)
        return made
    _native.call(f.address, context, arguments, outs, axes, _EXPORT, None, None)  # only checks
    # Autograd knows what a copy does to a tensor's views, and to whatever has saved it.
    drafts = tuple(x.clone() if i in given else x for i, x in enumerate(outs))
    made = Opkiln.apply((f, context, arguments, drafts, axes), *arguments[: f.input_count])
    if len(outs) == 1:
        return given[0].copy_(made) if given else made
    return tuple(given[i].copy_(x) if i in given else x for i, x in enumerate(made))


class Opkiln(torch.autograd.Function):  # type: ignore[misc]
    """A tensor's grad_fn has this name."""

    @staticmethod
    def forward(ctx: Any, how: tuple[Any, ...], *inputs: Any) -> Any:
        f, context, arguments, outs, axes = how
        ctx.how = f, arguments[f.input_count :], axes
        ctx.save_for_backward(*inputs)
        return _native.call(f.address, context, arguments, outs, axes, _EXPORT, _empty, empty_like)

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        f, scalars, axes = ctx.how
        wanted = [i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        floats = [x for x in seeds if x.is_floating_point() or x.is_complex()]
        return None, *f.gradients(wanted, (*ctx.saved_tensors, *scalars), floats, axes)
