"""Runs the benchmark's rows in opkiln and in whichever peers are installed."""

import argparse
import concurrent.futures
import importlib.util
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import call_worker, report
from .report import Row

MODULES = {"torch": "torch", "compile": "torch", "cupy": "cupy", "jax": "jax", "numpy": "numpy"}
TABLES = ["element", "layout", "axes", "matmul", "small", "first"]
MAX_RESTARTS = 4
FIRST_CALLS = 3


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", default=TABLES, metavar="TABLE", help="as for build/bench")
    add("--device", default="cuda", choices=["cuda", "cpu"])
    add("--row", action="append", default=[], help="only rows with this in their name; repeatable")
    add("--peer", action="append", choices=list(MODULES), help="only this peer; repeatable")
    add("--scale", type=int, help="1/SCALE of the elements; by default 16 on cpu, else 1")
    add("--build", type=Path, default=Path("build"), help="holds bench and libbench_ops.so")
    add("--json", type=Path, help="write every result there, one a line")
    args = parser.parse_args()
    args.scale = args.scale or (16 if args.device == "cpu" else 1)
    for name in ("bench", "libbench_ops.so"):
        if not (args.build / name).exists():
            parser.error(f"{args.build / name} is missing: run `make bench`, or give --build")
    if not all(map(importlib.util.find_spec, ("torch", "numpy"))):
        parser.error("this part needs PyTorch and NumPy; build/bench runs without them")
    return args


def c_part(args: argparse.Namespace, *arguments: str) -> subprocess.CompletedProcess[str]:
    program = args.build.resolve() / "bench"
    command = [program, f"--device={args.device}", f"--scale={args.scale}", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True)


def contenders(args: argparse.Namespace, row: Row | None = None) -> list[str]:
    """opkiln and its peers, in the whole run or in one row."""
    names = {name for name in args.peer or MODULES if importlib.util.find_spec(MODULES[name])}
    names -= {"cupy" if args.device == "cpu" else "numpy"}
    if row is not None:
        names &= {
            "matmul": {"torch", "numpy"} | ({"compile"} if row["op"] != "matmul" else set()),
            "small": {"torch", "cupy", "numpy"},
            "first": {"cupy"},
            "permutations": {"torch"},
            "lengths": {"torch"},
            "shapes": {"torch"},
        }.get(row["table"], names)
        if row["inputs"][0]["dtype"] == "bf16":
            names -= {"cupy", "numpy"}
    return ["opkiln", *(name for name in MODULES if name in names)]


def pool(size: int) -> concurrent.futures.ProcessPoolExecutor:
    return concurrent.futures.ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))


def precompile(args: argparse.Namespace, rows: list[Row], cache: Path) -> None:
    jobs = [(row, [n for n in contenders(args, row) if n in ("compile", "cupy")]) for row in rows]
    jobs = [job for job in jobs if job[1] and job[0]["table"] not in ("small", "first")]
    size = min(len(jobs) // 2, (os.cpu_count() or 1) - 2, 14)
    if size < 2:
        return
    print(f"compiling the peers' kernels in {size} processes", file=sys.stderr)
    with pool(size) as workers:
        for job in jobs:
            workers.submit(call_worker, "precompile", args.device, *job)
    # These were chosen by timing on a crowded device, so torch.compile is to choose again.
    for choice in cache.rglob("*.best_config"):
        choice.unlink()


def cupy_first_call(row: Row) -> float:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"CUPY_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        command = [sys.executable, "-m", "bench.first_call", json.dumps(row)]
        return float(subprocess.check_output(command, env=environment, timeout=60))


def add_latency(args: argparse.Namespace, row: Row) -> None:
    """opkiln's host time comes from the C part, since ctypes would hide it."""
    with tempfile.NamedTemporaryFile("r") as file:
        c_part(args, f"--json={file.name}", f"--row={row['name']}", row["table"])
        result = json.loads(file.read() or '{"outcome": "FAILED", "note": "build/bench stopped"}')
    if result["outcome"] == "ok":
        row["us"]["opkiln"] = result["us"]
        row |= {key: result[key] for key in ("floor_us", "warm_us", "note")}
    else:
        row["errors"]["opkiln"] = f"{result['outcome']} {result['note']}"
    if row["table"] == "first" and "cupy" in contenders(args, row):
        try:
            row["us"]["cupy"] = statistics.median(cupy_first_call(row) for _ in range(FIRST_CALLS))
        except subprocess.SubprocessError as error:
            row["errors"]["cupy"] = type(error).__name__


class Measurer:
    """Measures rows in another process, and replaces it after a crash, a hang or a lost device."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.restarts, self.process = args, 0, pool(1)

    def submit(self, function: str, *arguments: Any) -> concurrent.futures.Future[Any]:
        args = self.args
        return self.process.submit(
            call_worker, function, args.build, args.device, args.scale, *arguments
        )

    def measure(self, row: Row) -> None:
        row |= {"floor_us": 0, "us": {}, "errors": {}}
        names = contenders(self.args, row)
        try:
            if row["table"] != "first":
                timed_here = names[1:] if row["table"] == "small" else names
                row |= self.submit("measure", row, timed_here).result()
        except Exception as error:
            row["errors"]["opkiln"] = f"the row stopped: {type(error).__name__}: {error}"
            self.process.shutdown()
            self.restarts, self.process = self.restarts + 1, pool(1)
        if row["table"] in ("small", "first"):
            add_latency(self.args, row)
        row["verdict"] = report.verdict(row, self.args.device == "cuda")


def run(args: argparse.Namespace, rows: list[Row], cache: Path) -> list[Row]:
    measurer, names = Measurer(args), contenders(args)
    done: list[Row] = []
    measurer.process.submit(call_worker, "import_peers", names)
    precompile(args, rows, cache)
    try:
        print(measurer.submit("describe").result())
    except (RuntimeError, OSError) as error:
        sys.exit(f"bench: {error}")
    with open(args.json or os.devnull, "w", buffering=1) as file:
        for row in rows:
            if not done or done[-1]["table"] != row["table"]:
                print(report.heading(row["table"], names))
            measurer.measure(row)
            done.append(row)
            print(report.line(row, names), flush=True)
            print(json.dumps(row), file=file)
            for who, message in row["errors"].items():
                print(f"{row['name']}: {who}: {message[:400]}", file=sys.stderr)
            if measurer.restarts > MAX_RESTARTS:
                print("bench: too many rows stopped; giving up", file=sys.stderr)
                break
    measurer.process.shutdown()
    return done


def main() -> int:
    args = parse()
    listing = c_part(args, "--list", *(f"--row={text}" for text in args.row), *args.tables)
    if listing.returncode:
        return 2
    with tempfile.TemporaryDirectory() as cache:
        os.environ |= {
            "TORCHINDUCTOR_CACHE_DIR": cache,
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "JAX_ENABLE_X64": "1",
            "JAX_PLATFORMS": args.device,
            # Threads that spin after a reference would take cores from the `cpu` back end.
            "OMP_WAIT_POLICY": "PASSIVE",
        }
        rows = run(args, [json.loads(line) for line in listing.stdout.splitlines()], Path(cache))
    print("", *report.summary(rows, contenders(args)), sep="\n")
    return any(row["verdict"] == "FAILED" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
