"""Compares a gradient on a device with central differences of the model, in f64.

The outputs are weighed by random `d_` inputs and added up, and that total is differenced along a
random direction in each input. A call near a kink, where halving the step changes the slope, is
drawn again.
"""

import re
from copy import copy
from dataclasses import replace
from functools import lru_cache
from types import SimpleNamespace

import numpy as np

from opkiln import Status

from ..model import choices
from ..numbers import FLOAT, Unsure
from ..syntax import by_name
from . import arrays, calls, compare, derivable
from .model import Form

_TRIES = 8
_STEP = 2.0**-20
# Of the Euclidean length of a slope's terms, by the narrowest float in the op.
_TOLERANCES = {"bf16": 0.1, "f32": 2e-3, "f64": 1e-6}


class Gradient:
    """An op's form, the same in f64, and the numbers of the tensors that have gradients."""

    def __init__(self, text, name):
        of, *listed = derivable.gradients(text)[name]
        self.form, self.wide = (_form(ops, of) for ops in _read(text))
        self.definition = self.form.definition
        floats = [n for n, p in enumerate(self.form.tensors) if derivable.is_float(p)]
        names = [p.name for p in self.form.tensors]
        self.outputs = [n for n in floats if n < self.form.outputs]
        self.inputs = [*map(names.index, listed)] or floats[len(self.outputs) :]
        used = [
            self.definition.text,
            *(d.text for (d,) in self.form.ops.values() if _calls(self, d)),
        ]
        self.tolerance = max(_TOLERANCES[d] for d in _TOLERANCES if d in " ".join(used))


def _calls(gradient, callee):
    return re.match(r"op\d", callee.name) and f"{callee.name}(" in gradient.definition.text


@lru_cache(maxsize=1)
def _read(text):
    meant = derivable.meaning(text)
    return by_name(meant), by_name(re.sub(r"\b(bf16|f32)\b", "f64", meant))


def _form(ops, name):
    (definition,) = ops[name]
    return Form(definition, choices(definition)[0], ops)


class _Call(calls.Call):
    usual_most = 60_000  # as the model runs four times for each input

    def _values(self, number, dtype, shape):
        if dtype not in FLOAT:
            return super()._values(number, dtype, shape)
        return arrays.nearest(self._draw.normal(0, 1, shape), dtype)

    def like(self, tensor, filled):
        """A tensor of that dtype and shape, in a layout of its own."""
        shape = tensor.shape
        *layout, length = (
            calls.row_major(shape) if self._tidy else calls.layout(self._rng, shape, filled)
        )
        made = calls.Tensor(tensor.dtype, shape, *layout, np.full(length, np.nan))
        if filled and all(shape):
            made.values[made.every_place()] = self._values(None, tensor.dtype, shape)
        made.home = self._rng.choice(["device"] * 16 + ["host"] + ["new"] * 3 * (not filled))
        return made


def _elements(tensor, values):
    return np.broadcast_to(values[tensor.every_place()], tensor.shape).ravel()


def _dense(tensor):
    """The same in f64, with a place for each element."""
    if tensor.dtype not in FLOAT:
        return tensor
    values = np.append(_elements(tensor, tensor.values), 0)
    return calls.Tensor("f64", tensor.shape, *calls.row_major(tensor.shape)[:2], values)


def _terms(call, seeds):
    """Of the total: each value that is written, times the gradient at its place."""
    terms = []
    for number, seed in seeds.items():
        where, (mid, slack) = compare.writes(call, number)
        is_open = not call.form.definition.operator and len(np.unique(where)) < len(where)
        if is_open or not np.isfinite(mid + slack).all():
            raise Unsure
        terms.append(seed[where] * mid)
    return np.concatenate(terms)


