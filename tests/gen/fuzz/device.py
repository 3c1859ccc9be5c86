"""Makes the model's calls on a device."""

from ctypes import POINTER

import numpy as np

from opkiln import Context, Library, OpkilnError, Status, abi

from .numbers import COMPLEX, FLOAT, SIZE, decode, encode


def _scalar(value, dtype):
    return complex(*value) if dtype in COMPLEX else float(value) if dtype in FLOAT else value


def _bytes(tensor):
    return np.frombuffer(bytearray().join(encode(x, tensor.dtype) for x in tensor.values), np.uint8)


def _values(data, dtype):
    return [decode(element.tobytes(), dtype) for element in data.reshape(-1, SIZE[dtype])]


class Device:
    """`nvrtc` stands for `cuda` over a fake driver: kernels are compiled, but do not run."""

    def __init__(self, build, name):
        self.name, self.runs = name, name != "nvrtc"
        if self.runs:
            self._context = Context.open(Library(build / "libopkiln.so"), name)
        else:
            fake = Library(build / "libfake_gpu.so")
            opener = fake.function("open_fake_gpu", Status, POINTER(abi.CONTEXT))
            self._context = Context(fake, opener)

    def call(self, op, call, outputs):
        """The error or None, and what the buffer of each output then holds."""
        context, error = self._context, None
        hosts = [_bytes(t) for t in call.tensors]
        buffers = [context.call("copy", [None], [host])[0] for host in hosts]
        views = [
            buffer.view_as(t.dtype).strided(t.shape, t.strides, t.offset)
            for t, buffer in zip(call.tensors, buffers, strict=True)
        ]
        scalars = [*map(_scalar, call.scalars, call.form.dtypes[len(views) :])]
        try:
            context.call(op, views[:outputs], views[outputs:], scalars, call.axes)
        except OpkilnError as raised:
            error = raised
        results = []
        for t, host, buffer in zip(call.tensors[:outputs], hosts, buffers, strict=False):
            context.call("copy", [host], [buffer])
            results.append(_values(host, t.dtype))
        for buffer in buffers:
            buffer.free()
        return error, results
