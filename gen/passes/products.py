"""Finds the sums that are products, and their factors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import or_

from gen import limits
from gen.dtypes import BOOL, I8, I32, I64, U8, U16, DType, Kind
from gen.graph import reachable
from gen.ir import Do, Node
from gen.passes.ranges import Ranges, Runs
from gen.passes.work import Choice

_MOST_FACTORS = 16  # of a term that is regrouped
_FEW_FILTERS = 8  # which a window runs faster than a tile that is mostly empty
_MOST_BYTES = 1 << 15  # whose products cannot add up past 32 bits
_MOST_RIDERS, _MOST_RIDING_TERMS = 8, 1 << 14  # which every group of the kernel goes through


@dataclass(frozen=True)
class Product:
    folds: tuple[Node, ...]  # one sum, or two
    factors: tuple[Node, ...]  # the one that they share, then the other of each
    depth: tuple[Node, ...]  # their ranges; runs go along the last

    def own(self, factor: int) -> int:
        """The indices that a factor has and the one that it multiplies lacks."""
        mine, other = self.factors[factor], self.factors[not factor]
        return mine.free & ~other.free & ~self.folds[0].bound


def find_product(ranges: Ranges, folds: Sequence[Node]) -> Product | None:
    """The last of the folds that is one, with another if they share a factor."""
    found = [(fold, pair) for fold in reversed(folds) if (pair := factors_of(ranges, fold))]
    for (one, ours), (other, theirs) in combinations(found, 2):
        for shared in (factor for factor in ours if factor in theirs):
            a, b = (pair[pair[0] is shared] for pair in (theirs, ours))
            alike = a.free == b.free and held_as(ranges, a) is held_as(ranges, b)
            if alike and one.args[1:] == other.args[1:]:
                return Product((other, one), (shared, a, b), _ordered(one, (shared, a, b)))
    return next((Product((fold,), pair, _ordered(fold, pair)) for fold, pair in found), None)


def factors_of(ranges: Ranges, fold: Node) -> tuple[Node, Node] | None:
    term, *spans = fold.args
    if term.do is Do.CONVERT and _cannot_wrap(ranges, term.args[0]) and term.type.is_int:
        wide = (ranges.graph.node(Do.CONVERT, term.type, factor) for factor in term.args[0].args)
        term = ranges.call("mul", *wide)
    if (
        fold.name != "sum"
        or not _multiplies(term)
        or (fold.free | fold.bound).bit_count() > limits.RANK
        or any(ranges.of[span.number].runs is not Runs.FIXED for span in spans)
    ):
        return None
    a, b = term.args
    if are_apart(a.free, b.free, fold.bound):
        return a, b
    for vector, matrix in ((a, b), (b, a)):
        if not vector.free & ~fold.bound and fold.free and _is_packed(matrix, fold.bound):
            return vector, matrix
    return _regrouped(ranges, term, fold.bound)


def bare(ranges: Ranges, factor: Node) -> Node | None:
    """The read that it is, if it is no more."""
    read = factor.args[0] if factor.do is Do.CONVERT else factor
    if read.do is not Do.READ or (read is not factor and factor.dtype is not held_as(ranges, read)):
        return None
    return read


def held_as(ranges: Ranges, factor: Node) -> DType:
    return held_in(ranges.dtypes, factor)


def held_in(tensors: Mapping[int, DType], factor: Node) -> DType:
    """The dtype that it is loaded as, or converted to."""
    if factor.do is Do.SELECT:
        arms = [arm for arm in factor.args[1:] if arm.do is not Do.CONST or arm.value]
        dtypes = {held_in(tensors, arm) if arm.do is not Do.SELECT else arm.type for arm in arms}
        return dtypes.pop() if len(dtypes) == 1 else factor.type
    if factor.do is Do.READ:
        return tensors[factor.number]
    return factor.dtype if factor.do is Do.CONVERT else factor.type


def is_normed(factor: Node) -> bool:
    """Whether it is narrow, and needs a fold along its own rows, whose pass can write it too."""
    nodes = reachable([factor])
    return (
        factor.do is Do.CONVERT
        and factor.dtype.is_narrow
        and any(node.do is Do.FOLD and node.free | node.bound == factor.free for node in nodes)
    )


def narrowed(ranges: Ranges, product: Product) -> tuple[Choice, Product] | None:
    """A sum of integers is 64 bits wide. One of bytes fits in 32, unless it is long."""
    if any(factor.do is not Do.CONVERT or factor.type.size < 8 for factor in product.factors):
        return None
    factors = tuple(factor.args[0] for factor in product.factors)
    if not product.folds[0].type.is_int or any(held_as(ranges, f) not in (I8, U8) for f in factors):
        return None
    holds = ranges.is_at_most(product.folds[0].bound, _MOST_BYTES)
    return Choice(holds, f"for up to {_MOST_BYTES} terms"), replace(product, factors=factors)


def few_filters(ranges: Ranges, product: Product) -> Choice | None:
    """When a window is the better way. It shares what neighbouring results read."""
    bound = product.folds[0].bound
    for side in (0, 1):
        if any(s.free & bound and s.free & ~bound for s in _subscripts(product.factors[side])):
            if _is_packed(product.factors[side], bound):
                return None
            holds = ranges.is_at_most(product.own(not side), _FEW_FILTERS)
            return Choice(holds, f"for up to {_FEW_FILTERS} filters")
    return None


def riding(ranges: Ranges, product: Product, roots: Sequence[Node]) -> Choice | None:
    """When the other folds, such as a norm's, each have one value that the kernel can work out."""
    nodes = reachable(roots)
    riders = [node for node in nodes if node.do is Do.FOLD and node not in product.folds]
    free = reduce(or_, (rider.free for rider in riders), 0)
    rows = [factor.free & ~product.folds[0].bound for factor in product.factors[:2]]
    sides = [indices for indices in rows if not free & ~indices]
    if (
        not 0 < len(riders) <= _MOST_RIDERS
        or not sides
        or any(node.do is Do.RECURRENCE for node in nodes)
        # A kernel fetches its factors before it has the totals.
        or not set(riders).isdisjoint(reachable(s for f in product.factors for s in _subscripts(f)))
    ):
        return None
    holds = ranges.is_at_most(min(sides, key=int.bit_count), 1)
    for rider in riders:
        (span, *more), is_real = rider.args[1:], rider.type.kind is not Kind.COMPLEX
        joins = rider.name in ("sum", "amax", "amin") and is_real and not more
        if not joins or ranges.of[span.number].runs is not Runs.FIXED:
            return None
    for bound in dict.fromkeys(rider.bound for rider in riders):
        holds = ranges.call("and", holds, ranges.is_at_most(bound, _MOST_RIDING_TERMS))
    return Choice(holds, "for one row", ranges.graph.node(Do.CONST, BOOL, value=0))


