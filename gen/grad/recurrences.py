"""The gradients of recurrences.

One with a degree carries its derivatives forward beside its value. One along an index has all its
states in scratch memory, and its gradient is another that runs backwards.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

from gen.dtypes import I64, Kind
from gen.grad.formula import Formula, Underivable, number, truth
from gen.grad.marks import Flow, causes
from gen.grad.reverse import Reverse
from gen.grad.scans import Along
from gen.grad.shares import Share, joined
from gen.graph import has_terms, is_in_step, reachable
from gen.ir import Do, Node

_PER_ELEMENT = (Do.CALL, Do.SELECT, Do.CONVERT, Do.RULED, Do.RULE)


def forward(reverse: Reverse, node: Node, share: Share) -> Iterator[tuple[Node, Share]]:
    graph, value = reverse.values.graph, reverse.values
    degree, stop, starts, steps = _as_system(reverse, node)
    floats = [n for n, start in enumerate(starts) if start.type.kind in (Kind.FLOAT, Kind.COMPLEX)]
    inputs = _inputs(reverse, [each[n] for each in (starts, steps) for n in floats])

    def is_source(each: Node) -> bool:
        return each.do is Do.TERM or each in inputs

    def slopes(root: Node) -> dict[Node, Share]:
        return _pull(reverse, {root: Share(number(graph, 1, root.type.real))}, is_source)

    slots = {
        (input, n): len(starts) + at
        for at, (input, n) in enumerate((i, n) for i in inputs for n in floats)
    }
    of_starts, of_steps = ({n: slopes(each[n]) for n in floats} for each in (starts, steps))
    new_starts, new_steps = [], []
    for input, n in slots:
        type = starts[n].type
        zero = number(graph, 0, type)
        new_starts.append(its.whole.to(type) if (its := of_starts[n].get(input)) else zero)
        terms = []
        for source, slope in of_steps[n].items():
            if source.do is Do.TERM:
                carried = graph.node(Do.TERM, source.type, number=slots[input, source.number])
                terms.append(slope.having(slope.value * zero.of(carried)).whole.to(type))
            elif source is input:
                terms.append(slope.whole.to(type))
        new_steps.append(reduce(add, terms) if terms else zero)
    args = [*map(value, (degree, stop, *starts)), *new_starts, *map(value, steps), *new_steps]
    for input in inputs:
        end = graph.node(
            Do.RECURRENCE,
            node.type,
            *(arg.node for arg in args),
            name=node.name,
            number=slots[input, node.number],
        )
        yield input, share.having((share.value * share.value.of(end)).to(input.type))


def _as_system(reverse: Reverse, node: Node) -> tuple[Node, Node, Sequence[Node], Sequence[Node]]:
    """The degree, when to stop, and the start and the step of each state."""
    graph, (degree, second, *rest) = reverse.values.graph, node.args
    if second.type.kind is Kind.BOOL:
        return degree, second, rest[: len(rest) // 2], rest[len(rest) // 2 :]
    k, step = Formula(graph, graph.node(Do.STEP, I64)), Formula(graph, second)
    for age, first in enumerate(rest[1:]):
        step = k.equals(age).pick(step.of(first), step)
    older = [graph.node(Do.TERM, node.type, number=back) for back in range(len(rest) - 1)]
    starts = [rest[0], *(step.like(0).node for _ in older)]
    return degree, truth(graph, False).node, starts, [step.node, *older]


def _inputs(reverse: Reverse, roots: Sequence[Node]) -> dict[Node, None]:
    """What moves the states from outside the loop: the values that it takes or, if they are fewer,
    those that these are made from."""

    def reached(opens: Callable[[Node], bool]) -> dict[Node, None]:
        wanted, found = set(roots), dict[Node, None]()
        for node in reversed(reachable(roots, opens)):
            if node in wanted and opens(node):
                wanted.update(causes(node))
            elif node in wanted and reverse.moves(node):
                found[node] = None
        return found

    def is_inside(node: Node) -> bool:
        return node.do is Do.RULE or (is_in_step(node) and node.do in (*_PER_ELEMENT, Do.DETACH))

    near = reached(is_inside)
    for node in filter(is_in_step, near):
        raise Underivable(
            node,
            "a recurrence with a degree keeps no earlier states, so it has no gradient for what "
            "it reads anew at each step; leave that input out, or run it along an index",
        )
    return min(near, reached(lambda node: node.do in _PER_ELEMENT or is_inside(node)), key=len)


def _pull(
    reverse: Reverse, seeds: Mapping[Node, Share], is_source: Callable[[Node], bool]
) -> dict[Node, Share]:
    """The gradients of the sources, within one step."""
    inner = Reverse(reverse.indices, reverse.values, Flow(is_source, _per_element_causes))
    for root, seed in seeds.items():
        inner.add(root, seed)
    return {source: joined(shares) for source, shares in inner.run().items()}


def _per_element_causes(node: Node) -> Sequence[Node]:
    """Another recurrence has terms of its own."""
    return causes(node) if node.do in _PER_ELEMENT else ()


def backward(reverse: Reverse, node: Node, share: Share) -> Iterator[tuple[Node, Share]]:
    running, graph = reverse.values(node), reverse.values.graph
    line, count = Along(reverse.indices, running), len(node.args) // 2
    starts, steps = node.args[1 : 1 + count], node.args[1 + count :]
    floats = [n for n, start in enumerate(starts) if start.type.kind in (Kind.FLOAT, Kind.COMPLEX)]
    zeros = {n: number(graph, 0, starts[n].type.real) for n in floats}

    def state(args: Sequence[Node], at: int, name: str = "") -> Formula:
        return running.of(graph.node(Do.RUNNING, args[1 + at].type, *args, name=name, number=at))

    def plus_seed(gradients: Mapping[int, Formula], seed: Formula, name: str) -> dict[int, Formula]:
        more = {node.number: gradients[node.number] + seed} if node.name == name else {}
        return {**gradients, **more}

    # The states stand in their steps as marked values, so that they are told from all others.
    terms = [each for each in reachable(steps, has_terms) if each.do is Do.TERM]
    held = {
        term: graph.node(
            Do.DETACH, term.type, state(running.node.args, term.number).node, name="state"
        )
        for term in terms
    }
    steps_at = graph.rewrite(steps, lambda each: held.get(each, each), has_terms)
    carried = {
        n: running.of(graph.node(Do.TERM, zeros[n].type, number=at)) for at, n in enumerate(floats)
    }
    seeds: dict[Node, Formula] = {}
    for n, seed in plus_seed(carried, share.whole, "next").items():
        seeds[steps_at[n]] = seeds[steps_at[n]] + seed if steps_at[n] in seeds else seed
    # Past the last result that is taken, the steps may hold NaN.
    shares = {at: _or_zero(Share(g), g) if share.guards else Share(g) for at, g in seeds.items()}
    pulled = _pull(reverse, shares, set(held.values()).__contains__)
    earlier = zeros | {t.number: pulled[held[t]].whole for t in terms if held[t] in pulled}
    back_steps = map(line.flipped, plus_seed(earlier, share.whole, "").values())
    args = [each.node for each in (line.t, *zeros.values(), *back_steps)]
    after = {n: line.flipped(state(args, at)) for at, n in enumerate(floats)}
    for n, gradient in plus_seed(after, share.whole, "next").items():
        yield steps_at[n], _or_zero(share, gradient)
    for at, n in enumerate(floats):
        if reverse.moves(starts[n]):
            first = _or_zero(share, line.flipped(state(args, at, "next")))
            yield starts[n], first.under(line.t.equals(line.first))


def _or_zero(share: Share, gradient: Formula) -> Share:
    """A state that no result depends on, such as the one after the last step, adds nothing."""
    return replace(share, value=gradient, guards=(gradient.call("ne", 0),), is_zeroed=True)
