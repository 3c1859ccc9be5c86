"""What a row of the table consists of, and what it is built from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from opkiln import Call, Context, Tensor

from ..peers import Run, Tensors
from ..reference import Reference, poisoned

OUT_OF_CACHE = 256 << 20  # bytes: five times an H100's cache

Binder = Callable[[Context, Sequence[Tensor], Sequence[Tensor]], Call]  # of outputs and inputs


@dataclass
class Case:
    op: str | Binder  # the latter for a function of the C API
    inputs: Tensors
    outputs: Tensors  # poisoned, or with what the op is to keep or add to
    reference: Callable[[], Reference]  # to be called before the op has run
    peers: dict[str, Run]
    scalars: Sequence[float] = ()
    axes: Sequence[int] = ()
    compared: Callable[..., Tensors] = lambda *outputs: outputs  # with the reference
    moved: int = 0  # the bytes that must move, unless those are all the operands'
    small: bool = False  # timed back to back, with a small op's time as its floor
    same_bits: bool = False  # the timed calls must leave the outputs as the first did
    rotated: Sequence[int] = ()  # the inputs of which calls take one copy after another
    rivals: dict[str, "Case"] = field(default_factory=dict)  # other ops of opkiln's, to time beside


@dataclass
class InTurn:
    """A peer that has a run for each copy of its weights."""

    runs: Callable[[], Sequence[Run]]

    def __call__(self) -> Any:
        return self.runs()[0]()


class Maker:
    """Makes seeded tensors on a device, with 1/`scale` of a row's elements."""

    def __init__(self, device: str, scale: float, half: torch.dtype) -> None:
        self.device, self.scale, self.half = device, scale, half
        self._how = {"generator": torch.Generator(device).manual_seed(1), "device": device}

    def side(self, size: int, power: int = 1) -> int:
        """One of `power` axes that shrink together."""
        return max(1, round(size / math.pow(self.scale, 1 / power)))

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, **self._how)

    def uniform(self, count: int) -> torch.Tensor:
        """In (0, 1]."""
        return 1 - torch.rand(count, dtype=torch.float64, **self._how)

    def below(self, end: int, *shape: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
        return torch.randint(end, shape, dtype=dtype, **self._how)

    def counting(self, end: int) -> torch.Tensor:
        return torch.arange(end, device=self.device)

    def sample(self, end: int, count: int) -> torch.Tensor:
        """Places on an axis: both ends, and others at random."""
        return torch.cat([self.counting(2) * (end - 1), self.below(end, count - 2)])

    def output(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return poisoned(shape, dtype, self.device)

    def copies(self, tensors: Tensors) -> list[Tensors]:
        """Those, and enough copies that none is still in a cache when its turn comes again."""
        count = math.ceil(OUT_OF_CACHE / self.scale / sum(x.nbytes for x in tensors))
        return [tensors, *([x.clone() for x in tensors] for _ in range(max(count - 1, 1)))]


def compiled(function: Callable[..., Any], *inputs: torch.Tensor) -> Run:
    made = cache(lambda: torch.compile(function, dynamic=False, fullgraph=True))
    return lambda: made()(*inputs)


def on_arrays(function: Callable[..., Any], *inputs: torch.Tensor) -> Run:
    arrays = cache(lambda: [x.numpy() for x in inputs])
    return lambda: function(*arrays())


def exactly(value: torch.Tensor) -> Reference:
    return Reference([value], [value.new_zeros((), dtype=torch.float64)], exact=True)


def of_sums(function: Callable[..., torch.Tensor], *inputs: torch.Tensor) -> Reference:
    """For a function that only adds and multiplies, so that it also gives the size of its terms."""
    wide = [x.double() for x in inputs]
    return Reference([function(*wide)], [function(*(x.abs() for x in wide))])
