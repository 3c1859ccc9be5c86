"""The time of a small call from Python, beside each array library's own.

usage: make python && python3 -m bench.python_calls [BUILD]
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import opkiln

SPEC = """
op plus(a, b) for f32 = a + b
op odds(x) for f32 = softmax(x)
op total(x) for f32 = sum(x)
"""
SHAPE, CALLS, BATCHES = (4, 64), 2000, 15

Work = Callable[[], object]
Row = tuple[str, Work, Work, Work]  # with theirs, ours, and what waits for the device


def torch_rows(ops: Any, device: str) -> Iterator[Row]:
    torch = import_module("torch")
    wait = torch.cuda.synchronize if device == "cuda" else int
    x = torch.randn(SHAPE, device=device)
    w, y, name = x.clone().requires_grad_(), x.clone(), f"PyTorch, {device}"
    yield f"{name}: add", lambda: torch.add(x, x), lambda: ops.plus(x, x), wait
    yield f"{name}: softmax", lambda: torch.softmax(x, -1), lambda: ops.odds(x), wait
    yield f"{name}: sum", lambda: torch.sum(x, -1), lambda: ops.total(x), wait
    yield (
        f"{name}: add, with out=",
        lambda: torch.add(x, x, out=y),
        lambda: ops.plus(x, x, out=y),
        wait,
    )
    yield f"{name}: add, under autograd", lambda: torch.add(w, x), lambda: ops.plus(w, x), wait


def rows(ops: Any) -> Iterator[Row]:
    x = np.ones(SHAPE, np.float32)
    yield "NumPy: add", lambda: np.add(x, x), lambda: ops.plus(x, x), int
    if find_spec("torch"):
        yield from torch_rows(ops, "cpu")
        if import_module("torch").cuda.is_available():
            yield from torch_rows(ops, "cuda")
    if find_spec("cupy"):
        cupy = import_module("cupy")
        c, wait = cupy.asarray(x), cupy.cuda.Device().synchronize
        yield "CuPy: add", lambda: cupy.add(c, c), lambda: ops.plus(c, c), wait
    if find_spec("jax"):
        jnp = import_module("jax.numpy")
        j = jnp.asarray(x)
        name, wait = f"JAX, {j.device.platform}: add", lambda: (j + j).block_until_ready()
        yield name, lambda: jnp.add(j, j), lambda: ops.plus(j, j), wait


def microseconds(work: Work, wait: Work) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        work()
    wait()
    return 1e6 * (time.perf_counter() - start) / CALLS


def main(build: str = "build") -> None:
    opkiln.__path__.append(build)
    print("| us | theirs | opkiln | ratio |\n| --- | --: | --: | --: |")
    for name, *works, wait in rows(opkiln.compile(SPEC)):
        batches = [[microseconds(work, wait) for work in works] for _ in range(1 + BATCHES)]
        theirs, ours = map(statistics.median, zip(*batches[1:], strict=True))
        print(f"| {name} | {theirs:.2f} | {ours:.2f} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
