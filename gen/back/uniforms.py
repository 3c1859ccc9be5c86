"""Chooses the uniforms: values that all elements have in common, which the host works out."""

from collections.abc import Sequence
from dataclasses import dataclass

from gen.back.values import OFFSET, Tag, Value
from gen.dtypes import Kind
from gen.graph import reachable
from gen.passes.work import Unsupported

MAX_WORDS = 256
_HOIST_WORDS = 64  # past this, kernels get the scalars and metadata and work the rest out
_HOST_ONLY = {Tag.SCALAR, Tag.GIVEN, Tag.PLACED, Tag.FRAME, Tag.ROW_LENGTH, Tag.OF_ROUND}
_HOST_ONLY |= {Tag.CALL_FRAME}


@dataclass(frozen=True)
class Uniforms:
    """Kernels get them as 64-bit words: two for a complex number, and one for any other."""

    words: dict[Value, int]  # the first of each
    count: int


def choose_uniforms(roots: list[Value], totals: Sequence[Value] = ()) -> Uniforms:
    """The words of `totals` come last, and are left for a kernel to fill in."""
    for hoist, most in ((True, _HOIST_WORDS), (False, MAX_WORDS)):
        if (uniforms := _gather(roots, hoist)).count <= most:
            words, count = dict(uniforms.words), uniforms.count
            for total in totals:
                words[total], count = count, count + _size(total)
            if count <= MAX_WORDS:
                return Uniforms(words, count)
    raise Unsupported(f"it reads more than {MAX_WORDS} scalars and items of metadata")


def can_hoist(roots: list[Value]) -> bool:
    """Whether the host works out all that it could."""
    return _gather(roots, True).count <= _HOIST_WORDS


def _gather(roots: list[Value], hoist: bool) -> Uniforms:
    def is_passed(value: Value) -> bool:
        if value.varies or value.do in (Tag.LITERAL, Tag.DTYPE) or value.type is OFFSET:
            return False
        return hoist or value.do in _HOST_ONLY

    words, count = {}, 0
    for value in filter(is_passed, reachable(roots, lambda value: not is_passed(value))):
        words[value] = count
        count += _size(value)
    return Uniforms(words, count)


def _size(value: Value) -> int:
    return 2 if value.type.kind is Kind.COMPLEX else 1
