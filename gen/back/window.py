"""Lays out the part of a window, in which the elements in hand fetch and go round loops together.

So it is a list of short loops over the elements, and what one hands to another is in an array. On
the cpu those lie in a room, at offsets that count the bytes of one element.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gen.back.folds import Fold
from gen.back.part import cost_of
from gen.back.sites import Operands, Shift, Site, SiteAxis, Term, Terms, subscripts_of
from gen.back.uniforms import Uniforms
from gen.back.values import NOTHING, Stores, Tag, Value
from gen.dtypes import DType
from gen.graph import Varies, mask_of, reachable
from gen.scopes import Scopes

_MOST_FETCHES = 16  # before one loop over the elements
_ALL_LOOPS = 0xFFFFFFFF


@dataclass
class Block:
    """Fetches, then one loop over the elements."""

    fetches: list[Value] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)  # a block with a site works out nothing else
    kept: list[Value] = field(default_factory=list)  # those that go in arrays
    results: Sequence[Value] = ()  # the scope's, in its last block


@dataclass
class Rounds:
    """One loop of some folds that have the same ranges."""

    folds: list[Fold]
    depth: int  # the outermost has their arrays
    number: int
    body: "Scope"

    @property
    def range(self) -> Value:
        return self.folds[0].ranges[self.depth]

    @property
    def arrays(self) -> list[Value]:
        return [] if self.depth else [each for fold in self.folds for each in fold.carried]


@dataclass
class Scope:
    once: list[Value]  # the same for all elements
    statements: list[Block | Rounds]
    offsets: dict[Value, int] = field(default_factory=dict)  # of its arrays in the room


@dataclass(frozen=True)
class Counter:
    length: int
    outer: int
    cost: int
    joins: bool
    held: int


@dataclass(frozen=True)
class Window:
    """The part, and what okl_window says of it."""

    stores: Stores
    slots: dict[int, DType]
    values: list[Value]
    cost: int
    scopes: Scopes[Tag]
    scope: Scope
    room: int
    terms: list[Term]
    sites: dict[Value, Site]  # those that gain most from a planner first
    counters: list[Counter]


def lay_out_window(
    stores: Stores, uniforms: Uniforms, shifts: dict[Value, tuple[Shift, ...]]
) -> Window:
    return _Layout(stores, uniforms, shifts).window()


def _by_lane(value: Value) -> bool:
    return bool(value.varies & Varies.ELEMENT)


def _is_loop(value: Value) -> bool:
    return value.do is Tag.FOLD and Fold.of(value).is_together


def _is_in_array(value: Value) -> bool:
    """One that has an array of its own without being put there."""
    return value.do in (Tag.SLOT, Tag.CARRIED) or (
        value.do is Tag.FOLDED and _is_loop(value.args[0])
    )


class _Layout:
    def __init__(
        self, stores: Stores, uniforms: Uniforms, shifts: dict[Value, tuple[Shift, ...]]
    ) -> None:
        self._stores, self._shifts, self._words = stores, shifts, uniforms.words
        self._scopes, self._terms = Scopes(stores.values()), Terms(uniforms)
        self._operands = Operands()
        self._sites: dict[Value, Site] = {}
        self._counters: list[Counter] = []

    def window(self) -> Window:
        stores = self._stores
        held = reachable(stores.values(), lambda value: value not in self._words)
        slots = {value.number: value.type for value in held if value.do is Tag.SLOT}
        slots |= {slot: value.type for slot, value in stores.items()}
        outside = [value for value in held if not value.free]
        scope = self._scope(outside, list(stores.values()), {}, ())
        sites = sorted(self._sites.items(), key=lambda s: (-s[1].within.bit_count(), -s[1].reads))
        return Window(
            stores,
            dict(sorted(slots.items())),
            held,
            cost_of(filter(_by_lane, outside)),
            self._scopes,
            scope,
            self._allot(scope, 0),
            list(self._terms.table),
            dict(sites),
            self._counters,
        )

    def _scope(
        self,
        values: list[Value],
        results: Sequence[Value],
        loops: dict[int, int],
        around: tuple[int, ...],
        inner: Rounds | None = None,
    ) -> Scope:
        """`loops` has the loop of each counter. `inner` is one more, which comes last."""
        statements: list[Block | Rounds] = []
        block, waiting = Block(), list[Fold]()
        for fetch in (value for value in values if value.do is Tag.FETCH):
            self._note(fetch, loops, around)
        for value in self._in_order([v for v in values if _by_lane(v)]):
            if waiting and not (_is_loop(value) and Fold.of(value).ranges == waiting[0].ranges):
                statements.append(self._rounds(waiting, 0, loops, around))
                waiting = []
            is_full = len(block.fetches) == _MOST_FETCHES
            if _is_loop(value) or (
                value.do is Tag.FETCH and (is_full or value.args[0] in block.values)
            ):
                statements.append(block)
                block = Block()
            if _is_loop(value):
                waiting.append(Fold.of(value))
            elif not _is_in_array(value):
                (block.fetches if value.do is Tag.FETCH else block.values).append(value)
        if waiting:
            statements.append(self._rounds(waiting, 0, loops, around))
        block.results = results
        statements += [block, inner] if inner else [block]
        return Scope([value for value in values if not _by_lane(value)], self._split(statements))

    def _split(self, statements: list[Block | Rounds]) -> list[Block | Rounds]:
        """Gives sites blocks of their own, which the cpu can cut short, and finds what is kept."""
        used: set[Value] = set()
        split: list[Block | Rounds] = []
        for statement in reversed(statements):
            aims = [self._take_aims(statement, used)] if isinstance(statement, Block) else []
            for piece in (*aims, statement):
                if isinstance(piece, Block):
                    piece.kept = [v for v in piece.values if v in used and v.type is not NOTHING]
                if isinstance(piece, Rounds) or piece.fetches or piece.values or piece.results:
                    split.append(piece)
                    used |= self._uses(piece)
        return split[::-1]

    def _take_aims(self, block: Block, used: set[Value]) -> Block:
        """Takes a block's sites out of it, with the arithmetic that nothing else needs."""
        needed, taken = used | {*block.results}, set()
        for value in reversed(block.values):
            is_plain = all(each.type is not NOTHING for each in (value, *value.args))
            if value.do is Tag.SITE or (is_plain and value not in needed):
                taken.add(value)
            else:
                needed.update(self._scopes.needs(value))
        aims = Block(values=[value for value in block.values if value in taken])
        block.values = [value for value in block.values if value not in taken]
        return aims

    def _in_order(self, values: list[Value]) -> list[Value]:
        """What sites and loops wait for goes first, in few waves. The rest keeps its order."""
        waves: dict[Value, int] = {}
        for value in values:
            before = (need for need in self._scopes.needs(value) if need in waves)
            waves[value] = max(
                (waves[n] + (n.do is Tag.FETCH or _is_loop(n)) for n in before), default=0
            )
        early: set[Value] = set()
        for value in reversed(values):
            if value in early or value.do is Tag.SITE or _is_loop(value):
                early.update([value, *self._scopes.needs(value)])

        def key(value: Value) -> tuple[int, int, list[int]]:
            ranges = [each.serial for each in Fold.of(value).ranges] if _is_loop(value) else []
            return waves[value], 2 if ranges else value.do is Tag.FETCH, ranges

        return sorted(filter(early.__contains__, values), key=key) + [
            v for v in values if v not in early
        ]

    def _rounds(
        self, folds: list[Fold], depth: int, loops: dict[int, int], around: tuple[int, ...]
    ) -> Rounds:
        first, number = folds[0], len(self._counters)
        body = sorted(
            {v for f in folds for v in self._scopes.body(f.value)}, key=lambda v: v.serial
        )
        values = [value for value in body if first.depth_of(value) == depth]
        length = self._terms.of(first.ranges[depth].args[1])
        cost = cost_of(filter(_by_lane, values))
        joins = not around and all(fold.join for fold in folds)
        held = 0 if depth else sum(each.type.size for fold in folds for each in fold.carried)
        self._counters.append(Counter(length, around[-1] if around else -1, cost, joins, held))
        loops, around = loops | {first.ranges[depth].number: number}, (*around, number)
        if depth + 1 < len(first.ranges):
            scope = self._scope(
                values, (), loops, around, self._rounds(folds, depth + 1, loops, around)
            )
        else:
            scope = self._scope(
                values, [each for fold in folds for each in fold.nexts], loops, around
            )
        return Rounds(folds, depth, number, scope)

    def _uses(self, statement: Block | Rounds) -> set[Value]:
        if isinstance(statement, Rounds):
            return set().union(*map(self._uses, statement.body.statements))
        values = statement.fetches + statement.values
        used = {
            *statement.results,
            *(need for value in values for need in self._scopes.needs(value)),
        }
        used.update(arg for value in [*used] if value.do is Tag.RANGE for arg in value.args)
        folded = (value for value in used if value.do is Tag.FOLDED)
        return used | {Fold.of(value.args[0]).carried[value.number] for value in folded}

    def _note(self, fetch: Value, loops: dict[int, int], around: Iterable[int]) -> None:
        site, shifts = fetch.args[0], self._shifts[fetch]
        if site not in self._sites:
            axes = [
                SiteAxis(
                    self._terms.of(its), self._operands.of(its), shift.constant, shift.constant
                )
                for its, shift in zip(subscripts_of(site), shifts, strict=True)
            ]
            self._sites[site] = Site(site.number, axes)
        noted = self._sites[site]
        noted.reads += 1
        noted.within |= mask_of(around) & _ALL_LOOPS
        for axis, shift in zip(noted.axes, shifts, strict=True):
            axis.reach(shift.constant)
            axis.back = min([axis.back, *shift.paces.values()])
            axis.ahead = max([axis.ahead, *shift.paces.values()])
            counters = mask_of(loops[counter] for counter in shift.paces)
            axis.counters |= _ALL_LOOPS if shift.is_loose or counters > _ALL_LOOPS else counters

    def _allot(self, scope: Scope, top: int) -> int:
        """Gives each array an offset from `top` on, and says how far they reach."""
        last = {v: n for n, statement in enumerate(scope.statements) for v in self._uses(statement)}
        live: dict[Value, int] = {}  # with the size of each
        spare: dict[int, list[int]] = {}
        reach = top
        for number, statement in enumerate(scope.statements):
            for value, size in _arrays(statement).items():
                live[value] = size
                scope.offsets[value] = spare[size].pop() if spare.get(size) else top
                top = max(top, scope.offsets[value] + size)
            reach = max(
                reach, self._allot(statement.body, top) if isinstance(statement, Rounds) else top
            )
            for value in [value for value in live if last.get(value, 0) <= number]:
                spare.setdefault(live.pop(value), []).append(scope.offsets[value])
        return reach


def _arrays(statement: Block | Rounds) -> dict[Value, int]:
    if isinstance(statement, Rounds):  # a sum has a second one, for its latest block of terms
        return {value: 2 * value.type.size for value in statement.arrays}
    sites = {v: 8 * len(subscripts_of(v)) for v in statement.values if v.do is Tag.SITE}
    return sites | {value: value.type.size for value in statement.fetches + statement.kept}
