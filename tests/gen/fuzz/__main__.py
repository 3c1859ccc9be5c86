"""A long run: `make fuzz ARGS="--seeds 100 --devices cpu,opencl,nvrtc"`."""

import argparse
import random
import sys
import time
from collections import Counter
from pathlib import Path

from . import batch
from .device import Device
from .writer import random_spec


def main():
    parser = argparse.ArgumentParser(prog="fuzz", description="Checks ops against the model.")
    parser.add_argument("file", nargs="?", type=Path, help="a spec, in place of random ones")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--seeds", type=int, default=1, help="each gives one spec")
    parser.add_argument("--ops", type=int, default=30, help="in each spec")
    parser.add_argument(
        "--calls", type=int, default=2, help="of each op; five times as many on cpu"
    )
    parser.add_argument("--devices", default="cpu", help="nvrtc compiles for cuda with no GPU")
    parser.add_argument("--every-isa", action="store_true", help="slower to build")
    parser.add_argument("--seconds", type=float, default=1e9, help="start no seed after this")
    args = parser.parse_args()
    devices = [Device(batch.BUILD, name) for name in args.devices.split(",")]
    tallies, failed, end = {d.name: Counter() for d in devices}, 0, time.monotonic() + args.seconds
    for seed in range(args.first, args.first + args.seeds):
        if time.monotonic() > end:
            break
        text = args.file and args.file.read_text("utf-8")
        text = text or random_spec(random.Random(seed), args.ops, batch.catalogue())
        try:
            built, reports = batch.build(text, args.every_isa), []
        except AssertionError as error:
            built, reports = None, [str(error)]
        for device in devices if built else ():
            calls = args.calls * (5 if device.name == "cpu" else 1)
            found, tally = batch.check(text, built, device, calls, seed)
            reports += found
            tallies[device.name] += tally
        for report in reports:
            print(f"seed {seed}:\n{report}\n", flush=True)
        failed += len(reports)
    for name, tally in tallies.items():
        print(f"{name}: {', '.join(f'{count} {what}' for what, count in tally.items())}")
    print(f"{failed} failed")
    return bool(failed)


sys.exit(main())
