"""Builds a spec as an app would, and compares its ops with the model on each device."""

import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from opkiln import Library, Op

from .calls import Call, every_index
from .model import Form, choices
from .numbers import Range, Unsure, agrees
from .syntax import by_name

ROOT = Path(__file__).resolve().parents[3]
BUILD = ROOT / os.environ.get("OPKILN_BUILD", "build")
_FLAGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
_FLAGS += [f"-I{ROOT}/include", f"-I{ROOT}/generated/include"]
_MOST_COMPARED = 24  # elements of an output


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


def build(text, every_isa=False, name="my.ops"):
    """The spec's ops, loaded, with the prefix `my`."""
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
        return Library(folder / "my.so")


def check(text, built, device, calls, seed=0, most_ops=None):
    """A report of each op that departs from the model, and counts of what was compared."""
    own, reports, tally = by_name(text), [], Counter()
    for name, definitions in list(own.items())[:most_ops]:
        op = Op.generated(built, "my", name)
        forms = [Form(d, choice, [own, catalogue()]) for d in definitions for choice in choices(d)]
        tally["ops"] += 1
        for number in range(calls):
            rng = random.Random(f"{seed} {name} {number}")
            call = Call(rng, forms[(seed + number) % len(forms)])
            if fault := _fault(rng, call, device, op, tally):
                reports.append(f"{call.form.definition.text}\n{device.name}: {call}\n{fault}")
                break
    return reports, tally


def _fault(rng, call, device, op, tally):
    try:
        refusal = call.refusal()
    except Unsure:
        return None
    outputs = call.tensors[: len(call.form.results)]
    failure, buffers = device.call(op, call, len(outputs))
    tally["calls"] += 1
    if failure and not refusal:
        return f"failed: {failure.status.name}: {failure.message[:2000]}"
    if not device.runs:
        return None
    if refusal and not (failure and failure.status == refusal[0] and refusal[1] in failure.message):
        return f"wanted {refusal}, got {failure!r}"
    tally["refusals"] += bool(refusal)
    indices = [] if refusal else list(every_index(outputs[0].shape))
    for t, buffer in zip(outputs, buffers, strict=True):
        others = set(range(len(buffer))) - set(map(t.place, indices))
        if not all(agrees(buffer[i], t.values[i]) for i in others):
            return "it wrote where it should not"
    for at in rng.sample(indices, min(len(indices), _MOST_COMPARED)):
        for number, wanted in enumerate(call.expected(at)):
            got = buffers[number][outputs[number].place(at)]
            parts = wanted if isinstance(wanted, tuple) else [wanted]
            rough = any(isinstance(part, Range) for part in parts)
            tally["unsure" if wanted is None else "bounded" if rough else "exact"] += 1
            if wanted is not None and not agrees(got, wanted):
                return f"output {number} at {at} is {got}, not {wanted}{_inputs(call, at)}"
    return None


def _inputs(call, at):
    if call.form.per_row:
        return ""
    pairs = list(zip(call.form.tensors, call.tensors, strict=True))[len(call.form.results) :]
    return "".join(f"; {p.name} = {t.broadcast(at)}" for p, t in pairs if not p.whole)
