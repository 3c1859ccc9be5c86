"""Random products, whose factors may unpack fields of bytes and words."""

from .values import Values


class Products(Values):
    factor_dtypes = "bf16 bf16 bf16 f16 f16 f32 f32 f64 i8 i32"

    def _product(self):
        rng, self.dtype = self.rng, self.rng.choice(self.factor_dtypes.split())
        batch, left, right, depth = (
            [self.unused.pop(0) for _ in range(rng.choice(counts))]
            for counts in ([0, 0, 0, 1], [0, 1, 1, 1, 1, 2], [1, 1, 1, 2], [1, 1, 1, 2])
        )
        self.folded += [(index, []) for index in depth]
        scope = batch + left + right
        shared = self._read(batch + left + depth, batch + left + depth, True)
        if self.chance(0.25):
            shared = f"T({self._combine(shared, batch + left + depth, 0)})"
        sums = []
        for _ in range(rng.choice([1, 1, 1, 2])):
            factors = [shared, self._factor(batch * self.chance(0.8) + right, depth)]
            rng.shuffle(factors)
            sums.append(f"sum({' * '.join(factors)} for {', '.join(i + '@' for i in depth)})")
        value = f"({rng.choice([' + ', ' - ', ' * ']).join(sums)})"
        if self.chance(0.2):
            rng.shuffle(scope)
        output = f"y0[{', '.join(scope)}]{self._type() or ': C' * self.chance(0.4)}"
        return [output], "+" * self.chance(0.05), [self._around(value, scope)], scope

    def _factor(self, own, depth):
        rng, roll = self.rng, self.rng.random()
        *rest, k = own + depth
        if roll < 0.15:
            return self._read(own + depth, own + depth)
        if roll < 0.25:
            return f"T({self._combine(self._read(own + depth, own + depth), own + depth, 0)})"
        code = f"i32({self._field(rest, k)})"
        if self.chance(0.2):
            code = f"({code} | (i32({self._field(rest, k)}) << {rng.choice('124')}))"
        table = self._input("T", 1)
        weight = rng.choice(
            [
                *[f"({code} - {rng.choice([1, 4, 8, 32])})"] * 4,
                code,
                f"{table}[{code} & 7]",
                f"i32(i8({code} << {rng.choice('245')}))",
                f"(({code} ^ 8) - 8)",
                f"({code} < 3 ? {code} : 1 - {code})",
            ]
        )
        for operator in ["*", "*", "-"]:
            if self.chance(0.7 if operator == "*" and not weight.startswith("(C") else 0.15):
                group = f"{k} / {rng.choice([8, 16, 32, 32, 64, 128, 24, self._scalar('i64')])}"
                at = [*rest, group] if self.chance(0.8) else rest
                scale = f"{self._input('T', len(at))}[{', '.join(at)}]"
                weight = f"(C({weight}) {operator} {scale})"
        return f"T({weight})"

    def _field(self, rest, k):
        """Some bits of an element that a quotient of `k` picks."""
        rng = self.rng
        width, block = rng.choice([1, 2, 4, 4, 4, 8]), rng.choice([8, 16, 32, 32, 32, 64, 256, 24])
        dtype, size = rng.choice([("u8", 8)] * 5 + [("i8", 8), ("u16", 16), ("i32", 32)])
        each, first, mask = size // width, rng.choice([0, 1, 2, 2, 4, 16]), 2**width - 1
        span = max(block // each, 1)
        at, shift = rng.choice(
            [
                ([f"{k} / {each}"], f"{k} % {each} * {width}"),
                ([f"{k} / {each}"], f"({each - 1} - ({k} & {each - 1})) * {width}"),
                (
                    [f"{k} / {block}", f"{first} + {k} % {block} / {each}"],
                    f"{k} % {each} * {width}",
                ),
                *[
                    (
                        [f"{k} / {block}", f"{first} + {k} % {span}"],
                        f"{k} / {span} % {each} * {width}",
                    )
                ]
                * 2,
                (
                    [f"{k} / {block} * {span + first} + {k} % {span}"],
                    f"{k} % {block} / {span} * {width}",
                ),
                ([f"{k} / {block}", f"{first} + {k} % {block} * 3 / 8"], f"{k} * 3 % 8"),
            ]
        )
        at = [*at, *rest] if self.chance(0.15) else [*rest, *at]
        read = f"{self._input(dtype, len(at))}[{', '.join(at)}]"
        masked = width < 8 or size > 8
        return f"({read} >> ({shift}))" + f" & {mask}" * masked
