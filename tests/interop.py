"""opkiln beside real PyTorch and CuPy: DLPack both ways, the app's stream, and CUDA graphs.

usage: PYTHONPATH=python python3 tests/interop.py BUILD DLPACK_H [CHECK...]

It needs PyTorch 2.9 or later, and a dlpack.h of version 1, such as its include/ATen/dlpack.h.
Without a GPU or CuPy, the checks that need them are skipped.
"""

import gc
import sys
import traceback
from pathlib import Path

import torch
from interop_support import Bridge, load

from opkiln import ALL_AXES, OpkilnError, Tensor

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
DTYPES += [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
CHECKS = {}


class Skipped(Exception):
    pass


def check(function):
    CHECKS[function.__name__] = function
    return function


def need_gpu():
    if not GPU:
        raise Skipped("no GPU")


def import_cupy():
    need_gpu()
    try:
        import cupy
    except ImportError:
        raise Skipped("no CuPy") from None
    return cupy


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def bits(x):
    return x.contiguous().view(torch.uint8)


def refusal(call):
    try:
        call()
    except OpkilnError as error:
        return str(error)
    raise AssertionError("the call was not refused")


@check
def torch_tensors_of_every_dtype_go_both_ways(okl):
    for name in [*DTYPES, "bfloat16", "float8_e4m3fn", "float8_e5m2"]:
        x = (torch.arange(35).reshape(5, 7) % 9).to(getattr(torch, name)).to(DEVICE)
        for versioned in False, True:
            part = x.T[1:, ::2]
            assert okl.view(part, versioned).raw.data == part.data_ptr()
            made = okl.call("copy", okl.view(part, versioned))
            address = made.raw.data
            back = torch.from_dlpack(okl.export(made.permute(1, 0), versioned))
            assert (back.dtype, back.data_ptr()) == (x.dtype, address), name
            assert torch.equal(bits(back.cpu().T), bits(x.cpu().T[1:, ::2])), name
            assert okl.context.stat("bytes_in_use") == part.nbytes
            del back
            assert okl.context.stat("bytes_in_use") == 0, (
                "PyTorch's call of the deleter freed nothing"
            )


@check
def torch_memory_is_written_in_place(okl):
    x, row = random(64, 33), random(33)
    wanted = x.clone()
    wanted[3:, 1::2] += row[1::2]
    okl.call("add", x[3:, 1::2], row[1::2].expand(61, 16), out=x[3:, 1::2])
    assert torch.equal(x, wanted)
    for odd in random(), random(0, 3), random(8).cpu(), random(1 << 25):
        assert torch.equal(torch.from_dlpack(okl.export(okl.call("neg", odd))).cpu(), -odd.cpu())


@check
def cupy_arrays_go_both_ways(okl):
    cupy = import_cupy()
    with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):
        for name in DTYPES:
            x = (cupy.arange(35).reshape(5, 7) % 9).astype(name)
            for versioned in False, True:
                made = okl.call("copy", okl.view(x[::-1, 1::2], versioned))
                address = made.raw.data
                back = cupy.from_dlpack(okl.export(made, versioned))
                assert (back.dtype, back.data.ptr) == (x.dtype, address), name
                assert (back.get() == x.get()[::-1, 1::2]).all(), name
                del back
                assert okl.context.stat("bytes_in_use") == 0
        x = cupy.ndarray(6, "float32", cupy.cuda.malloc_managed(24))
        x[:] = cupy.arange(6)
        okl.call("square", x, out=x)
        flipped = cupy.from_dlpack(okl.export(okl.view(x).flip(-1)))
        assert flipped.tolist() == [25, 16, 9, 4, 1, 0]


@check
def calls_keep_their_place_in_the_apps_stream(okl):
    need_gpu()
    x, y = torch.zeros(1 << 20, device=DEVICE), torch.empty(1 << 20, device=DEVICE)
    for warm in False, True:
        torch.cuda._sleep(400_000_000)
        x += 3
        okl.call("square", x, out=y)
        z = y + 1
        assert not (warm and torch.cuda.current_stream().query()), "the call waited"
        assert torch.equal(z, x * x + 1)


def replay(okl, ins, outs, work, reference, warm=True, tolerance=0.0):
    """Captures `work`, and replays it on new inputs while the pool serves other tensors."""
    need_gpu()
    if warm:
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        work()
    # Tensors of every size that the graph's scratch might have; a replay must leave them alone.
    sizes = sorted({int(256 * 1.09**step) for step in range(140)})
    ones = [torch.ones(1, dtype=torch.uint8, device=DEVICE).expand(size) for size in sizes]
    others = [torch.from_dlpack(okl.export(okl.call("copy", one))) for one in ones]
    for _ in range(3):
        for x in ins:
            x.copy_(random(*x.shape))
        for out in outs:
            out.fill_(float("nan"))
        wanted = reference(*(x.double() for x in ins))
        graph.replay()
        for out, right in zip(outs, wanted, strict=True):
            error = (out.double() - right).abs().max() / right.abs().max()
            assert error <= tolerance, f"an error of {error}"
    assert all(other.eq(1).all() for other in others), "a replay wrote in memory of the pool"


