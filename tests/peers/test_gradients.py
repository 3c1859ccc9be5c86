"""`grad` of every op of the catalogue, built as an app would, against PyTorch's autograd in f64.

PyTorch overflows or cancels in the tails of the ops in true_gradients.py. There the true value is
wanted instead. Narrower dtypes are compared with f64.
"""

import pickle
import re
import subprocess
import sys
from copy import copy
from pathlib import Path

import ml_dtypes
import numpy as np
import peer_support as support
import pytest
import torch_support
from fuzz import batch
from gradient_cases import CASES, OWN_OPS, PER_ELEMENT
from library_support import DTYPES, ROOT, catalogue, library, opened

from opkiln import Op

pytestmark = support.MARKS

# The ops that have no cases, by what the error says.
REFUSED = {
    "has no float input": """arange bincount bit_and bit_not bit_or bit_xor clz fill matmul_i8 mulhi
        mxfp4 popcount q4_0 q4_k q6_k q8_0 rand randint randn shift_left shift_right""",
    "has no float output": """all any argmax argmin cast_checked eq eq_scalar ge ge_scalar gt
        gt_scalar histogram isfinite isinf isnan le le_scalar logical_and logical_not logical_or
        logical_xor lt lt_scalar ne ne_scalar quantize_q4_0 quantize_q8_0 sample""",
    "has complex tensors": "angle complex conj imag real",
    "depends on what the output held, which is gone": "index_max",
}
SPECS = "".join(path.read_text("utf-8") for path in ROOT.glob("specs/*.ops"))
IN_THE_CATALOGUE = sorted(re.findall(r"^op (\w+)_grad\b", SPECS, re.MULTILINE))


def spec(ops):
    return "".join(f"op g_{op} = grad({op})\n" for op in ops)


@pytest.fixture(scope="module")
def derived():
    built = batch.build(OWN_OPS + spec(CASES), optimised=False)
    return {op: Op.generated(built, "my", f"g_{op}") for op in CASES}


@pytest.fixture(scope="module")
def cases():
    command = [torch_support.PYTHON, Path(__file__).with_name("autograd.py")]
    done = subprocess.run(command, input=pickle.dumps(dict(CASES)), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(done.stdout)


def gradients(op, form, case):
    given = zip([*case.ins, *case.seeds], form.ins, strict=True)
    shapes = zip([x.shape for x in case.ins if x.dtype == float], form.outs, strict=True)
    ins = [x.astype(DTYPES[name]) for x, name in given]
    outs = [np.full(shape, np.nan, DTYPES[name]) for shape, name in shapes]
    opened(support.DEVICE).call(op, outs, ins, case.scalars, case.axes)
    return outs


def differences(op, case, got, wanted, part):
    """Beyond that part of each value; or for sums, which may cancel, of the greatest one."""
    per_element = op in PER_ELEMENT and len({x.shape for x in case.ins + case.outs}) == 1
    for number, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        size, dtype, ours = abs(theirs), ours.dtype, ours.astype(float)
        if not per_element:
            size = size.max(initial=case.terms, where=np.isfinite(size))
        slack = part * size + float(ml_dtypes.finfo(dtype).smallest_normal)
        right = (abs(ours - theirs) <= slack) & np.isfinite(theirs)
        rounded = theirs.astype(dtype).astype(float)
        right |= (ours == rounded) | np.isnan(rounded)
        right |= per_element and np.isnan(case.outs[0])  # outside its domain
        for at in map(tuple, np.argwhere(~right)[:8].tolist()):
            ins = [x[at] if per_element else x for x in case.ins]
            shown = [x.tolist() if x.size < 10 else x.shape for x in ins]
            call = f"{case.kind}: {op}{(*shown, *case.scalars)} in {dtype}, axes {case.axes}"
            yield f"{call}: gradient {number} at {at} is {ours[at]}, not {theirs[at]}"


def from_pytorch(op, gradient, cases):
    form = gradient.forms[-1]
    part = 1e-12 if form.outs[0] == "f64" else 1e-5
    for case in cases:
        yield from differences(op, case, gradients(gradient, form, case), case.wanted, part)


def nearest(x, name):
    """In that dtype, where what is finite stays so, with room for a slope above 1."""
    if x.dtype != float:
        return x
    most = float(ml_dtypes.finfo(DTYPES[name]).max) / 2
    return np.where(np.isinf(x), x, x.clip(-most, most)).astype(DTYPES[name]).astype(float)


def from_f64(op, gradient, cases):
    *narrower, widest = gradient.forms[: -1 if op == "dropout" else None]  # f64 has other draws
    for form in narrower:
        part = max(2e-5, *(2 * float(ml_dtypes.finfo(DTYPES[name]).eps) for name in form.outs))
        for case in map(copy, cases):
            case.ins = [*map(nearest, case.ins, form.ins)]
            got, wanted = (gradients(gradient, each, case) for each in (form, widest))
            if not any(np.isnan(x).any() for x in case.ins):  # f8e4m3 has no infinity
                yield from differences(op, case, got, wanted, part)


@torch_support.needs_torch
@pytest.mark.parametrize("op", CASES)
def test_derived_gradients(op, derived, cases):
    wrong = [*from_pytorch(op, derived[op], cases[op])]
    wrong += from_f64(op, derived[op], [case for case in cases[op] if case.kind != "tail"])
    assert not wrong, "\n".join(wrong)


@torch_support.needs_torch
@pytest.mark.parametrize("op", IN_THE_CATALOGUE)
def test_the_catalogues_own(op, cases):
    gradient = Op.find(library(), f"{op}_grad")
    wrong = [*from_pytorch(op, gradient, cases[op]), *from_f64(op, gradient, cases[op])]
    assert not wrong, "\n".join(wrong)


def test_every_other_op_is_refused_with_its_cause(tmp_path):
    causes = {op: cause for cause, ops in REFUSED.items() for op in ops.split()}
    assert set(catalogue()) - set(CASES) == {*causes, *(f"{op}_grad" for op in IN_THE_CATALOGUE)}
    (tmp_path / "my.ops").write_text(spec(causes))
    command = [sys.executable, "-m", "gen", tmp_path / "my.ops", "--prefix", "my", "-o", tmp_path]
    errors = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr
    for line, (op, cause) in enumerate(causes.items(), 1):
        assert re.search(rf"my.ops:{line}:\d+: error: .*{cause}", errors), op
