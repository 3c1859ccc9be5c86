"""Gradients that differences cannot check: clauses, calls of gradients, and what is not finite."""

import numpy as np
import pytest
from fuzz import batch
from library_support import context_or_skip

from opkiln import Op, OpkilnError

SPEC = """
op through(x) for f32 = round(x) grad x = d_out
op half_ruled(x, w) for f32 = x * w grad x = 7 * d_out
op outer(x, w) for f32 = half_ruled(through(x), w * w) + detach(x) * x
op outer_grad = grad(outer)

op looked_up(x, c[]) for f32 = x * sum(c[k] for k) grad c[k] = d_out * C(k)
op looked_up_grad = grad(looked_up)

op pair(x, s) -> (a, b) for f32 = (x * s, s) grad s = d_a * x + d_b
op paired(x, s) -> (o[i, j], t[i]) for f32 = (a, b) where (a, b) = pair(x[i, j], s[i])
op paired_grad = grad(paired)

op cube(x) for f32 = x * x * x
op cube_grad = grad(cube)
op slope(x) for f32 = cube_grad(x, 1)
op slope_grad = grad(slope)

op soft_slope(x) for f32 = softplus_grad(x, 1)
op soft_slope_grad = grad(soft_slope)
op smooth(x, w) for f32 = square(sigmoid(x)) + silu(x * w) + prelu(x - 1, w) + sum(exp(softplus(x)))
op smooth_grad = grad(smooth, x)
op smooth_slope(x, w) for f32 = smooth_grad(x, w, 1)
op smooth_slope_grad = grad(smooth_slope)

op centred(x) for f32 = x - sum(x)
op centred_grad = grad(centred)
op pulled(x, d) -> o[i, j] for f32 = centred_grad(x[i, j], 2 * d[i, j] for j)

op scaled(x, rate) -> o[i] for f32 = x[i] * rate
op scaled_grad = grad(scaled)

op head(x; n: i64) -> o[i] for f32 = x[i] where i in range(n)
op head_grad = grad(head)

op masked(a, b, keep: bool) -> o[i, j] for f32 = keep[i, j] ? sum(a[i, k] * b[j, k] for k) : 0
op masked_grad = grad(masked)

op lengths(x, keep: bool) for f32 = keep ? x * sqrt(sum(x * x)) : 0
op lengths_grad = grad(lengths)

op faded(x, rate) -> y[t] for f32 = h[t+1] where h[0] = 0, h[t+1] = rate * h[t] + x[t]
op faded_grad = grad(faded)

op products(x, keep: bool) for f32 = keep ? cumprod(x) : 0
op products_grad = grad(products)

op counted(x) for f32 = x + cumsum(detach(x))
op counted_grad = grad(counted)

op padded(x, n) -> y[b, t] for f32 = C(t) < n[b] ? h[t+1] : 0
    where h[0] = 0, h[t+1] = square(h[t] + x[b, t])
op padded_grad = grad(padded, x)

op hidden(q, k, v, mask) -> o[i, d] for f32
    = sum(softmax(sum(q[i, c] * k[j, c] for c) + mask[i, j] for j) * v[j, d] for j)
op hidden_grad = grad(hidden, v)

op gate(x, h) for f32 = tanh(x + h)
op cell(x, h, w, u) -> o[b, j] for f32 = (1 - z) * n + z * h[b, j]
    where r = gate(sum(x[b, k] * w[0, j, k] for k), sum(h[b, m] * u[0, j, m] for m)),
        z = gate(sum(x[b, k] * w[1, j, k] for k), sum(h[b, m] * u[1, j, m] for m)),
        n = gate(sum(x[b, k] * w[2, j, k] for k), r * sum(h[b, m] * u[2, j, m] for m))
op cell_grad = grad(cell)

op gammas(x) -> (a, b) for f64 = (lgamma(x), tgamma(x))
op gammas_grad = grad(gammas)
"""


@pytest.fixture(scope="module")
def built(library):
    return batch.build(SPEC)


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def call(built, request):
    """Each output has the shape of the input in its place, unless `shapes` says otherwise."""
    context = context_or_skip(request.param)

    def run(name, count, *inputs, scalars=(), axes=(), dtype="f4", shapes=None):
        inputs = [np.array(x, bool if np.asarray(x).dtype.kind == "b" else dtype) for x in inputs]
        outputs = [np.full(s, np.nan, dtype) for s in shapes or [x.shape for x in inputs[:count]]]
        context.call(Op.generated(built, "my", name), outputs, inputs, scalars, axes)
        return [output.tolist() for output in outputs]

    return run


def test_clauses_count_wherever_their_op_is_inlined(call):
    assert call("outer_grad", 2, [1.25, 2.75], [3, 5], [1, 2]) == [[8.25, 19.5], [6, 60]]


def test_a_clause_with_subscripts_adds_a_term_for_each_of_its_indices(call):
    assert call("looked_up_grad", 2, [1, 2], [4, 5, 6], [10, 100]) == [[150, 1500], [0, 110, 220]]


def test_an_output_with_fewer_indices_counts_once(call):
    x, d = [[1, 2], [3, 4]], [[1, 1], [2, 2]]
    assert call("paired_grad", 2, x, [5, 6], d, [100, 200]) == [[[5, 5], [12, 12]], [103, 214]]


