"""A long run: `make fuzz ARGS="--seeds 100 --devices cpu,opencl,nvrtc"`."""

import argparse
import random
import sys
import time
from collections import Counter
from pathlib import Path

from opkiln import Library

from . import batch, writer
from .device import Device
from .named import derivable
from .named import writer as named_writer
from .named.themes import THEMES


def _arguments():
    parser = argparse.ArgumentParser(prog="fuzz", description="Checks ops against the model.")
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="a spec, in place of random ones")
    add("--named", action="store_true", help="ops with named indices, and stencils")
    add(
        "--theme", action="append", choices=THEMES, help="--named, with this in the ops; repeatable"
    )
    add("--gradients", action="store_true", help="--named, against finite differences")
    add("--large", action="store_true", help="with --named, calls of millions of terms")
    add("--first", type=int, default=1, help="the first seed")
    add("--seeds", type=int, default=1, help="each gives one spec")
    add("--ops", type=int, default=30, help="in each spec")
    add("--only", nargs="+", metavar="OP", help="call no others")
    add("--calls", type=int, default=2, help="of each op; five times as many on cpu")
    add("--devices", default="cpu", help="or, for cuda with no GPU, nvrtc and plans")
    add("--every-isa", action="store_true", help="slower to build")
    add("--seconds", type=float, default=1e9, help="start no seed after this")
    add("--save", type=Path, metavar="FOLDER", help="keep each spec and its library there")
    add("--load", type=Path, metavar="FOLDER", help="run what --save kept; it needs no compiler")
    args = parser.parse_args()
    args.named |= bool(args.theme) or args.gradients
    return args


def _text(args, seed):
    if path := args.load / f"{seed}.ops" if args.load else args.file:
        return path.read_text("utf-8")
    if args.named:
        write = (derivable if args.gradients else named_writer).random_spec
        return write(random.Random(seed), args.ops, args.theme or ())
    return writer.random_spec(random.Random(seed), args.ops, batch.catalogue())


def _built(args, seed, text, refusals):
    """The text, less the ops that the generator refuses for a stated cause, and its library."""
    if args.load:
        return text, Library(args.load.resolve() / f"{seed}.so")
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
    options = {"every_isa": args.every_isa, "keep": args.save and args.save / f"{seed}.so"}
    if args.file:
        built = batch.build(text, **options)
    else:
        text, built, causes = batch.build_accepted(text, **options)
        refusals.update(causes.values())
        if causes:
            print(f"seed {seed}: left out {', '.join(causes)}, which the generator refuses")
    if args.save:
        (args.save / f"{seed}.ops").write_text(text, "utf-8")
    return text, built


def main():
    args = _arguments()
    devices = [Device(batch.BUILD, name) for name in args.devices.split(",") if name]
    tallies, failed, end = {d.name: Counter() for d in devices}, 0, time.monotonic() + args.seconds
    refusals = Counter()
    for seed in range(args.first, args.first + args.seeds):
        if time.monotonic() > end:
            break
        text = _text(args, seed)
        try:
            (text, built), reports = _built(args, seed, text, refusals), []
        except AssertionError as error:
            built, reports = None, [str(error)]
        every = derivable.gradients if args.gradients else named_writer.random_ops
        names = args.only or (list(every(text)) if args.named else None)
        for device in devices if built else ():
            calls = args.calls * (5 if device.name in ("cpu", "plans") else 1)
            found, tally = batch.check(
                text, built, device, calls, seed, names, args.named, args.large
            )
            reports += found
            tallies[device.name] += tally
        for report in reports:
            print(f"seed {seed}:\n{report}\n", flush=True)
        failed += len(reports)
    for name, tally in tallies.items():
        print(f"{name}: {', '.join(f'{count} {what}' for what, count in tally.items())}")
    for cause, count in refusals.most_common():
        print(f"{count} refused: {cause}")
    print(f"{failed} failed")
    return bool(failed)


sys.exit(main())
