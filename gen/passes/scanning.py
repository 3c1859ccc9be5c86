"""Which scans a pass of the family SCAN runs, and which an earlier pass must store.

A scan that cannot be stored, as its range is uneven or it depends on the element of a frame, is
carried through the loop of the fold around it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gen.graph import reachable
from gen.ir import Do, Node
from gen.passes.products import factors_of
from gen.passes.ranges import Ranges, Runs, is_scan
from gen.passes.storing import Search, streams
from gen.passes.work import Axis
from gen.scopes import Scopes


class Sweep(NamedTuple):
    """A pass along one index. It has a result for each row if it has folds."""

    along: int
    scans: frozenset[Node]
    folds: frozenset[Node] = frozenset()


def has_scans(roots: Sequence[Node]) -> bool:
    return any(map(is_scan, reachable(roots)))


def find_sweep(ranges: Ranges, roots: Sequence[Node], frame: int, per_row: bool) -> Sweep | None:
    """For results with the indices in `frame`. It ends in folds only if they may be `per_row`."""
    outside = [n for n in reachable(roots, lambda node: not node.bound) if n.free == frame]
    if scans := [n for n in outside if is_scan(n) and _is_fixed(ranges, n.args[0].number)]:
        index = scans[-1].args[0]
        return Sweep(index.number, frozenset(scan for scan in scans if scan.args[0] is index))
    folds = [node for node in outside if node.do is Do.FOLD] if per_row else []
    scopes, inner = Scopes(roots), set(reachable(arg for fold in folds for arg in fold.args))
    folds = [fold for fold in folds if fold not in inner]
    for last in reversed(folds):
        if _scans_in(ranges, last, scopes):
            alike = frozenset(fold for fold in folds if fold.args[1:] == last.args[1:])
            found = (scan for fold in alike for scan in _scans_in(ranges, fold, scopes))
            return Sweep(last.args[1].number, frozenset(found), alike)
    return None


def first_to_store(
    ranges: Ranges, roots: Sequence[Node], sweep: Sweep | None
) -> tuple[Node, tuple[Axis, ...]] | None:
    """The outermost scan, or fold of one, that the sweep does not run and scratch can hold."""
    scopes, search = Scopes(roots), Search(ranges, roots, lambda _: None, False)
    runs = sweep.scans | sweep.folds if sweep else frozenset()
    for node in reversed(reachable(roots)):
        scans = is_scan(node) or (node.do is Do.FOLD and _scans_in(ranges, node, scopes))
        if scans and node not in runs and (axes := search.axes(node)) is not None:
            return node, axes
    return None


def is_better_apart(ranges: Ranges, sweep: Sweep, fold: Node) -> bool | None:
    """Of a fold in a sweep's pass: a short window stays there, and a long row gets its own."""
    if fold in sweep.folds:
        return False
    has_kernels = factors_of(ranges, fold) or streams([fold], Scopes([fold]))
    is_uneven = any(ranges.of[span.number].runs is Runs.UNEVEN for span in fold.args[1:])
    return True if has_kernels or is_uneven or fold.bound >> sweep.along & 1 else None


def _scans_in(ranges: Ranges, fold: Node, scopes: Scopes[Do]) -> list[Node]:
    """Those that run along the fold's rows."""
    (span, *more), free = fold.args[1:], fold.free | fold.bound
    if more or not _is_fixed(ranges, span.number):
        return []
    scans = filter(is_scan, scopes.body(fold))
    return [scan for scan in scans if scan.args[0].number == span.number and scan.free == free]


def _is_fixed(ranges: Ranges, number: int) -> bool:
    return ranges.of[number].runs is Runs.FIXED


def totals_to_store(roots: Sequence[Node], per_row: bool) -> list[Node]:
    """In an op with axes: some reducers that a scan's pass needs before it starts, or none."""
    nodes = reachable(roots)
    folding = [node for node in nodes if node.do in (Do.REDUCE, Do.SCAN)]
    if all(node.do is Do.REDUCE for node in folding):
        return []
    scanned: set[Node] = set()
    for node in nodes:
        if node.do is Do.SCAN or not scanned.isdisjoint(node.args):
            scanned.add(node)
    users = [arg for node in folding for arg in node.args] if per_row else [*roots]
    needed = reachable(users, lambda node: node.do is not Do.REDUCE or node in scanned)
    needed = [node for node in needed if node.do is Do.REDUCE]
    plain = [node for node in needed if node not in scanned]
    return plain or [n for n in needed if not any(m.do is Do.REDUCE for m in reachable(n.args))]


def is_per_row(roots: Sequence[Node]) -> bool:
    """In an op with axes."""
    outside = reachable(roots, lambda node: node.do is not Do.REDUCE)
    return not any(node.do in (Do.INPUT, Do.INDEX, Do.SCAN) for node in outside)
