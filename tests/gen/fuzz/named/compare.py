"""Makes a random call on a device, and compares all that it writes with the model."""

import numpy as np

from opkiln import Status

from ..numbers import FLOAT, Unsure, compute
from . import arrays
from .arrays import Value
from .calls import Call
from .nodes import FRAME, Place

_TRIES = 8  # at sizes that the model can afford


def writes(call, number):
    """The places in an output's buffer that are written, and the values that go there."""
    form, tensor = call.form, call.tensors[number]
    if form.named:
        place, inside, _ = Place(call).over_indices(form.loops[number])
        subscripts = [place[each] for each in form.places[number]]
        if any(np.any(each.slack) for each in subscripts):
            raise Unsure
        at = [each.mid for each in subscripts]
    else:
        axes = [d for d in range(len(call.frame)) if not (form.per_row and d in call.axes)]
        place, inside, _ = Place(call).over_axes(axes)
        at = [place.bound[FRAME].arrays[d] for d in call.kept]
    place.afford(place.bound)
    where, there = tensor.places(at)
    unrounded = form.definition.operator == "+" and tensor.dtype in FLOAT
    dtype = compute(tensor.dtype) if unrounded else tensor.dtype
    value = arrays.convert(place[form.results[number]], dtype)
    where, mid, slack, inside = np.broadcast_arrays(where, *value, inside & there)
    return where[inside], Value(mid[inside], slack[inside])


def _combined(operator, tensor, where, value):
    """The same, with each place once, after the operator has joined its values to the old one."""
    places, which = np.unique(where, return_inverse=True)
    which = np.concatenate([np.arange(len(places)), which])
    mids = np.concatenate([tensor.values[places], value.mid])
    slacks = np.concatenate([np.zeros(len(places)), value.slack])

    def joined(terms, function=np.add):
        result = terms[: len(places)].copy()
        function.at(result, which[len(places) :], terms[len(places) :])
        return result

    if operator != "+":
        return places, Value(
            joined(mids, getattr(np, operator + "imum")), joined(slacks, np.maximum)
        )
    sums = arrays.total(compute(tensor.dtype), mids, slacks, np.bincount(which), joined)
    return places, arrays.convert(sums, tensor.dtype)


def _expected(call):
    operator = call.form.definition.operator
    for number, tensor in enumerate(call.tensors[: call.form.outputs]):
        written = writes(call, number)
        yield _combined(operator, tensor, *written) if operator else written


def _difference(name, tensor, data, where, wanted):
    got = tensor.decoded(data)
    right = arrays.agrees(got, Value(tensor.values))
    right[where] = False
    right[where[arrays.agrees(got[where], wanted)]] = True  # any of the values written there
    if right.all():
        return None
    first = np.flatnonzero(~right)[0]
    at = np.argwhere(tensor.every_place() == first).tolist() if all(tensor.shape) else []
    if not at:
        return f"it wrote {got[first]} outside {name}, at {first} in its buffer"
    options = [f"{mid} ± {slack:.2g}" for mid, slack in np.broadcast(*wanted)]
    options = [options[i] for i in np.flatnonzero(where == first)[:4]] or [tensor.values[first]]
    wrong = f"{np.sum(~right)} of {np.prod(tensor.shape, dtype=int)} are wrong"
    return f"{name}{at[0]} is {got[first]}, not {' or '.join(map(str, options))}; {wrong}"


@np.errstate(all="ignore")
def trial(rng, form, device, op, tally, large=False):
    """The call, and what went wrong in it or None."""
    for _ in range(_TRIES):
        try:
            call = Call(rng, form, large)
            refusal = call.refusal()
            untouched = [(np.arange(0), Value(t.values[:0])) for t in call.tensors[: form.outputs]]
            expected = untouched if refusal else list(_expected(call))
            return call, _fault(rng, call, refusal, expected, device, op, tally)
        except Unsure:
            continue
    return None, None


def _fault(rng, call, refusal, expected, device, op, tally):
    form = call.form
    failure, buffers = device.call(op, call, form.outputs)
    tally["calls"] += 1
    if failure and not refusal:
        return f"failed: {failure.status.name}: {failure.message[:2000]}"
    if not device.runs:
        return None
    # A call with the wrong shapes may also fail its conditions.
    allowed = [refusal, *[Status.VALUE][: len(form.conditions)]]
    if refusal and not (failure and failure.status in allowed):
        return f"wanted {refusal.name}, got {failure!r}"
    tally["refusals"] += bool(refusal)
    for p, tensor, data, (where, wanted) in zip(
        form.tensors, call.tensors, buffers, expected, strict=False
    ):
        slack = np.broadcast_to(wanted.slack, where.shape)
        # Each output counts once, for what most of its elements are.
        if where.size:
            usual = np.median(slack)
            tally["unsure" if np.isinf(usual) else "bounded" if usual else "exact"] += 1
        if difference := _difference(p.name, tensor, data, where, wanted):
            return difference
    again = device.call(op, call, form.outputs)[1] if rng.random() < 0.2 else []
    for tensor, first, second, (where, _) in zip(
        call.tensors, buffers, again, expected, strict=False
    ):
        changed = (first != second).reshape(len(tensor.values), -1).any(axis=1)
        # Where `=` writes one element twice, either value may stay.
        if np.any(changed & (np.bincount(where, minlength=len(changed)) < 2)):
            return "a second run gave other bits"
    return None
