"""The parameters, indices, reads and ranges of a random op, each made when first wanted."""

from ..model import choices

_INDICES = "i j a b c d e m p q t lane int facts v0 s0 _i half near far"
_MOST_INPUTS = 8
# How often a subscript is more than an index, and an index has a range; and their usual kinds.
_STYLES = {
    "einsum": (0, 0, ["shift"], ["fixed"]),
    "window": (0.3, 0.4, ["shift", "shift", "stride"], ["fixed", "window", "window"]),
    "sparse": (0.15, 0.7, ["gather"], ["rows", "rows", "rows", "length", "causal"]),
    "gather": (0.35, 0.1, ["gather", "gather", "divide"], ["length"]),
    "any": (
        0.3,
        0.5,
        ["shift", "stride", "gather", "divide", "choose", "fixed"],
        ["fixed", "window", "rows", "length", "causal", "found"],
    ),
}


class Parts:
    """A `scope` lists the indices that a value may depend on. In text, @ follows a folded one."""

    dtypes = "f32 " * 9 + "f64 f64 f16 f16 bf16 f8e5m2 i32 i32 i64 i8 i16 u8 c64 c128"
    second_dtypes = "f16", "f64", "i32"
    other_dtypes = "f32", "f32", "f16", "f64", "i8", "i32", "i64", "u8", "bool"

    def __init__(self, rng, kind, called):
        self.rng, self.kind, self.called = rng, kind, called
        self.dtype = rng.choice(self.dtypes.split())
        if called and kind != "called" and rng.random() < 0.3:
            self.dtype = choices(rng.choice(called).definition)[0]["T"]
        self.odd, self.ranged, self.subscripts, self.spans = _STYLES[rng.choice([*_STYLES])]
        self.unused = _INDICES.split()
        if rng.random() < 0.2:
            rng.shuffle(self.unused)
        self.inputs, self.scalars = {}, {}  # a type and a rank, or None if plain; a type
        self.bindings, self.ranges = {}, {}
        self.folded = []  # of an index, and the scope that its range may depend on
        self.pool = []  # of a value and its scope
        self.plain = []

    def chance(self, of):
        return self.rng.random() < of

    @property
    def fresh(self):
        """The indices that may still be given a range."""
        return [i for i in _INDICES.split() if i not in self.unused and i not in self.bindings]

    def _input(self, dtype, rank):
        alike = [name for name, kind in self.inputs.items() if kind == (dtype, rank)]
        if alike and (self.chance(0.3) or len(self.inputs) >= _MOST_INPUTS):
            return self.rng.choice(alike)
        name = f"{'at' if dtype in ('i32', 'i64') else 'x'}{len(self.inputs)}"
        self.inputs[name] = dtype, rank
        return name

    def _scalar(self, dtype):
        name = {"T": "gain", "u32": "degree"}.get(dtype) or self.rng.choice(["s", "pad", "n"])
        self.scalars[name] = dtype
        return name

    def _name(self, value):
        name = f"v{len(self.bindings) + 1}"
        self.bindings[name] = f"{name} = {value}"
        return name

    def _read(self, scope, needed=(), alone=False, dtype=None):
        """A read that depends on the needed indices, which stand alone if `alone`."""
        rng = self.rng
        indices = [i for i in scope if i in needed or self.chance(0.6)]
        while len(indices) > max(len(needed), 3):
            indices.remove(rng.choice([i for i in indices if i not in needed]))
        indices = indices or scope[-1:]
        if self.chance(0.2):
            rng.shuffle(indices)
        if indices and self.chance(0.03):
            indices.append(rng.choice(indices))
        at = [
            self._subscript(i, scope)
            if self.chance(self.odd) and not (alone and i in needed)
            else i
            for i in indices
        ]
        if dtype == "i64":
            dtype = rng.choice(["i64", "i64", "i64", "i32", "i32", "u8"])
        dtype = dtype or (rng.choice(self.other_dtypes) if self.chance(0.08) else "T")
        at = at or [str(rng.randint(0, 1))]
        return f"{self._input(dtype, len(at))}[{', '.join(at)}]"

    def _shift(self):
        return self.rng.choice(["1", "1", "2", "ONE", self._scalar("i64")])

    def _subscript(self, index, scope):
        rng, kind, other = self.rng, self.rng.choice(self.subscripts), self.rng.choice(scope)
        if kind == "gather":
            return self._read(scope, [index], True, "i64") + f" + {other}" * self.chance(0.1)
        size = f"shape({self._input('T', rng.randint(1, 2))}, {rng.choice([0, -1])})"
        by = rng.choice(["2", "3", "4", self._scalar("i64")])
        texts = {
            "shift": [f"{index} {sign} {s}" for sign in "+-" for s in (self._shift(), other)],
            "stride": [f"{by} * {index} + {other} - {self._shift()}", f"{size} - 1 - {index}"],
            "divide": [f"{index} / {by}", f"{index} % {by}", f"mod({index} - {by}, {size})"],
            "choose": [
                f"{index} < {other} ? {index} + 1 : {other}",
                f"clamp({index} - {self._shift()}, 0, {size} - 1)",
                f"abs({index} - {by})",
                f"{index} * {other}",
            ],
            "fixed": ["0", "1", "-1", by],
        }
        return rng.choice(texts[kind])

    def _found(self, scope):
        """A position, which takes a fold to find."""
        index = self.unused.pop()
        return f"argmax({self._read([*scope, index], [*scope, index], True)} for {index})"

    def _range(self, scope):
        """Its text, and whether only an axis keeps it short."""
        rng = self.rng
        kind = rng.choice(self.spans) if scope else rng.choice(["fixed", "fixed", "length"])
        i = rng.choice(scope[-2:]) if scope else "0"
        if kind == "fixed":
            n = self._scalar("i64")
            ends = [
                "3",
                "TAPS",
                "0",
                "1",
                "20",
                "300",
                n,
                "-1, 2",
                "1, 4",
                f"-{n}, {n} + 1",
                f"2, {n}",
            ]
            return rng.choice(ends), False
        if kind == "window":
            start = f"{rng.choice(['', '', '2 * ', self._scalar('i64') + ' * '])}{i}"
            return f"{start} - {self._shift()}, {start} + {self._shift()}", False
        if kind == "causal":
            return rng.choice([f"{i} + 1", i, f"{i}, 40", f"{i} / 2, {i} + {scope[0]}"]), False
        if kind == "found":
            return f"{self._found([i])} + 1", False
        ptr = self._input(rng.choice(["i32", "i64"]), 1)
        if kind == "length":
            return rng.choice([f"{ptr}[{i}]", f"{ptr}[{i}], 50", f"1, {ptr}[{i}]"]), True
        if i in self.fresh and i not in self.ranges and self.chance(0.6):
            self.ranges[i] = f"range(len({ptr}) - 1)"
        return f"{ptr}[{i}], {ptr}[{i} + 1]", True

    def _index(self, scope, again):
        """An index to fold, and whether it must stand alone somewhere."""
        rng = self.rng
        old = [i for i, outer in self.folded if set(outer) <= set(scope)] + [*again]
        if old and (self.chance(0.35) or len(self.unused) < 4):
            return rng.choice(old), self.chance(0.8)
        index, alone = self.unused.pop(0), True
        if self.chance(self.ranged):
            bounds, long = self._range(scope)
            alone = self.chance(0.85 if long else 0.6)
            if long and not alone:
                *low, high = bounds.split(", ")
                bounds = ", ".join([*(f"max({each}, -2)" for each in low), f"min({high}, 40)"])
            self.ranges[index] = f"range({bounds})"
        self.folded.append((index, list(scope) if index in self.ranges else []))
        return index, alone
