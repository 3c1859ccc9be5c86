"""Microseconds for one call of a function."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

REPEATS = 15
IN_A_GRAPH = 48  # calls at the least, so that the start of a replay counts for little
FEWEST, PATIENCE = 3, 3e6  # runs by the clock; after so many microseconds, those are enough


def _wall(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e6


def _by_clock(run: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < (REPEATS if sum(times) < PATIENCE else FEWEST):
        times.append(_wall(run))
    return statistics.median(times)


def _by_events(run: Callable[[], Any]) -> float:
    """The runs are queued behind a kernel that spins, for longer if it ends before they all are."""
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(REPEATS)]
    gate = torch.cuda.Event()
    for cycles in (6_000_000, 30_000_000, 150_000_000):
        torch.cuda._sleep(cycles)
        gate.record()
        run()
        for start, end in pairs:
            start.record()
            run()
            end.record()
        stayed_ahead = not gate.query()
        torch.cuda.synchronize()
        if stayed_ahead:
            break
    return statistics.median(float(start.elapsed_time(end)) for start, end in pairs) * 1e3


def each(run: Callable[[], Any], on_gpu: bool) -> float:
    """The median of 15 after a warm-up, by device events or by the clock."""
    run()
    return _by_events(run) if on_gpu else _by_clock(run)


def in_a_graph(runs: Sequence[Callable[[], Any]]) -> float:
    """For one of the runs, from replays of a graph of all in turn, on PyTorch's current stream."""
    for run in runs:
        run()
    calls, graph = [*runs] * -(-IN_A_GRAPH // len(runs)), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for run in calls:
            run()
    return each(graph.replay, True) / len(calls)


def in_batches(run: Callable[[], Any], wait: Callable[[Any], Any], count: int) -> float:
    """Without events: what more calls add to a batch of `count`, so that start and wait cancel."""

    def batch(size: int) -> None:
        for _ in range(size - 1):
            run()
        wait(run())

    batch(count)
    short, long = (
        statistics.median(_wall(partial(batch, size)) for _ in range(5))
        for size in (count, 5 * count)
    )
    # On a busy host the longer batch may even come out faster. Then it alone counts.
    return (long - short) / (4 * count) if long > short else long / (5 * count)
