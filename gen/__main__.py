"""The generator's command line."""

import argparse
import difflib
import re
import sys
from pathlib import Path

from gen import build, version
from gen.dtypes import BY_NAME
from gen.errors import SpecErrors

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
        "status is 1 for a bad spec or output, and 2 for a bad command line. With --build, it is 3 "
        "if no C compiler works, and 4 if the cache cannot serve, so that -o is needed.",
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
    parser.add_argument("--only", metavar="OP", help="leave out the files' other ops")
    parser.add_argument(
        "--build",
        action="store_true",
        help="compile a shared library with $CC, in the cache or in DIR, and print its path",
    )
    parser.add_argument("--link", type=Path, metavar="FILE", help="a libopkiln.so, for --build")
    parser.add_argument("--version", action="version", version=f"opkiln-gen {version.TEXT}")
    words = sys.argv[1:]
    end = [*words, "--"].index("--")  # argparse loses this among intermixed arguments
    args, unknown = parser.parse_known_intermixed_args(words[:end])
    args.files += map(Path, words[end + 1 :])
    if unknown:
        flags = re.findall(r"--[a-z]+", parser.format_help())
        near = difflib.get_close_matches(unknown[0].split("=")[0], flags, 1)
        hint = f"; did you mean {near[0]}?" if near else ""
        parser.error(f"unknown option {unknown[0]!r}{hint}")
    if installed and not args.files:
        parser.error("give a spec file and a prefix, as in: opkiln-gen my.ops --prefix my")
    if args.build and (args.check or args.explain):
        parser.error("--build goes with neither --check nor --explain")
    if (args.build or args.only) and not args.files:
        parser.error("--build and --only need spec files")
    if args.link and not args.build:
        parser.error("--link goes with --build")
    if (args.explain or args.build) and args.files:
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


def _generate(args: argparse.Namespace) -> int:
    from gen.run import run  # a build that is in the cache needs none of the generator

    return run(args)


def _build(args: argparse.Namespace) -> int:
    def generate(folder: Path) -> int:
        return _generate(argparse.Namespace(**vars(args) | {"output": folder}))

    recipe = build.Recipe(args.files, args.prefix, args.only, args.link, generate)
    made = recipe.build_in(args.output) if args.output else recipe.cached()
    sys.stdout.buffer.write(bytes(made) + b"\n")
    return 0


def main(installed: bool = False) -> int:
    try:
        args = _arguments(installed)
        return _build(args) if args.build else _generate(args)
    except build.Stopped as stop:
        return stop.status
    except SpecErrors as errors:
        print(errors, file=sys.stderr)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1


if __name__ == "__main__":
    sys.exit(main())
