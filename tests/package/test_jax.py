"""opkiln.compile's functions, on JAX's arrays."""

import numpy as np
import pytest
from package_support import SPEC, assert_close, gated, gated_slopes, normal

import opkiln
from opkiln import OpkilnError

X = normal(3, 4)


@pytest.fixture(scope="module")
def ops():
    return opkiln.compile(SPEC)


@pytest.fixture(params=["cpu", "gpu"])
def jax(request):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_num_cpu_devices", 2)
    if request.param not in ("cpu", jax.default_backend()):
        pytest.skip("JAX has no GPU")
    with jax.default_device(jax.devices(request.param)[0]):
        yield jax


@pytest.mark.parametrize("name", opkiln.DTYPE_NAMES.values())
def test_every_dtype_crosses(jax, name):
    with jax.enable_x64():
        x = (jax.numpy.arange(6) % 5).astype(name)
        got = opkiln.catalogue.copy(x)
        assert (got.dtype, got.device, got.tobytes()) == (x.dtype, x.device, x.tobytes())


def test_calls_work_alone_and_under_jit_and_vmap(ops, jax):
    x = jax.numpy.asarray(X)
    for f in ops.gated, jax.jit(lambda a, b: ops.gated(a.T.T + 0, b)), jax.vmap(ops.gated):
        assert_close(f(x, x), gated(X, X))
    assert_close(ops.gated(x, [1.0, 2, 3, 4]), gated(X, np.arange(1, 5)))
    mean, top = ops.moments(x, axes=0)
    assert_close(mean, X.mean(0))
    assert top.tolist() == X.argmax(0).tolist() and ops.gated(x[:0], x[0]).shape == (0, 4)
    for zero in 0.0, -0.0:
        assert np.signbit(opkiln.catalogue.mul_scalar(abs(x), zero)[0, 0]) == np.signbit(zero)


def test_a_given_output_is_left_as_it_was(ops, jax):
    x, rows = jax.numpy.asarray(X), jax.numpy.array([1, 0, 1])
    start, wanted = jax.numpy.ones((2, 4)), np.array([X[1], X[0] + X[2]])
    assert_close(ops.add_rows(x, rows, shape=(2, 4)), wanted)
    assert_close(ops.add_rows(x, rows, out=start), wanted + 1)
    assert_close(start + 0, np.ones((2, 4)))


def test_gradients_are_the_derived_ones(ops, jax):
    x, rows = jax.numpy.asarray(X), jax.numpy.array([1, 0, 1])
    d_gate, d_up = gated_slopes(X, X[0])
    both = jax.jit(jax.grad(lambda a, b: ops.gated(a, b).sum(), (0, 1)))(x, x[0])
    assert_close(both[0], d_gate)
    assert_close(both[1], d_up.sum(0))
    assert_close(jax.grad(lambda a: ops.moments(a)[0].sum())(x), np.full(X.shape, 0.25))
    slope = jax.grad(lambda a: ops.add_rows(a, rows, shape=(2, 4))[1].sum())(x)
    assert_close(slope[:, 0], [1, 0, 1])
    with pytest.raises(OpkilnError, match="no gradient reaches"):
        jax.grad(lambda start: ops.add_rows(x, rows, out=start).sum())(x)


def test_a_bad_call_is_refused_as_it_is_traced(ops, jax):
    x = jax.numpy.asarray(X)
    with pytest.raises(OpkilnError, match="does not broadcast"):
        jax.jit(ops.gated)(x, x.T)
    with pytest.raises(OpkilnError, match="jax_enable_x64"):
        opkiln.catalogue.argmax(x)
    with pytest.raises(OpkilnError, match="not an array of JAX"):
        ops.gated(x, x, out=X + 0)


def test_tracing_takes_no_memory(ops, jax):
    huge = jax.ShapeDtypeStruct((1 << 20, 1 << 18), "float32")
    assert jax.eval_shape(ops.moments, huge)[0].shape == (1 << 20,)


def test_a_gradient_is_summed_over_the_devices_of_a_shard_map(jax):
    mesh, spec = jax.sharding.Mesh(jax.devices("cpu"), ["d"]), jax.P
    x, w = np.float32([1, 2, 30, 40]), np.float32([2])

    def loss(w, x):
        product = opkiln.catalogue.sincos(opkiln.catalogue.mul(x, w) / 1000)[0]
        return jax.lax.psum(1000 * product.sum(), "d")

    whole = jax.shard_map(loss, mesh=mesh, in_specs=(spec(), spec("d")), out_specs=spec())
    d_w, d_x = jax.grad(whole, (0, 1))(w, x)
    assert mesh.size == 2
    assert_close(d_w, [x @ np.cos(x * w / 1000)])
    assert_close(d_x, w * np.cos(x * w / 1000))
