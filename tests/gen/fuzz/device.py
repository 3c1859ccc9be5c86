"""Makes the model's calls on a device."""

import shutil
import tempfile
from ctypes import POINTER

from opkiln import Context, Library, OpkilnError, Status, Tensor, abi

from .numbers import COMPLEX, FLOAT

_FAKES = {"nvrtc": "open_fake_gpu", "plans": "open_fake_gpu_and_compiler"}


def _scalar(value, dtype):
    if dtype in COMPLEX:
        return complex(*value) if isinstance(value, tuple) else complex(value)
    return float(value) if dtype in FLOAT else int(value)


class Device:
    """`nvrtc` and `plans` are `cuda` over a fake driver, and run nothing. Only `nvrtc` compiles."""

    def __init__(self, build, name):
        self.name, self.runs = name, name not in _FAKES
        if self.runs:
            self._context = Context.open(Library(build / "libopkiln.so"), name)
        else:
            with tempfile.TemporaryDirectory() as folder:  # each fake needs a copy of its own
                fake = Library(shutil.copy(build / "libfake_gpu.so", folder))
            opener = fake.function(_FAKES[name], Status, POINTER(abi.CONTEXT))
            self._context = Context(fake, opener)

    def call(self, op, call, outputs):
        """The error or None, and the bytes that the buffer of each output then holds."""
        context, error = self._context, None
        hosts = [t.encoded() for t in call.tensors]
        buffers = [
            context.call("copy", [None], [host])[0]
            if t.home == "device"
            else Tensor.from_numpy(context.library, host)
            for t, host in zip(call.tensors, hosts, strict=True)
        ]
        views = [
            buffer.view_as(t.dtype).strided(t.shape, t.strides, t.offset)
            for t, buffer in zip(call.tensors, buffers, strict=True)
        ]
        new = [number for number in range(outputs) if call.tensors[number].home == "new"]
        given = [None if number in new else views[number] for number in range(outputs)]
        scalars = [*map(_scalar, call.scalars, call.form.dtypes[len(views) :])]
        try:
            made = context.call(op, given, views[outputs:], scalars, call.axes)
            for number in new:
                raw = made[number].raw
                assert tuple(raw.shape[: raw.rank]) == call.tensors[number].shape, call
                context.call("copy", [views[number]], [made[number]])
                made[number].free()
        except OpkilnError as raised:
            error = raised
        for number, (t, buffer) in enumerate(zip(call.tensors, buffers, strict=True)):
            if t.home == "device":
                if number < outputs:
                    context.call("copy", [hosts[number]], [buffer])
                buffer.free()
        return error, hosts[:outputs]
