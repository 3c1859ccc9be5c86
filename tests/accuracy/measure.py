"""Runs one op on every back end, against references that are computed once."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from library_support import DTYPES, opened

from .calls import calls, forms, parts
from .judge import Call, Judge, compute_type

PYTORCH = "pytorch"


@dataclass
class Result:
    op: str
    dtype: str
    device: str  # as it was asked for, or PYTORCH
    hardware: str
    worst: float = 0.0
    wild: bool = False  # some NaN or infinity is wrong or missing
    faults: list[str] = field(default_factory=list)


@cache
def _open(device: str) -> Any:
    if device != PYTORCH:
        return opened(device)
    from .pytorch import PyTorch

    return PyTorch()


def _run(device: str, op: str, dtype: str, call: Call) -> list[np.ndarray] | None:
    if device == PYTORCH:
        return _open(device).results(op, dtype, call)
    form = forms(op)[dtype]
    if not _open(device).stat("fp64") and "f64" in map(compute_type, form.ins + form.outs):
        return None
    outs = [np.empty(call.shape_of(n), DTYPES[name]) for n, name in enumerate(form.outs)]
    if call.start is not None:
        outs[0][...] = call.start
    _open(device).call(op, outs, call.ins, call.scalars, () if call.axis is None else [call.axis])
    return outs


def _fault(call: Call, judge: Judge, got: np.ndarray, over: np.ndarray) -> str:
    at = int(over[0])
    per_element = all(x.shape == got.shape for x in call.ins) and call.axis is None
    given = [x.flat[at].item() if per_element else x.shape for x in call.ins] + call.scalars
    wanted = judge.answer.value.double().flat[at]
    return f"{over.size} past the bound; at {at}, {given} gave {got.flat[at].item()} for {wanted}"


@np.errstate(all="ignore")
def measure(op: str, dtype: str, devices: list[str], count: int) -> list[Result]:
    """A device that lacks the op or the dtype has no result."""
    results: dict[str, Result] = {}
    for call in calls(op, dtype, count):
        judges = [Judge(answer, dtype) for answer in call.answers]
        for device in devices:
            result = results.get(device) or Result(op, dtype, device, _open(device).name)
            try:
                if (outs := _run(device, op, dtype, call)) is None:
                    continue
            except RuntimeError as error:  # from opkiln or PyTorch
                result.faults.append(str(error))
                result.worst, outs = float("nan"), []
            results[device] = result
            gots = [x.T if call.axis == 0 else x for x in parts(outs)]
            for judge, got in zip(judges, gots, strict=bool(outs)):
                verdict = judge(got, device.partition(":")[0])
                result.worst = max(result.worst, verdict.worst)
                result.wild |= verdict.wild
                if verdict.over.size and device != PYTORCH:
                    result.faults.append(_fault(call, judge, got, verdict.over))
    return list(results.values())
