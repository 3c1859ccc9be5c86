"""The passes of an op so far, and what they have left in scratch memory."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from gen.dtypes import DType
from gen.ir import Do, Form, Lies, Node, Op
from gen.passes.framing import Output, Request, frame_pass
from gen.passes.gradient import find_factors, whole_outputs
from gen.passes.ranges import Ranges
from gen.passes.scanning import (
    Sweep,
    totals_to_store,
)
from gen.passes.work import FIRST_SCRATCH, Axis, Choice, Family, Pass, Scratch, Unsupported

MOST_SCRATCH = 96  # OKL_MAX_SCRATCH
_MOST_TOTALS = 8  # that one pass stores for the rows of a frame

Over = tuple[Node, ...]  # the ranges of a fold


class Schedule:
    def __init__(self, op: Op, form: Form, ranges: Ranges, scratch: list[Scratch]) -> None:
        self._form, self._ranges = form, ranges
        self._own = len(op.outputs) + len(op.inputs)
        self._stored: dict[Node, Node] = {}  # with the read of each
        self._scratch = scratch
        self.added_to: set[int] = set()  # the tensors that do not keep what is first written there
        self.passes: list[Pass] = []
        self._whole = whole_outputs(op, form)
        self.of_product = 0  # as in Nest

    def axes(self, numbers: Sequence[int]) -> tuple[Axis, ...]:
        return tuple(filter(None, (self._ranges.of[number].own for number in numbers)))

    def _axes_of(self, over: Over) -> tuple[Axis, ...]:
        return self.axes([span.number for span in over])

    def _now(self, nodes: Sequence[Node]) -> tuple[Node, ...]:
        """With reads of what has been stored so far, which may itself have had such reads."""
        now = tuple(self._ranges.graph.replace(nodes, self._stored))
        return now if now == tuple(nodes) else self._now(now)

    def _read(self, tensor: int, axes: Sequence[Axis], type: DType) -> Node:
        ranges = self._ranges
        subscripts = [ranges.call("sub", ranges.index(axis.index), axis.start) for axis in axes]
        return ranges.graph.node(Do.READ, type, *subscripts, number=tensor)

    def reserve(
        self,
        dtype: DType,
        axes: tuple[Axis, ...],
        lies: Lies = Lies.BY_INDICES,
        of: int | None = None,
    ) -> int:
        if len(self._scratch) == MOST_SCRATCH:
            raise Unsupported(
                f"it needs more than {MOST_SCRATCH} tensors of scratch memory; split it in two"
            )
        tensor = FIRST_SCRATCH + len(self._scratch)
        self._scratch.append(Scratch(dtype, axes, lies, of))
        self._ranges.dtypes[tensor] = dtype
        return tensor

    @contextmanager
    def _under(self, choice: Choice, holds: bool) -> Iterator[None]:
        """The passes that are added run only then, so later ones cannot use what they store."""
        first, stored = len(self.passes), dict(self._stored)
        yield
        for n, each in enumerate(self.passes[first:], first):
            self.passes[n] = replace(each, choices=((choice, holds), *each.choices))
        self._stored = stored

    def only_when(self, when: tuple[Node, bool] | None) -> AbstractContextManager[None]:
        """As in Write."""
        if not when:
            return nullcontext()
        return self._under(Choice(when[0], "where it scatters whole rows"), when[1])

    @contextmanager
    def in_rounds(self, index: int | None) -> Iterator[None]:
        """The passes that are added run once for each value of the index, if there is one."""
        first, stored = len(self.passes), dict(self._stored)
        yield
        if index is not None:
            (axis,) = self.axes([index])
            self.passes[first:] = [replace(each, rounds=axis) for each in self.passes[first:]]
            self._stored = stored

    def _store_totals(self, results: Sequence[Node], per_row: bool) -> Sequence[Node]:
        """In an op with axes, a pass that has a scan reads a row just once."""
        while totals := totals_to_store(results, per_row)[:_MOST_TOTALS]:
            outputs = tuple(
                Output(self.reserve(each.type, (), Lies.BY_ROW), (), each) for each in totals
            )
            self.passes.append(self._framed(Request(None, outputs), per_row=True))
            graph = self._ranges.graph
            reads = {v: graph.node(Do.INPUT, v.type, number=tensor) for tensor, _, v in outputs}
            results = graph.replace(results, reads)
        return results

    def _frame_outputs(self, results: Sequence[Node]) -> tuple[Output, ...]:
        """A gradient's have none for whole inputs, but may have that of a matmul."""
        outputs = [Output(n, (), value) for n, value in enumerate(results) if n not in self._whole]
        if (its := find_factors(self._form)) and its.outputs:
            self.of_product = self.reserve(its.stored, (), Lies.BY_ROW)
            outputs += [] if its.seed else [Output(self.of_product, (), results[its.outputs[0]])]
        return tuple(outputs)

    def _sweep(
        self,
        group: Sequence[Output],
        frame: tuple[Axis, ...],
        sweep: Sweep,
        aim: Sequence[Node] = (),
    ) -> None:
        outputs = tuple(each._replace(value=self._now([each.value])[0]) for each in group)
        whole = tuple(axis for axis in frame if axis.index != sweep.along) + self.axes(
            [sweep.along]
        )
        over = next((fold.args[1:] for fold in sweep.folds), ())
        request = Request(whole, outputs, Family.SCAN, over, aim=self._now(aim))
        self.passes.append(self._framed(request, per_row=bool(over)))

    def _framed(
        self,
        request: Request,
        repeats: bool = False,
        *,
        per_row: bool = False,
        once: int = 0,
        across: int = 0,
        write: str = "=",
    ) -> Pass:
        made = frame_pass(request, self._ranges, self._own, self._form.dtypes[self._own :])
        has_rows = made.work.family in (Family.ROWS, Family.SCAN)
        rows = per_row if has_rows or request.frame is not None else None
        work = replace(made.work, per_row=rows, once=once, across=across, write=write)
        sums = bool(self._form.gradient) and request.frame is None and not per_row
        return replace(made, work=replace(work, sums=sums), repeats=repeats)
