"""Measures the rows of the tables like `indices`, in the processes that use the device."""

import contextlib
import functools
import importlib
import signal
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_void_p
from pathlib import Path
from typing import Any

import torch

from opkiln import Call, Context, Status, Tensor
from opkiln.abi import CONTEXT

from .. import attention, products, timing
from ..peers import Row, Run, Tensors, as_tuple
from ..reference import Reference
from ..tensors import NAMES, open_context, wrap
from ..worker import ROW_SECONDS, copy_rate, home, noting, release_memory
from .case import Binder, Case, InTurn, Maker

torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


def _make(device: str, scale: int, row: Row) -> tuple[Maker, Case]:
    half = torch.float32 if device == "cpu" else torch.bfloat16
    make = Maker(home(device), scale / row.get("whole_at", 1), half)
    cases = importlib.import_module(f"bench.{row['table']}.cases")
    function, *words = row["case"].split()
    return make, getattr(cases, function)(make, *words)


def _memory(x: torch.Tensor) -> torch.Tensor:
    """Of a tensor with no gaps, in whatever order."""
    return x.as_strided([x.numel()], [1])


class _Runner:
    """A new context that borrows a row's tensors, so that all that it allocates is scratch."""

    def __init__(self, build: Path, device: str) -> None:
        self.device, self.context = device, self.open(build, device)

    def open(self, build: Path, device: str) -> Context:
        return open_context(build, device)

    def close(self) -> None:
        self.context.close()

    def borrow(self, memory: torch.Tensor) -> Tensor:
        return wrap(self.context, memory)

    def fetch(self, outputs: Tensors) -> None:
        """Makes PyTorch's tensors show what was written."""

    def bind(self, op: str | Binder, outputs: Tensors, inputs: Tensors, *rest: Any) -> Call:
        outs, ins = (
            [self.borrow(_memory(x)).strided(x.shape, x.stride(), 0) for x in tensors]
            for tensors in (outputs, inputs)
        )
        if callable(op):
            return op(self.context, outs, ins)
        return self.context.bind(op, outs, ins, *rest)

    def time(self, run: Run, small: bool) -> float:
        if small or self.device == "opencl":
            return timing.in_batches(run, lambda _: self.context.sync(), 200 if small else 2)
        return timing.each(run, self.device == "cuda")

    def time_in_turn(self, runs: Sequence[Run]) -> float:
        if self.device == "cuda":
            return timing.in_a_graph(runs)
        return self.time(lambda: [run() for run in runs], False) / len(runs)

    def time_small_op(self) -> float:
        x, out = torch.ones(2, 1024, device=home(self.device))
        return self.time(self.bind("add", [out], [x, x]).run, True)


class _OpenclRunner(_Runner):
    """PyTorch's memory is out of its reach, so a second context on its queue holds copies."""

    def open(self, build: Path, device: str) -> Context:
        self.store, self.copies = open_context(build, device), dict[int, Tensor]()
        library = self.store.library
        queue = library.function("okl_native", c_void_p, CONTEXT)(self.store.raw)
        opener = library.function("okl_open_opencl", Status, POINTER(CONTEXT), c_void_p)
        return Context(library, opener, queue)

    def close(self) -> None:
        super().close()
        self.store.close()

    def borrow(self, memory: torch.Tensor) -> Tensor:
        key = memory.data_ptr()
        if key not in self.copies:
            [self.copies[key]] = self.store.call("copy", [None], [wrap(self.store, memory.cpu())])
        raw = self.copies[key].raw
        return self.context.wrap(raw.data, raw.bytes, NAMES[memory.dtype], memory.shape, memory)

    def fetch(self, outputs: Tensors) -> None:
        for x in outputs:
            host = torch.empty(x.numel(), dtype=x.dtype)
            self.store.call("copy", [wrap(self.store, host)], [self.copies[x.data_ptr()]])
            _memory(x).copy_(host)


def _runner(build: Path, device: str) -> contextlib.closing[_Runner]:
    return contextlib.closing((_OpenclRunner if device == "opencl" else _Runner)(build, device))


def _first_call(runner: _Runner, case: Case) -> Call:
    call = runner.bind(case.op, case.outputs, case.inputs, case.scalars, case.axes)
    call.run()
    return call


