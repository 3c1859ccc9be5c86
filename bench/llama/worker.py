"""Measures the rows of the `llama` table on a GPU."""

import contextlib
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from .. import timing
from ..report import Row
from ..tensors import open_context
from ..worker import ROW_SECONDS, copy_rate, noting, release_memory
from . import OLD
from .model import SIZES, Model, Sizes
from .program import Program

CACHE, CHECKED = 1024, 4  # tokens
TOLERANCE = 0.25  # in a log-probability, for bf16; those of random tokens spread by 1
OLD_PROMPT_US = 28400


def parse(build: Path, device: str, row: Row) -> tuple[Program, int, int]:
    size, weights, length, tokens = row["case"].split()
    return Program(build, device, size, weights), int(length), int(tokens)


def _model(build: Path, sizes: Sizes, weights: str, length: int) -> Model:
    with contextlib.closing(open_context(build, "cuda")) as context:
        return Model(context, "cuda", sizes, weights, length)


def _check(got: torch.Tensor, wanted: torch.Tensor) -> None:
    if not (error := float((got - wanted).abs().max())) <= TOLERANCE:
        raise ArithmeticError(f"a log-probability is out by {error:.2f}")


def check_scores(scores: list[float], text: list[int], wanted: torch.Tensor) -> None:
    """The program's new tokens must be as likely as it says, and the likeliest."""
    _check(wanted.new_tensor(scores), wanted[range(CHECKED), text[-CHECKED:]])
    _check(wanted.new_tensor(scores), wanted[:-1].amax(-1))


def check_logits(logits: torch.Tensor, wanted: torch.Tensor) -> None:
    best = wanted.topk(100).indices
    _check(logits.float().log_softmax(0)[best], wanted[best])


def _time_peer(model: Model, token: int, wanted: torch.Tensor) -> float:
    step, graph = model.compiled_step(token), torch.cuda.CUDAGraph()
    step()
    with torch.cuda.graph(graph):
        logits, _ = step()
    us = timing.each(graph.replay, True)
    check_logits(logits[0], wanted)
    return us


def measure(build: Path, device: str, scale: int, row: Row, names: list[str]) -> Row:
    """As `measure` of bench.worker."""
    signal.alarm(ROW_SECONDS)
    program, length, tokens = parse(build, device, row)
    found: Row = {"us": {"opkiln": program.time(length, tokens)}, "errors": {}}
    text, scores = program.text(CACHE - CHECKED if tokens > 1 else length, CHECKED)
    model = _model(build, SIZES[program.size], program.weights, len(text))
    wanted = model.reference(text, CHECKED + 1)
    with noting(found["errors"], "opkiln"):
        check_scores(scores, text, wanted)
    for who in names[1:]:
        with noting(found["errors"], who):
            found["us"][who] = _time_peer(model, text[-1], wanted[-1])
    if tokens > 1:
        found["floor_us"] = model.bytes_read / copy_rate(build, device, scale)
    else:
        found["us"][OLD] = OLD_PROMPT_US
    del model
    release_memory(device)
    signal.alarm(0)
    return found


def precompile(build: Path, row: Row) -> None:
    """Fills torch.compile's disk cache. Errors show when the row is measured."""
    signal.alarm(ROW_SECONDS)
    with contextlib.suppress(Exception):
        sizes = SIZES[row["case"].split()[0]]._replace(layers=2)
        _model(build, sizes, "bf16", CACHE).compiled_step(0)()
    torch.cuda.empty_cache()
    signal.alarm(0)


def warm_up(build: Path, device: str, scale: int, rows: list[Row]) -> None:
    """Fills opkiln's disk cache, with the rows side by side. Errors show when they are measured."""
    with ThreadPoolExecutor(len(rows)) as threads:
        for program, length, _ in (parse(build, device, row) for row in rows):
            threads.submit(program.text, length, 2)
