"""Finds attention in a marked graph, where no mark changes the gradient of its softmax."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gen.grad.indices import Indices, free_in
from gen.grad.marks import Values, clauses
from gen.graph import reachable
from gen.ir import Do, Indexed, Node
from gen.passes.attention import Attention, factors_of_score, find_attention, log_sum_of
from gen.passes.products import leaves_of
from gen.passes.ranges import Ranges, known_end

_TRUE_CLAUSES = ("softmax", "logsumexp")  # the catalogue's, which only say the same more exactly


@dataclass(frozen=True)
class Weighing:
    """Its nodes are marked, but for the last three."""

    mean: Node
    log_sums: tuple[Node, ...]  # of its scores, however they are written
    score: Node
    product: Node
    sides: tuple[Sequence[Node], ...]  # the factors of a query's element, a key's and a value's
    constants: Sequence[Node]
    column: int | None
    query: int | None
    log_sum: Node
    quotient: Node | None  # of a head's index, by which it shares its keys and values
    most_keys: Node


def find_weighings(indices: Indices, values: Values, results: Sequence[Node]) -> Iterator[Weighing]:
    marked = reachable(results)
    if not any(node.do is Do.FOLD and node.name == "amax" for node in marked):
        return
    plain = [values(node).node for node in marked]
    indexed = Indexed(indices.graph, indices.table, (), "=")
    ranges = Ranges(indexed, plain, (), [*indices.dtypes.values()])
    cut = dict(zip(marked, ranges.roots, strict=True))
    uncut = dict(zip(ranges.roots, plain, strict=True))
    for fold in (node for node in marked if node.do is Do.FOLD):
        if (its := find_attention(ranges, cut[fold])) and its.top in uncut:
            log_sum = log_sum_of(ranges, uncut[its.top], uncut[its.total])
            if found := _weighing(ranges, fold, its, cut, log_sum):
                yield found


def reduces(node: Node) -> bool:
    """Whether it is the result of a call with clauses that has a fold of its own."""
    return node.do is Do.RULED and node.args[1].args[0].do is not Do.CONST


def _weighing(
    ranges: Ranges, mean: Node, its: Attention, cut: Mapping[Node, Node], log_sum: Node
) -> Weighing | None:
    leaves = leaves_of(mean.args[0])
    weights = [leaf for leaf in leaves if its.top in reachable([cut[leaf]])]
    if not (score := _score_under(weights, its, cut)):
        return None
    inside = reachable([score], lambda node: node.do is not Do.FOLD)
    products = [node for node in inside if node.do is Do.FOLD and cut[node] is its.product]
    if len(products) != 1 or any(reduces(n) and products[0] in reachable([n]) for n in inside):
        return None
    queries, keys, constants = factors_of_score(ranges, products[0], mean.bound)
    sides = queries, keys, [leaf for leaf in leaves if leaf not in weights]
    if any(free_in(ours) != theirs.free for ours, theirs in zip(sides, its.sides, strict=True)):
        return None
    written = (node for node in cut if cut[node] is its.log_sum or cut[node] in its.by_hand)
    log_sums = tuple(node for node in written if _score_under([node], its, cut) is score)
    roles, quotient = its.roles, None
    if roles.head is not None and any(side.free >> roles.head & 1 for side in its.sides[1:]):
        quotient = ranges.call("div", ranges.index(roles.head), roles.share)
    end = its.keys.args[1]  # is the greater of its first value and what counts here
    if not (most_keys := known_end(ranges.graph, end.args[0] if end.varies else end)):
        return None
    return Weighing(
        mean,
        log_sums,
        score,
        products[0],
        sides,
        constants,
        roles.column,
        roles.query,
        log_sum,
        quotient,
        most_keys,
    )


def _score_under(roots: Sequence[Node], its: Attention, cut: Mapping[Node, Node]) -> Node | None:
    """The one that they are made from. The greatest score may be detached, as it has no effect."""

    def is_end(node: Node) -> bool:
        is_true = node.do is Do.RULED and node.name in _TRUE_CLAUSES
        return is_true or cut[node] in (its.score, its.top) or node.do is Do.RANGE

    scores = set()
    for node in reachable(roots, lambda node: not is_end(node)):
        if cut[node] is its.score:
            scores.add(node)
        elif node.do is Do.RULED and node.name in _TRUE_CLAUSES:
            scores |= {input for input, _ in clauses(node.args[1])}
        elif node.do in (Do.DETACH, Do.RULED) and not is_end(node):
            return None
    return next((score for score in scores if len(scores) == 1 and cut[score] is its.score), None)
