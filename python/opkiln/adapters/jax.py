"""JAX's arrays. XLA calls back with its buffers and its stream, so ops work under jit too."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from .. import _native, devices
from ..abi import Status
from ..errors import OpkilnError
from . import Outs, numpy, stranger

if TYPE_CHECKING:
    from ..function import Function

dtype_of = numpy.dtype_of
_DLPACK_CPU = 1
_MAP_NORESERVE = 0x4000  # Python names it from 3.13 on


class _Call(NamedTuple):
    """All of a call but its arrays, which are the inputs and then what the given outputs hold."""

    f: Function
    scalars: tuple[complex, ...]
    outs: tuple[int | None, ...]  # None for those that are given
    axes: int


def zeros(like: Any, shape: tuple[int, ...], dtype: int) -> Any:
    return jnp.zeros_like(like, _checked(dtype), shape)


def call(f: Function, arguments: tuple[Any, ...], outs: Outs, axes: int, own: int = 0) -> Any:
    outs, scalars = outs or (0,) * len(f.op.outs), arguments[f.input_count :]
    how = _Call(f, scalars, tuple(x if type(x) is int else None for x in outs), axes)
    given = [x for x in outs if type(x) is not int]
    for x in given:
        if not isinstance(x, jax.Array):
            raise OpkilnError(Status.ARGUMENT, f"{f.op.name}: out=: {stranger(x, 'JAX')}")
    arrays = [x if isinstance(x, jax.Array) else jnp.asarray(x) for x in arguments[: f.input_count]]
    made = _jitted(how, repr(scalars))(*arrays, *given)
    return made if len(made) > 1 else made[0]


def _varying_as(others: Sequence[Any], x: Any) -> Any:
    """Under shard_map, JAX's own ops note which devices a value differs between. A callback does
    not, and a gradient would then miss its sum over them."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return x
    own, *theirs = (jax.typeof(each).manual_axis_type.varying for each in (x, *others))
    missing = frozenset().union(*theirs) - own
    return jax.lax.pcast(x, tuple(missing), to="varying") if missing else x


def _stand_in(x: Any) -> np.ndarray[Any, Any]:
    """Addresses alone, so it may be larger than the host's memory."""
    space = mmap.mmap(-1, x.size * x.dtype.itemsize + 1, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    return np.ndarray(x.shape, x.dtype, space)


@lru_cache(1024)
def _jitted(how: _Call, scalars: str) -> Any:
    """The text of the scalars tells 0.0 from -0.0."""
    function = jax.custom_vjp(lambda *arrays: _trace(how, *arrays))
    function.defvjp(partial(_forward, how), partial(_backward, how), symbolic_zeros=True)
    return jax.jit(lambda *arrays: function(*(_varying_as(arrays, x) for x in arrays)))


def _checked(code: int) -> np.dtype[Any]:
    dtype = numpy.numpy_dtype(code)
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        advice = "set jax_enable_x64, or have the op give a narrower one"
        raise OpkilnError(Status.DTYPE, f"JAX has no {dtype} for the output; {advice}")
    return dtype


def _trace(how: _Call, *arrays: Any) -> tuple[Any, ...]:
    f, count = how.f, how.f.input_count
    stand_ins = [_stand_in(x) for x in arrays]
    places = [i for i, dtype in enumerate(how.outs) if dtype is None]
    given = dict(zip(places, stand_ins[count:], strict=True))
    outs = tuple(given.get(i, dtype) for i, dtype in enumerate(how.outs))
    arguments, cpu = (*stand_ins[:count], *how.scalars), devices.named("cpu")
    made = _native.call(f.address, cpu, arguments, outs, how.axes, numpy.export, None, None)
    shapes = tuple(
        x if i in given else jax.ShapeDtypeStruct(x[0], _checked(x[1]))
        for i, x in enumerate(made if len(outs) > 1 else [made])
    )
    aliases = dict(enumerate(places, count))
    run = buffer_callback(
        partial(_run, how), shapes, vmap_method="sequential", input_output_aliases=aliases
    )
    return tuple(_varying_as(arrays, x) for x in run(*arrays))


def _export(buffer: Any) -> object:
    return buffer.__dlpack__()


def _unneeded(like: Any, shape: tuple[int, ...], dtype: int) -> None:
    raise AssertionError("XLA gives every output")


def _run(how: _Call, execution: Any, outs: tuple[Any, ...], *arrays: Any) -> None:
    f, (kind, gpu) = how.f, outs[0].__dlpack_device__()
    on_cpu = kind == _DLPACK_CPU
    context = f.on_host if on_cpu else devices.on_stream(gpu, execution.stream)
    arguments = *arrays[: f.input_count], *how.scalars
    _native.call(f.address, context, arguments, outs, how.axes, _export, _unneeded, None)


def _forward(how: _Call, *primals: Any) -> tuple[tuple[Any, ...], Any]:
    if any(each.perturbed for each in primals[how.f.input_count :]):
        raise OpkilnError(Status.ARGUMENT, f"{how.f.op.name}: no gradient reaches what out= holds")
    arrays = [each.value for each in primals]
    # What is wanted is kept as the structure of a tree, which no trace sees.
    wanted = dict.fromkeys(i for i, each in enumerate(primals) if each.perturbed)
    return _trace(how, *arrays), (arrays[: how.f.input_count], wanted)


def _backward(how: _Call, kept: Any, seeds: tuple[Any, ...]) -> tuple[Any, ...]:
    inputs, wanted = kept
    floats = [
        _varying_as(inputs, jnp.zeros(x.shape, x.dtype)) if isinstance(x, SymbolicZero) else x
        for x in seeds
        if jnp.issubdtype(x.dtype, jnp.inexact)
    ]
    found = how.f.gradients([*wanted], (*inputs, *how.scalars), floats, how.axes)
    return *found, *[None] * how.outs.count(None)
