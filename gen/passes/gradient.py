"""The outputs of a gradient with a frame that are for whole inputs, and so get no terms from it.

The call multiplies out those of a matmul's factors, from the gradient of the product.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gen.dtypes import DType
from gen.ir import Do, Form, Op
from gen.passes.work import Pass


@dataclass(frozen=True)
class Factored:
    """A matmul, and how the call finds its gradient."""

    a: int
    b: int
    type: DType  # in which it is summed
    outputs: tuple[int, ...]  # for its factors
    twice: bool  # both sides add to the one output
    stored: DType  # what its gradient is stored as
    seed: int  # the input that that is, or 0


def whole_outputs(op: Op, form: Form) -> list[int]:
    tensors = (*op.outputs, *op.inputs)
    return [
        n for n, of in enumerate(form.gradient.of if form.gradient else ()) if tensors[of].whole
    ]


def find_factors(form: Form) -> Factored | None:
    if not form.gradient or not form.gradient.product:
        return None
    product = form.gradient.product
    a, b = (arg.number for arg in product.args)
    outputs = tuple(sorted({n for n in form.gradient.factors if n is not None}))
    twice = len(outputs) == 1 and None not in form.gradient.factors
    value = form.results[outputs[0]] if outputs else product
    takes_units = form.dtypes[a] is form.dtypes[b] and form.dtypes[a].size == 2
    stored = form.dtypes[a] if takes_units else product.type
    is_seed = value.do is Do.INPUT and value.number in form.gradient.seeds
    in_place = is_seed and (form.dtypes[value.number] is stored or not takes_units)
    return Factored(a, b, product.type, outputs, twice, stored, value.number * in_place)


def cleared_outputs(op: Op, form: Form, passes: Sequence[Pass]) -> list[int]:
    written = {view.tensor for each in passes for view in each.views[: len(each.work.results)]}
    written.update(its.outputs if (its := find_factors(form)) else ())
    return [n for n in whole_outputs(op, form) if n not in written]
