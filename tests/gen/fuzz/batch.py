"""Builds a spec as an app would, and compares its ops with the model on each device."""

import os
import random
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
from .named import model as named_model
from .syntax import by_name

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")
_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
_FLAGS += [f"-I{ROOT}/include", f"-I{ROOT}/generated/include"]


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


def build(text, every_isa=False, name="my.ops", keep=None):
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
        options += os.environ.get("OPKILN_TEST_CFLAGS", "").split()
        link = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lopkiln", "-lm"]
        _run(os.environ.get("CC", "cc"), *options, folder / "my.c", "-o", folder / "my.so", *link)
        if keep:
            shutil.copy(folder / "my.so", keep)
        return Library(folder / "my.so")


def check(text, built, device, calls, seed=0, names=None, named=False, large=False):
    """A report of each op that departs from the model, and counts of what was compared."""
    own, reports, tally = by_name(text), [], Counter()
    trial = partial(named_compare.trial, large=large) if named else compare.trial
    for name in names or own:
        op = Op.generated(built, "my", name)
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
