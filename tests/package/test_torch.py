"""opkiln.compile's functions, on PyTorch's tensors."""

import copy
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from package_support import SPEC
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import silu
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import opkiln
from opkiln import OpkilnError

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")


@pytest.fixture(scope="module")
def ops():
    return opkiln.compile(SPEC)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(1)
    with torch.device(request.param):
        yield request.param


@pytest.fixture
def without_the_table(monkeypatch):
    """As before PyTorch 2.10."""
    monkeypatch.setattr("opkiln.adapters.torch._EXPORT", torch.utils.dlpack.to_dlpack)


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("name", opkiln.DTYPE_NAMES.values())
def test_every_dtype_crosses(device, name):
    x = (torch.arange(35).reshape(5, 7) % 9).to(getattr(torch, name)).T[1:, ::2]
    got = opkiln.catalogue.copy(x)
    assert (got.dtype, got.device, got.is_contiguous()) == (x.dtype, x.device, True)
    assert torch.equal(got.cpu().view(torch.uint8), x.cpu().contiguous().view(torch.uint8))


@pytest.mark.parametrize("older", [False, True])
def test_views_are_read_and_written_where_they_lie(ops, device, older, request):
    if older:
        request.getfixturevalue("without_the_table")
    x, row = torch.randn(8, 6), torch.randn(3)
    wanted = x.clone()
    wanted[1:, ::2] = silu(x[1:, ::2]) * row
    part, version = x[1:, ::2], x._version
    assert ops.gated(part, row, out=part) is part and x._version > version
    assert_close(x, wanted)
    for odd in torch.randn(()), torch.randn(0, 3), row.expand(4, 3), torch.nn.Parameter(row):
        assert_close(ops.gated(odd, odd), silu(odd) * odd)
    assert_close(opkiln.catalogue.fill(2, out=torch.empty(2)), torch.full([2], 2.0))
    assert_close(opkiln.catalogue.cast(x, dtype=torch.bfloat16), x.bfloat16())


def test_lazy_conjugates_and_negatives_have_their_values(device):
    z = torch.randn(4, dtype=torch.complex64)
    for view in z.conj(), z.conj().imag:
        assert_close(opkiln.catalogue.copy(view), view + 0)
        with pytest.raises(OpkilnError, match="conjugated or negated"):
            opkiln.catalogue.copy(view + 0, out=view)


def test_gradients_are_those_of_finite_differences(ops, device):
    rows = torch.tensor([2, 0, 2], dtype=torch.int32)
    for f, inputs in [
        (ops.gated, [leaf(3, 4), leaf(4)]),
        (ops.gated, [leaf(3, 1).detach(), leaf(4)]),
        (lambda x: ops.scaled(x, 3, 1), [leaf(2)]),
        (lambda x: ops.moments(x, axes=0)[0], [leaf(3, 4)]),
        (lambda x: ops.gram(x.T), [leaf(3, 4)]),
        (lambda x: ops.add_rows(x, rows, shape=(3, 4)), [leaf(3, 4)]),
        (lambda x: ops.add_rows(x, rows, out=x.new_ones(4, 4)[1:]), [leaf(3, 4)]),
        (lambda x: opkiln.catalogue.softmax(x, axes=(0, 2)), [leaf(2, 3, 2)]),
    ]:
        assert torch.autograd.gradcheck(f, inputs, check_batched_grad=False)


def test_a_clause_is_followed_and_integers_are_not_tracked(ops):
    x = leaf(3)
    ops.rounded(x).sum().backward()
    assert x.grad.tolist() == [1, 1, 1] and not ops.moments(x)[1].requires_grad
    with torch.no_grad():
        assert not ops.rounded(x).requires_grad and ops.rounded(x, out=x) is x


def test_more_inputs_than_one_gradient_can_have():
    names = [f"x{n}" for n in range(9)]
    terms = " + ".join(f"{n} * {name}" for n, name in enumerate(names))
    f, xs = opkiln.compile(f"op f({', '.join(names)}) for f64 = {terms}").f, [leaf() for _ in names]
    f(*xs).backward()
    assert [x.grad.item() for x in xs] == [*range(9)]


def test_no_gradient_is_silently_wrong(ops):
    x, w = torch.randn(3, dtype=torch.float64), leaf(3)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        ops.gated(x, w, out=x).sum().backward()
    x = x.detach()
    made = ops.gated(x, w)
    ops.rounded(x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        made.sum().backward()
    with pytest.raises(OpkilnError, match="requires grad"):
        ops.gated(x, x, out=w * 1)
    with pytest.raises(OpkilnError, match="may overlap"):
        opkiln.catalogue.sincos(w, out=(x, x))
    with pytest.raises(OpkilnError, match="complex tensors"):
        opkiln.catalogue.abs(w * 1j).sum().backward()
    (slope,) = torch.autograd.grad(ops.gated(w, x).sum(), w, create_graph=True)
    with pytest.raises(OpkilnError, match="gated: its gradient has no gradient"):
        slope.sum().backward()
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="jvp"):
        ops.rounded(torch.autograd.forward_ad.make_dual(x, x))
    made = ops.peaks(w.float(), torch.zeros(3, dtype=torch.int32), shape=1)
    with pytest.raises(opkiln.SpecError, match="'max=' depends on what the output held"):
        made.backward()


