"""Gradients that are known to break other libraries, in each float dtype and on each back end."""

import numpy as np
import pytest
from fuzz import batch
from library_support import DTYPES, context_or_skip

from opkiln import Op

SPEC = """
op root(x) for float = x > 0 ? sqrt(x) : 0
op root_of_others(x) for float = x <= 0 ? 0 : sqrt(x)
"""
# An op, its input, and the gradient where d_out is 1.
KNOWN = [
    ("root", [-1, 0, 4], [0, 0, 0.25]),
    ("root_of_others", [-1, 0, 4], [0, 0, 0.25]),
    ("softplus", [0, -0.0], [0.5, 0.5]),
    ("sigmoid", [0, -0.0], [0.25, 0.25]),
    ("silu", [0, -0.0], [0.5, 0.5]),
    ("relu", [0, -0.0], [0, 0]),
    ("amax", [3, 1, 3], [0.5, 0, 0.5]),
]


@pytest.fixture(scope="module")
def built(library):
    gradients = "".join(f"op d_{op} = grad({op})\n" for op, _, _ in KNOWN)
    return batch.build(SPEC + gradients, optimised=False)


@pytest.mark.parametrize("name", ["cpu", "opencl", "cuda"])
def test_known_gradients(built, name):
    context = context_or_skip(name)
    for op, x, wanted in KNOWN:
        derived, axes = Op.generated(built, "my", f"d_{op}"), [0] * (op == "amax")
        for form in derived.forms:
            if name == "opencl" and form.outs[0] not in ("bf16", "f32"):  # PoCL is slow to compile
                continue
            dtype = DTYPES[form.outs[0]]
            got, seed = np.full(len(x), np.nan, dtype), np.ones(() if axes else len(x), dtype)
            context.call(derived, [got], [np.array(x, dtype), seed], axes=axes)
            assert got.astype(float).tolist() == wanted, (op, dtype)
