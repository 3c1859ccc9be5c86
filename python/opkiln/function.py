"""An op as a Python function."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from ctypes import addressof
from sys import modules
from typing import Any

from . import _native, abi, options
from .adapters import BY_TYPE
from .errors import OpkilnError
from .ops import Op

# What the library's advice to a C program means here.
_ADVICE = {
    "allocate it first": "give out= or shape=",
    "set its .dtype": "give dtype=",
    "convert it with cast": "convert it first",
}


class Function:
    """Takes the op's inputs and scalars, and gives its output, or a tuple of several.

    out     an array to write in, or a tuple with an array or None for each output
    axes    of an op that reduces: a number, several, or None for all; the last by default
    shape   of the outputs where the inputs do not imply it; they start as zeros
    dtype   of the outputs where the inputs do not imply it
    """

    def __init__(
        self, op: Op, on_host: int, home: Any, derive: Callable[[str, Sequence[str]], Function]
    ) -> None:
        """`on_host` is the context for arrays in host memory."""
        self.op, self.address, self.on_host = op, addressof(op.raw), on_host
        self.input_count = len(op.ins)
        self.takes_complex = op.takes_complex
        self.__name__ = op.name
        self.__doc__ = "\n\n".join(filter(None, (op.signature, op.doc, Function.__doc__)))
        self._home, self._derive = home, derive
        self._count = len(op.ins) + len(op.scalars)
        self._usual_axes = abi.axes_mask([-1]) if op.raw.takes_axes else 0
        self._gradients: dict[tuple[int, ...], Function] = {}

    def __repr__(self) -> str:
        return f"<opkiln op {self.op.signature}>"

    def __reduce__(self) -> tuple[object, ...]:
        return operator.getitem, (self._home, self.op.name)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if (torch := modules.get("torch")) and torch.compiler.is_dynamo_compiling():
            return torch.compiler.disable(Function.__call__)(self, *arguments, **named)
        axes, outputs = self._usual_axes, None
        if named:
            if "axes" in named:
                axes = options.axes_mask(self.op, named.pop("axes"))
            if named:
                outputs = named.pop("out", None), named.pop("shape", None), named.pop("dtype", None)
        if named or len(arguments) != self._count:
            arguments = options.in_order(self.op, arguments, named)
        if self.op.scalars:
            arguments = options.with_numbers(self.op, arguments)
        try:
            if outputs or not self.input_count:
                return self._call_with(arguments, axes, *outputs or ())
            return BY_TYPE[type(arguments[0])].call(self, arguments, None, axes)
        except OpkilnError as error:
            raise self._explained(error) from None

    def gradients(
        self, wanted: Sequence[int], arguments: Sequence[Any], seeds: Sequence[Any], axes: int
    ) -> list[Any]:
        """For each input its gradient if it is wanted, else None. `seeds` are of float outputs."""
        count, found = self.input_count, dict[int, Any]()
        adapter = BY_TYPE[type(seeds[0])]
        tensors = *arguments[:count], *seeds
        if self.takes_complex and {"c64", "c128"} & {*map(adapter.dtype_of, tensors)}:
            problem = "a call with complex tensors has no gradient; write it in real parts"
            raise OpkilnError(abi.Status.UNSUPPORTED, f"{self.op.name}: {problem}")
        given = *tensors, *arguments[count:]
        room = max(abi.MAX_TENSORS - count - len(seeds), 1)
        for start in range(0, len(wanted), room):
            some = tuple(wanted[start : start + room])
            if some not in self._gradients:
                self._gradients[some] = self._derive(self.op.name, [self.op.ins[i] for i in some])
            made = adapter.call(self._gradients[some], given, None, axes)
            found.update(zip(some, made if len(some) > 1 else [made], strict=True))
        return [found.get(i) for i in range(count)]

    def _call_with(
        self,
        arguments: tuple[Any, ...],
        axes: int,
        out: Any = None,
        shape: Any = None,
        dtype: object = None,
    ) -> Any:
        inputs, outs = arguments[: self.input_count], options.outs(self.op, out)
        first = inputs[0] if inputs else next((each for each in outs if each is not None), None)
        adapter, own = BY_TYPE[type(first)], 0
        if shape is None and dtype is None:
            return adapter.call(self, arguments, tuple([0 if x is None else x for x in outs]), axes)
        held = [each if each is None else adapter.dtype_of(each) for each in (*outs, *inputs)]
        codes = options.dtypes_of(self.op, tuple(held), dtype)
        shaped = 0 if shape is None else _native.needed(self.address)
        if shaped and not any(x is None and shaped >> i & 1 for i, x in enumerate(outs)):
            raise options.misuse(self.op, "out= leaves no output for shape=")
        for i, code in enumerate(codes):
            if outs[i] is None and code and shaped >> i & 1:
                outs[i], own = adapter.zeros(first, options.sizes(shape), code), own | 1 << i
            elif outs[i] is None:
                outs[i] = code
        return adapter.call(self, arguments, tuple(outs), axes, own)

    def _explained(self, error: OpkilnError) -> OpkilnError:
        message = error.message
        for theirs, ours in _ADVICE.items():
            message = message.replace(theirs, ours)
        lines = (f"    op {line}" for line in self.op.signature.splitlines())
        return OpkilnError(error.status, "\n".join([message, *lines]))
