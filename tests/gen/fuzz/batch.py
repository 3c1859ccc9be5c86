"""Builds a spec as an app would, and compares its ops with the model on each device."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache, partial
from pathlib import Path

from opkiln import Library, Op, OpkilnError

from . import compare
from .model import Form, choices
from .named import compare as named_compare
from .named import derivable, differences
from .named import model as named_model
from .syntax import by_name

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")
_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
_FLAGS += [f"-I{ROOT}/include", f"-I{ROOT}/generated/include"]
# Stated limits of the generator, which the model does not know.
_LIMIT = re.compile(
    r"error: '(\w+)': (its scan over '\w+' can neither|one of its steps needs|it needs more)"
)
_NOT_DERIVED = re.compile(r"error: (?:.* derived at \S+ )?(.*)\n +op (\w+) = grad")


@cache
def catalogue():
    """Its ops that have no named indices."""
    ops = by_name("\n".join(p.read_text("utf-8") for p in sorted(ROOT.glob("specs/*.ops"))))
    return {
        name: definitions
        for name, definitions in ops.items()
        if not any(d.indices or d.operator or d.outputs[0].whole for d in definitions)
    }


def _run(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:6000]


def build(text, every_isa=False, name="my.ops", keep=None, optimised=True):
    """The spec's ops, loaded, with the prefix `my`. `keep` is a path for a copy of the library."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / name).write_text(text, "utf-8")
        _run(sys.executable, "-m", "gen", folder / name, "--prefix", "my", "-o", folder)
        (folder / "app.cpp").write_text('#include "my.h"\n')
        _run(
            os.environ.get("CXX", "c++"), "-std=c++17", *_FLAGS, "-fsyntax-only", folder / "app.cpp"
        )
        options = ["-std=c11", "-O2", "-shared", "-fPIC", *_FLAGS, *["-DOKL_ONE_ISA"][every_isa:]]
        compiler = os.environ.get("CC", "cc")
        if not optimised:  # a pragma has GCC optimise op code whatever its options
            compiler, options = shutil.which("clang") or compiler, [*options, "-O0", "-w"]
        options += os.environ.get("OPKILN_TEST_CFLAGS", "").split()
        link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lopkiln", "-lm"]
        _run(compiler, *options, folder / "my.c", "-o", folder / "my.so", *link)
        if keep:
            shutil.copy(folder / "my.so", keep)
        return Library(folder / "my.so")


def build_accepted(text, **options):
    """The text less refused ops and their callers, its library, and the cause of each refusal."""
    try:
        return text, build(text, **options), {}
    except AssertionError as error:
        causes = dict(_LIMIT.findall(str(error)))
        causes |= {name: cause for cause, name in _NOT_DERIVED.findall(str(error))}
        if not causes:
            raise
    names, kept = list(causes), ""
    for statement in re.split(r"^(?=op )", text, flags=re.MULTILINE):
        if re.search(rf"\b({'|'.join(names)})\b", statement):
            names += re.findall(r"^op (\w+)", statement)
        else:
            kept += statement
    text, built, more = build_accepted(kept, **options)
    return text, built, {name: re.sub(r"'\w+'", "'_'", why) for name, why in causes.items()} | more


def check(text, built, device, calls, seed=0, names=None, named=False, large=False):
    """A report of each op that departs from the model, and counts of what was compared."""
    own, gradients, reports, tally = by_name(text), derivable.gradients(text), [], Counter()
    for name in names or own:
        op = Op.generated(built, "my", name)
        if name in gradients:
            trial = partial(differences.trial, large=large)
            forms = [differences.Gradient(text, name)]
        else:
            trial = partial(named_compare.trial, large=large) if named else compare.trial
            forms = [
                named_model.Form(d, choice, own) if named else Form(d, choice, [own, catalogue()])
                for d in own[name]
                for choice in choices(d)
            ]
        tally["ops"] += 1
        for number in range(calls):
            rng, form = (
                random.Random(f"{seed} {name} {number}"),
                forms[(seed + number) % len(forms)],
            )
            try:
                call, fault = trial(rng, form, device, op, tally)
            except OpkilnError as error:  # from a copy, so the device may be lost
                return [*reports, f"{form.definition.text}\n{device.name}: {error}"], tally
            if fault:
                reports.append(f"{form.definition.text}\n{device.name}: {call}\n{fault}")
                break
    return reports, tally
