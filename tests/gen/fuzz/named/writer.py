"""Writes random ops with named indices, from the outputs inwards. The model refuses wrong ones."""

import re

from .. import syntax
from ..model import choices
from ..typed import Rejected
from .model import Form
from .themes import THEMES, Themes

_CONSTANTS = "const ONE = 1\nconst TAPS = 2 * ONE + 1\n"
# Ops to be called with `for`, and to be unpacked.
_SHARED = """op spread(x) for i32|i64|f16|f32|f64 = amax(x) - amin(x)
op centred(x, y) for i32|i64|f16|f32|f64|c64 = x * T(count) - T(sum(x * y))
op ends(x) -> (least, at: i64) for i32|i64|f16|f32|f64 = (amin(x), argmax(x))
op both(x, y) -> (plus, times) for i32|i64|f16|f32|f64|c64 = (x + y, x * y)
"""
_SHARED_SCAN = "op exclusive(x) for i32|i64|f16|f32|f64|c64 = T(cumsum(x)) - x\n"
_THEMED_KINDS = ["named"] * 6 + ["frame"] * 4 + ["scatter", "scatter", "called", "product"]
_KINDS = ["named"] * 6 + ["scatter"] * 3 + ["frame", "frame", "stencil", "called"] + ["product"] * 3
_LONGEST = 700


def random_spec(rng, count, themes=(), writer_class=None):
    """The text of `count` ops, after the constants and the few ops that they share.

    Given `themes`, the ops take turns to have each, and some have the others too.
    """
    writer_class = writer_class or Writer
    text = _CONSTANTS + _SHARED + _SHARED_SCAN * ("scans" in themes) + writer_class.shared
    ops, called = syntax.by_name(text), []
    for number in range(count):
        kind, name = rng.choice(_THEMED_KINDS if themes else _KINDS), f"op{number}"
        own = [themes[number % len(themes)]] if themes else []
        while name not in ops:
            writer = writer_class(rng, kind, called)
            writer.themes = own + [theme for theme in themes if rng.random() < 0.2]
            written = writer.write(name)
            if not all(THEMES[theme].search(written) for theme in own):
                continue
            (definition,) = syntax.parse(_CONSTANTS + written)
            if len(written) < _LONGEST and (form := _accepted(definition, ops)):
                ops[name], text = [definition], text + written
                called += [form] if kind == "called" else []
    return text


def random_ops(text):
    """The names of a spec's ops, less the shared ones."""
    shared = syntax.by_name(_SHARED + _SHARED_SCAN)
    return [name for name in syntax.by_name(text) if name not in shared]


def _accepted(definition, ops):
    try:
        forms = [Form(definition, choice, ops) for choice in choices(definition)]
    except Rejected:
        return None
    distinct = {tuple(form.dtypes[: len(form.tensors)]) for form in forms}
    return forms[0] if len(distinct) == len(forms) else None


