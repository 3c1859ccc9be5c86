"""Writes, checks or explains what the command line asks for."""

import argparse
import sys
from functools import partial
from pathlib import Path

from gen import folder, reference
from gen.files import app_files, explanations, library_files
from gen.front import load
from gen.loops.source import Mistake
from gen.render import ROOT


def run(args: argparse.Namespace) -> int:
    """Gives the exit status. Raises SpecErrors."""
    try:
        return _run(args)
    except Mistake as error:
        print(error, file=sys.stderr)
    except folder.Refused as error:
        print(f"error: {error}", file=sys.stderr)
    return 1


def _run(args: argparse.Namespace) -> int:
    catalogue = sorted((ROOT / "specs").glob("*.ops"))
    orphans: list[Path] = []
    warn = partial(print, file=sys.stderr)
    if args.explain:
        ops = load(args.files or catalogue, catalogue if args.files else (), warn, args.only)
        print(explanations(ops, args.prefix or "okl"))
        return 0
    if args.files:
        output = args.output or Path()
        ops = load(args.files, catalogue, warn, args.only)
        files = app_files(ops, args.prefix)
    else:
        ops = load(list(map(_shortest, catalogue)), (), warn)
        output, files = args.output or ROOT, library_files(ops)
        if not args.output:
            orphans = folder.orphans(ROOT / "generated", files)
            files = {f"generated/{name}": text for name, text in files.items()}
            files["docs/ops.md"] = reference.page(ops)
    if not args.check:
        folder.write(output, files)
        folder.freshen(output, files, args.files)
        for path in orphans:
            path.unlink()
        return 0
    report = [f"stale:  {_shortest(path)}" for path in folder.stale(output, files)]
    report += [f"orphan: {_shortest(path)} (nothing produces it)" for path in orphans]
    if report:
        advice = "regenerate them" if args.files else "run 'make gen' and commit the result"
        print(*report, advice, sep="\n", file=sys.stderr)
    return 1 if report else 0


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
