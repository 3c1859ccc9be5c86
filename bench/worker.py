"""What runs in the processes that use the device."""

import contextlib
import functools
import importlib
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from opkiln import Call, Context, Tensor

from . import peers, reference, timing
from .peers import Row, Tensors
from .tensors import open_context, wrap

ROW_SECONDS = 180  # then SIGALRM ends the process

# No TF32. The setting is in the key of torch.compile's cache, so every process makes it.
torch.set_float32_matmul_precision("highest")


def import_peers(names: list[str]) -> None:
    """Takes seconds, so it is done while other processes compile."""
    for name in names:
        if name in ("compile", "cupy", "jax"):
            importlib.import_module("torch._inductor.compile_fx" if name == "compile" else name)


_open = functools.cache(open_context)


def home(device: str) -> str:
    """Where PyTorch holds a row's tensors."""
    return "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"


@functools.cache
def copy_rate(build: Path, device: str, scale: int) -> float:
    """In bytes per microsecond."""
    context, size = _open(build, device), 2**30 // scale
    if device == "opencl":  # where PyTorch cannot copy
        [ours] = context.call("copy", [None], [wrap(context, torch.ones(size, dtype=torch.uint8))])
        call = context.bind("copy", [None], [ours])
        return 2 * size / timing.in_batches(call.run, lambda _: context.sync(), 2)
    source = torch.empty(size, dtype=torch.uint8, device=device).random_()
    copy = torch.empty_like(source)
    return 2 * size / timing.each(lambda: copy.copy_(source), source.is_cuda)


def describe(build: Path, device: str, scale: int) -> str:
    rate = copy_rate(build, device, scale)
    return f"{_open(build, device).name}, 1/{scale} size, copy {rate / 1e3:.1f} GB/s"


def release_memory(device: str) -> None:
    """After a row. It raises if the device is lost."""
    if home(device) == "cuda":
        torch.cuda.synchronize()
        free, total = torch.cuda.mem_get_info()
        if free < total / 2:  # the other libraries cannot take what PyTorch has cached
            torch.cuda.empty_cache()


@contextlib.contextmanager
def noting(errors: dict[str, str], who: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        errors[who] = f"{type(error).__name__}: {error}"


def _view(x: Tensor, operand: Row) -> Tensor:
    x = x.permute(*operand["permute"]) if operand["permute"] else x
    return x.flip(-1) if operand["reverse"] else x


def _bind(context: Context, row: Row, inputs: Tensors, outputs: Tensors) -> Call:
    ins = [_view(wrap(context, x), how) for x, how in zip(inputs, row["inputs"], strict=True)]
    outs = [wrap(context, x) for x in outputs]
    if row["op"] == "concat":
        return context.bind_concat(outs[0], ins, axis=-1)
    axes = [] if row["axis"] is None else [row["axis"]]
    return context.bind(row["op"], outs, ins, [*map(float, row["scalars"])], axes)


def _time(row: Row, run: peers.Run, who: str, on_gpu: bool) -> float:
    def wait(result: Any) -> None:
        if who == "jax":
            result[0].block_until_ready()
        elif on_gpu:
            torch.cuda.synchronize()

    if row["table"] == "small":
        return timing.in_batches(run, wait, 1000)
    return timing.in_batches(run, wait, 10) if who == "jax" else timing.each(run, on_gpu)


def _to_torch(result: Any) -> torch.Tensor:
    if isinstance(result, torch.Tensor):
        return result
    if hasattr(result, "block_until_ready"):
        # A copy, since JAX does not write over a buffer that it has lent.
        result = result.copy().block_until_ready()
    return torch.from_dlpack(result) if result.shape else torch.tensor(result.item())


def measure(build: Path, device: str, scale: int, row: Row, names: list[str]) -> Row:
    """Times by name and errors by name. It raises if the device is lost."""
    signal.alarm(ROW_SECONDS)
    context, rate = _open(build, device), copy_rate(build, device, scale)
    inputs = peers.make_inputs(row, device)
    outputs, expected = reference.make_outputs(row, inputs), reference.of_row(row, inputs)
    on_gpu, times = inputs[0].is_cuda, {}
    errors: dict[str, str] = {}
    if "opkiln" in names:
        with noting(errors, "opkiln"):
            call = _bind(context, row, inputs, outputs)
            times["opkiln"] = _time(row, call.run, "opkiln", on_gpu)
            expected.check(outputs)
    for who in (name for name in names if name in peers.PEERS):
        with noting(errors, who):
            run = peers.PEERS[who](row, inputs, outputs)
            expected.check_peer([_to_torch(x).to(device) for x in peers.as_tuple(run())])
            times[who] = _time(row, run, who, on_gpu)
    release_memory(device)
    signal.alarm(0)
    floor = sum(x.nbytes for x in (*inputs, *outputs)) / rate
    return {"floor_us": floor, "us": times, "errors": errors}


def precompile(device: str, row: Row, names: list[str]) -> None:
    """Fills the peers' disk caches. Errors show when the row is measured."""
    signal.alarm(ROW_SECONDS)
    inputs = peers.make_inputs(row, device)
    for who in names:
        with contextlib.suppress(Exception):
            outputs = reference.make_outputs(row, inputs) if who == "cupy" else []
            peers.PEERS[who](row, inputs, outputs)()
    del inputs
    torch.cuda.empty_cache()
    signal.alarm(0)