class Writer(Themes):
    shared = ""  # more ops to call

    def _parts(self):
        """The outputs, the operator, the results, and the scope of those."""
        write = {"named": self._named, "scatter": self._named, "stencil": self._stencil}
        write["product"] = self._product
        if self.themes and self.chance(0.7):
            write["frame"] = self._in_a_frame
        return write.get(self.kind, self._framed)()

    def write(self, name):
        rng, (outputs, operator, results, scope) = self.rng, self._parts()
        result = results[0] if len(results) == 1 else f"({', '.join(results)})"
        condition = self._condition(scope) if self.chance(0.1) else ""
        used, body = self._body(", ".join(outputs), result, condition)
        brackets = "[]" if self.kind in ("frame", "stencil", "called") or self.chance(0.2) else ""
        inputs = [
            each + brackets * (each not in self.plain) + f": {dtype}" * (dtype != "T")
            for each, (dtype, _) in self.inputs.items()
            if each in used or each in self.plain
        ]
        scalars = [f"{each}: {dtype}" for each, dtype in self.scalars.items() if each in used]
        head = "; ".join([", ".join(inputs), *[", ".join(scalars)][: len(scalars)]])
        bare = len(outputs) == 1 and "[" in outputs[0]
        outputs = outputs[0] if bare else f"({', '.join(outputs)})"
        dtypes = self.dtype + f"|{rng.choice(self.second_dtypes)}" * self.chance(0.08)
        return f"op {name}({head}) -> {outputs} for {dtypes}\n    {operator}= {body}\n"

    def _body(self, outputs, result, condition):
        """The names that are used, and the text after the `=`."""
        entries = self.bindings | {i: f"{i} in {text}" for i, text in self.ranges.items()}
        pending, used = re.findall(r"\w+", f"{outputs} {result} {condition}"), set()
        while pending:
            word = pending.pop()
            pending += re.findall(r"\w+", entries.get(word, "")) if word not in used else []
            used.add(word)
        where = {name: text for name, text in entries.items() if name in used}
        for index, text in self.ranges.items():
            marked = re.compile(rf"\b{index}@")
            uses = marked.findall(" ".join([result, *dict.fromkeys(where.values())]))
            if len(uses) == 1 and index not in re.findall(r"\w+", outputs) and self.chance(0.7):
                where.pop(index, None)
                result = marked.sub(f"{index} in {text}", result)
                where = {name: marked.sub(f"{index} in {text}", e) for name, e in where.items()}
        lines = [result, *[f"where {', '.join(dict.fromkeys(where.values()))}"][: len(where)]]
        lines += [f"require {condition}"] * bool(condition)
        return used, "\n    ".join(lines).replace("@", "")

    def _type(self):
        return f": {self.rng.choice([*self.other_dtypes, 'C'])}" * self.chance(0.2)

    def _depth(self):
        return self.rng.choice([1, 1, 2, 2, 2, 3])

    def _named(self):
        rng, scatters = self.rng, self.kind == "scatter"
        every = [self.unused.pop(0) for _ in range(rng.choice([1, 1, 1, 2, 2, 2, 3, 4]))]
        for index in every:
            if self.chance(0.15):
                table = self._input("T", rng.randint(1, 2))
                ends = [self._scalar("i64"), f"shape({table}, 0) - 1", f"shape({table}, -1) / 2"]
                self.ranges[index] = f"range({rng.choice([*ends, 'TAPS', '8'])})"
        operator = rng.choice(["", "", "+", "+", "+", "max", "min"]) if scatters else ""
        outputs, results = [], []
        for number in range(rng.choice([1, 1, 1, 2, 2, 3])):
            scope = rng.sample(every, rng.randint(0, len(every))) if number else list(every)
            scope.sort(key=every.index if self.chance(0.8) else lambda _: rng.random())
            if len(every) == 1 and not scatters and self.chance(0.15):
                scope = []
            computed = scope and scatters and (not number or self.chance(0.6))
            at = self._places(scope, f"y{number}") if computed else scope
            depth = rng.choice([0, 0, 1, 2]) if computed else self._depth()
            if depth and self.chance(0.6):
                value = self._around(self._fold(scope, depth - 1, every), scope)
            else:
                value = self._combine(self._read(scope, scope, self.chance(0.7)), scope, depth)
            dtype = ": i64" if value.startswith("arg") else self._type()
            outputs.append(f"y{number}[{', '.join(at)}]{dtype}")
            results.append("1" if computed and self.chance(0.08) else value)
        return outputs, operator, results, every

    def _places(self, scope, output):
        rng, at = self.rng, list(scope)
        start = rng.randrange(len(at)) if self.chance(0.4) else 0
        moved = at[start : start + rng.choice([1, 1, 1, 2, 4])]
        first, last = moved[0], moved[-1]
        row = self._read(moved, moved, True, "i64")
        others = [index for index in scope if index not in moved]
        place = rng.choice(
            [
                *[row] * 5,
                self._read(scope, scope, True, "i64"),
                f"{self._read(others, others[:1], True, 'i64')} + {' + '.join(moved)}",
                f"mod({row}, shape({output}, {start}))",
                f"{row} > 1 ? {first} : -1",
                f"i64({self._read(moved, moved, True)}) + 2",
                f"{first} * {self._scalar('i64')} + {last}",
                f"({' + '.join(moved)}) {rng.choice('/%')} {rng.choice('234')}",
                f"{first}, {last if self.chance(0.5) else row}",
                f"{row}, {self._read(moved, moved, True, 'i64')}",
                self._found(moved),
            ]
        )
        named = place.startswith(("mod", "i64", f"{row} >")) and self.chance(0.5)
        for axis, index in enumerate(moved if named else ()):
            self.ranges.setdefault(index, f"range(shape({row.split('[')[0]}, {axis}))")
        at[start : start + len(moved)] = [self._name(place) if named else place]
        return at

    def _framed(self):
        rng, scope = self.rng, []
        if self.kind == "called":
            scope = ["row", "col"][: rng.randint(1, 2)]
            self.inputs |= dict.fromkeys(scope, ("i64", None))
        else:
            scope = [
                f"index({axis})" for axis in rng.choice([[], [0], [0], [-1], [0, 1], [-2, -1]])
            ]
        for number in range(rng.choice([0, 1, 1, 2]) if self.kind == "frame" else 0):
            self.inputs[f"u{number}"] = "T", None
        self.plain = list(self.inputs)
        results = []
        for _ in range(1 if self.kind == "called" else rng.choice([1, 1, 2])):
            folds = self.kind == "frame" or self.chance(0.7)
            value = self._fold(scope, self._depth() - 1) if folds else self._value(scope, 2)
            value = self._around(value, scope)
            if "u0" in self.plain and self.chance(0.5):
                total = f"{rng.choice(['sum', 'sum', 'amax', 'argmin'])}"
                value = rng.choice(
                    [
                        f"{total}(u0 * {value})",
                        f"u0 - {total}(u0 + {value})",
                        f"{total}(u0) + {value}",
                    ]
                )
            results.append(value)
        types = [self._type() * (self.kind == "frame") for _ in results]
        return [f"y{n}{dtype}" for n, dtype in enumerate(types)], "", results, scope

    def _stencil(self):
        rng, rank = self.rng, self.rng.choice([1, 2, 2, 3])
        scope = [self.unused.pop(0) for _ in range(rank)]
        back = rank * self.chance(0.3)
        self.bindings |= {i: f"{i} = index({axis - back})" for axis, i in enumerate(scope)}
        self.inputs["u"] = "T", rank
        self.plain = ["u"] * self.chance(0.7)
        taps, far = [], rng.choice([1, 1, 2, 4])
        for _ in range(rng.choice([2, 3, 5, 9])):
            at = [
                self._subscript(i, scope) if self.chance(self.odd / 4) else
                f"{i} {rng.choice('+-')} {rng.randint(1, far)}" if self.chance(0.6) else i
                for i in scope
            ]  # fmt: skip
            weight = rng.choice(["", "", "2 * ", f"{self._leaf(scope)} * "])
            taps.append(f"{weight}u[{', '.join(at)}]")
        value = self._around(f"({rng.choice([' + ', ' + ', ' - ']).join(taps)})", scope)
        results = [value, *[rng.choice(taps)][: self.chance(0.2)]]
        return [f"y{n}{self._type()}" for n in range(len(results))], "", results, scope

    def _condition(self, scope):
        if self.chance(0.4):
            return f"{self._scalar('i64')} != 2 && len({self._input('T', 1)}) != 3"
        scope = self.rng.choice([scope, *([*outer, index] for index, outer in self.folded)])
        return f"{self._read(scope, scope[-1:], True, self.rng.choice(['T', 'i64']))} != 100"