def test_a_call_of_a_gradient_can_be_derived(call):
    assert call("slope_grad", 1, [1, -2], [1, 10]) == [[6, -120]]


def test_no_kink_leaks_into_a_second_derivative(call):
    assert call("soft_slope_grad", 1, [0], [1]) == [[0.25]]
    # By x: 1/8, w^2 / 2, 0 and, for each of two elements, 1. By w: 1/2 and 1.
    assert call("smooth_slope_grad", 2, [0, 0], [3, 1], [1, 1], axes=[0]) == [
        [pytest.approx(6.625), pytest.approx(2.625)],
        [1.5, 1.5],
    ]


def test_a_call_of_a_gradient_runs_over_an_index(call):
    assert call("pulled", 1, [[0, 0], [0, 0]], [[1, 2], [3, 5]]) == [[[-4, -2], [-10, -6]]]


@pytest.mark.parametrize("rate", [3, [3], [[3]]])
def test_one_element_has_a_gradient_of_its_own_rank(call, rate):
    d_x, d_rate = call("scaled_grad", 2, [1, 2], rate, [10, 100])
    assert (d_x, d_rate) == ([30, 300], (70 * np.array(rate)).tolist())
    with pytest.raises(OpkilnError, match="output 'd_rate'"):
        call("scaled_grad", 2, [1, 2], rate, [10, 100], shapes=[(2,), (1, 1, 1)])


def test_what_is_not_read_gets_zeros_and_a_seed_has_the_outputs_shape(call):
    assert call("head_grad", 1, [1, 2, 3], [4, 5], scalars=[2]) == [[4, 5, 0]]
    with pytest.raises(OpkilnError, match=r"shape\(d_o, 0\) == the range of i"):
        call("head_grad", 1, [1, 2, 3], [4, 5, 6], scalars=[2])


def test_a_product_in_a_branch_that_is_not_taken_adds_nothing(call):
    a, b = [[1, 2], [np.inf, 0], [3, 4]], [[5, 6], [np.nan, 7]]
    keep = np.array([[1, 0], [0, 0], [1, 0]], bool)
    d_a, d_b = call("masked_grad", 2, a, b, keep, [[1, np.nan], [1, 1], [2, 1]])
    assert (d_a, d_b) == ([[5, 6], [0, 0], [10, 12]], [[7, 10], [0, 0]])


def test_a_total_that_no_taken_branch_reads_adds_nothing(call):
    keep, d = np.array([[0, 0], [1, 0]], bool), np.ones((2, 2))
    assert call("lengths_grad", 1, [[0, 0], [4, 0]], keep, d, axes=[1]) == [[[0, 0], [8, 0]]]


def test_a_scan_may_read_a_tensor_of_one_element(call):
    assert call("faded_grad", 2, [1, 2, 3], 2, [1, 1, 1]) == [[7, 3, 1], 7]


def test_a_scan_with_no_gradient_still_takes_one_axis(call):
    assert call("counted_grad", 1, [[1, 2]], [[3, 4]], axes=[1]) == [[[3, 4]]]
    with pytest.raises(OpkilnError, match="one axis"):
        call("counted_grad", 1, [[1, 2]], [[3, 4]], axes=[0, 1])


def test_steps_past_the_last_result_that_is_taken_add_nothing(call):
    x, keep = [1.5, 2, np.nan, np.inf], np.array([1, 1, 0, 0], bool)
    assert call("products_grad", 1, x, keep, np.ones(4), axes=[0]) == [[3, 1.5, 0, 0]]
    assert call("padded_grad", 1, [x], [2], np.ones((1, 4))) == [[[28.5, 8.5, 0, 0]]]


@pytest.mark.parametrize("far", [-1e5, -1e9, np.finfo("f4").min])
def test_a_row_of_attention_that_is_all_masked_has_weights_that_sum_to_one(call, far):
    q, k, mask = np.zeros((2, 1)), np.zeros((4, 1)), [[far] * 4, [0, 0, far, far]]
    (d_v,) = call("hidden_grad", 1, q, k, np.ones((4, 1)), mask, [[1], [10]], shapes=[(4, 1)])
    np.testing.assert_allclose(d_v, [[5.25], [5.25], [0.25], [0.25]], rtol=1e-6)


def test_a_recurrent_cell_is_one_op(call):
    zeros = np.zeros((3, 1, 1))
    found = call("cell_grad", 4, [[2]], [[3]], zeros, zeros, [[1]])
    assert found == [[[0]], [[0]], [[[0]], [[6]], [[2]]], [[[0]], [[9]], [[0]]]]


def test_the_gamma_functions(call):
    special = pytest.importorskip("scipy.special")
    x = np.array([1e-9, 0.3, 1, 2.5, 9.9, 40, 160, -0.25, -3.6, -20.1])
    for seeds, wanted in (((1, 0), special.psi(x)), ((0, 1), special.psi(x) * special.gamma(x))):
        (found,) = call("gammas_grad", 1, x, *(np.full(x.shape, s) for s in seeds), dtype="f8")
        np.testing.assert_allclose(found, wanted, rtol=1e-12)
