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

from . import attention, call_worker, gradients, indices, llama, products, report, scans
from .indices import report as indices_report
from .report import Row

MODULES = {"torch": "torch", "compile": "torch", "cupy": "cupy", "jax": "jax", "numpy": "numpy"}
MODULES |= {"llama.cpp": "llama_cpp"}
# The tables that only this part has. Their rows have peers and targets of their own.
OWN = {table.TABLE: table.rows for table in (indices, products, scans, attention, gradients, llama)}
# Such a row names the library that does the work, and --peer the one that it is reached through.
THROUGH = {
    "cuBLAS": "torch",
    "fast_accum": "torch",
    "int4": "torch",
    "cuDNN": "torch",
    "cuSPARSE": "torch",
    "repeatable": "torch",
    "Flex": "compile",
    "CuPy": "cupy",
    "NumPy": "numpy",
    "SciPy": "numpy",
}
TABLES = ["element", "layout", "axes", "matmul", "small", "first"]
MAX_RESTARTS = 4
FIRST_CALLS = 3


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    add = parser.add_argument
    add(
        "tables",
        nargs="*",
        default=TABLES,
        metavar="TABLE",
        help="build/bench's, indices, products, scans, attention, gradients, llama",
    )
    add("--device", default="cuda", choices=["cuda", "opencl", "cpu"])
    add("--row", action="append", default=[], help="only rows with this in their name; repeatable")
    add("--peer", action="append", choices=list(MODULES), help="only this peer; repeatable")
    add("--alone", action="store_true", help="no peers; so it always is on opencl")
    add("--scale", type=int, help="1/SCALE of the elements; by default 16 on cpu, else 1")
    add("--build", type=Path, default=Path("build"), help="holds bench and libbench_ops.so")
    add("--json", type=Path, help="write every result there, one a line")
    args = parser.parse_args()
    args.scale = args.scale or (16 if args.device == "cpu" else 1)
    args.alone |= args.device == "opencl"
    args.c_tables = [table for table in args.tables if table not in OWN]
    if args.device == "opencl" and args.c_tables:
        parser.error(f"on opencl this part has only {', '.join(OWN)}; build/bench has the others")
    programs = ["bench"] * bool(args.c_tables) + ["llama"] * (llama.TABLE in args.tables)
    for name in ("libbench_ops.so", *programs):
        if not (args.build / name).exists():
            parser.error(
                f"{args.build / name} is missing: run `make bench examples`, or give --build"
            )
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
    names -= set(MODULES) if args.alone else {"cupy" if args.device == "cpu" else "numpy"}
    if row is not None and row["table"] in OWN:
        return ["opkiln", *(who for who in row["peers"] if THROUGH.get(who, who) in names)]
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
    return ["opkiln", *(name for name in MODULES if name in names - {"llama.cpp"})]


def pool(size: int) -> concurrent.futures.ProcessPoolExecutor:
    return concurrent.futures.ProcessPoolExecutor(size, multiprocessing.get_context("spawn"))


