"""Turns a row and its inputs into a function that runs the row once in a peer."""

import functools
import importlib
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import expressions
from .tensors import DTYPES

Row = dict[str, Any]  # a line of `bench --list`
Tensors = Sequence[torch.Tensor]
Run = Callable[[], Any]
NUMPY_NAMES = {"f16": "float16", "f32": "float32"}


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def make_inputs(row: Row, device: str) -> list[torch.Tensor]:
    torch.manual_seed(1)

    def draw(dtype: str, shape: list[int], low: float, high: float, **_: Any) -> torch.Tensor:
        x = torch.empty(shape, dtype=DTYPES[dtype], device=device)
        return x.uniform_(low, high) if x.is_floating_point() else x.random_(low, high)

    return [draw(**operand) for operand in row["inputs"]]


def _view(x: Any, operand: Row) -> Any:
    is_torch = isinstance(x, torch.Tensor)
    if operand["permute"]:
        x = x.permute(operand["permute"]) if is_torch else x.transpose(operand["permute"])
    if operand["reverse"]:
        x = x.flip(-1) if is_torch else x[..., ::-1]
    return x


def expression(row: Row, table: expressions.Expressions, out_dtype: Any) -> Callable[..., Any]:
    """The row as a function of its row-major inputs, so that a compiler sees the views too."""
    function, operands = table[row["op"]], row["inputs"]
    rest = [*row["scalars"], *([] if row["axis"] is None else [row["axis"]])]
    rest += [out_dtype] if row["out"] else []

    def apply(*inputs: Any, **output: Any) -> Any:
        views = [_view(x, operand) for x, operand in zip(inputs, operands, strict=True)]
        return function(*views, *rest, **output)

    return apply


def eager(row: Row, inputs: Tensors, outputs: Tensors) -> Run:
    if row["op"] in expressions.EAGER_IN_PLACE:
        run: Run = expression(row, expressions.EAGER_IN_PLACE, None)(*(x.clone() for x in inputs))
        return run
    function = expression(row, expressions.EAGER, DTYPES.get(row["out"]))
    return lambda: function(*inputs)


def compiled(row: Row, inputs: Tensors, outputs: Tensors) -> Run:
    torch.compiler.reset()
    function = expression(row, expressions.TORCH, DTYPES.get(row["out"]))
    function = torch.compile(function, dynamic=False, fullgraph=True)
    return lambda: function(*inputs)


def jitted(row: Row, inputs: Tensors, outputs: Tensors) -> Run:
    """Each call is given the last one's result as a buffer to write over."""
    import jax

    function = expression(row, expressions.for_jax(jax), NUMPY_NAMES.get(row["out"]))
    step = jax.jit(lambda _, *xs: as_tuple(function(*xs)), donate_argnums=0, keep_unused=True)
    if inputs[0].is_cuda:
        torch.cuda.synchronize()
    arrays = [jax.numpy.from_dlpack(x) for x in inputs]
    result = tuple(jax.numpy.from_dlpack(x).copy() for x in outputs)

    def run() -> Any:
        nonlocal result
        result = step(result, *arrays)
        return result

    return run


@functools.cache
def _array_library(name: str) -> tuple[types.ModuleType, expressions.Expressions]:
    xp = importlib.import_module(name)
    return xp, (expressions.for_cupy if name == "cupy" else expressions.for_numpy)(xp)


def with_arrays(name: str, row: Row, inputs: Tensors, outputs: Tensors) -> Run:
    xp, table = _array_library(name)
    function = expression(row, table, None)
    arrays = [xp.from_dlpack(x) for x in inputs]
    out = xp.empty(tuple(outputs[0].shape), str(outputs[0].dtype).removeprefix("torch."))

    def run() -> Any:
        result = function(*arrays, o=out)
        return out if result is None else result

    return run


PEERS: dict[str, Callable[[Row, Tensors, Tensors], Run]] = {
    "torch": eager,
    "compile": compiled,
    "cupy": functools.partial(with_arrays, "cupy"),
    "jax": jitted,
    "numpy": functools.partial(with_arrays, "numpy"),
}
