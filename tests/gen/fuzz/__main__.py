"""A long run: `make fuzz ARGS="--seeds 100 --devices cpu,opencl,nvrtc"`."""

import argparse
import random
import re
import sys
import time
from collections import Counter
from pathlib import Path

from opkiln import Library

from . import batch, writer
from .device import Device
from .named import writer as named_writer
from .named.themes import THEMES

# Stated limits of the generator, which the model does not know.
_REFUSED = re.compile(r"error: '(\w+)': (?:its scan over '\w+' can neither|one of its steps needs)")


def _arguments():
    parser = argparse.ArgumentParser(prog="fuzz", description="Checks ops against the model.")
    add = parser.add_argument
    add("file", nargs="?", type=Path, help="a spec, in place of random ones")
    add("--named", action="store_true", help="ops with named indices, and stencils")
    add(
        "--theme", action="append", choices=THEMES, help="--named, with this in the ops; repeatable"
    )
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
    args.named |= bool(args.theme)
    return args


def _text(args, seed):
    if path := args.load / f"{seed}.ops" if args.load else args.file:
        return path.read_text("utf-8")
    if args.named:
        return named_writer.random_spec(random.Random(seed), args.ops, args.theme or ())
    return writer.random_spec(random.Random(seed), args.ops, batch.catalogue())


def _built(args, seed, text):
    """The text, less the ops that pass those limits and those that call them, and its library."""
    if args.load:
        return text, Library(args.load.resolve() / f"{seed}.so")
    if args.save:
        args.save.mkdir(parents=True, exist_ok=True)
        (args.save / f"{seed}.ops").write_text(text, "utf-8")
    try:
        return text, batch.build(text, args.every_isa, keep=args.save and args.save / f"{seed}.so")
    except AssertionError as error:
        if args.file or not (names := _REFUSED.findall(str(error))):
            raise
    print(f"seed {seed}: left out {', '.join(names)}, which the generator refuses")
    statements, kept = re.split(r"^(?=op )", text, flags=re.MULTILINE), ""
    for statement in statements:
        if any(f"{name}(" in statement for name in names):
            names += re.findall(r"^op (\w+)", statement)
        else:
            kept += statement
    return _built(args, seed, kept)


def main():
    args = _arguments()
    devices = [Device(batch.BUILD, name) for name in args.devices.split(",") if name]
    tallies, failed, end = {d.name: Counter() for d in devices}, 0, time.monotonic() + args.seconds
    for seed in range(args.first, args.first + args.seeds):
        if time.monotonic() > end:
            break
        text = _text(args, seed)
        try:
            (text, built), reports = _built(args, seed, text), []
        except AssertionError as error:
            built, reports = None, [str(error)]
        names = args.only or (named_writer.random_ops(text) if args.named else None)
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
    print(f"{failed} failed")
    return bool(failed)


sys.exit(main())
