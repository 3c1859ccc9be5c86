"""Where each node of a graph is worked out: in the outermost loop that has its indices."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import Generic, TypeVar

from gen.graph import IN_STEP, Vertex, reachable

_Do = TypeVar("_Do", bound=IntEnum)


class Scopes(Generic[_Do]):
    """A fold's index may have the number of one outside it, so a node can be in several scopes."""

    def __init__(self, roots: Iterable[Vertex[_Do]]) -> None:
        self._bodies: dict[Vertex[_Do], list[Vertex[_Do]]] = {}
        self._needs: dict[Vertex[_Do], list[Vertex[_Do]]] = {}
        for node in reachable(roots):
            if node.bound:
                self._open(node)

    def needs(self, node: Vertex[_Do]) -> Sequence[Vertex[_Do]]:
        """What must be worked out before it: its args, or what a fold takes from outside."""
        return self._needs.get(node, node.args)

    def body(self, fold: Vertex[_Do]) -> list[Vertex[_Do]]:
        """What its loop works out, each after its needs. Inner folds stand for their own bodies."""
        return self._bodies[fold]

    def outside(self, roots: Iterable[Vertex[_Do]]) -> list[Vertex[_Do]]:
        """The same, of what is in no loop."""
        return self._gather(roots, None)

    def _open(self, fold: Vertex[_Do]) -> None:
        nodes = self._gather(fold.args, fold)
        self._bodies[fold] = [node for node in nodes if _is_within(node, fold)]
        self._needs[fold] = [node for node in nodes if not _is_within(node, fold)]

    def _gather(self, roots: Iterable[Vertex[_Do]], fold: Vertex[_Do] | None) -> list[Vertex[_Do]]:
        seen = set(roots)
        pending = list(seen)
        while pending:
            node = pending.pop()
            if fold is None or _is_within(node, fold):
                pending += (fresh := set(self.needs(node)) - seen)
                seen |= fresh
        return sorted(seen, key=lambda node: node.serial)


def _is_within(node: Vertex[_Do], fold: Vertex[_Do]) -> bool:
    """A recurrence's step has no value but in its own loop, wherever that is."""
    return bool(node.free & fold.bound or node.varies & IN_STEP)