def precompile(args: argparse.Namespace, rows: list[Row], cache: Path) -> None:
    compiled = "compile", "Flex", "cupy"
    jobs = [(row, [n for n in contenders(args, row) if n in compiled]) for row in rows]
    jobs = [job for job in jobs if job[1] and job[0]["table"] not in ("small", "first")]
    # A row of this part's own takes long enough to compile to be worth a process of its own.
    shares = sum(2 if row["table"] in OWN else 1 for row, _ in jobs)
    size = min(shares // 2, (os.cpu_count() or 1) - 2, 14)
    if size < 2:
        return
    print(f"compiling the peers' kernels in {size} processes", file=sys.stderr)
    with pool(size) as workers:
        for row, names in jobs:
            if row["table"] == llama.TABLE:
                workers.submit(call_worker, "llama.worker.precompile", args.build, row)
            elif row["table"] in OWN:
                workers.submit(
                    call_worker, "indices.worker.precompile", args.device, args.scale, row, names[0]
                )
            else:
                workers.submit(call_worker, "worker.precompile", args.device, row, names)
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


def worker_of(row: Row) -> str:
    """The module that measures a row of this part's own."""
    return str(row.get("worker", "indices.worker"))


class Measurer:
    """Measures rows in another process, and replaces it after a crash, a hang or a lost device."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.restarts, self.process = args, 0, pool(1)

    def submit(self, function: str, *arguments: Any) -> concurrent.futures.Future[Any]:
        args = self.args
        return self.process.submit(
            call_worker, function, args.build, args.device, args.scale, *arguments
        )

    def restart(self) -> None:
        self.process.shutdown()
        self.restarts, self.process = self.restarts + 1, pool(1)

    def measure(self, row: Row) -> None:
        row |= {"floor_us": 0, "us": {}, "errors": {}}
        names = contenders(self.args, row)
        try:
            if row["table"] in OWN:
                row |= self.submit(f"{worker_of(row)}.measure", row, names).result()
            elif row["table"] != "first":
                timed_here = names[1:] if row["table"] == "small" else names
                row |= self.submit("worker.measure", row, timed_here).result()
        except Exception as error:
            row["errors"]["opkiln"] = f"the row stopped: {type(error).__name__}: {error}"
            self.restart()
        if row["table"] in ("small", "first"):
            add_latency(self.args, row)
        if row["table"] in OWN:
            row["verdict"] = indices_report.verdict(row)
        else:
            row["verdict"] = report.verdict(row, self.args.device == "cuda")


def prepare(measurer: Measurer, rows: list[Row], cache: Path) -> None:
    """Compiles what it can ahead, side by side."""
    args = measurer.args
    used = {THROUGH.get(who, who) for row in rows for who in contenders(args, row)}
    measurer.process.submit(call_worker, "worker.import_peers", sorted(used))
    ahead = [row for row in rows if row["table"] in OWN and args.device == "cuda"]
    shares = {name: [r for r in ahead if worker_of(r) == name] for name in map(worker_of, ahead)}
    warming = [measurer.submit(f"{name}.warm_up", its) for name, its in shares.items() if its[2:]]
    precompile(args, rows, cache)
    if any(each.exception() for each in warming):  # the row at fault shows when it is measured
        measurer.restart()


def run(args: argparse.Namespace, rows: list[Row], cache: Path) -> list[Row]:
    measurer, names = Measurer(args), contenders(args)
    done: list[Row] = []
    prepare(measurer, rows, cache)
    try:
        print(measurer.submit("worker.describe").result())
    except (RuntimeError, OSError) as error:
        sys.exit(f"bench: {error}")
    with open(args.json or os.devnull, "w", buffering=1) as file:
        for row in rows:
            by_indices = row["table"] in OWN
            if not done or done[-1]["table"] != row["table"]:
                table = row["table"]
                print(indices_report.heading(table) if by_indices else report.heading(table, names))
            measurer.measure(row)
            done.append(row)
            print(indices_report.line(row) if by_indices else report.line(row, names), flush=True)
            print(json.dumps(row), file=file)
            for who, message in row["errors"].items():
                print(f"{row['name']}: {who}: {message[:400]}", file=sys.stderr)
            if measurer.restarts > MAX_RESTARTS:
                print("bench: too many rows stopped; giving up", file=sys.stderr)
                break
    measurer.process.shutdown()
    return done


def choose_rows(args: argparse.Namespace) -> list[Row]:
    """None if the choice is bad, which has then been said."""
    tables = [table for table in OWN if {table, "all"} & {*args.tables}]
    own = [row for table in tables for row in OWN[table](args.row, args.device)]
    if not args.c_tables:
        if not own:
            print("bench: no row of those tables has that in its name", file=sys.stderr)
        return own
    listing = c_part(args, "--list", *(f"--row={text}" for text in args.row), *args.c_tables)
    if listing.returncode and not (own and args.row):  # the texts may fit only this part's rows
        return []
    return [*map(json.loads, listing.stdout.splitlines()), *own]


def main() -> int:
    args = parse()
    if not (rows := choose_rows(args)):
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
        rows = run(args, rows, Path(cache))
    means = [
        line
        for own in (indices, scans, attention, gradients)
        for line in indices_report.summary(own.TABLE, rows)
    ]
    print("", *means, *report.summary(rows, contenders(args)), sep="\n")
    return any(row["verdict"] == "FAILED" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