def test_tensors_with_no_plain_memory_are_refused(ops):
    x, freed = torch.ones(2, 2), torch.ones(2, 2).unbind()
    freed[0].untyped_storage().resize_(0)
    for odd, words in [
        (x.to_sparse(), "'up': it is sparse"),
        (x.to("meta"), "'up': it is on meta"),
        (freed[0], "'up': this Tensor has no memory"),
        (freed[1], "'up': this Tensor has no memory"),
        (x.to(torch.float8_e4m3fnuz), "'up': opkiln has no such dtype"),
        (np.ones(2, "f4"), "'up': it is a numpy.ndarray"),
        (2.0, "'up': it is a float"),
    ]:
        with pytest.raises(OpkilnError, match=words):
            ops.gated(x, odd)
    with pytest.raises(OpkilnError, match=r"'up': it is a torch\.Tensor"):
        ops.gated(np.ones(2, "f4"), x)
    with pytest.raises(OpkilnError, match="'out': this Tensor has no memory"):
        ops.gated(x[0], x[0], out=freed[1])
    for transform in torch.vmap, torch.func.functionalize:
        with pytest.raises(OpkilnError, match="no memory of its own"):
            transform(lambda y: ops.gated(x[0, 0], y[1:]))(x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_trace_leaves_a_call_out(ops):
    x = torch.ones(3)
    for trace in lambda f: torch.jit.trace(f, x), lambda f: make_fx(f)(x):
        with pytest.raises(OpkilnError, match="would leave it out"):
            trace(lambda y: ops.rounded(y) + 1)
    with FlopCounterMode(display=False):
        assert_close(ops.rounded(x), x)


def test_options_work_under_torch_compile(ops):
    def work(x, rows):
        table = ops.add_rows(x + 1, rows, shape=(2, 3))
        return opkiln.catalogue.cast(ops.moments(table, axes=0)[0], dtype=torch.float16) * 2

    x, rows = torch.ones(2, 3), torch.zeros(2, dtype=torch.int32)
    assert torch.compile(work, backend="eager")(x, rows).tolist() == [4, 4, 4]


class Block(torch.nn.Module):
    def __init__(self, gated):
        super().__init__()
        self.gated = gated
        self.wide, self.down = torch.nn.Linear(16, 128), torch.nn.Linear(64, 1)

    def forward(self, x):
        return self.down(self.gated(*self.wide(x).chunk(2, -1)))


def losses(model, x, y):
    optimiser, found = torch.optim.SGD(model.parameters(), 0.1), []
    for _ in range(40):
        loss = (model(x) - y).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        found.append(loss.item())
    return found


@pytest.mark.parametrize("compiled", [False, True])
def test_a_model_trains_as_with_pytorchs_own_ops(ops, device, compiled):
    x = torch.randn(256, 16)
    y, ours = x[:, :1] * x[:, 1:2], copy.deepcopy(Block(ops.gated))
    theirs = Block(lambda gate, up: silu(gate) * up)
    theirs.load_state_dict(ours.state_dict())
    got = losses(torch.compile(ours, backend="aot_eager") if compiled else ours, x, y)
    assert got == pytest.approx(losses(theirs, x, y), rel=1e-3) and got[-1] < got[0] / 2


@needs_gpu
@pytest.mark.parametrize("older", [False, True])
def test_a_call_keeps_its_place_in_the_current_stream(ops, older, request):
    if older:
        request.getfixturevalue("without_the_table")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1 << 20, device="cuda")
        for warm in False, True:
            torch.cuda._sleep(400_000_000)
            x += 1
            got = ops.gated(x, x) + 1
            assert not (warm and torch.cuda.current_stream().query()), "the call waited"
            assert_close(got, silu(x) * x + 1)


@needs_gpu
def test_a_cuda_graph_holds_calls_and_their_gradients(ops):
    x, graph = torch.randn(1 << 22, device="cuda", requires_grad=True), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        (got,) = torch.autograd.grad(ops.moments(ops.gated(x, x))[0], x)
    x.data.normal_()
    graph.replay()
    assert_close(got * len(x), torch.autograd.grad((silu(x) * x).sum(), x)[0])
    opkiln.trim()


@needs_gpu
def test_devices_are_not_mixed(ops):
    x = torch.ones(2)
    with pytest.raises(OpkilnError, match="'up' is on the cpu, but 'gate' is on cuda:0"):
        ops.gated(x.cuda(), x)
    with pytest.raises(OpkilnError, match="'up' is on cuda:0, but 'gate' is on the cpu"):
        ops.gated(x, x.cuda())


LAYOUTS = {
    "DLDevice": "device_type device_id",
    "DLDataType": "code bits lanes",
    "DLTensor": "data device ndim dtype shape strides byte_offset",
    "DLManagedTensor": "dl_tensor",
    "DLManagedTensorVersioned": "version.major flags dl_tensor",
    "DLPackExchangeAPI": "header.version.major dltensor_from_py_object_no_sync current_work_stream",
}


def test_the_modules_dlpack_is_that_of_the_real_header(tmp_path):
    theirs = Path(torch.__file__).parent / "include/ATen/dlpack.h"
    if not theirs.exists() or "DLPackExchangeAPI" not in theirs.read_text():
        pytest.skip("this PyTorch has no header of DLPack 1.3")
    facts = [f"offsetof({t}, {field})" for t, fields in LAYOUTS.items() for field in fields.split()]
    facts += ["kDLCPU", "kDLCUDA", "kDLCUDAHost", "kDLCUDAManaged", "DLPACK_FLAG_BITMASK_READ_ONLY"]
    source = f"#include <stddef.h>\nconst size_t facts[] = {{{', '.join(facts)}}};"
    ours = Path(__file__).parents[2] / "python/native/dlpack_abi.h"
    command = [os.environ.get("CC", "cc"), "-S", "-o-", "-xc", "-", "-include"]
    made = [subprocess.check_output([*command, h], input=source.encode()) for h in (ours, theirs)]
    assert made[0] == made[1]
