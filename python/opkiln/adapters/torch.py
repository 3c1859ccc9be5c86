"""PyTorch's tensors, on its current stream and under its autograd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .. import _native, devices, dtypes
from ..abi import Status
from ..errors import OpkilnError
from . import stranger

if TYPE_CHECKING:
    from ..function import Function

_DTYPES = {code: getattr(torch, dtypes.DTYPE_NAMES[name]) for code, name in dtypes.BY_CODE.items()}
# PyTorch has the table from 2.10 on. The way without it is slower.
_TABLE = getattr(Tensor, "__dlpack_c_exchange_api__", None)
_EXPORT = _TABLE if _native.can_exchange(_TABLE) else torch.utils.dlpack.to_dlpack


def _empty(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    wanted = _DTYPES[dtype]
    if like.dtype is wanted and like.shape == shape and like.is_contiguous():
        return torch.empty_like(like)  # the quickest, for want of arguments to parse
    return like.new_empty(shape, dtype=wanted)


def zeros(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return like.new_zeros(shape, dtype=_DTYPES[dtype])


def dtype_of(array: Any) -> str:
    return dtypes.name_of(getattr(array, "dtype", ""))


def _run(
    f: Function, first: Any, arguments: tuple[Any, ...], outs: tuple[Any, ...] | None, axes: int
) -> Any:
    if not first.is_cuda:
        context = devices.named(f.device)
    elif _EXPORT is _TABLE:
        gpu = first.get_device()
        context = devices.on_stream(gpu, _native.current_stream(_TABLE, gpu))
    else:
        stream = torch.cuda.current_stream(first.device)
        context = devices.on_stream(first.get_device(), stream.cuda_stream)
    return _native.call(f.address, context, arguments, outs, axes, _EXPORT, _empty)


def call(f: Function, arguments: tuple[Any, ...], outs: tuple[Any, ...] | None, axes: int) -> Any:
    if is_dynamo_compiling():
        return torch.compiler.disable(call)(f, arguments, outs, axes)
    tracks = forward_ad._current_level >= 0  # which autograd then refuses
    for x in arguments[: f.input_count]:
        if not isinstance(x, Tensor) or x.is_conj() or x.is_neg():
            return call(f, _resolved(f, arguments), outs, axes)
        tracks = tracks or (x.requires_grad and is_grad_enabled())
    if outs is not None:
        return _call_with_outs(f, arguments, outs, axes, tracks)
    if tracks:
        return _Tracked.apply((f, None, axes), *arguments)
    return _run(f, arguments[0], arguments, None, axes)


def _refusal(f: Function, operand: str, problem: str) -> OpkilnError:
    return OpkilnError(Status.ARGUMENT, f"{f.op.name}: {operand}: {problem}")


def _resolved(f: Function, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """DLPack cannot say that a view is conjugated or negated, so these are copied."""
    inputs = arguments[: f.input_count]
    for name, x in zip(f.op.ins, inputs, strict=True):
        if not isinstance(x, Tensor):
            raise _refusal(f, f"input '{name}'", stranger(x, "PyTorch"))
    return *(x.resolve_conj().resolve_neg() for x in inputs), *arguments[f.input_count :]


def _call_with_outs(
    f: Function, arguments: tuple[Any, ...], outs: tuple[Any, ...], axes: int, tracks: bool
) -> Any:
    given = {i: x for i, x in enumerate(outs) if type(x) is not int}
    for i, x in given.items():
        if not isinstance(x, Tensor):
            problem = stranger(x, "PyTorch")
        elif x.is_conj() or x.is_neg():
            problem = "it is a conjugated or negated view"
        elif x.requires_grad and is_grad_enabled():
            problem = "it requires grad, and no gradient reaches what an output held"
        else:
            continue
        raise _refusal(f, f"output '{f.op.outs[i]}'", problem)
    if not tracks:
        first = arguments[0] if f.input_count else next(iter(given.values()))
        made = _run(f, first, arguments, outs, axes)
        for x in given.values():
            torch.autograd.graph.increment_version(x)
        return made
    # Autograd knows what a copy does to a tensor's views, and to whatever has saved it.
    drafts = tuple(x.clone() if i in given else x for i, x in enumerate(outs))
    made = _Tracked.apply((f, drafts, axes), *arguments)
    if len(outs) == 1:
        return given[0].copy_(made) if given else made
    return tuple(given[i].copy_(x) if i in given else x for i, x in enumerate(made))


class _Tracked(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, how: tuple[Function, Any, int], *arguments: Any) -> Any:
        f, outs, axes = how
        made = _run(f, arguments[0], arguments, outs, axes)
        ctx.how = f, arguments[f.input_count :], axes
        ctx.save_for_backward(*arguments[: f.input_count])
        return made

    @staticmethod
    def backward(ctx: Any, *seeds: Any) -> tuple[Any, ...]:
        f, scalars, axes = ctx.how
        wanted = [i for i in range(f.input_count) if ctx.needs_input_grad[1 + i]]
        floats: Sequence[Any] = [x for x in seeds if x.is_floating_point() or x.is_complex()]
        found = f.gradients(wanted, (*ctx.saved_tensors, *scalars), floats, axes)
        return None, *found, *[None] * len(scalars)
