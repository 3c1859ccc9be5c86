"""python -m accuracy: prints each op's worst error, and fails if one is past its bound."""

import argparse
import importlib
import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import asdict
from pathlib import Path

from library_support import COMPLEXES, FLOATS, catalogue, opened

from opkiln import OpkilnError

from . import report
from .calls import forms
from .measure import PYTORCH, Result, measure

BACK_ENDS = ["cpu", "cuda", "opencl"]


def _arguments() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(prog="python -m accuracy", description=__doc__)
    add = parser.add_argument
    add("ops", nargs="*", help="by default, every op that rounds a float")
    add("--devices", type=names, help="such as cpu,cuda:1; by default, each back end present")
    add("--dtypes", type=names, default=FLOATS + COMPLEXES, help="such as f16,f32")
    add("--inputs", type=int, default=2**20, help="for each op in f32 and f64; at least 1024")
    add("--jobs", type=int, default=os.cpu_count(), help="processes")
    add("--pytorch", action="store_true", help="measure PyTorch on the same inputs")
    add("--save", type=Path, metavar="FILE", help="add the results to this file as they come")
    add("--document", type=Path, metavar="FILE", help="only write its results to docs/accuracy.md")
    arguments = parser.parse_args()
    for op in arguments.ops:
        if op not in catalogue() or not forms(op):
            parser.error(f"{op} is not an op that rounds a float")
    for dtype in set(arguments.dtypes) - {*FLOATS, *COMPLEXES}:
        parser.error(f"{dtype} is not one of {', '.join(FLOATS + COMPLEXES)}")
    if arguments.inputs < 1024 or arguments.jobs < 1:
        parser.error("--inputs must be at least 1024, and --jobs at least 1")
    if arguments.pytorch:
        try:
            importlib.import_module(".pytorch", __package__)  # once, before the workers fork
        except ImportError as error:
            parser.error(f"--pytorch: {error}")
    return arguments


def _why_absent(device: str) -> str | None:
    try:
        opened(device)
    except OpkilnError as error:
        return str(error)
    return None


def _measured(arguments: argparse.Namespace) -> Iterator[list[Result]]:
    """Only the workers open devices, since a forked child cannot use its parent's."""
    wanted = arguments.devices or BACK_ENDS
    with ProcessPoolExecutor(arguments.jobs) as pool:
        devices = []
        for device, reason in zip(wanted, pool.map(_why_absent, wanted), strict=True):
            if reason is None:
                devices.append(device)
            elif arguments.devices:
                sys.exit(reason)
            else:
                print(f"{device}: skipped ({reason})")
        devices += [PYTORCH] * arguments.pytorch
        print(f"{'worst error in ULP':27}" + "".join(f"{device:>10}" for device in devices))
        jobs = [
            pool.submit(measure, op, dtype, devices, arguments.inputs)
            for op in arguments.ops or catalogue()
            for dtype in forms(op)
            if dtype in arguments.dtypes
        ]
        try:
            for job in as_completed(jobs):
                if results := job.result():
                    cells = {result.device: report.figure(result) for result in results}
                    row = "".join(f"{cells.get(device, '-'):>10}" for device in devices)
                    print(f"{results[0].op:20}{results[0].dtype:7}{row}", flush=True)
                    yield results
        finally:
            pool.shutdown(cancel_futures=True)


def main() -> int:
    arguments = _arguments()
    if arguments.document:
        lines = arguments.document.read_text().splitlines()
        report.document([Result(**json.loads(line)) for line in lines])
        return 0
    ours = []
    for results in _measured(arguments):
        ours += [result for result in results if result.device != PYTORCH]
        for result in results:
            for fault in result.faults[:3]:
                print(f"FAILED {result.op} {result.dtype} on {result.device}: {fault}", flush=True)
        if arguments.save:
            with arguments.save.open("a") as file:
                file.writelines(json.dumps(asdict(result)) + "\n" for result in results)
    failed = sum(bool(result.faults) for result in ours)
    print(f"{len(ours) - failed} passed, {failed} failed")
    return int(failed > 0 or not ours)


if __name__ == "__main__":
    sys.exit(main())
