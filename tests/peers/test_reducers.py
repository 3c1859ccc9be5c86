"""Reducers and matrix products against NumPy and SciPy, in every dtype."""

import numpy as np
import peer_support as support
import peers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from library_support import catalogue
from peer_support import MODERATE, assert_close, call, examples, values, widened

pytestmark = support.MARKS

SOMETIMES_NOT_FINITE = st.sampled_from(
    [MODERATE, MODERATE | st.sampled_from([np.inf, -np.inf, np.nan])]
)


@pytest.mark.parametrize("op", peers.REDUCERS)
@examples(12)
@given(st.data(), hnp.array_shapes(max_dims=3, max_side=4), SOMETIMES_NOT_FINITE)
def test_reducers(op, data, shape, reals):
    form = catalogue()[op][0]
    axes = data.draw(hnp.valid_tuple_axes(len(shape)))
    operands = [data.draw(values(shape, reals)) for _ in form.ins]
    scalars = [1.0 if op == "var" else 0.125][: len(form.scalars)]
    for form in catalogue()[op]:
        ins = [x.of(dtype) for x, dtype in zip(operands, form.ins, strict=True)]
        wanted = peers.REDUCERS[op](*map(widened, ins), *scalars, axis=axes)
        (got,) = call(op, form.outs, np.shape(wanted), ins, scalars, axes)
        scattered = np.iscomplexobj(got) and ~np.isfinite(got) & ~np.isfinite(wanted)
        assert_close(got, wanted, (op,), 0 if op == "prod" else 16, scattered)


@pytest.mark.parametrize("op", peers.PRODUCTS)
@examples(12)
@given(
    st.data(),
    hnp.mutually_broadcastable_shapes(signature="(m,k),(k,n)->(m,n)", max_dims=2, min_side=0),
)
def test_products(op, data, shapes):
    shapes, out_shape = [*shapes.input_shapes, shapes.result_shape[-1:]], shapes.result_shape
    operands = [data.draw(values(shape, MODERATE)) for shape in shapes]
    for form in catalogue()[op]:
        ins = [x.of(dtype) for x, dtype in zip(operands, form.ins, strict=False)]
        (got,) = call(op, form.outs, out_shape, ins)
        assert_close(got, peers.PRODUCTS[op](*map(widened, ins)), (op,), 16)
