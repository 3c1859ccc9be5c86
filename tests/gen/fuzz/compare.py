"""Makes a random call on a device, and compares a sample of what it writes with the model."""

from .calls import Call, every_index
from .numbers import Range, Unsure, agrees

_MOST_COMPARED = 24  # elements of an output


def trial(rng, form, device, op, tally):
    """The call, and what went wrong in it or None."""
    call = Call(rng, form)
    return call, _fault(rng, call, device, op, tally)


def _fault(rng, call, device, op, tally):
    try:
        refusal = call.refusal()
    except Unsure:
        return None
    outputs = call.tensors[: len(call.form.results)]
    failure, buffers = device.call(op, call, len(outputs))
    buffers = [t.decoded(data) for t, data in zip(outputs, buffers, strict=True)]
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
