"""The nodes whose values are terms of a sequence: scans, recurrences and random draws."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .. import draws
from ..numbers import FLOAT, Unsure
from ..typed import DATA, ELEMENT, expect, inexact, meet
from . import arrays, nodes, scans
from .arrays import Value, unsure_where
from .nodes import FRAME, Index, Node, TooLarge, held, needs

SCAN = "scan"  # what a value uses that scans along the call's axis
_MOST_DEGREE = 1_000_000
_MOST_STEPS = 40  # that the model takes, unless they go along an index


def _picked(place, sequence, at):
    """The terms at those places on the first axis, which has `place.depth` others after it."""
    at = np.clip(at, 0, len(sequence.mid) - 1)
    at = at.reshape((1,) * (place.depth + 1 - at.ndim) + at.shape)
    place.afford((), at.shape, sequence.mid.shape[1:])
    parts = np.broadcast_arrays(*sequence)
    return Value(*nodes.trimmed(*(np.take_along_axis(part, at, 0) for part in parts)))


def scan(name, terms, indices, default):
    """Over one index, or with none along the call's axis."""
    dtype = meet(terms, default)
    expect(len(indices) <= 1 and len(terms) == 1 + (name == "linear_scan"))
    expect(scans.takes(name, dtype) and (name, dtype) != ("linear_scan", "bool"))
    dtype = nodes.widened(dtype) if name in ("cumsum", "cumprod") else dtype
    terms = [held(term, dtype) for term in terms]
    free, uses, enter = nodes.loops(indices, *terms)

    def get(place):
        inner, inside, doubt = enter(place)
        parts = nodes.flat(inner, 1, inside, *(part for term in terms for part in inner[term]))
        found = scans.scan(name, dtype, list(map(Value, parts[1::2], parts[2::2])))
        if indices:
            here, first = place.bound[indices[0]].arrays[0], inner.bound[indices[0]].arrays[0][0]
        else:
            here, first = place.bound[FRAME].arrays[place.call.axes[0]], 0
        at = np.asarray(here - first)
        mid, slack = _picked(place, unsure_where(~parts[0], *found), at)
        outside = (at < 0) | (at >= len(found.mid)) | (np.asarray(doubt) > 0)
        return Value(*nodes.trimmed(*unsure_where(outside, mid, slack)))

    return Node(dtype, get, free | {*indices}, uses | ({ELEMENT, SCAN} if not indices else set()))


def term(loop, dtype, member, back):
    """As a step sees it, from the new one at -1."""
    return Node(dtype, lambda place: place.bound[loop].held(place, member, back), frozenset([loop]))


@dataclass(eq=False)
class Recurrences:
    """Those that share a loop. `along` is the index that is their loop variable, if one is."""

    loop: Index
    along: Index | None
    firsts: dict  # by name
    steps: dict
    until: list  # of a name, and the condition that follows its step

    def _held(self, terms, k, place, name, back):
        if back > k:
            return Value(np.zeros((), arrays.storage(self.steps[name].dtype)))
        if back >= 0:
            return terms[name][k - back]
        new = place[(self.firsts[name][k + 1 :] or [self.steps[name]])[0]]
        # Regrouped as a scan, an infinity may become NaN, or NaN an infinity.
        return unsure_where(~np.isfinite(new.mid), *new) if self.along else new

    def _run(self, place, start, count):
        """The terms of each from 0 to `count`, and under None the rounds taken up to each."""
        no, yes = Value(np.asarray(0)), Value(np.asarray(1))
        terms = {name: [place[firsts[0]]] for name, firsts in self.firsts.items()}
        stopped, taken = no, [no]
        for k in range(count):
            at = place.binding(self.along, np.asarray(start + k)) if self.along else place
            at = at.binding(self.loop, k, held=partial(self._held, terms, k))
            for name, condition in self.until:
                if k + 1 >= len(self.firsts[name]):
                    stopped = arrays.select(stopped, yes, at[condition])
            for name, own in terms.items():
                new = self._held(terms, k, at, name, -1)
                own.append(arrays.select(stopped, own[-1], new) if self.until else new)
            taken.append(Value(taken[-1].mid + 1 - stopped.mid, taken[-1].slack + stopped.slack))
        return terms | {None: taken}

    def _table(self, place, free, name, start, count):
        """The terms of one along a new first axis."""
        if count > (place.call.most_elements // 1000 if self.along else _MOST_STEPS):
            raise TooLarge
        key = self, count, frozenset(place.bound[index] for index in free)
        if key not in place.known:
            place.known[key] = self._run(place, start, count)
        if (key, name, place.depth) not in place.known:
            parts = [part for each in place.known[key][name] for part in each]
            _, *parts = np.broadcast_arrays(np.zeros((1,) * place.depth), *nodes.trimmed(*parts))
            place.afford((), (count + 1, *parts[0].shape))
            place.known[key, name, place.depth] = Value(np.stack(parts[::2]), np.stack(parts[1::2]))
        return place.known[key, name, place.depth]

    def at(self, name, degree, counted):
        """The term of that degree, or if `counted` the number of steps that lead to it."""
        dtype = "i64" if counted else self.steps[name].dtype
        firsts = [each for firsts in self.firsts.values() for each in firsts]
        expect(not needs(*firsts)[0] & {self.loop, self.along})
        parts = *self.steps.values(), *(condition for _, condition in self.until), *firsts
        free, uses = nodes.loops([self.along], *parts)[:2] if self.along else needs(*parts)
        free -= {self.loop}

        def get(place):
            (n, doubt), start, other = place[degree], 0, np.nan if inexact(dtype) else 0
            if self.along:  # terms count from the start of its range, and stay as they are past it
                (start, low), (end, high) = place.call.span(self.along, place)
                valid, other = n >= (start if self.along in degree.free else 0), 0
                n, doubt = np.maximum(np.minimum(n, end) - start, 0), doubt + low + high
                count = np.maximum(end - start, 0)
            else:
                valid = (n >= 0) & (n <= _MOST_DEGREE)
                if not (degree.free or DATA in degree.uses or valid.all()):
                    raise Unsure
                count = n * valid
            table = self._table(place, free, None if counted else name, start, int(np.max(count)))
            mid, slack = _picked(place, table, np.asarray(n))
            mid = np.maximum(mid - (len(self.firsts[name]) - 1), 0) if counted else mid
            return unsure_where(doubt > 0, np.where(valid, mid, other), np.where(valid, slack, 0.0))

        return Node(dtype, get, free | degree.free, uses | degree.uses | {DATA})


def frame_position():
    def get(place):
        total = np.asarray(0)
        for at, size in zip(place.bound[FRAME].arrays, place.call.frame, strict=True):
            total = total * size + at
        return Value(np.asarray(total))

    return Node("i64", get, frozenset([FRAME]), frozenset([ELEMENT, DATA]))


def draw(name, seed, n, default):
    expect(name == "random" or default in FLOAT)
    expect(not any(each.dtype and inexact(each.dtype) for each in (seed, n)))
    dtype = "u32" if name == "random" else default

    def function(seed, n):
        mid = draws.draw(name, dtype, seed.mid, n.mid)
        slack = 16 * arrays.epsilon(dtype) * np.abs(mid) if name == "normal" else 0.0
        return unsure_where(seed.slack + n.slack > 0, mid, slack)

    return nodes.derive(dtype, function, held(seed, "i64"), held(n, "i64"))
