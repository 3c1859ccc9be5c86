"""Calls for tests/interop.py, in which tensors cross only as DLPack capsules."""

import ctypes
import subprocess
import tempfile
from ctypes import POINTER, c_char_p, c_void_p, py_object
from pathlib import Path

from opkiln import Context, Library, Status, Tensor, abi

ROOT = Path(__file__).resolve().parent.parent
NAMES = {False: b"dltensor", True: b"dltensor_versioned"}  # by whether it is versioned


def _python(name, *types):
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
new_capsule = _python("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)


def load(build, dlpack_header):
    """tests/interop.c over that dlpack.h, and through it the library in `build`."""
    with tempfile.TemporaryDirectory() as folder:
        shim = f"{folder}/interop.so"
        flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
        link = [f"-L{build}", f"-Wl,-rpath,{build}", "-lopkiln"]
        source = ["-include", dlpack_header, ROOT / "tests/interop.c"]
        subprocess.run(["cc", *flags, *source, "-o", shim, *link], check=True)
        return Library(shim)


class Exported:
    """What from_dlpack takes. Its reader must use the context's stream."""

    def __init__(self, capsule, device):
        self.__dlpack__ = lambda **_: capsule
        self.__dlpack_device__ = lambda: device


class Bridge:
    """A context on a CUDA stream, given as a number, or else on the cpu."""

    def __init__(self, library, stream=None):
        self.library, self.borrowed = library, []
        if stream is None:
            self.context, self.device = Context.open(library, "cpu"), (1, 0)
        else:
            self.context, self.device = Context.open_cuda(library, 0, stream), (2, 0)

    def view(self, x, versioned=True):
        if x is None or isinstance(x, Tensor):
            return x
        options = {"max_version": (1, 1)} if versioned else {}
        if x.__dlpack_device__()[0] in (2, 13):
            options["stream"] = -1  # the order of the work is the test's own business
        self.borrowed.append(x.__dlpack__(**options))
        name = NAMES[versioned]
        take = self.library.function(f"from_{name.decode()}", abi.okl_tensor, abi.CONTEXT, c_void_p)
        managed = capsule_pointer(self.borrowed[-1], name)
        return Tensor(self.library, take(self.context.raw, managed))

    def export(self, tensor, versioned=True):
        name, managed = NAMES[versioned], c_void_p()
        parameters = POINTER(abi.okl_tensor), POINTER(c_void_p)
        self.library.function(f"to_{name.decode()}", Status, *parameters)(tensor.raw, managed)
        return Exported(new_capsule(managed, name, None), self.device)

    def call(self, op, *ins, out=None, axes=()):
        """Returns the output, which opkiln allocates unless it is given."""
        return self.context.call(op, [self.view(out)], [*map(self.view, ins)], axes=axes)[0]

    def concat(self, *ins, out):
        self.context.bind_concat(self.view(out), [*map(self.view, ins)], -1).run()
