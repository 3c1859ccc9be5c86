"""Calls that were recorded, to be replayed."""

from __future__ import annotations

from . import abi
from .library import Library


class Graph:
    """An okl_graph, of the calls that the context gets inside a `with` block.

    >>> with ctx.record() as graph:
    ...     ctx.call("add", [y], [x, y])
    >>> graph.replay()

    The caller keeps the owners of borrowed memory alive for as long as it replays.
    """

    def __init__(self, library: Library, context: abi.CONTEXT) -> None:
        self.library, self.context, self.raw = library, context, abi.GRAPH()

    def __enter__(self) -> Graph:
        self.library.c.okl_record(self.context)
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        self.library.c.okl_record_end(self.context, self.raw)
        if failure:
            self.free()

    def __del__(self) -> None:
        self.free()

    def replay(self) -> None:
        self.library.c.okl_replay(self.raw)

    def free(self) -> None:
        """Gives back its scratch memory. Replays are refused from then on."""
        self.library.c.okl_graph_free(self.raw)
        self.raw.value = None
