"""opkiln over PyTorch's tensors and stream."""

from pathlib import Path

import torch

from opkiln import DTYPE_NAMES, Context, Library, Status, Tensor

DTYPES = {ours: getattr(torch, name) for ours, name in DTYPE_NAMES.items()}
NAMES = {dtype: ours for ours, dtype in DTYPES.items()}


def open_context(build: Path, device: str) -> Context:
    """With the ops of bench/*.ops. On CUDA it works on PyTorch's current stream."""
    # Reached through the ops' library, libopkiln.so is sure to be the one they register with.
    library = Library(build.resolve() / "libbench_ops.so")
    library.function("bench_register", Status)()
    if device.startswith("cuda") and torch.cuda.is_available():
        torch.cuda.set_device(int(device[5:] or 0))
        stream = torch.cuda.current_stream()
        return Context.open_cuda(library, stream.device.index, stream.cuda_stream)
    return Context.open(library, device)


def wrap(context: Context, x: torch.Tensor) -> Tensor:
    assert x.is_contiguous()
    if x.is_cuda:
        return context.wrap(x.data_ptr(), x.nbytes, NAMES[x.dtype], x.shape, owner=x)
    return Tensor.host(context.library, x.data_ptr(), NAMES[x.dtype], x.shape, owner=x)
