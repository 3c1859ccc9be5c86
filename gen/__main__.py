"""The generator's command line."""

import argparse
import difflib
import re
import sys
from functools import partial
from pathlib import Path

from gen import folder, reference, version
from gen.dtypes import BY_NAME
from gen.errors import SpecErrors
from gen.files import app_files, explanations, library_files
from gen.front import load
from gen.loops.source import Mistake
from gen.render import ROOT

# PREFIX.h would hide a system header of its name from the whole app.
_SYSTEM_HEADERS = re.compile(
    "assert|complex|ctype|endian|errno|features|fenv|float|inttypes|limits|locale|math|memory"
    "|pthread|sched|setjmp|signal|std(align|arg|atomic|bool|def|int|io|lib)|strings?|tgmath"
    "|threads|time|unistd|wchar"
)


def _arguments(installed: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="opkiln-gen" if installed else "python3 -m gen",
        description="Turns an app's specs into PREFIX.h, with a C function for each op, and "
        "PREFIX.c, to compile with the app."
        + ("" if installed else " With no files, renews generated/ and docs/ops.md from specs/."),
        epilog="Only files that the generator wrote are replaced, and none if it fails. The exit "
        "status is 1 for a bad spec or output, and 2 for a bad command line.",
    )
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE.ops")
    parser.add_argument("--prefix", help="what the C names of the ops start with, such as 'my'")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="where to write")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if out of date")
    parser.add_argument(
        "--explain",
        action="store_true",
        help="write nothing; print each op's steps and scratch memory",
    )
    parser.add_argument("--version", action="version", version=f"opkiln-gen {version.TEXT}")
    args, unknown = parser.parse_known_intermixed_args()
    if unknown:
        flags = re.findall(r"--[a-z]+", parser.format_help())
        near = difflib.get_close_matches(unknown[0].split("=")[0], flags, 1)
        hint = f"; did you mean {near[0]}?" if near else ""
        parser.error(f"unknown option {unknown[0]!r}{hint}")
    if installed and not args.files:
        parser.error("give a spec file and a prefix, as in: opkiln-gen my.ops --prefix my")
    if args.explain and args.files:
        args.prefix = args.prefix or "my"
    if bool(args.files) != (args.prefix is not None):
        parser.error("spec files and --prefix go together")
    if args.files:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", args.prefix):
            parser.error(f"the prefix {args.prefix!r} must be a C name, such as 'my'")
        if args.prefix.split("_")[0].lower() in ("okl", "opkiln", "dtype", *BY_NAME):
            parser.error(f"the prefix {args.prefix!r} is opkiln's own; choose another")
        if _SYSTEM_HEADERS.fullmatch(args.prefix):
            parser.error(f"{args.prefix}.h would hide the system's header; choose another prefix")
    return args


def _run(args: argparse.Namespace) -> int:
    catalogue = sorted((ROOT / "specs").glob("*.ops"))
    orphans: list[Path] = []
    warn = partial(print, file=sys.stderr)
    if args.explain:
        ops = load(args.files or catalogue, catalogue if args.files else (), warn)
        print(explanations(ops, args.prefix or "okl"))
        return 0
    if args.files:
        output = args.output or Path()
        ops = load(args.files, catalogue, warn)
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


def main(installed: bool = False) -> int:
    try:
        return _run(_arguments(installed))
    except (SpecErrors, Mistake) as errors:
        print(errors, file=sys.stderr)
    except (folder.Refused, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


if __name__ == "__main__":
    sys.exit(main())