def leaves_of(term: Node) -> list[Node]:
    """What it multiplies together. A term with very many is taken apart only so far."""
    leaves = [term]
    while len(leaves) <= _MOST_FACTORS and any(map(_multiplies, leaves)):
        leaves = [each for leaf in leaves for each in (leaf.args if _multiplies(leaf) else [leaf])]
    return leaves


def _multiplies(node: Node) -> bool:
    return node.do is Do.CALL and node.name == "mul"


def _cannot_wrap(ranges: Ranges, term: Node) -> bool:
    if not _multiplies(term) or term.type is not I32:
        return False
    dtypes = {held_as(ranges, factor) for factor in term.args}
    return dtypes != {U16} and all(dtype.is_narrow for dtype in dtypes)


def are_apart(a: int, b: int, folded: int) -> bool:
    return bool(a & ~b & ~folded and b & ~a & ~folded)


def _regrouped(ranges: Ranges, term: Node, folded: int) -> tuple[Node, Node] | None:
    """Of a term such as `a[i, k] * b[k, j] * s[k]`. Each factor joins the side that is like it."""
    leaves = leaves_of(term)
    for pair in combinations(range(len(leaves) if len(leaves) <= _MOST_FACTORS else 0), 2):
        a, b = (leaves[n] for n in pair)
        for leaf in (leaf for n, leaf in enumerate(leaves) if n not in pair):
            if (leaf.free & ~a.free).bit_count() < (leaf.free & ~b.free).bit_count():
                a = ranges.call("mul", a, leaf)
            else:
                b = ranges.call("mul", b, leaf)
        if are_apart(a.free, b.free, folded):
            return a, b
    return None


def _subscripts(factor: Node) -> list[Node]:
    return [arg for node in reachable([factor]) if node.do is Do.READ for arg in node.args]


def _divided(nodes: Sequence[Node], folded: int) -> int:
    """The folded indices that they divide, as a block's number or a place in it does."""
    found = 0
    for node in reachable(nodes):
        if node.do is Do.CALL and node.type is I64 and node.name in ("div", "rem", "shr"):
            found |= 0 if node.args[1].varies else node.args[0].free & folded
    return found


def _is_packed(factor: Node, folded: int) -> bool:
    """Whether it takes several terms from each integer of a tensor."""
    reads = (node for node in reachable([factor]) if node.do is Do.READ and node.type.is_int)
    return any(_divided(read.args, folded) for read in reads)


def _ordered(fold: Node, factors: Sequence[Node]) -> tuple[Node, ...]:
    """Last comes an index that is divided, or else one that stands alone in many reads."""
    reads = [node for node in reachable(factors) if node.do is Do.READ and node.args]
    divided = _divided(factors, fold.bound)

    def merit(span: Node) -> tuple[int, int, int]:
        index = 1 << span.number
        alone = sum(any(s.do is Do.NAMED and s.free == index for s in r.args) for r in reads)
        return bool(divided & index), alone, sum(read.args[-1].free == index for read in reads)

    return tuple(sorted(fold.args[1:], key=merit))
