"""Parts of a node's gradient, and the branches in which they count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, and_, or_

from gen.grad.formula import Formula

_MOST_GUARDS = 16  # that are kept apart


@dataclass(frozen=True)
class Share:
    """A term for each value of some indices. Where a guard fails it is 0, whatever its value."""

    value: Formula
    guards: tuple[Formula, ...] = ()
    loops: int = 0  # a bit for each of those indices, which the value need not depend on
    along_row: bool = False  # in an op with axes: it has a term for each element of a row
    is_zeroed: bool = False  # its value is 0 where a guard fails

    @property
    def whole(self) -> Formula:
        return self.value if self.is_zeroed else masked(self.value, self.guards)

    def having(self, value: Formula) -> "Share":
        return replace(self, value=value, is_zeroed=self.is_zeroed and value == self.value)

    def under(self, guard: Formula) -> "Share":
        guards = self.guards if len(self.guards) < _MOST_GUARDS else [reduce(and_, self.guards)]
        return replace(self, guards=tuple(dict.fromkeys((*guards, guard))), is_zeroed=False)

    def summed_to(self, total: Formula, kept: Sequence[Formula] = ()) -> "Share":
        """For a sum of its terms, which has used up all guards but the `kept`. If all its terms
        were out of their branches then so is the sum, which shows in its being 0."""
        more = [total.call("ne", 0)] if len(kept) < len(self.guards) else []
        return replace(self, value=total, guards=(*kept, *more), is_zeroed=not kept)


def masked(value: Formula, guards: Sequence[Formula]) -> Formula:
    return reduce(and_, guards).pick(value, 0) if guards else value


def joined(shares: Sequence[Share]) -> Share:
    """The sum of shares with the same indices."""
    if len(shares) == 1:
        return shares[0]
    common = tuple(g for g in shares[0].guards if all(g in each.guards for each in shares))
    rests = [[guard for guard in each.guards if guard not in common] for each in shares]
    terms = (
        each.value if each.is_zeroed else masked(each.value, rest)
        for each, rest in zip(shares, rests, strict=True)
    )
    total = replace(shares[0], value=reduce(add, terms), guards=common, is_zeroed=False)
    alone = {rest[0] for rest in rests if len(rest) == 1}
    if not all(rests) or any(~guard in alone for guard in alone):
        return total
    some = reduce(or_, dict.fromkeys(reduce(and_, rest) for rest in rests))
    return replace(total.under(some), is_zeroed=not common)
