"""Lowers scans, and recurrences along an index."""

from gen.back.folds import Folds
from gen.back.stages import Stages
from gen.back.values import Value, Values
from gen.ir import Node
from gen.passes.work import Unsupported


class Scans:
    def __init__(self, make: Values, stages: Stages, folds: Folds) -> None:
        self._make, self._stages, self._folds = make, stages, folds

    def value(self, node: Node, args: list[Value]) -> Value:
        raise Unsupported("no family runs scans yet")