def _time_in_turn(runner: _Runner, make: Maker, case: Case) -> float:
    """Each copy of the rotated inputs has its own outputs, which must equal the first call's."""
    written, calls = [], []
    for copies in make.copies([case.inputs[at] for at in case.rotated]):
        swapped = dict(zip(case.rotated, copies, strict=True))
        inputs = [swapped.get(at, x) for at, x in enumerate(case.inputs)]
        written.append([make.output(*x.shape, dtype=x.dtype) for x in case.outputs])
        calls.append(runner.bind(case.op, written[-1], inputs, case.scalars, case.axes))
    us = runner.time_in_turn([call.run for call in calls])
    for outputs in written:
        runner.fetch(outputs)
        if not all(map(torch.equal, outputs, case.outputs)):
            raise ArithmeticError("a copy of the weights gave other bits")
    return us


def _measure_own(runner: _Runner, make: Maker, case: Case, who: str, found: Row) -> Reference:
    """Checks and times an op of opkiln's, and gives the reference."""
    expected = case.reference()
    with noting(found["errors"], "opkiln"):
        call, stat = _first_call(runner, case), runner.context.stat
        if who == "opkiln":
            found |= {"scratch": stat("peak_bytes"), "launches": stat("launches")}
        runner.fetch(case.outputs)
        with noting(found["errors"], "opkiln"):
            expected.check(case.compared(*case.outputs))
            if any(x.isnan().any() for x in case.outputs):
                raise ArithmeticError("an element outside the sample is unwritten, or NaN")
        first = [x.clone() for x in case.outputs if case.same_bits]
        found["us"][who] = (
            _time_in_turn(runner, make, case) if case.rotated else runner.time(call.run, case.small)
        )
        if first and "opkiln" not in found["errors"]:
            runner.fetch(case.outputs)
            if not all(map(torch.equal, first, case.outputs)):
                raise ArithmeticError("a later call gave other bits")
    return expected


def _measure(build: Path, device: str, scale: int, row: Row, names: list[str]) -> Row:
    make, case = _make(device, scale, row)
    moved = case.moved or sum(x.nbytes for x in (*case.inputs, *case.outputs))
    found: Row = {"floor_us": moved / copy_rate(build, device, scale), "us": {}, "errors": {}}
    with _runner(build, device) as runner:
        expected = _measure_own(runner, make, case, "opkiln", found)
        if case.small:
            found["floor_us"] = runner.time_small_op()
        for who, rival in case.rivals.items():
            with _runner(build, device) as other:
                _measure_own(other, make, rival, who, found)
        for who in names[1:]:
            with noting(found["errors"], who):
                peer = case.peers[who]
                results = [torch.as_tensor(x, device=make.device) for x in as_tuple(peer())]
                expected.check_peer([x.contiguous() for x in case.compared(*results)])
                found["us"][who] = (
                    runner.time_in_turn(peer.runs())
                    if isinstance(peer, InTurn)
                    else runner.time(peer, case.small)
                )
    return found


_side_stream = functools.cache(torch.cuda.Stream)


def measure(build: Path, device: str, scale: int, row: Row, names: list[str]) -> Row:
    """As `measure` of bench.worker, with opkiln's scratch memory and launches."""
    signal.alarm(row.get("seconds", ROW_SECONDS))
    # The default stream cannot be captured.
    captures = device == "cuda" and row["table"] in (products.TABLE, attention.TABLE)
    with torch.cuda.stream(_side_stream()) if captures else contextlib.nullcontext():
        found = _measure(build, device, scale, row, names)
    release_memory(device)
    signal.alarm(0)
    return found


def precompile(device: str, scale: int, row: Row, peer: str) -> None:
    """Fills torch.compile's disk cache. Errors show when the row is measured."""
    signal.alarm(ROW_SECONDS)
    with contextlib.suppress(Exception):
        _make(device, scale, row)[1].peers[peer]()
    torch.cuda.empty_cache()
    signal.alarm(0)


def _call_once(build: Path, device: str, scale: int, row: Row) -> None:
    with contextlib.suppress(Exception), _runner(build, device) as runner:
        _, case = _make(device, scale, row)
        for each in case, *case.rivals.values():
            _first_call(runner, each)


def warm_up(build: Path, device: str, scale: int, rows: list[Row]) -> None:
    """Fills opkiln's disk cache, with the rows side by side. It raises if the device is lost."""
    signal.alarm(max(row.get("seconds", ROW_SECONDS) for row in rows))
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(functools.partial(_call_once, build, device, scale), rows))
    release_memory(device)
    signal.alarm(0)
