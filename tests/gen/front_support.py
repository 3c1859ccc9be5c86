"""Loads spec text, and writes graphs as short strings to compare."""

import tempfile
from pathlib import Path

import pytest

from gen.errors import SpecErrors
from gen.files import app_files
from gen.front import load
from gen.ir import Do

SPECS = sorted((Path(__file__).parents[2] / "specs").glob("*.ops"))


def _through(finish, spec, catalogue):
    with tempfile.TemporaryDirectory() as folder:
        app, library = Path(folder, "app.ops"), Path(folder, "catalogue.ops")
        app.write_bytes(spec if isinstance(spec, bytes) else spec.encode())
        library.write_text(catalogue)
        try:
            return finish(load([app], [library]))
        except SpecErrors as errors:
            raise SpecErrors(m.replace(f"{folder}/", "") for m in errors.messages) from None


def ops(spec, catalogue=""):
    return _through(lambda loaded: {op.name: op for op in loaded}, spec, catalogue)


def generated(spec, catalogue=""):
    """The text of my.h and my.c."""
    return _through(lambda loaded: app_files(loaded, "my"), spec, catalogue)


def errors(spec, catalogue=""):
    """The first line of each message."""
    with pytest.raises(SpecErrors) as raised:
        generated(spec, catalogue)
    return [message.split("\n")[0] for message in raised.value.messages]


def error(spec, catalogue=""):
    (only,) = errors(spec, catalogue)
    return only


def show(node):
    """Tensors are t0, t1..., scalars s0...; calls and constants end in their type."""
    args = ", ".join(map(show, node.args))
    return {
        Do.CONST: f"{node.value}:{node.type}",
        Do.INPUT: f"t{node.number}",
        Do.WHOLE: f"t{node.number}[]",
        Do.SCALAR: f"s{node.number}",
        Do.READ: f"t{node.number}[{args}]",
        Do.META: f"{node.name}(t{node.number}{', ' if args else ''}{args})",
        Do.CONVERT: f"{node.dtype}({args})",
        Do.LIMIT: f"{node.name}({node.dtype})",
        Do.FITS: f"fits({args}, {node.dtype})",
        Do.STEP: "k",
        Do.COUNT: "count",
        Do.TERM: f"p{node.number}:{node.type}",
        Do.RECURRENCE: f"recurrence{node.number}:{node.type}({args})",
        Do.RUNNING: f"{node.name or 'running'}{node.number}:{node.type}({args})",
        Do.NAMED: f"i{node.number}",
    }.get(node.do, f"{node.name or node.do.name.lower()}:{node.type}({args})")


def graph(spec, catalogue=""):
    """The results of the only form of the op f."""
    (form,) = ops(spec, catalogue)["f"].forms
    return "; ".join(map(show, form.results))


def summary(op):
    """All of an op but its place."""
    forms = [
        (
            form.dtypes,
            [show(result) for result in form.results],
            [(show(r.condition), r.text) for r in form.requirements],
        )
        for form in op.forms
    ]
    return op.name, op.doc, op.signatures, op.outputs, op.inputs, op.scalars, op.takes_axes, forms