@check
def graph_of_softmax(okl):
    ins = [random(512, 1000), random(2, 1 << 21)]
    outs = [torch.empty_like(x) for x in ins]

    def work():
        for x, out in zip(ins, outs, strict=True):
            okl.call("softmax", x, out=out, axes=[-1])

    replay(okl, ins, outs, work, lambda *xs: [x.softmax(-1) for x in xs], tolerance=1e-5)


@check
def graph_of_a_big_sum_with_a_temporary(okl):
    x, out = random(1 << 24), random()

    def work():
        squares = okl.call("square", x)
        okl.call("sum", squares, out=out, axes=ALL_AXES)
        squares.free()

    replay(okl, [x], [out], work, lambda x: [x.square().sum()], tolerance=1e-5)


def graph_of_products(okl, dtype, tolerance):
    sizes = [(256, 512, 384), (8, 1 << 17, 8)]  # the deep one is cut into slices
    pairs = [(random(m, k, dtype=dtype), random(k, n, dtype=dtype)) for m, k, n in sizes]
    outs = [random(m, n, dtype=dtype) for m, _, n in sizes]

    def work():
        for pair, out in zip(pairs, outs, strict=True):
            okl.call("matmul", *pair, out=out)

    ins = [*pairs[0], *pairs[1]]
    replay(okl, ins, outs, work, lambda a, b, c, d: [a @ b, c @ d], tolerance=tolerance)


@check
def graph_of_f32_matmul(okl):
    graph_of_products(okl, torch.float32, 1e-4)


@check
def graph_of_bf16_matmul(okl):
    graph_of_products(okl, torch.bfloat16, 2**-7)


@check
def graph_of_overlap_concat_and_torch_ops(okl):
    x, out = random(300, 300), random(300, 600)

    def work():
        okl.call("copy", x.T, out=x)
        x.mul_(2)
        okl.concat(x, x.T, out=out)
        out.neg_()

    replay(okl, [x], [out], work, lambda x: [-2 * torch.cat([x.T, x], 1)])


@check
def graph_of_first_calls(okl):
    """Kernels are compiled and loaded, and memory is allocated, during the capture."""
    x, y = random(1 << 22, dtype=torch.float16), random(1 << 22, dtype=torch.float16)
    top = random(dtype=torch.float16)

    def work():
        okl.call("gelu", x, out=y)
        okl.call("amax", x, out=top, axes=ALL_AXES)

    def reference(x):
        return [torch.nn.functional.gelu(x), x.max()]

    for warm in False, True:
        replay(okl, [x], [y, top], work, reference, warm, tolerance=2**-10)


@check
def calls_that_wait_are_refused_and_the_capture_goes_on(okl):
    x, out, host = random(8), random(8), torch.zeros(8)
    indices = torch.arange(8, device=DEVICE)

    def work():
        waiting = [
            lambda: okl.call("neg", x, out=host),
            lambda: okl.call("neg", host, out=x),
            lambda: okl.call("take", x, indices, out=x),
            lambda: okl.concat(x, out=host),
            okl.context.sync,
        ]
        assert all("CUDA graph" in refusal(call) for call in waiting)
        okl.call("take_or_zero", x, indices, out=out)

    replay(okl, [x], [out], work, lambda x: [x], warm=False)


@check
def bad_tensors_are_refused(okl):
    packed = torch.zeros(4, dtype=torch.uint8, device=DEVICE).view(torch.float8_e4m3fnuz)
    assert "no such dtype" in refusal(lambda: okl.call("copy", packed))
    assert "OKL_EMPTY" in refusal(lambda: okl.export(Tensor(okl.library)))


def main(build, dlpack_header, *chosen):
    library = load(Path(build).resolve(), dlpack_header)
    counts = dict.fromkeys(["passed", "failed", "skipped"], 0)
    for name in chosen or CHECKS:
        if GPU:
            torch.cuda.set_stream(torch.cuda.Stream())
        okl = Bridge(library, torch.cuda.current_stream().cuda_stream if GPU else None)
        try:
            CHECKS[name](okl)
            verdict, note = "passed", ""
        except Skipped as reason:
            verdict, note = "skipped", f": {reason}"
        except Exception:
            verdict, note = "failed", f"\n{traceback.format_exc()}"
        print(f"{verdict} {name}{note}", flush=True)
        counts[verdict] += 1
        gc.collect()
        okl.context.close()
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return counts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[2:] else __doc__)