def _slope(base, seeds, here, number, direction):
    """The total's slope along the direction, and how far that may be off."""

    def rise(step):
        moved, tensor = copy(base), base.tensors[number]
        moved.tensors = list(base.tensors)
        moved.tensors[number] = replace(
            tensor, values=tensor.values + np.append(step * direction, 0)
        )
        terms = _terms(moved, seeds)
        if terms.shape != here.shape:
            raise Unsure
        return (terms - here) / step

    ahead, behind, near_ahead, near_behind = (rise(_STEP * s) for s in (1, -1, 0.5, -0.5))
    slope, size = (ahead + behind).sum() / 2, np.linalg.norm(ahead)
    doubt = abs(slope - (near_ahead + near_behind).sum() / 2)
    doubt += abs((ahead - behind - 2 * (near_ahead - near_behind)).sum())
    if not doubt <= 1e-6 * size + 1e-7 or size > 1e12:
        raise Unsure
    return slope, 10 * doubt + 1e-7 + 1e-14 / _STEP * np.linalg.norm(here * (ahead != 0)), size


def _expected(rng, gradient, call, seeds):
    base = copy(call)
    base.base, base.form, base.tensors = base, gradient.wide, [*map(_dense, call.tensors)]
    seeds = {n: _dense(seed).values for n, seed in zip(gradient.outputs, seeds, strict=True)}
    here, draw = _terms(base, seeds), np.random.default_rng(rng.getrandbits(32))
    for number in gradient.inputs:
        direction = draw.normal(0, 1, len(base.tensors[number].values) - 1)
        yield direction, *_slope(base, seeds, here, number, direction)


@np.errstate(all="ignore")
def trial(rng, gradient, device, op, tally, large=False):
    """The call, and what went wrong in it or None."""
    for _ in range(_TRIES):
        try:
            call = _Call(rng, gradient.form, large)
            seeds = [call.like(call.tensors[n], True) for n in gradient.outputs]
            refusal = call.refusal()
            if refusal and len(seeds) < call.form.outputs:  # the cause may be in another output
                continue
            expected = (
                [] if refusal or not device.runs else [*_expected(rng, gradient, call, seeds)]
            )
        except Unsure:
            continue
        outputs = [call.like(call.tensors[n], False) for n in gradient.inputs]
        tensors = [*outputs, *call.tensors[call.form.outputs :], *seeds]
        dtypes = [t.dtype for t in tensors] + call.form.dtypes[len(call.tensors) :]
        derived = SimpleNamespace(tensors=tensors, scalars=call.scalars, axes=call.axes)
        derived.form = SimpleNamespace(dtypes=dtypes)
        fault = _fault(rng, gradient, derived, refusal, expected, device, op, tally)
        return "\n  with ".join(map(str, [call, *outputs, *seeds])), fault
    tally["never smooth"] += 1
    return None, None


def _fault(rng, gradient, call, refusal, expected, device, op, tally):
    count = len(gradient.inputs)
    failure, buffers = device.call(op, call, count)
    tally["calls"] += 1
    if refusal:
        tally["refusals"] += 1
        refused = failure and failure.status in (Status.SHAPE, Status.VALUE)
        return None if refused or not device.runs else f"wanted {refusal.name}, got {failure!r}"
    if failure:
        return f"failed: {failure.status.name}: {failure.message[:2000]}"
    for number, tensor, data, wanted in zip(
        gradient.inputs, call.tensors, buffers, expected, strict=False
    ):
        (direction, slope, doubt, size), name = wanted, gradient.form.tensors[number].name
        values = tensor.decoded(data)
        got = _elements(tensor, values)
        if np.count_nonzero(~np.isnan(values)) > np.count_nonzero(~np.isnan(got)):
            return f"it wrote outside d_{name}"
        terms = got * direction
        size += min(np.linalg.norm(terms), 10 * size) + (gradient.tolerance > 1e-6) * 1e-2
        if not abs(terms.sum() - slope) <= doubt + gradient.tolerance * size:
            shown = f"; it is {got.tolist()}" if got.size <= 24 else ""
            return f"d_{name} gives a slope of {terms.sum()}, not {slope} ± {doubt:.2g}{shown}"
        tally["slopes" if abs(slope) > 100 * doubt else "flat"] += 1
    if device.runs and rng.random() < 0.2:
        again = device.call(op, call, count)[1]
        if not all(map(np.array_equal, buffers, again)):
            return "a second run gave other bits"
    return None
