"""The package in python/: that it declares what the C headers do, and what it adds to them."""

import ctypes
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from library_support import BUILD, ROOT, library, opened

from opkiln import ALL_AXES, Context, OpkilnError, Status, Tensor, abi, dtypes

needs_library = pytest.mark.skipif(not (BUILD / "libopkiln.so").exists(), reason="run make first")


def declared():
    """Expressions of C, each with its value by the package."""
    yield "OKL_MAX_RANK", abi.MAX_RANK
    yield "OKL_MAX_TENSORS", abi.MAX_TENSORS
    yield "OKL_ALL_AXES", abi.axes_mask(ALL_AXES)
    yield "(OKL_AXIS(2) | OKL_AXIS(-1))", abi.axes_mask([2, -1])
    yield "sizeof(okl_axes)", ctypes.sizeof(abi.AXES)
    for status in Status:
        yield f"OKL_ERROR_{status.name}" if status else "OKL_OK", status.value
    for dtype, code in dtypes.CODES.items():
        yield f"OKL_{dtype.upper()}", code
    for name, struct in vars(abi).items():
        if name.startswith("okl_"):
            yield f"sizeof({name})", ctypes.sizeof(struct)
            fields = {field: field for field, _ in struct._fields_}
            fields |= {x: f"as.{x}" for x in "iuf" if struct is abi.okl_scalar}
            for field, path in fields.items():
                yield f"offsetof({name}, {path})", getattr(struct, field).offset
                yield f"sizeof((({name} *)0)->{path})", getattr(struct, field).size


def switch_over(enum, values):
    """With -Werror=switch it does not compile if the package lacks a value."""
    cases = " ".join(f"case {value}:" for value in values)
    return f"void every_{enum}({enum} x) {{ switch (x) {{ {cases} break; }} }}\n"


def test_layouts_and_constants_are_those_of_the_headers():
    source = "#include <opkiln/op.h>\n"
    source += "".join(f'_Static_assert({c} == {value}, "{c}");\n' for c, value in declared())
    source += switch_over("okl_status", map(int, Status))
    source += switch_over("okl_dtype", [0, *dtypes.BY_CODE])
    flags = ["-std=c11", "-Werror=switch", f"-I{ROOT}/include", "-S", "-o-", "-xc", "-"]
    command = [os.environ.get("CC", "cc"), *flags]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_it_imports_nothing_but_numpy():
    program = (
        "import sys, numpy; before = {*sys.modules}; import opkiln\n"
        "print(*{m.split('.')[0] for m in {*sys.modules} - before} - sys.stdlib_module_names)"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "python")
    assert {*imported.split()} - {b"numpy"} == {b"opkiln"}


@needs_library
def test_a_bound_call_keeps_its_operands_and_allocates_once():
    cpu, x, got = Context.open(library(), "cpu"), np.arange(6.0).reshape(2, 3), np.empty((3, 4))
    alive, wanted = weakref.ref(x), np.hstack([x.T, x.T[::-1]])
    view = Tensor.from_numpy(library(), x).permute(1, 0)
    call = cpu.bind_concat(None, [view, view.flip(0)], -1)
    del x, view
    for _ in range(2):
        call.run()
        assert alive() is not None and cpu.stat("bytes_in_use") == got.nbytes
    cpu.call("copy", [got], call.outs)
    assert (got == wanted).all()
    cpu.close()
    with pytest.raises(OpkilnError, match="context"):
        call.run()


@needs_library
def test_a_sort_returns_the_outputs_that_are_wanted():
    cpu, x, got = opened("cpu"), np.array([[2.0, 0, 1], [5, 4, 3]]), np.empty((2, 2), np.int64)
    (indices,) = cpu.topk(x, 2, values=False)
    cpu.call("copy", [got], [indices])
    indices.free()
    assert got.tolist() == [[0, 2], [0, 1]]
    assert len(cpu.sort(x, 0, True, x, False)) == 1 and x.tolist() == [[5, 4, 3], [2, 0, 1]]
    with pytest.raises(OpkilnError, match="out of range"):
        cpu.topk(x, 2**64 + 1)


@needs_library
def test_a_graph_holds_the_calls_of_its_block():
    cpu, got = Context.open(library(), "cpu"), np.empty(3)
    (x,) = cpu.call("copy", [None], [np.arange(3.0)])
    with pytest.raises(OpkilnError, match="host tensor"), cpu.record():
        cpu.call("copy", [got], [x])
    with cpu.record() as graph:
        cpu.call("add", [x], [x, x.flip(0)])
    for _ in range(2):
        graph.replay()
    cpu.call("copy", [got], [x])
    assert got.tolist() == [4, 4, 4] and cpu.stat("bytes_in_use") == 2 * got.nbytes
    del graph
    assert cpu.stat("bytes_in_use") == got.nbytes
    cpu.close()


@needs_library
def test_a_bound_call_keeps_its_arrays():
    out = np.empty(3)
    alive, run = weakref.ref(out), opened("cpu").bind("neg", [out], [np.ones(3)]).run
    del out
    run()
    assert alive().tolist() == [-1, -1, -1]


@needs_library
@pytest.mark.parametrize(
    ("op", "x", "scalar", "status", "words"),
    [
        ("add_scalar", np.ones(2), 1, Status.SHAPE, "add_scalar"),
        ("add_scaler", np.ones(3), 1, Status.ARGUMENT, "no op named 'add_scaler'"),
        ("add_scalar", np.ones(3), 2**64, Status.VALUE, "64 bits"),
        ("add_scalar", np.ones(3, np.dtype(float).newbyteorder()), 1, Status.DTYPE, "f8"),
        ("add_scalar", np.ones(3, object), 1, Status.DTYPE, "object"),
        ("add_scalar", np.ones(3, "f8,u1")["f0"], 1, Status.ARGUMENT, "strides"),
    ],
)
def test_errors_have_a_status_and_a_message_in_any_process(op, x, scalar, status, words):
    with pytest.raises(OpkilnError) as caught:
        opened("cpu").call(op, [np.empty(3)], [x], [scalar])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.status == status and words in str(error)
