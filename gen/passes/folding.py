"""The ways to run a pass whose outputs are totals of a fold, and the sizes that suit each."""

from collections.abc import Sequence
from typing import NamedTuple

from gen.graph import reachable
from gen.ir import Do, Node
from gen.passes.ranges import Ranges, Runs
from gen.passes.work import Choice, Family
from gen.scopes import Scopes

# A window gives each result one thread. Past these sizes, those would be too few and too long. Rows
# are slow at folds inside others, so those stay in a window for longer.
_FEW_RESULTS, _FEW_NESTED_RESULTS, _SHORT_FOLD = 16384, 255, 255
_FEW_NESTED_ON_CPU = 31
_SHORT_GATHER = 15  # elements, which one thread reads as fast as several would
_SHORT_INNER = 16  # terms, whose operands a device keeps in registers from round to round
_JAMMED_BYTES, _MOST_JAMMED_NODES = 64, 1024  # of a result's inner totals, and of all the rounds


class Way(NamedTuple):
    family: Family | None
    choices: tuple[tuple[Choice, bool], ...] = ()
    jam: int = 1  # the rounds that run as one, so that the folds in them share their reads


def find_ways(ranges: Ranges, folds: Sequence[Node], may_jam: bool) -> list[Way]:
    """The folds have the same ranges, and an index for each axis of the pass."""
    call, scopes, first = ranges.call, Scopes(folds), folds[0]
    body = dict.fromkeys(node for fold in folds for node in scopes.body(fold))
    inner = [node for node in body if node.do is Do.FOLD]
    few = _FEW_NESTED_RESULTS if inner else _FEW_RESULTS
    is_long = call("not", ranges.is_at_most(first.bound, _SHORT_FOLD))
    in_rows = Choice(
        call("and", ranges.is_at_most(first.free, few), is_long),
        f"for up to {few} results of over {_SHORT_FOLD} terms",
        call("and", ranges.is_at_most(first.free, _FEW_NESTED_ON_CPU), is_long) if inner else None,
    )
    if not inner and any(_gathers_a_row(node, first) for node in body):
        is_long = call("not", ranges.is_at_most(first.bound, _SHORT_GATHER))
        in_rows = Choice(is_long, f"for over {_SHORT_GATHER} terms")
    rows, others = Way(Family.ROWS, ((in_rows, True),)), ((in_rows, False),)
    jam = _most_jammed(ranges, folds, inner, scopes) if may_jam else 1
    if jam < 2:
        return [rows, Way(None, others)]
    wastes = ranges.is_at_most(first.bound, jam - 1)
    pays = Choice(
        call("not", call("or", wastes, ranges.is_at_most(inner[0].bound, _SHORT_INNER))),
        f"for inner folds of over {_SHORT_INNER} terms, {jam} at a time",
        call("not", wastes),
    )
    return [rows, Way(None, (*others, (pays, True)), jam), Way(None, (*others, (pays, False)))]


def _gathers_a_row(read: Node, fold: Node) -> bool:
    """Whether each result goes along a row of its own, at a computed place."""
    if read.do is not Do.READ or read.free != fold.free | fold.bound:
        return False
    *place, last = read.args
    is_along = last.do is Do.NAMED and last.free == fold.bound
    return is_along and not any(subscript.free & fold.bound for subscript in place)


def _most_jammed(
    ranges: Ranges, folds: Sequence[Node], inner: Sequence[Node], scopes: Scopes[Do]
) -> int:
    """More than 1 if an inner fold reads the same of each result in every round."""
    (span, *more), nodes = folds[0].args[1:], reachable(folds)
    terms = {node for fold in inner for node in scopes.body(fold)}
    reads = (node for node in terms if node.do is Do.READ)
    if (
        more
        or ranges.of[span.number].runs is not Runs.FIXED
        or not any(read.free & folds[0].free and not read.free & folds[0].bound for read in reads)
        or any(node.do is Do.FOLD for node in terms)
        or any(ranges.of[s.number].runs is Runs.UNEVEN for fold in inner for s in fold.args[1:])
        or any(node.do is Do.RECURRENCE for node in nodes)
    ):
        return 1
    most = min(
        _JAMMED_BYTES // sum(fold.type.compute.size for fold in inner),
        _MOST_JAMMED_NODES // sum(bool(node.free & folds[0].bound) for node in nodes),
    )
    return 1 << max(most, 1).bit_length() - 1
